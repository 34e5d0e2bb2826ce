//! Parses a session log, skipping damaged lines and undone turns.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use tenon_config::files;
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_protocol::{Diagnostic, SourceLocation};

use super::record::{MAX_LINE_BYTES, Record, VERSION};

/// The parsed contents of a session log.
pub struct LogContents {
    /// The records, excluding turns that were undone.
    pub records: Vec<Record>,
    /// One diagnostic for each line that was skipped.
    pub diagnostics: Vec<Diagnostic>,
    /// Byte offset of the end of the last complete line.
    pub(super) valid_length: u64,
    /// Whether the last complete line has no trailing newline, which some editors remove.
    pub(super) lacks_final_newline: bool,
}

impl LogContents {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        assert_blocking_allowed();
        let read_error = |error| {
            SourceLocation::from_file(path)
                .to_diagnostic(format!("cannot be read: {error}"), "check its permissions")
        };
        let mut lines = BufReader::with_capacity(1 << 18, File::open(path).map_err(read_error)?);
        let mut contents = Self {
            records: Vec::new(),
            diagnostics: Vec::new(),
            valid_length: 0,
            lacks_final_newline: false,
        };
        let (mut line, mut turn_start_indices) = (Vec::new(), Vec::new());
        for line_number in 1.. {
            line.clear();
            lines.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).map_err(read_error)?;
            if line.len() as u64 > MAX_LINE_BYTES {
                let message = format!("this line cannot be read: {}", files::too_large_error(MAX_LINE_BYTES));
                return Err(SourceLocation::from_line(path, line_number).to_diagnostic(message, "remove it"));
            }
            let record = serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line));
            if record.is_err() && !line.ends_with(b"\n") {
                break;
            }
            (contents.valid_length, contents.lacks_final_newline) =
                (contents.valid_length + line.len() as u64, !line.ends_with(b"\n"));
            match record {
                Ok(Record::Session { version, .. }) if version > VERSION => {
                    let message = format!("this session has format {version}, from a newer Tenon");
                    return Err(
                        SourceLocation::from_line(path, line_number).to_diagnostic(message, "upgrade Tenon")
                    );
                }
                Ok(Record::Undo) => {
                    contents.records.truncate(turn_start_indices.pop().unwrap_or(contents.records.len()))
                }
                Ok(record) => {
                    turn_start_indices.extend(record.begins_turn().then_some(contents.records.len()));
                    contents.records.push(record);
                }
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) => {
                    let location = SourceLocation::from_line(path, line_number);
                    contents.diagnostics.push(
                        location.to_diagnostic("this line is corrupt and was skipped", "repair or remove it"),
                    );
                }
            }
        }
        Ok(contents)
    }
}
