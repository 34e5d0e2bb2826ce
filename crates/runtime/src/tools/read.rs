//! The `read` tool, for text files and images.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read as _},
    ops::Range,
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tenon_config::{did_you_mean, files};
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_protocol::{Content, ToolOutput};
use tenon_tools::ReadArguments;

use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    error::ReadError,
    read_tracker::{ExcerptLine, MAX_FILE_BYTES},
};
use crate::images;

/// Space reserved in a result for the pagination note.
const NOTE_RESERVE_BYTES: usize = 200;
/// A file with a NUL in this many leading bytes is binary.
pub const BINARY_CHECK_BYTES: usize = 8 * 1024;

impl Tool for ReadArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        cx.run_blocking(move |cx| {
            let file = files::real_path(&cx.runtime.paths.resolve(&self.path));
            read_file(&self, &file, cx).map_err(|cause| match cause {
                ReadError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                    build_not_found_error(self.path, &file)
                }
                cause => ToolError::Read { path: self.path, cause },
            })
        })
        .await
    }
}

fn read_file(arguments: &ReadArguments, file: &Path, cx: &ToolContext) -> Result<ToolResult, ReadError> {
    let bytes = match files::read_limited(file, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            return read_text(arguments, File::open(file)?, cx, &mut ReadExtent::default());
        }
        result => result?,
    };
    let tracker = &cx.call_context.read_tracker;
    // A text file can start with the GIF signature, but contains no NUL byte.
    if images::detect_format(&bytes).is_none() || !bytes.contains(&0) {
        let mut extent = ReadExtent::default();
        let result = read_text(arguments, &bytes[..], cx, &mut extent);
        match cx.is_in_script() {
            true => tracker.record_received(file, &bytes, extent.script_range),
            false => tracker.record_excerpt(file, &bytes, extent.lines),
        }
        return result;
    }
    let image = images::prepare_image(&bytes)?;
    match cx.is_in_script() {
        true => tracker.record_received(file, &bytes, 0..bytes.len()),
        false => tracker.record_image(file, &bytes),
    }
    let value =
        cx.is_in_script().then(|| serde_json::to_value(&image)).transpose().map_err(io::Error::from)?;
    let content = vec![Content::from_text(format!("The image {}:", arguments.path)), image];
    Ok(ToolResult { output: ToolOutput { content, ..ToolOutput::default() }, script_value: value })
}

/// The parts of a file's text that a read returns.
#[derive(Default)]
struct ReadExtent {
    lines: Vec<ExcerptLine>,
    script_range: Range<usize>,
}

fn read_text(
    arguments: &ReadArguments,
    bytes: impl io::Read,
    cx: &ToolContext,
    extent: &mut ReadExtent,
) -> Result<ToolResult, ReadError> {
    let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut prefix = Vec::new();
    decoded.by_ref().take(BINARY_CHECK_BYTES as u64).read_to_end(&mut prefix)?;
    if prefix.contains(&0) {
        return Err(ReadError::Binary);
    }
    let mut lines = BufReader::with_capacity(64 * 1024, prefix.chain(decoded));
    let first_line = arguments.offset.unwrap_or(1).max(1);
    let mut start_offset = 0;
    for line_number in 1..first_line {
        let byte_count = lines.skip_until(b'\n')?;
        start_offset += byte_count;
        if byte_count == 0 || lines.fill_buf()?.is_empty() {
            return Err(ReadError::OffsetPastEnd { line_count: line_number });
        }
    }
    let line_numbers =
        (first_line..usize::MAX).take(arguments.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX));
    if cx.is_in_script() {
        let text = read_raw_lines(lines, line_numbers)?;
        extent.script_range = start_offset..start_offset + text.len();
        return Ok(ToolResult::from_script_value(text));
    }
    let page = format_page(arguments, lines, line_numbers, start_offset, cx, &mut extent.lines)?;
    Ok(ToolResult::from_text(page))
}

/// Formats as many numbered lines as fit in a result, followed by the offset of the next page. `lines` starts at
/// byte `offset` of the text. Adds each line that shows the text unmodified to `excerpt`.
fn format_page(
    arguments: &ReadArguments,
    mut lines: impl BufRead,
    line_numbers: impl Iterator<Item = usize>,
    mut offset: usize,
    cx: &ToolContext,
    excerpt: &mut Vec<ExcerptLine>,
) -> io::Result<String> {
    let (budget, mut column) =
        (cx.call_context.max_result_bytes.saturating_sub(NOTE_RESERVE_BYTES), arguments.column.unwrap_or(0));
    let (mut page, mut line, mut next_line) = (String::new(), Vec::new(), 0);
    for line_number in line_numbers {
        line.clear();
        if lines.by_ref().take(MAX_FILE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let mut text = String::from_utf8_lossy(&line);
        if !page.is_empty() && page.len() + text.len() > budget {
            return Ok(page + &format!("[More lines follow: continue with offset {line_number}.]"));
        }
        let (mut is_unmodified, mut part) = (matches!(text, Cow::Borrowed(_)), 0..text.len());
        if column > 0 || text.len() > budget {
            // Redact before truncating, because a partial credential would not match.
            text = cx.runtime.redact_secrets(text.into_owned()).into();
            is_unmodified = text.as_bytes() == line;
            part = text.floor_char_boundary(std::mem::take(&mut column))..text.len();
            if part.len() > budget {
                part.end = text.floor_char_boundary(part.start + budget.saturating_sub(NOTE_RESERVE_BYTES));
            }
        }
        let numbered_line = format!("{line_number}\t{}", text[part.clone()].trim_end_matches(['\r', '\n']));
        page.extend([&numbered_line, "\n"]);
        if is_unmodified {
            excerpt.push(ExcerptLine { text: numbered_line, range: offset + part.start..offset + part.end });
        }
        if part.end < text.len() {
            let column = part.end;
            return Ok(
                page + &format!("[Line truncated: continue with offset {line_number}, column {column}.]")
            );
        }
        offset += line.len();
        next_line = line_number + 1;
    }
    if page.is_empty() {
        page += "(the file is empty)";
    } else if !lines.fill_buf()?.is_empty() {
        page += &format!("[More lines follow: continue with offset {next_line}.]");
    }
    Ok(page)
}

/// Reads the lines unmodified, for a script.
fn read_raw_lines(
    lines: impl BufRead,
    line_numbers: impl Iterator<Item = usize>,
) -> Result<String, ReadError> {
    let (mut lines, mut text) = (lines.take(MAX_FILE_BYTES + 1), Vec::new());
    for _ in line_numbers {
        if lines.read_until(b'\n', &mut text)? == 0 {
            break;
        }
    }
    if lines.limit() == 0 {
        return Err(ReadError::TooLargeForScript);
    }
    String::from_utf8(text).map_err(|_| ReadError::NotUtf8)
}

/// Returns the error for the missing `file`, with a sibling that has a similar name as its suggestion. `path`
/// is the path as given in the tool's arguments.
pub fn build_not_found_error(path: String, file: &Path) -> ToolError {
    assert_blocking_allowed();
    let siblings =
        file.parent().and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten().flatten();
    let names: Vec<_> =
        siblings.take(5_000).filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let missing_name = file.file_name().unwrap_or_default().to_string_lossy();
    let suggestion = did_you_mean(&missing_name, names.iter().map(String::as_str)).map(Into::into);
    ToolError::PathNotFound { path, suggestion }
}
