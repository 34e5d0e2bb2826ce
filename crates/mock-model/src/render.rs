//! Renders a step as the event stream or error body of each API.

use serde_json::{Value, json};

use crate::{Api, Request, Step, array_or_empty, validation};

const OUTPUT_TOKENS: u64 = 10;

/// Returns the SSE events of `step` as the response to `request`, whose index is `request_index`.
pub fn render_events(step: &Step, request: &Request, request_index: usize) -> Vec<String> {
    let renderer = ReplyRenderer {
        step,
        input_tokens: step.input_tokens.unwrap_or(request.body.len() as u64 / 4),
        signature: request.api.compute_signature(&step.reasoning),
        // The history length makes call IDs distinct from those of an earlier mock in the same session.
        call_id_seed: (array_or_empty(&request.json[request.api.messages_field()]).len(), request_index),
    };
    let format_named_event =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", crate::str_or_empty(&event["type"]));
    let format_data_event = |event: &Value| format!("data: {event}\n\n");
    match request.api {
        Api::Chat => {
            let chunks = renderer.render_chat(
                validation::is_mistral(request),
                request.json["stream_options"]["include_usage"] == true,
            );
            chunks.iter().map(format_data_event).chain(["data: [DONE]\n\n".into()]).collect()
        }
        Api::Responses => renderer.render_responses().iter().map(format_named_event).collect(),
        Api::Messages => renderer.render_anthropic().iter().map(format_named_event).collect(),
        Api::Gemini => {
            renderer.render_gemini().iter().map(|event| format!("data: {event}\r\n\r\n")).collect()
        }
    }
}

/// Returns the non-empty halves of `text`.
pub fn split_in_half(text: &str) -> impl Iterator<Item = &str> {
    <[&str; 2]>::from(text.split_at(text.ceil_char_boundary(text.len().div_ceil(2))))
        .into_iter()
        .filter(|half| !half.is_empty())
}

pub fn render_error(api: Api, code: &str, message: &str) -> String {
    let body = match api {
        Api::Chat | Api::Responses => {
            json!({ "error": { "message": message, "type": "invalid_request_error", "code": code } })
        }
        Api::Messages => {
            json!({ "type": "error", "error": { "type": "invalid_request_error", "message": message } })
        }
        Api::Gemini => json!({ "error": { "code": 400, "message": message, "status": "INVALID_ARGUMENT" } }),
    };
    body.to_string()
}

pub fn render_overflow_error(api: Api) -> String {
    let message = match api {
        Api::Chat => "This model's maximum context length is 128000 tokens.",
        Api::Responses => "Your input exceeds the context window of this model.",
        Api::Messages => "prompt is too long: 210000 tokens > 200000 maximum",
        Api::Gemini => {
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
        }
    };
    render_error(api, "context_length_exceeded", message)
}

struct ReplyRenderer<'a> {
    step: &'a Step,
    input_tokens: u64,
    signature: String,
    call_id_seed: (usize, usize),
}

