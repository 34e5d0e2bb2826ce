//! Appends records to a session log.

use std::{
    collections::VecDeque,
    fs::{File, OpenOptions, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tenon_config::files;
use tenon_platform::blocking::{assert_blocking_allowed, run_blocking};
use tenon_protocol::{Diagnostic, SourceLocation};

use super::{
    reader::LogContents,
    record::{MAX_LINE_BYTES, Record},
    sync_queue::SyncQueue,
};

/// A log that is open for writing. [`Self::append`] only queues a record, so that one trip to the blocking
/// thread pool writes several.
///
/// Invariant: the file holds a prefix of the appended records, each as a complete line. A record that cannot
/// be written stays queued, and the next flush retries it.
pub struct SessionLog {
    pub path: PathBuf,
    /// Separate from the log, so that a running sync does not keep the file locked.
    pub(crate) sync_queue: Arc<SyncQueue>,
    /// The encoded records that are not in the file yet. Never locked during I/O.
    queue: Mutex<VecDeque<Arc<Vec<u8>>>>,
    /// `None` until the first write. Locked for a whole flush, which keeps the lines in order.
    file: Mutex<Option<LockedFile>>,
    has_records: AtomicBool,
}

struct LockedFile {
    file: File,
    /// The byte length of the file's complete lines.
    length: u64,
}

impl SessionLog {
    /// Does no I/O: the first flush creates the file.
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            sync_queue: Arc::default(),
            queue: Mutex::default(),
            file: Mutex::new(None),
            has_records: false.into(),
        }
    }

    /// Returns the log of the subagent `id`, which is synced together with this one.
    pub fn create_subagent_log(&self, id: &str) -> Self {
        let path = self.attachments_directory().join(format!("{id}.jsonl"));
        Self { sync_queue: self.sync_queue.clone(), ..Self::new(path) }
    }

    /// Locks an existing log for writing and reads it. Truncates a partial last line left by a crash.
    pub fn open_existing(path: PathBuf) -> Result<(Self, LogContents), Diagnostic> {
        let mut file = open_locked(&path)?;
        let contents = LogContents::read(&path)?;
        let missing_newline = if contents.lacks_final_newline { "\n" } else { "" };
        file.set_len(contents.valid_length)
            .and_then(|()| file.write_all(missing_newline.as_bytes()))
            .map_err(|error| files::write_error_diagnostic(&path, &error))?;
        let length = contents.valid_length + missing_newline.len() as u64;
        let file = Mutex::new(Some(LockedFile { file, length }));
        Ok((Self { file, has_records: (length > 0).into(), ..Self::new(path) }, contents))
    }

    /// Returns `true` if no record is written or queued.
    pub fn is_empty(&self) -> bool {
        !self.has_records.load(Relaxed)
    }

    /// Queues `record` for the next flush. Fails if it cannot be encoded within `MAX_LINE_BYTES`.
    pub fn append(&self, record: &Record) -> Result<(), Diagnostic> {
        let line = encode_line(record).map_err(|error| self.create_save_error(&error))?;
        self.lock_queue().push_back(Arc::new(line));
        self.has_records.store(true, Relaxed);
        Ok(())
    }

    /// Writes the queued records on the blocking thread pool. Costs nothing if there are none.
    pub async fn flush(self: &Arc<Self>) -> Result<(), Diagnostic> {
        if self.lock_queue().is_empty() {
            return Ok(());
        }
        let log = self.clone();
        run_blocking(move || log.flush_blocking()).await
    }

    /// Writes the queued records on the current thread.
    pub fn flush_blocking(&self) -> Result<(), Diagnostic> {
        assert_blocking_allowed();
        let mut slot = self.file.lock().expect("not poisoned");
        while let Some(line) = self.peek_queue() {
            self.write_lines(&mut slot, &line)?;
            // Removed only now, so that an empty queue means that every record is in the file.
            self.lock_queue().pop_front();
        }
        Ok(())
    }

    /// Writes the queued records, and then either all of `records` or none. Unlike those of [`Self::append`],
    /// `records` are not retried after a failure. Blocks.
    pub fn write_records(&self, records: &[Record]) -> Result<(), Diagnostic> {
        self.flush_blocking()?;
        let lines: io::Result<Vec<_>> = records.iter().map(encode_line).collect();
        let lines = lines.map_err(|error| self.create_save_error(&error))?;
        self.write_lines(&mut self.file.lock().expect("not poisoned"), &lines.concat())
    }

    /// Appends `lines` to the file in `slot`, which it opens if necessary. A failure leaves the file unchanged.
    fn write_lines(&self, slot: &mut Option<LockedFile>, lines: &[u8]) -> Result<(), Diagnostic> {
        let LockedFile { file, length } = match slot {
            Some(locked_file) => locked_file,
            None => {
                let file = self.sync_queue.track_directories(&self.path, || open_locked(&self.path))?;
                slot.insert(LockedFile { file, length: 0 })
            }
        };
        if let Err(error) = file.write_all(lines) {
            tracing::warn!(path = %self.path.display(), %error, "session log write failed");
            let _ = file.set_len(*length);
            return Err(self.create_save_error(&error));
        }
        *length += lines.len() as u64;
        self.sync_queue.add_path(&self.path);
        Ok(())
    }

    /// Returns every appended record, excluding turns that were undone. Blocks.
    pub fn read_records(&self) -> Result<Vec<Record>, Diagnostic> {
        self.flush_blocking()?;
        Ok(if self.is_empty() { Vec::new() } else { LogContents::read(&self.path)?.records })
    }

    /// Returns the directory for this session's file backups and subagent logs.
    pub fn attachments_directory(&self) -> PathBuf {
        self.path.with_extension("files")
    }

    fn lock_queue(&self) -> MutexGuard<'_, VecDeque<Arc<Vec<u8>>>> {
        self.queue.lock().expect("not poisoned")
    }

    fn peek_queue(&self) -> Option<Arc<Vec<u8>>> {
        self.lock_queue().front().cloned()
    }

    fn create_save_error(&self, error: &io::Error) -> Diagnostic {
        let fix = "free some space, then resume with --continue; earlier messages are saved";
        SourceLocation::from_file(&self.path)
            .to_diagnostic(format!("the session cannot be saved: {error}"), fix)
    }
}

fn encode_line(record: &Record) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    if line.len() as u64 > MAX_LINE_BYTES { Err(files::too_large_error(MAX_LINE_BYTES)) } else { Ok(line) }
}

fn open_locked(path: &Path) -> Result<File, Diagnostic> {
    assert_blocking_allowed();
    let file = files::open_private(path, OpenOptions::new().append(true));
    let file = file.map_err(|error| files::write_error_diagnostic(path, &error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(SourceLocation::from_file(path)
            .to_diagnostic("this session is open in another Tenon process", "close it first")),
        Err(TryLockError::Error(error)) => Err(files::write_error_diagnostic(path, &error)),
    }
}
