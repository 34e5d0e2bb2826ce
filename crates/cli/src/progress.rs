//! A progress line on stderr while a command waits. It is shown only if stderr is a terminal.

use std::{
    convert::Infallible,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use tenon_protocol::{ServerState, escape_control_chars, truncate_chars};
use tokio::time::{Instant, interval_at};

use crate::app::App;

/// A task that finishes within this time shows no progress line.
const INITIAL_DELAY: Duration = Duration::from_millis(400);

/// Awaits `task` while showing the text from `get_label`. `task` must not print anything.
pub async fn show_progress<T>(task: impl Future<Output = T>, get_label: impl Fn() -> String) -> T {
    tokio::select! {
        biased;
        output = task => output,
        never = update_line_forever(get_label), if io::stderr().is_terminal() => match never {},
    }
}

/// Awaits `task` while showing the names of the MCP servers that are starting.
pub async fn show_server_startup<T>(app: &App, task: impl Future<Output = T>) -> T {
    show_progress(task, || {
        let mut servers = app.workspace.catalog.enabled_servers();
        servers.retain(|server| server.current_state() == ServerState::Starting);
        match Vec::from_iter(servers.iter().map(|server| server.config().id())) {
            names if names.is_empty() => "Waiting".into(),
            names => format!("Starting {}", names.join(", ")),
        }
    })
    .await
}

async fn update_line_forever(get_label: impl Fn() -> String) -> Infallible {
    let start = Instant::now();
    let mut ticks = interval_at(start + INITIAL_DELAY, Duration::from_millis(250));
    ticks.tick().await;
    let line = ProgressLine;
    loop {
        line.set_text(&format!(
            "{} ({}s)",
            truncate_chars(&escape_control_chars(&get_label()), 32),
            start.elapsed().as_secs()
        ));
        ticks.tick().await;
    }
}

/// The current line of stderr, which is erased on drop.
struct ProgressLine;

impl ProgressLine {
    fn set_text(&self, text: &str) {
        let _ = io::stderr().write_all(format!("\r\x1b[K{text}").as_bytes());
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.set_text("");
    }
}
