//! The Streamable HTTP transport: each message is a POST, and the response is JSON or an event stream.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;
use reqwest::{Method, Response, StatusCode};
use rmcp::model::{ClientNotification, ErrorCode, RequestId};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    ClientTransport, CloseReason, IncomingQueue, MessageSender,
    endpoint::{HttpEndpoint, HttpRequest},
    events::EventReader,
    lines::Frame,
};
use crate::{
    error::Failure,
    http_response::{is_event_stream, read_body},
    lock_mutex,
    log::ServerLog,
    on_drop::OnDrop,
    request_headers,
    wire::{IncomingMessage, MAX_MESSAGE_BYTES, OutgoingMessage, Request},
};

/// Delay before resuming a stream, unless the server specifies one.
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(1);
/// Maximum number of consecutive attempts to resume a stream before the request fails.
const MAX_RESUME_ATTEMPTS: usize = 3;
/// How long to wait for the GET stream to open. Some servers send no headers until the first event.
const STREAM_OPEN_TIMEOUT: Duration = Duration::from_millis(200);
/// Timeout for the response to a probe, measured from the start of its event stream.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const SESSION_DELETE_TIMEOUT: Duration = Duration::from_millis(500);

struct HttpSender {
    endpoint: Arc<HttpEndpoint>,
    queue: IncomingQueue,
    /// The negotiated revision, if it is a legacy one that has sessions.
    legacy_revision: OnceLock<String>,
    session_id: Mutex<Option<String>>,
    in_flight: Mutex<HashMap<RequestId, CancellationToken>>,
    closed: CancellationToken,
    close_reason: CloseReason,
}

pub fn create_transport(endpoint: Arc<HttpEndpoint>, log: Arc<ServerLog>) -> ClientTransport {
    let (queue, incoming) = IncomingQueue::new(log);
    let sender = HttpSender {
        endpoint,
        queue,
        legacy_revision: OnceLock::new(),
        session_id: Mutex::default(),
        in_flight: Mutex::default(),
        closed: CancellationToken::new(),
        close_reason: CloseReason::new(),
    };
    ClientTransport { sender: Arc::new(sender), incoming }
}

impl MessageSender for HttpSender {
    fn send(self: Arc<Self>, message: OutgoingMessage) -> BoxFuture<'static, Result<(), Failure>> {
        let cancel_token = self.closed.child_token();
        if let OutgoingMessage::Request(request) = &message {
            lock_mutex(&self.in_flight).insert(request.id.clone(), cancel_token.clone());
        }
        Box::pin(async move {
            let sending = async {
                match &message {
                    OutgoingMessage::Request(request) => {
                        let _in_flight_guard =
                            OnDrop::new(|| _ = lock_mutex(&self.in_flight).remove(&request.id));
                        self.send_request(
                            self.endpoint.new_post_request(&message)?,
                            &request.request,
                            &request.id,
                        )
                        .await
                    }
                    OutgoingMessage::Notification(notification) => {
                        self.send_notification(
                            self.endpoint.new_post_request(&message)?,
                            &notification.notification,
                        )
                        .await
                    }
                    _ => self.send_in_session(self.endpoint.new_post_request(&message)?).await.map(drop),
                }
            };
            cancel_token
                .run_until_cancelled(sending)
                .await
                .unwrap_or_else(|| Err(Failure::ConnectionLost("was stopped".into())))
        })
    }

    fn set_revision(&self, revision: &str) {
        self.legacy_revision.get_or_init(|| revision.into());
    }

    fn close_reason(&self) -> &CloseReason {
        &self.close_reason
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let was_open = self.close_reason.set(Failure::ConnectionLost("was stopped".into())).is_ok();
            if was_open && lock_mutex(&self.session_id).is_some() {
                let delete_request = self.add_session_headers(self.endpoint.new_request(Method::DELETE));
                let _ =
                    timeout(SESSION_DELETE_TIMEOUT, self.endpoint.send_best_effort(&delete_request)).await;
            }
            self.closed.cancel();
        })
    }
}

