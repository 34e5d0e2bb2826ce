//! Provider-neutral message types. Session logs store them as JSON, so serialized names must not change.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_protocol::{Content, ToolCall, ToolOutput, Usage};

/// One message of a conversation. Each call in a reply must have a `Tool` message before any other message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User { content: Vec<Content> },
    Assistant(Reply),
    Tool { call_id: String, name: String, output: ToolOutput },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `PROVIDER/MODEL`. The reasoning is sent back only to this model.
    pub model: String,
    pub parts: Vec<ReplyPart>,
    pub stop: StopReason,
    pub usage: Usage,
}

impl Reply {
    /// Returns the concatenated text parts, excluding reasoning.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            ReplyPart::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Returns the tool calls. Their IDs are non-empty and unique within the conversation.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            ReplyPart::Call(call) => Some(call),
            _ => None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ReplyPart {
    Text {
        text: String,
    },
    Reasoning {
        /// Empty if the provider does not expose its reasoning.
        text: String,
        /// Reasoning without a signature is never sent back.
        #[serde(rename = "seal", default, skip_serializing_if = "Option::is_none")]
        signature: Option<ReasoningSignature>,
    },
    Call(ToolCall),
}

/// The data that an API requires to accept its own reasoning in a later request. Each codec ignores the
/// variants of the other APIs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasoningSignature {
    /// Chat Completions: the name of the field that contained the reasoning text.
    ChatField(String),
    /// Chat Completions at OpenRouter: `reasoning_details`.
    ChatDetails(Vec<Value>),
    /// Responses: a complete reasoning item.
    ResponsesItem(Value),
    /// Responses: the `phase` of the preceding text.
    ResponsesPhase(String),
    /// Anthropic: the signature of a thinking block.
    AnthropicSignature(String),
    /// Anthropic: the data of a redacted block.
    AnthropicRedacted(String),
    /// Gemini: the thought signature of the part that follows.
    GeminiSignature(String),
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Done,
    /// The output token limit was reached, so the last call may be truncated.
    Length,
    /// The model or a content filter refused the request.
    Refused,
}
