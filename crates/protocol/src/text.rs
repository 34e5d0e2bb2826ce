//! Text formatting helpers shared by all front ends.

use std::borrow::Cow;

/// Escapes the terminal control, bidirectional override and invisible characters in `text`.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let needs_escape = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if needs_escape(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// Truncates `text` to `max_chars` characters, and appends an ellipsis if any were removed.
pub fn truncate_chars(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// Formats `count` with the singular or plural of `noun`: `1 line`, `2 lines`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns a Markdown fence of at least `min_length` backticks that is longer than any backtick run in
/// `text`.
pub fn make_backtick_fence(text: &str, min_length: usize) -> String {
    let max_run_length = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(max_run_length + 1))
}
