//! One ACP session: forwards the editor's requests, and answers each from the session's response to it.

use std::{
    collections::{HashMap, VecDeque},
    iter, mem,
    path::PathBuf,
};

use agent_client_protocol::{
    Error,
    v1::{Responder, schema::*},
};
use futures::future::LocalBoxFuture;
use tenon_client::SessionClient;
use tenon_protocol::{
    ErrorCode, Event, Mode, Request, RequestError, RequestId, RequestResult, Response, SessionMessage,
    SessionStatus, TurnResult,
};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    prompt,
    questions::QuestionManager,
    rpc::{EditorConnection, create_invalid_params_error, to_rpc_error},
    transcript::Transcript,
};

/// The responder of the `session/new` or `session/load` request that opened the session.
pub enum OpenResponder {
    New(Responder<NewSessionResponse>),
    Load(Responder<LoadSessionResponse>),
}

/// A request or notification from the editor for an open session.
pub enum EditorCommand {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    SetMode(SessionModeId, Responder<SetSessionModeResponse>),
    Cancel,
    Close(Option<Responder<CloseSessionResponse>>),
}

impl OpenResponder {
    pub fn respond_with_error(self, error: Error) {
        let _ = match self {
            OpenResponder::New(responder) => responder.respond_with_error(error),
            OpenResponder::Load(responder) => responder.respond_with_error(error),
        };
    }
}

impl EditorCommand {
    pub fn respond_with_error(self, error: Error) {
        let _ = match self {
            EditorCommand::Prompt(_, responder) => responder.respond_with_error(error),
            EditorCommand::SetMode(_, responder) => responder.respond_with_error(error),
            EditorCommand::Close(Some(responder)) => responder.respond_with_error(error),
            EditorCommand::Close(None) | EditorCommand::Cancel => Ok(()),
        };
    }
}

/// A prompt that has been submitted and not yet answered.
struct Turn {
    request_id: RequestId,
    responder: Responder<PromptResponse>,
    is_cancelled: bool,
}

pub struct Session {
    id: SessionId,
    client: SessionClient,
    transcript: Transcript,
    questions: QuestionManager,
    status: SessionStatus,
    open_responder: Option<OpenResponder>,
    /// Commands received before the response to the open request was sent.
    deferred_commands: Vec<EditorCommand>,
    turn: Option<Turn>,
    queued_prompts: VecDeque<(Request, Responder<PromptResponse>)>,
    /// Questions and warnings that arrived between turns, when an editor might not show them.
    deferred_events: Vec<Event>,
    set_mode_responders: HashMap<RequestId, Responder<SetSessionModeResponse>>,
    close_responders: Vec<Responder<CloseSessionResponse>>,
}

impl Session {
    pub fn new(
        id: SessionId,
        cwd: PathBuf,
        client: SessionClient,
        editor: EditorConnection,
        supports_forms: bool,
        open_responder: OpenResponder,
    ) -> Self {
        Self {
            transcript: Transcript::new(editor.clone(), id.clone(), cwd),
            questions: QuestionManager::new(editor, id.clone(), client.clone(), supports_forms),
            id,
            client,
            status: SessionStatus::default(),
            open_responder: Some(open_responder),
            deferred_commands: Vec::new(),
            turn: None,
            queued_prompts: VecDeque::new(),
            deferred_events: Vec::new(),
            set_mode_responders: HashMap::new(),
            close_responders: Vec::new(),
        }
    }

