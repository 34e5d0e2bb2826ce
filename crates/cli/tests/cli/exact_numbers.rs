//! Tests that JSON numbers keep their value on every route to and from an MCP server.

use serde_json::{Value, json};
use tenon_test_support::{
    Api, Step, TestEnvironment, assert_contains_all,
    serve::{build_call_params, get_result_text, spawn_and_initialize},
};

use crate::environment::create_environment;

const NUMBERS: &str =
    "[100000000000000000001,-340282366920938463463374607431768211457,0.1234567890123456789012,1.50,1e+400]";

fn setup_server() -> TestEnvironment {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    env
}

/// Returns the arguments that make the fixture's `result` tool return `numbers` as structured content.
fn format_arguments(numbers: &str) -> String {
    format!(r#"{{"result":{{"structuredContent":{{"n":{numbers}}}}}}}"#)
}

fn parse_arguments() -> Value {
    serde_json::from_str(&format_arguments(NUMBERS)).unwrap()
}

#[test]
fn numbers_pass_unchanged_through_tools_call_and_serve() {
    let env = setup_server();
    let output = env.run(&["tools", "call", "mcp__srv__result", &format_arguments(NUMBERS)]);
    assert_contains_all(&output.assert_exit_code(0).stdout, &[NUMBERS]);

    let mut client = spawn_and_initialize(env.build_command(&["serve"]), json!({}));
    let result = client.call_method("tools/call", build_call_params("result", parse_arguments()));
    assert_contains_all(get_result_text(&result), &[NUMBERS]);
}

#[test]
fn numbers_pass_unchanged_through_each_provider_and_the_session_log() {
    for api in Api::ALL {
        let env = setup_server();
        let call = Step::call_tool(
            "call_tool",
            json!({ "name": "mcp__srv__result", "arguments": parse_arguments() }),
        );
        let model = env.start_model(api, [call, Step::reply_text("first"), Step::reply_text("second")]);
        env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);
        env.run(&["-p", "again", "--continue"]).assert_exit_code(0);
        for request in &model.requests()[1..] {
            // One occurrence is in the call, and one in its result.
            assert_eq!(String::from_utf8_lossy(&request.body).matches(NUMBERS).count(), 2, "{api:?}");
        }
    }
}

#[test]
fn numbers_pass_unchanged_through_a_rewriting_hook() {
    let env = setup_server();
    env.write(
        "reply.json",
        format!(r#"{{"hookSpecificOutput":{{"updatedInput":{}}}}}"#, format_arguments(NUMBERS)),
    );
    let hook = json!({ "type": "command", "command": "cat > received.json; cat reply.json" });
    env.write(
        ".claude/settings.json",
        json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } }).to_string(),
    );
    let arguments = serde_json::from_str(&format_arguments("200000000000000000003")).unwrap();
    let (_, [result]) = env.run_tool_calls(&["--trust", "--mode", "full"], [("mcp__srv__result", arguments)]);
    assert_contains_all(&env.read("received.json"), &["200000000000000000003"]);
    assert_contains_all(&result, &[NUMBERS]);
}

#[test]
fn schema_validation_accepts_numbers_that_a_double_cannot_hold() {
    let env = setup_server();
    for number in ["100000000000000000000", "100000000000000000001", "1e400"] {
        env.run(&["tools", "call", "mcp__srv__sleep", &format!(r#"{{"ms":{number}}}"#)]).assert_exit_code(0);
    }
}

#[test]
fn rules_match_a_number_by_value_in_any_notation() {
    let env = setup_server();
    env.merge_settings(json!({ "permissions": { "deny": ["mcp(srv__add, a=100.5*)"] } }));
    env.run(&["tools", "call", "mcp__srv__add", r#"{"a":1.0050e2,"b":1}"#]).assert_exit_code(3);
    env.run(&["tools", "call", "mcp__srv__add", r#"{"a":100.5e2,"b":1}"#]).assert_exit_code(0);
}

#[test]
fn scripts_keep_integers_exact_and_report_rounding() {
    let env = setup_server();
    let run_with_number = |expression: &str| {
        env.run_script(&format!(
            "const {{ n }} = await tools.srv.result({{ result: {{ structuredContent: {{ n: {expression} }} }} }});
             return [typeof n, n]"
        ))
    };
    for expression in ["100000000000000000001n", "JSON.parse('[100000000000000000001]')[0]"] {
        let output = run_with_number(expression).assert_exit_code(0);
        assert_eq!(output.stdout.trim_end(), r#"["bigint",100000000000000000001]"#);
    }
    let output = run_with_number("JSON.rawJSON('0.1234567890123456789012')").assert_exit_code(0);
    assert_contains_all(
        &output.stdout,
        &[r#"["number",0.12345678901234568]"#, "0.1234567890123456789012", "rounded"],
    );
    for literal in ["100000000000000000001", "0xffff_ffff_ffff_ffff", "0.1234567890123456789012"] {
        let output = run_with_number(literal).assert_exit_code(1);
        assert_contains_all(&(output.stdout + &output.stderr), &["SyntaxError", "would be rounded"]);
    }
}
