//! An MCP client of `tenon serve`.

use std::process::Command;

use serde_json::{Value, json};

use crate::{environment::TestEnvironment, process::Process, rpc::RpcClient};

pub const LATEST_PROTOCOL_VERSION: &str = "2026-07-28";

/// Returns the `_meta` object that identifies the client in the latest protocol version.
pub fn build_request_meta(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": LATEST_PROTOCOL_VERSION,
        "io.modelcontextprotocol/clientInfo": { "name": "agent", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    })
}

/// Spawns `server` and performs the `initialize` handshake for protocol version 2025-11-25.
pub fn spawn_and_initialize(server: Command, capabilities: Value) -> RpcClient {
    let (mut rpc, client) = (RpcClient::spawn(server), json!({ "name": "agent", "version": "1" }));
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client });
    assert_eq!(rpc.call_method("initialize", params)["protocolVersion"], "2025-11-25");
    rpc.send_notification("notifications/initialized", json!({}));
    rpc
}

/// Returns the `tools/call` parameters that invoke `tool` of the server `srv` through `call_tool`.
pub fn build_call_params(tool: &str, arguments: Value) -> Value {
    json!({ "name": "call_tool", "arguments": { "name": format!("mcp__srv__{tool}"), "arguments": arguments } })
}

#[track_caller]
pub fn get_result_text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result:#}"))
}

/// A `tenon serve --http` process on a free port. It is killed on drop.
pub struct ServeProcess {
    pub process: Process,
    pub url: String,
    pub token: String,
}

impl ServeProcess {
    pub fn start(env: &TestEnvironment) -> Self {
        let token = env.run(&["serve", "--print-token"]).assert_exit_code(0).stdout.trim().into();
        let mut process = env.spawn(&["serve", "--http", "127.0.0.1:0"]);
        let line = process.read_stderr_line().expect("`tenon serve` exited before it listened");
        let url = line.trim().strip_prefix("Serving at ").unwrap_or_else(|| panic!("{line}")).into();
        Self { process, url, token }
    }

    /// Builds an unauthenticated `tools/call` request for the latest protocol version.
    pub fn build_call_request(&self, client: &reqwest::Client, mut call: Value) -> reqwest::RequestBuilder {
        call["_meta"] = build_request_meta(json!({}));
        let request = client.post(&self.url).header("Accept", "application/json, text/event-stream");
        let request = request
            .header("MCP-Protocol-Version", LATEST_PROTOCOL_VERSION)
            .header("Mcp-Method", "tools/call");
        let request = request.header("Mcp-Name", call["name"].as_str().unwrap());
        request.json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call }))
    }

    pub async fn call_tool(&self, client: &reqwest::Client, call: Value) -> Value {
        let response = self.build_call_request(client, call).bearer_auth(&self.token).send().await.unwrap();
        response.json::<Value>().await.unwrap()["result"].take()
    }
}
