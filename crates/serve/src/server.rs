//! The MCP request handler, and the stdio transport.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::Value;
use tenon_config::trust::TrustState;
use tenon_protocol::{ToolOutput, ToolSpec};
use tenon_runtime::Runtime;

use tenon_tools::{SEARCH_TOOLS, SKILL};

use crate::{
    ServeError,
    call::{self, PendingCalls, RunningCall},
};

const SERVER_NAME: &str = "tenon";
const INSTRUCTIONS: &str = "Tenon holds the user's MCP servers and skills. Find a tool with search_tools, \
    then use call_tool for one call, or run_script to chain calls and filter their results.";
const STALE_TRUST_MESSAGE: &str = "Not run: what this project runs has changed since the user trusted it. \
    Ask the user to run `tenon trust` in the project.";

/// The MCP request handler. Clones share one runtime, and therefore one set of upstream servers.
#[derive(Clone)]
pub struct Server {
    runtime: Arc<Runtime>,
    pending_calls: PendingCalls,
    report_warning: fn(&str),
}

impl Server {
    /// `report_warning` shows a warning to the user who started the server.
    pub fn new(runtime: Arc<Runtime>, report_warning: fn(&str)) -> Self {
        Self { runtime, pending_calls: PendingCalls::default(), report_warning }
    }

    /// Serves the client that started Tenon, until it closes the connection.
    pub async fn serve_stdio(self) -> Result<(), ServeError> {
        match rmcp::serve_server(self, rmcp::transport::io::stdio_pipes()).await {
            Ok(running) => Ok(running.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(ServeError::Handshake(error.into())),
        }
    }

    /// Reloads the settings if they changed on disk. Returns `false` without reloading while trust is stale,
    /// so that the previous rules and hooks stay active for the calls in progress.
    async fn reload_if_changed(&self) -> bool {
        let workspace = &self.runtime.workspace;
        if !workspace.has_changed().await {
            return true;
        }
        let previous_warnings = workspace.config().warnings();
        let is_reloaded =
            workspace.reload_if(|config| !matches!(config.trust, TrustState::Stale { .. })).await;
        for warning in
            workspace.config().warnings().iter().filter(|warning| !previous_warnings.contains(warning))
        {
            (self.report_warning)(warning);
        }
        is_reloaded
    }
}

/// Returns `true` if the client is another Tenon. Tenon reads other agents' server lists, which may include
/// Tenon itself. If it offered tools to itself, each search would start another Tenon recursively.
fn is_tenon_client(context: &RequestContext<RoleServer>) -> bool {
    context.client_info().is_some_and(|client| client.name == SERVER_NAME)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if is_tenon_client(&context) {
            (self.report_warning)("Tenon is listed among its own servers, and offers itself no tools");
            return Ok(ListToolsResult::default());
        }
        self.reload_if_changed().await;
        let runtime = &self.runtime;
        let tools =
            runtime.external_agent_tool_specs().into_iter().map(|spec| build_tool_declaration(spec, runtime));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if is_tenon_client(&context) {
            return Err(ErrorData::invalid_request("Tenon offers itself no tools", None));
        }
        if !self.reload_if_changed().await {
            return Ok(call::build_response(ToolOutput::from_error(STALE_TRUST_MESSAGE)));
        }
        let running_call = match request.request_state {
            Some(state) => self.pending_calls.resume_call(&state, request.input_responses)?,
            None => {
                let arguments = request.arguments.map_or(Value::Null, Value::Object);
                RunningCall::start(
                    self.runtime.clone(),
                    request.name.into(),
                    arguments,
                    &context,
                    self.report_warning,
                )
            }
        };
        Ok(running_call.forward_events(&context, &self.pending_calls).await)
    }
}

/// Converts a tool spec to an MCP tool. Appends to the description what Tenon's own model gets in its system
/// prompt, because not every client forwards a server's instructions.
fn build_tool_declaration(
    ToolSpec { name, description, mut parameters }: ToolSpec,
    runtime: &Runtime,
) -> Tool {
    let (read_only, extra_description) = match name.as_str() {
        name if name == SEARCH_TOOLS.name => (true, tenon_agent::describe_servers(runtime)),
        // The hint comes first, because some clients truncate long descriptions.
        name if name == SKILL.name => {
            (true, format!("search_tools finds skills too.\n{}", tenon_agent::describe_skills(runtime)))
        }
        _ => (false, String::new()),
    };
    let description = format!("{description}\n{extra_description}").trim_end().to_owned();
    let schema = parameters.as_object_mut().map(std::mem::take).unwrap_or_default();
    Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(read_only))
}
