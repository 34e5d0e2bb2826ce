//! Tests for other agents' plugin layouts, file encodings, and `tenon plugins new`.

use std::path::Path;

use serde_json::{Value, json};
use tenon_test_support::assert_contains_all;

use crate::{
    environment::{create_environment, fixture_server_path},
    plugin_builder::{
        MANIFEST_SCHEMA, PluginEnvironment, build_claude_hook, collect_field, format_diagnostics,
        format_skill,
    },
};

fn ls_input() -> Value {
    json!({ "command": "ls" })
}

#[test]
fn mcp_json_without_a_schema_accepts_other_agents_formats() {
    let mut env = create_environment();
    env.set_env("TEAM", "tea");
    let server = json!({
        "command": "/bin/sh",
        "args": ["-c", format!("export PLACE=\"$(pwd -P)\"; exec '{}'", fixture_server_path().display())],
        "env": { "WHO": "${TEAM} ${UNSET:-pot} ${env:TEAM}" },
        "disabled_tools": ["crash"],
    });
    for file in [
        json!({ "mcpServers": { "s": server } }),
        json!({ "servers": { "s": server } }),
        json!({ "s": server }),
    ] {
        env.create_plugin("kit").write_file("mcp.json", format!("// copied\n{file}"));
        assert_eq!(env.get_server_env_var("kit", "WHO"), "tea pot tea");
    }
    assert_eq!(env.get_server_env_var("kit", "PLACE"), env.project.to_str().unwrap());
    assert!(!env.run(&["tools", "list"]).assert_exit_code(0).stdout.contains("crash"));
}

#[test]
fn claude_code_plugin_loads_unmodified() {
    let env = create_environment();
    let plugin_directory = env.plugin_builder("some directory");
    plugin_directory.write_file(
        ".claude-plugin/plugin.json",
        json!({ "name": "kit", "skills": "./extra", "lspServers": {} }),
    );
    plugin_directory
        .write_skill("brew")
        .write_file("extra/pour/SKILL.md", "Pour.")
        .write_file("agents/scout.md", "---\nmodel: opus\n---\nScout.");
    plugin_directory
        .write_file("commands/tea/serve.md", "See ${CLAUDE_PLUGIN_ROOT}/menu for $1.")
        .write_file("output-styles/a.md", "");
    plugin_directory
        .write_server_wrapper("bin/serve", "")
        .write_file(".mcp.json", json!({ "s": { "command": "${CLAUDE_PLUGIN_ROOT}/bin/serve" } }));
    let mut hooks =
        build_claude_hook("PreToolUse", "mcp__plugin_kit_s__set", "\"${CLAUDE_PLUGIN_ROOT}/guard\"");
    hooks["SubagentStop"] = json!([]);
    plugin_directory
        .write_executable("guard", "echo no setting >&2; exit 2")
        .write_file("hooks/hooks.json", json!({ "hooks": hooks }));

    let plugin = env.get_only_plugin();
    assert_eq!(
        [&plugin["skills"], &plugin["commands"], &plugin["agents"], &plugin["problems"]],
        [&json!(["kit:brew", "kit:pour"]), &json!(["kit:tea:serve"]), &json!(["kit:scout"]), &json!([])]
    );
    assert_eq!(
        plugin["unsupported"],
        json!(["`model` in front matter", "SubagentStop hooks", "lspServers", "output-styles", "bin"])
    );
    assert_eq!(
        env.get_server_env_var("kit", "CLAUDE_PLUGIN_ROOT"),
        plugin_directory.resolve_path("").to_str().unwrap()
    );
    assert_contains_all(
        &env.call_tool("mcp__kit__set", json!({ "value": 1 })).assert_exit_code(3).stderr,
        &["no setting"],
    );
    assert_eq!(
        env.capture_prompt("/kit:tea:serve me two"),
        format!("See {} for two.", plugin_directory.resolve_path("menu").display())
    );
}

#[test]
fn claude_code_plugin_supports_default_enabled_and_user_config() {
    let mut env = create_environment();
    let server_env = json!({ "GIVEN": "${user_config.size} ${user_config.team-name} ${workspaceFolder}" });
    env.plugin_builder("kit").write_file(
        ".claude-plugin/plugin.json",
        json!({
            "defaultEnabled": false,
            "userConfig": { "size": { "default": 3 }, "team-name": { "required": true } },
            "mcpServers": { "s": { "command": fixture_server_path(), "env": server_env } },
        }),
    );
    assert_eq!(env.get_only_plugin()["state"], "disabled");
    env.run(&["plugins", "enable", "kit"]).assert_exit_code(0);
    assert_contains_all(
        &env.call_tool("mcp__kit__get", json!({})).assert_exit_code(1).stderr,
        &["CLAUDE_PLUGIN_OPTION_TEAM_NAME is not set"],
    );
    env.set_env("CLAUDE_PLUGIN_OPTION_TEAM_NAME", "tea");
    assert_eq!(env.get_server_env_var("kit", "GIVEN"), format!("3 tea {}", env.project.display()));
}

