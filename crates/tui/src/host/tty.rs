//! Terminal modes and input. [`restore_modes`] resets every mode, and every exit path calls it.

use std::{
    io::{self, Write},
    panic,
    sync::{Mutex, MutexGuard, Once, PoisonError},
};

use tenon_platform::terminal::{self, TerminalInput, TerminalMode};
use tokio::time::{Instant, timeout_at};

use crate::{
    input::{DecodedInput, Decoder},
    viewport::Size,
};

/// The sequences that enable and disable the alternate screen and mouse reporting.
const ALTERNATE_SCREEN_SEQUENCES: [&str; 2] =
    ["\x1b[?1049h\x1b[?1002h\x1b[?1006h", "\x1b[?1006l\x1b[?1002l\x1b[?1049l"];
/// The sequences that enable and disable bracketed paste and the xterm and kitty encodings of keys such as
/// Shift+Enter. Kitty keeps its flags per screen, so they are pushed after entering the alternate screen
/// and popped before leaving it.
const INPUT_MODE_SEQUENCES: [&str; 2] =
    ["\x1b[?2004h\x1b[>4;2m\x1b[>1u", "\x1b[<u\x1b[>4m\x1b[?2004l\x1b[0m\x1b[?25h"];
/// The OSC 11 background color query. The reply, if any, arrives as input; nothing blocks on it.
pub const BACKGROUND_QUERY: &str = "\x1b]11;?\x07";

/// While in raw mode: the original termios settings, and whether the alternate screen is active.
static SAVED_STATE: Mutex<Option<(TerminalMode, bool)>> = Mutex::new(None);

fn lock_saved_state() -> MutexGuard<'static, Option<(TerminalMode, bool)>> {
    SAVED_STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn write_output(bytes: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_bytes())?;
    stdout.flush()
}

/// Restores the terminal's original modes. Does nothing if it is not in raw mode.
pub fn restore_modes() {
    if let Some((modes, alternate)) = lock_saved_state().take() {
        let _ = write_output(
            &[INPUT_MODE_SEQUENCES[1], if alternate { ALTERNATE_SCREEN_SEQUENCES[1] } else { "" }].concat(),
        );
        let _ = modes.apply();
    }
}

pub fn query_size() -> Size {
    let (rows, columns) = terminal::get_size().unwrap_or((24, 80));
    Size { rows: rows.into(), columns: columns.into() }
}

/// Restores the terminal when it is dropped.
pub struct Tty {
    stdin: TerminalInput,
    decoder: Decoder,
    last_read: Instant,
}

impl Tty {
    pub fn open() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            // Restore first, because the panic message would disappear with the alternate screen.
            let previous_hook = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                restore_modes();
                previous_hook(panic);
            }));
        });
        let stdin = TerminalInput::open()?;
        Ok(Self { stdin, decoder: Decoder::default(), last_read: Instant::now() })
    }

    /// Returns whether the alternate screen is active, or `None` if the terminal is not in raw mode.
    pub fn alternate_screen_state(&self) -> Option<bool> {
        lock_saved_state().as_ref().map(|(_, alternate)| *alternate)
    }

    pub fn enter_raw_mode(&self, alternate: bool) -> io::Result<()> {
        let modes = TerminalMode::read()?;
        let raw = modes.to_raw();
        *lock_saved_state() = Some((modes, alternate));
        raw.apply()?;
        write_output(
            &[if alternate { ALTERNATE_SCREEN_SEQUENCES[0] } else { "" }, INPUT_MODE_SEQUENCES[0]].concat(),
        )
    }

    /// Waits for the next batch of input. An error means that the terminal was closed. Cancel safe.
    pub async fn read(&mut self) -> io::Result<Vec<DecodedInput>> {
        loop {
            let read_result = match self.decoder.pending_timeout() {
                Some(timeout) => timeout_at(self.last_read + timeout, self.wait_for_bytes()).await.ok(),
                None if self.decoder.is_empty() => Some(self.wait_for_bytes().await),
                None => None,
            };
            // Read once more, because the timeout may have expired only because this thread was busy.
            if read_result.transpose()?.is_none() && !self.read_available()? {
                return Ok(self.decoder.take_inputs());
            }
        }
    }

    async fn wait_for_bytes(&mut self) -> io::Result<()> {
        while !self.read_available()? {
            self.stdin.wait_until_readable().await?;
        }
        Ok(())
    }

    /// Reads the bytes that are available, and returns `true` if there were any. It uses `FIONREAD`,
    /// because making the terminal non-blocking would affect the shell too.
    fn read_available(&mut self) -> io::Result<bool> {
        let bytes = self.stdin.read_available()?;
        if !bytes.is_empty() {
            self.decoder.push_bytes(&bytes);
            self.last_read = Instant::now();
        }
        Ok(!bytes.is_empty())
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        restore_modes();
    }
}
