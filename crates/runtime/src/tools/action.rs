//! The interfaces that tools implement.

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use tenon_policy::Effect;
use tenon_protocol::ToolDisplay;

use super::{ToolContext, ToolError, ToolResult, error::ArgumentError};

/// The behavior of a built-in tool, implemented on its argument struct from `tenon_tools`.
pub(super) trait Tool: DeserializeOwned + Send + Sync + 'static {
    /// Checks the constraints that the argument types do not express.
    fn validate(&self) -> Result<(), ArgumentError> {
        Ok(())
    }

    /// Returns the change that the call would make, for display in an approval request.
    fn preview_change(&self, _cx: &ToolContext) -> impl Future<Output = Option<ToolDisplay>> + Send {
        async { None }
    }

    fn run(self, cx: ToolContext) -> impl Future<Output = Result<ToolResult, ToolError>> + Send;
}

/// A call of a built-in or MCP tool with validated arguments, ready to run.
pub trait ToolAction: Send + Sync {
    /// See [`Tool::preview_change`].
    fn preview_change<'a>(&'a self, _cx: &'a ToolContext) -> BoxFuture<'a, Option<ToolDisplay>> {
        Box::pin(async { None })
    }

    /// Runs the call. `effect` is the effect that passed the permission check.
    fn run(
        self: Box<Self>,
        effect: Effect,
        cx: ToolContext,
    ) -> BoxFuture<'static, Result<ToolResult, ToolError>>;
}

impl<T: Tool> ToolAction for T {
    fn preview_change<'a>(&'a self, cx: &'a ToolContext) -> BoxFuture<'a, Option<ToolDisplay>> {
        Box::pin(Tool::preview_change(self, cx))
    }

    fn run(self: Box<Self>, _: Effect, cx: ToolContext) -> BoxFuture<'static, Result<ToolResult, ToolError>> {
        Box::pin(Tool::run(*self, cx))
    }
}
