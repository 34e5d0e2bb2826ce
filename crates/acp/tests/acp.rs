//! Tests of the JSON-RPC surface. Each test plays the editor, and controls a mock of the session service.

use std::{future::pending, path::Path, time::Duration};

use serde_json::{Value, json};
use tenon_acp::serve_streams;
use tenon_client::{
    EventPublisher, IncomingRequest, OpenedSession, RequestReceiver, Responder, Retention, SavedSession,
    SessionService, SessionTarget, create_connection,
};
use tenon_protocol::{
    ErrorCode, Event, Mode, OutputBlock, Request, RequestError, Response, SessionStatus, TurnResult,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    sync::{mpsc, oneshot},
    time::timeout,
};

const TEST_TIMEOUT: Duration = Duration::from_secs(30);
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;

type OpenResultSender = oneshot::Sender<Result<OpenedSession, RequestError>>;

/// Lets the test decide when and how each `open_session` call completes.
struct MockService(mpsc::UnboundedSender<OpenResultSender>);

impl SessionService for MockService {
    async fn open_session(&self, _: SessionTarget) -> Result<OpenedSession, RequestError> {
        let (sender, receiver) = oneshot::channel();
        self.0.send(sender).unwrap();
        receiver.await.unwrap()
    }

    async fn list_sessions(&self, _: Option<&Path>) -> Result<Vec<SavedSession>, RequestError> {
        Ok(Vec::new())
    }
}

struct MockSession {
    publisher: EventPublisher,
    requests: RequestReceiver,
    actor_result: oneshot::Sender<Result<(), RequestError>>,
}

impl MockSession {
    /// Completes an `open_session` call with an idle session.
    fn open(id: &str, result_sender: OpenResultSender) -> Self {
        let (client, publisher, requests) = create_connection(Retention::UntilSuperseded);
        let status = SessionStatus { modes: vec![Mode::Ask, Mode::Edit], ..SessionStatus::default() };
        publisher.publish_event(Event::Status { status });
        publisher.publish_event(Event::Idle);
        let (actor_result, receiver) = oneshot::channel();
        let actor = Box::pin(async { receiver.await.unwrap_or(Ok(())) });
        assert!(result_sender.send(Ok(OpenedSession { id: id.into(), client, actor })).is_ok());
        Self { publisher, requests, actor_result }
    }

    async fn expect_request(&mut self, expected: Request) -> Responder {
        let IncomingRequest { request, responder } = self.requests.recv().await.unwrap();
        assert_eq!(request, expected);
        responder
    }
}

struct MockEditor {
    stream: BufReader<DuplexStream>,
    open_calls: mpsc::UnboundedReceiver<OpenResultSender>,
    last_id: u64,
    /// The received messages that no wait has consumed.
    messages: Vec<Value>,
}

impl MockEditor {
    async fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.stream.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_message(json!({ "id": self.last_id, "method": method, "params": params })).await;
        self.last_id
    }

    async fn wait_for_response(&mut self, id: u64) -> Value {
        loop {
            if let Some(index) = self.messages.iter().position(|message| message["id"] == id) {
                return self.messages.remove(index);
            }
            let mut line = String::new();
            self.stream.read_line(&mut line).await.unwrap();
            self.messages.push(serde_json::from_str(&line).unwrap());
        }
    }

    async fn send_prompt(&mut self, session_id: &str, text: &str) -> u64 {
        let params = json!({ "sessionId": session_id, "prompt": [{ "type": "text", "text": text }] });
        self.send_request("session/prompt", params).await
    }

    async fn open_session(&mut self, session_id: &str) -> MockSession {
        let id = self.send_request("session/new", json!({ "cwd": "/", "mcpServers": [] })).await;
        let session = MockSession::open(session_id, self.open_calls.recv().await.unwrap());
        assert_eq!(self.wait_for_response(id).await["result"]["sessionId"], session_id);
        session
    }
}

async fn run_test(test: impl AsyncFnOnce(&mut MockEditor)) {
    let ((editor_stream, agent_stream), (sender, open_calls)) = (duplex(1 << 16), mpsc::unbounded_channel());
    let mut editor =
        MockEditor { stream: BufReader::new(editor_stream), open_calls, last_id: 0, messages: Vec::new() };
    let ((input, output), service) = (tokio::io::split(agent_stream), MockService(sender));
    let run_editor = async {
        let id = editor.send_request("initialize", json!({ "protocolVersion": 1 })).await;
        editor.wait_for_response(id).await;
        test(&mut editor).await;
    };
    tokio::select! {
        result = serve_streams(&service, input, output, pending()) => panic!("the server ended: {result:?}"),
        result = timeout(TEST_TIMEOUT, run_editor) => result.expect("the test timed out"),
    }
}

