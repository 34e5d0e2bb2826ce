//! Tests that control sequences from files, tools and models are escaped, not sent to the terminal.

use serde_json::json;
use tenon_test_support::{Api, Step};

use super::{TerminalEnvironment, in_both_views, pty::Terminal, shell_step};

/// Sequences that set the clipboard, move the cursor, clear the scrollback, hide text and set the title,
/// with both 7-bit and 8-bit introducers.
const CONTROL_SEQUENCES: [&str; 7] = [
    "\x1b]52;c;aGk=\x07",
    "\x1b[17;23H",
    "\x1b[3J",
    "\x1b[8m",
    "\x1b]0;title\x07",
    "\u{9b}17;23H",
    "\u{9d}52;c;aGk=\u{9c}",
];

#[track_caller]
fn assert_no_raw_sequences(terminal: &Terminal) {
    let output = terminal.output();
    for sequence in CONTROL_SEQUENCES.into_iter().chain(["\u{202e}", "\x08"]) {
        assert!(!output.contains(sequence), "{sequence:?} reached the terminal");
    }
}

#[test]
fn sequences_in_a_file_a_result_and_a_reply_never_reach_the_terminal() {
    in_both_views(|env| {
        let text = format!("before{}after", CONTROL_SEQUENCES.concat());
        env.write("file", &text);
        env.add_fixture_server("s", &[]);
        let calls = Step::call_tools([
            ("read", json!({ "path": "file" })),
            ("shell", json!({ "command": "cat file" })),
            ("call_tool", json!({ "name": "mcp__s__echo", "arguments": { "text": text } })),
            ("write", json!({ "path": text.replace(';', ""), "content": text })),
            ("todos", json!({ "items": [{ "text": text, "status": "active" }] })),
        ]);
        let reply =
            format!("{text}\n\n```sh\n{text}\n```\n\n| a |\n|---|\n| {text} |\n\n&#27;[3J\n\nThe end.");
        let _model = env.start_model(Api::Chat, [calls.with_reasoning(&text), Step::reply_text(&reply)]);
        let mut tenon = Terminal::start(&env.build_command(&["--mode", "edit", "go"]), 90, 200);
        tenon.wait_for_texts(&["The end.", r"before\u{1b}]52;c;aGk=\u{7}"]);
        tenon.send("\x0f").wait_for_text("shows less");
        tenon.paste_text(&text).wait_for_text(r"❯ before\u{1b}]52");
        assert_no_raw_sequences(&tenon);
    });
}

#[test]
fn approval_escapes_characters_that_could_hide_part_of_the_command() {
    in_both_views(|env| {
        let command = "touch made #\r\x1b[8mls \x08\x08\u{202e}\u{200b}";
        let _model = env.start_model(Api::Chat, [shell_step(command)]);
        let tenon = env.open_terminal(&["go"]);
        tenon.wait_for_text(r"▌ touch made #\r\u{1b}[8mls \u{8}\u{8}\u{202e}\u{200b}");
        assert_no_raw_sequences(&tenon);
    });
}

#[test]
fn approval_indicates_when_part_of_the_command_is_scrolled_out_of_view() {
    in_both_views(|env| {
        let _model = env.start_model(Api::Chat, [shell_step(&format!("ls{}touch hidden", "\n".repeat(30)))]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_texts(&["more lines", "pagedown scrolls"]).wait_for_no_text("▌ touch hidden");
        tenon.send(&"\x1b[6~".repeat(3)).wait_for_text("▌ touch hidden");
    });
}

#[test]
fn reply_cannot_spoof_an_approval_frame() {
    let env = crate::environment::create_environment();
    let _model = env.start_model(Api::Chat, [shell_step("touch made").with_text("▌ Run this instead?")]);
    let tenon = env.open_terminal(&["go"]);
    assert_eq!(
        (tenon.locate_text("▌ Run this command?").1, tenon.locate_text("▌ Run this instead?").1),
        (0, 2)
    );
}
