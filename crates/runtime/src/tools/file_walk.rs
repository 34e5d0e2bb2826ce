//! The directory traversal and file name matching that `glob` and `grep` share.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use tenon_config::files::real_path;
use tenon_walk::{Entry, EntryKind, WalkControl, walk_tree};

use super::{
    ToolContext, ToolError,
    skipped_paths::{SkipReason, SkippedPaths},
};

/// Compiles `pattern`. As in `.gitignore`, a pattern without a slash matches at any depth.
pub fn compile_matcher(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let anchored =
        if pattern.contains('/') { pattern.trim_start_matches("./").into() } else { format!("**/{pattern}") };
    Ok(GlobBuilder::new(&anchored).literal_separator(true).build()?.compile_matcher())
}

/// Visits the files and symlinks under `root` in parallel, with one visitor per thread. `is_selected` chooses
/// the files to visit and the directories to enter. Selected paths that are skipped are added to `skipped_paths`.
pub fn walk_files<V>(
    root: &Path,
    cx: &ToolContext,
    skipped_paths: &SkippedPaths,
    is_selected: impl Fn(&Entry) -> bool + Sync,
    create_visitor: impl Fn() -> V + Sync,
) -> Result<(), ToolError>
where
    V: FnMut(Entry) -> WalkControl,
{
    if !root.exists() {
        return Err(ToolError::PathNotFound {
            path: cx.runtime.paths.display_relative(root),
            suggestion: None,
        });
    }
    let (secrets_directory, is_selected) = (&real_path(&cx.runtime.paths.secrets()), &is_selected);
    walk_tree(&real_path(root), || {
        let mut visit = create_visitor();
        move |entry: Entry| {
            let reason = match entry.kind {
                _ if cx.call_context.cancel.is_cancelled() => return WalkControl::Stop,
                EntryKind::UnreadableDirectory => SkipReason::Unreadable,
                _ if !is_selected(&entry) => return WalkControl::SkipDirectory,
                _ if entry.path.as_os_str() == secrets_directory.as_os_str() => SkipReason::Restricted,
                _ if entry.is_ignored => SkipReason::Ignored,
                EntryKind::Directory => return WalkControl::Continue,
                EntryKind::File | EntryKind::Symlink => return visit(entry),
            };
            skipped_paths.insert(reason, entry.path);
            WalkControl::SkipDirectory
        }
    });
    if cx.call_context.cancel.is_cancelled() { Err(ToolError::Interrupted) } else { Ok(()) }
}
