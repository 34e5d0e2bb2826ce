//! Runs a session with a temporary home directory, and gives each test clients of it.

use std::{io, sync::Arc};

use tenon_client::{ClientKind, SessionClient};
use tenon_platform::blocking::forbid_blocking;
use tenon_protocol::{
    ErrorCode, Event, OutputBlock, Request, RequestId, RequestResult, Response, SessionMessage, TurnResult,
};
use tenon_script::Engine;
use tenon_session::{SessionManager, SessionOptions};
use tenon_test_support::{TestEnvironment, with_timeout};
use tenon_workspace::Overrides;

/// Runs `test` against an interactive session in `env`, on a thread where blocking I/O panics.
pub fn run_session_test(env: &TestEnvironment, test: impl AsyncFnOnce(TestClient)) {
    run_with_options(env, SessionOptions { interactive: true, ..SessionOptions::default() }, test);
}

pub fn run_with_options(env: &TestEnvironment, options: SessionOptions, test: impl AsyncFnOnce(TestClient)) {
    let manager = SessionManager {
        overrides: Overrides::default(),
        model_flag: None,
        create_script_engine: || Engine::new(|| Err(io::ErrorKind::Unsupported.into())),
    };
    let resources = manager.load_resources(env.paths());
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _guard = forbid_blocking();
    let (client, session) = SessionManager::start_session(resources, options);
    // The session ends when `test` drops its client.
    let run_both = async { tokio::join!(session, test(TestClient::new(client))).0 };
    executor.block_on(with_timeout("the test and its session end", run_both)).unwrap();
}

/// A client that keeps every message that it has read.
pub struct TestClient {
    pub client: SessionClient,
    pub messages: Vec<Arc<SessionMessage>>,
}

impl TestClient {
    fn new(client: SessionClient) -> Self {
        Self { client, messages: Vec::new() }
    }

    pub fn connect_phone(&self) -> Self {
        Self::new(self.client.connect(ClientKind::Remote))
    }

    pub fn send_text(&self, text: &str) -> RequestId {
        self.client.send(Request::from_text(text))
    }

    pub async fn submit_text(&mut self, text: &str) -> RequestResult {
        self.send_and_wait(Request::from_text(text)).await
    }

    pub async fn send_and_wait(&mut self, request: Request) -> RequestResult {
        let id = self.client.send(request);
        self.wait_for_response(id).await
    }

    /// Returns the response to `id`, which may have been read already.
    pub async fn wait_for_response(&mut self, id: RequestId) -> RequestResult {
        let select_response = |message: &SessionMessage| match message {
            SessionMessage::Response { request, result } if *request == id => Some(result.clone()),
            _ => None,
        };
        match self.messages.iter().find_map(|message| select_response(message)) {
            Some(result) => result,
            None => self.wait_for_message(select_response).await,
        }
    }

    /// Reads on until `select` returns a value for an event.
    pub async fn wait_for_event<T>(&mut self, select: impl Fn(&Event) -> Option<T>) -> T {
        self.wait_for_message(|message| match message {
            SessionMessage::Event { event } => select(event),
            SessionMessage::Response { .. } => None,
        })
        .await
    }

    /// Waits until the model has started to stream a reply.
    pub async fn wait_for_delta(&mut self) {
        self.wait_for_event(|event| matches!(event, Event::TextDelta { .. }).then_some(())).await;
    }

    async fn wait_for_message<T>(&mut self, select: impl Fn(&SessionMessage) -> Option<T>) -> T {
        loop {
            let (_, message) =
                self.client.recv().await.unwrap_or_else(|| panic!("ended: {:#?}", self.messages));
            self.messages.push(message.clone());
            if let Some(value) = select(&message) {
                return value;
            }
        }
    }

    /// Every message that this client has received so far.
    pub fn read_all_messages(&mut self) -> Vec<SessionMessage> {
        self.messages.extend(std::iter::from_fn(|| self.client.try_recv()).map(|(_, message)| message));
        self.messages.iter().map(|message| (**message).clone()).collect()
    }

    pub fn read_all_events(&mut self) -> Vec<Event> {
        let select_event =
            |message| if let SessionMessage::Event { event } = message { Some(event) } else { None };
        self.read_all_messages().into_iter().filter_map(select_event).collect()
    }

    pub fn count_responses(&mut self) -> usize {
        self.read_all_messages()
            .iter()
            .filter(|message| matches!(message, SessionMessage::Response { .. }))
            .count()
    }
}

#[track_caller]
pub fn expect_turn(result: RequestResult) -> TurnResult {
    match result {
        Ok(Response::Turn(turn)) => turn,
        other => panic!("expected a turn: {other:?}"),
    }
}

#[track_caller]
pub fn expect_blocks(result: RequestResult) -> Vec<OutputBlock> {
    match result {
        Ok(Response::Output { blocks }) => blocks,
        other => panic!("expected output: {other:?}"),
    }
}

#[track_caller]
pub fn expect_error_code(result: RequestResult) -> ErrorCode {
    result.expect_err("expected an error").code
}