impl HttpSender {
    fn add_session_headers(&self, mut http_request: HttpRequest) -> HttpRequest {
        self.legacy_revision
            .get()
            .inspect(|revision| http_request.set_header("mcp-protocol-version", revision));
        lock_mutex(&self.session_id)
            .as_ref()
            .inspect(|session| http_request.set_header("mcp-session-id", session));
        http_request
    }

    async fn send_in_session(&self, http_request: HttpRequest) -> Result<Response, Failure> {
        let http_request = self.add_session_headers(http_request);
        let failure = match self.endpoint.send(&http_request).await {
            Ok(response) => return Ok(response),
            Err(Failure::Http { status, detail, error })
                if http_request.headers.contains_key("mcp-session-id")
                    && error.as_ref().is_none_or(|error| error.code != ErrorCode::METHOD_NOT_FOUND)
                    && is_session_expired(status, &detail) =>
            {
                Failure::SessionExpired
            }
            Err(Failure::Http { status, error: Some(error), .. }) if matches!(status.as_u16(), 400 | 404) => {
                return Err(Failure::Rejected(*error));
            }
            Err(failure @ Failure::NeedsLogin { scopes: None, .. }) => failure,
            Err(failure) => return Err(failure),
        };
        let _ = self.close_reason.set(failure.clone());
        Err(failure)
    }

    async fn send_notification(
        self: &Arc<Self>,
        http_request: HttpRequest,
        notification: &ClientNotification,
    ) -> Result<(), Failure> {
        if let ClientNotification::CancelledNotification(cancelled) = notification {
            let id = cancelled.params.request_id.as_ref();
            id.and_then(|id| lock_mutex(&self.in_flight).remove(id)).inspect(|request| request.cancel());
            // Without sessions, closing the request's stream cancels it, so no notification is needed.
            return if self.legacy_revision.get().is_some() {
                self.send_in_session(http_request).await.map(drop)
            } else {
                Ok(())
            };
        }
        // The only other notification is `notifications/initialized`, which completes the handshake.
        self.send_in_session(http_request).await?;
        let (attempted_sender, attempted_receiver) = oneshot::channel();
        tokio::spawn(
            self.closed
                .clone()
                .run_until_cancelled_owned(self.clone().forward_server_stream(attempted_sender)),
        );
        let _ = timeout(STREAM_OPEN_TIMEOUT, attempted_receiver).await;
        Ok(())
    }

    async fn send_request(
        &self,
        mut http_request: HttpRequest,
        request: &Request,
        id: &RequestId,
    ) -> Result<(), Failure> {
        request_headers::get_headers(request)
            .for_each(|(name, value)| http_request.set_header(&name, &value));
        let response = self.send_in_session(http_request).await?;
        if request.method == "initialize" {
            let session = response.headers().get("mcp-session-id").and_then(|id| id.to_str().ok());
            *lock_mutex(&self.session_id) = session.map(Into::into);
        }
        let is_probe = request.is_probe;
        if is_event_stream(&response) {
            let response_future = timeout(
                if is_probe { PROBE_TIMEOUT } else { Duration::MAX },
                self.wait_for_response(EventReader::new(response), id),
            );
            return response_future
                .await
                .unwrap_or_else(|_| Err(Failure::InvalidResponse("it is empty".into())));
        }
        // After status 202, the response can only arrive on the GET stream.
        let is_deferred = response.status() == StatusCode::ACCEPTED && !is_probe;
        if self.forward_messages(Frame::Complete(read_body(response, MAX_MESSAGE_BYTES).await?), id).await?
            || is_deferred
        {
            return Ok(());
        }
        Err(Failure::InvalidResponse("it is not an MCP message".into()))
    }

