//! Tests that the terminal's modes are restored on exit, signals, panics, suspension and external editing.

use std::env;

use tenon_client::{Retention, create_connection};
use tenon_config::Paths;
use tenon_test_support::{Api, Step, assert_contains_all, send_signal};
use tenon_tui::UiOptions;

use super::{TerminalEnvironment, WAIT_FOR_GO_FILE, in_both_views, pty::Terminal};
use crate::environment::{TENON_BINARY, create_environment};

#[test]
fn exit_restores_the_terminal_and_prints_the_resume_command() {
    in_both_views(|env| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("hello", "Reply 1.").submit_text("/exit").assert_exit_code(0);
        tenon.assert_restored();
        let final_screen = tenon.wait_for_text("tenon --resume ").text();
        let id = final_screen.split("--resume ").nth(1).unwrap().trim();
        env.open_terminal(&["--resume", id]).wait_for_text("Reply 1.");
    });
}

#[test]
fn each_shutdown_signal_restores_the_terminal_during_a_turn() {
    for signal in ["TERM", "HUP", "INT", "QUIT"] {
        in_both_views(|env| {
            let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
            let mut tenon = env.open_terminal(&["go"]);
            tenon.wait_for_text("Let me");
            send_signal(tenon.process_id(), signal);
            tenon.assert_exit_code(130);
            tenon.assert_restored();
        });
    }
}

/// The binary cannot be made to panic, so this test re-executes itself in the pseudo-terminal and runs the
/// real front end with a stub session that panics on the first key press.
#[tokio::test]
async fn panic_restores_the_terminal_and_its_message_stays_visible() {
    if let Ok(full_screen) = env::var("TEST_FULL_SCREEN") {
        let (client, _publisher, mut requests) = create_connection(Retention::UntilSuperseded);
        let options = UiOptions::load(Paths::from_current_dir().unwrap(), full_screen == "true", None);
        let session = async {
            requests.recv().await;
            panic!("the session broke");
        };
        // Leak the future, because no destructors run in a build with `panic = "abort"`.
        let _ = tokio::join!(session, Box::leak(Box::new(Box::pin(tenon_tui::run_tui(client, options)))));
    }
    for full_screen in ["true", "false"] {
        let env = create_environment();
        let mut test = env.build_program_command(env::current_exe().unwrap(), &[]);
        test.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
        let mut tenon = Terminal::start(test.env("TEST_FULL_SCREEN", full_screen), 50, 100);
        tenon.wait_for_text("Ask anything");
        tenon.send("x").assert_exit_code(101);
        tenon.assert_restored();
        tenon.wait_for_text("\nthe session broke\n");
    }
}

#[test]
fn suspend_restores_the_terminal_and_resume_reenters_raw_mode() {
    in_both_views(|env| {
        let _model = env.start_counting_model();
        let script = format!("{}; echo In the shell; read line; fg", TENON_BINARY);
        let mut tenon = Terminal::start(&env.build_program_command("sh", &["-mc", &script]), 29, 100);
        tenon.wait_for_text("ask mode");
        tenon.send("a draft\x1a").wait_for_text("In the shell").assert_restored();
        tenon.send("\n").wait_for_text("❯ a draft");
        tenon.submit_and_wait(" goes on", "Reply 1.").submit_text("/exit").assert_exit_code(0);
        tenon.assert_restored();
    });
}

#[test]
fn external_editor_gets_a_restored_terminal_and_its_failure_keeps_the_prompt() {
    in_both_views(|env| {
        env.install_script(
            "edit",
            &format!("echo In the editor; {WAIT_FOR_GO_FILE}; echo spoilt > \"$1\"; exit 1"),
        );
        env.set_env("VISUAL", "edit");
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("a draft\x07").wait_for_text("In the editor").assert_restored();
        env.write("go", "");
        tenon.wait_for_texts(&["❯ a draft\n", "The prompt is unchanged"]);
        assert!(tenon.screen().bracketed_paste());
    });
}

#[test]
fn keyboard_flags_are_popped_on_the_screen_where_they_were_pushed() {
    in_both_views(|env| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("\x0f").wait_for_text("shows less");
        tenon.send("\x0f").wait_for_no_text("shows less");
        tenon.send("\x04").assert_exit_code(0);
        tenon.assert_restored();
        for screen_output in tenon.output().split("\x1b[?1049") {
            assert_eq!(screen_output.matches("\x1b[>1u").count(), screen_output.matches("\x1b[<u").count());
        }
    });
}

#[test]
fn missing_or_dumb_terminal_reports_an_error_with_a_hint() {
    let mut env = create_environment();
    assert_contains_all(&env.run(&[]).assert_exit_code(2).stderr, &["there is no terminal", "-p"]);
    env.set_env("TERM", "dumb");
    let mut tenon = Terminal::start(&env.build_command(&[]), 24, 200);
    tenon.assert_exit_code(2);
    assert!(!tenon.wait_for_text("-p").output().contains('\x1b'));
}
