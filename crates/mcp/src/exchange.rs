//! Drives a request to its final result, handling input requests and task polling.

use std::{collections::HashSet, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    client::ActiveCall,
    connection::Connection,
    error::Failure,
    on_drop::OnDrop,
    wire::{RawResult, Request, parse_error_data},
};

/// Maximum number of round trips for one request while the server keeps requesting input.
const MAX_INPUT_ROUNDS: usize = 32;
/// The error code with which a server before 2026-07-28 requires the user to open a URL first.
const URL_ELICITATION_REQUIRED: i32 = -32042;

/// The fields that distinguish an interim result from a final one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InterimResult {
    result_type: Value,
    input_requests: Value,
    request_state: Value,
    /// Used only by revisions before 2026-07-28.
    task: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    task_id: String,
    status: String,
    status_message: Option<String>,
    #[serde(alias = "pollInterval")]
    poll_interval_ms: Option<f64>,
    #[serde(default)]
    input_requests: Map<String, Value>,
    result: Option<RawResult>,
    error: Option<Value>,
}

/// One logical request, which may take several round trips.
pub struct Exchange<'a> {
    pub connection: &'a Connection,
    pub active_call: &'a ActiveCall,
}

impl Exchange<'_> {
    /// Sends `request` and follow-up requests until the server returns a final result.
    pub async fn run(&self, mut request: Request) -> Result<RawResult, Failure> {
        for _ in 0..MAX_INPUT_ROUNDS {
            let response = match self.send(request.clone()).await {
                Err(Failure::Rejected(error)) if error.code.0 == URL_ELICITATION_REQUIRED => {
                    if self.elicit_urls(error.data.as_ref()).await {
                        continue;
                    }
                    return Err(Failure::Rejected(error));
                }
                response => response?,
            };
            let interim: InterimResult = serde_json::from_str(response.get())?;
            match interim.result_type.as_str() {
                Some("input_required") => {
                    let responses = match interim.input_requests.as_object() {
                        Some(input_requests) => {
                            self.collect_input_responses(input_requests.iter().collect()).await?.into()
                        }
                        None => Value::Null,
                    };
                    request = request
                        .with_param("inputResponses", responses)
                        .with_param("requestState", interim.request_state);
                }
                Some("task") => return self.wait_for_task(serde_json::from_str(response.get())?).await,
                _ if request.params.fields.contains_key("task") && interim.task.is_object() => {
                    return self.wait_for_task(serde_json::from_value(interim.task)?).await;
                }
                _ => return Ok(response),
            }
        }
        Err(Failure::InvalidResponse(format!("it still requested input after {MAX_INPUT_ROUNDS} rounds")))
    }

    async fn send(&self, request: Request) -> Result<RawResult, Failure> {
        self.connection.send_request(request, Some(self.active_call)).await
    }

    /// Presents each URL elicitation in `data`. Returns `true` if the user accepted all of them.
    async fn elicit_urls(&self, data: Option<&Value>) -> bool {
        let elicitations = data.and_then(|data| data["elicitations"].as_array());
        let Some(elicitations) = elicitations.filter(|elicitations| !elicitations.is_empty()) else {
            return false;
        };
        for elicitation in elicitations {
            let response = self
                .connection
                .client
                .handle_server_request("elicitation/create", elicitation, Some(self.active_call))
                .await;
            if !response.is_ok_and(|response| response["action"] == "accept") {
                return false;
            }
        }
        true
    }

    async fn collect_input_responses(
        &self,
        input_requests: Vec<(&String, &Value)>,
    ) -> Result<Map<String, Value>, Failure> {
        let mut responses = Map::new();
        for (key, input_request) in input_requests {
            let method = input_request["method"].as_str().unwrap_or_default();
            let response = self
                .connection
                .client
                .handle_server_request(method, &input_request["params"], Some(self.active_call))
                .await;
            responses.insert(
                key.clone(),
                response.map_err(|error| Failure::InvalidResponse(error.message.into()))?,
            );
        }
        Ok(responses)
    }

    /// Waits for the result of `task`. Dropping the future cancels the task on the server.
    async fn wait_for_task(&self, task: Task) -> Result<RawResult, Failure> {
        let cancel_request = Request::new("tasks/cancel").with_param("taskId", task.task_id.clone());
        let cancel_guard = OnDrop::new(|| self.connection.send_cancel_request(cancel_request));
        let result = self.poll_task(task).await.map_err(Failure::into_non_retryable);
        cancel_guard.skip_action();
        result
    }

    async fn poll_task(&self, mut task: Task) -> Result<RawResult, Failure> {
        let id = task.task_id.clone();
        let task_request = |method| Request::new(method).with_param("taskId", id.clone());
        let (mut answered_keys, mut last_message) = (HashSet::new(), None);
        loop {
            self.active_call.record_progress();
            if let Some(message) =
                task.status_message.clone().filter(|message| Some(message) != last_message.as_ref())
            {
                self.connection.client.report_progress(self.active_call, message.clone());
                last_message = Some(message);
            }
            match (task.status.as_str(), task.result) {
                ("working", _) => {}
                // `tasks/result` blocks until the task ends, and lets a legacy server send input requests.
                _ if !self.connection.is_modern => return self.send(task_request("tasks/result")).await,
                ("completed", Some(result)) => return Ok(result),
                ("failed" | "cancelled", _) => {
                    let reason =
                        task.status_message.unwrap_or_else(|| format!("the task is {}", task.status));
                    let error = task.error.unwrap_or_else(|| serde_json::json!({ "message": reason }));
                    return Err(Failure::Rejected(parse_error_data(error)));
                }
                _ => {
                    let unanswered =
                        task.input_requests.iter().filter(|(key, _)| answered_keys.insert((*key).clone()));
                    let responses = self.collect_input_responses(unanswered.collect()).await?;
                    if !responses.is_empty() {
                        self.send(task_request("tasks/update").with_param("inputResponses", responses))
                            .await?;
                    }
                }
            }
            let interval_ms = task.poll_interval_ms.unwrap_or(500.0).clamp(10.0, 30_000.0);
            tokio::time::sleep(Duration::from_secs_f64(interval_ms / 1000.0)).await;
            task = serde_json::from_str(self.send(task_request("tasks/get")).await?.get())?;
        }
    }
}
