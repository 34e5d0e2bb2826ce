//! Lexes operators and here-documents, and passes the token stream to the grammar.

use std::sync::Arc;

use brush_parser::{ParserOptions, SourcePosition, SourceSpan, Token};

use super::{Lexer, MAX_DEPTH, ParseError, Result, Script, Word, WordPart, word::Quoting};
use crate::shell::{is_identifier, list_contains};

const MAX_TOKENS: usize = 20_000;
/// The grammar parses the last branch of a `case` up to three times, which is exponential when they nest.
/// `esac` can also be a pattern, so the lexer cannot determine nesting and counts every `case` instead.
const MAX_CASES: usize = 4;

/// Sorted by decreasing length, so that the longest operator matches first.
const OPERATORS: [&str; 23] = [
    ";;&", "<<<", "<<-", "&>>", "&&", "||", ";;", ";&", "|&", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "&",
    "|", ";", "<", ">", "(", ")",
];
/// Reserved words that are followed by the start of a command.
const COMMAND_PREFIX_KEYWORDS: &str = "if then elif else while until do { ! time";

#[derive(Default)]
struct TokenStream {
    tokens: Vec<Token>,
    words: Vec<Word>,
    /// Stack of expected closing tokens. Its length is an upper bound on the nesting depth.
    expected_closers: Vec<&'static str>,
    /// Whether the next word continues a command instead of starting one.
    in_command: bool,
    pending_documents: Vec<HereDocument>,
    case_count: usize,
}

/// A here-document whose body has not been read yet.
struct HereDocument {
    word_index: usize,
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

impl TokenStream {
    fn push_operator(&mut self, operator: &str) -> Result<()> {
        // The grammar would parse `( (` as arithmetic, and `< (` as a process substitution.
        match self.tokens.last() {
            Some(Token::Operator(last, _)) if operator == "(" && last.contains(['(', '<', '>']) => {
                self.push_operator("\n")?
            }
            _ => {}
        }
        self.track_nesting(operator)?;
        self.in_command = operator.contains(['<', '>']);
        self.tokens.push(Token::Operator(operator.into(), SourceSpan::default()));
        Ok(())
    }

    fn push_word(&mut self, word: Word) -> Result<()> {
        let keyword_candidate =
            word.as_unquoted().filter(|text| is_identifier(text) || list_contains("{ } ! -p", text));
        let text = keyword_candidate.unwrap_or("_").to_owned();
        self.track_nesting(&text)?;
        self.in_command |= !list_contains(COMMAND_PREFIX_KEYWORDS, &text);
        let position = Arc::new(SourcePosition { byte_offset: self.words.len(), line: 1, column: 1 });
        self.tokens.push(Token::Word(text, SourceSpan { start: position.clone(), end: position }));
        self.words.push(word);
        Ok(())
    }

    fn push_unquoted_word(&mut self, text: &str) -> Result<()> {
        self.push_word(Word { parts: vec![WordPart::Unquoted(text.into())] })
    }

    /// Tracks and limits the nesting depth, so that the recursive grammar cannot overflow the stack.
    fn track_nesting(&mut self, token: &str) -> Result<()> {
        match token {
            "(" => self.expected_closers.push(")"),
            "{" => self.expected_closers.push("}"),
            "if" => self.expected_closers.push("fi"),
            "for" | "while" | "until" => self.expected_closers.push("done"),
            "case" => {
                self.case_count += 1;
                self.expected_closers.push("esac");
            }
            "coproc" => self.expected_closers.push(""),
            _ if self.expected_closers.last() == Some(&token) && (token == ")" || !self.in_command) => {
                _ = self.expected_closers.pop()
            }
            _ => {}
        }
        if self.expected_closers.len() > MAX_DEPTH || self.case_count > MAX_CASES {
            Err(ParseError::NestingTooDeep)
        } else {
            Ok(())
        }
    }

