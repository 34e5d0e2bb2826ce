//! Scale-to-zero endpoints and managed servers: waits for cold starts and keeps them running for `keepAwake`.

mod managed_server;
mod supervisor;

use std::{
    fs::File,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, Weak},
    time::{Duration, Instant},
};

pub use managed_server::ManagedServer;
use reqwest::{Method, Response};
use serde_json::json;
pub use supervisor::{enable_supervisor, run_supervisor};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::Event;
use tokio::time::{sleep, timeout};
use tracing::{debug, trace, warn};

use crate::{
    Error, EventListener,
    endpoint::Endpoint,
    failure::{Failure, FailureKind},
    http,
};

/// An endpoint that responded within this interval is assumed to be ready.
const READINESS_TTL: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const INITIAL_POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Less than one minute, the shortest idle timeout that hosting services commonly allow.
const MAX_PING_INTERVAL: Duration = Duration::from_secs(45);

/// Tracks whether an endpoint is ready, starts it when needed and sends keep-alive pings.
pub struct EndpointLifecycle {
    endpoint: Arc<Endpoint>,
    model: String,
    server: Option<Arc<ManagedServer>>,
    keep_awake: Option<Duration>,
    /// Without `keepAwake`, this lease keeps the server running until this Tenon process ends.
    process_lease: OnceLock<File>,
    state: Mutex<LifecycleState>,
}

#[derive(Default)]
struct LifecycleState {
    last_response_at: Option<Instant>,
    /// Shared by all waiters, so that the displayed elapsed time does not reset when a prompt is sent.
    cold_start_began: Weak<Instant>,
    last_activity_at: Option<Instant>,
    is_pinging: bool,
}

/// Marks the endpoint as in use. The `keepAwake` period starts when the guard is dropped.
pub struct ActivityGuard {
    lifecycle: Arc<EndpointLifecycle>,
    lease: Option<File>,
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        self.lifecycle.record_activity(self.lease.as_ref());
    }
}

impl EndpointLifecycle {
    /// Returns `None` for an always-on endpoint, which is never pinged.
    pub fn for_endpoint(
        endpoint: &Arc<Endpoint>,
        model: &str,
        server: Option<ManagedServer>,
        keep_awake: Option<Duration>,
    ) -> Option<Arc<Self>> {
        (endpoint.provider.scales_to_zero || server.is_some() || endpoint.is_ollama()).then(|| {
            let (process_lease, state) = Default::default();
            Arc::new(Self {
                endpoint: endpoint.clone(),
                model: model.into(),
                server: server.map(Arc::new),
                keep_awake,
                process_lease,
                state,
            })
        })
    }

