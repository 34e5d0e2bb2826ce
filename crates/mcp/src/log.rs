//! A server's log: stderr, log notifications and non-protocol output. Lines are appended to a file, and
//! the latest ones are also kept in memory for error messages. The blocking thread pool writes the file.

use std::{
    collections::VecDeque,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    mem,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use tenon_config::files;
use tenon_platform::blocking::{assert_blocking_allowed, run_blocking};
use tenon_protocol::{escape_control_chars, truncate_chars};

use crate::{lock_mutex, secrets::Secrets};

/// A log file larger than this is rotated, replacing the previous rotated file.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Beyond this size the oldest unwritten lines are dropped, as rotation would soon delete them too.
const MAX_PENDING_BYTES: usize = 2 * MAX_FILE_BYTES as usize;
const MAX_LINE_CHARS: usize = 2000;
const MAX_STDERR_TAIL_LINES: usize = 12;
const MAX_SKIPPED_TAIL_LINES: usize = 3;

pub struct ServerLog {
    server_id: String,
    path: PathBuf,
    secrets: Arc<Secrets>,
    tail: Mutex<LogTail>,
    pending: Mutex<PendingLines>,
    /// Keeps lines in order. Held during writes, and therefore never on the async thread.
    write_lock: Mutex<()>,
}

#[derive(Default)]
struct LogTail {
    stderr: VecDeque<String>,
    skipped: VecDeque<String>,
}

/// Lines that are waiting to be written to the file.
#[derive(Default)]
struct PendingLines {
    lines: VecDeque<String>,
    byte_count: usize,
    /// Whether a call of [`ServerLog::write_pending`] is scheduled or running.
    has_writer: bool,
}

impl ServerLog {
    pub fn new(server_id: String, path: PathBuf, secrets: Arc<Secrets>) -> Self {
        Self {
            server_id,
            path,
            secrets,
            tail: Mutex::default(),
            pending: Mutex::default(),
            write_lock: Mutex::default(),
        }
    }

    pub fn server_id(&self) -> &str {
        &self.server_id
    }

    pub fn write_stderr(self: &Arc<Self>, line: &str) {
        let line = self.write("stderr", line);
        push_bounded(&mut lock_mutex(&self.tail).stderr, line, MAX_STDERR_TAIL_LINES);
    }

    /// Logs output that was skipped because it is not a protocol message.
    pub fn write_skipped(self: &Arc<Self>, line: &str) {
        let line = self.write("skipped", line);
        push_bounded(&mut lock_mutex(&self.tail).skipped, line, MAX_SKIPPED_TAIL_LINES);
    }

    /// Redacts, truncates and escapes `text`, queues it for the file, and returns the resulting line.
    pub fn write(self: &Arc<Self>, kind: &str, text: &str) -> String {
        let redacted = self.secrets.redact_text(text.trim_end().into());
        let line = escape_control_chars(&truncate_chars(&redacted, MAX_LINE_CHARS)).into_owned();
        let entry = format!("{:.0} {kind}: {line}\n", jiff::Timestamp::now());
        let mut pending = lock_mutex(&self.pending);
        pending.push_line(entry);
        if !mem::replace(&mut pending.has_writer, true) {
            let log = self.clone();
            tokio::task::spawn_blocking(move || log.write_pending());
        }
        line
    }

    /// Waits until all queued lines are in the file.
    pub async fn flush(self: &Arc<Self>) {
        if lock_mutex(&self.pending).has_writer {
            let log = self.clone();
            run_blocking(move || log.write_pending()).await;
        }
    }

    fn write_pending(&self) {
        assert_blocking_allowed();
        let _write_guard = lock_mutex(&self.write_lock);
        let mut open_file = None;
        let take_line = || lock_mutex(&self.pending).take_line();
        while let Some(line) = take_line() {
            // Ignore write errors: the server is still usable without its log.
            let _ = self.append_line(&mut open_file, &line);
        }
    }

    fn append_line(&self, open_file: &mut Option<File>, line: &str) -> io::Result<()> {
        let mut file = match open_file.take() {
            Some(file) => file,
            None => files::open_private(&self.path, OpenOptions::new().append(true))?,
        };
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return fs::rename(&self.path, self.rotated_path());
        }
        *open_file = Some(file);
        Ok(())
    }

    fn rotated_path(&self) -> PathBuf {
        self.path.with_added_extension("old")
    }

    /// Returns the contents of the rotated and current log files, which include earlier runs.
    pub fn read(&self) -> String {
        self.write_pending();
        [&self.rotated_path(), &self.path].iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
    }

    /// Clears the in-memory lines of the previous server process.
    pub fn clear_tail(&self) {
        *lock_mutex(&self.tail) = LogTail::default();
    }

    pub fn stderr_tail(&self) -> Option<String> {
        let lines: String =
            lock_mutex(&self.tail).stderr.iter().map(|line| format!("\n    {line}")).collect();
        (!lines.is_empty()).then(|| format!("its stderr ends with:{lines}"))
    }

    pub fn skipped_notes(&self) -> Vec<String> {
        let format_note = |line| format!("skipped output that is not MCP: {line}");
        lock_mutex(&self.tail).skipped.iter().map(format_note).collect()
    }
}

impl PendingLines {
    fn push_line(&mut self, line: String) {
        self.byte_count += line.len();
        self.lines.push_back(line);
        while self.byte_count > MAX_PENDING_BYTES {
            self.take_line();
        }
    }

    /// Removes the oldest line. If there is none, records that the writer has finished.
    fn take_line(&mut self) -> Option<String> {
        self.has_writer &= !self.lines.is_empty();
        self.lines.pop_front().inspect(|line| self.byte_count -= line.len())
    }
}

fn push_bounded(lines: &mut VecDeque<String>, line: String, max_lines: usize) {
    if !line.is_empty() {
        lines.push_back(truncate_chars(&line, 300).into_owned());
        lines.drain(..lines.len().saturating_sub(max_lines));
    }
}

#[cfg(test)]
mod tests {
    use tenon_platform::blocking::forbid_blocking;

    use super::*;

    #[tokio::test]
    async fn flush_writes_all_lines_in_order_off_the_async_thread() {
        let _guard = forbid_blocking();
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("server.log");
        let log = Arc::new(ServerLog::new("example".into(), path.clone(), Arc::default()));
        let expected = Vec::from_iter((0..500).map(|number| number.to_string()));
        expected.iter().for_each(|line| log.write_stderr(line));
        log.flush().await;
        let text = fs::read_to_string(path).unwrap();
        assert_eq!(Vec::from_iter(text.lines().map(|line| line.split_once("stderr: ").unwrap().1)), expected);
    }
}
