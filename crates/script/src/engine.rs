//! Runs scripts in worker processes and dispatches their tool calls to the host.

use std::{
    io, mem,
    pin::pin,
    sync::Mutex,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesUnordered},
};
use serde_json::Value;
use tenon_exec::Capture;
use tokio::{process::Command, select, sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    CallRecord, CallStatus, CallTarget, Host, Limits, ScriptError, ScriptOutcome, ToolCallError,
    limits::MIB,
    wire::{self, FromWorker, ToWorker},
    worker_process::WorkerProcess,
};

const MAX_SOURCE_BYTES: usize = 4 * MIB;
/// How long cancelled calls may take to notify their servers and return.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs scripts, each in a fresh JavaScript realm in a worker process.
pub struct Engine {
    launcher: Box<dyn Fn() -> io::Result<Command> + Send + Sync>,
    /// The worker of the last successful script, kept for reuse.
    idle_worker: Mutex<Option<WorkerProcess>>,
}

impl Engine {
    /// `launcher` returns the command for a process that calls [`run_worker`](crate::run_worker). No process
    /// is started until the first script runs.
    pub fn new(launcher: impl Fn() -> io::Result<Command> + Send + Sync + 'static) -> Self {
        Self { launcher: Box::new(launcher), idle_worker: Mutex::new(None) }
    }

    /// Runs `code` until it finishes, exceeds `limits` or `cancel` fires. Runs may be concurrent.
    pub async fn run(
        &self,
        code: &str,
        host: &dyn Host,
        limits: Limits,
        cancel: &CancellationToken,
    ) -> ScriptOutcome {
        let started_at = Instant::now();
        let mut run = ScriptRun {
            host,
            cancel: cancel.child_token(),
            in_flight: FuturesUnordered::new(),
            calls: Vec::new(),
            logs: Capture::new(limits.logs),
        };
        let _cancel_if_dropped = run.cancel.clone().drop_guard();
        let result = cancel.run_until_cancelled(self.execute_script(code, limits, &mut run)).await;
        run.cancel_pending_calls().await;
        let (value, error) = match result {
            Some(Ok(value)) => (value, None),
            Some(Err(error)) => (None, Some(error)),
            None => (None, Some(ScriptError::Cancelled)),
        };
        tracing::debug!(
            call_count = run.calls.len(),
            is_error = error.is_some(),
            duration = ?started_at.elapsed(),
            "script finished"
        );
        let (logs, discarded_logs) = run.logs.take_output();
        ScriptOutcome { logs, discarded_logs, value, error, calls: run.calls }
    }

    async fn execute_script(
        &self,
        code: &str,
        limits: Limits,
        run: &mut ScriptRun<'_>,
    ) -> Result<Option<String>, ScriptError> {
        if code.len() > MAX_SOURCE_BYTES {
            return Err(ScriptError::SourceTooLarge { max_bytes: MAX_SOURCE_BYTES });
        }
        let mut worker = self.start_script(code, limits).await.map_err(ScriptError::SpawnFailed)?;
        match run.process_messages(&mut worker).await {
            Ok(Ok(value)) => {
                if !worker.has_high_memory_usage {
                    *self.idle_worker.lock().expect("not poisoned") = Some(worker);
                }
                Ok(value)
            }
            // The worker is not reused, because results of its calls may still be in transit.
            Ok(Err(error)) => Err(error),
            Err(_) => Err(worker.diagnose_exit(&limits).await),
        }
    }

    async fn start_script(&self, code: &str, limits: Limits) -> io::Result<WorkerProcess> {
        let message = ToWorker::Run(limits);
        let idle_worker = self.idle_worker.lock().expect("not poisoned").take();
        // If the idle worker was killed, the send fails before the script starts, so a retry is safe.
        if let Some(mut worker) = idle_worker
            && worker.sender.send(&message, code.as_bytes()).await.is_ok()
        {
            return Ok(worker);
        }
        tracing::debug!("starting a script worker");
        let mut worker = WorkerProcess::spawn((self.launcher)()?)?;
        worker.sender.send(&message, code.as_bytes()).await?;
        Ok(worker)
    }
}

