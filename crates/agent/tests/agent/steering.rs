//! Messages that the user sends during a turn.

use serde_json::json;
use tenon_protocol::Event;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::support::{TestAgent, create_prompt, create_read_step, run_test};

/// Queues `text` as a steering message at the model's first reply.
fn steer_at_first_reply(test: &TestAgent, text: &str) {
    let (steering, mut prompt) = (test.agent.steering(), Some(create_prompt(text)));
    test.set_listener(move |event| {
        if let Some(prompt) = prompt.take_if(|_| matches!(event, Event::Reply { .. })) {
            steering.push(prompt);
        }
    });
}

#[test]
fn steering_message_is_sent_with_the_next_request_and_undone_with_its_turn() {
    run_test(async {
        let mut test = TestAgent::new([create_read_step("a"), Step::reply_text("Steered.")]).await;
        steer_at_first_reply(&test, "use tabs");
        assert_eq!(test.get_answer("go").await, "Steered.");
        assert_eq!(test.last_request().user_texts(), ["go", "use tabs"]);
        assert_eq!(test.agent.undo_last_turn(|_| {}).await.unwrap().prompt, "go");
    });
}

#[test]
fn steering_message_during_the_final_reply_extends_the_turn() {
    run_test(async {
        let mut test = TestAgent::new(["Finished.", "Also that."].map(Step::reply_text)).await;
        steer_at_first_reply(&test, "one more thing");
        assert_eq!(test.get_answer("go").await, "Also that.");
        assert_eq!(test.last_request().user_texts(), ["go", "one more thing"]);
    });
}

#[test]
fn steering_message_blocked_by_a_hook_does_not_end_the_turn() {
    run_test(async {
        let env = TestEnvironment::new();
        let guard = "if grep -q hunter2; then echo no passwords >&2; exit 2; fi";
        env.merge_settings(json!({ "hooks": { "beforePrompt": [{ "command": guard }] } }));
        let model = MockModel::start(Api::Chat, [create_read_step("a"), Step::reply_text("Finished.")]);
        let mut test = TestAgent::with_model(env, Api::Chat, model).await;
        steer_at_first_reply(&test, "it is hunter2");
        assert_eq!(test.get_answer("go").await, "Finished.");
        assert_contains_all(&test.join_warnings(), &["no passwords"]);
        assert!(!test.last_request().contains("hunter2"));
    });
}
