//! Both ends of the in-process connection between a session and its clients.

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tenon_protocol::{Event, Request, RequestError, RequestId, RequestResult, SessionMessage};
use tokio::sync::{mpsc, watch};

use crate::message_log::{Audience, ClientId, ClientKind, MessageLog, Retention};

pub type RequestReceiver = mpsc::UnboundedReceiver<IncomingRequest>;

struct SharedState {
    log: Mutex<MessageLog>,
    /// Wakes the clients after each append. The value is true once the session has ended.
    has_ended: watch::Sender<bool>,
    last_request_id: AtomicU64,
    last_client_number: AtomicU64,
}

impl SharedState {
    fn lock_log(&self) -> MutexGuard<'_, MessageLog> {
        self.log.lock().expect("not poisoned")
    }

    fn append(&self, audience: Audience, message: SessionMessage) {
        self.lock_log().append(audience, message);
        self.has_ended.send_modify(|_| ());
    }
}

/// Returns a new session's first client, and the session's own ends of the connection. The receiver
/// closes when that client and all its clones have been dropped.
pub fn create_connection(retention: Retention) -> (SessionClient, EventPublisher, RequestReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let shared = Arc::new(SharedState {
        log: Mutex::new(MessageLog::new(retention)),
        has_ended: watch::Sender::new(false),
        last_request_id: AtomicU64::new(0),
        last_client_number: AtomicU64::new(0),
    });
    let client = SessionClient {
        id: ClientId { number: 0, kind: ClientKind::Local },
        shared: shared.clone(),
        requests: sender.downgrade(),
        _keep_alive: Some(sender),
        cursor: 0,
    };
    (client, EventPublisher(shared), receiver)
}

/// A front end's end of the connection. A clone is the same client with its own read position.
#[derive(Clone)]
pub struct SessionClient {
    id: ClientId,
    shared: Arc<SharedState>,
    requests: mpsc::WeakUnboundedSender<IncomingRequest>,
    /// Present in the first client only, so that other clients do not keep the session running.
    _keep_alive: Option<mpsc::UnboundedSender<IncomingRequest>>,
    /// The sequence number of the last message that was read.
    cursor: u64,
}

impl SessionClient {
    /// Connects a separate client, which receives its own responses and reads events from the start.
    pub fn connect(&self, kind: ClientKind) -> Self {
        let number = self.shared.last_client_number.fetch_add(1, Relaxed) + 1;
        Self { id: ClientId { number, kind }, _keep_alive: None, cursor: 0, ..self.clone() }
    }

    /// Sends `request`, whose response will appear in this client's stream. Never blocks.
    pub fn send(&self, request: Request) -> RequestId {
        let id = RequestId(self.shared.last_request_id.fetch_add(1, Relaxed) + 1);
        let responder = Responder { id, client: self.id, shared: Some(self.shared.clone()) };
        // If the session has ended, the responder is dropped here and responds with `SessionClosed`.
        if let Some(requests) = self.requests.upgrade() {
            let _ = requests.send(IncomingRequest { request, responder });
        }
        id
    }

    /// Waits for the response to `id`, and discards the messages before it.
    pub async fn wait_for_response(&mut self, id: RequestId) -> RequestResult {
        while let Some((_, message)) = self.recv().await {
            if let SessionMessage::Response { request, result } = &*message
                && *request == id
            {
                return result.clone();
            }
        }
        Err(RequestError::session_closed())
    }

    /// A clone that reads the messages after `sequence`. 0 is the start.
    pub fn clone_after(&self, sequence: u64) -> Self {
        Self { cursor: sequence, ..self.clone() }
    }

    /// The sequence number of the newest message.
    pub fn last_sequence(&self) -> u64 {
        self.shared.lock_log().last_sequence()
    }

    /// The next message and its sequence number, if one is ready. Sequence numbers increase, with gaps.
    pub fn try_recv(&mut self) -> Option<(u64, Arc<SessionMessage>)> {
        let mut log = self.shared.lock_log();
        let next = log.read_after(self.cursor, self.id);
        self.cursor = next.as_ref().map_or(self.cursor.max(log.last_sequence()), |(sequence, _)| *sequence);
        next
    }

    /// Waits for the next message. Returns `None` once the session has ended and every message has been
    /// read. Cancel safe.
    pub async fn recv(&mut self) -> Option<(u64, Arc<SessionMessage>)> {
        let mut changes = self.shared.has_ended.subscribe();
        loop {
            let has_ended = *changes.borrow_and_update();
            match self.try_recv() {
                None if !has_ended => changes.changed().await.ok()?,
                next => return next,
            }
        }
    }
}

/// The session's end for events. Publishing never waits for a client. Dropping it ends every client's stream.
pub struct EventPublisher(Arc<SharedState>);

impl EventPublisher {
    pub fn publish_event(&self, event: Event) {
        self.0.append(Audience::All, SessionMessage::Event { event });
    }

    /// Publishes an event that remote devices do not receive.
    pub fn publish_locally(&self, event: Event) {
        self.0.append(Audience::Local, SessionMessage::Event { event });
    }

    /// Ends every client's stream, once the client has read the remaining messages.
    pub fn close(&self) {
        self.0.has_ended.send_replace(true);
    }
}

impl Drop for EventPublisher {
    fn drop(&mut self) {
        self.close();
    }
}

pub struct IncomingRequest {
    pub request: Request,
    pub responder: Responder,
}

/// Sends the one response to a request. `send_response` consumes it, and dropping it responds with
/// `SessionClosed`, so a request can get neither two responses nor none.
pub struct Responder {
    id: RequestId,
    client: ClientId,
    /// `None` once the response has been sent.
    shared: Option<Arc<SharedState>>,
}

impl Responder {
    pub fn request_id(&self) -> RequestId {
        self.id
    }

    pub fn client_kind(&self) -> ClientKind {
        self.client.kind
    }

    pub fn send_response(mut self, result: RequestResult) {
        self.send_once(|| result);
    }

    fn send_once(&mut self, get_result: impl FnOnce() -> RequestResult) {
        if let Some(shared) = self.shared.take() {
            let response = SessionMessage::Response { request: self.id, result: get_result() };
            shared.append(Audience::Client(self.client), response);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.send_once(|| Err(RequestError::session_closed()));
    }
}
