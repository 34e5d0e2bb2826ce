//! What a project's sessions share: settings, trust, plugins, the MCP server pool and the tool catalog.
//!
//! Invariant: a [`WorkspaceConfig`] is immutable, and a reload replaces it as a whole. Code that needs a
//! setting calls [`Workspace::config`] at the time of use and keeps no copy, so a reload cannot miss it.

mod catalog;
mod config;
mod disabled_plugins;
mod disk;
mod environment;
mod hook_patterns;
mod project_code;
mod search;
mod trust_monitor;
mod workspace;

pub use catalog::{McpTool, ResolveError, ServerLookupError, ToolCatalog, UnavailableServer};
pub use config::{Overrides, WorkspaceConfig, parse_rules};
pub use disabled_plugins::PluginDisabledError;
pub use disk::DiskFileSystem;
pub use search::ToolSearchResult;
pub use trust_monitor::TrustError;
pub use workspace::Workspace;
