//! MCP client that starts each server on first use. Permission checks are the caller's responsibility.
//!
//! A [`ServerPool`] holds a [`ServerHandle`] for each server. A handle serves the cached [`Listing`]
//! while that is fresh, and owns the connection once the server has started.
//!
//! Invariants:
//!
//! - A request is retried only when the server is known not to have executed it.
//! - An invalid tool, schema or message does not affect any other.
//! - Credentials are redacted from errors, statuses, logs and caches.
//! - Synchronous getters use only what is in memory. Async methods load what they need from disk, and
//!   [`load_cached_state`] does so for the getters.

mod accepted_tools;
mod cache;
mod cached_state;
mod call;
mod catalog;
mod client;
mod connection;
mod context;
mod definition;
mod error;
mod exchange;
mod handle;
mod http_response;
mod listing;
mod log;
mod negotiation;
mod oauth;
mod on_drop;
mod pool;
mod refresh;
mod request_headers;
mod resource_tools;
mod resources;
mod secrets;
mod transport;
mod wire;

pub use cached_state::{CacheScope, load_cached_state, read_cached_state};
pub use call::CallResult;
pub use client::CallObserver;
pub use error::Error;
pub use handle::ServerHandle;
pub use listing::{Listing, Prompt, PromptArgument, Tool};
pub use oauth::Login;
pub use pool::ServerPool;
pub use resource_tools::READ_RESOURCE;

/// Locks `mutex`. It cannot be poisoned, because this crate never panics while it holds a lock.
fn lock_mutex<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("not poisoned")
}
