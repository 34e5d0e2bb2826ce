//! Agent Plugins 1.0: a test for each item of its conformance checklist, in that order.

use std::fs;

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, assert_contains_all};

use crate::{
    environment::create_environment,
    plugin_builder::{
        MANIFEST_SCHEMA, MCP_SCHEMA, PluginEnvironment, collect_field, format_diagnostics, format_skill,
    },
    remote::RemoteServer,
};

fn stdio_server(mut fields: Value) -> Value {
    fields["type"] = "stdio".into();
    fields["command"] = fields.get("command").cloned().unwrap_or("./serve".into());
    fields
}

/// Loads a plugin that has one skill and `manifest` as its `plugin.json`. Returns its JSON listing.
fn load_with_manifest(manifest: impl ToString) -> Value {
    let env = create_environment();
    env.plugin_builder("kit").write_file("plugin.json", manifest).write_skill("brew");
    env.get_only_plugin()
}

#[track_caller]
fn assert_rejected(plugin: &Value, cause: &str) {
    assert_eq!((&plugin["state"], &plugin["skills"]), (&json!("invalid"), &json!([])), "{plugin:#}");
    assert_contains_all(&format_diagnostics(plugin), &["plugin.json:", cause]);
}

/// Asserts that each server in `entries` is skipped with the paired cause, while a valid server still loads.
#[track_caller]
fn assert_skipped(entries: &[(Value, &str)]) {
    let env = create_environment();
    let mut servers = Value::from_iter(
        (0..).zip(entries).map(|(index, (entry, _))| (format!("bad{index}"), entry.clone())),
    );
    servers["good"] = stdio_server(json!({}));
    env.create_plugin("kit")
        .write_mcp_config(servers)
        .write_skill("brew")
        .create_symlink("out", &env.project);
    let plugin = env.get_only_plugin();
    assert_eq!(
        (collect_field(&plugin["servers"], "name"), &plugin["skills"]),
        (vec!["good"], &json!(["kit:brew"]))
    );
    let diagnostics = format_diagnostics(&plugin);
    assert_eq!(diagnostics.lines().count(), entries.len(), "{diagnostics}");
    for (diagnostic, (_, cause)) in diagnostics.lines().zip(entries) {
        assert_contains_all(diagnostic, &["mcp.json:", "is skipped", cause]);
    }
}

/// Returns the expansion of `shell_words` inside a stdio server configured with `fields`, with the plugin's
/// root and data directories replaced by `ROOT` and `DATA`.
#[track_caller]
fn expand_in_server(env: &TestEnvironment, fields: Value, shell_words: &str) -> String {
    let script = format!("export SEEN=\"$(printf '%s\\n' {shell_words})\"");
    env.create_plugin("kit")
        .write_server_wrapper("serve", &script)
        .write_mcp_config(json!({ "s": stdio_server(fields) }));
    let output = env
        .get_server_env_var("kit", "SEEN")
        .replace(env.resolve_path("~/.agents/plugins/kit").to_str().unwrap(), "ROOT");
    output.replace(env.resolve_path("~/.local/share/tenon/plugin-data/kit").to_str().unwrap(), "DATA")
}

#[test]
fn the_manifest_is_parsed_and_validated() {
    let load_with_field = |key: &str, value: Value| {
        load_with_manifest(json!({ "$schema": MANIFEST_SCHEMA, "name": "kit", key: value }))
    };
    assert_rejected(&load_with_manifest("{"), "not valid JSON");
    assert_rejected(&load_with_manifest("[]"), "needs an object");
    assert_rejected(&load_with_field("version", json!(1)), "`version` needs a string");
    assert_rejected(&load_with_field("keywords", json!(["a", 1])), "`keywords` needs a string");
    assert_rejected(&load_with_field("author", json!("me")), "`author` needs an object");
    assert_rejected(&load_with_field("author", json!({ "phone": "1" })), "unknown key `phone`");
    for key in ["version", "homepage", "repository", "license"] {
        let plugin = load_with_field(key, json!("whatever text"));
        assert_eq!((&plugin["skills"], format_diagnostics(&plugin)), (&json!(["kit:brew"]), String::new()));
    }

    let env = create_environment();
    env.plugin_builder("kit")
        .write_file("plugin.json", "{")
        .write_file(".claude-plugin/plugin.json", "{}")
        .write_skill("brew");
    assert_rejected(&env.get_only_plugin(), "not valid JSON");
}

