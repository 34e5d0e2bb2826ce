//! The `run_script` tool, which runs TypeScript that calls other tools.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_protocol::{Content, ToolOutput};
use tenon_script::{CallTarget, Host, Limits, ToolCallError};
use tenon_tools::{BUILT_IN_TOOLS, RUN_SCRIPT, RunScriptArguments};
use tokio_util::sync::CancellationToken;

use super::{ToolContext, ToolError, ToolResult, action::Tool};
use crate::{CallContext, ReadTracker};

impl Tool for RunScriptArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let call_context = CallContext {
            parent_call_id: Some(cx.call_id.clone()),
            script: Some(Arc::default()),
            read_tracker: Arc::new(ReadTracker::with_parent(cx.call_context.read_tracker.clone())),
            ..cx.call_context.clone()
        };
        let host = ScriptHost { cx: &cx, call_context, call_count: AtomicUsize::new(0) };
        let mut limits = Limits::default();
        limits.time = cx.runtime.workspace.config().settings.script_timeout.unwrap_or(limits.time);
        let outcome = cx.runtime.script_engine.run(&self.code, &host, limits, &cx.call_context.cancel).await;
        let state = host
            .call_context
            .script_state()
            .map(|mut script| std::mem::take(&mut *script))
            .unwrap_or_default();
        let content =
            [outcome.format_report()].into_iter().chain(state.notes).map(Content::from_text).collect();
        Ok(ToolOutput { content, is_error: outcome.error.is_some(), detail: state.todos, user_text: None }
            .into())
    }
}

/// Routes a script's tool calls through the permission check.
struct ScriptHost<'a> {
    cx: &'a ToolContext,
    call_context: CallContext,
    call_count: AtomicUsize,
}

impl Host for ScriptHost<'_> {
    fn call_tool(
        &self,
        target: CallTarget,
        arguments: Value,
        cancel: CancellationToken,
    ) -> BoxFuture<'_, Result<Value, ToolCallError>> {
        Box::pin(async move {
            let tool = match target {
                CallTarget::Tool(path) => format!("mcp__{}", path.join("__").trim_start_matches("mcp__")),
                CallTarget::Builtin(name) => {
                    let names =
                        BUILT_IN_TOOLS.iter().map(|tool| tool.name).filter(|name| *name != RUN_SCRIPT.name);
                    let names: Vec<_> = names.collect();
                    if !names.contains(&name.as_str()) {
                        let available = if self.call_context.is_external_agent {
                            "none here".into()
                        } else {
                            names.join(", ")
                        };
                        return Err(ToolCallError::new(format!(
                            "There is no builtin.{name}. Available: {available}."
                        )));
                    }
                    name
                }
            };
            let id = format!("{}.{}", self.cx.call_id, self.call_count.fetch_add(1, Ordering::Relaxed) + 1);
            let call_context = CallContext { cancel, ..self.call_context.clone() };
            self.cx.dispatcher.clone().call_from_script(id, tool, arguments, call_context).await
        })
    }
}
