//! The interface through which the policy queries the file system, and directory traversal on top of it.

use std::{
    collections::VecDeque,
    ffi::OsString,
    path::{Path, PathBuf},
};

use tenon_git_index::{IndexLink, parse_index_links};

/// The usual names of directories that contain dependencies or build output.
pub(crate) const GENERATED_DIRECTORIES: [&str; 4] = ["node_modules", "target", ".venv", "venv"];

/// The number of paths after which [`walk_directory`] gives up.
pub(crate) const MAX_VISITED_PATHS: usize = 20_000;

/// The file system queries that a verdict depends on.
///
/// Symlinks in a rule's base directory are resolved on the rule's first use and cached. Therefore, evaluate
/// the root of a search with an implementation that resolves symlinks before evaluating the files under it
/// with one that does not.
pub trait FileSystem {
    /// Returns `path` with symlinks and `..` resolved. The path need not exist.
    fn real_path(&self, path: &Path) -> PathBuf;

    /// Returns the entry names of `directory`, or `None` if it is not a directory.
    fn list_directory(&self, directory: &Path) -> Option<Vec<OsString>>;

    /// Returns the contents of a regular file, or `None` if it does not exist or is too large.
    fn read_file(&self, file: &Path) -> Option<Vec<u8>>;

    /// Describes `path` without following a symlink in its last component.
    fn inspect_path(&self, path: &Path) -> PathKind {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return PathKind::Present };
        match self.real_path(path) {
            target if target != self.real_path(parent).join(name) => PathKind::Symlink(target),
            _ if self.list_directory(parent).is_some_and(|names| names.contains(&name.into())) => {
                PathKind::Present
            }
            _ => PathKind::Missing,
        }
    }

    /// Returns the result of [`parse_index_links`] for the git index `file`, which may be cached.
    fn read_index_links(&self, file: &Path, hash_bytes: usize) -> Option<Vec<IndexLink>> {
        parse_index_links(&self.read_file(file)?, hash_bytes)
    }

    /// Returns the paths under the canonical directory `root` that satisfy `predicate`. Symlinks and `.git`
    /// are not traversed.
    ///
    /// A given [`Policy`](crate::Policy) always passes the same predicate, so results may be cached.
    fn find_paths(&self, root: &Path, predicate: &dyn Fn(&Path) -> bool) -> ScanResult {
        let is_in_git_directory = |path: &Path| {
            path.parent().is_some_and(|directory| directory != root && directory.ends_with(".git"))
        };
        let paths = walk_directory(self, root, |path| !is_in_git_directory(path));
        ScanResult {
            is_complete: paths.is_some(),
            paths: paths.into_iter().flatten().filter(|path| predicate(path)).collect(),
        }
    }
}

/// The result of [`FileSystem::inspect_path`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathKind {
    Missing,
    /// Holds the target of the symlink.
    Symlink(PathBuf),
    Present,
    /// The query failed for a reason that may not apply to another process, such as the length of the path.
    Inaccessible,
}

/// The result of [`FileSystem::find_paths`].
pub struct ScanResult {
    pub paths: Vec<PathBuf>,
    /// `false` if the scan stopped at the entry limit.
    pub is_complete: bool,
}

/// Returns the paths under the canonical directory `root` that satisfy `predicate`, without following
/// symlinks. Returns `None` if there are more than [`MAX_VISITED_PATHS`].
pub(crate) fn walk_directory(
    file_system: &(impl FileSystem + ?Sized),
    root: &Path,
    predicate: impl Fn(&Path) -> bool,
) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let mut pending = VecDeque::from([root.to_owned()]);
    while let Some(directory) = pending.pop_front() {
        let names =
            file_system.list_directory(&directory).filter(|_| file_system.real_path(&directory) == directory);
        for path in
            names.into_iter().flatten().map(|name| directory.join(name)).filter(|path| predicate(path))
        {
            pending.push_back(path.clone());
            paths.push(path);
        }
        if paths.len() > MAX_VISITED_PATHS {
            return None;
        }
    }
    Some(paths)
}
