//! End-to-end tests of rules and modes. `tenon-policy` tests the verdicts for individual commands.

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, assert_contains_all};

use crate::{environment::create_environment, shell::shell_call};

fn get_decision(env: &TestEnvironment, mode: &str, (tool, arguments): &(&str, Value)) -> String {
    let output = env.run(&["permissions", "check", tool, &arguments.to_string(), "--mode", mode, "--json"]);
    let decision = output.json()["decision"].as_str().unwrap().to_owned();
    output.assert_exit_code(if decision == "allow" { 0 } else { 3 });
    decision
}

#[test]
fn each_mode_gives_the_documented_decisions() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    env.run(&["tools", "list"]).assert_exit_code(0);
    env.merge_settings(json!({ "hooks": { "afterTool": [{ "command": "sh scripts/check.sh" }] } }));
    env.write("scripts/check.sh", "");
    std::os::unix::fs::symlink(&env.home, env.resolve_path("out")).unwrap();
    let write = |path| ("write", json!({ "path": path, "content": "" }));
    let cases = [
        (("read", json!({ "path": "src/lib.rs" })), "allow allow allow allow"),
        (("read", json!({ "path": "out/notes" })), "ask ask ask allow"),
        (("read", json!({ "path": ".env" })), "ask ask ask allow"),
        (write("src/lib.rs"), "ask allow deny allow"),
        (write("out/notes"), "ask ask deny allow"),
        (write(".git/hooks/pre-commit"), "ask ask deny allow"),
        (write(".tenon/settings.json"), "ask ask deny allow"),
        (write("scripts/check.sh"), "ask ask deny allow"),
        (shell_call("git status | head"), "allow allow allow allow"),
        (shell_call("cargo test"), "ask ask deny allow"),
        (("mcp__srv__echo", json!({})), "allow allow allow allow"),
        (("mcp__srv__append", json!({})), "ask ask deny allow"),
        (("run_script", json!({ "code": "" })), "allow allow allow allow"),
    ];
    for (call, expected) in cases {
        assert_eq!(
            ["ask", "edit", "plan", "full"].map(|mode| get_decision(&env, mode, &call)).join(" "),
            expected,
            "{call:?}"
        );
    }
    assert_eq!(env.count_server_starts("srv"), 1, "`permissions check` must not start the server");
}

#[test]
fn denied_subcommand_blocks_the_entire_command() {
    let env = create_environment();
    let flags = ["--deny", "shell(touch *)", "--allow", "shell(echo *)"];
    let (output, results) =
        env.run_tool_calls(&flags, [shell_call("echo a && touch x"), shell_call("echo $(touch x)")]);
    output.assert_exit_code(0);
    results.iter().for_each(|result| assert_contains_all(result, &["Denied", "touch x"]));
    assert!(!env.file_exists("x"));
}

#[test]
fn check_reports_the_rule_and_its_source_location() {
    let env = create_environment();
    env.write(USER_SETTINGS_PATH, "{ \"permissions\": {\n\"deny\": [\"shell(git push *)\"] } }");
    let check = ["permissions", "check", "shell", r#"{"command": "ls && git push origin"}"#];
    let verdict = env.run(&[&check[..], &["--json"]].concat()).assert_exit_code(3).json();
    let source = format!("{}:2", env.resolve_path(USER_SETTINGS_PATH).display());
    assert_eq!(
        [&verdict["decision"], &verdict["rule"], &verdict["source"]],
        ["deny", "shell(git push *)", &source]
    );
    assert_contains_all(&env.run(&check).stdout, &["deny: ", "git push origin", &source]);
}

#[test]
fn rules_match_mcp_arguments_and_override_the_read_only_hint() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    env.merge_settings(
        json!({ "permissions": { "allow": ["mcp(srv__set, value=safe)"], "ask": ["mcp(srv__echo)"] } }),
    );
    let set = |value| ("mcp__srv__set", json!({ "value": value }));
    let calls = [set("safe"), set("other"), ("mcp__srv__echo", json!({ "text": "x" }))];
    let (output, results) = env.run_tool_calls(&["--output-format", "json"], calls);
    assert_eq!(results.map(|result| result.contains("needs approval")), [false, true, true]);
    let denied = &output.assert_exit_code(3).json()["denied"];
    assert_eq!([&denied[0]["rule"], &denied[1]["rule"]], [&json!("mcp(srv__set)"), &Value::Null]);
}

#[test]
fn cli_tool_call_is_preapproved_but_deny_rules_apply() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let append = ["tools", "call", "mcp__srv__append", r#"{"path": "f", "text": "x"}"#];
    env.run(&[&append[..], &["--deny", "mcp(srv)"]].concat()).assert_exit_code(3);
    assert!(!env.file_exists("f"));
    env.run(&append).assert_exit_code(0);
    assert!(env.file_exists("f"));
    env.run(&["tools", "call", "mcp__srv__fail"]).assert_exit_code(1);
}

#[test]
fn message_quotes_its_rule_once() {
    let env = create_environment();
    env.merge_settings(json!({ "permissions": { "deny": ["shell(make *)"], "allow": ["shel(ls)"] } }));
    let output = env.run(&["permissions", "check", "shell", r#"{"command": "make"}"#]).assert_exit_code(3);
    assert_eq!(
        [output.stdout.matches("shell(make *)").count(), output.stderr.matches("shel(ls)").count()],
        [1, 1]
    );
}

#[test]
fn check_reports_an_uncached_tool_list() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let check = |tool, mode| env.run(&["permissions", "check", tool, "--mode", mode]);
    for mode in ["ask", "plan"] {
        assert_contains_all(
            &check("mcp__srv__echo", mode).assert_exit_code(3).stdout,
            &["not known yet", "`tenon mcp list`"],
        );
    }
    assert_eq!(env.count_server_starts("srv"), 0);
    env.run(&["mcp", "list"]).assert_exit_code(0);
    check("mcp__srv__echo", "plan").assert_exit_code(0);
    assert_contains_all(&check("mcp__srv__set", "ask").stdout, &["not marked read-only"]);
    assert_contains_all(&check("mcp__srv__new", "ask").stdout, &["`tenon mcp list --refresh`"]);
}
