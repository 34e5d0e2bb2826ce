//! Tests of the requests that the terminal sends, and of how it shows their responses.

use tenon_client::ClientKind;
use tenon_protocol::{
    ApprovalDecision, ErrorCode, Event, OutputBlock, QuestionId, Request, RequestError, RequestId, Response,
    TurnOutcome, TurnResult,
};
use tenon_tui::{Effect, Size};

use crate::{
    fixtures::{build_server_panel, build_shell_approval},
    screen::{ENTER, ESCAPE, Screen},
};

fn create_screen() -> Screen {
    Screen::new(true, 30, 80)
}

fn is_busy(screen: &mut Screen) -> bool {
    screen.draw_text().contains("to interrupt")
}

#[test]
fn only_the_responses_to_own_requests_are_shown() {
    let mut screen = create_screen();
    let (empty_screen, phone) = (screen.draw_text(), screen.client.connect(ClientKind::Remote));
    let results = [
        Ok(OutputBlock::from_markdown("the output").into()),
        Ok(Response::Undone { report: "the report".into(), prompt: "the prompt".into() }),
        Err(RequestError::new(ErrorCode::Failed, "the error")),
        Ok(build_server_panel().into()),
    ];
    for (result, expected) in
        results.into_iter().zip(["the output", "the report", "the error", "MCP servers"])
    {
        phone.send(Request::from_text("/command"));
        let responder = screen.take_submission("/command");
        assert_eq!(screen.send_response(responder, result.clone()).draw_text(), empty_screen);

        let mut sender_screen = create_screen();
        let responder = sender_screen.submit_text("/command");
        let text = sender_screen.send_response(responder, result).draw_text();
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn each_output_is_shown_under_its_own_command() {
    let mut screen = create_screen();
    let (slow, fast) = (screen.submit_text("/slow"), screen.submit_text("/fast"));
    screen.send_response(fast, Ok(OutputBlock::from_markdown("Fast output").into()));
    let text = screen.send_response(slow, Ok(OutputBlock::from_markdown("Slow output").into())).draw_text();
    assert!(text.contains("❯ /fast\n\n  Fast output\n\n❯ /slow\n\n  Slow output"), "{text}");
}

#[test]
fn interrupt_names_the_greatest_known_request() {
    let mut screen = create_screen();
    assert_eq!(screen.send_keys(ESCAPE).take_requests(), []);

    let phone = screen.client.connect(ClientKind::Remote);
    let earlier_id = phone.send(Request::from_text("earlier"));
    let own = screen.submit_text("own");
    let later_id = phone.send(Request::from_text("later"));
    screen.take_requests();

    screen.publish_event(Event::Busy { request: earlier_id }).send_keys(ESCAPE);
    assert_eq!(screen.take_requests(), [Request::Interrupt { request: own.request_id() }]);
    assert!(screen.draw_text().contains("Stopping"));

    assert!(screen.publish_event(Event::Busy { request: later_id }).draw_text().contains("Working"));
    assert_eq!(screen.send_keys(ESCAPE).take_requests(), [Request::Interrupt { request: later_id }]);
}

#[test]
fn the_terminal_is_busy_until_its_response_and_idle_have_both_arrived() {
    let mut screen = Screen::with_initial_prompt(true, Size { rows: 30, columns: 80 }, Some("hello"));
    let responder = screen.take_submission("hello");
    assert!(is_busy(screen.publish_event(Event::Idle)));
    screen.publish_event(Event::Busy { request: responder.request_id() });
    assert!(is_busy(screen.send_response(responder, Ok(Response::Done))));
    assert!(!is_busy(screen.publish_event(Event::Idle)));

    // A request that the session rejects causes neither `Busy` nor `Idle`.
    let responder = screen.submit_text("/mcp nonsense");
    assert!(is_busy(&mut screen));
    assert!(!is_busy(
        screen.send_response(responder, Err(RequestError::new(ErrorCode::InvalidRequest, "usage")))
    ));
}

#[test]
fn failed_prompts_return_to_the_editor_in_their_original_order() {
    let mut screen = create_screen();
    let [first, command, second, shell, third] =
        ["first", "/compact", "second", "!make", "third"].map(|text| screen.submit_text(text));
    screen.send_keys("draft").take_requests();
    for responder in [second, command, third, shell, first] {
        screen.send_response(responder, Err(RequestError::from_interrupt()));
    }
    let expected = Request::from_text("first\n\nsecond\n\nthird\n\ndraft");
    assert_eq!(screen.send_keys(ENTER).take_requests(), [expected]);
}

#[test]
fn expected_errors_and_turn_results_add_nothing_to_the_screen() {
    let mut screen = create_screen();
    let outcome = TurnOutcome::Failed { error: "the model failed".into() };
    let expected = screen.publish_event(Event::TurnEnded { outcome }).draw_text();
    let error = Some(RequestError::new(ErrorCode::ModelFailed, "the model failed"));
    let responder = screen.submit_text("hello");
    let result = Ok(Response::Turn(TurnResult { error, ..TurnResult::default() }));
    assert_eq!(screen.send_response(responder, result).draw_text(), expected);

    for code in [ErrorCode::Interrupted, ErrorCode::Stale, ErrorCode::SessionClosed] {
        let responder = screen.submit_text("/compact");
        assert_eq!(
            screen.send_response(responder, Err(RequestError::new(code, "hidden"))).draw_text(),
            expected
        );
    }
}

#[test]
fn approvals_with_the_same_call_id_are_distinguished_by_question_id() {
    let mut screen = create_screen();
    screen.publish_event(Event::Busy { request: RequestId(9) });
    for id in [1, 2, 3] {
        screen
            .publish_event(Event::ApprovalRequested { id: QuestionId(id), approval: build_shell_approval() });
    }
    screen.publish_event(Event::QuestionClosed { id: QuestionId(1) });
    screen.wait_until_dialog_accepts_input().send_keys("y");
    screen.wait_until_dialog_accepts_input().send_keys(ESCAPE);
    let approval = Request::Approve { id: QuestionId(2), decision: ApprovalDecision::Once };
    assert_eq!(screen.take_requests(), [approval, Request::Interrupt { request: RequestId(9) }]);
}

#[test]
fn the_host_is_asked_to_save_prompts_except_very_long_ones() {
    let mut screen = create_screen();
    screen.submit_text("short");
    screen.send_keys(&format!("\x1b[200~{}\x1b[201~", "x".repeat(65 << 10))).send_keys(ENTER);
    assert_eq!(screen.ui.take_effects(), [Effect::SaveHistoryEntry("short".into())]);
}
