//! `tenon commands`: lists the custom commands, skills and subagents.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tenon_plugins::Entry;

use crate::{app::App, args::PermissionArgs, exit::ExitStatus};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run_command(args: &Args, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let snapshot = App::load(permission_args)?.config.snapshot.clone();
    if !args.json {
        tenon_console::print_escaped(&snapshot.render_commands())?;
        return Ok(ExitStatus::Success);
    }
    let entry_to_json = |entry: &Arc<Entry>| {
        json!({
            "name": entry.name, "description": entry.description, "argumentHint": entry.argument_hint,
            "scope": entry.scope(), "plugin": entry.plugin(), "file": entry.source.to_string(),
        })
    };
    let [commands, skills, agents] = [&snapshot.commands, &snapshot.skills, &snapshot.agents]
        .map(|entries| Value::from_iter(entries.iter().map(entry_to_json)));
    tenon_console::print_json(&json!({ "commands": commands, "skills": skills, "agents": agents }))?;
    Ok(ExitStatus::Success)
}
