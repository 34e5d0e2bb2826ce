//! What a session token grants: a client of the session.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tenon_client::SessionClient;
use tenon_protocol::{Request, RequestId};
use tokio_util::sync::CancellationToken;

/// How many idempotency keys are kept. A key is needed until its request's response has been read, which for
/// a prompt is at the end of its turn.
const MAX_RECENT_REQUESTS: usize = 1024;

/// One device's authorization for this session.
pub struct DeviceGrant {
    pub device_id: String,
    pub client: SessionClient,
    pub revoked: CancellationToken,
    /// Each open feed holds a clone, so the reference count shows whether the device is connected.
    pub connection_marker: Arc<()>,
    /// Request ids with their idempotency keys, newest first.
    recent_requests: Mutex<VecDeque<(RequestId, String)>>,
}

impl DeviceGrant {
    pub fn new(device_id: String, client: SessionClient) -> Self {
        Self {
            device_id,
            client,
            revoked: CancellationToken::new(),
            connection_marker: Arc::default(),
            recent_requests: Mutex::default(),
        }
    }

    pub fn is_connected(&self) -> bool {
        Arc::strong_count(&self.connection_marker) > 1
    }

    /// Sends `request` to the session, unless a request with the same `idempotency_key` was already sent.
    pub fn send_once(&self, idempotency_key: String, request: Request) {
        // The lock is held during the send, so a feed cannot read the response before its key is recorded.
        let mut recent_requests = self.recent_requests.lock().expect("not poisoned");
        if recent_requests.iter().any(|(_, key)| *key == idempotency_key) {
            return tracing::debug!(device = self.device_id, "duplicate request ignored");
        }
        let id = self.client.send(request);
        tracing::debug!(device = self.device_id, request = id.0, "device request forwarded");
        recent_requests.push_front((id, idempotency_key));
        recent_requests.truncate(MAX_RECENT_REQUESTS);
    }

    pub fn find_idempotency_key(&self, request: RequestId) -> Option<String> {
        let recent_requests = self.recent_requests.lock().expect("not poisoned");
        recent_requests.iter().find(|(id, _)| *id == request).map(|(_, key)| key.clone())
    }
}
