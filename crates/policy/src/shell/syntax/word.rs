//! Lexes words, quotes and escape sequences.

use super::{Lexer, ParseError, Result, Word, WordPart, is_reserved_char};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    None,
    Double,
    /// The body of a here-document, in which `"` is plain text.
    HereDocument,
}

/// Appends `c` to the last part if that is text with the same quoting, and otherwise starts a new part.
pub fn push_char(parts: &mut Vec<WordPart>, c: char, quoted: bool) {
    match (parts.last_mut(), quoted) {
        (Some(WordPart::Quoted(text)), true) | (Some(WordPart::Unquoted(text)), false) => text.push(c),
        (_, true) => parts.push(WordPart::Quoted(c.into())),
        (_, false) => parts.push(WordPart::Unquoted(c.into())),
    }
}

impl Lexer<'_> {
    pub(super) fn read_word(&mut self) -> Result<Word> {
        let mut parts = Vec::new();
        while let Some(c) = self.peek_char() {
            match c {
                '<' | '>' if self.consume_prefix("<(") || self.consume_prefix(">(") => {
                    parts.push(WordPart::ProcessSubstitution(
                        self.read_nested(|lexer| lexer.read_script(true))?,
                    ));
                }
                '(' if matches!(parts.as_slice(), [WordPart::Unquoted(name)] if name.ends_with('=')) => {
                    parts.push(self.read_nested(Self::read_array)?);
                }
                ' ' | '\t' | '\n' | '&' | '|' | ';' | '<' | '>' | '(' | ')' => break,
                _ => self.read_part(&mut parts, Quoting::None)?,
            }
        }
        if parts.is_empty() { Err(ParseError::MissingWord) } else { Ok(Word { parts }) }
    }

    /// Reads one character, or the whole quoted string or expansion that it opens.
    pub(super) fn read_part(&mut self, parts: &mut Vec<WordPart>, quoting: Quoting) -> Result<()> {
        match (self.next_char().ok_or(ParseError::UnclosedDelimiter)?, quoting) {
            ('$', _) => self.read_dollar_expansion(parts, quoting)?,
            ('`', _) => parts.push(self.read_backticks(quoting)?),
            ('\'', Quoting::None) => {
                parts.push(WordPart::Quoted(self.take_raw_until('\'').into()));
                self.next_raw_char().ok_or(ParseError::UnclosedDelimiter)?;
            }
            ('"', Quoting::None) => self.read_quoted_text(parts, Quoting::Double)?,
            ('\\', Quoting::None) => push_char(parts, self.next_raw_char().unwrap_or('\\'), true),
            ('\\', _) => push_char(parts, self.read_quoted_escape(quoting), true),
            (c, _) => push_char(parts, c, quoting != Quoting::None),
        }
        Ok(())
    }

    /// Returns the character that the backslash just read denotes, in a context where a backslash escapes
    /// only `$`, a backtick, a backslash and, inside double quotes, `"`.
    fn read_quoted_escape(&mut self, quoting: Quoting) -> char {
        let is_escape = self.remaining.starts_with(['$', '`', '\\'])
            || (quoting == Quoting::Double && self.remaining.starts_with('"'));
        if is_escape { self.next_raw_char() } else { None }.unwrap_or('\\')
    }

    /// Reads the remainder of a double-quoted string, or the whole body of a here-document.
    pub(super) fn read_quoted_text(&mut self, parts: &mut Vec<WordPart>, quoting: Quoting) -> Result<()> {
        parts.push(WordPart::Quoted(String::new()));
        while !if quoting == Quoting::Double { self.consume_prefix("\"") } else { self.peek_char().is_none() }
        {
            self.read_part(parts, quoting)?;
        }
        Ok(())
    }

    fn read_backticks(&mut self, quoting: Quoting) -> Result<WordPart> {
        let mut text = String::new();
        loop {
            match self.next_char().ok_or(ParseError::UnclosedDelimiter)? {
                '`' => break,
                // Its meaning depends on the constructs between the backticks and the outer quotes.
                '\\' if quoting != Quoting::None && self.remaining.starts_with('"') => {
                    return Err(ParseError::EscapedQuoteInBackticks);
                }
                '\\' => text.push(self.read_quoted_escape(quoting)),
                c => text.push(c),
            }
        }
        let script =
            Lexer { remaining: &text, depth: self.depth }.read_nested(|lexer| lexer.read_script(false))?;
        Ok(WordPart::CommandSubstitution { script, quoted: quoting != Quoting::None })
    }

    /// Reads the `(a b c)` of an array assignment.
    fn read_array(&mut self) -> Result<WordPart> {
        self.next_char();
        let mut inner = Vec::new();
        while self.skip_blanks() != Some(')') {
            if self.peek_char() == Some('[') {
                return Err(ParseError::IndexedArrayElement);
            }
            if !self.consume_prefix("\n") {
                let element = self.read_word()?.parts;
                // Bash reports a syntax error here, then runs the next line of the array as a command.
                if matches!(element.as_slice(), [WordPart::Unquoted(name), WordPart::ParameterExpansion { .. }, ..] if name.ends_with('='))
                {
                    return Err(ParseError::NestedArray);
                }
                inner.extend(element);
            }
        }
        self.next_char();
        Ok(WordPart::ParameterExpansion { inner, quoted: true })
    }

    /// Reads the remainder of `$'…'`, after the opening quote.
    pub(super) fn read_ansi_c_string(&mut self) -> Result<WordPart> {
        let mut text = String::new();
        loop {
            text.push(match self.next_raw_char().ok_or(ParseError::UnclosedDelimiter)? {
                '\'' => return Ok(WordPart::Quoted(text)),
                '\\' => self
                    .read_ansi_c_escape()
                    .filter(|&c| !is_reserved_char(c))
                    .ok_or(ParseError::UnsupportedEscape)?,
                c => c,
            });
        }
    }

    fn read_ansi_c_escape(&mut self) -> Option<char> {
        if self.remaining.starts_with(|c: char| c.is_digit(8)) {
            return self.read_code_point(8, 3).filter(char::is_ascii);
        }
        match self.next_raw_char()? {
            'x' => self.read_code_point(16, 2).filter(char::is_ascii),
            'u' => self.read_code_point(16, 4),
            'U' => self.read_code_point(16, 8),
            'a' => Some('\x07'),
            'e' | 'E' => Some('\x1b'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            c => "\\'\"?".contains(c).then_some(c),
        }
    }

    fn read_code_point(&mut self, radix: u32, max_digits: usize) -> Option<char> {
        let digits;
        (digits, self.remaining) = self
            .remaining
            .split_at(self.remaining.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count());
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }
}
