//! The result of a tool call, before redaction and truncation.

use serde_json::Value;
use tenon_protocol::ToolOutput;

use super::ToolError;

/// A tool's result.
pub struct ToolResult {
    pub output: ToolOutput,
    /// The value returned to a script instead of the output's text.
    pub script_value: Option<Value>,
}

impl ToolResult {
    pub(super) fn from_text(text: impl Into<String>) -> Self {
        ToolOutput::from_text(text).into()
    }

    pub fn from_error(text: String) -> Self {
        ToolOutput::from_error(text).into()
    }

    /// Creates a result that has a value for a script and no output for the model.
    pub(super) fn from_script_value(value: impl Into<Value>) -> Self {
        Self { output: ToolOutput::default(), script_value: Some(value.into()) }
    }
}

impl From<ToolOutput> for ToolResult {
    fn from(output: ToolOutput) -> Self {
        Self { output, script_value: None }
    }
}

impl From<ToolError> for ToolResult {
    fn from(error: ToolError) -> Self {
        let Some(advice) = error.format_advice() else { return Self::from_error(error.to_string()) };
        let output = ToolOutput::from_error(format!("{error} {advice}"));
        ToolOutput { user_text: Some(error.to_string()), ..output }.into()
    }
}
