//! The reasons that a script fails. Each message is written for the model.

use std::{io, process::ExitStatus, time::Duration};

use crate::limits::MIB;

#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    /// A syntax error, an uncaught exception or an exceeded limit that the worker reported. `message`
    /// includes the number and text of the line in the original source.
    #[error("{message}")]
    Thrown { message: String },
    /// The worker exited because it exceeded a limit where the JavaScript engine could not interrupt it.
    #[error(transparent)]
    Aborted(#[from] LimitError),
    #[error("The script is longer than {} MiB. Read data with a tool.", max_bytes / MIB)]
    SourceTooLarge { max_bytes: usize },
    #[error("The script was cancelled.")]
    Cancelled,
    #[error("The script's process did not start: {0}")]
    SpawnFailed(io::Error),
    #[error("The script's process stopped responding.")]
    Unresponsive,
    #[error("The script's process ended unexpectedly ({status}).{}{stderr}", if stderr.is_empty() { "" } else { " " })]
    Crashed { status: ExitStatus, stderr: String },
}

/// A resource limit that a script exceeded.
#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error(
        "The script exceeded its time limit of {limit:?} (waiting for calls is not counted). \
         Look for an infinite loop or a long sleep."
    )]
    Time { limit: Duration },
    #[error("The script exceeded its memory limit of {} MiB. Keep less data at once.", max_bytes.div_ceil(MIB))]
    Memory { max_bytes: usize },
    #[error("The script exceeded its limit of {max_calls} calls.")]
    Calls { max_calls: usize },
    #[error("The script is nested too deeply. Flatten its expressions or its data.")]
    Stack,
}
