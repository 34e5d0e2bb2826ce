//! Reads server-sent events with bounded memory use.
//!
//! `sse-stream` parses the events, but it has no size limit and ends the stream at invalid UTF-8. Its input
//! therefore passes through a [`LineFilter`], so that one bad event does not affect the following ones.

use std::{io, pin::Pin, time::Duration};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sse_stream::SseByteStream;
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;

use super::lines::{EXCERPT_BYTES, Frame, read_line};
use crate::wire::MAX_MESSAGE_BYTES;

/// The event name with which [`LineFilter`] marks an event that it has truncated.
const TRUNCATED_EVENT_NAME: &str = "tenon-truncated";

pub struct EventReader {
    parser: SseByteStream<BoxStream<'static, io::Result<Bytes>>>,
    /// ID of the last complete event, from which the stream can be resumed.
    pub last_id: Option<String>,
    /// The reconnection delay requested by the server.
    pub retry_delay: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub name: String,
    pub data: Frame,
}

impl EventReader {
    pub fn new(response: reqwest::Response) -> Self {
        Self::from_reader(
            StreamReader::new(response.bytes_stream().map_err(io::Error::other)),
            MAX_MESSAGE_BYTES,
        )
    }

    fn from_reader(input: impl AsyncBufRead + Send + 'static, max_bytes: usize) -> Self {
        let filter = LineFilter { input: Box::pin(input), max_bytes, event_bytes: 0, dropped_tail: None };
        let lines = stream::try_unfold(filter, async |mut filter| {
            Ok(filter.next_line().await?.map(|line| (line.into(), filter)))
        });
        Self { parser: SseByteStream::new(lines.boxed()), last_id: None, retry_delay: None }
    }

    /// Continues the stream from a new `response`, preserving `last_id` and `retry_delay`.
    pub fn resume_from(&mut self, response: reqwest::Response) {
        self.parser = Self::new(response).parser;
    }

    /// Returns the next event that has data, or `None` at the end of the stream or after a read error.
    pub async fn next_event(&mut self) -> Option<Event> {
        loop {
            let block = self.parser.next().await?.ok()?;
            self.last_id = block.id.or(self.last_id.take());
            self.retry_delay = block.retry.map(Duration::from_millis).or(self.retry_delay);
            let Some(data) = block.data.map(String::into_bytes) else { continue };
            return Some(match block.event.unwrap_or_default() {
                name if name == TRUNCATED_EVENT_NAME => {
                    Event { name: String::new(), data: Frame::new_oversized(&data, &data) }
                }
                name => Event { name, data: Frame::Complete(data) },
            });
        }
    }
}

/// Replaces invalid UTF-8, and drops the middle of each event that is larger than `max_bytes`.
struct LineFilter {
    input: Pin<Box<dyn AsyncBufRead + Send>>,
    max_bytes: usize,
    /// Size of the current event so far, including field names.
    event_bytes: usize,
    /// The end of the dropped data, once the current event has exceeded `max_bytes`.
    dropped_tail: Option<String>,
}

impl LineFilter {
    /// Reads one line and returns the text that replaces it, or `None` at the end of the input.
    async fn next_line(&mut self) -> io::Result<Option<String>> {
        Ok(read_line(&mut self.input, self.max_bytes).await?.map(|frame| match frame {
            Frame::Complete(line) => self.filter_line(String::from_utf8_lossy_owned(line)),
            Frame::Oversized { head, tail } => {
                self.append_dropped_data(&tail);
                head + "\n"
            }
        }))
    }

    fn filter_line(&mut self, line: String) -> String {
        let content = line.trim_end_matches(['\r', '\n']);
        if content.is_empty() {
            self.event_bytes = 0;
            let format_end = |tail| format!("data:{tail}\nevent:{TRUNCATED_EVENT_NAME}\n\n");
            return self.dropped_tail.take().map_or(line, format_end);
        }
        self.event_bytes = self.event_bytes.saturating_add(line.len());
        // A carriage return starts a new field, which could be data.
        let is_only_id = || content.starts_with("id:") && !content.contains('\r');
        if (self.event_bytes <= self.max_bytes && self.dropped_tail.is_none()) || is_only_id() {
            return line;
        }
        self.append_dropped_data(content.strip_prefix("data:").unwrap_or_default());
        String::new()
    }

    fn append_dropped_data(&mut self, data: &str) {
        let tail = self.dropped_tail.get_or_insert_default();
        tail.push_str(data.trim_end());
        tail.drain(..tail.floor_char_boundary(tail.len().saturating_sub(EXCERPT_BYTES)));
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use tokio::io::BufReader;

    use super::*;

    fn read_all(
        stream: impl Into<Vec<u8>>,
        chunk_size: usize,
        max_bytes: usize,
    ) -> (Vec<Event>, EventReader) {
        let input = BufReader::with_capacity(chunk_size, io::Cursor::new(stream.into()));
        let mut events = EventReader::from_reader(input, max_bytes);
        (std::iter::from_fn(|| block_on(events.next_event())).collect(), events)
    }

    fn make_event(name: &str, data: &str) -> Event {
        Event { name: name.into(), data: Frame::Complete(data.into()) }
    }

    #[test]
    fn incomplete_and_empty_events_are_ignored() {
        let stream = "\u{feff}retry: 50\n: ping\n\nevent: gone\n\nid: 1\ndata:a\ndata\n\nid: 2\ndata: cut";
        let (events, reader) = read_all(stream, 64, 100);
        assert_eq!(events, [make_event("", "a\n")]);
        assert_eq!(
            (reader.last_id.as_deref(), reader.retry_delay),
            (Some("1"), Some(Duration::from_millis(50)))
        );
    }

    #[test]
    fn oversized_event_does_not_affect_next_event() {
        for oversized_event in [
            format!("data: <{}>\n", "x".repeat(900)),
            format!("data: <\n{}data: >\n", "data: x\n".repeat(900)),
        ] {
            let (events, _) = read_all(format!("{oversized_event}\ndata: next\n\n"), 7, 300);
            let Frame::Oversized { head, tail } = &events[0].data else { panic!("{events:?}") };
            assert!(head.trim().starts_with('<') && tail.trim().ends_with('>'), "{head} {tail}");
            assert_eq!(events[1..], [make_event("", "next")]);
        }
    }

    #[test]
    fn oversized_event_keeps_its_id() {
        let (events, reader) = read_all(format!("data: {}\nid: 7\n\n", "x".repeat(900)), 64, 300);
        assert!(matches!(events[..], [Event { data: Frame::Oversized { .. }, .. }]), "{events:?}");
        assert_eq!(reader.last_id.as_deref(), Some("7"));
    }

    #[test]
    fn invalid_utf8_does_not_end_the_stream() {
        let (events, _) = read_all(b"data: a\xff\n\ndata: next\n\n", 64, 100);
        assert_eq!(events, [make_event("", "a\u{fffd}"), make_event("", "next")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn events_are_parsed_for_any_chunk_size(
            sent in vec(("[a-z]{0,5}", "[ :a-zé\n]{0,20}"), 0..5),
            ending in "\n|\r\n",
            chunk_size in 1..20usize,
        ) {
            let write = |(name, data): &(String, String)| format!("event: {name}\ndata: {}\n\n", data.replace('\n', "\ndata: "));
            let stream = sent.iter().map(write).collect::<String>().replace('\n', &ending);
            let expected: Vec<_> = sent.iter().map(|(name, data)| make_event(name, data)).collect();
            prop_assert_eq!(read_all(stream, chunk_size, 1000).0, expected);
        }
    }
}
