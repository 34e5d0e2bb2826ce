//! Lists a directory tree breadth first, on several threads.

use std::{
    ffi::OsString,
    fs::{self, FileType},
    io,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use tenon_platform::blocking::assert_blocking_allowed;

use crate::{
    ignore_rules::{IgnoreRules, REPOSITORY_MARKERS},
    work_queue::WorkQueue,
};

const MAX_THREADS: usize = 12;
/// The maximum number of entries in one task. Batches amortize the queue's lock.
const MAX_BATCH_ENTRIES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Directory,
    /// Never followed.
    Symlink,
    /// Visited after the `Directory` entry of the same path, if listing it fails.
    UnreadableDirectory,
}

pub struct Entry<'a> {
    pub path: &'a Path,
    /// `path` relative to the root, or its file name if it is the root.
    pub relative_path: &'a Path,
    pub kind: EntryKind,
    /// The contents of an ignored directory are not visited.
    pub is_ignored: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WalkControl {
    Continue,
    /// Do not visit the contents of this directory.
    SkipDirectory,
    Stop,
}

struct Directory {
    path: PathBuf,
    relative_path: PathBuf,
    rules: IgnoreRules,
}

enum Task {
    /// List the subdirectory with this name.
    List(Arc<Directory>, OsString),
    Visit(Arc<Directory>, Vec<(OsString, EntryKind)>),
}

/// Visits the entries under `root`, a canonical path, or `root` itself if it is a file. Each thread has its own
/// visitor. Special files such as sockets and FIFOs are not visited. Blocks.
pub fn walk_tree<V>(root: &Path, create_visitor: impl Fn() -> V + Sync)
where
    V: FnMut(Entry) -> WalkControl,
{
    assert_blocking_allowed();
    let visit_root = |kind| {
        let relative_path = root.file_name().unwrap_or_default().as_ref();
        create_visitor()(Entry { path: root, relative_path, kind, is_ignored: false });
    };
    let entries = match list_directory(root) {
        Ok(entries) => entries,
        Err(_) if root.is_file() => return visit_root(EntryKind::File),
        Err(_) => return visit_root(EntryKind::UnreadableDirectory),
    };
    let thread_count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let traversal = Traversal { queue: WorkQueue::new(), thread_count };
    let directory =
        Directory { path: root.into(), relative_path: PathBuf::new(), rules: IgnoreRules::for_root(root) };
    traversal.enqueue_entries(directory, entries);
    let run_worker = || {
        let mut visit = create_visitor();
        traversal.queue.run_tasks(|task| match task {
            Task::List(parent, name) => traversal.list_subdirectory(&parent, name, &mut visit),
            Task::Visit(directory, entries) => traversal.visit_entries(&directory, entries, &mut visit),
        });
    };
    thread::scope(|scope| {
        for _ in 1..thread_count {
            // If a thread cannot start, the others do its work.
            let _ = thread::Builder::new().spawn_scoped(scope, run_worker);
        }
        run_worker();
    });
}

type Visitor<'a> = dyn FnMut(Entry) -> WalkControl + 'a;

struct Traversal {
    queue: WorkQueue<Task>,
    thread_count: usize,
}

impl Traversal {
    fn list_subdirectory(&self, parent: &Directory, name: OsString, visit: &mut Visitor) {
        let (path, relative_path) = (parent.path.join(&name), parent.relative_path.join(&name));
        match list_directory(&path) {
            Ok(entries) => {
                let rules =
                    parent.rules.enter_directory(&path, |name| entries.iter().any(|entry| entry.0 == name));
                self.enqueue_entries(Directory { path, relative_path, rules }, entries);
            }
            Err(_) => {
                let kind = EntryKind::UnreadableDirectory;
                if visit(Entry { path: &path, relative_path: &relative_path, kind, is_ignored: false })
                    == WalkControl::Stop
                {
                    self.queue.stop();
                }
            }
        }
    }

    /// Queues `entries` ahead of the unlisted directories, so that few listings are in memory at once.
    fn enqueue_entries(&self, directory: Directory, mut entries: Vec<(OsString, EntryKind)>) {
        entries.retain(|(name, _)| !REPOSITORY_MARKERS.iter().any(|marker| name == marker));
        let batch_size = entries.len().div_ceil(self.thread_count).min(MAX_BATCH_ENTRIES);
        let directory = Arc::new(directory);
        while !entries.is_empty() {
            let batch = entries.split_off(entries.len().saturating_sub(batch_size));
            self.queue.push_front(Task::Visit(directory.clone(), batch));
        }
    }

    fn visit_entries(
        &self,
        directory: &Arc<Directory>,
        entries: Vec<(OsString, EntryKind)>,
        visit: &mut Visitor,
    ) {
        let (mut path, mut relative_path) = (directory.path.clone(), directory.relative_path.clone());
        for (name, kind) in entries {
            path.push(&name);
            relative_path.push(&name);
            let is_directory = kind == EntryKind::Directory;
            let is_ignored = directory.rules.is_ignored(&path, is_directory);
            match visit(Entry { path: &path, relative_path: &relative_path, kind, is_ignored }) {
                WalkControl::Stop => return self.queue.stop(),
                WalkControl::Continue if is_directory && !is_ignored => {
                    self.queue.push_back(Task::List(directory.clone(), name))
                }
                WalkControl::Continue | WalkControl::SkipDirectory => {}
            }
            path.pop();
            relative_path.pop();
        }
    }
}

fn list_directory(path: &Path) -> io::Result<Vec<(OsString, EntryKind)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // If the type is unknown, the visitor's attempt to open the entry reports the error.
        let kind = entry.file_type().map_or(Some(EntryKind::File), classify_file_type);
        entries.extend(kind.map(|kind| (entry.file_name(), kind)));
    }
    Ok(entries)
}

fn classify_file_type(file_type: FileType) -> Option<EntryKind> {
    match file_type {
        _ if file_type.is_file() => Some(EntryKind::File),
        _ if file_type.is_dir() => Some(EntryKind::Directory),
        _ if file_type.is_symlink() => Some(EntryKind::Symlink),
        _ => None,
    }
}