#[tokio::test]
async fn a_prompt_is_answered_from_its_response_and_not_from_idle() {
    let create_error = |code| RequestError::new(code, "the cause");
    let create_failed_turn =
        |code| Ok(Response::Turn(TurnResult { error: Some(create_error(code)), ..TurnResult::default() }));
    let build_rpc_error =
        |code, name| json!({ "code": code, "message": "the cause", "data": { "code": name } });
    let cases = [
        (
            Err(create_error(ErrorCode::ModelNotConfigured)),
            "error",
            build_rpc_error(INTERNAL_ERROR, "model_not_configured"),
        ),
        (
            Err(create_error(ErrorCode::UnknownCommand)),
            "error",
            build_rpc_error(INVALID_PARAMS, "unknown_command"),
        ),
        (
            Err(create_error(ErrorCode::InvalidRequest)),
            "error",
            build_rpc_error(INVALID_PARAMS, "invalid_request"),
        ),
        (
            create_failed_turn(ErrorCode::ModelFailed),
            "error",
            build_rpc_error(INTERNAL_ERROR, "model_failed"),
        ),
        (create_failed_turn(ErrorCode::Interrupted), "result", json!({ "stopReason": "cancelled" })),
        (Err(RequestError::from_interrupt()), "result", json!({ "stopReason": "cancelled" })),
        (Ok(OutputBlock::from_markdown("the output").into()), "result", json!({ "stopReason": "end_turn" })),
    ];
    run_test(async |editor| {
        let mut session = editor.open_session("a").await;
        for (result, field, expected) in cases {
            let id = editor.send_prompt("a", "hello").await;
            let responder = session.expect_request(Request::from_text("hello")).await;
            session.publisher.publish_event(Event::Idle);
            responder.send_response(result);
            assert_eq!(editor.wait_for_response(id).await[field], expected);
        }
        let texts = editor.messages.iter().map(|message| &message["params"]["update"]["content"]["text"]);
        assert_eq!(Vec::from_iter(texts), ["the output"]);
    })
    .await;
}

#[tokio::test]
async fn cancel_names_the_request_of_the_current_prompt() {
    run_test(async |editor| {
        let mut session = editor.open_session("a").await;
        let first_id = editor.send_prompt("a", "first").await;
        editor.send_message(json!({ "method": "session/cancel", "params": { "sessionId": "a" } })).await;
        let second_id = editor.send_prompt("a", "second").await;

        let first = session.expect_request(Request::from_text("first")).await;
        let interrupt = session.expect_request(Request::Interrupt { request: first.request_id() }).await;
        first.send_response(Ok(Response::Done));
        let second = session.expect_request(Request::from_text("second")).await;
        interrupt.send_response(Err(RequestError::new(ErrorCode::Stale, "already finished")));
        second.send_response(Ok(Response::Done));
        assert_eq!(editor.wait_for_response(first_id).await["result"]["stopReason"], "cancelled");
        assert_eq!(editor.wait_for_response(second_id).await["result"]["stopReason"], "end_turn");
    })
    .await;
}

#[tokio::test]
async fn set_mode_is_answered_from_its_response() {
    run_test(async |editor| {
        let mut session = editor.open_session("a").await;
        let id = editor.send_request("session/set_mode", json!({ "sessionId": "a", "modeId": "edit" })).await;
        let responder = session.expect_request(Request::SetMode { mode: Mode::Edit }).await;
        responder.send_response(Err(RequestError::new(ErrorCode::InvalidRequest, "the cause")));
        assert_eq!(editor.wait_for_response(id).await["error"]["message"], "the cause");
    })
    .await;
}

#[tokio::test]
async fn a_loading_session_delays_its_own_prompt_but_no_other_session() {
    run_test(async |editor| {
        let params = json!({ "sessionId": "slow", "cwd": "/", "mcpServers": [] });
        let load_id = editor.send_request("session/load", params).await;
        let early_id = editor.send_prompt("slow", "early").await;
        let result_sender = editor.open_calls.recv().await.unwrap();

        let mut fast = editor.open_session("fast").await;
        let id = editor.send_prompt("fast", "hello").await;
        fast.expect_request(Request::from_text("hello")).await.send_response(Ok(Response::Done));
        assert_eq!(editor.wait_for_response(id).await["result"]["stopReason"], "end_turn");

        let mut slow = MockSession::open("slow", result_sender);
        slow.expect_request(Request::from_text("early")).await.send_response(Ok(Response::Done));
        assert!(editor.wait_for_response(load_id).await["result"]["modes"].is_object());
        assert_eq!(editor.wait_for_response(early_id).await["result"]["stopReason"], "end_turn");
    })
    .await;
}

#[tokio::test]
async fn a_prompt_reports_the_error_that_ended_its_session() {
    run_test(async |editor| {
        let mut session = editor.open_session("a").await;
        let id = editor.send_prompt("a", "hello").await;
        drop(session.expect_request(Request::from_text("hello")).await);
        session.actor_result.send(Err(RequestError::new(ErrorCode::ServerUnavailable, "the cause"))).unwrap();
        assert_eq!(editor.wait_for_response(id).await["error"]["data"]["code"], "server_unavailable");
    })
    .await;
}