    fn lock_state(&self) -> MutexGuard<'_, LifecycleState> {
        self.state.lock().expect("not poisoned")
    }

    pub async fn begin_activity(self: &Arc<Self>) -> Result<ActivityGuard, Error> {
        let mut lease = match &self.server {
            Some(server) => Some(server.acquire_lease().await?),
            None => None,
        };
        if let Some(lease) = lease.take_if(|_| self.keep_awake.is_none()) {
            let _ = self.process_lease.set(lease);
        }
        self.record_activity(lease.as_ref());
        if let Some(keep_awake) = self.keep_awake.filter(|_| self.endpoint.provider.scales_to_zero)
            && !std::mem::replace(&mut self.lock_state().is_pinging, true)
        {
            tokio::spawn(run_keep_alive_loop(Arc::downgrade(self), keep_awake));
        }
        Ok(ActivityGuard { lifecycle: self.clone(), lease })
    }

    fn record_activity(&self, lease: Option<&File>) {
        self.lock_state().last_activity_at = Some(Instant::now());
        if let (Some(lease), Some(keep_awake)) = (lease, self.keep_awake) {
            supervisor::extend_lease(lease, keep_awake);
        }
    }

    /// Forces the next [`Self::wait_until_ready`] to ping the endpoint.
    pub fn invalidate_readiness(&self) {
        self.lock_state().last_response_at = None;
    }

    /// Waits until the endpoint is ready. Returns the ping response if one was received.
    pub async fn wait_until_ready(
        &self,
        on_event: &mut EventListener<'_>,
    ) -> Result<Option<Response>, Error> {
        let started_at = {
            let mut state = self.lock_state();
            if state
                .last_response_at
                .is_some_and(|last_response_at| last_response_at.elapsed() < READINESS_TTL)
            {
                return Ok(None);
            }
            let started_at = state.cold_start_began.upgrade().unwrap_or_else(|| Arc::new(Instant::now()));
            state.cold_start_began = Arc::downgrade(&started_at);
            started_at
        };
        let cold_start_timeout = self.endpoint.provider.cold_start_timeout;
        let provider = self.endpoint.provider.name.as_str();
        let last_failure = Mutex::new(Failure::new_transient("no response received"));
        // Some hosts block a request until they are ready, so the timer runs concurrently with polling.
        let mut polling = pin!(self.poll_until_ready(&last_failure));
        let mut reported_cold_start = false;
        while let Some(remaining) = cold_start_timeout.checked_sub(started_at.elapsed()) {
            if let Ok(result) = timeout(PROGRESS_INTERVAL.min(remaining), &mut polling).await {
                let (is_ready, duration_ms) =
                    (matches!(result, Ok(Some(_))), started_at.elapsed().as_millis());
                debug!(provider, is_ready, duration_ms, "readiness check finished");
                if reported_cold_start && result.is_ok() {
                    on_event(Event::Awake);
                }
                return result;
            }
            reported_cold_start = true;
            on_event(Event::Waking { elapsed_ms: started_at.elapsed().as_millis() as u64 });
        }
        let last_error = self.endpoint.describe_failure(&last_failure.lock().expect("not poisoned"));
        warn!(provider, timeout_ms = cold_start_timeout.as_millis(), "endpoint did not become ready");
        Err(Error::Request {
            cause: format!(
                "{provider} was not ready within {} s; {last_error}",
                cold_start_timeout.as_secs_f32()
            ),
            fix: format!("check that it can start, or increase `providers.{provider}.wakeTimeout`"),
        })
    }

    async fn poll_until_ready(&self, last_failure: &Mutex<Failure>) -> Result<Option<Response>, Error> {
        let mut poll_interval = INITIAL_POLL_INTERVAL;
        let mut was_launched = false;
        loop {
            let failure = match self.send_ping().await {
                Ok(response) => return Ok(Some(response)),
                Err(failure) => failure,
            };
            match &self.server {
                Some(server) if failure.kind == FailureKind::Unreachable => {
                    let (server, endpoint) = (server.clone(), self.endpoint.clone());
                    was_launched |=
                        run_blocking(move || server.ensure_running(was_launched, &endpoint)).await?;
                }
                // Nothing is starting this endpoint. The model request will fail with a better error.
                None if !self.endpoint.provider.scales_to_zero => return Ok(None),
                _ => {}
            }
            *last_failure.lock().expect("not poisoned") = failure;
            sleep(poll_interval).await;
            poll_interval = (poll_interval + INITIAL_POLL_INTERVAL).min(MAX_POLL_INTERVAL);
        }
    }

    /// Sends a request that uses no tokens. Fails only if the endpoint is not ready.
    async fn send_ping(&self) -> Result<Response, Failure> {
        let endpoint = &self.endpoint;
        let request = if endpoint.is_ollama() {
            // This loads the model and sets its idle timeout, which Ollama's other APIs cannot do.
            let mut load_request = json!({ "model": self.model, "stream": false });
            if let Some(keep_awake) = self.keep_awake {
                load_request["keep_alive"] = keep_awake.as_secs().into();
            }
            endpoint
                .build_request(Method::POST, endpoint.build_native_url("api/generate"))?
                .json(&load_request)
        } else {
            endpoint.build_request(Method::GET, endpoint.build_url("models"))?
        };
        let response = request.send().await?;
        let status = response.status().as_u16();
        trace!(provider = endpoint.provider.name, status, "endpoint pinged");
        if matches!(status, 502..=504) {
            return Err(http::read_failure(response).await);
        }
        self.lock_state().last_response_at = Some(Instant::now());
        Ok(response)
    }
}

/// Pings until `keep_awake` has passed without activity, or the model is dropped.
async fn run_keep_alive_loop(lifecycle: Weak<EndpointLifecycle>, keep_awake: Duration) {
    let ping_interval = MAX_PING_INTERVAL.min(keep_awake / 4);
    loop {
        sleep(ping_interval).await;
        let Some(lifecycle) = lifecycle.upgrade() else { return };
        {
            let mut state = lifecycle.lock_state();
            state.is_pinging = state
                .last_activity_at
                .is_some_and(|last_activity_at| last_activity_at.elapsed() < keep_awake);
            if !state.is_pinging {
                return;
            }
        }
        let _ = timeout(MAX_PING_INTERVAL, lifecycle.send_ping()).await;
    }
}
