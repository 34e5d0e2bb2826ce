//! The pipeline of every tool call: argument validation, deny rules, `beforeTool` hooks, approval, execution
//! and `afterTool` hooks.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_config::{HookEvent, files::real_path};
use tenon_policy::{Decision, Effect, Verdict};
use tenon_protocol::{ApprovalDecision, ApprovalRequest, Content, Event, Refusal, RefusedBy, ToolOutput};
use tenon_script::ToolCallError;
use tenon_tools::unwrap_call_tool;
use tracing::debug;

use crate::{
    CallContext, Runtime,
    call_error::{CallError, format_refusal},
    hooks::{HookInput, HookResponse},
    long_results,
    redaction::find_placeholder_in_json,
    tools::{self, EditedFile, InvalidCallError, PreparedCall, ToolContext, ToolResult},
};

/// Limits a tool name in the log, because the model can send any text as a name.
const MAX_LOGGED_NAME_CHARS: usize = 128;

/// How long an interrupted call waits for the scan that its result needs.
const INTERRUPTED_SCAN_TIMEOUT: Duration = Duration::from_secs(1);

/// A request to run `tool` with `arguments`.
pub struct CallRequest {
    pub id: String,
    pub tool: String,
    pub arguments: Value,
}

/// The result of [`Runtime::call_tool`].
pub struct CallOutcome {
    /// Redacted, and truncated to the caller's `max_result_bytes`.
    pub output: ToolOutput,
    /// For a call from a script: the untruncated result, or the error message to throw.
    pub(crate) script_value: Option<Result<Value, ToolCallError>>,
    pub refused_by: Option<RefusedBy>,
}

