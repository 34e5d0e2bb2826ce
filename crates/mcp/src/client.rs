//! Handles server-initiated messages: progress, elicitations, log messages and list changes.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use rmcp::{
    ErrorData,
    model::{ErrorCode, ProgressToken, ServerNotification, ServerRequest},
    service::{NotificationContext, RequestContext, Service},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_protocol::{Elicitation, ElicitationAnswer};
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    error::Failure, lock_mutex, log::ServerLog, on_drop::OnDrop, secrets::Secrets, wire::LenientRole,
};

/// A call times out after this multiple of its timeout, even if it keeps reporting progress.
const TOTAL_TIMEOUT_FACTOR: u32 = 10;

/// Receives the progress updates and elicitations of a call.
pub trait CallObserver: Send + Sync {
    fn report_progress(&self, text: String);
    fn elicit_input(&self, elicitation: Elicitation) -> BoxFuture<'_, ElicitationAnswer>;
}

/// A call in flight, with the state for its timeout.
pub struct ActiveCall {
    observer: Arc<dyn CallObserver>,
    /// The progress token of the call's latest request.
    progress_token: Mutex<Option<ProgressToken>>,
    last_progress: Mutex<Instant>,
    /// Cancelled when the call ends, which cancels its pending elicitations.
    ended: CancellationToken,
}

/// Client-side state of one connection.
pub struct Client {
    pub server_id: String,
    log: Arc<ServerLog>,
    secrets: Arc<Secrets>,
    active_calls: Mutex<Vec<Arc<ActiveCall>>>,
    last_used: Mutex<Instant>,
    pending_elicitation_count: AtomicUsize,
    last_user_response: Mutex<Instant>,
    /// Whether the server has announced a change that has not been fetched yet.
    pub list_is_stale: AtomicBool,
    pub list_changed: Notify,
}

impl ActiveCall {
    pub fn set_progress_token(&self, token: ProgressToken) {
        *lock_mutex(&self.progress_token) = Some(token);
    }

    /// Records that the server has reported progress, which restarts the inactivity timeout.
    pub fn record_progress(&self) {
        *lock_mutex(&self.last_progress) = Instant::now();
    }
}

impl Client {
    pub fn new(server_id: String, log: Arc<ServerLog>, secrets: Arc<Secrets>) -> Self {
        Self {
            server_id,
            log,
            secrets,
            active_calls: Mutex::default(),
            last_used: Instant::now().into(),
            pending_elicitation_count: 0.into(),
            last_user_response: Instant::now().into(),
            list_is_stale: false.into(),
            list_changed: Notify::new(),
        }
    }

    /// Registers a call. Its progress and elicitations go to `observer` until the guard is dropped.
    pub fn register_call(&self, observer: Arc<dyn CallObserver>) -> (Arc<ActiveCall>, OnDrop<impl FnOnce()>) {
        let active_call = Arc::new(ActiveCall {
            observer,
            progress_token: Mutex::default(),
            last_progress: Instant::now().into(),
            ended: CancellationToken::new(),
        });
        lock_mutex(&self.active_calls).push(active_call.clone());
        (
            active_call.clone(),
            OnDrop::new(move || {
                active_call.ended.cancel();
                lock_mutex(&self.active_calls).retain(|other| !Arc::ptr_eq(other, &active_call));
                *lock_mutex(&self.last_used) = Instant::now();
            }),
        )
    }

    /// Waits until no call has been active for `idle_timeout`.
    pub async fn wait_until_idle(&self, idle_timeout: Duration) {
        let idle_since = || {
            if lock_mutex(&self.active_calls).is_empty() {
                *lock_mutex(&self.last_used)
            } else {
                Instant::now()
            }
        };
        let started = Instant::now();
        sleep_until_deadline(|| idle_since().max(started) + idle_timeout).await;
    }

    /// Waits until `active_call` times out, and returns the timeout error. The timeout is suspended while
    /// an elicitation is pending, and restarts when the user responds.
    pub async fn wait_for_timeout(&self, active_call: &ActiveCall, timeout: Duration) -> Failure {
        let started = Instant::now();
        let deadline = || {
            let is_eliciting = self.pending_elicitation_count.load(Relaxed) > 0;
            let responded_at =
                if is_eliciting { Instant::now() } else { *lock_mutex(&self.last_user_response) };
            let inactivity_deadline = responded_at.max(*lock_mutex(&active_call.last_progress)) + timeout;
            inactivity_deadline.min(responded_at.max(started) + timeout * TOTAL_TIMEOUT_FACTOR)
        };
        sleep_until_deadline(deadline).await;
        let was_inactive = lock_mutex(&active_call.last_progress).elapsed() >= timeout;
        let duration = if was_inactive { timeout } else { timeout * TOTAL_TIMEOUT_FACTOR };
        Failure::Timeout { duration, setting: "tool_timeout_sec" }
    }

