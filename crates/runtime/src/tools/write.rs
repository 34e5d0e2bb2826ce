//! The `write` tool.

use std::ops::Range;

use tenon_protocol::{Content, ToolDisplay, ToolOutput};
use tenon_tools::WriteArguments;

use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    error::LineSpan,
    file_change::{FileChange, OriginalFile},
    read::BINARY_CHECK_BYTES,
    read_tracker::ReadState,
};

/// The maximum number of unread spans that a refusal lists.
const MAX_LISTED_SPANS: usize = 8;
/// An unread span that starts earlier in its line is reported from the start of that line.
const MIN_REPORTED_COLUMN: usize = 1_000;

impl Tool for WriteArguments {
    async fn preview_change(&self, cx: &ToolContext) -> Option<ToolDisplay> {
        let arguments = self.clone();
        cx.clone().run_blocking(move |cx| Ok(prepare_change(&arguments, cx)?.0.detail)).await.ok()
    }

    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        cx.run_blocking(move |cx| {
            let _edit_guard = cx.runtime.edit_lock.lock();
            let (change, converted_to_crlf) = prepare_change(&self, cx)?;
            let note = if converted_to_crlf {
                " It keeps its CRLF line endings; `edit` can change those."
            } else {
                ""
            };
            change.apply(format!("Wrote {}.{note}", self.path), cx)
        })
        .await
    }
}

/// Returns the change, and whether the content was converted to the file's CRLF line endings.
fn prepare_change(arguments: &WriteArguments, cx: &ToolContext) -> Result<(FileChange, bool), ToolError> {
    let original = OriginalFile::open(&arguments.path, cx)?;
    let gaps = match &original.read_state {
        ReadState::Unchanged(received) => received.find_gaps(original.decode_text()?.len()),
        _ if original.is_empty() => Vec::new(),
        _ => return Err(ToolError::UnreadFile { path: arguments.path.clone() }),
    };
    // `read` does not show line endings, so a model cannot know to write CRLF.
    let old = original.decode_text()?;
    let mut line_ends = memchr::memchr_iter(b'\n', &old).peekable();
    let uses_crlf = line_ends.peek().is_some() && line_ends.all(|offset| old[..offset].ends_with(b"\r"));
    let text = match uses_crlf && !arguments.content.contains('\r') {
        true => arguments.content.replace('\n', "\r\n"),
        false => arguments.content.clone(),
    };
    let converted_to_crlf = text.len() != arguments.content.len();
    let gap_error = (!gaps.is_empty()).then(|| build_gap_error(arguments.path.clone(), &old, &gaps, cx));
    // An error in the new content takes precedence, because reading the file would not fix it.
    let change = original.prepare_change(text.into_bytes(), &arguments.content, cx)?;
    gap_error.map_or(Ok((change, converted_to_crlf)), Err)
}

/// Returns the refusal for a file whose `text` has `gaps` that the caller has not received.
fn build_gap_error(path: String, text: &[u8], gaps: &[Range<usize>], cx: &ToolContext) -> ToolError {
    if text[..text.len().min(BINARY_CHECK_BYTES)].contains(&0) {
        return ToolError::BinaryContent { path };
    }
    let count_newlines = |range: Range<usize>| memchr::memchr_iter(b'\n', &text[range]).count();
    let mut spans = Vec::new();
    for gap in gaps.iter().take(MAX_LISTED_SPANS) {
        let start = memchr::memrchr(b'\n', &text[..gap.start]).map_or(0, |offset| offset + 1);
        let end = memchr::memchr(b'\n', &text[gap.end - 1..]).map_or(text.len(), |offset| gap.end + offset);
        let first_line = count_newlines(0..start) + 1;
        if let Some(index) = find_withheld_line(&text[start..end], cx) {
            return ToolError::WithheldContent { path, line: first_line + index };
        }
        let column = Some(gap.start - start).filter(|&column| column >= MIN_REPORTED_COLUMN);
        spans.push(LineSpan { first_line, line_count: count_newlines(start..end - 1) + 1, column });
    }
    ToolError::PartiallyReadFile { path, omitted_span_count: gaps.len() - spans.len(), spans }
}

/// Returns the index of the first line in `text` that a result cannot show unmodified, because it has a credential
/// or is not UTF-8.
fn find_withheld_line(text: &[u8], cx: &ToolContext) -> Option<usize> {
    let mut output = ToolOutput::from_text(String::from_utf8_lossy(text).into_owned());
    cx.runtime.redactor.redact_output(&mut output);
    let shown_text = Content::join_text(&output.content);
    let mut line_pairs = text.split(|&byte| byte == b'\n').zip(shown_text.split('\n'));
    line_pairs.position(|(line, shown_line)| line != shown_line.as_bytes())
}