impl Runtime {
    /// Runs a tool if it passes the permission check. Errors and refusals are reported in the outcome.
    pub fn call_tool<'a>(
        self: &'a Arc<Self>,
        call: CallRequest,
        call_context: &'a CallContext,
    ) -> BoxFuture<'a, CallOutcome> {
        // The future is boxed because a script's calls recurse into this function.
        Box::pin(async move {
            let CallRequest { id, tool, arguments } = call;
            let (display_tool, display_input) = unwrap_call_tool(&tool, &arguments);
            let started_at = Instant::now();
            call_context.cancel.run_until_cancelled(self.redactor.scan_for_arguments(display_input)).await;
            let logged_tool = || self.redactor.redact_and_truncate(display_tool, MAX_LOGGED_NAME_CHARS);
            debug!(
                call_id = id,
                parent_call_id = call_context.parent_call_id,
                tool = logged_tool(),
                "call started"
            );
            let input = self.redactor.redact_json(display_input, call_context.script.is_some());
            call_context.frontend.emit_event(Event::CallStarted {
                id: id.clone(),
                parent: call_context.parent_call_id.clone(),
                tool: display_tool.into(),
                input: input.clone(),
            });
            let display_tool = display_tool.to_owned();
            let cx = ToolContext::new(self.clone(), self.clone(), call_context.clone(), id.clone());
            let mut refused_by = None;
            let result = match check_and_run(&tool, arguments, cx).await {
                Ok(result) => result,
                Err(CallError::Refused { by, reason, rules }) => {
                    let refusal = Refusal {
                        tool: display_tool,
                        input,
                        by,
                        reason: self.scan_and_redact(reason).await,
                        rules,
                    };
                    let message = format_refusal(&refusal);
                    refused_by = Some(by);
                    call_context.frontend.emit_event(Event::CallRefused { id: id.clone(), refusal });
                    ToolResult::from_error(message)
                }
                Err(error) => ToolResult::from_error(error.to_string()),
            };
            let outcome = self.finalize_result(result, refused_by, call_context).await;
            debug!(
                call_id = id,
                is_error = outcome.output.is_error,
                ?refused_by,
                duration_ms = started_at.elapsed().as_millis(),
                "call finished"
            );
            call_context.frontend.emit_event(Event::CallFinished { id, output: outcome.output.clone() });
            outcome
        })
    }

    /// Returns the verdict that a call would get, without starting a server or running the tool.
    pub async fn check_permission(&self, tool: &str, arguments: Value) -> Result<Verdict, InvalidCallError> {
        let invocation = tools::inspect_call(self, tool, arguments)?;
        let mut verdict = invocation.evaluate_permission(&self.permissions).await;
        if verdict.decision != Decision::Allow && verdict.source.is_none() {
            verdict.reason = self.explain_unlisted_tool(&invocation).unwrap_or(verdict.reason);
        }
        Ok(verdict)
    }

    /// For an MCP tool that is in no cached tool list, explains why a real call may get a different verdict.
    fn explain_unlisted_tool(&self, invocation: &tools::ToolInvocation) -> Option<String> {
        let name = invocation.name();
        let (server, _) = self
            .workspace
            .catalog
            .guess_server_and_tool(name)
            .filter(|_| self.workspace.catalog.resolve_cached(name).is_none())?;
        let (state, command) = match server.cached_listing() {
            None => ("is not known yet", "tenon mcp list"),
            Some(_) => ("did not have this tool when last fetched", "tenon mcp list --refresh"),
        };
        Some(format!(
            "the tool list of server {} {state}, so `{name}` is treated as not read-only; \
             `{command}` fetches the list",
            server.config().id()
        ))
    }

    /// Returns a tool's names, canonical name first, and its input, as hooks would receive them.
    pub fn get_hook_names_and_input(
        &self,
        tool: &str,
        arguments: Value,
    ) -> Result<(Vec<String>, Value), InvalidCallError> {
        tools::inspect_call(self, tool, arguments)
            .map(|invocation| (invocation.names.clone(), invocation.input().clone()))
    }

    /// Returns `true` if a call is known to have no side effects, so that it can run concurrently with
    /// others. Blocks to analyze a shell command.
    pub fn is_parallel_safe(&self, tool: &str, arguments: &Value) -> bool {
        tools::inspect_call(self, tool, arguments.clone())
            .is_ok_and(|invocation| invocation.is_parallel_safe(&self.permissions))
    }

    async fn finalize_result(
        &self,
        result: ToolResult,
        refused_by: Option<RefusedBy>,
        call_context: &CallContext,
    ) -> CallOutcome {
        let scan_deadline = async {
            call_context.cancel.cancelled().await;
            tokio::time::sleep(INTERRUPTED_SCAN_TIMEOUT).await;
        };
        let ToolResult { mut output, script_value: value } = tokio::select! {
            biased;
            () = self.redactor.scan_for_result() => result,
            () = scan_deadline => ToolResult::from_error(
                "Interrupted by the user. Any result is withheld, because the scan for secrets had not finished.".into(),
            ),
        };
        let summarized_value = value.as_ref().filter(|_| output.content.is_empty());
        if let Some(value) = summarized_value {
            let summary = self.redactor.redact_json(value, true);
            output
                .content
                .push(Content::from_text(summary.as_str().map_or_else(|| summary.to_string(), Into::into)));
        }
        let value = call_context.script.as_ref().map(|_| match value {
            Some(value) => Ok(value),
            None if output.is_error => Err(ToolCallError::new(Content::join_text(&output.content))),
            None => Ok(Content::join_text(&output.content).into()),
        });
        self.redactor.redact_output(&mut output);
        output.user_text = output.user_text.map(|text| self.redact_secrets(text));
        long_results::truncate_output(&mut output, call_context, &self.paths).await;
        CallOutcome { output, script_value: value, refused_by }
    }
}

/// A call that no rule or hook blocks.
struct CheckedCall {
    prepared: PreparedCall,
    /// The call's path with symlinks resolved, at the time of evaluation.
    real_file_path: Option<PathBuf>,
    verdict: Verdict,
    hook_response: HookResponse,
}

