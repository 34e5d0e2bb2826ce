//! The `tenon keytest` command.

use std::{env, io};

use tenon_config::Paths;
use tenon_protocol::escape_control_chars;

use super::{
    run::ShutdownSignals,
    tty::{self, Tty},
};
use crate::{
    input::{DecodedInput, Keymap, MappedInput, TerminalInput},
    render::format_count,
};

/// Prints each key's name, its action and the bytes that the terminal sent.
pub async fn run_keytest(paths: &Paths) -> io::Result<()> {
    let (mut tty, mut shutdown_signals) = (Tty::open()?, ShutdownSignals::new()?);
    let (keymap, diagnostics) = Keymap::load(&paths.config);
    let print_line =
        |text: &str| tty::write_output(&format!("{}\n", escape_control_chars(text)).replace('\n', "\r\n"));
    tty.enter_raw_mode(false)?;
    diagnostics.iter().try_for_each(|diagnostic| print_line(&format!("warning: {diagnostic}")))?;
    print_line("Press keys to see their names. ctrl+c exits.")?;
    let mut enter_hint = Some(match env::var_os("TMUX") {
        Some(_) => "  If that was shift+enter, put `set -s extended-keys on` into tmux.conf.",
        None => "  If that was shift+enter, this terminal cannot distinguish it from enter.",
    });
    loop {
        let inputs = tokio::select! {
            result = tty.read() => result?,
            () = shutdown_signals.recv() => return Ok(()),
        };
        for decoded in inputs {
            let (name, action) = describe_input(&decoded, &keymap);
            let escaped_bytes = decoded.bytes[..decoded.bytes.len().min(24)].escape_ascii();
            print_line(&format!("{name:<20} {action:<16} sent {escaped_bytes}"))?;
            if name == "ctrl+c" {
                return Ok(());
            }
            if let Some(hint) = enter_hint.take_if(|_| name == "enter") {
                print_line(&format!("{hint}\n  alt+enter and ctrl+j start a new line everywhere."))?;
            }
        }
    }
}

fn describe_input(decoded: &DecodedInput, keymap: &Keymap) -> (String, String) {
    match &decoded.input {
        TerminalInput::Key(key) => match keymap.map_key(*key) {
            Some(MappedInput::Action(action)) => (key.to_string(), action.name().into()),
            _ => (key.to_string(), String::new()),
        },
        TerminalInput::Paste(text) => ("(a paste)".into(), format_count(text.lines().count(), "line")),
        _ => ("(no key)".into(), String::new()),
    }
}
