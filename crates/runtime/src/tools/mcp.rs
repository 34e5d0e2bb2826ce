//! Calls an MCP tool, whether it is invoked directly, through `call_tool` or from a script.

use std::{
    borrow::Cow,
    collections::HashMap,
    fmt::Display,
    iter,
    sync::{Arc, LazyLock, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::BoxFuture;
use jsonschema::Validator;
use serde::de::IgnoredAny;
use serde_json::{Number, Value};
use tenon_mcp::{CallObserver, CallResult};
use tenon_policy::Effect;
use tenon_protocol::{
    Content, Elicitation, ElicitationAnswer, ServerState, ToolOutput, find_number, has_integer_syntax,
    round_trips_as_double, truncate_chars,
};
use tenon_workspace::McpTool;

use super::{
    InvalidCallError, ToolAction, ToolContext, ToolError, ToolResult, error::ArgumentError, schema_size,
};
use crate::{Runtime, prepare_image};

/// Resolves the tool `name` and validates `arguments` against its input schema.
pub async fn resolve_and_validate(
    runtime: &Runtime,
    name: &str,
    arguments: &Value,
) -> Result<McpTool, InvalidCallError> {
    let mut tool = runtime.workspace.catalog.resolve(name, false).await?;
    let mut errors = validate_arguments(arguments, &tool);
    if !errors.is_empty() && tool.server.current_state() != ServerState::Running {
        // The cached schema may be stale, so refresh it and validate again.
        tool = runtime.workspace.catalog.resolve(name, true).await?;
        errors = validate_arguments(arguments, &tool);
    }
    if errors.is_empty() {
        return Ok(tool);
    }
    Err(InvalidCallError::InvalidArguments {
        cause: ArgumentError::SchemaViolations(errors),
        signature: tool.signature(),
    })
}

fn validate_arguments(arguments: &Value, tool: &McpTool) -> Vec<String> {
    /// Validators by schema. `None` if the schema is too large, has a number beyond the validator's precision
    /// or does not compile; only the server validates then.
    static VALIDATORS: LazyLock<Mutex<HashMap<Value, Option<Validator>>>> = LazyLock::new(Mutex::default);
    if exceeds_validator_precision(arguments) {
        return Vec::new();
    }
    let mut validators = VALIDATORS.lock().expect("not poisoned");
    let validator = validators.entry(tool.definition().input_schema()).or_insert_with_key(|schema| {
        let build = || jsonschema::options().should_validate_formats(false).build(schema).ok();
        (schema_size::is_within_limits(schema) && !exceeds_validator_precision(schema)).then(build).flatten()
    });
    // Models pass null for omitted optional arguments, and many servers accept that.
    let is_null_optional = |error: &jsonschema::ValidationError| {
        let name = error.instance_path().as_str().strip_prefix('/').filter(|name| !name.contains('/'));
        let is_required = |name| {
            tool.definition().input_schema()["required"]
                .as_array()
                .is_some_and(|required| required.iter().any(|entry| entry == name))
        };
        error.instance().is_null() && name.is_some_and(|name| !is_required(name))
    };
    let errors = validator.iter().flat_map(|validator| validator.iter_errors(arguments));
    let errors = errors.filter(|error| !is_null_optional(error)).take(5);
    let format_error = |error: jsonschema::ValidationError| {
        let argument_path = format!("args{}", error.instance_path().as_str().replace('/', "."));
        truncate_chars(&error.masked_with(argument_path).to_string(), 300).into_owned()
    };
    errors.map(format_error).collect()
}

/// Returns `true` if `value` has a number that is neither a 64-bit integer nor a double.
fn exceeds_validator_precision(value: &Value) -> bool {
    let is_inexact =
        |number: &Number| !number.is_i64() && !number.is_u64() && !round_trips_as_double(number.as_str());
    find_number(value, &is_inexact).is_some()
}

/// Returns a note if a script would receive a number in `value` rounded. An integer becomes an exact `BigInt`.
fn format_rounding_note(tool: &str, value: &Value) -> Option<String> {
    let number =
        find_number(value, &|number| !has_integer_syntax(number) && !round_trips_as_double(number.as_str()))?;
    Some(format!(
        "[A result of `{tool}` has numbers that a JavaScript number cannot hold, such as {}. The script received \
         them rounded to the nearest double. A direct call returns them exactly.]",
        truncate_chars(number.as_str(), 60)
    ))
}

impl ToolAction for McpTool {
    fn run(
        self: Box<Self>,
        effect: Effect,
        cx: ToolContext,
    ) -> BoxFuture<'static, Result<ToolResult, ToolError>> {
        Box::pin(async move {
            let Effect::Mcp(tenon_policy::McpCall { tool, arguments: Value::Object(arguments), .. }) = effect
            else {
                unreachable!("an MCP tool is only ever prepared with an MCP effect and an object");
            };
            let result =
                self.server.call_tool(&tool, arguments, Arc::new(cx.clone()), &cx.call_context.cancel).await;
            let mut result = result?;
            let notice = result.notice.take();
            let mut tool_result = if cx.is_in_script() && !result.is_error {
                convert_for_script(result)
            } else {
                convert_for_model(result)
            };
            let rounding_note =
                tool_result.script_value.as_ref().and_then(|value| format_rounding_note(&tool, value));
            for note in notice.into_iter().chain(rounding_note) {
                cx.add_note(&mut tool_result, note);
            }
            Ok(tool_result)
        })
    }
}

impl CallObserver for ToolContext {
    fn report_progress(&self, text: String) {
        ToolContext::emit_progress(self, text + "\n");
    }

    fn elicit_input(&self, question: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        self.call_context.frontend.request_elicitation(question)
    }
}

fn convert_for_script(CallResult { content, structured, .. }: CallResult) -> ToolResult {
    let is_text = |block: &Value| block["type"] == "text" && block["text"].is_string();
    if let Some(structured) = structured {
        return ToolResult::from_script_value(structured);
    }
    if !content.iter().all(is_text) {
        return ToolResult::from_script_value(content);
    }
    let texts = content.into_iter().filter_map(|mut block| serde_json::from_value(block["text"].take()).ok());
    let text: String = texts.reduce(|text: String, next| text + "\n" + &next).unwrap_or_default();
    let parsed = text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str::<Value>(&text).ok());
    ToolResult::from_script_value(parsed.flatten().unwrap_or(Value::String(text)))
}

