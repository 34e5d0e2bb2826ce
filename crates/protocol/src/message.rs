//! The stream that a session sends to each client.

use serde::{Deserialize, Serialize};

use crate::{Event, RequestId, RequestResult};

/// Events and responses share one ordered stream, so a response follows the events that its request caused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SessionMessage {
    /// Shared by all clients.
    Event { event: Event },
    /// Received only by the client that sent `request`.
    Response { request: RequestId, result: RequestResult },
}
