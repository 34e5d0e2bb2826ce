//! Parses a tool's arguments from the command line.

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error(r#"{0}; expected a JSON object, such as '{{"path": "README.md"}}'"#)]
pub struct InvalidArguments(serde_json::Error);

pub fn parse_json_object(text: &str) -> Result<Value, InvalidArguments> {
    serde_json::from_str(text).map(Value::Object).map_err(InvalidArguments)
}
