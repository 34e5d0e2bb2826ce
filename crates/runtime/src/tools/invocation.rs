//! Resolves a tool name and arguments into the invocation that is evaluated and the action that runs.

use std::path::Path;

use serde_json::Value;
use tenon_config::{Server, did_you_mean};
use tenon_policy::{Effect, McpCall, Verdict};
use tenon_protocol::Mode;
use tenon_tools::{BUILT_IN_TOOLS, CALL_TOOL, ShellArguments, ToolDeclaration, ToolId, find_tool};
use tenon_workspace::McpTool;

use super::{InvalidCallError, ToolAction, action::Tool, effect::compute_effect, error::ArgumentError, mcp};
use crate::{Permissions, Runtime};

/// A tool call as it is presented to rules, hooks and the user.
pub struct ToolInvocation {
    /// All names that hooks can match, canonical name first.
    pub names: Vec<String>,
    pub effect: Effect,
    /// A built-in tool's arguments. An MCP tool's arguments are stored in `effect`.
    input: Value,
    is_parallel_safe: bool,
}

pub struct PreparedCall {
    pub invocation: ToolInvocation,
    pub action: Box<dyn ToolAction>,
}

impl ToolInvocation {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    pub fn input(&self) -> &Value {
        match &self.effect {
            Effect::Mcp(call) => &call.arguments,
            _ => &self.input,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match &self.effect {
            Effect::Read(path) | Effect::Edit(path) => Some(path),
            _ => None,
        }
    }

    pub async fn evaluate_permission(&self, permissions: &Permissions) -> Verdict {
        let outside_sandbox = self.input[ShellArguments::OUTSIDE_SANDBOX] == true;
        let verdict = permissions.evaluate_call(self.name(), &self.effect, outside_sandbox).await;
        if !self.names.iter().any(|name| name == CALL_TOOL.name) {
            return verdict;
        }
        let wrapper_verdict = permissions.evaluate_call(CALL_TOOL.name, &Effect::None, false).await;
        if wrapper_verdict.decision > verdict.decision { wrapper_verdict } else { verdict }
    }

