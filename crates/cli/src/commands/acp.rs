//! `tenon acp`: serves sessions to an editor over the Agent Client Protocol.

use anyhow::Result;
use tenon_platform::blocking::forbid_blocking;

use crate::{
    args::PermissionArgs, exit::ExitStatus, frontends::create_session_manager, signals::cancel_on_signal,
};

#[derive(clap::Args)]
pub struct Args {
    /// The model to use instead of the one in your settings
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
}

pub async fn run_command(Args { model }: Args, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let shutdown = cancel_on_signal()?;
    let _guard = forbid_blocking();
    tenon_acp::serve_stdio(&create_session_manager(model, permission_args), shutdown.cancelled()).await?;
    Ok(if shutdown.is_cancelled() { ExitStatus::Interrupted } else { ExitStatus::Success })
}
