//! The [`SecretRedactor`], through which all text passes.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use regex::regex;
use serde_json::Value;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Content, ToolDisplay, ToolOutput, truncate_chars};
use tenon_workspace::Workspace;
use tokio::{runtime::Handle, sync::OnceCell};
use tokio_util::sync::CancellationToken;

use super::{
    extraction::Credential,
    git_repository::GitRepository,
    heuristics::{MIN_SECRET_BYTES, is_password_like, is_random_looking},
    known_secrets::{KnownSecrets, PLACEHOLDER_PREFIX, UNNAMED_SECRET},
    secret_files::{ScanScope, ScannedSecrets, SecretFileScanner},
    shapes::redact_shapes,
};

/// Text up to this length, with no word that looks like a credential, does not wait for a project scan.
const SHORT_TEXT_BYTES: usize = 200;
/// The maximum displayed length of each string in the arguments of a script's calls.
const MAX_DISPLAY_CHARS: usize = 2_000;

/// Replaces known credentials with `[masked:NAME]` placeholders. Clones share their state.
#[derive(Clone)]
pub struct SecretRedactor {
    workspace: Arc<Workspace>,
    known: Arc<Mutex<KnownSecrets>>,
    /// Locked until a scan's credentials are in `known`. The lock is fair, so concurrent calls keep their order.
    scanner: Arc<tokio::sync::Mutex<SecretFileScanner>>,
    repository: Option<Arc<GitRepository>>,
    /// `HEAD` at the start of the session, so that committing a value does not exempt it. With a reftable, it is
    /// set by the first scan, which precedes the first call.
    start_commit: Arc<OnceCell<Option<String>>>,
}

impl SecretRedactor {
    /// Blocks to read the stored API keys, the top-level `.env` files and git's `HEAD`.
    pub fn new(workspace: Arc<Workspace>) -> Self {
        let mut scanner = SecretFileScanner::new(workspace.paths.clone());
        let secrets = scanner.read_changed_files(ScanScope::TrackedFiles);
        let repository = GitRepository::open(&workspace.paths.project);
        let start_commit = match &repository {
            Some(repository) if repository.uses_reftable() => None,
            _ => Some(repository.as_ref().and_then(GitRepository::read_head_commit)),
        };
        let redactor = Self {
            known: Arc::new(KnownSecrets::new(workspace.config()).into()),
            scanner: Arc::new(scanner.into()),
            repository: repository.map(Arc::new),
            start_commit: Arc::new(OnceCell::new_with(start_commit)),
            workspace,
        };
        redactor.add_scanned_secrets(secrets);
        redactor
    }

