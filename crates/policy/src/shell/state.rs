//! The abstract state of the shell at one point in a command line.

use std::{collections::BTreeMap, path::PathBuf};

const MAX_DIRECTORIES: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShellState {
    /// Every possible working directory, as the logical path that `cd` produced. Empty if unknown.
    pub working_directories: Vec<PathBuf>,
    /// The variables whose values are known.
    pub variables: BTreeMap<String, String>,
    /// Whether word expansion or the behavior of `cd` may have changed. If so, no more values are tracked.
    pub is_unknown: bool,
}

impl ShellState {
    pub fn new_unknown() -> Self {
        Self { working_directories: Vec::new(), variables: BTreeMap::new(), is_unknown: true }
    }

    /// Merges `other` into `self`: the union of working directories, and the variables equal in both.
    pub fn merge_from(&mut self, other: &ShellState) {
        let unknown = self.working_directories.is_empty() || other.working_directories.is_empty();
        self.working_directories.extend_from_slice(&other.working_directories);
        self.working_directories.sort();
        self.working_directories.dedup();
        if unknown || self.working_directories.len() > MAX_DIRECTORIES {
            self.working_directories.clear();
        }
        self.variables.retain(|name, value| other.variables.get(name) == Some(value));
        self.is_unknown |= other.is_unknown;
    }

    pub fn merged_with(mut self, other: &ShellState) -> Self {
        self.merge_from(other);
        self
    }

    /// Returns the working directory if exactly one is possible.
    pub fn working_directory(&self) -> Option<&PathBuf> {
        self.working_directories.first().filter(|_| self.working_directories.len() == 1)
    }
}

/// The state after a command, for each exit status. After `cd sub &&`, only `sub` is possible.
#[derive(Debug, Clone)]
pub struct ExitStates {
    pub on_success: ShellState,
    pub on_failure: ShellState,
}

impl ExitStates {
    pub fn into_merged(self) -> ShellState {
        self.on_success.merged_with(&self.on_failure)
    }
}

impl From<ShellState> for ExitStates {
    fn from(state: ShellState) -> Self {
        Self { on_success: state.clone(), on_failure: state }
    }
}