#[test]
fn the_schema_and_the_name_are_required() {
    assert_rejected(&load_with_manifest(json!({ "name": "kit" })), "`$schema` is missing");
    assert_rejected(&load_with_manifest(json!({ "$schema": MANIFEST_SCHEMA })), "`name` is missing");
    assert_rejected(
        &load_with_manifest(json!({ "$schema": MANIFEST_SCHEMA, "name": 7 })),
        "`name` needs a string",
    );
    let newer_schema = MANIFEST_SCHEMA.replace("1.0.0", "2.0.0");
    assert_rejected(
        &load_with_manifest(json!({ "$schema": newer_schema, "name": "kit" })),
        "unsupported version",
    );
}

#[test]
fn the_name_must_meet_its_constraints() {
    let load_with_name = |name: &str| load_with_manifest(json!({ "$schema": MANIFEST_SCHEMA, "name": name }));
    for name in ["", "Kit", "-kit", "kit.", "k--t", "k..t", "k_t", "k/t", "é", &"k".repeat(65)] {
        assert_rejected(&load_with_name(name), "not a valid name");
    }
    for name in ["k", "9", "tea.kit-2", &"k".repeat(64)] {
        assert_eq!(load_with_name(name)["skills"], json!([format!("{name}:brew")]));
    }
}

#[test]
fn unknown_manifest_fields_are_reported_and_ignored() {
    let env = create_environment();
    let fields =
        json!({ "name": "kit", "mcpServers": { "s": stdio_server(json!({})) }, "defaultEnabled": false });
    env.plugin_builder("kit").write_manifest(fields);
    let plugin = env.get_only_plugin();
    assert_eq!((&plugin["state"], &plugin["servers"]), (&json!("enabled"), &json!([])));
    assert_contains_all(
        &format_diagnostics(&plugin),
        &["plugin.json:3: unknown key `mcpServers`", "unknown key `defaultEnabled`"],
    );
}

#[test]
fn other_clients_extensions_are_ignored_without_validation() {
    for (extensions, diagnostic_count) in
        [(json!({ "com.example.a": { "hooks": 1 }, "com.example.b": 2 }), 0), (json!([]), 1)]
    {
        let plugin = load_with_manifest(
            json!({ "$schema": MANIFEST_SCHEMA, "name": "kit", "extensions": extensions }),
        );
        assert_eq!(
            (&plugin["skills"], format_diagnostics(&plugin).lines().count()),
            (&json!(["kit:brew"]), diagnostic_count)
        );
    }
}

#[test]
fn path_outside_the_plugin_skips_only_the_affected_component() {
    let (both_skills, servers) = (["kit:brew", "kit:pour"], json!({ "s": stdio_server(json!({})) }));
    let cases: [(&str, &[&str], usize); 5] = [
        ("plugin.json", &[], 0),
        ("skills", &[], 1),
        ("skills/pour", &both_skills[..1], 1),
        ("skills/pour/SKILL.md", &both_skills[..1], 1),
        ("mcp.json", &both_skills, 0),
    ];
    for (component, skills, server_count) in cases {
        let env = create_environment();
        let plugin_directory = env.create_plugin("kit");
        plugin_directory.write_skill("brew").write_skill("pour").write_mcp_config(servers.clone());
        fs::rename(plugin_directory.resolve_path(component), plugin_directory.resolve_path("moved.md"))
            .unwrap();
        plugin_directory.create_symlink(component, plugin_directory.resolve_path("moved.md"));
        let plugin = env.get_only_plugin();
        assert_eq!(
            (&plugin["skills"], format_diagnostics(&plugin)),
            (&json!(both_skills), String::new()),
            "{component}"
        );

        fs::rename(plugin_directory.resolve_path("moved.md"), env.resolve_path("moved.md")).unwrap();
        plugin_directory.create_symlink("moved.md", env.resolve_path("moved.md"));
        let plugin = env.get_only_plugin();
        assert_eq!(
            (&plugin["skills"], collect_field(&plugin["servers"], "name").len()),
            (&json!(skills), server_count),
            "{component}"
        );
        assert_contains_all(&format_diagnostics(&plugin), &["resolves outside the plugin"]);
    }
    assert_skipped(
        &["./../x", "./out/x"]
            .map(|command| (stdio_server(json!({ "command": command })), "resolves outside")),
    );
}

