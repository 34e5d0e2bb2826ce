//! The fixture's tools. Those of `--quirks` can always be called, but are listed only with that flag.

use std::{env, fs, process, sync::mpsc, thread, time::Duration};

use serde_json::{Map, Value, json};

use crate::{
    append_to_file, get_numeric_option, get_option, has_flag,
    protocol::{RpcResult, Server, Sink, is_modern, make_notification},
};

/// Name, description, whether it is read-only, and parameters with their types.
type ToolDefinition = (&'static str, &'static str, bool, &'static [(&'static str, &'static str)]);

const BASIC_TOOLS: &[ToolDefinition] = &[
    ("echo", "Returns the text that it is given.", true, &[("text", "string")]),
    ("add", "Adds two numbers.", true, &[("a", "number"), ("b", "number")]),
    ("set", "Remembers a value.", false, &[("value", "any")]),
    ("get", "Returns the remembered value.", true, &[]),
    ("append", "Appends text to a file.", false, &[("path", "string"), ("text", "string")]),
    ("sleep", "Waits for some milliseconds.", true, &[("ms", "integer")]),
    ("fail", "Always reports an error.", false, &[]),
    ("big", "Returns that many bytes of text.", true, &[("bytes", "integer")]),
    ("digest", "Returns the length and checksum of a text.", true, &[("text", "string")]),
    ("result", "Returns its argument as the whole result.", true, &[("result", "any")]),
    ("env", "Returns an environment variable.", true, &[("name", "string")]),
    ("crash", "Ends the server.", false, &[]),
];

const PROTOCOL_TOOLS: &[ToolDefinition] = &[
    ("steps", "Reports progress at each step.", true, &[("count", "integer"), ("ms", "integer")]),
    ("ask", "Puts a question to the user and returns the answer.", true, &[]),
    ("task", "Runs as a task.", true, &[]),
    ("announce", "Announces that the tools have changed.", true, &[]),
    ("log", "Writes to stderr and to the log.", true, &[("text", "string")]),
    ("flood", "Sends a message of that many MiB.", true, &[("mib", "integer")]),
    ("reject", "Answers with a protocol error.", true, &[("text", "string")]),
];

pub fn list_tools() -> Vec<Value> {
    let protocol_tools = if has_flag("--quirks") { PROTOCOL_TOOLS } else { &[] };
    let mut tools: Vec<Value> = BASIC_TOOLS.iter().chain(protocol_tools).map(definition_to_json).collect();
    tools.extend((0..get_numeric_option("--generate").unwrap_or(0) as usize).map(generate_tool));
    if let Some(path) = get_option("--tools") {
        tools.extend(serde_json::from_slice::<Vec<Value>>(&fs::read(path).unwrap()).unwrap());
    }
    tools
}

fn definition_to_json(&(name, description, read_only, parameters): &ToolDefinition) -> Value {
    let schema = |kind| if kind == "any" { json!({}) } else { json!({ "type": kind }) };
    let properties: Map<_, _> = parameters.iter().map(|&(name, kind)| (name.into(), schema(kind))).collect();
    let required: Vec<_> = properties.keys().collect();
    let mut tool = json!({
        "name": name,
        "description": description,
        "inputSchema": { "type": "object", "properties": properties, "required": required },
        "annotations": { "readOnlyHint": read_only },
    });
    match name {
        "add" => {
            let properties = json!({ "sum": { "type": "number" } });
            tool["outputSchema"] = json!({ "type": "object", "properties": properties, "required": ["sum"] });
        }
        "task" => tool["execution"] = json!({ "taskSupport": "required" }),
        _ => {}
    }
    tool
}

fn generate_tool(index: usize) -> Value {
    let verb = ["Find", "Fetch", "Create", "Update", "Close"][index % 5];
    let noun = ["ticket", "invoice", "branch", "customer", "alert", "page", "order"][index % 7];
    let description = format!(
        "{verb} one {noun} in the connected account. The answer holds the {noun} with its owner, its state and \
         the time of its last change. Large accounts answer in pages, so give a narrow query where you can."
    );
    let properties = json!({
        "query": { "type": "string", "description": format!("Words or an id that pick the {noun}.") },
        "account": { "type": "string", "description": "The account to work in." },
        "limit": { "type": "integer", "description": "How many to consider at most." },
        "state": { "type": "string", "enum": ["open", "closed"], "description": "Only those in this state." },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["query"] });
    json!({ "name": format!("tool_{index}"), "description": description, "inputSchema": schema })
}

/// Returns `true` if handling `message` blocks, so that it needs its own thread.
pub fn is_blocking(message: &Value) -> bool {
    matches!(message["params"]["name"].as_str(), Some("sleep" | "steps" | "ask"))
}

fn text_result(text: impl Into<String>) -> Value {
    let mut result = json!({ "content": [{ "type": "text" }] });
    result["content"][0]["text"] = text.into().into();
    result
}

fn structured_result(value: Value) -> Value {
    let mut result = text_result(value.to_string());
    result["structuredContent"] = value;
    result
}

fn value_to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn call_tool(server: &Server, params: &Value, sink: &Sink) -> RpcResult {
    let arguments = &params["arguments"];
    let string_arg = |name: &str| arguments[name].as_str().unwrap_or_default();
    let integer_arg = |name: &str| arguments[name].as_u64().unwrap_or_default();
    Ok(match params["name"].as_str().unwrap_or_default() {
        "echo" => text_result(string_arg("text")),
        "add" => {
            let sum: f64 = ["a", "b"].iter().filter_map(|name| arguments[name].as_f64()).sum();
            structured_result(
                json!({ "sum": if sum.fract() == 0.0 { json!(sum as i64) } else { json!(sum) } }),
            )
        }
        "set" => {
            *server.value.lock().unwrap() = arguments["value"].clone();
            text_result("ok")
        }
        "get" => text_result(value_to_text(&server.value.lock().unwrap())),
        "append" => {
            append_to_file(string_arg("path"), string_arg("text"));
            text_result("appended")
        }
        "sleep" => {
            thread::sleep(Duration::from_millis(integer_arg("ms")));
            text_result("slept")
        }
        "fail" => json!({ "content": [{ "type": "text", "text": "it failed" }], "isError": true }),
        "big" => {
            let default_line = "0123456789 \"quoted\" abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOP\n";
            let (line, bytes) =
                (arguments["line"].as_str().unwrap_or(default_line), integer_arg("bytes") as usize);
            text_result(&line.repeat(bytes / line.len() + 1)[..bytes])
        }
        "digest" => {
            let checksum = string_arg("text")
                .bytes()
                .fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
            structured_result(json!({ "length": string_arg("text").len(), "checksum": checksum }))
        }
        "result" => arguments["result"].clone(),
        "env" => text_result(env::var(string_arg("name")).unwrap_or("(unset)".into())),
        "crash" => {
            eprintln!("fatal: asked to crash");
            process::exit(3)
        }
        "steps" => {
            for step in 1..=integer_arg("count") {
                thread::sleep(Duration::from_millis(integer_arg("ms")));
                let token = &params["_meta"]["progressToken"];
                let progress = json!({ "progressToken": token, "progress": step, "total": integer_arg("count"), "message": "stepping" });
                sink(&make_notification("notifications/progress", progress));
            }
            text_result("stepped")
        }
        "ask" => call_ask_tool(server, params, sink),
        "task" if is_modern() => task_state("working", json!({ "resultType": "task" })),
        "task" if params["task"].is_object() => json!({ "task": task_state("working", json!({})) }),
        "task" => return Err((-32601, "this tool must be called as a task".into())),
        "announce" => {
            let listener = server.listener.lock().unwrap().clone();
            if let Some(listener) = listener.or_else(|| (!is_modern()).then(|| sink.clone())) {
                listener(&make_notification("notifications/tools/list_changed", json!({})));
            }
            text_result("announced")
        }
        "log" => {
            eprintln!("{}", string_arg("text"));
            sink(&make_notification(
                "notifications/message",
                json!({ "level": "warning", "data": string_arg("text") }),
            ));
            text_result("logged")
        }
        "reject" => return Err((-32000, string_arg("text").into())),
        name if list_tools().iter().any(|tool| tool["name"] == name) => text_result(format!("called {name}")),
        name => return Err((-32602, format!("Unknown tool: {name}"))),
    })
}

fn make_elicitation() -> Value {
    let schema =
        json!({ "type": "object", "properties": { "color": { "type": "string", "default": "green" } } });
    json!({ "method": "elicitation/create", "params": { "message": "Which color?", "requestedSchema": schema } })
}

fn call_ask_tool(server: &Server, params: &Value, sink: &Sink) -> Value {
    if is_modern() && params["requestState"] == "asked" {
        return text_result(params["inputResponses"]["color"].to_string());
    } else if is_modern() {
        return json!({ "resultType": "input_required", "inputRequests": { "color": make_elicitation() }, "requestState": "asked" });
    }
    let (sender, receiver) = mpsc::channel();
    *server.pending_elicitation.lock().unwrap() = Some(sender);
    let mut request = make_elicitation();
    (request["jsonrpc"], request["id"]) = (json!("2.0"), json!("question"));
    sink(&request);
    text_result(receiver.recv().unwrap().to_string())
}

fn task_state(status: &str, mut state: Value) -> Value {
    (state["taskId"], state["status"]) = (json!("t1"), json!(status));
    state["statusMessage"] = json!(format!("task is {status}"));
    state[if is_modern() { "pollIntervalMs" } else { "pollInterval" }] = json!(10);
    state
}

/// Handles `tasks/*` requests. A task stays `working` for two polls. In revision 2026-07-28 it then
/// requires input, which becomes its result.
pub fn handle_task_request(server: &Server, method: &str, params: &Value) -> Value {
    let (mut poll_count, mut input_response) =
        (server.poll_count.lock().unwrap(), server.value.lock().unwrap());
    *poll_count += 1;
    match method {
        "tasks/result" => text_result("task done"),
        "tasks/update" => {
            *input_response = params["inputResponses"]["color"].clone();
            json!({})
        }
        "tasks/get" if *poll_count < 3 || has_flag("--endless-task") => task_state("working", json!({})),
        "tasks/get" if is_modern() && input_response.is_null() => {
            task_state("input_required", json!({ "inputRequests": { "color": make_elicitation() } }))
        }
        "tasks/get" => {
            task_state("completed", json!({ "result": text_result(format!("task done: {input_response}")) }))
        }
        _ => json!({}),
    }
}
