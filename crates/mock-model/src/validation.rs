//! Rejects the requests that the real APIs reject. Where servers of one API differ, the strictest applies.

use std::collections::HashSet;

use serde_json::Value;

use crate::{Api, Request, array_or_empty, history::HistoryItem, str_or_empty};

/// Why the mock rejects a request.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    /// The real API would reject the request.
    #[error("{reason}")]
    InvalidRequest { reason: String },
    #[error("the script panicked")]
    ScriptPanicked,
    #[error("the script has no step left")]
    ScriptExhausted,
}

type ValidationResult = Result<(), Violation>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err(Violation::InvalidRequest { reason: format!($($message)+) });
        }
    };
}

pub fn validate_request(request: &Request) -> ValidationResult {
    require!(request.json.is_object(), "the body is not a JSON object");
    require!(
        request.headers.get("content-type").is_some_and(|content_type| content_type == "application/json"),
        "wrong content type"
    );
    match request.api {
        Api::Chat => validate_chat_request(request)?,
        Api::Responses => validate_responses_request(request)?,
        Api::Messages => validate_anthropic_request(request)?,
        Api::Gemini => validate_gemini_request(request)?,
    }
    validate_tools(request)?;
    validate_conversation(request)
}

fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// Fails if `object` has a field that is not in the space-separated list `known_fields`.
fn require_known_fields(object: &Value, known_fields: &str) -> ValidationResult {
    for field in object.as_object().into_iter().flat_map(|object| object.keys()) {
        require!(known_fields.split(' ').any(|known_field| known_field == field), "unknown field `{field}`");
    }
    Ok(())
}

fn validate_tools(request: &Request) -> ValidationResult {
    require!(
        request.json.get("tools").is_none_or(|tools| !array_or_empty(tools).is_empty()),
        "`tools` is empty"
    );
    let mut names = HashSet::new();
    for (name, schema) in request.tools() {
        require!(
            is_valid_name(name) && names.insert(name),
            "the name {name:?} is malformed or declared twice"
        );
        require!(
            schema["type"] == "object" && schema["properties"].is_object(),
            "{name} has no object schema"
        );
        for keyword in ["oneOf", "anyOf", "allOf", "enum", "not"] {
            require!(schema.get(keyword).is_none(), "{name} has {keyword} at its top level");
        }
        for (property, schema) in schema["properties"].as_object().into_iter().flatten() {
            for alternative in array_or_empty(&schema["anyOf"]).iter().chain([schema]) {
                let (kind, has_enum) =
                    (str_or_empty(&alternative["type"]), alternative.get("enum").is_some());
                require!(
                    kind != "array" || alternative["items"].is_object(),
                    "{name}.{property} lacks items"
                );
                require!(kind != "null" || !has_enum, "{name}.{property} has an enum on null");
                require!(
                    kind != "array" || !alternative["enum"][0].is_string(),
                    "{name}.{property} has an enum on an array"
                );
            }
        }
    }
    Ok(())
}

fn validate_conversation(request: &Request) -> ValidationResult {
    let items = request.parse_history();
    require!(
        matches!(items.first(), Some(HistoryItem::User { .. })),
        "the first message is not a user message"
    );
    require!(
        matches!(items.last(), Some(HistoryItem::User { .. } | HistoryItem::Result { .. })),
        "ends with a reply"
    );
    let (mut ids, mut pending_ids) = (HashSet::new(), Vec::new());
    let mut in_results = false;
    for item in &items {
        let ends_results = matches!(item, HistoryItem::User { .. })
            || (in_results && !matches!(item, HistoryItem::Result { .. }));
        require!(!ends_results || pending_ids.is_empty(), "the calls {pending_ids:?} have no result");
        in_results = matches!(item, HistoryItem::Result { .. });
        match item {
            HistoryItem::User { text, image_count: images } => {
                require!(*images > 0 || !text.trim().is_empty(), "a user message is empty");
            }
            HistoryItem::Assistant { text } => {
                require!(!text.trim().is_empty(), "an assistant message is empty");
            }
            HistoryItem::Reasoning { text, signature } => {
                require!(
                    *signature == request.api.compute_signature(text),
                    "the reasoning {text:?} has an invalid signature"
                );
            }
            HistoryItem::Call { id, name, input } => {
                require!(
                    is_valid_call_id(request, id) && ids.insert(id),
                    "the call id {id:?} is malformed or used twice"
                );
                require!(is_valid_name(name), "a call has the malformed name {name:?}");
                require!(input.is_object(), "the arguments of {id} are not a JSON object");
                pending_ids.push(id);
            }
            HistoryItem::Result { id, .. } => {
                require!(pending_ids.contains(&id), "the result for {id:?} matches no call");
                pending_ids.retain(|pending_id| *pending_id != id);
            }
        }
    }
    require!(pending_ids.is_empty(), "the calls {pending_ids:?} have no result");
    Ok(())
}

pub fn is_mistral(request: &Request) -> bool {
    request.api == Api::Chat && str_or_empty(&request.json["model"]).contains("mistral")
}

