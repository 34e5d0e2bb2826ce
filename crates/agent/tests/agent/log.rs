//! When records reach the disk, and what happens if they cannot.

use std::{fs, sync::mpsc};

use serde_json::json;
use tenon_protocol::{ErrorCode, Event};
use tenon_test_support::Step;

use crate::support::{TestAgent, assert_turn_fails, read_record_types, run_test};

#[test]
fn earlier_records_are_on_disk_when_a_call_starts_and_when_the_turn_ends() {
    run_test(async {
        let calls = ["a", "b"].map(|path| ("write", json!({ "path": path, "content": "x" })));
        let mut test = TestAgent::new([Step::call_tools(calls), Step::reply_text("done")]).await;
        let ((sender, receiver), log_path) = (mpsc::channel(), test.agent.log_path());
        test.set_listener(move |event| {
            if matches!(event, Event::CallStarted { .. } | Event::TurnEnded { .. }) {
                sender.send(read_record_types(&log_path)).unwrap();
            }
        });
        test.get_answer("go").await;
        assert_eq!(
            Vec::from_iter(receiver.try_iter()),
            [
                "session prefix prompt reply",
                "session prefix prompt reply change result seen",
                "session prefix prompt reply change result seen change result seen reply",
            ]
        );
    });
}

#[test]
fn results_are_on_disk_after_an_interrupt() {
    run_test(async {
        let mut test = TestAgent::new([Step::call_tool("read", json!({ "path": "missing" }))]).await;
        let cancel = test.cancel.clone();
        test.set_listener(move |event| {
            if matches!(event, Event::CallFinished { .. }) {
                cancel.cancel();
            }
        });
        assert_turn_fails(test.run_turn("go").await, ErrorCode::Interrupted, "interrupted");
        assert_eq!(read_record_types(&test.agent.log_path()), "session prefix prompt reply result");
    });
}

#[test]
fn note_is_on_disk_when_it_has_been_appended() {
    run_test(async {
        let mut test = TestAgent::new([]).await;
        assert!(!test.agent.log_path().exists());
        test.agent.append_note("The user ran `ls`.".into()).await.unwrap();
        assert_eq!(read_record_types(&test.agent.log_path()), "session note");
    });
}

#[test]
fn unwritable_log_stops_the_turn_before_any_request_and_is_written_later() {
    run_test(async {
        let mut test = TestAgent::new([Step::reply_text("ok")]).await;
        let log_path = test.agent.log_path();
        fs::create_dir_all(&log_path).unwrap();
        assert_turn_fails(test.run_turn("first").await, ErrorCode::FileError, "cannot be written");
        assert_eq!(test.model.requests().len(), 0);

        fs::remove_dir(&log_path).unwrap();
        test.get_answer("second").await;
        assert_eq!(test.last_request().user_texts(), ["first", "second"]);
        assert_eq!(read_record_types(&log_path), "session prefix prompt prompt reply");
    });
}
