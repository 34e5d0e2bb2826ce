//! File system access that records a fingerprint of each path, so that later changes can be detected.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use tenon_config::files::real_path;
use tenon_platform::{FileFingerprint, blocking::assert_blocking_allowed};
use tenon_protocol::{Diagnostic, SourceLocation};

/// The fingerprints of files and directories, each taken just before the path was read.
#[derive(Debug, Default)]
pub struct ChangeTracker(Vec<(PathBuf, FileFingerprint)>);

impl ChangeTracker {
    /// Records the fingerprint of `path`. Returns its metadata, or `None` if it does not exist.
    pub fn track_path(&mut self, path: &Path) -> Option<Metadata> {
        let metadata = fs::metadata(path).ok();
        self.record_fingerprint(path, metadata.as_ref());
        metadata
    }

    fn record_fingerprint(&mut self, path: &Path, metadata: Option<&Metadata>) {
        self.0.push((path.into(), FileFingerprint::from_metadata(metadata)));
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, recorded)| !recorded.matches(&FileFingerprint::from_path(path)))
    }

    /// Returns `true` if `path`, or a path inside it, is tracked.
    pub(crate) fn has_path_under(&self, path: &Path) -> bool {
        self.0.iter().any(|(tracked, _)| tracked.starts_with(path))
    }

    pub(crate) fn is_dir(&mut self, path: &Path) -> bool {
        self.track_path(path).is_some_and(|metadata| metadata.is_dir())
    }

    /// Like [`Self::track_path`], but fails if `path` is a symlink to a target outside `root`. The caller
    /// must have checked that the parent of `path` is inside `root`.
    pub(crate) fn track_path_within(
        &mut self,
        path: &Path,
        root: Option<&Path>,
    ) -> Result<Option<PathInfo>, Diagnostic> {
        let link_metadata = fs::symlink_metadata(path).ok();
        let is_symlink = link_metadata.as_ref().is_some_and(Metadata::is_symlink);
        let metadata = if is_symlink { fs::metadata(path).ok() } else { link_metadata };
        self.record_fingerprint(path, metadata.as_ref());
        if let Some(root) = root.filter(|_| is_symlink) {
            resolve_within(path, root)?;
        }
        Ok(metadata.map(|metadata| PathInfo { metadata, is_symlink }))
    }
}

pub(crate) struct PathInfo {
    /// For a symlink, the metadata of its target.
    pub metadata: Metadata,
    pub is_symlink: bool,
}

/// Resolves the symlinks in `path`. Fails if the result is outside `root`, which must be canonical.
pub(crate) fn resolve_within(path: &Path, root: &Path) -> Result<PathBuf, Diagnostic> {
    let escape_error = || {
        SourceLocation::from_file(path)
            .to_diagnostic("this path resolves outside the plugin", "copy it into the plugin")
    };
    Some(real_path(path)).filter(|resolved| resolved.starts_with(root)).ok_or_else(escape_error)
}

/// Returns the name and file type of each entry in `directory`, sorted by name. Does not follow symlinks.
pub(crate) fn list_directory(directory: &Path) -> Result<Vec<(String, fs::FileType)>, Diagnostic> {
    assert_blocking_allowed();
    let entries = fs::read_dir(directory).map_err(|error| {
        SourceLocation::from_file(directory)
            .to_diagnostic(format!("cannot be listed: {error}"), "make it a readable directory")
    })?;
    let to_name_and_type =
        |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?));
    let mut names: Vec<_> = entries.flatten().filter_map(to_name_and_type).collect();
    names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(names)
}
