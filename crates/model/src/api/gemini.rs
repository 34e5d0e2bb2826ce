//! Codec for Google's Gemini `generateContent` API.

use serde_json::{Value, json};
use tenon_protocol::Usage;
use url::Url;

use super::codec::{ProviderCodec, RequestPrefix};
use crate::{
    ReasoningSignature, StopReason,
    endpoint::Endpoint,
    failure::Failure,
    reply_builder::{LenientJson, ReplyBuilder},
    turn::{CallResult, ContentPart, MessagePart, Turn},
};

/// Gemini requires a signature on the first call of a reply. Google documents this placeholder for calls
/// made by another model.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct GeminiCodec;

impl ProviderCodec for GeminiCodec {
    fn build_url(&self, endpoint: &Endpoint, model: &str) -> Url {
        let mut url = endpoint
            .build_url(&format!("models/{}:streamGenerateContent", model.trim_start_matches("models/")));
        url.query_pairs_mut().append_pair("alt", "sse");
        url
    }

    fn encode_prefix(&self, prefix: &RequestPrefix) -> Value {
        // The `parameters` field supports only a small subset of JSON Schema.
        let tools = prefix.tools.iter().map(|tool| {
            json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters })
        });
        let limit = prefix.endpoint.provider.max_output_tokens;
        json!({
            "generationConfig": limit.map(|tokens| json!({ "maxOutputTokens": tokens })),
            "systemInstruction": prefix.system.map(|text| json!({ "parts": [{ "text": text }] })),
            "tools": (!prefix.tools.is_empty()).then(|| json!([{ "functionDeclarations": Value::from_iter(tools) }])),
        })
    }

    fn messages_field(&self) -> &'static str {
        "contents"
    }

    /// Only newer Gemini models accept images in a function response.
    fn supports_images_in_results(&self) -> bool {
        false
    }

    fn encode_turn(&self, turn: &Turn) -> Vec<Value> {
        let (role, parts) = match turn {
            Turn::User(parts) => ("user", parts.iter().map(encode_content_part).collect()),
            Turn::Assistant(message_parts) => ("model", encode_model_parts(message_parts)),
            Turn::Results(results) => ("user", results.iter().map(encode_tool_result).collect()),
        };
        vec![json!({ "role": role, "parts": parts })]
    }

    fn decode_event(&self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        let candidate = &event["candidates"][0];
        candidate["content"]["parts"].array_or_empty().iter().for_each(|part| decode_part(part, builder));
        if let usage @ Value::Object(_) = &event["usageMetadata"] {
            builder.usage = Usage {
                input_tokens: usage["promptTokenCount"].u64_or_zero(),
                output_tokens: usage["candidatesTokenCount"].u64_or_zero()
                    + usage["thoughtsTokenCount"].u64_or_zero(),
                cache_read_tokens: usage["cachedContentTokenCount"].u64_or_zero(),
                cache_write_tokens: 0,
            };
        }
        builder.stop = match candidate["finishReason"].str_or_empty() {
            "" if event["promptFeedback"]["blockReason"].is_string() => Some(StopReason::Refused),
            "" | "FINISH_REASON_UNSPECIFIED" => builder.stop,
            "STOP" => Some(StopReason::Done),
            "MAX_TOKENS" => Some(StopReason::Length),
            // The model generated invalid output, which the API does not return.
            reason
                if reason.starts_with("MALFORMED") || reason.contains("TOOL_CALL") || reason == "OTHER" =>
            {
                return Err(Failure::new_transient(format!("the response ended with {reason}")));
            }
            _ => Some(StopReason::Refused),
        };
        Ok(())
    }

    fn decode_response(&self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        let chunks = response.as_array().map_or(std::slice::from_ref(response), Vec::as_slice);
        chunks.iter().try_for_each(|chunk| self.decode_event(chunk, builder))
    }
}

fn encode_content_part(part: &ContentPart) -> Value {
    match part {
        ContentPart::Text(text) => json!({ "text": text }),
        ContentPart::Image { media_type, data } => {
            json!({ "inlineData": { "mimeType": media_type, "data": data } })
        }
    }
}

fn encode_tool_result(result: &CallResult) -> Value {
    let key = if result.is_error { "error" } else { "output" };
    json!({ "functionResponse": { "id": result.id, "name": result.name, "response": { key: result.text() } } })
}

fn encode_model_parts(message_parts: &[MessagePart]) -> Vec<Value> {
    let mut parts = Vec::new();
    let mut signature: Option<&str> = None;
    let mut is_first_call = true;
    for message_part in message_parts {
        let mut part = match message_part {
            MessagePart::Text(text) => json!({ "text": text }),
            MessagePart::Call(call) => {
                if std::mem::take(&mut is_first_call) {
                    signature.get_or_insert(PLACEHOLDER_SIGNATURE);
                }
                json!({ "functionCall": { "id": call.id, "name": call.name, "args": call.input } })
            }
            MessagePart::Reasoning { signature: ReasoningSignature::GeminiSignature(next), .. } => {
                parts.extend(signature.replace(next).map(encode_signature_only_part));
                continue;
            }
            MessagePart::Reasoning { .. } => continue,
        };
        if let Some(signature) = signature.take() {
            part["thoughtSignature"] = signature.into();
        }
        parts.push(part);
    }
    parts.extend(signature.map(encode_signature_only_part));
    parts
}

/// Returns an empty part that carries `signature`, which is how Gemini ends a text-only stream.
fn encode_signature_only_part(signature: &str) -> Value {
    json!({ "text": "", "thoughtSignature": signature })
}

fn decode_part(part: &Value, builder: &mut ReplyBuilder) {
    if part["thought"] == true {
        builder.append_reasoning(part["text"].str_or_empty(), None);
    }
    if let Some(signature) = part["thoughtSignature"].as_str() {
        builder.open_reasoning(Some(ReasoningSignature::GeminiSignature(signature.into())));
    }
    if let Some(call) = part.get("functionCall") {
        let part_index = builder.open_call(call["id"].str_or_empty(), call["name"].str_or_empty());
        builder.append_to_part(part_index, &call["args"].to_json_text());
    } else if part["thought"] != true {
        builder.append_text(part["text"].str_or_empty());
    }
}
