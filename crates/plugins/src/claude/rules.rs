//! Translates Claude Code's permission rules. A restriction with no exact equivalent is widened, not dropped.

use tenon_config::{RuleKind, RuleText, did_you_mean, json::Node};
use tenon_protocol::SourceLocation;
use tenon_tools::{EffectKind, find_tool, find_tool_by_claude_name};

use crate::Components;

/// Tools that Tenon does not have. A rule for one of them has nothing to allow or deny.
#[rustfmt::skip]
const UNAVAILABLE_TOOLS: &[&str] = &[
    "WebSearch", "NotebookEdit", "NotebookRead", "PowerShell", "SlashCommand", "AskUserQuestion", "EnterPlanMode",
    "ExitPlanMode", "EnterWorktree", "ExitWorktree", "LSP", "Monitor", "TaskCreate", "TaskGet", "TaskList",
    "TaskOutput", "TaskStop", "TaskUpdate", "TodoRead", "CronCreate", "CronDelete", "CronList", "SendMessage",
    "Workflow", "Artifact",
];
/// The fields that `Tool(field:value)` can name.
const PARAMETER_NAMES: &[&str] =
    &["run_in_background", "dangerouslyDisableSandbox", "replace_all", "timeout"];

pub(crate) enum RuleTranslation {
    Exact(String),
    /// There is no exact equivalent; only a rule for the entire named tool would cover it.
    Wider(String),
    /// The rule concerns a feature that Tenon does not have.
    NotApplicable,
    Unknown,
}

/// Translates `rule` into Tenon's syntax. A path with a single leading slash is relative to `base`.
pub(crate) fn translate_rule(rule: &str, base: &str) -> RuleTranslation {
    let rule = rule.trim();
    let (name, specifier) = match rule.split_once('(') {
        Some((name, rest)) => match rest.strip_suffix(')') {
            Some(specifier) => (name.trim(), specifier.trim()),
            None => return RuleTranslation::Unknown,
        },
        None => (rule, ""),
    };
    let is_parameter =
        specifier.split_once(':').is_some_and(|(key, rest)| PARAMETER_NAMES.contains(&key) && rest != "*");
    if name == "mcp" || find_tool(name).is_some() {
        // Already in Tenon's syntax.
        return RuleTranslation::Exact(rule.into());
    }
    let Some(tool) = find_tool_by_claude_name(name) else {
        return match (name.strip_prefix("mcp__"), specifier) {
            (Some("*"), "") => RuleTranslation::Exact("mcp".into()),
            (Some(mcp_name), "") => RuleTranslation::Exact(format!("mcp({mcp_name})")),
            (Some(mcp_name), _) => RuleTranslation::Wider(format!("mcp({mcp_name})")),
            (None, _) if UNAVAILABLE_TOOLS.contains(&name) => RuleTranslation::NotApplicable,
            (None, _) => RuleTranslation::Unknown,
        };
    };
    if matches!(specifier, "" | "*") {
        return RuleTranslation::Exact(tool.name.into());
    }
    let Some(effect) = tool.effect.filter(|_| !is_parameter) else {
        return RuleTranslation::Wider(tool.name.into());
    };
    let pattern = match effect.kind {
        EffectKind::Shell => specifier.to_owned(),
        EffectKind::Fetch => match specifier.strip_prefix("domain:") {
            Some(host) => host.to_owned(),
            None => return RuleTranslation::Wider(tool.name.into()),
        },
        // A negation is an exception to another rule. Dropping it makes that rule apply in full.
        EffectKind::Read | EffectKind::Edit if specifier.starts_with('!') => {
            return RuleTranslation::NotApplicable;
        }
        EffectKind::Read | EffectKind::Edit => {
            let base = if specifier.starts_with('/') && !specifier.starts_with("//") { base } else { "" };
            format!("{base}{specifier}")
        }
    };
    RuleTranslation::Exact(format!("{}({pattern})", effect.kind.rule_tool().name))
}

pub(crate) fn read_rule(
    kind: RuleKind,
    rule: &str,
    source: SourceLocation,
    base: &str,
    components: &mut Components,
) {
    // Claude Code accepts a wildcard in the server name only in deny and ask rules.
    let server = rule.trim().strip_prefix("mcp__").and_then(|rest| rest.split("__").next());
    match (translate_rule(rule, base), kind) {
        (_, RuleKind::Allow) if server.is_some_and(|name| name.contains('*')) => {
            components.mark_unsupported(format!("the rule {rule}"))
        }
        (RuleTranslation::Exact(text), _) => {
            components.extensions.rules.push(RuleText { kind, text, source })
        }
        (RuleTranslation::NotApplicable, _) | (_, RuleKind::Allow) => {
            components.mark_unsupported(format!("the rule {rule}"))
        }
        (RuleTranslation::Wider(text), _) => {
            components.mark_unsupported(format!("the rule {rule}, so every use of {text} asks"));
            components.extensions.rules.push(RuleText { kind: RuleKind::Ask, text, source });
        }
        (RuleTranslation::Unknown, _) => {
            let fix = "write it like Bash(git push *), Read(./secret) or mcp__server__tool";
            components.extensions.report_diagnostic(
                source.to_diagnostic(format!("the rule `{rule}` is not understood"), fix),
                true,
            );
        }
    }
}

/// Reads the `permissions` of a settings file.
pub(crate) fn read_permissions(permissions: &Node, base: &str, components: &mut Components) {
    for list in components.ok_or_report(permissions.entries(), true).unwrap_or_default() {
        let kind = match list.key.as_str() {
            "allow" => RuleKind::Allow,
            "ask" => RuleKind::Ask,
            "deny" => RuleKind::Deny,
            key if did_you_mean(key, ["ask", "deny"]).is_some() => {
                components.extensions.report_diagnostic(list.unknown_key(&["allow", "ask", "deny"]), true);
                continue;
            }
            key => {
                components.mark_unsupported(format!("`permissions.{key}`"));
                continue;
            }
        };
        let is_guard = kind != RuleKind::Allow;
        for item in components.ok_or_report(list.items(), is_guard).unwrap_or_default() {
            if let Some(rule) = components.ok_or_report(item.as_str(), is_guard) {
                read_rule(kind, rule, item.source(), base, components);
            }
        }
    }
}
