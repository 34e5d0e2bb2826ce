//! `tenon trust`: shows what the project would run, and grants or revokes trust.

use std::io::{self, IsTerminal};

use anyhow::Result;
use tenon_config::{
    Paths,
    trust::{self, TrustState},
};
use tenon_workspace::{Overrides, WorkspaceConfig};

use crate::{exit::ExitStatus, output};

#[derive(clap::Args)]
pub struct Args {
    /// Trust the project without a confirmation prompt
    #[arg(short, long)]
    yes: bool,
    /// Revoke trust in this project
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

pub fn run_command(args: &Args) -> Result<ExitStatus> {
    let paths = Paths::from_current_dir()?;
    let project = paths.project.display().to_string();
    if args.revoke {
        let state = if trust::revoke_trust(&paths)? { "is no longer trusted" } else { "was not trusted" };
        output::print_note(&format!("{project} {state}."));
        return Ok(ExitStatus::Success);
    }
    let config = WorkspaceConfig::load(paths, &Overrides::default());
    config
        .extensions
        .diagnostics
        .iter()
        .for_each(|diagnostic| output::print_warning(&diagnostic.to_string()));
    output::print_escaped(&config.trust_summary.render_review(&config.trust, &config.paths))?;
    if config.trust != TrustState::Trusted {
        if !args.yes && !io::stdin().is_terminal() {
            return Err(
                ExitStatus::Denied.with_message("confirmation requires a terminal; pass --yes to confirm")
            );
        }
        if !args.yes && !output::prompt_yes_no("Trust it?")? {
            return Ok(ExitStatus::Denied);
        }
        config.trust_summary.grant_trust(&config.paths)?;
    }
    output::print_note(&format!("{project} is trusted."));
    Ok(ExitStatus::Success)
}
