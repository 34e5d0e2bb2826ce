//! Tests for `tenon import` and `tenon plugins import-mcp`.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use serde_json::{Value, json};
use tenon_test_support::{
    Process, ProcessOutput, TestEnvironment, USER_SETTINGS_PATH, assert_contains_all,
    wait_until_with_interval,
};

use crate::{
    environment::{create_environment, fixture_server_path},
    plugin_builder::{PluginEnvironment, build_claude_hook, collect_field},
    remote::RemoteServer,
};

/// A substring of every secret in these tests.
const SECRET: &str = "s3cret";

fn servers_with_secrets() -> Value {
    json!({ "mcpServers": {
        "web": {
            "type": "http",
            "url": "https://mcp.example.com/s3cret-path?key=s3cret-query",
            "headers": { "Authorization": "Bearer s3cret-header" },
            "oauth": { "clientId": "me", "clientSecret": "s3cret-client" },
            "headersHelper": "echo s3cret-helper",
        },
        "db": { "command": "db-server", "args": ["--password=s3cret-argument"], "env": { "DB_KEY": "s3cret-variable" } },
        "unsafe": { "url": "https://me:s3cret-password@example.com" },
    } })
}

#[track_caller]
fn assert_reported_without_secrets(output: &ProcessOutput) {
    let names = [
        "contacts mcp.example.com",
        "headers Authorization",
        "login client",
        "variables DB_KEY",
        "`headersHelper`",
        "unsafe is skipped",
    ];
    assert_contains_all(&output.stdout, &names);
    assert!(!format!("{output:?}").contains(SECRET), "{output:#?}");
}

#[track_caller]
fn assert_private_with_secrets(env: &TestEnvironment, file: &str) {
    assert_contains_all(&env.read(file), &["s3cret-header", "s3cret-client", "s3cret-variable"]);
    assert_eq!(fs::metadata(env.resolve_path(file)).unwrap().permissions().mode() & 0o777, 0o600);
}

fn read_settings(env: &TestEnvironment) -> Value {
    serde_json::from_str(&env.read(USER_SETTINGS_PATH)).unwrap()
}

#[test]
fn import_mcp_keeps_secrets_private_and_out_of_its_report() {
    let (env, list) = (create_environment(), servers_with_secrets().to_string());
    assert_reported_without_secrets(
        &env.run_with_input(&["plugins", "import-mcp", "work", "--dry-run"], &list).assert_exit_code(0),
    );
    assert!(!env.file_exists("~/.agents"));
    assert_reported_without_secrets(
        &env.run_with_input(&["plugins", "import-mcp", "work"], &list).assert_exit_code(0),
    );
    assert_private_with_secrets(&env, "~/.agents/plugins/work/mcp.json");
    let plugin = env.get_only_plugin();
    assert_eq!(
        (collect_field(&plugin["servers"], "name"), &plugin["problems"]),
        (vec!["web", "db"], &json!([]))
    );
    for listing in [&["plugins"][..], &["plugins", "--json"], &["plugins", "check", "~/.agents/plugins/work"]]
    {
        assert!(!format!("{:?}", env.run(listing)).contains(SECRET));
    }
    assert_contains_all(
        &env.run_with_input(&["plugins", "import-mcp", "work"], &list).assert_exit_code(1).stderr,
        &["already installed"],
    );
}

