//! An agent with a temporary home directory, a mock model and a front end that records events.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, Mutex},
};

use futures::future::{BoxFuture, ready};
use serde_json::{Value, json};
use tenon_agent::{Agent, Prompt, TurnResult, find_session, generate_session_id};
use tenon_model::{Model, resolve_model};
use tenon_platform::blocking::{forbid_blocking, run_blocking};
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Content, Diagnostic, Elicitation, ElicitationAnswer, ErrorCode, Event,
    Mode,
};
use tenon_runtime::{Frontend, Runtime};
use tenon_script::Engine;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, rerun_with_cleared_env, with_timeout};
use tenon_workspace::{Overrides, Workspace};
use tokio_util::sync::CancellationToken;

/// Runs `test` with a cleared environment, on an async thread where blocking I/O panics.
pub fn run_test(test: impl Future<Output = ()>) {
    if rerun_with_cleared_env() {
        return;
    }
    let _guard = forbid_blocking();
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    executor.block_on(with_timeout("the test", test));
}

type EventListener = Box<dyn FnMut(&Event) + Send>;

/// Records events, and denies every approval request.
#[derive(Default)]
struct RecordingFrontend {
    events: Mutex<Vec<Event>>,
    listener: Mutex<Option<EventListener>>,
}

impl Frontend for RecordingFrontend {
    fn emit_event(&self, event: Event) {
        if let Some(listener) = &mut *self.listener.lock().unwrap() {
            listener(&event);
        }
        self.events.lock().unwrap().push(event);
    }

    fn request_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(ready(ApprovalDecision::NonInteractive))
    }

    fn request_elicitation(&self, _: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        Box::pin(ready(ElicitationAnswer::Decline))
    }
}

pub struct TestAgent {
    pub agent: Agent,
    pub model: MockModel,
    pub env: TestEnvironment,
    /// Interrupts the current turn.
    pub cancel: CancellationToken,
    frontend: Arc<RecordingFrontend>,
    runtime: Arc<Runtime>,
}

impl TestAgent {
    /// Creates an agent in an empty project, whose model replies with `steps`.
    pub async fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with_model(TestEnvironment::new(), Api::Chat, MockModel::start(Api::Chat, steps)).await
    }

    pub async fn with_model(env: TestEnvironment, api: Api, model: MockModel) -> Self {
        env.use_model(api, &model);
        let (runtime, client) = load_runtime(&env).await;
        let frontend = Arc::new(RecordingFrontend::default());
        let agent = Agent::new(generate_session_id(), runtime.clone(), client, frontend.clone());
        Self { agent, model, env, cancel: CancellationToken::new(), frontend, runtime }
    }

    /// Drops the agent and its jobs, calls `edit_log` with its log's text, and resumes from the result with reloaded
    /// settings. Also returns the diagnostics of damaged lines.
    pub async fn resume_edited(self, edit_log: impl FnOnce(String) -> String) -> (Self, Vec<Diagnostic>) {
        let Self { agent, model, env, runtime, .. } = self;
        runtime.shutdown().await;
        let log_path = agent.log_path();
        drop(agent);
        fs::write(&log_path, edit_log(fs::read_to_string(&log_path).unwrap())).unwrap();
        let (frontend, mut diagnostics) = (Arc::new(RecordingFrontend::default()), Vec::new());
        let (runtime, client) = load_runtime(&env).await;
        let paths = env.paths();
        let saved = run_blocking(move || find_session(&paths, None)).await.unwrap();
        let agent = Agent::from_saved(saved, runtime.clone(), client, frontend.clone(), |contents| {
            diagnostics = contents.diagnostics.clone();
        });
        let agent = agent.await.unwrap();
        (Self { agent, model, env, cancel: CancellationToken::new(), frontend, runtime }, diagnostics)
    }

    pub async fn resume(self) -> Self {
        let (resumed, diagnostics) = self.resume_edited(|log| log).await;
        assert_eq!(diagnostics, []);
        resumed
    }

    pub async fn run_turn(&mut self, text: &str) -> TurnResult {
        let result = self.agent.run_turn(create_prompt(text), None, self.cancel.clone()).await;
        self.cancel = CancellationToken::new();
        result
    }

    /// Runs a turn that must succeed, and returns its answer.
    pub async fn get_answer(&mut self, text: &str) -> String {
        let result = self.run_turn(text).await;
        assert_eq!(result.error, None);
        result.answer
    }

    /// Calls `listener` synchronously with each later event.
    pub fn set_listener(&self, listener: impl FnMut(&Event) + Send + 'static) {
        *self.frontend.listener.lock().unwrap() = Some(Box::new(listener));
    }

    pub fn events(&self) -> Vec<Event> {
        self.frontend.events.lock().unwrap().clone()
    }

    /// Returns the text of each warning, one per line.
    pub fn join_warnings(&self) -> String {
        let format_warning =
            |event| if let Event::Warning { text } = event { Some(text + "\n") } else { None };
        self.events().into_iter().filter_map(format_warning).collect()
    }

    pub fn last_request(&self) -> tenon_test_support::Request {
        self.model.requests().pop().unwrap()
    }
}

/// Loads the project in mode `full`, in which no call needs approval.
pub async fn load_runtime(env: &TestEnvironment) -> (Arc<Runtime>, Model) {
    let paths = env.paths();
    run_blocking(move || {
        let workspace = Workspace::load(paths, Overrides { mode: Some(Mode::Full), ..Overrides::default() });
        let model = resolve_model(None, &workspace.config().settings, &workspace.paths).unwrap();
        let script_engine = Engine::new(|| Err(io::Error::other("these tests have no script worker")));
        (Runtime::new(workspace, script_engine), model)
    })
    .await
}

pub fn create_frontend() -> Arc<dyn Frontend> {
    Arc::new(RecordingFrontend::default())
}

pub fn create_prompt(text: &str) -> Prompt {
    Prompt { content: vec![Content::from_text(text)], original_input: None }
}

pub fn create_read_step(path: &str) -> Step {
    Step::call_tool("read", json!({ "path": path }))
}

pub fn create_write_step(path: &str, content: &str) -> Step {
    Step::call_tool("write", json!({ "path": path, "content": content }))
}

/// Returns the `type` of each record in the log at `path`, separated by spaces.
pub fn read_record_types(path: &Path) -> String {
    let parse_type =
        |line: &str| serde_json::from_str::<Value>(line).unwrap()["type"].as_str().unwrap().to_owned();
    let log = fs::read_to_string(path).unwrap_or_default();
    Vec::from_iter(log.lines().map(parse_type)).join(" ")
}

#[track_caller]
pub fn assert_turn_fails(result: TurnResult, expected_code: ErrorCode, expected_text: &str) {
    let error = result.error.expect("the turn should fail");
    assert!(error.code == expected_code && error.message.contains(expected_text), "{error:?}");
}
