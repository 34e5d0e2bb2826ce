//! Tests of hooks.

use serde_json::{Value, json};
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all, run_command};

use crate::{environment::create_environment, shell::shell_call};

const FULL_MODE: &[&str] = &["--mode", "full"];

fn create_env_with_hooks(hooks: Value) -> TestEnvironment {
    let env = create_environment();
    env.merge_settings(json!({ "hooks": hooks }));
    env
}

#[test]
fn hook_runs_in_the_project_directory_and_receives_the_call() {
    let env = create_env_with_hooks(json!({
        "beforeTool": [{ "match": "shell|edit", "command": "cat > before" }, { "match": "she", "command": "touch partial" }],
        "afterTool": [{ "match": "*", "command": "cat > after" }],
    }));
    env.write("sub/f", "");
    let _model = env
        .start_model(Api::Chat, [Step::call_tool("shell", shell_call("echo hi").1), Step::reply_text("ok")]);
    run_command(env.build_command(&["-p", "go"]).current_dir(env.resolve_path("sub"))).assert_exit_code(0);

    let payload = |file| serde_json::from_str::<Value>(&env.read(file)).unwrap();
    let before = json!({ "event": "beforeTool", "tool": "shell", "cwd": env.resolve_path("sub"), "input": { "command": "echo hi" } });
    assert_eq!(payload("before"), before);
    assert_eq!([&payload("after")["event"], &payload("after")["output"]], ["afterTool", "hi\n"]);
    assert!(!env.file_exists("partial"), "a pattern must match the whole name");
}

#[test]
fn hook_exit_status_determines_the_verdict() {
    // Each case: the hook, whether the call runs, the expected tool result and the expected stderr.
    let cases = [
        (json!({ "command": "exit 0" }), true, "(no output)", ""),
        (json!({ "command": "echo no way >&2; exit 2" }), false, "Blocked by a hook: no way", "no way"),
        (json!({ "command": "echo oops >&2; exit 1" }), true, "(no output)", "exit code 1\noops"),
        (json!({ "command": "sleep 999", "timeout": 0.2 }), true, "(no output)", "timed out after 0.2 s"),
        (json!({ "command": "sleep 999 &" }), true, "(no output)", ""),
        (json!({ "command": "./renamed.sh" }), true, "(no output)", "does not exist"),
        (
            json!({ "command": "pyhton guard.py", "onFailure": "block" }),
            false,
            "exit code 127",
            "settings.json:",
        ),
        (
            json!({ "command": "sleep 999", "timeout": 0.2, "onFailure": "block" }),
            false,
            "timed out",
            "timed out",
        ),
    ];
    for (hook, should_run, expected_result, expected_stderr) in cases {
        let env = create_env_with_hooks(json!({ "beforeTool": [hook] }));
        let (output, [result]) = env.run_tool_calls(FULL_MODE, [shell_call("touch ran")]);
        assert_eq!(env.file_exists("ran"), should_run, "{hook}");
        assert_contains_all(&result, &[expected_result]);
        assert_contains_all(&output.assert_exit_code(0).stderr, &[expected_stderr]);
    }
}

#[test]
fn large_hook_input_does_not_deadlock() {
    let hooks = [
        json!({ "command": "sleep 999", "timeout": 0.3 }),
        json!({ "command": "true" }),
        json!({ "command": "tee /dev/stderr copy" }),
    ];
    let env = create_env_with_hooks(json!({ "beforeTool": hooks }));
    env.merge_settings(json!({ "providers": { "mock": { "contextWindow": 1_000_000 } } }));
    let (output, _) =
        env.run_tool_calls(FULL_MODE, [("write", json!({ "path": "big", "content": "x".repeat(1 << 20) }))]);
    assert_eq!(output.assert_exit_code(0).stderr.matches("warning").count(), 1);
    assert!(env.read("big").len() == 1 << 20 && env.read("copy").len() > 1 << 20);
}

#[test]
fn feedback_reaches_the_model_directly_and_from_a_script() {
    let env = create_env_with_hooks(
        json!({ "afterTool": [{ "match": "write", "command": "echo badly formatted >&2; exit 2" }] }),
    );
    let script = json!({ "code": "await builtin.write({ path: 'b', content: '' }); return 'fine'" });
    let (_, results) = env.run_tool_calls(
        FULL_MODE,
        [("write", json!({ "path": "a", "content": "" })), ("run_script", script)],
    );
    results.iter().for_each(|result| assert_contains_all(result, &["Feedback from a hook: badly formatted"]));
}

#[test]
fn change_by_after_tool_hook_does_not_make_the_file_stale() {
    let env = create_env_with_hooks(
        json!({ "afterTool": [{ "match": "edit", "command": "echo formatted >> f" }] }),
    );
    env.write("f", "a b\n");
    let edit = |old, new| ("edit", json!({ "path": "f", "old_string": old, "new_string": new }));
    env.run_tool_calls(FULL_MODE, [("read", json!({ "path": "f" })), edit("a ", "A "), edit(" b", " B")])
        .0
        .assert_exit_code(0);
    assert_eq!(env.read("f"), "A B\nformatted\nformatted\n");
}

