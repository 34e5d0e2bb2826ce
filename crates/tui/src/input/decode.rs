//! Decodes terminal input in the legacy, xterm and kitty encodings. Tenon has its own decoder because it
//! needs the raw bytes: to distinguish an unbracketed paste from typing, and to show them in `tenon keytest`.

use std::{mem, time::Duration};

use super::key::{ALT, CTRL, Key, KeyCode, SHIFT};

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// Input that follows earlier input within this time is treated as pasted, not typed.
const BURST_TIMEOUT: Duration = Duration::from_millis(10);
/// How long to wait after an ESC byte for the rest of an escape sequence.
const ESCAPE_TIMEOUT: Duration = Duration::from_millis(25);
/// How long to wait for the rest of a started sequence or paste, allowing for a slow connection.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SEQUENCE_BYTES: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub enum TerminalInput {
    Key(Key),
    Paste(String),
    /// A mouse event with its zero-based row and column.
    Mouse(MouseEvent, usize, usize),
    /// The terminal's background color.
    Background([u8; 3]),
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MouseEvent {
    Down,
    Drag,
    Up,
    WheelUp,
    WheelDown,
}

/// A decoded input and the raw bytes that it was decoded from.
#[derive(Debug, Clone, PartialEq)]
pub struct DecodedInput {
    pub input: TerminalInput,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// The number of bytes of an incomplete bracketed paste already searched for [`PASTE_END`].
    searched_length: usize,
    burst: Vec<DecodedInput>,
}

impl Decoder {
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend(bytes);
        self.decode_buffer(false);
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.burst.is_empty()
    }

    /// Returns how long to wait for more bytes before calling [`Self::take_inputs`], or `None` if more bytes
    /// cannot change how the buffered ones are decoded.
    pub fn pending_timeout(&self) -> Option<Duration> {
        match self.buffer[..] {
            [] => self.burst.iter().any(|decoded| decoded.is_line_break()).then_some(BURST_TIMEOUT),
            [ESC] | [ESC, _] => Some(ESCAPE_TIMEOUT),
            _ => Some(SEQUENCE_TIMEOUT),
        }
    }

    /// Returns all buffered input. Text that arrived in one burst with a line break becomes a single paste.
    pub fn take_inputs(&mut self) -> Vec<DecodedInput> {
        self.decode_buffer(true);
        let mut inputs = Vec::new();
        for run in mem::take(&mut self.burst).chunk_by(|a, b| a.is_text() && b.is_text()) {
            let line_break_count = run.iter().filter(|decoded| decoded.is_line_break()).count();
            // A single key followed by Enter is fast typing, not a paste.
            let is_key_then_enter = run.len() == 2 && run[1].is_line_break();
            if line_break_count == 0 || line_break_count == run.len() || is_key_then_enter {
                inputs.extend_from_slice(run);
            } else {
                let bytes: Vec<u8> = run.iter().flat_map(|decoded| &decoded.bytes).copied().collect();
                inputs.push(DecodedInput { input: decode_paste(&bytes), bytes });
            }
        }
        inputs
    }

    fn decode_buffer(&mut self, at_end: bool) {
        let mut offset = 0;
        while offset < self.buffer.len() {
            let remaining = &self.buffer[offset..];
            let next = match remaining.strip_prefix(PASTE_START) {
                Some(text) => decode_bracketed_paste(text, &mut self.searched_length, at_end),
                None => decode_next(remaining).or_else(|| at_end.then(|| decode_incomplete(remaining))),
            };
            let Some((input, length)) = next else { break };
            self.burst.push(DecodedInput { input, bytes: remaining[..length].into() });
            offset += length;
        }
        self.buffer.drain(..offset);
    }
}

impl DecodedInput {
    fn is_line_break(&self) -> bool {
        matches!(self.bytes[..], [b'\r' | b'\n'])
    }

    fn is_text(&self) -> bool {
        matches!(self.bytes[0], b'\t' | b'\r' | b'\n' | b' '..=b'~' | 0x80..)
    }
}

