//! The turn loop: steps, limits, continuations, loop detection and errors.

use serde_json::json;
use tenon_protocol::{ErrorCode, Event, TurnOutcome};
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::support::{
    TestAgent, assert_turn_fails, create_prompt, create_read_step, create_write_step, run_test,
};

#[test]
fn turn_runs_calls_until_the_model_answers() {
    run_test(async {
        for api in Api::ALL {
            let steps =
                [create_write_step("a.txt", "one\n"), create_read_step("a.txt"), Step::reply_text("Done.")];
            let mut test =
                TestAgent::with_model(TestEnvironment::new(), api, MockModel::start(api, steps)).await;
            assert_eq!(test.get_answer("go").await, "Done.");
            assert_eq!(test.env.read("a.txt"), "one\n");
            assert_contains_all(&test.model.last_tool_results()[1], &["1\tone"]);
            test.model.assert_requests_are_append_only();

            let event_names = test.events().into_iter().filter_map(|event| match event {
                Event::Prompt { .. } => Some("prompt"),
                Event::Reply { .. } => Some("reply"),
                Event::CallStarted { .. } => Some("started"),
                Event::CallFinished { .. } => Some("finished"),
                Event::TurnEnded { outcome: TurnOutcome::Done } => Some("done"),
                _ => None,
            });
            let expected = "prompt reply started finished reply started finished reply done";
            assert_eq!(Vec::from_iter(event_names).join(" "), expected, "{api:?}");
        }
    });
}

#[test]
fn step_limit_stops_an_unfinished_turn() {
    run_test(async {
        let mut test = TestAgent::new(["a", "b"].map(create_read_step)).await;
        let result = test.agent.run_turn(create_prompt("go"), Some(2), test.cancel.clone()).await;
        assert_turn_fails(result, ErrorCode::Failed, "limit of 2 requests");
        assert_eq!(test.model.requests().len(), 2);
    });
}

#[test]
fn invalid_calls_return_actionable_errors() {
    run_test(async {
        let mut test = TestAgent::new([
            Step::call_tool_raw("read", r#"{"path": oops}"#),
            Step::call_tool_raw("write", r#"{"path": "a", "content": "cut of"#).with_length_stop(),
            Step::call_tool("read", json!({ "file_path": "a" })),
            Step::call_tool("read", json!({ "path": "a", "limit": "ten" })),
            Step::call_tool("raed", json!({})),
            Step::reply_text("sorry"),
        ])
        .await;
        assert_eq!(test.get_answer("go").await, "sorry");
        let results = test.model.last_tool_results();
        assert_contains_all(&results[0], &["not valid JSON", "nothing ran"]);
        assert_contains_all(&results[1], &["cut off", "smaller steps"]);
        assert_contains_all(&results[2], &["unknown field `file_path`", "path: string"]);
        assert_contains_all(&results[3], &["limit: invalid type"]);
        assert_contains_all(&results[4], &["Did you mean `read`?"]);
        assert!(!test.env.file_exists("a"));
    });
}

#[test]
fn truncated_reply_is_continued() {
    run_test(async {
        let steps = [Step::reply_text("first ha").with_length_stop(), Step::reply_text("lf and the rest")];
        let mut test = TestAgent::new(steps).await;
        assert_eq!(test.get_answer("go").await, "first half and the rest");
        assert_contains_all(
            test.last_request().user_texts().last().unwrap(),
            &["cut off at the output limit"],
        );
    });
}

#[test]
fn continuations_of_a_truncated_reply_are_limited() {
    run_test(async {
        let mut test = TestAgent::new(vec![Step::reply_text("ab").with_length_stop(); 9]).await;
        let result = test.run_turn("go").await;
        assert_eq!(result.answer, "ab".repeat(9));
        assert_turn_fails(result, ErrorCode::Failed, "stopped after 8 continuations");
    });
}

#[test]
fn loop_of_identical_calls_is_reported() {
    run_test(async {
        let steps = ["missing"; 3].map(create_read_step).into_iter().chain([Step::reply_text("stuck")]);
        let mut test = TestAgent::new(steps).await;
        assert_eq!(test.get_answer("go").await, "stuck");
        assert_contains_all(&test.join_warnings(), &["in a loop"]);
        let note_index =
            test.model.requests().iter().position(|request| request.contains("You are in a loop"));
        assert_eq!(note_index, Some(3));
    });
}

#[test]
fn file_change_between_identical_calls_is_not_a_loop() {
    run_test(async {
        let steps = ["a", "b", "c"]
            .into_iter()
            .flat_map(|path| [create_read_step("missing"), create_write_step(path, "x")]);
        let mut test = TestAgent::new(steps.chain([Step::reply_text("done")])).await;
        test.get_answer("go").await;
        assert!(!test.last_request().contains("You are in a loop"));
    });
}

#[test]
fn repeating_a_failing_call_ends_the_turn() {
    run_test(async {
        let mut test = TestAgent::new(["missing"; 15].map(create_read_step)).await;
        assert_turn_fails(test.run_turn("go").await, ErrorCode::Failed, "keeps repeating");
        assert_eq!(test.model.requests().len(), 15);
    });
}

#[test]
fn empty_reply_is_a_model_failure() {
    run_test(async {
        let mut test = TestAgent::new([Step::reply_text("")]).await;
        assert_turn_fails(test.run_turn("go").await, ErrorCode::ModelFailed, "empty reply");
    });
}

#[test]
fn provider_error_is_reported_without_the_api_key() {
    run_test(async {
        let body = r#"{"error":{"message":"test-key is not valid"}}"#;
        let mut test = TestAgent::new([Step::http_response(401, body)]).await;
        let error = test.run_turn("go").await.error.unwrap();
        assert_eq!(error.code, ErrorCode::ModelFailed);
        assert_contains_all(&error.message, &["HTTP 401", "[key] is not valid"]);
        let outcome = TurnOutcome::Failed { error: error.message };
        assert_eq!(test.events().last(), Some(&Event::TurnEnded { outcome }));
    });
}

#[test]
fn interrupt_ends_the_turn_and_the_conversation_continues() {
    run_test(async {
        let mut test = TestAgent::new([Step::stall_stream(), Step::reply_text("Back.")]).await;
        let cancel = test.cancel.clone();
        test.set_listener(move |event| {
            if matches!(event, Event::TextDelta { .. }) {
                cancel.cancel();
            }
        });
        assert_turn_fails(test.run_turn("first").await, ErrorCode::Interrupted, "interrupted");
        assert_eq!(test.events().last(), Some(&Event::TurnEnded { outcome: TurnOutcome::Interrupted }));
        assert_eq!(test.get_answer("second").await, "Back.");
        assert_eq!(test.last_request().user_texts(), ["first", "second"]);
    });
}
