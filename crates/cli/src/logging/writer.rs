//! The thread that writes the log, so that emitting an event never waits for the disk.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
};

use tenon_protocol::escape_control_chars;

use super::log_file::LogFile;

/// Events are dropped, and counted, while this many are waiting to be written.
const MAX_QUEUED_EVENTS: usize = 8192;

enum WriterMessage {
    Event(Vec<u8>),
    Stop,
}

/// The sending side of the writer thread. Each `write` call is one formatted event.
pub struct LogQueue {
    sender: SyncSender<WriterMessage>,
    dropped_count: Arc<AtomicUsize>,
}

impl Write for &LogQueue {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.sender.try_send(WriterMessage::Event(event.into())).is_err() {
            self.dropped_count.fetch_add(1, Ordering::Relaxed);
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// When dropped, waits until the queued events are written. Later events are discarded.
#[must_use]
pub struct FlushGuard {
    sender: SyncSender<WriterMessage>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for FlushGuard {
    fn drop(&mut self) {
        let _ = self.sender.send(WriterMessage::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub fn spawn_writer(mut file: LogFile) -> io::Result<(Arc<LogQueue>, FlushGuard)> {
    let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_EVENTS);
    let dropped_count = Arc::new(AtomicUsize::new(0));
    let queue = LogQueue { sender: sender.clone(), dropped_count: dropped_count.clone() };
    let thread = thread::Builder::new().name("log-writer".into()).spawn(move || {
        while let Ok(WriterMessage::Event(event)) = receiver.recv() {
            let mut text = escape_line(&String::from_utf8_lossy(&event));
            if let count @ 1.. = dropped_count.swap(0, Ordering::Relaxed) {
                text += &format!("events dropped because the log queue was full: {count}\n");
            }
            // A write error is not reported, because a front end may own the terminal.
            let _ = file.append_text(&text);
        }
    })?;
    Ok((Arc::new(queue), FlushGuard { sender, thread: Some(thread) }))
}

/// Returns `event` as exactly one line, so that a logged value cannot forge an event or control a terminal.
fn escape_line(event: &str) -> String {
    escape_control_chars(event.strip_suffix('\n').unwrap_or(event)).replace('\n', r"\n") + "\n"
}
