//! Parses git's config file format.

use std::{iter::Peekable, str::Chars};

/// One variable of a config file. `section` and `key` are lowercase.
pub struct ConfigEntry {
    pub section: String,
    pub subsection: Option<String>,
    pub key: String,
    /// `true` for a key without a value.
    pub value: String,
}

impl ConfigEntry {
    /// Returns `true` if the entry has this `section` and `key`, with or without a subsection.
    pub fn has_name(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }

    pub fn is_include(&self) -> bool {
        self.has_name("include", "path") || self.has_name("includeif", "path")
    }

    pub fn is_false(&self) -> bool {
        ["", "false", "no", "off", "0"].iter().any(|word| self.value.eq_ignore_ascii_case(word))
    }

    pub fn format_name(&self) -> String {
        match &self.subsection {
            Some(subsection) => format!("{}.{subsection}.{}", self.section, self.key),
            None => format!("{}.{}", self.section, self.key),
        }
    }
}

/// Returns the entries of `bytes`, or `None` if it has a syntax error or a NUL byte.
pub fn parse_config(bytes: &[u8]) -> Option<Vec<ConfigEntry>> {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    // Git truncates a name or a value at a NUL byte, which would turn one key into another.
    if text.contains('\0') {
        return None;
    }
    let mut chars = text.strip_prefix('\u{feff}').unwrap_or(&text).chars().peekable();
    let (mut entries, mut header) = (Vec::new(), String::new());
    while let Some(c) = chars.next() {
        match c {
            _ if is_space(c) => {}
            '#' | ';' => _ = chars.find(|c| *c == '\n'),
            '[' => header = parse_header(&mut chars)?,
            _ if c.is_ascii_alphabetic() => {
                let mut key = String::from(c);
                key.extend(std::iter::from_fn(|| chars.next_if(|c| is_key_char(*c))));
                let value = match chars.find(|c| !matches!(c, ' ' | '\t')) {
                    None | Some('\n') => "true".into(),
                    Some('=') => parse_value(&mut chars)?,
                    Some(_) => return None,
                };
                let (section, subsection) = match header.split_once('.') {
                    Some((section, subsection)) => (section.into(), Some(subsection.into())),
                    None => (header.clone(), None),
                };
                entries.push(ConfigEntry { section, subsection, key: key.to_ascii_lowercase(), value });
            }
            _ => return None,
        }
    }
    Some(entries)
}

/// Parses the rest of `[section]`, `[section.subsection]` or `[section "subsection"]` into a dotted name.
fn parse_header(chars: &mut Peekable<Chars>) -> Option<String> {
    let mut header: String = std::iter::from_fn(|| chars.next_if(|c| is_key_char(*c) || *c == '.')).collect();
    header.make_ascii_lowercase();
    if chars.next_if(|c| is_space(*c)).is_some() {
        chars.find(|c| !is_space(*c)).filter(|c| *c == '"')?;
        header.push('.');
        loop {
            match chars.next()? {
                '"' => break,
                '\n' => return None,
                '\\' => header.push(chars.next()?),
                c => header.push(c),
            }
        }
    }
    (chars.next()? == ']').then_some(header)
}

fn parse_value(chars: &mut Peekable<Chars>) -> Option<String> {
    let (mut value, mut trailing_spaces, mut is_quoted) = (String::new(), String::new(), false);
    while let Some(c) = chars.next().filter(|c| *c != '\n') {
        if !is_quoted && is_space(c) {
            trailing_spaces.extend((!value.is_empty()).then_some(c));
            continue;
        }
        if !is_quoted && matches!(c, '#' | ';') {
            chars.find(|c| *c == '\n');
            break;
        }
        value.push_str(&std::mem::take(&mut trailing_spaces));
        match c {
            '"' => is_quoted = !is_quoted,
            '\\' => match chars.next() {
                None | Some('\n') => {}
                Some('t') => value.push('\t'),
                Some('b') => value.push('\u{8}'),
                Some('n') => value.push('\n'),
                Some(escaped @ ('\\' | '"')) => value.push(escaped),
                Some(_) => return None,
            },
            _ => value.push(c),
        }
    }
    (!is_quoted).then_some(value)
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-'
}
