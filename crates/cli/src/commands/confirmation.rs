//! The `--yes` flag and the confirmation prompt that it skips.

use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::{exit::ExitStatus, output};

#[derive(clap::Args)]
pub struct ConfirmationArgs {
    /// Skip the confirmation prompt
    #[arg(short, long)]
    yes: bool,
}

impl ConfirmationArgs {
    pub fn can_confirm(&self) -> bool {
        self.yes || io::stdin().is_terminal()
    }

    pub fn no_terminal_error() -> anyhow::Error {
        ExitStatus::Denied.with_message("confirmation requires a terminal; pass --yes to confirm")
    }

    /// Returns `true` if `--yes` was passed or the user confirms `question`. Fails if neither is possible.
    pub fn request_confirmation(&self, question: &str) -> Result<bool> {
        if self.can_confirm() {
            Ok(self.yes || output::prompt_yes_no(question)?)
        } else {
            Err(Self::no_terminal_error())
        }
    }
}
