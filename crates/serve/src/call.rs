//! The lifecycle of one tool call, from the client's request to its result.
//!
//! Each call runs in its own task because it can outlive a request: since MCP revision 2026-07-28, a server
//! elicits input by completing the request, and the client sends the answer in a new request.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use rmcp::{
    ErrorData, Peer, RoleServer,
    model::{
        CallToolResponse, CallToolResult, CancelledNotificationParam, ClientResult, ContentBlock,
        ElicitRequest, ElicitResult, InputRequest, InputRequiredResult, InputResponses,
        ProgressNotificationParam,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde_json::Value;
use tenon_protocol::{Content, ToolOutput};
use tenon_runtime::{CallContext, CallRequest, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::DropGuard;

use crate::{
    frontend::{CallEvent, ClientFrontend},
    token,
};

/// How long a suspended call waits for the client's follow-up request with the answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The key of the single input request in an `InputRequiredResult`.
const INPUT_REQUEST_KEY: &str = "question";

/// A handle to a running call. Dropping it cancels the call.
pub struct RunningCall {
    events: mpsc::UnboundedReceiver<CallEvent>,
    _cancel_guard: DropGuard,
}

impl RunningCall {
    pub fn start(
        runtime: Arc<Runtime>,
        tool: String,
        arguments: Value,
        context: &RequestContext<RoleServer>,
        report_warning: fn(&str),
    ) -> Self {
        static NEXT_CALL_ID: AtomicU64 = AtomicU64::new(1);
        let call =
            CallRequest { id: format!("serve-{}", NEXT_CALL_ID.fetch_add(1, Relaxed)), tool, arguments };
        let (sender, events) = mpsc::unbounded_channel();
        let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
        let call_context = CallContext::for_external_agent(Arc::new(ClientFrontend {
            events: sender.clone(),
            elicitation,
            report_warning,
        }));
        let _cancel_guard = call_context.cancel.clone().drop_guard();
        tokio::spawn(async move {
            let _ = sender.send(CallEvent::Finished(runtime.call_tool(call, &call_context).await.output));
        });
        Self { events, _cancel_guard }
    }

    /// Forwards the call's events to the client until one of them completes the request.
    pub async fn forward_events(
        mut self,
        context: &RequestContext<RoleServer>,
        pending_calls: &PendingCalls,
    ) -> CallToolResponse {
        let can_send_requests = context.protocol_version().is_none_or(|version| version.has_initialize());
        let (mut open_elicitations, mut progress_count) = (FuturesUnordered::new(), 0.0);
        let output = loop {
            let event = tokio::select! {
                event = self.events.recv() => event,
                Some(()) = open_elicitations.next() => continue,
                () = context.ct.cancelled() => break ToolOutput::from_error("Cancelled."),
            };
            match event {
                Some(CallEvent::Progress(text)) => {
                    let Some(token) = context.meta.get_progress_token() else { continue };
                    // Count notifications, because progress must increase even across a script's calls.
                    progress_count += 1.0;
                    let mut progress = ProgressNotificationParam::new(token, progress_count);
                    progress.message = Some(text.trim_end().into());
                    let _ = context.peer.notify_progress(progress).await;
                }
                Some(CallEvent::Question(question, answer_sender)) if can_send_requests => {
                    open_elicitations.push(send_elicitation(&context.peer, *question, answer_sender));
                }
                Some(CallEvent::Question(question, answer_sender)) => {
                    return pending_calls.suspend_call(self, *question, answer_sender);
                }
                Some(CallEvent::Finished(output)) => break output,
                None => break ToolOutput::from_error("The call failed inside Tenon."),
            }
        };
        // Dropping `self` cancels the call, which in turn cancels each open elicitation request.
        drop(self);
        open_elicitations.count().await;
        build_response(output)
    }
}

/// Sends `question` as an elicitation request, and cancels it if the receiver of `answer_sender` is dropped.
async fn send_elicitation(
    peer: &Peer<RoleServer>,
    question: ElicitRequest,
    mut answer_sender: oneshot::Sender<ElicitResult>,
) {
    let send_request = peer.send_cancellable_request(question.into(), PeerRequestOptions::no_options());
    let Ok(request) = send_request.await else { return };
    let cancellation = CancelledNotificationParam::new(Some(request.id.clone()), None);
    tokio::select! {
        response = request.await_response() => {
            if let Ok(ClientResult::ElicitResult(result)) = response {
                let _ = answer_sender.send(result);
            }
        }
        () = answer_sender.closed() => drop(peer.notify_cancelled(cancellation).await),
    }
}

pub fn build_response(ToolOutput { content, is_error, .. }: ToolOutput) -> CallToolResponse {
    let to_block = |content| match content {
        Content::Text { text } => ContentBlock::text(text),
        Content::Image { media_type, data } => ContentBlock::image(data, media_type),
    };
    let build_result = if is_error { CallToolResult::error } else { CallToolResult::success };
    build_result(content.into_iter().map(to_block).collect()).into()
}

/// The calls that are suspended until the client sends an answer, by a random key that only that client has.
#[derive(Clone, Default)]
pub struct PendingCalls(Arc<Mutex<HashMap<String, PendingCall>>>);

struct PendingCall {
    call: RunningCall,
    answer_sender: oneshot::Sender<ElicitResult>,
}

impl PendingCalls {
    fn suspend_call(
        &self,
        call: RunningCall,
        question: ElicitRequest,
        answer_sender: oneshot::Sender<ElicitResult>,
    ) -> CallToolResponse {
        let key = token::generate_token();
        self.0.lock().expect("not poisoned").insert(key.clone(), PendingCall { call, answer_sender });
        let (pending_calls, expiry_key) = (self.clone(), key.clone());
        tokio::spawn(async move {
            tokio::time::sleep(ANSWER_TIMEOUT).await;
            pending_calls.remove(&expiry_key);
        });
        let questions = [(INPUT_REQUEST_KEY.into(), InputRequest::Elicitation(question))];
        InputRequiredResult::new(Some(questions.into()), Some(key)).into()
    }

    fn remove(&self, key: &str) -> Option<PendingCall> {
        self.0.lock().expect("not poisoned").remove(key)
    }

    /// Delivers the answer in `responses` to the call stored under `key`, and returns that call. An unknown or
    /// expired `key` is an error: the call is never restarted, because part of a script may have run.
    pub fn resume_call(
        &self,
        key: &str,
        responses: Option<InputResponses>,
    ) -> Result<RunningCall, ErrorData> {
        let message = "this input request has been answered already, or has expired";
        let PendingCall { call, answer_sender } =
            self.remove(key).ok_or(ErrorData::invalid_params(message, None))?;
        let response = responses.and_then(|mut responses| responses.remove(INPUT_REQUEST_KEY));
        if let Some(result) = response.and_then(|response| serde_json::from_value(response).ok()) {
            let _ = answer_sender.send(result);
        }
        Ok(call)
    }
}
