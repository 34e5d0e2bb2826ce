//! Tests for the full-screen and classic views: sizes, scrolling, selection and colors.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tenon_test_support::{Api, Step, assert_contains_all};
use vt100::Color;

use super::{
    TerminalEnvironment, WAIT_FOR_GO_FILE, create_environment_with_view, in_both_views, last_prompt,
    numbered_lines,
    pty::{ESCAPE, FRAME_END, FRAME_START, PAGE_UP, Terminal, screen_text},
    shell_step,
};
use crate::environment::create_environment;

const DARK_BACKGROUND_REPLY: &str = "\x1b]11;rgb:1a1a/1b1b/2626\x07";
const LIGHT_BACKGROUND_REPLY: &str = "\x1b]11;rgb:ffff/ffff/ffff\x1b\\";

/// Returns a step that streams `text` one word per delta.
fn stream_by_word(text: &str) -> Step {
    let chunk = |delta, reason| {
        format!("data: {}\n\n", json!({ "choices": [{ "delta": delta, "finish_reason": reason }] }))
    };
    let words = text.split_inclusive(' ').map(|word| chunk(json!({ "content": word }), None));
    let events: String = words.chain([chunk(json!({}), Some("stop")), "data: [DONE]\n\n".into()]).collect();
    Step::raw_stream(&events).with_chunk_delay(Duration::from_millis(2))
}

#[test]
fn first_frame_shows_the_model_without_waiting_for_the_terminal_or_mcp_servers() {
    in_both_views(|env| {
        let _model = env.start_counting_model();
        env.add_fixture_server("slow", &["--delay-ms", "600000"]);
        let mut tenon = env.open_terminal(&[]);
        let output = tenon.output();
        assert_contains_all(output.split(FRAME_END).next().unwrap(), &["mock/model", "Ask anything"]);
        tenon.send("typed").wait_for_text("❯ typed");
    });
}

#[test]
fn footer_shows_context_usage_and_a_failed_mcp_server() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, [Step::reply_text("Done.").with_input_tokens(42_000)]);
    let broken = json!({ "pg": { "command": "no-such-program" } });
    env.merge_settings(
        json!({ "mcpServers": broken, "providers": { "mock": { "contextWindow": 100_000 } } }),
    );
    env.open_terminal(&["go"]).wait_for_text("ask mode · mock/model · 42% of 100k · server pg failed: /mcp");
}

#[test]
fn classic_keeps_each_line_of_a_long_answer_once_and_never_clears_the_scrollback() {
    let env = create_environment_with_view(false);
    let code: String = (1..=50).map(|number| format!("code {number}.\n")).collect();
    let _model = env.start_model(
        Api::Chat,
        [stream_by_word(&format!("{}```\n{code}```\n\nThe end.", numbered_lines(50)))],
    );
    let mut tenon = env.open_terminal(&["go"]);
    tenon.wait_for_text("The end.").wait_for_no_text("to interrupt");
    tenon.submit_and_wait("/clear", "Tenon 0.").send("\x0cx").wait_for_text("❯ x");
    let history = tenon.text_with_scrollback();
    for line in (1..=50).flat_map(|number| [format!("line {number}."), format!("code {number}.")]) {
        assert_eq!(history.matches(&line).count(), 1, "{line}\n{history}");
    }
    assert_eq!(history.matches("ask mode").count(), 1, "{history}");
    assert!(["\x1b[2J", "\x1b[3J", "\x1b[?1049h"].iter().all(|sequence| !tenon.output().contains(sequence)));
}

