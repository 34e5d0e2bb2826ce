//! The crate's public error type.

use std::path::PathBuf;

use tenon_protocol::{Diagnostic, ErrorCode, RequestError};

/// A model error. The message states the cause and the fix, is safe to print and contains no API key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Neither the caller nor the settings name a model.
    #[error(
        "no model is set\n  Pass --model PROVIDER/MODEL, or put \"model\": \"PROVIDER/MODEL\" into {}.\n  \
         `tenon login PROVIDER` stores an API key, and `tenon models` lists what you can use.",
        settings_path.display()
    )]
    NoModel { settings_path: PathBuf },
    /// The request exceeds the context window. Holds the provider's error message.
    #[error("the conversation does not fit in the model's context window: {0}")]
    ContextOverflow(String),
    /// No request was sent, because the model name, provider settings or API key are invalid.
    #[error("{cause}\n  fix: {fix}")]
    Setup { cause: String, fix: String },
    /// The request failed, after any retries.
    #[error("{cause}\n  fix: {fix}")]
    Request { cause: String, fix: String },
}

impl Error {
    pub(crate) fn new_setup(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Setup { cause: cause.into(), fix: fix.into() }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new_setup(format!("{}: {}", diagnostic.source, diagnostic.message), diagnostic.fix)
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::NoModel { .. } | Error::Setup { .. } => ErrorCode::ModelNotConfigured,
            Error::ContextOverflow(_) | Error::Request { .. } => ErrorCode::ModelFailed,
        };
        Self::new(code, error)
    }
}
