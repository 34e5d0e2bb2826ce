//! Provider failures on every API. `tenon-model` tests each failure type in isolation. These tests verify
//! that no failure causes a tool to run twice.

use std::thread;

use serde_json::json;
use tenon_test_support::{Api, Fault, MockModel, Step, assert_contains_all};

use crate::environment::create_environment;

/// The maximum number of events that any API uses to stream one call.
const MAX_EVENTS_PER_CALL: usize = 8;

fn create_append_step(number: usize) -> Step {
    Step::call_tool("shell", json!({ "command": format!("echo {number} >> log; echo appended") }))
}

fn run_for_each_api(test: impl Fn(Api) + Sync) {
    thread::scope(|scope| {
        _ = Api::ALL.map(|api| {
            scope.spawn({
                let test = &test;
                move || test(api)
            })
        })
    });
}

/// Makes one call per event index. The first attempt at call `n` has `fault` injected after event `n`.
fn assert_each_call_runs_once(api: Api, fault: Fault) {
    let mut attempted_count = 0;
    let model = MockModel::start_with_handler(api, move |request| {
        match request.tool_results().iter().filter(|result| result.starts_with("appended")).count() {
            MAX_EVENTS_PER_CALL => Step::reply_text("done"),
            next if next < attempted_count => create_append_step(next),
            next => {
                attempted_count += 1;
                create_append_step(next).with_fault(fault, next)
            }
        }
    });
    let env = create_environment();
    env.use_model(api, &model);
    env.merge_settings(json!({ "providers": { "mock": { "stallTimeout": 1 } } }));
    let output = env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);
    assert_eq!(env.read("log"), "0\n1\n2\n3\n4\n5\n6\n7\n", "{api:?}");
    match fault {
        Fault::Stall => assert_contains_all(&output.stderr, &["no data received", "trying again"]),
        Fault::Disconnect => assert_contains_all(&output.stderr, &["connection lost", "trying again"]),
        Fault::MalformedEvent => assert_contains_all(&output.stderr, &["malformed JSON", "trying again"]),
        Fault::Restart => {}
    }
    model.assert_requests_are_append_only();
}

#[test]
fn a_stream_may_stall_after_any_event() {
    run_for_each_api(|api| assert_each_call_runs_once(api, Fault::Stall));
}

#[test]
fn a_stream_may_disconnect_after_any_event() {
    run_for_each_api(|api| assert_each_call_runs_once(api, Fault::Disconnect));
}

#[test]
fn a_malformed_event_may_follow_any_event() {
    run_for_each_api(|api| assert_each_call_runs_once(api, Fault::MalformedEvent));
}

#[test]
fn a_stream_may_restart_after_any_event() {
    // Gemini calls from the mock have no IDs, so a resent call cannot be distinguished from a new one.
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        assert_each_call_runs_once(api, Fault::Restart);
    }
}

#[test]
fn exhausted_retries_report_the_cause_and_resume_repeats_no_call() {
    let http_error = |status| {
        Step::http_response(status, r#"{"error":{"message":"Busy"}}"#).with_header("retry-after", "0")
    };
    let faulty_stream = |fault| create_append_step(9).with_fault(fault, 0);
    run_for_each_api(|api| {
        let failures = [
            (http_error(429), "mock returned HTTP 429: Busy"),
            (http_error(500), "mock returned HTTP 500: Busy"),
            (faulty_stream(Fault::Disconnect), "connection lost"),
            (faulty_stream(Fault::MalformedEvent), "malformed JSON"),
            (faulty_stream(Fault::Stall), "`stallTimeout`"),
        ];
        for (failure, cause) in failures {
            let env = create_environment();
            let steps = [
                http_error(429),
                create_append_step(1),
                http_error(500),
                create_append_step(2),
                failure.clone(),
                failure,
                Step::reply_text("done"),
            ];
            let model = env.start_model(api, steps);
            env.merge_settings(json!({ "providers": { "mock": { "maxAttempts": 2, "stallTimeout": 3 } } }));
            let output =
                env.run(&["-p", "go", "--mode", "full", "--output-format", "json"]).assert_exit_code(1);
            assert_contains_all(output.json()["error"].as_str().unwrap(), &[cause]);

            assert_eq!(
                env.run(&["-p", "go on", "--continue", "--mode", "full"]).assert_exit_code(0).stdout,
                "done\n"
            );
            assert_eq!(
                (env.read("log").as_str(), model.last_tool_results().len()),
                ("1\n2\n", 2),
                "{api:?} {cause}"
            );
        }
    });
}
