//! Expanded words, and predicates on their text.

use crate::wildcard::WILDCARD;

/// The path that represents a process substitution.
pub const PROCESS_SUBSTITUTION_PATH: &str = "/dev/fd/63";
const SYSTEM_DIRECTORIES: [&str; 4] = ["/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/"];

/// A word after expansion. [`WILDCARD`] marks the parts that are unknown until run time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arg {
    pub text: String,
    /// Whether it may expand to any number of words.
    pub may_split: bool,
}

impl Arg {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), may_split: false }
    }

    pub(super) fn new_unknown() -> Self {
        Self { text: WILDCARD.into(), may_split: true }
    }

    /// Returns the text if no part of it is unknown.
    pub fn as_literal(&self) -> Option<&str> {
        (!self.text.contains(WILDCARD)).then_some(&self.text)
    }

    /// Returns `true` if it could expand to an option that is not visible in its text.
    pub fn may_expand_to_option(&self) -> bool {
        let name = self.text.split('=').next().unwrap_or_default();
        self.may_split || name.starts_with(WILDCARD) || (name.starts_with('-') && name.contains(WILDCARD))
    }

    /// Returns an argument with the given `text` and the same `may_split` flag.
    pub(super) fn with_text(&self, text: &str) -> Self {
        Self { text: text.into(), may_split: self.may_split }
    }
}

pub fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Returns `true` if the space-separated `list` contains `word`.
pub fn list_contains(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_identifier_char)
}

pub fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Returns the program name if `word` is resolved through `PATH` or is in a system directory. Returns `None`
/// for a path such as `./ls`, which could be any program.
pub fn get_system_program_name(word: &str) -> Option<&str> {
    let name = base_name(word);
    (name == word || SYSTEM_DIRECTORIES.contains(&&word[..word.len() - name.len()])).then_some(name)
}
