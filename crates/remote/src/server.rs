//! Starting and stopping the HTTP server.

use std::{net::SocketAddr, sync::Arc};

use tenon_client::{ClientKind, SessionClient};
use tenon_config::{ListenConfig, Paths};
use tenon_platform::blocking::run_blocking;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    access::{AccessControl, PairingOptions},
    devices::{Device, DeviceStore},
    error::RemoteError,
    listener::{accept_connections, bind_listener},
    page_url::{PageUrl, list_local_addresses},
    routes::build_router,
    state::ServerState,
    tls::TlsIdentity,
};

/// A running remote control server. Dropping it stops the server.
pub struct RemoteServer {
    state: Arc<ServerState>,
    address: SocketAddr,
    fingerprint: Option<String>,
    accept_task: JoinHandle<()>,
    shutdown_guard: DropGuard,
}

impl RemoteServer {
    /// Starts to serve the session of `client`. The server does not keep that session running.
    pub async fn start(
        client: &SessionClient,
        listen: &ListenConfig,
        paths: &Paths,
    ) -> Result<Self, RemoteError> {
        let (socket, address) = bind_listener(listen)
            .map_err(|source| RemoteError::Listen { address: listen.address, source })?;
        let (page_url, identity) = run_blocking({
            let (listen, paths) = (ListenConfig { address, ..listen.clone() }, paths.clone());
            move || -> Result<_, RemoteError> {
                let page_url = PageUrl::new(&listen, list_local_addresses)?;
                Ok((page_url, listen.needs_tls().then(|| TlsIdentity::load(&paths)).transpose()?))
            }
        })
        .await?;
        let (acceptor, fingerprint) =
            identity.map(|identity| (identity.acceptor, identity.fingerprint)).unzip();
        tracing::debug!(%address, uses_tls = acceptor.is_some(), "remote control server started");

        let shutdown = CancellationToken::new();
        let state = Arc::new(ServerState {
            local_client: client.connect(ClientKind::Local),
            project_name: paths.project.file_name().unwrap_or_default().to_string_lossy().into(),
            page_url,
            access: AccessControl::new(DeviceStore::new(paths)),
            shutdown: shutdown.clone(),
        });
        let router = build_router(state.clone());
        let accept_task = tokio::spawn(accept_connections(socket, acceptor, router, shutdown.clone()));
        Ok(Self { state, address, fingerprint, accept_task, shutdown_guard: shutdown.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns the SHA-256 fingerprint of the certificate, or `None` if the server does not use TLS.
    pub fn fingerprint(&self) -> Option<&str> {
        self.fingerprint.as_deref()
    }

    /// Returns a URL that pairs one device, and invalidates the previous one.
    pub fn create_pairing_link(&self, options: PairingOptions) -> String {
        // The code is in the URL fragment, so proxies cannot log it and link previews cannot consume it.
        format!("{}/#{}", self.state.page_url.origin(), self.state.access.create_pairing_code(options))
    }

    pub fn is_connected(&self, device: &Device) -> bool {
        self.state.access.is_connected(&device.id)
    }

    /// Disconnects revoked devices immediately, without waiting for the next periodic check.
    pub async fn disconnect_revoked(&self) {
        self.state.access.disconnect_revoked().await;
    }

    /// Stops the server, after a short grace period in which devices receive the remaining messages.
    pub async fn stop(self) {
        drop(self.shutdown_guard);
        let _ = self.accept_task.await;
        tracing::debug!(address = %self.address, "remote control server stopped");
    }
}
