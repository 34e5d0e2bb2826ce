//! `write` replaces only content that the model has received.

use serde_json::{Value, json};
use tenon_protocol::{Content, Event};
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};
use tokio_util::sync::CancellationToken;

use crate::support::{TestAgent, create_read_step, create_write_step, run_test};

fn create_page_step(offset: usize, limit: usize) -> Step {
    Step::call_tool("read", json!({ "path": "f", "offset": offset, "limit": limit }))
}

fn create_edit_step(old_string: &str, new_string: &str) -> Step {
    let arguments =
        json!({ "path": "f", "old_string": old_string, "new_string": new_string, "replace_all": true });
    Step::call_tool("edit", arguments)
}

fn format_lines(line_count: usize) -> String {
    (1..=line_count).map(|number| format!("line <{number}>\r\n")).collect()
}

/// Returns the result of the last call that `test` has run.
fn get_last_result(test: &TestAgent) -> String {
    let get_text = |event| match event {
        Event::CallFinished { output, .. } => Some(Content::join_text(&output.content)),
        _ => None,
    };
    test.events().into_iter().rev().find_map(get_text).unwrap()
}

/// Runs `steps` on a file `f` with `contents`, then a `write` to it. Returns the result of the `write`, after checking
/// that the file was replaced only if the result says so.
async fn write_after_steps(settings: Value, contents: impl AsRef<[u8]>, steps: Vec<Step>) -> String {
    let env = TestEnvironment::new();
    env.write("f", contents);
    env.write(".env", "API_TOKEN=planted-9f8e7d6c5b4a3210\n");
    env.merge_settings(settings);
    let steps = steps.into_iter().chain([create_write_step("f", "new"), Step::reply_text("ok")]);
    let mut test = TestAgent::with_model(env, Api::Chat, MockModel::start(Api::Chat, steps)).await;
    test.get_answer("go").await;
    let result = get_last_result(&test);
    let is_replaced = std::fs::read(test.env.resolve_path("f")).unwrap().ends_with(b"new");
    assert_eq!(is_replaced, result.starts_with("Wrote"), "{result}");
    result
}

#[test]
fn write_requires_every_line_and_names_the_missing_ones() {
    run_test(async {
        let cases = [
            (6_000, vec![create_page_step(1, 5)], "first read offset 6, limit 5995."),
            (6_000, vec![create_read_step("f")], "first read offset 2"),
            (
                9,
                vec![create_page_step(3, 2), create_page_step(6, 3)],
                "offset 1, limit 2; offset 5, limit 1; offset 9,",
            ),
            (9, vec![create_page_step(20, 1)], "first read offset 1, limit 9."),
            (9, vec![create_page_step(5, 9), create_page_step(1, 6)], "Wrote"),
            (0, vec![], "Wrote"),
            (
                9,
                vec![create_page_step(1, 5), create_edit_step("<2>", "a\nb")],
                "first read offset 7, limit 4.",
            ),
            (
                9,
                vec![create_page_step(1, 5), create_edit_step("<2>", "a\nb"), create_page_step(7, 4)],
                "Wrote",
            ),
            (
                9,
                vec![create_page_step(1, 1), create_edit_step("line", "row")],
                "first read offset 1, limit 9.",
            ),
            (9, vec![create_read_step("f"), create_edit_step("line", "row")], "Wrote"),
        ];
        for (line_count, steps, expected) in cases {
            assert_contains_all(
                &write_after_steps(json!({}), format_lines(line_count), steps).await,
                &[expected],
            );
        }
    });
}

#[test]
fn write_requires_every_part_of_a_long_line() {
    run_test(async {
        let contents = format!("\u{feff}{}END\n", "é".repeat(20_000));
        let result = write_after_steps(json!({}), &contents, vec![create_read_step("f")]).await;
        assert_contains_all(&result, &["first read offset 1, limit 1, column 35600."]);
        let remainder = Step::call_tool("read", json!({ "path": "f", "column": 35_600 }));
        let result = write_after_steps(json!({}), &contents, vec![create_read_step("f"), remainder]).await;
        assert_contains_all(&result, &["Wrote"]);
    });
}

#[test]
fn write_does_not_delete_content_that_a_result_cannot_show() {
    run_test(async {
        let cases: [(&[u8], &str); 4] = [
            (b"a\ntoken = planted-9f8e7d6c5b4a3210\n", "line 2 of f, which has a redacted"),
            (b"a\nb\npostgres://app:hunter2x9@db/main\n", "line 3 of f, which has a redacted"),
            (b"caf\xe9\n", "line 1 of f"),
            (b"\x7fELF\0\0", "binary"),
        ];
        for (contents, expected) in cases {
            assert_contains_all(
                &write_after_steps(json!({}), contents, vec![create_read_step("f")]).await,
                &[expected],
            );
        }
    });
}

