//! The credentials that have been found so far, and their replacement in text.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    env, iter,
    ops::Bound,
    sync::Arc,
};

use aho_corasick::AhoCorasick;
use serde_json::Value;
use tenon_workspace::WorkspaceConfig;

use super::{
    extraction::Credential,
    heuristics::{self, LONG_SECRET_BYTES, Sensitivity, ValueSource},
    shapes::{PRIVATE_KEY_PLACEHOLDER, URL_PLACEHOLDER},
};

/// The name in the placeholder of a credential that comes from no variable.
pub const UNNAMED_SECRET: &str = "credential";
pub const PLACEHOLDER_PREFIX: &str = "[masked:";
/// The number of nested JSON escapings to redact, as when a script returns a result that contains JSON.
const MAX_JSON_ESCAPE_DEPTH: usize = 3;
/// How far from the end of a text [`KnownSecrets::find_partial_secret`] searches.
const MAX_PARTIAL_SECRET_BYTES: usize = 4096;

/// How to redact a match of one search string.
#[derive(Clone)]
pub struct Replacement {
    placeholder: Arc<str>,
    /// The length of the name and separator that the search string starts with, which are kept.
    prefix_bytes: usize,
    /// Whether a match inside a longer word is ignored.
    is_whole_word: bool,
    /// The value, if it consists of plain words and may therefore be exempted.
    plain_value: Option<Arc<str>>,
}

pub struct KnownSecrets {
    /// The latest configuration whose API keys are in `replacements`.
    config: Arc<WorkspaceConfig>,
    /// Keyed by search string. Only an exemption removes an entry, because an old key may still be valid.
    replacements: BTreeMap<String, Replacement>,
    /// Matches the keys of `replacements`, and holds their values. Reset to `None` when they change.
    matcher: Option<(AhoCorasick, Vec<Replacement>)>,
    /// The plain-word values that are redacted until [`Self::apply_exemptions`] decides on them.
    unchecked_values: BTreeSet<Arc<str>>,
    exempt_values: HashSet<Arc<str>>,
}

