//! Line-based output for `-p` and the subcommands. Results go to stdout and everything else to stderr.
//! Control characters are escaped in all text that is written to a terminal.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use serde::Serialize;
use tenon_protocol::{escape_control_chars, truncate_chars};

const MAX_NOTIFICATION_CHARS: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the result: {0}")]
pub struct OutputError(io::Error);

/// Prints `text` to stdout with a trailing newline. Escapes control characters only if stdout is a terminal.
pub fn print_result(text: &str) -> Result<(), OutputError> {
    let mut stdout = io::stdout().lock();
    let text = if stdout.is_terminal() { escape_control_chars(text) } else { text.into() };
    let newline = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    match write!(stdout, "{text}{newline}").and_then(|()| stdout.flush()) {
        // The reader closed the pipe early, as `head` does, which is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        write_result => write_result.map_err(OutputError),
    }
}

/// Prints human-readable `text` to stdout. Always escapes control characters, since a pager may forward them.
pub fn print_escaped(text: &str) -> Result<(), OutputError> {
    print_result(&escape_control_chars(text))
}

pub fn print_json(value: &impl Serialize) -> Result<(), OutputError> {
    print_result(&serde_json::to_string(value).map_err(|error| OutputError(error.into()))?)
}

/// Prints a status message to stderr.
pub fn print_note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", escape_control_chars(text.trim_end())).as_bytes());
}

pub fn print_warning(text: &str) {
    print_note(&format!("warning: {text}"));
}

/// Prints `question` and reads a line from stdin. Returns `true` only for `y` or `yes`.
pub fn prompt_yes_no(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Rings the bell and shows a desktop notification, if stderr is a terminal.
pub fn send_notification(text: &str) {
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(format_notification(text).as_bytes());
    }
}

/// Returns a bell followed by the desktop notification sequence that the terminal in `TERM` supports.
pub fn format_notification(text: &str) -> String {
    let text = escape_control_chars(&truncate_chars(text, MAX_NOTIFICATION_CHARS)).replace(['\n', '\t'], " ");
    match env::var("TERM") {
        Ok(name) if name.starts_with("foot") || name.starts_with("rxvt") => {
            format!("\x07\x1b]777;notify;Tenon;{text}\x07")
        }
        _ => format!("\x07\x1b]9;Tenon: {text}\x07"),
    }
}
