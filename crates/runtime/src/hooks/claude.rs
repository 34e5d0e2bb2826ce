//! The input payload and JSON output format of hooks written for Claude Code.

use serde_json::{Value, json};
use tenon_config::{ClaudeHook, Hook, HookEvent, Paths};
use tenon_plugins::claude::tools;
use tenon_protocol::{Mode, truncate_chars};

use super::{HookInput, HookReport, HookVerdict};

const MAX_CONTEXT_CHARS: usize = 10_000;

/// Returns the name under which `hook`'s matcher accepts `hook_input`, or `None` if it does not match.
pub fn find_matching_name<'a>(
    hook: &Hook,
    claude: &ClaudeHook,
    hook_input: &HookInput<'a>,
) -> Option<&'a str> {
    let field = |name: &str| hook_input.input[name].as_str().unwrap_or_default();
    let names = match hook_input.event {
        HookEvent::BeforeTool | HookEvent::AfterTool => tools::to_claude_names(hook_input.tool_names),
        HookEvent::SessionStart => vec![field("source")],
        HookEvent::BeforeCompact => vec![if field("trigger") == "manual" { "manual" } else { "auto" }],
        HookEvent::Notification if field("kind") == "approval" => vec!["permission_prompt"],
        HookEvent::Notification => vec!["idle_prompt"],
        HookEvent::SessionEnd | HookEvent::BeforePrompt | HookEvent::AfterTurn => vec!["other"],
    };
    let matches_outcome =
        hook_input.output.as_ref().is_none_or(|(_, failed)| *failed == claude.event.ends_with("Failure"));
    names.into_iter().find(|name| matches_outcome && hook.matches(name))
}

pub fn build_payload(
    hook: &Hook,
    claude: &ClaudeHook,
    hook_input: &HookInput,
    mode: Mode,
    paths: &Paths,
) -> Value {
    let (input, name) = (hook_input.input, find_matching_name(hook, claude, hook_input));
    let mode = match mode {
        Mode::Ask => "default",
        Mode::Edit => "acceptEdits",
        Mode::Full => "bypassPermissions",
        Mode::Auto | Mode::Plan => mode.name(),
    };
    let mut payload = match hook_input.event {
        HookEvent::BeforeTool | HookEvent::AfterTool => {
            let input = tools::to_claude_input(&hook_input.tool_names[0], input, paths);
            json!({ "tool_name": name, "tool_input": input, "tool_use_id": hook_input.call_id })
        }
        HookEvent::SessionStart => json!({ "source": name }),
        HookEvent::BeforePrompt => json!({ "prompt": input["prompt"] }),
        HookEvent::AfterTurn => {
            json!({ "stop_hook_active": input["continuations"] != 0, "last_assistant_message": input["result"] })
        }
        HookEvent::BeforeCompact => json!({ "trigger": name, "custom_instructions": "" }),
        HookEvent::Notification => json!({ "notification_type": name, "message": input["message"] }),
        HookEvent::SessionEnd => json!({ "reason": name }),
    };
    match &hook_input.output {
        Some((text, true)) => payload["error"] = text.as_str().into(),
        Some((text, _)) if name == Some("Bash") => {
            payload["tool_response"] = json!({ "stdout": text, "stderr": "", "interrupted": false });
        }
        Some((text, _)) => {
            let file = &payload["tool_input"]["file_path"];
            payload["tool_response"] = json!({ "filePath": file, "success": true, "content": text });
        }
        None => {}
    }
    let transcript = hook_input.transcript_path.unwrap_or("".as_ref());
    payload["session_id"] = transcript.file_stem().unwrap_or_default().to_string_lossy().into();
    payload["transcript_path"] = transcript.to_string_lossy().into();
    payload["cwd"] = paths.cwd.to_string_lossy().into();
    payload["hook_event_name"] = claude.event.into();
    payload["permission_mode"] = mode.into();
    payload
}

/// Copies the fields of the hook's JSON `reply` into `report`. `name` identifies the hook in messages.
pub fn apply_reply(reply: &Value, name: &str, hook_input: &HookInput, report: &mut HookReport) {
    let specific = &reply["hookSpecificOutput"];
    let get_text = |value: &Value| {
        Some(truncate_chars(value.as_str().filter(|text| !text.is_empty())?, MAX_CONTEXT_CHARS).into())
    };
    let reason = [&specific["permissionDecisionReason"], &reply["reason"], &reply["stopReason"]];
    let reason = reason.into_iter().find_map(get_text).unwrap_or_else(|| format!("{name} gave no reason"));
    let is_guard = hook_input.event == HookEvent::BeforeTool;
    let has_decision = |decisions: [&str; 2]| {
        decisions
            .iter()
            .any(|decision| specific["permissionDecision"] == *decision || reply["decision"] == *decision)
    };

    report.context = get_text(&specific["additionalContext"]);
    report.message = get_text(&reply["systemMessage"]);
    if is_guard && specific["updatedInput"].is_object() {
        report.updated_input =
            Some(tools::to_tenon_input(&hook_input.tool_names[0], &specific["updatedInput"]));
    }
    report.verdict = match reply["continue"] == false {
        // Blocking the end of a turn would continue the turn, the opposite of `continue: false`.
        true if hook_input.event == HookEvent::AfterTurn => HookVerdict::Pass,
        true => HookVerdict::Block(reason),
        _ if has_decision(["deny", "block"]) => HookVerdict::Block(reason),
        _ if is_guard && has_decision(["ask", "defer"]) => HookVerdict::Ask(reason),
        _ if is_guard && has_decision(["allow", "approve"]) => HookVerdict::Allow,
        _ => return,
    };
}
