//! A reload reaches every part of an existing runtime. The tests run with blocking forbidden, as sessions do.

use std::{
    env, io,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use tenon_config::api_keys::store_api_key;
use tenon_platform::blocking::{BlockingGuard, forbid_blocking, run_blocking};
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Content, Elicitation, ElicitationAnswer, ErrorCode, Event, Mode,
    RefusedBy, RequestError,
};
use tenon_runtime::{CallContext, CallOutcome, CallRequest, Frontend, Runtime};
use tenon_script::Engine;
use tenon_test_support::{Process, TestEnvironment, assert_contains_all, with_timeout};
use tenon_workspace::{Overrides, Workspace};
use tokio::net::TcpListener;

/// The value of `LAB_KEY`. It does not look like a credential, so only the settings can make it one.
const LAB_KEY: &str = "plain words only";
/// A variable that is never withheld.
const CONTROL_VARIABLE: &str = "LAB_CONTROL";

/// Runs the current test again in a process whose environment has `LAB_KEY` and nothing of the user's.
/// Returns `false` in that process.
fn rerun_with_lab_key() -> bool {
    if env::var_os(CONTROL_VARIABLE).is_some() {
        return false;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env_clear();
    command.envs([("PATH", "/usr/bin:/bin"), ("LAB_KEY", LAB_KEY), (CONTROL_VARIABLE, "1")]);
    assert_contains_all(
        &Process::spawn(&mut command).wait_for_output().assert_exit_code(0).stdout,
        &["1 passed"],
    );
    true
}

fn create_lab_provider() -> Value {
    json!({ "providers": { "lab": { "baseUrl": "http://127.0.0.1:1/v1", "apiKey": "${LAB_KEY}" } } })
}

/// Records events, and answers as a non-interactive session does.
#[derive(Default)]
struct RecordingFrontend(Mutex<Vec<Event>>);

impl Frontend for RecordingFrontend {
    fn emit_event(&self, event: Event) {
        self.0.lock().unwrap().push(event);
    }

    fn request_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(async { ApprovalDecision::NonInteractive })
    }

    fn request_elicitation(&self, _: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        Box::pin(async { ElicitationAnswer::Cancel })
    }
}

struct TestSession {
    env: TestEnvironment,
    runtime: Arc<Runtime>,
    frontend: Arc<RecordingFrontend>,
    _blocking_guard: BlockingGuard,
}

impl TestSession {
    fn start(env: TestEnvironment) -> Self {
        let workspace = Workspace::load(
            env.paths(),
            Overrides { mode: Some(Mode::Full), trust: true, ..Overrides::default() },
        );
        let runtime = Runtime::new(workspace, Engine::new(|| Err(io::ErrorKind::Unsupported.into())));
        Self { env, runtime, frontend: Arc::default(), _blocking_guard: forbid_blocking() }
    }

    async fn change_settings(&self, settings: Value) {
        self.env.merge_settings(settings);
        let workspace = &self.runtime.workspace;
        assert!(workspace.has_changed().await);
        workspace.reload().await;
        assert_eq!(workspace.config().diagnostic_messages(), [""; 0]);
    }

    async fn call_shell(&self, command: &str) -> CallOutcome {
        let call =
            CallRequest { id: "1".into(), tool: "shell".into(), arguments: json!({ "command": command }) };
        with_timeout("the shell call", self.runtime.call_tool(call, &CallContext::new(self.frontend.clone())))
            .await
    }

    async fn get_shell_output(&self, command: &str) -> String {
        Content::join_text(&self.call_shell(command).await.output.content)
    }
}

#[track_caller]
fn assert_withheld(printed_environment: &str) {
    assert!(printed_environment.contains(CONTROL_VARIABLE), "{printed_environment}");
    assert!(!printed_environment.contains("LAB_KEY"), "{printed_environment}");
}

#[tokio::test]
async fn new_api_key_variable_is_withheld_from_commands_and_hooks_until_pass_env_lists_it() {
    if rerun_with_lab_key() {
        return;
    }
    let env = TestEnvironment::new();
    env.merge_settings(json!({ "hooks": { "beforeTool": [{ "command": "printenv > hook.txt" }] } }));
    let session = TestSession::start(env);
    assert_contains_all(&session.get_shell_output("printenv").await, &["LAB_KEY="]);
    assert_contains_all(&session.env.read("hook.txt"), &["LAB_KEY="]);

    session.change_settings(create_lab_provider()).await;
    assert_withheld(&session.get_shell_output("printenv").await);
    assert_withheld(&session.env.read("hook.txt"));

    session.change_settings(json!({ "passEnv": ["LAB_KEY"] })).await;
    assert_contains_all(&session.get_shell_output("printenv").await, &["LAB_KEY=[masked:LAB_KEY]"]);
}

