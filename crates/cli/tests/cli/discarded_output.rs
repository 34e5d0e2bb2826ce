//! Tests that a result states exactly which part of an oversized output was discarded.

use std::fs;

use serde_json::json;
use tenon_test_support::assert_contains_all;

use crate::environment::create_environment;

const OVERSIZED_COMMAND: &str = "yes $(printf %0999d 0) | head -c 80000000";
/// The head and the tail each hold 33,554 lines of 1,000 bytes.
const DISCARDED_RANGE: &str = "12892000 of 80000000 bytes, after the first 33554000, were discarded";

#[test]
fn command_result_states_what_the_saved_file_lacks() {
    let env = create_environment();
    let (_, [result]) =
        env.run_tool_calls(&["--mode", "full"], [("shell", json!({ "command": OVERSIZED_COMMAND }))]);
    assert_contains_all(&result, &[DISCARDED_RANGE]);
    let path = result.split(" are saved in ").nth(1).unwrap().split(": ").next().unwrap();
    let saved = fs::read_to_string(path).unwrap();
    assert_eq!(saved.lines().filter(|line| line.len() == 999).count(), 2 * 33_554);
    assert_eq!(saved.lines().nth(33_554), Some("[12892000 bytes of output were discarded here]"));
}

#[test]
fn job_result_states_the_discarded_range() {
    let calls = [
        ("shell", json!({ "command": format!("{OVERSIZED_COMMAND}; touch finished"), "background": true })),
        ("shell", json!({ "command": "until [ -e finished ]; do sleep 0.05; done" })),
        ("job", json!({ "id": 1, "stop": true })),
    ];
    let (_, [.., result]) = create_environment().run_tool_calls(&["--mode", "full"], calls);
    assert_contains_all(&result, &[DISCARDED_RANGE]);
}

#[test]
fn script_result_states_the_discarded_range_of_its_logs() {
    let code = "for (let i = 0; i < 200; i++) console.log('x'.repeat(99_999)); return 'y'.repeat(99_999)";
    let (_, [result]) =
        create_environment().run_tool_calls(&["--mode", "full"], [("run_script", json!({ "code": code }))]);
    assert_contains_all(&result, &["logs", "of 20000000 bytes, after the first 8388608, were discarded"]);
}
