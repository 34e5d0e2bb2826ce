//! The results and errors of requests.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Diagnostic, Panel, QuestionAnswer, ServerStatus, ToolDisplay, Usage};

pub type RequestResult = Result<Response, RequestError>;

/// The result of a request that succeeded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Response {
    /// There is nothing to show beyond the events that the request caused.
    Done,
    Turn(TurnResult),
    /// Output to show to the user who sent the request, in order.
    Output {
        blocks: Vec<OutputBlock>,
    },
    Undone {
        /// Plain text that lists the restored and the skipped files.
        report: String,
        /// The prompt that started the undone turn, for the client to put back into its editor.
        prompt: String,
    },
    Answer {
        answer: QuestionAnswer,
    },
    ServerStatuses {
        servers: Vec<ServerStatus>,
    },
}

/// The result of a turn that started, whether or not it succeeded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnResult {
    /// The text of the model's last reply.
    pub answer: String,
    /// The tokens used since this process opened the conversation.
    pub usage: Usage,
    /// Why the turn did not succeed. [`crate::Event::TurnEnded`] has already told every client the outcome.
    pub error: Option<RequestError>,
}

/// One part of a request's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum OutputBlock {
    Markdown {
        markdown: String,
    },
    /// Text to show without any formatting or wrapping, such as a URL or a QR code.
    Verbatim {
        text: String,
    },
    Warning {
        text: String,
    },
    /// A diff or a todo list.
    Display {
        display: ToolDisplay,
    },
    Panel {
        panel: Panel,
    },
}

impl OutputBlock {
    pub fn from_markdown(markdown: impl Into<String>) -> Self {
        Self::Markdown { markdown: markdown.into() }
    }
}

impl From<OutputBlock> for Response {
    fn from(block: OutputBlock) -> Self {
        Self::Output { blocks: vec![block] }
    }
}

impl FromIterator<OutputBlock> for Response {
    fn from_iter<T: IntoIterator<Item = OutputBlock>>(blocks: T) -> Self {
        Self::Output { blocks: blocks.into_iter().collect() }
    }
}

/// Why a request failed. Clients branch on `code` and show `message`; they never parse `message`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestError {
    pub code: ErrorCode,
    /// The cause and, where one is known, the fix. Contains no credential.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request has wrong arguments, or does not apply in the session's current state.
    InvalidRequest,
    /// No built-in or user-defined slash command has that name.
    UnknownCommand,
    /// The named session, server, rule or device does not exist.
    NotFound,
    /// The turn, approval or question that the request names has already ended.
    Stale,
    /// A remote device sent a request for which [`crate::Request::is_local_only`] is true.
    Forbidden,
    /// No model is set, its provider is unknown, or its API key is missing.
    ModelNotConfigured,
    /// The model's provider returned an error or could not be reached.
    ModelFailed,
    /// The project has changed since the user trusted it.
    TrustRequired,
    /// The permission check refused a tool call that the request needed.
    PermissionDenied,
    /// An MCP server could not be started or reached.
    ServerUnavailable,
    /// A file could not be read, parsed or written.
    FileError,
    Interrupted,
    /// The session ended before it handled the request.
    SessionClosed,
    /// Any other failure.
    Failed,
}

impl RequestError {
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn from_interrupt() -> Self {
        Self::new(ErrorCode::Interrupted, "interrupted")
    }

    pub fn session_closed() -> Self {
        Self::new(ErrorCode::SessionClosed, "the session has ended")
    }
}

impl From<Diagnostic> for RequestError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorCode::FileError, diagnostic)
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RequestError {}
