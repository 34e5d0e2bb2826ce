//! Anonymous pipes and unbuffered standard streams.

use std::{
    fs::File,
    io::{self, PipeReader},
    os::fd::AsFd,
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver};

/// The read end of a pipe, registered with the Tokio runtime.
pub struct AsyncPipeReader(Receiver);

impl AsyncPipeReader {
    pub fn new(reader: PipeReader) -> io::Result<Self> {
        Receiver::from_owned_fd(reader.into()).map(Self)
    }

    /// Waits for data and returns the byte count, which is 0 once all writers are closed. Cancel safe.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).await
    }

    /// Reads data that is already in the pipe, even if the runtime has not yet observed its readiness.
    /// Fails with `WouldBlock` if there is none.
    pub fn read_available(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, buffer)?)
    }

    /// Discards all data until every writer is closed.
    pub async fn discard_to_end(mut self) -> io::Result<()> {
        tokio::io::copy(&mut self.0, &mut tokio::io::sink()).await.map(drop)
    }
}

/// Returns a handle to standard input that bypasses the standard library's buffer.
pub fn duplicate_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Returns a handle to standard output that bypasses the standard library's line buffer.
pub fn duplicate_stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Blocks until standard input is readable or closed, and returns `true`. Returns `false` after
/// `timeout`, or earlier if a signal interrupts the wait. Does not see data buffered in this process.
pub fn poll_stdin(timeout: Option<Duration>) -> bool {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], timeout.as_ref()).is_ok_and(|count| count > 0)
}
