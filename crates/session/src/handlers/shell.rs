//! `RunShell`: a `!command` that the user typed.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::json;
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Content, Elicitation, ElicitationAnswer, ErrorCode, Event, Mode,
    RequestError, RequestResult, Response,
};
use tenon_runtime::{CallContext, CallRequest, Frontend};
use tenon_tools::{SHELL, ShellArguments};
use tokio_util::sync::CancellationToken;

use crate::{conversation::lock_agent, frontend::SessionFrontend, state::SessionState};

/// Runs `command` outside the sandbox, and adds its output to the conversation. Deny rules and hooks apply.
pub async fn run_user_command(
    state: &SessionState,
    command: &str,
    cancel: &CancellationToken,
) -> RequestResult {
    if command.is_empty() {
        return Err(RequestError::new(ErrorCode::InvalidRequest, "type a command after the `!`"));
    }
    let mut context = CallContext::new(state.frontend.clone());
    context.cancel = cancel.clone();
    // A rule or hook that cannot be read might have refused the command, so the user is asked in that case.
    if state.workspace.config().extensions.unreadable_guards.is_empty() {
        context.frontend = Arc::new(AutoApprovingFrontend(state.frontend.clone()));
    }
    if let Ok(model) = state.get_model() {
        context.set_result_budget(model.context_window(), 1);
    }
    let mut arguments = json!({ "command": command });
    if state.runtime.permissions.mode() == Mode::Auto {
        arguments[ShellArguments::OUTSIDE_SANDBOX] = true.into();
    }
    let number = state.user_command_count.get() + 1;
    state.user_command_count.set(number);
    let call = CallRequest { id: format!("user-command-{number}"), tool: SHELL.name.into(), arguments };
    let output = Content::join_text(&state.runtime.call_tool(call, &context).await.output.content);
    if state.get_model().is_ok() {
        let note = format!("The user ran `{command}`, which gave:\n{output}");
        lock_agent(state, cancel).await?.append_note(note).await?;
    }
    Ok(Response::Done)
}

/// Approves a call without asking, because the user typed it.
struct AutoApprovingFrontend(Arc<SessionFrontend>);

impl Frontend for AutoApprovingFrontend {
    fn emit_event(&self, event: Event) {
        self.0.emit_event(event);
    }

    fn request_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(async { ApprovalDecision::Once })
    }

    fn request_manual_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        self.0.request_approval(approval)
    }

    fn request_elicitation(&self, elicitation: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        self.0.request_elicitation(elicitation)
    }
}
