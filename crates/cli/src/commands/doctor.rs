//! `tenon doctor`: checks each part of the configuration and suggests fixes. Sends no prompt and runs no
//! hook.

use std::{
    env,
    io::{self, IsTerminal},
    path::Path,
    slice,
};

use anyhow::Result;
use futures::future::join_all;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tenon_config::{Paths, Provider, did_you_mean, files, trust::TrustState};
use tenon_exec::Environment;
use tenon_plugins::PluginState;
use tenon_protocol::{Diagnostic, Mode, ServerState, format_count};

use crate::{
    app::App, args::PermissionArgs, exit::ExitStatus, logging::get_log_directory, output, progress,
    signals::cancel_on_signal,
};

/// Maps an area to its name in `--json` output, where the two differ. Programs depend on those names.
const JSON_AREA_NAMES: &str = include_str!("doctor_json_names.json");

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckStatus {
    Ok,
    /// Tenon works, but a feature is unavailable.
    Warn,
    Fail,
}

#[derive(Serialize)]
struct Check {
    #[serde(serialize_with = "serialize_area")]
    area: &'static str,
    status: CheckStatus,
    message: String,
}

type CheckResult = (CheckStatus, String);

fn serialize_area<S: Serializer>(area: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let names: Value = serde_json::from_str(JSON_AREA_NAMES).map_err(serde::ser::Error::custom)?;
    serializer.serialize_str(names[area].as_str().unwrap_or(area))
}

pub async fn run_command(args: &Args, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let app = App::load_quietly(Paths::from_current_dir()?, permission_args.overrides());
    let async_checks = async { tokio::join!(check_model(&app), check_servers(&app), check_sandbox(&app)) };
    let async_results =
        cancel_on_signal()?.run_until_cancelled(progress::show_server_startup(&app, async_checks)).await;
    app.shutdown().await;
    let Some((model, servers, sandbox)) = async_results else { return Ok(ExitStatus::Interrupted) };
    let areas = [
        ("settings", check_settings(&app)),
        ("directories", check_directories(&app.config.paths)),
        ("trust", vec![check_trust(&app)]),
        ("model", vec![model]),
        ("servers", servers),
        ("plugins", check_plugins(&app)),
        ("hooks", check_hooks(&app)),
        ("sandbox", vec![sandbox]),
        ("terminal", check_terminal(&app.config.paths)),
    ];
    let mut checks = Vec::new();
    for (area, results) in areas {
        let to_check =
            |(status, message)| Check { area, status, message: app.runtime.redact_secrets(message) };
        checks.extend(results.into_iter().map(to_check));
    }
    match args.json {
        true => output::print_json(&json!({ "checks": checks }))?,
        false => {
            let log_hint = describe_log_directory(&app.config.paths);
            output::print_escaped(&String::from_iter(checks.iter().chain([&log_hint]).map(format_check)))?
        }
    }
    Ok(if checks.iter().any(|check| check.status == CheckStatus::Fail) {
        ExitStatus::Failure
    } else {
        ExitStatus::Success
    })
}

fn describe_log_directory(paths: &Paths) -> Check {
    let message = format!("{}; TENON_LOG=debug writes a log file there", get_log_directory(paths).display());
    Check { area: "logs", status: CheckStatus::Ok, message }
}

fn format_check(Check { area, status, message }: &Check) -> String {
    let status = match status {
        CheckStatus::Ok => "ok",
        CheckStatus::Warn => "warn",
        CheckStatus::Fail => "FAIL",
    };
    format!("{status:4}  {area:11}  {}\n", message.trim_end().replace('\n', &format!("\n{:19}", "")))
}

/// Returns a failure per diagnostic, or a success with `success_message` if there are no diagnostics.
fn convert_diagnostics<'a>(
    diagnostics: impl Iterator<Item = &'a Diagnostic>,
    success_message: String,
) -> Vec<CheckResult> {
    let failures = Vec::from_iter(diagnostics.map(|diagnostic| (CheckStatus::Fail, diagnostic.to_string())));
    if failures.is_empty() { vec![(CheckStatus::Ok, success_message)] } else { failures }
}

fn check_settings(app: &App) -> Vec<CheckResult> {
    let diagnostics = app
        .config
        .diagnostics_outside_plugins()
        .filter(|diagnostic| !app.config.hook_diagnostics.contains(diagnostic));
    let file = app.config.paths.user_settings();
    convert_diagnostics(
        diagnostics,
        format!("{}{}", file.display(), if file.exists() { "" } else { " (does not exist yet)" }),
    )
}

fn check_directories(paths: &Paths) -> Vec<CheckResult> {
    let check_writable = |directory: &Path| {
        let probe = directory.join(format!("doctor-{}", std::process::id()));
        match files::write_cache(&probe, b"probe").and_then(|()| std::fs::remove_file(probe)) {
            Ok(()) => (CheckStatus::Ok, directory.display().to_string()),
            Err(error) => (CheckStatus::Fail, format!("cannot write to {}: {error}", directory.display())),
        }
    };
    vec![check_writable(&paths.data), check_writable(&paths.cache)]
}

fn check_trust(app: &App) -> CheckResult {
    match (app.config.trust_notice(), &app.config.trust) {
        (Some(notice), TrustState::Stale { .. }) => (CheckStatus::Fail, notice),
        (Some(notice), _) => (CheckStatus::Warn, notice),
        (None, _) => {
            (CheckStatus::Ok, format!("nothing in {} is skipped", app.config.paths.project.display()))
        }
    }
}

