//! Extracts the credentials from the contents of a likely secret file, in any text format.

use std::{
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::regex;

use super::heuristics::{
    MIN_SECRET_BYTES, Sensitivity, ValueSource, classify_value, is_common_word, is_password_like,
    is_random_looking,
};

/// A file is parsed in chunks of whole lines, so that its size needs no limit.
const CHUNK_BYTES: usize = 4 << 20;
/// The number of bytes that two chunks share if one line fills the first.
const CHUNK_OVERLAP_BYTES: usize = 64 << 10;
const MAX_NAME_CHARS: usize = 64;
/// Formats in which a line without an assignment is syntax or prose, rather than a secret by itself.
#[rustfmt::skip]
const STRUCTURED_EXTENSIONS: &[&str] = &[
    "json", "toml", "yaml", "yml", "ini", "xml", "csv", "properties", "php", "tfvars", "tfstate", "cnf", "ovpn",
    "kubeconfig", "netrc", "_netrc", "npmrc", "pypirc", "terraformrc", "config", "known_hosts",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Credential {
    /// The variable, field or file name, for the placeholder.
    pub name: String,
    pub value: String,
    /// If not empty, `value` is redacted only directly after this text, as in `PIN=`.
    pub prefix: String,
}

impl Credential {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.chars().take(MAX_NAME_CHARS).collect(), value: value.into(), prefix: String::new() }
    }

    fn from_assignment(name: &str, prefix: &str, value: &str, source: ValueSource) -> Option<Self> {
        Some(match classify_value(name, value, source)? {
            Sensitivity::Everywhere(secret) => Self::new(name, &secret),
            Sensitivity::NextToName => Self { prefix: prefix.into(), ..Self::new(name, value) },
        })
    }
}

/// Appends the credentials in `contents`, which are those of `file` or of an old version of it. A binary file
/// has none.
pub fn extract_credentials(
    file: &Path,
    contents: impl Read,
    credentials: &mut Vec<Credential>,
) -> io::Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_env_file =
        name.starts_with(".env") || name.split('.').skip(1).any(|part| ["env", "vars"].contains(&part));
    let mut reader = DecodeReaderBytesBuilder::new().strip_bom(true).build(contents);
    let mut chunk = Vec::new();
    loop {
        let is_last = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? < CHUNK_BYTES;
        if !is_env_file && memchr::memchr(0, &chunk).is_some() {
            return Ok(());
        }
        let line_end = memchr::memrchr(b'\n', &chunk).filter(|_| !is_last).map(|index| index + 1);
        let text = String::from_utf8_lossy(&chunk[..line_end.unwrap_or(chunk.len())]);
        if is_env_file {
            parse_env_file(&name, &text, credentials);
        } else {
            parse_data_file(&name, &text, credentials);
        }
        if is_last {
            return Ok(());
        }
        chunk.drain(..line_end.unwrap_or(chunk.len() - CHUNK_OVERLAP_BYTES));
    }
}

fn parse_env_file(file_name: &str, text: &str, credentials: &mut Vec<Credential>) {
    // Programs differ in how they handle quotes and `$`, so both the parsed and the literal value are
    // secrets. `$` is hidden from the parser, because variable expansion could double a value's size on each
    // line.
    const DOLLAR: &str = "\u{e000}";
    let without_dollars = text.replace(r"\$", DOLLAR).replace('$', DOLLAR);
    for (name, value) in dotenvy::from_read_iter(without_dollars.as_bytes()).flatten() {
        let (prefix, value) = (format!("{name}="), value.replace(DOLLAR, "$"));
        credentials.extend(Credential::from_assignment(&name, &prefix, &value, ValueSource::EnvFile));
    }
    for line in text.lines() {
        let Some((left, right)) = line.split_once('=') else {
            credentials.extend(find_random_words(line).map(|word| Credential::new(file_name, word)));
            continue;
        };
        let name = left.split_whitespace().last().unwrap_or_default().trim_start_matches('#');
        let unquoted = right.trim_start().trim_start_matches(['"', '\'']);
        let value = strip_comment(unquoted).trim_end_matches(['"', '\'']);
        let prefix = &line[left.trim_end().len() - name.len()..line.len() - unquoted.len()];
        credentials.extend(Credential::from_assignment(name, prefix, value, ValueSource::EnvFile));
    }
}

