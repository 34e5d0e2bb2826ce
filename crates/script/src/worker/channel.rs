//! The worker's side of the pipes to the engine.

use std::{
    cell::RefCell,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    time::Duration,
};

use tenon_platform::pipe::{duplicate_stdin, duplicate_stdout, poll_stdin};

use crate::wire::{self, FromWorker, ToWorker};

pub struct Channel {
    input: RefCell<BufReader<File>>,
    output: RefCell<BufWriter<File>>,
}

impl Channel {
    /// Duplicates stdin and stdout to bypass their buffers, which flush at newlines and hide bytes from `poll`.
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            input: BufReader::new(duplicate_stdin()?).into(),
            output: BufWriter::new(duplicate_stdout()?).into(),
        })
    }

    /// Sends a frame and flushes immediately, because the script may never yield again.
    pub fn send(&self, message: &FromWorker, body: &[u8]) -> io::Result<()> {
        let mut output = self.output.borrow_mut();
        output.write_all(&wire::encode_header(message, body))?;
        output.write_all(body)?;
        output.flush()
    }

    pub fn recv(&self) -> io::Result<(ToWorker, Vec<u8>)> {
        let mut input = self.input.borrow_mut();
        let mut lengths = wire::FrameLengths::default();
        input.read_exact(lengths.as_flattened_mut())?;
        let [mut message, mut body] = wire::allocate_buffers(lengths)?;
        input.read_exact(&mut message)?;
        input.read_exact(&mut body)?;
        Ok((serde_json::from_slice(&message)?, body))
    }

    /// Returns `true` if input becomes available within `timeout`. May return `false` early.
    pub fn wait_readable(&self, timeout: Duration) -> bool {
        let input = self.input.borrow();
        !input.buffer().is_empty() || poll_stdin(Some(timeout))
    }
}