#[test]
fn write_requires_the_middle_of_a_truncated_result() {
    run_test(async {
        // The hook's feedback pushes the result over the size limit.
        let hook = json!({ "match": "read", "command": "seq 4000 >&2; exit 2" });
        let settings = json!({ "hooks": { "afterTool": [hook] } });
        let result = write_after_steps(settings, format_lines(1_800), vec![create_read_step("f")]).await;
        assert_contains_all(&result, &["first read offset 1"]);
        assert!(!result.contains("offset 1,"), "the head was received: {result}");
    });
}

#[test]
fn write_requires_what_changed_during_a_hook() {
    run_test(async {
        let settings =
            json!({ "hooks": { "afterTool": [{ "match": "edit", "command": "echo saved >> f" }] } });
        let steps = vec![create_read_step("f"), create_edit_step("<1>", "x")];
        assert_contains_all(
            &write_after_steps(settings, format_lines(3), steps).await,
            &["read offset 4, limit 1."],
        );
    });
}

#[test]
fn read_in_the_same_reply_counts_only_for_later_replies() {
    run_test(async {
        let calls = [("read", json!({ "path": "f" })), ("write", json!({ "path": "f", "content": "blind" }))];
        let steps = [Step::call_tools(calls), Step::reply_text("ok"), create_write_step("f", "new")];
        let mut test = TestAgent::new(steps.into_iter().chain([Step::reply_text("ok")])).await;
        test.env.write("f", "old");
        test.get_answer("first").await;
        assert_eq!(test.env.read("f"), "old");
        test.get_answer("second").await;
        assert_eq!(test.env.read("f"), "new");
    });
}

/// Returns an agent that has run one turn with `first_step` on a file of nine lines, and has `later_steps` left.
async fn start_agent_after_step(first_step: Step, later_steps: impl IntoIterator<Item = Step>) -> TestAgent {
    let mut test = TestAgent::new([first_step, Step::reply_text("ok")].into_iter().chain(later_steps)).await;
    test.env.write("f", format_lines(9));
    test.get_answer("read").await;
    test
}

fn create_write_turn() -> [Step; 2] {
    [create_write_step("f", "new"), Step::reply_text("ok")]
}

#[test]
fn received_ranges_survive_resume() {
    run_test(async {
        let steps = [&create_write_turn()[..], &[create_page_step(6, 4)], &create_write_turn()].concat();
        let mut test = start_agent_after_step(create_page_step(1, 5), steps).await.resume().await;
        test.get_answer("write").await;
        assert_contains_all(&get_last_result(&test), &["first read offset 6, limit 4."]);
        test.get_answer("read the rest and write").await;
        assert_eq!(test.env.read("f"), "new");
    });
}

#[test]
fn read_record_without_ranges_permits_no_write() {
    run_test(async {
        let test = start_agent_after_step(create_read_step("f"), create_write_turn()).await;
        let (mut test, diagnostics) =
            test.resume_edited(|log| log.replace(r#","pending":[[0,90]]"#, "")).await;
        assert_eq!(diagnostics, []);
        test.get_answer("write").await;
        assert_contains_all(&get_last_result(&test), &["first read offset 1, limit 9."]);
    });
}

#[test]
fn compacted_read_permits_no_write() {
    run_test(async {
        for should_resume in [false, true] {
            let steps = [Step::reply_text("A summary.")].into_iter().chain(create_write_turn());
            let mut test = start_agent_after_step(create_read_step("f"), steps).await;
            test.agent.compact_manually(None, CancellationToken::new()).await.unwrap();
            if should_resume {
                test = test.resume().await;
            }
            test.get_answer("write").await;
            assert_contains_all(&get_last_result(&test), &["first read offset 1, limit 9."]);
        }
    });
}

#[test]
fn undo_restores_the_read_state_of_the_earlier_turns() {
    run_test(async {
        let steps = [create_write_turn(), create_write_turn(), create_write_turn()].concat();
        let mut test = start_agent_after_step(create_read_step("f"), steps).await;
        for prompt in ["write", "write again"] {
            test.get_answer(prompt).await;
            assert_eq!(test.env.read("f"), "new");
            test.agent.undo_last_turn(|_| {}).await.unwrap();
        }
        test.agent.undo_last_turn(|_| {}).await.unwrap();
        test.get_answer("write without the read").await;
        assert_contains_all(&get_last_result(&test), &["not read it"]);
    });
}