fn parse_data_file(file_name: &str, text: &str, credentials: &mut Vec<Credential>) {
    let is_structured =
        file_name.split('.').any(|part| STRUCTURED_EXTENSIONS.contains(&&*part.to_lowercase()));
    let mut is_in_public_block = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with("-----") && line.ends_with("-----") {
            is_in_public_block =
                line.contains("BEGIN") && (line.contains("CERTIFICATE") || line.contains("PUBLIC"));
            continue;
        }
        if is_in_public_block {
            continue;
        }
        let is_comment = line.starts_with(['#', ';', '[']);
        if is_comment && !is_structured && !line.contains(char::is_numeric) && !line.contains('=') {
            continue;
        }
        if line.contains([' ', '\t', '=', ':', '>', '\'']) && parse_assignments(line, credentials) {
            continue;
        }
        credentials.extend(find_random_words(line).map(|word| Credential::new(file_name, word)));
        if !is_structured && !is_comment {
            // `.pgpass` and `.htpasswd` have the password in the last field.
            let values = [line, line.rsplit(':').next().unwrap_or(line)].into_iter();
            let values = values.filter(|value| value.len() >= MIN_SECRET_BYTES && !is_common_word(value));
            credentials.extend(values.map(|value| Credential::new(file_name, value)));
        }
    }
}

/// Appends the credentials that `line` assigns to names. Returns `false` if it contains no assignment.
fn parse_assignments(line: &str, credentials: &mut Vec<Credential>) -> bool {
    // The separators of JSON, PHP, INI, YAML and XML, then that of `.netrc`.
    let name_and_separator =
        regex!(r#"(?-u)([A-Za-z_][\w.-]*)(?:["']\s*(?::|=>?)|',|\s*=|:\s|>)\s*|\b(password)\s+"#);
    let mut has_assignment = false;
    for captures in name_and_separator.captures_iter(line) {
        let Some(name) = captures.get(1).or(captures.get(2)) else { continue };
        let (separator, rest) =
            (&line[name.end()..captures.get_match().end()], &line[captures.get_match().end()..]);
        let quoted = rest.strip_prefix(['"', '\'']);
        let value = match quoted {
            Some(quoted) => &quoted[..find_closing_quote(quoted, rest.as_bytes()[0])],
            None if separator.starts_with('>') => rest.split('<').next().unwrap_or(rest),
            None if rest.starts_with(['{', '[']) => continue,
            None if name.start() == 0 && captures.get(1).is_some() => strip_comment(rest),
            None => rest.split([' ', '\t', ',', ';', '"', '}']).next().unwrap_or(rest),
        };
        // Base64 padding is not a separator.
        if !value.contains(char::is_alphanumeric) {
            continue;
        }
        has_assignment = true;
        let (name, prefix) = (name.as_str(), &line[name.start()..line.len() - quoted.unwrap_or(rest).len()]);
        let unescaped =
            value.contains('\\').then(|| serde_json::from_str::<String>(&format!("\"{value}\"")).ok());
        for value in unescaped.flatten().as_deref().into_iter().chain([value]) {
            credentials.extend(Credential::from_assignment(name, prefix, value, ValueSource::DataFile));
        }
    }
    has_assignment
}

/// Returns the index of the first unescaped `quote` in `text`, or its length if there is none.
fn find_closing_quote(text: &str, quote: u8) -> usize {
    let mut is_escaped = false;
    let is_closing = |byte: u8| {
        let is_closing = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_closing
    };
    text.bytes().position(is_closing).unwrap_or(text.len())
}

fn strip_comment(value: &str) -> &str {
    value.split(" #").next().unwrap_or(value).trim()
}

fn find_random_words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "\"',<>".contains(c));
    words.filter(|word| is_random_looking(word) || is_password_like(word))
}