fn is_valid_call_id(request: &Request, id: &str) -> bool {
    match request.api {
        _ if is_mistral(request) => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        Api::Chat => (1..=40).contains(&id.len()),
        Api::Responses | Api::Gemini => (1..=64).contains(&id.len()),
        Api::Messages => is_valid_name(id),
    }
}

fn validate_chat_request(request: &Request) -> ValidationResult {
    let mut last_role = "";
    for message in array_or_empty(&request.json["messages"]) {
        require_known_fields(
            message,
            "role content tool_calls tool_call_id reasoning reasoning_content reasoning_details",
        )?;
        let role = str_or_empty(&message["role"]);
        require!(
            ["user", "assistant", "tool"].contains(&role) || last_role.is_empty(),
            "misplaced role {role:?}"
        );
        require!(role != "tool" || message["content"].is_string(), "a tool message must be a string");
        require!(
            !is_mistral(request) || (last_role, role) != ("tool", "user"),
            "a user message follows a tool message"
        );
        last_role = role;
    }
    Ok(())
}

fn validate_responses_request(request: &Request) -> ValidationResult {
    require!(str_or_empty(&request.json["prompt_cache_key"]).len() <= 64, "the cache key is too long");
    let items = array_or_empty(&request.json["input"]);
    for (item, next) in items.iter().zip(items.iter().skip(1)) {
        let next_is_output =
            next["role"] == "assistant" || next["type"] == "function_call" || next["type"] == "reasoning";
        require!(item["type"] != "reasoning" || next_is_output, "reasoning has no following output item");
    }
    for item in items {
        let is_output = |part: &Value| part["type"] == "output_text";
        let types_match_role = array_or_empty(&item["content"])
            .iter()
            .all(|part| is_output(part) == (item["role"] == "assistant"));
        require!(types_match_role, "the type of a part does not match its role");
    }
    Ok(())
}

fn validate_anthropic_request(request: &Request) -> ValidationResult {
    require!(request.headers.contains_key("anthropic-version"), "anthropic-version is missing");
    require!(request.json["max_tokens"].as_u64() > Some(0), "max_tokens is missing");
    let known_fields = "model stream max_tokens cache_control tools tool_choice system messages thinking output_config \
                 temperature top_p top_k stop_sequences metadata service_tier";
    require_known_fields(&request.json, known_fields)?;
    let mut call_count = 0;
    for message in array_or_empty(&request.json["messages"]) {
        require_known_fields(message, "role content")?;
        let blocks = array_or_empty(&message["content"]);
        require!(!blocks.is_empty() || message["content"].is_string(), "a message is empty");
        let result_count = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        require!(
            result_count == call_count,
            "{call_count} calls are followed by a message that starts with {result_count} results"
        );
        call_count = blocks.iter().filter(|block| block["type"] == "tool_use").count();
        for block in blocks.iter().flat_map(|block| array_or_empty(&block["content"]).iter().chain([block])) {
            require!(
                block["type"] != "text" || !str_or_empty(&block["text"]).trim().is_empty(),
                "a text block is blank"
            );
        }
    }
    Ok(())
}

fn validate_gemini_request(request: &Request) -> ValidationResult {
    require_known_fields(
        &request.json,
        "contents tools toolConfig safetySettings systemInstruction generationConfig",
    )?;
    for tool in array_or_empty(&request.json["tools"][0]["functionDeclarations"]) {
        require_known_fields(tool, "name description parametersJsonSchema")?;
    }
    let mut called_names = Vec::new();
    for content in array_or_empty(&request.json["contents"]) {
        require_known_fields(content, "role parts")?;
        let parts = array_or_empty(&content["parts"]);
        require!(
            ["user", "model"].contains(&str_or_empty(&content["role"])) && !parts.is_empty(),
            "a turn is malformed"
        );
        for part in parts {
            require_known_fields(
                part,
                "text thought thoughtSignature inlineData functionCall functionResponse",
            )?;
            require_known_fields(&part["inlineData"], "mimeType data")?;
            require_known_fields(&part["functionCall"], "id name args")?;
            require_known_fields(&part["functionResponse"], "id name response")?;
            let signed_text = if part.get("functionCall").is_some() { "call" } else { "text" };
            let valid = [&Api::Gemini.compute_signature(signed_text), "skip_thought_signature_validator"];
            require!(
                part["thoughtSignature"].as_str().is_none_or(|signature| valid.contains(&signature)),
                "a thought signature is invalid"
            );
        }
        let names = |kind| {
            let mut names: Vec<_> = parts.iter().filter_map(|part| part[kind]["name"].as_str()).collect();
            names.sort_unstable();
            names
        };
        require!(
            names("functionResponse") == called_names,
            "the calls {called_names:?} are not answered in one turn"
        );
        called_names = names("functionCall");
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        require!(first_call.is_none_or(|part| part["thoughtSignature"].is_string()), "a call is unsigned");
    }
    Ok(())
}
