//! The mock HTTP server, which records requests and responds from a script.

use std::{
    collections::BTreeMap,
    io, mem,
    net::{SocketAddr, TcpListener, TcpStream},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::Value;

use crate::{
    Api, Fault, Request, Step,
    http::Connection,
    render,
    step::StepKind,
    validation::{Violation, validate_request},
};

/// Long, because it expires only when a test has already failed.
const REQUEST_WAIT_TIMEOUT: Duration = Duration::from_secs(60);
/// An odd size, so that chunk boundaries fall inside lines and multi-byte characters.
const RAW_CHUNK_BYTES: usize = 61;

type Script = dyn FnMut(&Request) -> Option<Step> + Send;

pub struct MockModel {
    address: SocketAddr,
    server: Arc<Server>,
    listener: Option<JoinHandle<()>>,
}

struct Server {
    api: Api,
    script: Mutex<Box<Script>>,
    state: Mutex<ServerState>,
    changed: Condvar,
}

#[derive(Default)]
struct ServerState {
    requests: Vec<Request>,
    auxiliary_requests: Vec<Request>,
    violations: Vec<String>,
    static_responses: BTreeMap<String, Value>,
    scaled_to_zero: bool,
    stopped: bool,
}

impl MockModel {
    /// Starts a server that responds to each model request with the next of `steps`.
    pub fn start(api: Api, steps: impl IntoIterator<Item = Step>) -> Self {
        let mut steps = Vec::from_iter(steps).into_iter();
        Self::start_with_script(api, Box::new(move |_| steps.next()))
    }

    /// Starts a server that responds to each model request with the step that `handler` returns.
    pub fn start_with_handler(api: Api, mut handler: impl FnMut(&Request) -> Step + Send + 'static) -> Self {
        Self::start_with_script(api, Box::new(move |request| Some(handler(request))))
    }

    fn start_with_script(api: Api, script: Box<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let address = listener.local_addr().expect("a bound address");
        let shared =
            Arc::new(Server { api, script: script.into(), state: Mutex::default(), changed: Condvar::new() });
        let server = shared.clone();
        let listener = thread::spawn(move || {
            for (connection_index, stream) in
                listener.incoming().flatten().take_while(|_| !server.lock_state().stopped).enumerate()
            {
                let server = server.clone();
                thread::spawn(move || server.serve_connection(Connection::new(stream, connection_index)?));
            }
        });
        Self { address, server: shared, listener: Some(listener) }
    }

    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Returns the model requests received so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.server.lock_state().requests.clone()
    }

    /// Returns all other requests, and those received while scaled to zero. They do not consume a step.
    pub fn auxiliary_requests(&self) -> Vec<Request> {
        self.server.lock_state().auxiliary_requests.clone()
    }

    /// Returns the tool results in the last model request.
    pub fn last_tool_results(&self) -> Vec<String> {
        self.server.lock_state().requests.last().map(Request::tool_results).unwrap_or_default()
    }

    /// Serves `body` at `path`, which includes any query string. Unregistered paths return 404.
    pub fn serve_json(&self, path: &str, body: Value) {
        self.server.lock_state().static_responses.insert(path.into(), body);
    }

    /// While `scaled_to_zero` is `true`, every request receives a 503 response.
    pub fn set_scaled_to_zero(&self, scaled_to_zero: bool) {
        self.server.lock_state().scaled_to_zero = scaled_to_zero;
    }

    /// Removes and returns the recorded violations, so that they do not fail the test on drop.
    pub fn take_violations(&self) -> Vec<String> {
        mem::take(&mut self.server.lock_state().violations)
    }

    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) {
        let wait_result =
            self.server.changed.wait_timeout_while(self.server.lock_state(), REQUEST_WAIT_TIMEOUT, |state| {
                state.requests.len() < count
            });
        let received_count = wait_result.unwrap_or_else(PoisonError::into_inner).0.requests.len();
        assert!(received_count >= count, "expected {count} requests, received {received_count}");
    }

    /// Asserts that each request body starts with the previous body, excluding its closing `]}`.
    #[track_caller]
    pub fn assert_requests_are_append_only(&self) {
        let requests = self.requests();
        assert!(requests.len() > 1, "{} requests are too few to compare", requests.len());
        for (index, (previous, next)) in requests.iter().zip(&requests[1..]).enumerate() {
            let common_length = previous.body.iter().zip(&next.body).take_while(|(a, b)| a == b).count();
            let excerpt = |body: &[u8]| {
                String::from_utf8_lossy(
                    &body[common_length.saturating_sub(80)..body.len().min(common_length + 160)],
                )
                .into_owned()
            };
            assert!(
                matches!(&previous.body[common_length..], b"" | b"]}"),
                "request {} differs from the previous request at byte {common_length}:\n{}\n{}",
                index + 1,
                excerpt(&previous.body),
                excerpt(&next.body),
            );
        }
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        self.server.lock_state().stopped = true;
        // Connect once to unblock the listener's `accept` call.
        if let (Ok(_), Some(listener)) = (TcpStream::connect(self.address), self.listener.take()) {
            let _ = listener.join();
        }
        let violations = self.take_violations().join("\n");
        match violations.as_str() {
            "" => {}
            _ if thread::panicking() => eprintln!("the mock model also rejected:\n{violations}"),
            _ => panic!("the mock model rejected:\n{violations}"),
        }
    }
}