    /// Forwards the messages in `frame`. Returns `true` if one of them is the response to the request `id`.
    async fn forward_messages(&self, frame: Frame, id: &RequestId) -> Result<bool, Failure> {
        let Frame::Complete(bytes) = frame else { return Err(Failure::MessageTooLarge) };
        let mut has_response = false;
        for mut message in self.queue.decode(bytes) {
            let response_id = match &mut message {
                IncomingMessage::Response(response) => Some(&response.id),
                // An error without an ID must belong to this HTTP request.
                IncomingMessage::Error(error) => Some(&*error.id.get_or_insert_with(|| id.clone())),
                _ => None,
            };
            // Compare as strings, because some servers convert a numeric ID to a string.
            has_response |= response_id.is_some_and(|response_id| response_id.to_string() == id.to_string());
            self.queue.push_message(message).await;
        }
        Ok(has_response)
    }

    async fn wait_for_response(&self, mut events: EventReader, id: &RequestId) -> Result<(), Failure> {
        loop {
            while let Some(event) = events.next_event().await {
                if event.name == "endpoint" {
                    return Err(Failure::InvalidResponse("it uses SSE, not Streamable HTTP".into()));
                }
                if self.forward_messages(event.data, id).await? {
                    // Read the response to its end, so that the HTTP connection can be reused.
                    let _ = timeout(DEFAULT_RETRY_DELAY, events.next_event()).await;
                    return Ok(());
                }
            }
            if self.legacy_revision.get().is_none()
                || events.last_id.is_none()
                || !self.resume_stream(&mut events).await
            {
                return Err(Failure::ConnectionLost("dropped the connection before it responded".into()));
            }
        }
    }

    /// Reconnects `events` after its last event. Returns `false` if the stream cannot be resumed.
    async fn resume_stream(&self, events: &mut EventReader) -> bool {
        for attempt in 1..=MAX_RESUME_ATTEMPTS {
            sleep(events.retry_delay.unwrap_or(DEFAULT_RETRY_DELAY).max(Duration::from_millis(20))).await;
            tracing::debug!(server = self.queue.log.server_id(), attempt, "resuming the event stream");
            match self.open_stream(events.last_id.as_deref()).await {
                Ok(response) => {
                    events.resume_from(response);
                    return true;
                }
                Err(Failure::Http { status, .. }) if status.is_client_error() => break,
                Err(Failure::NeedsLogin { .. } | Failure::InvalidResponse(_)) => break,
                Err(_) => {}
            }
        }
        false
    }

    async fn open_stream(&self, last_event_id: Option<&str>) -> Result<Response, Failure> {
        let mut http_request = self.add_session_headers(self.endpoint.new_request(Method::GET));
        last_event_id.inspect(|id| http_request.set_header("last-event-id", id));
        Some(self.endpoint.send(&http_request).await?)
            .filter(is_event_stream)
            .ok_or(Failure::InvalidResponse("not a stream".into()))
    }

    /// Forwards server-initiated messages from the GET stream until it cannot be resumed. `attempted_sender`
    /// is dropped after the first attempt to open the stream.
    async fn forward_server_stream(self: Arc<Self>, attempted_sender: oneshot::Sender<()>) {
        let opened = self.open_stream(None).await;
        drop(attempted_sender);
        let Ok(mut events) = opened.map(EventReader::new) else { return };
        loop {
            while let Some(event) = events.next_event().await {
                self.queue.push_frame(event.data).await;
            }
            if !self.resume_stream(&mut events).await {
                return;
            }
        }
    }
}

/// Returns `true` if the response indicates an expired session. The specification requires status 404,
/// but servers based on the TypeScript SDK's example return 400.
fn is_session_expired(status: StatusCode, detail: &str) -> bool {
    let mentions_session =
        || regex::regex!(r"(?i)(valid|unknown|missing) session|session (id|not found)").is_match(detail);
    status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && mentions_session())
}
