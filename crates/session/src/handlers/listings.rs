//! Requests that list what is configured: `/help`, `/commands`, `/skills`, `/hooks` and `/permissions`.

use tenon_config::approvals;
use tenon_platform::blocking::run_blocking;
use tenon_policy::Decision;
use tenon_protocol::{
    ErrorCode, MenuItem, OutputBlock, PanelRow, RequestError, RequestResult, Response, RowStyle,
};

use super::panel::{convert_panel_to_block, create_action, create_panel};
use crate::{reload::reload_workspace, slash_commands, state::SessionState};

pub fn show_help() -> Response {
    let rows = slash_commands::list_menu_items().map(|MenuItem { name, hint, description }| {
        format!("| `{}` | {description} |\n", format!("/{name} {hint}").trim_end().replace('|', "\\|"))
    });
    let markdown = format!(
        "| Type | To |\n|---|---|\n\
         | `@path` | Attach a file |\n\
         | `!command` | Run a command yourself |\n\
         {}\nWhat you type during a turn steers it.",
        String::from_iter(rows)
    );
    OutputBlock::Markdown { markdown }.into()
}

pub fn list_commands(state: &SessionState) -> Response {
    OutputBlock::Verbatim { text: state.workspace.config().snapshot.render_commands() }.into()
}

pub fn list_skills(state: &SessionState) -> Response {
    OutputBlock::Verbatim { text: state.workspace.config().snapshot.render_skills() }.into()
}

pub fn list_hooks(state: &SessionState) -> Response {
    let config = state.workspace.config();
    let rows = config.extensions.hooks.iter().map(|hook| PanelRow {
        label: format!("{} {}", hook.event.name(), hook.pattern),
        summary: hook.command.clone(),
        details: format!(
            "{}\n\nTimeout: {} s\nFrom: {}",
            hook.command,
            hook.timeout.as_secs_f64(),
            hook.source
        ),
        ..PanelRow::default()
    });
    let empty_message = "There are no hooks. Add them under `hooks` in your settings.";
    convert_panel_to_block(create_panel("Hooks", rows.collect()), empty_message).into()
}

pub async fn list_rules(state: &SessionState) -> Response {
    // Read from disk, because an approval may have saved a rule during the current turn.
    let config = state.workspace.read_config().await;
    let saved_rules_file = approvals::get_state_file(&config.paths);
    let rule_rows = config.rules.iter().map(|(decision, rule, source)| {
        let is_saved = source.file == saved_rules_file;
        PanelRow {
            label: rule.to_string(),
            summary: decision.to_string(),
            style: match decision {
                Decision::Allow => RowStyle::Success,
                Decision::Ask => RowStyle::Plain,
                Decision::Deny => RowStyle::Error,
            },
            details: format!("From: {source}"),
            actions: Vec::from_iter(
                is_saved.then(|| create_action("Forget", format!("/permissions forget {rule}"))),
            ),
        }
    });
    let mode = state.runtime.permissions.mode();
    let mode_row = PanelRow {
        label: "mode".into(),
        summary: mode.to_string(),
        details: mode.description().into(),
        ..PanelRow::default()
    };
    OutputBlock::Panel {
        panel: create_panel("Permissions", [mode_row].into_iter().chain(rule_rows).collect()),
    }
    .into()
}

pub async fn forget_rule(state: &SessionState, rule: String) -> RequestResult {
    let (paths, rule_to_remove) = (state.workspace.paths.clone(), rule.clone());
    if !run_blocking(move || approvals::remove_rule(&paths, &rule_to_remove)).await? {
        return Err(RequestError::new(ErrorCode::NotFound, format!("`{rule}` is not a rule that you saved")));
    }
    reload_workspace(state).await;
    Ok(list_rules(state).await)
}
