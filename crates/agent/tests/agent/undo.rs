//! Undoing turns, and diffs of the agent's changes.

use std::fs;

use serde_json::json;
use tenon_agent::{Error, Record};
use tenon_protocol::ToolDisplay;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::support::{TestAgent, create_write_step, run_test};

fn create_edit_step(path: &str, old_string: &str, new_string: &str) -> Step {
    Step::call_tool("edit", json!({ "path": path, "old_string": old_string, "new_string": new_string }))
}

#[test]
fn undo_restores_files_and_removes_the_turn_permanently() {
    run_test(async {
        let mut test = TestAgent::new([
            Step::reply_text("Hi."),
            create_edit_step("old.txt", "one", "two"),
            create_edit_step("old.txt", "two", "three"),
            create_write_step("new.txt", "fresh\n"),
            Step::reply_text("Changed."),
            Step::reply_text("Before resuming."),
            Step::reply_text("After resuming."),
        ])
        .await;
        test.env.write("old.txt", "one\n");
        test.get_answer("hello").await;
        test.get_answer("change them").await;

        let mut remaining_turn_count = 0;
        let count_turns = |records: &[Record]| {
            remaining_turn_count = records.iter().filter(|record| record.begins_turn()).count()
        };
        let report = test.agent.undo_last_turn(count_turns).await.unwrap();
        assert_eq!((report.prompt.as_str(), remaining_turn_count), ("change them", 1));
        assert_contains_all(&report.describe(), &["Restored new.txt\nRestored old.txt\n"]);
        assert_eq!((test.env.read("old.txt").as_str(), test.env.file_exists("new.txt")), ("one\n", false));

        test.get_answer("third").await;
        assert_eq!(test.last_request().user_texts(), ["hello", "third"]);
        let mut test = test.resume().await;
        test.get_answer("fourth").await;
        assert_eq!(test.last_request().user_texts(), ["hello", "third", "fourth"]);
    });
}

#[test]
fn undo_skips_a_file_that_the_user_modified_and_tells_the_model() {
    run_test(async {
        let edits = ["a", "b"].map(|path| create_edit_step(path, "old", "new"));
        let mut test = TestAgent::new(edits.into_iter().chain(["ok"; 2].map(Step::reply_text))).await;
        ["a", "b"].iter().for_each(|path| test.env.write(path, "old\n"));
        test.get_answer("edit them").await;
        test.env.write("b", "mine\n");

        let report = test.agent.undo_last_turn(|_| {}).await.unwrap();
        assert_contains_all(
            &report.describe(),
            &["Did not restore b: the file was also modified externally"],
        );
        assert_eq!([test.env.read("a"), test.env.read("b")], ["old\n", "mine\n"]);
        test.get_answer("again").await;
        assert!(test.last_request().contains("its edits remain in: b."));
    });
}

#[test]
fn undo_fails_if_no_turn_remains() {
    run_test(async {
        let mut test = TestAgent::new([Step::reply_text("ok")]).await;
        assert!(matches!(test.agent.undo_last_turn(|_| {}).await, Err(Error::NothingToUndo)));
        test.get_answer("go").await;
        test.agent.undo_last_turn(|_| {}).await.unwrap();
        assert!(matches!(test.agent.undo_last_turn(|_| {}).await, Err(Error::NothingToUndo)));
    });
}

#[test]
fn diff_spans_all_turns() {
    run_test(async {
        let steps = [("one", "two"), ("two", "three")]
            .map(|(old, new)| [create_edit_step("a", old, new), Step::reply_text("ok")]);
        let mut test = TestAgent::new(steps.concat()).await;
        test.env.write("a", "one\n");
        assert_eq!(test.agent.compute_diffs().await.unwrap(), []);
        test.get_answer("first").await;
        test.get_answer("second").await;
        let expected = ToolDisplay::Diff { path: "a".into(), unified: "@@ -1 +1 @@\n-one\n+three\n".into() };
        assert_eq!(test.agent.compute_diffs().await.unwrap(), [expected]);
    });
}

#[test]
fn undo_keeps_a_copy_of_what_was_saved_during_a_hook() {
    run_test(async {
        let env = TestEnvironment::new();
        env.write("a", "old\n");
        let command = "for name in a src/new; do if [ -e $name ]; then echo saved >> $name; fi; done";
        env.merge_settings(json!({ "hooks": { "afterTool": [{ "command": command }] } }));
        let turns = [create_edit_step("a", "old", "new"), create_write_step("src/new", "fresh\n")];
        let steps = turns.into_iter().flat_map(|step| [step, Step::reply_text("ok")]);
        let mut test = TestAgent::with_model(env, Api::Chat, MockModel::start(Api::Chat, steps)).await;
        let mut copies = Vec::new();
        for name in ["a", "src/new"] {
            test.get_answer("change it").await;
            let report = test.agent.undo_last_turn(|_| {}).await.unwrap();
            let directory = report.copies_directory.as_ref().unwrap();
            assert_contains_all(&report.describe(), &[directory.to_str().unwrap()]);
            copies.push(directory.join("project").join(name));
        }
        assert!(test.env.read("a").starts_with("old\n") && !test.env.file_exists("src/new"));
        let copies = Vec::from_iter(copies.iter().map(|path| fs::read_to_string(path).unwrap()));
        assert_eq!(copies, ["new\nsaved\n", "fresh\nsaved\n"]);
    });
}

#[test]
fn undo_leaves_the_file_and_the_turn_if_the_copy_fails() {
    run_test(async {
        let mut test = TestAgent::new([create_write_step("a", "new"), Step::reply_text("ok")]).await;
        test.get_answer("create it").await;
        let attachments_path = test.agent.log_path().with_extension("files");
        fs::write(&attachments_path, "not a directory").unwrap();
        let error = test.agent.undo_last_turn(|_| panic!("the turn must remain")).await.unwrap_err();
        assert_contains_all(
            &error.to_string(),
            &["Did not restore a: a copy of it cannot be saved", "/undo again"],
        );
        assert_eq!(test.env.read("a"), "new");

        fs::remove_file(attachments_path).unwrap();
        let mut test = test.resume().await;
        assert_eq!(test.agent.undo_last_turn(|_| {}).await.unwrap().prompt, "create it");
        assert!(!test.env.file_exists("a"));
    });
}

#[test]
fn missing_backup_does_not_block_undo() {
    run_test(async {
        let mut test = TestAgent::new([create_edit_step("a", "old", "new"), Step::reply_text("ok")]).await;
        test.env.write("a", "old");
        test.get_answer("edit it").await;
        fs::remove_dir_all(test.agent.log_path().with_extension("files")).unwrap();
        let report = test.agent.undo_last_turn(|_| {}).await.unwrap();
        assert_contains_all(&report.describe(), &["Did not restore a: its backup is missing"]);
        assert_eq!(test.env.read("a"), "new");
    });
}
