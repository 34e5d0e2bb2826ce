//! The [`Runtime`], which owns a session's tools, permissions and hooks.

use std::sync::{Arc, Mutex};

use tenon_config::Paths;
use tenon_plugins::ExtensionSnapshot;
use tenon_protocol::ToolSpec;
use tenon_script::Engine;
use tenon_tools::{BUILT_IN_TOOLS, ToolDeclaration};
use tenon_workspace::{McpTool, UnavailableServer, Workspace};

use crate::{
    Permissions,
    hooks::HookRunner,
    redaction::{HistoryFilter, SecretRedactor},
    tools::JobRegistry,
};

/// The tools of one session and their permission check. Constructing it starts no process.
///
/// It holds no copy of a setting: each part reads [`Workspace::config`] at the time of use.
pub struct Runtime {
    pub workspace: Arc<Workspace>,
    /// The workspace's paths, which never change.
    pub paths: Paths,
    pub permissions: Arc<Permissions>,
    pub hooks: HookRunner,
    pub(crate) script_engine: Engine,
    pub(crate) jobs: JobRegistry,
    /// Held from reading a file until writing it, so that concurrent edits do not overwrite each other.
    pub(crate) edit_lock: Mutex<()>,
    pub(crate) redactor: SecretRedactor,
    pub(crate) history_filter: HistoryFilter,
}

impl Runtime {
    /// Blocks to read the stored API keys and the top-level `.env` files, for redaction.
    pub fn new(workspace: Arc<Workspace>, script_engine: Engine) -> Arc<Self> {
        let permissions = Arc::new(Permissions::new(workspace.clone()));
        let redactor = SecretRedactor::new(workspace.clone());
        Arc::new(Self {
            paths: workspace.paths.clone(),
            history_filter: HistoryFilter::new(redactor.clone(), permissions.clone(), &workspace.paths),
            redactor,
            hooks: HookRunner::new(workspace.clone(), permissions.clone()),
            permissions,
            workspace,
            script_engine,
            jobs: JobRegistry::default(),
            edit_lock: Mutex::default(),
        })
    }

    /// Returns the plugins, skills, commands and subagents of the configuration in effect.
    pub fn snapshot(&self) -> Arc<ExtensionSnapshot> {
        self.workspace.config().snapshot.clone()
    }

    /// Returns the tools declared to the model: the built-in tools, then the directly exposed MCP tools.
    pub async fn tool_specs(&self) -> (Vec<ToolSpec>, Vec<UnavailableServer>) {
        let (exposed, unavailable) = self.workspace.catalog.list_exposed_tools().await;
        let built_in = BUILT_IN_TOOLS.iter().map(ToolDeclaration::build_spec);
        (built_in.chain(exposed.iter().map(McpTool::spec)).collect(), unavailable)
    }

    /// Returns the id and command of each running background job.
    pub fn running_jobs(&self) -> Vec<(usize, String)> {
        self.jobs.list_running()
    }

    /// Replaces the credentials found so far in `text` with placeholders, without I/O. For text from the user,
    /// a file or a process, use [`Self::scan_and_redact`].
    pub fn redact_secrets(&self, text: String) -> String {
        self.redactor.redact_text(text)
    }

    /// Like [`Self::redact_secrets`], but first reads the secret files and stored API keys that have changed.
    pub async fn scan_and_redact(&self, text: String) -> String {
        self.redactor.scan_for_text(&text).await;
        self.redactor.redact_text(text)
    }

    /// Like [`Self::scan_and_redact`], for a thread of the blocking pool. Panics on the async thread.
    pub fn scan_and_redact_blocking(&self, text: String) -> String {
        self.redactor.scan_for_text_blocking(&text);
        self.redactor.redact_text(text)
    }

    /// Registers additional credentials for redaction.
    pub fn add_secrets(&self, secrets: Vec<String>) {
        self.redactor.add_secrets(secrets);
    }

    /// Stops the background jobs. MCP servers belong to the workspace.
    pub async fn shutdown(&self) {
        self.jobs.stop_all().await;
    }
}
