//! The `shell` tool.

use std::{io, time::Duration};

use serde_json::json;
use tenon_exec::{Capture, DiscardedRange, Run, RunOutcome};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::ToolOutput;
use tenon_tools::ShellArguments;
use tokio_util::sync::CancellationToken;

use super::{ToolContext, ToolError, ToolResult, action::Tool, job_registry::MAX_OUTPUT_BYTES};
use crate::sandbox::NewRepository;

/// The maximum amount of output that is streamed to the front end while the command runs.
const MAX_PROGRESS_BYTES: usize = 256 << 10;
const DEFAULT_TIMEOUT_SECONDS: f64 = 120.0;
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;
/// Lowercase fragments of the errors that programs print when the sandbox blocks them.
#[rustfmt::skip]
const SANDBOX_ERROR_PATTERNS: &[&str] = &[
    "read-only file system", "operation not permitted", "permission denied", "resource busy", "unreachable",
    "resolve", "name resolution", "connect", "network", "erofs", "eperm", "eai_again", "enotfound", "eacces",
    "not a directory", "no such device", "file exists", "unable to write", "could not lock",
];

impl Tool for ShellArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let seconds =
            self.timeout.filter(|&seconds| seconds > 0.0).map(|seconds| seconds.min(MAX_TIMEOUT_SECONDS));
        cx.runtime.history_filter.prepare_for_command(&self.command, &cx.call_context.cancel).await;
        if self.background {
            let timeout = seconds.map_or(Duration::MAX, Duration::from_secs_f64);
            let id = start_job(self.command, timeout, cx);
            let text = format!("Started job {id}. Use `job` to get its output or to stop it.");
            return Ok(ToolResult {
                output: ToolOutput {
                    user_text: Some(format!("Started job {id}.")),
                    ..ToolOutput::from_text(text)
                },
                script_value: Some(json!({ "job": id })),
            });
        }
        let timeout = Duration::from_secs_f64(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
        let (mut capture, mut progress) = (Capture::new(MAX_OUTPUT_BYTES), ProgressBuffer::default());
        let on_output = |bytes: &[u8]| {
            capture.push(bytes);
            progress.emit_complete_lines(bytes, &cx);
        };
        let outcome = run_command(&self.command, timeout, &cx, &cx.call_context.cancel, on_output).await;
        let (output, discarded_range) = capture.take_output();
        let (history_filter, cancel) = (&cx.runtime.history_filter, &cx.call_context.cancel);
        let output = history_filter.filter_output(&self.command, cx.required_approval, output, cancel).await;
        let value = match outcome {
            Ok(RunOutcome::Exited(code)) if cx.is_in_script() => {
                Some(json!({ "output": output, "exit_code": code }))
            }
            _ => None,
        };
        let is_error = !matches!(outcome, Ok(RunOutcome::Exited(0)));
        let text = match (is_error, output.is_empty()) {
            (false, true) => "(no output)".into(),
            (false, false) => output,
            (true, _) => append_exit_status(output, &outcome, cx.sandboxed),
        };
        let mut result = ToolResult {
            output: ToolOutput { is_error, ..ToolOutput::from_text(text) },
            script_value: value,
        };
        add_discarded_note(&mut result, discarded_range, &cx);
        Ok(result)
    }
}

/// States `discarded_range` at the end of `result`. The marker in the output is not enough, because the model
/// is shown only the head and the tail of a long result.
pub fn add_discarded_note(
    result: &mut ToolResult,
    discarded_range: Option<DiscardedRange>,
    cx: &ToolContext,
) {
    if let Some(range) = discarded_range {
        let limit_mib = MAX_OUTPUT_BYTES >> 20;
        let advice = "To keep all of it, redirect it to a file";
        cx.add_note(result, format!("[The command's output exceeded {limit_mib} MiB: {range}. {advice}.]"));
    }
}

