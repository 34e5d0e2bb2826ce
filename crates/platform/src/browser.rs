//! Opening a URL in the user's browser.
//!
//! The `webbrowser` crate is not used because it passes the whole environment, including API keys, to
//! the browser, and waits for text-mode browsers to exit.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

use crate::process::configure_new_process_group;

/// Opens `url` with the first entry of `$BROWSER` that starts, else with the desktop's default browser.
/// Returns `false` if none starts. The browser outlives the current process, and does not inherit the
/// environment variables in `withheld_variables`. Must be called inside a Tokio runtime.
pub fn open_url(url: &str, withheld_variables: &[String]) -> bool {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let default = if cfg!(target_os = "macos") { Some("open") } else { has_desktop.then_some("xdg-open") };
    let browsers = env::var("BROWSER").unwrap_or_default();
    browsers.split(':').chain(default).any(|browser| {
        let command_line = match Path::new(browser).is_file() {
            true => vec![browser],
            false => browser.split_whitespace().filter(|argument| *argument != "%s").collect(),
        };
        let Some((program, arguments)) = command_line.split_first() else { return false };
        let mut command = Command::new(program);
        command.args(arguments).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        for name in withheld_variables {
            command.env_remove(name);
        }
        configure_new_process_group(&mut command);
        // Tokio reaps the process when it exits.
        tokio::process::Command::from(command).spawn().is_ok()
    })
}
