//! Reads Claude Code's `hooks` object from settings, plugins and front matter.

use std::time::Duration;

use tenon_config::{ClaudeHook, Hook, HookEvent, did_you_mean, json::Node};
use tenon_protocol::Diagnostic;

use super::rules::{self, RuleTranslation};
use crate::{Components, origin::Origin};

const EVENTS: &[(&str, HookEvent)] = &[
    ("PreToolUse", HookEvent::BeforeTool),
    ("PostToolUse", HookEvent::AfterTool),
    ("PostToolUseFailure", HookEvent::AfterTool),
    ("SessionStart", HookEvent::SessionStart),
    ("UserPromptSubmit", HookEvent::BeforePrompt),
    ("Stop", HookEvent::AfterTurn),
    ("PreCompact", HookEvent::BeforeCompact),
    ("Notification", HookEvent::Notification),
    ("SessionEnd", HookEvent::SessionEnd),
];
const MAX_HOOK_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) fn read_hooks(hooks: &Node, origin: &Origin, components: &mut Components) {
    for list in components.ok_or_report(hooks.entries(), true).unwrap_or_default() {
        let Some(&(name, event)) = EVENTS.iter().find(|(name, _)| *name == list.key) else {
            if did_you_mean(&list.key, ["PreToolUse", "beforeTool"]).is_some() {
                components.extensions.report_diagnostic(
                    list.unknown_key(&Vec::from_iter(EVENTS.iter().map(|event| event.0))),
                    true,
                );
            } else if list.as_str().is_err() {
                components.mark_unsupported(format!("{} hooks", list.key));
            }
            continue;
        };
        let is_guard = event == HookEvent::BeforeTool;
        for group in components.ok_or_report(list.items(), is_guard).unwrap_or_default() {
            let missing_error =
                || group.type_mismatch("a list of `hooks`", r#"{ "hooks": [{ "type": "command", ... }] }"#);
            let handlers = group.get("hooks").ok_or_else(missing_error).and_then(Node::items);
            for handler in components.ok_or_report(handlers, is_guard).unwrap_or_default() {
                let hook = translate_hook(name, event, group.get("matcher"), handler, origin);
                let Some(hook) = components.ok_or_report(hook, is_guard) else { continue };
                if let Some(kind) = hook.claude.as_ref().and_then(|claude| claude.unsupported_type.as_ref()) {
                    let consequence = if is_guard { ", so the calls that it guards ask" } else { "" };
                    components.mark_unsupported(format!("a {name} hook of type {kind}{consequence}"));
                    if !is_guard {
                        continue;
                    }
                }
                if !components.extensions.hooks.iter().any(|existing| existing.is_equivalent_to(&hook)) {
                    components.extensions.hooks.push(hook);
                }
            }
        }
    }
}

fn translate_hook(
    event_name: &'static str,
    event: HookEvent,
    matcher: Option<&Node>,
    handler: &Node,
    origin: &Origin,
) -> Result<Hook, Diagnostic> {
    handler.entries()?;
    let get_text = |key| handler.get(key).map(Node::as_str).transpose();
    let is_set = |key| handler.get(key).is_some_and(|flag| flag.as_bool() == Ok(true));
    let unsupported_type = get_text("shell")?
        .filter(|shell| *shell != "bash")
        .or(get_text("type")?)
        .filter(|kind| *kind != "command");
    let condition = match get_text("if")?.map(|rule| rules::translate_rule(rule, ".")) {
        Some(RuleTranslation::Exact(rule)) if !rule.starts_with("mcp") => Some(rule),
        // Drop a condition that cannot be translated exactly: running a hook too often is the safer error.
        _ => None,
    };
    let mut hook = Hook::new(event, handler.source());
    hook.claude = Some(ClaudeHook {
        event: event_name,
        condition,
        in_background: is_set("async") || is_set("asyncRewake"),
        unsupported_type: unsupported_type.map(Into::into),
    });
    hook.env.extend(origin.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
    hook.blocks_on_failure = get_text("onFailure")? == Some("block");
    hook.timeout = handler
        .get("timeout")
        .map_or(Ok(MAX_HOOK_TIMEOUT), |timeout| timeout.as_duration(u32::MAX))?
        .min(MAX_HOOK_TIMEOUT);
    if unsupported_type.is_none() {
        let missing_error =
            || handler.to_diagnostic("this hook has no `command`", r#"add "command": "./guard.sh""#);
        hook.command = get_text("command")?.ok_or_else(missing_error)?.into();
        if let Some(args) = handler.get("args") {
            let words = [hook.command]
                .into_iter()
                .chain(args.to_text_list()?)
                .map(|word| origin.expand_variables(&word));
            hook.command = shlex::try_join(Vec::from_iter(words).iter().map(String::as_str))
                .map_err(|_| args.type_mismatch("text without NUL", r#"["--check"]"#))?;
        }
    }
    if let Some(matcher) =
        matcher.filter(|_| !matches!(event, HookEvent::BeforePrompt | HookEvent::AfterTurn))
    {
        let pattern = matcher.as_str()?;
        let is_list = pattern.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
        let names = Vec::from_iter(pattern.split([' ', ',', '|']).filter(|name| !name.is_empty()));
        hook.set_pattern(
            matcher,
            &if is_list { format!("^(?:{})$", names.join("|")) } else { pattern.into() },
        )?;
    }
    Ok(hook)
}