    /// Runs `actor` until it ends, and then answers every request that is still open.
    pub async fn run(
        mut self,
        mut actor: LocalBoxFuture<'static, Result<(), RequestError>>,
        mut commands: UnboundedReceiver<EditorCommand>,
    ) {
        let mut is_editor_connected = true;
        let result = loop {
            tokio::select! {
                biased;
                Some((_, message)) = self.client.recv() => self.drain_messages(&message),
                command = commands.recv(), if is_editor_connected => {
                    is_editor_connected = command.is_some();
                    self.handle_command(command.unwrap_or(EditorCommand::Close(None)));
                }
                () = self.questions.forward_next_answer() => {}
                result = &mut actor => break result,
            }
        };
        if let Some((_, message)) = self.client.try_recv() {
            self.drain_messages(&message);
        }
        tracing::debug!(session = %self.id, error_code = ?result.as_ref().err().map(|error| error.code), "the editor's session ended");
        self.deferred_commands.extend(iter::from_fn(|| commands.try_recv().ok()));
        self.answer_remaining_requests(result.err().unwrap_or_else(RequestError::session_closed));
    }

    fn answer_remaining_requests(mut self, cause: RequestError) {
        self.end_turn(Err(cause.clone()));
        let error = to_rpc_error(cause);
        if let Some(responder) = self.open_responder {
            responder.respond_with_error(error.clone());
        }
        for (_, responder) in self.queued_prompts {
            let _ = responder.respond_with_error(error.clone());
        }
        for responder in self.set_mode_responders.into_values() {
            let _ = responder.respond_with_error(error.clone());
        }
        for responder in self.close_responders {
            let _ = responder.respond(CloseSessionResponse::new());
        }
        self.deferred_commands.into_iter().for_each(|command| command.respond_with_error(error.clone()));
    }

    fn handle_command(&mut self, command: EditorCommand) {
        match command {
            EditorCommand::Prompt(..) | EditorCommand::SetMode(..) | EditorCommand::Cancel
                if self.open_responder.is_some() =>
            {
                self.deferred_commands.push(command)
            }
            EditorCommand::Prompt(blocks, responder) => match prompt::build_submit_request(blocks) {
                Ok(submit) => {
                    self.queued_prompts.push_back((submit, responder));
                    self.begin_turn();
                }
                Err(error) => _ = responder.respond_with_error(create_invalid_params_error(error)),
            },
            EditorCommand::SetMode(id, responder) => {
                match self.status.modes.iter().copied().find(|mode| mode.name() == &*id.0) {
                    Some(mode) => {
                        _ = self
                            .set_mode_responders
                            .insert(self.client.send(Request::SetMode { mode }), responder)
                    }
                    None => {
                        let message = format!("`{id}` is not among this session's modes");
                        let _ = responder.respond_with_error(create_invalid_params_error(message));
                    }
                }
            }
            EditorCommand::Cancel => self.cancel_prompts(),
            EditorCommand::Close(responder) => {
                self.cancel_prompts();
                self.close_responders.extend(responder);
                self.client.send(Request::Close);
            }
        }
    }

    fn cancel_prompts(&mut self) {
        for (_, responder) in self.queued_prompts.drain(..) {
            let _ = responder.respond(PromptResponse::new(StopReason::Cancelled));
        }
        if let Some(turn) = &mut self.turn {
            turn.is_cancelled = true;
            self.client.send(Request::Interrupt { request: turn.request_id });
            self.questions.dismiss_all();
        }
    }

    fn begin_turn(&mut self) {
        if self.turn.is_none()
            && let Some((request, responder)) = self.queued_prompts.pop_front()
        {
            self.turn = Some(Turn { request_id: self.client.send(request), responder, is_cancelled: false });
            self.transcript.begin_turn();
            self.questions.begin_turn();
            mem::take(&mut self.deferred_events).iter().for_each(|event| self.handle_event(event));
        }
    }

    /// Answers the current prompt from `result`. ACP requires `cancelled` after a cancel, whatever the result.
    fn end_turn(&mut self, result: RequestResult) {
        let Some(Turn { responder, is_cancelled, .. }) = self.turn.take() else { return };
        if let Ok(response) = &result {
            self.transcript.show_response(response);
        }
        let stop_reason = match result {
            _ if is_cancelled => Ok(StopReason::Cancelled),
            Err(error) | Ok(Response::Turn(TurnResult { error: Some(error), .. })) => match error.code {
                ErrorCode::Interrupted => Ok(StopReason::Cancelled),
                _ => Err(to_rpc_error(error)),
            },
            Ok(_) => Ok(StopReason::EndTurn),
        };
        let _ = responder.respond_with_result(stop_reason.map(PromptResponse::new));
    }

