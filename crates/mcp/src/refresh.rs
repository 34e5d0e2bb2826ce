//! Caches a server's listing and refreshes it with as few server starts and requests as possible.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use serde_json::json;
use tenon_platform::blocking::run_blocking;
use tokio::time::sleep;

use crate::{
    CacheScope, Error, Listing, ServerHandle, accepted_tools, cache,
    catalog::Catalog,
    connection::Connection,
    definition::short_digest,
    error::Failure,
    handle::{HandleState, Phase},
    listing::DefinitionStore,
    load_cached_state,
    wire::Request,
};

/// Age at which a listing is refreshed even though that requires starting the server.
const LISTING_TTL: Duration = Duration::from_secs(24 * 3600);
/// Age at which a listing is refreshed while the server is running, when a request is cheap.
const RUNNING_LISTING_TTL: Duration = Duration::from_secs(300);
/// Delay between a change notification and the fetch, because notifications arrive in bursts.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(100);
/// Minimum time after a failed start before a request for the listing starts the server again.
const RESTART_DELAY: Duration = Duration::from_secs(10);
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(5);

impl ServerHandle {
    /// Returns the listing if it is in memory. [`Self::load_cached_state`] loads it from the disk cache.
    pub fn cached_listing(&self) -> Option<Arc<Listing>> {
        self.cached_listing_with_time().map(|(listing, _)| listing)
    }

    fn cached_listing_with_time(&self) -> Option<(Arc<Listing>, SystemTime)> {
        self.lock_state().listing.clone()
    }

    /// Returns the cached listing, or fetches it if it is missing or expired. The same `Arc` is returned
    /// until the listing changes. This never blocks on a server that failed to start: the start is retried
    /// in the background, so that a long session gets the tools once the server recovers.
    pub async fn get_listing(self: &Arc<Self>) -> Result<Arc<Listing>, Error> {
        self.load_cached_state().await;
        let cached = self.cached_listing_with_time();
        let failure = self.lock_state().start_failure.clone();
        if let Some((error, failed_at)) = failure {
            let is_retryable = matches!(error, Error::Unavailable { .. } | Error::RequestFailed { .. });
            if cached.is_none() && failed_at.elapsed() >= RESTART_DELAY && is_retryable {
                drop(self.spawn_start(&mut self.lock_state()));
            }
            return cached.map(|(listing, _)| listing).ok_or(error);
        }
        let phase = self.lock_state().phase.clone();
        let ttl = match phase {
            Phase::Running(connection) if connection.client.list_is_stale.load(Relaxed) => Duration::ZERO,
            Phase::Running(connection) if connection.close_reason().is_none() => RUNNING_LISTING_TTL,
            _ => LISTING_TTL,
        };
        match cached {
            Some((listing, confirmed_at)) if confirmed_at.elapsed().is_ok_and(|age| age < ttl) => Ok(listing),
            // If the refresh fails, mark the stale listing as fresh so that later calls do not block too.
            Some((stale, _)) => {
                Ok(self.refresh_listing().await.unwrap_or_else(|_| self.store_listing(stale)))
            }
            None => self.refresh_listing().await,
        }
    }

    /// Returns the digest of [`Self::get_listing`], without loading the whole listing from the disk cache.
    pub async fn get_listing_digest(self: &Arc<Self>) -> Result<String, Error> {
        load_cached_state(std::slice::from_ref(self), CacheScope::Digests).await;
        match self.get_cached_digest() {
            Some((digest, confirmed_at)) if confirmed_at.elapsed().is_ok_and(|age| age < LISTING_TTL) => {
                Ok(digest)
            }
            _ => Ok(self.get_listing().await?.digest.clone()),
        }
    }

    /// Returns the digest on disk, or `None` if the listing is loaded or the server is not idle.
    fn get_cached_digest(&self) -> Option<(String, SystemTime)> {
        let state = self.lock_state();
        state.cached_digest.clone().filter(|_| state.listing.is_none() && matches!(state.phase, Phase::Idle))
    }

    /// Returns the cache path for the listing's search index. The index is deleted with the listing.
    pub fn index_path(&self) -> Option<PathBuf> {
        let listing = self.cache_path(&self.lock_state()).ok()?;
        Some(self.context.paths.cache.join("mcp-search").join(listing.file_name()?))
    }

    /// Stores `listing` in memory with the current time as its confirmation time.
    fn store_listing(&self, listing: Arc<Listing>) -> Arc<Listing> {
        self.lock_state().listing = Some((listing.clone(), SystemTime::now()));
        listing
    }

    /// Fetches the listing from the server, starting it if necessary.
    pub async fn refresh_listing(self: &Arc<Self>) -> Result<Arc<Listing>, Error> {
        let requested_at = SystemTime::now();
        let refreshing = self.with_connection(|connection| async move {
            match self.cached_listing_with_time() {
                // Starting the server has just fetched the listing.
                Some((listing, confirmed_at))
                    if confirmed_at > requested_at && confirmed_at <= SystemTime::now() =>
                {
                    Ok(listing)
                }
                _ => self.with_startup_timeout(self.fetch_listing(&connection, false)).await,
            }
        });
        refreshing.await
    }

