//! Detects changes to trusted project files after a configuration was loaded.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use tenon_config::{
    Hook, Paths, referenced_files,
    trust::{self, TrustSummary},
};
use tenon_platform::{FileFingerprint, blocking::run_blocking};
use tenon_protocol::{ErrorCode, RequestError};

use crate::project_code::find_project_code;

/// The reason that project content may not run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TrustError {
    #[error("this project has changed since you trusted it; run `tenon trust`")]
    Stale,
    #[error("{file} has changed since this project was trusted; run `tenon trust`")]
    FileChanged { file: String },
    #[error("it can run this project's {file}, and the project is not trusted; run `tenon trust`")]
    UntrustedFile { file: String },
}

impl From<TrustError> for RequestError {
    fn from(error: TrustError) -> Self {
        Self::new(ErrorCode::TrustRequired, error)
    }
}

/// Checks the files of one configuration against the content hashes that the user trusted.
pub struct TrustMonitor {
    paths: Paths,
    is_trusted: bool,
    pinned_files: Vec<PinnedFile>,
}

struct PinnedFile {
    name: String,
    path: PathBuf,
    trusted_hash: String,
    /// The fingerprint of the file when its hash last equaled `trusted_hash`.
    verified_fingerprint: Mutex<FileFingerprint>,
}

impl PinnedFile {
    fn is_verified(&self) -> bool {
        self.verified_fingerprint
            .lock()
            .expect("not poisoned")
            .matches(&FileFingerprint::from_path(&self.path))
    }

    /// Returns `true` if the file has the trusted contents. Reads it unless its fingerprint is unchanged.
    fn verify_contents(&self, paths: &Paths) -> bool {
        if self.is_verified() {
            return true;
        }
        let fingerprint = FileFingerprint::from_path(&self.path);
        let is_unchanged = trust::compute_fingerprint(&self.path, paths) == self.trusted_hash;
        if is_unchanged {
            *self.verified_fingerprint.lock().expect("not poisoned") = fingerprint;
        }
        is_unchanged
    }
}

impl TrustMonitor {
    /// `pinned` is the summary that the user trusted, or `None` if no file is pinned.
    pub(crate) fn new(paths: &Paths, is_trusted: bool, pinned: Option<&TrustSummary>) -> Arc<Self> {
        let to_pinned_file = |(name, trusted_hash): (&String, &String)| PinnedFile {
            name: name.clone(),
            path: paths.project.join(name),
            trusted_hash: trusted_hash.clone(),
            verified_fingerprint: Mutex::default(),
        };
        let pinned_files =
            pinned.into_iter().flat_map(|summary| &summary.files).map(to_pinned_file).collect();
        Arc::new(Self { paths: paths.clone(), is_trusted, pinned_files })
    }

    /// Fails if a pinned file has changed. Costs one `stat` per file while none has.
    pub async fn check_pinned_files(self: &Arc<Self>) -> Result<(), TrustError> {
        if self.pinned_files.iter().all(PinnedFile::is_verified) {
            return Ok(());
        }
        let monitor = self.clone();
        run_blocking(move || {
            match monitor.pinned_files.iter().find(|file| !file.verify_contents(&monitor.paths)) {
                Some(file) => Err(TrustError::FileChanged { file: file.name.clone() }),
                None => Ok(()),
            }
        })
        .await
    }

    /// Fails if `hook` would run project content that the user has not trusted.
    pub async fn check_hook(self: &Arc<Self>, hook: &Hook) -> Result<(), TrustError> {
        if !self.is_trusted {
            let (monitor, hook) = (self.clone(), hook.clone());
            let find_file = move || {
                find_project_code(&referenced_files::parse_hook(&hook, &monitor.paths), &monitor.paths)
            };
            return match run_blocking(find_file).await {
                Some(file) => Err(TrustError::UntrustedFile { file: self.paths.display_relative(&file) }),
                None => Ok(()),
            };
        }
        let find_referenced_files = async || {
            let (monitor, hook) = (self.clone(), hook.clone());
            run_blocking(move || referenced_files::find_in_hook(&hook, &monitor.paths)).await
        };
        let Err(change) = self.check_pinned_files().await else { return Ok(()) };
        let is_in_project = |path: &Path| path.starts_with(&self.paths.project);
        let is_affected = is_in_project(&hook.source.file)
            || find_referenced_files().await.iter().any(|file| is_in_project(&file.path));
        if is_affected { Err(change) } else { Ok(()) }
    }
}
