//! Process exit codes, and errors that carry one.

use std::{fmt, process::ExitCode};

/// The exit codes, which are the same for every command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    Failure = 1,
    UsageError = 2,
    /// The permission check denied a call, or a required approval or confirmation was not given.
    Denied = 3,
    Interrupted = 130,
}

/// An error message with the exit status to report for it.
#[derive(Debug)]
struct ExitError(ExitStatus, String);

impl ExitStatus {
    /// Returns an error with `message` that makes the process exit with this status.
    pub fn with_message(self, message: impl Into<String>) -> anyhow::Error {
        ExitError(self, message.into()).into()
    }

    /// Returns the status attached to `error`, or [`Self::Failure`] if there is none.
    pub fn from_error(error: &anyhow::Error) -> Self {
        error.downcast_ref::<ExitError>().map_or(ExitStatus::Failure, |exit_error| exit_error.0)
    }

    /// Prints `error` to stderr and returns its exit status.
    pub fn report_error(error: &anyhow::Error) -> Self {
        tenon_console::print_note(&format!("error: {error:#}"));
        Self::from_error(error)
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        Self::from(status as u8)
    }
}

impl fmt::Display for ExitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for ExitError {}