#[test]
fn denied_call_skips_hooks_and_blocked_call_skips_approval() {
    let env = create_env_with_hooks(json!({ "beforeTool": [{ "command": "echo >> count; exit 2" }] }));
    env.run_tool_calls(&["--deny", "shell(rm *)"], [shell_call("rm x"), shell_call("make")])
        .0
        .assert_exit_code(0);
    assert_eq!(env.read("count"), "\n");
}

#[test]
fn session_hooks_run_in_order_and_add_context() {
    let hook = |event: &str, extra_command: &str| {
        (event.to_owned(), json!([{ "command": format!("echo {event} >> order; {extra_command}") }]))
    };
    let env = create_env_with_hooks(Value::from_iter([
        hook("sessionStart", "echo it is Tuesday"),
        hook("beforePrompt", "grep -o 'the prompt' | tr a-z A-Z"),
        hook("notification", ""),
        hook("afterTurn", "[ -e checked ] || { touch checked; echo run the tests >&2; exit 2; }"),
        hook("sessionEnd", ""),
    ]));
    let model = env.start_model(
        Api::Chat,
        [
            Step::call_tool("shell", shell_call("make").1),
            Step::reply_text("done"),
            Step::reply_text("really done"),
        ],
    );
    assert_eq!(env.run(&["-p", "the prompt"]).assert_exit_code(3).stdout, "really done\n");
    assert_eq!(
        env.read("order"),
        "sessionStart\nbeforePrompt\nnotification\nafterTurn\nafterTurn\nsessionEnd\n"
    );
    let requests = model.requests();
    assert!(
        requests[0].contains("it is Tuesday")
            && requests[0].contains("THE PROMPT")
            && requests[2].contains("run the tests")
    );
}

#[test]
fn hook_continuations_are_limited_and_hooks_can_block_a_prompt() {
    let env = create_env_with_hooks(json!({
        "afterTurn": [{ "command": "exit 2" }],
        "beforePrompt": [{ "command": "! grep -q forbidden || { echo not that >&2; exit 2; }" }],
    }));
    let model = MockModel::start_with_handler(Api::Chat, |_| Step::reply_text("done"));
    env.use_model(Api::Chat, &model);
    assert_contains_all(&env.run(&["-p", "forbidden"]).assert_exit_code(1).stderr, &["not that"]);
    assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(0).stderr, &["after 8 continuations"]);
    assert_eq!(model.requests().len(), 9);
}

#[test]
fn hooks_test_prints_verdicts_without_running_the_tool() {
    let env = create_env_with_hooks(json!({ "beforeTool": [
        { "match": "shell", "command": "echo looked; ! grep -q touch || { echo no touching >&2; exit 2; }" },
        { "match": "edit", "command": "exit 2" },
    ] }));
    assert_contains_all(
        &env.run(&["hooks"]).assert_exit_code(0).stdout,
        &["beforeTool shell: echo looked", "beforeTool edit: exit 2"],
    );
    let blocked =
        env.run(&["hooks", "test", "shell", r#"{"command": "touch x"}"#]).assert_exit_code(3).stdout;
    assert_contains_all(
        &blocked,
        &[r#""input":{"command":"touch x"}"#, "stdout   looked", "verdict  block", "no touching", " ms"],
    );
    assert!(!env.file_exists("x"));
    let passed =
        env.run(&["hooks", "test", "shell", r#"{"command": "ls"}"#, "--json"]).assert_exit_code(0).json();
    assert_eq!(
        Vec::from_iter(passed["hooks"].as_array().unwrap().iter().map(|hook| &hook["verdict"])),
        ["pass"]
    );
}

#[test]
fn pattern_that_matches_no_tool_only_warns() {
    let warning = |pattern: &str| {
        let env = create_env_with_hooks(json!({ "beforeTool": [{ "match": pattern, "command": "true" }] }));
        env.run(&["permissions", "check", "shell", r#"{"command": "ls"}"#]).assert_exit_code(0).stderr
    };
    for (pattern, fix) in [
        ("mcp__x__*", "`mcp__x__.*`"),
        ("mcp__x", "`mcp__x__.*`"),
        ("edit|Bash", "`shell`"),
        ("Write", "`write`"),
    ] {
        assert_contains_all(&warning(pattern), &["matches no tool", "settings.json:", fix]);
    }
    for pattern in ["*", "edit|write", "mcp__x__.*", "mcp__x__get", "(read|mcp__x__y)", "greps?"] {
        assert_eq!(warning(pattern), "", "{pattern}");
    }
}
