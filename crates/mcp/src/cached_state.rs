//! Loads what earlier runs and other processes have stored for servers: logins and cached listings.

use std::{path::PathBuf, sync::Arc};

use tenon_platform::blocking::run_blocking;

use crate::{
    ServerHandle, cache,
    handle::{HandleState, Phase},
};

/// How much stored state to load. Each scope includes the previous ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheScope {
    /// OAuth logins, for `current_state`, `is_logged_in` and redaction.
    Logins,
    /// The digests of cached listings, which validate search indexes.
    Digests,
    /// Whole cached listings, for `cached_listing` and `status`.
    Listings,
}

/// Loads the stored state of `servers` in one blocking task. Starts no server. If nothing needs to be
/// read, this costs at most two `stat` calls per server and does not yield.
pub async fn load_cached_state(servers: &[Arc<ServerHandle>], scope: CacheScope) {
    let stale_servers =
        Vec::from_iter(servers.iter().filter(|server| server.has_unread_state(scope)).cloned());
    if !stale_servers.is_empty() {
        tracing::trace!(server_count = stale_servers.len(), ?scope, "loading cached state");
        run_blocking(move || read_cached_state(&stale_servers, scope)).await;
    }
}

/// The blocking form of [`load_cached_state`].
pub fn read_cached_state(servers: &[Arc<ServerHandle>], scope: CacheScope) {
    let stale_servers = servers.iter().filter(|server| server.has_unread_state(scope));
    stale_servers.for_each(|server| server.read_cached_state(scope));
}

impl ServerHandle {
    /// Loads the server's login and cached listing, for the synchronous getters.
    pub async fn load_cached_state(self: &Arc<Self>) {
        load_cached_state(std::slice::from_ref(self), CacheScope::Listings).await;
    }

    fn has_unread_state(&self, scope: CacheScope) -> bool {
        self.token_store().is_some_and(|token_store| token_store.is_stale())
            || self.get_unread_cache_path(scope).is_some_and(|path| path.exists())
    }

    /// Returns the path of the cached listing, unless memory already has what `scope` needs from it.
    fn get_unread_cache_path(&self, scope: CacheScope) -> Option<PathBuf> {
        let is_unread = |state: &HandleState| match scope {
            CacheScope::Logins => false,
            CacheScope::Digests => {
                state.listing.is_none() && state.cached_digest.is_none() && matches!(state.phase, Phase::Idle)
            }
            CacheScope::Listings => state.listing.is_none(),
        };
        let state = self.lock_state();
        is_unread(&state).then(|| self.cache_path(&state).ok())?
    }

    fn read_cached_state(&self, scope: CacheScope) {
        // The login comes first, because the path of the listing depends on it.
        if let Some(token_store) = self.token_store().filter(|token_store| token_store.is_stale()) {
            token_store.read();
        }
        let Some(path) = self.get_unread_cache_path(scope) else { return };
        let (digest, listing) = match scope {
            CacheScope::Listings => (None, cache::load_listing(&path, self.config())),
            _ => (cache::load_digest(&path), None),
        };
        // During the read, the login may have changed or the server may have sent a newer listing.
        let mut state = self.lock_state();
        if state.listing.is_none() && self.cache_path(&state).is_ok_and(|current_path| current_path == path) {
            state.cached_digest = digest;
            state.listing = listing.map(|(listing, confirmed_at)| (Arc::new(listing), confirmed_at));
        }
    }
}