fn decode_paste(bytes: &[u8]) -> TerminalInput {
    TerminalInput::Paste(String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode_bracketed_paste(
    text: &[u8],
    searched_length: &mut usize,
    at_end: bool,
) -> Option<(TerminalInput, usize)> {
    let from = mem::take(searched_length);
    match text[from..].windows(PASTE_END.len()).position(|window| window == PASTE_END) {
        Some(index) => {
            Some((decode_paste(&text[..from + index]), PASTE_START.len() + from + index + PASTE_END.len()))
        }
        None if at_end => Some((decode_paste(text), PASTE_START.len() + text.len())),
        None => {
            *searched_length = text.len().saturating_sub(PASTE_END.len());
            None
        }
    }
}

fn key_input(code: KeyCode, modifiers: u8) -> TerminalInput {
    TerminalInput::Key(Key::new(code, modifiers))
}

/// Decodes the first input in `bytes`. Returns it with its byte length, or `None` if it is incomplete.
fn decode_next(bytes: &[u8]) -> Option<(TerminalInput, usize)> {
    match bytes {
        [ESC] | [ESC, b'[' | b'O' | b']'] => None,
        [ESC, ESC, ..] => Some((key_input(KeyCode::Escape, 0), 1)),
        // The Linux console's function keys.
        [ESC, b'[', b'[', letter @ b'A'..=b'E', ..] => {
            Some((key_input(KeyCode::Function(letter - b'@'), 0), 4))
        }
        [ESC, b'[', b'['] => None,
        [ESC, b'[' | b'O', remaining @ ..] => {
            let length =
                remaining.iter().take(MAX_SEQUENCE_BYTES).take_while(|b| matches!(b, b' '..=b'?')).count();
            let input =
                decode_sequence(&String::from_utf8_lossy(&remaining[..length]), *remaining.get(length)?);
            Some((input.unwrap_or(TerminalInput::Unknown), length + 3))
        }
        [ESC, b']', remaining @ ..] if remaining[0].is_ascii_digit() => {
            let length =
                remaining.iter().take(MAX_SEQUENCE_BYTES).take_while(|b| !b.is_ascii_control()).count();
            let terminator_length =
                if *remaining.get(length)? == ESC { remaining.get(length + 1).map(|_| 2)? } else { 1 };
            let input = parse_background(&String::from_utf8_lossy(&remaining[..length]));
            Some((input.unwrap_or(TerminalInput::Unknown), 2 + length + terminator_length))
        }
        [ESC, remaining @ ..] => decode_character(remaining, ALT).map(|(input, length)| (input, length + 1)),
        _ => decode_character(bytes, 0),
    }
}

/// Decodes an incomplete sequence after the timeout for its remaining bytes has expired.
fn decode_incomplete(bytes: &[u8]) -> (TerminalInput, usize) {
    let input = match *bytes {
        [ESC] => key_input(KeyCode::Escape, 0),
        [ESC, byte] if byte.is_ascii() => key_input(KeyCode::Char(byte.into()), ALT),
        _ => TerminalInput::Unknown,
    };
    (input, bytes.len())
}

fn decode_character(bytes: &[u8], modifiers: u8) -> Option<(TerminalInput, usize)> {
    let length = (bytes[0].leading_ones() as usize).clamp(1, 4);
    let c = match str::from_utf8(&bytes[..length.min(bytes.len())]) {
        Ok(text) => text.chars().next()?,
        Err(error) => return error.error_len().map(|length| (TerminalInput::Unknown, length)),
    };
    let input = match (decode_key_code(c.into()), bytes[0]) {
        (Some(code), _) => key_input(code, modifiers),
        (None, 0) => key_input(KeyCode::Char(' '), modifiers | CTRL),
        (None, byte @ 1..=31) => {
            key_input(KeyCode::Char((byte + b'@').to_ascii_lowercase().into()), modifiers | CTRL)
        }
        (None, _) => TerminalInput::Unknown,
    };
    Some((input, length))
}

fn decode_key_code(number: u32) -> Option<KeyCode> {
    match number {
        9 => Some(KeyCode::Tab),
        13 => Some(KeyCode::Enter),
        27 => Some(KeyCode::Escape),
        127 => Some(KeyCode::Backspace),
        _ => char::from_u32(number).filter(|c| !c.is_control()).map(KeyCode::Char),
    }
}

/// Decodes a kitty protocol key number. The protocol uses the Private Use Area for keys such as the keypad.
fn decode_kitty_code(number: u32) -> Option<KeyCode> {
    use KeyCode::*;
    const KEYPAD: [KeyCode; 10] = [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete];
    match number {
        57399..=57415 => decode_key_code(b"0123456789./*-+\r="[number as usize - 57399].into()),
        57417..=57426 => Some(KEYPAD[number as usize - 57417]),
        57344..=63743 => None,
        _ => decode_key_code(number),
    }
}

fn decode_sequence(parameters: &str, final_byte: u8) -> Option<TerminalInput> {
    let fields = parameters.trim_start_matches('<').split(';');
    let numbers: Vec<Option<u32>> = fields.map(|field| field.split(':').next()?.parse().ok()).collect();
    let number = |index: usize| numbers.get(index).copied().flatten();
    if parameters.starts_with('<') {
        let mouse = match (number(0)? & !0b1_1100, final_byte) {
            (0, b'M') => MouseEvent::Down,
            (0, b'm') => MouseEvent::Up,
            (32, _) => MouseEvent::Drag,
            (64, _) => MouseEvent::WheelUp,
            (65, _) => MouseEvent::WheelDown,
            _ => return None,
        };
        let zero_based = |index| number(index).map(|number| number.saturating_sub(1) as usize);
        return Some(TerminalInput::Mouse(mouse, zero_based(2)?, zero_based(1)?));
    }
    // Ignore Caps Lock and Num Lock. Keys with Super, Hyper or Meta are not supported.
    let modifiers = number(1).unwrap_or(1).saturating_sub(1) as u8 & 0b11_1111;
    let code = match (final_byte, number(0)) {
        _ if modifiers > (SHIFT | ALT | CTRL) => return None,
        (b'u', Some(number)) => decode_kitty_code(number)?,
        (b'~', Some(27)) => decode_key_code(number(2)?)?,
        (b'Z', _) => return Some(key_input(KeyCode::Tab, modifiers | SHIFT)),
        (b'A', _) => KeyCode::Up,
        (b'B', _) => KeyCode::Down,
        (b'C', _) => KeyCode::Right,
        (b'D', _) => KeyCode::Left,
        (b'H', _) | (b'~', Some(1 | 7)) => KeyCode::Home,
        (b'F', _) | (b'~', Some(4 | 8)) => KeyCode::End,
        (b'P'..=b'S', None | Some(1)) => KeyCode::Function(final_byte - b'O'),
        (b'~', Some(2)) => KeyCode::Insert,
        (b'~', Some(3)) => KeyCode::Delete,
        (b'~', Some(5)) => KeyCode::PageUp,
        (b'~', Some(6)) => KeyCode::PageDown,
        (b'~', Some(number)) => {
            let keys = [11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24];
            KeyCode::Function(keys.iter().position(|&key| key == number)? as u8 + 1)
        }
        _ => return None,
    };
    Some(key_input(code, modifiers))
}

/// Parses an OSC 11 reply such as `11;rgb:1e1e/1e1e/2e2e`.
fn parse_background(reply: &str) -> Option<TerminalInput> {
    let mut parts = reply.strip_prefix("11;rgb:")?.split('/');
    let mut next_channel = || u8::from_str_radix(parts.next()?.get(..2)?, 16).ok();
    Some(TerminalInput::Background([next_channel()?, next_channel()?, next_channel()?]))
}
