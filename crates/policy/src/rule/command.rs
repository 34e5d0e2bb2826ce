//! Parses and matches `shell(COMMAND)` rules.

use std::{cell::OnceCell, path::Path};

use super::{RuleError, loose_match::matches_loosely, synonyms::append_synonyms};
use crate::{
    shell::{Arg, Command, base_name, get_system_program_name},
    wildcard::{self, WILDCARD},
};

/// Separates words, so that a space inside a quoted word is distinct from a word boundary.
const WORD_SEPARATOR: &str = "\0";
/// Placeholder for the home directory until [`CommandPattern::resolve_home`] replaces it.
const HOME_PLACEHOLDER: &str = "\u{2}";

#[derive(Debug, Clone)]
pub enum CommandPattern {
    Words(WordPattern),
    /// Text that contains operators or substitutions. It is compared with the whole command line.
    Line(String),
}

impl CommandPattern {
    pub(super) fn parse(text: &str) -> Result<Self, RuleError> {
        // Other agents write `make:*` for `make *`.
        let normalized = text.strip_suffix(":*").map_or(text.into(), |prefix| format!("{prefix} *"));
        let mut words: Vec<String> = Vec::new();
        let mut word: Option<String> = None;
        let mut quote = None;
        let mut chars = normalized.chars().peekable();
        while let Some(c) = chars.next() {
            match (quote, c) {
                (None, ')') => {
                    return Err(RuleError::new("unmatched `)`", "write each rule as a separate string"));
                }
                (None | Some('"'), '$') if starts_with_home(chars.clone()) => {
                    chars.nth("HOME".len() - 1);
                    word.get_or_insert_default().push_str(HOME_PLACEHOLDER);
                }
                (None, '|' | '&' | ';' | '<' | '>' | '(' | '\n') | (None | Some('"'), '$' | '`') => {
                    return Ok(Self::Line(text.into()));
                }
                (None, ' ' | '\t') => words.extend(word.take()),
                (None, '\'' | '"') => {
                    quote = Some(c);
                    word.get_or_insert_default();
                }
                (Some(opening_quote), _) if c == opening_quote => quote = None,
                (None | Some('"'), '\\') => {
                    let escaped = chars.next_if(|&next| quote.is_none() || "\"\\$`".contains(next));
                    word.get_or_insert_default().push(escaped.unwrap_or(c));
                }
                (None | Some('"'), '*') => word.get_or_insert_default().push(WILDCARD),
                (None, '~') if word.is_none() && matches!(chars.peek(), None | Some('/' | ' ')) => {
                    word = Some(HOME_PLACEHOLDER.into());
                }
                _ => word.get_or_insert_default().push(c),
            }
        }
        if let Some(quote) = quote {
            return Err(RuleError::new(
                format!("a {quote} is not closed"),
                "close it, or put a \\ before it",
            ));
        }
        words.extend(word);
        Ok(Self::Words(WordPattern::new(words.join(WORD_SEPARATOR))))
    }

    pub(super) fn resolve_home(&mut self, home: &Path) {
        if let Self::Words(words) = self
            && words.text.contains(HOME_PLACEHOLDER)
        {
            *words = WordPattern::new(words.text.replace(HOME_PLACEHOLDER, &home.to_string_lossy()));
        }
    }

    /// Returns `true` if this is a [`Self::Line`] that matches `line`. `*` is a wildcard only if
    /// `is_restrictive` (deny and ask rules), because in an allow rule it could match a second command.
    pub fn matches_line(&self, line: &str, is_restrictive: bool) -> bool {
        let Self::Line(pattern) = self else { return false };
        // Remove whitespace and put one `;` around each pipeline, so that any sequence of them can match.
        let normalize = |text: &str| {
            let text = text.replace("&&", ";").replace("||", ";").replace(['\n', '(', ')'], ";");
            format!(";{};", text.split_whitespace().collect::<String>())
        };
        let unanchored_pattern = || wildcard::convert_asterisks(&format!("*{}*", normalize(pattern)));
        pattern == line.trim()
            || (is_restrictive && wildcard::matches_pattern(&unanchored_pattern(), &normalize(line)))
    }
}

fn starts_with_home(chars: impl Iterator<Item = char>) -> bool {
    chars.take_while(|&c| c.is_ascii_alphanumeric() || c == '_').eq("HOME".chars())
}

