//! Tenon's sessions in an editor, over the Agent Client Protocol.
//!
//! This is a client of each session: it converts editor requests to session requests, events to session
//! updates, and responses to JSON-RPC results or errors.

mod calls;
mod connection;
mod diff;
mod markdown;
mod prompt;
mod questions;
mod registry;
mod rpc;
mod servers;
mod session;
mod transcript;

pub use connection::{ConnectionError, serve_stdio, serve_streams};
