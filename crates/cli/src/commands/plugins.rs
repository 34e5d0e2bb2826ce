//! `tenon plugins`: lists, installs, updates, checks and removes plugins.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use tenon_config::{Paths, Server};
use tenon_plugins::{EntryKind, Plugin, PluginState, install, scaffold};
use tenon_protocol::ServerState;

use super::{confirmation::ConfirmationArgs, import, interrupt::run_until_interrupted, login};
use crate::{app::App, args::PermissionArgs, exit::ExitStatus, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON, for list and check
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List each plugin with its state, components and diagnostics (the default)
    List,
    /// Enable a plugin
    Enable { name: String },
    /// Disable a plugin, including in running sessions
    Disable { name: String },
    /// Install a plugin, after showing what it would run
    Add {
        /// A directory, or a git URL with an optional #BRANCH, #TAG or #COMMIT
        source: String,
        /// The plugin's name, if the source is a marketplace
        name: Option<String>,
        #[command(flatten)]
        confirmation: ConfirmationArgs,
    },
    /// Update a plugin from its source, or all plugins if no name is given
    Update {
        name: Option<String>,
        #[command(flatten)]
        confirmation: ConfirmationArgs,
    },
    /// Uninstall a plugin
    Remove {
        name: String,
        /// Also delete its data, and any of its files that you wrote yourself
        #[arg(long)]
        data: bool,
    },
    /// Create a plugin in a new directory; the directory name becomes the plugin name
    New { directory: PathBuf },
    /// Report what would load from a directory; exits with 1 if there are errors
    Check {
        #[arg(default_value = ".")]
        directory: PathBuf,
    },
    /// Create a plugin from another agent's server list, read as JSON or TOML from standard input
    ImportMcp {
        name: String,
        /// Show what would be imported, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    #[command(flatten)]
    Login(login::Action),
}

pub async fn run_command(
    Args { action, json }: Args,
    permission_args: &PermissionArgs,
) -> Result<ExitStatus> {
    let app = match action {
        Some(Action::Login(_)) => App::load(permission_args)?,
        _ => App::load_quietly(Paths::from_current_dir()?, permission_args.overrides()),
    };
    let (paths, snapshot) = (&app.config.paths, &app.config.snapshot);
    match action.unwrap_or(Action::List) {
        Action::List => list_plugins(&app, json)?,
        Action::Enable { name } => set_plugin_enabled(&app, &name, true).await?,
        Action::Disable { name } => set_plugin_enabled(&app, &name, false).await?,
        Action::Add { source, name, confirmation } => {
            let staged = install::fetch_plugin(paths, &source, name.as_deref())?;
            output::print_escaped(&staged.describe())?;
            if !confirmation.request_confirmation("Add it?")? {
                return Ok(ExitStatus::Denied);
            }
            output::print_note(&staged.commit_install(paths)?);
        }
        Action::Update { name, confirmation } => {
            let updatable = snapshot.plugins.iter().filter(|plugin| plugin.can_update());
            let names =
                name.map_or_else(|| updatable.map(|plugin| plugin.name.clone()).collect(), |name| vec![name]);
            if names.is_empty() {
                output::print_note("No plugin was added with `tenon plugins add`.");
            }
            // A failed update does not stop the remaining ones.
            let statuses = names.iter().map(|name| {
                update_plugin(&app, name, &confirmation).unwrap_or_else(|e| ExitStatus::report_error(&e))
            });
            return Ok(statuses.fold(ExitStatus::Success, |last_failure, status| {
                if status == ExitStatus::Success { last_failure } else { status }
            }));
        }
        Action::Remove { name, data } => {
            output::print_note(&install::remove_plugin(paths, snapshot, &name, data)?)
        }
        Action::New { directory } => {
            scaffold::create_plugin(&paths.resolve(&directory))?;
            output::print_note(&format!(
                "Created {0}. Edit it, then run `tenon plugins add {0}`.",
                directory.display()
            ));
        }
        Action::Check { directory } => return check_plugin(&paths.resolve(directory), paths, json),
        Action::ImportMcp { name, dry_run } => import::import_mcp_servers(&name, dry_run, paths)?,
        Action::Login(action) => {
            let result = run_until_interrupted(login::run_command(action, &app)).await;
            app.shutdown().await;
            return result;
        }
    }
    Ok(ExitStatus::Success)
}

fn list_plugins(app: &App, json: bool) -> Result<()> {
    let snapshot = &app.config.snapshot;
    app.config
        .diagnostics_outside_plugins()
        .for_each(|diagnostic| output::print_warning(&diagnostic.to_string()));
    if !json {
        return output::print_escaped(&snapshot.render_plugins());
    }
    let handles = app.workspace.catalog.pool.servers();
    let to_json = |plugin: &Plugin| {
        plugin_to_json(plugin, |server| {
            let handle = handles.iter().find(|handle| handle.config() == server);
            handle.map_or(ServerState::Disabled, |handle| handle.status().state)
        })
    };
    output::print_json(&json!({ "plugins": Value::from_iter(snapshot.plugins.iter().map(to_json)) }))
}

fn plugin_to_json(plugin: &Plugin, get_state: impl Fn(&Server) -> ServerState) -> Value {
    let [skills, commands, agents] = [EntryKind::Skill, EntryKind::Command, EntryKind::Agent].map(|kind| {
        Value::from_iter(plugin.components.entries_of_kind(kind).map(|entry| entry.name.as_str()))
    });
    let servers = plugin
        .components
        .extensions
        .servers
        .iter()
        .map(|server| json!({ "name": server.name, "state": get_state(server) }));
    json!({
        "name": plugin.name, "version": plugin.version, "scope": plugin.scope, "path": plugin.path.to_string_lossy(),
        "state": plugin.state.name(), "skills": skills, "commands": commands, "agents": agents,
        "servers": Value::from_iter(servers), "hooks": plugin.components.extensions.hooks.len(),
        "unsupported": plugin.components.unsupported, "problems": plugin.diagnostics(),
    })
}

async fn set_plugin_enabled(app: &App, name: &str, enabled: bool) -> Result<()> {
    install::set_enabled(&app.config.paths, &app.config.snapshot, name, enabled)?;
    let snapshot = app.workspace.read_config().await.snapshot;
    let states = snapshot.plugins.iter().filter(|plugin| plugin.name == name).map(|plugin| plugin.state);
    let state_text = match states.min() {
        _ if !enabled => "is disabled",
        Some(PluginState::Enabled) => "is enabled",
        Some(PluginState::Untrusted) => "is enabled, but does not load until you run `tenon trust`",
        _ => "is enabled, but is invalid; `tenon plugins` shows the errors",
    };
    output::print_note(&format!("{name} {state_text}."));
    Ok(())
}

fn update_plugin(app: &App, name: &str, confirmation: &ConfirmationArgs) -> Result<ExitStatus> {
    let Some(staged) = install::fetch_update(&app.config.paths, &app.config.snapshot, name)? else {
        output::print_note(&format!("{name} is up to date."));
        return Ok(ExitStatus::Success);
    };
    output::print_escaped(&staged.describe())?;
    if !staged.has_unchanged_capabilities()
        && !confirmation.request_confirmation("What it runs has changed. Update it?")?
    {
        return Ok(ExitStatus::Denied);
    }
    output::print_note(&staged.commit_install(&app.config.paths)?);
    Ok(ExitStatus::Success)
}

fn check_plugin(directory: &std::path::Path, paths: &Paths, json: bool) -> Result<ExitStatus> {
    let plugin = Plugin::load_and_validate(directory, paths);
    match json {
        true => output::print_json(&json!({ "plugins": [plugin_to_json(&plugin, |_| ServerState::Idle)] }))?,
        false => output::print_escaped(&format!("{}\n{}", plugin.name, plugin.render_components()))?,
    }
    let diagnostic_count = plugin.diagnostics().len();
    output::print_note(&match diagnostic_count {
        0 => "No problems.".into(),
        _ => tenon_protocol::format_count(diagnostic_count, "problem") + ".",
    });
    Ok(if diagnostic_count == 0 { ExitStatus::Success } else { ExitStatus::Failure })
}
