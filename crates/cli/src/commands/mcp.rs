//! `tenon mcp`: lists, adds and removes MCP servers, and shows their logs.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use clap::Subcommand;
use futures::future::join_all;
use serde_json::{Map, Value, json};
use tenon_config::{Extensions, Server, Transport, edit};
use tenon_mcp::ServerHandle;
use tenon_protocol::{ServerStatus, format_count, truncate_chars};

use super::{interrupt::run_until_interrupted, login};
use crate::{app::App, args::PermissionArgs, exit::ExitStatus, progress};

const SERVERS_KEY: &str = "mcpServers";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Show each server's state, tools, errors and changes (the default)
    List(ListArgs),
    /// Add a server to your settings
    #[command(after_help = "Examples:
  tenon mcp add files -- npx -y @modelcontextprotocol/server-filesystem .
  tenon mcp add tracker https://tracker.example/mcp --header 'Authorization: Bearer ${TRACKER_TOKEN}'")]
    Add(AddArgs),
    /// Remove a server from your settings and log out of it
    Remove { name: String },
    /// Show the last lines of a server's log
    Logs {
        name: String,
        /// How many lines to show
        #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
        lines: usize,
    },
    /// Accept a server's changed descriptions and new read-only annotations
    Accept { name: String },
    #[command(flatten)]
    Login(login::Action),
}

