//! Tests for remote control of an interactive session.

use std::env;

use serde_json::{Value, json};
use tenon_test_support::{Api, MockModel, Process, Step, TestEnvironment, assert_contains_all};

use super::{
    TerminalEnvironment,
    pty::{ESCAPE, Terminal},
    shell_step,
};
use crate::{
    environment::create_environment,
    interop::{build_node_command, interop_path, setup_with_node},
};

const MARKUP: &str = "<img src=x onerror=document.body.remove()><script>document.body.remove()</script>";

#[test]
fn remote_control_is_suggested_during_a_cold_start_unless_disabled() {
    for is_enabled in [true, false] {
        let env = create_environment();
        let model = env.start_counting_model();
        env.merge_settings(json!({ "remoteOffer": is_enabled, "providers": { "mock": { "sleeps": true } } }));
        model.set_scaled_to_zero(true);
        let tenon = env.open_terminal(&["hello"]);
        tenon.wait_for_text("waking");
        model.set_scaled_to_zero(false);
        assert_eq!(tenon.wait_for_text("Reply 1.").text().contains("/remote"), is_enabled);
    }
}

/// Starts a session that has finished one turn, and runs the test `test_name` of `interop/remote/session.js`
/// against it. That script drives the phone's browser, and sends this process commands for the terminal.
/// `steps` are the model's replies after the first turn.
fn run_phone_test(
    env: &TestEnvironment,
    test_name: &str,
    steps: impl IntoIterator<Item = Step>,
) -> MockModel {
    env.merge_settings(json!({ "remoteListen": "127.0.0.1:0" }));
    let model =
        env.start_model(Api::Chat, [Step::reply_text("Ready when you are.")].into_iter().chain(steps));
    let mut tenon = Terminal::start(&env.build_command(&["Hello"]), 70, 100);
    tenon.wait_for_text("Ready when you are.").wait_for_no_text("to interrupt");
    let screen = tenon.submit_text("/remote").wait_for_text("/#").text();
    let link = screen.split_whitespace().find(|word| word.contains("/#")).unwrap();

    let mut node = build_node_command(env);
    node.arg(interop_path("remote/session.js")).args([test_name, link]);
    node.envs(env::var_os("SCREENSHOTS").map(|directory| ("SCREENSHOTS", directory)));
    let mut node = Process::spawn_with_stdin(&mut node);
    while let Some(line) = node.read_stdout_line() {
        let (command, arguments): (String, Value) = serde_json::from_str(&line).unwrap();
        let get_argument = |name| arguments[name].as_str().unwrap();
        let mut reply = Value::Null;
        match command.as_str() {
            "wait_for_text" => _ = tenon.wait_for_text(get_argument("text")),
            "wait_for_no_text" => _ = tenon.wait_for_no_text(get_argument("text")),
            "submit_text" => _ = tenon.submit_text(get_argument("text")),
            "press_escape" => _ = tenon.send(ESCAPE),
            "answer_dialog" => _ = tenon.answer_dialog(get_argument("text"), get_argument("keys")),
            "read_file" => reply = env.read(get_argument("path")).into(),
            _ => panic!("unknown command: {command}"),
        }
        node.write_stdin(format!("{reply}\n"));
    }
    let output = node.wait_for_output();
    assert_eq!(output.code, Some(0), "{}\n{}", output.stderr, tenon.text());
    model
}

#[test]
#[ignore = "needs interop/run"]
fn a_phone_and_the_terminal_share_one_session() {
    let env = setup_with_node();
    env.merge_settings(json!({ "remotePairing": "ask" }));
    env.write("page.html", MARKUP);
    let steps = [
        Step::call_tool("write", json!({ "path": "notes.txt", "content": "first line\n" })),
        shell_step("echo second line | tee -a notes.txt"),
        Step::reply_text("Both are written."),
        Step::reply_text("Got it."),
        Step::stall_stream(),
        Step::call_tool("read", json!({ "path": "page.html" })),
        Step::reply_text(&format!("It says **this**: {MARKUP}")),
    ];
    let model = run_phone_test(&env, "shared session", steps);

    assert_eq!(env.read("notes.txt"), "first line\nsecond line\n");
    let prompts = model.requests().last().unwrap().user_texts().concat();
    assert_eq!(prompts.matches("Sent from a tunnel").count(), 1, "{prompts}");
    assert_contains_all(&prompts, &["Write the notes", "Read the page"]);
}

#[test]
#[ignore = "needs interop/run"]
fn undo_from_a_phone_shows_its_report_and_restores_the_prompt() {
    let env = setup_with_node();
    let write = Step::call_tool("write", json!({ "path": "notes.txt", "content": "first line\n" }));
    run_phone_test(&env, "undo", [write, Step::reply_text("Written.")]);
    assert!(!env.file_exists("notes.txt"));
}

#[test]
#[ignore = "needs interop/run"]
fn a_picker_that_a_phone_opens_does_not_appear_in_the_terminal() {
    let model = run_phone_test(&setup_with_node(), "model picker", [Step::reply_text("Got it.")]);
    assert_contains_all(&model.requests().last().unwrap().user_texts().concat(), &["Typed in the terminal"]);
}

#[test]
#[ignore = "needs interop/run"]
fn a_delayed_interrupt_from_a_phone_does_not_stop_a_later_turn() {
    let env = setup_with_node();
    let steps = [
        Step::stall_stream(),
        shell_step("echo finished | tee notes.txt"),
        Step::reply_text("The second turn finished."),
    ];
    run_phone_test(&env, "delayed interrupt", steps);
    assert_eq!(env.read("notes.txt"), "finished\n");
}
