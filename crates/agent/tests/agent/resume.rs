//! Finding and resuming saved sessions.

use std::fs;

use serde_json::json;
use tenon_agent::{Agent, find_session};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{ErrorCode, RequestError};
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::support::{
    TestAgent, create_frontend, create_read_step, create_write_step, load_runtime, run_test,
};

#[test]
fn resumed_request_extends_the_previous_one_despite_changed_instructions() {
    run_test(async {
        for api in Api::ALL {
            let steps = [create_read_step("a").with_reasoning("hm")]
                .into_iter()
                .chain(["1", "2", "3"].map(Step::reply_text));
            let mut test =
                TestAgent::with_model(TestEnvironment::new(), api, MockModel::start(api, steps)).await;
            test.get_answer("begin").await;
            test.env.write("AGENTS.md", "A new rule.");
            for prompt in ["go on", "and on"] {
                test = test.resume().await;
                test.get_answer(prompt).await;
            }
            test.model.assert_requests_are_append_only();
            let user_text = test.last_request().user_texts().join("\n");
            for expected in ["A new rule.", "begin", "go on", "and on"] {
                assert_eq!(user_text.matches(expected).count(), 1, "{expected} in {user_text}");
            }
        }
    });
}

#[test]
fn file_read_before_resuming_can_be_overwritten() {
    run_test(async {
        let done = || Step::reply_text("ok");
        let steps = [
            create_read_step("seen"),
            done(),
            create_write_step("seen", "new"),
            create_write_step("unseen", "new"),
            done(),
        ];
        let mut test = TestAgent::new(steps).await;
        ["seen", "unseen"].iter().for_each(|path| test.env.write(path, "old"));
        test.get_answer("read").await;
        let mut test = test.resume().await;
        test.get_answer("write").await;
        assert_eq!([test.env.read("seen"), test.env.read("unseen")], ["new", "old"]);
    });
}

#[test]
fn partial_line_corrupt_line_and_missing_result_are_repaired() {
    run_test(async {
        let steps = ["a", "b"].map(create_read_step).into_iter().chain(["ok"; 3].map(Step::reply_text));
        let model = MockModel::start(Api::Messages, steps);
        let mut test = TestAgent::with_model(TestEnvironment::new(), Api::Messages, model).await;
        test.get_answer("go").await;
        let damage_log = |log: String| {
            log[..log.rfind(r#""type":"result""#).unwrap()].replacen(r#"{"type":"reply""#, "garbage", 1)
        };
        let (mut test, diagnostics) = test.resume_edited(damage_log).await;
        assert_eq!(diagnostics.len(), 1);
        assert_contains_all(&diagnostics[0].to_string(), &[".jsonl:4: this line is corrupt"]);
        test.get_answer("again").await;
        assert_contains_all(&test.model.last_tool_results().concat(), &["may or may not have run"]);

        let (mut test, _) = test.resume_edited(|log| log).await;
        test.get_answer("once more").await;
        assert!(test.last_request().contains("again"));
    });
}

#[test]
fn pending_call_leaves_no_orphan_result_after_compaction() {
    run_test(async {
        let model = MockModel::start(
            Api::Messages,
            [create_read_step("a"), Step::reply_text("ok"), Step::reply_text("ok")],
        );
        let mut test = TestAgent::with_model(TestEnvironment::new(), Api::Messages, model).await;
        test.get_answer("go").await;
        let compaction = json!({ "type": "compaction", "carried": "", "summary": "So far.", "kept": 0 });
        let replace_result =
            |log: String| format!("{}{compaction}\n", &log[..log.find(r#"{"type":"result""#).unwrap()]);
        let (mut test, _) = test.resume_edited(replace_result).await;
        test.get_answer("again").await;
        assert!(test.model.last_tool_results().is_empty() && test.last_request().contains("So far."));
    });
}

#[test]
fn model_is_notified_that_jobs_have_ended_only_if_one_was_started() {
    run_test(async {
        for (background, expected) in [(true, true), (false, false)] {
            let call = Step::call_tool("shell", json!({ "command": "true", "background": background }));
            let mut test = TestAgent::new([call, Step::reply_text("ok"), Step::reply_text("ok")]).await;
            test.get_answer("go").await;
            let mut test = test.resume().await;
            test.get_answer("again").await;
            assert_eq!(test.last_request().contains("Earlier background jobs have ended"), expected);
        }
    });
}

#[test]
fn open_session_cannot_be_resumed() {
    run_test(async {
        let mut test = TestAgent::new([Step::reply_text("ok")]).await;
        test.get_answer("go").await;
        let ((runtime, model), paths) = (load_runtime(&test.env).await, test.env.paths());
        let saved = run_blocking(move || find_session(&paths, None)).await.unwrap();
        let error = Agent::from_saved(saved, runtime, model, create_frontend(), |_| {}).await.err().unwrap();
        assert_contains_all(&error.to_string(), &["open in another Tenon"]);
    });
}

#[test]
fn missing_and_ambiguous_session_ids_are_not_found() {
    let env = TestEnvironment::new();
    let directory = env.paths().data.join("sessions/another-project");
    fs::create_dir_all(&directory).unwrap();
    ["ab12", "ab34"].iter().for_each(|id| fs::write(directory.join(format!("{id}.jsonl")), "").unwrap());
    assert_eq!(find_session(&env.paths(), Some("ab1")).unwrap().id, "ab12");
    for (id_prefix, expected) in [
        (None, "no session yet"),
        (Some("ff"), "no session starts with `ff`"),
        (Some("ab"), "2 sessions start"),
    ] {
        let error = RequestError::from(find_session(&env.paths(), id_prefix).err().unwrap());
        assert!(error.code == ErrorCode::NotFound && error.message.contains(expected), "{error:?}");
    }
}
