//! The `task` tool, which delegates work to a subagent.

use tenon_tools::TaskArguments;

use super::{ToolContext, ToolError, ToolResult, action::Tool};

impl Tool for TaskArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let session = cx.call_context.session.as_ref().ok_or(ToolError::NoSession)?;
        let agent = self.agent.filter(|name| !name.is_empty());
        session
            .run_subagent(self.prompt, agent, cx.call_context.for_subagent(&cx.call_id))
            .await
            .map(ToolResult::from_text)
            .map_err(ToolError::Subagent)
    }
}