    /// Returns `true` if the last token, ignoring newlines, is `operator`.
    fn ends_with_token(&self, operator: &str) -> bool {
        self.tokens.iter().rev().map(Token::to_str).find(|token| *token != "\n") == Some(operator)
    }
}

impl Lexer<'_> {
    /// Reads commands up to the end of the input or, if `is_enclosed`, up to the closing `)`.
    pub(super) fn read_script(&mut self, is_enclosed: bool) -> Result<Script> {
        let mut stream = TokenStream::default();
        let mut parenthesis_depth = 0_usize;
        loop {
            if stream.tokens.len() > MAX_TOKENS {
                return Err(ParseError::TooManyWords);
            }
            let next = self.skip_blanks();
            let checkpoint = self.remaining;
            match next {
                None if is_enclosed => return Err(ParseError::UnclosedDelimiter),
                None => break,
                Some(')') if is_enclosed && parenthesis_depth == 0 => {
                    self.next_char();
                    break;
                }
                Some('\n') => {
                    self.next_char();
                    stream.push_operator("\n")?;
                    for document in std::mem::take(&mut stream.pending_documents) {
                        stream.words[document.word_index] =
                            self.read_here_document(&document, is_enclosed)?;
                    }
                }
                Some('(') if self.consume_prefix("((") => self.read_arithmetic_command(&mut stream)?,
                Some(_) => match self.read_operator() {
                    Some(operator @ ("<<" | "<<-")) => {
                        self.begin_here_document(&mut stream, operator == "<<-")?
                    }
                    Some(operator) => {
                        parenthesis_depth += usize::from(operator == "(");
                        parenthesis_depth = parenthesis_depth.saturating_sub(usize::from(operator == ")"));
                        stream.push_operator(operator)?;
                    }
                    None => self.read_command_word(&mut stream)?,
                },
            }
            let consumed = &checkpoint[..checkpoint.len() - self.remaining.len()];
            if !stream.pending_documents.is_empty() && consumed.replace("\\\n", "").contains('\n') {
                return Err(ParseError::MultilineWordBeforeHereDocument);
            }
        }
        if !stream.pending_documents.is_empty() {
            return Err(ParseError::UnterminatedHereDocument);
        }
        let program = brush_parser::parse_tokens(&stream.tokens, &ParserOptions::default());
        Ok(Script { program: program.map_err(|_| ParseError::InvalidSyntax)?, words: stream.words })
    }

    /// Skips blanks and a comment, and returns the next character without consuming it.
    pub(super) fn skip_blanks(&mut self) -> Option<char> {
        self.take_while(|c| c == ' ' || c == '\t');
        if self.peek_char() == Some('#') {
            self.take_raw_until('\n');
        }
        self.peek_char()
    }