/// Evaluates the rules and runs the `beforeTool` hooks. If a hook rewrites the arguments, the check restarts,
/// so that the rules and the other hooks see the arguments that will be used.
async fn check_rules_and_hooks(
    tool: &str,
    arguments: Value,
    cx: &ToolContext,
) -> Result<CheckedCall, CallError> {
    let ToolContext { runtime, call_context, .. } = cx;
    let (mut tool, mut arguments) = (tool.to_owned(), arguments);
    let (mut rewriting_hooks, mut previous_response) = (Vec::new(), HookResponse::default());
    loop {
        require_trust(runtime).await?;
        runtime.workspace.enforce_disabled_plugins(unwrap_call_tool(&tool, &arguments).0).await?;
        let prepared =
            call_context.cancel.run_until_cancelled(tools::prepare_call(runtime, &tool, arguments)).await;
        let prepared = prepared.ok_or(CallError::Interrupted)??;
        let invocation = &prepared.invocation;
        if call_context.agent.as_ref().is_some_and(|agent| !agent.can_use_tool(&invocation.names)) {
            return Err(CallError::UnavailableToSubagent { tool: invocation.name().into() });
        }
        if let Effect::Shell(command) = &invocation.effect
            && let Some(placeholder) = runtime.redactor.find_placeholder(command)
        {
            return Err(CallError::PlaceholderInCommand { placeholder });
        }
        if matches!(invocation.effect, Effect::Mcp(_) | Effect::Fetch(_))
            && let Some(placeholder) = find_placeholder_in_json(invocation.input())
        {
            return Err(CallError::PlaceholderInArguments { placeholder });
        }
        let real_file_path = invocation.file().map(real_path);
        let verdict = invocation.evaluate_permission(&runtime.permissions).await;
        debug!(
            call_id = cx.call_id,
            decision = %verdict.decision,
            reason = runtime.redact_secrets(verdict.reason.clone()),
            source = verdict.source.as_ref().map(|source| runtime.redact_secrets(source.to_string())),
            sandboxed = verdict.sandboxed,
            "policy verdict"
        );
        if verdict.decision == Decision::Deny {
            return Err(CallError::from_refusal(RefusedBy::Policy, verdict.reason));
        }
        let hook_input = HookInput {
            call_id: &cx.call_id,
            ..HookInput::for_tool(HookEvent::BeforeTool, &invocation.names, invocation.input())
        };
        let mut hook_response = runtime.hooks.run_except(&rewriting_hooks, &hook_input, call_context).await;
        if let Some(reason) = hook_response.block_reason {
            return Err(CallError::from_refusal(RefusedBy::Hook, reason));
        }
        hook_response.approval_reason = hook_response.approval_reason.or(previous_response.approval_reason);
        hook_response.has_skipped_guard |= previous_response.has_skipped_guard;
        hook_response.context.extend(previous_response.context);
        let Some((rewritten, rewriting_hook)) = hook_response.rewritten_input.take() else {
            hook_response.approved |= previous_response.approved;
            return Ok(CheckedCall { prepared, real_file_path, verdict, hook_response });
        };
        rewriting_hooks.push(rewriting_hook);
        (tool, arguments, previous_response) = (invocation.name().into(), rewritten, hook_response);
    }
}

async fn require_trust(runtime: &Runtime) -> Result<(), CallError> {
    let checked = runtime.workspace.check_pinned_files().await;
    checked.map_err(|change| CallError::from_refusal(RefusedBy::Policy, change.to_string()))
}

async fn check_and_run(tool: &str, arguments: Value, mut cx: ToolContext) -> Result<ToolResult, CallError> {
    for name in [tool, unwrap_call_tool(tool, &arguments).0] {
        cx.call_context.check_tool_access(name)?;
    }
    let cancel = cx.call_context.cancel.clone();
    let CheckedCall { prepared: PreparedCall { invocation, action }, real_file_path, verdict, hook_response } =
        check_rules_and_hooks(tool, arguments, &cx).await?;
    (cx.sandboxed, cx.required_approval) = (verdict.sandboxed, verdict.decision == Decision::Ask);
    // A hook can approve only a call that an allow rule could allow.
    let is_approved = hook_response.approved && !verdict.suggested_rules.is_empty();
    if hook_response.approval_reason.is_some() || (verdict.decision == Decision::Ask && !is_approved) {
        let approval_result = cancel
            .run_until_cancelled(obtain_approval(&invocation, action.as_ref(), &hook_response, &cx))
            .await;
        cx.sandboxed = approval_result.ok_or(CallError::Interrupted)??;
        require_trust(&cx.runtime).await?;
        cx.runtime.workspace.enforce_disabled_plugins(invocation.name()).await?;
    }
    if cancel.is_cancelled() {
        return Err(CallError::Interrupted);
    }
    if invocation.file().map(real_path) != real_file_path {
        return Err(CallError::SymlinkChanged);
    }

    // Running the action consumes the invocation. Clone the input, which may be large, only if a hook needs
    // it.
    let after_hook_input = cx
        .runtime
        .hooks
        .has_hooks_for(HookEvent::AfterTool, cx.call_context.agent.as_ref())
        .then(|| invocation.input().clone());
    let (names, is_edit) = (invocation.names.clone(), matches!(invocation.effect, Effect::Edit(_)));
    let mut result = action.run(invocation.effect, cx.clone()).await.unwrap_or_else(ToolResult::from);
    let mut notes = hook_response.context;
    if let Some(input) = after_hook_input {
        let hook_input =
            HookInput { call_id: &cx.call_id, ..HookInput::for_tool(HookEvent::AfterTool, &names, &input) }
                .with_result(&result);
        let edited = match real_file_path.filter(|_| is_edit && !result.output.is_error) {
            Some(path) => EditedFile::read(path).await,
            None => None,
        };
        let HookResponse { block_reason, context, .. } =
            cx.runtime.hooks.run(&hook_input, &cx.call_context).await;
        notes.extend(block_reason.into_iter().chain(context));
        if let Some(edited) = edited {
            edited.adopt_changes(&cx).await;
        }
    }
    notes.into_iter().for_each(|note| cx.add_note(&mut result, format!("Feedback from a hook: {note}")));
    Ok(result)
}