/// A pattern for one simple command.
#[derive(Debug, Clone)]
pub struct WordPattern {
    /// The words, joined by [`WORD_SEPARATOR`].
    text: String,
    /// The program name, unless the pattern starts with a wildcard or an assignment. Comparing it first
    /// eliminates most rules cheaply.
    program: Option<String>,
}

/// The text forms of a command, computed once for matching against many rules.
pub struct CommandText<'a> {
    command: &'a Command,
    program: &'a str,
    full_text: String,
    /// The command without leading assignments and without the program's directory.
    normalized_text: String,
    args_with_synonyms: OnceCell<Vec<Arg>>,
}

impl<'a> CommandText<'a> {
    pub fn new(command: &'a Command) -> Self {
        let program = command.program();
        let normalized_words = [program].into_iter().chain(command.words[1..].iter().map(|arg| &*arg.text));
        let full_text = command.rule_words().collect::<Vec<_>>().join(WORD_SEPARATOR);
        let normalized_text = normalized_words.collect::<Vec<_>>().join(WORD_SEPARATOR);
        Self { command, program, full_text, normalized_text, args_with_synonyms: OnceCell::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchResult {
    No,
    /// The result depends on values that are unknown until run time.
    Maybe,
    Yes,
}

impl WordPattern {
    fn new(text: String) -> Self {
        let first = text.split(WORD_SEPARATOR).next().filter(|first| !first.contains([WILDCARD, '=']));
        // Strip a system directory, as `Command::rule_words` does, so a rule for `/bin/ls` matches `ls`.
        let directory_length =
            first.and_then(|first| Some(first.len() - get_system_program_name(first)?.len())).unwrap_or(0);
        Self { program: first.map(|first| base_name(first).into()), text: text[directory_length..].into() }
    }

    pub fn is_exact(&self) -> bool {
        !self.text.contains(WILDCARD)
    }

    /// Returns `true` if a word of the pattern matches `word` and does not start with a wildcard.
    pub fn names_word(&self, word: &str) -> bool {
        self.text.split(WORD_SEPARATOR).any(|pattern_word| {
            !pattern_word.starts_with(WILDCARD) && wildcard::matches_pattern(pattern_word, word)
        })
    }

    /// Returns `true` if the command matches the pattern word for word, as an allow rule requires.
    pub fn matches_strictly(&self, command_text: &CommandText) -> bool {
        self.program.as_ref().is_none_or(|program| program == command_text.program)
            && self.matches(&command_text.full_text)
    }

    fn matches(&self, command: &str) -> bool {
        // `make *` also matches `make` without arguments.
        let without_arguments =
            self.text.strip_suffix(WILDCARD).and_then(|prefix| prefix.strip_suffix(WORD_SEPARATOR));
        wildcard::matches_pattern(&self.text, command)
            || without_arguments.is_some_and(|prefix| wildcard::matches_pattern(prefix, command))
    }

    /// Matches as a deny or ask rule does: ignores the program's directory and the order and form of options.
    pub fn match_loosely(&self, command_text: &CommandText) -> MatchResult {
        if self.program.as_ref().is_some_and(|program| !program.eq_ignore_ascii_case(command_text.program)) {
            return MatchResult::No;
        }
        if self.matches(&command_text.full_text) || self.matches(&command_text.normalized_text) {
            return MatchResult::Yes;
        }
        let words: Vec<&str> = self.text.split(WORD_SEPARATOR).collect();
        if self.program.is_none() && !wildcard::matches_pattern(words[0], command_text.program) {
            return MatchResult::No;
        }
        let args: &[Arg] = &command_text.command.words[1..];
        let args_with_synonyms =
            command_text.args_with_synonyms.get_or_init(|| append_synonyms(command_text.program, args));
        [MatchResult::Yes, MatchResult::Maybe]
            .into_iter()
            .find(|&result| {
                matches_loosely(&words[1..], args, args_with_synonyms, result == MatchResult::Maybe)
            })
            .unwrap_or(MatchResult::No)
    }
}

/// Quotes and joins `words` so that parsing the result as a rule yields the same words.
pub fn quote_words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quote_word = |word: &str| match word.chars().all(|c| c.is_alphanumeric() || "_-./=:,@%+^".contains(c))
    {
        true if !word.is_empty() => word.to_owned(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.into_iter().map(quote_word).collect::<Vec<_>>().join(" ")
}
