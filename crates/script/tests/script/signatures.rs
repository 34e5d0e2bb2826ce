//! Rendering of JSON Schemas as TypeScript signatures.

use oxc::{allocator::Allocator, parser::Parser, span::SourceType};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Map, Value, json};
use tenon_script::{render_signature, to_identifier};

fn render_type(schema: &Value) -> String {
    let full_signature = render_signature("f", &json!({ "properties": {} }), Some(schema));
    full_signature.strip_prefix("f(): Promise<").and_then(|rest| rest.strip_suffix('>')).unwrap().into()
}

fn is_one_statement(code: &str) -> bool {
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, code, SourceType::ts()).parse();
    !parsed.diagnostics.has_errors() && parsed.program.body.len() == 1
}

#[test]
fn names_become_identifiers() {
    for (name, expected) in
        [("get-sum", "get_sum"), ("a.b c", "a_b_c"), ("año$", "año$"), ("3d", "_3d"), ("", "_")]
    {
        assert_eq!(to_identifier(name), expected);
    }
}

#[test]
fn a_signature_has_fields_and_their_comments() {
    let input = json!({
        "type": "object",
        "properties": {
            "sql": { "type": "string", "description": "The\n  query */ drop" },
            "row-limit": { "type": "integer", "default": 10, "minimum": 1, "maximum": 9007199254740991_u64 },
        },
        "required": ["sql"],
    });
    assert_eq!(
        render_signature("tools.pg.query", &input, None),
        r#"tools.pg.query(args: { /** The query *\/ drop */ sql: string; /** @min 1 @default 10 */ "row-limit"?: number }): Promise<unknown>"#
    );
    assert_eq!(
        render_signature("f", &json!({ "type": "object" }), None),
        "f(args?: Record<string, unknown>): Promise<unknown>"
    );
}

#[test]
fn schemas_become_types() {
    let (string, number) = (json!({ "type": "string" }), json!({ "type": "number" }));
    let cases = [
        (json!({ "enum": ["a", -1, null] }), r#""a" | -1 | null"#),
        (json!({ "const": { "a": [1] } }), r#"{"a":[1]}"#),
        (json!({ "type": ["integer", "number", "null"] }), "number | null"),
        (json!({ "type": "string", "nullable": true }), "string | null"),
        (json!({ "items": { "anyOf": [string, number] } }), "(string | number)[]"),
        (json!({ "type": "array" }), "unknown[]"),
        (json!({ "prefixItems": [string], "items": number }), "[string, ...number[]]"),
        (json!({ "items": [string, number] }), "[string, number]"),
        (json!({ "additionalProperties": number }), "Record<string, number>"),
        (
            json!({ "properties": { "a": false }, "patternProperties": { "x": string } }),
            "{ a?: never; [key: string]: string }",
        ),
        (
            json!({ "type": "object", "allOf": [{ "properties": { "a": string } }], "oneOf": [{ "const": 1 }, { "const": 2 }] }),
            "{ a?: string } & (1 | 2)",
        ),
        (json!({ "properties": { "a": string }, "anyOf": [{ "required": ["a"] }] }), "{ a?: string }"),
        (
            json!({ "properties": { "a": { "$ref": "#/$defs/a~1b" } }, "$defs": { "a/b": { "type": "null", "description": "A" } } }),
            "{ /** A */ a?: null }",
        ),
        (
            json!({ "properties": { "kids": { "items": { "$ref": "#" } } } }),
            "{ kids?: unknown /* recursive */[] }",
        ),
        (json!({ "$ref": "https://example.com/schema" }), "unknown"),
    ];
    for (schema, expected) in cases {
        assert_eq!(render_type(&schema), expected, "{schema}");
    }
}

#[test]
fn huge_schemas_lose_detail_and_keep_their_fields() {
    let build_definitions = |build_schema: fn(Value) -> Value| -> Map<_, _> {
        (0..60)
            .map(|n| (n.to_string(), build_schema(json!({ "$ref": format!("#/$defs/{}", n + 1) }))))
            .collect()
    };
    let schema_builders: [fn(Value) -> Value; 4] = [
        |next| json!({ "properties": { "a": next, "b": next, "c": next, "d": next } }),
        |next| json!({ "anyOf": [next, { "items": next }] }),
        |next| json!({ "prefixItems": [next, next], "description": "word ".repeat(10_000) }),
        |_| json!({ "enum": (0..5000).map(|n| format!("zone {n}")).collect::<Vec<_>>() }),
    ];
    for build_schema in schema_builders {
        let fields = json!({ "tree": { "$ref": "#/$defs/0" }, "last": { "type": "string" } });
        let rendered =
            render_type(&json!({ "properties": fields, "$defs": build_definitions(build_schema) }));
        assert!(rendered.len() <= 12_000 && rendered.ends_with("last?: string }"), "{rendered}");
    }
}

fn schema_strategy() -> impl Strategy<Value = Value> {
    let words = "*/ /* * / \" \\ \n \u{2028} ` ${ } a new readonly get 1 - # #/items #/properties/a object array string null";
    let words = || select(words.split(' ').collect::<Vec<_>>());
    let text = move || {
        prop_oneof![
            words().prop_map(String::from),
            (words(), words()).prop_map(|(a, b)| [a, b].concat()),
            any::<String>()
        ]
    };
    let keywords = "type properties required items prefixItems additionalProperties patternProperties anyOf oneOf \
        allOf enum const nullable $ref description default pattern";
    let keyword = move || select(keywords.split(' ').collect::<Vec<_>>()).prop_map(String::from);
    let leaf = prop_oneof![3 => text().prop_map(Value::from), 1 => any::<f64>().prop_map(Value::from), 1 => any::<bool>().prop_map(Value::from)];
    leaf.prop_recursive(5, 64, 4, move |inner| {
        let fields = prop::collection::vec((text(), inner.clone()), 0..4);
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            1 => fields.prop_map(|fields| json!({ "properties": Value::from_iter(fields) })),
            3 => prop::collection::vec((keyword(), inner), 1..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_signature_is_typescript(schema in schema_strategy(), name: String) {
        let input = json!({ "properties": { &name: schema } });
        let declaration = format!("declare function {};", render_signature("f", &input, Some(&schema)));
        prop_assert!(is_one_statement(&declaration), "{declaration}");
        let access = format!("tools.{}", to_identifier(&name));
        prop_assert!(is_one_statement(&access), "{access}");
    }
}
