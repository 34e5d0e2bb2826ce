//! The lifecycle of one server: idle, starting, running or failed.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, Weak},
    time::{Duration, Instant, SystemTime},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tenon_config::{Server, Transport};
use tenon_protocol::{ServerState, ServerStatus, escape_control_chars, truncate_chars};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Listing,
    connection::Connection,
    context::PoolContext,
    definition::{ServerDefinition, short_digest},
    error::Failure,
    lock_mutex,
    log::ServerLog,
    oauth::TokenStore,
};

/// How long shutdown waits for a token refresh in progress. Losing the new tokens would log the user out.
const TOKEN_REFRESH_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The servers of a pool, in configuration order.
pub type ServerList = Mutex<Vec<Arc<ServerHandle>>>;

/// A configured server. It owns the cached listing and the connection, and starts the server on demand.
pub struct ServerHandle {
    config: Server,
    pub(crate) context: Arc<PoolContext>,
    pool_servers: Weak<ServerList>,
    definition: OnceLock<Result<ServerDefinition, Failure>>,
    log: OnceLock<Arc<ServerLog>>,
    state: Mutex<HandleState>,
    /// Serializes listing fetches, so that an older listing cannot overwrite a newer one.
    pub(crate) fetch_lock: Arc<tokio::sync::Mutex<()>>,
    shutdown_token: CancellationToken,
}

#[derive(Default)]
pub struct HandleState {
    pub phase: Phase,
    /// The listing and the time the server last confirmed it.
    pub listing: Option<(Arc<Listing>, SystemTime)>,
    /// The digest and confirmation time of a listing on disk that has not been loaded.
    pub cached_digest: Option<(String, SystemTime)>,
    /// The ID of the login that the other fields belong to.
    pub login_id: Option<String>,
    /// The error and time of the last failed start. It is retained while the next start is in progress.
    pub start_failure: Option<(Error, Instant)>,
    /// The server's latest response that requires a login or additional scopes.
    auth_failure: Option<Failure>,
    /// The connection that served the latest call.
    last_call_connection: Option<Weak<Connection>>,
}

type StartFuture = Shared<BoxFuture<'static, Result<Arc<Connection>, Error>>>;

#[derive(Default, Clone)]
pub enum Phase {
    #[default]
    Idle,
    Starting(StartFuture),
    Running(Arc<Connection>),
    Failed,
}

