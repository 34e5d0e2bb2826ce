//! Parses the conversation in a request of any API into one common representation.

use serde_json::Value;

use crate::{Api, array_or_empty, str_or_empty};

pub enum HistoryItem<'a> {
    User {
        text: String,
        image_count: usize,
    },
    Assistant {
        text: String,
    },
    Reasoning {
        text: String,
        signature: &'a str,
    },
    /// A tool call. `input` is `null` if the arguments are not valid JSON.
    Call {
        id: &'a str,
        name: &'a str,
        input: Value,
    },
    Result {
        id: &'a str,
        text: String,
        image_count: usize,
    },
}

/// Returns the text of `content`, which is a string or an array of parts. Parts are joined with newlines.
pub fn join_text(content: &Value) -> String {
    let texts = array_or_empty(content).iter().filter_map(|part| part["text"].as_str());
    content.as_str().into_iter().chain(texts).collect::<Vec<_>>().join("\n")
}

fn count_images(content: &Value) -> usize {
    let is_image =
        |part: &&Value| ["image_url", "source", "inlineData"].iter().any(|key| part.get(key).is_some());
    array_or_empty(content).iter().filter(is_image).count()
}

fn parse_user_item<'a>(content: &Value) -> HistoryItem<'a> {
    HistoryItem::User { text: join_text(content), image_count: count_images(content) }
}

fn parse_result_item<'a>(id: &'a Value, content: &Value) -> HistoryItem<'a> {
    HistoryItem::Result { id: str_or_empty(id), text: join_text(content), image_count: count_images(content) }
}

fn parse_call_item<'a>(id: &'a Value, function: &'a Value) -> HistoryItem<'a> {
    let input = serde_json::from_str(str_or_empty(&function["arguments"])).unwrap_or_default();
    HistoryItem::Call { id: str_or_empty(id), name: str_or_empty(&function["name"]), input }
}

/// Parses the messages in the request body `json`.
pub fn parse_history(api: Api, json: &Value) -> Vec<HistoryItem<'_>> {
    let parse_message = match api {
        Api::Chat => parse_chat_message,
        Api::Responses => parse_responses_item,
        Api::Messages => parse_anthropic_message,
        Api::Gemini => parse_gemini_content,
    };
    array_or_empty(&json[api.messages_field()]).iter().flat_map(parse_message).collect()
}

fn parse_chat_message(message: &Value) -> Vec<HistoryItem<'_>> {
    let content = &message["content"];
    match str_or_empty(&message["role"]) {
        "user" => vec![parse_user_item(content)],
        "tool" => vec![parse_result_item(&message["tool_call_id"], content)],
        "assistant" => {
            let reasoning =
                array_or_empty(&message["reasoning_details"]).iter().map(|detail| HistoryItem::Reasoning {
                    text: join_text(&detail["text"]),
                    signature: str_or_empty(&detail["signature"]),
                });
            let calls = array_or_empty(&message["tool_calls"]);
            let assistant_text = (calls.is_empty() || !content.is_null())
                .then(|| HistoryItem::Assistant { text: join_text(content) });
            reasoning
                .chain(assistant_text)
                .chain(
                    calls.iter().map(|tool_call| parse_call_item(&tool_call["id"], &tool_call["function"])),
                )
                .collect()
        }
        _ => Vec::new(),
    }
}

fn parse_responses_item(item: &Value) -> Vec<HistoryItem<'_>> {
    vec![match str_or_empty(&item["type"]) {
        "function_call" => parse_call_item(&item["call_id"], item),
        "function_call_output" => parse_result_item(&item["call_id"], &item["output"]),
        "reasoning" => HistoryItem::Reasoning {
            text: join_text(&item["summary"]),
            signature: str_or_empty(&item["encrypted_content"]),
        },
        _ if item["role"] == "assistant" => HistoryItem::Assistant { text: join_text(&item["content"]) },
        _ => parse_user_item(&item["content"]),
    }]
}

fn parse_anthropic_message(message: &Value) -> Vec<HistoryItem<'_>> {
    let content = &message["content"];
    let blocks = array_or_empty(content).iter().filter_map(|block| match str_or_empty(&block["type"]) {
        "thinking" => Some(HistoryItem::Reasoning {
            text: join_text(&block["thinking"]),
            signature: str_or_empty(&block["signature"]),
        }),
        "tool_use" => Some(HistoryItem::Call {
            id: str_or_empty(&block["id"]),
            name: str_or_empty(&block["name"]),
            input: block["input"].clone(),
        }),
        "tool_result" => Some(parse_result_item(&block["tool_use_id"], &block["content"])),
        "text" if message["role"] == "assistant" => {
            Some(HistoryItem::Assistant { text: join_text(&block["text"]) })
        }
        _ => None,
    });
    append_user_item(blocks.collect(), message, content)
}

fn parse_gemini_content(content: &Value) -> Vec<HistoryItem<'_>> {
    let parts = array_or_empty(&content["parts"]).iter().filter_map(|part| {
        if let Some(call) = part.get("functionCall") {
            Some(HistoryItem::Call {
                id: str_or_empty(&call["id"]),
                name: str_or_empty(&call["name"]),
                input: call["args"].clone(),
            })
        } else if let Some(function_response) = part.get("functionResponse") {
            let response = &function_response["response"];
            Some(parse_result_item(
                &function_response["id"],
                response.get("output").unwrap_or(&response["error"]),
            ))
        } else {
            let is_signature_only = part["text"] == "" && part["thoughtSignature"].is_string();
            (content["role"] == "model" && !is_signature_only)
                .then(|| HistoryItem::Assistant { text: join_text(&part["text"]) })
        }
    });
    append_user_item(parts.collect(), content, &content["parts"])
}

/// Appends a `User` item to `items` if `message` has user content in addition to any tool results.
fn append_user_item<'a>(
    mut items: Vec<HistoryItem<'a>>,
    message: &Value,
    content: &Value,
) -> Vec<HistoryItem<'a>> {
    if message["role"] == "user" && (items.is_empty() || array_or_empty(content).len() > items.len()) {
        items.push(parse_user_item(content));
    }
    items
}
