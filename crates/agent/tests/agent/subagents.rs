//! Subagents: their context, tools, events, usage and file changes.

use serde_json::json;
use tenon_protocol::Event;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::support::{TestAgent, create_write_step, run_test};

#[test]
fn subagents_have_separate_contexts_and_share_usage_and_undo() {
    run_test(async {
        let model = MockModel::start_with_handler(Api::Chat, |request| {
            let create_task = |prompt: &str| ("task", json!({ "prompt": prompt }));
            match (request.user_texts()[0].as_str(), request.tool_results().as_slice()) {
                ("main prompt", []) => Step::call_tools([create_task("left"), create_task("right")]),
                ("main prompt", _) => Step::reply_text("both done"),
                (name, []) => create_write_step(name, "x"),
                (_, [_]) => Step::call_tools([create_task("nested")]),
                (name, results) => Step::reply_text(&format!("{name}: {}", results[1])),
            }
        });
        let mut test = TestAgent::with_model(TestEnvironment::new(), Api::Chat, model).await;
        assert_eq!(test.get_answer("main prompt").await, "both done");
        let reports =
            ["left", "right"].map(|name| format!("{name}: `task` is not available to this subagent."));
        assert_eq!(test.model.last_tool_results(), reports);

        let requests = test.model.requests();
        assert_eq!(requests.iter().filter(|request| request.contains("main prompt")).count(), 2);
        let expected_input_tokens: usize = requests.iter().map(|request| request.body.len() / 4).sum();
        assert_eq!(test.agent.usage().input_tokens, expected_input_tokens as u64);

        let count_events = |matches: fn(&Event) -> bool| test.events().into_iter().filter(matches).count();
        assert_eq!(count_events(|event| matches!(event, Event::CallStarted { parent: Some(_), .. })), 4);
        assert_eq!(count_events(|event| matches!(event, Event::Reply { .. })), 2);
        assert_eq!(count_events(|event| matches!(event, Event::TurnEnded { .. })), 1);

        assert!(test.env.file_exists("left") && test.env.file_exists("right"));
        test.agent.undo_last_turn(|_| {}).await.unwrap();
        assert!(!test.env.file_exists("left") && !test.env.file_exists("right"));
    });
}

#[test]
fn defined_subagent_gets_its_instructions_and_only_its_tools() {
    run_test(async {
        let env = TestEnvironment::new();
        let definition = "---\nname: scout\ndescription: Looks around\ntools: Read, Grep\n---\nOnly look.";
        env.write("~/.config/tenon/agents/scout.md", definition);
        let steps = [
            Step::call_tool("task", json!({ "prompt": "look", "agent": "scout" })),
            create_write_step("created", "x"),
            Step::reply_text("seen"),
            Step::call_tool("task", json!({ "prompt": "look", "agent": "unknown" })),
            Step::reply_text("done"),
        ];
        let mut test = TestAgent::with_model(env, Api::Chat, MockModel::start(Api::Chat, steps)).await;
        test.get_answer("go").await;
        let [main, scout, ..] = &test.model.requests()[..] else { panic!("too few requests") };
        assert!(main.system_prompt().contains("- scout: Looks around") && !main.contains("Only look."));
        assert_contains_all(&scout.system_prompt(), &["Only look."]);
        assert_eq!(scout.tool_names(), ["read", "grep"]);
        assert!(!test.env.file_exists("created"));
        assert_contains_all(
            &test.model.last_tool_results()[1],
            &["no agent `unknown`", "The agents are: scout."],
        );
    });
}

#[test]
fn subagent_failure_is_a_tool_result() {
    run_test(async {
        let steps = [
            Step::call_tool("task", json!({ "prompt": "look" })),
            Step::http_response(402, r#"{"error":{"message":"No credit"}}"#),
            Step::reply_text("done"),
        ];
        let mut test = TestAgent::new(steps).await;
        assert_eq!(test.get_answer("go").await, "done");
        assert_contains_all(&test.model.last_tool_results()[0], &["The subagent failed", "No credit"]);
    });
}
