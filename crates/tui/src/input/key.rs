//! Keys, and their names as written in `keybindings.json`.

use std::{fmt, str::FromStr};

// Modifier bits, with the values that terminals use.
pub const SHIFT: u8 = 1;
pub const ALT: u8 = 2;
pub const CTRL: u8 = 4;
const MODIFIERS: [(&str, u8); 3] = [("ctrl", CTRL), ("alt", ALT), ("shift", SHIFT)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyCode {
    Char(char),
    Enter,
    Tab,
    Escape,
    Up,
    Down,
    Left,
    Right,
    Home,
    End,
    PageUp,
    PageDown,
    Backspace,
    Delete,
    Insert,
    Function(u8),
}

const KEY_NAMES: [(&str, KeyCode); 15] = [
    ("enter", KeyCode::Enter),
    ("tab", KeyCode::Tab),
    ("escape", KeyCode::Escape),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pageup", KeyCode::PageUp),
    ("pagedown", KeyCode::PageDown),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("space", KeyCode::Char(' ')),
];

/// A key in canonical form, independent of the terminal's encoding: `A` is `shift+a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub modifiers: u8,
}

impl Key {
    pub fn new(code: KeyCode, modifiers: u8) -> Self {
        match code {
            KeyCode::Char(c @ 'A'..='Z') => {
                Self::new(KeyCode::Char(c.to_ascii_lowercase()), modifiers | SHIFT)
            }
            _ => Self { code, modifiers },
        }
    }

    /// Returns the character that this key inserts, if any.
    pub fn to_char(self) -> Option<char> {
        match (self.code, self.modifiers) {
            (KeyCode::Char(c), 0) => Some(c),
            (KeyCode::Char(c), SHIFT) => Some(c.to_ascii_uppercase()),
            _ => None,
        }
    }
}

impl FromStr for Key {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        // Only ASCII uppercase letters are normalized to Shift plus a letter. `É` is a distinct key.
        let name = name.to_ascii_lowercase();
        let (mut remaining, mut modifiers) = (name.as_str(), 0);
        while let Some((modifier, after)) = remaining.split_once('+').filter(|_| remaining != "+") {
            modifiers |= MODIFIERS.iter().find(|(name, _)| *name == modifier).ok_or(())?.1;
            remaining = after;
        }
        let named = KEY_NAMES.iter().find(|(name, _)| *name == remaining).map(|(_, code)| *code);
        let function = (1..=12).find(|number| remaining.strip_prefix('f') == Some(&number.to_string()));
        let code = named.or(remaining.parse().ok().map(KeyCode::Char)).or(function.map(KeyCode::Function));
        Ok(Self::new(code.ok_or(())?, modifiers))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in MODIFIERS.iter().filter(|(_, bit)| self.modifiers & bit != 0) {
            write!(f, "{name}+")?;
        }
        match (KEY_NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (_, KeyCode::Function(number)) => write!(f, "f{number}"),
            (None, KeyCode::Char(c)) => write!(f, "{c}"),
            (named, _) => f.write_str(named.map_or("", |(name, _)| name)),
        }
    }
}