#[derive(clap::Args)]
struct ListArgs {
    /// Query every server, even one whose tool list is cached
    #[arg(long)]
    refresh: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct AddArgs {
    name: String,
    /// The server's URL, or after `--` the command that starts it
    #[arg(required = true, value_name = "URL|COMMAND")]
    target: Vec<String>,
    /// An environment variable for a local server; repeatable
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for a remote server; repeatable
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The transport; detected automatically by default
    #[arg(long = "type", alias = "transport", value_parser = ["stdio", "http", "streamable-http", "sse"])]
    kind: Option<String>,
    /// The ID of the OAuth client that you registered with the service
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The port in that client's redirect URL
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
}

pub async fn run_command(args: Args, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    let task = async {
        match args.action.unwrap_or(Action::List(args.list)) {
            Action::List(args) => list_servers(&app, &args).await,
            Action::Add(args) => add_server(&app, &args),
            Action::Remove { name } => remove_server(&app, &name).await,
            Action::Logs { name, lines } => print_logs(&app, &name, lines),
            Action::Accept { name } => accept_changes(&app, &name).await,
            Action::Login(action) => login::run_command(action, &app).await,
        }
    };
    let result = run_until_interrupted(task).await;
    app.shutdown().await;
    result
}

async fn list_servers(app: &App, args: &ListArgs) -> Result<()> {
    let servers = app.workspace.catalog.pool.servers();
    // Errors are ignored here because each server's status reports them.
    let fetch_listing = async |server: &Arc<ServerHandle>| {
        if args.refresh { server.refresh_listing().await } else { server.get_listing().await }
    };
    progress::show_server_startup(app, join_all(servers.iter().map(fetch_listing))).await;
    if args.json {
        return Ok(tenon_console::print_json(&json!({ "servers": app.workspace.server_statuses().await }))?);
    }
    if servers.is_empty() {
        tenon_console::print_note("No servers. Add one with `tenon mcp add`.");
    }
    let width = servers.iter().map(|server| server.config().id().len()).max().unwrap_or(0);
    let mut text = String::new();
    for server in &servers {
        let ServerStatus { name, state, tools, error, notes } = server.status();
        let tools = tools.map(|tool_count| format_count(tool_count, "tool")).unwrap_or_default();
        let target = app.runtime.redact_secrets(format_target(server.config()));
        text +=
            &format!("{name:width$}  {:11}  {tools:>10}  {}\n", state.label(), truncate_chars(&target, 100));
        text.extend(
            error.iter().chain(&notes).flat_map(|note| note.lines()).map(|line| format!("    {line}\n")),
        );
    }
    Ok(tenon_console::print_escaped(&text)?)
}

/// Returns the server's unexpanded command or URL. Omits the query string, which often contains API keys.
fn format_target(server: &Server) -> String {
    match &server.transport {
        Transport::Stdio(stdio) => {
            Vec::from_iter([&stdio.command].into_iter().chain(&stdio.args).map(|word| word.as_str()))
                .join(" ")
        }
        Transport::Remote(remote) => remote.url.as_str().split('?').next().unwrap_or_default().into(),
    }
}

fn add_server(app: &App, args: &AddArgs) -> Result<()> {
    let (paths, name, entry) = (&app.config.paths, &args.name, build_server_entry(args)?);
    // Validate the entry by loading it, so that an invalid one is never written.
    let mut loaded = Extensions::default();
    let parsed_entry = tenon_config::json::parse_text(Path::new(""), &json!({ name: entry }).to_string())?;
    loaded.read_servers(&parsed_entry.context("the entry is empty")?);
    if let Some(diagnostic) = loaded.diagnostics.first() {
        return Err(
            ExitStatus::UsageError.with_message(format!("{}\n  fix: {}", diagnostic.message, diagnostic.fix))
        );
    }
    let file = paths.user_settings();
    if !edit::insert_entry(paths, &file, SERVERS_KEY, name, &entry)? {
        bail!(
            "there is already a server `{name}` in {}; `tenon mcp remove {name}` removes it",
            file.display()
        );
    }
    tenon_console::print_note(&format!(
        "Added {name} to {}. `tenon mcp` shows whether it works.",
        file.display()
    ));
    Ok(())
}

fn build_server_entry(args: &AddArgs) -> Result<Value> {
    // The error does not echo `arguments`, because they may contain a secret.
    let parse_pairs = |arguments: &[String], separator, syntax: &str| {
        let parse_pair = |argument: &String| {
            argument
                .split_once(separator)
                .map(|(name, value)| (name.trim().into(), value.trim_start().into()))
        };
        let pairs: Option<Map<String, Value>> = arguments.iter().map(parse_pair).collect();
        pairs.ok_or_else(|| ExitStatus::UsageError.with_message(format!("expected {syntax}")))
    };
    let (env, headers) = (
        parse_pairs(&args.env, '=', "--env NAME=VALUE")?,
        parse_pairs(&args.header, ':', "--header 'NAME: VALUE'")?,
    );
    let oauth =
        remove_empty_fields(json!({ "clientId": args.client_id, "callbackPort": args.callback_port }));
    let (url_or_command, command_args) = (&args.target[0], &args.target[1..]);
    let is_remote = args.kind.as_ref().map_or(url_or_command.contains("://"), |kind| kind != "stdio");
    if is_remote && command_args.is_empty() && env.is_empty() {
        Ok(remove_empty_fields(
            json!({ "type": args.kind, "url": url_or_command, "headers": headers, "oauth": oauth }),
        ))
    } else if !is_remote && headers.is_empty() && oauth == json!({}) {
        Ok(remove_empty_fields(json!({ "command": url_or_command, "args": command_args, "env": env })))
    } else {
        Err(ExitStatus::UsageError.with_message(
            "pass either a URL, with any headers and client, or a command, with its arguments and --env",
        ))
    }
}

/// Returns `object` without the fields whose value is `null`, `[]` or `{}`.
fn remove_empty_fields(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    object
}

async fn remove_server(app: &App, name: &str) -> Result<()> {
    let file = app.config.paths.user_settings();
    let server = app.workspace.find_server(name);
    // `server` is not required to be `Ok`, so that an entry that fails to load can still be removed.
    if !edit::remove_entry(&app.config.paths, &file, SERVERS_KEY, name)? {
        return Err(anyhow!("`{name}` is not from your settings; remove it at {}", server?.config().source));
    }
    if let Some(server) =
        server.ok().filter(|server| server.config().source.file == file && server.is_logged_in())
    {
        server.log_out().await?;
    }
    tenon_console::print_note(&format!("Removed {name} from {}.", file.display()));
    Ok(())
}

fn print_logs(app: &App, name: &str, max_lines: usize) -> Result<()> {
    let logs = app.workspace.find_server(name)?.logs();
    if logs.is_empty() {
        tenon_console::print_note(&format!("{name} has logged nothing."));
    }
    let lines: Vec<_> = logs.lines().collect();
    Ok(tenon_console::print_escaped(&lines[lines.len().saturating_sub(max_lines)..].join("\n"))?)
}

async fn accept_changes(app: &App, name: &str) -> Result<()> {
    let changes = app.workspace.find_server(name)?.accept_tool_changes().await?;
    tenon_console::print_escaped(&changes.join("\n"))?;
    tenon_console::print_note(if changes.is_empty() { "Nothing had changed." } else { "Accepted." });
    Ok(())
}
