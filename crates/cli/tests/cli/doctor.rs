//! Tests of `tenon doctor` and of the generated completions, man page and settings schema.

use serde_json::{Value, json};
use tenon_test_support::{Api, ProcessOutput, USER_SETTINGS_PATH, assert_contains_all, run_command};

use crate::environment::create_environment;

/// Formats each check in the JSON `output` as `STATUS AREA: MESSAGE`.
fn format_checks(output: &ProcessOutput) -> String {
    let format_line = |check: &Value| {
        let [status, area, message] = ["status", "area", "message"].map(|key| check[key].as_str().unwrap());
        format!("{status} {area}: {message}\n")
    };
    output.json()["checks"].as_array().unwrap().iter().map(format_line).collect()
}

#[test]
fn valid_configuration_passes_without_sending_a_prompt_or_running_a_hook() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, []);
    model.serve_json("/v1/models", json!({ "data": [{ "id": "model" }] }));
    env.add_fixture_server("notes", &[]);
    env.merge_settings(json!({ "hooks": { "sessionStart": [{ "command": "touch ran" }] } }));
    let report = format_checks(&env.run(&["doctor", "--json"]).assert_exit_code(0));
    assert_contains_all(
        &report,
        &["ok model: mock/model is listed", "ok servers: notes: ", "ok hooks: 1 hook;"],
    );
    assert!(model.requests().is_empty() && !env.file_exists("ran"));

    let report = format_checks(&env.run(&["doctor", "--json"]).assert_exit_code(0));
    assert_eq!(
        env.count_server_starts("notes"),
        2,
        "a cached list does not show that a server works: {report}"
    );
}

#[test]
fn each_failure_is_reported_in_its_area() {
    let env = create_environment();
    env.merge_settings(json!({
        "fullscreen": true,
        "mcpServers": { "broken": { "command": "sh", "args": ["-c", "echo no database >&2; exit 3"] } },
        "hooks": { "beforeTool": [{ "command": "~/gone/guard.sh" }] },
    }));
    env.write("~/.config/tenon/keybindings.json", r#"{"f2": "mdoe"}"#);
    env.write("~/.agents/plugins/torn/plugin.json", "{");
    env.write(".mcp.json", r#"{"mcpServers": {"theirs": {"command": "touch", "args": ["ran"]}}}"#);
    let report = format_checks(&env.run(&["doctor", "--json"]).assert_exit_code(1));
    for (prefix, expected) in [
        ("fail settings", "unknown key `fullscreen`"),
        ("warn trust", "not trusted"),
        ("fail model", "no model is set"),
        ("fail servers", "broken"),
        ("fail plugins", "plugin.json:1"),
        ("fail hooks", "guard.sh, which does not exist"),
        ("fail terminal", "`mdoe`"),
    ] {
        assert!(
            report.lines().any(|line| line.starts_with(prefix) && line.contains(expected)),
            "{prefix}: {report}"
        );
    }
    assert_contains_all(&report, &["no database"]);
    assert!(!env.file_exists("ran"));
}

#[test]
fn unknown_tool_in_a_filter_is_a_warning() {
    let env = create_environment();
    env.add_fixture_server("notes", &[]);
    env.merge_settings(json!({ "mcpServers": { "notes": { "disabled_tools": ["ecoh", "set"] } } }));
    let report = format_checks(&env.run(&["doctor", "--json"]));
    assert_contains_all(
        &report,
        &["warn servers: notes: ", "`ecoh`, which is not one of its tools; did you mean `echo`?"],
    );
    assert!(!report.contains("`set`"));
}

#[test]
fn scale_to_zero_endpoint_is_not_contacted() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, []);
    env.merge_settings(json!({ "providers": { "mock": { "sleeps": true } } }));
    assert_contains_all(&env.run(&["doctor"]).assert_exit_code(0).stdout, &["not contacted"]);
    assert!(model.auxiliary_requests().is_empty());
}

#[test]
fn bash_completes_a_subcommand() {
    let env = create_environment();
    let script = env.run(&["completions", "bash"]).assert_exit_code(0).stdout;
    env.write("tenon.bash", script);
    let completion_script = "source tenon.bash; COMP_WORDS=(tenon tools se); COMP_CWORD=2; _tenon tenon se tools; echo $COMPREPLY";
    let completions = run_command(&mut env.build_program_command("bash", &["-c", completion_script]));
    assert_eq!(completions.stdout, "search\n");
}

#[test]
fn the_man_page_has_nested_subcommands_and_their_flags() {
    let page = create_environment().run(&["man"]).assert_exit_code(0).stdout;
    assert_contains_all(&page, &[".TH tenon 1", ".SS tenon mcp add", r"\-\-callback\-port", "Exit codes"]);
}

#[test]
fn schema_validation_matches_settings_validation() {
    let env = create_environment();
    let schema = jsonschema::validator_for(&env.run(&["schema"]).assert_exit_code(0).json()).unwrap();
    let server = |entry: Value| json!({ "mcpServers": { "a": entry } });
    let cases = [
        (true, json!({ "$schema": "x.json", "model": "ollama/x", "mode": "auto", "keepAwake": "1.5h" })),
        (
            true,
            json!({ "providers": { "ollama": { "api": "gemini", "options": { "a": [1] }, "start": ["x"] } } }),
        ),
        (true, json!({ "remoteListen": { "address": "0.0.0.0" }, "remotePairing": "ask" })),
        (true, json!({ "hooks": { "afterTool": [{ "command": "true", "timeout": 600 }] } })),
        (true, json!({ "permissions": { "deny": ["shell(rm *)"] } })),
        (true, server(json!({ "command": "x", "env": { "PORT": 80 }, "expose": ["get"] }))),
        (
            true,
            server(json!({ "url": "https://a.example", "oauth": { "scopes": "a b", "callbackPort": 80 } })),
        ),
        (false, json!({ "modle": "a/b" })),
        (false, json!({ "model": "bare" })),
        (false, json!({ "mode": "yolo" })),
        (false, json!({ "keepAwake": 15 })),
        (false, json!({ "providers": { "ollama": { "contextWindow": 0 } } })),
        (false, json!({ "hooks": { "afterTool": [{ "command": "true", "timeout": 601 }] } })),
        (false, json!({ "hooks": { "preTool": [] } })),
        (false, json!({ "permissions": { "deny": "shell" } })),
        (false, server(json!({ "command": "x", "expose": "all" }))),
        (false, server(json!({ "url": "https://a.example", "oauth": { "callbackPort": 70000 } }))),
    ];
    for (is_valid, settings) in cases {
        env.write(USER_SETTINGS_PATH, settings.to_string());
        assert_eq!(schema.is_valid(&settings), is_valid, "{settings}");
        assert_eq!(!env.run(&["hooks"]).stderr.contains("warning"), is_valid, "{settings}");
    }
}
