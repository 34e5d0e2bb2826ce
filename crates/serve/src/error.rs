//! The errors that stop the server.

use std::{io, net::SocketAddr};

use rmcp::service::ServerInitializeError;
use tenon_protocol::Diagnostic;
use tokio::task::JoinError;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("{0}")]
    TokenFile(Diagnostic),
    #[error(
        "the token in {origin} is not a valid HTTP header value; use ASCII letters, digits and punctuation"
    )]
    InvalidToken { origin: String },
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error(transparent)]
    Handshake(Box<ServerInitializeError>),
    #[error(transparent)]
    Task(#[from] JoinError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