async fn check_model(app: &App) -> CheckResult {
    let model = match tenon_model::resolve_model(None, &app.config.settings, &app.config.paths) {
        Ok(model) => model,
        Err(error) => return (CheckStatus::Fail, error.to_string()),
    };
    let (id, settings) = (model.id(), &app.config.settings);
    let provider = &settings.providers[id.split('/').next().unwrap_or_default()];
    if let Some(program) = get_server_program(provider) {
        return match Environment::inherit_essential().find_program(&program).is_some()
            || Path::new(&program).is_file()
        {
            true => (CheckStatus::Ok, format!("{id}; {program} starts on demand")),
            false => (CheckStatus::Fail, format!("{id} needs `{program}`, which is not on PATH")),
        };
    }
    if provider.scales_to_zero {
        return (CheckStatus::Ok, format!("{id}; not contacted, because that would trigger a cold start"));
    }
    let (models, failures) = tenon_model::list_model_ids(slice::from_ref(provider), &app.config.paths).await;
    match failures.first() {
        Some(failure) => (CheckStatus::Fail, failure.clone()),
        None if models.iter().any(|listed_id| listed_id == id) => {
            (CheckStatus::Ok, format!("{id} is listed by its provider"))
        }
        // Only a warning, because providers accept aliases that they do not list.
        None => {
            let hint = did_you_mean(id, models.iter().map(String::as_str))
                .map_or("`tenon models` lists its models".into(), |suggestion| {
                    format!("did you mean {suggestion}?")
                });
            (CheckStatus::Warn, format!("the provider responds, but does not list {id}; {hint}"))
        }
    }
}

/// Returns the local server program that Tenon starts for `provider`, if any.
fn get_server_program(provider: &Provider) -> Option<String> {
    let configured_program =
        provider.start_command.first().map(|word| word.expand().unwrap_or_else(|_| word.to_string()));
    configured_program.or_else(|| provider.runs_llama_server.then(|| "llama-server".into()))
}

async fn check_servers(app: &App) -> Vec<CheckResult> {
    let servers = app.workspace.catalog.enabled_servers();
    if servers.is_empty() {
        return vec![(CheckStatus::Ok, "none; `tenon mcp add` adds one".into())];
    }
    join_all(servers.iter().map(async |server| {
        let (listing, status) = (server.refresh_listing().await, server.status());
        let (check_status, summary) = match listing {
            Ok(listing) if status.notes.is_empty() => {
                (CheckStatus::Ok, format_count(listing.tools.len(), "tool"))
            }
            Ok(_) => (CheckStatus::Warn, status.notes.join("\n")),
            Err(error) if status.state == ServerState::NeedsLogin => (CheckStatus::Warn, error.to_string()),
            Err(error) => (CheckStatus::Fail, error.to_string()),
        };
        (check_status, format!("{}: {summary}", status.name))
    }))
    .await
}

fn check_plugins(app: &App) -> Vec<CheckResult> {
    let snapshot = &app.config.snapshot;
    let enabled_count = snapshot.plugins.iter().filter(|plugin| plugin.state == PluginState::Enabled).count();
    let counts = [(snapshot.skills.len(), "skill"), (snapshot.commands.len(), "command")];
    let [skills, commands] = counts.map(|(number, noun)| format_count(number, noun));
    let checked_plugins = snapshot
        .plugins
        .iter()
        .filter(|plugin| matches!(plugin.state, PluginState::Enabled | PluginState::Invalid));
    convert_diagnostics(
        checked_plugins.flat_map(|plugin| plugin.diagnostics()),
        format!("{enabled_count} enabled; {skills} and {commands} in total"),
    )
}

fn check_hooks(app: &App) -> Vec<CheckResult> {
    let summary = match app.config.extensions.hooks.len() {
        0 => "none".into(),
        hook_count => format!("{}; `tenon hooks test` runs them", format_count(hook_count, "hook")),
    };
    convert_diagnostics(app.config.hook_diagnostics.iter(), summary)
}

async fn check_sandbox(app: &App) -> CheckResult {
    match app.runtime.permissions.get_sandbox().await {
        Ok(_) => (CheckStatus::Ok, "works; `--mode auto` uses it".into()),
        Err(reason) => {
            let status =
                if app.config.settings.mode == Mode::Auto { CheckStatus::Fail } else { CheckStatus::Warn };
            (status, format!("{reason}, so `auto` mode asks for approval like `edit` mode"))
        }
    }
}

fn check_terminal(paths: &Paths) -> Vec<CheckResult> {
    let term = env::var("TERM").unwrap_or_default();
    let terminal_result = match term.as_str() {
        _ if !io::stdin().is_terminal() => {
            (CheckStatus::Warn, "stdin is not a terminal, so only -p works".into())
        }
        "" | "dumb" => {
            (CheckStatus::Warn, format!("TERM is `{term}`, which may not support the interactive UI"))
        }
        _ => (CheckStatus::Ok, format!("{term}; `tenon keytest` shows which keys it reports")),
    };
    let keybinding_diagnostics = tenon_tui::check_keybindings(paths).into_iter();
    [terminal_result]
        .into_iter()
        .chain(keybinding_diagnostics.map(|diagnostic| (CheckStatus::Fail, diagnostic.to_string())))
        .collect()
}
