//! The set of configured servers.

use std::sync::Arc;

use futures::future::join_all;
use tenon_config::{Paths, Server};

use crate::{
    CacheScope, ServerHandle, context::PoolContext, handle::ServerList, load_cached_state, lock_mutex,
    read_cached_state,
};

/// The servers of one run.
pub struct ServerPool {
    context: Arc<PoolContext>,
    handles: Arc<ServerList>,
}

impl ServerPool {
    /// Performs no I/O. `get_withheld_variables` names the environment variables that hold model providers' API
    /// keys: no server inherits them, and only the user's own settings can send them to a remote server.
    pub fn new(
        servers: Vec<Server>,
        paths: &Paths,
        get_withheld_variables: impl Fn() -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        let context = Arc::new(PoolContext {
            paths: paths.clone(),
            get_withheld_variables: Box::new(get_withheld_variables),
            secrets: Arc::default(),
        });
        let pool = Self { context, handles: Arc::default() };
        pool.replace_servers(servers);
        pool
    }

    /// The blocking form of [`Self::load_logins`], for the code that creates the pool.
    pub fn read_logins(&self) {
        read_cached_state(&self.servers(), CacheScope::Logins);
    }

    /// Loads each OAuth login that is not in memory or that another process has changed. This updates
    /// [`ServerHandle::current_state`], [`ServerHandle::is_logged_in`] and [`Self::secrets`].
    pub async fn load_logins(&self) {
        load_cached_state(&self.servers(), CacheScope::Logins).await;
    }

    /// Like [`Self::load_logins`], but also parses every cached listing that is not in memory. Await this
    /// before [`ServerHandle::cached_listing`] and [`ServerHandle::status`].
    pub async fn load_cached_state(&self) {
        load_cached_state(&self.servers(), CacheScope::Listings).await;
    }

    /// Returns all servers in configuration order, including disabled ones.
    pub fn servers(&self) -> Vec<Arc<ServerHandle>> {
        lock_mutex(&self.handles).clone()
    }

    /// Replaces the configured servers. A server whose configuration is unchanged keeps running, even if
    /// it moved within its settings file. All other servers are stopped.
    pub fn replace_servers(&self, servers: Vec<Server>) {
        let mut handles = lock_mutex(&self.handles);
        let mut old_handles = std::mem::take(&mut *handles);
        for server in servers {
            let is_same = |handle: &Arc<ServerHandle>| {
                let config = handle.config();
                config.source.file == server.source.file
                    && *config == Server { source: config.source.clone(), ..server.clone() }
            };
            let reused = old_handles.iter().position(is_same).map(|index| old_handles.remove(index));
            let create_handle =
                || ServerHandle::new(server, self.context.clone(), Arc::downgrade(&self.handles));
            handles.push(reused.unwrap_or_else(create_handle));
        }
        for shutdown in old_handles.iter().filter_map(|handle| handle.begin_shutdown()) {
            tokio::spawn(shutdown);
        }
    }

    /// Returns the configured credentials and loaded tokens of all servers, longest first.
    pub fn secrets(&self) -> Vec<String> {
        lock_mutex(&self.handles).iter().for_each(|handle| handle.register_secrets());
        self.context.secrets.to_vec()
    }

    /// Stops all servers and waits for them to exit.
    pub async fn shutdown(&self) {
        join_all(self.servers().iter().filter_map(|handle| handle.begin_shutdown())).await;
    }
}
