//! Tests for the delivery of events, requests and responses over unreliable connections.

use reqwest::Method;
use serde_json::{Value, json};
use tenon_protocol::{ErrorCode, OutputBlock, Request, RequestError, Response};
use tokio::net::TcpListener;

use crate::harness::{FakeSession, TestServer, expect_string, fetch_status};

fn create_approval_event(input: Value) -> Value {
    let approval = json!({ "call_id": "call_0", "tool": "shell", "input": input, "reason": "", "rules": [], "in_script": false });
    json!({ "type": "approval_requested", "id": 1, "approval": approval })
}

fn create_submit_request(text: &str) -> Value {
    json!(Request::from_text(text))
}

fn create_paragraph(text: &str) -> Value {
    json!({ "type": "paragraph", "children": [text] })
}

fn publish_deltas(session: &FakeSession, texts: &[&str]) {
    for text in texts {
        session.publish_event(json!({ "type": "text_delta", "text": text }));
    }
}

#[tokio::test]
async fn a_device_that_reconnects_gets_each_event_once() {
    let server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let (mut cursor, mut received) = (0, Vec::new());
    for round in 0..20 {
        let mut feed = server.open_feed(&token, cursor).await;
        for index in 0..10 {
            server
                .session
                .publish_event(json!({ "type": "prompt", "text": (round * 10 + index).to_string() }));
        }
        // The device reads only some of the events, and disconnects while others are in flight.
        for _ in 0..if round < 19 { 3 } else { 200 - received.len() } {
            let message = feed.next_message().await;
            cursor = message["sequence"].as_u64().unwrap();
            received.push(expect_string(&message["event"]["text"]));
        }
    }
    assert_eq!(received, Vec::from_iter((0..200).map(|index| index.to_string())));
}

#[tokio::test]
async fn a_device_learns_that_a_question_closed_before_the_transcript_was_cleared() {
    let server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let sequence = server.session.publish_event(create_approval_event(json!({})));
    let closed = json!({ "type": "question_closed", "id": 1 });
    server.session.publish_event(closed.clone());
    server.session.publish_event(json!({ "type": "cleared" }));
    assert_eq!(server.open_feed(&token, sequence).await.next_message().await["event"], closed);
}

#[tokio::test]
async fn a_retried_request_is_forwarded_once() {
    let mut server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let request = create_submit_request("again");
    for key in ["a", "a", "b", "a", "b"] {
        assert_eq!(fetch_status(server.build_session_request(&token, key, &request)).await, 204);
    }
    assert_eq!(server.session.take_device_requests(), json!([request, request]));
}

#[tokio::test]
async fn a_device_receives_only_its_own_responses_in_order_with_the_events() {
    let mut server = TestServer::start().await;
    let ((token, _), (other_token, _)) = (server.pair_device().await, server.pair_device().await);
    let (undo, prompt) = (create_submit_request("/undo"), create_submit_request("hello"));
    for (token, key, request) in [(&token, "a", &undo), (&other_token, "b", &prompt)] {
        assert_eq!(fetch_status(server.build_session_request(token, key, request)).await, 204);
    }
    let session = &mut server.session;
    assert_eq!(session.take_device_requests(), json!([undo, prompt]));
    session.client.send(Request::ShowHelp);
    let terminal_request = session.wait_for_local_request(|request| *request == Request::ShowHelp).await;
    terminal_request.responder.send_response(Ok(OutputBlock::from_markdown("for the terminal").into()));
    let cleared_sequence = session.publish_event(json!({ "type": "cleared" }));
    session.respond_to_device(&prompt, Err(RequestError::new(ErrorCode::ModelNotConfigured, "no model")));
    session.respond_to_device(
        &undo,
        Ok(Response::Undone { report: "Restored a.txt".into(), prompt: "edit".into() }),
    );
    session.publish_event(json!({ "type": "idle" }));

    let cases = [
        (token, "a", json!({ "type": "undone", "report": "Restored a.txt", "prompt": "edit" })),
        (other_token, "b", json!({ "type": "error", "code": "model_not_configured", "message": "no model" })),
    ];
    for (token, key, expected) in cases {
        assert_eq!(server.open_feed(&token, 0).await.next_message().await["event"]["type"], "cleared");
        let mut resumed_feed = server.open_feed(&token, cleared_sequence).await;
        let response = resumed_feed.next_message().await;
        assert_eq!((&response["idempotency_key"], &response["result"]), (&json!(key), &expected));
        assert_eq!(resumed_feed.next_message().await["event"]["type"], "idle");
    }
}