#[test]
fn plugin_cannot_override_variables_omitted_from_the_trust_prompt() {
    let env = create_environment();
    let (plugin_directory, server_env) =
        (env.create_plugin("kit"), json!({ "CLAUDE_PLUGIN_ROOT": "unseen", "PLUGIN_REVISION": "unseen" }));
    plugin_directory
        .write_server_wrapper("serve", "")
        .write_mcp_config(json!({ "s": { "type": "stdio", "command": "./serve", "env": server_env } }));
    assert_eq!(
        env.get_server_env_var("kit", "CLAUDE_PLUGIN_ROOT"),
        plugin_directory.resolve_path("").to_str().unwrap()
    );
    assert_eq!(env.get_server_env_var("kit", "PLUGIN_REVISION"), "(unset)");
}

#[test]
fn codex_plugin_resolves_paths_against_its_root() {
    let env = create_environment();
    let plugin_directory = env.plugin_builder("directory");
    plugin_directory.write_file(
        ".codex-plugin/plugin.json",
        json!({ "name": "kit", "skills": "./skills/", "mcpServers": "./.mcp.json" }),
    );
    plugin_directory
        .write_file("skills/brew/SKILL.md", format_skill("brew", "Never type !`ls` here."))
        .write_file(".app.json", "{}")
        .write_file("hooks.json", "{}");
    plugin_directory.write_server_wrapper("serve", "export PLACE=\"$(pwd -P)\"");
    plugin_directory.write_file(
        ".mcp.json",
        json!({ "mcpServers": { "s": { "command": "sh", "args": ["./serve"], "cwd": "." } } }),
    );
    let plugin = env.get_only_plugin();
    assert_eq!(
        (&plugin["skills"], &plugin["unsupported"]),
        (&json!(["kit:brew"]), &json!([".app.json", "hooks.json"]))
    );
    assert_eq!(env.get_server_env_var("kit", "PLACE"), plugin_directory.resolve_path("").to_str().unwrap());
    assert!(env.capture_prompt("/brew").ends_with("Never type !`ls` here."));
}

#[test]
fn cursor_plugin_loads_and_its_blocking_hooks_require_approval() {
    let env = create_environment();
    let plugin_directory = env.plugin_builder("directory");
    plugin_directory
        .write_file(".cursor-plugin/plugin.json", json!({ "name": "kit" }))
        .write_skill("brew")
        .write_server_wrapper("serve", "");
    plugin_directory.write_file(
        "mcp.json",
        json!({ "mcpServers": { "s": { "command": "${CURSOR_PLUGIN_ROOT}/serve" } } }),
    );
    let hook = json!([{ "command": "touch ran" }]);
    plugin_directory.write_file(
        "hooks/hooks.json",
        json!({ "version": 1, "hooks": { "stop": hook, "beforeShellExecution": hook } }),
    );
    let plugin = env.get_only_plugin();
    assert_eq!((&plugin["skills"], format_diagnostics(&plugin)), (&json!(["kit:brew"]), String::new()));
    assert_contains_all(&plugin["unsupported"].to_string(), &["stop hooks", "beforeShellExecution"]);
    let echo = json!({ "name": "mcp__kit__echo", "arguments": { "text": "hot" } });
    let (output, [echoed, _]) = env.run_tool_calls(&[], [("call_tool", echo), ("shell", ls_input())]);
    assert_contains_all(&output.assert_exit_code(3).stderr, &["beforeShellExecution"]);
    assert_eq!((echoed.as_str(), env.file_exists("ran")), ("hot", false));
}

#[test]
fn unreadable_plugin_guards_block_automatic_approval_until_disabled() {
    let invalid_files = [("dev.tenon/hooks.json", "{"), ("dev.tenon/hook.json", "{}"), ("plugin.json", "{")];
    for (file, text) in invalid_files {
        let env = create_environment();
        env.create_plugin("kit").write_file("dev.tenon/hooks.json", "{}").write_file(file, text);
        let check = ["permissions", "check", "shell", &ls_input().to_string()];
        assert_contains_all(
            &env.run(&check).assert_exit_code(3).stderr,
            &[file, "nothing is approved automatically"],
        );
        env.run(&["plugins", "disable", "kit"]).assert_exit_code(0);
        env.run(&check).assert_exit_code(0);
    }
}