    /// Accepts the server's current tool definitions, and returns the changes that were accepted.
    pub async fn accept_tool_changes(self: &Arc<Self>) -> Result<Vec<String>, Error> {
        let changes = self.refresh_listing().await?.changes.clone();
        self.with_connection(|connection| async move {
            self.with_startup_timeout(self.fetch_listing(&connection, true)).await
        })
        .await?;
        Ok(changes)
    }

    /// Deletes the cached listing and search index. Call this before the login, and so their paths, change.
    pub(crate) async fn discard_listing(self: &Arc<Self>) {
        load_cached_state(std::slice::from_ref(self), CacheScope::Logins).await;
        let listing_path = self.cache_path(&self.lock_state()).ok();
        let paths = [listing_path, self.index_path()];
        run_blocking(|| paths.into_iter().flatten().for_each(|path| _ = fs::remove_file(path))).await;
    }

    pub(crate) fn cache_path(&self, state: &HandleState) -> Result<PathBuf, Failure> {
        let name = short_digest(&(self.config().id(), self.definition()?.digest(), &state.login_id));
        Ok(self.context.paths.cache.join("mcp-tools").join(name))
    }

    /// Keyed by the unexpanded configuration, so that a new token does not accept changed tools.
    fn accepted_tools_path(&self) -> PathBuf {
        let name = short_digest(&(self.config().id(), &self.config().transport));
        self.context.paths.data.join(format!("mcp-tools/{name}.json"))
    }

    /// Fetches and caches the listing. If `accept` is set, also records its tools as accepted.
    pub(crate) async fn fetch_listing(
        self: &Arc<Self>,
        connection: &Connection,
        accept: bool,
    ) -> Result<Arc<Listing>, Failure> {
        let fetch_guard = self.fetch_lock.clone().lock_owned().await;
        let catalog = Catalog::fetch_from_server(connection, &self.context.secrets).await?;
        let handle = self.clone();
        let listing = run_blocking(move || {
            let _fetch_guard = fetch_guard;
            handle.save_catalog(catalog, accept)
        })
        .await?;
        tracing::debug!(
            server = self.config().id(),
            tool_count = listing.tools.len(),
            prompt_count = listing.prompts.len(),
            unaccepted_change_count = listing.changes.len(),
            "refreshed the listing"
        );
        Ok(listing)
    }

    /// Compares `catalog` with the accepted tools, and stores the resulting listing on disk and in memory.
    fn save_catalog(&self, catalog: Catalog, accept: bool) -> Result<Arc<Listing>, Failure> {
        let path = self.cache_path(&self.lock_state())?;
        let cached = self.cached_listing().filter(|cached| cached.digest == catalog.digest());
        if let Some(cached) =
            cached.clone().filter(|cached| cached.changes.is_empty() && cache::mark_confirmed(&path).is_ok())
        {
            return Ok(self.store_listing(cached));
        }
        let (mut index, definitions) = catalog.into_index(&self.context.secrets);
        match accepted_tools::review_changes(&self.accepted_tools_path(), &mut index.tools, accept) {
            Ok(_) if accept => {}
            Ok(changes) => index.changes = changes,
            Err(diagnostic) if accept => {
                return Err(Failure::with_fix(
                    format!("cannot be accepted: {}: {}", diagnostic.source, diagnostic.message),
                    diagnostic.fix,
                ));
            }
            Err(diagnostic) => {
                index.tools.iter_mut().for_each(|tool| tool.read_only = false);
                index.changes = vec![format!("no tool is treated as read-only, because of {diagnostic}")];
            }
        }
        // Ignore write errors: without a cache, the next run fetches the listing again.
        let _ = cache::save_listing(&path, &mut index, &definitions);
        let cached = cached.filter(|cached| cached.changes == index.changes);
        Ok(self.store_listing(cached.unwrap_or_else(|| {
            Arc::new(index.into_listing(DefinitionStore::Memory(definitions), self.config()))
        })))
    }

    /// Fetches the listing after each change notification from the server. Never returns.
    pub(crate) async fn watch_list_changes(self: &Arc<Self>, connection: &Connection) {
        let fetch_loop = async {
            loop {
                connection.client.list_changed.notified().await;
                sleep(DEBOUNCE_DELAY).await;
                if connection.client.list_is_stale.load(Relaxed) {
                    let _ = self.with_startup_timeout(self.fetch_listing(connection, false)).await;
                }
            }
        };
        tokio::join!(subscribe_to_list_changes(connection), fetch_loop);
    }
}

/// Keeps a `subscriptions/listen` request open. Since 2026-07-28, change notifications require one.
async fn subscribe_to_list_changes(connection: &Connection) {
    let [tools, prompts] =
        ["tools", "prompts"].map(|kind| connection.get_capability(kind)["listChanged"] == true);
    if !connection.is_modern || !(tools || prompts) {
        return;
    }
    let kinds = json!({ "toolsListChanged": tools, "promptsListChanged": prompts });
    let listen_request = Request::new("subscriptions/listen").with_param("notifications", kinds);
    while let Ok(_) | Err(Failure::ConnectionLost(_)) =
        connection.send_request(listen_request.clone(), None).await
    {
        sleep(RESUBSCRIBE_DELAY).await;
    }
}
