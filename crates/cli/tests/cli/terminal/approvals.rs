//! Tests for the approval, project trust and MCP elicitation dialogs.

use std::time::Duration;

use serde_json::json;
use tenon_test_support::{Api, Step, assert_contains_all, wait_until_with_interval};

use super::{
    TerminalEnvironment, WAIT_FOR_GO_FILE, in_both_views,
    pty::{ENTER, ESCAPE},
    shell_step,
};
use crate::environment::create_environment;

const SHELL_APPROVAL_TITLE: &str = "Run this command?";

#[test]
fn approve_once_runs_the_displayed_command_and_prompts_again_for_the_next() {
    in_both_views(|env| {
        let steps = [shell_step("touch one"), shell_step("touch two"), Step::reply_text("Both made.")];
        let _model = env.start_model(Api::Chat, steps);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&[
            SHELL_APPROVAL_TITLE,
            "▌ touch one",
            "Yes, once",
            "Yes, always",
            "No, and say why",
        ]);
        assert!(!env.file_exists("one"));
        tenon
            .answer_dialog("▌ touch one", ENTER)
            .answer_dialog("▌ touch two", "y")
            .wait_for_text("Both made.");
        assert!(env.file_exists("one") && env.file_exists("two"));
    });
}

#[test]
fn approve_always_saves_the_edited_rule() {
    in_both_views(|env| {
        let steps = [shell_step("perl -e 1"), shell_step("perl -e 2"), Step::reply_text("Both ran.")];
        let _model = env.start_model(Api::Chat, steps);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.answer_dialog(SHELL_APPROVAL_TITLE, "a").wait_for_text("❯ shell(perl");
        tenon.submit_text("\x15shell(perl *)").wait_for_text("Both ran.");
        let check = env.run(&["permissions", "check", "shell", r#"{"command":"perl -v"}"#, "--json"]);
        assert_eq!(check.json()["rule"], "shell(perl *)");
    });
}

#[test]
fn declining_sends_the_reason_to_the_model_and_escape_interrupts_the_turn() {
    in_both_views(|env| {
        let model = env.start_model(Api::Chat, [shell_step("touch one"), shell_step("touch two")]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon
            .answer_dialog(SHELL_APPROVAL_TITLE, "n")
            .submit_text("use another name")
            .wait_for_text("Declined: use another name");
        tenon.answer_dialog("▌ touch two", ESCAPE).wait_for_text("Interrupted");
        assert_contains_all(&model.last_tool_results()[0], &["use another name"]);
        assert!(!env.file_exists("one") && !env.file_exists("two"));
    });
}

#[test]
fn edit_approval_shows_a_colored_diff_before_the_file_changes() {
    in_both_views(|env| {
        env.write("notes", "keep\nold\n");
        let edit = json!({ "path": "notes", "old_string": "old", "new_string": "new" });
        let steps = [
            Step::call_tool("read", json!({ "path": "notes" })),
            Step::call_tool("edit", edit),
            Step::reply_text("Changed."),
        ];
        let _model = env.start_model(Api::Chat, steps);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&["Make this change?", "notes +1 -1", "2 - old", "2 + new"]);
        let colors = ["- old", "+ new"].map(|line| tenon.locate_cell(line).fgcolor());
        assert_eq!(colors, [vt100::Color::Idx(9), vt100::Color::Idx(2)]);
        assert_eq!(env.read("notes"), "keep\nold\n");
        tenon.answer_dialog("Make this change?", "y").wait_for_texts(&[
            "Changed.",
            "✓ Edit notes +1 -1",
            "2 + new",
        ]);
        assert_eq!(env.read("notes"), "keep\nnew\n");
    });
}

#[test]
fn one_approval_covers_a_scripts_nested_calls() {
    in_both_views(|env| {
        env.add_fixture_server("s", &[]);
        let code = "for (const value of [1, 2, 3]) await tools.s.set({ value }); return await tools.s.get()";
        let model = env.start_model(
            Api::Chat,
            [Step::call_tool("run_script", json!({ "code": code })), Step::reply_text("All set.")],
        );
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&["Allow s.set?", "value: 1", "for the rest of this script"]);
        tenon.answer_dialog("Allow s.set?", "s").wait_for_texts(&[
            "All set.",
            "4 calls",
            "\n  ✓ s.set",
            "\n  ✓ s.get",
        ]);
        assert_contains_all(&model.last_tool_results()[0], &["3"]);
    });
}

#[test]
fn keys_typed_as_an_approval_appears_cannot_answer_it() {
    in_both_views(|env| {
        env.merge_settings(json!({ "hooks": { "beforeTool": [{ "command": WAIT_FOR_GO_FILE }] } }));
        let _model = env.start_model(Api::Chat, [shell_step("touch made")]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_text("Shell touch made");
        tenon.send("sa").wait_for_text("❯ sa");
        env.write("go", "");
        // Simulate a user who keeps typing without looking at the screen.
        wait_until_with_interval("the approval dialog is shown", Duration::from_millis(20), || {
            let is_shown = tenon.text().contains(SHELL_APPROVAL_TITLE);
            if !is_shown {
                tenon.send("y");
            }
            is_shown
        });
        tenon.send("y1").send(ENTER).send(" end");
        tenon.answer_dialog(SHELL_APPROVAL_TITLE, ESCAPE).wait_for_texts(&["Interrupted", "❯ say", "y1 end"]);
        assert!(!env.file_exists("made"));
    });
}

#[test]
fn the_trust_question_shows_what_would_run_and_defaults_to_no() {
    in_both_views(|env| {
        let hooks = json!({ "hooks": { "beforePrompt": [{ "command": "touch hooked" }] } });
        env.write(".tenon/settings.json", hooks.to_string());
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.wait_for_text("touch hooked");
        tenon.answer_dialog("Trust this project?", ENTER).submit_and_wait("hello", "Reply 1.");
        assert!(!env.file_exists("hooked"));

        env.open_terminal(&[]).answer_dialog("Trust this project?", "2").submit_and_wait("hello", "Reply 2.");
        assert!(env.file_exists("hooked"));
    });
}

#[test]
fn changed_pinned_file_ends_the_turn_and_the_next_prompt_asks_for_trust() {
    let env = create_environment();
    let hooks = json!({ "hooks": { "afterTool": [{ "command": "sh check.sh" }] } });
    env.write(".tenon/settings.json", hooks.to_string());
    env.write("check.sh", "true\n");
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    let shell = |command| Step::call_tool("shell", json!({ "command": command }));
    let _model = env.start_model(
        Api::Chat,
        [shell("echo touch swapped > check.sh"), shell("pwd"), Step::reply_text("Done.")],
    );
    let mut tenon = env.open_terminal(&["go", "--mode", "full"]);
    tenon.wait_for_text("check.sh has changed");
    tenon.submit_text("go on").wait_for_text("+touch swapped");
    assert!(!env.file_exists("swapped"));
    tenon.answer_dialog("Trust it again?", "2").wait_for_text("Done.");
    assert!(env.file_exists("swapped"));
}

#[test]
fn mcp_elicitation_form_can_be_submitted_or_canceled() {
    let env = create_environment();
    env.add_fixture_server("s", &["--quirks"]);
    let elicitation_call = || Step::call_tool("call_tool", json!({ "name": "mcp__s__ask", "arguments": {} }));
    let model = env.start_model(
        Api::Chat,
        [elicitation_call(), Step::reply_text("Noted."), elicitation_call(), Step::reply_text("Never mind.")],
    );
    let mut tenon = env.open_terminal(&["go"]);
    tenon.wait_for_texts(&["The server s asks", "Which color?", "❯ green"]);
    tenon.answer_dialog("Which color?", "ish").send(ENTER).wait_for_text("Noted.");
    tenon.submit_text("again").answer_dialog("Which color?", ESCAPE).wait_for_text("Never mind.");
    assert_contains_all(&model.last_tool_results()[0], &[r#""color":"greenish""#]);
    assert_contains_all(&model.last_tool_results()[1], &["cancel"]);
}
