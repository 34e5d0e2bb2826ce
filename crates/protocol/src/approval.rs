//! Approval requests, the user's decisions, refusals and MCP elicitations.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolDisplay;

/// A tool call that is waiting for the user's approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// The call's id, as in [`crate::Event::CallStarted`].
    pub call_id: String,
    pub tool: String,
    /// The arguments that the tool will run with.
    pub input: Value,
    /// The reason that approval is required.
    pub reason: String,
    /// Allow rules that together match this call. Empty if no rule can allow it.
    pub rules: Vec<String>,
    /// Whether the call comes from a script, so that [`ApprovalDecision::ForScript`] is a valid choice.
    pub in_script: bool,
    /// The change that the call would make.
    pub preview: Option<ToolDisplay>,
}

/// The user's decision on an [`ApprovalRequest`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum ApprovalDecision {
    Once,
    /// Allow this tool until the current script ends.
    ForScript,
    /// Allow the call and save `rules` as allow rules.
    Always {
        rules: Vec<String>,
    },
    Deny {
        reason: String,
    },
    /// The session is non-interactive, so no user can decide.
    #[serde(rename = "unattended")]
    NonInteractive,
}

/// A tool call that the permission check refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub tool: String,
    pub input: Value,
    pub by: RefusedBy,
    pub reason: String,
    /// Allow rules that together would have allowed the call. Empty if no rule can allow it.
    pub rules: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusedBy {
    /// A deny rule or the permission mode.
    Policy,
    Hook,
    User,
    /// The call required approval in a non-interactive session.
    #[serde(rename = "unattended")]
    NonInteractive,
}

/// An MCP server's request for user input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum Elicitation {
    /// `schema` describes a flat object.
    Form {
        server: String,
        message: String,
        schema: Value,
    },
    Url {
        server: String,
        message: String,
        url: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum ElicitationAnswer {
    /// `content` is null for [`Elicitation::Url`].
    Accept {
        content: Value,
    },
    Decline,
    Cancel,
}
