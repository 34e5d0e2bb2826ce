//! Rewrites a tool's JSON Schema into a form that providers accept. The result may be more permissive than
//! the original, against which arguments are validated anyway, but is never stricter.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use tenon_config::Api;

use crate::reply_builder::LenientJson;

type Schema = Map<String, Value>;

const COMBINATOR_KEYWORDS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Keywords whose value is a schema or a list of them.
const SUBSCHEMA_KEYWORDS: [&str; 7] =
    ["allOf", "anyOf", "oneOf", "items", "prefixItems", "additionalProperties", "not"];
/// Keywords whose value maps names to schemas.
const SCHEMA_MAP_KEYWORDS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Bounds the traversal of cyclic or exponentially expanding `$ref`s.
const MAX_ROOT_BRANCHES: usize = 256;

pub fn normalize_schema(original: &Value, api: Api) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let (properties, required) = collect_properties(original, original, &mut { MAX_ROOT_BRANCHES });
    if COMBINATOR_KEYWORDS.iter().any(|keyword| root.contains_key(*keyword)) {
        root.shift_remove("additionalProperties");
    }
    root.retain(|keyword, _| {
        !COMBINATOR_KEYWORDS.contains(&keyword.as_str())
            && !["$schema", "$ref", "enum", "const", "not"].contains(&keyword.as_str())
    });
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if required.is_empty() {
        root.shift_remove("required");
    } else {
        root.insert("required".into(), required.into());
    }
    let mut root = root.into();
    normalize_recursively(&mut root, api);
    root
}

/// Returns the union of the properties of all branches of `schema`, and the names that are required
/// whichever branch applies. Each visited schema decrements `budget`.
fn collect_properties(schema: &Value, root: &Value, budget: &mut usize) -> (Schema, Vec<Value>) {
    let Some(remaining) = budget.checked_sub(1) else { return Default::default() };
    *budget = remaining;
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].array_or_empty().to_vec();
    let referenced =
        schema["$ref"].str_or_empty().strip_prefix('#').and_then(|pointer| root.pointer(pointer));
    for part in schema["allOf"].array_or_empty().iter().chain(referenced) {
        let (part_properties, part_required) = collect_properties(part, root, budget);
        merge_properties(&mut properties, part_properties);
        required.extend(part_required);
    }
    for keyword in ["anyOf", "oneOf"] {
        let mut common: Option<Vec<Value>> = None;
        for branch in schema[keyword].array_or_empty() {
            let (branch_properties, branch_required) = collect_properties(branch, root, budget);
            merge_properties(&mut properties, branch_properties);
            common
                .get_or_insert_with(|| branch_required.clone())
                .retain(|name| branch_required.contains(name));
        }
        required.extend(common.unwrap_or_default());
    }
    let mut seen = HashSet::new();
    required.retain(|name| {
        properties.contains_key(name.str_or_empty()) && seen.insert(name.str_or_empty().to_owned())
    });
    (properties, required)
}

/// Merges `additional` into `properties`. A property with differing schemas becomes an `anyOf` of them.
fn merge_properties(properties: &mut Schema, additional: Schema) {
    for (name, new) in additional {
        let old = properties.entry(name).or_insert_with(|| new.clone());
        if *old == new {
            continue;
        }
        if !old.as_object().is_some_and(|old| old.len() == 1 && old.contains_key("anyOf")) {
            *old = json!({ "anyOf": [old.take()] });
        }
        if let Some(alternatives) =
            old["anyOf"].as_array_mut().filter(|alternatives| !alternatives.contains(&new))
        {
            alternatives.push(new);
        }
    }
}

fn normalize_recursively(schema: &mut Value, api: Api) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| normalize_recursively(schema, api)),
        Value::Object(schema) => {
            normalize_keywords(schema, api);
            for (keyword, value) in schema {
                if SUBSCHEMA_KEYWORDS.contains(&keyword.as_str()) {
                    normalize_recursively(value, api);
                } else if let Some(named) =
                    value.as_object_mut().filter(|_| SCHEMA_MAP_KEYWORDS.contains(&keyword.as_str()))
                {
                    named.values_mut().for_each(|schema| normalize_recursively(schema, api));
                }
            }
        }
        _ => {}
    }
}

fn normalize_keywords(schema: &mut Schema, api: Api) {
    let kind = schema.get("type").cloned().unwrap_or_default();
    // Rewrite forms from early JSON Schema drafts: `"required": true`, and a tuple as an array in `items`.
    schema.retain(|keyword, value| keyword != "required" || value.is_array());
    if let Some(items) = schema.get_mut("items").filter(|items| items.is_array()) {
        *items = if items.array_or_empty().is_empty() { json!({}) } else { json!({ "anyOf": items.take() }) };
    }
    let allows_type = |name: &str| kind == name || kind.array_or_empty().iter().any(|kind| kind == name);
    if allows_type("array") && !schema.get("items").is_some_and(Value::is_object) {
        schema.insert("items".into(), json!({}));
    }
    let Some(choices) = schema.get("enum").map(|choices| choices.array_or_empty().to_vec()) else { return };
    let is_array =
        allows_type("array") && kind.array_or_empty().iter().all(|kind| kind == "array" || kind == "null");
    if is_array && !choices.iter().any(Value::is_array) {
        // An `enum` of scalars on an array is meant to constrain its items.
        if let Some(items) = schema["items"].as_object_mut().filter(|_| !choices.is_empty()) {
            items.entry("enum").or_insert(choices.into());
        }
    } else if api == Api::Gemini && kind != "null" && !choices.iter().all(|c| c.is_string() || c.is_number())
    {
        // Gemini accepts only strings and numbers in `enum`, so list the values in the description.
        let description = schema.get("description").map_or("", Value::str_or_empty);
        let described = format!("{description} One of {}.", Value::from(choices));
        schema.insert("description".into(), described.trim_start().into());
    } else if kind != "null" && !choices.is_empty() {
        return;
    }
    schema.shift_remove("enum");
}
