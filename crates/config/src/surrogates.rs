//! Repairs unpaired UTF-16 surrogate escapes in JSON, which a Rust `String` cannot represent. Servers with
//! UTF-16 strings produce them when they truncate a string in the middle of a surrogate pair.

use std::borrow::Cow;

use regex::{Captures, regex};

const REPLACEMENT: &str = r"\ufffd";

/// Returns `json` with each unpaired surrogate replaced by U+FFFD.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    replace_unpaired(json, |_, _| REPLACEMENT.into())
}

/// Repairs a stream of JSON events. A high surrogate that ends a string is joined with a low surrogate in a
/// later event.
#[derive(Default)]
pub struct SurrogateJoiner {
    pending_high_surrogate: String,
}

impl SurrogateJoiner {
    pub fn repair_event<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let (mut trailing_high_surrogate, mut was_joined) = (None, false);
        let repaired = replace_unpaired(json, |surrogate, ends_string| {
            let is_high = matches!(surrogate.as_bytes()[3], b'8' | b'9' | b'a' | b'b' | b'A' | b'B');
            if is_high && ends_string {
                trailing_high_surrogate = Some(surrogate.to_owned());
                String::new()
            } else if !is_high && !self.pending_high_surrogate.is_empty() {
                // Keep the high surrogate until this event ends: the same text may appear in two fields.
                was_joined = true;
                format!("{}{surrogate}", self.pending_high_surrogate)
            } else {
                REPLACEMENT.into()
            }
        });
        if was_joined || trailing_high_surrogate.is_some() {
            self.pending_high_surrogate = trailing_high_surrogate.unwrap_or_default();
        }
        repaired
    }
}

/// Calls `replace` with each unpaired surrogate escape and with whether it ends its JSON string.
fn replace_unpaired(json: &str, mut replace: impl FnMut(&str, bool) -> String) -> Cow<'_, str> {
    if !json.contains(r"\ud") && !json.contains(r"\uD") {
        return json.into();
    }
    let escapes = regex!(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|u[dD][89a-fA-F][0-9a-fA-F]{2})");
    let is_unpaired = |escape: &str| escape.len() == REPLACEMENT.len();
    if !escapes.find_iter(json).any(|escape| is_unpaired(escape.as_str())) {
        return json.into();
    }
    escapes.replace_all(json, |captures: &Captures| match &captures[0] {
        surrogate if is_unpaired(surrogate) => {
            replace(surrogate, json[captures.get_match().end()..].starts_with('"'))
        }
        escape => escape.into(),
    })
}
