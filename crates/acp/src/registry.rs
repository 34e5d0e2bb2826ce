//! Opens and lists sessions, and routes the editor's messages to the session that they name.

use std::{collections::HashMap, path::PathBuf};

use agent_client_protocol::{
    schema::ProtocolVersion,
    v1::{Responder, schema::*},
};
use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tenon_client::{OpenedSession, SavedSession, SessionService, SessionTarget};
use tenon_protocol::RequestError;
use tokio::sync::mpsc::{self, UnboundedSender};

use crate::{
    rpc::{EditorConnection, create_invalid_params_error, to_rpc_error},
    servers::convert_server,
    session::{EditorCommand, OpenResponder, Session},
};

/// A message from the editor. The ACP library's handlers must be `Send` and return quickly, which sessions
/// cannot guarantee, so the handlers only send these messages to a channel.
#[allow(clippy::large_enum_variant, reason = "messages are few and short-lived")]
pub enum IncomingMessage {
    Initialize(InitializeRequest, Responder<InitializeResponse>),
    New(NewSessionRequest, Responder<NewSessionResponse>),
    Load(LoadSessionRequest, Responder<LoadSessionResponse>),
    List(ListSessionsRequest, Responder<ListSessionsResponse>),
    Prompt(PromptRequest, Responder<PromptResponse>),
    SetMode(SetSessionModeRequest, Responder<SetSessionModeResponse>),
    Close(CloseSessionRequest, Responder<CloseSessionResponse>),
    Cancel(CancelNotification),
}

impl IncomingMessage {
    fn get_session_id(&self) -> Option<&SessionId> {
        match self {
            Self::Initialize(..) | Self::New(..) | Self::List(..) => None,
            Self::Load(request, _) => Some(&request.session_id),
            Self::Prompt(request, _) => Some(&request.session_id),
            Self::SetMode(request, _) => Some(&request.session_id),
            Self::Close(request, _) => Some(&request.session_id),
            Self::Cancel(notification) => Some(&notification.session_id),
        }
    }
}

/// A `session/new` or `session/load` request.
struct OpenRequest {
    /// `None` for a new session.
    resume_id: Option<SessionId>,
    cwd: PathBuf,
    responder: OpenResponder,
    editor: EditorConnection,
}

pub struct SessionRegistry<'a, S> {
    service: &'a S,
    editor_supports_forms: bool,
    senders: HashMap<SessionId, UnboundedSender<EditorCommand>>,
    /// For each session that is being loaded, the messages that name it, in their order of arrival.
    deferred_messages: HashMap<SessionId, Vec<IncomingMessage>>,
    open_tasks: FuturesUnordered<LocalBoxFuture<'a, (OpenRequest, Result<OpenedSession, RequestError>)>>,
    list_tasks: FuturesUnordered<LocalBoxFuture<'a, ()>>,
    session_tasks: FuturesUnordered<LocalBoxFuture<'a, ()>>,
}

impl<'a, S: SessionService> SessionRegistry<'a, S> {
    pub fn new(service: &'a S) -> Self {
        Self {
            service,
            editor_supports_forms: false,
            senders: HashMap::new(),
            deferred_messages: HashMap::new(),
            open_tasks: FuturesUnordered::new(),
            list_tasks: FuturesUnordered::new(),
            session_tasks: FuturesUnordered::new(),
        }
    }

    /// Runs all tasks until one ends. Returns `None` if there is no task. Cancel safe.
    pub async fn run_until_task_ends(&mut self) -> Option<()> {
        tokio::select! {
            biased;
            Some((request, result)) = self.open_tasks.next() => self.finish_opening(request, result),
            Some(()) = self.list_tasks.next() => {}
            Some(()) = self.session_tasks.next() => self.senders.retain(|_, sender| !sender.is_closed()),
            else => return None,
        }
        Some(())
    }

    /// Closes every running session and waits for it. A session that is still loading has started nothing.
    pub async fn close_sessions(self) {
        drop(self.senders);
        self.session_tasks.count().await;
    }