    fn lock_known(&self) -> MutexGuard<'_, KnownSecrets> {
        self.known.lock().expect("not poisoned")
    }

    pub fn add_secrets(&self, secrets: Vec<String>) {
        let mut known = self.lock_known();
        secrets.iter().for_each(|secret| known.insert_configured(UNNAMED_SECRET, secret));
    }

    pub(super) fn add_credentials(&self, credentials: &[Credential]) {
        let mut known = self.lock_known();
        credentials.iter().for_each(|credential| known.insert_inferred(credential));
    }

    fn add_scanned_secrets(&self, ScannedSecrets { api_keys, credentials }: ScannedSecrets) {
        self.add_secrets(api_keys);
        self.add_credentials(&credentials);
    }

    /// Returns the directories in the project that contain `.git`.
    pub(super) async fn list_work_trees(&self) -> Vec<PathBuf> {
        self.scan_files(ScanScope::Project, "", |_| {}).await;
        self.scanner.lock().await.work_trees().to_vec()
    }

    /// Learns the credentials that `text` could contain.
    pub async fn scan_for_text(&self, text: &str) {
        self.scan_files(select_scope(text), text, |scanner| scanner.track_mentioned_files(text)).await;
    }

    /// Like [`Self::scan_for_text`], for a thread of the blocking pool. Never scans the project, because
    /// instruction files are read before the first request.
    pub fn scan_for_text_blocking(&self, text: &str) {
        let scan =
            self.scan_files(ScanScope::TrackedFiles, text, |scanner| scanner.track_mentioned_files(text));
        Handle::current().block_on(scan);
    }

    /// Learns the credentials that a call with `arguments` could show while it runs.
    pub async fn scan_for_arguments(&self, arguments: &Value) {
        self.scan_files(ScanScope::Project, "", |scanner| track_json_mentions(scanner, arguments)).await;
    }

    /// Learns the credentials that a finished call's result could contain.
    pub async fn scan_for_result(&self) {
        self.scan_files(ScanScope::Project, "", |_| {}).await;
    }

    /// Reads the changed files in `scope`, then decides on exemptions. With [`ScanScope::TrackedFiles`], decides
    /// only if `text` contains an undecided value.
    async fn scan_files(
        &self,
        scope: ScanScope,
        text: &str,
        track_mentions: impl FnOnce(&mut SecretFileScanner),
    ) {
        let mut scanner = self.scanner.clone().lock_owned().await;
        track_mentions(&mut scanner);
        if !scanner.is_current(scope) {
            let redactor = self.clone();
            // The guard is returned, so that the next waiter cannot finish before this one.
            scanner = run_blocking(move || {
                redactor.add_scanned_secrets(scanner.read_changed_files(scope));
                redactor.lock_known().build_matcher();
                scanner
            })
            .await;
        }
        let values = self.lock_known().list_unchecked_values();
        if scope == ScanScope::Project || values.iter().any(|value| text.contains(&**value)) {
            self.check_exemptions(values).await;
        }
        drop(scanner);
    }

    /// Stops redacting those of the plain-word `values` that the start commit has in an ordinary file.
    async fn check_exemptions(&self, values: Vec<Arc<str>>) {
        let Some(repository) = &self.repository else {
            return self.lock_known().apply_exemptions(&values, Default::default());
        };
        let resolve_head = async || {
            let output =
                repository.run_git(&["rev-parse", "--verify", "HEAD"], b"", &CancellationToken::new()).await;
            Some(String::from_utf8(output.ok()?).ok()?.trim().to_owned())
        };
        let public_values = match self.start_commit.get_or_init(resolve_head).await {
            Some(commit) if !values.is_empty() => {
                repository.find_public_values(commit.clone(), values.clone()).await
            }
            _ => Default::default(),
        };
        self.lock_known().apply_exemptions(&values, public_values);
    }

    pub fn redact_text(&self, text: String) -> String {
        if text.len() < MIN_SECRET_BYTES {
            return text;
        }
        self.add_secrets(self.workspace.catalog.pool.secrets());
        let mut known = self.lock_known();
        known.apply_config(self.workspace.config());
        known.replace_secrets(text)
    }

    /// Redacts the live output of a running call, which cannot wait for a scan. Returns `None`, and starts a
    /// scan, if a tracked file has changed: the call may have written a credential that is not known yet.
    pub fn redact_progress(&self, text: String) -> Option<String> {
        if self.scanner.try_lock().ok()?.is_current(ScanScope::TrackedFiles) {
            return Some(redact_shapes(self.redact_text(text)));
        }
        let redactor = self.clone();
        tokio::spawn(async move { redactor.scan_files(ScanScope::TrackedFiles, "", |_| {}).await });
        None
    }

    /// Redacts a tool's output. Credentials are redacted by shape only in tool output, because a URL or key
    /// that the user types is intended for the model.
    pub fn redact_output(&self, output: &mut ToolOutput) {
        for content in &mut output.content {
            if let Content::Text { text } = content {
                *text = redact_shapes(self.redact_text(std::mem::take(text)));
            }
        }
        output.detail = output.detail.take().map(|detail| self.redact_display(detail));
    }

    pub fn redact_display(&self, detail: ToolDisplay) -> ToolDisplay {
        match detail {
            ToolDisplay::Diff { path, unified } => {
                ToolDisplay::Diff { path, unified: redact_shapes(self.redact_text(unified)) }
            }
            todos @ ToolDisplay::Todos { .. } => todos,
        }
    }

    /// Returns a redacted copy of `value` for display. If `truncate` is set, long strings and arrays are
    /// truncated.
    pub fn redact_json(&self, value: &Value, truncate: bool) -> Value {
        match value {
            Value::String(text) if truncate => self.redact_and_truncate(text, MAX_DISPLAY_CHARS).into(),
            Value::String(text) => self.redact_text(text.clone()).into(),
            Value::Array(items) => {
                let item_count = if truncate { 50 } else { items.len() };
                items.iter().take(item_count).map(|item| self.redact_json(item, truncate)).collect()
            }
            Value::Object(fields) => {
                fields.iter().map(|(k, v)| (k.clone(), self.redact_json(v, truncate))).collect()
            }
            scalar => scalar.clone(),
        }
    }

    /// Returns the first `max_chars` characters of `text`. Redacts first, because a partial secret would not
    /// match.
    pub fn redact_and_truncate(&self, text: &str, max_chars: usize) -> String {
        truncate_chars(&self.redact_text(truncate_chars(text, max_chars + 8192).into_owned()), max_chars)
            .into_owned()
    }

    /// Returns a redaction placeholder that occurs in `text`, if any.
    pub fn find_placeholder(&self, text: &str) -> Option<String> {
        self.lock_known().find_placeholder(text)
    }

    /// Returns the offset from which the end of `text` could be the start of a secret that is still being printed.
    pub fn find_partial_secret(&self, text: &str) -> usize {
        self.lock_known().find_partial_secret(text)
    }
}

/// Returns text in the form of a placeholder from any key or string in `value`. The credential need not be known,
/// because a resumed session contains the placeholders of earlier runs.
pub fn find_placeholder_in_json(value: &Value) -> Option<String> {
    let find_in_text = |text: &str| {
        let found = text.contains(PLACEHOLDER_PREFIX).then(|| regex!(r"\[masked:[^\[\]\n]+\]").find(text))?;
        Some(found?.as_str().to_owned())
    };
    match value {
        Value::String(text) => find_in_text(text),
        Value::Array(items) => items.iter().find_map(find_placeholder_in_json),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, field)| find_in_text(key).or_else(|| find_placeholder_in_json(field))),
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}

fn select_scope(text: &str) -> ScanScope {
    let is_short_text = text.len() <= SHORT_TEXT_BYTES
        && !text.split_whitespace().any(|word| is_random_looking(word) || is_password_like(word));
    if is_short_text { ScanScope::TrackedFiles } else { ScanScope::Project }
}

fn track_json_mentions(scanner: &mut SecretFileScanner, value: &Value) {
    match value {
        Value::String(text) => scanner.track_mentioned_files(text),
        Value::Array(items) => items.iter().for_each(|item| track_json_mentions(scanner, item)),
        Value::Object(fields) => fields.values().for_each(|field| track_json_mentions(scanner, field)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
