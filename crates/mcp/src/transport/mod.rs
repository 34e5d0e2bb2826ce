//! The transports (stdio, Streamable HTTP and SSE) and their common interface.

pub mod endpoint;
mod events;
pub mod http;
mod lines;
pub mod sse;
pub mod stdio;

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{SetOnce, mpsc};

use crate::{
    error::Failure,
    log::ServerLog,
    wire::{self, IncomingMessage, LenientRole, OutgoingMessage},
};

/// The sending half of a transport.
pub trait MessageSender: Send + Sync {
    /// Sends `message`. An error fails only the request in `message`.
    fn send(self: Arc<Self>, message: OutgoingMessage) -> BoxFuture<'static, Result<(), Failure>>;

    /// Called with the revision from the server's response to `initialize`.
    fn set_revision(&self, _revision: &str) {}

    fn close_reason(&self) -> &CloseReason;

    fn close(&self) -> BoxFuture<'_, ()>;
}

/// The reason that a transport closed. It is unset while the transport is open.
pub type CloseReason = SetOnce<Failure>;

/// The sending and receiving halves of a transport, implementing rmcp's `Transport` trait.
pub struct ClientTransport {
    pub sender: Arc<dyn MessageSender>,
    incoming: mpsc::Receiver<IncomingMessage>,
}

/// Decodes and queues received messages. The transport closes when the last clone is dropped.
#[derive(Clone)]
struct IncomingQueue {
    sender: mpsc::Sender<IncomingMessage>,
    log: Arc<ServerLog>,
}

impl IncomingQueue {
    fn new(log: Arc<ServerLog>) -> (Self, mpsc::Receiver<IncomingMessage>) {
        let (sender, receiver) = mpsc::channel(64);
        (Self { sender, log }, receiver)
    }

    /// Returns the messages in `bytes`, and logs any non-protocol output.
    fn decode(&self, bytes: Vec<u8>) -> Vec<IncomingMessage> {
        let text = String::from_utf8_lossy(&bytes);
        let (unparsed, mut messages) = wire::decode_messages(&text);
        if !unparsed.is_empty() {
            self.log.write_skipped(unparsed);
            messages.extend(wire::error_for_invalid_json(unparsed));
        }
        messages
    }

    /// Queues the messages in `frame`. For an oversized frame, queues an error response for its request.
    async fn push_frame(&self, frame: lines::Frame) {
        let messages = match frame {
            lines::Frame::Complete(bytes) => self.decode(bytes),
            lines::Frame::Oversized { head, tail } => {
                self.log.write_skipped("(a message larger than the size limit)");
                wire::error_for_oversized(&head, &tail).into_iter().collect()
            }
        };
        for message in messages {
            self.push_message(message).await;
        }
    }

    async fn push_message(&self, message: IncomingMessage) {
        let _ = self.sender.send(message).await;
    }
}

impl rmcp::transport::Transport<LenientRole> for ClientTransport {
    type Error = Failure;

    fn send(
        &mut self,
        message: OutgoingMessage,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        self.sender.clone().send(message)
    }

    async fn receive(&mut self) -> Option<IncomingMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> Result<(), Failure> {
        self.sender.close().await;
        Ok(())
    }
}
