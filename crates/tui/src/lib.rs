//! The terminal front end: a client of one session.
//!
//! [`Ui`] is a state machine that never blocks: it consumes session messages and input, and produces requests,
//! terminal output and [`Effect`]s. [`run_tui`] connects it to the terminal and performs the effects. It is built
//! from one set of renderers (`render`), two viewports (`viewport`), the prompt editor (`editor`) and a stack
//! of dialogs (`layers`).

mod editor;
mod host;
mod input;
mod layers;
mod render;
mod text;
mod transcript;
mod ui;
mod viewport;

pub use host::{ExitReason, run_keytest, run_tui};
pub use input::{Decoder, Key, TerminalInput};
pub use text::Palette;
pub use ui::{Effect, Ui, UiOptions};
pub use viewport::Size;

/// Returns the diagnostics for the user's `keybindings.json`.
pub fn check_keybindings(paths: &tenon_config::Paths) -> Vec<tenon_protocol::Diagnostic> {
    input::Keymap::load(&paths.config).1
}
