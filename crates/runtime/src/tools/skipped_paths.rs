//! Reports the paths that `grep` or `glob` did not search.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Mutex,
};

use super::{ToolContext, ToolResult};

/// The maximum number of paths that are named for each reason.
const MAX_NAMED_PATHS: usize = 8;
/// The longest line that `grep` holds in memory.
pub const MAX_SEARCHED_LINE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    /// The policy does not allow reading it. Decided without opening it, so the report reveals no match.
    Restricted,
    Unreadable,
    LineTooLong,
    /// A NUL byte ended the search after earlier lines had matched.
    BinaryAfterMatch,
    Ignored,
    Binary,
    Symlink,
}

impl SkipReason {
    /// Returns `true` if nearly every search skips such paths, so that only an empty result mentions them.
    fn is_routine(self) -> bool {
        matches!(self, Self::Ignored | Self::Binary | Self::Symlink)
    }

    fn format_label(self) -> String {
        match self {
            Self::Restricted => "Not searched, because reading is denied or requires approval".into(),
            Self::Unreadable => "Not searched, because reading failed".into(),
            Self::LineTooLong => {
                format!("Searched only up to a line longer than {} MiB", MAX_SEARCHED_LINE_BYTES >> 20)
            }
            Self::BinaryAfterMatch => "Searched only up to binary data, unless given as `path`".into(),
            Self::Ignored => "Ignored, so not searched unless given as `path`".into(),
            Self::Binary => "Binary, so not searched unless given as `path`".into(),
            Self::Symlink => "Symlinks, so not searched unless given as `path`".into(),
        }
    }
}

#[derive(Default)]
struct PathSample {
    total_count: usize,
    /// The shortest paths, each with its length as the sort key.
    paths: BTreeSet<(usize, PathBuf)>,
}

#[derive(Default)]
pub struct SkippedPaths(Mutex<BTreeMap<SkipReason, PathSample>>);

impl SkippedPaths {
    pub fn insert(&self, reason: SkipReason, path: &Path) {
        let key = (path.as_os_str().len(), path.into());
        let mut samples = self.0.lock().expect("not poisoned");
        let sample = samples.entry(reason).or_default();
        sample.total_count += 1;
        sample.paths.insert(key);
        if sample.paths.len() > MAX_NAMED_PATHS {
            sample.paths.pop_last();
        }
    }

    /// Adds a note to `result` for each reason. The value that a script receives does not change.
    pub fn add_notes(self, result: &mut ToolResult, has_matches: bool, cx: &ToolContext) {
        let samples = self.0.into_inner().expect("not poisoned");
        for (reason, sample) in
            samples.into_iter().filter(|(reason, _)| !(has_matches && reason.is_routine()))
        {
            let names: Vec<_> =
                sample.paths.iter().map(|(_, path)| cx.runtime.paths.display_relative(path)).collect();
            let remainder = match sample.total_count - names.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            cx.add_note(result, format!("[{}: {}{remainder}]", reason.format_label(), names.join(", ")));
        }
    }
}
