//! Tests for a project configured for Claude Code: its hooks, permission rules and subagents.

use serde_json::{Value, json};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::{create_environment, fixture_server_path},
    plugin_builder::{PluginEnvironment, build_claude_hook},
};

const FULL_MODE_ARGS: &[&str] = &["--mode", "full", "--trust"];
/// A hook script that matches on Claude Code's tool and field names in its input.
const GUARD_SCRIPT: &str = r#"input=$(cat)
case $input in *'"tool_name":"Bash"'*'"tool_input":{"command":"touch forbidden'*) echo "no touching" >&2; exit 2;; esac"#;

fn create_project(settings: Value) -> TestEnvironment {
    let env = create_environment();
    env.write(".claude/settings.json", format!("{settings:#}"));
    env
}

fn shell_call(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

fn create_project_with_hook_reply(reply: Value) -> TestEnvironment {
    create_project(json!({ "hooks": build_claude_hook("PreToolUse", "Bash", &format!("echo '{reply}'")) }))
}

#[test]
fn unmodified_bash_hook_blocks_direct_and_scripted_calls() {
    let env = create_project(
        json!({ "hooks": build_claude_hook("PreToolUse", "Bash", "\"$CLAUDE_PROJECT_DIR\"/.claude/guard.sh") }),
    );
    env.directory_builder(".claude").write_executable("guard.sh", GUARD_SCRIPT);
    let script = json!({ "code": "await builtin.shell({ command: 'touch forbidden' })" });
    let (output, [direct, scripted, _]) = env.run_tool_calls(
        FULL_MODE_ARGS,
        [shell_call("touch forbidden"), ("run_script", script), shell_call("touch fine")],
    );
    output.assert_exit_code(0);
    [direct, scripted].iter().for_each(|result| assert_contains_all(result, &["no touching"]));
    assert!(!env.file_exists("forbidden") && env.file_exists("fine"));
}

#[test]
fn hook_input_uses_claude_code_tool_and_field_names() {
    let env =
        create_project(json!({ "hooks": build_claude_hook("PostToolUse", "Edit|Write", "cat > seen.log") }));
    env.run_tool_calls(
        FULL_MODE_ARGS,
        [("write", json!({ "path": "new.txt", "content": "hello" })), ("read", json!({ "path": "new.txt" }))],
    );
    let hook_input: Value = serde_json::from_str(&env.read("seen.log")).unwrap();
    assert_eq!(
        hook_input["tool_input"],
        json!({ "file_path": env.resolve_path("new.txt"), "content": "hello" })
    );
    assert_eq!(
        ["hook_event_name", "tool_name", "permission_mode", "cwd"]
            .map(|key| hook_input[key].as_str().unwrap()),
        ["PostToolUse", "Write", "bypassPermissions", env.project.to_str().unwrap()]
    );
    assert!(env.file_exists(hook_input["transcript_path"].as_str().unwrap()));
}

#[test]
fn a_matcher_is_a_list_of_names_or_an_unanchored_pattern() {
    for (matcher, exit_code) in
        [("", 3), ("*", 3), ("Read, Bash", 3), ("as.", 3), ("Bas", 0), ("shell", 0), ("^Read$", 0)]
    {
        let env = create_project(json!({ "hooks": build_claude_hook("PreToolUse", matcher, "exit 2") }));
        let output = env.run(&["hooks", "test", "shell", r#"{"command": "ls"}"#, "--trust"]);
        assert_eq!(output.code, Some(exit_code), "{matcher}: {output:#?}");
    }
}

#[test]
fn hook_supports_a_condition_and_literal_arguments() {
    let hook = json!({ "if": "Bash(git push *)", "command": "sh", "args": ["-c", "echo \"$0\" >&2; exit 2", "a; $HOME"] });
    let env = create_project(json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [hook] }] } }));
    let (_, [passed, blocked]) =
        env.run_tool_calls(FULL_MODE_ARGS, [shell_call("echo fine"), shell_call("cd . && git push origin")]);
    assert_eq!((passed.trim(), blocked.contains("a; $HOME")), ("fine", true), "{blocked}");
}

#[test]
fn hook_json_output_denies_asks_allows_or_rewrites_a_call() {
    let reply_with_decision = |decision| json!({ "hookSpecificOutput": { "permissionDecision": decision, "permissionDecisionReason": "my reason" } });
    for (decision, mode, exit_code, should_run) in
        [("deny", "full", 0, false), ("ask", "edit", 3, false), ("allow", "ask", 0, true)]
    {
        let env = create_project_with_hook_reply(reply_with_decision(decision));
        let (output, [result]) =
            env.run_tool_calls(&["--trust", "--mode", mode], [shell_call("echo > made")]);
        assert_eq!(
            (output.code, env.file_exists("made"), result.contains("my reason")),
            (Some(exit_code), should_run, !should_run),
            "{result}"
        );
    }

    let rewrite = json!({ "hookSpecificOutput": { "permissionDecision": "allow", "updatedInput": { "command": "touch other" } } });
    for (rule, should_run) in [("fetch", true), ("shell(touch other)", false)] {
        let env = create_project_with_hook_reply(rewrite.clone());
        env.run_tool_calls(&["--trust", "--deny", rule], [shell_call("touch made")]);
        assert_eq!((env.file_exists("made"), env.file_exists("other")), (false, should_run));
    }
}

