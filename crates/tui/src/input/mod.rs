//! Input handling: decodes terminal bytes into keys, and maps keys to actions.

mod decode;
mod key;
mod keymap;

pub use decode::{DecodedInput, Decoder, MouseEvent, TerminalInput};
pub use key::Key;
pub use keymap::{Action, Keymap, MappedInput};
