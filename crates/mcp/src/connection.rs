//! One session with a server: the handshake that negotiates the protocol revision, then requests.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rmcp::{
    Peer, ServiceError,
    model::{CancelledNotification, CancelledNotificationParam, CustomNotification, ErrorCode, RequestId},
    service::{PeerRequestOptions, RunningService, serve_directly},
};
use serde_json::{Value, json};
use tokio::{sync::RwLock, time::timeout};

use crate::{
    client::{ActiveCall, Client, ClientService},
    error::Failure,
    on_drop::OnDrop,
    transport::{ClientTransport, MessageSender},
    wire::{INVALID_JSON_CODE, LenientRole, REVISION_KEY, RawResult, Request, TOO_LARGE_CODE},
};

/// The stateless protocol revision, in which each request carries its own metadata.
pub const MODERN_REVISION: &str = "2026-07-28";
/// The revisions that begin with `initialize`, newest first.
const LEGACY_REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// How long closing a connection waits for pending cancellations to be delivered.
const CANCEL_DELIVERY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Connection {
    service: RunningService<LenientRole, ClientService>,
    sender: Arc<dyn MessageSender>,
    /// Each cancellation holds a read lock until it has been delivered.
    cancellations: Arc<RwLock<()>>,
    pub client: Arc<Client>,
    pub is_modern: bool,
    pub is_http: bool,
    /// The server's response to `initialize` or `server/discover`.
    pub handshake_result: Value,
}

impl Connection {
    pub fn new(transport: ClientTransport, client: Arc<Client>) -> Self {
        let sender = transport.sender.clone();
        let service = serve_directly(ClientService(client.clone()), transport, None);
        Self {
            service,
            sender,
            cancellations: Arc::default(),
            client,
            is_modern: false,
            is_http: false,
            handshake_result: Value::Null,
        }
    }

    /// Performs the legacy `initialize` handshake.
    pub async fn initialize_session(&mut self) -> Result<(), Failure> {
        self.is_modern = false;
        let request = Request::new("initialize")
            .with_param("protocolVersion", LEGACY_REVISIONS[0])
            .with_param("capabilities", json!({ "elicitation": { "form": {}, "url": {} } }))
            .with_param("clientInfo", client_info());
        self.handshake_result = self.send_handshake(request).await?;
        let version = self.handshake_result["protocolVersion"].as_str().unwrap_or(LEGACY_REVISIONS[3]);
        if version > MODERN_REVISION {
            let cause = format!(
                "uses MCP {version}, but Tenon supports {} to {MODERN_REVISION}",
                LEGACY_REVISIONS[3]
            );
            return Err(Failure::with_fix(cause, "update Tenon, or use an older release of the server"));
        }
        self.is_modern = version == MODERN_REVISION;
        self.sender.set_revision(version);
        let initialized = CustomNotification::new("notifications/initialized", None);
        self.service.send_notification(initialized.into()).await.map_err(|error| self.convert_error(error))
    }

    /// Sends `tools/list`, which exists in every revision. Returns `true` for a legacy-format result.
    pub async fn probe_for_legacy(&mut self) -> Result<bool, Failure> {
        self.is_modern = true;
        Ok(self.send_handshake(Request::new_probe("tools/list")).await?["resultType"].is_null())
    }

    /// Performs the 2026-07-28 `server/discover` handshake.
    pub async fn discover_server(&mut self) -> Result<(), Failure> {
        self.is_modern = true;
        let includes_modern = |supported_versions: &Value| {
            supported_versions.as_array().is_some_and(|versions| versions.contains(&json!(MODERN_REVISION)))
        };
        let request = Request::new_probe("server/discover");
        self.handshake_result = match self.send_handshake(request.clone()).await {
            // During an upgrade, a server can reject a revision that it lists as supported. Retry once.
            Err(Failure::Rejected(error))
                if error.data.as_ref().is_some_and(|data| includes_modern(&data["supported"])) =>
            {
                self.send_handshake(request).await?
            }
            handshake_result => handshake_result?,
        };
        match &self.handshake_result["supportedVersions"] {
            supported_versions if includes_modern(supported_versions) => Ok(()),
            supported_versions => {
                Err(Failure::InvalidResponse(format!("it supports only the revisions {supported_versions}")))
            }
        }
    }

    /// Sends a handshake request. It is never cancelled, because the protocol forbids that.
    async fn send_handshake(&self, request: Request) -> Result<Value, Failure> {
        let (method, started_at) = (request.method.clone(), Instant::now());
        let response = self.service.send_request(self.add_metadata(request)).await;
        let response = self.finish_request(&method, started_at, response)?;
        Ok(serde_json::from_str(response.get())?)
    }

