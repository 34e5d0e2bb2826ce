//! The stream that a device receives: the session's shared events, and the responses to its own requests.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use tenon_client::SessionClient;
use tenon_protocol::{Event, SessionMessage};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep_until};

use crate::{
    grant::DeviceGrant,
    markdown::{MarkdownStream, StreamUpdate},
    state::ServerState,
    wire::{EndReason, FeedMessage, encode_event, encode_result},
};

/// The interval between heartbeats to the page. Each one also checks for revocations by other sessions.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// Text deltas that arrive within this interval are sent as one update.
const REPLY_UPDATE_INTERVAL: Duration = Duration::from_millis(50);

struct Feed {
    state: Arc<ServerState>,
    grant: Arc<DeviceGrant>,
    client: SessionClient,
    /// The sequence number of the last message that was read from `client`.
    sequence: u64,
    partial_reply: MarkdownStream,
    next_reply_update: Instant,
    heartbeat: Interval,
    _connection_marker: Arc<()>,
}

/// Returns a stream of `Hello`, the messages whose sequence number is greater than `after`, and `End`.
pub fn stream_messages(
    state: Arc<ServerState>,
    grant: Arc<DeviceGrant>,
    after: u64,
) -> impl Stream<Item = FeedMessage> {
    tracing::debug!(device = grant.device_id, after, "feed opened");
    let hello = FeedMessage::Hello { project_name: state.project_name.clone() };
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT_INTERVAL, HEARTBEAT_INTERVAL);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let feed = Feed {
        client: grant.client.clone_after(after),
        sequence: after,
        partial_reply: restore_partial_reply(&grant.client, after),
        next_reply_update: Instant::now(),
        heartbeat,
        _connection_marker: grant.connection_marker.clone(),
        state,
        grant,
    };
    let batches = stream::unfold(Some(feed), |feed| async {
        let mut feed = feed?;
        Some(match feed.wait_for_messages().await {
            Ok(messages) => (messages, Some(feed)),
            Err(reason) => {
                tracing::debug!(device = feed.grant.device_id, ?reason, "feed ended");
                (vec![FeedMessage::End { reason }], None)
            }
        })
    });
    stream::iter([hello]).chain(batches.flat_map(stream::iter))
}

impl Feed {
    /// Returns at least one message, or the reason that the feed has ended.
    async fn wait_for_messages(&mut self) -> Result<Vec<FeedMessage>, EndReason> {
        loop {
            let messages = tokio::select! {
                // Order matters: a revoked device gets no more messages, but on shutdown the remaining
                // messages are delivered first.
                biased;
                () = self.grant.revoked.cancelled() => return Err(EndReason::Revoked),
                _ = self.heartbeat.tick() => {
                    self.state.access.disconnect_revoked().await;
                    vec![FeedMessage::Heartbeat]
                }
                next = self.client.recv() => {
                    let (sequence, message) = next.ok_or(EndReason::Stopped)?;
                    self.encode_message(sequence, &message)
                }
                () = sleep_until(self.next_reply_update), if self.partial_reply.has_update() => {
                    self.next_reply_update = Instant::now() + REPLY_UPDATE_INTERVAL;
                    let update = self.partial_reply.take_update();
                    Vec::from_iter(self.encode_update(update))
                }
                () = self.state.shutdown.cancelled() => return Err(EndReason::Stopped),
            };
            if !messages.is_empty() {
                return Ok(messages);
            }
        }
    }

    /// Buffers a text delta. Any other message is returned, after the buffered text that precedes it.
    fn encode_message(&mut self, sequence: u64, message: &SessionMessage) -> Vec<FeedMessage> {
        let update = match message {
            SessionMessage::Event { event: Event::TextDelta { text } } => {
                self.partial_reply.push_text(text);
                self.sequence = sequence;
                return Vec::new();
            }
            SessionMessage::Event { event } if is_end_of_reply(event) => {
                let partial_reply = std::mem::take(&mut self.partial_reply);
                // Only an interrupted or failed turn leaves its partial reply in the transcript.
                matches!(event, Event::TurnEnded { .. }).then(|| partial_reply.finish()).flatten()
            }
            _ => self.partial_reply.take_update(),
        };
        let update = self.encode_update(update);
        self.sequence = sequence;
        let message = match message {
            SessionMessage::Event { event } => FeedMessage::Event { sequence, event: encode_event(event) },
            SessionMessage::Response { request, result } => FeedMessage::Response {
                sequence,
                idempotency_key: self.grant.find_idempotency_key(*request),
                result: encode_result(result),
            },
        };
        update.into_iter().chain([message]).collect()
    }

    fn encode_update(&self, update: Option<StreamUpdate>) -> Option<FeedMessage> {
        update.map(|update| FeedMessage::PartialReply { sequence: self.sequence, update })
    }
}

fn is_end_of_reply(event: &Event) -> bool {
    matches!(event, Event::Reply { .. } | Event::Retrying { .. } | Event::TurnEnded { .. } | Event::Cleared)
}

/// Collects the text of the reply that was streaming at `last_sequence`. Its first update then replaces all
/// that the page received of that reply on an earlier connection.
fn restore_partial_reply(client: &SessionClient, last_sequence: u64) -> MarkdownStream {
    let (mut reader, mut partial_reply) = (client.clone_after(0), MarkdownStream::default());
    while let Some((sequence, message)) = reader.try_recv()
        && sequence <= last_sequence
    {
        match &*message {
            SessionMessage::Event { event: Event::TextDelta { text } } => partial_reply.push_text(text),
            SessionMessage::Event { event } if is_end_of_reply(event) => {
                partial_reply = MarkdownStream::default()
            }
            _ => {}
        }
    }
    partial_reply
}
