//! Tests of the limits in docs/limits.md on oversized, deeply nested and exponentially expanding input. Every
//! run has memory and CPU time limits that only a pathological cost would reach.

use std::{
    fs::{self, File},
    process::Command,
};

use serde_json::{Map, Value, json};
use tenon_test_support::{
    Api, ProcessOutput, Step, TestEnvironment, USER_SETTINGS_PATH, assert_contains_all, run_command,
};

use crate::environment::create_environment;

const MIB: usize = 1 << 20;
const SKILL_PATH: &str = "~/.agents/skills/a/SKILL.md";

fn build_command_with_limits(env: &TestEnvironment, args: &[&str]) -> Command {
    env.build_command_with_setup("ulimit -c 0 -t 30 -d 1500000", args)
}

fn run_with_limits(env: &TestEnvironment, args: &[&str]) -> ProcessOutput {
    run_command(&mut build_command_with_limits(env, args))
}

/// Runs one tool call and returns the result that the model receives.
fn call_with_limits(env: &TestEnvironment, tool: &str, arguments: Value) -> String {
    let model = env.start_model(Api::Chat, [Step::call_tool(tool, arguments), Step::reply_text("done")]);
    run_with_limits(env, &["-p", "go", "--mode", "full"]).assert_exit_code(0);
    model.last_tool_results().remove(0)
}

/// Creates a 10 GiB sparse file, which uses no disk space.
fn write_sparse_file(env: &TestEnvironment, name: &str) {
    env.write(name, "");
    File::create(env.resolve_path(name)).unwrap().set_len(10 << 30).unwrap();
}

