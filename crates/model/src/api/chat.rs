//! Codec for OpenAI's Chat Completions API, and for the variants of it that most other servers implement.

use serde::de::IgnoredAny;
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

pub struct ChatCodec;

impl ProviderCodec for ChatCodec {
    fn build_url(&self, endpoint: &Endpoint, _: &str) -> Url {
        endpoint.build_url("chat/completions")
    }

    fn encode_prefix(&self, prefix: &RequestPrefix) -> Value {
        let is_in_domain = |domain| prefix.endpoint.is_in_domain(domain);
        let is_openai = is_in_domain("openai.com") || is_in_domain("azure.com");
        let is_openrouter = is_in_domain("openrouter.ai") || prefix.endpoint.provider.name == "openrouter";
        let limit_field = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        let tools = prefix.tools.iter().map(|tool| json!({ "type": "function", "function": tool }));
        json!({
            "model": prefix.model,
            "stream": true,
            // Mistral rejects this field, and reports usage without it.
            "stream_options": (!is_in_domain("mistral.ai")).then(|| json!({ "include_usage": true })),
            limit_field: prefix.endpoint.provider.max_output_tokens,
            "prompt_cache_key": (is_openai || is_openrouter).then_some(prefix.cache_key),
            "cache_control": (is_openrouter && prefix.model.contains("anthropic/")).then(|| json!({ "type": "ephemeral" })),
            "tools": Value::from_iter(tools),
            "messages": Value::from_iter(prefix.system.map(|text| json!({ "role": "system", "content": text }))),
        })
    }

    fn messages_field(&self) -> &'static str {
        "messages"
    }

    fn supports_images_in_results(&self) -> bool {
        false
    }

    fn encode_turn(&self, turn: &Turn) -> Vec<Value> {
        match turn {
            Turn::User(parts) => {
                let content = join_if_text_only(parts)
                    .map_or_else(|| parts.iter().map(encode_content_part).collect(), Value::from);
                vec![json!({ "role": "user", "content": content })]
            }
            Turn::Assistant(parts) => vec![encode_assistant_message(parts)],
            Turn::Results(results) => results
                .iter()
                .map(|result| json!({ "role": "tool", "tool_call_id": result.id, "content": result.text() }))
                .collect(),
        }
    }

    fn decode_event(&self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        let choice = &event["choices"][0];
        if let Some(error) = choice.get("error").filter(|error| !error.is_null()) {
            return Err(Failure::from_body(None, error));
        }
        decode_delta(choice.get("delta").unwrap_or(&choice["message"]), builder);
        match choice["finish_reason"].str_or_empty() {
            "" => {}
            "error" | "insufficient_system_resource" => {
                return Err(Failure::new_transient("the server aborted the response"));
            }
            "length" | "model_length" => builder.stop = Some(StopReason::Length),
            "content_filter" => builder.stop = Some(StopReason::Refused),
            _ => _ = builder.stop.get_or_insert(StopReason::Done),
        }
        if let usage @ Value::Object(_) = &event["usage"] {
            let details = &usage["prompt_tokens_details"];
            let input_tokens = usage["prompt_tokens"].u64_or_zero();
            // Some servers include reasoning tokens only in `total_tokens`.
            let non_input_tokens = usage["total_tokens"].u64_or_zero().saturating_sub(input_tokens);
            builder.usage = Usage {
                input_tokens,
                output_tokens: usage["completion_tokens"].u64_or_zero().max(non_input_tokens),
                cache_read_tokens: details["cached_tokens"]
                    .u64_or_zero()
                    .max(usage["prompt_cache_hit_tokens"].u64_or_zero()),
                cache_write_tokens: details["cache_write_tokens"].u64_or_zero(),
            };
        }
        Ok(())
    }

    fn decode_response(&self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure> {
        self.decode_event(response, builder)
    }
}

fn encode_content_part(part: &ContentPart) -> Value {
    match part {
        ContentPart::Text(text) => json!({ "type": "text", "text": text }),
        ContentPart::Image { media_type, data } => {
            json!({ "type": "image_url", "image_url": { "url": format_data_url(media_type, data) } })
        }
    }
}

