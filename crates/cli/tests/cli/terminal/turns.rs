//! Tests for the rendering of a turn and for user input during one.

use serde_json::json;
use tenon_test_support::{Api, Step, assert_contains_all, is_process_alive, wait_until};

use super::{
    TerminalEnvironment, WAIT_FOR_GO_FILE, in_both_views, last_prompt,
    pty::{ESCAPE, Terminal, screen_text},
    shell_step,
};
use crate::environment::create_environment;

#[test]
fn markdown_is_rendered_with_highlighted_code_and_tables() {
    in_both_views(|env| {
        let reply = "# Title\n\nSome **bold** and [a link](https://example.com/a).\n\n- one\n  - two\n\n\
                     ```rust\nlet answer = 42;\n```\n\n| Name | Votes |\n|---|--:|\n| undo | 7 |\n\nThe end.";
        let _model = env.start_model(Api::Chat, [Step::reply_text(reply)]);
        let tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&[
            "\n  Title\n\n  Some bold and a link (https://example.com/a).\n\n  • one\n    • two\n",
            "\n    let answer = 42;\n\n  Name  Votes\n  ────  ─────\n  undo      7\n\n  The end.",
        ]);
        assert!(tenon.locate_cell("bold").bold());
        let [keyword, name, number] = ["let", "answer", "42"].map(|word| tenon.locate_cell(word).fgcolor());
        assert!(keyword != name && name != number && number != keyword);
    });
}

#[test]
fn interrupted_stream_keeps_its_text_and_the_session_continues() {
    in_both_views(|env| {
        let _model = env.start_model(Api::Chat, [Step::stall_stream(), Step::reply_text("Second answer.")]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&["Let me", "escape to interrupt"]);
        tenon.send("\x03").wait_for_text("Interrupted");
        tenon.submit_and_wait("again", "Second answer.").wait_for_text("Let me");
    });
}

#[test]
fn a_running_command_shows_its_output_and_its_time_until_it_is_interrupted() {
    in_both_views(|env| {
        let command = "echo $$ > pid; echo half'way'; sleep 600";
        let _model = env.start_model(Api::Chat, [shell_step(command), Step::reply_text("Still here.")]);
        let mut tenon = env.open_terminal(&["--mode", "full", "go"]);
        tenon.wait_for_texts(&["○ Shell echo", "sleep 600 · ", "└ halfway"]);
        tenon.send(ESCAPE).wait_for_texts(&["✗ Shell echo", "Interrupted"]);
        wait_until("the command has ended", || !is_process_alive(&env.read("pid")));
        tenon.submit_and_wait("again", "Still here.");
    });
}

#[test]
fn a_message_typed_during_a_turn_steers_its_next_step() {
    in_both_views(|env| {
        let model = env.start_model(Api::Chat, [shell_step(WAIT_FOR_GO_FILE), Step::reply_text("Steered.")]);
        let mut tenon = env.open_terminal(&["--mode", "full", "go"]);
        tenon.wait_for_texts(&["○ Shell", "Type to steer"]);
        tenon.submit_text("use tabs").wait_for_text("↳ use tabs");
        env.write("go", "");
        tenon.wait_for_texts(&["❯ use tabs", "Steered."]).wait_for_no_text("↳");
        assert_eq!((model.requests().len(), last_prompt(&model).as_str()), (2, "use tabs"));
    });
}

#[test]
fn steering_message_blocked_by_a_hook_does_not_end_the_turn() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [shell_step(WAIT_FOR_GO_FILE), Step::reply_text("Finished.")]);
    let guard = "if grep -q hunter2; then echo no passwords >&2; exit 2; fi";
    env.merge_settings(json!({ "hooks": { "beforePrompt": [{ "command": guard }] } }));
    let mut tenon = env.open_terminal(&["--mode", "full", "go"]);
    tenon.wait_for_text("○ Shell");
    tenon.submit_text("it is hunter2").wait_for_text("↳ it is hunter2");
    env.write("go", "");
    tenon.wait_for_texts(&["no passwords", "Finished."]);
    assert!(!model.requests()[1].contains("hunter2"));
}

#[test]
fn interrupt_returns_queued_messages_to_the_editor() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
    let mut tenon = env.open_terminal(&["go"]);
    tenon.wait_for_text("Let me");
    tenon.submit_text("too late").wait_for_text("↳ too late");
    tenon.send(ESCAPE).wait_for_texts(&["Interrupted", "❯ too late"]);
    tenon.send("!").wait_for_text("❯ too late!");
}

#[test]
fn user_shell_command_runs_without_approval_and_its_output_reaches_the_model() {
    in_both_views(|env| {
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("!touch made; seq 101 108", "108").wait_for_text("└ 101");
        assert!(env.file_exists("made") && model.requests().is_empty());
        tenon.submit_and_wait("so?", "Reply 1.");
        assert!(model.requests()[0].contains("107\n108"));
    });
}

