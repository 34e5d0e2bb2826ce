//! Parses JSON with comments and trailing commas. Every value records its line number, and every accessor
//! returns a diagnostic that names the expected type. Diagnostics never quote a string value, because it
//! may be a secret.

use std::{path::Path, sync::Arc, time::Duration};

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged};
use regex::regex;
use serde_json::Value;
use tenon_protocol::{Diagnostic, SourceLocation, truncate_chars};

use crate::{did_you_mean, files};

pub const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

const MAX_REPORTED_LINES: usize = 20;
/// Parts of key names that disable or forbid something.
#[rustfmt::skip]
const PROHIBITING_STEMS: &[&str] = &[
    "disab", "disallow", "deny", "denie", "exclu", "block", "blacklist", "forbid", "restrict", "ignor", "inactiv",
    "deactiv", "paus", "hidden", "only", "sandbox",
];
/// Parts of key names that restrict by being `false`, or by listing what is permitted.
const PERMITTING_STEMS: &[&str] =
    &["enab", "activ", "allow", "inclu", "whitelist", "permi", "tools", "autostart"];

/// A JSON value with its key and source location. List items have the key of their list.
#[derive(Debug, Clone)]
pub struct Node {
    pub key: String,
    file: Arc<Path>,
    line: usize,
    kind: NodeKind,
}

#[derive(Debug, Clone)]
enum NodeKind {
    Scalar(Value),
    List(Vec<Node>),
    Object(Vec<Node>),
}

/// Reads and parses the file at `path`. Returns `None` if it is missing or empty.
pub fn read_file(path: &Path) -> Result<Option<Node>, Diagnostic> {
    files::read_text(path)?.map_or(Ok(None), |text| parse_text(path, &text))
}

pub fn parse_text(file: &Path, text: &str) -> Result<Option<Node>, Diagnostic> {
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &PARSE_OPTIONS).map_err(|error| {
            let message = format!("not valid JSON: {} (column {})", error.kind(), error.column_display());
            let fix = "look for a missing comma, straight double quote or bracket there or just before";
            SourceLocation::from_line(file, error.line_display()).to_diagnostic(message, fix)
        })?;
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let builder = NodeBuilder { file: file.into(), line_ends };
    Ok(parsed.value.map(|value| builder.build_node(String::new(), value.start(), value)))
}

