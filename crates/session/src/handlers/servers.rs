//! Requests about MCP servers: `/mcp`, and OAuth logins.

use std::sync::Arc;

use serde_json::json;
use tenon_mcp::{Login, ServerHandle};
use tenon_protocol::{
    ErrorCode, OutputBlock, PanelRow, RequestError, RequestResult, Response, RowStyle, ServerAction,
    ServerState, ServerStatus, format_count, truncate_chars,
};

use super::panel::{convert_panel_to_block, create_action, create_panel};
use crate::{onboarding::save_user_setting, reload::reload_workspace, state::SessionState};

const MAX_TOOL_NAME_WIDTH: usize = 32;
const MAX_TOOL_SUMMARY_CHARS: usize = 100;

pub async fn list_servers(state: &SessionState) -> Response {
    state.workspace.catalog.pool.load_cached_state().await;
    build_server_panel(state).into()
}

pub async fn list_logins(state: &SessionState) -> Response {
    state.workspace.catalog.pool.load_cached_state().await;
    let servers = state.workspace.catalog.enabled_servers();
    let rows =
        servers.iter().filter(|server| server.can_log_in()).map(|server| create_server_row(state, server));
    convert_panel_to_block(create_panel("Logins", rows.collect()), "No server can log in.").into()
}

pub async fn manage_server(state: &SessionState, name: &str, action: ServerAction) -> RequestResult {
    let server = state.workspace.find_server(name)?;
    match action {
        // The panel shows the error of a server that fails to start.
        ServerAction::Start => _ = server.refresh_listing().await,
        ServerAction::AcceptChanges => _ = server.accept_tool_changes().await?,
        ServerAction::Enable => set_server_enabled(state, &server, true).await?,
        ServerAction::Disable => set_server_enabled(state, &server, false).await?,
        ServerAction::LogIn => return log_in(state, &server).await,
        ServerAction::FinishLogin { redirect_url } => {
            let id = server.config().id();
            let login = state.pending_logins.borrow_mut().remove(&id).ok_or_else(|| {
                let message = format!("no login is in progress; start one with /plugins login {id}");
                RequestError::new(ErrorCode::InvalidRequest, message)
            })?;
            return finish_login(state, &server, login, &redirect_url).await;
        }
        ServerAction::LogOut => {
            let message = if server.log_out().await? { "Logged out." } else { "You were not logged in." };
            return Ok(OutputBlock::from_markdown(message).into());
        }
    }
    Ok(list_servers(state).await)
}

fn is_in_user_settings(state: &SessionState, server: &ServerHandle) -> bool {
    server.config().source.file == state.workspace.paths.user_settings()
}

async fn set_server_enabled(
    state: &SessionState,
    server: &ServerHandle,
    enabled: bool,
) -> Result<(), RequestError> {
    let config = server.config();
    if !is_in_user_settings(state, server) {
        let message = format!("`{}` is not from your settings; change it at {}", config.id(), config.source);
        return Err(RequestError::new(ErrorCode::InvalidRequest, message));
    }
    save_user_setting(state, &["mcpServers", &config.name, "enabled"], json!(enabled)).await?;
    reload_workspace(state).await;
    Ok(())
}

/// Opens the browser, and waits for its redirect or for the user to paste the redirect URL.
async fn log_in(state: &SessionState, server: &Arc<ServerHandle>) -> RequestResult {
    let id = server.config().id();
    // An earlier attempt may still hold the callback port.
    state.pending_logins.borrow_mut().remove(&id);
    let login = server.begin_login().await?;
    let instruction = if login.open_browser() { "If your browser does not open, go to" } else { "Go to" };
    let title = format!("Log in to {id}");
    let body = format!(
        "{instruction}:\n\n{}\n\nOn another machine the last page will fail to load. Paste its URL here.",
        login.url()
    );
    let redirect_url = tokio::select! {
        url = login.wait_for_redirect() => Some(url),
        url = state.frontend.ask_text(&title, &body, false) => url,
    };
    if let Some(url) = redirect_url {
        return finish_login(state, server, login, &url).await;
    }
    let message = format!("To finish later, type `/plugins login {id} URL`.");
    state.pending_logins.borrow_mut().insert(id, login);
    Ok(OutputBlock::from_markdown(message).into())
}

/// On failure, keeps `login` pending so that the user can paste another URL.
async fn finish_login(
    state: &SessionState,
    server: &Arc<ServerHandle>,
    login: Login,
    redirect_url: &str,
) -> RequestResult {
    let id = server.config().id();
    if let Err(error) = login.finish(redirect_url).await {
        state.pending_logins.borrow_mut().insert(id, login);
        return Err(error.into());
    }
    let tool_count = server.refresh_listing().await?.tools.len();
    state.publish_menu();
    Ok(OutputBlock::from_markdown(format!("Logged in to `{id}`, which has {tool_count} tools.")).into())
}

fn build_server_panel(state: &SessionState) -> OutputBlock {
    let servers = state.workspace.catalog.pool.servers();
    let rows = servers.iter().map(|server| create_server_row(state, server)).collect();
    convert_panel_to_block(
        create_panel("MCP servers", rows),
        "There are no servers. Add one with `tenon mcp add`.",
    )
}

fn create_server_row(state: &SessionState, server: &Arc<ServerHandle>) -> PanelRow {
    let ServerStatus { name, state: server_state, tools: tool_count, error, notes } = server.status();
    let listing = server.cached_listing();
    let tools = listing.iter().flat_map(|listing| &listing.tools);
    let width = tools.clone().map(|tool| tool.name.len()).max().unwrap_or(0).min(MAX_TOOL_NAME_WIDTH);
    let tool_lines = tools.map(|tool| {
        let first_line = tool.description.trim().lines().next().unwrap_or_default();
        format!("  {:width$}  {}", tool.name, truncate_chars(first_line, MAX_TOOL_SUMMARY_CHARS))
    });
    let source = format!("From: {}", server.config().source);
    let paragraphs = error.into_iter().chain(notes).chain([source, Vec::from_iter(tool_lines).join("\n")]);

    let (is_enabled, is_editable) =
        (server_state != ServerState::Disabled, is_in_user_settings(state, server));
    let has_changes = listing.as_ref().is_some_and(|listing| !listing.changes.is_empty());
    let needs_login = server_state == ServerState::NeedsLogin || !server.is_logged_in();
    let actions = [
        ("Log in", "login", is_enabled && server.can_log_in() && needs_login),
        ("Start", "start", is_enabled && server_state != ServerState::Running),
        ("Accept the changes", "accept", has_changes),
        ("Log out", "logout", server.is_logged_in()),
        ("Enable", "enable", is_editable && !is_enabled),
        ("Disable", "disable", is_editable && is_enabled),
    ];
    let actions = actions.into_iter().filter(|(.., is_applicable)| *is_applicable);
    let summary_parts = [
        Some(server_state.label().to_owned()),
        tool_count.map(|count| format_count(count, "tool")),
        has_changes.then(|| "changed".into()),
    ];
    PanelRow {
        summary: Vec::from_iter(summary_parts.into_iter().flatten()).join(", "),
        style: match server_state {
            ServerState::Running => RowStyle::Success,
            ServerState::Failed | ServerState::NeedsLogin => RowStyle::Error,
            ServerState::Disabled => RowStyle::Muted,
            ServerState::Idle | ServerState::Starting => RowStyle::Plain,
        },
        details: state.runtime.redact_secrets(Vec::from_iter(paragraphs).join("\n\n")),
        actions: actions
            .map(|(label, verb, _)| create_action(label, format!("/mcp {verb} {name}")))
            .collect(),
        label: name,
    }
}
