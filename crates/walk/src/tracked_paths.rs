//! Reads the tracked paths from a git index.

use std::{
    fs,
    ops::Range,
    path::{Component, Path},
};

use tenon_git_index::{IndexLink, parse_index};

const MAX_INDEX_BYTES: u64 = 1 << 30;
/// The lengths of a SHA-1 and a SHA-256 object id. The index does not state which it uses.
const HASH_LENGTHS: [usize; 2] = [20, 32];

/// A sorted set of slash-separated paths, relative to the work tree.
#[derive(Default)]
pub struct TrackedPaths {
    buffer: Vec<u8>,
    ranges: Vec<Range<usize>>,
}

impl TrackedPaths {
    /// Reads the index in `git_directory`. A missing or malformed index tracks nothing.
    pub fn read(git_directory: &Path) -> Self {
        let Some(index) = read_regular_file(&git_directory.join("index")) else { return Self::default() };
        let parse = |hash_length| {
            let mut paths = Self::default();
            for link in paths.append_entries(&index, hash_length)? {
                let IndexLink::SharedIndex(name) = link else { continue };
                paths.append_entries(&read_regular_file(&git_directory.join(name))?, hash_length)?;
                paths.ranges.sort_by_key(|range| &paths.buffer[range.clone()]);
            }
            Some(paths)
        };
        HASH_LENGTHS.into_iter().find_map(parse).unwrap_or_default()
    }

    /// Returns `true` if `relative_path` is tracked, or is a directory that contains a tracked path.
    pub fn contains(&self, relative_path: &Path) -> bool {
        let mut prefix = Vec::new();
        for name in relative_path.components().map(Component::as_os_str) {
            prefix.extend(name.as_encoded_bytes());
            prefix.push(b'/');
        }
        let path = prefix.strip_suffix(b"/").unwrap_or_default();
        self.find_lower_bound(path) == Some(path)
            || self.find_lower_bound(&prefix).is_some_and(|tracked| tracked.starts_with(&prefix))
    }

    /// Returns the first path that does not sort before `key`.
    fn find_lower_bound(&self, key: &[u8]) -> Option<&[u8]> {
        let index = self.ranges.partition_point(|range| &self.buffer[range.clone()] < key);
        Some(&self.buffer[self.ranges.get(index)?.clone()])
    }

    /// Appends the path of each entry of `index`, and returns its links. Returns `None` if `index` is malformed,
    /// or if its object ids do not have `hash_length` bytes.
    fn append_entries(&mut self, index: &[u8], hash_length: usize) -> Option<Vec<IndexLink>> {
        parse_index(index, hash_length, |path| {
            self.ranges.push(self.buffer.len()..self.buffer.len() + path.len());
            self.buffer.extend(path);
        })
    }
}

/// Reads `path`, unless it is oversized or a special file, which could block forever.
pub fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    fs::metadata(path).ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_INDEX_BYTES)?;
    fs::read(path).ok()
}
