//! The request fields that revision 2026-07-28 copies to HTTP headers, so that gateways can route on them.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::header::HeaderName;
use serde_json::Value;

use crate::wire::{HeaderParam, REVISION_KEY, Request};

const HEADER_KEYWORD: &str = "x-mcp-header";

/// An invalid `x-mcp-header` annotation.
#[derive(Debug, thiserror::Error)]
pub enum HeaderParamError {
    #[error("two parameters use the header {header}")]
    DuplicateHeader { header: String },
    #[error("{annotation} is not a valid header name")]
    InvalidName { annotation: Value },
    #[error("the parameter annotated with {annotation} cannot be sent as a header")]
    UnsupportedParameter { annotation: Value },
}

/// Returns the parameters that `schema` annotates with `x-mcp-header`. An invalid annotation is an error,
/// which makes the tool unusable.
pub fn find_header_params(schema: &Value) -> Result<Vec<HeaderParam>, HeaderParamError> {
    let mut header_params = Vec::new();
    collect_header_params(schema, Some(Vec::new()), &mut header_params)?;
    let mut seen_headers = HashSet::new();
    match header_params.iter().find(|parameter| !seen_headers.insert(parameter.header.to_lowercase())) {
        Some(duplicate) => Err(HeaderParamError::DuplicateHeader { header: duplicate.header.clone() }),
        None => Ok(header_params),
    }
}

/// Appends the annotated parameters in `schema` to `header_params`. `path` is the property path from the
/// root to `schema`, or `None` if `schema` is nested under any keyword other than `properties`.
fn collect_header_params(
    schema: &Value,
    path: Option<Vec<String>>,
    header_params: &mut Vec<HeaderParam>,
) -> Result<(), HeaderParamError> {
    if let Some(schemas) = schema.as_array() {
        return schemas.iter().try_for_each(|schema| collect_header_params(schema, None, header_params));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            HEADER_KEYWORD => {
                let header = value.as_str().filter(|name| HeaderName::try_from(*name).is_ok());
                let header =
                    header.ok_or_else(|| HeaderParamError::InvalidName { annotation: value.clone() })?.into();
                let path = path.clone().filter(|path| !path.is_empty() && is_primitive(&schema["type"]));
                let path =
                    path.ok_or_else(|| HeaderParamError::UnsupportedParameter { annotation: value.clone() })?;
                header_params.push(HeaderParam { header, path });
            }
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    collect_header_params(
                        property,
                        path.as_ref().map(|path| [path.clone(), vec![name.clone()]].concat()),
                        header_params,
                    )?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect_header_params(value, None, header_params)?,
        }
    }
    Ok(())
}

fn is_primitive(schema_type: &Value) -> bool {
    match schema_type {
        Value::Array(schema_types) => {
            schema_types.iter().all(|schema_type| schema_type == "null" || is_primitive(schema_type))
        }
        _ => matches!(schema_type.as_str(), Some("string" | "integer" | "boolean")),
    }
}

/// Returns the headers for `request` as name-value pairs. A request of a legacy revision has none.
pub fn get_headers(request: &Request) -> impl Iterator<Item = (String, String)> {
    let fields = &request.params.fields;
    let mut headers = Vec::new();
    if let Some(revision) = request.params.meta.get(REVISION_KEY) {
        let name = ["name", "uri", "taskId"].iter().find_map(|key| fields.get(*key));
        headers.push(("mcp-protocol-version".into(), encode_header_value(revision)));
        headers.push(("mcp-method".into(), Some(request.method.to_string())));
        headers.push(("mcp-name".into(), name.and_then(encode_header_value)));
        for HeaderParam { header, path } in &request.header_params {
            let value = fields
                .get("arguments")
                .and_then(|arguments| path.iter().try_fold(arguments, |value, key| value.get(key)));
            headers.push((format!("mcp-param-{header}"), value.and_then(encode_header_value)));
        }
    }
    headers.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// Formats a primitive `value` as a header value, in Base64 if it is not safe to send literally.
fn encode_header_value(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text,
        Value::Number(_) | Value::Bool(_) => return Some(value.to_string()),
        _ => return None,
    };
    let is_header_safe = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    Some(if is_header_safe { text.clone() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn header_annotations_are_valid_only_on_primitive_parameters() {
        let annotated = |schema_type: &str, name: &str| json!({ "type": schema_type, HEADER_KEYWORD: name });
        let cases = [
            (
                json!({ "a": annotated("string", "A"), "b": { "properties": { "c": annotated("integer", "C") } } }),
                Some(2),
            ),
            (json!({ HEADER_KEYWORD: { "type": "string", "default": { HEADER_KEYWORD: 1 } } }), Some(0)),
            (json!({ "a": annotated("number", "A") }), None),
            (json!({ "a": annotated("string", "A B") }), None),
            (json!({ "a": annotated("string", "A"), "b": annotated("string", "a") }), None),
            (json!({ "a": { "items": annotated("string", "A") } }), None),
            (json!({ "a": { "anyOf": [{ "properties": { "b": annotated("string", "B") } }] } }), None),
        ];
        for (properties, expected_count) in cases {
            let header_params = find_header_params(&json!({ "properties": properties }));
            assert_eq!(
                header_params.ok().map(|header_params| header_params.len()),
                expected_count,
                "{properties}"
            );
        }
    }

    #[test]
    fn unsafe_header_values_are_base64_encoded() {
        let cases = [
            (json!("eu west"), Some("eu west")),
            (json!(7), Some("7")),
            (json!(null), None),
            (json!("a\r\nb"), Some("=?base64?YQ0KYg==?=")),
            (json!(" a"), Some("=?base64?IGE=?=")),
            (json!("=?base64??="), Some("=?base64?PT9iYXNlNjQ/Pz0=?=")),
        ];
        for (value, expected) in cases {
            assert_eq!(encode_header_value(&value).as_deref(), expected);
        }
    }
}