impl ServerHandle {
    pub(crate) fn new(
        config: Server,
        context: Arc<PoolContext>,
        pool_servers: Weak<ServerList>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            context,
            pool_servers,
            definition: OnceLock::new(),
            log: OnceLock::new(),
            state: Mutex::default(),
            fetch_lock: Arc::default(),
            shutdown_token: CancellationToken::new(),
        })
    }

    pub fn config(&self) -> &Server {
        &self.config
    }

    /// Returns the server's status from memory. See [`Self::load_cached_state`].
    pub fn status(&self) -> ServerStatus {
        let listing = self.cached_listing();
        let (state, error) = self.state_and_error();
        let mut notes = Vec::new();
        if let Some(listing) = &listing {
            notes.extend(
                listing
                    .notes
                    .iter()
                    .chain(&listing.changes)
                    .map(|note| escape_control_chars(note).into_owned()),
            );
            if !listing.changes.is_empty() {
                notes.push(format!("to accept these changes, run `tenon mcp accept {}`", self.config.id()));
            }
        }
        if let Some(log) = self.log.get().filter(|log| !log.skipped_notes().is_empty()) {
            notes
                .extend(log.skipped_notes().into_iter().chain(log.stderr_tail().filter(|_| error.is_none())));
        }
        let (tools, error) =
            (listing.map(|listing| listing.tools.len()), error.map(|error| error.to_string()));
        ServerStatus { name: self.config.id(), state, tools, error, notes }
    }

    /// Returns the `state` field of [`Self::status`], which does not depend on the cached listing.
    pub fn current_state(&self) -> ServerState {
        self.state_and_error().0
    }

    fn state_and_error(&self) -> (ServerState, Option<Error>) {
        let (phase, auth_failure, failure) = {
            let state = self.lock_state();
            (state.phase.clone(), state.auth_failure.clone(), state.start_failure.clone())
        };
        let failed_state = |failure| (ServerState::Failed, Some(self.format_failure(failure)));
        match (phase, self.definition(), auth_failure) {
            _ if !self.config.enabled => (ServerState::Disabled, None),
            (_, Err(failure), _) => failed_state(failure),
            (Phase::Starting(_), ..) => (ServerState::Starting, None),
            (_, _, Some(auth_failure)) => (ServerState::NeedsLogin, Some(self.format_failure(auth_failure))),
            (Phase::Idle, ..) => (ServerState::Idle, None),
            (Phase::Running(connection), ..) => {
                connection.close_reason().map_or((ServerState::Running, None), failed_state)
            }
            (Phase::Failed, ..) => (ServerState::Failed, failure.map(|(error, _)| error)),
        }
    }

    /// Returns the server's stderr output and log messages, from this run and earlier ones. Blocks.
    pub fn logs(&self) -> String {
        self.log().read()
    }

    /// Locks the state, first resetting it if the loaded login has changed since the last call.
    pub(crate) fn lock_state(&self) -> MutexGuard<'_, HandleState> {
        let login_id = self.token_store().and_then(|token_store| token_store.login_id());
        let mut state = lock_mutex(&self.state);
        if state.login_id != login_id {
            state.auth_failure.take_if(|_| login_id.is_some());
            (state.login_id, state.listing, state.cached_digest) = (login_id, None, None);
            state.start_failure = None;
            if matches!(state.phase, Phase::Failed) {
                state.phase = Phase::Idle;
            }
        }
        state
    }

    pub(crate) fn definition(&self) -> Result<&ServerDefinition, Failure> {
        if !self.config.enabled {
            let fix = format!("remove `\"enabled\": false` at {}", self.config.source);
            return Err(Failure::with_fix("is disabled", fix));
        }
        self.definition
            .get_or_init(|| ServerDefinition::new(&self.config, &self.context))
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Registers the credentials in the server's configuration for redaction.
    pub(crate) fn register_secrets(&self) {
        let _ = self.definition();
    }

    pub(crate) fn get_pool_servers(&self) -> Vec<Arc<Self>> {
        self.pool_servers.upgrade().map(|servers| lock_mutex(&servers).clone()).unwrap_or_default()
    }

    pub(crate) fn token_store(&self) -> Option<&Arc<TokenStore>> {
        // A local server has no login, so its definition need not be resolved.
        let Transport::Remote(_) = self.config.transport else { return None };
        self.definition().ok()?.endpoint()?.token_store.as_ref()
    }

    /// Returns the `WWW-Authenticate` header of the server's latest response that required a login.
    pub(crate) fn auth_challenge(&self) -> Option<String> {
        match &self.lock_state().auth_failure {
            Some(Failure::NeedsLogin { challenge, .. }) => Some(challenge.clone()),
            _ => None,
        }
    }

    pub(crate) fn log(&self) -> &Arc<ServerLog> {
        self.log.get_or_init(|| {
            let name = short_digest(&(self.config.id(), self.config.source.file.to_string_lossy()));
            let path = self.context.paths.cache.join(format!("mcp-logs/{name}.log"));
            Arc::new(ServerLog::new(self.config.id(), path, self.context.secrets.clone()))
        })
    }

    /// Runs `operation` on the current connection, starting the server if necessary. If the session has
    /// expired, the server did not execute the request, so `operation` is retried once in a new session.
    pub(crate) async fn with_connection<T, OperationFuture>(
        self: &Arc<Self>,
        operation: impl Fn(Arc<Connection>) -> OperationFuture,
    ) -> Result<T, Error>
    where
        OperationFuture: Future<Output = Result<T, Failure>>,
    {
        let result = match operation(self.connect().await?).await {
            Err(Failure::SessionExpired) => {
                tracing::debug!(server = self.config.id(), "reconnecting, because the session has expired");
                operation(self.connect().await?).await
            }
            result => result,
        };
        self.record_result(result)
    }

    /// Records whether `result` requires a login, and converts its failure to a public error.
    fn record_result<T>(&self, result: Result<T, Failure>) -> Result<T, Error> {
        self.lock_state().auth_failure =
            result.as_ref().err().filter(|failure| matches!(failure, Failure::NeedsLogin { .. })).cloned();
        result.map_err(|failure| self.format_failure(failure))
    }

    async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>, Error> {
        let start_future = {
            let mut state = self.lock_state();
            match &state.phase {
                Phase::Running(connection) if connection.close_reason().is_none() => {
                    return Ok(connection.clone());
                }
                _ => self.spawn_start(&mut state),
            }
        };
        start_future.await
    }

    /// Starts the server in a separate task, so that the start continues for other callers if this one is
    /// cancelled. If a start is already in progress, returns that one.
    pub(crate) fn spawn_start(self: &Arc<Self>, state: &mut HandleState) -> StartFuture {
        if let Phase::Starting(start_future) = &state.phase {
            return start_future.clone();
        }
        let task = tokio::spawn(self.clone().start());
        let start_future = task.map(|joined| joined.unwrap_or(Err(Error::Cancelled))).boxed().shared();
        state.phase = Phase::Starting(start_future.clone());
        start_future
    }

    async fn start(self: Arc<Self>) -> Result<Arc<Connection>, Error> {
        let (server, started_at) = (self.config.id(), Instant::now());
        tracing::debug!(server, "starting the server");
        let connect_future = async {
            let connection = self.open_connection().await?;
            tracing::debug!(
                server,
                is_modern = connection.is_modern,
                is_streamable_http = connection.is_http,
                duration = ?started_at.elapsed(),
                "handshake finished"
            );
            self.fetch_listing(&connection, false).await?;
            Ok(Arc::new(connection))
        };
        let result = self.shutdown_token.run_until_cancelled(self.with_startup_timeout(connect_future)).await;
        let result = result.unwrap_or_else(|| Err(Failure::ConnectionLost("was stopped".into())));
        if let Err(failure) = &result {
            tracing::warn!(server, failure = failure.describe_kind(), duration = ?started_at.elapsed(), "start failed");
        }
        let result = self.record_result(result);
        self.lock_state().start_failure = result.as_ref().err().map(|error| (error.clone(), Instant::now()));
        self.lock_state().phase = match &result {
            Ok(connection) => {
                tokio::spawn(self.clone().supervise_connection(connection.clone()));
                Phase::Running(connection.clone())
            }
            Err(error) => {
                self.log().write("tenon", &error.to_string());
                Phase::Failed
            }
        };
        if result.is_err() {
            self.log().flush().await;
        }
        result
    }

    pub(crate) async fn with_startup_timeout<T>(
        &self,
        operation: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let duration = self.config.startup_timeout;
        let timeout_failure = Failure::Timeout { duration, setting: "startup_timeout_sec" };
        tokio::time::timeout(duration, operation).await.unwrap_or(Err(timeout_failure))
    }

    /// Watches for listing changes, and stops the server after its idle timeout. A connection that has ended
    /// is not closed here: requests in flight still use it, and it closes when the last reference is dropped.
    async fn supervise_connection(self: Arc<Self>, connection: Arc<Connection>) {
        let idle_timeout = self.config.idle_timeout;
        tokio::select! {
            biased;
            () = connection.wait_until_closed() => {
                let reason = connection.close_reason().map(|failure| failure.describe_kind());
                tracing::debug!(server = self.config.id(), reason, "connection closed");
            }
            () = self.watch_list_changes(&connection) => {}
            () = connection.client.wait_until_idle(idle_timeout.unwrap_or_default()), if idle_timeout.is_some() => {
                tracing::debug!(server = self.config.id(), "stopping the idle server");
                self.lock_state().phase = Phase::Idle;
                connection.close().await;
            }
        }
    }

    /// Records `connection` as the one that holds server-side state, unless one is already recorded.
    pub(crate) fn record_call(&self, connection: &Arc<Connection>) {
        lock_mutex(&self.state).last_call_connection.get_or_insert_with(|| Arc::downgrade(connection));
    }

    /// Returns `true` if earlier calls used a different connection, and records `connection` as the current
    /// one, so that each change is reported once.
    pub(crate) fn has_lost_state(&self, connection: &Arc<Connection>) -> bool {
        let current = Arc::downgrade(connection);
        lock_mutex(&self.state)
            .last_call_connection
            .replace(current.clone())
            .is_some_and(|previous| !previous.ptr_eq(&current))
    }

    /// Shuts the server down permanently. Returns a future that completes when it has stopped, or `None`
    /// if it is idle.
    pub(crate) fn begin_shutdown(self: &Arc<Self>) -> Option<impl Future<Output = ()> + use<>> {
        self.shutdown_token.cancel();
        let (handle, phase) = (self.clone(), std::mem::take(&mut lock_mutex(&self.state).phase));
        (!matches!(phase, Phase::Idle)).then_some(async move {
            tracing::debug!(server = handle.config.id(), "shutting the server down");
            if let Phase::Running(connection) = phase {
                connection.close().await;
            }
            if let Some(token_store) = handle.token_store() {
                let _ =
                    tokio::time::timeout(TOKEN_REFRESH_GRACE_PERIOD, token_store.wait_for_refresh()).await;
            }
            handle.log().flush().await;
        })
    }

    /// Converts `failure` to a public error: adds the server's name and a hint, and redacts credentials.
    pub(crate) fn format_failure(&self, failure: Failure) -> Error {
        let server_id = self.config.id();
        let text = self.context.secrets.redact_text(failure.to_string());
        let mut detail = escape_control_chars(&truncate_chars(&text, 2000)).into_owned();
        match failure {
            Failure::NeedsLogin { .. } => Error::NeedsLogin { server_id, detail },
            Failure::Unavailable { .. } | Failure::SessionExpired => Error::Unavailable { server_id, detail },
            Failure::ConnectionLost(_) | Failure::Timeout { .. } => {
                detail.extend(self.log().stderr_tail().map(|tail| format!("\n  {tail}")));
                Error::Unavailable { server_id, detail }
            }
            Failure::Http { status, .. } => {
                if status.is_client_error() {
                    detail += &format!("\n  fix: check its `url` and `headers` at {}", self.config.source);
                }
                Error::Unavailable { server_id, detail }
            }
            Failure::Rejected(_) | Failure::InvalidResponse(_) | Failure::MessageTooLarge => {
                Error::RequestFailed { server_id, detail }
            }
        }
    }
}
