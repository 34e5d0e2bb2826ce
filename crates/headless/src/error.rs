//! Why a headless run did not succeed.

use std::io;

use tenon_console::OutputError;
use tenon_protocol::RequestError;

#[derive(Debug, thiserror::Error)]
pub enum HeadlessError {
    #[error("the prompt must be one argument; put it in quotes")]
    SeveralPrompts,
    #[error("-p needs a prompt, as an argument or on standard input")]
    MissingPrompt,
    #[error("cannot read standard input: {0}")]
    UnreadableInput(io::Error),
    #[error(
        "standard input is larger than the limit of 16 MiB; save it to a file and name that in the prompt"
    )]
    InputTooLarge,
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Output(#[from] OutputError),
}
