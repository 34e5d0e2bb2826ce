//! Runs TypeScript programs that call tools, and renders the tools' TypeScript signatures for the model.
//!
//! A script runs in a worker process, because neither the parser nor the JavaScript engine can
//! always be interrupted in-process. [`Engine`] starts workers and forwards their calls to a [`Host`];
//! [`run_worker`] is the worker's entry point.

mod engine;
mod error;
mod host;
mod limits;
mod outcome;
mod signature;
mod wire;
mod worker;
mod worker_process;

pub use engine::Engine;
pub use error::{LimitError, ScriptError};
pub use host::{CallTarget, Host, ToolCallError};
pub use limits::Limits;
pub use outcome::{CallRecord, CallStatus, ScriptOutcome};
pub use signature::{render_signature, to_identifier};
pub use worker::run_worker;
