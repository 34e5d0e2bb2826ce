//! Sends requests to the session, and tracks which of them are unanswered.

use std::collections::HashMap;

use tenon_client::SessionClient;
use tenon_protocol::{Event, Request, RequestId};

pub struct RequestTracker {
    client: SessionClient,
    /// The text of each `Submit` request that has no response yet.
    pending_submissions: HashMap<RequestId, String>,
    /// True from a `Busy` event until `Idle`, whichever client started the work.
    is_session_busy: bool,
    /// The greatest id among this client's submissions and the `Busy` events.
    latest_work_id: Option<RequestId>,
    /// The id that the last `Interrupt` named.
    interrupted_id: Option<RequestId>,
}

impl RequestTracker {
    pub fn new(client: SessionClient) -> Self {
        Self {
            client,
            pending_submissions: HashMap::new(),
            is_session_busy: false,
            latest_work_id: None,
            interrupted_id: None,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.is_session_busy || !self.pending_submissions.is_empty()
    }

    /// Returns `true` if work is in progress and all of it has been interrupted.
    pub fn is_stopping(&self) -> bool {
        self.is_busy() && self.interrupted_id == self.latest_work_id
    }

    pub fn send(&mut self, request: Request) {
        let submitted_text =
            if let Request::Submit { text, .. } = &request { Some(text.clone()) } else { None };
        let id = self.client.send(request);
        if let Some(text) = submitted_text {
            self.pending_submissions.insert(id, text);
            self.latest_work_id = Some(id);
        }
    }

    /// Interrupts the work that this client knows about. Work that starts later is not affected.
    pub fn send_interrupt(&mut self) {
        if let Some(request) = self.latest_work_id {
            tracing::debug!(request = request.0, "the user interrupted");
            self.interrupted_id = Some(request);
            self.client.send(Request::Interrupt { request });
        }
    }

    pub fn apply_event(&mut self, event: &Event) {
        match event {
            Event::Busy { request } => {
                self.is_session_busy = true;
                self.latest_work_id = self.latest_work_id.max(Some(*request));
            }
            Event::Idle => self.is_session_busy = false,
            _ => {}
        }
    }

    /// Marks `id` as answered. Returns its text if it was a `Submit` request.
    pub fn complete_request(&mut self, id: RequestId) -> Option<String> {
        self.pending_submissions.remove(&id)
    }
}
