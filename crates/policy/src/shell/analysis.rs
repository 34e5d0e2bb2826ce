//! The result of analyzing a command line.

use std::{path::PathBuf, rc::Rc};

use super::{Arg, SearchFilter, base_name, get_system_program_name, parse_error::ParseError};
use crate::{verdict::quote_for_reason, wildcard::WILDCARD};

#[derive(Debug, Default)]
pub struct Analysis {
    pub commands: Vec<Command>,
    pub file_accesses: Vec<FileAccess>,
    /// Reasons why code may run that is not listed in `commands`.
    pub unresolved_reasons: Vec<String>,
    /// The reason why part or all of the line could not be parsed.
    pub parse_error: Option<ParseError>,
}

/// One simple command, after expansion.
#[derive(Debug)]
pub struct Command {
    /// Leading assignments that could change what runs.
    pub assignments: Vec<Arg>,
    /// Never empty.
    pub words: Vec<Arg>,
    /// The reason why it requires an allow rule. `None` if its file accesses and child commands describe all
    /// of its effects.
    pub risk: Option<String>,
    /// The wrapper that runs it, as an index into [`Analysis::commands`].
    pub parent: Option<usize>,
    /// Whether it is only a guess at what a wrapper runs. Such a command is checked against deny and ask
    /// rules only.
    pub is_speculative: bool,
}

impl Command {
    /// Returns the program name without its directory.
    pub fn program(&self) -> &str {
        base_name(&self.words[0].text)
    }

    /// Returns the words that an allow rule must match. A system directory is stripped from the program name.
    pub fn rule_words(&self) -> impl Iterator<Item = &str> {
        let first = &self.words[0].text;
        let program = get_system_program_name(first).unwrap_or(first);
        let assignments = self.assignments.iter().map(|arg| &*arg.text);
        assignments.chain([program]).chain(self.words[1..].iter().map(|arg| &*arg.text))
    }

    /// Formats the command for use in a reason.
    pub fn format_for_reason(&self) -> String {
        quote_for_reason(&self.rule_words().take(64).collect::<Vec<_>>().join(" ").replace(WILDCARD, "…"))
    }
}

/// A file or directory that a command line accesses.
#[derive(Debug)]
pub struct FileAccess {
    pub usage: FileUsage,
    /// The absolute path, or `None` if it is unknown until run time.
    pub path: Option<PathBuf>,
    pub word: String,
    /// Index of the command that has it as an argument. `None` for a redirect.
    pub command: Option<usize>,
    /// The filter that the command applies to a directory. `None` if it processes every file and prints no
    /// contents.
    pub filter: Option<Rc<SearchFilter>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileUsage {
    /// An argument that may or may not be a file path.
    PossiblePath,
    /// Reads the name, size and timestamps of a file, or the entry names of a directory.
    Stat,
    /// Like `Stat`, but may open the file to report counts or its type, as `wc` and `file` do.
    List,
    Read,
    /// Reads a directory recursively. `includes_hidden` is `true` if dotfiles are read too.
    Search {
        includes_hidden: bool,
    },
    Edit,
    /// Overwrites or deletes a directory recursively.
    Replace,
}

impl FileUsage {
    pub fn is_write(self) -> bool {
        matches!(self, FileUsage::Edit | FileUsage::Replace)
    }
}
