//! A test harness that runs the server. The test acts as both the session and the device.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_client::{
    ClientKind, EventPublisher, IncomingRequest, RequestReceiver, Responder, Retention, SessionClient,
};
use tenon_config::{ListenConfig, Paths};
use tenon_platform::blocking::{BlockingGuard, forbid_blocking};
use tenon_protocol::{Question, QuestionAnswer, Request, RequestResult};
use tenon_remote::{Device, DeviceStore, PairingOptions, RemoteServer};
use tenon_test_support::{TEST_TIMEOUT, with_timeout};

pub const AUTO_PAIRING: PairingOptions =
    PairingOptions { lifetime: Duration::from_hours(1), requires_confirmation: false };
pub const CONFIRMED_PAIRING: PairingOptions = PairingOptions { requires_confirmation: true, ..AUTO_PAIRING };
const IPHONE_USER_AGENT: &str =
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Mobile Safari/604.1";

pub struct TestServer {
    home: Arc<TempDir>,
    pub paths: Paths,
    pub remote: RemoteServer,
    pub session: FakeSession,
    http_client: Client,
}

/// The session's end of a connection. It responds to a request only when the test says so.
pub struct FakeSession {
    /// The terminal's client.
    pub client: SessionClient,
    pub publisher: EventPublisher,
    pub requests: RequestReceiver,
    local_requests: VecDeque<IncomingRequest>,
    /// The devices' requests that have no response yet.
    device_requests: Vec<IncomingRequest>,
    /// The number of `device_requests` that `take_device_requests` has returned.
    taken_count: usize,
    _blocking_guard: BlockingGuard,
}

/// A question that asks the local user to confirm a new device.
pub struct PairingQuestion {
    pub question: Question,
    pub responder: Responder,
}

impl FakeSession {
    pub fn new() -> Self {
        let (client, publisher, requests) = tenon_client::create_connection(Retention::UntilSuperseded);
        Self {
            client,
            publisher,
            requests,
            local_requests: VecDeque::new(),
            device_requests: Vec::new(),
            taken_count: 0,
            _blocking_guard: forbid_blocking(),
        }
    }

    /// Publishes `event` and returns its sequence number.
    pub fn publish_event(&self, event: Value) -> u64 {
        self.publisher.publish_event(serde_json::from_value(event).unwrap());
        self.client.last_sequence()
    }

    /// Returns the requests that devices have sent since the last call.
    pub fn take_device_requests(&mut self) -> Value {
        while let Ok(incoming) = self.requests.try_recv() {
            self.enqueue_request(incoming);
        }
        let start = std::mem::replace(&mut self.taken_count, self.device_requests.len());
        self.device_requests[start..].iter().map(|incoming| json!(incoming.request)).collect()
    }

    /// Responds to the oldest taken request that equals `request`.
    pub fn respond_to_device(&mut self, request: &Value, result: RequestResult) {
        let mut taken = self.device_requests[..self.taken_count].iter();
        let index = taken.position(|incoming| json!(incoming.request) == *request).expect("no such request");
        self.taken_count -= 1;
        self.device_requests.remove(index).responder.send_response(result);
    }

    /// Waits for the next request from a local client that satisfies `predicate`, and discards earlier ones.
    pub async fn wait_for_local_request(&mut self, predicate: impl Fn(&Request) -> bool) -> IncomingRequest {
        loop {
            match self.local_requests.pop_front() {
                Some(incoming) if predicate(&incoming.request) => return incoming,
                Some(_) => {}
                None => {
                    let incoming = with_timeout("a request arrives", self.requests.recv()).await.unwrap();
                    self.enqueue_request(incoming);
                }
            }
        }
    }

    pub async fn wait_for_pairing_question(&mut self) -> PairingQuestion {
        let incoming =
            self.wait_for_local_request(|request| matches!(request, Request::AskLocalUser { .. })).await;
        let IncomingRequest { request: Request::AskLocalUser { question }, responder } = incoming else {
            unreachable!()
        };
        PairingQuestion { question, responder }
    }

    pub async fn wait_for_announcement(&mut self) -> String {
        let incoming =
            self.wait_for_local_request(|request| matches!(request, Request::Announce { .. })).await;
        expect_string(&json!(incoming.request)["markdown"])
    }

    fn enqueue_request(&mut self, incoming: IncomingRequest) {
        match incoming.responder.client_kind() {
            ClientKind::Local => self.local_requests.push_back(incoming),
            ClientKind::Remote => self.device_requests.push(incoming),
        }
    }
}

