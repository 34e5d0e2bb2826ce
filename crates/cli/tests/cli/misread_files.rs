//! Tests that a file with an unexpected name, encoding, key or variable syntax is read correctly or reported.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, assert_contains_all};

use crate::{
    environment::create_environment,
    plugin_builder::{MANIFEST_SCHEMA, PluginEnvironment, format_diagnostics},
    remote::RemoteServer,
};

const DENY_SETTINGS: &str = r#"{ "permissions": { "deny": ["shell(rm *)"] } }"#;

/// Returns the decision for `command` in `full` mode, and the warnings.
fn check_command(env: &TestEnvironment, command: &str) -> (Value, String) {
    let arguments = json!({ "command": command }).to_string();
    let output = env.run(&["permissions", "check", "shell", &arguments, "--json", "--mode", "full"]);
    (output.json()["decision"].take(), output.stderr)
}

/// Returns the messages of the `doctor` checks that fail in `area`.
fn list_doctor_failures(env: &TestEnvironment, area: &str) -> String {
    let report = env.run(&["doctor", "--json"]).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let failures = checks.filter(|check| check["area"] == area && check["status"] == "fail");
    failures.map(|check| format!("{}\n", check["message"].as_str().unwrap())).collect()
}

#[test]
fn misnamed_file_that_may_hold_guards_disables_automatic_approval() {
    let cases = [
        ("~/.config/tenon/settings.jsonc", "name it settings.json"),
        ("~/.config/tenon/config.toml", "move its contents to settings.json"),
        (".tenon/Settings.json", "name it settings.json"),
        (".tenon/settings.json.txt", "name it settings.json"),
        (".tenon/settings.local.json", "move its contents to settings.json"),
        (".tenon/hooks.json", "`hooks` in settings.json"),
        (".Tenon/settings.json", "name it .tenon"),
        (".claude/settings.local.jsonc", "name it settings.local.json"),
    ];
    for (file, fix) in cases {
        let env = create_environment();
        env.write(file, DENY_SETTINGS);
        let (decision, stderr) = check_command(&env, "rm x");
        if decision == "deny" {
            assert!(
                env.file_exists(".tenon/settings.json"),
                "only a case-insensitive file system reads {file}"
            );
            continue;
        }
        assert_eq!(decision, "ask", "{file}");
        assert_contains_all(&stderr, &["is not read", fix, "nothing is approved automatically"]);
        assert_contains_all(&list_doctor_failures(&env, "settings"), &[fix]);
    }
}

#[test]
fn second_settings_file_is_reported_unless_a_symlink_reads_it() {
    let env = create_environment();
    env.write(".tenon/settings.jsonc", DENY_SETTINGS);
    symlink("settings.jsonc", env.resolve_path(".tenon/settings.json")).unwrap();
    assert_eq!(check_command(&env, "rm x"), (json!("deny"), String::new()));
    env.write(".tenon/settings.json5", DENY_SETTINGS);
    assert_contains_all(
        &check_command(&env, "ls").1,
        &["merge it into settings.json", "nothing is approved"],
    );
}

#[test]
fn other_misnamed_files_are_reported_with_their_fix() {
    let cases = [
        ("agent.md", "name it AGENTS.md"),
        (".mcp.jsonc", "name it .mcp.json"),
        (".tenon/mcp.json", "`mcpServers` in settings.json"),
        (".tenon/AGENTS.md", "at the project's root"),
        (".tenon/command/review.md", "name it commands"),
        (".tenon/commands/review.md.txt", "name it review.md"),
        (".claude/agents/v1.2.markdown", "name it v1.2.md"),
        (".tenon/skills/review.md", "skills/review/SKILL.md"),
        (".agents/skills/review/review.md", "move its contents to SKILL.md"),
        (".agents/skills/group/review/SKILL.md", "directly into skills/"),
        ("~/.agents/skill/review/SKILL.md", "name it skills"),
        ("~/.config/tenon/keybinding.json", "name it keybindings.json"),
        #[cfg(target_os = "linux")]
        ("agents.md", "name it AGENTS.md"),
        #[cfg(target_os = "linux")]
        (".tenon/commands/review.MD", "name it review.md"),
    ];
    let env = create_environment();
    cases.iter().for_each(|(file, _)| env.write(file, "{}"));
    // `commands` exists beside `command`, so that fix is a merge.
    let failures = list_doctor_failures(&env, "settings").replace("merge it into", "name it");
    assert_eq!(failures.matches("is not read").count(), cases.len(), "{failures}");
    assert_contains_all(&failures, &cases.map(|(_, fix)| fix));
    assert_eq!(check_command(&env, "rm x").0, "allow");
}

