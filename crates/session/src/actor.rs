//! The task that runs one session: it receives requests, schedules their handlers, and shuts down.

use std::{collections::BTreeMap, ops::ControlFlow};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tenon_client::{ClientKind, IncomingRequest, RequestReceiver, Responder};
use tenon_protocol::{ErrorCode, Event, Request, RequestError, RequestId, RequestResult, Response};
use tokio_util::sync::CancellationToken;

use crate::{
    dispatch::{handle_request, is_background_request},
    opening::{open_session, prefetch_tool_lists},
    slash_commands::parse_input,
    state::SessionState,
};

/// Handlers in progress. Each yields the id of its request after it has responded.
type Handlers<'a> = FuturesUnordered<LocalBoxFuture<'a, RequestId>>;

struct SessionActor<'a> {
    state: &'a SessionState,
    /// Handlers that make the session busy, and that `Interrupt` stops.
    foreground: Handlers<'a>,
    background: Handlers<'a>,
    running_requests: BTreeMap<RequestId, RunningRequest>,
    /// Answered after the shutdown.
    close_responder: Option<Responder>,
}

struct RunningRequest {
    cancel: CancellationToken,
    is_background: bool,
}

/// Runs the session until it is closed. Fails only if the session cannot open.
pub async fn run_session(state: &SessionState, mut requests: RequestReceiver) -> Result<(), RequestError> {
    let mut actor = SessionActor {
        state,
        foreground: Handlers::new(),
        background: Handlers::new(),
        running_requests: BTreeMap::new(),
        close_responder: None,
    };
    // Opening may ask questions, so answers are handled meanwhile. Other handlers are queued, not polled.
    let open_result = tokio::select! {
        biased;
        result = open_session(state) => Some(result),
        () = actor.receive_until_closed(&mut requests) => None,
    };
    if open_result == Some(Ok(())) {
        actor.serve_requests(&mut requests).await;
    }
    drop(requests);
    actor.shut_down().await;
    open_result.unwrap_or(Ok(()))
}

impl<'a> SessionActor<'a> {
    async fn receive_until_closed(&mut self, requests: &mut RequestReceiver) {
        while self.accept_request(requests.recv().await).is_continue() {}
    }

    async fn serve_requests(&mut self, requests: &mut RequestReceiver) {
        let (mut prefetch, mut is_prefetching) =
            (Box::pin(prefetch_tool_lists(self.state)), self.state.options.interactive);
        self.publish_if_idle();
        loop {
            tokio::select! {
                           incoming = requests.recv() => if self.accept_request(incoming).is_break() {
                               break;
                           },
                           Some(id) = self.foreground.next() => {
                               self.running_requests.remove(&id);
                               self.publish_if_idle();
                           }
                           Some(id) = self.background.next() => {
            self.running_requests.remove(&id);
            }
                           () = &mut prefetch, if is_prefetching => is_prefetching = false,
                       }
        }
        self.running_requests.values().for_each(|request| request.cancel.cancel());
        // An interrupted turn still has to write its results to the log.
        while self.foreground.next().await.is_some() {}
    }

    async fn shut_down(self) {
        let Self { state, foreground, background, close_responder, .. } = self;
        drop((foreground, background));
        if let Some(agent) = &mut *state.agent.lock().await {
            agent.close().await;
        }
        futures::join!(state.runtime.shutdown(), state.workspace.shutdown());
        if let Some(responder) = close_responder {
            responder.send_response(Ok(Response::Done));
        }
        state.publish_event(Event::Exited);
        state.frontend.publisher.close();
    }

    fn publish_if_idle(&self) {
        if self.foreground.is_empty() {
            self.state.publish_event(Event::Idle);
        }
    }

