//! Cursor's hooks, which Tenon does not run.

use serde_json::json;
use tenon_config::json::Node;

use crate::{Components, claude::hooks as claude_hooks, origin::Origin};

/// The events whose hooks can block a tool call, each with the matcher for the tools that it covers.
const BLOCKING_EVENTS: [(&str, &str); 4] = [
    ("beforeShellExecution", "Bash"),
    ("beforeMCPExecution", "^mcp__"),
    ("beforeReadFile", "Read"),
    ("preToolUse", "*"),
];

/// Reports each event in `hooks` as unsupported. A blocking hook becomes an approval prompt.
pub(crate) fn read_hooks(hooks: &Node, origin: &Origin, components: &mut Components) {
    for list in components.ok_or_report(hooks.entries(), true).unwrap_or_default() {
        let Some((_, tools)) =
            BLOCKING_EVENTS.iter().find(|(event, _)| event.eq_ignore_ascii_case(&list.key))
        else {
            components.mark_unsupported(format!("{} hooks", list.key));
            continue;
        };
        let guard = json!({ "PreToolUse": [{ "matcher": tools, "hooks": [{ "type": list.key }] }] });
        claude_hooks::read_hooks(&list.with_key_and_value("hooks", &guard), origin, components);
    }
}
