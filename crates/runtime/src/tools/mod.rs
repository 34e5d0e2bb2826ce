//! The behavior of the tools that `tenon_tools` declares, and of MCP tools.
//!
//! To add a built-in tool, declare it there, implement `action::Tool` for its argument struct in a module
//! here, and add it to `invocation::parse_action`.

mod action;
mod context;
mod edit;
mod effect;
mod error;
mod fetch;
mod file_change;
mod file_walk;
mod glob;
mod grep;
mod invocation;
mod job;
mod job_registry;
mod mcp;
mod read;
mod read_tracker;
mod result;
mod run_script;
mod schema_size;
mod search_tools;
mod shell;
mod skill;
mod skipped_paths;
mod task;
mod todos;
mod write;

pub use self::{
    action::ToolAction,
    context::{CallDispatcher, ToolContext},
    effect::get_builtin_effect,
    error::{InvalidCallError, ToolError},
    file_change::EditedFile,
    invocation::{PreparedCall, ToolInvocation, inspect_call, prepare_call},
    job_registry::JobRegistry,
    mcp::convert_content_block,
    read_tracker::{ReadTracker, SavedRead},
    result::ToolResult,
};
