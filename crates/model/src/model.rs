//! The model client: sends requests and handles retries, repairs and cold starts.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use reqwest::{Method, Response, StatusCode};
use tenon_config::{Paths, Settings, did_you_mean};
use tenon_net::address::is_loopback;
use tenon_protocol::{Event, escape_control_chars};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use crate::{
    Conversation, Error, EventListener, Reply, capabilities,
    endpoint::Endpoint,
    failure::{Failure, FailureKind},
    http,
    lifecycle::{ActivityGuard, EndpointLifecycle, ManagedServer},
    limits,
    repair::Repair,
    reply_builder::ReplyBuilder,
    stream,
    target::ModelTarget,
};

const MIN_CONTEXT_TOKENS: u64 = 4_000;
const COLD_START_RETRY_DELAY: Duration = Duration::from_secs(1);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A longer `Retry-After` fails the request, so that the user decides whether to wait.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(5);
/// Low, because an unreachable server rarely becomes reachable within seconds.
const MAX_CONNECT_ATTEMPTS: u32 = 3;
/// Waiting this long for the previous connection to be drained is faster than opening a new one.
const CONNECTION_REUSE_TIMEOUT: Duration = Duration::from_millis(20);

/// A client for one model of one provider. Clones share a connection pool.
#[derive(Clone)]
pub struct Model(Arc<ModelInner>);

struct ModelInner {
    target: Arc<ModelTarget>,
    context_window: AtomicU64,
    lifecycle: Option<Arc<EndpointLifecycle>>,
    /// Whether the server's capabilities have been queried and found sufficient.
    capabilities_checked: AtomicBool,
}

impl Model {
    /// Creates a client for `id`, which has the form `PROVIDER/MODEL`. Makes no network request, but blocks
    /// to read the stored API keys.
    pub fn new(id: &str, settings: &Settings, paths: &Paths) -> Result<Self, Error> {
        let provider_names = || settings.providers.keys().map(String::as_str);
        let format_provider_names = || provider_names().collect::<Vec<_>>().join(", ");
        let Some((provider, name)) = id.split_once('/').filter(|(_, name)| !name.is_empty()) else {
            let fix = format!("write it as PROVIDER/MODEL; the providers are {}", format_provider_names());
            return Err(Error::new_setup(
                format!("`{}` does not name a provider and a model", escape_control_chars(id)),
                fix,
            ));
        };
        let provider = settings.providers.get(provider).ok_or_else(|| {
            let fix = match did_you_mean(provider, provider_names()) {
                Some(suggestion) => format!("did you mean `{suggestion}/{}`?", escape_control_chars(name)),
                None => format!(
                    "use one of {}, or add it to `providers` in {}; invalid entries are skipped",
                    format_provider_names(),
                    paths.user_settings().display()
                ),
            };
            Error::new_setup(format!("there is no provider `{}`", escape_control_chars(provider)), fix)
        })?;
        let mut endpoint = Endpoint::new(provider, paths)?;
        let server = ManagedServer::for_provider(provider, name, settings, paths)?;
        endpoint.socket = server.as_ref().and_then(|server| server.socket.clone());
        let endpoint = Arc::new(endpoint);
        let lifecycle = EndpointLifecycle::for_endpoint(&endpoint, name, server, settings.keep_awake);
        let window = limits::get_context_window(provider, name).into();
        Ok(Self(Arc::new(ModelInner {
            target: Arc::new(ModelTarget::new(endpoint, name)),
            context_window: window,
            lifecycle,
            capabilities_checked: false.into(),
        })))
    }

    pub fn id(&self) -> &str {
        &self.0.target.id
    }

    /// Returns the context window in tokens. Do not cache it: it changes when the server reports its own.
    pub fn context_window(&self) -> u64 {
        self.0.context_window.load(Relaxed)
    }

    /// Lowers the context window to at most `tokens`, but not below `MIN_CONTEXT_TOKENS`.
    pub fn limit_context_window(&self, tokens: u64) {
        self.0.context_window.fetch_min(tokens.max(MIN_CONTEXT_TOKENS), Relaxed);
    }

    /// Returns the credentials in use, for redaction.
    pub fn secrets(&self) -> Vec<String> {
        self.endpoint().secrets.clone()
    }

    /// Waits until a scale-to-zero endpoint is ready, and counts as activity for `keepAwake`. Does nothing
    /// for other endpoints. [`Self::request_reply`] also waits, so this only starts the cold start early.
    pub async fn wait_until_ready(&self, on_event: &mut (dyn FnMut(Event) + Send)) -> Result<(), Error> {
        self.begin_activity(on_event).await.map(drop)
    }

    /// Waits until the endpoint is ready. The endpoint is not stopped while the returned guard is alive.
    async fn begin_activity(&self, on_event: &mut EventListener<'_>) -> Result<Option<ActivityGuard>, Error> {
        let Some(lifecycle) = &self.0.lifecycle else { return Ok(None) };
        let activity = lifecycle.begin_activity().await?;
        if let Some(response) = lifecycle.wait_until_ready(on_event).await? {
            self.check_capabilities(&response, on_event)
                .await
                .map_err(|failure| self.endpoint().convert_failure(&failure))?;
        }
        Ok(Some(activity))
    }

    /// Queries the server's capabilities once, if `response` identifies a server that silently ignores
    /// unsupported features.
    async fn check_capabilities(
        &self,
        response: &Response,
        on_event: &mut EventListener<'_>,
    ) -> Result<(), Failure> {
        if self.0.capabilities_checked.load(Relaxed) || !response.status().is_success() {
            return Ok(());
        }
        if let Some(window) =
            capabilities::query_context_window(self.endpoint(), &self.0.target.name, response, on_event)
                .await?
        {
            let configured = self.endpoint().provider.context_window;
            self.0
                .context_window
                .store(configured.map_or(window, |configured| configured.min(window)), Relaxed);
        }
        self.0.capabilities_checked.store(true, Relaxed);
        Ok(())
    }

