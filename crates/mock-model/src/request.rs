//! Requests recorded by the mock model.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    Api, array_or_empty,
    history::{self, HistoryItem},
    str_or_empty,
};

/// A request received from a client. Its accessors behave the same for every API.
#[derive(Debug, Clone)]
pub struct Request {
    pub api: Api,
    /// The request path, including the query string.
    pub path: String,
    /// Keyed by lowercase header name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub json: Value,
    /// Zero-based index of the connection that carried the request.
    pub connection_index: usize,
}

impl Request {
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().map(|(name, _)| name.into()).collect()
    }

    /// The schema that was declared for the tool `name`.
    pub fn tool_schema(&self, name: &str) -> Option<&Value> {
        self.tools().find(|(tool_name, _)| *tool_name == name).map(|(_, schema)| schema)
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = (&str, &Value)> {
        let (tools, schema_field) = match self.api {
            Api::Chat | Api::Responses => (&self.json["tools"], "parameters"),
            Api::Messages => (&self.json["tools"], "input_schema"),
            Api::Gemini => (&self.json["tools"][0]["functionDeclarations"], "parametersJsonSchema"),
        };
        let tools = array_or_empty(tools)
            .iter()
            .map(|tool| if self.api == Api::Chat { &tool["function"] } else { tool });
        tools.map(move |tool| (str_or_empty(&tool["name"]), &tool[schema_field]))
    }

    pub(crate) fn parse_history(&self) -> Vec<HistoryItem<'_>> {
        history::parse_history(self.api, &self.json)
    }

    pub fn system_prompt(&self) -> String {
        let json = &self.json;
        history::join_text(match self.api {
            Api::Chat if json["messages"][0]["role"] == "system" => &json["messages"][0]["content"],
            Api::Chat => &Value::Null,
            Api::Responses => &json["instructions"],
            Api::Messages => &json["system"],
            Api::Gemini => &json["systemInstruction"]["parts"],
        })
    }

    /// Returns the text of each tool result, in order.
    pub fn tool_results(&self) -> Vec<String> {
        let texts = self.parse_history().into_iter().filter_map(|item| match item {
            HistoryItem::Result { text, .. } => Some(text),
            _ => None,
        });
        texts.collect()
    }

    /// Returns the text of each user message, with its parts joined by newlines.
    pub fn user_texts(&self) -> Vec<String> {
        let texts = self.parse_history().into_iter().filter_map(|item| match item {
            HistoryItem::User { text, .. } => Some(text),
            _ => None,
        });
        texts.collect()
    }

    pub fn image_count(&self) -> usize {
        let counts = self.parse_history().into_iter().map(|item| match item {
            HistoryItem::User { image_count, .. } | HistoryItem::Result { image_count, .. } => image_count,
            _ => 0,
        });
        counts.sum()
    }

    /// Returns `true` if the body contains `needle`, either verbatim or JSON-escaped.
    pub fn contains(&self, needle: &str) -> bool {
        let (body, quoted) = (String::from_utf8_lossy(&self.body), Value::from(needle).to_string());
        body.contains(needle) || body.contains(&quoted[1..quoted.len() - 1])
    }
}
