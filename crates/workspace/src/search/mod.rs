//! Searches for tools and skills by description. `tenon_search` ranks the results.

mod indexes;
mod skills;

use futures::future::join_all;
use tenon_mcp::{CacheScope, load_cached_state};

pub(crate) use self::indexes::IndexCache;
pub use self::skills::search_skills;
use crate::{McpTool, ToolCatalog, UnavailableServer, catalog::strip_server_prefixes};

pub struct ToolSearchResult {
    /// The matching tools, best match first.
    pub tools: Vec<McpTool>,
    pub unavailable: Vec<UnavailableServer>,
    /// A suggestion for the next query, if no tool matches well.
    pub advice: Option<String>,
}

impl ToolCatalog {
    /// Returns up to `limit` tools for `query`. Reads a server's tool list only if it has a hit or no index.
    pub async fn search_tools(&self, query: &str, limit: usize) -> ToolSearchResult {
        let servers = self.enabled_servers();
        load_cached_state(&servers, CacheScope::Digests).await;
        let loaded = join_all(servers.iter().map(|server| self.indexes.get_or_build(server))).await;
        let (mut searched_servers, mut indexes, mut unavailable) = (Vec::new(), Vec::new(), Vec::new());
        for (server, index) in servers.iter().zip(&loaded) {
            match index {
                Ok(index) => {
                    searched_servers.push(server);
                    indexes.push(&**index);
                }
                Err(error) => unavailable.push(UnavailableServer::new(server, error)),
            }
        }
        let hits = tenon_search::rank_tools(&indexes, query, limit, &|server_index, name| {
            strip_server_prefixes(searched_servers[server_index].config(), name)
        });

        let hit_servers = Vec::from_iter(hits.iter().map(|hit| searched_servers[hit.index].clone()));
        self.load_cached_listings(&hit_servers).await;
        let (mut tools, mut has_good_match) = (Vec::new(), false);
        for hit in hits {
            let server = searched_servers[hit.index];
            match server.get_listing().await {
                // Another process may have cached a list without this tool after the index was read.
                Ok(listing) => {
                    let Some(tool_index) = listing.get_tool_index(hit.name) else { continue };
                    tools.push(self.create_tool(server, &listing, tool_index));
                    has_good_match |= hit.is_confident;
                }
                Err(_) if unavailable.iter().any(|reported| reported.server == server.config().id()) => {}
                Err(error) => unavailable.push(UnavailableServer::new(server, &error)),
            }
        }
        let advice = (!has_good_match).then(|| {
            let ids = Vec::from_iter(servers.iter().map(|server| server.config().id())).join(", ");
            match (servers.is_empty(), tools.is_empty()) {
                (true, _) => "No MCP server is configured.".into(),
                (_, true) => format!("No tool matches. Try other words, or a server's name: {ids}."),
                _ => format!(
                    "These are weak matches. If none fits, try other words, or a server's name: {ids}."
                ),
            }
        });
        ToolSearchResult { tools, unavailable, advice }
    }
}
