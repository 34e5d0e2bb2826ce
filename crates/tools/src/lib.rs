//! The declarations of the built-in tools. This crate is data only: `tenon-runtime` implements the behavior.
//!
//! Other crates never spell a tool's name. They use a constant (`SHELL.name`), or look up a declaration with
//! [`find_tool`] and read its fields.

mod arguments;
mod built_in;
mod declaration;
mod raw_call;
mod schema;

pub use arguments::*;
pub use built_in::*;
pub use declaration::{
    CallDisplay, ClaudeAliases, DeclaredEffect, EffectKind, ExternalAccess, SubagentAccess, ToolCategory,
    ToolDeclaration, ToolId,
};
pub use raw_call::{is_background_call, summarize_call, unwrap_call_tool};
