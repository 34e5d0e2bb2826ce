//! The catalog of all servers' MCP tools, and tool name resolution.

use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;
use tenon_config::{Expose, Server, did_you_mean, files};
use tenon_mcp::{CacheScope, Listing, ServerHandle, ServerPool, Tool, load_cached_state, read_cached_state};
use tenon_protocol::{ErrorCode, RequestError, ToolSpec};
use tenon_script::to_identifier;

use crate::search::IndexCache;

/// The maximum tool name length that all providers accept.
const MAX_WIRE_NAME_LENGTH: usize = 64;

pub struct ToolCatalog {
    pub pool: ServerPool,
    pub(crate) indexes: IndexCache,
}

/// One tool of one server.
#[derive(Clone)]
pub struct McpTool {
    pub server: Arc<ServerHandle>,
    pub listing: Arc<Listing>,
    pub(crate) index: usize,
    /// Whether the name must include the server name after the plugin name to be unambiguous.
    is_qualified: bool,
}

/// A server whose tool list could not be fetched.
#[derive(Debug, Clone, Serialize)]
pub struct UnavailableServer {
    pub server: String,
    pub reason: String,
}

impl UnavailableServer {
    pub(crate) fn new(server: &ServerHandle, error: &tenon_mcp::Error) -> Self {
        Self { server: server.config().id(), reason: error.to_string() }
    }
}

/// The reason that a name does not identify one MCP tool. The messages are written for the model.
#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    #[error("Unknown tool `{name}`. No MCP server is configured.")]
    NoServers { name: String },
    #[error("Unknown tool `{name}`. MCP tools are named mcp__SERVER__TOOL; the servers are {}.", server_ids.join(", "))]
    UnknownServer { name: String, server_ids: Vec<String> },
    #[error("Server {} is unavailable: {}", .0.server, .0.reason)]
    Unavailable(UnavailableServer),
    #[error("Unknown tool `{name}`. Search for the right one.")]
    UnknownTool { name: String },
    #[error("Unknown tool `{name}`. Did you mean {suggestion}?")]
    MisspelledTool { name: String, suggestion: String },
    #[error("`{name}` is ambiguous. Use one of: {}.", candidates.join(", "))]
    Ambiguous { name: String, candidates: Vec<String> },
}

/// The reason that a name does not identify one MCP server.
#[derive(Debug, thiserror::Error)]
pub enum ServerLookupError {
    #[error("there is no server `{name}`; `tenon mcp` lists your servers")]
    Unknown { name: String },
    #[error("there is no server `{name}`; did you mean `{suggestion}`?")]
    Misspelled { name: String, suggestion: String },
    #[error("`{name}` could be any of {}", candidates.join(", "))]
    Ambiguous { name: String, candidates: Vec<String> },
}

impl From<ServerLookupError> for RequestError {
    fn from(error: ServerLookupError) -> Self {
        let code = match error {
            ServerLookupError::Unknown { .. } | ServerLookupError::Misspelled { .. } => ErrorCode::NotFound,
            ServerLookupError::Ambiguous { .. } => ErrorCode::InvalidRequest,
        };
        Self::new(code, error)
    }
}

impl McpTool {
    pub fn definition(&self) -> &Tool {
        self.listing.callable_tools().nth(self.index).expect("the index is within the listing")
    }

    /// Returns the segments of the tool's path under `tools.`, before conversion to identifiers.
    fn name_segments(&self) -> Vec<&str> {
        let config = self.server.config();
        let server = (self.is_qualified || config.plugin.is_none()).then_some(config.name.as_str());
        config.plugin.as_deref().into_iter().chain(server).chain([self.definition().name.as_str()]).collect()
    }

    /// Returns the full name, `mcp__server__tool`.
    pub fn name(&self) -> String {
        format!("mcp__{}", self.name_segments().join("__"))
    }

