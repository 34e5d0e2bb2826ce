//! Requests about plugins: `/plugins`.

use std::{path::Path, sync::Arc};

use tenon_config::Paths;
use tenon_platform::blocking::run_blocking;
use tenon_plugins::{Plugin, PluginState, Scope, install, scaffold};
use tenon_protocol::{
    OutputBlock, PanelRow, PluginAction, RequestError, RequestResult, Response, RowStyle, format_count,
};
use tenon_workspace::WorkspaceConfig;

use super::panel::{convert_panel_to_block, create_action, create_panel};
use crate::{reload::reload_workspace, slash_commands::split_first_word, state::SessionState};

pub fn list_plugins(state: &SessionState) -> Response {
    build_plugin_panel(state).into()
}

pub async fn manage_plugin(state: &SessionState, target: String, action: PluginAction) -> RequestResult {
    let config = state.workspace.config();
    let message = match action {
        PluginAction::Create | PluginAction::Check => {
            return run_blocking(move || {
                let directory = config.paths.resolve(&target);
                if action == PluginAction::Create {
                    scaffold::create_plugin(&directory)?;
                }
                Ok(check_plugin(&directory, &config.paths).into())
            })
            .await;
        }
        PluginAction::Enable | PluginAction::Disable => {
            let enabled = action == PluginAction::Enable;
            run_blocking(move || install::set_enabled(&config.paths, &config.snapshot, &target, enabled))
                .await?;
            None
        }
        PluginAction::Remove => remove_plugin(state, config, target).await?,
        PluginAction::Add => {
            let staged = run_blocking(move || match split_first_word(&target) {
                // The last word is a name for the plugin, unless it belongs to a directory name with spaces.
                (source, name) if !name.is_empty() && !config.paths.resolve(&target).exists() => {
                    install::fetch_plugin(&config.paths, source, Some(name))
                }
                _ => install::fetch_plugin(&config.paths, &target, None),
            });
            confirm_and_install(state, staged.await?).await?
        }
        PluginAction::Update => {
            match run_blocking(move || install::fetch_update(&config.paths, &config.snapshot, &target))
                .await?
            {
                Some(staged) => confirm_and_install(state, staged).await?,
                None => Some("It is up to date.".into()),
            }
        }
    };
    // Waits for a running turn, which keeps the skills and hooks that it started with.
    let _agent = state.agent.lock().await;
    reload_workspace(state).await;
    Ok(message.map(OutputBlock::from_markdown).into_iter().chain([build_plugin_panel(state)]).collect())
}

fn check_plugin(directory: &Path, paths: &Paths) -> OutputBlock {
    let plugin = Plugin::load_and_validate(directory, paths);
    let diagnostic_count = format_count(plugin.diagnostics().len(), "problem");
    let text = format!(
        "{} in {}\n{}{diagnostic_count}",
        plugin.name,
        directory.display(),
        plugin.render_components()
    );
    OutputBlock::Verbatim { text }
}

/// Returns a confirmation, or `None` if the user declined.
async fn remove_plugin(
    state: &SessionState,
    config: Arc<WorkspaceConfig>,
    name: String,
) -> Result<Option<String>, RequestError> {
    if !state.frontend.ask_confirmation(&format!("Remove {name}?"), "Its data is kept.").await {
        return Ok(None);
    }
    Ok(Some(
        run_blocking(move || install::remove_plugin(&config.paths, &config.snapshot, &name, false)).await?,
    ))
}

/// Returns a confirmation, or `None` if the user declined.
async fn confirm_and_install(
    state: &SessionState,
    staged: install::StagedPlugin,
) -> Result<Option<String>, RequestError> {
    if !state.frontend.ask_confirmation("Install this plugin?", &staged.describe()).await {
        return Ok(None);
    }
    let paths = state.workspace.paths.clone();
    Ok(Some(run_blocking(move || staged.commit_install(&paths)).await?))
}

fn build_plugin_panel(state: &SessionState) -> OutputBlock {
    let config = state.workspace.config();
    let rows = config.snapshot.plugins.iter().map(|plugin| create_plugin_row(state, plugin)).collect();
    convert_panel_to_block(
        create_panel("Plugins", rows),
        "There are no plugins. Add one with `/plugins add DIRECTORY|GIT-URL`.",
    )
}

fn create_plugin_row(state: &SessionState, plugin: &Plugin) -> PanelRow {
    let name = &plugin.name;
    let mut servers = state.workspace.catalog.enabled_servers();
    servers.retain(|server| {
        plugin.state == PluginState::Enabled && server.config().plugin.as_ref() == Some(name)
    });
    let login_actions =
        servers.iter().filter(|server| server.can_log_in() && !server.is_logged_in()).map(|server| {
            let config = server.config();
            create_action(&format!("Log in to {}", config.name), format!("/plugins login {}", config.id()))
        });
    let actions = [
        ("Enable", "enable", plugin.state == PluginState::Disabled),
        ("Disable", "disable", plugin.state == PluginState::Enabled),
        ("Trust the project", "trust", plugin.state == PluginState::Untrusted),
        ("Update", "update", plugin.can_update()),
        ("Remove", "remove", plugin.scope == Scope::User),
    ];
    let actions = actions.into_iter().filter(|(.., is_applicable)| *is_applicable);
    let actions = actions.map(|(label, verb, _)| create_action(label, format!("/plugins {verb} {name}")));
    let has_diagnostics = !plugin.diagnostics().is_empty();
    PanelRow {
        label: name.clone(),
        summary: format!("{}{}", plugin.state.name(), if has_diagnostics { ", with problems" } else { "" }),
        style: match plugin.state {
            _ if has_diagnostics => RowStyle::Error,
            PluginState::Enabled => RowStyle::Success,
            _ => RowStyle::Muted,
        },
        details: Vec::from_iter(plugin.description.iter().cloned().chain([plugin.render()])).join("\n\n"),
        actions: login_actions.chain(actions).collect(),
    }
}
