//! Compaction of conversations that fill the context window.

use serde_json::json;
use tenon_test_support::{Api, MockModel, Request, Step, TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

const SUMMARY: &str = "The work so far, in brief.";

fn is_summary_request(request: &Request) -> bool {
    request.tool_names().is_empty()
}

/// Starts a mock that plays `initial_steps`, then makes `read_count` calls to `read`. It rejects any request
/// larger than `window_tokens`.
fn start_reading_model(
    env: &TestEnvironment,
    api: Api,
    window_tokens: usize,
    initial_steps: Vec<Step>,
    read_count: usize,
) -> MockModel {
    env.write("data", "a line of text to fill the window\n".repeat(5_000));
    let read =
        |offset: usize| Step::call_tool("read", json!({ "path": "data", "offset": offset + 1, "limit": 40 }));
    let mut steps = initial_steps.into_iter().chain((0..read_count).map(read));
    let model =
        MockModel::start_with_handler(api, move |request| match request.body.len() / 4 > window_tokens {
            true => Step::context_overflow(),
            false if is_summary_request(request) => Step::reply_text(SUMMARY),
            false => steps.next().unwrap_or_else(|| Step::reply_text("finished")),
        });
    env.use_model(api, &model);
    model
}

#[test]
fn context_overflow_triggers_compaction_and_the_run_continues() {
    let env = create_environment();
    let model = start_reading_model(&env, Api::Messages, 6_000, Vec::new(), 25);
    let output = env.run(&["-p", "read it all"]).assert_exit_code(0);
    assert_contains_all(&output.stderr, &["compacted the conversation"]);
    assert!(model.requests().last().unwrap().contains(SUMMARY));
}