/// Returns the entries of the object at `path`, whose values are expected to be strings or `null`. After a
/// syntax error, returns the well-formed entries, and appends a diagnostic per invalid line to `diagnostics`.
pub fn read_flat_object(path: &Path, diagnostics: &mut Vec<Diagnostic>) -> Result<Vec<Node>, Diagnostic> {
    let text = files::read_text(path)?.unwrap_or_default();
    let syntax_error = match parse_text(path, &text) {
        Ok(object) => return object.map_or(Ok(Vec::new()), |object| Ok(object.entries()?.to_vec())),
        Err(diagnostic) => diagnostic,
    };
    // A comment or separator; else an entry; else invalid text, up to the next comma or the end of the line.
    let tokens = regex!(
        r#"//.*|/\*(?s:.*?)\*/|[\s{},]+|("(?:[^"\\\n]|\\.)*"\s*:\s*(?:"(?:[^"\\\n]|\\.)*"|null))|(#.*|[^,\n]+)"#
    );
    let (mut entries, mut invalid_lines, mut line) = (Vec::new(), Vec::new(), 1);
    for token in tokens.captures_iter(&text) {
        let object =
            token.get(1).and_then(|entry| parse_text(path, &format!("{{{}}}", entry.as_str())).ok()?);
        match object {
            Some(object) => {
                entries.extend(object.entries()?.iter().map(|entry| Node { line, ..entry.clone() }))
            }
            None if token.get(1).or(token.get(2)).is_some() => invalid_lines.push(line),
            None => {}
        }
        line += token[0].matches('\n').count();
    }
    invalid_lines.dedup();
    diagnostics.extend(invalid_lines.is_empty().then_some(syntax_error));
    diagnostics.extend(invalid_lines.into_iter().take(MAX_REPORTED_LINES).map(|line| {
        SourceLocation::from_line(path, line)
            .to_diagnostic("not valid JSON", r#"write it like "key": "value", with straight double quotes"#)
    }));
    Ok(entries)
}

/// Truncates a list's `key` for its items. Each item stores a copy, which only diagnostics use.
fn truncate_item_key(key: &str) -> String {
    truncate_chars(key, 64).into()
}

struct NodeBuilder {
    file: Arc<Path>,
    line_ends: Vec<usize>,
}

impl NodeBuilder {
    fn build_node(&self, key: String, start: usize, value: ast::Value) -> Node {
        let kind = match value {
            ast::Value::Array(list) => {
                let build_item =
                    |item: ast::Value| self.build_node(truncate_item_key(&key), item.start(), item);
                NodeKind::List(list.elements.into_iter().map(build_item).collect())
            }
            ast::Value::Object(object) => {
                let build_entry = |property: ast::ObjectProp| {
                    self.build_node(property.name.as_str().into(), property.start(), property.value)
                };
                NodeKind::Object(object.properties.into_iter().map(build_entry).collect())
            }
            scalar => NodeKind::Scalar(scalar.into()),
        };
        Node {
            key,
            file: self.file.clone(),
            line: self.line_ends.partition_point(|&end| end < start) + 1,
            kind,
        }
    }
}

impl Node {
    /// Wraps a `value` that was translated or parsed from another format. All its nodes are located at `line`.
    pub fn from_value(file: &Path, line: usize, key: &str, value: &Value) -> Self {
        let kind = match value {
            Value::Array(items) => NodeKind::List(
                items
                    .iter()
                    .map(|item| Self::from_value(file, line, &truncate_item_key(key), item))
                    .collect(),
            ),
            Value::Object(entries) => NodeKind::Object(
                entries.iter().map(|(key, value)| Self::from_value(file, line, key, value)).collect(),
            ),
            scalar => NodeKind::Scalar(scalar.clone()),
        };
        Self { key: key.into(), file: file.into(), line, kind }
    }

    /// Returns a node with `key` and `value` at this node's source location.
    pub fn with_key_and_value(&self, key: &str, value: &Value) -> Self {
        Self::from_value(&self.file, self.line, key, value)
    }

    /// Returns an object of `entries` with this node's key and source location.
    pub fn with_entries(&self, entries: Vec<Node>) -> Self {
        self.with_kind(NodeKind::Object(entries))
    }

    /// Returns a copy with `transform` applied to every string value, recursively.
    pub fn map_strings(&self, transform: &dyn Fn(&str) -> String) -> Self {
        let map_children = |nodes: &[Node]| nodes.iter().map(|node| node.map_strings(transform)).collect();
        self.with_kind(match &self.kind {
            NodeKind::Scalar(Value::String(text)) => NodeKind::Scalar(transform(text).into()),
            NodeKind::Scalar(other) => NodeKind::Scalar(other.clone()),
            NodeKind::List(items) => NodeKind::List(map_children(items)),
            NodeKind::Object(entries) => NodeKind::Object(map_children(entries)),
        })
    }

    fn with_kind(&self, kind: NodeKind) -> Self {
        Self { key: self.key.clone(), file: self.file.clone(), line: self.line, kind }
    }

    pub fn source(&self) -> SourceLocation {
        SourceLocation::from_line(&*self.file, self.line)
    }

    pub fn to_diagnostic(&self, message: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        self.source().to_diagnostic(message, fix)
    }

    /// Returns a diagnostic that this value is not `expected_type`. `example` is a valid value.
    pub fn type_mismatch(&self, expected_type: &str, example: &str) -> Diagnostic {
        let subject = if self.key.is_empty() { "the file".into() } else { format!("`{}`", self.key) };
        self.to_diagnostic(
            format!("{subject} needs {expected_type} here"),
            format!("write it like {example}"),
        )
    }

    /// Returns a diagnostic that this node's key is not in `known_keys`.
    pub fn unknown_key(&self, known_keys: &[&str]) -> Diagnostic {
        let fix = match did_you_mean(&self.key, known_keys.iter().copied()) {
            Some(key) => format!("did you mean `{key}`?"),
            None if self.is_possible_restriction() => format!(
                "deleting only this key would drop its restriction; delete what it disables, or use one of {}",
                known_keys.join(", ")
            ),
            None => format!("remove it; the keys here are {}", known_keys.join(", ")),
        };
        self.to_diagnostic(format!("unknown key `{}`", self.key), fix)
    }

    /// Returns `true` if this entry's key names a prohibition, as `excludeTools` does, and its value is not `false`.
    pub(crate) fn has_prohibiting_key(&self) -> bool {
        self.has_key_with_stem(PROHIBITING_STEMS) && self.scalar() != false
    }

    /// Returns `true` if ignoring this entry may enable something that its author meant to disable.
    pub(crate) fn is_possible_restriction(&self) -> bool {
        let is_allowlist = self.has_key_with_stem(PERMITTING_STEMS) && self.scalar() != true;
        // `alwaysAllow` skips approvals, so ignoring it is the stricter choice.
        self.has_prohibiting_key() || (is_allowlist && !self.has_key_with_stem(&["always"]))
    }

    fn has_key_with_stem(&self, stems: &[&str]) -> bool {
        let key = self.key.to_lowercase();
        stems.iter().any(|stem| key.contains(stem))
    }

    /// Returns an object's entries in source order, including duplicate keys.
    pub fn entries(&self) -> Result<&[Node], Diagnostic> {
        match &self.kind {
            NodeKind::Object(entries) => Ok(entries),
            _ => Err(self.type_mismatch("an object", r#"{ "key": ... }"#)),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.iter().rfind(|entry| entry.key == key)
    }

    pub fn items(&self) -> Result<&[Node], Diagnostic> {
        match &self.kind {
            NodeKind::List(items) => Ok(items),
            _ => Err(self.type_mismatch("a list", "[first, second]")),
        }
    }

    fn scalar(&self) -> &Value {
        match &self.kind {
            NodeKind::Scalar(value) => value,
            _ => &Value::Null,
        }
    }

    pub fn as_str(&self) -> Result<&str, Diagnostic> {
        self.scalar().as_str().ok_or_else(|| self.type_mismatch("a string", r#""text", in quotes"#))
    }

    /// Returns a string value, or the text of an unquoted number or boolean.
    pub fn to_text<T: From<String>>(&self) -> Result<T, Diagnostic> {
        match self.scalar() {
            value @ (Value::Number(_) | Value::Bool(_)) => Ok(value.to_string().into()),
            _ => Ok(self.as_str()?.to_owned().into()),
        }
    }

    pub fn to_text_list<T: From<String>>(&self) -> Result<Vec<T>, Diagnostic> {
        self.items()?.iter().map(Node::to_text).collect()
    }

    pub fn as_bool(&self) -> Result<bool, Diagnostic> {
        self.scalar().as_bool().ok_or_else(|| self.type_mismatch("true or false", "true, without quotes"))
    }

    /// Returns an integer greater than zero that fits in `T`.
    pub fn as_positive_integer<T: TryFrom<u64>>(&self) -> Result<T, Diagnostic> {
        let count = self.scalar().as_u64().filter(|&count| count > 0).and_then(|count| count.try_into().ok());
        count.ok_or_else(|| self.type_mismatch("a positive integer", "8192, without quotes"))
    }

    /// Parses a number of seconds that is greater than zero and at most `max_seconds`.
    pub fn as_duration(&self, max_seconds: u32) -> Result<Duration, Diagnostic> {
        let seconds =
            self.scalar().as_f64().filter(|&seconds| seconds > 0.0 && seconds <= max_seconds.into());
        let out_of_range = || {
            self.type_mismatch(&format!("seconds, above 0 and at most {max_seconds},"), "30, without quotes")
        };
        seconds.map(Duration::from_secs_f64).ok_or_else(out_of_range)
    }

    /// Returns the value that `choices` pairs with this string.
    pub fn parse_choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
        let (word, names) = (self.as_str().unwrap_or_default(), choices.iter().map(|(name, _)| *name));
        choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or_else(|| {
            let example = did_you_mean(word, names.clone()).unwrap_or(choices[0].0);
            self.type_mismatch(
                &format!("one of {}", names.collect::<Vec<_>>().join(", ")),
                &format!("\"{example}\""),
            )
        })
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            NodeKind::Scalar(value) => value.clone(),
            NodeKind::List(items) => items.iter().map(Node::to_value).collect(),
            NodeKind::Object(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.to_value())).collect()
            }
        }
    }
}
