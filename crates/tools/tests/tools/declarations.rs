//! The consistency of the declarations, and the specs and summaries that are derived from them.

use std::collections::HashSet;

use serde_json::json;
use tenon_tools::{BUILT_IN_TOOLS, RUN_SCRIPT, is_background_call, summarize_call};

/// Every model request contains these bytes, so a change costs tokens and invalidates prompt caches.
#[test]
fn specs_match_the_recorded_json() {
    let expected = Vec::from_iter(include_str!("specs.jsonl").lines());
    assert_eq!(BUILT_IN_TOOLS.len(), expected.len());
    for (tool, expected_json) in BUILT_IN_TOOLS.iter().zip(expected) {
        assert_eq!(serde_json::to_string(&tool.build_spec()).unwrap(), expected_json);
    }
}

#[test]
fn names_and_aliases_are_unique() {
    let mut names = HashSet::new();
    for name in BUILT_IN_TOOLS.iter().flat_map(|tool| tool.claude.names.iter().chain([&tool.name])) {
        assert!(names.insert(name), "`{name}` is declared twice");
    }
}

#[test]
fn declarations_refer_only_to_arguments_in_the_schema() {
    for tool in BUILT_IN_TOOLS {
        let properties = &(tool.build_schema)()["properties"];
        for name in tool.effect.map(|effect| effect.argument).into_iter().chain(tool.display.main_argument) {
            assert_eq!(properties[name]["type"], "string", "argument `{name}` of `{}`", tool.name);
        }
        for (name, _) in tool.claude.arguments {
            assert!(properties[name].is_object(), "`{}` has no argument `{name}`", tool.name);
        }
    }
}

#[test]
fn external_agents_get_only_mcp_and_skill_tools() {
    let specs = Vec::from_iter(BUILT_IN_TOOLS.iter().filter_map(|tool| tool.build_external_spec()));
    let names = Vec::from_iter(specs.iter().map(|spec| spec.name.as_str()));
    assert_eq!(names, ["skill", "search_tools", "call_tool", "run_script"]);
    assert!(RUN_SCRIPT.description.contains("builtin."));
    assert!(specs.iter().all(|spec| !spec.description.contains("builtin.")));
}

#[test]
fn summary_is_the_main_argument_or_json() {
    for (tool, input, expected) in [
        ("shell", json!({ "command": "cargo \n  test" }), "cargo test"),
        ("grep", json!({ "path": "src", "pattern": "todo" }), "todo"),
        ("job", json!({ "id": 1 }), r#"{"id":1}"#),
        ("read", json!(null), ""),
        ("mcp__docs__search", json!({ "limit": 3, "query": "tokio" }), "tokio"),
        ("mcp__docs__list", json!({ "limit": 3 }), r#"{"limit":3}"#),
    ] {
        assert_eq!(summarize_call(tool, &input), expected, "{tool}");
    }
    assert_eq!(summarize_call("read", &json!({ "path": "a".repeat(101) })), "a".repeat(100) + "…");
}

#[test]
fn only_shell_calls_start_background_jobs() {
    assert!(is_background_call("shell", &json!({ "command": "make", "background": true })));
    assert!(!is_background_call("shell", &json!({ "command": "echo Started job 1" })));
    assert!(!is_background_call("mcp__ci__run", &json!({ "background": true })));
}
