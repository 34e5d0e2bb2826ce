//! File system access for policy evaluation.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Mutex,
};

use tenon_platform::blocking::assert_blocking_allowed;
use tenon_policy::{FileSystem, IndexLink, PathKind, ScanResult};
use tenon_workspace::DiskFileSystem;

use crate::directory_index::DirectoryIndex;

/// The disk, with the cached directory scans of one policy.
#[derive(Default)]
pub struct FileSystemCache(Mutex<DirectoryIndex>);

impl FileSystem for FileSystemCache {
    fn real_path(&self, path: &Path) -> PathBuf {
        DiskFileSystem.real_path(path)
    }

    fn list_directory(&self, directory: &Path) -> Option<Vec<OsString>> {
        assert_blocking_allowed();
        DiskFileSystem.list_directory(directory)
    }

    fn read_file(&self, file: &Path) -> Option<Vec<u8>> {
        DiskFileSystem.read_file(file)
    }

    fn inspect_path(&self, path: &Path) -> PathKind {
        DiskFileSystem.inspect_path(path)
    }

    fn read_index_links(&self, file: &Path, hash_bytes: usize) -> Option<Vec<IndexLink>> {
        DiskFileSystem.read_index_links(file, hash_bytes)
    }

    fn find_paths(&self, root: &Path, predicate: &dyn Fn(&Path) -> bool) -> ScanResult {
        ScanResult {
            paths: self.0.lock().expect("not poisoned").find_paths(root, predicate),
            is_complete: true,
        }
    }
}