impl KnownSecrets {
    /// Starts with the API keys of `config` and the environment variables that look like credentials.
    pub fn new(config: Arc<WorkspaceConfig>) -> Self {
        let mut known = Self {
            config,
            replacements: BTreeMap::new(),
            matcher: None,
            unchecked_values: BTreeSet::new(),
            exempt_values: HashSet::new(),
        };
        known.insert_api_keys();
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            if let Some(Sensitivity::Everywhere(secret)) =
                heuristics::classify_value(&name, &value.to_string_lossy(), ValueSource::Environment)
            {
                known.insert_inferred(&Credential::new(&name, &secret));
            }
        }
        known
    }

    /// Adds the API keys of `config`, unless it is the configuration that was seen last.
    pub fn apply_config(&mut self, config: Arc<WorkspaceConfig>) {
        if !Arc::ptr_eq(&config, &self.config) {
            self.config = config;
            self.insert_api_keys();
        }
    }

    fn insert_api_keys(&mut self) {
        let config = self.config.clone();
        for name in config.settings.api_key_variables() {
            self.insert_configured(&name, &env::var(&name).unwrap_or_default());
        }
        for key in config.settings.providers.values().filter_map(|provider| provider.api_key.as_ref()) {
            self.insert_configured("apiKey", &key.expand().unwrap_or_default());
        }
    }

    /// Registers an API key or token that Tenon itself uses. It is never exempted.
    pub fn insert_configured(&mut self, name: &str, value: &str) {
        for part in split_value(value, LONG_SECRET_BYTES) {
            self.insert_search_string(name, "", part, None);
        }
    }

    /// Registers a value that a heuristic classified as a credential.
    pub fn insert_inferred(&mut self, Credential { name, value, prefix }: &Credential) {
        let parts = if prefix.is_empty() { split_value(value, 1) } else { vec![value.as_str()] };
        for part in parts {
            if !self.exempt_values.contains(part) {
                self.insert_search_string(
                    name,
                    prefix,
                    part,
                    heuristics::is_plain_words(part).then(|| part.into()),
                );
            }
        }
    }

    fn insert_search_string(&mut self, name: &str, prefix: &str, value: &str, plain_value: Option<Arc<str>>) {
        let is_registered = |existing: &Replacement| existing.plain_value.is_none() || plain_value.is_some();
        if self.replacements.get(&format!("{prefix}{value}")).is_some_and(is_registered) {
            return;
        }
        self.unchecked_values.extend(plain_value.clone());
        let placeholder: Arc<str> = format!("{PLACEHOLDER_PREFIX}{name}]").into();
        let is_whole_word =
            !prefix.is_empty() || value.len() < LONG_SECRET_BYTES && !heuristics::is_password_like(value);
        let variants = iter::successors(Some((prefix.to_owned(), value.to_owned())), |(prefix, value)| {
            Some((escape_json(prefix), escape_json(value)))
                .filter(|escaped| (&escaped.0, &escaped.1) != (prefix, value))
        });
        for (prefix, value) in variants.take(1 + MAX_JSON_ESCAPE_DEPTH) {
            let (placeholder, plain_value) = (placeholder.clone(), plain_value.clone());
            let replacement =
                Replacement { placeholder, prefix_bytes: prefix.len(), is_whole_word, plain_value };
            self.replacements.insert(prefix + &value, replacement);
        }
        self.matcher = None;
    }

    /// Returns the plain-word values whose exemption has not been decided.
    pub fn list_unchecked_values(&self) -> Vec<Arc<str>> {
        self.unchecked_values.iter().cloned().collect()
    }

    /// Records the decision on `checked_values`: those in `exempt_values` are no longer redacted.
    pub fn apply_exemptions(&mut self, checked_values: &[Arc<str>], exempt_values: HashSet<Arc<str>>) {
        checked_values.iter().for_each(|value| _ = self.unchecked_values.remove(value));
        if exempt_values.is_empty() {
            return;
        }
        self.replacements.retain(|_, replacement| {
            !replacement.plain_value.as_ref().is_some_and(|value| exempt_values.contains(value))
        });
        self.exempt_values.extend(exempt_values);
        self.matcher = None;
    }

    /// Builds the matcher now, so that a caller on the blocking pool bears the cost.
    pub fn build_matcher(&mut self) -> &(AhoCorasick, Vec<Replacement>) {
        self.matcher.get_or_insert_with(|| {
            let matcher =
                AhoCorasick::new(self.replacements.keys()).expect("the credentials total less than 2 GiB");
            (matcher, self.replacements.values().cloned().collect())
        })
    }

    pub fn replace_secrets(&mut self, text: String) -> String {
        if self.replacements.is_empty() {
            return text;
        }
        let (matcher, replacements) = self.build_matcher();
        let mut matches = Vec::from_iter(matcher.find_overlapping_iter(&text).filter_map(|found| {
            let replacement = &replacements[found.pattern().as_usize()];
            let start = found.start() + replacement.prefix_bytes;
            (!replacement.is_whole_word || is_whole_word(&text, start, found.end())).then_some((
                start,
                Reverse(found.end()),
                &*replacement.placeholder,
            ))
        }));
        matches.sort_unstable();
        let (mut redacted, mut copied_end) = (String::new(), 0);
        for (start, Reverse(end), placeholder) in matches {
            // Overlapping matches share one placeholder.
            if start >= copied_end {
                redacted.extend([&text[copied_end..start], placeholder]);
            }
            copied_end = copied_end.max(end);
        }
        if redacted.is_empty() { text } else { redacted + &text[copied_end..] }
    }

    /// Returns the offset of the longest suffix of the last line of `text` that more text could extend to a
    /// secret, or the length of `text` if there is none.
    pub fn find_partial_secret(&self, text: &str) -> usize {
        let line_start = text.rfind('\n').map_or(0, |index| index + 1);
        let start = line_start.max(text.len().saturating_sub(MAX_PARTIAL_SECRET_BYTES));
        let starts_secret = |suffix: &str| {
            let mut following =
                self.replacements.range::<str, _>((Bound::Included(suffix), Bound::Unbounded));
            following.next().is_some_and(|(search_string, _)| search_string.starts_with(suffix))
        };
        (start..text.len())
            .find(|&offset| text.get(offset..).is_some_and(starts_secret))
            .unwrap_or(text.len())
    }

    /// Returns the placeholder of a known credential that occurs in `text`, if any.
    pub fn find_placeholder(&self, text: &str) -> Option<String> {
        let known = self.replacements.values().map(|replacement| &*replacement.placeholder);
        let mut placeholders = known.chain([URL_PLACEHOLDER, PRIVATE_KEY_PLACEHOLDER]);
        text.contains(PLACEHOLDER_PREFIX)
            .then(|| placeholders.find(|placeholder| text.contains(placeholder)).map(Into::into))?
    }
}

/// Returns `value` if it has at least `min_bytes`, and its long lines and words: `read` inserts line numbers,
/// and a token may appear without its `Bearer` prefix.
fn split_value(value: &str, min_bytes: usize) -> Vec<&str> {
    let parts = value.lines().map(str::trim).chain(value.split_whitespace());
    let parts = parts.filter(|part| part.len() >= LONG_SECRET_BYTES && part.len() < value.trim().len());
    let whole = Some(value.trim()).filter(|whole| whole.len() >= min_bytes);
    // PEM header and footer lines are the same for all keys.
    parts.chain(whole).filter(|part| !part.contains("-----")).collect()
}

/// Returns `true` if no letter or digit adjoins `text[start..end]`, other than that of an escape such as `\n`.
pub fn is_whole_word(text: &str, start: usize, end: usize) -> bool {
    let before = &text[..start];
    let ends_with_color = || {
        before.strip_suffix('m').is_some_and(|before| {
            before.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';').ends_with("\x1b[")
        })
    };
    let follows_escape =
        || ["\\n", "\\r", "\\t", "\x1b[K"].iter().any(|escape| before.ends_with(escape)) || ends_with_color();
    (!before.ends_with(char::is_alphanumeric) || follows_escape())
        && !text[end..].starts_with(char::is_alphanumeric)
}

/// Returns `text` escaped as in a JSON string.
fn escape_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
