//! Reads the prompt from the command line and from standard input.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use tenon_protocol::Request;
use tokio::io::AsyncReadExt;

use crate::error::HeadlessError;

const MAX_INPUT_BYTES: u64 = 16 << 20;
const INPUT_NOTICE_DELAY: Duration = Duration::from_secs(3);

/// Builds the `Prompt` request from at most one of `arguments` and from piped input. One may be empty.
pub async fn read_prompt(mut arguments: Vec<String>) -> Result<Request, HeadlessError> {
    if arguments.len() > 1 {
        return Err(HeadlessError::SeveralPrompts);
    }
    let [text, piped_text] = [arguments.pop().unwrap_or_default(), read_piped_text().await?]
        .map(|part| part.trim_end().to_owned());
    if text.is_empty() && piped_text.is_empty() {
        return Err(HeadlessError::MissingPrompt);
    }
    Ok(Request::Prompt { text, attachments: Vec::new(), piped_text })
}

async fn read_piped_text() -> Result<String, HeadlessError> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let (mut bytes, mut stdin) = (Vec::new(), tokio::io::stdin().take(MAX_INPUT_BYTES + 1));
    // A slow producer needs an unlimited wait, but a pipe that was left open by mistake needs an explanation.
    let print_notice = async {
        tokio::time::sleep(INPUT_NOTICE_DELAY).await;
        tenon_console::print_note("Waiting for standard input to end. If there is none, add </dev/null.");
        std::future::pending().await
    };
    tokio::select! {
        result = stdin.read_to_end(&mut bytes) => result.map_err(HeadlessError::UnreadableInput)?,
        never = print_notice => never,
    };
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(HeadlessError::InputTooLarge);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
