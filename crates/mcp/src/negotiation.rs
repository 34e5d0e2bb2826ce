//! Opens a connection and detects the server's transport and protocol revision with minimal delay.

use std::{sync::Arc, time::Duration};

use tenon_config::{RemoteKind, Transport};
use tenon_platform::blocking::run_blocking;
use tokio::time::timeout;

use crate::{
    CacheScope, ServerHandle,
    client::Client,
    connection::Connection,
    definition::{EndpointDefinition, Target},
    error::Failure,
    load_cached_state,
    transport::{ClientTransport, endpoint::HttpEndpoint, http, sse, stdio},
};

/// How long a fallback to another revision or transport may delay the error of the first attempt.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(5);

impl ServerHandle {
    pub(crate) async fn open_connection(self: &Arc<Self>) -> Result<Connection, Failure> {
        // A server that inherits the environment can print any other server's credentials.
        let pool_servers = self.get_pool_servers();
        pool_servers.iter().for_each(|server| server.register_secrets());
        load_cached_state(&pool_servers, CacheScope::Logins).await;
        self.load_cached_state().await;
        self.log().clear_tail();
        match (&self.definition()?.target, &self.config().transport) {
            (Target::Program(program), Transport::Stdio(config)) => {
                if let Some(plugin) = &self.config().plugin {
                    let data_directory = self.context.paths.plugin_data(plugin);
                    // Create `cwd` if it is in the data directory, where a plugin cannot ship files.
                    let directory =
                        if program.cwd.starts_with(&data_directory) { &program.cwd } else { &data_directory };
                    let path = directory.clone();
                    run_blocking(move || tenon_config::files::create_private_dir(&path)).await.map_err(
                        |error| {
                            Failure::with_fix(
                                format!("cannot create {}: {error}", directory.display()),
                                "check its permissions",
                            )
                        },
                    )?;
                }
                let transport = stdio::spawn_server(
                    program,
                    &(self.context.get_withheld_variables)(),
                    self.log().clone(),
                )
                .map_err(|error| {
                    let advice = match config.command.as_str().contains(' ') {
                        true => "move its arguments to `args`",
                        false => "install it, or correct the server",
                    };
                    let fix = format!("{advice} at {}", self.config().source);
                    Failure::with_fix(format!("cannot run `{}`: {error}", config.command), fix)
                })?;
                handshake_legacy_first(self.create_connection(transport)).await
            }
            (Target::Endpoint(endpoint), Transport::Remote(config)) => {
                self.connect_remote(endpoint, config.kind).await
            }
            _ => unreachable!("a definition keeps the kind of its server"),
        }
    }

    async fn connect_remote(
        &self,
        endpoint: &EndpointDefinition,
        kind: Option<RemoteKind>,
    ) -> Result<Connection, Failure> {
        let http_endpoint = Arc::new(HttpEndpoint::new(endpoint)?);
        let open_sse = sse::open_transport(http_endpoint.clone(), self.log().clone());
        if kind == Some(RemoteKind::Sse) {
            return handshake_legacy_first(self.create_connection(open_sse.await?)).await;
        }
        let mut connection =
            self.create_connection(http::create_transport(http_endpoint.clone(), self.log().clone()));
        connection.is_http = true;
        let handshake_result = match self.cached_listing().map(|listing| listing.is_modern) {
            Some(true) => handshake_modern_first(connection).await,
            Some(false) => handshake_legacy_first(connection).await,
            None => handshake_unknown_revision(connection).await,
        };
        match handshake_result {
            Err(first_failure) if kind.is_none() && first_failure.may_be_protocol_mismatch() => {
                tracing::debug!(server = self.config().id(), "falling back to the SSE transport");
                match timeout(FALLBACK_TIMEOUT, open_sse).await {
                    Ok(Ok(transport)) => handshake_legacy_first(self.create_connection(transport)).await,
                    Ok(Err(failure)) if !failure.may_be_protocol_mismatch() => Err(failure),
                    _ => Err(first_failure),
                }
            }
            result => result,
        }
    }

    fn create_connection(&self, transport: ClientTransport) -> Connection {
        let client = Client::new(self.config().id(), self.log().clone(), self.context.secrets.clone());
        Connection::new(transport, Arc::new(client))
    }
}

/// Tries `initialize`, then `server/discover`. A legacy stdio server may ignore or crash on any other first
/// request, whereas a modern server must respond to `initialize`, at least with an error. This order
/// therefore never waits for a timeout.
async fn handshake_legacy_first(mut connection: Connection) -> Result<Connection, Failure> {
    match connection.initialize_session().await {
        Err(first_failure) if first_failure.may_be_protocol_mismatch() => {
            match timeout(FALLBACK_TIMEOUT, connection.discover_server()).await {
                Ok(Ok(())) => {}
                Ok(Err(failure)) if first_failure.is_from_modern_server() => return Err(failure),
                _ => return Err(first_failure),
            }
        }
        result => result?,
    }
    Ok(connection)
}

/// Handshakes with an HTTP server of unknown revision. A stateless legacy server accepts any request, and
/// some (those on Python SDK 1.9.0) crash on an unknown method, which affects all their clients. The first
/// request therefore uses a method that exists in every revision.
async fn handshake_unknown_revision(mut connection: Connection) -> Result<Connection, Failure> {
    match connection.probe_for_legacy().await {
        Ok(true) => handshake_legacy_first(connection).await,
        Err(failure @ (Failure::Unavailable { .. } | Failure::NeedsLogin { .. })) => Err(failure),
        _ => handshake_modern_first(connection).await,
    }
}

/// Tries `server/discover`, then `initialize`. A legacy HTTP server with sessions rejects the first at once.
async fn handshake_modern_first(mut connection: Connection) -> Result<Connection, Failure> {
    match connection.discover_server().await {
        Ok(()) => Ok(connection),
        Err(failure @ (Failure::Unavailable { .. } | Failure::NeedsLogin { .. })) => Err(failure),
        _ => handshake_legacy_first(connection).await,
    }
}
