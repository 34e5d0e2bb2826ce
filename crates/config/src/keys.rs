//! Declares the keys of a settings object. One declaration parses an entry, lists the known keys for
//! "did you mean" suggestions, and generates the JSON Schema.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value, json};
use tenon_protocol::Diagnostic;

use crate::{
    Template,
    json::Node,
    placeholders::{is_possible_script, normalize_placeholders},
};

/// The type of a setting's value.
pub(crate) trait Setting: Sized {
    fn read(node: &Node) -> Result<Self, Diagnostic>;
    fn json_schema() -> Value;
}

/// A setting whose value is one of a fixed set of strings.
pub(crate) trait Choice: Copy {
    fn named_variants() -> Vec<(&'static str, Self)>;
}

/// Visits key declarations, either to parse one entry or to collect the schema's properties.
pub(crate) enum KeyVisitor<'a> {
    Reading { entry: &'a Node, outcome: Option<Result<(), Diagnostic>> },
    Describing(Map<String, Value>),
}

impl KeyVisitor<'_> {
    /// Declares the key `name`. `set` receives its parsed value.
    pub fn add_key<T: Setting>(&mut self, name: &str, description: &str, set: impl FnOnce(T)) {
        self.add_custom(name, description, T::json_schema, |entry| T::read(entry).map(set));
    }

    /// Declares the key `name` with a custom `read` function.
    pub fn add_custom(
        &mut self,
        name: &str,
        description: &str,
        schema: fn() -> Value,
        read: impl FnOnce(&Node) -> Result<(), Diagnostic>,
    ) {
        match self {
            KeyVisitor::Reading { entry, outcome } if entry.key == name => *outcome = Some(read(entry)),
            KeyVisitor::Reading { .. } => {}
            KeyVisitor::Describing(properties) => {
                let mut schema = schema();
                schema["description"] = description.into();
                properties.insert(name.into(), schema);
            }
        }
    }
}

/// Parses `entry` with the declared key of the same name. Returns `false` if no such key is declared.
pub(crate) fn read_entry(entry: &Node, declare: impl FnOnce(&mut KeyVisitor)) -> Result<bool, Diagnostic> {
    let mut keys = KeyVisitor::Reading { entry, outcome: None };
    declare(&mut keys);
    match keys {
        KeyVisitor::Reading { outcome: Some(outcome), .. } => outcome.map(|()| true),
        _ => Ok(false),
    }
}

/// Returns the JSON Schema of an object that allows only the declared keys.
pub(crate) fn build_object_schema(declare: impl FnOnce(&mut KeyVisitor)) -> Value {
    let mut keys = KeyVisitor::Describing(Map::new());
    declare(&mut keys);
    let properties = if let KeyVisitor::Describing(properties) = keys { properties } else { Map::new() };
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// Returns a diagnostic that the key of `entry` is not a property of `schema`.
pub(crate) fn unknown_key_diagnostic(entry: &Node, schema: &Value) -> Diagnostic {
    let names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    entry.unknown_key(&Vec::from_iter(names.map(String::as_str).filter(|name| *name != "$schema")))
}

pub(crate) fn list_schema(item_schema: Value) -> Value {
    json!({ "type": "array", "items": item_schema })
}

pub(crate) fn map_schema(value_schema: Value) -> Value {
    json!({ "type": "object", "additionalProperties": value_schema })
}

/// A duration in seconds, greater than zero and at most `MAX`.
pub(crate) struct Seconds<const MAX: u32>(pub Duration);

macro_rules! settings {
    ($($type:ty: $read:expr, $schema:tt;)*) => {$(
        impl Setting for $type {
            fn read(node: &Node) -> Result<Self, Diagnostic> {
                $read(node)
            }

            fn json_schema() -> Value {
                json!($schema)
            }
        }
    )*};
}

settings! {
    bool: Node::as_bool, { "type": "boolean" };
    String: Node::to_text, { "type": ["string", "number", "boolean"] };
    Template: read_template, { "type": ["string", "number", "boolean"] };
    u16: Node::as_positive_integer, { "type": "integer", "minimum": 1, "maximum": u16::MAX };
    u32: Node::as_positive_integer, { "type": "integer", "minimum": 1, "maximum": u32::MAX };
    u64: Node::as_positive_integer, { "type": "integer", "minimum": 1 };
}

pub(crate) fn read_template(node: &Node) -> Result<Template, Diagnostic> {
    normalize_placeholders(&node.to_text::<String>()?).map(Template::from).map_err(|error| {
        let fix = "put the value into an environment variable, and write ${NAME} or ${NAME:-default}";
        node.to_diagnostic(format!("`{}` has {error}", node.key), fix)
    })
}

/// The arguments of a program. In one that may be a script, only `${NAME}` is a variable.
pub(crate) struct Arguments(pub Vec<Template>);

impl Setting for Arguments {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        let (mut arguments, mut previous) = (Vec::new(), String::new());
        for item in node.items()? {
            let text: String = item.to_text()?;
            arguments.push(if is_possible_script(&text, &previous) {
                (&text).into()
            } else {
                read_template(item)?
            });
            previous = text;
        }
        Ok(Self(arguments))
    }

    fn json_schema() -> Value {
        Vec::<Template>::json_schema()
    }
}

impl Setting for Value {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        Ok(node.to_value())
    }

    fn json_schema() -> Value {
        json!({})
    }
}

impl<const MAX: u32> Setting for Seconds<MAX> {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        node.as_duration(MAX).map(Self)
    }

    fn json_schema() -> Value {
        json!({ "type": "number", "exclusiveMinimum": 0, "maximum": MAX })
    }
}

impl<T: Choice> Setting for T {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        node.parse_choice(&T::named_variants())
    }

    fn json_schema() -> Value {
        json!({ "enum": Vec::from_iter(T::named_variants().iter().map(|(word, _)| word)) })
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        node.items()?.iter().map(T::read).collect()
    }

    fn json_schema() -> Value {
        list_schema(T::json_schema())
    }
}

impl<T: Setting> Setting for BTreeMap<String, T> {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        node.entries()?.iter().map(|entry| Ok((entry.key.clone(), T::read(entry)?))).collect()
    }

    fn json_schema() -> Value {
        map_schema(T::json_schema())
    }
}
