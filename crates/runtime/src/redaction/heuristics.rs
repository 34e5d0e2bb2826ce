//! Heuristics that recognize credentials by their format or by their variable name.

use std::path::Path;

use tenon_protocol::{is_possible_secret_name, is_secret_name};
use url::Url;

/// A value of this length is unlikely to occur in ordinary text by coincidence.
pub const LONG_SECRET_BYTES: usize = 12;
/// A shorter value is redacted only next to its name.
pub const MIN_SECRET_BYTES: usize = 6;
#[rustfmt::skip]
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "xoxp-", "hf_", "npm_", "AKIA", "AIza",
];
#[rustfmt::skip]
const PASSWORD_SUFFIXES: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "_PASS", "_PWD", "_PW", "_PIN"];
/// Values that switch a setting on or off, or name its type.
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "undefined", "enabled", "disabled", "string",
    "required", "optional",
];
/// Dummy passwords that are common in examples and local development setups, and in ordinary text.
#[rustfmt::skip]
const DUMMY_PASSWORDS: &[&str] = &[
    "password", "passwd", "secret", "postgres", "changeme", "example", "localhost", "default", "development",
    "testing", "docker", "database", "mariadb", "mongodb", "rabbitmq", "elastic", "123456",
];
/// The endings of names whose random-looking values identify something, as in a Terraform state file.
const IDENTIFIER_SUFFIXES: &[&str] = &["_ID", "_IDS", "_ARN", "_SHA", "_ETAG", "_DIGEST", "_NAME"];

/// Where a name and its value come from, which determines how likely the value is to be a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueSource {
    /// Commit hashes and paths in the environment also look random.
    Environment,
    /// Most values are private.
    EnvFile,
    /// A likely secret in another format, such as JSON, whose field names are often generic.
    DataFile,
}

/// Where a value must be redacted.
pub enum Sensitivity {
    /// Holds the secret part of the value.
    Everywhere(String),
    /// The value is too short or too common to redact, except next to its name.
    NextToName,
}

/// Returns `None` if the `value` of the variable or field `name` is not a secret.
pub fn classify_value(name: &str, value: &str, source: ValueSource) -> Option<Sensitivity> {
    let everywhere = || Sensitivity::Everywhere(value.into());
    let (name, is_long) = (normalize_name(name), value.len() >= LONG_SECRET_BYTES);
    let is_password = PASSWORD_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) && name != "_PWD";
    let is_secret = (is_password || is_secret_name(&name) || is_seed_phrase_name(&name)) && !is_path(value);
    let url = value.contains("://").then(|| Url::parse(value).ok()).flatten().filter(Url::has_host);
    if source == ValueSource::Environment {
        let is_token =
            TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix)) && is_random_looking(value);
        let is_short_password = is_password && value.len() >= 8 && !is_common_word(value);
        if is_token || is_secret && (is_long || is_short_password) {
            return Some(everywhere());
        }
        let password = url.as_ref()?.password()?;
        return (password.len() >= LONG_SECRET_BYTES).then(|| Sensitivity::Everywhere(password.into()));
    }
    if let Some(url) = url {
        return match url.password() {
            Some(password) if password.len() >= LONG_SECRET_BYTES || is_password_like(password) => {
                Some(Sensitivity::Everywhere(password.into()))
            }
            Some(_) => Some(everywhere()),
            None => is_random_looking(value).then(everywhere),
        };
    }
    let is_reference = value.starts_with("${") || value.starts_with("{{");
    if !value.contains(char::is_alphanumeric) || is_reference && value.ends_with('}') || is_keyword(value) {
        return None;
    }
    let is_private = is_private_name(&name) && !is_path(value);
    let is_identifier = source == ValueSource::DataFile
        && !is_private
        && IDENTIFIER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    let is_plain = is_plain_words(value);
    let is_distinctive = match value.len() {
        ..MIN_SECRET_BYTES => false,
        _ if is_common_word(value) || normalize_name(value) == name => false,
        _ if is_secret && (is_password || is_seed_phrase_name(&name)) => true,
        LONG_SECRET_BYTES.. if is_private && (source == ValueSource::EnvFile || !is_plain) => true,
        8.. if is_secret && (source == ValueSource::EnvFile || !is_plain) => true,
        _ => !is_identifier && (is_random_looking(value) || is_password_like(value) && !is_path(value)),
    };
    if is_distinctive { Some(everywhere()) } else { is_secret.then_some(Sensitivity::NextToName) }
}

