//! A newline-delimited JSON-RPC client for a child process, as used by both MCP and ACP.

use std::{process::Command, sync::mpsc::RecvTimeoutError, time::Instant};

use serde_json::{Value, json};

use crate::{output::ProcessOutput, process::Process, timeout::TEST_TIMEOUT};

pub struct RpcClient {
    pub process: Process,
    request_count: u64,
    /// All notifications received so far.
    pub notifications: Vec<Value>,
}

impl RpcClient {
    #[track_caller]
    pub fn spawn(mut command: Command) -> Self {
        Self { process: Process::spawn_with_stdin(&mut command), request_count: 0, notifications: Vec::new() }
    }

    fn write_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.write_stdin(format!("{message}\n"));
    }

    pub fn send_notification(&mut self, method: &str, params: Value) {
        self.write_message(json!({ "method": method, "params": params }));
    }

    /// Sends a request, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.request_count += 1;
        self.write_message(json!({ "id": self.request_count, "method": method, "params": params }));
        self.request_count
    }

    pub fn send_response(&mut self, request: &Value, result: Value) {
        self.write_message(json!({ "id": request["id"], "result": result }));
    }

    /// Returns the next message that satisfies `predicate`. Panics if a non-notification precedes it.
    #[track_caller]
    pub fn wait_for_message(&mut self, description: &str, predicate: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + TEST_TIMEOUT;
        loop {
            let line = match self.process.read_stdout_line_before(deadline) {
                Ok(line) => line,
                Err(error) => {
                    let cause = match error {
                        RecvTimeoutError::Timeout => "timed out waiting for",
                        RecvTimeoutError::Disconnected => "stdout was closed before",
                    };
                    let notifications = &self.notifications;
                    self.process
                        .kill_and_panic(&format!("{cause} {description}\nreceived: {notifications:#?}"))
                }
            };
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            if message["id"].is_null() {
                self.notifications.push(message.clone());
            }
            if predicate(&message) {
                return message;
            }
            assert!(message["id"].is_null(), "expected {description}, but received {message:#}");
        }
    }

    /// Returns the next request or notification whose method is `method`.
    #[track_caller]
    pub fn wait_for_method(&mut self, method: &str) -> Value {
        self.wait_for_message(&format!("a `{method}` message"), |message| message["method"] == method)
    }

    /// Returns the result of the request `id`, or `{"error": ...}`.
    #[track_caller]
    pub fn wait_for_response(&mut self, id: u64) -> Value {
        let mut response = self.wait_for_message(&format!("the response to request {id}"), |message| {
            message["id"] == id && message["method"].is_null()
        });
        if response["error"].is_null() {
            response["result"].take()
        } else {
            json!({ "error": response["error"] })
        }
    }

    #[track_caller]
    pub fn call_method(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.wait_for_response(id)
    }

    /// Closes the child's stdin, and waits for it to exit.
    #[track_caller]
    pub fn close_and_wait(self) -> ProcessOutput {
        self.process.wait_for_output()
    }
}
