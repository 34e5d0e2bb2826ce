//! Size-limited file reads, and atomic writes that are safe against crashes and concurrent processes.
//!
//! Functions that read, write or lock a file must not run on the async thread: see
//! [`tenon_platform::blocking`].

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    path::{Component, Path, PathBuf},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tenon_platform::{
    blocking::assert_blocking_allowed,
    fs::{self as platform_fs, AccessMode},
    lock::{DEFAULT_LOCK_TIMEOUT, LockMode, LockTimeout, lock_file},
    staged_file::StagedFile,
};
use tenon_protocol::{Diagnostic, SourceLocation};

/// Size limit for a user-written text file.
pub const MAX_TEXT_BYTES: u64 = 8 << 20;
/// Size limit for a state file, which may cache the descriptions of everything an MCP server lists.
const MAX_STATE_BYTES: u64 = 128 << 20;

/// Returns the SHA-256 hash of `bytes` in hexadecimal.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads a regular file of at most `limit` bytes. Rejects pipes and devices, which may never reach EOF.
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    assert_blocking_allowed();
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        let message = if metadata.is_dir() { "it is a directory" } else { "it is not a regular file" };
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mut bytes = Vec::new();
    if metadata.len() <= limit {
        bytes.reserve(metadata.len() as usize + 1);
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if metadata.len().max(bytes.len() as u64) > limit {
        return Err(too_large_error(limit));
    }
    Ok(bytes)
}

pub fn too_large_error(limit: u64) -> io::Error {
    let message = format!("it is larger than the limit of {} MiB", limit.div_ceil(1 << 20));
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// Reads a user-written text file. Returns `None` if it does not exist.
pub fn read_text(path: &Path) -> Result<Option<String>, Diagnostic> {
    read_text_limited(path, MAX_TEXT_BYTES)
}

fn read_text_limited(path: &Path, limit: u64) -> Result<Option<String>, Diagnostic> {
    match read_limited(path, limit) {
        Ok(bytes) => decode_text(path, &bytes).map(Some),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => {
            let is_too_large = error.kind() == io::ErrorKind::FileTooLarge;
            let fix = if is_too_large { "make it smaller" } else { "make it a readable text file" };
            Err(SourceLocation::from_file(path).to_diagnostic(format!("cannot be read: {error}"), fix))
        }
    }
}

/// Decodes `bytes` as UTF-8, or as the encoding that a byte order mark selects, and converts CR line endings to
/// LF. Fails on a NUL, which indicates binary data or another encoding. `file` is for diagnostics.
pub fn decode_text(file: &Path, bytes: &[u8]) -> Result<String, Diagnostic> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = convert_carriage_returns(text.trim_start_matches('\u{feff}'));
    let (offset, message) = match text.find('\0') {
        Some(offset) => (offset, "this line has a NUL byte, as UTF-16 without a byte order mark does"),
        None if is_malformed => (text.find('\u{fffd}').unwrap_or_default(), "this line is not UTF-8"),
        None => return Ok(text),
    };
    let line = text[..offset].split('\n').count();
    Err(SourceLocation::from_line(file, line).to_diagnostic(message, "save the file as UTF-8"))
}

/// Replaces each CR with LF, except in a run of CRs that ends with LF, which becomes one CRLF.
fn convert_carriage_returns(text: &str) -> String {
    if !text.contains('\r') {
        return text.into();
    }
    let lines = text.split("\r\n").map(|line| line.trim_end_matches('\r').replace('\r', "\n"));
    Vec::from_iter(lines).join("\r\n")
}

/// Resolves every symlink in the absolute `path`. Unlike `fs::canonicalize`, `path` need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    fn follow_symlinks(resolved: &mut PathBuf, path: &Path, remaining_symlinks: &mut u8) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = resolved.pop(),
                _ => resolved.push(component),
            }
            if *remaining_symlinks > 0
                && let Ok(target) = fs::read_link(&resolved)
            {
                *remaining_symlinks -= 1;
                resolved.pop();
                follow_symlinks(resolved, &target, remaining_symlinks);
            }
        }
    }
    // The limit exceeds that of every supported OS, so a path that reaches it cannot be opened either.
    let (mut resolved, mut remaining_symlinks) = (PathBuf::new(), 64);
    follow_symlinks(&mut resolved, path, &mut remaining_symlinks);
    resolved
}

/// Creates the directory `path` and its missing parents with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    platform_fs::create_private_directory(path)
}

/// Opens `path`. Creates a missing file with mode 0600, and missing parents with mode 0700.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    platform_fs::open_private_file(path, options)
}

/// Atomically replaces a file that Tenon owns. The new file has mode 0600.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    write_atomically(path, bytes, AccessMode::PrivateFile, File::sync_data)
}

