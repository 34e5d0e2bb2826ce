//! Pipes whose blocking I/O runs on a background thread, so that a test never blocks on them indefinitely.

use std::{
    io::{BufRead, BufReader, Read, Write},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel},
    thread,
    time::Instant,
};

/// The write end of a pipe. Dropping it closes the pipe after all queued bytes are written.
pub struct InputPipe(Sender<Vec<u8>>);

impl InputPipe {
    pub fn new(mut writer: impl Write + Send + 'static) -> Self {
        let (sender, chunks) = channel::<Vec<u8>>();
        thread::spawn(move || chunks.iter().try_for_each(|chunk| writer.write_all(&chunk)));
        Self(sender)
    }

    /// Queues `bytes` and returns at once. They are discarded if the reader has closed the pipe.
    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        let _ = self.0.send(bytes.into());
    }
}

/// The read end of a pipe. It is drained continuously, so the writer never blocks.
pub(crate) struct OutputPipe(Receiver<Vec<u8>>);

impl OutputPipe {
    pub fn new(reader: impl Read + Send + 'static) -> Self {
        let (sender, lines) = channel();
        thread::spawn(move || {
            let (mut reader, mut line) = (BufReader::new(reader), Vec::new());
            while let Ok(1..) = reader.read_until(b'\n', &mut line) {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
        Self(lines)
    }

    /// Returns the next line with its terminator. `Disconnected` means end of file.
    pub fn read_line(&self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        // `recv_timeout` returns a queued line even with a zero timeout, which endless output would exploit.
        let timeout = deadline.checked_duration_since(Instant::now()).ok_or(RecvTimeoutError::Timeout)?;
        self.0.recv_timeout(timeout).map(String::from_utf8_lossy_owned)
    }

    /// Appends the remaining lines to `text`. Returns `false` if the pipe is still open at `deadline`.
    pub fn read_to_end(&self, text: &mut String, deadline: Instant) -> bool {
        loop {
            match self.read_line(deadline) {
                Ok(line) => text.push_str(&line),
                Err(error) => return error == RecvTimeoutError::Disconnected,
            }
        }
    }
}