    /// Requests the next reply, without appending it to `conversation`. Drop the future to cancel.
    pub async fn request_reply(
        &self,
        conversation: &mut Conversation,
        on_event: &mut (dyn FnMut(Event) + Send),
    ) -> Result<Reply, Error> {
        let endpoint = self.endpoint();
        let (provider, model) = (endpoint.provider.name.as_str(), self.0.target.name.as_str());
        let (mut attempt, mut cold_start_began) = (1, None);
        loop {
            let _activity = self.begin_activity(on_event).await?;
            let mut builder = ReplyBuilder::new(&mut *on_event);
            debug!(
                provider,
                model,
                attempt,
                message_count = conversation.messages().len(),
                "model request started"
            );
            let started_at = Instant::now();
            let result = self.attempt_request(conversation, &mut builder).await;
            let duration_ms = started_at.elapsed().as_millis();
            let failure = match result {
                Ok(status) => {
                    let mut reply = builder.finish(self.id());
                    let (status, stop, usage) = (status.as_u16(), reply.stop, reply.usage);
                    debug!(provider, model, status, duration_ms, ?stop, ?usage, "model request finished");
                    if cold_start_began.is_some() {
                        on_event(Event::Awake);
                    }
                    conversation.assign_call_ids(&mut reply);
                    conversation.accepted_message_count = conversation.messages().len();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            warn!(provider, model, status = failure.status, duration_ms, kind = ?failure.kind, "model request failed");
            let has_partial_reply = !builder.parts.is_empty();
            if let Some(window) = failure.context_window {
                self.0.context_window.fetch_min(window, Relaxed);
            }
            if let Some(lifecycle) = self.0.lifecycle.as_ref().filter(|_| failure.indicates_cold_start()) {
                lifecycle.invalidate_readiness();
                // A gateway may respond to pings while its backend is still starting.
                if endpoint.provider.scales_to_zero
                    && !has_partial_reply
                    && let elapsed = cold_start_began.get_or_insert_with(Instant::now).elapsed()
                    && elapsed < endpoint.provider.cold_start_timeout
                {
                    debug!(provider, model, elapsed_ms = elapsed.as_millis(), "retrying during a cold start");
                    on_event(Event::Waking { elapsed_ms: elapsed.as_millis() as u64 });
                    sleep(failure.retry_after.unwrap_or(COLD_START_RETRY_DELAY).min(MAX_RETRY_DELAY)).await;
                    continue;
                }
            }
            let reason = endpoint.describe_failure(&failure);
            match if has_partial_reply { None } else { conversation.try_repair(&failure) } {
                Some(repair) => {
                    debug!(provider, model, "retrying with a repaired request");
                    if let Repair::Omitted(omitted) = repair {
                        on_event(Event::Warning { text: format!("Continuing without {omitted}. {reason}") });
                    }
                }
                None => {
                    let delay =
                        self.compute_retry_delay(&failure, attempt, conversation.accepted_message_count > 0);
                    let delay = delay.ok_or_else(|| endpoint.convert_failure(&failure))?;
                    debug!(provider, model, attempt, delay_ms = delay.as_millis(), "retrying after a delay");
                    on_event(Event::Retrying { reason, attempt, delay_ms: delay.as_millis() as u64 });
                    sleep(delay).await;
                    attempt += 1;
                }
            }
        }
    }

    /// Sends one request and reads its reply into `builder`. Returns the HTTP status.
    async fn attempt_request(
        &self,
        conversation: &mut Conversation,
        builder: &mut ReplyBuilder<'_>,
    ) -> Result<StatusCode, Failure> {
        let body = conversation.encode_request(&self.0.target);
        if let Some(drain_task) = conversation.drain_task.take() {
            let _ = timeout(CONNECTION_REUSE_TIMEOUT, drain_task).await;
        }
        let request = self.endpoint().build_request(Method::POST, self.0.target.url.clone())?;
        let request = request.header("content-type", "application/json").body(body);
        let response = match conversation.accepted_message_count {
            0 => http::send_request(request).await?,
            _ => http::send_on_reused_connection(request).await?,
        };
        self.check_capabilities(&response, builder.on_event).await?;
        let status = response.status();
        conversation.drain_task = stream::read_reply(response, self.0.target.codec, builder).await?;
        Ok(status)
    }

    /// Returns the delay before retrying after attempt number `attempt`, or `None` if it is not retried.
    fn compute_retry_delay(&self, failure: &Failure, attempt: u32, was_reached: bool) -> Option<Duration> {
        let Endpoint { provider, base_url, .. } = self.endpoint();
        let max_attempts = match failure.kind {
            FailureKind::Transient => provider.max_attempts,
            // The remote server was reachable earlier, so this is probably a brief network outage.
            FailureKind::Unreachable if was_reached && !is_loopback(base_url) => provider.max_attempts,
            FailureKind::Unreachable => provider.max_attempts.min(MAX_CONNECT_ATTEMPTS),
            _ => return None,
        };
        let backoff =
            INITIAL_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(MAX_RETRY_DELAY);
        let delay = failure.retry_after.unwrap_or_else(|| backoff.mul_f64(1.0 - fastrand::f64() / 2.0));
        (attempt < max_attempts && delay <= MAX_RETRY_AFTER).then_some(delay)
    }

    fn endpoint(&self) -> &Endpoint {
        &self.0.target.endpoint
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.id()).finish()
    }
}