/// Obtains the user's approval, and returns whether the call must run in the sandbox. If `hook_response`
/// requires approval, no allow rule can skip it.
async fn obtain_approval(
    invocation: &tools::ToolInvocation,
    action: &dyn tools::ToolAction,
    hook_response: &HookResponse,
    cx: &ToolContext,
) -> Result<bool, CallError> {
    let ToolContext { runtime, call_context, .. } = cx;
    let _approval_guard = call_context.approval_lock.lock().await;
    // Evaluate again: a decision made while waiting for the lock may have saved a rule or changed the mode.
    let mut verdict = invocation.evaluate_permission(&runtime.permissions).await;
    if let Some(reason) = hook_response.approval_reason.clone().filter(|_| verdict.decision != Decision::Deny)
    {
        verdict = Verdict { decision: Decision::Ask, reason, suggested_rules: Vec::new(), ..verdict };
    }
    match verdict.decision {
        Decision::Allow => return Ok(verdict.sandboxed),
        Decision::Deny => return Err(CallError::from_refusal(RefusedBy::Policy, verdict.reason)),
        Decision::Ask => {}
    }
    let grant = (invocation.name().to_owned(), verdict.suggested_rules.is_empty());
    if call_context.script_state().is_some_and(|script| script.approved_tools.contains(&grant)) {
        return Ok(verdict.sandboxed);
    }
    let preview = action.preview_change(cx).await;
    // A hook may have rewritten the arguments or changed a `.env` file since the call started.
    runtime.redactor.scan_for_arguments(invocation.input()).await;
    let approval = ApprovalRequest {
        call_id: cx.call_id.clone(),
        tool: invocation.name().into(),
        input: runtime.redactor.redact_json(invocation.input(), false),
        reason: verdict.reason.clone(),
        rules: verdict.suggested_rules.clone(),
        in_script: call_context.script.is_some(),
        preview: preview.map(|detail| runtime.redactor.redact_display(detail)),
    };
    let payload = serde_json::json!({ "kind": "approval", "message": format!("{} needs your approval", approval.tool) });
    let hook_input = HookInput::new(HookEvent::Notification, &payload);
    let decision = match hook_response.has_skipped_guard {
        true => call_context.frontend.request_manual_approval(approval),
        false => call_context.frontend.request_approval(approval),
    };
    match futures::join!(decision, runtime.hooks.run(&hook_input, call_context)).0 {
        ApprovalDecision::Once => {}
        ApprovalDecision::ForScript => {
            if let Some(mut script) = call_context.script_state() {
                script.approved_tools.insert(grant);
            }
        }
        ApprovalDecision::Always { rules } => {
            for rule in rules {
                if let Err(error) = runtime.permissions.save_allow_rule(rule).await {
                    call_context.emit_warning(format!("the rule was not saved: {error}"));
                }
            }
        }
        ApprovalDecision::Deny { reason } => return Err(CallError::from_refusal(RefusedBy::User, reason)),
        ApprovalDecision::NonInteractive => {
            let Verdict { reason, suggested_rules: rules, .. } = verdict;
            return Err(CallError::Refused { by: RefusedBy::NonInteractive, reason, rules });
        }
    }
    Ok(verdict.sandboxed)
}