/// Like [`write_private`], but skips `fsync`. For files that can be regenerated.
pub fn write_cache(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    write_atomically(path, bytes, AccessMode::PrivateFile, |_| Ok(()))
}

/// Replaces or creates a user's file, preserving its mode, owner, ACL, extended attributes, symlinks and hard links.
/// The write is atomic unless the file has several hard links, or metadata that this user cannot give a new file.
pub fn write_preserving_metadata(path: &Path, bytes: &[u8]) -> io::Result<()> {
    assert_blocking_allowed();
    let path = real_path(path);
    let Ok(metadata) = fs::metadata(&path) else {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        return write_atomically(&path, bytes, AccessMode::DefaultFile, File::sync_data);
    };
    // A rename ignores the file's permissions, so open it first in order to fail on a read-only file.
    let file = OpenOptions::new().write(true).open(&path)?;
    // A rename would detach this path from the other hard links.
    if platform_fs::get_hard_link_count(&metadata) == 1 {
        let mut staged = StagedFile::create_for(&path, AccessMode::PrivateFile)?;
        staged.file.write_all(bytes)?;
        match platform_fs::copy_metadata(&file, &staged.file) {
            Ok(()) => return staged.file.sync_all().and_then(|()| staged.replace_destination()),
            Err(error) => {
                tracing::debug!(path = %path.display(), %error, "cannot copy metadata; writing in place")
            }
        }
    }
    write_in_place(file, bytes)
}

fn write_in_place(mut file: File, bytes: &[u8]) -> io::Result<()> {
    // Append the extra bytes first, so that a full disk fails before anything is overwritten.
    let length = file.metadata()?.len();
    let (overlap, extra) = bytes.split_at(bytes.len().min(length as usize));
    platform_fs::write_all_at(&file, extra, length).inspect_err(|_| _ = file.set_len(length))?;
    file.write_all(overlap)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()
}

fn write_atomically(
    path: &Path,
    bytes: &[u8],
    mode: AccessMode,
    finish: impl Fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let mut staged = StagedFile::create_for(path, mode)?;
    staged.file.write_all(bytes)?;
    finish(&staged.file)?;
    staged.replace_destination()
}

/// Takes an exclusive lock on `<path>.lock`, or fails with a [`LockTimeout`] after [`DEFAULT_LOCK_TIMEOUT`].
/// Dropping the returned file releases the lock.
pub fn acquire_lock(path: &Path) -> io::Result<File> {
    acquire_lock_with_timeout(path, DEFAULT_LOCK_TIMEOUT)
}

/// Like [`acquire_lock`], for a lock that its holder may keep for longer, such as during a network request.
pub fn acquire_lock_with_timeout(path: &Path, timeout: Duration) -> io::Result<File> {
    let lock_path = path.with_added_extension("lock");
    let file = open_private(&lock_path, OpenOptions::new().write(true))?;
    lock_file(&file, &lock_path, LockMode::Exclusive, timeout)?;
    Ok(file)
}

/// Reads a JSON state file. Returns `None` if it does not exist.
pub fn read_state<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Diagnostic> {
    let to_parse_error = |error: serde_json::Error| {
        SourceLocation::from_line(path, error.line())
            .to_diagnostic("this file is corrupt", "repair it or delete it")
    };
    read_text_limited(path, MAX_STATE_BYTES)?
        .map(|text| serde_json::from_str(&text).map_err(to_parse_error))
        .transpose()
}

/// Applies `modify` to a JSON state file under its lock. An unreadable file is left unchanged.
pub fn update_state<T, R>(path: &Path, modify: impl FnOnce(&mut T) -> R) -> Result<R, Diagnostic>
where
    T: Serialize + DeserializeOwned + Default,
{
    let _lock = acquire_lock(path).map_err(|error| write_error_diagnostic(path, &error))?;
    let mut state = read_state(path)?.unwrap_or_default();
    let result = modify(&mut state);
    let json = serde_json::to_vec_pretty(&state).map_err(io::Error::from);
    let write = |json: Vec<u8>| match json.len() as u64 {
        ..=MAX_STATE_BYTES => write_private(path, &json),
        _ => Err(too_large_error(MAX_STATE_BYTES)),
    };
    json.and_then(write).map_err(|error| write_error_diagnostic(path, &error))?;
    Ok(result)
}

pub fn write_error_diagnostic(path: &Path, error: &io::Error) -> Diagnostic {
    let fix = if LockTimeout::is_cause_of(error) {
        "resume or stop the other Tenon process that holds the lock, and try again"
    } else {
        "check its permissions and the free space"
    };
    SourceLocation::from_file(path).to_diagnostic(format!("cannot be written: {error}"), fix)
}
