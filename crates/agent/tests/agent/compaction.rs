//! Compaction of conversations that fill the context window.

use serde_json::json;
use tenon_agent::Error;
use tenon_protocol::{ErrorCode, Event};
use tenon_test_support::{Api, MockModel, Request, Step, TestEnvironment, assert_contains_all};

use crate::support::{TestAgent, assert_turn_fails, create_read_step, run_test};

const SUMMARY: &str = "The work so far, in brief.";

fn is_summary_request(request: &Request) -> bool {
    request.tool_names().is_empty()
}

/// Creates a project with the large file `data`. `context_window` is the provider's setting, if any.
fn create_environment(context_window: Option<usize>) -> TestEnvironment {
    let env = TestEnvironment::new();
    env.write("data", "a line of text to fill the window\n".repeat(5_000));
    if let Some(context_window) = context_window {
        env.merge_settings(json!({ "providers": { "mock": { "contextWindow": context_window } } }));
    }
    env
}

/// Starts a mock that replies with `initial_steps`, then makes `read_count` calls to `read`. It rejects any
/// request larger than `max_tokens`.
fn start_reading_model(
    api: Api,
    max_tokens: usize,
    initial_steps: Vec<Step>,
    read_count: usize,
) -> MockModel {
    let read =
        |offset: usize| Step::call_tool("read", json!({ "path": "data", "offset": offset + 1, "limit": 40 }));
    let mut steps = initial_steps.into_iter().chain((0..read_count).map(read));
    MockModel::start_with_handler(api, move |request| match request {
        _ if request.body.len() / 4 > max_tokens => Step::context_overflow(),
        _ if is_summary_request(request) => Step::reply_text(SUMMARY),
        _ => steps.next().unwrap_or_else(|| Step::reply_text("finished")),
    })
}

fn count_compactions(test: &TestAgent) -> usize {
    test.events().iter().filter(|event| matches!(event, Event::Compacted { .. })).count()
}

#[test]
fn prompts_todos_and_jobs_survive_repeated_compaction() {
    run_test(async {
        for api in Api::ALL {
            let env = create_environment(Some(8_000));
            env.write("AGENTS.md", "Always use tabs.");
            env.merge_settings(json!({ "hooks": { "beforeCompact": [{ "command": "echo >> compacted" }] } }));
            let initial_steps = vec![
                Step::reply_text("noted"),
                Step::call_tool(
                    "todos",
                    json!({ "items": [{ "text": "port the parser", "status": "active" }] }),
                ),
                Step::call_tool("shell", json!({ "command": "sleep 998", "background": true })),
            ];
            let mut test =
                TestAgent::with_model(env, api, start_reading_model(api, 8_000, initial_steps, 40)).await;
            test.get_answer("never touch the lexer").await;
            test = test.resume().await;
            assert_eq!(test.get_answer("now read it all").await, "finished");

            let requests = test.model.requests();
            let summary_count = requests.iter().filter(|request| is_summary_request(request)).count();
            assert!(summary_count >= 3, "{api:?}: {summary_count}");
            assert_eq!(test.env.read("compacted").len(), summary_count, "{api:?}");
            assert!(requests.iter().all(|request| request.body.len() / 4 <= 8_000), "{api:?} overflowed");
            let preserved_texts =
                ["never touch the lexer", "now read it all", "port the parser", "1: sleep 998", SUMMARY];
            assert_contains_all(&test.last_request().user_texts().concat(), &preserved_texts);
            assert_contains_all(&test.last_request().system_prompt(), &["Always use tabs.", "Mode: full"]);

            test = test.resume().await;
            test.get_answer("thanks").await;
            assert_contains_all(&test.last_request().user_texts().concat(), &preserved_texts);
        }
    });
}

