//! Detects a hook `match` pattern that matches no tool, usually a glob written instead of a regular
//! expression.

use regex::Regex;
use tenon_config::{Extensions, HookEvent};
use tenon_tools::{BUILT_IN_TOOLS, SHELL, find_tool};

/// Reports a diagnostic for each pattern that matches no tool. The hook stays active, and nothing fails
/// closed.
pub fn check_patterns(extensions: &mut Extensions) {
    let is_tool_event = |event| matches!(event, HookEvent::BeforeTool | HookEvent::AfterTool);
    for hook in extensions.hooks.iter().filter(|hook| is_tool_event(hook.event) && hook.claude.is_none()) {
        // Patterns with groups, character classes or escapes are too complex to analyze.
        if hook.pattern == "*" || hook.pattern.contains(['(', '[', '\\']) {
            continue;
        }
        for alternative in hook.pattern.split('|').filter(|alternative| !can_match_tool(alternative)) {
            let names = BUILT_IN_TOOLS.iter().map(|tool| tool.name);
            let fix = match tenon_config::did_you_mean(alternative, names) {
                _ if alternative.contains('*') => {
                    format!("it is a regular expression: write `{}`", alternative.replace('*', ".*"))
                }
                _ if alternative.starts_with("mcp__") => {
                    format!("for all of a server's tools, write `{alternative}__.*`")
                }
                _ if alternative.eq_ignore_ascii_case("bash") => format!("did you mean `{}`?", SHELL.name),
                Some(name) => format!("did you mean `{name}`?"),
                None => "name a built-in tool, or an MCP tool as mcp__SERVER__TOOL".into(),
            };
            extensions.diagnostics.push(
                hook.source
                    .to_diagnostic(format!("`{alternative}` in this hook's `match` matches no tool"), fix),
            );
        }
    }
}

fn can_match_tool(alternative: &str) -> bool {
    let name = alternative.trim_start_matches('^').trim_end_matches('$');
    let is_mcp_tool =
        name.strip_prefix("mcp__").is_some_and(|rest| rest.contains("__") && !rest.contains('*'));
    let matches_built_in = || {
        Regex::new(&format!("^(?:{name})$"))
            .is_ok_and(|regex| BUILT_IN_TOOLS.iter().any(|tool| regex.is_match(tool.name)))
    };
    name.contains('.') || is_mcp_tool || find_tool(name).is_some() || matches_built_in()
}