    pub fn handle_message(&mut self, message: IncomingMessage, editor: EditorConnection) {
        if let Some(deferred) = message.get_session_id().and_then(|id| self.deferred_messages.get_mut(id)) {
            return deferred.push(message);
        }
        match message {
            IncomingMessage::Initialize(request, responder) => {
                let elicitation = request.client_capabilities.elicitation;
                self.editor_supports_forms = elicitation.is_some_and(|capability| capability.supports_form());
                let _ = responder.respond(build_initialize_response());
            }
            IncomingMessage::New(NewSessionRequest { cwd, mcp_servers, .. }, responder) => {
                let responder = OpenResponder::New(responder);
                self.begin_opening(OpenRequest { resume_id: None, cwd, responder, editor }, mcp_servers);
            }
            IncomingMessage::Load(LoadSessionRequest { session_id, cwd, mcp_servers, .. }, responder) => {
                self.deferred_messages.insert(session_id.clone(), Vec::new());
                let (resume_id, responder) = (Some(session_id), OpenResponder::Load(responder));
                self.begin_opening(OpenRequest { resume_id, cwd, responder, editor }, mcp_servers);
            }
            IncomingMessage::List(request, responder) => {
                let service = self.service;
                self.list_tasks.push(Box::pin(async move {
                    let sessions = service.list_sessions(request.cwd.as_deref()).await;
                    let _ = responder
                        .respond_with_result(sessions.map(build_list_response).map_err(to_rpc_error));
                }));
            }
            IncomingMessage::Prompt(request, responder) => {
                self.forward_command(&request.session_id, EditorCommand::Prompt(request.prompt, responder));
            }
            IncomingMessage::SetMode(request, responder) => {
                self.forward_command(&request.session_id, EditorCommand::SetMode(request.mode_id, responder));
            }
            IncomingMessage::Close(request, responder) => {
                self.forward_command(&request.session_id, EditorCommand::Close(Some(responder)))
            }
            IncomingMessage::Cancel(cancel) => {
                self.forward_command(&cancel.session_id, EditorCommand::Cancel)
            }
        }
    }

    fn begin_opening(&mut self, request: OpenRequest, servers: Vec<McpServer>) {
        let target = SessionTarget {
            cwd: request.cwd.clone(),
            resume_id: request.resume_id.as_ref().map(ToString::to_string),
            servers: servers.into_iter().filter_map(convert_server).collect(),
        };
        let service = self.service;
        self.open_tasks.push(Box::pin(async move { (request, service.open_session(target).await) }));
    }

    fn finish_opening(&mut self, request: OpenRequest, result: Result<OpenedSession, RequestError>) {
        let (resume_id, editor) = (request.resume_id.clone(), request.editor.clone());
        match result {
            Ok(opened) => self.start_session(request, opened),
            Err(error) => {
                tracing::debug!(code = ?error.code, "cannot open a session for the editor");
                request.responder.respond_with_error(to_rpc_error(error));
            }
        }
        for message in resume_id.and_then(|id| self.deferred_messages.remove(&id)).unwrap_or_default() {
            self.handle_message(message, editor.clone());
        }
    }

    fn start_session(&mut self, request: OpenRequest, OpenedSession { id, client, actor }: OpenedSession) {
        let OpenRequest { resume_id, cwd, responder, editor } = request;
        tracing::debug!(session = id, is_resumed = resume_id.is_some(), "opened a session for the editor");
        let (id, (sender, commands)) = (SessionId::new(id), mpsc::unbounded_channel());
        let previous_sender = self.senders.insert(id.clone(), sender);
        let session = Session::new(id, cwd, client, editor, self.editor_supports_forms, responder);
        self.session_tasks.push(Box::pin(async move {
            // If the session is already open, the previous instance must release its log first.
            if let Some(previous_sender) = previous_sender {
                let _ = previous_sender.send(EditorCommand::Close(None));
                previous_sender.closed().await;
            }
            session.run(actor, commands).await;
        }));
    }

    fn forward_command(&self, id: &SessionId, command: EditorCommand) {
        let result = match self.senders.get(id) {
            Some(sender) => sender.send(command).map_err(|error| error.0),
            None => Err(command),
        };
        result.unwrap_or_else(|command| {
            command.respond_with_error(create_invalid_params_error(format!("the session {id} is not open")))
        });
    }
}

fn build_initialize_response() -> InitializeResponse {
    let sessions = SessionCapabilities::new()
        .list(SessionListCapabilities::new())
        .close(SessionCloseCapabilities::new());
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .session_capabilities(sessions)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("tenon", env!("CARGO_PKG_VERSION")).title("Tenon"))
}

fn build_list_response(sessions: Vec<SavedSession>) -> ListSessionsResponse {
    let build_info =
        |SavedSession { id, cwd, title, updated }| SessionInfo::new(id, cwd).title(title).updated_at(updated);
    ListSessionsResponse::new(sessions.into_iter().map(build_info).collect())
}
