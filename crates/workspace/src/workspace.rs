//! The [`Workspace`], which holds a project's current configuration and its MCP servers.

use std::sync::Arc;

use tenon_config::{Paths, Server, Transport, trust::TrustState};
use tenon_mcp::{ServerHandle, ServerPool};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::ServerStatus;
use tenon_script::to_identifier;
use tokio::sync::{Mutex, watch};

use crate::{
    Overrides, PluginDisabledError, ServerLookupError, ToolCatalog, TrustError, WorkspaceConfig,
    disabled_plugins::DisabledPlugins, search,
};

/// One project, as seen from one working directory.
pub struct Workspace {
    pub paths: Paths,
    pub catalog: ToolCatalog,
    overrides: Overrides,
    config: watch::Sender<Arc<WorkspaceConfig>>,
    /// Held from reading a configuration until applying it, so that an older one never replaces a newer one.
    reload_lock: Mutex<()>,
    disabled_plugins: DisabledPlugins,
}

impl Workspace {
    /// Reads the configuration from disk, which blocks. Starts no process.
    pub fn load(paths: Paths, overrides: Overrides) -> Arc<Self> {
        let initial_config = WorkspaceConfig::load(paths.clone(), &overrides);
        let servers = initial_config.extensions.servers.clone();
        let (config, current_config) = watch::channel(Arc::new(initial_config));
        let pool =
            ServerPool::new(servers, &paths, move || current_config.borrow().settings.api_key_variables());
        // Stored tokens must be known before any text is redacted.
        pool.read_logins();
        Arc::new(Self {
            paths,
            catalog: ToolCatalog::new(pool),
            overrides,
            config,
            reload_lock: Mutex::default(),
            disabled_plugins: DisabledPlugins::default(),
        })
    }

    /// Returns the configuration in effect. State derived from it is valid while [`Arc::ptr_eq`] holds.
    pub fn config(&self) -> Arc<WorkspaceConfig> {
        self.config.borrow().clone()
    }

    /// Reads the configuration from disk without applying it.
    pub async fn read_config(&self) -> WorkspaceConfig {
        let (paths, overrides) = (self.paths.clone(), self.overrides.clone());
        run_blocking(move || WorkspaceConfig::load(paths, &overrides)).await
    }

    /// Returns `true` if a source file of the configuration in effect has changed. Costs one `stat` per file.
    pub async fn has_changed(&self) -> bool {
        let config = self.config();
        run_blocking(move || config.has_changed()).await
    }

    /// Replaces the configuration with the one on disk. MCP servers whose definition is unchanged keep running.
    pub async fn reload(&self) {
        self.reload_if(|_| true).await;
    }

    /// Like [`Self::reload`], but does nothing and returns `false` unless `accept` accepts the new configuration.
    pub async fn reload_if(&self, accept: impl FnOnce(&WorkspaceConfig) -> bool) -> bool {
        let _reload_guard = self.reload_lock.lock().await;
        let config = self.read_config().await;
        if !accept(&config) {
            return false;
        }
        let servers = config.extensions.servers.clone();
        tracing::debug!(
            server_count = servers.len(),
            hook_count = config.extensions.hooks.len(),
            "reloaded the workspace"
        );
        let api_key_variables = config.settings.api_key_variables();
        let previous_config = self.config.send_replace(Arc::new(config));
        if api_key_variables != previous_config.settings.api_key_variables() {
            // A remote server's URL and headers are expanded once, and may contain a variable that is now withheld.
            let is_local = |server: &&Server| matches!(server.transport, Transport::Stdio(_));
            self.catalog.pool.replace_servers(servers.iter().filter(is_local).cloned().collect());
        }
        self.catalog.pool.replace_servers(servers);
        self.catalog.pool.load_logins().await;
        true
    }

    /// Fails if the project has changed since the user trusted it. A non-interactive caller checks this before
    /// it runs tools, because the project's guards would otherwise be skipped.
    pub async fn require_current_trust(&self) -> Result<(), TrustError> {
        match self.config().trust {
            TrustState::Stale { .. } => Err(TrustError::Stale),
            TrustState::Trusted | TrustState::Untrusted => self.check_pinned_files().await,
        }
    }

    /// Fails if a file that project trust pins has changed since the configuration was loaded.
    pub async fn check_pinned_files(&self) -> Result<(), TrustError> {
        self.config().trust_monitor.check_pinned_files().await
    }

    /// Fails if the user has disabled `plugin`, even after the configuration was loaded.
    pub async fn require_enabled_plugin(&self, plugin: &str) -> Result<(), PluginDisabledError> {
        let is_disabled =
            self.disabled_plugins.list_names(&self.paths).await.iter().any(|name| name == plugin);
        if is_disabled { Err(PluginDisabledError { plugin: plugin.into() }) } else { Ok(()) }
    }

    /// Stops the servers of plugins that were disabled after the configuration was loaded. Fails if `tool`
    /// belongs to a disabled plugin.
    pub async fn enforce_disabled_plugins(&self, tool: &str) -> Result<(), PluginDisabledError> {
        if self.config().snapshot.plugins.is_empty() {
            return Ok(());
        }
        let disabled_plugins = self.disabled_plugins.list_names(&self.paths).await;
        let is_disabled =
            |server: &Server| server.plugin.as_ref().is_some_and(|plugin| disabled_plugins.contains(plugin));
        let handles = self.catalog.pool.servers();
        let servers = handles.iter().map(|handle| handle.config());
        if servers.clone().any(is_disabled) {
            self.catalog
                .pool
                .replace_servers(servers.filter(|server| !is_disabled(server)).cloned().collect());
        }
        let owns_tool =
            |plugin: &&String| to_identifier(tool).starts_with(&format!("mcp__{}__", to_identifier(plugin)));
        // A server defined in the settings can have the same name as the plugin.
        match disabled_plugins
            .iter()
            .find(owns_tool)
            .filter(|_| self.catalog.guess_server_and_tool(tool).is_none())
        {
            Some(plugin) => Err(PluginDisabledError { plugin: plugin.clone() }),
            None => Ok(()),
        }
    }

    /// Returns the server whose id is `name`, or else the only server whose name or plugin is `name`.
    pub fn find_server(&self, name: &str) -> Result<Arc<ServerHandle>, ServerLookupError> {
        self.catalog.find_server(name)
    }

    pub async fn server_statuses(&self) -> Vec<ServerStatus> {
        self.catalog.pool.load_cached_state().await;
        self.catalog.pool.servers().iter().map(|server| server.status()).collect()
    }

    /// Formats up to `limit` skills that match `query` as a list for the model, which is empty if none match.
    pub fn search_skills(&self, query: &str, limit: usize) -> String {
        search::search_skills(&self.config().snapshot, &self.catalog.indexes, query, limit)
    }

    /// Stops the MCP servers and waits for them to exit.
    pub async fn shutdown(&self) {
        self.catalog.pool.shutdown().await;
    }
}
