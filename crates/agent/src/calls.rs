//! Executes the tool calls of one reply.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;
use tenon_model::StopReason;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Event, ToolCall, ToolOutput};
use tenon_runtime::{CallContext, CallRequest, Runtime};

use crate::{Agent, Error, log::Record, loop_detector::LoopDetector};

const MAX_CONCURRENT_CALLS: usize = 8;

/// Why a call is not run. The message is the call's result, and so addresses the model.
#[derive(Debug, thiserror::Error)]
enum InvalidCall {
    #[error("`{tool}` is not available to this subagent.")]
    ToolUnavailable { tool: String },
    #[error(
        "The arguments were cut off at the output limit, so nothing ran. \
         Do it in smaller steps, such as a short write and then edits."
    )]
    TruncatedArguments,
    #[error("The arguments are not valid JSON ({0}), so nothing ran. Call again.")]
    MalformedArguments(serde_json::Error),
}

type ParsedCall = (ToolCall, Result<Value, InvalidCall>);

impl Agent {
    /// Runs `calls` and records their results. Consecutive read-only calls run concurrently. Any other call
    /// waits for the preceding ones. Every call gets a result, even after an interrupt.
    pub(crate) async fn run_calls(
        &mut self,
        calls: Vec<ToolCall>,
        stop: StopReason,
        loop_detector: &mut LoopDetector,
    ) -> Result<(), Error> {
        self.call_context.set_result_budget(self.model.context_window(), calls.len());
        let (runtime, call_context) = (self.runtime.clone(), self.call_context.clone());
        let mut remaining_count = calls.len();
        let parse_call = |call| {
            let arguments = self.parse_arguments(&call, stop);
            (call, arguments)
        };
        let calls = Vec::from_iter(calls.into_iter().map(parse_call));
        let batches = match calls.len() {
            1 => vec![calls],
            _ => {
                let runtime = runtime.clone();
                run_blocking(move || group_concurrent_calls(&runtime, calls)).await
            }
        };
        let mut detected_loops = Vec::new();
        for batch in batches {
            let call_futures: Vec<_> = batch
                .into_iter()
                .map(|(call, arguments)| execute_call(&runtime, call, arguments, &call_context))
                .collect();
            let mut results = stream::iter(call_futures).buffered(MAX_CONCURRENT_CALLS);
            while let Some((call, output)) = results.next().await {
                detected_loops.extend(loop_detector.record_call(&call, &output));
                self.append_record(Record::Result { call_id: call.id, name: call.name, output })?;
                remaining_count -= 1;
                // The last result is written during the next model request.
                if remaining_count > 0 {
                    self.log.flush().await?;
                }
            }
        }
        self.check_interrupt()?;
        // If the trust check fails, every further call would be denied, so end the turn.
        self.runtime.workspace.check_pinned_files().await?;
        if loop_detector.is_failure_limit_reached() {
            return Err(Error::RepeatedFailure);
        }
        if let Some(description) = detected_loops.pop() {
            tracing::debug!(agent = self.id, "tool call loop detected");
            call_context.emit_warning(format!("the model seems to be in a loop: {description}"));
            self.append_record(Record::new_note(format!(
                "You are in a loop: {description}. Try another way, or stop and say what blocks you."
            )))?;
        }
        Ok(())
    }

    fn parse_arguments(&self, call: &ToolCall, stop: StopReason) -> Result<Value, InvalidCall> {
        if self.subagent.as_ref().is_some_and(|subagent| !subagent.is_tool_allowed(&call.name)) {
            return Err(InvalidCall::ToolUnavailable { tool: call.name.clone() });
        }
        match serde_json::from_str(&call.arguments) {
            Ok(arguments) => Ok(arguments),
            Err(_) if stop == StopReason::Length => Err(InvalidCall::TruncatedArguments),
            Err(_) if call.arguments.trim().is_empty() => Ok(Value::Null),
            Err(error) => Err(InvalidCall::MalformedArguments(error)),
        }
    }
}

/// Splits `calls` into consecutive batches whose calls can run concurrently. Blocks, because classifying a
/// shell command evaluates the permission policy.
fn group_concurrent_calls(runtime: &Runtime, calls: Vec<ParsedCall>) -> Vec<Vec<ParsedCall>> {
    let (mut batches, mut was_parallel_safe) = (Vec::<Vec<_>>::new(), false);
    for (call, arguments) in calls {
        let is_parallel_safe =
            arguments.as_ref().is_ok_and(|arguments| runtime.is_parallel_safe(&call.name, arguments));
        match batches.last_mut() {
            Some(batch) if was_parallel_safe && is_parallel_safe => batch.push((call, arguments)),
            _ => batches.push(vec![(call, arguments)]),
        }
        was_parallel_safe = is_parallel_safe;
    }
    batches
}

async fn execute_call(
    runtime: &Arc<Runtime>,
    call: ToolCall,
    arguments: Result<Value, InvalidCall>,
    call_context: &CallContext,
) -> (ToolCall, ToolOutput) {
    // Concurrent subagents may generate the same call IDs, so prefix them with the parent call's ID.
    let id = call_context
        .parent_call_id
        .as_ref()
        .map_or_else(|| call.id.clone(), |parent| format!("{parent}.{}", call.id));
    let tool = call.name.clone();
    let output = match arguments {
        Ok(arguments) => runtime.call_tool(CallRequest { id, tool, arguments }, call_context).await.output,
        Err(error) => {
            let (parent, output) =
                (call_context.parent_call_id.clone(), ToolOutput::from_error(error.to_string()));
            call_context.frontend.emit_event(Event::CallStarted {
                id: id.clone(),
                parent,
                tool,
                input: Value::Null,
            });
            call_context.frontend.emit_event(Event::CallFinished { id, output: output.clone() });
            output
        }
    };
    (call, output)
}
