//! The result of a permission check.

use std::fmt;

use serde::Serialize;
use tenon_protocol::{SourceLocation, escape_control_chars, truncate_chars};

/// Whether a call runs, requires approval or is denied. Variants are ordered by increasing strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Decision::Allow => "allow",
            Decision::Ask => "ask",
            Decision::Deny => "deny",
        })
    }
}

/// A decision about one tool call, with its explanation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    /// Explains the decision and names the part of the call that determined it.
    pub reason: String,
    /// The rule that determined the decision, if any.
    pub rule: Option<String>,
    /// The location of that rule, or of the rule, hook or settings file that could not be read.
    pub source: Option<SourceLocation>,
    /// Whether the call is allowed only inside the sandbox.
    pub sandboxed: bool,
    /// For [`Decision::Ask`], allow rules that together are verified to allow this call. Empty if there
    /// are none.
    pub suggested_rules: Vec<String>,
}

/// Formats `text` for a one-line reason: truncated, with control characters escaped, in backticks.
pub(crate) fn quote_for_reason(text: &str) -> String {
    format!("`{}`", escape_control_chars(&truncate_chars(text, 120)).replace('\n', " "))
}
