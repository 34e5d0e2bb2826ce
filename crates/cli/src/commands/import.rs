//! `tenon import` and `tenon plugins import-mcp`: import the configuration of other agents.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::Result;
use tenon_config::Paths;
use tenon_plugins::import::{AGENTS, ImportPlan, ServerList};

use super::{confirmation::ConfirmationArgs, stdin};
use crate::{exit::ExitStatus, output};

#[derive(clap::Args)]
pub struct Args {
    /// Import only from these agents
    #[arg(value_name = "AGENT", value_parser = AGENTS)]
    agents: Vec<String>,
    #[command(flatten)]
    confirmation: ConfirmationArgs,
    /// Show what would be imported, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run_command(args: &Args) -> Result<ExitStatus> {
    let paths = Paths::from_current_dir()?;
    let ImportPlan { items: offers, notes, mut diagnostics } = ImportPlan::scan_agents(&paths, &args.agents);
    let (mut imported_count, can_import) = (0, !args.dry_run && args.confirmation.can_confirm());
    for offer in &offers {
        output::print_escaped(&format!("{}\n{}", offer.title, offer.details))?;
        if can_import && args.confirmation.request_confirmation("Import this?")? {
            match offer.apply(&paths) {
                Ok(()) => imported_count += 1,
                Err(diagnostic) => diagnostics.push(diagnostic),
            }
        }
    }
    output::print_escaped(&String::from_iter(notes.iter().map(|note| format!("{note}\n"))))?;
    diagnostics.iter().for_each(|diagnostic| output::print_warning(&diagnostic.to_string()));
    match offers.len() {
        0 => output::print_note("Found nothing new to import."),
        _ if args.dry_run => output::print_note("Nothing was changed."),
        _ if !can_import => return Err(ConfirmationArgs::no_terminal_error()),
        total_count => output::print_note(&format!("Imported {imported_count} of {total_count} items.")),
    }
    Ok(if diagnostics.is_empty() { ExitStatus::Success } else { ExitStatus::Failure })
}

/// Runs `tenon plugins import-mcp`: creates the plugin `name` from the server list on stdin.
pub fn import_mcp_servers(name: &str, dry_run: bool, paths: &Paths) -> Result<()> {
    if io::stdin().is_terminal() {
        return Err(ExitStatus::UsageError.with_message(format!(
            "pass the server list on standard input: tenon plugins import-mcp {name} < FILE"
        )));
    }
    let list = ServerList::parse(Path::new(stdin::DISPLAY_NAME), &stdin::read_text()?, paths)?;
    let report = list.report.clone();
    let plugin = list.into_plugin(name)?;
    let heading = match dry_run {
        true => format!("The plugin {name} would have these servers; nothing was written:"),
        false => format!("{} The plugin has these servers:", plugin.install_plugin(paths)?),
    };
    output::print_escaped(&format!("{heading}\n{report}"))
}
