//! Normalization of tool schemas.

use proptest::prelude::*;
use serde_json::{Value, json};
use tenon_mock_model::{Api, Step};
use tenon_model::Conversation;

use crate::support::{TestChat, create_seeded_runner, create_tool_spec};

/// Declares `schemas` as tools and returns them as the mock received them. The mock rejects invalid ones.
async fn send_schemas(api: Api, schemas: Vec<Value>) -> Vec<Value> {
    let tools = schemas
        .into_iter()
        .enumerate()
        .map(|(number, schema)| create_tool_spec(&format!("t{number}"), schema));
    let mut chat = TestChat::new(api, [Step::reply_text("Fine")]);
    chat.conversation = Conversation::new(String::new(), tools.collect(), "k".repeat(100));
    chat.push_user_message("Hello");
    chat.request_reply().await;
    let request = chat.last_request();
    request.tool_names().iter().map(|name| request.tool_schema(name).unwrap().clone()).collect()
}

fn create_object_schema(properties: Value) -> Value {
    json!({ "type": "object", "properties": properties })
}

#[tokio::test]
async fn schemas_are_normalized() {
    let (text, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let strict = json!({ "type": "object", "properties": { "enum": text }, "required": ["enum"], "additionalProperties": false });
    let defs = json!({ "in": { "properties": { "a": text }, "allOf": [{ "$ref": "#" }] } });
    let cases = [
        (strict.clone(), strict),
        (Value::Null, create_object_schema(json!({}))),
        (
            json!({ "$schema": "draft-04", "properties": { "a": text } }),
            create_object_schema(json!({ "a": text })),
        ),
        (
            json!({ "oneOf": [
                { "properties": { "id": text, "a": text }, "required": ["id", "a"] },
                { "properties": { "id": number, "b": text }, "required": ["id"] },
            ] }),
            json!({
                "type": "object",
                "properties": { "id": { "anyOf": [text, number] }, "a": text, "b": text },
                "required": ["id"],
            }),
        ),
        (
            json!({ "$ref": "#/$defs/in", "$defs": defs }),
            json!({ "type": "object", "properties": { "a": text }, "$defs": defs }),
        ),
        (
            create_object_schema(json!({ "a": { "type": "array", "enum": ["x"] } })),
            create_object_schema(json!({ "a": { "type": "array", "items": { "enum": ["x"] } } })),
        ),
        (
            create_object_schema(json!({ "a": { "anyOf": [text, { "type": "null", "enum": ["x"] }] } })),
            create_object_schema(json!({ "a": { "anyOf": [text, { "type": "null" }] } })),
        ),
        (
            create_object_schema(
                json!({ "a": { "type": "array", "items": [text, number], "required": true } }),
            ),
            create_object_schema(json!({ "a": { "type": "array", "items": { "anyOf": [text, number] } } })),
        ),
    ];
    let (inputs, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for api in Api::ALL {
        assert_eq!(send_schemas(api, inputs.clone()).await, expected, "{api:?}");
    }
}

#[tokio::test]
async fn unsupported_enum_values_move_to_the_description_for_gemini() {
    let schema = create_object_schema(json!({ "a": { "enum": ["x", null] } }));
    assert_eq!(send_schemas(Api::Chat, vec![schema.clone()]).await[0], schema);
    let expected = create_object_schema(json!({ "a": { "description": r#"One of ["x",null]."# } }));
    assert_eq!(send_schemas(Api::Gemini, vec![schema]).await, [expected]);
}

#[test]
fn arbitrary_keyword_combinations_normalize_to_valid_schemas() {
    let string_values = prop::sample::select(&["array", "null", "object", "a", "#", "#/properties/a"][..]);
    let keys =
        &["type", "enum", "items", "properties", "required", "oneOf", "anyOf", "allOf", "$ref", "a"][..];
    let leaf_strategy = prop_oneof![string_values.prop_map(Value::from), any::<bool>().prop_map(Value::from)];
    let schema_strategy = leaf_strategy.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((prop::sample::select(keys), inner), 0..6).prop_map(Value::from_iter),
        ]
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = create_seeded_runner(8).run(&prop::collection::vec(schema_strategy, 50), |generated| {
        let schemas = generated
            .iter()
            .flat_map(|schema| [schema.clone(), create_object_schema(json!({ "a": schema }))]);
        prop_assert_eq!(runtime.block_on(send_schemas(Api::Gemini, schemas.collect())).len(), 100);
        Ok(())
    });
    result.unwrap();
}
