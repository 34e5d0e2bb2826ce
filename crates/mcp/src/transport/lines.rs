//! Reads lines with bounded memory use.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Number of bytes retained from each end of an oversized frame.
pub const EXCERPT_BYTES: usize = 256;

/// The contents of a line or an event. Only the first and last bytes of an oversized one are retained.
#[derive(Debug, PartialEq)]
pub enum Frame {
    Complete(Vec<u8>),
    Oversized { head: String, tail: String },
}

impl Frame {
    pub fn new_oversized(start: &[u8], end: &[u8]) -> Self {
        let to_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self::Oversized {
            head: to_text(&start[..EXCERPT_BYTES.min(start.len())]),
            tail: to_text(&end[end.len().saturating_sub(EXCERPT_BYTES)..]),
        }
    }
}

/// Returns the next line, including its line ending, or `None` at the end of `input`. Buffers at most
/// about `max_bytes` bytes.
pub async fn read_line(
    input: &mut (impl AsyncBufRead + Unpin),
    max_bytes: usize,
) -> io::Result<Option<Frame>> {
    let mut line = Vec::new();
    input.take(max_bytes as u64 + 1).read_until(b'\n', &mut line).await?;
    if line.len() <= max_bytes || line.ends_with(b"\n") {
        return Ok((!line.is_empty()).then_some(Frame::Complete(line)));
    }
    let mut tail = line.split_off(EXCERPT_BYTES.min(line.len()));
    line.shrink_to_fit();
    while !tail.ends_with(b"\n") {
        tail = tail[tail.len().saturating_sub(EXCERPT_BYTES)..].to_vec();
        if input.take(1 << 16).read_until(b'\n', &mut tail).await? == 0 {
            break;
        }
    }
    Ok(Some(Frame::new_oversized(&line, &tail)))
}
