//! Change detection for files and directories, without reading them.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

/// File timestamps advance in ticks, so two writes within this interval may get the same ctime.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_millis(20);

/// Inode, size and ctime of a path. Unlike mtime, ctime cannot be set back by a program.
/// The default value never matches.
#[derive(Debug, Clone, Copy, Default)]
pub struct FileFingerprint {
    /// `None` if the path does not exist.
    version: Option<FileVersion>,
    is_stable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    size: u64,
    change_time: Duration,
}

impl FileFingerprint {
    /// Follows symlinks. A missing path has a fingerprint too, which matches while it stays missing.
    pub fn from_path(path: &Path) -> Self {
        Self::from_metadata(fs::metadata(path).ok().as_ref())
    }

    /// `metadata` must have just been read. `None` represents a missing path.
    pub fn from_metadata(metadata: Option<&Metadata>) -> Self {
        let version = metadata.map(|metadata| FileVersion {
            inode: metadata.ino(),
            size: metadata.len(),
            change_time: Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32),
        });
        Self::from_version(version, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn from_version(version: Option<FileVersion>, now: Duration) -> Self {
        let is_stable =
            version.is_none_or(|version| now.abs_diff(version.change_time) > TIMESTAMP_GRANULARITY);
        Self { version, is_stable }
    }

    /// Returns `false` if the path was modified so shortly before the fingerprint was taken that a
    /// second write of the same size could go undetected.
    pub fn is_stable(&self) -> bool {
        self.is_stable
    }

    /// Returns `true` if the path is certain to be unchanged between `self` and the later `current`.
    pub fn matches(&self, current: &Self) -> bool {
        self.is_stable && self.version == current.version
    }

    /// Returns `true` if both paths exist, and that of `self` last changed no later than that of `other`.
    pub fn is_as_old_as(&self, other: &Self) -> bool {
        self.version.zip(other.version).is_some_and(|(own, other)| own.change_time <= other.change_time)
    }

    /// Takes a new fingerprint of `path`. Returns `true` if it may have changed since the previous one.
    pub fn update(&mut self, path: &Path) -> bool {
        let previous = std::mem::replace(self, Self::from_path(path));
        !previous.matches(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_only_if_taken_after_the_clock_tick_of_the_last_write() {
        let version = FileVersion { inode: 1, size: 5, change_time: Duration::from_secs(100) };
        let create_fingerprint = |version, delay_ms: u64| {
            FileFingerprint::from_version(Some(version), Duration::from_millis(100_000 + delay_ms))
        };
        let current = create_fingerprint(version, 900);
        assert!(!create_fingerprint(version, 1).matches(&current));
        assert!(create_fingerprint(version, 50).matches(&current));
        assert!(!create_fingerprint(FileVersion { inode: 2, ..version }, 50).matches(&current));
    }

    #[test]
    fn update_detects_creation_and_an_immediate_edit_of_the_same_size() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let mut fingerprint = FileFingerprint::default();
        assert!(fingerprint.update(&path));
        assert!(!fingerprint.update(&path));
        for contents in ["one", "two"] {
            fs::write(&path, contents).unwrap();
            assert!(fingerprint.update(&path));
        }
    }
}
