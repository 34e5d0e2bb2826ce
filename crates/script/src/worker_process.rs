//! The engine's handle to a worker process and its pipes.

use std::{io, process::Stdio, time::Duration};

use serde_json::Value;
use tenon_exec::Child;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter},
    process::{ChildStdin, ChildStdout, Command},
    time::timeout,
};

use crate::{
    LimitError, Limits, ScriptError, ToolCallError,
    wire::{self, FromWorker, ToWorker},
};

/// How long to wait for a worker to exit after it has closed its stdout.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// A running worker process. Dropping it kills the process.
pub struct WorkerProcess {
    pub sender: FrameSender,
    pub receiver: FrameReceiver,
    /// Whether the worker holds too much memory to be kept as the idle worker.
    pub has_high_memory_usage: bool,
    child: Child,
}

pub struct FrameSender(BufWriter<ChildStdin>);
pub struct FrameReceiver(BufReader<ChildStdout>);

impl WorkerProcess {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Child::spawn(command)?;
        let sender = FrameSender(BufWriter::new(child.stdin.take().expect("piped")));
        let receiver = FrameReceiver(BufReader::new(child.stdout.take().expect("piped")));
        Ok(Self { sender, receiver, has_high_memory_usage: false, child })
    }

    /// Returns the error for a worker whose pipe closed in the middle of a script.
    pub async fn diagnose_exit(mut self, limits: &Limits) -> ScriptError {
        let Ok(Ok(status)) = timeout(EXIT_TIMEOUT, self.child.wait()).await else {
            return ScriptError::Unresponsive;
        };
        // The Rust runtime reports a stack overflow or a failed allocation on stderr, and then aborts.
        let mut stderr_text = String::new();
        let mut stderr = self.child.stderr.take().expect("piped");
        let _ = timeout(EXIT_TIMEOUT, stderr.read_to_string(&mut stderr_text)).await;
        tracing::debug!(%status, "the script worker exited during a script");
        if status.code() == Some(wire::TIMEOUT_EXIT_CODE) {
            LimitError::Time { limit: limits.time }.into()
        } else if stderr_text.contains("overflowed its stack") {
            LimitError::Stack.into()
        } else if stderr_text.contains("memory allocation") || stderr_text.contains("out of memory") {
            LimitError::Memory { max_bytes: limits.memory }.into()
        } else {
            ScriptError::Crashed { status, stderr: stderr_text.trim_end().into() }
        }
    }
}

impl FrameSender {
    pub async fn send(&mut self, message: &ToWorker, body: &[u8]) -> io::Result<()> {
        self.0.write_all(&wire::encode_header(message, body)).await?;
        self.0.write_all(body).await?;
        self.0.flush().await
    }

    /// Sends `result` for the call `id`. Frees each part of `result` as soon as it has been written.
    pub async fn send_call_result(
        &mut self,
        id: u32,
        result: Result<Value, ToolCallError>,
    ) -> io::Result<()> {
        match result.map(wire::detach_strings) {
            Ok((detached_strings, json)) => {
                for text in detached_strings {
                    self.send(&ToWorker::DetachedString, text.as_bytes()).await?;
                }
                self.send(&ToWorker::Resolve(id), json.as_bytes()).await
            }
            Err(error) => self.send(&ToWorker::Reject(id), error.message.as_bytes()).await,
        }
    }
}

impl FrameReceiver {
    /// Reads one frame and returns its message and body. Not cancel safe.
    pub async fn recv(&mut self) -> io::Result<(FromWorker, Vec<u8>)> {
        let mut lengths = wire::FrameLengths::default();
        self.0.read_exact(lengths.as_flattened_mut()).await?;
        let [mut message, mut body] = wire::allocate_buffers(lengths)?;
        self.0.read_exact(&mut message).await?;
        self.0.read_exact(&mut body).await?;
        Ok((serde_json::from_slice(&message)?, body))
    }
}