#[test]
fn full_screen_keeps_its_scroll_position_while_a_reply_streams() {
    let env = create_environment();
    let steps = [
        shell_step(WAIT_FOR_GO_FILE).with_text(&numbered_lines(40)),
        stream_by_word("Many more words, and the end."),
    ];
    let _model = env.start_model(Api::Chat, steps);
    let mut tenon = env.open_terminal(&["--mode", "full", "go"]);
    tenon.wait_for_text("○ Shell");
    let (row_after_page_up, _) = tenon.send(PAGE_UP).wait_for_text("to the latest").locate_text("line 25.");
    tenon.send("\x1b[<64;5;5M").wait_for_screen("a mouse wheel scroll", |screen| {
        screen_text(screen)
            .lines()
            .nth(row_after_page_up as usize + 3)
            .is_some_and(|row| row.contains("line 25."))
    });
    let position = tenon.locate_text("line 25.");
    env.write("go", "");
    assert_eq!(tenon.wait_for_no_text("to interrupt").locate_text("line 25."), position);
    tenon.send("\x1b[1;5H").wait_for_texts(&["Tenon 0.", "line 1."]);
    tenon.send("\x1b[1;5F").wait_for_text("and the end.");
}

#[test]
fn key_press_redraws_only_changed_cells_in_one_synchronized_frame() {
    in_both_views(|env| {
        let _model = env.start_model(Api::Chat, [Step::reply_text(&numbered_lines(40))]);
        let mut tenon = env.open_terminal(&[]);
        let before = tenon
            .send(DARK_BACKGROUND_REPLY)
            .submit_and_wait("go", "line 40.")
            .send("some")
            .wait_for_text("❯ some")
            .output()
            .len();
        let frame = tenon.send("Z").wait_for_text("❯ someZ").output().split_off(before);
        let frame = &frame[frame.rfind(FRAME_START).unwrap()..];
        assert!(frame.ends_with(FRAME_END) && frame.contains('Z') && frame.len() < 120, "{frame:?}");
        assert!(!frame.contains("some"), "{frame:?}");
    });
}