    fn read_operator(&mut self) -> Option<&'static str> {
        if !self.peek_char().is_some_and(|c| "&|;<>()".contains(c))
            || self.starts_with("<(")
            || self.starts_with(">(")
        {
            return None;
        }
        OPERATORS.into_iter().find(|operator| self.consume_prefix(operator))
    }

    fn read_command_word(&mut self, stream: &mut TokenStream) -> Result<()> {
        let word = self.read_word()?;
        let before_redirect = matches!(self.peek_char(), Some('<' | '>'));
        let braced = matches!(word.parts.first(), Some(WordPart::Unquoted(text)) if text.starts_with('{'))
            && matches!(word.parts.last(), Some(WordPart::Unquoted(text)) if text.ends_with('}'));
        if before_redirect && braced {
            return Err(ParseError::NamedDescriptorRedirect);
        }
        let is_descriptor =
            |text: &str| before_redirect && text.parse::<i32>().is_ok() && !text.starts_with(['+', '-']);
        let is_target =
            matches!(stream.tokens.last(), Some(Token::Operator(last, _)) if last.contains(['<', '>']));
        match word.as_unquoted() {
            Some("[[") if !stream.in_command => self.read_test_command(stream),
            Some(text) if !is_target && is_descriptor(text) => match text {
                "0" => Ok(()),
                _ if self.starts_with("<<") => Err(ParseError::HereDocumentNotOnStdin),
                // The descriptor matters in only one case: `1<file >/dev/stdout` reopens `file` for writing.
                _ if !self.starts_with("<&") && !self.starts_with("<>") && self.consume_prefix("<") => {
                    stream.push_operator("<>")
                }
                _ => Ok(()),
            },
            _ => stream.push_word(word),
        }
    }

    /// Reads `[[ … ]]` and emits it as a simple command without its operators.
    fn read_test_command(&mut self, stream: &mut TokenStream) -> Result<()> {
        stream.push_unquoted_word("[[")?;
        let mut parenthesis_depth = 0_usize;
        while stream.tokens.len() <= MAX_TOKENS {
            if self.skip_blanks().ok_or(ParseError::UnclosedDelimiter)? == '\n' {
                return Err(ParseError::MultilineTest);
            }
            match self.read_operator() {
                Some("(") => parenthesis_depth += 1,
                Some(")") => {
                    parenthesis_depth =
                        parenthesis_depth.checked_sub(1).ok_or(ParseError::UnclosedDelimiter)?
                }
                Some("&&" | "||" | "|" | "<" | ">") => {}
                Some(_) => return Err(ParseError::UnclosedDelimiter),
                None => match self.read_word()? {
                    word if word.as_unquoted() == Some("]]") => break,
                    word => stream.push_word(word)?,
                },
            }
        }
        if parenthesis_depth == 0 { Ok(()) } else { Err(ParseError::UnclosedDelimiter) }
    }

    /// Reads `(( … ))` and emits it as `[[ $((…))`, or after `for` as `_i in $((…))`.
    fn read_arithmetic_command(&mut self, stream: &mut TokenStream) -> Result<()> {
        let prefix_words: &[&str] = if stream.ends_with_token("for") { &["_i", "in"] } else { &["[["] };
        prefix_words.iter().try_for_each(|text| stream.push_unquoted_word(text))?;
        stream.push_word(Word { parts: vec![self.read_arithmetic()?] })
    }

    /// Reads a here-document's delimiter and emits a here-string, whose word is set when the body is read.
    fn begin_here_document(&mut self, stream: &mut TokenStream, strips_tabs: bool) -> Result<()> {
        let mut document = HereDocument {
            word_index: stream.words.len(),
            delimiter: String::new(),
            expands: true,
            strips_tabs,
        };
        self.skip_blanks();
        for part in self.read_word()?.parts {
            document.expands &= matches!(part, WordPart::Unquoted(_));
            match part {
                WordPart::Unquoted(text) | WordPart::Quoted(text) => document.delimiter.push_str(&text),
                _ => return Err(ParseError::UnterminatedHereDocument),
            }
        }
        stream.pending_documents.push(document);
        stream.push_operator("<<<")?;
        stream.push_word(Word::default())
    }

    fn read_here_document(&mut self, document: &HereDocument, is_enclosed: bool) -> Result<Word> {
        let mut body = String::new();
        loop {
            if self.remaining.is_empty() {
                return Err(ParseError::UnterminatedHereDocument);
            }
            let raw_line = self.read_document_line(document.expands);
            let line = if document.strips_tabs { raw_line.trim_start_matches('\t') } else { &raw_line };
            if line == document.delimiter || raw_line == document.delimiter {
                break;
            }
            // Some versions of bash end the document at `EOF)`, and others do not.
            if is_enclosed && line.starts_with(&document.delimiter) && line.contains(')') {
                return Err(ParseError::UnterminatedHereDocument);
            }
            body.extend([line, "\n"]);
        }
        if !document.expands {
            return Ok(Word { parts: vec![WordPart::Quoted(body)] });
        }
        let mut word = Word::default();
        Lexer { remaining: &body, depth: self.depth }
            .read_quoted_text(&mut word.parts, Quoting::HereDocument)?;
        Ok(word)
    }

    fn read_document_line(&mut self, joins_continuations: bool) -> String {
        let mut line = String::new();
        loop {
            let segment = self.take_raw_until('\n');
            line.push_str(segment);
            let backslashes = segment.len() - segment.trim_end_matches('\\').len();
            if self.next_raw_char().is_none() || !joins_continuations || backslashes.is_multiple_of(2) {
                return line;
            }
            line.pop();
        }
    }
}