    /// Adds the `_meta` fields that 2026-07-28 requires on every request.
    fn add_metadata(&self, mut request: Request) -> Request {
        if self.is_modern {
            let capabilities = json!({
                "elicitation": { "form": {}, "url": {} },
                "extensions": { "io.modelcontextprotocol/tasks": {} },
            });
            let meta = &mut request.params.meta;
            meta.insert(REVISION_KEY.into(), MODERN_REVISION.into());
            meta.insert("io.modelcontextprotocol/clientInfo".into(), client_info());
            meta.insert("io.modelcontextprotocol/clientCapabilities".into(), capabilities);
        }
        request
    }

    /// Returns the server's declaration of the capability `name`, or null if it is not declared.
    pub fn get_capability(&self, name: &str) -> &Value {
        &self.handshake_result["capabilities"][name]
    }

    /// Returns `true` for 2026-07-28 over HTTP, which has no sessions and copies request fields to headers.
    pub fn is_modern_http(&self) -> bool {
        self.is_modern && self.is_http
    }

    /// Sends one request. Dropping the future sends a cancellation to the server.
    pub async fn send_request(
        &self,
        request: Request,
        active_call: Option<&ActiveCall>,
    ) -> Result<RawResult, Failure> {
        let (method, started_at) = (request.method.clone(), Instant::now());
        let sending = self
            .service
            .send_cancellable_request(self.add_metadata(request), PeerRequestOptions::no_options());
        let pending = sending.await.map_err(|error| self.convert_error(error))?;
        if let Some(active_call) = active_call {
            active_call.set_progress_token(pending.progress_token.clone());
        }
        let id = pending.id.clone();
        let cancel_guard = OnDrop::new(|| {
            tracing::debug!(server = self.client.server_id, %method, duration = ?started_at.elapsed(), "request cancelled");
            self.spawn_cancellation(send_cancellation(self.service.peer().clone(), id));
        });
        let response = pending.await_response().await;
        cancel_guard.skip_action();
        self.finish_request(&method, started_at, response)
    }

    /// Logs the outcome of a request, and converts its error.
    fn finish_request(
        &self,
        method: &str,
        started_at: Instant,
        response: Result<RawResult, ServiceError>,
    ) -> Result<RawResult, Failure> {
        let response = response.map_err(|error| self.convert_error(error));
        tracing::debug!(
            server = self.client.server_id,
            method,
            duration = ?started_at.elapsed(),
            failure = response.as_ref().err().map(Failure::describe_kind),
            "request finished"
        );
        response
    }

    /// Sends a cancellation request, such as `tasks/cancel`, without waiting for the response.
    pub fn send_cancel_request(&self, request: Request) {
        let (peer, request) = (self.service.peer().clone(), self.add_metadata(request));
        self.spawn_cancellation(async move { _ = peer.send_request(request).await });
    }

    /// Spawns `cancellation` if there is still a runtime, so it is safe to call from `Drop`.
    fn spawn_cancellation(&self, cancellation: impl Future<Output = ()> + Send + 'static) {
        let delivery_guard = self.cancellations.clone().try_read_owned();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                cancellation.await;
                drop(delivery_guard);
            });
        }
    }

    fn convert_error(&self, error: ServiceError) -> Failure {
        let failure = match error {
            ServiceError::McpError(error) if error.code == TOO_LARGE_CODE => Some(Failure::MessageTooLarge),
            ServiceError::McpError(error) if error.code == INVALID_JSON_CODE => {
                Some(Failure::InvalidResponse("it is not valid JSON".into()))
            }
            ServiceError::McpError(error) => Some(Failure::Rejected(error)),
            ServiceError::TransportSend(error) => error.error.downcast().ok().map(|failure| *failure),
            _ => self.close_reason().map(Failure::into_non_retryable),
        };
        failure.unwrap_or_else(|| Failure::ConnectionLost("closed the connection".into()))
    }

    /// Returns why the connection closed, or `None` while it is open.
    pub fn close_reason(&self) -> Option<Failure> {
        self.sender.close_reason().get().cloned()
    }

    /// Waits until the connection has closed.
    pub async fn wait_until_closed(&self) {
        self.sender.close_reason().wait().await;
    }

    pub async fn close(&self) {
        // Deliver pending cancellations first, because server-side work can outlive the connection.
        let _ = timeout(CANCEL_DELIVERY_TIMEOUT, self.cancellations.write()).await;
        self.sender.close().await;
        self.service.cancellation_token().cancel();
    }
}

/// Returns `true` if `failure` is the JSON-RPC error "method not found".
pub fn is_unknown_method(failure: &Failure) -> bool {
    matches!(failure, Failure::Rejected(error) if error.code == ErrorCode::METHOD_NOT_FOUND)
}

async fn send_cancellation(peer: Peer<LenientRole>, id: RequestId) {
    let params = CancelledNotificationParam::new(Some(id), None);
    let _ = peer.send_notification(CancelledNotification::new(params).into()).await;
}

fn client_info() -> Value {
    json!({ "name": "tenon", "version": env!("CARGO_PKG_VERSION") })
}
