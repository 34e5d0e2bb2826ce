//! MCP calls that wait for user input, which a scripted front end supplies.

use std::{
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tenon_protocol::{ApprovalDecision, ApprovalRequest, Content, Elicitation, ElicitationAnswer, Event};
use tenon_runtime::{CallContext, CallRequest, Frontend, Runtime};
use tenon_test_support::{TestEnvironment, assert_contains_all, rerun_with_cleared_env, with_timeout};
use tenon_workspace::{Overrides, Workspace};

use crate::environment::{TENON_BINARY, create_environment};

/// Returns the stored approval decisions in reverse order. Its elicitation delay exceeds the tool timeout.
struct ScriptedFrontend(Mutex<Vec<ApprovalDecision>>);

impl Frontend for ScriptedFrontend {
    fn emit_event(&self, _: Event) {}

    fn request_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(async { self.0.lock().unwrap().pop().expect("unexpected approval request") })
    }

    fn request_elicitation(&self, _: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        Box::pin(async {
            tokio::time::sleep(Duration::from_millis(1200)).await;
            ElicitationAnswer::Accept { content: json!({ "color": "red" }) }
        })
    }
}

async fn call_tool(
    env: &TestEnvironment,
    tool: &str,
    arguments: Value,
    mut decisions: Vec<ApprovalDecision>,
) -> String {
    let workspace = Workspace::load(env.paths(), Overrides::default());
    let engine = tenon_script::Engine::new(|| {
        let mut worker = Command::new(TENON_BINARY);
        worker.arg("__script").env_clear();
        Ok(worker.into())
    });
    decisions.reverse();
    let (runtime, frontend) =
        (Runtime::new(workspace.clone(), engine), Arc::new(ScriptedFrontend(decisions.into())));
    let call = CallRequest { id: "1".into(), tool: tool.into(), arguments };
    let output = with_timeout("the tool call", runtime.call_tool(call, &CallContext::new(frontend.clone())))
        .await
        .output;
    with_timeout("the shutdown", runtime.shutdown()).await;
    with_timeout("the workspace's shutdown", workspace.shutdown()).await;
    assert_eq!(*frontend.0.lock().unwrap(), []);
    Content::join_text(&output.content)
}

#[tokio::test]
async fn fifty_writes_need_one_approval_and_denial_lists_completed_calls() {
    if rerun_with_cleared_env() {
        return;
    }
    let env = create_environment();
    env.add_fixture_server("s", &[]);
    let script = json!({ "code": "for (let n = 1; n <= 50; n++) await tools.s.append({ path: 'tickets', text: `#${n}` })" });
    let denial = ApprovalDecision::Deny { reason: "enough".into() };
    let denied_output = call_tool(
        &env,
        "run_script",
        script.clone(),
        vec![ApprovalDecision::Once, ApprovalDecision::Once, denial],
    )
    .await;
    assert_contains_all(&denied_output, &["enough", "Calls that completed", "#1", "#2"]);
    assert_eq!(env.read("tickets"), "#1#2");

    call_tool(&env, "run_script", script, vec![ApprovalDecision::ForScript]).await;
    assert_eq!(env.read("tickets").matches('#').count(), 52);
}

#[tokio::test]
async fn tool_timeout_is_suspended_during_elicitation() {
    if rerun_with_cleared_env() {
        return;
    }
    let check_revision = async |revision| {
        let env = create_environment();
        env.add_fixture_server("s", &["--quirks", "--revision", revision]);
        env.configure_server("s", json!({ "tool_timeout_sec": 1 }));
        assert_contains_all(
            &call_tool(&env, "mcp__s__ask", json!({}), Vec::new()).await,
            &[r#""color":"red""#],
        );
    };
    tokio::join!(check_revision("2025-11-25"), check_revision("2026-07-28"));
}
