//! Tool calls.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use rmcp::model::ErrorCode;
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    CallObserver, Error, ServerHandle,
    connection::Connection,
    error::Failure,
    exchange::Exchange,
    request_headers,
    wire::{self, RawResult, Request},
};

/// The result of a tool call.
#[derive(Debug, Clone, PartialEq)]
pub struct CallResult {
    /// MCP content blocks, as the server sent them.
    pub content: Vec<Value>,
    pub structured: Option<Value>,
    pub is_error: bool,
    /// A notice for the model to accompany the result, such as that the server was restarted.
    pub notice: Option<String>,
}

impl CallResult {
    fn parse(raw_result: RawResult) -> Result<Self, Failure> {
        let mut result: Map<String, Value> = wire::parse_result(raw_result)?;
        let content = match result.remove("content").unwrap_or_default() {
            Value::Array(blocks) => blocks,
            Value::Null => Vec::new(),
            Value::String(text) => vec![json!({ "type": "text", "text": text })],
            block => vec![block],
        };
        let structured = result.remove("structuredContent").filter(|value| !value.is_null());
        Ok(Self { content, structured, is_error: result.get("isError") == Some(&true.into()), notice: None })
    }
}

impl ServerHandle {
    /// Calls `tool`, starting the server if necessary. Cancelling or dropping the call sends a
    /// cancellation to the server.
    pub async fn call_tool(
        self: &Arc<Self>,
        tool: &str,
        arguments: Map<String, Value>,
        observer: Arc<dyn CallObserver>,
        cancel: &CancellationToken,
    ) -> Result<CallResult, Error> {
        if !self.config().is_tool_enabled(tool) {
            let fix = format!("change its `enabled_tools` or `disabled_tools` at {}", self.config().source);
            return Err(self.format_failure(Failure::with_fix(format!("has `{tool}` disabled"), fix)));
        }
        self.load_cached_state().await;
        if self.cached_listing().is_some_and(|listing| {
            listing.resource_tools.iter().any(|resource_tool| resource_tool.name == tool)
        }) {
            let call_future = self.call_resource_tool(tool, arguments, observer);
            return cancel.run_until_cancelled(call_future).await.unwrap_or(Err(Error::Cancelled));
        }
        let request = Request::new("tools/call").with_param("name", tool).with_param("arguments", arguments);
        let (request, observer, was_read_only) = (&request, &observer, self.is_read_only(tool));
        let is_outcome_unknown = &AtomicBool::new(false);
        let call_future = self.with_connection(|connection| async move {
            // The call may have been approved because the cached listing marked the tool as read-only.
            if was_read_only == Some(true) && self.is_read_only(tool) == Some(false) {
                let cause = format!("no longer marks `{tool}` as read-only, so the call was not sent");
                return Err(Failure::with_fix(cause, "call it again if side effects are acceptable"));
            }
            self.record_call(&connection);
            let send = || {
                self.run_exchange(
                    &connection,
                    self.prepare_request(request.clone(), &connection, tool),
                    observer.clone(),
                )
            };
            let response = match send().await {
                // The call was not executed because the tool's header parameters changed, so retry it.
                Err(Failure::Rejected(error))
                    if error.code == ErrorCode::HEADER_MISMATCH && connection.is_modern_http() =>
                {
                    tracing::debug!(
                        server = self.config().id(),
                        "retrying a call with new header parameters"
                    );
                    self.with_startup_timeout(self.fetch_listing(&connection, false)).await?;
                    send().await
                }
                response => response,
            };
            is_outcome_unknown.store(response.as_ref().is_err_and(Failure::is_outcome_unknown), Relaxed);
            CallResult::parse(response?)
                .map(|result| CallResult { notice: self.take_restart_notice(&connection), ..result })
        });
        match cancel.run_until_cancelled(call_future).await.unwrap_or(Err(Error::Cancelled)) {
            Err(error) if is_outcome_unknown.load(Relaxed) => Err(Error::OutcomeUnknown(Box::new(error))),
            result => result,
        }
    }

    fn take_restart_notice(&self, connection: &Arc<Connection>) -> Option<String> {
        let id = self.config().id();
        // Without sessions, a remote server's state does not depend on the connection.
        (self.has_lost_state(connection) && !connection.is_modern_http())
            .then(|| format!("Server `{id}` was restarted, so any state from earlier calls is lost."))
    }

    fn is_read_only(&self, tool: &str) -> Option<bool> {
        Some(self.cached_listing()?.get_tool(tool)?.read_only)
    }

    /// Adds the header parameters and task option that the definition of `tool` requires.
    fn prepare_request(&self, mut request: Request, connection: &Connection, tool: &str) -> Request {
        let definition_field = |name| {
            self.cached_listing()
                .and_then(|listing| listing.get_tool(tool)?.read_field(name))
                .unwrap_or_default()
        };
        if connection.is_modern_http() {
            request.header_params =
                request_headers::find_header_params(&definition_field("inputSchema")).unwrap_or_default();
        }
        // Before 2026-07-28, the client has to request task execution explicitly.
        let has_tasks = !connection.is_modern && !connection.get_capability("tasks").is_null();
        if has_tasks && definition_field("execution")["taskSupport"] == "required" {
            request = request.with_param("task", json!({}));
        }
        request
    }

    /// Runs `request` to its final result, subject to the server's tool timeout.
    pub(crate) async fn run_exchange(
        &self,
        connection: &Connection,
        request: Request,
        observer: Arc<dyn CallObserver>,
    ) -> Result<RawResult, Failure> {
        let (active_call, _call_guard) = connection.client.register_call(observer);
        let exchange = Exchange { connection, active_call: &active_call };
        tokio::select! {
            biased;
            response = exchange.run(request) => response,
            failure = connection.client.wait_for_timeout(&active_call, self.config().tool_timeout) => Err(failure),
        }
    }
}
