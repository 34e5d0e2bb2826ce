//! The crate's error type.

use std::{io, path::PathBuf};

use tenon_protocol::{Diagnostic, ErrorCode, RequestError};
use tenon_workspace::TrustError;

/// An error that ends a turn or another operation on a conversation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Model(#[from] tenon_model::Error),
    /// The session log cannot be locked, read or written.
    #[error(transparent)]
    Log(#[from] Diagnostic),
    /// A changed file or its backup cannot be read.
    #[error("{}: {source}", path.display())]
    UnreadableFile { path: PathBuf, source: io::Error },
    #[error("a hook refused the prompt: {reason}")]
    PromptRejected { reason: String },
    /// A trusted file changed during the turn.
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error("the model or a content filter refused the request")]
    ReplyRefused,
    #[error("the model gave an empty reply; try again")]
    EmptyReply,
    #[error("stopped after {max_continuations} continuations. {reason}")]
    ContinuationLimit { max_continuations: usize, reason: String },
    #[error("stopped at the limit of {max_steps} requests to the model")]
    StepLimit { max_steps: u32 },
    #[error("stopped, because the model keeps repeating a call that fails")]
    RepeatedFailure,
    #[error("there is nothing to compact yet")]
    NothingToCompact,
    #[error("there is nothing to undo")]
    NothingToUndo,
    /// `details` has one line for each file that was or was not restored, and for each cause.
    #[error("the turn is not undone yet.\n{details}Fix the cause, then run /undo again.")]
    UndoIncomplete { details: String },
    #[error("this project has no session yet")]
    NoSavedSession,
    #[error("no session starts with `{id_prefix}`; `tenon sessions` lists them")]
    UnknownSession { id_prefix: String },
    #[error("{match_count} sessions start with `{id_prefix}`; give more of the id")]
    AmbiguousSession { id_prefix: String, match_count: usize },
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Model(error) => return error.into(),
            Error::Interrupted => ErrorCode::Interrupted,
            Error::Log(_) | Error::UnreadableFile { .. } | Error::UndoIncomplete { .. } => {
                ErrorCode::FileError
            }
            Error::Trust(_) => ErrorCode::TrustRequired,
            Error::ReplyRefused | Error::EmptyReply => ErrorCode::ModelFailed,
            Error::PromptRejected { .. }
            | Error::ContinuationLimit { .. }
            | Error::StepLimit { .. }
            | Error::RepeatedFailure => ErrorCode::Failed,
            Error::NothingToCompact | Error::NothingToUndo => ErrorCode::InvalidRequest,
            Error::NoSavedSession | Error::UnknownSession { .. } | Error::AmbiguousSession { .. } => {
                ErrorCode::NotFound
            }
        };
        Self::new(code, error)
    }
}
