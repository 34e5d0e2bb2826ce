//! The `glob` tool.

use std::sync::Mutex;

use tenon_tools::GlobArguments;
use tenon_walk::{Entry, EntryKind, WalkControl};

use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    effect::split_pattern,
    file_walk::{compile_matcher, walk_files},
    skipped_paths::{SkipReason, SkippedPaths},
};

/// The maximum number of paths returned to the model. Scripts receive all paths.
const MAX_PATHS_FOR_MODEL: usize = 500;

impl Tool for GlobArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        cx.run_blocking(move |cx| list_files(&self, cx)).await
    }
}

fn list_files(arguments: &GlobArguments, cx: &ToolContext) -> Result<ToolResult, ToolError> {
    let (root, pattern) = split_pattern(arguments, &cx.runtime.paths);
    let matcher = compile_matcher(&pattern)?;
    let glob = matcher.glob().glob();
    let max_depth = (!glob.contains("**")).then(|| glob.split('/').count());
    let may_contain_matches =
        |entry: &Entry| max_depth.is_none_or(|depth| entry.relative_path.iter().count() < depth);
    let is_selected = |entry: &Entry| match entry.kind {
        EntryKind::Directory => may_contain_matches(entry),
        EntryKind::Symlink => true,
        _ => matcher.is_match(entry.relative_path),
    };
    let (matched_paths, skipped_paths) = (Mutex::new(Vec::new()), SkippedPaths::default());
    walk_files(&root, cx, &skipped_paths, is_selected, || {
        |entry: Entry| {
            if entry.kind == EntryKind::File || matcher.is_match(entry.relative_path) {
                let name = cx.runtime.paths.display_relative(entry.path);
                matched_paths.lock().expect("not poisoned").push(name);
            } else if may_contain_matches(&entry) && entry.path.is_dir() {
                skipped_paths.insert(SkipReason::Symlink, entry.path);
            }
            WalkControl::Continue
        }
    })?;
    let mut matched_paths = matched_paths.into_inner().expect("not poisoned");
    matched_paths.sort_unstable();
    let total_count = matched_paths.len();
    let mut result = match total_count {
        _ if cx.is_in_script() => ToolResult::from_script_value(matched_paths),
        0 => ToolResult::from_text("No file matches."),
        1..=MAX_PATHS_FOR_MODEL => ToolResult::from_text(matched_paths.join("\n")),
        _ => ToolResult::from_text(format!(
            "{}\n[{MAX_PATHS_FOR_MODEL} of {total_count} files. Narrow the pattern.]",
            matched_paths[..MAX_PATHS_FOR_MODEL].join("\n")
        )),
    };
    skipped_paths.add_notes(&mut result, total_count > 0, cx);
    Ok(result)
}
