//! The status of MCP servers.

use serde::{Deserialize, Serialize};

/// The user-visible status of an MCP server. It never contains an expanded environment variable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub state: ServerState,
    /// The number of tools, or `None` until the tool list is known.
    pub tools: Option<usize>,
    /// The reason that the server is unavailable, followed by the tail of its stderr.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Notes on skipped or changed tools, and on output that could not be parsed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    /// Not started yet: servers start on first use.
    Idle,
    Starting,
    Running,
    NeedsLogin,
    Failed,
    Disabled,
}

impl ServerState {
    pub fn label(self) -> &'static str {
        match self {
            ServerState::Idle => "idle",
            ServerState::Starting => "starting",
            ServerState::Running => "running",
            ServerState::NeedsLogin => "needs login",
            ServerState::Failed => "failed",
            ServerState::Disabled => "disabled",
        }
    }
}