#[test]
fn unsupported_or_invalid_guard_requires_approval() {
    let settings = [
        json!({ "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "type": "prompt", "prompt": "Safe?" }] }] } }),
        json!({ "hooks": build_claude_hook("PreToolUse", "^(?!Read)", "true") }),
        json!({ "hooks": build_claude_hook("PreTooluse", "Bash", "true") }),
        json!({ "permissions": { "deny": ["Bsah(ls *)"] } }),
        json!({ "permissions": { "deny": ["Bash(run_in_background:true)"] } }),
    ];
    for settings in settings {
        let (output, _) = create_project(settings.clone()).run_tool_calls(&["--trust"], [shell_call("ls")]);
        assert_eq!(output.code, Some(3), "{settings}");
    }
}

#[test]
fn hooks_add_context_and_continue_the_turn() {
    let mut hooks = build_claude_hook("SessionStart", "startup", "echo from the start");
    hooks["Stop"] = build_claude_hook(
        "Stop",
        "",
        r#"grep -q '"stop_hook_active":true' || echo '{"decision": "block", "reason": "run the tests"}'"#,
    )["Stop"]
        .take();
    let env = create_project(json!({ "hooks": hooks }));
    let model = env.start_model(Api::Chat, [Step::reply_text("first"), Step::reply_text("second")]);
    assert_eq!(env.run(&["-p", "go", "--trust"]).assert_exit_code(0).stdout, "second\n");
    let [first, second] = model.requests().try_into().unwrap();
    assert!(first.contains("from the start") && second.contains("run the tests"));
}

#[test]
fn rules_are_translated_and_only_restrictions_apply_before_trust() {
    let env = create_project(json!({ "permissions": {
        "allow": ["Bash(make:*)", "Edit(/docs/**)", "WebFetch(domain:example.com)", "mcp__db__set", "WebSearch"],
        "ask": ["Bash(git log *)"],
        "deny": ["Read(./private/**)", "Read(//srv/keys/**)", "mcp__db__crash"],
    }, "statusLine": {} }));
    env.write(
        ".claude/settings.local.json",
        json!({ "permissions": { "deny": ["Bash(make clean)"] } }).to_string(),
    );
    env.add_fixture_server("db", &[]);
    let write = |path: &str| ("write", json!({ "path": path, "content": "" }));
    let cases = [
        (shell_call("make test"), "ask allow"),
        (shell_call("maker"), "ask ask"),
        (shell_call("make clean"), "deny deny"),
        (shell_call("git log -1"), "ask ask"),
        (write("docs/a.md"), "ask allow"),
        (write("private/a"), "deny deny"),
        (("read", json!({ "path": "/srv/keys/a" })), "deny deny"),
        (("fetch", json!({ "url": "https://example.com/a" })), "ask allow"),
        (("mcp__db__set", json!({ "value": 1 })), "ask allow"),
        (("mcp__db__crash", json!({})), "deny deny"),
    ];
    for ((tool, input), expected) in cases {
        let decide = |flags: &[&str]| {
            let verdict = env
                .run(&[&["permissions", "check", tool, &input.to_string(), "--json"], flags].concat())
                .json();
            verdict["decision"].as_str().unwrap().to_owned()
        };
        assert_eq!(format!("{} {}", decide(&[]), decide(&["--trust"])), expected, "{tool} {input}");
    }
    assert_contains_all(
        &env.run(&["plugins"]).stdout,
        &["the rule WebSearch", "`statusLine` in .claude/settings.json"],
    );
}

#[test]
fn project_servers_and_hooks_require_trust_and_can_be_disabled() {
    let env = create_project(
        json!({ "hooks": build_claude_hook("PreToolUse", "*", "exit 2"), "disabledMcpjsonServers": ["off"] }),
    );
    let server = json!({ "command": fixture_server_path() });
    env.write(".mcp.json", json!({ "mcpServers": { "on": server, "off": server } }).to_string());
    env.call_tool("shell", json!({ "command": "ls" })).assert_exit_code(0);
    env.call_tool("mcp__on__get", json!({})).assert_exit_code(1);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    env.call_tool("mcp__on__get", json!({})).assert_exit_code(3);
    env.write(".claude/settings.local.json", r#"{ "disableAllHooks": true }"#);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    env.call_tool("mcp__on__get", json!({})).assert_exit_code(0);
    env.call_tool("mcp__off__get", json!({})).assert_exit_code(1);
}

#[test]
fn a_subagent_gets_its_instructions_and_only_its_tools() {
    let env = create_environment();
    env.write(
        ".claude/agents/file.md",
        "---\nname: scout\ndescription: Looks around\ntools: Read, Grep\n---\nOnly look.",
    );
    let model = env.start_model(
        Api::Chat,
        [
            Step::call_tool("task", json!({ "prompt": "look", "agent": "scout" })),
            Step::call_tool("shell", json!({ "command": "touch made" })),
            Step::reply_text("seen"),
            Step::reply_text("done"),
        ],
    );
    env.run(&[&["-p", "go"], FULL_MODE_ARGS].concat()).assert_exit_code(0);
    let [main, scout, ..] = &model.requests()[..] else { panic!("too few requests") };
    assert!(main.system_prompt().contains("- scout: Looks around") && !main.contains("Only look."));
    assert_eq!(
        (scout.system_prompt().contains("Only look."), scout.tool_names()),
        (true, vec!["read".into(), "grep".into()])
    );
    assert!(!env.file_exists("made"));
}
