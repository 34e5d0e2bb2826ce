//! The `search_tools` tool, which finds MCP tools and skills.

use std::fmt::Write;

use tenon_protocol::truncate_chars;
use tenon_tools::SearchToolsArguments;
use tenon_workspace::{ToolSearchResult, UnavailableServer};

use super::{ToolContext, ToolError, ToolResult, action::Tool};

const DEFAULT_LIMIT: usize = 6;

impl Tool for SearchToolsArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let catalog = &cx.runtime.workspace.catalog;
        let search = catalog.search_tools(&self.query, self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, 50));
        let ToolSearchResult { tools, unavailable, advice } =
            cx.call_context.cancel.run_until_cancelled(search).await.ok_or(ToolError::Interrupted)?;
        let mut text = String::new();
        for tool in &tools {
            let description = truncate_chars(tool.definition().description.trim(), 2_000);
            _ = writeln!(text, "## {}\n{description}\n{}\n", tool.name(), tool.signature());
        }
        let mut described_servers = Vec::new();
        for tool in &tools {
            let server = tool.server.config().id();
            if let Some(instructions) =
                tool.listing.instructions.as_ref().filter(|_| !described_servers.contains(&server))
            {
                _ = writeln!(
                    text,
                    "Notes from the server {server}:\n{}\n",
                    truncate_chars(instructions.trim(), 2_000)
                );
                described_servers.push(server);
            }
        }
        text.extend(advice.map(|advice| advice + "\n"));
        text += &cx.runtime.workspace.search_skills(&self.query, 4);
        for UnavailableServer { server, reason } in unavailable {
            _ = writeln!(text, "The server {server} was not searched: {}", truncate_chars(&reason, 500));
        }
        Ok(ToolResult::from_text(text.trim_end()))
    }
}
