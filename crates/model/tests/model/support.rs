//! Fixtures and helpers shared by the model tests.

use serde_json::{Value, json};
use tempfile::TempDir;
use tenon_config::{Paths, Settings};
use tenon_mock_model::{Api, MockModel, Step};
use tenon_model::{Conversation, Error, Message, Model, Reply};
use tenon_protocol::{Content, Event, ToolOutput, ToolSpec};

pub const TEST_API_KEY: &str = "sk-test-0123456789";

/// A temporary home directory.
pub struct TestHome {
    pub paths: Paths,
    _directory: TempDir,
}

impl TestHome {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { paths: Paths::from_home(directory.path(), directory.path()), _directory: directory }
    }

    pub fn load_settings(&self, json: &Value) -> Settings {
        tenon_config::files::write_private(&self.paths.user_settings(), json.to_string().as_bytes()).unwrap();
        let (settings, extensions) = tenon_config::load_user(&self.paths.user_settings());
        assert_eq!(extensions.diagnostics, []);
        settings
    }

    /// Creates the model `id`, with `entry` as its provider's settings.
    pub fn create_model(&self, id: &str, entry: &Value) -> Result<Model, Error> {
        let provider = id.split('/').next().unwrap();
        Model::new(id, &self.load_settings(&json!({ "providers": { provider: entry } })), &self.paths)
    }
}

/// Returns provider settings that point to `mock`, extended with the keys of `overrides`.
pub fn build_provider_entry(api: Api, mock: &MockModel, overrides: Value) -> Value {
    let mut entry = json!({ "api": api.setting_value(), "baseUrl": mock.base_url(), "apiKey": TEST_API_KEY });
    entry.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    entry
}

/// A conversation with a mock model. It starts with one user message.
pub struct TestChat {
    pub mock: MockModel,
    pub model: Model,
    pub conversation: Conversation,
    pub events: Vec<Event>,
}

impl TestChat {
    pub fn new(api: Api, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with_settings(api, &format!("{}-lab/m", api.setting_value()), json!({}), steps)
    }

    pub fn with_settings(api: Api, id: &str, settings: Value, steps: impl IntoIterator<Item = Step>) -> Self {
        let mock = MockModel::start(api, steps);
        let model = TestHome::new().create_model(id, &build_provider_entry(api, &mock, settings)).unwrap();
        let mut chat = Self { mock, model, conversation: create_conversation([]), events: Vec::new() };
        chat.push_user_message("Hello");
        chat
    }

    pub fn push_user_message(&mut self, text: &str) {
        self.conversation.push(Message::User { content: vec![Content::from_text(text)] });
    }

    pub async fn try_request_reply(&mut self) -> Result<Reply, Error> {
        let reply =
            self.model.request_reply(&mut self.conversation, &mut |event| self.events.push(event)).await?;
        self.conversation.push(Message::Assistant(reply.clone()));
        Ok(reply)
    }

    pub async fn request_reply(&mut self) -> Reply {
        self.try_request_reply().await.unwrap()
    }

    /// Requests a reply and appends `output` as the result of each of its calls.
    pub async fn run_step(&mut self, output: ToolOutput) -> Reply {
        let reply = self.request_reply().await;
        for call in reply.calls() {
            let (call_id, name) = (call.id.clone(), call.name.clone());
            self.conversation.push(Message::Tool { call_id, name, output: output.clone() });
        }
        reply
    }

    pub fn last_request(&self) -> tenon_mock_model::Request {
        self.mock.requests().pop().unwrap()
    }
}

pub fn create_tool_spec(name: &str, parameters: Value) -> ToolSpec {
    ToolSpec { name: name.into(), description: "A tool.".into(), parameters }
}

/// Returns a conversation with `messages` and the tools `read` and `grep`.
pub fn create_conversation(messages: impl IntoIterator<Item = Message>) -> Conversation {
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let tools = vec![create_tool_spec("read", schema.clone()), create_tool_spec("grep", schema)];
    let mut conversation = Conversation::new("Be brief.".into(), tools, "session".into());
    messages.into_iter().for_each(|message| conversation.push(message));
    conversation
}

pub fn create_image() -> Content {
    Content::Image { media_type: "image/png".into(), data: "aW1hZ2U=".into() }
}

/// Returns the name and arguments of each call in `reply`.
pub fn collect_calls(reply: &Reply) -> Vec<(&str, &str)> {
    reply.calls().map(|call| (call.name.as_str(), call.arguments.as_str())).collect()
}

pub fn collect_warnings(events: &[Event]) -> Vec<&str> {
    let texts = events.iter().filter_map(|event| match event {
        Event::Warning { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

/// Returns an HTTP response with `status` and the body `{"error": {"message": message}}`.
pub fn create_error_step(status: u16, message: &str) -> Step {
    Step::http_response(status, &json!({ "error": { "message": message } }).to_string())
}

/// Formats `events` as a server-sent event stream.
pub fn format_sse_events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// Returns a bound, non-listening socket and its loopback URL, which refuses connections while it is open.
pub fn reserve_closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = format!("http://{}", socket.local_addr().unwrap());
    (socket, address)
}

pub fn create_seeded_runner(case_count: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    TestRunner::new(Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })
}