#[test]
fn tenon_components_load_from_the_namespace_directory() {
    let env = create_environment();
    let guard =
        json!({ "beforeTool": [{ "match": "shell", "command": "cat \"$PLUGIN_ROOT/reason\" >&2; exit 2" }] });
    let plugin_directory = env.create_plugin("kit");
    plugin_directory
        .write_file("dev.tenon/commands/go.md", "Go.")
        .write_file("dev.tenon/agents/scout.md", "Scout.");
    plugin_directory
        .write_file("dev.tenon/hooks.json", guard)
        .write_file("reason", "not today")
        .write_file("com.example.a/commands/no.md", "No.");
    let plugin = env.get_only_plugin();
    assert_eq!((&plugin["commands"], &plugin["agents"]), (&json!(["kit:go"]), &json!(["kit:scout"])));
    assert_contains_all(
        &env.call_tool("shell", json!({ "command": "ls" })).assert_exit_code(3).stderr,
        &["not today"],
    );
}

#[test]
fn only_the_fixed_locations_are_scanned() {
    let (env, other) = (create_environment(), json!({ "mcpServers": { "other": { "command": "x" } } }));
    let plugin_directory = env.create_plugin("kit");
    plugin_directory
        .write_skill("brew")
        .write_mcp_config(json!({ "s": stdio_server(json!({})) }))
        .write_file(".mcp.json", other);
    for file in [
        "SKILL.md",
        "skills/SKILL.md",
        "skills/group/deep/SKILL.md",
        "skills/brew/deep/SKILL.md",
        "more/deep/SKILL.md",
    ] {
        plugin_directory.write_file(file, format_skill("deep", "Deep."));
    }
    let plugin = env.get_only_plugin();
    assert_eq!(
        (&plugin["skills"], collect_field(&plugin["servers"], "name")),
        (&json!(["kit:brew"]), vec!["s"])
    );
}

#[test]
fn missing_component_is_valid_and_wrong_file_type_skips_only_that_component() {
    let env = create_environment();
    env.create_plugin("bare");
    env.create_plugin("no-servers").write_skill("brew").write_file("mcp.json/file", "");
    env.create_plugin("no-skills")
        .write_file("skills", "")
        .write_mcp_config(json!({ "s": stdio_server(json!({})) }));
    let [bare, no_servers, no_skills] = env.list_plugins().try_into().unwrap();
    assert_eq!((&bare["state"], format_diagnostics(&bare)), (&json!("enabled"), String::new()));
    assert_eq!(
        (&no_servers["skills"], collect_field(&no_skills["servers"], "name")),
        (&json!(["no-servers:brew"]), vec!["s"])
    );
    assert_contains_all(
        &(format_diagnostics(&no_servers) + &format_diagnostics(&no_skills)),
        &["it is a directory", "cannot be listed"],
    );
}

#[test]
fn the_servers_file_and_each_entry_follow_a_closed_schema() {
    let servers = json!({ "s": stdio_server(json!({})) });
    let files = [
        (
            json!({ "$schema": MCP_SCHEMA.replace("1.0.0", "1.1.0"), "mcpServers": servers }).to_string(),
            "unsupported version",
        ),
        (
            json!({ "$schema": MCP_SCHEMA, "mcpServers": servers, "inputs": [] }).to_string(),
            "unknown key `inputs`",
        ),
        (json!({ "$schema": MCP_SCHEMA }).to_string(), "`mcpServers` is missing"),
        (format!("// mine\n{}", json!({ "$schema": MCP_SCHEMA, "mcpServers": servers })), "plain JSON"),
    ];
    for (file, cause) in files {
        let env = create_environment();
        env.create_plugin("kit").write_skill("brew").write_file("mcp.json", file);
        let plugin = env.get_only_plugin();
        assert_eq!((&plugin["servers"], &plugin["skills"]), (&json!([]), &json!(["kit:brew"])));
        assert_contains_all(&format_diagnostics(&plugin), &[cause]);
    }
    assert_skipped(&[
        (json!({ "command": "x" }), "`type` is missing"),
        (json!({ "type": "stdio" }), "`command` is missing"),
        (json!({ "type": "sse", "url": "https://example.com", "args": [] }), "unknown key `args`"),
        (stdio_server(json!({ "url": "https://example.com" })), "unknown key `url`"),
        (stdio_server(json!({ "args": [1] })), "`args` needs a string"),
        (stdio_server(json!({ "env": { "PORT": 1 } })), "`PORT` needs a string"),
        (stdio_server(json!({ "tool_timeout_sec": 5 })), "removing `$schema` from this file enables it"),
        (json!("x"), "needs an object"),
    ]);
}

