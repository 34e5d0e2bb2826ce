//! OAuth login and logout for MCP servers.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use clap::Subcommand;
use tenon_mcp::{Login, ServerHandle};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{app::App, output};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Subcommand)]
pub enum Action {
    /// Log in to an MCP server in the browser, or list the servers that support login
    Login { name: Option<String> },
    /// Log out of an MCP server and delete its stored tokens
    Logout { name: String },
}

pub async fn run_command(action: Action, app: &App) -> Result<()> {
    match action {
        Action::Login { name: None } => list_servers(app),
        Action::Login { name: Some(name) } => {
            let server = app.workspace.find_server(&name)?;
            log_in(&server).await?;
            output::print_note(&format!("It has {} tools.", server.refresh_listing().await?.tools.len()));
            Ok(())
        }
        Action::Logout { name } => {
            let was_logged_in = app.workspace.find_server(&name)?.log_out().await?;
            output::print_note(&format!(
                "{} {name}.",
                if was_logged_in { "Logged out of" } else { "You were not logged in to" }
            ));
            Ok(())
        }
    }
}

fn list_servers(app: &App) -> Result<()> {
    let mut servers = app.workspace.catalog.enabled_servers();
    servers.retain(|server| server.can_log_in());
    if servers.is_empty() {
        output::print_note("No server supports login, which requires a `url` and no `Authorization` header.");
    }
    let width = servers.iter().map(|server| server.config().id().len()).max().unwrap_or(0);
    let lines = servers.iter().map(|server| {
        let state = if server.is_logged_in() { "logged in" } else { "not logged in" };
        format!("{:width$}  {state}\n", server.config().id())
    });
    output::print_escaped(&String::from_iter(lines))
}

/// Opens the authorization URL in the browser, and waits for the redirect or for a pasted redirect URL.
pub async fn log_in(server: &Arc<ServerHandle>) -> Result<()> {
    let (login, id) = (server.begin_login().await?, server.config().id());
    let instruction = if login.open_browser() { "If your browser does not open, go to" } else { "Go to" };
    output::print_note(&format!(
        "Logging in to {id}. {instruction}:\n\n  {}\n\n\
         On another machine the last page will fail to load. Paste its URL here.",
        login.url()
    ));
    let wait_for_redirect = async {
        tokio::select! {
            address = login.wait_for_redirect() => address,
            address = read_pasted_url(&login) => address,
        }
    };
    let redirect_url = tokio::time::timeout(LOGIN_TIMEOUT, wait_for_redirect).await.ok();
    login.finish(&redirect_url.context("the login timed out after 10 minutes")?).await?;
    output::print_note(&format!("Logged in to {id}."));
    Ok(())
}

/// Reads stdin until a line is the redirect URL of `login`. Stays pending after EOF, because the browser
/// redirect may still arrive.
async fn read_pasted_url(login: &Login) -> String {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if login.is_expected_redirect(&line) {
            return line;
        }
        output::print_note("That URL is not from this login. Paste the full URL, starting with `http`.");
    }
    std::future::pending().await
}
