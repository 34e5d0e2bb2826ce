//! Questions that a session asks the user, other than approvals of tool calls.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Identifies a question or an approval within its session. Unlike a tool call's id, which a model may
/// repeat, it is never reused, so a late answer cannot apply to a later question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QuestionId(pub u64);

/// A question such as whether to trust the project, a prompt for an API key, or an MCP server's form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub title: String,
    /// Plain text that a client must show in full, without formatting.
    pub body: String,
    pub input: QuestionInput,
}

/// The kind of answer that a question expects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum QuestionInput {
    /// Expects [`QuestionAnswer::Chosen`].
    Choice { options: Vec<String> },
    /// Expects [`QuestionAnswer::Text`]. If `secret` is true, the text is never shown or saved in a history.
    Text { secret: bool },
    /// Expects [`QuestionAnswer::Form`]. `schema` is the JSON Schema of a flat object, as in MCP.
    Form { schema: Value },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum QuestionAnswer {
    Chosen { index: usize },
    Text { text: String },
    Form { values: Value },
    Dismissed,
}
