//! Messages survive serialization, and the names in public JSON output stay fixed.

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tenon_protocol::*;

#[track_caller]
fn assert_wire_format<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, expected: Value) {
    assert_eq!(serde_json::to_value(&value).unwrap(), expected);
    assert_eq!(serde_json::from_value::<T>(expected).unwrap(), value);
}

#[test]
fn requests_round_trip() {
    assert_wire_format(Request::Undo, json!({ "type": "undo" }));
    assert_wire_format(
        Request::Interrupt { request: RequestId(7) },
        json!({ "type": "interrupt", "request": 7 }),
    );
    assert_wire_format(
        Request::Approve {
            id: QuestionId(2),
            decision: ApprovalDecision::Always { rules: vec!["read".into()] },
        },
        json!({ "type": "approve", "id": 2, "decision": { "answer": "always", "rules": ["read"] } }),
    );
    assert_wire_format(
        Request::ManageServer {
            name: "s".into(),
            action: ServerAction::FinishLogin { redirect_url: "u".into() },
        },
        json!({ "type": "manage_server", "name": "s", "action": { "finish_login": { "redirect_url": "u" } } }),
    );
    assert_eq!(
        serde_json::from_value::<Request>(json!({ "type": "submit", "text": "hi" })).unwrap(),
        Request::from_text("hi")
    );
}

#[test]
fn responses_round_trip() {
    let error = RequestError::new(ErrorCode::UnknownCommand, "no such command");
    assert_wire_format(
        SessionMessage::Response { request: RequestId(1), result: Err(error) },
        json!({
            "type": "response",
            "request": 1,
            "result": { "Err": { "code": "unknown_command", "message": "no such command" } },
        }),
    );
    assert_wire_format(
        Response::Turn(TurnResult { answer: "ok".into(), ..TurnResult::default() }),
        json!({ "type": "turn", "answer": "ok", "usage": Usage::default(), "error": null }),
    );
}

#[test]
fn stream_json_events_keep_their_documented_names() {
    assert_wire_format(
        Event::SessionStarted { session: "id".into(), model: "p/m".into(), mode: Mode::Auto },
        json!({ "type": "session_started", "session": "id", "model": "p/m", "mode": "auto" }),
    );
    let refusal = Refusal {
        tool: "t".into(),
        input: json!({}),
        by: RefusedBy::NonInteractive,
        reason: "r".into(),
        rules: Vec::new(),
    };
    assert_wire_format(
        Event::CallRefused { id: "1".into(), refusal },
        json!({
            "type": "call_refused",
            "id": "1",
            "refusal": { "tool": "t", "input": {}, "by": "unattended", "reason": "r", "rules": [] },
        }),
    );
    assert_wire_format(
        Event::TurnEnded { outcome: TurnOutcome::Failed { error: "e".into() } },
        json!({ "type": "turn_ended", "outcome": { "status": "failed", "error": "e" } }),
    );
    assert_wire_format(Event::Waking { elapsed_ms: 5 }, json!({ "type": "waking", "elapsed_ms": 5 }));
}

#[test]
fn a_request_name_contains_no_arguments() {
    assert_eq!(Request::RunShell { command: "echo secret".into() }.name(), "run_shell");
}

#[test]
fn escaping_leaves_no_character_that_controls_a_terminal() {
    assert_eq!(escape_control_chars("a\tb\r\nc"), "a\tb\nc");
    assert_eq!(escape_control_chars("\x1b[2J\u{202e}\u{200b}"), "\\u{1b}[2J\\u{202e}\\u{200b}");
}

#[test]
fn truncation_counts_characters() {
    assert_eq!([truncate_chars("äöü", 3), truncate_chars("äöü", 2)], ["äöü", "äö…"]);
}