/// Runs `command` in the background, and returns the id of its job.
fn start_job(command: String, timeout: Duration, cx: ToolContext) -> usize {
    let (id, job) = cx.runtime.jobs.add_job(command, cx.sandboxed);
    tracing::debug!(job_id = id, sandboxed = cx.sandboxed, "background job started");
    tokio::spawn(async move {
        // The shell waits for its background children, so that stopping the job terminates them too.
        let script = format!("trap wait EXIT; {}", job.command);
        job.set_outcome(
            run_command(&script, timeout, &cx, &job.stop_token, |bytes| job.append_output(bytes)).await,
        );
        tracing::debug!(job_id = id, "background job ended");
    });
    id
}

/// Runs `script`, inside the sandbox if `cx.sandboxed` is set.
async fn run_command(
    script: &str,
    timeout: Duration,
    cx: &ToolContext,
    cancel: &CancellationToken,
    mut on_output: impl FnMut(&[u8]),
) -> io::Result<RunOutcome> {
    let crate::Runtime { workspace, paths, permissions, .. } = &*cx.runtime;
    let repository = cx.sandboxed.then(|| NewRepository::detect_init(&paths.project, script)).flatten();
    let (command, input, _guard) = if cx.sandboxed {
        let confined = permissions.build_sandboxed_command(script, repository.as_ref()).await?;
        (confined.command, confined.input, Some(confined.guard))
    } else {
        let environment = &workspace.config().environment;
        let argv = environment.build_shell_arguments(script);
        let mut command = environment.build_command(&argv[0]);
        command.args(&argv[1..]).current_dir(&paths.cwd);
        (command, Vec::new(), None)
    };
    let run = Run { command, input: &input, timeout, merge_streams: true };
    let outcome = run.wait(cancel, |_, bytes| on_output(bytes)).await;
    tracing::debug!(call_id = cx.call_id, outcome = ?outcome.as_ref().map_err(io::Error::kind), "command ended");
    if let Some(repository) = repository
        && run_blocking(move || repository.sanitize_contents()).await?
    {
        on_output(
            b"[Git hooks and config keys that sandboxed commands may not create were removed from .git.]\n",
        );
    }
    outcome
}

/// Appends a line to `output` that describes how the command ended.
pub fn append_exit_status(output: String, outcome: &io::Result<RunOutcome>, sandboxed: bool) -> String {
    let mut status_text = match outcome {
        Ok(RunOutcome::Exited(code)) => format!("Exit code {code}."),
        Ok(RunOutcome::TimedOut) => {
            "Timed out, and was stopped. Give a longer timeout, or run it in the background.".into()
        }
        Ok(RunOutcome::Cancelled) => "Interrupted.".into(),
        Err(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
            "Could not start: the command is too long for this system. Put long text in a file with `write`."
                .into()
        }
        Err(error) => format!("Could not start: {error}."),
    };
    let output_tail = output[output.ceil_char_boundary(output.len().saturating_sub(8192))..].to_lowercase();
    let is_likely_sandbox_error = match outcome {
        Ok(RunOutcome::Exited(0)) => false,
        Ok(_) => SANDBOX_ERROR_PATTERNS.iter().any(|pattern| output_tail.contains(pattern)),
        Err(error) => error.kind() == io::ErrorKind::Other,
    };
    if sandboxed && is_likely_sandbox_error {
        status_text += " It ran in a sandbox with no network, which writes only to the project, temp and caches of its own. \
            If that stopped it, call again with outside_sandbox, and the user is asked.";
    }
    let separator = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    format!("{output}{separator}[{status_text}]")
}

/// Buffers live output into complete lines, so that credentials are not split before redaction.
#[derive(Default)]
struct ProgressBuffer {
    partial_line: Vec<u8>,
    total_bytes: usize,
}

impl ProgressBuffer {
    fn emit_complete_lines(&mut self, bytes: &[u8], cx: &ToolContext) {
        self.total_bytes += bytes.len();
        if self.total_bytes > MAX_PROGRESS_BYTES {
            return;
        }
        let (lines, rest) = bytes.split_at(memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.partial_line.extend(lines);
            cx.emit_progress(String::from_utf8_lossy(&std::mem::take(&mut self.partial_line)).into_owned());
        }
        self.partial_line.extend(rest);
    }
}
