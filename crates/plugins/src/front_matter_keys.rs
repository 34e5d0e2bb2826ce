//! The front matter keys that Tenon supports, and the handling of their other spellings.

use std::path::Path;

use tenon_config::did_you_mean;
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{EntryKind, front_matter::Document};

/// Front matter keys that change how an entry runs in other agents, and that Tenon ignores.
pub(crate) const UNSUPPORTED_KEYS: &[&str] =
    &["model", "effort", "context", "agent", "permissionMode", "mcpServers", "skills", "paths"];
/// Keys without which an entry could do more than its author intends.
#[rustfmt::skip]
const RESTRICTING_KEYS: &[&str] =
    &["disallowed-tools", "disallowedTools", "disable-model-invocation", "tools", "readonly", "hooks"];
const OTHER_KEYS: &[&str] =
    &["name", "description", "when_to_use", "argument-hint", "arguments", "user-invocable", "allowed-tools"];
const BOOLEAN_KEYS: [&str; 3] = ["disable-model-invocation", "readonly", "user-invocable"];
const BOOLEAN_WORDS: [&str; 8] = ["true", "yes", "on", "1", "false", "no", "off", "0"];

/// Renames each key that differs from a known key only in letter case and separators, and appends a diagnostic
/// to `diagnostics` for each misspelled key. Fails if ignoring the mistake would drop a restriction.
pub(crate) fn normalize_keys(
    document: &mut Document,
    kind: EntryKind,
    file: &Path,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    // The two spellings are separate keys for a subagent only.
    let inapplicable_key = if kind == EntryKind::Agent { "" } else { "disallowedTools" };
    let supported_keys =
        RESTRICTING_KEYS.iter().chain(OTHER_KEYS).copied().filter(|key| *key != inapplicable_key);
    let known_keys = supported_keys.clone().chain(UNSUPPORTED_KEYS.iter().copied());
    let unknown_keys = document.fields.keys().filter(|key| known_keys.clone().all(|known| known != *key));
    for key in Vec::from_iter(unknown_keys.cloned()) {
        let equivalent = known_keys.clone().find(|known| known.eq_ignore_ascii_case(&key));
        let equivalent = equivalent
            .or_else(|| known_keys.clone().find(|known| list_letters(known).eq(list_letters(&key))));
        if let Some(known) = equivalent.filter(|known| !document.fields.contains_key(*known)) {
            let value = document.fields.remove(&key).unwrap_or_default();
            document.fields.insert(known.into(), value);
            continue;
        }
        // Comparing initials first keeps the edit distance out of start-up for keys such as `license`.
        let candidates =
            supported_keys.clone().filter(|known| list_letters(known).next() == list_letters(&key).next());
        let Some(suggestion) = did_you_mean(&key, candidates) else { continue };
        let source = SourceLocation::from_line(file, document.line_of(&key));
        let fix = format!("did you mean `{suggestion}`?");
        if RESTRICTING_KEYS.contains(&suggestion) && (suggestion != "tools" || kind == EntryKind::Agent) {
            return Err(
                source.to_diagnostic(format!("the {} is skipped: unknown key `{key}`", kind.name()), fix)
            );
        }
        diagnostics.push(source.to_diagnostic(format!("unknown key `{key}`"), fix));
    }
    let is_invalid = |key: &&str| {
        document.get_text(key).is_some_and(|text| !BOOLEAN_WORDS.contains(&text.to_lowercase().as_str()))
    };
    BOOLEAN_KEYS.into_iter().find(is_invalid).map_or(Ok(()), |key| {
        let message = format!("the {} is skipped: `{key}` needs true or false", kind.name());
        Err(SourceLocation::from_line(file, document.line_of(key))
            .to_diagnostic(message, format!("write it like {key}: true")))
    })
}

fn list_letters(key: &str) -> impl Iterator<Item = u8> {
    key.bytes().filter(|c| !b"-_ ".contains(c)).map(|c| c.to_ascii_lowercase())
}
