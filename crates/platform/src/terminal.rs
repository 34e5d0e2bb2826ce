//! Mode, size and input of the terminal on the standard streams.

use std::io::{self, Stdin};

use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{Interest, unix::AsyncFd};

/// A snapshot of the terminal's settings.
#[derive(Clone)]
pub struct TerminalMode(Termios);

impl TerminalMode {
    pub fn read() -> io::Result<Self> {
        Ok(Self(termios::tcgetattr(io::stdin())?))
    }

    /// Returns a copy with echo, line buffering, signal keys and output processing disabled.
    pub fn to_raw(&self) -> Self {
        let mut raw = self.clone();
        raw.0.make_raw();
        raw
    }

    pub fn apply(&self) -> io::Result<()> {
        Ok(termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0)?)
    }
}

/// Returns `(rows, columns)`, or `None` if standard output is not a terminal or reports a zero size.
pub fn get_size() -> Option<(u16, u16)> {
    let size = termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_row > 0 && size.ws_col > 0).then_some((size.ws_row, size.ws_col))
}

/// Asynchronous terminal input. Standard input stays in blocking mode, because the shell shares that flag.
pub struct TerminalInput(AsyncFd<Stdin>);

impl TerminalInput {
    /// Must be called inside a Tokio runtime.
    pub fn open() -> io::Result<Self> {
        // SAFETY: nothing closes or replaces standard input.
        #[expect(unsafe_code, reason = "tokio has no safe way to register a file descriptor")]
        let stdin = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self(stdin))
    }

    /// Waits until new input may be available. Call [`Self::read_available`] before and after.
    /// Fails with `UnexpectedEof` if the terminal is closed. Cancel safe.
    pub async fn wait_until_readable(&self) -> io::Result<()> {
        let mut guard = self.0.readable().await?;
        if guard.ready().is_read_closed() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        guard.clear_ready();
        Ok(())
    }

    /// Returns the pending input, which may be empty, without blocking.
    pub fn read_available(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; rustix::io::ioctl_fionread(&self.0)? as usize];
        if !bytes.is_empty() {
            let length = rustix::io::read(&self.0, &mut bytes)?;
            bytes.truncate(length);
        }
        Ok(bytes)
    }
}
