//! Atomic file replacement that leaves no temporary file behind, even after `kill -9`.

use std::{
    ffi::OsStr,
    fs::{self, File, OpenOptions},
    io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{self, Path, PathBuf},
    sync::OnceLock,
};

use crate::{blocking::assert_blocking_allowed, fs::AccessMode, random::generate_secret};

static CLEANUP_HANDLER: OnceLock<fn(&Path)> = OnceLock::new();

/// Sets the function that receives each absolute temporary path before the path is created. It must arrange
/// for the path's removal in case this process is killed.
pub fn set_cleanup_handler(handler: fn(&Path)) {
    let _ = CLEANUP_HANDLER.set(handler);
}

/// Removes a temporary file if it still exists. `encoded_path` is from [`OsStr::as_encoded_bytes`].
pub fn remove_temporary_file(encoded_path: &[u8]) {
    let _ = fs::remove_file(OsStr::from_bytes(encoded_path));
}

/// A file that replaces `destination` when it is committed, and is deleted if it is dropped instead.
///
/// Where the file system supports it, the file has no name while it is written. No system call links a file
/// over an existing one, so a replacement still needs a temporary name between `linkat` and `rename`.
pub struct StagedFile {
    pub file: File,
    destination: PathBuf,
    temporary_path: Option<PathBuf>,
}

impl StagedFile {
    pub fn create_for(destination: &Path, mode: AccessMode) -> io::Result<Self> {
        assert_blocking_allowed();
        let destination = path::absolute(destination)?;
        let directory = destination.parent().ok_or(io::ErrorKind::IsADirectory)?;
        match open_unnamed_file(directory, mode) {
            Some(file) => Ok(Self { file, destination, temporary_path: None }),
            None => Self::create_named(destination, mode),
        }
    }

    fn create_named(destination: PathBuf, mode: AccessMode) -> io::Result<Self> {
        let path = reserve_temporary_path(&destination);
        let file = OpenOptions::new().write(true).create_new(true).mode(mode.to_bits()).open(&path)?;
        Ok(Self { file, destination, temporary_path: Some(path) })
    }

    /// Moves the file to its destination atomically.
    pub fn replace_destination(mut self) -> io::Result<()> {
        let path = match &self.temporary_path {
            Some(path) => path,
            None => {
                match link_unnamed_file(&self.file, &self.destination) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    result => return result,
                }
                let path = reserve_temporary_path(&self.destination);
                link_unnamed_file(&self.file, &path)?;
                &*self.temporary_path.insert(path)
            }
        };
        fs::rename(path, &self.destination)?;
        self.temporary_path = None;
        Ok(())
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if let Some(path) = &self.temporary_path {
            let _ = fs::remove_file(path);
        }
    }
}

/// Returns a random path beside `destination`, after passing it to the cleanup handler.
fn reserve_temporary_path(destination: &Path) -> PathBuf {
    let path = destination.with_file_name(format!(".tenon-{}", generate_secret::<9>()));
    if let Some(handler) = CLEANUP_HANDLER.get() {
        handler(&path);
    }
    path
}

/// Returns `None` if `directory` cannot hold an unnamed file, or if `/proc` is not there to link it with.
#[cfg(target_os = "linux")]
fn open_unnamed_file(directory: &Path, mode: AccessMode) -> Option<File> {
    let file =
        OpenOptions::new().write(true).custom_flags(libc::O_TMPFILE).mode(mode.to_bits()).open(directory);
    file.ok().filter(|file| get_descriptor_path(file).exists())
}

#[cfg(target_os = "linux")]
fn link_unnamed_file(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};

    Ok(linkat(CWD, get_descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(target_os = "linux")]
fn get_descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(not(target_os = "linux"))]
fn open_unnamed_file(_directory: &Path, _mode: AccessMode) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn link_unnamed_file(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn named_file_is_renamed_on_commit_and_removed_on_drop() {
        let directory = tempfile::tempdir().unwrap();
        let destination = directory.path().join("file");
        let stage_text = |text: &str| {
            let mut staged = StagedFile::create_named(destination.clone(), AccessMode::PrivateFile).unwrap();
            staged.file.write_all(text.as_bytes()).unwrap();
            staged
        };
        stage_text("committed").replace_destination().unwrap();
        drop(stage_text("dropped"));
        assert_eq!(fs::read_to_string(&destination).unwrap(), "committed");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
