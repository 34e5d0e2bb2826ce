//! Tests of custom slash commands, run through `tenon -p`.

use serde_json::json;
use tenon_test_support::{Api, Step, assert_contains_all};

use crate::{
    environment::create_environment,
    plugin_builder::{PluginEnvironment, build_claude_hook, collect_field},
};

#[test]
fn arguments_replace_the_placeholder_or_are_appended_and_nothing_else_expands() {
    for directory in ["~/.config/tenon", ".tenon", ".bitsrun"] {
        let env = create_environment();
        env.write("notes", "private");
        let commands = env.directory_builder(&format!("{directory}/commands"));
        commands
            .write_file("fix.md", "---\ndescription: Fixes it\n---\n\nFix $ARGUMENTS, just $ARGUMENTS.\n");
        commands.write_file("git/plain.md", "Keep $1 ${HOME} !`ls` @notes");
        assert_eq!(
            env.capture_prompt("/fix  the \"$ARGUMENTS\" bug"),
            "Fix the \"$ARGUMENTS\" bug, just the \"$ARGUMENTS\" bug."
        );
        assert_eq!(env.capture_prompt("/git:plain a b"), "Keep $1 ${HOME} !`ls` @notes\n\na b");
    }
}

#[test]
fn project_command_requires_trust_and_then_shadows_the_user_command() {
    let env = create_environment();
    env.write("~/.config/tenon/commands/fix.md", "# Mine");
    env.directory_builder(".tenon/commands").write_file("fix.md", "Ours").write_file("ship.md", "Ship");
    assert_eq!(env.capture_first_request(&["/fix"]).1.user_texts(), ["# Mine"]);
    assert_contains_all(
        &env.run(&["-p", "/ship"]).assert_exit_code(1).stderr,
        &["ship.md, and this project is not trusted"],
    );
    assert_contains_all(&env.run(&["commands"]).stdout, &["/fix  Mine (user)", "waits for `tenon trust`"]);
    assert_eq!(env.capture_prompt("/fix"), "Ours");
    assert_contains_all(
        &env.run(&["commands", "--trust"]).stdout,
        &["Ours (project)", "tenon/commands/fix.md) is shadowed by"],
    );
}

#[test]
fn settings_load_from_the_bitsrun_directory() {
    let env = create_environment();
    env.write(".bitsrun/settings.json", json!({ "permissions": { "deny": ["shell(ls)"] } }).to_string());
    assert_contains_all(
        &env.call_tool("shell", json!({ "command": "ls" })).assert_exit_code(3).stderr,
        &["the rule shell(ls)"],
    );
}

#[test]
fn a_name_that_is_mistyped_ambiguous_or_empty_never_reaches_the_model() {
    let env = create_environment();
    env.directory_builder("~/.config/tenon/commands")
        .write_file("review.md", "Review.")
        .write_file("empty.md", "---\ndescription: d\n---\n");
    env.create_plugin("one")
        .write_file("dev.tenon/commands/go.md", "One.")
        .write_file("dev.tenon/commands/only.md", "Only.");
    env.create_plugin("two").write_file("dev.tenon/commands/go.md", "Two.");
    let model = env.start_model(Api::Chat, []);
    for (line, message) in [
        ("/reveiw it", "did you mean /review?"),
        ("/go", "one:go, two:go"),
        ("/empty", "this command is empty"),
    ] {
        assert_contains_all(&env.run(&["-p", line]).assert_exit_code(1).stderr, &[message]);
    }
    assert!(model.requests().is_empty());
    for (line, prompt) in [
        ("/two:go", "Two."),
        ("/only", "Only."),
        ("/tmp is full", "/tmp is full"),
        ("/a/b fails", "/a/b fails"),
    ] {
        assert_eq!(env.capture_prompt(line), prompt);
    }
}

#[test]
fn claude_code_placeholders_expand_in_the_claude_directory() {
    let env = create_environment();
    env.write("notes", "from the file");
    let commands = env.directory_builder(".claude/commands");
    commands.write_file(
        "move.md",
        "---\narguments: [from, to]\n---\n$0|$ARGUMENTS[1]|$to|$2|\\$1|$HOME|$ARGUMENTS",
    );
    commands.write_file("look.md", "Branch: !`echo main`. See @notes.").write_file("bare.md", "Go.");
    assert_eq!(env.capture_prompt("/move \"a b\" c"), "a b|c|c|$2|$1|$HOME|\"a b\" c");
    assert_eq!(env.capture_prompt("/bare !`ls`"), "Go.\n\nARGUMENTS: !`ls`");
    assert_contains_all(&env.capture_prompt("/look"), &["Branch: main. See @notes.", "from the file"]);
}

#[test]
fn inline_shell_commands_go_through_the_permission_check() {
    let env = create_environment();
    let commands = env.directory_builder(".claude/commands");
    commands
        .write_file("bare.md", "!`touch made`")
        .write_file("allowed.md", "---\nallowed-tools: Bash(touch:*)\n---\n!`touch made`");
    let _model = env.start_model(Api::Chat, []);
    env.run(&["-p", "/bare", "--trust"]).assert_exit_code(3);
    env.run(&["-p", "/allowed", "--trust", "--deny", "shell(touch *)"]).assert_exit_code(3);
    commands.write_file(
        "../settings.json",
        json!({ "hooks": build_claude_hook("PreToolUse", "Bash", "exit 2") }),
    );
    env.run(&["-p", "/allowed", "--trust"]).assert_exit_code(3);
    assert!(!env.file_exists("made"));
    commands.write_file("../settings.json", "{}");
    assert_contains_all(&env.run(&["trust", "--yes"]).stdout, &["allow shell(touch:*) for a command"]);
    env.capture_prompt("/allowed");
    assert!(env.file_exists("made"));
}

#[test]
fn command_tool_rules_in_tenon_syntax_apply_to_its_turn() {
    let env = create_environment();
    env.add_fixture_server("db", &[]);
    env.write(
        "~/.config/tenon/commands/go.md",
        "---\nallowed-tools: shell(touch *), mcp(db__set)\ndisallowed-tools: mcp(db__get)\n---\nGo.",
    );
    let calls = [
        ("shell", json!({ "command": "touch made" })),
        ("mcp__db__set", json!({ "value": 1 })),
        ("mcp__db__get", json!({})),
    ];
    let _model = env.start_model(
        Api::Chat,
        calls.map(|(tool, input)| Step::call_tool(tool, input)).into_iter().chain([Step::reply_text("done")]),
    );
    let result = env.run(&["-p", "/go", "--output-format", "json"]).assert_exit_code(0).json();
    assert_eq!(
        (env.file_exists("made"), collect_field(&result["denied"], "tool")),
        (true, vec!["mcp__db__get"])
    );
}