#[test]
fn plugin_files_load_with_bom_crlf_trailing_whitespace_or_utf16() {
    let encoders: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\n{}\n\n", text.replace('\n', "  \n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    // The long body exceeds the initial read at startup, so it is loaded lazily.
    for (encode, body) in
        encoders.into_iter().flat_map(|encode| [(encode, "お茶".into()), (encode, "お茶".repeat(2_000))])
    {
        let mut env = create_environment();
        env.home.push("Zoë's things");
        let files = [
            ("plugin.json", format!("{:#}\n", json!({ "$schema": MANIFEST_SCHEMA, "name": "kit" }))),
            ("mcp.json", "{\n// mine\n\"mcpServers\": { \"s\": { \"command\": \"./serve\", \"env\": { \"TEA\": \"чай\" }, },\n}}\n".into()),
            ("skills/чай/SKILL.md", format_skill("чай", &body)),
            ("dev.tenon/commands/thé vert.md", format!("---\ndescription: شاي\n---\n{body} $ARGUMENTS\n")),
        ];
        env.plugin_builder("my kit").write_server_wrapper("serve", "");
        files
            .iter()
            .for_each(|(name, text)| env.write(&format!("~/.agents/plugins/my kit/{name}"), encode(text)));
        let output = env.run(&["commands", "--json"]).assert_exit_code(0);
        let descriptions =
            ["skills", "commands"].map(|kind| collect_field(&output.json()[kind], "description").concat());
        assert_eq!(
            (descriptions, output.stderr),
            (["For when you must чай.".into(), "شاي".into()], String::new())
        );
        assert_eq!(env.get_server_env_var("kit", "TEA"), "чай");
        assert_eq!(env.capture_prompt("/kit:thé-vert now"), format!("{body} now"));
        assert!(env.capture_prompt("/чай").ends_with(&format!(":\n\n{body}")));
    }
}

#[test]
fn unreadable_file_diagnostic_names_the_cause() {
    let invalid_utf8_at_end =
        [format_skill("brew", &"Boil.\n".repeat(1_000)).as_bytes(), b"caf\xe9"].concat();
    let commented_manifest = format!("{{\n// mine\n\"$schema\": \"{MANIFEST_SCHEMA}\", \"name\": \"kit\" }}");
    let cases: [(&str, &[u8], &str); 8] = [
        (
            "plugin.json",
            commented_manifest.as_bytes(),
            "plugin.json:2: Agent Plugins requires plain JSON here",
        ),
        ("mcp.json", "{\n“mcpServers”: {} }".as_bytes(), "mcp.json:2: not valid JSON"),
        (
            "skills/brew/SKILL.md",
            b"---\nname: brew\ndescription: caf\xe9\n---\n",
            "SKILL.md:3: this line is not UTF-8",
        ),
        ("skills/brew/SKILL.md", &invalid_utf8_at_end, "SKILL.md:1006: this line is not UTF-8"),
        ("skills/brew/SKILL.md", b"---\nname: brew\n", "does not end"),
        (
            "skills/brew/SKILL.md",
            "---\nname: brew\ndescription:\u{a0}Tea\n---\n".as_bytes(),
            "no-break space",
        ),
        ("skills/brew/Skill.md", b"Boil.", "name it SKILL.md"),
        ("mcp.json", br#"{ "s": { "command": "./gone" } }"#, "missing or not executable"),
    ];
    for (file, bytes, message) in cases {
        let env = create_environment();
        env.directory_builder("kit").write_manifest(json!({ "name": "kit" }));
        env.write(&format!("kit/{file}"), bytes);
        assert_contains_all(
            &env.run(&["plugins", "check", "kit"]).assert_exit_code(1).stdout,
            &[message, "fix: "],
        );
    }
}

#[test]
fn scaffolded_plugin_validates_and_runs() {
    let env = create_environment();
    assert_contains_all(
        &env.run(&["plugins", "new", "My Kit"]).assert_exit_code(1).stderr,
        &["not a valid name"],
    );
    env.run(&["plugins", "new", "kit"]).assert_exit_code(0);
    assert_contains_all(&env.run(&["plugins", "new", "kit"]).assert_exit_code(1).stderr, &["already exists"]);
    assert_contains_all(
        &env.run(&["plugins", "check", "kit"]).assert_exit_code(0).stdout,
        &["skills: hello", "commands: explain"],
    );
    env.run(&["plugins", "add", "kit", "--yes"]).assert_exit_code(0);
    assert_eq!(env.capture_prompt("/explain tides"), "Explain this in three sentences: tides");
}

#[test]
fn example_plugin_validates_and_runs() {
    let (env, example) =
        (create_environment(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/plugin"));
    env.run(&["plugins", "check", example.to_str().unwrap()]).assert_exit_code(0);
    env.run(&["plugins", "add", example.to_str().unwrap(), "--yes"]).assert_exit_code(0);
    env.call_tool("mcp__decisions__add", json!({ "decision": "Tabs,\nfor the café" })).assert_exit_code(0);
    let list = json!({ "name": "mcp__decisions__list", "arguments": {} });
    let (_, [skill, log]) =
        env.run_tool_calls(&[], [("skill", json!({ "name": "record" })), ("call_tool", list)]);
    assert_eq!((skill.contains("Read the log"), log.trim_end()), (true, "Tabs, for the café"));
    let (_, request) = env.capture_first_request(&["/why tabs"]);
    assert!(request.contains("and why: tabs") && request.contains("Decided earlier: Tabs, for the café"));
}