impl Server {
    fn lock_state(&self) -> MutexGuard<'_, ServerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve_connection(&self, mut connection: Connection) -> io::Result<()> {
        loop {
            let request = connection.read_request(self.api)?;
            if self.lock_state().stopped {
                return Ok(());
            }
            let (step, request_index) = self.select_step(&request);
            let Step { headers, chunk_delay, .. } = &step;
            match &step.kind {
                StepKind::HttpResponse(status, body) => connection.send_response(*status, headers, body)?,
                StepKind::ContextOverflow => {
                    connection.send_response(400, headers, &render::render_overflow_error(self.api))?
                }
                StepKind::CloseConnection => return Ok(()),
                StepKind::RawStream(events) => {
                    let size = RAW_CHUNK_BYTES.max(events.len() / 256);
                    connection.send_chunked_response(
                        headers,
                        events.as_bytes().chunks(size),
                        *chunk_delay,
                        true,
                    )?;
                }
                StepKind::Reply => {
                    let events = render::render_events(&step, &request, request_index);
                    connection.send_chunked_response(
                        headers,
                        events.iter().map(String::as_bytes),
                        *chunk_delay,
                        true,
                    )?;
                }
                &StepKind::Faulty(fault, after) => {
                    let mut events = render::render_events(&step, &request, request_index);
                    let text = Value::from(render::split_in_half(&step.text).next()).to_string();
                    let after = after.or_else(|| events.iter().position(|event| event.contains(&text)));
                    let fault_index = events.len().min(after.unwrap_or_default() + 1);
                    match fault {
                        Fault::Stall | Fault::Disconnect => events.truncate(fault_index),
                        Fault::MalformedEvent => events.insert(fault_index, "data: {\"unfinished\n\n".into()),
                        Fault::Restart => events = [&events[..fault_index], &events].concat(),
                    }
                    let finish = matches!(fault, Fault::MalformedEvent | Fault::Restart);
                    connection.send_chunked_response(
                        headers,
                        events.iter().map(String::as_bytes),
                        *chunk_delay,
                        finish,
                    )?;
                    match fault {
                        Fault::Stall => return connection.wait_for_disconnect(),
                        Fault::Disconnect => return Ok(()),
                        Fault::MalformedEvent | Fault::Restart => {}
                    }
                }
            }
        }
    }

    /// Records `request`, and returns the step to respond with and the request's index.
    fn select_step(&self, request: &Request) -> (Step, usize) {
        let mut state = self.lock_state();
        self.changed.notify_all();
        if state.scaled_to_zero || !self.api.is_completion_path(&request.path) {
            state.auxiliary_requests.push(request.clone());
            let step = match state.static_responses.get(&request.path) {
                _ if state.scaled_to_zero => {
                    Step::http_response(503, r#"{"error":{"message":"Loading model"}}"#)
                }
                Some(body) => Step::http_response(200, &body.to_string()),
                None => Step::http_response(404, r#"{"error":{"message":"No such page"}}"#),
            };
            return (step, 0);
        }
        let request_index = state.requests.len();
        state.requests.push(request.clone());
        drop(state);

        let step = validate_request(request).and_then(|()| {
            let mut script = self.script.lock().unwrap_or_else(PoisonError::into_inner);
            let step =
                catch_unwind(AssertUnwindSafe(|| script(request))).map_err(|_| Violation::ScriptPanicked)?;
            step.ok_or(Violation::ScriptExhausted)
        });
        let step = step.unwrap_or_else(|violation| {
            self.lock_state()
                .violations
                .push(format!("request {request_index} ({:?}): {violation}", self.api));
            Step::http_response(
                400,
                &render::render_error(self.api, "mock_violation", &violation.to_string()),
            )
        });
        (step, request_index)
    }
}
