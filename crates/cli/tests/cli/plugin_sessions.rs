//! Tests for which plugins are active, and for when a change takes effect in a running session.

use serde_json::{Value, json};
use tenon_test_support::{Api, RpcClient, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::{TENON_BINARY, create_environment},
    plugin_builder::{PluginEnvironment, collect_field, format_skill},
};

/// Writes a plugin whose skills, server and `glob` hook each output `version`.
fn write_plugin_source(env: &TestEnvironment, version: &str) {
    let source_directory = env.directory_builder("~/source");
    source_directory
        .write_manifest(json!({ "name": "kit" }))
        .write_file("skills/brew/SKILL.md", format_skill("brew", version));
    source_directory
        .write_file("skills/long/SKILL.md", format_skill("long", &format!("{version}\n").repeat(2_000)));
    source_directory.write_server_wrapper("serve", "");
    source_directory.write_mcp_config(
        json!({ "s": { "type": "stdio", "command": "./serve", "env": { "VERSION": version } } }),
    );
    let guard = json!({ "match": "glob", "command": format!("echo {version} >&2; exit 2") });
    source_directory.write_file("dev.tenon/hooks.json", json!({ "beforeTool": [guard] }));
}

fn component_call_steps() -> [Step; 4] {
    [
        Step::call_tool("call_tool", json!({ "name": "mcp__kit__env", "arguments": { "name": "VERSION" } })),
        Step::call_tool("skill", json!({ "name": "kit:brew" })),
        Step::call_tool("glob", json!({ "pattern": "*" })),
        Step::call_tool("skill", json!({ "name": "kit:long" })),
    ]
}

/// Calls each component in two turns, and returns the tool results of both. At the start of the first turn,
/// another process runs `tenon plugins <subcommand>`.
fn run_turns_around_change(env: &TestEnvironment, subcommand: &str) -> [[String; 4]; 2] {
    let change = json!({ "command": format!("'{}' plugins {subcommand}", TENON_BINARY) });
    let turn = || component_call_steps().into_iter().chain([Step::reply_text("done")]);
    let model = env
        .start_model(Api::Chat, [Step::call_tool("shell", change)].into_iter().chain(turn()).chain(turn()));
    let mut editor = RpcClient::spawn(env.build_command(&["acp", "--mode", "full"]));
    editor.call_method("initialize", json!({ "protocolVersion": 1 }));
    let session = editor.call_method("session/new", json!({ "cwd": env.project, "mcpServers": [] }));
    for _ in 0..2 {
        let prompt =
            json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": "go" }] });
        assert_eq!(editor.call_method("session/prompt", prompt)["stopReason"], "end_turn");
    }
    editor.close_and_wait();
    model.assert_requests_are_append_only();
    let results = model.last_tool_results();
    [&results[1..5], &results[5..]].map(|turn| turn.to_vec().try_into().unwrap())
}

fn create_env_with_plugin() -> TestEnvironment {
    let env = create_environment();
    write_plugin_source(&env, "mark-1");
    env.run(&["plugins", "add", "~/source", "--yes"]).assert_exit_code(0);
    env
}

#[test]
fn update_replaces_hooks_skills_and_servers_together_between_turns() {
    let env = create_env_with_plugin();
    write_plugin_source(&env, "mark-2");
    let [during, after] = run_turns_around_change(&env, "update --yes");
    during[..3].iter().for_each(|result| assert_contains_all(result, &["mark-1"]));
    assert_contains_all(&during[3], &["it changed during this turn"]);
    after.iter().for_each(|result| assert_contains_all(result, &["mark-2"]));
}

#[test]
fn disabling_stops_tools_and_skills_immediately_and_hooks_between_turns() {
    let [[tool, skill, guarded, _], after] =
        run_turns_around_change(&create_env_with_plugin(), "disable kit");
    [tool, skill].iter().for_each(|result| assert_contains_all(result, &["disabled the plugin kit"]));
    assert_contains_all(&guarded, &["mark-1"]);
    assert!(!after.concat().contains("mark-1"), "{after:#?}");
}

#[test]
fn enabling_takes_effect_between_turns() {
    let env = create_env_with_plugin();
    env.run(&["plugins", "disable", "kit"]).assert_exit_code(0);
    let [during, after] = run_turns_around_change(&env, "enable kit");
    assert!(!during.concat().contains("mark-1"), "{during:#?}");
    after.iter().for_each(|result| assert_contains_all(result, &["mark-1"]));
}

#[test]
fn project_plugin_requires_trust_and_then_shadows_the_user_plugin() {
    let env = create_environment();
    env.create_plugin("kit").write_skill("mine");
    env.directory_builder(".agents/plugins/kit").write_manifest(json!({ "name": "kit" })).write_skill("ours");
    let describe_active = || {
        let skills = env.run(&["commands", "--json"]).json();
        [collect_field(&Value::from(env.list_plugins()), "state"), collect_field(&skills["skills"], "name")]
            .concat()
            .join(" ")
    };
    assert_eq!(describe_active(), "untrusted enabled kit:mine");
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    assert_eq!(describe_active(), "enabled shadowed kit:ours");
    env.run(&["plugins", "disable", "kit"]).assert_exit_code(0);
    assert_eq!(describe_active(), "disabled shadowed");
}

#[test]
fn concurrent_disables_all_persist_and_a_corrupt_state_file_is_not_overwritten() {
    let env = create_environment();
    let names = Vec::from_iter((10..26).map(|number| format!("kit-{number}")));
    names.iter().for_each(|name| _ = env.create_plugin(name));
    let processes = Vec::from_iter(names.iter().map(|name| env.spawn(&["plugins", "disable", name])));
    processes.into_iter().for_each(|process| _ = process.wait_for_output().assert_exit_code(0));
    assert_eq!(collect_field(&env.list_plugins().into(), "state"), ["disabled"; 16]);

    let state_file = "~/.local/share/tenon/plugins.json";
    env.write(state_file, "{");
    assert_contains_all(
        &env.run(&["plugins", "enable", "kit-10"]).assert_exit_code(1).stderr,
        &["plugins.json:1: this file is corrupt"],
    );
    assert_eq!(
        (env.read(state_file).as_str(), collect_field(&env.list_plugins().into(), "state")),
        ("{", vec!["disabled"; 16])
    );
}
