//! The tools available to an external agent: MCP tools and skills, with no file or shell access.

use tenon_protocol::ToolSpec;
use tenon_tools::{BUILT_IN_TOOLS, ExternalAccess, ToolDeclaration, find_tool};

use crate::{CallContext, InvalidCallError, Runtime};

impl Runtime {
    /// Returns the tools declared to a caller created by [`CallContext::for_external_agent`].
    pub fn external_agent_tool_specs(&self) -> Vec<ToolSpec> {
        BUILT_IN_TOOLS.iter().filter_map(ToolDeclaration::build_external_spec).collect()
    }
}

impl CallContext {
    /// Returns an error if `tool` is a built-in tool that is not available to this caller.
    pub(crate) fn check_tool_access(&self, tool: &str) -> Result<(), InvalidCallError> {
        let is_withheld =
            |tool: &ToolDeclaration| self.script.is_some() || tool.external_access == ExternalAccess::Never;
        if self.is_external_agent && find_tool(tool).is_some_and(is_withheld) {
            return Err(InvalidCallError::NotServed { name: tool.into() });
        }
        Ok(())
    }
}
