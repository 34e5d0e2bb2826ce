//! Operating system I/O: the terminal, signals, files, the clipboard and the external editor.

mod desktop;
mod keytest;
mod run;
mod tty;
mod write_queue;

pub use keytest::run_keytest;
pub use run::{ExitReason, run_tui};
