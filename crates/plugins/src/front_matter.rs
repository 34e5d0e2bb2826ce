//! Parses front matter: the YAML between two `---` lines at the top of a Markdown file.

use std::{collections::HashMap, path::Path};

use granit_parser::{Event, Parser, ScalarStyle};
use regex::regex;
use serde_json::{Map, Value};
use tenon_protocol::{Diagnostic, SourceLocation};

const MAX_FRONT_MATTER_BYTES: usize = 64 * 1024;
const MAX_NESTING_DEPTH: usize = 32;

/// A Markdown file, split into its front matter fields and its body.
pub struct Document<'a> {
    pub fields: Map<String, Value>,
    pub body: &'a str,
    /// Set if the front matter is invalid. `fields` then holds the keys that could be parsed individually.
    pub parse_error: Option<Diagnostic>,
    header: &'a str,
}

/// Returns the byte offset at which the YAML starts and, if it is terminated, the offsets of its end and of
/// the body. Returns `None` if `text` has no front matter.
fn find_bounds(text: &str) -> Option<(usize, Option<(usize, usize)>)> {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), *end, line.trim_end()))
    });
    let (_, start, "---") = lines.find(|(.., line)| !line.is_empty())? else { return None };
    let closing_delimiter =
        lines.take_while(|line| line.0 < MAX_FRONT_MATTER_BYTES).find(|line| line.2 == "---");
    Some((start, closing_delimiter.map(|(end, body_start, _)| (end, body_start))))
}

/// Returns `true` if `text`, a prefix of a file, contains all the front matter and part of the body.
pub fn reaches_body(text: &str) -> bool {
    let body_start = find_bounds(text)
        .map_or(Some(0), |(_, closing_delimiter)| closing_delimiter.map(|(_, body_start)| body_start));
    body_start.is_some_and(|body_start| !text[body_start..].trim_start().is_empty())
}

impl<'a> Document<'a> {
    pub fn parse(file: &Path, text: &'a str) -> Self {
        let mut document = Self { fields: Map::new(), body: text, parse_error: None, header: "" };
        let Some((start, closing_delimiter)) = find_bounds(text) else { return document };
        let Some((end, body_start)) = closing_delimiter else {
            let message = "the front matter does not end within 64 KiB";
            document.parse_error = Some(
                SourceLocation::from_line(file, 1).to_diagnostic(message, "close it with a line of `---`"),
            );
            return document;
        };
        (document.header, document.body) = (&text[..end], &text[body_start..]);
        match parse_simple_lines(&text[start..end]).map_or_else(|| parse_yaml(&text[start..end]), Ok) {
            Ok(fields) => document.fields = fields,
            Err(line) => {
                let line = text[..start].lines().count() + line;
                let is_invisible = |c: char| c == '\u{a0}' || (c.is_control() && !c.is_whitespace());
                let fix = match document.header.contains(is_invisible) {
                    true => "retype it: it contains a no-break space or a control character",
                    false => "put the value in double quotes if it contains `: ` or starts with a bracket",
                };
                let source = SourceLocation::from_line(file, line.min(document.header.lines().count()));
                document.parse_error = Some(source.to_diagnostic("the front matter is not valid YAML", fix));
                document.fields = parse_each_key(&text[start..end]);
            }
        }
        document
    }

    /// Returns the 1-based number of the line that defines `key`, or 1 if there is none.
    pub fn line_of(&self, key: &str) -> usize {
        let has_key =
            |line: &str| line.split_once(':').is_some_and(|(name, _)| name.eq_ignore_ascii_case(key));
        self.header.lines().position(has_key).unwrap_or(0) + 1
    }

