//! Property tests for wrapping, streaming and frame output.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::json;
use tenon_protocol::{
    ApprovalRequest, Event, OutputBlock, Question, QuestionId, QuestionInput, RequestId, SessionMessage,
    ToolDisplay, ToolOutput, TurnOutcome, Usage,
};

use crate::{screen::Screen, seeded_config};

fn reply_event(text: &str) -> Event {
    Event::Reply { text: text.into(), usage: Usage::default() }
}

fn markdown_strategy() -> impl Strategy<Value = String> {
    let blocks = [
        "Some words that go on for a while.",
        "漢字の文 **bold** `code`",
        "# Title",
        "- item",
        "  - inner item",
        "1. first",
        "> quoted",
        "```\nlet a = 1;\n\nb\n```",
        "| a | b |\n|---|--:|\n| one two | 3 |",
        "---",
        "    indented",
    ];
    let block = (select(blocks.to_vec()), select(&["\n", "\n\n"][..]));
    vec(block, 1..8).prop_map(|blocks| blocks.into_iter().flat_map(|(block, end)| [block, end]).collect())
}

/// Builds the event selected by `kind`, with `text` in each of its text fields.
fn build_event(kind: u8, text: String) -> Event {
    let (id, diff) = (
        String::from("call"),
        ToolDisplay::Diff { path: text.clone().into(), unified: format!("@@ -1 +1 @@\n+{text}") },
    );
    let question_event = |input| Event::QuestionAsked {
        id: QuestionId(1),
        question: Question { title: text.clone(), body: text.clone(), input },
    };
    let (tool, input) = (text.clone(), json!({ &text: text }));
    match kind % 12 {
        0 => Event::Prompt { text },
        1 => Event::TextDelta { text },
        2 => Event::ReasoningDelta { text },
        3 => Event::CallStarted { parent: Some(id.clone()), id, tool, input },
        4 => Event::CallProgress { id, text },
        5 => Event::CallFinished {
            id,
            output: ToolOutput { detail: Some(diff), ..ToolOutput::from_error(text) },
        },
        6 => {
            let approval = ApprovalRequest {
                call_id: id,
                tool,
                input,
                reason: text.clone(),
                rules: vec![text],
                in_script: true,
                preview: None,
            };
            Event::ApprovalRequested { id: QuestionId(2), approval }
        }
        7 => question_event(QuestionInput::Text { secret: false }),
        8 => question_event(QuestionInput::Form {
            schema: json!({ "properties": { "a": { "enum": [text] }, &text: {} } }),
        }),
        9 => Event::Info { markdown: text },
        10 => Event::Cleared,
        _ => Event::TurnEnded { outcome: TurnOutcome::Failed { error: text } },
    }
}

const KEY_SEQUENCES: [&str; 18] = [
    "漢e\u{301} ",
    "/",
    "\r",
    "\x1b\r",
    "\x1b[A",
    "\x1b[B",
    "\x1b[D",
    "\x7f",
    "\x17",
    "\t",
    "\x0f",
    "\x12",
    "\x0c",
    "\x1b[5~",
    "\x1b[6~",
    "\x1bv",
    "\x1b[<0;3;2M\x1b[<0;3;2M",
    "\x1b[<32;9;9M\x1b[<0;9;9m",
];

proptest! {
    #![proptest_config(seeded_config(100))]

    #[test]
    fn wrapping_preserves_text_and_splits_only_overlong_words(
        words in vec("[a-z]{1,14}|[漢字🙂]{1,6}|(e\u{301}){1,3}", 1..30),
        columns in 8..50usize,
    ) {
        let rows = Screen::new(true, 200, columns).publish_event(reply_event(&words.join(" "))).draw_rows();
        let text = Vec::from_iter(rows.iter().skip(4).take_while(|row| !row.is_empty()));
        let rendered = Vec::from_iter(text.iter().flat_map(|row| row.split_whitespace()));
        prop_assert_eq!(rendered.concat(), words.concat());
        for word in words.iter().filter(|word| word.is_ascii() && word.len() <= columns - 3) {
            prop_assert!(rendered.contains(&word.as_str()), "{word} was split: {text:#?}");
        }
    }

    #[test]
    fn reply_rendering_is_independent_of_chunk_size(
        text in markdown_strategy(),
        size in 1..20usize,
        full_screen: bool,
        columns in 20..60usize,
    ) {
        let mut streamed = Screen::new(full_screen, 70, columns);
        for chunk in Vec::from_iter(text.chars()).chunks(size) {
            streamed.publish_event(Event::TextDelta { text: chunk.iter().collect() }).draw_rows();
        }
        let expected = Screen::new(full_screen, 70, columns).publish_event(Event::Info { markdown: text.clone() }).draw_rows();
        prop_assert_eq!(streamed.publish_event(reply_event(&text)).draw_rows(), expected);
    }

    #[test]
    fn arbitrary_text_keys_and_sizes_never_panic_or_leak_control_characters(
        steps in vec((any::<u8>(), "(\x1b\\[9;9H|\x1b]52;|[\x00-\x1f\u{80}-\u{9f}]|[a-c漢 \n|`>-]){0,30}", select(&KEY_SEQUENCES[..])), 1..25),
        full_screen: bool,
        size in (1..30usize, 1..50usize),
    ) {
        let mut screen = Screen::new(full_screen, size.0, size.1);
        for (kind, text, key) in steps {
            if kind % 12 == 9 {
                let result = Ok(OutputBlock::Verbatim { text: text.clone() }.into());
                screen.ui.apply_message(&SessionMessage::Response { request: RequestId(0), result });
            }
            let frame = screen.publish_event(build_event(kind, text)).send_keys(key).ui.draw_frame();
            prop_assert!(!frame.contains("\x1b[9;9H") && !frame.contains("\x1b]"), "{frame:?}");
            prop_assert!(!frame.contains(|c: char| c.is_control() && !"\x1b\r\n".contains(c)), "{frame:?}");
        }
    }
}

#[test]
fn an_idle_screen_sets_no_timer_and_draws_nothing() {
    for full_screen in [true, false] {
        let mut screen = Screen::new(full_screen, 24, 80);
        screen
            .publish_event(Event::Busy { request: RequestId(1) })
            .publish_event(build_event(3, "shell".into()))
            .draw_rows();
        assert!(screen.ui.next_redraw_time().is_some());
        screen.publish_event(Event::Idle).send_keys("a draft").draw_rows();
        assert_eq!((screen.ui.next_redraw_time(), screen.ui.draw_frame().as_str()), (None, ""));
    }
}