#[test]
fn stdio_http_and_sse_transports_connect() {
    let env = create_environment();
    let remote = RemoteServer::start(&env, "own", &[]);
    env.create_plugin("kit").write_server_wrapper("serve", "").write_mcp_config(json!({
        "local": stdio_server(json!({})),
        "web": { "type": "streamable-http", "url": remote.build_url("/mcp") },
        "old": { "type": "sse", "url": remote.build_url("/sse") },
    }));
    let script = "let all = ''; for (const text of ['local', 'web', 'old']) all += await tools.kit[text].echo({ text }); return all";
    assert_eq!(env.run_script(script).assert_exit_code(0).stdout, "localwebold\n");
}

#[test]
fn only_the_declared_transport_is_tried() {
    for (kind, path, method) in [("streamable-http", "/sse", "POST"), ("sse", "/mcp", "GET")] {
        let env = create_environment();
        let remote = RemoteServer::start(&env, "own", &[]);
        env.configure_server("own", json!({ "enabled": false }));
        env.create_plugin("kit")
            .write_mcp_config(json!({ "s": { "type": kind, "url": remote.build_url(path) } }));
        env.call_tool("mcp__kit__get", json!({})).assert_exit_code(1);
        let requests = remote.requests();
        assert!(
            !requests.is_empty() && requests.iter().all(|request| request["http"] == method),
            "{requests:#?}"
        );
    }
}

#[test]
fn urls_are_validated_and_headers_are_literal() {
    let server_with_url = |url: &str| json!({ "type": "streamable-http", "url": url });
    let server_with_headers =
        |headers: Value| json!({ "type": "sse", "url": "https://example.com", "headers": headers });
    assert_skipped(&[
        (server_with_url("/mcp"), "not a URL"),
        (server_with_url("${SITE}/mcp"), "not a URL"),
        (server_with_url("http://example.com"), "https"),
        (server_with_url("http://app.localhost"), "https"),
        (server_with_url("https://me@example.com"), "a username or a password"),
        (server_with_url("https://example.com/#part"), "fragment"),
        (server_with_headers(json!({ "X-Team": "a", "x-team": "b" })), "given twice"),
        (server_with_headers(json!({ "X Team": "a" })), "not valid HTTP"),
        (server_with_headers(json!({ "X-Team": "a\nb" })), "not valid HTTP"),
    ]);

    let env = create_environment();
    let (remote, redirect_target) =
        (RemoteServer::start(&env, "own", &[]), RemoteServer::start(&env, "other", &[]));
    let headers = json!({ "X-Team": "${HOME} ${PLUGIN_ROOT}", "Content-Type": "text/plain" });
    let call_server_at = |path: &str| {
        env.create_plugin("kit").write_mcp_config(
            json!({ "s": { "type": "streamable-http", "url": remote.build_url(path), "headers": headers } }),
        );
        env.call_tool("mcp__kit__get", json!({}))
    };
    call_server_at("/mcp").assert_exit_code(0);
    let sent_headers = &remote.requests()[0]["headers"];
    assert_eq!(
        (&sent_headers["x-team"], &sent_headers["content-type"]),
        (&headers["X-Team"], &json!("application/json"))
    );
    call_server_at(&format!("/moved?to={}", redirect_target.build_url("/mcp")));
    assert_eq!(
        (
            remote.count_requests("/path", "/moved") > 0,
            redirect_target.count_requests("/headers/x-team", "${HOME} ${PLUGIN_ROOT}")
        ),
        (true, 0)
    );
}

