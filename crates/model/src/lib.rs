//! Client for four model APIs. Independent of how tools are executed.
//!
//! A [`Conversation`] holds messages in a provider-neutral form. Each message is encoded once and appended
//! to the previous request body, so every request extends the previous one byte for byte and hits the
//! provider's prompt cache.

mod api;
mod capabilities;
mod conversation;
mod endpoint;
mod error;
mod failure;
mod http;
mod lifecycle;
mod limits;
mod listing;
mod message;
mod model;
mod providers;
mod repair;
mod reply_builder;
mod schema;
mod stream;
mod target;
mod turn;

pub use conversation::Conversation;
pub use error::Error;
pub use lifecycle::{enable_supervisor, run_supervisor};
pub use listing::list_models;
pub use message::{Message, ReasoningSignature, Reply, ReplyPart, StopReason};
pub use model::Model;
pub use providers::{has_api_key, list_model_ids, list_providers_in_use, resolve_model};

/// Callback that receives events while a request is in progress.
type EventListener<'a> = dyn FnMut(tenon_protocol::Event) + Send + 'a;
