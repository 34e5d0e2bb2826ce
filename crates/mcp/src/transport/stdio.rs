//! The stdio transport: the server is a child process that exchanges one message per line.

use std::{io, pin::pin, process::Stdio, sync::Arc, time::Duration};

use futures::future::{BoxFuture, maybe_done};
use tenon_exec::{Child, Environment};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::mpsc,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    ClientTransport, CloseReason, IncomingQueue, MessageSender,
    lines::{Frame, read_line},
};
use crate::{
    definition::ProgramDefinition,
    error::Failure,
    log::ServerLog,
    wire::{MAX_MESSAGE_BYTES, OutgoingMessage},
};

/// How long a server may take to exit after its stdin is closed.
const EXIT_GRACE_PERIOD: Duration = Duration::from_millis(200);
/// How long to keep reading the pipes of a server that has exited. Its child processes may hold them open.
const PIPE_DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

struct StdioSender {
    outgoing_sender: mpsc::UnboundedSender<OutgoingMessage>,
    lifecycle: Arc<ProcessLifecycle>,
}

#[derive(Default)]
struct ProcessLifecycle {
    stop_requested: CancellationToken,
    stopped: CancellationToken,
    close_reason: CloseReason,
}

pub fn spawn_server(
    program: &ProgramDefinition,
    withheld_env_vars: &[String],
    log: Arc<ServerLog>,
) -> io::Result<ClientTransport> {
    let mut environment = if program.inherit_env {
        Environment::inherit_except(withheld_env_vars)
    } else {
        Environment::inherit_essential()
    };
    program.env.iter().for_each(|(name, value)| environment.set(name, value));
    if !program.cwd.is_dir() {
        return Err(io::Error::other("its `cwd` is not a directory"));
    }
    let path = match program.command.contains('/') {
        true => program.cwd.join(&program.command),
        false => environment
            .find_program(&program.command)
            .ok_or_else(|| io::Error::other("it is not on the PATH"))?,
    };
    let mut command = environment.build_command(path);
    command.args(&program.args).current_dir(&program.cwd);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = Child::spawn(command)?;
    tracing::debug!(server = log.server_id(), "spawned the server process");

    let (queue, incoming) = IncomingQueue::new(log);
    let (outgoing_sender, outgoing) = mpsc::unbounded_channel();
    let lifecycle = Arc::new(ProcessLifecycle::default());
    tokio::spawn(supervise_process(child, outgoing, queue, lifecycle.clone()));
    Ok(ClientTransport { sender: Arc::new(StdioSender { outgoing_sender, lifecycle }), incoming })
}

async fn supervise_process(
    mut child: Child,
    outgoing: mpsc::UnboundedReceiver<OutgoingMessage>,
    queue: IncomingQueue,
    lifecycle: Arc<ProcessLifecycle>,
) {
    let _stopped = lifecycle.stopped.clone().drop_guard();
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { return };
    let stderr = tokio::spawn(read_stderr(stderr, queue.log.clone()));
    let mut reading = pin!(maybe_done(read_messages(stdout, &queue)));
    // Poll the writer first, so that messages queued before a stop request are still sent.
    let was_stop_requested = tokio::select! {
        biased;
        () = write_messages(stdin, outgoing) => false,
        () = &mut reading => false,
        _ = child.wait() => false,
        () = lifecycle.stop_requested.cancelled() => true,
    };
    let reason = if was_stop_requested {
        "was stopped".into()
    } else {
        let remaining_output = async { tokio::join!(reading, stderr) };
        let (_, status) = tokio::join!(
            timeout(PIPE_DRAIN_TIMEOUT, remaining_output),
            timeout(PIPE_DRAIN_TIMEOUT, child.wait())
        );
        match status {
            Ok(Ok(status)) => format!("exited ({status})"),
            _ => "closed its end of the connection".into(),
        }
    };
    tracing::debug!(server = queue.log.server_id(), reason, "the server process ended");
    let _ = lifecycle.close_reason.set(Failure::ConnectionLost(reason));
    child.stop(EXIT_GRACE_PERIOD).await;
}

async fn read_messages(stdout: ChildStdout, queue: &IncomingQueue) {
    let mut stdout = BufReader::with_capacity(1 << 16, stdout);
    while let Ok(Some(frame)) = read_line(&mut stdout, MAX_MESSAGE_BYTES).await {
        queue.push_frame(frame).await;
    }
}

async fn write_messages(mut stdin: ChildStdin, mut outgoing: mpsc::UnboundedReceiver<OutgoingMessage>) {
    while let Some(message) = outgoing.recv().await {
        let Ok(mut line) = serde_json::to_vec(&message) else { continue };
        line.push(b'\n');
        if stdin.write_all(&line).await.is_err() {
            return;
        }
    }
}

async fn read_stderr(stderr: ChildStderr, log: Arc<ServerLog>) {
    let mut stderr = BufReader::new(stderr);
    while let Ok(Some(frame)) = read_line(&mut stderr, 1 << 20).await {
        match frame {
            Frame::Complete(line) => log.write_stderr(&String::from_utf8_lossy(&line)),
            // Omit the head and tail: they could contain a partial credential that redaction would miss.
            Frame::Oversized { .. } => log.write_stderr("(a line of more than 1 MiB)"),
        }
    }
}

impl MessageSender for StdioSender {
    fn send(self: Arc<Self>, message: OutgoingMessage) -> BoxFuture<'static, Result<(), Failure>> {
        // If the process has exited, closing the transport fails the request with the close reason.
        let _ = self.outgoing_sender.send(message);
        Box::pin(async { Ok(()) })
    }

    fn close_reason(&self) -> &CloseReason {
        &self.lifecycle.close_reason
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.lifecycle.stop_requested.cancel();
        Box::pin(self.lifecycle.stopped.cancelled())
    }
}