    /// Answers a control request at once, and schedules a handler for any other. Breaks on `Close`, and
    /// when `incoming` is `None` because the first client is gone.
    fn accept_request(&mut self, incoming: Option<IncomingRequest>) -> ControlFlow<()> {
        let Some(IncomingRequest { request, responder }) = incoming else { return ControlFlow::Break(()) };
        let (frontend, client) = (&self.state.frontend, responder.client_kind());
        let result = match resolve_request(request, client) {
            Err(error) => Err(error),
            Ok(Request::Interrupt { request }) => self.interrupt_through(request),
            Ok(Request::Cancel { request }) => self.cancel_request(request),
            Ok(Request::Approve { id, decision }) => frontend.approvals.deliver_answer(id, decision, client),
            Ok(Request::Answer { id, answer }) => frontend.questions.deliver_answer(id, answer, client),
            Ok(Request::SetMode { mode }) => self.state.set_mode(mode),
            Ok(request @ Request::RemoteControl { .. })
                if let Some(service) = &self.state.options.remote_control =>
            {
                frontend.disable_remote_suggestion();
                let _ = service.send(IncomingRequest { request, responder });
                return ControlFlow::Continue(());
            }
            Ok(Request::Close) => {
                self.close_responder = Some(responder);
                return ControlFlow::Break(());
            }
            Ok(request) => {
                self.schedule_handler(request, responder);
                return ControlFlow::Continue(());
            }
        };
        send_response(self.state, responder, result.map(|()| Response::Done));
        ControlFlow::Continue(())
    }

    fn schedule_handler(&mut self, request: Request, responder: Responder) {
        let (state, id, cancel) = (self.state, responder.request_id(), CancellationToken::new());
        let is_background = is_background_request(&request);
        tracing::debug!(request = id.0, kind = request.name(), is_background, "session request received");
        // Registered before the handler first runs, so that an interrupt also reaches queued work.
        self.running_requests.insert(id, RunningRequest { cancel: cancel.clone(), is_background });
        let handlers = if is_background { &self.background } else { &self.foreground };
        handlers.push(Box::pin(async move {
            if !is_background {
                state.publish_event(Event::Busy { request: id });
            }
            let result = handle_request(state, request, &cancel).await;
            state.publish_status();
            // After an interrupt, any other error is only its consequence.
            let result = result
                .map_err(|error| if cancel.is_cancelled() { RequestError::from_interrupt() } else { error });
            send_response(state, responder, result);
            id
        }));
    }

    /// Cancels the foreground requests whose id is at most `last_id`.
    fn interrupt_through(&self, last_id: RequestId) -> Result<(), RequestError> {
        let requests = self.running_requests.range(..=last_id).map(|(_, request)| request);
        cancel_requests(requests.filter(|request| !request.is_background))
    }

    fn cancel_request(&self, id: RequestId) -> Result<(), RequestError> {
        cancel_requests(self.running_requests.get(&id).into_iter())
    }
}

/// Fails as `Stale` if `requests` is empty.
fn cancel_requests<'a>(requests: impl Iterator<Item = &'a RunningRequest>) -> Result<(), RequestError> {
    let mut result = Err(RequestError::new(ErrorCode::Stale, "that request has already finished"));
    for request in requests {
        request.cancel.cancel();
        result = Ok(());
    }
    result
}

/// Parses a `Submit` request, and then checks that `client` may send the result.
fn resolve_request(request: Request, client: ClientKind) -> Result<Request, RequestError> {
    let request = match request {
        Request::Submit { text, attachments } => parse_input(&text, attachments)?,
        request => request,
    };
    if client == ClientKind::Remote && request.is_local_only() {
        return Err(RequestError::new(ErrorCode::Forbidden, "this command works only in the terminal"));
    }
    Ok(request)
}

/// Every response of the session passes through here, so that no error message contains a credential.
fn send_response(state: &SessionState, responder: Responder, result: RequestResult) {
    let error_code = result.as_ref().err().map(|error| error.code);
    tracing::debug!(request = responder.request_id().0, ?error_code, "session request answered");
    let redact_error =
        |error: RequestError| RequestError { message: state.runtime.redact_secrets(error.message), ..error };
    responder.send_response(result.map_err(redact_error));
}
