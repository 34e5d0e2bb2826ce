//! Only an existing path can be mounted read-only. To prevent the creation of a missing path, an unbound
//! socket file is created there as a placeholder while sandboxed commands run. Git uses the file type in
//! the directory listing, and neither adds nor cleans a socket. Programs that open the placeholder get the
//! empty file that is mounted over it.
//!
//! A placeholder whose name is not a dotfile would match every `*` glob. Such a path is left unreserved,
//! and anything that a command creates there is quarantined (renamed) afterwards.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, FileType, Mode, mknodat},
    io::Errno,
};
use tenon_platform::{
    fs::grant_owner_access,
    lock::{DEFAULT_LOCK_TIMEOUT, LockMode, lock_file},
};

/// The sticky bit distinguishes a placeholder from a user's file, even after a crash.
const STICKY_BIT: u32 = 0o1000;

/// Removing a placeholder would detach the mounts on it, so each command holds a shared lock on the
/// enclosing writable directory, and the last command to exit removes the placeholders.
#[derive(Default)]
pub struct PlaceholderGuard {
    locks: Vec<(PathBuf, File)>,
    paths: Vec<PathBuf>,
    unreserved_paths: Vec<PathBuf>,
}

impl PlaceholderGuard {
    pub(super) fn lock_root(&mut self, root: &Path) -> io::Result<()> {
        let lock = File::open(root)?;
        lock_file(&lock, root, LockMode::Shared, DEFAULT_LOCK_TIMEOUT)?;
        self.locks.push((root.into(), lock));
        Ok(())
    }

    /// Ensures that `path` or one of its ancestors exists, and returns that path. Returns `None` if the
    /// file system is read-only, or if `path` is left unreserved, which `is_auto_executed` prevents.
    pub(super) fn reserve_path<'a>(
        &mut self,
        path: &'a Path,
        is_auto_executed: bool,
    ) -> io::Result<Option<&'a Path>> {
        let is_missing = |path: &&Path| !path.exists() || is_placeholder(path);
        let Some(first_missing) = path.ancestors().take_while(is_missing).last() else {
            return Ok(Some(path));
        };
        let is_hidden =
            first_missing.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !is_hidden && !is_auto_executed {
            self.unreserved_paths.push(path.into());
            return Ok(None);
        }
        match create_placeholder(first_missing) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => return Ok(first_missing.parent()),
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(first_missing.parent());
            }
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => self.paths.push(first_missing.into()),
        }
        Ok(Some(first_missing))
    }
}

fn create_placeholder(path: &Path) -> io::Result<()> {
    match mknodat(CWD, path, FileType::Socket, Mode::from_raw_mode(STICKY_BIT | 0o444), 0) {
        // Some file systems, such as those shared with Windows, do not support sockets.
        Err(Errno::PERM | Errno::NOTSUP) => DirBuilder::new().mode(STICKY_BIT | 0o555).create(path),
        result => Ok(result?),
    }
}

fn is_placeholder(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|metadata| !metadata.is_file() && metadata.mode() & 0o1222 == STICKY_BIT)
}

pub(super) fn is_socket_placeholder(path: &Path) -> bool {
    is_placeholder(path) && !path.is_dir()
}

/// Renames the entry created at `path`. It is not deleted, because the user may have created it concurrently.
fn quarantine_path(path: &Path) -> io::Result<()> {
    path.symlink_metadata()?;
    // No ancestor was a symlink when the command started, and a new symlink could point anywhere.
    let path = path.ancestors().filter(|path| path.is_symlink()).last().unwrap_or(path);
    let mut names = (1..).map(|number| path.with_added_extension(format!("refused-{number}")));
    let destination = names.find(|name| name.symlink_metadata().is_err()).expect("the range is unbounded");
    tracing::warn!(?path, ?destination, "quarantining a protected path that a sandboxed command created");
    fs::rename(path, &destination).or_else(|_| {
        // The command may have made the directory read-only to prevent the rename.
        let directory = path.parent().unwrap_or(path);
        grant_owner_access(directory)?;
        fs::rename(path, &destination)
    })
}

impl Drop for PlaceholderGuard {
    fn drop(&mut self) {
        self.unreserved_paths
            .iter()
            .filter(|path| !is_placeholder(path))
            .for_each(|path| _ = quarantine_path(path));
        let unused: Vec<_> = self.locks.iter().map(|(root, lock)| (root, lock.try_lock().is_ok())).collect();
        for path in &self.paths {
            let is_unused =
                unused.iter().rfind(|(root, _)| path.starts_with(root)).is_some_and(|(_, unused)| *unused);
            if is_unused && is_placeholder(path) {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
        }
    }
}
