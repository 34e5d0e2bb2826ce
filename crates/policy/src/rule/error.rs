//! The error for a rule that cannot be parsed.

/// A syntax error in a rule, with a suggested fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}\n  fix: {fix}")]
pub struct RuleError {
    pub message: String,
    pub fix: String,
}

impl RuleError {
    pub(super) fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), fix: fix.into() }
    }
}
