//! Renders JSON Schemas as TypeScript signatures for the model.

use oxc::syntax::identifier::{is_identifier_name, is_identifier_part, is_identifier_start};
use serde_json::{Map, Value};

/// The maximum size of one rendered type.
const MAX_TYPE_BYTES: usize = 12_000;
/// The maximum number of subschemas visited in one attempt. `$ref` can expand a small schema to billions.
const MAX_VISITS: usize = 4_000;
/// How many nested references, alternatives and arrays are followed per level of object nesting.
const STACK_DEPTH_PER_LEVEL: usize = 4;
/// Pairs of object depth and description length in characters, tried in order until the type fits.
const DETAIL_LEVELS: [(usize, usize); 7] =
    [(8, 1000), (5, 300), (3, 160), (2, 100), (1, 100), (1, 0), (0, 0)];
/// Schema keywords that a caller needs but a type cannot express, each with its tag in the field's comment.
const COMMENT_KEYWORDS: [(&str, &str); 9] = [
    ("format", "format"),
    ("pattern", "pattern"),
    ("minimum", "min"),
    ("maximum", "max"),
    ("exclusiveMinimum", "above"),
    ("exclusiveMaximum", "below"),
    ("maxLength", "maxLength"),
    ("maxItems", "maxItems"),
    ("default", "default"),
];
const UNKNOWN: &str = "unknown";
const ANY_OBJECT: &str = "Record<string, unknown>";

/// Converts `name` to a JavaScript identifier: invalid characters become `_`, and a leading digit is
/// prefixed with `_`.
pub fn to_identifier(name: &str) -> String {
    let sanitized: String = name.chars().map(|c| if is_identifier_part(c) { c } else { '_' }).collect();
    if sanitized.starts_with(is_identifier_start) { sanitized } else { format!("_{sanitized}") }
}

/// Renders `callee(args: { … }): Promise<…>` on one line. Any JSON value is accepted as a schema.
pub fn render_signature(callee: &str, input: &Value, output: Option<&Value>) -> String {
    let result = output.map_or_else(|| UNKNOWN.into(), render_type);
    let has_no_properties = input["properties"].as_object().is_some_and(Map::is_empty)
        && matches!(input["additionalProperties"], Value::Null | Value::Bool(false));
    let parameter = match render_type(input).as_str() {
        "{}" => String::new(),
        ANY_OBJECT if has_no_properties => String::new(),
        UNKNOWN | ANY_OBJECT => format!("args?: {ANY_OBJECT}"),
        arguments => format!("args: {arguments}"),
    };
    format!("{callee}({parameter}): Promise<{result}>")
}

fn render_type(root: &Value) -> String {
    let try_render = |&(levels, max_description_chars)| {
        let max_stack_depth = (levels + 1) * STACK_DEPTH_PER_LEVEL;
        Renderer { root, max_description_chars, max_stack_depth, visit_count: 0, stack: Vec::new() }
            .render_schema(root, levels)
    };
    DETAIL_LEVELS.iter().find_map(try_render).map_or_else(|| UNKNOWN.into(), |rendered| rendered.text)
}

#[derive(PartialEq)]
struct RenderedType {
    text: String,
    /// The top-level operator, if any, which determines whether the type needs parentheses as an operand.
    operator: Option<&'static str>,
}

impl RenderedType {
    fn from_text(text: impl Into<String>) -> Self {
        Self { text: text.into(), operator: None }
    }

    fn parenthesize(&self) -> String {
        if self.operator.is_some() { format!("({})", self.text) } else { self.text.clone() }
    }

    fn from_union(members: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let members = collect_distinct(members)?;
        if members.iter().any(|member| member.text == UNKNOWN) {
            return Some(Self::from_text(UNKNOWN));
        }
        Some(Self::join_members(members, " | ", "never"))
    }

    fn from_intersection(mut members: Vec<Self>) -> Self {
        for general_type in [UNKNOWN, ANY_OBJECT] {
            if members.iter().any(|member| member.text != general_type) {
                members.retain(|member| member.text != general_type);
            }
        }
        members.dedup();
        Self::join_members(members, " & ", UNKNOWN)
    }