fn build_nested_arrays(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn oversized_file_is_rejected_without_reading_it() {
    for (file, command) in [
        (USER_SETTINGS_PATH, "mcp"),
        (SKILL_PATH, "commands"),
        ("~/.agents/plugins/a/plugin.json", "plugins"),
    ] {
        let env = create_environment();
        write_sparse_file(&env, file);
        let ProcessOutput { stdout, stderr, .. } = run_with_limits(&env, &[command]).assert_exit_code(0);
        assert_contains_all(&(stdout + &stderr), &[&file[1..], "limit of 8 MiB", "make it smaller"]);
    }
    let env = create_environment();
    write_sparse_file(&env, "f");
    let edit = json!({ "path": "f", "old_string": "a", "new_string": "b" });
    assert_contains_all(&call_with_limits(&env, "edit", edit), &["limit of 64 MiB"]);
    assert_contains_all(
        &call_with_limits(&env, "write", json!({ "path": "f", "content": "a" })),
        &["limit of 64 MiB"],
    );
}

#[test]
fn unbounded_stdin_is_rejected() {
    let cases: [(&[&str], _); 5] = [
        (&["-p"], 16),
        (&["login", "openai"], 8),
        (&["tools", "run", "-"], 8),
        (&["plugins", "import-mcp", "a"], 8),
        (&["acp"], 64),
    ];
    for (args, limit) in cases {
        let env = create_environment();
        let output =
            run_command(build_command_with_limits(&env, args).stdin(File::open("/dev/zero").unwrap()));
        assert_contains_all(&output.assert_exit_code(1).stderr, &[&format!("limit of {limit} MiB")]);
    }
}

#[test]
fn settings_are_read_up_to_their_limits() {
    let servers = |count| json!({ "mcpServers": Map::from_iter((0..count).map(|n| (format!("s{n}"), json!({ "command": "a" })))) });
    let cases = [
        (format!("{{}}{}", " ".repeat(8 * MIB - 2)), ""),
        (format!("{{}}{}", " ".repeat(8 * MIB - 1)), "limit of 8 MiB"),
        (format!(r#"{{"$schema":{}}}"#, build_nested_arrays(511)), ""),
        (format!(r#"{{"$schema":{}}}"#, build_nested_arrays(MIB)), "nesting depth"),
        (format!(r#"{{"$schema":{{"{}":[{}0]}}}}"#, "k".repeat(MIB), "0,".repeat(10_000)), ""),
        (servers(1_000).to_string(), ""),
        (servers(5_000).to_string(), "limit of 1000"),
        (json!({ "k".repeat(4 * MIB): 1 }).to_string(), "unknown key"),
        (json!({ "permissions": { "deny": ["k".repeat(4 * MIB)] } }).to_string(), "there is no tool"),
    ];
    for (settings, expected_error) in cases {
        let env = create_environment();
        env.write(USER_SETTINGS_PATH, &settings);
        let stderr = run_with_limits(&env, &["permissions"]).assert_exit_code(0).stderr;
        assert!(stderr.contains(expected_error), "{settings:.60}: {stderr:.300}");
        assert_eq!(
            stderr.matches("fix: ").count(),
            usize::from(!expected_error.is_empty()),
            "{settings:.60}"
        );
    }
}

#[test]
fn nested_front_matter_keys_do_not_expand_exponentially() {
    let env = create_environment();
    env.write(SKILL_PATH, format!("---\nname: a\ndescription: Kept.\n{}\"a\"\n---\n", "? ".repeat(31)));
    let output = run_with_limits(&env, &["commands"]).assert_exit_code(0);
    assert_contains_all(&output.stderr, &["SKILL.md:4: the front matter is not valid"]);
    assert_contains_all(&output.stdout, &["Kept."]);
}

#[test]
fn command_argument_expansion_is_limited() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, []);
    env.write("~/.config/tenon/commands/c.md", "$ARGUMENTS".repeat(100_000));
    let output = run_with_limits(&env, &["-p", &format!("/c {}", "a".repeat(100_000))]).assert_exit_code(1);
    assert_contains_all(&output.stderr, &["c.md", "limit of 64 MiB"]);
}

#[test]
fn each_mention_in_a_long_word_is_read_once() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [Step::reply_text("done")]);
    env.write("f", "attached");
    run_with_limits(&env, &["-p", &format!("{}f", "(@".repeat(60_000))]).assert_exit_code(0);
    assert!(model.requests()[0].contains("1\tattached"));
}

#[test]
fn env_file_variables_do_not_expand_exponentially() {
    let env = create_environment();
    let doubling = String::from_iter((0..60).map(|n| format!("A{}=${{A{n}}}${{A{n}}}\n", n + 1)));
    env.write(".env", format!("A0=word\n{doubling}TOKEN=\"one-\\$ecret-\\\"word\\\"\"\n"));
    env.write("f", r#"one-$ecret-"word""#);
    assert_eq!(call_with_limits(&env, "read", json!({ "path": "f" })), "1\t[masked:TOKEN]\n");
}

#[test]
fn image_over_the_pixel_limit_is_not_decoded() {
    let env = create_environment();
    // A GIF whose header declares 20,000 by 20,000 pixels, with one pixel of data.
    env.write(
        "f.gif",
        b"GIF89a\x20\x4e\x20\x4e\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;",
    );
    assert_contains_all(
        &call_with_limits(&env, "read", json!({ "path": "f.gif" })),
        &["limit of 100 million pixels"],
    );
}

#[test]
fn schema_over_the_expansion_limit_skips_client_validation() {
    let schema = |levels: usize, width| {
        let level = |n| {
            (
                format!("d{n}"),
                json!({ "anyOf": vec![json!({ "$ref": format!("#/$defs/d{}", n + 1) }); width] }),
            )
        };
        let mut definitions = Map::from_iter((0..levels).map(level));
        definitions.insert(format!("d{levels}"), json!({ "type": "string" }));
        json!({ "properties": { "a": { "$ref": "#/$defs/d0" } }, "$defs": definitions })
    };
    for (levels, width, expected) in
        [(10, 2, "Invalid arguments"), (30, 2, "called t"), (20_000, 1, "called t")]
    {
        let env = create_environment();
        env.write("tools.json", json!([{ "name": "t", "inputSchema": schema(levels, width) }]).to_string());
        env.add_fixture_server("s", &["--tools", "tools.json"]);
        assert_contains_all(&call_with_limits(&env, "mcp__s__t", json!({ "a": 1 })), &[expected]);
    }
}

#[test]
fn tool_list_change_is_detected_despite_long_descriptions() {
    let env = create_environment();
    let list = |second| json!([{ "name": "a", "description": "a".repeat(9 * MIB) }, { "name": "b", "description": second }]);
    env.add_fixture_server("s", &["--tools", "tools.json"]);
    env.write("tools.json", list("Old.").to_string());
    run_with_limits(&env, &["mcp"]).assert_exit_code(0);
    env.write("tools.json", list("New.").to_string());
    assert_contains_all(&run_with_limits(&env, &["mcp", "--refresh"]).stdout, &["`b` has a new description"]);
}

#[test]
fn oversized_stream_event_is_rejected_before_parsing() {
    let env = create_environment();
    let _model =
        env.start_model(Api::Chat, [Step::raw_stream(&format!("data: [{}0]\n\n", "0,".repeat(20 * MIB)))]);
    assert_contains_all(
        &run_with_limits(&env, &["-p", "go"]).assert_exit_code(1).stderr,
        &["larger than the limit"],
    );
}

#[test]
fn session_log_with_an_oversized_line_is_rejected_and_unmodified() {
    let (env, log) = (create_environment(), "~/.local/share/tenon/sessions/project/abc.jsonl");
    let _model = env.start_model(Api::Chat, []);
    write_sparse_file(&env, log);
    let output = run_with_limits(&env, &["-p", "go", "--resume", "abc"]).assert_exit_code(1);
    assert_contains_all(&output.stderr, &["abc.jsonl:1", "limit of 256 MiB"]);
    assert_eq!(fs::metadata(env.resolve_path(log)).unwrap().len(), 10 << 30);
}
