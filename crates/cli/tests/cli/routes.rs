//! Tests that the same permission check applies to every way of calling a tool.

use serde_json::{Value, json};
use tenon_test_support::{
    Api, MockModel, Process, Step, TestEnvironment, assert_contains_all,
    serve::{build_call_params, get_result_text, spawn_and_initialize},
    wait_until,
};

use crate::environment::create_environment;

const TOOL: &str = "mcp__srv__append";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    Direct,
    CallTool,
    Script,
    Subagent,
    Serve,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scenario {
    Allow,
    Ask,
    Deny,
    HookBlock,
    Interrupt,
}

impl Scenario {
    fn settings(self) -> Value {
        let hook = |command| json!({ "beforeTool": [{ "match": TOOL, "command": command }] });
        let allow = json!({ "allow": ["mcp(srv)"] });
        match self {
            Scenario::Allow => json!({ "permissions": allow }),
            Scenario::Ask => json!({}),
            Scenario::Deny => {
                json!({ "permissions": { "allow": ["mcp(srv)"], "deny": ["mcp(srv__append)"] } })
            }
            Scenario::HookBlock => {
                json!({ "permissions": allow, "hooks": hook("echo not today >&2; exit 2") })
            }
            Scenario::Interrupt => json!({ "permissions": allow, "hooks": hook("touch waiting; sleep 999") }),
        }
    }

    /// Returns the expected exit code, and the fragments expected in the response to the caller.
    fn expected_outcome(self, route: Route) -> (i32, &'static [&'static str]) {
        match self {
            Scenario::Allow => (0, &[]),
            // `tenon serve` keeps running after a refusal.
            Scenario::Ask => {
                (if route == Route::Serve { 0 } else { 3 }, &["needs approval", "mcp(srv__append)"])
            }
            Scenario::Deny => (0, &["Denied", "mcp(srv__append)"]),
            Scenario::HookBlock => (0, &["Blocked by a hook: not today"]),
            Scenario::Interrupt => (130, &[]),
        }
    }
}

/// Makes the call through `route`. Returns the exit code and the response that the caller received.
fn call_by_route(route: Route, scenario: Scenario, env: &TestEnvironment) -> (Option<i32>, String) {
    let arguments = json!({ "path": "marker", "text": "ran" });
    let interrupt = |tenon: &Process| {
        wait_until("the beforeTool hook is running", || env.file_exists("waiting"));
        tenon.send_signal("INT");
    };
    if route == Route::Serve {
        let mut client = spawn_and_initialize(env.build_command(&["serve"]), json!({}));
        let call = client.send("tools/call", build_call_params("append", arguments));
        if scenario == Scenario::Interrupt {
            interrupt(&client.process);
            return (client.process.wait_for_exit(), String::new());
        }
        let response_text = get_result_text(&client.wait_for_response(call)).to_owned();
        return (client.close_and_wait().code, response_text);
    }
    let model = MockModel::start_with_handler(Api::Chat, move |request| {
        match (request.tool_results().pop(), route) {
            (Some(result), _) => Step::reply_text(&format!("told: {result}")),
            (None, Route::Subagent) if !request.system_prompt().contains("You are a subagent") => {
                Step::call_tool("task", json!({ "prompt": "do it" }))
            }
            (None, Route::Direct | Route::Subagent) => Step::call_tool(TOOL, arguments.clone()),
            (None, Route::CallTool | Route::Serve) => {
                Step::call_tool("call_tool", json!({ "name": TOOL, "arguments": arguments }))
            }
            (None, Route::Script) => Step::call_tool(
                "run_script",
                json!({ "code": format!("await tools.srv.append({arguments})") }),
            ),
        }
    });
    env.use_model(Api::Chat, &model);
    let tenon = env.spawn(&["-p", "go"]);
    if scenario == Scenario::Interrupt {
        interrupt(&tenon);
    }
    let output = tenon.wait_for_output();
    (output.code, output.stdout)
}

#[test]
fn permission_check_is_identical_on_every_route() {
    for route in [Route::Direct, Route::CallTool, Route::Script, Route::Subagent, Route::Serve] {
        for scenario in
            [Scenario::Allow, Scenario::Ask, Scenario::Deny, Scenario::HookBlock, Scenario::Interrupt]
        {
            let env = create_environment();
            env.add_fixture_server("srv", &[]);
            env.merge_settings(scenario.settings());
            env.merge_settings(
                json!({ "hooks": { "afterTool": [{ "match": TOOL, "command": "cat >> after" }] } }),
            );
            let (code, response_text) = call_by_route(route, scenario, &env);

            let (expected_code, expected_fragments) = scenario.expected_outcome(route);
            assert_eq!(code, Some(expected_code), "{route:?}, {scenario:?}: {response_text}");
            assert_contains_all(&response_text, expected_fragments);
            let should_run = scenario == Scenario::Allow;
            assert_eq!(
                [env.file_exists("marker"), env.file_exists("after")],
                [should_run; 2],
                "{route:?}, {scenario:?}"
            );
            if should_run {
                let payload: Value = serde_json::from_str(&env.read("after")).unwrap();
                assert_eq!(
                    (&payload["tool"], &payload["input"]["text"]),
                    (&json!(TOOL), &json!("ran")),
                    "{route:?}"
                );
            }
        }
    }
}
