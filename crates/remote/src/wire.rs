//! The messages that the server sends to the page. `page/types.js` declares the same types.

use serde::Serialize;
use serde_json::{Value, json};
use tenon_protocol::{Content, Event, OutputBlock, RequestResult, Response, ToolOutput, truncate_chars};
use tenon_tools::summarize_call;

use crate::markdown::{StreamUpdate, parse_markdown};

/// The maximum number of characters of a tool result sent to a device.
const MAX_RESULT_CHARS: usize = 8000;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum PairingMessage {
    /// The terminal is asking for confirmation, and shows the same `verification_code`.
    Waiting {
        verification_code: String,
    },
    Paired {
        device_key: String,
        token: String,
    },
    Refused {
        reason: String,
    },
}

/// After a disconnection, the page resumes the feed with the last `sequence` that it received.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FeedMessage {
    Hello {
        project_name: String,
    },
    Event {
        sequence: u64,
        event: Value,
    },
    /// Replaces the [`Event::TextDelta`] events up to `sequence`.
    PartialReply {
        sequence: u64,
        update: StreamUpdate,
    },
    /// `idempotency_key` is `None` if the request is too old for the server to have kept its key.
    Response {
        sequence: u64,
        idempotency_key: Option<String>,
        result: Value,
    },
    Heartbeat,
    End {
        reason: EndReason,
    },
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    Revoked,
    /// The server or the session has stopped.
    Stopped,
}

/// Converts `event` to the form that the page displays: Markdown is parsed, arguments are strings, and tool
/// results are truncated.
pub fn encode_event(event: &Event) -> Value {
    match event {
        Event::Reply { text, .. } => json!({ "type": "reply", "nodes": parse_markdown(text) }),
        Event::Info { markdown } => json!({ "type": "info", "nodes": parse_markdown(markdown) }),
        Event::CallStarted { tool, input, .. } => {
            let mut encoded = json!(event);
            encoded["summary"] = summarize_call(tool, input).into();
            encoded["input"] = stringify_arguments(input);
            encoded
        }
        Event::CallFinished { id, output } => {
            let full_text = Content::join_text(&output.user_content());
            let text = truncate_chars(&full_text, MAX_RESULT_CHARS);
            let output = ToolOutput {
                user_text: None,
                is_error: output.is_error,
                detail: output.detail.clone(),
                ..ToolOutput::from_text(text)
            };
            json!(Event::CallFinished { id: id.clone(), output })
        }
        Event::ApprovalRequested { approval, .. } => {
            let mut encoded = json!(event);
            encoded["approval"]["input"] = stringify_arguments(&approval.input);
            encoded
        }
        _ => json!(event),
    }
}

pub fn encode_result(result: &RequestResult) -> Value {
    match result {
        Ok(Response::Output { blocks }) => {
            json!({ "type": "output", "blocks": Vec::from_iter(blocks.iter().map(encode_block)) })
        }
        // Events have already delivered the turn's reply and its outcome.
        Ok(Response::Turn(_)) => json!(Response::Done),
        Ok(response) => json!(response),
        Err(error) => json!({ "type": "error", "code": error.code, "message": error.message }),
    }
}

fn encode_block(block: &OutputBlock) -> Value {
    match block {
        OutputBlock::Markdown { markdown } => {
            json!({ "type": "markdown", "nodes": parse_markdown(markdown) })
        }
        _ => json!(block),
    }
}

/// Converts `input` to `[name, text]` pairs of strings, because JavaScript would round large JSON numbers.
fn stringify_arguments(input: &Value) -> Value {
    let stringify_value = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
    match input {
        Value::Null => json!([]),
        Value::Object(arguments) => {
            arguments.iter().map(|(name, value)| json!([name, stringify_value(value)])).collect()
        }
        other => json!([["input", stringify_value(other)]]),
    }
}
