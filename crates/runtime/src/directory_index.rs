//! Repeated file name searches, without a size limit, that list a directory again only if it has changed.
//!
//! A small tree is polled, at one `stat` per directory. A large tree is watched, so that a search costs nothing
//! while it is unchanged. A directory that cannot be watched stays polled.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs,
    ops::Bound,
    path::{Path, PathBuf},
};

use tenon_platform::{
    FileFingerprint,
    blocking::assert_blocking_allowed,
    directories::watcher::{DirectoryChanges, DirectoryWatcher, WatchId},
};

/// The number of directories above which the index opens a watcher, which takes milliseconds to close.
const MAX_POLLED_DIRECTORIES: usize = 32;
/// Mount points whose entries the kernel generates.
const VIRTUAL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];

type Predicate<'a> = &'a dyn Fn(&Path) -> bool;

/// Cached search results. Every search must use the same predicate. Symlinks and `.git` are not traversed.
#[derive(Default)]
pub struct DirectoryIndex {
    directories: BTreeMap<PathBuf, Directory>,
    matches: BTreeSet<PathBuf>,
    /// The directories that have no watch, each with its fingerprint from before it was last listed.
    polled: BTreeMap<PathBuf, FileFingerprint>,
    watched: HashMap<WatchId, PathBuf>,
    watcher: Option<DirectoryWatcher>,
}

#[derive(Default)]
struct Directory {
    watch: Option<WatchId>,
    /// The subdirectories and matches at the last listing. Only a polled directory needs them.
    entries: Vec<PathBuf>,
}

impl DirectoryIndex {
    /// Returns the paths under `root` that satisfy `predicate`, shallowest first.
    pub fn find_paths(&mut self, root: &Path, predicate: Predicate) -> Vec<PathBuf> {
        assert_blocking_allowed();
        self.apply_events(predicate);
        // No watch reports the replacement of a root, but a new directory has a new watch id.
        if let Some((watcher, Directory { watch: Some(id), .. })) =
            self.watcher.as_mut().zip(self.directories.get(root))
            && !root.parent().is_some_and(|parent| self.directories.contains_key(parent))
            && watcher.add_watch(root).map_or(!root.is_dir(), |current_id| current_id != *id)
        {
            self.remove_tree(root);
        }
        if !self.directories.contains_key(root) {
            self.list_tree(root.into(), predicate);
        }
        self.refresh_polled(predicate);
        let descendants = self.matches.range::<Path, _>((Bound::Excluded(root), Bound::Unbounded));
        let mut paths = Vec::from_iter(descendants.take_while(|path| path.starts_with(root)).cloned());
        paths.sort_by_cached_key(|path| path.components().count());
        paths
    }

    /// Returns `true` if the last result for `root` is certain to be current. Makes a bounded number of
    /// metadata lookups.
    pub fn is_current(&self, root: &Path) -> bool {
        self.directories.contains_key(root)
            && self.polled.len() <= MAX_POLLED_DIRECTORIES
            && !self.watcher.as_ref().is_some_and(DirectoryWatcher::has_changes)
            && self.polled.iter().all(|(path, recorded)| recorded.matches(&FileFingerprint::from_path(path)))
    }

    fn apply_events(&mut self, predicate: Predicate) {
        let entries = match self.watcher.as_mut().map(DirectoryWatcher::read_changes) {
            None => return,
            Some(DirectoryChanges::Overflow) => return *self = Self::default(),
            Some(DirectoryChanges::Entries(entries)) => entries,
        };
        let paths: BTreeSet<_> =
            entries.iter().filter_map(|(id, name)| Some(self.watched.get(id)?.join(name))).collect();
        paths.iter().for_each(|path| self.remove_tree(path));
        for path in paths {
            let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
            if !path.parent().is_some_and(|parent| self.directories.contains_key(parent)) {
                continue;
            }
            if predicate(&path) {
                self.matches.insert(path.clone());
            }
            if metadata.is_dir() && is_traversed(&path) && !self.directories.contains_key(&path) {
                self.list_tree(path, predicate);
            }
        }
    }

    /// Lists the polled directories that have changed. In a large tree, also starts to watch them.
    fn refresh_polled(&mut self, predicate: Predicate) {
        if self.watcher.is_none() && self.polled.len() > MAX_POLLED_DIRECTORIES {
            self.watcher = DirectoryWatcher::open();
        }
        for path in Vec::from_iter(self.polled.keys().cloned()) {
            let Some(recorded) = self.polled.get(&path).copied() else { continue };
            // The watch precedes the comparison, so that no change falls between the two.
            let watch = self.add_watch(&path);
            if !recorded.matches(&FileFingerprint::from_path(&path)) {
                self.list_tree(path.clone(), predicate);
            }
            if let Some(id) = watch {
                self.polled.remove(&path);
                self.directories.insert(path.clone(), Directory { watch, entries: Vec::new() });
                self.watched.insert(id, path);
            }
        }
    }

    fn add_watch(&mut self, directory: &Path) -> Option<WatchId> {
        // Only the parent's watch reports that a directory was replaced.
        if directory.parent().is_some_and(|parent| self.polled.contains_key(parent)) {
            return None;
        }
        // A bind mount gives one directory two paths, and only the first receives events.
        self.watcher.as_mut()?.add_watch(directory).filter(|id| !self.watched.contains_key(id))
    }

    /// Lists `root`, and recursively its subdirectories that are not indexed yet. All of them become polled.
    fn list_tree(&mut self, root: PathBuf, predicate: Predicate) {
        let mut pending = vec![root];
        while let Some(directory) = pending.pop() {
            self.polled.insert(directory.clone(), FileFingerprint::from_path(&directory));
            let mut entries = Vec::new();
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                let path = entry.path();
                let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir()) && is_traversed(&path);
                let is_match = predicate(&path);
                if is_match {
                    self.matches.insert(path.clone());
                }
                if is_directory && !self.directories.contains_key(&path) {
                    pending.push(path.clone());
                }
                if is_directory || is_match {
                    entries.push(path);
                }
            }
            let indexed = self.directories.entry(directory).or_default();
            let mut removed = std::mem::replace(&mut indexed.entries, entries);
            if !removed.is_empty() {
                let current: HashSet<_> = indexed.entries.iter().collect();
                removed.retain(|path| !current.contains(path));
            }
            removed.iter().for_each(|path| self.remove_tree(path));
        }
    }

    /// Removes `root` and everything under it from the index.
    fn remove_tree(&mut self, root: &Path) {
        let from_root = (Bound::Included(root), Bound::Unbounded);
        let is_in_tree = |path: &&PathBuf| path.starts_with(root);
        for path in Vec::from_iter(self.matches.range::<Path, _>(from_root).take_while(is_in_tree).cloned()) {
            self.matches.remove(&path);
        }
        let directories = self.directories.range::<Path, _>(from_root).map(|(path, _)| path);
        for path in Vec::from_iter(directories.take_while(is_in_tree).cloned()) {
            self.polled.remove(&path);
            let watch = self.directories.remove(&path).and_then(|directory| directory.watch);
            if let Some((id, watcher)) = watch.zip(self.watcher.as_mut()) {
                self.watched.remove(&id);
                watcher.remove_watch(id);
            }
        }
    }
}

fn is_traversed(directory: &Path) -> bool {
    !directory.ends_with(".git") && !VIRTUAL_DIRECTORIES.iter().any(|path| directory.as_os_str() == *path)
}
