//! The real file system, as the policy queries it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use tenon_config::files;
use tenon_platform::FileFingerprint;
use tenon_policy::{FileSystem, IndexLink, PathKind, parse_index_links};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_INDEX_BYTES: u64 = 1 << 30;

/// The links of each git index, by path and object id size. Parsing a large index takes milliseconds.
static INDEX_CACHE: Mutex<BTreeMap<(PathBuf, usize), CachedIndex>> = Mutex::new(BTreeMap::new());

struct CachedIndex {
    fingerprint: FileFingerprint,
    links: Vec<IndexLink>,
}

pub struct DiskFileSystem;

impl FileSystem for DiskFileSystem {
    fn real_path(&self, path: &Path) -> PathBuf {
        files::real_path(path)
    }

    fn list_directory(&self, directory: &Path) -> Option<Vec<OsString>> {
        Some(fs::read_dir(directory).ok()?.flatten().map(|entry| entry.file_name()).collect())
    }

    fn read_file(&self, file: &Path) -> Option<Vec<u8>> {
        files::read_limited(file, MAX_FILE_BYTES).ok()
    }

    fn inspect_path(&self, path: &Path) -> PathKind {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        match fs::symlink_metadata(path) {
            Ok(metadata) if metadata.is_symlink() => {
                fs::read_link(path).map_or(PathKind::Inaccessible, PathKind::Symlink)
            }
            Ok(_) => PathKind::Present,
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
                PathKind::Missing
            }
            Err(_) => PathKind::Inaccessible,
        }
    }

    fn read_index_links(&self, file: &Path, hash_bytes: usize) -> Option<Vec<IndexLink>> {
        let (key, fingerprint) = ((file.to_owned(), hash_bytes), FileFingerprint::from_path(file));
        let mut cache = INDEX_CACHE.lock().expect("not poisoned");
        if let Some(cached) = cache.get(&key).filter(|cached| cached.fingerprint.matches(&fingerprint)) {
            return Some(cached.links.clone());
        }
        let links = parse_index_links(&files::read_limited(file, MAX_INDEX_BYTES).ok()?, hash_bytes)?;
        cache.insert(key, CachedIndex { fingerprint, links: links.clone() });
        Some(links)
    }
}