    /// Returns the value of `key` as text. A list is formatted back with brackets, because authors write
    /// `argument-hint: [file]` as text while YAML parses it as a list.
    pub fn get_text(&self, key: &str) -> Option<String> {
        fn format_value(value: &Value) -> String {
            match value {
                Value::String(text) => text.trim().into(),
                Value::Array(items) => {
                    format!("[{}]", Vec::from_iter(items.iter().map(format_value)).join(", "))
                }
                Value::Null => String::new(),
                other => other.to_string(),
            }
        }
        self.fields.get(key).map(format_value).filter(|text| !text.is_empty())
    }

    pub fn get_bool(&self, key: &str) -> Option<bool> {
        self.get_text(key).map(|text| ["true", "yes", "on", "1"].contains(&text.to_lowercase().as_str()))
    }

    /// Returns the value of `key` as a list. Text is split at whitespace and commas outside parentheses.
    pub fn get_list(&self, key: &str) -> Option<Vec<String>> {
        let text = match self.fields.get(key)? {
            Value::Null => return None,
            Value::Array(items) => Vec::from_iter(items.iter().filter_map(Value::as_str)).join(","),
            _ => self.get_text(key).unwrap_or_default(),
        };
        let mut depth = 0;
        let is_separator = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth <= 0 && (c == ',' || c.is_whitespace())
        };
        let words = text.split(is_separator).map(|word| word.trim_matches(['[', ']', '"', '\'']));
        Some(words.filter(|word| !word.is_empty()).map(Into::into).collect())
    }
}

/// Fast path for front matter in which every line is `key: text` or `key: "text"`; otherwise returns `None`.
/// Most front matter qualifies, and the YAML parser would account for half of a skill's load time.
fn parse_simple_lines(text: &str) -> Option<Map<String, Value>> {
    let parse_field = |line: &str| {
        let (key, value) = line
            .split_once(':')
            .and_then(|(key, rest)| Some((key, rest.strip_prefix(' ')?.trim_matches(' '))))?;
        let is_key = key.starts_with(|c: char| c.is_ascii_lowercase())
            && key.bytes().all(|c| c.is_ascii_lowercase() || b"-_".contains(&c));
        if !is_key || value.contains(|c: char| c.is_control() || c >= '\u{feff}') {
            return None;
        }
        let value = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => (!quoted.contains('"') && !quoted.contains('\\')).then(|| quoted.into()),
            None => {
                let has_syntax = value.ends_with(':') || value.contains(": ") || value.contains(" #");
                (value.starts_with(char::is_alphanumeric) && !has_syntax).then(|| parse_plain_scalar(value))
            }
        };
        Some((key.to_owned(), value?))
    };
    text.lines().map(parse_field).collect()
}

fn parse_plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" => Value::Null,
        "true" | "false" => (text == "true").into(),
        _ if text.starts_with(['0', '+']) => text.into(),
        _ => text.parse::<u32>().map_or_else(|_| text.into(), Value::from),
    }
}