    fn join_members(mut members: Vec<Self>, operator: &'static str, empty_type: &str) -> Self {
        if members.len() < 2 {
            return members.pop().unwrap_or_else(|| Self::from_text(empty_type));
        }
        let format_member = |member: Self| {
            if member.operator == Some(operator) { member.text } else { member.parenthesize() }
        };
        Self {
            text: members.into_iter().map(format_member).collect::<Vec<_>>().join(operator),
            operator: Some(operator),
        }
    }
}

/// Collects `types` without duplicates. Returns `None` as soon as their total size exceeds `MAX_TYPE_BYTES`.
fn collect_distinct(types: impl IntoIterator<Item = Option<RenderedType>>) -> Option<Vec<RenderedType>> {
    let (mut distinct, mut size) = (Vec::new(), 0);
    for member in types {
        let member = member?;
        if !distinct.contains(&member) {
            size = Some(size + member.text.len()).filter(|&size| size <= MAX_TYPE_BYTES)?;
            distinct.push(member);
        }
    }
    Some(distinct)
}

/// Renders a schema at one detail level. A method returns `None` if the type exceeds a size or visit limit.
struct Renderer<'a> {
    root: &'a Value,
    max_description_chars: usize,
    max_stack_depth: usize,
    visit_count: usize,
    /// The schemas being rendered, outermost first.
    stack: Vec<&'a Value>,
}

impl<'a> Renderer<'a> {
    fn render_schema(&mut self, schema: &'a Value, levels: usize) -> Option<RenderedType> {
        self.visit_count = Some(self.visit_count + 1).filter(|&visit_count| visit_count <= MAX_VISITS)?;
        if *schema == Value::Bool(false) {
            return Some(RenderedType::from_text("never"));
        }
        if !schema.is_object() || self.stack.len() == self.max_stack_depth {
            return Some(RenderedType::from_text(UNKNOWN));
        }
        self.stack.push(schema);
        let mut parts = vec![self.render_reference(schema, levels)?];
        for part in get_array_items(&schema["allOf"]) {
            parts.push(self.render_schema(part, levels)?);
        }
        let mut choices = Vec::new();
        for options in [get_array_items(&schema["anyOf"]), get_array_items(&schema["oneOf"])] {
            if !options.is_empty() {
                choices.push(RenderedType::from_union(
                    options.iter().map(|option| self.render_schema(option, levels)),
                )?);
            }
        }
        parts.push(self.render_own_type(schema, levels)?);
        parts.extend(choices);
        self.stack.pop();
        let null = (schema["nullable"] == true).then(|| RenderedType::from_text("null"));
        RenderedType::from_union([RenderedType::from_intersection(parts)].into_iter().chain(null).map(Some))
    }

    fn resolve(&self, schema: &Value) -> Option<&'a Value> {
        self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn render_reference(&mut self, schema: &Value, levels: usize) -> Option<RenderedType> {
        match self.resolve(schema) {
            Some(target) if self.stack.iter().any(|outer| std::ptr::eq(*outer, target)) => {
                Some(RenderedType::from_text("unknown /* recursive */"))
            }
            Some(target) => self.render_schema(target, levels),
            None => Some(RenderedType::from_text(UNKNOWN)),
        }
    }

    /// Renders the keywords of `schema` itself, ignoring `$ref`, `allOf`, `anyOf` and `oneOf`.
    fn render_own_type(&mut self, schema: &'a Value, levels: usize) -> Option<RenderedType> {
        let literals =
            schema.get("const").map_or_else(|| get_array_items(&schema["enum"]), std::slice::from_ref);
        if !literals.is_empty() {
            // JSON is also the syntax of literal types.
            let union = RenderedType::from_union(
                literals.iter().map(|literal| Some(RenderedType::from_text(literal.to_string()))),
            );
            let fallback =
                || RenderedType::from_text(if literals[0].is_string() { "string" } else { UNKNOWN });
            return Some(
                union.filter(|union| union.text.len() <= MAX_TYPE_BYTES / 3).unwrap_or_else(fallback),
            );
        }
        let has_any_key = |keys: [&str; 2]| keys.iter().any(|key| schema.get(key).is_some());
        let names = match &schema["type"] {
            Value::String(name) => vec![name.as_str()],
            Value::Array(names) => names.iter().filter_map(Value::as_str).take(8).collect(),
            _ if has_any_key(["properties", "additionalProperties"]) => vec!["object"],
            _ if has_any_key(["items", "prefixItems"]) => vec!["array"],
            _ => vec![UNKNOWN],
        };
        RenderedType::from_union(names.into_iter().map(|name| match name {
            "string" | "number" | "boolean" | "null" => Some(RenderedType::from_text(name)),
            "integer" => Some(RenderedType::from_text("number")),
            "array" => self.render_array(schema, levels),
            "object" if levels > 0 => self.render_object(schema, levels - 1),
            "object" => Some(RenderedType::from_text(ANY_OBJECT)),
            _ => Some(RenderedType::from_text(UNKNOWN)),
        }))
    }