    /// Returns the TypeScript signature that scripts call, with argument and result types.
    pub fn signature(&self) -> String {
        let (definition, mut path) = (self.definition(), self.name_segments());
        let tool_name = path.pop().unwrap_or_default();
        let script_name = to_identifier(tool_name);
        // `get-sum` needs bracket syntax if another tool also maps to the identifier `get_sum`.
        let has_collision = script_name != tool_name
            && self
                .listing
                .tools
                .iter()
                .any(|other| other.name != tool_name && to_identifier(&other.name) == script_name);
        let accessor = if has_collision {
            format!("[{}]", serde_json::Value::from(tool_name))
        } else {
            format!(".{script_name}")
        };
        let callee =
            format!("tools.{}{accessor}", path.into_iter().map(to_identifier).collect::<Vec<_>>().join("."));
        tenon_script::render_signature(
            &callee,
            &definition.input_schema(),
            definition.output_schema().as_ref(),
        )
    }

    pub fn spec(&self) -> ToolSpec {
        let definition = self.definition();
        let description = definition.description.clone();
        ToolSpec { name: to_wire_name(&self.name()), description, parameters: definition.input_schema() }
    }
}

/// Returns `name` if all providers accept it, otherwise a sanitized prefix of it followed by its hash.
fn to_wire_name(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.len() <= MAX_WIRE_NAME_LENGTH && name.chars().all(is_allowed) {
        return name.into();
    }
    let prefix = name.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(MAX_WIRE_NAME_LENGTH - 9);
    format!("{}_{}", String::from_iter(prefix), &files::sha256_hex(name)[..8])
}

/// Returns the rest of `name` for each spelling of `server` that is a prefix of `name`.
pub(crate) fn strip_server_prefixes<'a>(server: &Server, name: &'a str) -> Vec<&'a str> {
    let strip_owner = |text: &'a str, owner: &str| {
        let rest = text.strip_prefix(owner).or_else(|| text.strip_prefix(&to_identifier(owner)))?;
        ["__", ".", "/", ":"].into_iter().find_map(|separator| rest.strip_prefix(separator))
    };
    let names = [name.strip_prefix("mcp__"), name.strip_prefix("tools."), Some(name)].into_iter().flatten();
    let parts = names.filter_map(|name| strip_owner(name, server.plugin.as_ref().unwrap_or(&server.name)));
    parts
        .flat_map(|part| [Some(part), server.plugin.as_ref().and(strip_owner(part, &server.name))])
        .flatten()
        .collect()
}

impl ToolCatalog {
    pub(crate) fn new(pool: ServerPool) -> Self {
        Self { pool, indexes: IndexCache::default() }
    }

    pub fn enabled_servers(&self) -> Vec<Arc<ServerHandle>> {
        self.pool.servers().into_iter().filter(|server| server.config().enabled).collect()
    }

    pub(crate) fn find_server(&self, name: &str) -> Result<Arc<ServerHandle>, ServerLookupError> {
        let mut servers = self.pool.servers();
        let ids: Vec<_> = servers.iter().map(|server| server.config().id()).collect();
        let is_id = ids.iter().any(|id| id == name);
        servers.retain(|server| match server.config() {
            config if is_id => config.id() == name,
            config => config.name == name || config.plugin.as_deref() == Some(name),
        });
        let name = name.to_owned();
        match servers.as_slice() {
            [server] => Ok(server.clone()),
            [] => Err(match did_you_mean(&name, ids.iter().map(String::as_str)).map(str::to_owned) {
                Some(suggestion) => ServerLookupError::Misspelled { name, suggestion },
                None => ServerLookupError::Unknown { name },
            }),
            _ => {
                let candidates = servers.iter().map(|server| server.config().id()).collect();
                Err(ServerLookupError::Ambiguous { name, candidates })
            }
        }
    }

    /// Lists all tools. Starts only the servers whose tool lists are not cached.
    pub async fn list_tools(&self) -> (Vec<McpTool>, Vec<UnavailableServer>) {
        let servers = self.enabled_servers();
        self.load_cached_listings(&servers).await;
        let (listings, unavailable) = fetch_listings(servers, false).await;
        (self.collect_tools(&listings), unavailable)
    }

    /// Lists the tools that are declared to the model directly.
    pub async fn list_exposed_tools(&self) -> (Vec<McpTool>, Vec<UnavailableServer>) {
        let mut servers = self.enabled_servers();
        servers.retain(|server| server.config().expose != Expose::Search);
        self.load_cached_listings(&servers).await;
        let (listings, unavailable) = fetch_listings(servers, false).await;
        let mut tools = self.collect_tools(&listings);
        tools.retain(|tool| tool.server.config().expose.includes_tool(&tool.definition().name));
        (tools, unavailable)
    }

