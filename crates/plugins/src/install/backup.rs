//! Backs up locally modified plugins, so that an update or removal deletes only what can be fetched again.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use tenon_config::files;
use tenon_protocol::Diagnostic;

use crate::receipt::RECEIPT_FILE;

/// Moves the plugin in `directory` under `plugins_directory/.kept` if it was created or modified locally.
/// Returns the backup path, or `None` if no backup was needed.
pub(super) fn back_up_if_modified(
    plugins_directory: &Path,
    directory: &Path,
    name: &str,
) -> Result<Option<PathBuf>, Diagnostic> {
    // The receipt is the last file that `add` writes, so any newer file is a local change.
    let installed_at = fs::metadata(directory.join(RECEIPT_FILE)).and_then(|receipt| receipt.modified());
    if directory.is_symlink()
        || installed_at.is_ok_and(|installed_at| !has_file_newer_than(directory, installed_at))
    {
        return Ok(None);
    }
    let backup_root = plugins_directory.join(".kept");
    let moved = files::create_private_dir(&backup_root).and_then(|()| {
        let backup_directory =
            tempfile::Builder::new().prefix(&format!("{name}-")).tempdir_in(&backup_root)?;
        fs::rename(directory, backup_directory.path()).map(|()| backup_directory.keep())
    });
    moved.map(Some).map_err(|error| files::write_error_diagnostic(&backup_root, &error))
}

fn has_file_newer_than(directory: &Path, time: SystemTime) -> bool {
    fs::read_dir(directory).into_iter().flatten().flatten().any(|entry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            entry.file_name() != "__pycache__" && has_file_newer_than(&entry.path(), time)
        }
        metadata => metadata.and_then(|metadata| metadata.modified()).is_ok_and(|modified| modified > time),
    })
}

/// Returns a sentence about `backup_path` to append to a status message, or an empty string for `None`.
pub fn describe_backup(backup_path: Option<PathBuf>) -> String {
    backup_path
        .map(|path| format!(" The old directory had local changes, and is kept as {}.", path.display()))
        .unwrap_or_default()
}