    fn render_array(&mut self, schema: &'a Value, levels: usize) -> Option<RenderedType> {
        // Drafts before 2020-12 write a tuple as a list of `items`.
        let (prefix, rest) = match &schema["items"] {
            Value::Array(prefix) => (prefix.as_slice(), &schema["additionalItems"]),
            items => (get_array_items(&schema["prefixItems"]), items),
        };
        let has_rest = rest.is_object();
        let rest = format!("{}[]", self.render_schema(rest, levels)?.parenthesize());
        if prefix.is_empty() {
            return Some(RenderedType::from_text(rest));
        }
        let items = prefix.iter().map(|item| Some(self.render_schema(item, levels)?.text));
        let items: Option<Vec<_>> = items.chain(has_rest.then(|| Some(format!("...{rest}")))).collect();
        Some(RenderedType::from_text(format!("[{}]", items?.join(", "))))
    }

    fn render_object(&mut self, schema: &'a Value, levels: usize) -> Option<RenderedType> {
        let members = |key| schema[key].as_object().into_iter().flatten();
        let required = get_array_items(&schema["required"]);
        let fields = collect_distinct(members("properties").map(|(name, field)| {
            let optional = if required.iter().any(|required| required == name) { "" } else { "?" };
            let name = if is_identifier_name(name) { name.clone() } else { Value::from(&**name).to_string() };
            let value = self.render_schema(field, levels)?.text;
            Some(RenderedType::from_text(format!("{}{name}{optional}: {value}", self.render_comment(field))))
        }))?;
        let mut fields: Vec<_> = fields.into_iter().map(|field| field.text).collect();

        let additional = &schema["additionalProperties"];
        let others = members("patternProperties").map(|(_, other)| other);
        let others: Vec<_> = others.chain(additional.is_object().then_some(additional)).collect();
        if !others.is_empty() {
            let value =
                RenderedType::from_union(others.into_iter().map(|other| self.render_schema(other, levels)))?
                    .text;
            if fields.is_empty() {
                return Some(RenderedType::from_text(format!("Record<string, {value}>")));
            }
            fields.push(format!("[key: string]: {value}"));
        }
        Some(RenderedType::from_text(match fields.as_slice() {
            [] if *additional == false => "{}".into(),
            [] => ANY_OBJECT.into(),
            _ => format!("{{ {} }}", fields.join("; ")),
        }))
    }

    /// Returns the doc comment for `field` with a trailing space, or an empty string.
    fn render_comment(&self, field: &Value) -> String {
        if self.max_description_chars == 0 {
            return String::new();
        }
        let keyword = |key: &str| field.get(key).or_else(|| self.resolve(field)?.get(key));
        let description = keyword("description").and_then(Value::as_str);
        let mut parts: Vec<_> = description.map(|text| self.format_single_line(text)).into_iter().collect();
        for (key, label) in COMMENT_KEYWORDS {
            // Schema generators bound every integer by JavaScript's safe range, so such bounds are omitted.
            let is_informative =
                |value: &&Value| !value.is_null() && value.as_f64().is_none_or(|n| n.abs() < 9e15);
            if let Some(value) = keyword(key).filter(is_informative) {
                parts.push(format!("@{label} {}", self.format_single_line(&value.to_string())));
            }
        }
        if keyword("deprecated").is_some_and(|deprecated| *deprecated == true) {
            parts.push("@deprecated".into());
        }
        match parts.join(" ").trim() {
            "" => String::new(),
            text => format!("/** {} */ ", text.replace("*/", "*\\/")),
        }
    }

    fn format_single_line(&self, text: &str) -> String {
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let mut characters = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
        let mut line: String = characters.by_ref().take(self.max_description_chars).collect();
        line.extend(characters.next().map(|_| '…'));
        line
    }
}

fn get_array_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
