//! Codec for OpenAI's Responses API, in stateless mode (`store: false`).

use serde_json::{Value, json};
use tenon_protocol::Usage;
use url::Url;

use super::codec::{ProviderCodec, RequestPrefix, format_data_url};
use crate::{
    ReasoningSignature, ReplyPart, StopReason,
    endpoint::Endpoint,
    failure::Failure,
    reply_builder::{LenientJson, ReplyBuilder},
    turn::{ContentPart, MessagePart, Turn, join_if_text_only},
};

pub struct ResponsesCodec;

impl ProviderCodec for ResponsesCodec {
    fn build_url(&self, endpoint: &Endpoint, _: &str) -> Url {
        endpoint.build_url("responses")
    }

    fn encode_prefix(&self, prefix: &RequestPrefix) -> Value {
        let tools = prefix.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                // Strict mode, the default, makes every optional argument required.
                "strict": false,
            })
        });
        json!({
            "model": prefix.model,
            "stream": true,
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": prefix.endpoint.provider.max_output_tokens,
            "prompt_cache_key": prefix.cache_key,
            "instructions": prefix.system,
            "tools": Value::from_iter(tools),
        })
    }

    fn messages_field(&self) -> &'static str {
        "input"
    }

    fn supports_images_in_results(&self) -> bool {
        true
    }

    fn encode_turn(&self, turn: &Turn) -> Vec<Value> {
        match turn {
            Turn::User(parts) => {
                vec![json!({ "type": "message", "role": "user", "content": encode_content(parts) })]
            }
            Turn::Assistant(parts) => encode_assistant_items(parts),
            Turn::Results(results) => results
                .iter()
                .map(|result| {
                    let output = join_if_text_only(&result.content)
                        .map_or_else(|| encode_content(&result.content), Value::from);
                    json!({ "type": "function_call_output", "call_id": result.id, "output": output })
                })
                .collect(),
        }
    }

    fn decode_event(&self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        let delta = event["delta"].str_or_empty();
        match event["type"].str_or_empty().strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" | "refusal.delta" => builder.append_text(delta),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => builder.append_reasoning(delta, None),
            "reasoning_summary_part.added" if event["summary_index"].u64_or_zero() > 0 => {
                builder.append_reasoning("\n\n", None)
            }
            "output_item.added" if event["item"]["type"] == "function_call" => {
                let part_index = builder
                    .open_call(event["item"]["call_id"].str_or_empty(), event["item"]["name"].str_or_empty());
                builder.part_indices.insert(event["output_index"].u64_or_zero(), part_index);
            }
            "function_call_arguments.delta" => {
                if let Some(&part_index) = builder.part_indices.get(&event["output_index"].u64_or_zero()) {
                    builder.append_to_part(part_index, delta);
                }
            }
            "output_item.done" => decode_item(&event["item"], builder),
            "completed" | "incomplete" | "failed" => {
                return self.decode_response(&event["response"], builder);
            }
            _ => {}
        }
        Ok(())
    }

    fn decode_response(&self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        if response["status"] == "failed" {
            return Err(Failure::from_body(None, &response["error"]));
        }
        if builder.parts.is_empty() {
            response["output"].array_or_empty().iter().for_each(|item| decode_item(item, builder));
        }
        let usage = &response["usage"];
        builder.usage = Usage {
            input_tokens: usage["input_tokens"].u64_or_zero(),
            output_tokens: usage["output_tokens"].u64_or_zero(),
            cache_read_tokens: usage["input_tokens_details"]["cached_tokens"].u64_or_zero(),
            cache_write_tokens: usage["input_tokens_details"]["cache_write_tokens"].u64_or_zero(),
        };
        builder.mark_complete(match response["incomplete_details"]["reason"].str_or_empty() {
            "content_filter" => StopReason::Refused,
            _ if response["status"] == "incomplete" => StopReason::Length,
            _ => StopReason::Done,
        });
        Ok(())
    }
}

