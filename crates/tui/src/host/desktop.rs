//! The clipboard and the external editor. They use external programs or escape sequences, so
//! Tenon does not link against a window system.

use std::{
    env, fs, io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempPath;
use tenon_platform::{
    blocking::{assert_blocking_allowed, run_blocking},
    clipboard::detect_clipboard_commands,
};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

const CLIPBOARD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ClipboardError {
    #[error("No clipboard is available. Attach an image as @path.")]
    Unavailable,
    #[error("Pasting an image needs {program}")]
    MissingProgram { program: &'static str },
    #[error("The clipboard contains no image")]
    NoImage,
}

#[derive(Debug, thiserror::Error)]
pub enum ExternalEditorError {
    #[error("`{editor}` failed with {status}")]
    Failed { editor: String, status: ExitStatus },
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn read_nonempty_env(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn build_shell_command(script: &str) -> Command {
    let mut command = Command::new(tenon_platform::process::SYSTEM_SHELL);
    command.args(["-c", script, "sh"]).kill_on_drop(true);
    command
}

/// Returns the OSC 52 sequence that makes the terminal copy `text`. It also works over SSH.
pub fn copy_sequence(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

/// Copies `text` with external programs, for terminals that ignore [`copy_sequence`], as tmux does by
/// default.
pub async fn copy_to_clipboard(text: String) {
    let tmux = read_nonempty_env("TMUX").map(|_| "tmux load-buffer -w -");
    for script in tmux.into_iter().chain(detect_clipboard_commands().map(|commands| commands.copy_text)) {
        let child = build_shell_command(script)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let Ok(mut child) = child else { continue };
        if let Some(mut stdin) = child.stdin.take() {
            let _ = stdin.write_all(text.as_bytes()).await;
        }
        let _ = child.wait().await;
    }
}

/// Returns the clipboard's image as PNG.
pub async fn read_clipboard_image() -> Result<Vec<u8>, ClipboardError> {
    let script = detect_clipboard_commands().ok_or(ClipboardError::Unavailable)?.print_image;
    match timeout(CLIPBOARD_TIMEOUT, build_shell_command(script).stdin(Stdio::null()).output()).await {
        Ok(Ok(output)) if output.stdout.starts_with(b"\x89PNG") => Ok(output.stdout),
        Ok(Ok(output)) if output.status.code() == Some(127) => {
            Err(ClipboardError::MissingProgram { program: script.split(' ').next().unwrap_or(script) })
        }
        _ => Err(ClipboardError::NoImage),
    }
}

/// Opens `text` in `$VISUAL` or `$EDITOR` and returns the edited text.
pub async fn run_external_editor(text: String) -> Result<String, ExternalEditorError> {
    let path = run_blocking(move || write_prompt_file(&text)).await?;
    let editor = read_nonempty_env("VISUAL").or_else(|| read_nonempty_env("EDITOR")).unwrap_or("vi".into());
    let status = build_shell_command(&format!("{editor} \"$1\"")).arg(&path).status().await?;
    if !status.success() {
        return Err(ExternalEditorError::Failed { editor, status });
    }
    Ok(run_blocking(move || read_prompt_file(path)).await?)
}

fn write_prompt_file(text: &str) -> io::Result<TempPath> {
    assert_blocking_allowed();
    let path = tempfile::Builder::new().prefix("tenon-prompt-").suffix(".md").tempfile()?.into_temp_path();
    fs::write(&path, text)?;
    Ok(path)
}

/// Reads the file at `path`, and deletes it.
fn read_prompt_file(path: TempPath) -> io::Result<String> {
    assert_blocking_allowed();
    Ok(String::from_utf8_lossy(&fs::read(&path)?).trim_end().replace("\r\n", "\n"))
}
