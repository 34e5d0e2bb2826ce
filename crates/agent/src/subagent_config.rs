//! The instructions and tool restrictions of a subagent.

use std::sync::Arc;

use tenon_plugins::Entry;
use tenon_tools::{SubagentAccess, find_tool};

/// The settings that distinguish a subagent from the main agent.
pub struct SubagentConfig {
    /// Added to the system prompt.
    pub instructions: String,
    /// The agent file that defines the subagent. `None` for a general-purpose subagent.
    pub definition: Option<Arc<Entry>>,
}

impl SubagentConfig {
    pub fn is_tool_allowed(&self, name: &str) -> bool {
        // MCP tools are left to the permission check, which tests each of their names.
        let is_listed =
            |definition: &Arc<Entry>| name.starts_with("mcp__") || definition.can_use_tool(&[name.into()]);
        find_tool(name).is_none_or(|tool| tool.subagent_access != SubagentAccess::Never)
            && self.definition.as_ref().is_none_or(is_listed)
    }
}