#[test]
fn unrelated_files_are_not_reported() {
    let env = create_environment();
    let files = [
        "mcp.json",
        "claude/notes.md",
        "agents/agents.py",
        ".claude.json",
        ".tenon/settings.json.bak",
        ".tenon/skills/README.md",
        ".tenon/commands/run.sh",
        "~/.config/tenon/settings.schema.json",
    ];
    files.iter().for_each(|file| env.write(file, "{}"));
    assert_eq!(check_command(&env, "rm x"), (json!("allow"), String::new()));
}

#[test]
fn misnamed_plugin_components_are_reported() {
    let cases = [
        ("plugin.json", "mcp.jsonc", "name it mcp.json", "allow"),
        #[cfg(target_os = "linux")]
        ("plugin.json", "MCP.json", "name it mcp.json", "allow"),
        ("plugin.json", "dev.tenon/hooks.jsonc", "name it hooks.json", "ask"),
        ("plugin.json", "dev-tenon/hooks.json", "name it dev.tenon", "ask"),
        ("plugin.jsonc", "README.md", "name it plugin.json", "allow"),
        (".claude-plugin/plugin.json", "mcp.json", "name it .mcp.json", "allow"),
        (".claude-plugin/plugin.json", "hooks/hook.json", "name it hooks.json", "ask"),
        (".claude-plugin/plugins.json", "README.md", "name it plugin.json", "allow"),
    ];
    for (manifest_file, file, fix, decision) in cases {
        let env = create_environment();
        let manifest = json!({ "$schema": MANIFEST_SCHEMA, "name": "kit" });
        env.plugin_builder("kit").write_file(manifest_file, manifest).write_file(file, "{}");
        assert_contains_all(&format_diagnostics(&env.get_only_plugin()), &["is not read", fix]);
        assert_eq!(check_command(&env, "rm x").0, decision, "{file}");
    }
    let env = create_environment();
    let manifest = json!({ "name": "kit", "mcpServers": "./mcp.json" });
    env.plugin_builder("kit").write_file(".claude-plugin/plugin.json", manifest).write_file("mcp.json", "{}");
    assert_eq!(format_diagnostics(&env.get_only_plugin()), "");
}

#[test]
fn other_variable_syntaxes_are_expanded_in_headers_and_env() {
    let mut env = create_environment();
    env.set_env("TOK", "abc");
    let remote = RemoteServer::start(&env, "remote", &[]);
    let headers =
        json!({ "A": "Bearer ${env:TOK}", "B": "Bearer $TOK", "C": "%TOK%", "D": "Bearer ${UNSET:-}" });
    env.configure_server("remote", json!({ "url": remote.build_url("/mcp"), "headers": headers }));
    env.call_tool("mcp__remote__get", json!({})).assert_exit_code(0);
    let sent = &remote.requests()[0]["headers"];
    assert_eq!(
        json!(["a", "b", "c", "d"].map(|name| &sent[name])),
        json!(["Bearer abc", "Bearer abc", "abc", null])
    );

    env.plugin_builder("kit").write_server_wrapper("serve", "").write_file(
        ".mcp.json",
        json!({ "s": { "command": "$PLUGIN_ROOT/serve", "env": { "A": "$TOK $$TOK" } } }),
    );
    assert_eq!(env.get_server_env_var("kit", "A"), "abc $TOK");
}

