//! The interface through which a script calls tools.

use std::fmt;

use futures::future::BoxFuture;
use oxc::syntax::identifier::is_identifier_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// Executes a script's tool calls. A script has no other access to the outside world.
pub trait Host: Sync {
    /// `arguments` is an object. An error is thrown in the script.
    /// Once `cancel` fires, the future should return promptly.
    fn call_tool(
        &self,
        target: CallTarget,
        arguments: Value,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<Value, ToolCallError>>;
}

/// A failed tool call, which the script receives as a JavaScript `Error` with this message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ToolCallError {
    pub message: String,
}

impl ToolCallError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

/// The tool that a script calls. `Display` formats it as the property path written in the script.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CallTarget {
    /// The one to three property names after `tools`.
    Tool(Vec<String>),
    /// The property name after `builtin`.
    Builtin(String),
}

impl fmt::Display for CallTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (root, path) = match self {
            Self::Tool(path) => ("tools", path.as_slice()),
            Self::Builtin(name) => ("builtin", std::slice::from_ref(name)),
        };
        f.write_str(root)?;
        path.iter().try_for_each(|name| {
            if is_identifier_name(name) {
                write!(f, ".{name}")
            } else {
                write!(f, "[{}]", Value::from(&**name))
            }
        })
    }
}