#[test]
fn one_line_calls_have_no_blank_line_between_them() {
    in_both_views(|env| {
        env.write("a", "one\ntwo\n");
        let calls = Step::call_tools([("read", json!({ "path": "a" })), ("read", json!({ "path": "b" }))]);
        let _model = env.start_model(Api::Chat, [calls, Step::reply_text("Seen.")]);
        env.open_terminal(&["go"]).wait_for_text("\n✓ Read a · 2 lines\n✗ Read b\n  └ b does not exist.");
    });
}

#[test]
fn typing_triggers_a_cold_start_and_the_prompt_waits_for_it() {
    in_both_views(|env| {
        let model = env.start_counting_model();
        env.merge_settings(json!({ "providers": { "mock": { "sleeps": true } } }));
        model.set_scaled_to_zero(true);
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("/help", "Leave Tenon");
        assert!(model.auxiliary_requests().is_empty());
        tenon.send("h").wait_for_text("The model is waking");
        tenon.submit_text("ello").wait_for_texts(&["❯ hello", "The model is waking", "to interrupt"]);
        model.set_scaled_to_zero(false);
        tenon.wait_for_text("Reply 1.").wait_for_no_text("waking");
    });
}

#[test]
fn slow_cold_start_in_a_headless_run_notifies_only_on_a_terminal() {
    let env = create_environment();
    let model = env.start_counting_model();
    env.merge_settings(json!({ "providers": { "mock": { "sleeps": true } } }));
    let muted = create_environment();
    muted.use_model(Api::Chat, &model);
    muted.merge_settings(json!({ "notifications": false, "providers": { "mock": { "sleeps": true } } }));
    model.set_scaled_to_zero(true);
    let commands = [
        env.build_command(&["-p", "a"]),
        muted.build_command(&["-p", "a"]),
        env.build_command_with_setup("exec 2> >(cat)", &["-p", "a"]),
    ];
    let terminals = commands.map(|command| Terminal::start(&command, 29, 100));
    // The second progress message appears once the cold start counts as slow.
    for terminal in &terminals {
        terminal.wait_for_screen("two progress messages", |screen| {
            screen.contents().matches("waking the model").count() > 1
        });
    }
    model.set_scaled_to_zero(false);
    let notified = terminals.map(|terminal| {
        terminal.wait_for_text("Reply").output().contains("\x07\x1b]9;Tenon: The model is ready")
    });
    assert_eq!(notified, [true, false, false]);
}

#[test]
fn slow_cold_start_ends_with_a_bell_and_a_notification_unless_disabled() {
    let sessions = [true, false].map(|notifications| {
        let env = create_environment();
        let model = env.start_counting_model();
        env.merge_settings(
            json!({ "notifications": notifications, "providers": { "mock": { "sleeps": true } } }),
        );
        model.set_scaled_to_zero(true);
        (env.open_terminal(&["hello"]), model, env)
    });
    let parse_seconds = |screen: &str| screen.split("waking ").nth(1)?.split('s').next()?.parse::<u32>().ok();
    let notified = sessions.each_ref().map(|(tenon, model, _)| {
        tenon.wait_for_screen("a slow cold start", |screen| parse_seconds(&screen_text(screen)) > Some(10));
        model.set_scaled_to_zero(false);
        tenon.wait_for_text("Reply 1.").output().contains("\x07\x1b]9;Tenon: The model is ready\x07")
    });
    assert_eq!(notified, [true, false]);
}

#[test]
fn rejected_api_key_can_be_replaced_from_another_terminal() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [Step::http_response(401, "{}"), Step::reply_text("Welcome.")]);
    env.write(
        tenon_test_support::USER_SETTINGS_PATH,
        json!({ "providers": { "mock": { "baseUrl": model.base_url() } } }).to_string(),
    );
    let mut tenon = env.open_terminal(&["--model", "mock/model"]);
    tenon.submit_and_wait("hello", "tenon login mock");
    env.run_with_input(&["login", "mock"], "the-right-test-key\n").assert_exit_code(0);
    tenon.submit_and_wait("again", "Welcome.");
    assert_contains_all(&model.requests()[1].headers["authorization"], &["the-right-test-key"]);
}

#[test]
fn retried_reply_is_shown_once() {
    in_both_views(|env| {
        let _model =
            env.start_model(Api::Chat, [Step::truncate_stream(), Step::reply_text("Let me say it whole.")]);
        let tenon = env.open_terminal(&["go"]);
        let text = tenon.wait_for_texts(&["Retrying (attempt", "say it whole."]).text();
        assert_eq!(text.matches("Let me").count(), 1, "{text}");
    });
}
