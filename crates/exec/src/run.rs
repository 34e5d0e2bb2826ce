use std::{
    future::pending,
    io,
    process::Stdio,
    time::{Duration, Instant},
};

use tenon_platform::{pipe::AsyncPipeReader, process::get_exit_code};
use tokio::{io::AsyncWriteExt, process::Command, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::Child;

const CHUNK_BYTES: usize = 16 * 1024;
/// The maximum capacity of a pipe, which bounds the unread output of an exited process.
const MAX_PIPE_BYTES: usize = 1024 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunOutcome {
    /// The exit code, or, as in a shell, 128 plus the number of the terminating signal.
    Exited(i32),
    TimedOut,
    Cancelled,
}

/// A command to run to completion.
pub struct Run<'a> {
    pub command: Command,
    pub input: &'a [u8],
    /// The total time allowed for spawning, writing `input` and exiting.
    pub timeout: Duration,
    /// Deliver stderr as stdout, in the order in which the two were written.
    pub merge_streams: bool,
}

impl Run<'_> {
    /// Returns when the child exits, even if it left background processes. On timeout or
    /// cancellation, terminates the process tree first.
    pub async fn wait(
        self,
        cancel: &CancellationToken,
        mut on_output: impl FnMut(Stream, &[u8]),
    ) -> io::Result<RunOutcome> {
        let Self { mut command, input, timeout, merge_streams } = self;
        let (started_at, deadline) = (Instant::now(), sleep(timeout));
        let (mut stdout, writer) = OutputReader::open(Stream::Stdout)?;
        let (mut stderr, error_writer) = match merge_streams {
            true => {
                (OutputReader { stream: Stream::Stderr, pipe: None, buffer: Vec::new() }, writer.try_clone()?)
            }
            false => OutputReader::open(Stream::Stderr)?,
        };
        let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
        command.stdin(stdin).stdout(writer).stderr(error_writer);
        let mut child = Child::spawn(command)?;

        let stdin = child.stdin.take();
        let write_input = async {
            if let Some(mut stdin) = stdin {
                // The child may exit or close stdin without reading it.
                let _ = stdin.write_all(input).await;
            }
            pending().await
        };
        tokio::pin!(write_input, deadline);
        let outcome = loop {
            tokio::select! {
                bytes = stdout.read_chunk() => on_output(Stream::Stdout, bytes),
                bytes = stderr.read_chunk() => on_output(Stream::Stderr, bytes),
                status = child.wait() => break RunOutcome::Exited(get_exit_code(status?)),
                () = &mut write_input => {}
                () = &mut deadline => break RunOutcome::TimedOut,
                () = cancel.cancelled() => break RunOutcome::Cancelled,
            }
        };
        tracing::debug!(?outcome, duration = ?started_at.elapsed(), "command finished");
        match outcome {
            RunOutcome::Exited(_) => child.release_process_group(),
            RunOutcome::TimedOut | RunOutcome::Cancelled => child.stop(Duration::ZERO).await,
        }
        stdout.drain_pipe(&mut on_output);
        stderr.drain_pipe(&mut on_output);
        Ok(outcome)
    }
}

struct OutputReader {
    stream: Stream,
    /// `None` once every writer is closed.
    pipe: Option<AsyncPipeReader>,
    buffer: Vec<u8>,
}

impl OutputReader {
    fn open(stream: Stream) -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let pipe = Some(AsyncPipeReader::new(reader)?);
        Ok((Self { stream, pipe, buffer: vec![0; CHUNK_BYTES] }, writer))
    }

    /// Returns the next chunk of output. Stays pending forever after EOF. Cancel safe.
    async fn read_chunk(&mut self) -> &[u8] {
        if let Some(pipe) = &mut self.pipe
            && let Ok(byte_count @ 1..) = pipe.read(&mut self.buffer).await
        {
            return &self.buffer[..byte_count];
        }
        self.pipe = None;
        pending().await
    }

    /// Passes the buffered output to `on_output`, without waiting for background writers. Their later
    /// output is discarded, because closing the pipe would kill them with `SIGPIPE`.
    fn drain_pipe(mut self, on_output: &mut impl FnMut(Stream, &[u8])) {
        let Some(mut pipe) = self.pipe else { return };
        for _ in 0..MAX_PIPE_BYTES / CHUNK_BYTES {
            match pipe.read_available(&mut self.buffer) {
                Ok(0) => return,
                Ok(byte_count) => on_output(self.stream, &self.buffer[..byte_count]),
                Err(_) => break,
            }
        }
        tokio::spawn(pipe.discard_to_end());
    }
}