fn encode_assistant_message(parts: &[MessagePart]) -> Value {
    let mut message = json!({ "role": "assistant", "content": null });
    let append = |field: &mut Value, suffix: &str| *field = [field.str_or_empty(), suffix].concat().into();
    let mut calls = Vec::new();
    for part in parts {
        match part {
            MessagePart::Text(text) => append(&mut message["content"], text),
            MessagePart::Reasoning { text, signature: ReasoningSignature::ChatField(field) } => {
                append(&mut message[field], text)
            }
            MessagePart::Reasoning { signature: ReasoningSignature::ChatDetails(details), .. } => {
                message["reasoning_details"] = details.clone().into();
            }
            MessagePart::Reasoning { .. } => {}
            MessagePart::Call(call) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                calls.push(json!({ "id": call.id, "type": "function", "function": function }));
            }
        }
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn decode_delta(delta: &Value, builder: &mut ReplyBuilder) {
    // Servers that send both fields send the same text in each.
    if let Some(field) =
        ["reasoning_content", "reasoning"].into_iter().find(|field| !delta[field].str_or_empty().is_empty())
    {
        let duplicates_details = !delta["reasoning_details"].array_or_empty().is_empty();
        builder.append_reasoning(
            delta[field].str_or_empty(),
            (!duplicates_details).then(|| ReasoningSignature::ChatField(field.into())),
        );
    }
    decode_reasoning_details(delta["reasoning_details"].array_or_empty(), builder);
    builder.append_text(delta["content"].str_or_empty());
    // Mistral's reasoning models send `content` as an array.
    for chunk in delta["content"].array_or_empty() {
        chunk["thinking"]
            .array_or_empty()
            .iter()
            .for_each(|thought| builder.append_reasoning(thought["text"].str_or_empty(), None));
        builder.append_text(chunk["text"].str_or_empty());
    }
    builder.is_refused |= !delta["refusal"].str_or_empty().is_empty();
    builder.append_text(delta["refusal"].str_or_empty());
    delta["tool_calls"].array_or_empty().iter().for_each(|call| decode_call_delta(call, builder));
}

/// Merges the fragments of OpenRouter's `reasoning_details`, because a signature covers the complete text.
fn decode_reasoning_details(fragments: &[Value], builder: &mut ReplyBuilder) {
    const DETAILS_KEY: u64 = u64::MAX;
    for fragment in fragments.iter().filter(|fragment| fragment.is_object()) {
        if !builder.part_indices.contains_key(&DETAILS_KEY) {
            let part_index = builder.open_reasoning(Some(ReasoningSignature::ChatDetails(Vec::new())));
            builder.part_indices.insert(DETAILS_KEY, part_index);
        }
        let ReplyPart::Reasoning { signature: Some(ReasoningSignature::ChatDetails(details)), .. } =
            &mut builder.parts[builder.part_indices[&DETAILS_KEY]]
        else {
            return;
        };
        let continued = details.last_mut().filter(|last| {
            let is_same_item = ["type", "index"].iter().all(|field| last[field] == fragment[field]);
            is_same_item
                && last["type"] != "reasoning.encrypted"
                && last["signature"].str_or_empty().is_empty()
        });
        let Some(last) = continued else {
            details.push(fragment.clone());
            continue;
        };
        for (field, value) in fragment.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            match &mut last[field] {
                Value::String(text) if field == "text" || field == "summary" => {
                    text.push_str(value.str_or_empty())
                }
                other => *other = value.clone(),
            }
        }
    }
}

fn decode_call_delta(delta: &Value, builder: &mut ReplyBuilder) {
    let (id, name) = (delta["id"].str_or_empty(), delta["function"]["name"].str_or_empty());
    let arguments = delta["function"]["arguments"].to_json_text();
    let index = delta["index"].u64_or_zero();
    // Some servers use index 0 for every call, or omit the index. In that case a delta with a name starts a
    // new call if it has a new ID, or if the previous call's arguments are complete.
    let continued_index = builder.part_indices.get(&index).copied().filter(|&part_index| {
        let ReplyPart::Call(last) = &builder.parts[part_index] else { return false };
        let is_complete = || {
            arguments.trim_start().chars().next().is_none_or(|first| first == '{')
                && last.arguments.trim_end().ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&last.arguments).is_ok()
        };
        name.is_empty()
            || last.name.is_empty()
            || ((id.is_empty() || id == last.id)
                && (arguments.is_empty() && !id.is_empty() || !is_complete()))
    });
    let part_index = continued_index.unwrap_or_else(|| builder.open_call(id, name));
    builder.part_indices.insert(index, part_index);
    if let ReplyPart::Call(call) = &mut builder.parts[part_index] {
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
    }
    builder.append_to_part(part_index, &arguments);
}
