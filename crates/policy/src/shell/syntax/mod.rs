//! Parses a command line into a syntax tree.
//!
//! The grammar comes from brush-parser, but tokenization is done here. brush-parser's own tokenizer and word
//! parser take exponential time on nested expansions, panic on long numbers, and differ from bash on
//! here-documents (a `$(…)` after `<<EOF`, a lone `)` in the body) and on `( (`. Any such difference could
//! hide a command. This lexer makes one pass and rejects input that it cannot tokenize exactly as bash does.

mod dollar;
mod tokens;
mod word;

use brush_parser::ast;

use super::parse_error::ParseError;

/// Maximum size of a command line, including here-documents.
const MAX_BYTES: usize = 1 << 20;
/// Maximum nesting depth of substitutions, and of compound commands within each substitution.
const MAX_DEPTH: usize = 24;

pub type Result<T> = std::result::Result<T, ParseError>;

#[derive(Debug)]
pub struct Script {
    pub program: ast::Program,
    /// The words in `program` are placeholders whose source positions are indexes into this vector.
    words: Vec<Word>,
}

impl Script {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(ParseError::TooLong);
        }
        if text.contains(is_reserved_char) {
            return Err(ParseError::ControlCharacter);
        }
        Lexer { remaining: text, depth: 0 }.read_script(false)
    }

    /// Returns the lexed word that `placeholder` refers to.
    pub fn get_word(&self, placeholder: &ast::Word) -> &Word {
        let position = placeholder.loc.as_ref().expect("every word token is given a position");
        &self.words[position.start.byte_offset]
    }
}

#[derive(Debug, Default)]
pub struct Word {
    pub parts: Vec<WordPart>,
}

impl Word {
    /// Returns the text if the word contains no quotes or expansions.
    pub fn as_unquoted(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [WordPart::Unquoted(text)] => Some(text),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub enum WordPart {
    /// Text that is subject to brace, tilde and glob expansion.
    Unquoted(String),
    Quoted(String),
    Variable {
        name: String,
        quoted: bool,
    },
    /// `$(…)` or backticks.
    CommandSubstitution {
        script: Script,
        quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    ProcessSubstitution(Script),
    /// `${name…}` with an operator, or the elements of an array. The value is not computed.
    ParameterExpansion {
        inner: Vec<WordPart>,
        quoted: bool,
    },
    Arithmetic(Vec<WordPart>),
    /// An expansion that assigns to a variable or evaluates a value as code.
    Unresolvable(Vec<WordPart>),
}

/// Returns `true` for the sentinel characters used as word separator, wildcard and home placeholder.
fn is_reserved_char(c: char) -> bool {
    c <= '\u{2}'
}

struct Lexer<'a> {
    remaining: &'a str,
    depth: usize,
}

impl<'a> Lexer<'a> {
    /// Returns the next character without consuming it. Skips line continuations, which bash removes
    /// everywhere outside single quotes and comments.
    fn peek_char(&mut self) -> Option<char> {
        self.remaining = self.remaining.trim_start_matches("\\\n");
        self.remaining.chars().next()
    }

    fn next_char(&mut self) -> Option<char> {
        self.peek_char()?;
        self.next_raw_char()
    }

    fn next_raw_char(&mut self) -> Option<char> {
        let mut chars = self.remaining.chars();
        let next = chars.next();
        self.remaining = chars.as_str();
        next
    }

    /// Consumes `text` and returns `true` if the remaining input starts with it.
    fn consume_prefix(&mut self, text: &str) -> bool {
        let checkpoint = self.remaining;
        let is_match = text.chars().all(|c| self.next_char() == Some(c));
        if !is_match {
            self.remaining = checkpoint;
        }
        is_match
    }

    fn starts_with(&self, text: &str) -> bool {
        Lexer { ..*self }.consume_prefix(text)
    }

    fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.peek_char().filter(|&c| predicate(c)).and_then(|_| self.next_char()))
            .collect()
    }

    /// Consumes and returns the raw text before `terminator`, or up to the end of the input.
    fn take_raw_until(&mut self, terminator: char) -> &'a str {
        let text;
        (text, self.remaining) =
            self.remaining.split_at(self.remaining.find(terminator).unwrap_or(self.remaining.len()));
        text
    }

    fn read_nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { Err(ParseError::NestingTooDeep) } else { read(self) };
        self.depth -= 1;
        result
    }
}