    /// Handles `first` and all queued messages, so that the response to the open request has the latest state.
    fn drain_messages(&mut self, first: &SessionMessage) {
        let mut is_awaiting_input = self.handle_message(first);
        while let Some((_, message)) = self.client.try_recv() {
            is_awaiting_input |= self.handle_message(&message);
        }
        if let Some(open_responder) = self.open_responder.take_if(|_| is_awaiting_input) {
            self.answer_open_request(open_responder);
        }
    }

    /// Returns `true` if `message` shows that the session is waiting for the user.
    fn handle_message(&mut self, message: &SessionMessage) -> bool {
        match message {
            SessionMessage::Event { event } => self.handle_event(event),
            SessionMessage::Response { request, result } => self.handle_response(*request, result),
        }
        matches!(message, SessionMessage::Event { event: Event::Idle | Event::QuestionAsked { .. } })
    }

    fn answer_open_request(&mut self, responder: OpenResponder) {
        let available_modes = self.status.modes.iter().map(build_session_mode).collect();
        let modes = SessionModeState::new(self.status.mode.name(), available_modes);
        let _ = match responder {
            OpenResponder::New(responder) => {
                responder.respond(NewSessionResponse::new(self.id.clone()).modes(modes))
            }
            OpenResponder::Load(responder) => responder.respond(LoadSessionResponse::new().modes(modes)),
        };
        let menus = self.deferred_events.extract_if(.., |event| matches!(event, Event::Menu { .. }));
        menus.for_each(|menu| self.transcript.show_event(&menu));
        mem::take(&mut self.deferred_commands).into_iter().for_each(|command| self.handle_command(command));
    }

    fn handle_response(&mut self, id: RequestId, result: &RequestResult) {
        // The actor is about to end, and `run` then answers with its error, which names the cause.
        if result.as_ref().is_err_and(|error| error.code == ErrorCode::SessionClosed) {
            return;
        }
        if let Some(responder) = self.set_mode_responders.remove(&id) {
            let result = result.clone().map(|_| SetSessionModeResponse::new());
            let _ = responder.respond_with_result(result.map_err(to_rpc_error));
        } else if self.turn.as_ref().is_some_and(|turn| turn.request_id == id) {
            self.end_turn(result.clone());
            self.begin_turn();
        }
    }

    fn handle_event(&mut self, event: &Event) {
        match event {
            Event::Status { status } => {
                if self.open_responder.is_none() {
                    self.transcript.show_status(&self.status, status);
                }
                self.status = status.clone();
            }
            // The editor already shows the prompts that it sent.
            Event::Prompt { .. } if self.open_responder.is_none() => {}
            Event::Menu { .. } if self.open_responder.is_some() => self.deferred_events.push(event.clone()),
            Event::Warning { .. } | Event::QuestionAsked { .. } if self.turn.is_none() => {
                self.deferred_events.push(event.clone())
            }
            Event::QuestionAsked { id, question } => {
                self.questions.ask_question(*id, question, &mut self.transcript)
            }
            Event::ApprovalRequested { id, approval } => {
                self.questions.request_approval(*id, approval, &self.transcript)
            }
            Event::QuestionClosed { id: closed_id } => {
                self.deferred_events
                    .retain(|event| !matches!(event, Event::QuestionAsked { id, .. } if id == closed_id));
                self.questions.close_question(*closed_id, &self.transcript);
            }
            event => self.transcript.show_event(event),
        }
    }
}

fn build_session_mode(mode: &Mode) -> SessionMode {
    let (initial, rest) = mode.name().split_at(1);
    SessionMode::new(mode.name(), initial.to_uppercase() + rest).description(mode.description())
}