#[test]
fn header_without_a_usable_value_is_reported_and_not_sent() {
    let cases = [
        ("${OPENAI_API_KEY}", "OPENAI_API_KEY is a model provider's API key"),
        ("${EMPTY}", "EMPTY is empty"),
        ("$UNSET", "UNSET is not set"),
        ("$(cat key)", "cannot expand"),
    ];
    let mut env = create_environment();
    env.set_env("OPENAI_API_KEY", "the-key");
    env.set_env("EMPTY", "");
    let remote = RemoteServer::start(&env, "remote", &[]);
    for (placeholder, cause) in cases {
        let headers = json!({ "Authorization": format!("Bearer {placeholder}") });
        let servers = json!({ "s": { "url": remote.build_url("/mcp"), "headers": headers } });
        env.create_plugin("kit").write_file("mcp.json", servers);
        let failures = list_doctor_failures(&env, "servers") + &list_doctor_failures(&env, "plugins");
        assert_contains_all(&failures, &[cause]);
    }
    assert!(remote.requests().iter().all(|request| request["headers"]["authorization"].is_null()));

    let server = json!({ "type": "sse", "url": "https://mcp.example", "headers": { "A": "Bearer ${TOK}" } });
    env.create_plugin("kit").write_mcp_config(json!({ "s": server }));
    assert_contains_all(&format_diagnostics(&env.get_only_plugin()), &["does not expand TOK in `A`"]);
}

#[test]
fn instructions_with_nul_bytes_are_reported_and_not_sent() {
    let env = create_environment();
    env.write("AGENTS.md", Vec::from_iter("Use tabs.".encode_utf16().flat_map(u16::to_le_bytes)));
    let (output, request) = env.capture_first_request(&["hello"]);
    assert_contains_all(&output.stderr, &["AGENTS.md:1: this line has a NUL byte", "save the file as UTF-8"]);
    assert!(!format!("{request:?}").contains("Follow these instructions"));
}

#[test]
fn instructions_in_the_claude_directory_are_sent() {
    let env = create_environment();
    env.write(".claude/CLAUDE.md", "Use tabs.");
    assert_contains_all(&format!("{:?}", env.capture_first_request(&["hello"]).1), &["Use tabs."]);
}

#[test]
fn carriage_return_ends_a_line() {
    let env = create_environment();
    env.write(".tenon/settings.json", format!("// mine\r{DENY_SETTINGS}\r"));
    assert_eq!(check_command(&env, "rm x"), (json!("deny"), String::new()));
    env.write(".tenon/commands/fix.md", "---\rdescription: Fixes\r---\rFirst\rSecond\r");
    assert_eq!(env.capture_prompt("/fix"), "First\nSecond");
}

#[test]
fn front_matter_keys_ignore_case_and_misspelled_restrictions_skip_the_entry() {
    let env = create_environment();
    let skills = [
        ("upper", "Description: Brews tea\nlicense: MIT"),
        ("manual", "description: Hidden one\nDisable_Model_Invocation: true"),
        ("typo", "description: Hidden two\ndisable-model-invokation: true"),
        ("value", "description: Hidden three\ndisable-model-invocation: ture"),
        ("minor", "descripton: x"),
    ];
    for (name, fields) in skills {
        env.write(&format!("~/.agents/skills/{name}/SKILL.md"), format!("---\n{fields}\n---\nBody"));
    }
    let (output, request) = env.capture_first_request(&["hello"]);
    let request = format!("{request:?}");
    assert_contains_all(&request, &["upper: Brews tea", "minor: Body"]);
    assert!(!request.contains("Hidden"), "{request}");
    let expected = ["mean `disable-model-invocation`?", "needs true or false", "mean `description`?"];
    assert_contains_all(&output.stderr, &expected);
    assert_eq!(output.stderr.matches("fix: ").count(), expected.len(), "{}", output.stderr);
}

#[test]
fn key_that_may_disable_a_server_never_leaves_it_running() {
    let cases = [
        (json!({ "disabled": true, "enabled": true }), 0),
        (json!({ "active": false }), 0),
        (json!({ "excludeTools": ["set"] }), 0),
        (json!({ "allowedTools": ["get"] }), 0),
        (json!({ "disabled": false, "isActive": true, "alwaysAllow": ["get"] }), 1),
    ];
    for (fields, start_count) in cases {
        let env = create_environment();
        env.add_fixture_server("s", &[]);
        env.configure_server("s", fields.clone());
        let output = env.run(&["tools", "list"]);
        assert_eq!(env.count_server_starts("s"), start_count, "{fields}");
        assert_eq!(output.stderr.contains("remove it"), start_count == 1, "{}", output.stderr);
    }
    let env = create_environment();
    env.write(USER_SETTINGS_PATH, r#"{ "disallowedTools": ["shell"] }"#);
    assert_eq!(check_command(&env, "ls").0, "ask");
}