    pub fn report_progress(&self, active_call: &ActiveCall, text: String) {
        active_call.observer.report_progress(self.secrets.redact_text(text));
    }

    /// Returns the result for a request from the server. `active_call` is the call that it belongs to.
    pub async fn handle_server_request(
        &self,
        method: &str,
        params: &Value,
        active_call: Option<&ActiveCall>,
    ) -> Result<Value, ErrorData> {
        match method {
            "ping" => Ok(json!({})),
            "elicitation/create" => Ok(match self.handle_elicitation(params, active_call).await {
                ElicitationAnswer::Accept { content: Value::Null } => json!({ "action": "accept" }),
                answer => json!(answer),
            }),
            _ => Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                format!("Tenon does not support {method}"),
                None,
            )),
        }
    }

    async fn handle_elicitation(
        &self,
        params: &Value,
        active_call: Option<&ActiveCall>,
    ) -> ElicitationAnswer {
        let Some(active_call) = active_call else { return ElicitationAnswer::Cancel };
        let server = self.server_id.clone();
        let message = self.secrets.redact_text(params["message"].as_str().unwrap_or_default().into());
        let elicitation = match params["url"].as_str().filter(|_| params["mode"] == "url") {
            // The URL is opened in the user's browser, so it must be a web URL.
            Some(url) => match tenon_config::Remote::check_url(url) {
                Ok(url) => Elicitation::Url { server, message, url: url.into() },
                Err(_) => return ElicitationAnswer::Decline,
            },
            None => Elicitation::Form { server, message, schema: params["requestedSchema"].clone() },
        };
        self.pending_elicitation_count.fetch_add(1, Relaxed);
        let _pending_guard = OnDrop::new(|| {
            *lock_mutex(&self.last_user_response) = Instant::now();
            self.pending_elicitation_count.fetch_sub(1, Relaxed);
        });
        active_call
            .ended
            .run_until_cancelled(active_call.observer.elicit_input(elicitation))
            .await
            .unwrap_or(ElicitationAnswer::Cancel)
    }

    fn handle_server_notification(&self, method: &str, params: &Value) {
        match method {
            "notifications/progress" => {
                let Ok(token) = ProgressToken::deserialize(&params["progressToken"]) else { return };
                let has_token = |active_call: &&Arc<ActiveCall>| {
                    lock_mutex(&active_call.progress_token).as_ref() == Some(&token)
                };
                let active_call = lock_mutex(&self.active_calls).iter().find(has_token).cloned();
                if let Some(active_call) = active_call {
                    active_call.record_progress();
                    self.report_progress(&active_call, format_progress(params));
                }
            }
            "notifications/message" => {
                let text = params["data"].as_str().map_or_else(|| params["data"].to_string(), Into::into);
                self.log
                    .write("message", &format!("[{}] {text}", params["level"].as_str().unwrap_or("info")));
            }
            "notifications/tools/list_changed" | "notifications/prompts/list_changed" => {
                tracing::debug!(server = self.server_id, "the server announced a list change");
                self.list_is_stale.store(true, Relaxed);
                self.list_changed.notify_one();
            }
            _ => {}
        }
    }
}

/// Sleeps until `deadline()`, which may be extended during the sleep.
async fn sleep_until_deadline(deadline: impl Fn() -> Instant) {
    while deadline() > Instant::now() {
        tokio::time::sleep_until(deadline()).await;
    }
}

fn format_progress(params: &Value) -> String {
    let progress = params["progress"].as_f64().unwrap_or_default();
    let count =
        params["total"].as_f64().map_or_else(|| progress.to_string(), |total| format!("{progress}/{total}"));
    params["message"].as_str().map_or_else(|| count.clone(), |message| format!("{message} ({count})"))
}

/// Adapts a [`Client`] to rmcp's [`Service`] trait.
pub struct ClientService(pub Arc<Client>);

impl Service<LenientRole> for ClientService {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<LenientRole>,
    ) -> Result<Value, ErrorData> {
        let ServerRequest::CustomRequest(request) = request else { return Ok(json!({})) };
        // Before 2026-07-28, a server request does not identify its call, so use the latest call.
        let active_call = lock_mutex(&self.0.active_calls).last().cloned();
        let params = request.params.unwrap_or_default();
        let response = self.0.handle_server_request(&request.method, &params, active_call.as_deref());
        context.ct.run_until_cancelled(response).await.unwrap_or_else(|| Ok(json!(ElicitationAnswer::Cancel)))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<LenientRole>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::CustomNotification(notification) = notification {
            self.0.handle_server_notification(&notification.method, &notification.params.unwrap_or_default());
        }
        Ok(())
    }

    fn get_info(&self) {}
}
