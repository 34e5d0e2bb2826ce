//! A front end's connection to a session. Front ends depend on this crate, and on nothing behind it.
//!
//! A [`SessionClient`] sends requests and reads one ordered stream of events and responses. The session
//! appends to a log and never waits for a client, so each client reads at its own pace.

mod connection;
mod message_log;
mod service;

pub use connection::{
    EventPublisher, IncomingRequest, RequestReceiver, Responder, SessionClient, create_connection,
};
pub use message_log::{ClientKind, Retention};
pub use service::{OpenedSession, SavedSession, SessionService, SessionTarget};