/// Parses a YAML mapping, or returns the line number of the error. Aliases may add at most
/// [`MAX_FRONT_MATTER_BYTES`] in total, because expanding them can make a small file huge.
fn parse_yaml(text: &str) -> Result<Map<String, Value>, usize> {
    // The items of each unclosed collection. A mapping's items alternate between keys and values.
    let mut stack: Vec<Vec<Value>> = vec![Vec::new()];
    // The anchor id of each unclosed collection, and the values of the anchors. The id 0 means no anchor.
    let (mut open_anchor_ids, mut anchors) = (Vec::new(), HashMap::<usize, Value>::new());
    let mut expanded_bytes = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| error.marker().line())?;
        let anchor_id = match &event {
            Event::Scalar { anchor_id, .. } => *anchor_id,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open_anchor_ids.pop().unwrap_or_default(),
            _ => 0,
        };
        let value = match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } if stack.len() > MAX_NESTING_DEPTH => {
                return Err(span.start.line());
            }
            Event::MappingStart { anchor_id, .. } | Event::SequenceStart { anchor_id, .. } => {
                open_anchor_ids.push(anchor_id);
                stack.push(Vec::new());
                continue;
            }
            Event::SequenceEnd { .. } => stack.pop().into(),
            Event::MappingEnd { .. } => {
                let items = stack.pop().unwrap_or_default();
                // A collection as a key is a mistake, such as `{{name}}`. Converting nested ones to strings
                // would double their size at each level.
                if items.iter().step_by(2).any(|key| key.is_array() || key.is_object()) {
                    return Err(span.start.line());
                }
                let mut items = items.into_iter();
                let key_to_string = |key: Value| key.as_str().map_or_else(|| key.to_string(), Into::into);
                std::iter::from_fn(|| Some((key_to_string(items.next()?), items.next()?))).collect()
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => parse_plain_scalar(&value),
            Event::Scalar { value, .. } => value.into(),
            Event::Alias { anchor_id, .. } => {
                let value = anchors.get(&anchor_id).ok_or(span.start.line())?;
                expanded_bytes += value.to_string().len();
                if expanded_bytes > MAX_FRONT_MATTER_BYTES {
                    return Err(span.start.line());
                }
                value.clone()
            }
            _ => continue,
        };
        if anchor_id != 0 {
            anchors.insert(anchor_id, value.clone());
        }
        if let Some(items) = stack.last_mut() {
            items.push(value);
        }
    }
    match stack.pop().and_then(|mut documents| documents.pop()) {
        Some(Value::Object(fields)) => Ok(fields),
        None | Some(Value::Null) => Ok(Map::new()),
        Some(_) => Err(1),
    }
}