/// Converts `dbPassword` or `db-password` to `_DB_PASSWORD`, so that every word follows an underscore.
fn normalize_name(name: &str) -> String {
    let (mut normalized, mut follows_lowercase) = (String::from("_"), false);
    for c in name.chars() {
        if follows_lowercase && c.is_ascii_uppercase() {
            normalized.push('_');
        }
        normalized.push(if c.is_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
        follows_lowercase = c.is_ascii_lowercase();
    }
    normalized
}

fn is_private_name(name: &str) -> bool {
    // `AUTHOR` and `KEYWORD` contain `AUTH` and `KEY` by coincidence, and their values are ordinary text.
    let name = name.replace("AUTHOR_", "").replace("KEYWORD", "");
    is_possible_secret_name(name.trim_end_matches("AUTHOR")) || is_seed_phrase_name(&name)
}

/// Returns `true` if `name` denotes a secret made of ordinary words, such as a wallet mnemonic.
fn is_seed_phrase_name(name: &str) -> bool {
    ["MNEMONIC", "_PHRASE", "SEED_WORDS", "WALLET_SEED"].iter().any(|word| name.contains(word))
}

fn is_keyword(value: &str) -> bool {
    KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(value))
}

pub fn is_common_word(value: &str) -> bool {
    is_keyword(value) || DUMMY_PASSWORDS.iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// Returns `true` if `value` consists only of pronounceable words, as do `organization_id` and `tenantName`.
pub fn is_plain_words(value: &str) -> bool {
    let is_word =
        |word: &str| word.len() <= 20 && (word.len() <= 3 || word.contains(['A', 'E', 'I', 'O', 'U', 'Y']));
    if !value.chars().all(|c| c.is_ascii_alphabetic() || "_-. ".contains(c)) {
        return false;
    }
    let normalized = normalize_name(value);
    let words = Vec::from_iter(normalized.split('_').filter(|word| !word.is_empty()));
    // Random mixed-case letters split into words of about three letters or fewer.
    words.iter().all(|word| is_word(word))
        && words.iter().any(|word| word.len() >= 4)
        && words.iter().filter(|word| word.len() <= 2).count() * 2 <= words.len()
}

/// Returns `true` if `text` has a run of 16 or more letters and digits that contains both.
pub fn is_random_looking(text: &str) -> bool {
    let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= 16 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic))
}

/// Returns `true` if `word` looks like random Base64, whose `/` and `+` can leave no long run. A path or an
/// identifier changes between lowercase, uppercase and digits less often.
fn is_random_base64(word: &str) -> bool {
    let get_class = |byte: u8| (byte.is_ascii_lowercase(), byte.is_ascii_uppercase());
    let changes = word.as_bytes().windows(2).filter(|pair| get_class(pair[0]) != get_class(pair[1]));
    word.len() >= 16
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && changes.count() * 2 >= word.len()
}

/// Returns `true` if `word` is random Base64, or has digits between letters or the reverse, unlike
/// `postgres14` or `us-east-1`.
pub fn is_password_like(word: &str) -> bool {
    let count_alternations = |run: &str| {
        run.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count()
    };
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    is_random_base64(word)
        || !word.contains([' ', ':', '/']) && runs.any(|run| run.len() >= 8 && count_alternations(run) >= 2)
}

fn is_path(value: &str) -> bool {
    value.starts_with("./")
        || value.starts_with("~/")
        || Path::new(value).is_absolute() && !is_random_looking(value)
}
