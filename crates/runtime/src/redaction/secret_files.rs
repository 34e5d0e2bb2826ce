//! Finds the project's likely secret files, and reads those that have changed.

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
};

use tenon_config::{Paths, api_keys};
use tenon_platform::{FileFingerprint, blocking::assert_blocking_allowed};
use tenon_policy::is_secret_project_path;

use super::extraction::{Credential, extract_credentials};
use crate::directory_index::DirectoryIndex;

/// Limits [`SecretFileScanner::track_mentioned_files`]. A project scan finds the other files.
const MAX_MENTIONS: usize = 100;

/// Which files a scan reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanScope {
    /// `.env` in the project root and the working directory, and the files that earlier scans found.
    TrackedFiles,
    Project,
}

/// The result of [`SecretFileScanner::read_changed_files`].
#[derive(Default)]
pub struct ScannedSecrets {
    pub api_keys: Vec<String>,
    pub credentials: Vec<Credential>,
}

pub struct SecretFileScanner {
    paths: Paths,
    directory_index: DirectoryIndex,
    /// The tracked files, each with its fingerprint at the last read. They need not exist.
    files: HashMap<PathBuf, FileFingerprint>,
    /// The directories in the project that contain `.git`.
    work_trees: Vec<PathBuf>,
}

impl SecretFileScanner {
    pub fn new(paths: Paths) -> Self {
        let files = [paths.project.join(".env"), paths.cwd.join(".env"), api_keys::get_key_file_path(&paths)];
        let files = files.into_iter().map(|file| (file, FileFingerprint::default())).collect();
        Self { paths, directory_index: DirectoryIndex::default(), files, work_trees: Vec::new() }
    }

    pub fn work_trees(&self) -> &[PathBuf] {
        &self.work_trees
    }

    /// Tracks the `.env` files that `text` mentions, so that they are read without a project scan: before the
    /// first request, or while a command that creates them is running.
    pub fn track_mentioned_files(&mut self, text: &str) {
        let is_delimiter = |c: char| c.is_whitespace() || "'\"`:;=<>|&(),".contains(c);
        for offset in memchr::memmem::find_iter(text.as_bytes(), ".env").take(MAX_MENTIONS) {
            let start = text[..offset].trim_end_matches(|c| !is_delimiter(c)).len();
            let file = self.paths.resolve(text[start..].split(is_delimiter).next().unwrap_or_default());
            if file.strip_prefix(&self.paths.project).is_ok_and(is_secret_project_path)
                && (file.is_file() || self.has_room_for_missing_file(&file))
            {
                self.files.entry(file).or_default();
            }
        }
    }

    /// A command may create the file that it mentions. Names such as `process.env` are usually code.
    fn has_room_for_missing_file(&self, file: &Path) -> bool {
        self.files.len() < MAX_MENTIONS
            && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"))
    }

    /// Returns `true` if [`Self::read_changed_files`] would read nothing. Only looks up metadata.
    pub fn is_current(&self, scope: ScanScope) -> bool {
        (scope == ScanScope::TrackedFiles || self.directory_index.is_current(&self.paths.project))
            && self.files.iter().all(|(file, recorded)| recorded.matches(&FileFingerprint::from_path(file)))
    }

    /// Returns the secrets in the files that changed since the previous call.
    pub fn read_changed_files(&mut self, scope: ScanScope) -> ScannedSecrets {
        assert_blocking_allowed();
        if scope == ScanScope::Project {
            self.track_project_files();
        }
        let (mut secrets, key_file) = (ScannedSecrets::default(), api_keys::get_key_file_path(&self.paths));
        for (file, fingerprint) in &mut self.files {
            // Opening a FIFO would block.
            if !fingerprint.update(file) || !file.is_file() {
                continue;
            }
            if *file == key_file {
                secrets.api_keys = api_keys::load_api_keys(&self.paths).into_iter().collect();
            } else if let Err(error) = File::open(file)
                .and_then(|contents| extract_credentials(file, contents, &mut secrets.credentials))
            {
                tracing::debug!(file = %file.display(), %error, "cannot read a likely secret file");
            }
        }
        secrets
    }

    fn track_project_files(&mut self) {
        let project = &self.paths.project;
        let is_relevant = |path: &Path| {
            path.ends_with(".git") || path.strip_prefix(project).is_ok_and(is_secret_project_path)
        };
        self.work_trees.clear();
        for path in self.directory_index.find_paths(project, &is_relevant) {
            if path.ends_with(".git") {
                self.work_trees.extend(path.parent().map(Into::into));
            } else {
                self.files.entry(path).or_default();
            }
        }
    }
}