fn encode_content(parts: &[ContentPart]) -> Value {
    let encode_part = |part: &ContentPart| match part {
        ContentPart::Text(text) => json!({ "type": "input_text", "text": text }),
        ContentPart::Image { media_type, data } => {
            json!({ "type": "input_image", "image_url": format_data_url(media_type, data), "detail": "auto" })
        }
    };
    parts.iter().map(encode_part).collect()
}

fn encode_assistant_items(parts: &[MessagePart]) -> Vec<Value> {
    let mut items = Vec::new();
    for part in parts {
        match part {
            MessagePart::Text(text) => {
                let content = [json!({ "type": "output_text", "text": text, "annotations": [] })];
                items.push(json!({ "type": "message", "role": "assistant", "content": content }));
            }
            MessagePart::Reasoning { signature: ReasoningSignature::ResponsesItem(item), .. } => {
                items.push(item.clone())
            }
            MessagePart::Reasoning { signature: ReasoningSignature::ResponsesPhase(phase), .. } => {
                if let Some(message) = items.iter_mut().rfind(|item| item["type"] == "message") {
                    message["phase"] = json!(phase);
                }
            }
            MessagePart::Reasoning { .. } => {}
            MessagePart::Call(call) => items.push(json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            })),
        }
    }
    // The API rejects a reasoning item that is not followed by an output item.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

/// Decodes a finished item, whose content overrides any deltas streamed for it. llama-server sends no item
/// indices and finishes all items at the end, so items are matched to parts by type and order.
fn decode_item(item: &Value, builder: &mut ReplyBuilder) {
    const NEXT_TEXT_KEY: u64 = u64::MAX;
    const NEXT_REASONING_KEY: u64 = u64::MAX - 1;
    let mut claim_next_part =
        |key, is_kind: fn(&ReplyPart) -> bool, open_part: fn(&mut ReplyBuilder) -> usize| {
            let first_index = builder.part_indices.get(&key).copied().unwrap_or_default();
            let part_index =
                (first_index..builder.parts.len()).find(|&part_index| is_kind(&builder.parts[part_index]));
            let part_index = part_index.unwrap_or_else(|| open_part(builder));
            builder.part_indices.insert(key, part_index + 1);
            part_index
        };
    match item["type"].str_or_empty() {
        "message" => {
            let part_index = claim_next_part(
                NEXT_TEXT_KEY,
                |part| matches!(part, ReplyPart::Text { .. }),
                |builder| builder.open_text(),
            );
            let content = item["content"].array_or_empty();
            builder.is_refused |= content.iter().any(|part| part["type"] == "refusal");
            let texts =
                content.iter().flat_map(|part| [part["text"].str_or_empty(), part["refusal"].str_or_empty()]);
            builder.set_final_content(part_index, &texts.collect::<String>());
            if let Some(phase) = item["phase"].as_str() {
                builder.open_reasoning(Some(ReasoningSignature::ResponsesPhase(phase.into())));
            }
        }
        "reasoning" => {
            let is_open = |part: &ReplyPart| matches!(part, ReplyPart::Reasoning { signature: None, .. });
            let part_index =
                claim_next_part(NEXT_REASONING_KEY, is_open, |builder| builder.open_reasoning(None));
            let texts = item["summary"].array_or_empty().iter().chain(item["content"].array_or_empty());
            builder.set_final_content(
                part_index,
                &texts.map(|part| part["text"].str_or_empty()).collect::<Vec<_>>().join("\n\n"),
            );
            // An item without content is only a reference to server-side state, which was not stored.
            let is_self_contained = !item["encrypted_content"].str_or_empty().is_empty()
                || !item["content"].array_or_empty().is_empty();
            if let ReplyPart::Reasoning { signature, .. } = &mut builder.parts[part_index] {
                *signature = is_self_contained.then(|| ReasoningSignature::ResponsesItem(item.clone()));
            }
        }
        "function_call" => {
            let id = item["call_id"].str_or_empty();
            let existing_index =
                builder.parts.iter().rposition(|part| matches!(part, ReplyPart::Call(call) if call.id == id));
            let part_index =
                existing_index.unwrap_or_else(|| builder.open_call(id, item["name"].str_or_empty()));
            builder.set_final_content(part_index, &item["arguments"].to_json_text());
        }
        _ => {}
    }
}
