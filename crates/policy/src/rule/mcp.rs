//! Parses and matches `mcp(server__tool, field=value)` rules.

use serde_json::Value;

use super::RuleError;
use crate::wildcard::{self, WILDCARD};

#[derive(Debug, Clone)]
pub struct McpPattern {
    name: String,
    /// Pairs of argument field and value pattern. All of them must match.
    fields: Vec<(String, String)>,
}

impl McpPattern {
    pub(super) fn parse(text: &str) -> Result<Self, RuleError> {
        let (name, mut rest) = text.split_once(',').unwrap_or((text, ""));
        let name = name.trim();
        if name.is_empty() || name.ends_with("__") || name.contains(['=', ')', '"']) {
            let fix = "write mcp(server), mcp(server__tool) or mcp(server__tool, field=value)";
            return Err(RuleError::new(format!("{name:?} is not a server or a tool"), fix));
        }
        let mut fields = Vec::new();
        while !rest.trim().is_empty() {
            let (field, value, remainder) = parse_condition(rest).ok_or_else(|| {
                let fix = "write field=value, with the value in double quotes if it contains a comma";
                RuleError::new(format!("{:?} is not a condition", rest.trim()), fix)
            })?;
            fields.push((field.into(), value));
            rest = remainder;
        }
        Ok(Self { name: wildcard::convert_asterisks(name.strip_prefix("mcp__").unwrap_or(name)), fields })
    }

    /// Returns `true` if the pattern matches one of `namespaces`, alone or followed by one of `tools`.
    pub fn matches_name(&self, namespaces: &[String], tools: &[String]) -> bool {
        let matches_any = |pattern: &str, names: &[String]| {
            names.iter().any(|name| wildcard::matches_pattern(pattern, name))
        };
        let name = self.name.as_str();
        // Namespaces and tool names can contain `__`, so every split is tried. `a__*` must not match the
        // server `a__b`.
        let mut splits = name
            .match_indices('_')
            .filter_map(|(offset, _)| Some((&name[..offset], name[offset..].strip_prefix("__")?)));
        splits.any(|(namespace, tool)| matches_any(namespace, namespaces) && matches_any(tool, tools))
            || (matches_any(name, namespaces) && !(name.contains("__") && name.contains(WILDCARD)))
    }

    /// Returns `true` if `arguments` satisfy every field condition. For an array value, one matching element
    /// suffices if `is_restrictive`. Otherwise all elements must match.
    pub fn matches_arguments(&self, arguments: &Value, is_restrictive: bool) -> bool {
        self.fields.iter().all(|(field, pattern)| {
            let nested = || arguments.pointer(&format!("/{}", field.replace('.', "/")));
            arguments
                .get(field)
                .or_else(nested)
                .is_some_and(|value| matches_value(value, pattern, is_restrictive))
        })
    }
}

/// Parses the first `field=value` of `text`. Returns the field, the value pattern and the text after
/// the next comma.
fn parse_condition(text: &str) -> Option<(&str, String, &str)> {
    let (field, value) = text.split_once('=')?;
    let (field, value) = (field.trim(), value.trim_start());
    if field.is_empty() || field.contains([',', ' ', '!', '<', '>']) {
        return None;
    }
    if !value.starts_with('"') {
        let (value, rest) = value.split_once(',').unwrap_or((value, ""));
        return Some((field, wildcard::convert_asterisks(value.trim_end()), rest));
    }
    let mut strings = serde_json::Deserializer::from_str(value).into_iter::<String>();
    let quoted = strings.next()?.ok()?;
    let rest = value[strings.byte_offset()..].trim_start();
    Some((
        field,
        wildcard::convert_asterisks(&quoted),
        if rest.is_empty() { rest } else { rest.strip_prefix(',')? },
    ))
}

fn matches_value(value: &Value, pattern: &str, is_restrictive: bool) -> bool {
    match value {
        Value::String(text) => wildcard::matches_pattern(pattern, text),
        Value::Array(items) if is_restrictive => {
            items.iter().any(|item| matches_value(item, pattern, is_restrictive))
        }
        Value::Array(items) => {
            !items.is_empty() && items.iter().all(|item| matches_value(item, pattern, is_restrictive))
        }
        // A number keeps the notation that the model wrote, so match its normalized form. `1.0` also matches
        // the pattern `1`.
        Value::Number(number) if number.is_f64() || number.as_str() == "-0" => {
            pattern.parse().ok() == number.as_f64()
                || wildcard::matches_pattern(pattern, &Value::from(number.as_f64()).to_string())
        }
        other => wildcard::matches_pattern(pattern, &other.to_string()),
    }
}
