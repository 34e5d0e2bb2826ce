//! Prompts, steering and interrupts.

use serde_json::json;
use tenon_protocol::{Content, ErrorCode, Event, Request, Response, SessionMessage, TurnOutcome};
use tenon_session::SessionOptions;
use tenon_test_support::{Api, Step, TestEnvironment, rerun_with_cleared_env};

use crate::support::{expect_error_code, expect_turn, run_session_test, run_with_options};

#[test]
fn a_prompt_responds_with_its_turn_after_the_turn_has_ended() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, [Step::reply_text("hello")]);
    run_session_test(&env, async |mut terminal| {
        let turn = expect_turn(terminal.submit_text("hi").await);
        assert_eq!((turn.answer.as_str(), turn.error), ("hello", None));
        let ended = SessionMessage::Event { event: Event::TurnEnded { outcome: TurnOutcome::Done } };
        assert!(terminal.messages.iter().any(|message| **message == ended));
    });
}

#[test]
fn an_interrupt_stops_the_turn_that_it_names() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
    run_session_test(&env, async |mut terminal| {
        let (prompt, mut phone) = (terminal.send_text("hi"), terminal.connect_phone());
        let busy_request = phone
            .wait_for_event(|event| if let Event::Busy { request } = event { Some(*request) } else { None })
            .await;
        phone.wait_for_delta().await;
        assert_eq!(
            phone.send_and_wait(Request::Interrupt { request: busy_request }).await,
            Ok(Response::Done)
        );
        assert_eq!(
            expect_turn(terminal.wait_for_response(prompt).await).error.unwrap().code,
            ErrorCode::Interrupted
        );
    });
}

#[test]
fn a_late_interrupt_does_not_stop_a_later_turn() {
    let env = TestEnvironment::new();
    let steps = [
        Step::reply_text("first"),
        Step::call_tool("write", json!({ "path": "a", "content": "" })),
        Step::reply_text("second"),
    ];
    let _model = env.start_model(Api::Chat, steps);
    run_session_test(&env, async |mut terminal| {
        let first_prompt = terminal.send_text("one");
        terminal.wait_for_response(first_prompt).await.unwrap();
        let second_prompt = terminal.send_text("two");
        let id = crate::questions::wait_for_approval(&mut terminal).await;

        let late_interrupt = terminal.send_and_wait(Request::Interrupt { request: first_prompt }).await;
        assert_eq!(expect_error_code(late_interrupt), ErrorCode::Stale);
        terminal.client.send(crate::questions::approve_once(id));
        let turn = expect_turn(terminal.wait_for_response(second_prompt).await);
        assert_eq!((turn.answer.as_str(), turn.error), ("second", None));
    });
}

#[test]
fn an_interrupt_reaches_a_prompt_that_has_not_started() {
    let env = TestEnvironment::new();
    let model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let prompt = terminal.send_text("hi");
        terminal.client.send(Request::Interrupt { request: prompt });
        assert_eq!(expect_error_code(terminal.wait_for_response(prompt).await), ErrorCode::Interrupted);
    });
    assert_eq!(model.requests().len(), 0);
}

#[test]
fn a_prompt_during_a_turn_steers_it() {
    let env = TestEnvironment::new();
    let steps = [Step::call_tool("write", json!({ "path": "a", "content": "" })), Step::reply_text("done")];
    let model = env.start_model(Api::Chat, steps);
    run_session_test(&env, async |mut terminal| {
        let (prompt, mut phone) = (terminal.send_text("write a"), terminal.connect_phone());
        let id = crate::questions::wait_for_approval(&mut phone).await;
        let steering_prompt = phone.send_text("and be brief");
        phone.wait_for_event(|event| matches!(event, Event::Queued { .. }).then_some(())).await;
        phone.client.send(crate::questions::approve_once(id));
        assert_eq!(phone.wait_for_response(steering_prompt).await, Ok(Response::Done));
        assert_eq!(expect_turn(terminal.wait_for_response(prompt).await).answer, "done");
    });
    assert!(model.requests()[1].contains("and be brief"));
}