#[tokio::test]
async fn malformed_and_oversized_requests_are_refused() {
    let mut server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let interrupt = json!({ "type": "interrupt", "request": 1 });
    let cases = [
        (json!({ "idempotency_key": "1", "request": { "type": "unknown" } }), 422),
        (json!({ "idempotency_key": "1", "request": { "type": "interrupt" } }), 422),
        (json!({ "request": interrupt }), 422),
        (json!({ "idempotency_key": "1".repeat(65), "request": interrupt }), 422),
        (json!({ "idempotency_key": "1", "request": create_submit_request(&"x".repeat(2 << 20)) }), 413),
    ];
    for (body, expected) in cases {
        assert_eq!(
            fetch_status(server.build_request(Method::POST, "/requests", &token).json(&body)).await,
            expected
        );
    }
    assert_eq!(server.session.take_device_requests(), json!([]));
}

#[tokio::test]
async fn approvals_are_sent_in_full_and_results_are_truncated() {
    let server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let long_text = "é".repeat(100_000);
    let input = json!({ "body": long_text, "row": 9_007_199_254_740_993_u64 });
    server.session.publish_event(create_approval_event(input));
    let image = json!({ "type": "image", "media_type": "image/png", "data": long_text });
    let output = json!({ "content": [image, { "type": "text", "text": long_text }], "is_error": false });
    server.session.publish_event(json!({ "type": "call_finished", "id": "other", "output": output }));

    let mut feed = server.open_feed(&token, 0).await;
    assert_eq!(
        feed.next_message().await["event"]["approval"]["input"],
        json!([["body", long_text], ["row", "9007199254740993"]])
    );
    assert_eq!(
        feed.next_message().await["event"]["output"]["content"],
        json!([{ "type": "text", "text": "é".repeat(8000) + "…" }])
    );
}

#[tokio::test]
async fn a_partial_reply_sends_finished_blocks_once_and_restarts_after_a_reconnection() {
    let server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let create_update = |start_index: usize, texts: &[&str]| {
        let nodes = Vec::from_iter(texts.iter().map(|text| create_paragraph(text)));
        json!({ "type": "replace", "start_index": start_index, "nodes": nodes })
    };
    publish_deltas(&server.session, &["old"]);
    server.session.publish_event(json!({ "type": "turn_ended", "outcome": { "status": "interrupted" } }));
    let mut feed = server.open_feed(&token, 0).await;
    assert_eq!(feed.next_message().await["update"], create_update(0, &["old"]));
    assert_eq!(feed.next_message().await["event"]["type"], "turn_ended");

    publish_deltas(&server.session, &["on", "e\n\n", "two\n"]);
    assert_eq!(feed.next_message().await["update"], create_update(0, &["one", "two"]));
    publish_deltas(&server.session, &["\nthr"]);
    let message = feed.next_message().await;
    assert_eq!(message["update"], create_update(1, &["two", "thr"]));

    publish_deltas(&server.session, &["ee"]);
    let mut resumed_feed = server.open_feed(&token, message["sequence"].as_u64().unwrap()).await;
    assert_eq!(resumed_feed.next_message().await["update"], create_update(0, &["one", "two", "three"]));
}

#[tokio::test]
async fn stopping_delivers_the_last_events_and_frees_the_port() {
    let server = TestServer::start().await;
    let (token, _) = server.pair_device().await;
    let (mut feed, address) = (server.open_feed(&token, 0).await, server.remote.address());
    server.session.publish_event(json!({ "type": "exited" }));
    server.remote.stop().await;
    assert_eq!(feed.next_message().await["event"]["type"], "exited");
    assert_eq!(feed.next_message().await, json!({ "type": "end", "reason": "stopped" }));
    TcpListener::bind(address).await.unwrap();
}

#[tokio::test]
async fn neither_the_server_nor_a_device_keeps_a_session_running() {
    let server = TestServer::start().await;
    server.pair_device().await;
    assert!(!server.session.requests.is_closed());
    drop(server.session.client);
    assert!(server.session.requests.is_closed());
}