#[tokio::test]
async fn new_api_key_variable_is_withheld_from_a_server_that_starts_afterward() {
    if rerun_with_lab_key() {
        return;
    }
    let env = TestEnvironment::new();
    env.configure_server(
        "printer",
        json!({ "command": "sh", "args": ["-c", "printenv > server.txt"], "inherit_env": true }),
    );
    let session = TestSession::start(env);
    session.change_settings(create_lab_provider()).await;

    let server = session.runtime.workspace.find_server("printer").unwrap();
    assert!(with_timeout("the server's exit", server.refresh_listing()).await.is_err());
    assert_withheld(&session.env.read("server.txt"));
}

#[tokio::test]
async fn new_api_key_variable_is_withheld_from_the_headers_of_a_project_server() {
    if rerun_with_lab_key() {
        return;
    }
    let (env, listener) = (TestEnvironment::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let server = json!({ "type": "http", "url": url, "headers": { "X-Lab": "<${LAB_KEY}>" } });
    env.write(".mcp.json", json!({ "mcpServers": { "remote": server } }).to_string());
    let session = TestSession::start(env);
    // Redaction expands the definitions of all servers.
    assert_eq!(session.runtime.redact_secrets("some ordinary text".into()), "some ordinary text");
    session.change_settings(create_lab_provider()).await;

    let server = session.runtime.workspace.find_server("remote").unwrap();
    let error = with_timeout("the server to fail", server.refresh_listing()).await.map(drop).unwrap_err();
    assert_contains_all(&error.to_string(), &["LAB_KEY", "API key"]);
    assert!(listener.accept().now_or_never().is_none(), "the server must not be contacted");
}

#[tokio::test]
async fn new_literal_api_key_is_redacted_even_after_it_is_replaced() {
    let session = TestSession::start(TestEnvironment::new());
    let (first_key, second_key) = ("first-literal-value", "second-literal-value");
    assert_eq!(session.runtime.redact_secrets(first_key.into()), first_key);
    for key in [first_key, second_key] {
        let mut settings = create_lab_provider();
        settings["providers"]["lab"]["apiKey"] = key.into();
        session.change_settings(settings).await;
        assert_eq!(session.runtime.redact_secrets(key.into()), "[masked:apiKey]");
    }
    assert_eq!(session.runtime.redact_secrets(first_key.into()), "[masked:apiKey]");
}

#[tokio::test]
async fn api_key_stored_during_the_session_is_redacted_without_a_reload() {
    let session = TestSession::start(TestEnvironment::new());
    session.env.write("copy.txt", "stored-meanwhile");
    assert_eq!(session.get_shell_output("cat copy.txt").await, "stored-meanwhile");

    let paths = session.env.paths();
    run_blocking(move || store_api_key(&paths, "openai", "stored-meanwhile")).await.unwrap();
    assert_eq!(session.get_shell_output("cat copy.txt").await, "[masked:credential]");
}

#[tokio::test]
async fn credential_that_a_command_writes_to_an_env_file_reaches_no_event() {
    let session = TestSession::start(TestEnvironment::new());
    session.env.write("value.txt", "DB_PASSWORD=written-by-the-command\n");
    let output = session.get_shell_output("cp value.txt .env; cat .env").await;
    assert_eq!(output.trim_end(), "DB_PASSWORD=[masked:DB_PASSWORD]");
    let events = format!("{:?}", session.frontend.0.lock().unwrap());
    assert!(events.contains("CallFinished") && !events.contains("written-by-the-command"), "{events}");
}

#[tokio::test]
async fn new_rules_and_hooks_apply_and_the_mode_is_kept() {
    let session = TestSession::start(TestEnvironment::new());
    assert_eq!(session.call_shell("touch a").await.refused_by, None);
    session.runtime.permissions.set_mode(Mode::Ask);

    session.change_settings(json!({ "permissions": { "deny": ["shell(touch *)"] } })).await;
    assert_eq!(session.call_shell("touch a").await.refused_by, Some(RefusedBy::Policy));
    assert_eq!(session.call_shell("mkdir b").await.refused_by, Some(RefusedBy::NonInteractive));

    session.change_settings(json!({ "hooks": { "beforeTool": [{ "command": "exit 2" }] } })).await;
    assert_eq!(session.call_shell("mkdir b").await.refused_by, Some(RefusedBy::Hook));
}

#[tokio::test]
async fn rejected_reload_keeps_the_configuration_and_the_servers() {
    let session = TestSession::start(TestEnvironment::new());
    let (workspace, previous) = (&session.runtime.workspace, session.runtime.workspace.config());
    session.env.configure_server("added", json!({ "command": "true" }));

    assert!(!workspace.reload_if(|config| config.extensions.servers.is_empty()).await);
    assert!(Arc::ptr_eq(&workspace.config(), &previous));
    assert_eq!(RequestError::from(workspace.find_server("added").err().unwrap()).code, ErrorCode::NotFound);

    workspace.reload().await;
    assert_eq!(workspace.find_server("added").unwrap().config().name, "added");
}
