//! Records, reverts and compares the file changes that tools make. Every function here blocks.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use similar::TextDiff;
use tenon_config::files::{self, sha256_hex};
use tenon_protocol::Diagnostic;

use crate::{
    Error,
    log::{Record, SessionLog},
};

/// Records the file changes of one turn in the main agent's log.
pub struct ChangeRecorder {
    log: Arc<SessionLog>,
    /// Undo restores only a file's first version in a turn, so one backup per file is enough.
    backed_up_paths: Mutex<HashSet<PathBuf>>,
}

impl ChangeRecorder {
    pub fn new(log: Arc<SessionLog>) -> Self {
        Self { log, backed_up_paths: Mutex::default() }
    }

    /// Saves a backup of `before` and logs the change to `file`. Both are on disk when this returns.
    pub fn record_change(&self, file: &Path, before: Option<&[u8]>, after: &[u8]) -> Result<(), Diagnostic> {
        let mut backed_up_paths = self.backed_up_paths.lock().expect("not poisoned");
        let before_digest = before.map(sha256_hex);
        if let Some((bytes, digest)) = before.zip(before_digest.as_ref())
            && !backed_up_paths.contains(file)
            && let backup_path = get_backup_path(&self.log, digest)
            && !backup_path.exists()
        {
            self.log
                .sync_queue
                .track_directories(&backup_path, || files::write_private(&backup_path, bytes))
                .map_err(|error| files::write_error_diagnostic(&backup_path, &error))?;
        }
        self.log.append(&Record::Change {
            path: file.into(),
            before: before_digest,
            after: sha256_hex(after),
        })?;
        self.log.flush_blocking()?;
        // The caller creates the missing directories and writes `file` before the turn's end syncs them.
        self.log.sync_queue.track_directories(file, || {});
        backed_up_paths.insert(file.into());
        Ok(())
    }
}

/// The digests of a file's content before and after one change. `before` is `None` for a new file.
pub struct FileChange {
    before: Option<String>,
    after: String,
}

/// Why a file was not restored.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the file was also modified externally")]
    ModifiedExternally,
    #[error("its backup is missing or corrupt")]
    MissingBackup,
    #[error("a copy of it cannot be saved: {0}")]
    CopyFailed(Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl RestoreError {
    /// Returns `true` if freeing space or changing permissions could make another attempt succeed.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::CopyFailed(_) | Self::Io(_))
    }
}

/// Returns the changes to each file in `records`, oldest first.
pub fn group_changes_by_path(records: &[Record]) -> BTreeMap<&Path, Vec<FileChange>> {
    let mut changes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for record in records {
        if let Record::Change { path, before, after } = record {
            let change = FileChange { before: before.clone(), after: after.clone() };
            changes.entry(path.as_path()).or_default().push(change);
        }
    }
    changes
}

/// Restores `file` to its content before `changes`, but only if they account for every modification since. First
/// saves the content that this replaces or deletes to `copy_path`.
pub fn restore_file(
    log: &SessionLog,
    file: &Path,
    changes: &[FileChange],
    copy_path: &Path,
) -> Result<(), RestoreError> {
    use io::ErrorKind::{FileTooLarge, InvalidInput, NotADirectory};

    let current_bytes = read_if_exists(file).map_err(|error| match error.kind() {
        // No tool leaves a directory, a device or a file of this size.
        FileTooLarge | InvalidInput | NotADirectory => RestoreError::ModifiedExternally,
        _ => error.into(),
    })?;
    let (original, current) = (&changes[0].before, current_bytes.as_ref().map(sha256_hex));
    if current == *original {
        return Ok(());
    }
    let following = changes[1..].iter().map(|next| &next.before).chain([&current]);
    // A change is logged before it is written, so it may not have been applied.
    let is_continuous = changes
        .iter()
        .zip(following)
        .all(|(change, next)| next.as_ref() == Some(&change.after) || *next == change.before);
    if !is_continuous || files::real_path(file) != file {
        return Err(RestoreError::ModifiedExternally);
    }
    let original_bytes = original.as_ref().map(|digest| read_backup(log, digest)).transpose()?;
    if let Some(bytes) = &current_bytes {
        save_copy(log, copy_path, bytes).map_err(RestoreError::CopyFailed)?;
        // Syncing the copy takes long enough for an editor to save the file.
        if read_if_exists(file)? != current_bytes {
            return Err(RestoreError::ModifiedExternally);
        }
    }
    Ok(log.sync_queue.track_directories(file, || match original_bytes {
        Some(bytes) => files::write_preserving_metadata(file, &bytes),
        None => fs::remove_file(file),
    })?)
}

fn read_backup(log: &SessionLog, digest: &str) -> Result<Vec<u8>, RestoreError> {
    let bytes = read_if_exists(&get_backup_path(log, digest))?;
    bytes.filter(|bytes| sha256_hex(bytes) == digest).ok_or(RestoreError::MissingBackup)
}

/// Writes `bytes` to `copy_path` and syncs them, so that the copy is durable before the original is gone.
fn save_copy(log: &SessionLog, copy_path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    let result = log.sync_queue.track_directories(copy_path, || files::write_private(copy_path, bytes));
    result.map_err(|error| files::write_error_diagnostic(copy_path, &error))?;
    log.sync_queue.sync_paths()
}

/// Returns a unified diff from `file` before `changes` to its current content, or `None` if they are equal.
pub fn diff_file(log: &SessionLog, file: &Path, changes: &[FileChange]) -> Result<Option<String>, Error> {
    let read_text = |path: &Path| match read_if_exists(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()),
        Err(source) => Err(Error::UnreadableFile { path: path.into(), source }),
    };
    let original = changes[0].before.as_ref().map(|digest| read_text(&get_backup_path(log, digest)));
    let (original, current) = (original.transpose()?.unwrap_or_default(), read_text(file)?);
    Ok((original != current).then(|| TextDiff::from_lines(&original, &current).unified_diff().to_string()))
}

fn get_backup_path(log: &SessionLog, digest: &str) -> PathBuf {
    log.attachments_directory().join(digest)
}

fn read_if_exists(file: &Path) -> io::Result<Option<Vec<u8>>> {
    match files::read_limited(file, 1 << 30) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}
