//! The reasons that a call does not run, worded for the model.

use tenon_protocol::{Refusal, RefusedBy};
use tenon_workspace::PluginDisabledError;

use crate::tools::InvalidCallError;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Invalid(#[from] InvalidCallError),
    #[error(transparent)]
    PluginDisabled(#[from] PluginDisabledError),
    #[error("`{tool}` is not available to this subagent.")]
    UnavailableToSubagent { tool: String },
    #[error(
        "Not run: {placeholder} is a placeholder for a redacted credential, and the command would receive it \
         literally. Make the command read the value from its environment variable or file."
    )]
    PlaceholderInCommand { placeholder: String },
    #[error(
        "Not run: {placeholder} is a placeholder for a redacted credential, and the server would receive it \
         literally. Use a script that reads the value and passes it on, or ask the user."
    )]
    PlaceholderInArguments { placeholder: String },
    #[error("A symlink in this path changed while the call was pending. Retry the call.")]
    SymlinkChanged,
    #[error("Interrupted by the user. The call did not run.")]
    Interrupted,
    /// Becomes a [`Refusal`], whose message comes from [`format_refusal`].
    #[error("{reason}")]
    Refused { by: RefusedBy, reason: String, rules: Vec<String> },
}

impl CallError {
    pub fn from_refusal(by: RefusedBy, reason: String) -> Self {
        Self::Refused { by, reason, rules: Vec::new() }
    }
}

pub fn format_refusal(Refusal { by, reason, rules, .. }: &Refusal) -> String {
    match by {
        RefusedBy::Policy => format!("Denied: {reason}. Do not try to get around this."),
        RefusedBy::Hook => format!("Blocked by a hook: {reason}"),
        RefusedBy::User if reason.is_empty() => "The user declined this call.".into(),
        RefusedBy::User => format!("The user declined this call, saying: {reason}"),
        RefusedBy::NonInteractive => {
            let mut text =
                format!("Not run: this needs approval, but the session is non-interactive ({reason}).");
            if !rules.is_empty() {
                text += &format!(" The user can allow it with the rule {}.", rules.join(" and "));
            }
            text
        }
    }
}
