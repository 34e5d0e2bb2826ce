//! The errors of expanding a command, a skill, an MCP prompt or a resource mention.

use tenon_plugins::AmbiguousName;
use tenon_protocol::{Diagnostic, ErrorCode, RequestError, SourceLocation};
use tenon_workspace::PluginDisabledError;

#[derive(Debug, thiserror::Error)]
pub enum ExpansionError {
    #[error("/{name} comes from {location}, and this project is not trusted; run `tenon trust`")]
    Untrusted { name: String, location: SourceLocation },
    /// Several commands or skills have the same short name.
    #[error(transparent)]
    Ambiguous(AmbiguousName),
    #[error(transparent)]
    PluginDisabled(#[from] PluginDisabledError),
    #[error("{0}")]
    InvalidTemplate(Diagnostic),
    /// A call in the template of the entry `name` was refused or interrupted.
    #[error("{name} stopped at a {tool} call in {location}. {output}")]
    CallStopped {
        name: String,
        tool: &'static str,
        location: SourceLocation,
        output: String,
        is_refused: bool,
    },
    #[error("cannot attach @{mention}: {output}")]
    ResourceUnavailable { mention: String, output: String, is_refused: bool },
    #[error(transparent)]
    Server(#[from] tenon_mcp::Error),
    #[error("server `{server}` has no prompt `{name}`; it has {}", if available.is_empty() { "none".into() } else { available.join(", ") })]
    UnknownPrompt { server: String, name: String, available: Vec<String> },
    #[error("usage: /{server}:{usage}")]
    InvalidArguments { server: String, usage: String },
    #[error("the prompt /{server}:{name} is empty")]
    EmptyPrompt { server: String, name: String },
}

impl From<ExpansionError> for RequestError {
    fn from(error: ExpansionError) -> Self {
        use ExpansionError::*;
        let code = match &error {
            Untrusted { .. } => ErrorCode::UnknownCommand,
            Ambiguous(_) | PluginDisabled(_) | InvalidArguments { .. } => ErrorCode::InvalidRequest,
            InvalidTemplate(_) => ErrorCode::FileError,
            CallStopped { is_refused: true, .. } | ResourceUnavailable { is_refused: true, .. } => {
                ErrorCode::PermissionDenied
            }
            CallStopped { is_refused: false, .. } => ErrorCode::Interrupted,
            Server(_) => ErrorCode::ServerUnavailable,
            UnknownPrompt { .. } => ErrorCode::UnknownCommand,
            ResourceUnavailable { is_refused: false, .. } | EmptyPrompt { .. } => ErrorCode::Failed,
        };
        Self::new(code, error)
    }
}
