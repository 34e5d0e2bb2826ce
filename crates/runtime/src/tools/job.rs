//! The `job` tool, which polls or stops a background command.

use std::time::Duration;

use tenon_exec::RunOutcome;
use tenon_tools::JobArguments;

use super::{ToolContext, ToolError, ToolResult, action::Tool, shell};
use crate::Runtime;

/// How long `job` waits for new output, so that a polling model does not busy-loop.
const POLL_TIMEOUT: Duration = Duration::from_secs(2);

impl Tool for JobArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let jobs = &cx.runtime.jobs;
        let Some(job) = self.id.to_string().trim_matches('"').parse().ok().and_then(|id| jobs.get(id)) else {
            return Err(ToolError::UnknownJob { id: self.id, running: jobs.list_running() });
        };
        if self.stop {
            job.stop().await;
        }
        cx.call_context
            .cancel
            .run_until_cancelled(tokio::time::timeout(POLL_TIMEOUT, job.wait_for_update()))
            .await;
        // Read the outcome before the output, so that output written just before exit is not lost.
        let outcome = job.outcome();
        let (mut output, discarded_range) = job.take_output();
        let Runtime { redactor, history_filter, .. } = &*cx.runtime;
        output.insert_str(0, &job.take_partial_secret());
        if outcome.is_none() {
            redactor.scan_for_result().await;
            job.hold_partial_secret(output.split_off(redactor.find_partial_secret(&output)));
        }
        let output = history_filter.filter_output(&job.command, false, output, &cx.call_context.cancel).await;
        let mut result = ToolResult::from_text(match outcome {
            Some(Ok(RunOutcome::Cancelled)) => format!("{output}[Stopped.]"),
            Some(outcome) => shell::append_exit_status(output, outcome, job.sandboxed),
            None => format!("{output}[Still running.]"),
        });
        shell::add_discarded_note(&mut result, discarded_range, &cx);
        Ok(result)
    }
}
