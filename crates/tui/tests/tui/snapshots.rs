//! Snapshots of whole screens. Each snapshot shows the full-screen view beside the classic view.

use serde_json::json;
use tenon_protocol::{
    ErrorCode, Event, Mode, Question, QuestionId, QuestionInput, RequestError, RequestId, Response,
    SessionStatus, ToolDisplay, ToolOutput, TurnOutcome, Usage,
};
use unicode_width::UnicodeWidthStr;

use crate::{
    fixtures::{build_server_panel, build_shell_approval},
    screen::{ENTER, Screen},
};

const ROW_COUNT: usize = 24;
const COLUMN_COUNT: usize = 60;

/// Runs `scenario` in both views, and compares the final screens with the snapshot `name`.
fn check_screens(name: &str, scenario: impl Fn(&mut Screen)) {
    let [full_screen_rows, classic_rows] = [true, false].map(|full_screen| {
        let mut screen = Screen::new(full_screen, ROW_COUNT, COLUMN_COUNT);
        let status = SessionStatus {
            model: "mock/small".into(),
            mode: Mode::Ask,
            context_tokens: 12_000,
            context_window: 100_000,
            ..SessionStatus::default()
        };
        screen.publish_event(Event::Status { status }).draw_rows();
        scenario(&mut screen);
        screen.draw_rows()
    });
    let lines = full_screen_rows.iter().zip(&classic_rows).map(|(left, right)| {
        let [left, right] = [left, right].map(|row| normalize_row(row));
        format!("|{left}{}|{right}\n", " ".repeat(COLUMN_COUNT - left.width()))
    });
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, String::from_iter(lines));
    });
}

/// Replaces the parts of `row` that depend on the version or on elapsed time.
fn normalize_row(row: &str) -> String {
    let is_duration = |text: &str| text.strip_suffix('s').is_some_and(|number| number.parse::<u32>().is_ok());
    if let Some((_, remainder)) = row.split_once(" Working ") {
        return format!("⠋ Working 0s {}", remainder.split_once(' ').unwrap().1);
    }
    let row =
        row.rsplit_once(" · ").filter(|(_, suffix)| is_duration(suffix)).map_or(row, |(start, _)| start);
    row.replace(env!("CARGO_PKG_VERSION"), "VERSION")
}

fn start_turn(screen: &mut Screen) -> &mut Screen {
    screen
        .publish_event(Event::Busy { request: RequestId(1) })
        .publish_event(Event::Prompt { text: "Fix the total".into() })
}

fn start_call<'a>(screen: &'a mut Screen, tool: &str, input: serde_json::Value) -> &'a mut Screen {
    screen.publish_event(Event::Reply { text: String::new(), usage: Usage::default() });
    screen.publish_event(Event::CallStarted { id: "call".into(), parent: None, tool: tool.into(), input })
}

#[test]
fn welcome_screen_names_the_model() {
    check_screens("welcome", |_| {});
}

#[test]
fn streaming_reply_is_rendered_as_markdown() {
    let deltas = [
        "## Cause\n\nThe total is **cac",
        "hed**:\n\n- `add` updates it\n- `undo` does not\n\n",
        "```rust\nself.total -= item.price;\n",
    ];
    check_screens("streaming_reply", |screen| {
        start_turn(screen);
        for text in deltas {
            screen.publish_event(Event::TextDelta { text: text.into() }).draw_rows();
        }
    });
}

#[test]
fn running_call_shows_its_latest_output() {
    check_screens("running_call", |screen| {
        start_call(start_turn(screen), "shell", json!({ "command": "cargo test" }));
        let text = (1..=7).map(|number| format!("test case_{number} ... ok\n")).collect();
        screen.publish_event(Event::CallProgress { id: "call".into(), text });
    });
}

#[test]
fn finished_call_shows_its_diff() {
    check_screens("finished_call", |screen| {
        let finish_call = |output| Event::CallFinished { id: "call".into(), output };
        start_call(start_turn(screen), "read", json!({ "path": "cart.rs" }));
        screen.publish_event(finish_call(ToolOutput::from_text("one\ntwo\nthree\n")));
        start_call(screen, "edit", json!({ "path": "cart.rs", "old_string": "0", "new_string": "sum()" }))
            .draw_rows();
        let unified = "@@ -4,3 +4,3 @@\n fn undo() {\n-    total = 0;\n+    total = sum();\n }\n".into();
        let detail = Some(ToolDisplay::Diff { path: "cart.rs".into(), unified });
        screen.publish_event(finish_call(ToolOutput { detail, ..ToolOutput::from_text("Edited.") }));
        screen.publish_event(Event::TurnEnded { outcome: TurnOutcome::Done }).publish_event(Event::Idle);
    });
}

#[test]
fn approval_dialog_shows_the_command_and_the_rule() {
    check_screens("approval_dialog", |screen| {
        let approval = build_shell_approval();
        start_call(start_turn(screen), &approval.tool, approval.input.clone());
        screen
            .publish_event(Event::ApprovalRequested { id: QuestionId(1), approval })
            .wait_until_dialog_accepts_input();
    });
}

#[test]
fn form_shows_its_fields_and_a_validation_error() {
    check_screens("form", |screen| {
        let properties = json!({
            "title": { "type": "string", "description": "A one-line summary" },
            "priority": { "enum": ["low", "high"] },
            "notify": { "type": "boolean", "default": true },
        });
        let input =
            QuestionInput::Form { schema: json!({ "properties": properties, "required": ["title"] }) };
        let question =
            Question { title: "The server tracker asks".into(), body: "Describe the bug.".into(), input };
        screen.publish_event(Event::QuestionAsked { id: QuestionId(1), question });
        screen.wait_until_dialog_accepts_input().send_keys(ENTER);
    });
}

#[test]
fn panel_lists_its_rows() {
    check_screens("panel", |screen| {
        let responder = screen.submit_text("/mcp");
        screen.send_response(responder, Ok(build_server_panel().into()));
    });
}

#[test]
fn undo_shows_its_report_and_restores_the_prompt() {
    check_screens("undo_report", |screen| {
        start_turn(screen).publish_event(Event::Idle).draw_rows();
        let responder = screen.submit_text("/undo");
        let report = "Undid the last turn.\nRestored cart.rs".into();
        screen.publish_event(Event::Cleared);
        screen.send_response(responder, Ok(Response::Undone { report, prompt: "Fix the total".into() }));
    });
}

#[test]
fn failed_turn_and_rejected_prompt_show_their_errors() {
    check_screens("errors", |screen| {
        let outcome = TurnOutcome::Failed { error: "the provider returned HTTP 500".into() };
        start_turn(screen).publish_event(Event::TurnEnded { outcome }).publish_event(Event::Idle);
        let responder = screen.submit_text("Try again");
        screen.send_response(
            responder,
            Err(RequestError::new(ErrorCode::ModelNotConfigured, "mock has no API key")),
        );
    });
}
