//! `tenon tools`: lists, searches, shows and calls MCP tools, and runs scripts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Subcommand;
use serde_json::{Value, json};
use tenon_protocol::truncate_chars;
use tenon_tools::RUN_SCRIPT;
use tenon_workspace::{McpTool, ToolSearchResult, UnavailableServer};

use super::{direct_call, interrupt::run_until_interrupted, stdin, tool_arguments::parse_json_object};
use crate::{
    app::App, args::PermissionArgs, exit::ExitStatus, progress::show_server_startup,
    signals::cancel_on_signal,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List every MCP tool (the default)
    List,
    /// Search for tools with the same ranking that the model gets
    Search {
        #[arg(required = true)]
        query: Vec<String>,
        /// The maximum number of results
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },
    /// Show a tool's description and TypeScript signature
    Show { name: String },
    /// Call a tool; deny rules and hooks apply
    Call {
        name: String,
        #[arg(value_name = "JSON", value_parser = parse_json_object, default_value = "{}")]
        arguments: Value,
        #[command(flatten)]
        options: direct_call::CallOptions,
    },
    /// Run a TypeScript script that calls tools; deny rules and hooks apply
    Run {
        /// The script, or - for standard input
        file: PathBuf,
    },
}

pub async fn run_command(
    Args { action, json }: Args,
    permission_args: &PermissionArgs,
) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    let result = match action.unwrap_or(Action::List) {
        Action::Call { name, arguments, options } => {
            direct_call::call_tool(&app, name, arguments, &options, json, &cancel_on_signal()?).await
        }
        Action::Run { file } => {
            let script = json!({ "code": read_script(&file)? });
            direct_call::call_tool(
                &app,
                RUN_SCRIPT.name.into(),
                script,
                &direct_call::CallOptions::default(),
                json,
                &cancel_on_signal()?,
            )
            .await
        }
        Action::List => run_until_interrupted(list_tools(&app, json)).await,
        Action::Search { query, limit } => {
            run_until_interrupted(search_tools(&app, &query.join(" "), limit, json)).await
        }
        Action::Show { name } => run_until_interrupted(show_tool(&app, &name, json)).await,
    };
    app.shutdown().await;
    result
}

fn read_script(file: &Path) -> Result<String> {
    if file == Path::new("-") {
        return stdin::read_text();
    }
    tenon_config::files::read_text(file)?.with_context(|| format!("{} does not exist", file.display()))
}

fn tool_to_json(tool: &McpTool) -> Value {
    let (server, definition) = (tool.server.config().id(), tool.definition());
    json!({ "name": tool.name(), "server": server, "tool": definition.name, "description": definition.description })
}

async fn list_tools(app: &App, json: bool) -> Result<()> {
    let (tools, unavailable) = show_server_startup(app, app.workspace.catalog.list_tools()).await;
    let advice = tools.is_empty().then(|| "No tools found. `tenon mcp` lists your servers.".into());
    print_tools(ToolSearchResult { tools, unavailable, advice }, json)
}

async fn search_tools(app: &App, query: &str, limit: usize, json: bool) -> Result<()> {
    print_tools(show_server_startup(app, app.workspace.catalog.search_tools(query, limit)).await, json)
}

fn print_tools(ToolSearchResult { tools, unavailable, advice }: ToolSearchResult, json: bool) -> Result<()> {
    if json {
        return Ok(tenon_console::print_json(
            &json!({ "tools": Vec::from_iter(tools.iter().map(tool_to_json)), "unavailable": unavailable }),
        )?);
    }
    for UnavailableServer { server, reason } in &unavailable {
        tenon_console::print_warning(&format!("the server {server} is unavailable: {reason}"));
    }
    if let Some(advice) = advice {
        tenon_console::print_note(&advice);
    }
    let names: Vec<_> = tools.iter().map(McpTool::name).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(48);
    let lines = names.iter().zip(&tools).map(|(name, tool)| {
        let first_line = tool.definition().description.trim().lines().next().unwrap_or_default();
        format!("{name:width$}  {}\n", truncate_chars(first_line, 80))
    });
    Ok(tenon_console::print_escaped(&String::from_iter(lines))?)
}

async fn show_tool(app: &App, name: &str, json: bool) -> Result<()> {
    let tool = show_server_startup(app, app.workspace.catalog.resolve(name, false))
        .await
        .map_err(|error| anyhow!(error))?;
    let definition = tool.definition();
    if json {
        let mut details = tool_to_json(&tool);
        details["read_only"] = definition.read_only.into();
        details["signature"] = tool.signature().into();
        details["input_schema"] = definition.input_schema();
        details["output_schema"] = definition.output_schema().into();
        return Ok(tenon_console::print_json(&details)?);
    }
    let read_only_label = if definition.read_only { " (read-only)" } else { "" };
    Ok(tenon_console::print_escaped(&format!(
        "{}{read_only_label}\n\n{}\n\n{}",
        tool.name(),
        definition.description.trim(),
        tool.signature()
    ))?)
}
