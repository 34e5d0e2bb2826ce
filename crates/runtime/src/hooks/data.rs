//! What hooks receive and what they report.

use std::{path::Path, time::Duration};

use serde_json::Value;
use tenon_config::{Hook, HookEvent};
use tenon_protocol::Content;

use crate::tools::ToolResult;

/// The event data passed to hooks.
#[derive(Clone)]
pub struct HookInput<'a> {
    pub event: HookEvent,
    /// All names of the tool, canonical name first. Empty for events without a tool.
    pub tool_names: &'a [String],
    pub input: &'a Value,
    /// For `afterTool`: the output text, and whether the call failed.
    pub output: Option<(String, bool)>,
    /// The id of the tool call.
    pub call_id: &'a str,
    /// The path of the session log.
    pub transcript_path: Option<&'a Path>,
}

impl<'a> HookInput<'a> {
    pub fn new(event: HookEvent, input: &'a Value) -> Self {
        Self::for_tool(event, &[], input)
    }

    pub fn for_tool(event: HookEvent, names: &'a [String], input: &'a Value) -> Self {
        Self { event, tool_names: names, input, output: None, call_id: "", transcript_path: None }
    }

    pub(crate) fn with_result(self, result: &ToolResult) -> Self {
        let text = match &result.script_value {
            Some(value) if result.output.content.is_empty() => {
                value.as_str().map_or_else(|| value.to_string(), Into::into)
            }
            _ => Content::join_text(&result.output.content),
        };
        Self { output: Some((text, result.output.is_error)), ..self }
    }
}

/// The combined result of all hooks that ran for one event.
#[derive(Debug, Default)]
pub struct HookResponse {
    /// The reason from hooks that returned [`HookVerdict::Block`]. Depending on the event, it blocks the
    /// action, is feedback for the model, or continues the turn.
    pub block_reason: Option<String>,
    /// Additional context that the hooks printed for the model.
    pub context: Vec<String>,
    /// The reason that a hook requires the user's approval of the call.
    pub(crate) approval_reason: Option<String>,
    /// Whether a hook that guards the call could not run.
    pub(crate) has_skipped_guard: bool,
    /// Whether a hook approved the call.
    pub(crate) approved: bool,
    /// Replacement arguments for the call, and the hook that supplied them.
    pub(crate) rewritten_input: Option<(Value, Hook)>,
}

/// The result of running one hook.
#[derive(Default)]
pub struct HookReport {
    pub verdict: HookVerdict,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    /// Additional context for the model.
    pub(super) context: Option<String>,
    /// A message for the user.
    pub(super) message: Option<String>,
    /// Replacement arguments for the call.
    pub(super) updated_input: Option<Value>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum HookVerdict {
    #[default]
    Pass,
    Allow,
    Ask(String),
    /// A guard hook could not run, for the given reason.
    Skipped(String),
    Block(String),
    Warn(String),
}

impl HookVerdict {
    /// Returns the name of the variant, without the hook's own text.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Allow => "allow",
            Self::Ask(_) => "ask",
            Self::Skipped(_) => "skipped",
            Self::Block(_) => "block",
            Self::Warn(_) => "warn",
        }
    }
}
