//! Checks that apply to both `plugin.json` and `mcp.json`.

use std::path::Path;

use serde::de::IgnoredAny;
use tenon_config::json::Node;
use tenon_protocol::{Diagnostic, SourceLocation};

pub fn check_plain_json(file: &Path, text: &str) -> Result<(), Diagnostic> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| {
        let message = "Agent Plugins requires plain JSON here, with no comment or trailing comma";
        SourceLocation::from_line(file, error.line()).to_diagnostic(message, "remove it")
    })
}

pub fn get_required<'a>(object: &'a Node, key: &str, example: &str) -> Result<&'a Node, Diagnostic> {
    object.get(key).ok_or_else(|| {
        object.to_diagnostic(format!("`{key}` is missing"), format!(r#"add "{key}": {example}"#))
    })
}

pub fn check_schema(file: &Node, expected_schema: &str) -> Result<(), Diagnostic> {
    let schema = get_required(file, "$schema", &format!("\"{expected_schema}\""))?;
    if schema.as_str()? == expected_schema {
        return Ok(());
    }
    let message = format!("`$schema` names an unsupported version of Agent Plugins: {}", schema.as_str()?);
    Err(schema.to_diagnostic(message, format!("Tenon supports {expected_schema}")))
}
