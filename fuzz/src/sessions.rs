//! Fuzzes session logs: reading, appending and replaying them into a conversation.

use std::fs;

use tenon_model::Message;

use crate::{
    history::History,
    log::{LogContents, Record, SessionLog},
};

/// Asserts what every provider requires: each tool call has exactly one result before any other message.
fn assert_calls_are_answered(messages: &[Message]) {
    let mut pending_ids = Vec::new();
    for message in messages {
        if let Message::Tool { call_id, .. } = message {
            pending_ids.remove(pending_ids.iter().position(|id| id == call_id).expect("a result has a call"));
            continue;
        }
        assert!(pending_ids.is_empty(), "{pending_ids:?} got no result");
        if let Message::Assistant(reply) = message {
            pending_ids.extend(reply.calls().map(|call| call.id.clone()));
        }
    }
    assert!(pending_ids.is_empty(), "{pending_ids:?} got no result");
}

pub fn check_input(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let Ok((log, LogContents { mut records, diagnostics, .. })) =
        SessionLog::open_existing(file.path().into())
    else {
        return assert_eq!(fs::read(&file).unwrap(), bytes, "a rejected log was modified");
    };
    let mut history = History::from_records("key", records.clone());
    history.fail_pending_calls();
    assert_calls_are_answered(history.conversation.messages());
    assert!(
        history
            .last_prompt_index
            .is_none_or(|index| matches!(history.conversation.messages()[index], Message::User { .. }))
    );

    let appended = [records.clone(), vec![Record::Note { topic: None, text: "appended".into() }]].concat();
    appended.iter().for_each(|record| log.append(record).unwrap());
    log.flush_blocking().unwrap();
    records.extend(appended);
    let reloaded = LogContents::read(file.path()).unwrap();
    assert_eq!(
        (reloaded.records, reloaded.diagnostics),
        (records, diagnostics),
        "appending changed the existing records"
    );
}
