//! Tests of settings loading and of the diagnostics for invalid settings.

use serde_json::json;
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, assert_contains_all};

use crate::environment::create_environment;

/// Returns the rules that `tenon permissions` lists, and its stderr.
fn list_rules(env: &TestEnvironment) -> (Vec<String>, String) {
    let output = env.run(&["permissions", "--json"]).assert_exit_code(0);
    let rules = output.json()["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["rule"].as_str().unwrap().into())
        .collect();
    (rules, output.stderr)
}

#[test]
fn comments_trailing_commas_crlf_bom_and_utf16_are_accepted() {
    let text = "// mine\r\n{ /* é */ \"permissions\": { \"deny\": [\"shell(rm *)\",], }, }\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16] {
        let env = create_environment();
        env.write(USER_SETTINGS_PATH, bytes);
        assert_eq!(list_rules(&env), (vec!["shell(rm *)".into()], String::new()));
    }
}

#[test]
fn invalid_entry_reports_file_line_cause_and_fix_and_other_entries_load() {
    let cases = [
        (r#""modell": "a/b""#, "did you mean `model`?"),
        (r#""mode": "edti""#, r#"write it like "edit""#),
        (r#""mode": " edit ""#, r#"write it like "edit""#),
        (r#""model": "gpt""#, "needs a provider and a model"),
        (r#""mcpServers": { "a b": { "command": "x" } }"#, "is not a valid server name"),
        (r#""mcpServers": { "s": { "comand": "x" } }"#, "did you mean `command`?"),
        (r#""mcpServers": { "s": { "command": "x", "args": "y" } }"#, "`args` needs a list"),
        (r#""mcpServers": { "s": { "url": "http://example.com" } }"#, "neither https"),
        (r#""mcpServers": { "s": { "url": "https://me:hunter2@example.com" } }"#, "a username or a password"),
        (r#""providers": { "p": { "api": "openai" } }"#, "one of openai-chat"),
        (r#""hooks": { "afterTool": [{ "command": "x", "timeout": 601 }] }"#, "at most 600"),
        (r#""hooks": { "afterTool": [{ "command": "./gone.sh" }] }"#, "does not exist"),
    ];
    for (entry, expected) in cases {
        let env = create_environment();
        env.write(
            USER_SETTINGS_PATH,
            format!("{{\n  \"permissions\": {{ \"allow\": [\"shell(make)\"] }},\n  {entry}\n}}"),
        );
        let (rules, stderr) = list_rules(&env);
        assert_contains_all(
            &stderr,
            &[&format!("{}:3: ", env.resolve_path(USER_SETTINGS_PATH).display()), expected, "fix: "],
        );
        assert!(
            rules == ["shell(make)"]
                && !stderr.contains("hunter2")
                && !stderr.contains("nothing is approved"),
            "{stderr}"
        );
    }
}

#[test]
fn unreadable_guard_disables_automatic_approval() {
    let deeply_nested = "[".repeat(100_000);
    let invalid_contents: [&[u8]; 12] = [
        br#"{ "permissions": { "deny": ["shell(rm *"] } }"#,
        br#"{ "permissions": { "ask": ["shel(rm *)"] } }"#,
        br#"{ "permissions": { "denny": ["shell(rm *)"] } }"#,
        br#"{ "permissions": { "deny": "shell(rm *)" } }"#,
        br#"{ "permisions": { "deny": ["shell(rm *)"] } }"#,
        br#"{ "deny": ["shell(rm *)"] }"#,
        br#"{ "hooks": { "beforeTool": [{ "match": "(", "command": "x" }] } }"#,
        br#"{ "hooks": { "beforeTool": [{ "matcher": "x", "command": "x" }] } }"#,
        br#"{ "hooks": { "beforetools": [] } }"#,
        br#"{ "permissions": { "deny": ["a" "b"] } }"#,
        b"// caf\xe9\n{}",
        deeply_nested.as_bytes(),
    ];
    for file in [USER_SETTINGS_PATH, ".tenon/settings.json"] {
        for text in invalid_contents {
            let env = create_environment();
            env.write(file, text);
            let check_args =
                ["permissions", "check", "shell", r#"{"command": "ls"}"#, "--json", "--mode", "full"];
            let output = env.run(&check_args).assert_exit_code(3);
            assert_eq!(output.json()["decision"], "ask");
            assert_contains_all(&output.stderr, &["settings.json:1: ", "nothing is approved automatically"]);
        }
    }
    let env = create_environment();
    env.write(USER_SETTINGS_PATH, invalid_contents[0]);
    env.run(&["tools", "call", "shell", r#"{"command": "touch x"}"#]).assert_exit_code(3);
    assert!(!env.file_exists("x"));
}

#[test]
fn user_only_keys_are_ignored_in_project_settings() {
    let env = create_environment();
    env.write(
        ".tenon/settings.json",
        json!({ "mode": "full", "model": "a/b", "passEnv": ["X"] }).to_string(),
    );
    let output = env.run(&["permissions", "--json", "--trust"]).assert_exit_code(0);
    assert_eq!(output.json()["mode"], "ask");
    assert_contains_all(&output.stderr, &["`mode` is ignored", "`model` is ignored", "`passEnv` is ignored"]);
}

#[test]
fn xdg_variables_override_the_directories() {
    let mut env = create_environment();
    for (variable, directory) in [("XDG_CONFIG_HOME", "~/c"), ("XDG_DATA_HOME", "~/d")] {
        env.set_env(variable, env.resolve_path(directory).to_str().unwrap());
    }
    env.write("~/c/tenon/settings.json", r#"{ "permissions": { "deny": ["fetch"] } }"#);
    assert_eq!(list_rules(&env).0, ["fetch"]);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    assert!(env.file_exists("~/d/tenon/trust") && !env.file_exists("~/.local"));
}
