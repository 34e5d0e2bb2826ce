//! Derives a minimal JSON Schema from an argument struct.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value};

/// The keywords that are sent to models, in output order. The others (`description`, `default`, `format`,
/// `minimum`) would add tokens to every request, and deserialization enforces the constraints anyway.
const RETAINED_KEYWORDS: [&str; 5] = ["type", "enum", "items", "properties", "required"];

pub(crate) fn build_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    minimize_schema(T::json_schema(&mut settings.into_generator()).to_value())
}

fn minimize_schema(mut schema: Value) -> Value {
    let mut minimized = Map::new();
    for keyword in RETAINED_KEYWORDS {
        let Some(value) = schema.get_mut(keyword).map(Value::take) else { continue };
        let value = match (keyword, value) {
            // `Option<T>` has the types `[T, "null"]`. Its absence from `required` already makes it optional.
            ("type", Value::Array(types)) => {
                types.into_iter().find(|name| name != "null").unwrap_or_default()
            }
            ("items", item_schema) => minimize_schema(item_schema),
            ("properties", Value::Object(properties)) => {
                properties.into_iter().map(|(name, property)| (name, minimize_schema(property))).collect()
            }
            (_, value) => value,
        };
        minimized.insert(keyword.into(), value);
    }
    minimized.into()
}