    /// Starts the servers marked `required`, and returns those that failed to start.
    pub async fn start_required(&self) -> Vec<UnavailableServer> {
        let mut servers = self.enabled_servers();
        servers.retain(|server| server.config().required);
        fetch_listings(servers, true).await.1
    }

    /// Resolves any spelling of a tool's `name`. Tool lists are refreshed before the name is reported as
    /// unknown, or immediately if `force_refresh` is set.
    pub async fn resolve(&self, name: &str, force_refresh: bool) -> Result<McpTool, ResolveError> {
        let servers = self.find_candidate_servers(name);
        if servers.is_empty() {
            let server_ids: Vec<_> =
                self.enabled_servers().iter().map(|server| server.config().id()).collect();
            return Err(match server_ids.is_empty() {
                true => ResolveError::NoServers { name: name.into() },
                false => ResolveError::UnknownServer { name: name.into(), server_ids },
            });
        }
        self.load_cached_listings(&servers).await;
        // Without a cached list, refresh immediately. Otherwise a failing server would be started twice.
        let force_refresh = force_refresh || servers.iter().all(|server| server.cached_listing().is_none());
        let (mut listings, mut unavailable) = fetch_listings(servers.clone(), force_refresh).await;
        if !force_refresh && self.find_tools_by_name(name, &listings).is_empty() {
            (listings, unavailable) = fetch_listings(servers, true).await;
        }
        match (self.find_tools_by_name(name, &listings).as_slice(), unavailable.first()) {
            ([tool], _) => Ok(tool.clone()),
            ([], Some(server)) => Err(ResolveError::Unavailable(server.clone())),
            ([], None) => {
                let names: Vec<_> = self.collect_tools(&listings).iter().map(McpTool::name).collect();
                let requested_name = format!("mcp__{}", name.trim_start_matches("mcp__"));
                Err(match did_you_mean(&requested_name, names.iter().map(String::as_str)) {
                    Some(suggestion) => {
                        ResolveError::MisspelledTool { name: name.into(), suggestion: suggestion.into() }
                    }
                    None => ResolveError::UnknownTool { name: name.into() },
                })
            }
            (tools, _) => {
                let candidates =
                    tools.iter().map(|tool| McpTool { is_qualified: true, ..tool.clone() }.name());
                Err(ResolveError::Ambiguous { name: name.into(), candidates: candidates.collect() })
            }
        }
    }

    /// Like [`Self::resolve`], but uses only cached tool lists. Blocks to read those that are not loaded.
    pub fn resolve_cached(&self, name: &str) -> Option<McpTool> {
        let servers = self.find_candidate_servers(name);
        read_cached_state(&servers, CacheScope::Listings);
        let cached =
            servers.into_iter().filter_map(|server| Some((server.clone(), server.cached_listing()?)));
        self.find_tools_by_name(name, &Vec::from_iter(cached)).into_iter().next()
    }

    /// Returns the first server that `name` could belong to, and the tool name without the server prefix.
    pub fn guess_server_and_tool(&self, name: &str) -> Option<(Arc<ServerHandle>, String)> {
        let server = self.find_candidate_servers(name).into_iter().next()?;
        let tool = strip_server_prefixes(server.config(), name).last()?.to_string();
        Some((server, tool))
    }

    fn find_candidate_servers(&self, name: &str) -> Vec<Arc<ServerHandle>> {
        let mut servers = self.enabled_servers();
        servers.retain(|server| {
            let config = server.config();
            let owner = config.plugin.as_ref().unwrap_or(&config.name);
            // Truncation by `to_wire_name` may have removed part of the server name.
            let is_truncated_name = || {
                name.len() == MAX_WIRE_NAME_LENGTH
                    && format!("mcp__{owner}").starts_with(&name[..name.floor_char_boundary(55)])
            };
            !strip_server_prefixes(config, name).is_empty() || is_truncated_name()
        });
        servers
    }

