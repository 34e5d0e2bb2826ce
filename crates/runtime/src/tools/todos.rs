//! The `todos` tool, which displays the model's plan.

use tenon_protocol::{Todo, TodoStatus, ToolDisplay, ToolOutput};
use tenon_tools::TodosArguments;

use super::{ToolContext, ToolError, ToolResult, action::Tool};

impl Tool for TodosArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let items: Vec<_> = self.items.into_iter().map(Todo::from).collect();
        let done_count = items.iter().filter(|item| item.status == TodoStatus::Done).count();
        let text = format!("{done_count} of {} done.", items.len());
        let detail = Some(ToolDisplay::Todos { items });
        if let Some(mut script) = cx.call_context.script_state() {
            script.todos.clone_from(&detail);
        }
        Ok(ToolOutput { detail, ..ToolOutput::from_text(text) }.into())
    }
}
