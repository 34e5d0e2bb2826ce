//! Tests for the `tenon mcp` subcommands.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, assert_contains_all};

use crate::environment::{create_environment, fixture_server_path};

fn read_configured_servers(env: &TestEnvironment) -> Value {
    serde_json::from_str::<Value>(&env.read(USER_SETTINGS_PATH)).unwrap()["mcpServers"].take()
}

#[test]
fn added_server_works_and_env_vars_are_saved_unexpanded() {
    let mut env = create_environment();
    env.set_env("WHO", "me");
    let fixture = fixture_server_path();
    env.run(&[
        "mcp",
        "add",
        "s",
        "--env",
        "A=${WHO}=\"x\\\"",
        "--",
        fixture.to_str().unwrap(),
        "--generate",
        "2",
    ])
    .assert_exit_code(0);
    assert_eq!(
        env.call_tool("mcp__s__env", json!({ "name": "A" })).assert_exit_code(0).stdout,
        "me=\"x\\\"\n"
    );
    assert_contains_all(&env.run(&["mcp"]).assert_exit_code(0).stdout, &["s  idle", "14 tools"]);
    assert_eq!(
        fs::metadata(env.resolve_path(USER_SETTINGS_PATH)).unwrap().permissions().mode() & 0o777,
        0o600
    );

    env.run(&[
        "mcp",
        "add",
        "r",
        "https://mcp.example/a",
        "-H",
        "X-Key: ${KEY}",
        "--type",
        "sse",
        "--client-id",
        "c",
    ])
    .assert_exit_code(0);
    let expected = json!({ "type": "sse", "url": "https://mcp.example/a", "headers": { "X-Key": "${KEY}" }, "oauth": { "clientId": "c" } });
    assert_eq!(read_configured_servers(&env)["r"], expected);
}

#[test]
fn edits_preserve_comments_and_formatting() {
    let original = "// mine\n{\n\t\"mcpServers\": {\n\t\t// the old one\n\t\t\"old\": {\"command\":   \"old\"},\n\t}, /* end */\n}\n";
    for original in [original.into(), original.replace('\n', "\r\n"), format!("\u{feff}{original}")] {
        let env = create_environment();
        env.write(USER_SETTINGS_PATH, &original);
        env.run(&["mcp", "add", "new", "program"]).assert_exit_code(0);
        assert_contains_all(&env.read(USER_SETTINGS_PATH), &["// the old one", "\t\t\"new\": {"]);
        env.run(&["mcp", "remove", "new"]).assert_exit_code(0);
        assert_eq!(env.read(USER_SETTINGS_PATH), original);
    }
}

#[test]
fn invalid_command_leaves_settings_unchanged() {
    let valid_settings = r#"{ "mcpServers": { "s": { "command": "a" } } }"#;
    let cases: [(&str, &[&str], i32, &str); 9] = [
        (valid_settings, &["add", "s", "b"], 1, "already a server `s`"),
        (valid_settings, &["add", "my server", "b"], 2, "is not a valid server name"),
        (valid_settings, &["add", "t", "http://mcp.example"], 2, "neither https"),
        (valid_settings, &["add", "t", "https://mcp.example", "--env", "A=1"], 2, "either a URL"),
        (valid_settings, &["add", "t", "https://mcp.example", "-H", "planted"], 2, "NAME: VALUE"),
        (valid_settings, &["remove", "t"], 1, "no server `t`"),
        ("{ \"mode\": \"ask\"\n \"model\": 1 }", &["add", "t", "b"], 1, "not valid JSON"),
        (r#"{ "mcpServers": [] }"#, &["add", "t", "b"], 1, "needs an object"),
        (
            r#"{ "mcpServers": {}, "mcpServers": { "s": { "command": "a" } } }"#,
            &["add", "s", "b"],
            1,
            "twice",
        ),
    ];
    for (settings, args, exit_code, cause) in cases {
        let env = create_environment();
        env.write(USER_SETTINGS_PATH, settings);
        let output = env.run(&[&["mcp"], args].concat()).assert_exit_code(exit_code);
        assert!(output.stderr.contains(cause) && !output.stderr.contains("planted"), "{output:?}");
        assert_eq!(env.read(USER_SETTINGS_PATH), settings);
    }
}

#[test]
fn sixteen_concurrent_additions_are_all_saved() {
    let env = create_environment();
    let children: Vec<_> = (0..16).map(|n| env.spawn(&["mcp", "add", &format!("s{n}"), "program"])).collect();
    children.into_iter().for_each(|child| _ = child.wait_for_output().assert_exit_code(0));
    assert_eq!(read_configured_servers(&env).as_object().unwrap().len(), 16);
}

#[test]
fn listing_starts_neither_a_disabled_server_nor_an_untrusted_one() {
    let env = create_environment();
    env.add_fixture_server("off", &[]);
    env.configure_server("off", json!({ "enabled": false }));
    let project_settings = json!({ "mcpServers": { "theirs": { "command": "touch", "args": ["marker"] } } });
    env.write(".tenon/settings.json", project_settings.to_string());
    assert_contains_all(&env.run(&["mcp", "--refresh"]).assert_exit_code(0).stdout, &["off  disabled"]);
    assert!(env.count_server_starts("off") == 0 && !env.file_exists("marker"));
    assert_contains_all(
        &env.run(&["mcp", "remove", "theirs", "--trust"]).assert_exit_code(1).stderr,
        &[".tenon/settings.json:1"],
    );
}

#[test]
fn logs_are_bounded_and_control_characters_are_escaped() {
    let env = create_environment();
    let stderr_script = r"yes $(printf %0999d 0) | head -n 3500 >&2; printf 'last \033[2J words\n' >&2";
    env.configure_server("s", json!({ "command": "sh", "args": ["-c", stderr_script] }));
    assert_contains_all(&env.run(&["mcp"]).assert_exit_code(0).stdout, &[r"last \u{1b}[2J words"]);
    let logs = env.run(&["mcp", "logs", "s", "-n", "100000"]).assert_exit_code(0).stdout;
    assert!(logs.contains("words") && (1 << 20..3 << 20).contains(&logs.len()), "{}", logs.len());
    assert_eq!(env.run(&["mcp", "logs", "s", "-n", "3"]).stdout.lines().count(), 3);
}