    /// Returns the tools that match `name` exactly, or else by script identifier, or else by wire name.
    fn find_tools_by_name(&self, name: &str, listings: &[(Arc<ServerHandle>, Arc<Listing>)]) -> Vec<McpTool> {
        let find_matches = |is_match: &dyn Fn(&str, &str) -> bool| -> Vec<McpTool> {
            let find_in_server = |(server, listing): &(Arc<ServerHandle>, Arc<Listing>)| {
                let mut parts = strip_server_prefixes(server.config(), name);
                if self.is_shadowed_by_standalone_server(server.config()) {
                    // Accept only names that include the server name after the plugin name.
                    let unstripped_length = parts.first().map_or(0, |part| part.len());
                    parts.retain(|part| part.len() < unstripped_length);
                }
                let tools = listing.callable_tools().enumerate();
                let matched_tools =
                    tools.filter(|(_, tool)| parts.iter().any(|part| is_match(&tool.name, part)));
                Vec::from_iter(matched_tools.map(|(index, _)| self.create_tool(server, listing, index)))
            };
            listings.iter().flat_map(find_in_server).collect()
        };
        let mut matches = find_matches(&|tool, part| tool == part);
        if matches.is_empty() {
            matches = find_matches(&|tool, part| to_identifier(tool) == part);
        }
        if matches.is_empty() {
            matches.extend(
                self.collect_tools(listings).into_iter().filter(|tool| to_wire_name(&tool.name()) == name),
            );
        }
        // `a_b` is also the script identifier of `a-b`, so prefer an exact match.
        if let Some(exact) = matches.iter().find(|tool| matches.len() > 1 && tool.name() == name) {
            return vec![exact.clone()];
        }
        matches
    }

    /// Whether a standalone server has the same name as `server`'s plugin, and so owns the unqualified names.
    fn is_shadowed_by_standalone_server(&self, server: &Server) -> bool {
        server.plugin.as_ref().is_some_and(|plugin| {
            self.enabled_servers()
                .iter()
                .any(|other| other.config().plugin.is_none() && other.config().name == *plugin)
        })
    }

    fn collect_tools(&self, listings: &[(Arc<ServerHandle>, Arc<Listing>)]) -> Vec<McpTool> {
        let tools = listings.iter().flat_map(|(server, listing)| {
            (0..listing.tools.len()).map(move |index| self.create_tool(server, listing, index))
        });
        tools.collect()
    }

    /// Loads the cached tool lists of `servers` and of the other servers of their plugins, which determine
    /// whether a tool's name is ambiguous.
    pub(crate) async fn load_cached_listings(&self, servers: &[Arc<ServerHandle>]) {
        let mut related_servers = self.enabled_servers();
        related_servers.retain(|other| {
            let plugin = &other.config().plugin;
            servers.iter().any(|server| {
                Arc::ptr_eq(server, other) || (plugin.is_some() && server.config().plugin == *plugin)
            })
        });
        load_cached_state(&related_servers, CacheScope::Listings).await;
    }

    pub(crate) fn create_tool(
        &self,
        server: &Arc<ServerHandle>,
        listing: &Arc<Listing>,
        index: usize,
    ) -> McpTool {
        let tool = McpTool { server: server.clone(), listing: listing.clone(), index, is_qualified: false };
        let is_qualified = server.config().plugin.as_ref().is_some_and(|plugin| {
            self.enabled_servers().iter().any(|other| {
                let config = other.config();
                !Arc::ptr_eq(other, server)
                    && config.plugin.as_ref().unwrap_or(&config.name) == plugin
                    && (config.plugin.is_none()
                        || other.cached_listing().is_some_and(|other_listing| {
                            other_listing.get_tool(&tool.definition().name).is_some()
                        }))
            })
        });
        McpTool { is_qualified, ..tool }
    }
}

/// Fetches the tool lists of `servers` concurrently.
async fn fetch_listings(
    servers: Vec<Arc<ServerHandle>>,
    force_refresh: bool,
) -> (Vec<(Arc<ServerHandle>, Arc<Listing>)>, Vec<UnavailableServer>) {
    let fetch = |server: Arc<ServerHandle>| async move {
        let listing = if force_refresh { server.refresh_listing().await } else { server.get_listing().await };
        (server, listing)
    };
    let (mut listings, mut unavailable) = (Vec::new(), Vec::new());
    for (server, listing) in join_all(servers.into_iter().map(fetch)).await {
        match listing {
            Ok(listing) => listings.push((server, listing)),
            Err(error) => unavailable.push(UnavailableServer::new(&server, &error)),
        }
    }
    (listings, unavailable)
}
