//! Each kind of failure reaches its sender with an error code.

use serde_json::json;
use tenon_protocol::{ErrorCode, Event, Mode, QuestionAnswer, Request, RequestError};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all, rerun_with_cleared_env};

use crate::{
    questions::wait_for_question,
    support::{TestClient, expect_error_code, expect_turn, run_session_test},
};

/// Sends a prompt, and dismisses the model setup dialog both at startup and for the prompt.
async fn submit_without_model(terminal: &mut TestClient) -> RequestError {
    let prompt = terminal.send_text("hi");
    for _ in 0..2 {
        let id = wait_for_question(terminal).await;
        terminal.client.send(Request::Answer { id, answer: QuestionAnswer::Dismissed });
    }
    terminal.wait_for_response(prompt).await.unwrap_err()
}

#[test]
fn a_prompt_fails_with_the_reason_that_there_is_no_model() {
    if rerun_with_cleared_env() {
        return;
    }
    let cases = [
        (json!({}), "no model is set"),
        (json!({ "model": "anthropic/any" }), "ANTHROPIC_API_KEY"),
        (json!({ "model": "nowhere/any" }), "nowhere"),
    ];
    for (settings, expected_text) in cases {
        let env = TestEnvironment::new();
        env.merge_settings(settings);
        run_session_test(&env, async |mut terminal| {
            let error = submit_without_model(&mut terminal).await;
            assert_eq!(error.code, ErrorCode::ModelNotConfigured);
            assert_contains_all(&error.message, &[expected_text]);
        });
    }
}

#[test]
fn a_failed_request_is_reported_to_its_sender_alone() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let mut phone = terminal.connect_phone();
        let cases = [
            ("/udno", ErrorCode::UnknownCommand),
            ("/mcp frobnicate", ErrorCode::InvalidRequest),
            ("/mcp start nothing", ErrorCode::NotFound),
            ("/model nowhere/any", ErrorCode::ModelNotConfigured),
            ("/resume ffff", ErrorCode::NotFound),
            ("/permissions forget read", ErrorCode::NotFound),
            ("/remote stop", ErrorCode::InvalidRequest),
            ("!", ErrorCode::InvalidRequest),
        ];
        for (text, expected_code) in cases {
            assert_eq!(expect_error_code(phone.submit_text(text).await), expected_code, "{text}");
        }
        let result = phone.send_and_wait(Request::SetMode { mode: Mode::Full }).await;
        assert_eq!(expect_error_code(result), ErrorCode::InvalidRequest);
        assert_eq!(terminal.count_responses(), 0);
        assert!(!terminal.read_all_events().iter().any(|event| matches!(event, Event::Warning { .. })));
    });
}

#[test]
fn a_provider_error_fails_the_turn_without_the_api_key() {
    let env = TestEnvironment::new();
    let _model =
        env.start_model(Api::Chat, [Step::http_response(400, r#"{"error":{"message":"bad key test-key"}}"#)]);
    run_session_test(&env, async |mut terminal| {
        let error = expect_turn(terminal.submit_text("hi").await).error.unwrap();
        assert_eq!(error.code, ErrorCode::ModelFailed);
        assert!(error.message.contains("bad key") && !error.message.contains("test-key"), "{error}");
    });
}
