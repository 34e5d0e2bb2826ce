//! Lexes expansions that start with `$`.

use super::{
    Lexer, ParseError, Result, WordPart,
    word::{Quoting, push_char},
};
use crate::shell::is_identifier_char;

const SPECIAL_PARAMETERS: &str = "@*#?$!-";

impl Lexer<'_> {
    /// Reads the expansion after a `$` and appends it to `parts`.
    pub(super) fn read_dollar_expansion(
        &mut self,
        parts: &mut Vec<WordPart>,
        quoting: Quoting,
    ) -> Result<()> {
        let quoted = quoting != Quoting::None;
        let part = match self.peek_char() {
            Some('(') if self.consume_prefix("((") => self.read_arithmetic()?,
            Some('(') if self.consume_prefix("(") => WordPart::CommandSubstitution {
                script: self.read_nested(|lexer| lexer.read_script(true))?,
                quoted,
            },
            Some('{') if self.consume_prefix("{") => {
                self.read_nested(|lexer| lexer.read_parameter_expansion(quoting))?
            }
            Some('[') => return Err(ParseError::UnsupportedExpansion),
            Some('\'') if !quoted && self.consume_prefix("'") => self.read_ansi_c_string()?,
            // `$"…"` is a double-quoted string.
            Some('"') if !quoted => return Ok(()),
            Some(c) if c.is_ascii_digit() || SPECIAL_PARAMETERS.contains(c) => {
                self.next_char();
                WordPart::Variable { name: c.into(), quoted: quoted && c != '@' }
            }
            Some(c) if is_identifier_char(c) => {
                WordPart::Variable { name: self.take_while(is_identifier_char), quoted }
            }
            _ => {
                push_char(parts, '$', quoted);
                return Ok(());
            }
        };
        parts.push(part);
        Ok(())
    }

    /// Reads the remainder of `((…))`, after the opening parentheses.
    pub(super) fn read_arithmetic(&mut self) -> Result<WordPart> {
        let expression = self.read_nested(|lexer| lexer.read_expression(')'))?;
        if self.consume_prefix(")") { Ok(expression) } else { Err(ParseError::AmbiguousDoubleParenthesis) }
    }

    /// Reads an arithmetic expression up to and including `terminator`.
    fn read_expression(&mut self, terminator: char) -> Result<WordPart> {
        let mut parts = Vec::new();
        let mut parenthesis_depth = 0_usize;
        while parenthesis_depth > 0 || self.peek_char() != Some(terminator) {
            match self.peek_char().ok_or(ParseError::UnclosedDelimiter)? {
                '(' => parenthesis_depth += 1,
                ')' => {
                    parenthesis_depth =
                        parenthesis_depth.checked_sub(1).ok_or(ParseError::UnclosedDelimiter)?
                }
                '\'' | '"' | '\\' | '#' | '[' | '{' | '\n' => return Err(ParseError::UnsupportedArithmetic),
                _ => {}
            }
            self.read_part(&mut parts, Quoting::Double)?;
        }
        self.next_char();
        Ok(WordPart::Arithmetic(parts))
    }

    /// Reads the remainder of `${…}`, after the opening brace.
    fn read_parameter_expansion(&mut self, quoting: Quoting) -> Result<WordPart> {
        let mut quoted = quoting != Quoting::None;
        let indirect = self.consume_prefix("!");
        let is_length = !self.starts_with("#}") && self.consume_prefix("#");
        let mut name = self.take_while(is_identifier_char);
        if name.is_empty() {
            name.push(
                self.next_char()
                    .filter(|&c| SPECIAL_PARAMETERS.contains(c))
                    .ok_or(ParseError::UnsupportedExpansion)?,
            );
        }
        quoted &= name != "@";
        if !indirect && !is_length && self.consume_prefix("}") {
            return Ok(WordPart::Variable { name, quoted });
        }
        let mut inner = vec![WordPart::Variable { name, quoted }];
        if self.consume_prefix("[@]") || self.consume_prefix("[*]") {
            quoted = false;
        } else if self.consume_prefix("[") {
            inner.push(self.read_expression(']')?);
        }
        let is_unresolvable = indirect || ["@", "=", ":="].iter().any(|operator| self.starts_with(operator));
        if ![":-", ":+", ":?", ":="].iter().any(|operator| self.starts_with(operator))
            && self.consume_prefix(":")
        {
            inner.push(self.read_expression('}')?);
        } else {
            inner.extend(self.read_expansion_operand(quoting)?);
        }
        Ok(match (is_unresolvable, is_length) {
            (true, _) => WordPart::Unresolvable(inner),
            // `${#name}` always expands to a number, regardless of the variable's value.
            (_, true) if inner.len() == 1 => WordPart::Arithmetic(Vec::new()),
            _ => WordPart::ParameterExpansion { inner, quoted },
        })
    }

    /// Reads the operator and word of `${name…}`, and the closing `}`.
    fn read_expansion_operand(&mut self, quoting: Quoting) -> Result<Vec<WordPart>> {
        let quoted = quoting != Quoting::None;
        let mut parts = Vec::new();
        while !self.consume_prefix("}") {
            // Whether these quote text or run commands depends on the operator and the bash version.
            if (quoted && self.starts_with("'")) || self.starts_with("<(") || self.starts_with(">(") {
                return Err(ParseError::UnsupportedExpansion);
            }
            let expands = matches!(self.peek_char(), Some('$' | '`'));
            self.read_part(&mut parts, if expands { quoting } else { Quoting::None })?;
        }
        // Inside double quotes bash removes the inner quotes and keeps expanding, so `"$"(…)` runs a command.
        let may_expand = |part: &WordPart| matches!(part, WordPart::Unquoted(text) | WordPart::Quoted(text) if text.contains(['$', '`']));
        if quoted && parts.iter().any(may_expand) { Err(ParseError::UnsupportedExpansion) } else { Ok(parts) }
    }
}
