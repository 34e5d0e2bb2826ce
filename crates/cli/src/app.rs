//! The workspace and the runtime, which most subcommands need.

use std::sync::Arc;

use anyhow::Result;
use tenon_config::Paths;
use tenon_runtime::Runtime;
use tenon_workspace::{Overrides, Workspace, WorkspaceConfig};

use crate::{args::PermissionArgs, exit::ExitStatus, helpers};

/// The current project, loaded for one subcommand.
pub struct App {
    /// The configuration at the start of the subcommand.
    pub config: Arc<WorkspaceConfig>,
    pub workspace: Arc<Workspace>,
    pub runtime: Arc<Runtime>,
}

impl App {
    /// Loads the settings and prints their warnings to stderr. Starts no process.
    pub fn load(permission_args: &PermissionArgs) -> Result<Self> {
        let app = Self::load_quietly(Paths::from_current_dir()?, permission_args.overrides());
        app.config.warnings().iter().for_each(|warning| tenon_console::print_warning(warning));
        Ok(app)
    }

    /// Like [`Self::load`], but prints no warnings.
    pub fn load_quietly(paths: Paths, overrides: Overrides) -> Self {
        let workspace = Workspace::load(paths, overrides);
        let runtime = Runtime::new(workspace.clone(), helpers::create_script_engine());
        Self { config: workspace.config(), workspace, runtime }
    }

    /// Stops the background jobs and the MCP servers.
    pub async fn shutdown(&self) {
        futures::join!(self.runtime.shutdown(), self.workspace.shutdown());
    }

    /// Fails if the project's trust is stale. Non-interactive commands call this before they run tools,
    /// because the project's rules and hooks would otherwise be skipped.
    pub async fn require_current_trust(&self) -> Result<()> {
        self.workspace
            .require_current_trust()
            .await
            .map_err(|error| ExitStatus::Denied.with_message(error.to_string()))
    }
}
