//! Ends a subcommand when the user interrupts it.

use anyhow::Result;

use crate::{exit::ExitStatus, signals::cancel_on_signal};

/// Awaits `task`, and drops it if a termination signal arrives first.
pub async fn run_until_interrupted(task: impl Future<Output = Result<()>>) -> Result<ExitStatus> {
    let result = cancel_on_signal()?.run_until_cancelled(task).await;
    result.map_or(Ok(ExitStatus::Interrupted), |result| result.map(|()| ExitStatus::Success))
}