impl PairingQuestion {
    pub fn verification_code(&self) -> &str {
        self.question.body.rsplit(' ').next().unwrap().trim_end_matches('.')
    }

    pub fn send_answer(self, is_confirmed: bool) {
        let answer = QuestionAnswer::Chosen { index: is_confirmed.into() };
        self.responder.send_response(Ok(tenon_protocol::Response::Answer { answer }));
    }
}

pub fn create_http_client() -> Client {
    let builder = tenon_net::client_for(&"http://localhost".parse().unwrap());
    builder.user_agent(IPHONE_USER_AGENT).timeout(TEST_TIMEOUT).build().unwrap()
}

pub fn listen_on_any_port() -> ListenConfig {
    ListenConfig { address: "127.0.0.1:0".parse().unwrap(), ..ListenConfig::default() }
}

pub fn extract_pairing_code(link: &str) -> &str {
    link.split_once('#').unwrap().1
}

pub fn expect_string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).into()
}

impl TestServer {
    pub async fn start() -> Self {
        Self::start_with(&listen_on_any_port()).await
    }

    pub async fn start_with(listen: &ListenConfig) -> Self {
        Self::start_in_home(Arc::new(TempDir::new().unwrap()), listen).await
    }

    /// Starts the server of another session with the same home directory.
    pub async fn start_sibling(&self, listen: &ListenConfig) -> Self {
        Self::start_in_home(self.home.clone(), listen).await
    }

    async fn start_in_home(home: Arc<TempDir>, listen: &ListenConfig) -> Self {
        let mut paths = Paths::from_home(home.path(), home.path());
        paths.project.push("checkout");
        let (http_client, session) = (create_http_client(), FakeSession::new());
        let remote = RemoteServer::start(&session.client, listen, &paths).await.unwrap();
        Self { home, paths, remote, session, http_client }
    }

    pub async fn list_devices(&self) -> Vec<Device> {
        DeviceStore::new(&self.paths).list_devices().await.unwrap()
    }

    pub async fn revoke_first_device(&self) {
        let id = &self.list_devices().await[0].id;
        assert!(DeviceStore::new(&self.paths).revoke_device(id).await.unwrap().is_some());
    }

    pub fn build_request(&self, method: Method, path: &str, secret: &str) -> RequestBuilder {
        self.http_client
            .request(method, format!("http://{}{path}", self.remote.address()))
            .bearer_auth(secret)
    }

    pub fn build_pair_request(&self, link: &str) -> RequestBuilder {
        self.build_request(Method::POST, "/pair", extract_pairing_code(link))
    }

    /// Pairs a new device. Returns its session token and its device key.
    pub async fn pair_device(&self) -> (String, String) {
        let paired = NdjsonReader::from_request(
            self.build_pair_request(&self.remote.create_pairing_link(AUTO_PAIRING)),
        )
        .await
        .next_message()
        .await;
        (expect_string(&paired["token"]), expect_string(&paired["device_key"]))
    }

    pub fn build_feed_request(&self, token: &str, after: u64) -> RequestBuilder {
        self.build_request(Method::GET, &format!("/feed/{after}"), token)
    }

    /// Opens the event stream and consumes its `hello` message.
    pub async fn open_feed(&self, token: &str, after: u64) -> NdjsonReader {
        let mut feed = NdjsonReader::from_request(self.build_feed_request(token, after)).await;
        assert_eq!(feed.next_message().await["type"], "hello");
        feed
    }

    /// Builds the POST that sends `request` to the session.
    pub fn build_session_request(
        &self,
        token: &str,
        idempotency_key: &str,
        request: &Value,
    ) -> RequestBuilder {
        let body = json!({ "idempotency_key": idempotency_key, "request": request });
        self.build_request(Method::POST, "/requests", token).json(&body)
    }
}

pub async fn fetch_status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

pub struct NdjsonReader {
    response: Response,
    buffer: Vec<u8>,
}

impl NdjsonReader {
    pub async fn from_request(request: RequestBuilder) -> Self {
        Self { response: request.send().await.unwrap().error_for_status().unwrap(), buffer: Vec::new() }
    }

    /// Returns the next message other than a heartbeat, or `Value::Null` at the end of the stream.
    pub async fn next_message(&mut self) -> Value {
        loop {
            let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') else {
                let Some(chunk) = self.response.chunk().await.unwrap() else { return Value::Null };
                self.buffer.extend(chunk);
                continue;
            };
            let message: Value = serde_json::from_slice(self.buffer.drain(..=end).as_slice()).unwrap();
            if message["type"] != "heartbeat" {
                return message;
            }
        }
    }
}