#[test]
fn server_gets_its_canonical_root_and_a_writable_data_directory() {
    let env = create_environment();
    let source = env.directory_builder("~/source");
    source
        .write_manifest(json!({ "name": "kit" }))
        .write_server_wrapper("serve", "echo kept > \"$PLUGIN_DATA/state\"");
    source.write_mcp_config(json!({ "s": stdio_server(json!({})) }));
    env.directory_builder("~/.agents/plugins").create_symlink("kit", source.resolve_path(""));
    assert_eq!(env.get_server_env_var("kit", "PLUGIN_ROOT"), source.resolve_path("").to_str().unwrap());
    assert_eq!(env.read("~/.local/share/tenon/plugin-data/kit/state"), "kept\n");
}

#[test]
fn a_command_is_one_bare_name_or_a_path_in_the_plugin() {
    let refused = ["node server.js", "/bin/sh", "bin/serve", "../serve", "${PLUGIN_ROOT}/serve", ""];
    assert_skipped(
        &refused.map(|command| (stdio_server(json!({ "command": command })), "one program's name")),
    );
    let env = create_environment();
    assert_eq!(expand_in_server(&env, json!({ "command": "sh", "args": ["serve"] }), "\"$0\""), "serve");
    env.create_plugin("kit").create_symlink("my bin/$HOME", "../serve");
    assert_eq!(
        expand_in_server(&env, json!({ "command": "./my bin/$HOME", "cwd": "./my bin" }), "\"$0\""),
        "ROOT/my bin/$HOME"
    );
}

#[test]
fn a_server_runs_in_the_plugins_root_by_default() {
    assert_eq!(expand_in_server(&create_environment(), json!({}), "\"$(pwd -P)\""), "ROOT");
}

#[test]
fn cwd_has_one_of_three_prefixes_and_cannot_escape() {
    let env = create_environment();
    env.create_plugin("kit").write_file("sub/file", "");
    let forms = [
        ("./sub", "ROOT/sub"),
        ("${PLUGIN_ROOT}", "ROOT"),
        ("${PLUGIN_ROOT}/sub", "ROOT/sub"),
        ("${PLUGIN_DATA}", "DATA"),
        ("${PLUGIN_DATA}/work", "DATA/work"),
    ];
    for (cwd, expected) in forms {
        assert_eq!(expand_in_server(&env, json!({ "cwd": cwd }), "\"$(pwd -P)\""), expected);
    }
    let malformed = ["sub", "/tmp", ".", "${PLUGIN_ROOT}x"].map(|cwd| (cwd, "the prefix ./"));
    let outside = ["./..", "./out", "${PLUGIN_ROOT}/..", "${PLUGIN_DATA}/../other"]
        .map(|cwd| (cwd, "resolves outside"));
    for cases in [malformed, outside] {
        assert_skipped(&cases.map(|(cwd, cause)| (stdio_server(json!({ "cwd": cwd })), cause)));
    }
}

#[test]
fn env_overrides_the_user_environment_and_api_keys_are_removed() {
    let mut env = create_environment();
    ["KEPT", "REPLACED", "OPENAI_API_KEY"].into_iter().for_each(|name| env.set_env(name, "user"));
    let output = expand_in_server(
        &env,
        json!({ "env": { "REPLACED": "plugin" } }),
        "$KEPT $REPLACED ${OPENAI_API_KEY-unset}",
    );
    assert_eq!(output, "user\nplugin\nunset");
}

#[test]
fn plugin_root_and_plugin_data_cannot_be_overridden() {
    assert_skipped(
        &["PLUGIN_ROOT", "PLUGIN_DATA"]
            .map(|name| (stdio_server(json!({ "env": { name: "x" } })), "cannot set")),
    );
    let mut env = create_environment();
    ["PLUGIN_ROOT", "PLUGIN_DATA"].into_iter().for_each(|name| env.set_env(name, "user"));
    assert_eq!(expand_in_server(&env, json!({}), "\"$PLUGIN_ROOT\" \"$PLUGIN_DATA\""), "ROOT\nDATA");
}

#[test]
fn a_bare_command_is_found_without_a_configured_path() {
    let mut env = create_environment();
    env.directory_builder("~/bin").write_server_wrapper("on-the-path", "");
    env.set_env("PATH", env.resolve_path("~/bin").to_str().unwrap());
    env.create_plugin("kit")
        .write_mcp_config(json!({ "s": stdio_server(json!({ "command": "on-the-path" })) }));
    assert_eq!(env.get_server_env_var("kit", "PATH"), env.resolve_path("~/bin").to_str().unwrap());
}

