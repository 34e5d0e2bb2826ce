//! The public error type, and the internal failure type that it is formatted from.

use std::time::Duration;

use reqwest::StatusCode;
use rmcp::{ErrorData, model::ErrorCode};
use tenon_protocol::RequestError;

use crate::wire::MAX_MESSAGE_BYTES;

/// An error from a server operation. Each `detail` contains the cause, a suggested fix and the last lines
/// of the server's stderr, with credentials redacted.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the call was cancelled")]
    Cancelled,
    #[error("server `{server_id}` {detail}\n  fix: run `tenon plugins login {server_id}`")]
    NeedsLogin { server_id: String, detail: String },
    /// The server could not be started or reached, or did not respond in time.
    #[error("server `{server_id}` {detail}")]
    Unavailable { server_id: String, detail: String },
    /// The server responded with an error, or with an invalid message.
    #[error("server `{server_id}` {detail}")]
    RequestFailed { server_id: String, detail: String },
    /// A tool call failed after the server may have executed it.
    #[error("{0}\nThe call may or may not have taken effect, and was not sent again.")]
    OutcomeUnknown(Box<Error>),
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        use tenon_protocol::ErrorCode::{Failed, ServerUnavailable};
        match error {
            Error::Cancelled => Self::from_interrupt(),
            Error::NeedsLogin { .. } | Error::Unavailable { .. } => Self::new(ServerUnavailable, error),
            Error::RequestFailed { .. } | Error::OutcomeUnknown(_) => Self::new(Failed, error),
        }
    }
}

/// An internal error, not yet redacted. Each message is displayed after the server's name.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// The request was not sent. `fix` tells the user how to resolve `cause`.
    #[error("{cause}\n  fix: {fix}")]
    Unavailable { cause: String, fix: String },
    /// The connection was lost, so the server may or may not have executed the request.
    #[error("{0}")]
    ConnectionLost(String),
    /// The server returned a JSON-RPC error.
    #[error("returned error {}: {}", .0.code.0, .0.message)]
    Rejected(ErrorData),
    #[error("returned HTTP {status}{}{detail}", if detail.is_empty() { "" } else { ": " })]
    Http { status: StatusCode, detail: String, error: Option<Box<ErrorData>> },
    /// The server no longer recognizes the session. It did not execute the request.
    #[error("reports that the session has expired")]
    SessionExpired,
    /// The server did not execute the request. If `scopes` is set, the user is logged in but the
    /// token lacks those scopes.
    #[error("needs a login{}", scopes.as_ref().map(|scopes| format!(" with additional scopes ({scopes})")).unwrap_or_default())]
    NeedsLogin { challenge: String, scopes: Option<String> },
    #[error("sent an invalid response: {0}")]
    InvalidResponse(String),
    #[error(
        "sent a message larger than the limit of {} MiB\n  fix: request less data per call",
        MAX_MESSAGE_BYTES >> 20
    )]
    MessageTooLarge,
    #[error("did not respond within {duration:?}\n  fix: if it needs more time, increase its `{setting}`")]
    Timeout { duration: Duration, setting: &'static str },
}

impl Failure {
    /// Creates a [`Self::Unavailable`].
    pub fn with_fix(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Unavailable { cause: cause.into(), fix: fix.into() }
    }

    /// Describes the failure for the debug log, without any text from the server or its configuration.
    pub fn describe_kind(&self) -> String {
        match self {
            Self::Unavailable { .. } => "unavailable".into(),
            Self::ConnectionLost(_) => "connection lost".into(),
            Self::Rejected(error) => format!("JSON-RPC error {}", error.code.0),
            Self::Http { status, .. } => format!("HTTP {}", status.as_u16()),
            Self::SessionExpired => "session expired".into(),
            Self::NeedsLogin { .. } => "needs login".into(),
            Self::InvalidResponse(_) => "invalid response".into(),
            Self::MessageTooLarge => "message too large".into(),
            Self::Timeout { .. } => "timeout".into(),
        }
    }

    /// Returns `true` if a handshake that failed this way might succeed with another protocol revision
    /// or transport.
    pub fn may_be_protocol_mismatch(&self) -> bool {
        match self {
            Self::Http { status, .. } => !matches!(status.as_u16(), 401 | 403 | 429 | 502..),
            failure => matches!(failure, Self::Rejected(_) | Self::InvalidResponse(_)),
        }
    }

    /// Returns `true` if this is how a 2026-07-28 server rejects a legacy handshake. Such an error gives
    /// no information about any other fault of the server.
    pub fn is_from_modern_server(&self) -> bool {
        let codes = [ErrorCode::HEADER_MISMATCH, ErrorCode::UNSUPPORTED_PROTOCOL_VERSION];
        matches!(self, Self::Rejected(error) if codes.contains(&error.code))
    }

    /// Returns `true` if the server may have executed the request despite this failure.
    pub fn is_outcome_unknown(&self) -> bool {
        match self {
            Self::Http { status, .. } => !status.is_client_error(),
            failure => matches!(failure, Self::ConnectionLost(_) | Self::Timeout { .. }),
        }
    }

    /// Converts failures that imply "not executed" to [`Self::ConnectionLost`], for a request that the
    /// server may already have started and that therefore must not be retried.
    pub fn into_non_retryable(self) -> Self {
        match self {
            Self::SessionExpired | Self::NeedsLogin { .. } | Self::Unavailable { .. } => {
                Self::ConnectionLost(self.to_string())
            }
            failure => failure,
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::InvalidResponse(error.to_string())
    }
}
