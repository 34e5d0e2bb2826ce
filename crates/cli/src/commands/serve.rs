//! `tenon serve`: parses the arguments and starts the MCP server on stdio or HTTP.

use std::{env, net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use tenon_config::Paths;
use tenon_platform::blocking::{forbid_blocking, run_blocking};
use tenon_serve::{HttpListener, Server, load_token, parse_loopback_address};

use super::interrupt::run_until_interrupted;
use crate::{app::App, args::PermissionArgs, exit::ExitStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Listen on this loopback address or port, for multiple concurrent agents, instead of using stdio
    #[arg(long, value_name = "ADDR", value_parser = parse_loopback_address)]
    http: Option<SocketAddr>,
    /// Use this working directory, for an agent that starts its servers outside the project
    #[arg(long, value_name = "DIRECTORY")]
    cwd: Option<PathBuf>,
    /// Print the bearer token that --http requires, and exit
    #[arg(long, conflicts_with = "http")]
    print_token: bool,
}

pub async fn run_command(args: Args, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    if args.print_token {
        tenon_console::print_result(&load_token(&Paths::from_current_dir()?)?)?;
        return Ok(ExitStatus::Success);
    }
    if let Some(cwd) = &args.cwd {
        env::set_current_dir(cwd).with_context(|| format!("cannot change directory to {}", cwd.display()))?;
    }
    let app = App::load(permission_args)?;
    let _guard = forbid_blocking();
    app.require_current_trust().await?;
    let server = Server::new(app.runtime.clone(), tenon_console::print_warning);
    let serve_clients = async {
        match args.http {
            Some(address) => serve_http(&app, server, address).await,
            None => Ok(server.serve_stdio().await?),
        }
    };
    let result = run_until_interrupted(serve_clients).await;
    app.shutdown().await;
    result
}

async fn serve_http(app: &App, server: Server, address: SocketAddr) -> Result<()> {
    let paths = app.workspace.paths.clone();
    let token = run_blocking(move || load_token(&paths)).await?;
    app.runtime.add_secrets(vec![token.clone()]);
    let listener = HttpListener::bind_address(address).await?;
    tenon_console::print_note(&format!("Serving at {}", listener.get_url()));
    Ok(listener.serve_clients(server, &token).await?)
}
