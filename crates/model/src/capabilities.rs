//! Queries a local server's capabilities. llama-server silently drops the tools if its chat template does
//! not support them, and Ollama silently truncates a prompt that is too long.

use std::time::Duration;

use reqwest::{Method, Response};
use serde_json::Value;
use tenon_protocol::Event;
use url::Url;

use crate::{
    EventListener,
    endpoint::Endpoint,
    failure::{Failure, FailureKind},
    http,
    reply_builder::LenientJson,
};

/// Smallest context window that leaves usable space after the system prompt and the tool declarations.
const MIN_USABLE_CONTEXT_TOKENS: u64 = 8_000;
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the context window in tokens, if the server that sent `response` reports one. Fails if the
/// model does not support tool calls.
pub async fn query_context_window(
    endpoint: &Endpoint,
    model: &str,
    response: &Response,
    on_event: &mut EventListener<'_>,
) -> Result<Option<u64>, Failure> {
    let (window, fix) = if response.headers().get("server").is_some_and(|server| server == "llama.cpp") {
        let mut url = endpoint.build_native_url("props");
        url.query_pairs_mut().append_pair("model", model);
        let props = fetch_json(endpoint, url).await.unwrap_or_default();
        if props["chat_template_caps"]["supports_tools"] == false && props["chat_template_tool_use"].is_null()
        {
            return Err(Failure::new(
                FailureKind::ToolsUnsupported,
                "the model's chat template does not support tools",
            ));
        }
        (props["default_generation_settings"]["n_ctx"].u64_or_zero(), "start llama-server with -c 32768")
    } else if endpoint.is_ollama() {
        let loaded = fetch_json(endpoint, endpoint.build_native_url("api/ps")).await.unwrap_or_default();
        let matches_model =
            |entry: &&Value| [model, &format!("{model}:latest")].contains(&entry["name"].str_or_empty());
        let window = loaded["models"]
            .array_or_empty()
            .iter()
            .find(matches_model)
            .map_or(0, |entry| entry["context_length"].u64_or_zero());
        (window, "start Ollama with OLLAMA_CONTEXT_LENGTH=32768")
    } else {
        return Ok(None);
    };
    if (1..MIN_USABLE_CONTEXT_TOKENS).contains(&window) {
        let name = &endpoint.provider.name;
        let cause = format!(
            "{name} has a context window of {window} tokens; Tenon needs {MIN_USABLE_CONTEXT_TOKENS}"
        );
        on_event(Event::Warning { text: format!("{cause}\n  fix: {fix}") });
    }
    Ok((window > 0).then_some(window))
}

async fn fetch_json(endpoint: &Endpoint, url: Url) -> Result<Value, Failure> {
    http::read_json(
        http::send_request(endpoint.build_request(Method::GET, url)?.timeout(QUERY_TIMEOUT)).await?,
    )
    .await
}
