//! A minimal issue tracker as a stdio MCP server, so that the example requires only a Rust toolchain.

use std::io::{self, BufRead};

use serde_json::{Value, json};

const ISSUES: [(&str, &str, u32); 4] = [
    ("Crash on an empty file", "bug", 31),
    ("Add a dark theme", "feature", 58),
    ("Wrong total after undo", "bug", 44),
    ("Typo in the help", "bug", 2),
];

fn list_tools() -> Value {
    let build_tool = |name: &str, description: &str, properties: Value| {
        let schema = json!({ "type": "object", "properties": properties });
        json!({ "name": name, "description": description, "inputSchema": schema, "annotations": { "readOnlyHint": true } })
    };
    json!([
        build_tool(
            "list_issues",
            "List the open issues and bugs.",
            json!({ "label": { "enum": ["bug", "feature"] } })
        ),
        build_tool("count_votes", "Count the votes for one issue.", json!({ "id": { "type": "integer" } })),
    ])
}

fn call_tool(name: &str, arguments: &Value) -> Option<Value> {
    let numbered = (1..).zip(ISSUES);
    let result = match name {
        "list_issues" => numbered
            .filter(|(_, (_, label, _))| {
                arguments["label"].as_str().is_none_or(|requested_label| requested_label == *label)
            })
            .map(|(id, (title, ..))| json!({ "id": id, "title": title }))
            .collect(),
        "count_votes" => json!({ "votes": numbered.into_iter().find(|(id, _)| arguments["id"] == *id)?.1.2 }),
        _ => return None,
    };
    Some(json!({ "content": [{ "type": "text", "text": result.to_string() }] }))
}

fn main() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let params = &request["params"];
        let result = match request["method"].as_str().unwrap_or_default() {
            _ if request["id"].is_null() => continue,
            "initialize" => Some(json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "tracker", "version": "1" },
            })),
            "tools/list" => Some(json!({ "tools": list_tools() })),
            "tools/call" => call_tool(params["name"].as_str().unwrap_or_default(), &params["arguments"]),
            _ => None,
        };
        let error = || ("error", json!({ "code": -32601, "message": "not found" }));
        let (key, value) = result.map_or_else(error, |result| ("result", result));
        println!("{}", json!({ "jsonrpc": "2.0", "id": request["id"], key: value }));
    }
    Ok(())
}
