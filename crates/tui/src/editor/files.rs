//! File search for `@` completion. Listing and matching can be slow, so they run off the UI thread.

use std::{
    path::PathBuf,
    sync::Mutex,
    time::{Duration, Instant},
};

use nucleo_matcher::{
    Config, Matcher,
    pattern::{Atom, AtomKind, CaseMatching, Normalization},
};
use tenon_config::files::real_path;
use tenon_walk::{Entry, EntryKind, WalkControl, walk_tree};

const MAX_FILES: usize = 200_000;
const MAX_MATCHES: usize = 50;
/// The path list is rebuilt if it has been unused for longer than this.
const CACHE_IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct FileIndex {
    root: PathBuf,
    paths: Vec<String>,
    last_used: Option<Instant>,
}

impl FileIndex {
    pub fn new(root: PathBuf) -> Self {
        Self { root, paths: Vec::new(), last_used: None }
    }

    /// Returns the paths that fuzzy-match `query`, best first. Directory paths end in a slash.
    pub fn find_matches(&mut self, query: &str) -> Vec<String> {
        if self.last_used.is_none_or(|last_used| last_used.elapsed() > CACHE_IDLE_TIMEOUT) {
            self.scan_paths();
        }
        let atom = Atom::new(query, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy, false);
        let matches = atom.match_list(&self.paths, &mut Matcher::new(Config::DEFAULT.match_paths()));
        self.last_used = Some(Instant::now());
        matches.into_iter().take(MAX_MATCHES).map(|(path, _)| path.clone()).collect()
    }

    fn scan_paths(&mut self) {
        let paths = Mutex::new(Vec::new());
        walk_tree(&real_path(&self.root), || {
            |entry: Entry| {
                let is_listed = !entry.is_ignored && entry.kind != EntryKind::UnreadableDirectory;
                let Some(path) = entry.relative_path.to_str().filter(|_| is_listed) else {
                    return WalkControl::SkipDirectory;
                };
                let slash = if entry.kind == EntryKind::Directory { "/" } else { "" };
                let sort_key =
                    (entry.relative_path.iter().count(), path.starts_with('.'), format!("{path}{slash}"));
                let mut paths = paths.lock().expect("not poisoned");
                paths.push(sort_key);
                if paths.len() < MAX_FILES { WalkControl::Continue } else { WalkControl::Stop }
            }
        });
        // Sort by depth, so that the shallowest path comes first among equal matches.
        let mut paths = paths.into_inner().expect("not poisoned");
        paths.sort_unstable();
        self.paths = paths.into_iter().map(|(.., path)| path).collect();
    }
}