#[test]
fn a_steering_prompt_that_the_model_never_got_fails_for_its_sender() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
    run_session_test(&env, async |terminal| {
        let (prompt, mut phone) = (terminal.send_text("hi"), terminal.connect_phone());
        phone.wait_for_delta().await;
        let steering_prompt = phone.send_text("too late");
        phone.wait_for_event(|event| matches!(event, Event::Queued { .. }).then_some(())).await;
        terminal.client.send(Request::Interrupt { request: prompt });
        assert_eq!(expect_error_code(phone.wait_for_response(steering_prompt).await), ErrorCode::Interrupted);
    });
}

#[test]
fn closing_answers_every_request_before_the_stream_ends() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
    run_session_test(&env, async |mut terminal| {
        terminal.send_text("hi");
        terminal.wait_for_delta().await;
        let [undo, close, late] = ["/undo", "/exit", "/help"].map(|text| terminal.send_text(text));
        terminal.wait_for_event(|event| (*event == Event::Exited).then_some(())).await;
        assert_eq!(terminal.count_responses(), 4);
        assert_eq!(expect_error_code(terminal.wait_for_response(undo).await), ErrorCode::Interrupted);
        assert_eq!(terminal.wait_for_response(close).await, Ok(Response::Done));
        assert_eq!(expect_error_code(terminal.wait_for_response(late).await), ErrorCode::SessionClosed);
    });
}

#[test]
fn a_non_interactive_session_refuses_a_call_that_needs_approval() {
    let env = TestEnvironment::new();
    let steps = [Step::call_tool("write", json!({ "path": "a", "content": "" })), Step::reply_text("done")];
    let _model = env.start_model(Api::Chat, steps);
    run_with_options(&env, SessionOptions::default(), async |mut client| {
        assert_eq!(expect_turn(client.submit_text("write a").await).answer, "done");
        let events = client.read_all_events();
        assert!(events.iter().any(|event| matches!(event, Event::CallRefused { .. })), "{events:#?}");
        assert!(!events.iter().any(|event| matches!(event, Event::ApprovalRequested { .. })), "{events:#?}");
    });
    assert!(!env.file_exists("a"));
}

#[test]
fn a_user_command_runs_without_approval_and_reaches_the_model() {
    if rerun_with_cleared_env() {
        return;
    }
    let env = TestEnvironment::new();
    let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
    run_session_test(&env, async |mut terminal| {
        assert_eq!(terminal.submit_text("!touch made; echo $((6 * 7))").await, Ok(Response::Done));
        terminal.submit_text("what happened?").await.unwrap();
    });
    assert!(env.file_exists("made"));
    assert!(model.requests()[0].contains("42"));
}

#[test]
fn advice_for_the_model_is_not_part_of_the_text_for_the_user() {
    let env = TestEnvironment::new();
    env.write("a.txt", "old");
    env.merge_settings(json!({ "mode": "edit" }));
    let steps =
        [Step::call_tool("write", json!({ "path": "a.txt", "content": "new" })), Step::reply_text("done")];
    let model = env.start_model(Api::Chat, steps);
    run_session_test(&env, async |mut terminal| {
        terminal.send_text("write a");
        let output = terminal
            .wait_for_event(|event| {
                if let Event::CallFinished { output, .. } = event { Some(output.clone()) } else { None }
            })
            .await;
        terminal.wait_for_event(|event| (*event == Event::Idle).then_some(())).await;
        let (user_text, model_text) =
            (Content::join_text(&output.user_content()), model.last_tool_results().remove(0));
        let advice =
            model_text.strip_prefix(&user_text).unwrap_or_else(|| panic!("{user_text} / {model_text}"));
        assert!(
            user_text.contains("a.txt") && advice.to_lowercase().contains("read"),
            "{user_text} / {advice}"
        );
    });
}