/// The state of one script run. It outlives the worker, so logs and call records survive a worker crash.
struct ScriptRun<'a> {
    host: &'a dyn Host,
    cancel: CancellationToken,
    in_flight: FuturesUnordered<BoxFuture<'a, CompletedCall>>,
    calls: Vec<CallRecord>,
    logs: Capture,
}

struct CompletedCall {
    id: u32,
    /// An index into [`ScriptRun::calls`].
    record_index: usize,
    result: Result<Value, ToolCallError>,
}

impl ScriptRun<'_> {
    /// Handles the worker's messages until its script ends. The outer error is an I/O error on the pipes.
    async fn process_messages(
        &mut self,
        worker: &mut WorkerProcess,
    ) -> io::Result<Result<Option<String>, ScriptError>> {
        // Reads and writes are concurrent, because large values in both directions would otherwise deadlock.
        let (result_sender, mut result_receiver) = mpsc::unbounded_channel();
        let mut write_results = pin!(async {
            while let Some((id, result)) = result_receiver.recv().await {
                // Ignore write errors: the reader still gets a dead worker's last frames, then sees EOF.
                let _ = worker.sender.send_call_result(id, result).await;
            }
        });
        let mut frames = pin!(stream::unfold(&mut worker.receiver, |receiver| async {
            Some((receiver.recv().await, receiver))
        }));
        let mut detached_strings = Vec::new();
        loop {
            select! {
                biased;
                Some(completed) = self.in_flight.next() => {
                    self.record_status(&completed);
                    let _ = result_sender.send((completed.id, completed.result));
                }
                () = &mut write_results => unreachable!("`result_sender` is still open"),
                Some(frame) = frames.next() => match frame? {
                    (FromWorker::DetachedString, body) => detached_strings.push(String::from_utf8_lossy_owned(body)),
                    (FromWorker::Call(id, target), json) => match wire::reattach_strings(mem::take(&mut detached_strings), json) {
                        Ok(arguments) => self.start_call(id, target, arguments),
                        Err(error) => {
                            let message = format!("The arguments of {target} cannot be sent: {error}");
                            let _ = result_sender.send((id, Err(ToolCallError { message })));
                        }
                    },
                    (FromWorker::Log, body) => self.logs.push(&body),
                    (FromWorker::HighMemoryUsage, _) => worker.has_high_memory_usage = true,
                    (FromWorker::Ended, _) => return Ok(Ok(None)),
                    (FromWorker::Returned, body) => return Ok(Ok(Some(String::from_utf8_lossy_owned(body)))),
                    (FromWorker::Failed, body) => {
                        return Ok(Err(ScriptError::Thrown { message: String::from_utf8_lossy_owned(body) }));
                    }
                },
            }
        }
    }

    fn start_call(&mut self, id: u32, target: CallTarget, arguments: Value) {
        let record_index = self.calls.len();
        self.calls.push(CallRecord::new(target.clone(), &arguments));
        let call = self.host.call_tool(target, arguments, self.cancel.clone());
        self.in_flight.push(call.map(move |result| CompletedCall { id, record_index, result }).boxed());
    }

    fn record_status(&mut self, completed: &CompletedCall) {
        self.calls[completed.record_index].status = match completed.result {
            Ok(_) => CallStatus::Completed,
            // The tool may have had an effect before it received the cancellation.
            Err(_) if self.cancel.is_cancelled() => CallStatus::Unknown,
            Err(_) => CallStatus::Failed,
        };
    }

    async fn cancel_pending_calls(&mut self) {
        if self.in_flight.is_empty() {
            return;
        }
        self.cancel.cancel();
        let drain = async {
            while let Some(completed) = self.in_flight.next().await {
                self.record_status(&completed);
            }
        };
        let _ = timeout(CANCEL_TIMEOUT, drain).await;
    }
}
