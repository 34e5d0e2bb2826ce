//! The guarantees of the connection between a session and its clients.

use futures::FutureExt;
use tenon_client::{ClientKind, Retention, SessionClient, create_connection};
use tenon_protocol::{
    ErrorCode, Event, Question, QuestionId, QuestionInput, Request, RequestError, Response, SessionMessage,
    SessionStatus, TurnOutcome, Usage,
};

fn read_messages(client: &mut SessionClient) -> Vec<SessionMessage> {
    std::iter::from_fn(|| client.try_recv()).map(|(_, message)| (*message).clone()).collect()
}

fn read_events(client: &mut SessionClient) -> Vec<Event> {
    let get_event = |message| if let SessionMessage::Event { event } = message { Some(event) } else { None };
    read_messages(client).into_iter().filter_map(get_event).collect()
}

fn create_delta(text: &str) -> Event {
    Event::TextDelta { text: text.into() }
}

fn create_reply(text: &str) -> Event {
    Event::Reply { text: text.into(), usage: Usage::default() }
}

fn create_question(id: u64) -> Event {
    let input = QuestionInput::Text { secret: false };
    Event::QuestionAsked {
        id: QuestionId(id),
        question: Question { title: "?".into(), body: String::new(), input },
    }
}

#[test]
fn a_response_reaches_only_its_sender_after_the_events_before_it() {
    let (mut terminal, publisher, mut requests) = create_connection(Retention::UntilSuperseded);
    let mut phone = terminal.connect(ClientKind::Remote);
    let request = phone.send(Request::Undo);
    publisher.publish_event(Event::Idle);
    requests.try_recv().unwrap().responder.send_response(Ok(Response::Done));

    let event = SessionMessage::Event { event: Event::Idle };
    let response = SessionMessage::Response { request, result: Ok(Response::Done) };
    assert_eq!(read_messages(&mut phone), [event.clone(), response]);
    assert_eq!(read_messages(&mut terminal), [event]);
}

#[test]
fn a_request_that_is_never_handled_fails_as_session_closed() {
    let (mut client, _publisher, requests) = create_connection(Retention::UntilSuperseded);
    let queued_request = client.send(Request::Undo);
    drop(requests);
    let late_request = client.send(Request::Undo);
    let expected = [queued_request, late_request]
        .map(|request| SessionMessage::Response { request, result: Err(RequestError::session_closed()) });
    assert_eq!(read_messages(&mut client), expected);
}

#[test]
fn request_ids_increase_across_clients() {
    let (terminal, _publisher, _requests) = create_connection(Retention::UntilSuperseded);
    let phone = terminal.connect(ClientKind::Remote);
    let ids = [terminal.send(Request::Undo), phone.send(Request::Undo), terminal.send(Request::Undo)];
    assert!(ids[0] < ids[1] && ids[1] < ids[2], "{ids:?}");
}

#[test]
fn a_local_event_does_not_reach_a_remote_device() {
    let (mut terminal, publisher, _requests) = create_connection(Retention::UntilSuperseded);
    publisher.publish_locally(create_question(1));
    assert_eq!(read_events(&mut terminal.connect(ClientKind::Remote)), []);
    assert_eq!(read_events(&mut terminal), [create_question(1)]);
}

#[test]
fn a_late_client_skips_superseded_events() {
    let (mut client, publisher, _requests) = create_connection(Retention::UntilSuperseded);
    let closed = Event::QuestionClosed { id: QuestionId(1) };
    let interrupted = Event::TurnEnded { outcome: TurnOutcome::Interrupted };
    let events = [
        create_delta("a"),
        create_reply("ab"),
        create_question(1),
        closed.clone(),
        create_delta("partial"),
        interrupted.clone(),
        create_reply("next"),
    ];
    events.into_iter().for_each(|event| publisher.publish_event(event));
    let expected = [create_reply("ab"), closed, create_delta("partial"), interrupted, create_reply("next")];
    assert_eq!(read_events(&mut client), expected);
}

#[test]
fn clearing_keeps_the_status_open_questions_and_unread_responses() {
    let (mut client, publisher, mut requests) = create_connection(Retention::UntilSuperseded);
    let status = Event::Status { status: SessionStatus::default() };
    let request = client.send(Request::ShowHelp);
    requests.try_recv().unwrap().responder.send_response(Ok(Response::Done));
    [status.clone(), create_reply("old"), create_question(1), Event::Cleared]
        .into_iter()
        .for_each(|event| publisher.publish_event(event));
    assert_eq!(read_events(&mut client.clone()), [status, create_question(1), Event::Cleared]);
    assert_eq!(client.wait_for_response(request).now_or_never(), Some(Ok(Response::Done)));
}

#[test]
fn a_single_client_receives_every_event_and_the_log_keeps_none() {
    let (mut client, publisher, _requests) = create_connection(Retention::UntilRead);
    let events = [create_delta("a"), create_delta("b"), create_reply("ab")];
    events.iter().for_each(|event| publisher.publish_event(event.clone()));
    assert_eq!(read_events(&mut client), events);
    assert_eq!(read_events(&mut client.clone_after(0)), []);
}

#[test]
fn the_stream_ends_after_the_remaining_messages() {
    let (mut client, publisher, _requests) = create_connection(Retention::UntilSuperseded);
    assert!(client.recv().now_or_never().is_none());
    let request = client.send(Request::Undo);
    publisher.publish_event(Event::Exited);
    drop(publisher);
    assert!(matches!(client.recv().now_or_never(), Some(Some(_))));
    assert!(matches!(client.recv().now_or_never(), Some(None)));
    let result = client.wait_for_response(request).now_or_never().unwrap();
    assert_eq!(result.unwrap_err().code, ErrorCode::SessionClosed);
}

#[test]
fn only_the_first_client_keeps_the_session_running() {
    let (terminal, _publisher, mut requests) = create_connection(Retention::UntilSuperseded);
    let _phone = terminal.connect(ClientKind::Remote);
    assert!(requests.recv().now_or_never().is_none());
    drop(terminal);
    assert!(matches!(requests.recv().now_or_never(), Some(None)));
}
