//! Codec for Anthropic's Messages API.

use serde_json::{Value, json};
use url::Url;

use super::codec::{ProviderCodec, RequestPrefix};
use crate::{
    ReasoningSignature, ReplyPart, StopReason,
    endpoint::Endpoint,
    failure::Failure,
    limits,
    reply_builder::{LenientJson, ReplyBuilder},
    turn::{CallResult, ContentPart, MessagePart, Turn},
};

pub struct AnthropicCodec;

impl ProviderCodec for AnthropicCodec {
    fn build_url(&self, endpoint: &Endpoint, _: &str) -> Url {
        endpoint.build_url("messages")
    }

    fn encode_prefix(&self, prefix: &RequestPrefix) -> Value {
        let provider = &prefix.endpoint.provider;
        // The API rejects a cache breakpoint with a short TTL before one with a long TTL, so both
        // breakpoints use the configured value.
        let cache_control =
            provider.options.get("cache_control").cloned().unwrap_or_else(|| json!({ "type": "ephemeral" }));
        let tools = prefix.tools.iter().map(|tool| {
            json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters })
        });
        json!({
            "model": prefix.model,
            "stream": true,
            "max_tokens": limits::get_max_output_tokens(provider, prefix.model),
            // At the top level this marks the last block of each request, so no message is rewritten.
            "cache_control": cache_control,
            "tools": Value::from_iter(tools),
            // This breakpoint lets a new conversation reuse the cached tools and system prompt.
            "system": prefix.system.map(|text| json!([{ "type": "text", "text": text, "cache_control": cache_control }])),
        })
    }

    fn messages_field(&self) -> &'static str {
        "messages"
    }

    fn supports_images_in_results(&self) -> bool {
        true
    }

    fn encode_turn(&self, turn: &Turn) -> Vec<Value> {
        let (role, content): (_, Value) = match turn {
            Turn::User(parts) => ("user", parts.iter().map(encode_content_part).collect()),
            Turn::Assistant(parts) => ("assistant", parts.iter().filter_map(encode_message_part).collect()),
            Turn::Results(results) => ("user", results.iter().map(encode_tool_result).collect()),
        };
        vec![json!({ "role": role, "content": content })]
    }

    fn decode_event(&self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        let (index, delta) = (event["index"].u64_or_zero(), &event["delta"]);
        match event["type"].str_or_empty() {
            "message_start" => decode_usage(&event["message"]["usage"], builder),
            "content_block_start" => {
                if let Some(part_index) = decode_block(&event["content_block"], builder) {
                    builder.part_indices.insert(index, part_index);
                }
            }
            "content_block_delta" => {
                let Some(&part_index) = builder.part_indices.get(&index) else { return Ok(()) };
                for field in ["text", "thinking", "partial_json"] {
                    builder.append_to_part(part_index, delta[field].str_or_empty());
                }
                if let ReplyPart::Reasoning { signature: stored_signature, .. } =
                    &mut builder.parts[part_index]
                    && let Some(signature_delta) = delta["signature"].as_str()
                {
                    match stored_signature {
                        Some(ReasoningSignature::AnthropicSignature(signature)) => {
                            signature.push_str(signature_delta)
                        }
                        _ => {
                            *stored_signature =
                                Some(ReasoningSignature::AnthropicSignature(signature_delta.into()))
                        }
                    }
                }
            }
            "message_delta" => {
                decode_usage(&event["usage"], builder);
                builder.stop = decode_stop_reason(delta).or(builder.stop);
            }
            "message_stop" => builder.mark_complete(StopReason::Done),
            _ => {}
        }
        Ok(())
    }

    fn decode_response(&self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        for block in response["content"].array_or_empty() {
            decode_block(block, builder);
        }
        decode_usage(&response["usage"], builder);
        builder.stop = decode_stop_reason(response);
        Ok(())
    }
}

fn encode_content_part(part: &ContentPart) -> Value {
    match part {
        ContentPart::Text(text) => json!({ "type": "text", "text": text }),
        ContentPart::Image { media_type, data } => {
            json!({ "type": "image", "source": { "type": "base64", "media_type": media_type, "data": data } })
        }
    }
}

fn encode_message_part(part: &MessagePart) -> Option<Value> {
    Some(match part {
        MessagePart::Text(text) => encode_content_part(&ContentPart::Text(text)),
        MessagePart::Reasoning { text, signature: ReasoningSignature::AnthropicSignature(signature) } => {
            json!({ "type": "thinking", "thinking": text, "signature": signature })
        }
        MessagePart::Reasoning { signature: ReasoningSignature::AnthropicRedacted(data), .. } => {
            json!({ "type": "redacted_thinking", "data": data })
        }
        MessagePart::Reasoning { .. } => return None,
        MessagePart::Call(call) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input })
        }
    })
}

fn encode_tool_result(result: &CallResult) -> Value {
    let content = Value::from_iter(result.content.iter().map(encode_content_part));
    json!({ "type": "tool_result", "tool_use_id": result.id, "is_error": result.is_error, "content": content })
}

/// Appends `block` to `builder` and returns its part index, or `None` for an unsupported block type.
fn decode_block(block: &Value, builder: &mut ReplyBuilder) -> Option<usize> {
    let (part_index, content) = match block["type"].str_or_empty() {
        "text" => (builder.open_text(), block["text"].str_or_empty().into()),
        "thinking" => {
            // A truncated thinking block has no signature, and the API would reject it if it were sent back.
            let signature = block["signature"].as_str().filter(|signature| !signature.is_empty());
            let reasoning_signature =
                signature.map(|signature| ReasoningSignature::AnthropicSignature(signature.into()));
            (builder.open_reasoning(reasoning_signature), block["thinking"].str_or_empty().into())
        }
        "redacted_thinking" => (
            builder.open_reasoning(Some(ReasoningSignature::AnthropicRedacted(
                block["data"].str_or_empty().into(),
            ))),
            String::new(),
        ),
        "tool_use" => {
            // A stream starts with an empty object, which its deltas replace.
            let input = Some(block["input"].to_json_text()).filter(|input| input != "{}");
            (
                builder.open_call(block["id"].str_or_empty(), block["name"].str_or_empty()),
                input.unwrap_or_default(),
            )
        }
        _ => return None,
    };
    builder.append_to_part(part_index, &content);
    Some(part_index)
}

fn decode_stop_reason(message: &Value) -> Option<StopReason> {
    Some(match message["stop_reason"].as_str()? {
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "refusal" => StopReason::Refused,
        _ => StopReason::Done,
    })
}

/// Updates the usage from `counts`, which are cumulative totals. An event may contain only some of them.
fn decode_usage(counts: &Value, builder: &mut ReplyBuilder) {
    let usage = &mut builder.usage;
    let mut uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens;
    let totals = [
        ("input_tokens", &mut uncached),
        ("output_tokens", &mut usage.output_tokens),
        ("cache_read_input_tokens", &mut usage.cache_read_tokens),
        ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
    ];
    for (field, total) in totals.into_iter().filter(|(field, _)| counts[field].u64_or_zero() > 0) {
        *total = counts[field].u64_or_zero();
    }
    usage.input_tokens = uncached + usage.cache_read_tokens + usage.cache_write_tokens;
}
