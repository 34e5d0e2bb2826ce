//! Text with wildcards: the `*` of a rule, or the part of a shell word that is unknown until run time.

/// Sentinel that represents any text. It is rejected in rules and commands, so a literal `*` needs
/// no escaping.
pub const WILDCARD: char = '\u{1}';

/// Returns `text` with each `*` replaced by [`WILDCARD`].
pub fn convert_asterisks(text: &str) -> String {
    text.replace('*', WILDCARD.encode_utf8(&mut [0; 4]))
}

/// Returns `true` if `pattern` matches `text` for every possible value of the wildcards in `text`.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once(WILDCARD) else { return pattern == text };
    let (middle, suffix) = rest.rsplit_once(WILDCARD).unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between
        .and_then(|text| {
            middle.split(WILDCARD).try_fold(text, |text, segment| Some(text.split_once(segment)?.1))
        })
        .is_some()
}
