//! Truncates an oversized tool result to its head and tail, and saves its text to a file.
//!
//! The saved text is the result, which may itself lack a part of a command's output. The tool says so at its end.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::Duration,
};

use tenon_config::{Paths, files};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Content, ToolOutput};

use crate::CallContext;

const RETENTION_PERIOD: Duration = Duration::from_secs(7 * 24 * 3600);
/// The limit on the displayed output of a call made by a script.
const MAX_SCRIPT_CALL_BYTES: usize = 2_000;
/// Space reserved for the truncation note between head and tail.
const NOTE_RESERVE_BYTES: usize = 400;

pub fn get_results_directory(paths: &Paths) -> PathBuf {
    paths.cache.join("results").join(paths.project_key())
}

/// Truncates the text of `output` if it exceeds the caller's limit. Images are preserved.
pub async fn truncate_output(output: &mut ToolOutput, call_context: &CallContext, paths: &Paths) {
    let limit =
        if call_context.script.is_some() { MAX_SCRIPT_CALL_BYTES } else { call_context.max_result_bytes };
    if output.content.iter().filter_map(Content::as_text).map(str::len).sum::<usize>() <= limit {
        return;
    }
    let text = Arc::new(Content::join_text(&output.content));
    let half = limit.saturating_sub(NOTE_RESERVE_BYTES) / 2;
    let head = &text[..text.floor_char_boundary(half)];
    let tail = &text[text.ceil_char_boundary(text.len() - half)..];
    let note = if call_context.script.is_some() {
        "…".into()
    } else {
        let (size, line_count, next_line) = (text.len(), text.lines().count(), head.split('\n').count());
        let (directory, full_text) = (get_results_directory(paths), text.clone());
        let hint = match run_blocking(move || save_full_result(&directory, &full_text)).await {
            Ok(path) => {
                format!(
                    "Those {size} bytes are saved in {}: use `grep` on it, or `read` with offset {next_line}",
                    path.display()
                )
            }
            Err(error) => format!("They could not be saved: {error}"),
        };
        format!("[This result has {size} bytes in {line_count} lines, and its middle is not shown. {hint}.]")
    };
    let truncated = Content::from_text(format!("{head}\n{note}\n{tail}"));
    output.content.retain(|content| content.as_text().is_none());
    output.content.insert(0, truncated);
}

fn save_full_result(directory: &Path, text: &str) -> io::Result<PathBuf> {
    static CLEANUP: Once = Once::new();
    files::create_private_dir(directory)?;
    CLEANUP.call_once(|| remove_expired_results(directory));
    let mut file = tempfile::Builder::new().prefix("").suffix(".txt").rand_bytes(8).tempfile_in(directory)?;
    file.write_all(text.as_bytes())?;
    Ok(file.keep()?.1)
}

fn remove_expired_results(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RETENTION_PERIOD)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