#[test]
fn invalid_server_list_is_reported_without_quoting_values() {
    let cases = [
        ("", "no server"),
        ("{ \"mcpServers\": {\n\"a\": s3cret } }", "standard input:2: not valid JSON"),
        ("[mcp_servers.a]\ntoken = s3cret", "standard input:2: neither JSON nor valid TOML"),
        (r#"{ "mcpServers": { "a": { "command": "x", "args": "s3cret" } } }"#, "`args` needs a list"),
    ];
    for (input, cause) in cases {
        let env = create_environment();
        let output = env.run_with_input(&["plugins", "import-mcp", "work"], input).assert_exit_code(1);
        assert_contains_all(&output.stderr, &[cause]);
        assert!(!output.stderr.contains(SECRET) && !env.file_exists("~/.agents"), "{output:#?}");
    }
}

#[test]
fn imported_header_is_expanded_on_connect_and_never_displayed() {
    let mut env = create_environment();
    let remote = RemoteServer::start(&env, "own", &["--token", "s3cret-token"]);
    let url = remote.build_url("/mcp");
    let lists = [
        ("claude", json!({ "mcpServers": { "s": { "url": url, "headers": { "Authorization": "Bearer ${TOKEN}" } } } }).to_string()),
        ("codex", format!("model = \"any\"\n[mcp_servers.s]\nurl = \"{url}\"\nbearer_token_env_var = \"TOKEN\"")),
    ];
    for (name, list) in &lists {
        assert_contains_all(
            &env.run_with_input(&["plugins", "import-mcp", name], list).assert_exit_code(0).stdout,
            &["reads TOKEN"],
        );
        assert_contains_all(
            &env.call_tool(&format!("mcp__{name}__get"), json!({})).assert_exit_code(1).stderr,
            &["TOKEN is not set"],
        );
    }
    env.set_env("TOKEN", "s3cret-token");
    for (name, _) in lists {
        env.call_tool(&format!("mcp__{name}__get"), json!({})).assert_exit_code(0);
        assert_contains_all(&env.read(&format!("~/.agents/plugins/{name}/mcp.json")), &["Bearer ${TOKEN}"]);
    }
    assert!(!format!("{:?}", env.run(&["mcp", "list", "--json"])).contains(SECRET));
}

#[test]
fn imported_relative_command_resolves_against_the_project() {
    let env = create_environment();
    env.directory_builder("tools").write_server_wrapper("serve", "");
    let list = json!({ "servers": { "s": { "command": "./tools/serve" } } });
    env.run_with_input(&["plugins", "import-mcp", "work"], &list.to_string()).assert_exit_code(0);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    env.call_tool("mcp__work__get", json!({})).assert_exit_code(0);
}

#[test]
fn import_changes_nothing_without_consent_and_keeps_secrets_private() {
    let env = create_environment();
    env.write("~/.claude.json", servers_with_secrets().to_string());
    env.write(USER_SETTINGS_PATH, "// mine\n{}");
    assert_reported_without_secrets(&env.run(&["import", "--dry-run"]).assert_exit_code(0));
    assert_contains_all(&env.run(&["import"]).assert_exit_code(3).stderr, &["--yes"]);
    assert_eq!(env.read(USER_SETTINGS_PATH), "// mine\n{}");
    assert_reported_without_secrets(&env.run(&["import", "--yes"]).assert_exit_code(0));
    assert_private_with_secrets(&env, USER_SETTINGS_PATH);
    assert!(env.read(USER_SETTINGS_PATH).starts_with("// mine\n"));
}

#[test]
fn one_import_covers_a_complete_claude_code_configuration() {
    let env = create_environment();
    let servers = |name: &str| json!({ "mcpServers": { name: { "command": fixture_server_path() } } });
    let mut state = servers("everywhere");
    state["projects"] =
        json!({ env.project.to_str().unwrap(): servers("here"), "/another": servers("there") });
    env.write("~/.claude.json", state.to_string());
    env.directory_builder("~/.agents").write_skill("shared");
    let claude = env.directory_builder("~/.claude");
    claude
        .write_skill("brew")
        .create_symlink("skills/shared", "../../.agents/skills/shared")
        .create_symlink("skills/gone", "nowhere");
    claude
        .write_file("commands/fix.md", "Fix $0.")
        .write_file("agents/scout.md", "Scout.")
        .write_file("CLAUDE.md", "Be brief.");
    claude.write_executable("guard.sh", "grep -q forbidden && echo no touching >&2 && exit 2; exit 0");
    claude.write_file(
        "settings.json",
        json!({
            "hooks": build_claude_hook("PreToolUse", "Bash", "~/.claude/guard.sh"),
            "permissions": { "allow": ["Bash(touch:*)"], "deny": ["Read(/private/**)"] },
            "enabledPlugins": { "on@market": true, "off@market": false },
            "env": { "KEY": SECRET },
        }),
    );
    claude.write_file("plugins/cache/on/commands/go.md", "Go.");
    let record = json!([{ "scope": "user", "installPath": claude.resolve_path("plugins/cache/on") }]);
    claude.write_file(
        "plugins/installed_plugins.json",
        json!({ "plugins": { "on@market": record, "off@market": record } }),
    );

    let report = env.run(&["import", "--yes"]).assert_exit_code(0).stdout;
    assert_contains_all(&report, &["the servers of /another", "the setting `env`"]);
    assert!(!report.contains(SECRET));
    let listing = env.run(&["commands", "--json"]).assert_exit_code(0).json();
    assert_eq!(
        ["skills", "commands", "agents"].map(|kind| collect_field(&listing[kind], "name").join(" ")),
        ["shared claude-code:brew", "claude-code:fix on:go", "claude-code:scout"]
    );
    let (_, request) = env.capture_first_request(&["/fix it now"]);
    assert_eq!(request.user_texts(), ["Fix it."]);
    assert_contains_all(&request.system_prompt(), &["Be brief.", "everywhere, here"]);
    let touch = |name: &str| ("shell", json!({ "command": format!("touch {name}") }));
    let (_, [_, blocked]) = env.run_tool_calls(&[], [touch("fine"), touch("forbidden")]);
    assert!(env.file_exists("fine") && blocked.contains("no touching"));
    assert_eq!(
        read_settings(&env)["permissions"]["deny"],
        json!([format!("read({}/**)", claude.resolve_path("private").display())])
    );
    assert_contains_all(&env.run(&["import", "--yes"]).assert_exit_code(0).stderr, &["nothing new"]);
}

#[test]
fn servers_from_each_agent_are_translated() {
    let env = create_environment();
    let vscode =
        if cfg!(target_os = "macos") { "~/Library/Application Support/Code" } else { "~/.config/Code" };
    let url = "https://example.com/mcp";
    env.write(
        "~/.codex/config.toml",
        "[mcp_servers.codex]\ncommand = 'x'\nenv_vars = ['A']\nstartup_timeout_ms = 5000\nenabled = false",
    );
    let files = [
        (
            "~/.cursor/mcp.json",
            json!({ "mcpServers": { "cursor": { "url": url, "auth": { "CLIENT_ID": "${env:ID}" } }, "codex": { "url": url } } }),
        ),
        (
            &format!("{vscode}/User/mcp.json"),
            json!({ "servers": { "vs code": { "command": "x", "args": ["${userHome}", "${input:api-key}"] } } }),
        ),
        (
            "~/.gemini/settings.json",
            json!({ "mcpServers": { "gemini": { "httpUrl": url, "headers": { "K": "$KEY" }, "excludeTools": ["drop"], "timeout": 9000 } } }),
        ),
        (
            "~/.config/opencode/opencode.json",
            json!({ "mcp": { "opencode": { "type": "local", "command": ["x", "y"], "environment": { "K": "{env:KEY}" } } } }),
        ),
    ];
    files.iter().for_each(|(file, list)| env.write(file, list.to_string()));
    assert_contains_all(
        &env.run(&["import", "--yes"]).assert_exit_code(0).stdout,
        &["codex has one of that name", "is named vs_code here"],
    );
    assert_eq!(
        read_settings(&env)["mcpServers"],
        json!({
            "codex": { "command": "x", "env": { "A": "${A:-}" }, "startup_timeout_sec": 5.0, "enabled": false, "inherit_env": true },
            "cursor": { "url": url, "oauth": { "clientId": "${ID}" } },
            "vs_code": { "command": "x", "args": ["${HOME}", "${API_KEY}"], "inherit_env": true },
            "gemini": { "url": url, "type": "http", "headers": { "K": "${KEY}" }, "disabled_tools": ["drop"], "tool_timeout_sec": 9.0 },
            "opencode": { "type": "stdio", "command": "x", "args": ["y"], "env": { "K": "${KEY}" }, "inherit_env": true },
        })
    );
}

#[test]
fn commands_and_plugins_from_each_agent_are_translated() {
    let env = create_environment();
    let codex = env.directory_builder("~/.codex");
    codex.write_file("prompts/swap.md", "$2 then $1").write_file("skills/.system/SKILL.md", "Theirs.");
    codex.write_file(
        "config.toml",
        "[plugins.\"kit@market\"]\nenabled = true\n[plugins.\"off@market\"]\nenabled = false",
    );
    env.directory_builder("~/.codex/plugins/cache/market/kit/1.0")
        .write_file(".codex-plugin/plugin.json", json!({ "name": "kit" }))
        .write_skill("brew");
    env.write("~/.cursor/commands/plain.md", "Plain.");
    env.write(
        "~/.gemini/commands/git/say.toml",
        "description = 'Says: it'\nprompt = 'Say {{args}} for $1 on !{echo main}'",
    );
    env.write("~/.config/opencode/command/open.md", "Open $1");
    assert_contains_all(&env.run(&["import", "cursor", "--yes"]).assert_exit_code(0).stderr, &["1 of 1"]);
    env.run(&["import", "--yes"]).assert_exit_code(0);
    for (line, prompt) in [
        ("/swap a b", "b then a"),
        ("/plain", "Plain."),
        ("/git:say a b", "Say a b for $1 on main"),
        ("/open it", "Open it"),
    ] {
        assert_eq!(env.capture_prompt(line), prompt);
    }
    assert_eq!(collect_field(&env.run(&["commands", "--json"]).json()["skills"], "name"), ["kit:brew"]);
}

#[test]
fn allow_rules_are_not_imported_when_a_deny_rule_is_invalid() {
    let env = create_environment();
    let rules = json!({ "allow": ["Bash"], "deny": ["Bash(rm *", "WebFetch"] });
    env.write("~/.claude/settings.json", json!({ "permissions": rules }).to_string());
    assert_contains_all(
        &env.run(&["import", "--yes"]).assert_exit_code(1).stdout,
        &["allow rules are skipped"],
    );
    assert_eq!(read_settings(&env)["permissions"], json!({ "deny": ["fetch"] }));
}

#[test]
fn concurrent_imports_all_persist_and_invalid_settings_are_not_overwritten() {
    let env = create_environment();
    let spawn_import = |number: usize| {
        let directory = env.directory_builder(&format!("~/claude-{number}"));
        directory.write_file(
            "settings.json",
            json!({ "permissions": { "deny": [format!("Bash(tool{number})")] } }),
        );
        Process::spawn(
            env.build_command(&["import", "--yes"]).env("CLAUDE_CONFIG_DIR", directory.resolve_path("")),
        )
    };
    let (processes, mut killed) = (Vec::from_iter((0..16).map(spawn_import)), spawn_import(16));
    wait_until_with_interval("an import has written the settings", Duration::ZERO, || {
        env.file_exists(USER_SETTINGS_PATH) || killed.has_exited()
    });
    killed.kill();
    killed.wait_for_exit();
    processes.into_iter().for_each(|process| _ = process.wait_for_output().assert_exit_code(0));
    let denied = read_settings(&env)["permissions"]["deny"].to_string();
    (0..16).for_each(|number| assert_contains_all(&denied, &[&format!("shell(tool{number})")]));

    env.write(USER_SETTINGS_PATH, "{ \"model\": ");
    assert_contains_all(
        &spawn_import(17).wait_for_output().assert_exit_code(1).stderr,
        &["settings.json:1: not valid JSON"],
    );
    assert_eq!(env.read(USER_SETTINGS_PATH), "{ \"model\": ");
}