    /// Blocks, because analyzing a shell command can list directories.
    pub fn is_parallel_safe(&self, permissions: &Permissions) -> bool {
        match &self.effect {
            Effect::Mcp(call) => call.read_only,
            Effect::Shell(_) => permissions.is_allowed(Mode::Plan, self.name(), &self.effect),
            _ => self.is_parallel_safe,
        }
    }
}

/// Resolves `tool` and validates `arguments`. May start a server to fetch its tool list.
pub async fn prepare_call(
    runtime: &Runtime,
    tool: &str,
    arguments: Value,
) -> Result<PreparedCall, InvalidCallError> {
    match route_call(tool, arguments)? {
        Route::BuiltIn(declaration, arguments) => prepare_builtin(runtime, declaration, arguments),
        Route::Mcp(request) => {
            let mcp_tool =
                mcp::resolve_and_validate(runtime, &request.name, &request.arguments).await.map_err(
                    |error| match did_you_mean(&request.name, BUILT_IN_TOOLS.iter().map(|tool| tool.name)) {
                        Some(suggestion) => {
                            InvalidCallError::MisspelledTool { name: request.name.clone(), suggestion }
                        }
                        None => error,
                    },
                )?;
            Ok(PreparedCall {
                invocation: request.into_resolved_invocation(&mcp_tool),
                action: Box::new(mcp_tool),
            })
        }
    }
}

/// Like [`prepare_call`], but starts no server. An MCP tool that is not cached is treated as not read-only.
pub fn inspect_call(
    runtime: &Runtime,
    tool: &str,
    arguments: Value,
) -> Result<ToolInvocation, InvalidCallError> {
    let request = match route_call(tool, arguments)? {
        Route::BuiltIn(declaration, arguments) => {
            return Ok(prepare_builtin(runtime, declaration, arguments)?.invocation);
        }
        Route::Mcp(request) => request,
    };
    if let Some(mcp_tool) = runtime.workspace.catalog.resolve_cached(&request.name) {
        return Ok(request.into_resolved_invocation(&mcp_tool));
    }
    if let Some((server, tool)) = runtime.workspace.catalog.guess_server_and_tool(&request.name) {
        let Server { plugin, name, .. } = server.config();
        return Ok(request.into_invocation(plugin.clone(), name.clone(), tool, false));
    }
    let parts = request.name.strip_prefix("mcp__").and_then(|name| name.split_once("__"));
    let Some((server, tool)) = parts.map(|(server, tool)| (server.to_owned(), tool.to_owned())) else {
        return Err(InvalidCallError::UnknownTool { name: request.name });
    };
    Ok(request.into_invocation(None, server, tool, false))
}

enum Route {
    BuiltIn(&'static ToolDeclaration, Value),
    Mcp(McpRequest),
}

struct McpRequest {
    name: String,
    arguments: Value,
    through_call_tool: bool,
}

fn route_call(tool: &str, arguments: Value) -> Result<Route, InvalidCallError> {
    let mut arguments = coerce_to_object(arguments)?;
    let wrapped_name = arguments["name"].as_str().filter(|_| tool == CALL_TOOL.name).map(str::to_owned);
    let through_call_tool = wrapped_name.is_some();
    if through_call_tool {
        let unexpected_field = arguments
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| !["name", "arguments"].contains(&key.as_str()));
        if let Some((key, _)) = unexpected_field {
            return Err(InvalidCallError::UnexpectedWrapperField { field: key.clone() });
        }
        arguments = coerce_to_object(arguments["arguments"].take())?;
    }
    let name = wrapped_name.unwrap_or_else(|| tool.into());
    Ok(match find_tool(&name) {
        Some(_) if through_call_tool => {
            return Err(InvalidCallError::WrappedBuiltInTool { name });
        }
        Some(declaration) => Route::BuiltIn(declaration, arguments),
        None => Route::Mcp(McpRequest { name, arguments, through_call_tool }),
    })
}

/// Converts `arguments` to an object. Models omit empty arguments, and some encode nested ones as a JSON
/// string.
fn coerce_to_object(arguments: Value) -> Result<Value, InvalidCallError> {
    let object = match arguments {
        Value::Null => Some(serde_json::Map::new()),
        Value::Object(object) => Some(object),
        Value::String(json) => serde_json::from_str(&json).ok(),
        _ => None,
    };
    object.map(Value::Object).ok_or(InvalidCallError::NotAnObject)
}

fn prepare_builtin(
    runtime: &Runtime,
    declaration: &ToolDeclaration,
    mut input: Value,
) -> Result<PreparedCall, InvalidCallError> {
    // Models pass null for optional arguments that they do not use.
    input.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let parse =
        || Ok((parse_action(declaration.id, &input)?, compute_effect(declaration, &input, &runtime.paths)?));
    let (action, effect) = parse().map_err(|cause| InvalidCallError::InvalidArguments {
        cause,
        signature: tenon_script::render_signature(declaration.name, &(declaration.build_schema)(), None),
    })?;
    let names = vec![declaration.name.into()];
    let invocation = ToolInvocation { names, effect, input, is_parallel_safe: declaration.is_parallel_safe };
    Ok(PreparedCall { invocation, action })
}

/// Parses `input` into the argument struct that implements `tool`.
fn parse_action(tool: ToolId, input: &Value) -> Result<Box<dyn ToolAction>, ArgumentError> {
    fn parse<T: Tool>(input: &Value) -> Result<Box<dyn ToolAction>, ArgumentError> {
        let arguments: T = serde_path_to_error::deserialize(input)?;
        arguments.validate()?;
        Ok(Box::new(arguments))
    }
    match tool {
        ToolId::Read => parse::<tenon_tools::ReadArguments>(input),
        ToolId::Write => parse::<tenon_tools::WriteArguments>(input),
        ToolId::Edit => parse::<tenon_tools::EditArguments>(input),
        ToolId::Shell => parse::<tenon_tools::ShellArguments>(input),
        ToolId::Job => parse::<tenon_tools::JobArguments>(input),
        ToolId::Grep => parse::<tenon_tools::GrepArguments>(input),
        ToolId::Glob => parse::<tenon_tools::GlobArguments>(input),
        ToolId::Fetch => parse::<tenon_tools::FetchArguments>(input),
        ToolId::Todos => parse::<tenon_tools::TodosArguments>(input),
        ToolId::Skill => parse::<tenon_tools::SkillArguments>(input),
        ToolId::Task => parse::<tenon_tools::TaskArguments>(input),
        ToolId::SearchTools => parse::<tenon_tools::SearchToolsArguments>(input),
        ToolId::RunScript => parse::<tenon_tools::RunScriptArguments>(input),
        // `route_call` has already unwrapped every call that has a `name`.
        ToolId::CallTool => Err(ArgumentError::MissingWrappedName),
    }
}

impl McpRequest {
    fn into_resolved_invocation(self, tool: &McpTool) -> ToolInvocation {
        let (server, definition) = (tool.server.config(), tool.definition());
        let mut invocation = self.into_invocation(
            server.plugin.clone(),
            server.name.clone(),
            definition.name.clone(),
            definition.read_only,
        );
        invocation.names[0] = tool.name();
        invocation
    }

    fn into_invocation(
        self,
        plugin: Option<String>,
        server: String,
        tool: String,
        read_only: bool,
    ) -> ToolInvocation {
        let mut names = vec![format!("mcp__{}__{tool}", plugin.as_ref().unwrap_or(&server))];
        let call = McpCall { plugin, server, tool, read_only, arguments: self.arguments };
        names.extend(call.qualified_names());
        names.extend(self.through_call_tool.then(|| CALL_TOOL.name.into()));
        ToolInvocation { names, effect: Effect::Mcp(call), input: Value::Null, is_parallel_safe: false }
    }
}
