//! Approvals and questions, with more than one client.

use serde_json::json;
use tenon_protocol::{
    ApprovalDecision, ErrorCode, Event, Question, QuestionAnswer, QuestionId, QuestionInput, Request,
    Response,
};
use tenon_test_support::{Api, Step, TestEnvironment};

use crate::support::{TestClient, expect_error_code, run_session_test};

pub async fn wait_for_approval(client: &mut TestClient) -> QuestionId {
    client
        .wait_for_event(
            |event| if let Event::ApprovalRequested { id, .. } = event { Some(*id) } else { None },
        )
        .await
}

pub async fn wait_for_question(client: &mut TestClient) -> QuestionId {
    client
        .wait_for_event(|event| if let Event::QuestionAsked { id, .. } = event { Some(*id) } else { None })
        .await
}

pub fn approve_once(id: QuestionId) -> Request {
    Request::Approve { id, decision: ApprovalDecision::Once }
}

fn create_local_question() -> Request {
    let input = QuestionInput::Choice { options: vec!["No".into(), "Yes".into()] };
    Request::AskLocalUser { question: Question { title: "Pair?".into(), body: String::new(), input } }
}

#[test]
fn a_late_approval_does_not_approve_a_later_call() {
    let env = TestEnvironment::new();
    let write_file = |path| Step::call_tool("write", json!({ "path": path, "content": "" }));
    let _model =
        env.start_model(Api::Chat, [write_file("first"), write_file("second"), Step::reply_text("done")]);
    run_session_test(&env, async |mut terminal| {
        let (prompt, mut phone) = (terminal.send_text("write both"), terminal.connect_phone());
        let first_id = wait_for_approval(&mut terminal).await;
        assert_eq!(terminal.send_and_wait(approve_once(first_id)).await, Ok(Response::Done));
        let second_id = wait_for_approval(&mut terminal).await;

        assert_eq!(expect_error_code(phone.send_and_wait(approve_once(first_id)).await), ErrorCode::Stale);
        let decision = ApprovalDecision::Deny { reason: String::new() };
        assert_eq!(
            phone.send_and_wait(Request::Approve { id: second_id, decision }).await,
            Ok(Response::Done)
        );
        terminal.wait_for_response(prompt).await.unwrap();
    });
    assert_eq!([env.file_exists("first"), env.file_exists("second")], [true, false]);
}

#[test]
fn a_remote_device_neither_sees_nor_answers_a_local_question() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let (request, mut phone) = (terminal.client.send(create_local_question()), terminal.connect_phone());
        let id = wait_for_question(&mut terminal).await;
        let choose_option = |index| Request::Answer { id, answer: QuestionAnswer::Chosen { index } };

        assert_eq!(expect_error_code(phone.send_and_wait(choose_option(1)).await), ErrorCode::Stale);
        assert!(!phone.read_all_events().iter().any(|event| matches!(event, Event::QuestionAsked { .. })));
        terminal.client.send(choose_option(0));
        let expected = Response::Answer { answer: QuestionAnswer::Chosen { index: 0 } };
        assert_eq!(terminal.wait_for_response(request).await, Ok(expected));
    });
}

#[test]
fn a_remote_device_cannot_send_local_requests() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |terminal| {
        let mut phone = terminal.connect_phone();
        for request in [
            Request::from_text("/remote"),
            create_local_question(),
            Request::Announce { markdown: "hi".into() },
        ] {
            assert_eq!(expect_error_code(phone.send_and_wait(request).await), ErrorCode::Forbidden);
        }
    });
}

#[test]
fn cancelling_a_request_withdraws_its_question() {
    let env = TestEnvironment::new();
    let _model = env.start_model(Api::Chat, []);
    run_session_test(&env, async |mut terminal| {
        let request = terminal.client.send(create_local_question());
        let id = wait_for_question(&mut terminal).await;
        assert_eq!(
            expect_error_code(terminal.send_and_wait(Request::Interrupt { request }).await),
            ErrorCode::Stale
        );
        terminal.client.send(Request::Cancel { request });
        assert_eq!(expect_error_code(terminal.wait_for_response(request).await), ErrorCode::Interrupted);
        assert!(terminal.read_all_events().contains(&Event::QuestionClosed { id }));
    });
}
