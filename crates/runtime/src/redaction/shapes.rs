//! Redacts credentials that are recognizable without a known value: those in URLs, and private key blocks.

use std::ops::Range;

use memchr::memmem;
use tenon_protocol::is_possible_secret_name;

use super::heuristics::{MIN_SECRET_BYTES, is_common_word, is_random_looking};

pub const URL_PLACEHOLDER: &str = "[masked:in-url]";
pub const PRIVATE_KEY_PLACEHOLDER: &str = "[masked:private-key]";
/// The number of lines without key material after which a block has ended. An encrypted key has three.
const MAX_KEY_HEADER_LINES: usize = 5;
const MIN_KEY_LINE_BYTES: usize = 32;

/// Replaces the passwords and tokens in URLs, and the bodies of private keys, with placeholders.
pub fn redact_shapes(text: String) -> String {
    let text = replace_ranges(find_private_key_lines(&text), PRIVATE_KEY_PLACEHOLDER, text);
    replace_ranges(find_url_credentials(&text), URL_PLACEHOLDER, text)
}

/// `ranges` must be in order and must not overlap.
fn replace_ranges(ranges: Vec<Range<usize>>, placeholder: &str, text: String) -> String {
    let (mut redacted, mut copied_end) = (String::new(), 0);
    for range in ranges {
        redacted.extend([&text[copied_end..range.start], placeholder]);
        copied_end = range.end;
    }
    if redacted.is_empty() { text } else { redacted + &text[copied_end..] }
}

/// Returns the position of `part`, which must be a subslice of `text`.
fn get_range(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Finds the Base64 lines that follow a private key's header. They may have prefixes, such as line numbers,
/// and may be separated by escaped newlines.
fn find_private_key_lines(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut scanned_end) = (Vec::new(), 0);
    for offset in memmem::find_iter(text.as_bytes(), "PRIVATE KEY") {
        let suffix = text[offset + "PRIVATE KEY".len()..].trim_start_matches(" BLOCK");
        let header = &text[text.floor_char_boundary(offset.saturating_sub(20))..offset];
        let Some(body) = suffix.strip_prefix("-----") else { continue };
        if offset < scanned_end || !header.contains("BEGIN ") {
            continue;
        }
        let (mut other_line_count, mut short_line) = (0, None);
        for line in body.split(['\n', '\\']) {
            let is_escaped = text[..get_range(text, line).start].ends_with('\\');
            let line = line.strip_prefix('n').filter(|_| is_escaped).unwrap_or(line);
            let (line, is_last) = line.split_once("-----END").map_or((line, false), |(line, _)| (line, true));
            let runs = line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
            let is_key_material = |run: &&str| {
                run.len() >= MIN_KEY_LINE_BYTES
                    && run.contains(char::is_uppercase)
                    && run.contains(char::is_lowercase)
            };
            let previous_count = ranges.len();
            ranges.extend(runs.clone().filter(is_key_material).map(|run| get_range(text, run)));
            scanned_end = get_range(text, line).end;
            let has_key_material = ranges.len() > previous_count;
            if is_last {
                // The last line of the body can have any length.
                ranges.extend(short_line.filter(|_| !has_key_material));
                break;
            }
            let follows_key_material = other_line_count == 0 && !ranges.is_empty();
            short_line = runs
                .rev()
                .find(|run| run.len() >= 4)
                .filter(|_| follows_key_material && !has_key_material && !line.contains("[masked:"))
                .map(|run| get_range(text, run));
            other_line_count = if has_key_material { 0 } else { other_line_count + 1 };
            if other_line_count > MAX_KEY_HEADER_LINES {
                break;
            }
        }
    }
    ranges
}

fn find_url_credentials(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut scanned_end) = (Vec::new(), 0);
    for offset in memmem::find_iter(text.as_bytes(), "://").map(|offset| offset + "://".len()) {
        if offset < scanned_end {
            continue;
        }
        let url = text[offset..]
            .split(|c: char| c.is_whitespace() || "\"'`<>,".contains(c))
            .next()
            .unwrap_or_default();
        scanned_end = offset + url.len();
        ranges.extend(find_url_secrets(url).map(|secret| get_range(text, secret)));
    }
    ranges
}

/// Returns the secret substrings of `url`, in order. `url` excludes the scheme.
fn find_url_secrets(url: &str) -> impl Iterator<Item = &str> {
    let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
    let user_info = authority.rsplit_once('@').map_or("", |(user_info, _)| user_info);
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    let is_real_password = password.len() >= MIN_SECRET_BYTES
        && password != user
        && !password.starts_with(['$', '{', '%', '[', '*'])
        && !is_common_word(password);
    let fields = url.split_once('?').into_iter().flat_map(|(_, query)| query.split(['&', '#', ')']));
    let query_secrets = fields.filter_map(|field| {
        let (name, value) = field.split_once('=')?;
        let name = name.to_uppercase();
        let is_secret = name == "SIG" || is_possible_secret_name(&name);
        ((is_secret && is_random_looking(value))
            || (name == "PASSWORD" && value.starts_with(char::is_alphanumeric)))
        .then_some(value)
    });
    is_random_looking(user)
        .then_some(user)
        .into_iter()
        .chain(is_real_password.then_some(password))
        .chain(query_secrets)
}
