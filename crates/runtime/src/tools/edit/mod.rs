//! The `edit` tool, which replaces exact text in a file.

mod nearest;
mod splice;

use tenon_protocol::ToolDisplay;
use tenon_tools::EditArguments;

use self::splice::SpliceError;
use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    error::ArgumentError,
    file_change::{FileChange, OriginalFile},
    read::build_not_found_error,
};

impl Tool for EditArguments {
    fn validate(&self) -> Result<(), ArgumentError> {
        if self.old_string.is_empty() {
            return Err(ArgumentError::EmptyOldString);
        }
        if self.old_string == self.new_string {
            return Err(ArgumentError::IdenticalStrings);
        }
        Ok(())
    }

    async fn preview_change(&self, cx: &ToolContext) -> Option<ToolDisplay> {
        let arguments = self.clone();
        cx.clone().run_blocking(move |cx| Ok(prepare_change(&arguments, cx)?.0.detail)).await.ok()
    }

    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        cx.run_blocking(move |cx| {
            let _edit_guard = cx.runtime.edit_lock.lock();
            let (change, location) = prepare_change(&self, cx)?;
            change.apply(format!("Edited {} {location}.", self.path), cx)
        })
        .await
    }
}

/// Returns the change and a description of its location, such as "at line 3".
fn prepare_change(arguments: &EditArguments, cx: &ToolContext) -> Result<(FileChange, String), ToolError> {
    let EditArguments { path, old_string, new_string, replace_all } = arguments;
    let original = OriginalFile::open(path, cx)?;
    if !original.exists() {
        return Err(build_not_found_error(path.clone(), &original.path));
    }
    let text = original.decode_text()?;
    let spliced = splice::replace_text(&text, old_string, new_string, *replace_all).map_err(|error| {
        let path = path.clone();
        match error {
            SpliceError::Ambiguous { lines } => ToolError::AmbiguousMatch { path, lines },
            SpliceError::InsideCharacter { line } => ToolError::MatchInsideCharacter { path, line },
            SpliceError::TooLarge => ToolError::ResultTooLarge { path },
            // The hint quotes the file, so include it only if `read` is allowed without approval.
            SpliceError::NotFound if cx.runtime.permissions.is_readable(&original.path) => {
                let has_placeholder = cx.runtime.redactor.find_placeholder(old_string).is_some();
                let nearest_text =
                    nearest::format_hint(&String::from_utf8_lossy(&text), old_string, has_placeholder);
                ToolError::NoMatch { path, nearest_text }
            }
            SpliceError::NotFound => ToolError::NoMatch { path, nearest_text: None },
        }
    })?;
    let location = match spliced.replacement_count {
        1 => format!("at line {}", spliced.first_line),
        count => format!("in {count} places"),
    };
    Ok((original.prepare_change(spliced.text, new_string, cx)?, location))
}