impl ReplyRenderer<'_> {
    /// Returns the ID, name and arguments of each call. IDs start with `prefix`.
    fn calls_with_ids(&self, prefix: &str) -> impl Iterator<Item = (String, &str, &str)> {
        let (history_length, request_index) = self.call_id_seed;
        self.step.calls.iter().enumerate().map(move |(index, (name, arguments))| {
            (format!("{prefix}_{history_length}_{request_index}_{index}"), name.as_str(), arguments.as_str())
        })
    }

    fn select_stop_reason(&self, [done, called, out_of_tokens]: [&'static str; 3]) -> &'static str {
        match self.step.calls.len() {
            _ if self.step.out_of_tokens => out_of_tokens,
            0 => done,
            _ => called,
        }
    }

    fn render_chat(&self, is_mistral: bool, include_usage: bool) -> Vec<Value> {
        let mut deltas = vec![json!({ "role": "assistant", "content": "" })];
        for half in split_in_half(&self.step.reasoning) {
            let detail = json!({ "type": "reasoning.text", "index": 0, "text": half });
            deltas.push(json!({ "reasoning": half, "reasoning_details": [detail] }));
        }
        if !self.step.reasoning.is_empty() {
            let detail = json!({ "type": "reasoning.text", "index": 0, "signature": self.signature });
            deltas.push(json!({ "reasoning_details": [detail] }));
        }
        deltas.extend(split_in_half(&self.step.text).map(|half| json!({ "content": half })));
        for (index, (id, name, arguments)) in self.calls_with_ids("call").enumerate() {
            let id = if is_mistral { format!("m{:06}{index:02}", self.call_id_seed.1) } else { id };
            let function = json!({ "name": name, "arguments": "" });
            deltas.push(json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] }));
            let arguments_delta =
                |half| json!({ "tool_calls": [{ "index": index, "function": { "arguments": half } }] });
            deltas.extend(split_in_half(arguments).map(arguments_delta));
        }
        let chunk =
            |delta, reason| json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] });
        let mut chunks: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
        chunks.push(chunk(json!({}), Some(self.select_stop_reason(["stop", "tool_calls", "length"]))));
        let usage = json!({ "prompt_tokens": self.input_tokens, "completion_tokens": OUTPUT_TOKENS });
        chunks.extend(include_usage.then(|| json!({ "choices": [], "usage": usage })));
        chunks
    }

    fn render_responses(&self) -> Vec<Value> {
        let Step { reasoning, text, .. } = self.step;
        let mut items = Vec::new();
        if !reasoning.is_empty() {
            let summary = json!([{ "type": "summary_text", "text": reasoning }]);
            let item = json!({ "type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": self.signature });
            items.push((item, "summary", "reasoning_summary_text", reasoning.as_str()));
        }
        if !text.is_empty() {
            let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
            let item = json!({ "type": "message", "id": "msg_1", "role": "assistant", "content": content });
            items.push((item, "content", "output_text", text));
        }
        for (id, name, arguments) in self.calls_with_ids("call") {
            let item = json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments });
            items.push((item, "arguments", "function_call_arguments", arguments));
        }
        let mut events = vec![
            json!({ "type": "response.created", "response": { "status": "in_progress", "error": null } }),
        ];
        for (index, (item, field, kind, content)) in items.iter().enumerate() {
            let mut empty = item.clone();
            empty[field] = if item[field].is_string() { json!("") } else { json!([]) };
            events
                .push(json!({ "type": "response.output_item.added", "output_index": index, "item": empty }));
            events.extend(split_in_half(content).map(|half| {
                json!({ "type": format!("response.{kind}.delta"), "output_index": index, "item_id": item["id"], "delta": half })
            }));
            events.push(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
        }
        let status = self.select_stop_reason(["completed", "completed", "incomplete"]);
        let response = json!({
            "status": status,
            "error": null,
            "incomplete_details": self.step.out_of_tokens.then(|| json!({ "reason": "max_output_tokens" })),
            "output": Value::from_iter(items.into_iter().map(|(item, ..)| item)),
            "usage": { "input_tokens": self.input_tokens, "output_tokens": OUTPUT_TOKENS },
        });
        events.push(json!({ "type": format!("response.{status}"), "response": response }));
        events
    }

    fn render_anthropic(&self) -> Vec<Value> {
        let Step { reasoning, text, .. } = self.step;
        let deltas = |kind: &str, field: &str, content| -> Vec<_> {
            split_in_half(content).map(|half| json!({ "type": kind, field: half })).collect()
        };
        let mut blocks = Vec::new();
        if !reasoning.is_empty() {
            let mut deltas = deltas("thinking_delta", "thinking", reasoning.as_str());
            deltas.push(json!({ "type": "signature_delta", "signature": self.signature }));
            blocks.push((json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas));
        }
        if !text.is_empty() {
            blocks.push((json!({ "type": "text", "text": "" }), deltas("text_delta", "text", text)));
        }
        for (id, name, arguments) in self.calls_with_ids("toolu") {
            let block = json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
            blocks.push((block, deltas("input_json_delta", "partial_json", arguments)));
        }
        let usage = json!({ "input_tokens": self.input_tokens, "output_tokens": 1 });
        let mut events = vec![
            json!({ "type": "message_start", "message": { "role": "assistant", "content": [], "usage": usage } }),
            json!({ "type": "ping" }),
        ];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
            );
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let delta = json!({ "stop_reason": self.select_stop_reason(["end_turn", "tool_use", "max_tokens"]) });
        events.push(
            json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": OUTPUT_TOKENS } }),
        );
        events.push(json!({ "type": "message_stop" }));
        events
    }

    /// Gemini sends each call in one part, without an ID. The signature is on the first call, or on a final
    /// empty part if there are no calls.
    fn render_gemini(&self) -> Vec<Value> {
        let mut parts: Vec<_> = split_in_half(&self.step.reasoning)
            .map(|half| json!({ "text": half, "thought": true }))
            .collect();
        parts.extend(split_in_half(&self.step.text).map(|half| json!({ "text": half })));
        for (index, (name, arguments)) in self.step.calls.iter().enumerate() {
            let args = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
            let mut part = json!({ "functionCall": { "name": name, "args": args } });
            if index == 0 {
                part["thoughtSignature"] = Api::Gemini.compute_signature("call").into();
            }
            parts.push(part);
        }
        let mut last = json!({ "text": "" });
        if self.step.calls.is_empty() && !self.step.reasoning.is_empty() {
            last["thoughtSignature"] = Api::Gemini.compute_signature("text").into();
        }
        let chunk =
            |part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "index": 0 }] });
        let mut last = chunk(last);
        last["candidates"][0]["finishReason"] =
            self.select_stop_reason(["STOP", "STOP", "MAX_TOKENS"]).into();
        last["usageMetadata"] =
            json!({ "promptTokenCount": self.input_tokens, "candidatesTokenCount": OUTPUT_TOKENS });
        parts.into_iter().map(chunk).chain([last]).collect()
    }
}