/// Error recovery: parses each top-level key separately, as YAML if valid, else as the text after the colon.
fn parse_each_key(yaml: &str) -> Map<String, Value> {
    let keys: Vec<_> = regex!(r"(?m)^[A-Za-z_][A-Za-z0-9_-]*:").find_iter(yaml).collect();
    let ends = keys.iter().skip(1).map(|key| key.start()).chain([yaml.len()]);
    let mut fields = Map::new();
    for (key, end) in keys.iter().zip(ends) {
        fields.extend(parse_yaml(&yaml[key.start()..end]).unwrap_or_else(|_| {
            let text = Vec::from_iter(yaml[key.end()..end].split_whitespace()).join(" ");
            Map::from_iter([(key.as_str().trim_end_matches(':').into(), text.into())])
        }));
    }
    fields
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, vec},
        prelude::*,
        sample::select,
        test_runner::RngSeed,
    };

    use super::*;

    #[rustfmt::skip]
    const TOKENS: &[&str] = &[
        "---", "\n", "\r\n", "name", ":", " ", "\t", "- ", "[", "]", "{", "}", "\"", "'", "&a", "*a", "|", ">", "#", "? ",
        "!", "%", "...", ",", "é", "漢", "\0", "\u{85}", "\u{2028}", "\u{feff}", "\u{a0}", "\\", "\r",
    ];

    fn parse_document(text: &str) -> Document<'_> {
        Document::parse(Path::new("f.md"), text)
    }

    #[test]
    fn simple_front_matter_uses_the_fast_path() {
        let fields =
            parse_simple_lines("name: brew\r\ndescription: \"Use when: asked\"\nuser-invocable: false\n");
        let expected =
            serde_json::json!({ "name": "brew", "description": "Use when: asked", "user-invocable": false });
        assert_eq!(fields.map(Value::Object), Some(expected));
    }

    #[test]
    fn nesting_aliases_and_length_are_bounded() {
        let nested =
            |depth| format!("---\nname: n\ndeep: {}{}\n---\nbody", "[".repeat(depth), "]".repeat(depth));
        assert!(parse_document(&nested(MAX_NESTING_DEPTH - 1)).parse_error.is_none());
        for text in [nested(MAX_NESTING_DEPTH), nested(20_000)] {
            let document = parse_document(&text);
            assert_eq!((document.get_text("name"), document.body), (Some("n".into()), "body"));
            assert_eq!(document.parse_error.unwrap().source.line, Some(3));
        }
        assert_eq!(
            parse_document("---\na: &a [x, x]\nb: [*a, *a]\n---\n").fields["b"],
            serde_json::json!([["x", "x"], ["x", "x"]])
        );
        let doubling: String =
            (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
        assert!(parse_document(&format!("---\na0: &a0 x\n{doubling}---\n")).parse_error.is_some());
        let long = format!("---\n{}---\nbody", "# remark\n".repeat(8_000));
        assert!(parse_document(&long).parse_error.unwrap().message.contains("64 KiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_scalar_style_round_trips(
            fields in btree_map("k[a-z-]{0,8}", (r#"[a-zé漢][a-z:,"'#\[é漢 ]{0,20}[.?]"#, 0..4), 0..6),
            line_ending in "\r?\n",
            body in "(---|[a-z: ]{0,8}|\n){0,8}",
        ) {
            let lines = fields.iter().map(|(key, (value, style))| match style {
                0 => format!("{key}: {}\n", Value::from(value.as_str())),
                1 => format!("{key}: '{}' # remark\n", value.replace('\'', "''")),
                2 => format!("{key}: |\n  {value}\n"),
                _ => format!("{key}: >-\n  {value}\n\n"),
            });
            let text = format!("---\n{}---\n", String::from_iter(lines)).replace('\n', &line_ending) + &body;
            let document = parse_document(&text);
            prop_assert_eq!((&document.parse_error, document.body, document.fields.len()), (&None, body.as_str(), fields.len()));
            for (key, (value, _)) in fields {
                prop_assert_eq!(document.get_text(&key), Some(value));
            }
        }

        #[test]
        fn fast_path_agrees_with_the_yaml_parser(
            lines in vec((select(&["a", "b-c", "null", "-", "A b"][..]), select(&["", "\""][..]), vec(select(TOKENS), 0..4)), 8..40),
        ) {
            let formatted_lines = lines.iter().map(|(key, quote, tokens)| format!("{key}: {quote}7{}{quote}\n", tokens.concat()));
            let simple = String::from_iter(formatted_lines.filter(|line| parse_simple_lines(line).is_some()));
            prop_assert_eq!(parse_simple_lines(&simple).ok_or(0), parse_yaml(&simple));
        }

        #[test]
        fn invalid_line_preserves_other_keys_and_the_body(
            junk in r#"[a-z:\[\]{}"'#&*!|> é漢-]{0,24}"#,
            line_ending in "\r?\n",
        ) {
            let text = ["---", "first: kept", &format!("hint: {junk}"), "name: kept", "---", "body"].join(&line_ending);
            let document = parse_document(&text);
            prop_assert_eq!([document.get_text("first"), document.get_text("name")], [Some("kept".into()), Some("kept".into())]);
            prop_assert_eq!(document.body, "body");
        }

        #[test]
        fn arbitrary_input_preserves_the_body_and_reports_a_valid_line(tokens in vec(select(TOKENS), 0..40)) {
            let text = format!("---\n{}\n---\nbody", tokens.concat());
            let document = parse_document(&text);
            prop_assert!(text.ends_with(document.body) && document.body.ends_with("body"));
            let line = document.parse_error.and_then(|error| error.source.line).unwrap_or(1);
            prop_assert!((1..=text.lines().count()).contains(&line));
        }

        #[test]
        fn prefix_that_reaches_the_body_has_the_same_fields_as_the_full_text(tokens in vec(select(TOKENS), 0..40)) {
            let text = format!("---\nname: n\n{}\n---\nbody\nmore", tokens.concat());
            let prefixes = Vec::from_iter(text.match_indices('\n').map(|(offset, _)| &text[..offset]).filter(|prefix| reaches_body(prefix)));
            prop_assert!(!prefixes.is_empty());
            for prefix in prefixes {
                prop_assert_eq!(parse_document(prefix).fields, parse_document(&text).fields);
            }
        }
    }
}