fn convert_for_model(CallResult { content, structured, is_error, .. }: CallResult) -> ToolResult {
    let extra_content = structured.filter(|structured| !is_duplicated_in_blocks(structured, &content));
    let extra_content = extra_content.map(|structured| Content::from_text(structured.to_string()));
    let mut content: Vec<_> = content.iter().map(convert_content_block).chain(extra_content).collect();
    if content.is_empty() {
        content.push(Content::from_text("(no content)"));
    }
    ToolOutput { content, is_error, ..ToolOutput::default() }.into()
}

/// Returns `true` if `blocks` already convey `structured`. Servers should duplicate structured content in
/// their blocks. Most do, as JSON, prose or an image, but some return only a summary such as "Found 3 rows".
fn is_duplicated_in_blocks(structured: &Value, blocks: &[Value]) -> bool {
    /// Bounds the search, which is otherwise quadratic.
    const MAX_SAMPLED_SCALARS: usize = 50;
    let is_json = |text: &str| {
        text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
    };
    let block_scalars: Vec<_> = blocks.iter().flat_map(iter_scalars).collect();
    let is_in_blocks = |scalar: Cow<str>| block_scalars.iter().any(|text| text.contains(&*scalar));
    block_scalars.iter().any(|text| is_json(text))
        || (iter_scalars(structured).next().is_some()
            && iter_scalars(structured).take(MAX_SAMPLED_SCALARS).all(is_in_blocks))
}

/// Iterates over the strings, numbers and booleans in `value`, as text.
fn iter_scalars(value: &Value) -> Box<dyn Iterator<Item = Cow<'_, str>> + '_> {
    match value {
        Value::Null => Box::new(iter::empty()),
        Value::String(text) => Box::new(iter::once(text.into())),
        Value::Array(items) => Box::new(items.iter().flat_map(iter_scalars)),
        Value::Object(fields) => Box::new(fields.values().flat_map(iter_scalars)),
        scalar => Box::new(iter::once(scalar.to_string().into())),
    }
}

/// Converts one MCP content block to content that a model accepts.
pub fn convert_content_block(block: &Value) -> Content {
    let inner = block.get("resource").unwrap_or(block);
    let field = |name: &str| inner[name].as_str();
    let kind = field("mimeType").or(field("type")).unwrap_or("unknown");
    match (field("uri"), field("text"), field("data").or(field("blob"))) {
        (None, Some(text), _) => Content::from_text(text),
        (Some(uri), Some(text), _) => Content::from_text(format!("[{uri}]\n{text}")),
        (_, None, Some(data)) => {
            let format_omission = |cause: &dyn Display| {
                Content::from_text(format!(
                    "[{kind} content is not shown, because {cause}. A script receives the full data.]"
                ))
            };
            match BASE64_STANDARD.decode(data) {
                Ok(bytes) => prepare_image(&bytes).unwrap_or_else(|error| format_omission(&error)),
                Err(_) => format_omission(&"it is not valid Base64"),
            }
        }
        _ => Content::from_text(block.to_string()),
    }
}