#[test]
fn context_overflow_triggers_compaction_and_the_turn_continues() {
    run_test(async {
        let model = start_reading_model(Api::Messages, 6_000, Vec::new(), 25);
        let mut test = TestAgent::with_model(create_environment(None), Api::Messages, model).await;
        assert_eq!(test.get_answer("read it all").await, "finished");
        assert!(count_compactions(&test) > 0 && test.last_request().contains(SUMMARY));
    });
}

#[test]
fn oversized_prompt_fails_and_the_session_remains_usable() {
    run_test(async {
        let model = start_reading_model(Api::Chat, 6_000, Vec::new(), 1);
        let mut test = TestAgent::with_model(create_environment(None), Api::Chat, model).await;
        assert_turn_fails(
            test.run_turn(&"word ".repeat(50_000)).await,
            ErrorCode::ModelFailed,
            "context window",
        );
        assert_eq!(test.resume().await.get_answer("never mind").await, "finished");
    });
}

#[test]
fn previous_summary_new_prompt_and_unseen_results_are_not_truncated() {
    run_test(async {
        let summary = String::from_iter((0..60).map(|number| format!("Fact number {number} was learned. ")));
        let (mut reply_count, summary_step) = (0, Step::reply_text(&summary));
        let model = MockModel::start_with_handler(Api::Chat, move |request| {
            if is_summary_request(request) {
                return summary_step.clone();
            }
            reply_count += 1;
            let read = |index: usize| ("read", json!({ "path": "data", "offset": reply_count * 10 + index }));
            if reply_count > 8 { Step::reply_text("finished") } else { Step::call_tools((0..7).map(read)) }
        });
        let mut test = TestAgent::with_model(create_environment(Some(32_000)), Api::Chat, model).await;
        test.get_answer("read").await;
        let (summaries, steps): (Vec<_>, Vec<_>) =
            test.model.requests().into_iter().partition(is_summary_request);
        assert!(
            summaries.len() >= 2 && summaries[1..].iter().all(|request| request.contains(summary.trim()))
        );
        for (reply_index, request) in steps.iter().enumerate().skip(1) {
            assert!(
                request.tool_results().last().unwrap().starts_with(&format!("{}\t", reply_index * 10 + 6))
            );
        }

        let long_prompt = String::from_iter(
            (0..1_700).map(|number| format!("line {number} of what the user pasted in here\n")),
        );
        let mut test = test.resume().await;
        test.get_answer(&long_prompt).await;
        assert!(count_compactions(&test) > 0 && test.last_request().contains(long_prompt.trim()));
    });
}

#[test]
fn overflow_updates_the_context_window_and_empty_summary_is_not_fatal() {
    run_test(async {
        let overflow = r#"{"error":{"message":"This model's maximum context length is 8192 tokens."}}"#;
        let model = MockModel::start_with_handler(Api::Chat, move |request| {
            match request.tool_results().as_slice() {
                _ if request.body.len() / 4 > 8_192 => Step::http_response(400, overflow),
                _ if is_summary_request(request) => Step::reply_text(""),
                [] => create_read_step("data"),
                _ => Step::reply_text("seen"),
            }
        });
        let mut test = TestAgent::with_model(create_environment(None), Api::Chat, model).await;
        assert_eq!(test.get_answer("read").await, "seen");
        assert_contains_all(&test.join_warnings(), &["at most 8192 tokens", "`contextWindow`", "no summary"]);
    });
}

#[test]
fn manual_compaction_needs_a_conversation_and_passes_the_focus() {
    run_test(async {
        let mut test = TestAgent::new(["ok", SUMMARY, "ok"].map(Step::reply_text)).await;
        let result = test.agent.compact_manually(None, test.cancel.clone()).await;
        assert!(matches!(result, Err(Error::NothingToCompact)));

        test.get_answer("go").await;
        test.agent.compact_manually(Some("the parser"), test.cancel.clone()).await.unwrap();
        assert!(test.last_request().contains("focus on: the parser"));
        let mut test = test.resume().await;
        test.get_answer("next").await;
        assert!(test.last_request().contains(SUMMARY));
    });
}
