//! View models that a session sends to front ends, so that they do not depend on its internals.

use serde::{Deserialize, Serialize};

use crate::{Mode, ServerStatus};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionStatus {
    /// `PROVIDER/MODEL`, or empty if no model is selected.
    pub model: String,
    pub mode: Mode,
    /// The modes that the user can switch between, in order.
    pub modes: Vec<Mode>,
    pub context_tokens: u64,
    pub context_window: u64,
    /// The MCP servers that failed or need login.
    pub unhealthy_servers: Vec<ServerStatus>,
}

/// An entry of the `/` menu.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MenuItem {
    /// The command name, without the leading slash.
    pub name: String,
    pub description: String,
    /// The argument hint displayed after the name, such as `[NAME]`.
    pub hint: String,
}

/// A browsable list. A panel with the same title as the open panel replaces it in place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    pub title: String,
    pub rows: Vec<PanelRow>,
    /// If `true`, selecting a row runs its first action and closes the panel instead of opening the row.
    pub picker: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PanelRow {
    pub label: String,
    pub summary: String,
    pub style: RowStyle,
    /// Plain text, shown when the row is opened. Lines that start with `+` or `-` are rendered as diff lines.
    pub details: String,
    pub actions: Vec<RowAction>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowStyle {
    #[default]
    Plain,
    Success,
    Muted,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowAction {
    pub label: String,
    /// The text to submit.
    pub command: String,
}
