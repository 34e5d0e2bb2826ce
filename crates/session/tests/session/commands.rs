//! Slash commands, and reloading the settings.

use serde_json::json;
use tenon_protocol::{Event, Mode, OutputBlock, Request, Response};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::support::{expect_blocks, expect_turn, run_session_test};

#[test]
fn help_lists_the_built_in_commands() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let blocks = expect_blocks(terminal.submit_text("/help").await);
        let [OutputBlock::Markdown { markdown }] = &blocks[..] else { panic!("{blocks:?}") };
        insta::assert_snapshot!("help", markdown);
    });
}

#[test]
fn every_listing_gets_exactly_one_response() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let commands =
            "/help /model /mcp /plugins /commands /skills /hooks /permissions /context /diff /resume";
        let ids: Vec<_> = commands.split(' ').map(|command| terminal.send_text(command)).collect();
        for &id in &ids {
            assert!(!expect_blocks(terminal.wait_for_response(id).await).is_empty());
        }
        terminal.send_text("/exit");
        terminal.wait_for_event(|event| (*event == Event::Exited).then_some(())).await;
        assert_eq!(terminal.count_responses(), ids.len() + 1);
    });
}

#[test]
fn the_model_picker_opens_only_for_its_sender() {
    let env = TestEnvironment::new();
    let model = env.start_model(Api::Chat, []);
    model.serve_json("/v1/models", json!({ "data": [{ "id": "other" }, { "id": "model" }] }));
    run_session_test(&env, async |mut terminal| {
        let blocks = expect_blocks(terminal.connect_phone().submit_text("/model").await);
        let Some(OutputBlock::Panel { panel }) = blocks.last() else { panic!("{blocks:?}") };
        let labels: Vec<_> = panel.rows.iter().map(|row| row.label.as_str()).collect();
        assert_eq!(labels, ["mock/model", "mock/other", "Another provider…"]);
        assert_eq!(terminal.count_responses(), 0);
    });
}

#[test]
fn undo_reports_to_its_sender_and_clears_every_transcript() {
    let env = TestEnvironment::new();
    let steps =
        [Step::call_tool("write", json!({ "path": "a.txt", "content": "new" })), Step::reply_text("done")];
    let _model = env.start_model(Api::Chat, steps);
    run_session_test(&env, async |mut terminal| {
        terminal.send_and_wait(Request::SetMode { mode: Mode::Edit }).await.unwrap();
        terminal.submit_text("write a").await.unwrap();
        assert!(env.file_exists("a.txt"));

        let result = terminal.connect_phone().submit_text("/undo").await;
        let Ok(Response::Undone { report, prompt }) = result else { panic!("{result:?}") };
        assert_contains_all(&report, &["Restored a.txt"]);
        assert_eq!(prompt, "write a");
        assert!(terminal.read_all_events().contains(&Event::Cleared));
    });
    assert!(!env.file_exists("a.txt"));
}

#[test]
fn resume_replays_a_conversation_that_clear_has_closed() {
    let env = TestEnvironment::new();
    let model =
        env.start_model(Api::Chat, [Step::reply_text("first answer"), Step::reply_text("second answer")]);
    run_session_test(&env, async |mut terminal| {
        terminal.submit_text("first prompt").await.unwrap();
        terminal.submit_text("/clear").await.unwrap();
        let blocks = expect_blocks(terminal.submit_text("/resume").await);
        let [OutputBlock::Panel { panel }] = &blocks[..] else { panic!("{blocks:?}") };
        assert_eq!(panel.rows[0].label, "first prompt");

        terminal.submit_text(&panel.rows[0].actions[0].command).await.unwrap();
        let replayed_prompt = Event::Prompt { text: "first prompt".into() };
        assert!(terminal.connect_phone().read_all_events().contains(&replayed_prompt));
        terminal.submit_text("second prompt").await.unwrap();
    });
    assert!(model.requests()[1].contains("first answer"));
}

#[test]
fn a_command_that_is_added_during_a_session_runs() {
    let env = TestEnvironment::new();
    let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
    run_session_test(&env, async |mut terminal| {
        terminal.submit_text("/greet").await.unwrap_err();
        env.write("~/.config/tenon/commands/greet.md", "Greet $ARGUMENTS warmly.");
        assert_eq!(expect_turn(terminal.submit_text("/greet the team").await).answer, "ok");
    });
    assert!(model.requests()[0].contains("Greet the team warmly."));
}