#[test]
fn only_the_two_placeholders_expand_and_only_once() {
    let mut env = create_environment();
    env.home.push("${PLUGIN_DATA} ${PLUGIN_ROOT}");
    let fields = json!({
        "args": ["${PLUGIN_ROOT}:${PLUGIN_DATA}:${PLUGIN_ROOT}", "${HOME} $PLUGIN_ROOT ${PLUGIN_ROOT:-x} ${CLAUDE_PLUGIN_ROOT}"],
        "env": { "PLACE": "${PLUGIN_DATA}/${HOME}", "${PLUGIN_ROOT}": "key" },
    });
    let output = expand_in_server(&env, fields, "\"$@\" \"$PLACE\"");
    assert_eq!(
        output,
        "ROOT:DATA:ROOT\n${HOME} $PLUGIN_ROOT ${PLUGIN_ROOT:-x} ${CLAUDE_PLUGIN_ROOT}\nDATA/${HOME}"
    );
}

#[test]
fn unsupported_components_are_listed_without_diagnostics() {
    let env = create_environment();
    env.create_plugin("kit")
        .write_skill("brew")
        .write_file("knowledge/a.md", "")
        .write_file("views/a", "")
        .write_file("connectors.json", "{");
    let plugin = env.get_only_plugin();
    assert_eq!((&plugin["skills"], format_diagnostics(&plugin)), (&json!(["kit:brew"]), String::new()));
    assert_eq!(plugin["unsupported"], json!(["knowledge", "views", "connectors.json"]));
}

#[test]
fn unknown_transport_skips_only_that_server() {
    assert_skipped(&[
        (json!({ "type": "websocket", "url": "wss://example.com" }), "one of stdio, streamable-http, sse"),
        (json!({ "type": "http", "url": "https://example.com" }), "write \"streamable-http\""),
    ]);
}

#[test]
fn failing_component_does_not_affect_the_others() {
    let env = create_environment();
    let plugin_directory = env.create_plugin("kit");
    plugin_directory
        .write_skill("brew")
        .write_server_wrapper("serve", "")
        .write_executable("crash", "exit 1");
    plugin_directory.write_mcp_config(
        json!({ "good": stdio_server(json!({})), "bad": stdio_server(json!({ "command": "./crash" })) }),
    );
    let long = format!("name: long\ndescription: {}", "é".repeat(1025));
    let skills = [
        ("other", "name: another\ndescription: d", "that of its directory"),
        ("Upper", "name: Upper\ndescription: d", "`name` is not valid"),
        ("bare", "name: bare", "`description` must be text"),
        ("long", &long, "1 to 1024 characters"),
        ("colon", "name: colon\ndescription: Use when: asked", "not valid YAML"),
    ];
    for (directory, front_matter, _) in skills {
        plugin_directory
            .write_file(&format!("skills/{directory}/SKILL.md"), format!("---\n{front_matter}\n---\nBody"));
    }
    let plugin = env.get_only_plugin();
    assert_eq!(plugin["skills"], json!(["kit:brew"]));
    assert_contains_all(&format_diagnostics(&plugin), &skills.map(|(.., cause)| cause));
    let tools = env.run(&["tools", "list", "--json"]).json();
    assert_eq!(collect_field(&tools["unavailable"], "server"), ["kit:bad"]);
    assert!(collect_field(&tools["tools"], "tool").contains(&"echo"));
}

#[test]
fn model_can_use_plugin_skills_and_servers() {
    let env = create_environment();
    env.create_plugin("kit")
        .write_skill("brew")
        .write_server_wrapper("serve", "")
        .write_mcp_config(json!({ "s": stdio_server(json!({})) }));
    let echo = json!({ "name": "mcp__kit__echo", "arguments": { "text": "hot" } });
    let (_, [skill, echoed]) =
        env.run_tool_calls(&[], [("skill", json!({ "name": "kit:brew" })), ("call_tool", echo)]);
    assert_eq!((skill.ends_with("How to brew."), echoed.as_str()), (true, "hot"));
}
