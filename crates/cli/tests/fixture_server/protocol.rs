//! Transport-independent MCP message handling.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, mpsc},
};

use serde_json::{Value, json};

use crate::{get_numeric_option, get_option, has_flag, tools};

pub type Sink = Arc<dyn Fn(&dyn Display) + Send + Sync>;
pub type RpcResult = Result<Value, (i32, String)>;

#[derive(Default)]
pub struct Server {
    pub value: Mutex<Value>,
    /// Receives the client's response to the pending elicitation.
    pub pending_elicitation: Mutex<Option<mpsc::Sender<Value>>>,
    /// The sink for change notifications, once the client has subscribed.
    pub listener: Mutex<Option<Sink>>,
    pub poll_count: Mutex<u32>,
}

pub fn get_revision() -> String {
    get_option("--revision").unwrap_or("2025-11-25".into())
}

pub fn is_modern() -> bool {
    get_revision().as_str() >= "2026"
}

pub fn make_notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

impl Server {
    pub fn handle_message(&self, message: &Value, sink: &Sink) {
        let (id, params) = (&message["id"], &message["params"]);
        match message["method"].as_str() {
            None => self
                .pending_elicitation
                .lock()
                .unwrap()
                .take()
                .unwrap()
                .send(message["result"].clone())
                .unwrap(),
            Some(_) if id.is_null() => {}
            Some("subscriptions/listen") => *self.listener.lock().unwrap() = Some(sink.clone()),
            // Formatted as text, because a debug build takes seconds to serialize a value this large.
            Some(_) if params["name"] == "flood" => {
                let text = "x".repeat((params["arguments"]["mib"].as_u64().unwrap() as usize) << 20);
                sink(&format_args!(r#"{{"result":{{"text":"{text}"}},"jsonrpc":"2.0","id":{id}}}"#));
            }
            Some(_) if params["arguments"]["result"] == "NaN" => {
                sink(&format_args!(r#"{{"jsonrpc": "2.0", "id": {id}, "result": {{"mean": NaN}}}}"#));
            }
            // The `id` field comes last, as in responses from the TypeScript SDK.
            Some(method) => sink(&match self.handle_request(method, params, sink) {
                Ok(result) => json!({ "result": result, "jsonrpc": "2.0", "id": id }),
                Err((code, text)) => {
                    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": text } })
                }
            }),
        }
    }

    fn handle_request(&self, method: &str, params: &Value, sink: &Sink) -> RpcResult {
        if is_modern() && params["_meta"]["io.modelcontextprotocol/protocolVersion"].is_null() {
            return Err((-32022, "the request names no protocol version".into()));
        }
        if has_flag("--closed") {
            return Err((-32000, "closed for repairs".into()));
        }
        let has_resources = has_flag("--library");
        Ok(match method {
            "initialize" if !is_modern() => make_handshake_result("protocolVersion", json!(get_revision())),
            "server/discover" if is_modern() => {
                make_handshake_result("supportedVersions", json!([get_revision()]))
            }
            "tools/list" => make_page("tools", tools::list_tools(), params),
            "tools/call" => return tools::call_tool(self, params, sink),
            "tasks/get" | "tasks/result" | "tasks/update" | "tasks/cancel" => {
                tools::handle_task_request(self, method, params)
            }
            "resources/list" if has_resources => {
                let notes =
                    ["a", "b", "c"].map(|name| json!({ "uri": format!("note://{name}"), "name": name }));
                make_page("resources", notes.into(), params)
            }
            "resources/templates/list" if has_resources => {
                json!({ "resourceTemplates": [{ "uriTemplate": "note://{name}", "name": "note" }] })
            }
            "resources/read" if has_resources => {
                let name = params["uri"].as_str().and_then(|uri| uri.strip_prefix("note://"));
                let name = name.filter(|name| name.len() == 1).ok_or((-32602, "no such resource".into()))?;
                json!({ "contents": [{ "uri": params["uri"], "text": format!("text of note {name}") }] })
            }
            "prompts/list" if has_resources => {
                let arguments = json!([{ "name": "file", "required": true }, { "name": "focus" }]);
                json!({ "prompts": [7, { "name": "review", "description": "Review a file", "arguments": arguments }] })
            }
            "prompts/get" if has_resources => {
                let text =
                    format!("Review {} for {}", params["arguments"]["file"], params["arguments"]["focus"]);
                json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": text } }] })
            }
            _ => return Err((-32601, "Method not found".into())),
        })
    }
}

fn make_handshake_result(key: &str, versions: Value) -> Value {
    let mut capabilities = json!({ "tools": { "listChanged": true }, "tasks": {} });
    if has_flag("--library") {
        (capabilities["resources"], capabilities["prompts"]) = (json!({}), json!({}));
    }
    let server_info = json!({ "name": "fixture", "version": "1" });
    json!({ key: versions, "capabilities": capabilities, "serverInfo": server_info, "instructions": get_option("--instructions") })
}

fn make_page(key: &str, mut items: Vec<Value>, params: &Value) -> Value {
    let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let end = get_numeric_option("--page").map_or(items.len(), |size| items.len().min(start + size as usize));
    let mut page = json!({ "nextCursor": (end < items.len()).then(|| end.to_string()) });
    if is_modern() {
        page["resultType"] = "complete".into();
    }
    page[key] = items.drain(start..end).collect();
    page
}