#[test]
fn resizing_during_a_stream_rewraps_the_text() {
    in_both_views(|env| {
        let words = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda ";
        let _model = env.start_model(Api::Chat, [Step::stall_stream().with_text(&words.repeat(2))]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_text(words.trim());
        tenon.set_size(20, 40);
        tenon.wait_for_text("  alpha beta gamma delta epsilon zeta\n  eta theta iota kappa lambda\n");
        tenon.set_size(35, 120);
        tenon.wait_for_texts(&[words.trim(), "ask mode"]);
        let text = tenon.send(ESCAPE).wait_for_text("Interrupted").wait_for_no_text("to interrupt").text();
        assert_eq!((text.matches("kappa").count(), text.matches("ask mode").count()), (1, 1), "{text}");
    });
}

#[test]
fn forty_columns_show_a_command_and_a_table_without_truncation() {
    in_both_views(|env| {
        let command = "touch a-file-with-a-very-long-name-that-goes-on-and-on-to-its-end";
        let table =
            "| First column | Second column | Third column | Last one |\n|-|-|-|-|\n| a | b | c | d |";
        let _model = env.start_model(Api::Chat, [shell_step(command), Step::reply_text(table)]);
        let mut tenon = Terminal::start(&env.build_command(&["go"]), 24, 40);
        let dialog = tenon
            .wait_for_texts(&["enter choose", "Yes, once", "No, and say why", "ask · mock/model"])
            .text();
        assert_contains_all(&dialog.replace("\n▌ ", ""), &[command]);
        tenon
            .send("y")
            .wait_for_text("  First column: a\n  Second column: b\n  Third column: c\n  Last one: d\n");
    });
}

#[test]
fn wide_characters_wrap_align_and_are_edited_as_graphemes() {
    in_both_views(|env| {
        let reply = format!("{}終\n\n| 名前 | n |\n|-|-|\n| abcde | 🙂 |", "漢".repeat(20));
        let model = env.start_model(Api::Chat, [Step::reply_text(&reply)]);
        let mut tenon = Terminal::start(&env.build_command(&[]), 24, 40);
        tenon.wait_for_text("Ask anything");
        tenon
            .send("日本語e\u{301}🙂\x7f\x7f\x1b[D")
            .wait_for_screen("the cursor before the third character", |screen| {
                screen_text(screen).contains("❯ 日本語\n") && screen.cursor_position().1 == 6
            });
        tenon.submit_text("の").wait_for_text(&format!(
            "  {}\n  漢漢終\n\n  名前   n\n  ─────  ──\n  abcde  🙂\n",
            "漢".repeat(18)
        ));
        assert_eq!(last_prompt(&model), "日本の語");
    });
}

#[test]
fn no_color_disables_color_in_every_cell() {
    in_both_views(|env| {
        env.set_env("NO_COLOR", "1");
        let write = Step::call_tool("write", json!({ "path": "a.rs", "content": "fn main() {}" }));
        let _model = env.start_model(Api::Chat, [write.with_text("`code`\n\n```rust\nlet a = 1;\n```")]);
        let mut tenon = env.open_terminal(&[]);
        let screen = tenon
            .send(LIGHT_BACKGROUND_REPLY)
            .submit_text("go")
            .wait_for_texts(&["1 + fn main", "❯ 1. Yes"])
            .screen();
        for cell in (0..29).flat_map(|row| (0..100).map(move |column| (row, column))) {
            let cell = screen.cell(cell.0, cell.1).unwrap();
            assert_eq!((cell.fgcolor(), cell.bgcolor()), (Color::Default, Color::Default));
        }
    });
}

#[test]
fn prompt_background_matches_the_reported_terminal_background() {
    for (reply, expected_index) in [(DARK_BACKGROUND_REPLY, 236), (LIGHT_BACKGROUND_REPLY, 255)] {
        in_both_views(|env| {
            let _model = env.start_counting_model();
            let mut tenon = env.open_terminal(&[]);
            tenon.send(reply).send("hello");
            assert_eq!(tenon.locate_cell("❯ hello").bgcolor(), Color::Idx(expected_index));
        });
    }
}

#[test]
fn prompt_has_borders_when_no_background_is_reported() {
    in_both_views(|env| {
        let _model = env.start_counting_model();
        env.open_terminal(&[]).send("hello").wait_for_text("──\n❯ hello\n──");
    });
}

#[test]
fn mouse_selection_copies_unwrapped_text_and_double_click_copies_a_word() {
    let env = create_environment();
    let sentence = format!("Start {}at src/cart.rs:9 (Finish)", "word ".repeat(30));
    let _model = env.start_model(Api::Chat, [Step::reply_text(&sentence)]);
    let mut tenon = env.open_terminal(&[]);
    tenon.submit_and_wait("go", "Finish");
    let mouse = |button: u8, (row, column): (u16, u16), final_byte| {
        format!("\x1b[<{button};{};{}{final_byte}", column + 1, row + 1)
    };
    let copy_sequence = |text: &str| format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text));
    let [start, end, path] = ["Start", ")", "cart"].map(|text| tenon.locate_text(text));
    tenon.send(&[mouse(0, start, 'M'), mouse(32, end, 'M'), mouse(0, end, 'm')].concat());
    tenon.wait_for_output(&copy_sequence(&sentence)).wait_for_text("Copied");
    assert!(tenon.locate_cell("cart").inverse());
    tenon
        .send(&[mouse(0, path, 'M'), mouse(0, path, 'm')].concat().repeat(2))
        .wait_for_output(&copy_sequence("src/cart.rs:9"));
}

#[test]
fn switching_views_keeps_the_conversation_and_saves_the_setting() {
    let env = create_environment();
    let _model = env.start_counting_model();
    let mut tenon = env.open_terminal(&[]);
    assert!(tenon.submit_and_wait("hello", "Reply 1.").screen().alternate_screen());
    tenon
        .send("\x1bv")
        .wait_for_screen("the classic view", |screen| !screen.alternate_screen())
        .wait_for_text("Reply 1.");
    assert!(!env.open_terminal(&[]).screen().alternate_screen());
}
