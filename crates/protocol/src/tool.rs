//! Tool declarations, calls and results.

use std::{borrow::Cow, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A content block of a message or tool result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    Text {
        text: String,
    },
    Image {
        media_type: String,
        /// The Base64-encoded image bytes.
        data: String,
    },
}

impl Content {
    pub fn from_text(text: impl Into<String>) -> Self {
        Content::Text { text: text.into() }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Content::Text { text } => Some(text),
            Content::Image { .. } => None,
        }
    }

    /// Joins the text blocks of `content` with newlines. Images are skipped.
    pub fn join_text(content: &[Content]) -> String {
        content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }
}

/// A tool as it is declared to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The raw arguments from the model, which may be truncated or invalid JSON.
    pub arguments: String,
}

/// The output of a tool call: `content` is sent to the model, and `detail` and `user_text` are for the user.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub content: Vec<Content>,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<ToolDisplay>,
    /// Shown to the user instead of `content`, where that has instructions for the model. It is not stored
    /// in sessions or printed as JSON.
    #[serde(skip)]
    pub user_text: Option<String>,
}

impl ToolOutput {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self { content: vec![Content::from_text(text)], ..Self::default() }
    }

    pub fn from_error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::from_text(text) }
    }

    /// The content that a front end shows: `user_text` if there is one, otherwise what the model receives.
    pub fn user_content(&self) -> Cow<'_, [Content]> {
        match &self.user_text {
            Some(text) => vec![Content::from_text(text)].into(),
            None => Cow::Borrowed(&self.content),
        }
    }
}

/// Structured output of a tool call, which front ends render instead of plain text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToolDisplay {
    Diff { path: PathBuf, unified: String },
    Todos { items: Vec<Todo> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub text: String,
    #[serde(default)]
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    #[default]
    Pending,
    #[serde(alias = "in_progress")]
    Active,
    #[serde(alias = "completed")]
    Done,
}
