//! What one session has: built-in tools, jobs, hooks, redaction, and the permission check of every call.
//!
//! [`Runtime::call_tool`] is the only way to run a tool. This crate does not depend on models or
//! conversations.

mod call_context;
mod call_error;
mod directory_index;
mod dispatcher;
mod expansion_error;
mod external_agent;
mod file_system;
pub mod hooks;
pub mod html;
mod images;
mod long_results;
mod permission_check;
mod permissions;
mod prompts;
mod redaction;
mod references;
mod runtime;
mod sandbox;
mod tools;

pub use call_context::{CallContext, Frontend, SessionLink, SubagentError};
pub use expansion_error::ExpansionError;
pub use images::{ImageError, prepare_image};
pub use permission_check::{CallOutcome, CallRequest};
pub use permissions::{Permissions, SaveRuleError};
pub use runtime::Runtime;
pub use tenon_mcp::ServerHandle;
pub use tenon_workspace::UnavailableServer;
pub use tools::{InvalidCallError, ReadTracker, SavedRead};
