//! Provider settings, API keys and request options.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;
use tenon_config::Settings;
use tenon_config::api_keys::{delete_api_key, load_api_keys, store_api_key};
use tenon_mock_model::{Api, MockModel, Step};
use tenon_model::{Message, Model, list_models};

use crate::support::{TEST_API_KEY, TestChat, TestHome, build_provider_entry};

#[test]
fn invalid_model_configuration_reports_a_fix() {
    let home = TestHome::new();
    let create_model = |id| Model::new(id, &Settings::default(), &home.paths);
    let url = "http://127.0.0.1/v1";
    let cases = [
        (create_model("antropic/claude"), "did you mean `anthropic/claude`?"),
        (create_model("elsewhere/m"), "add it to `providers` in"),
        (create_model("claude"), "write it as PROVIDER/MODEL"),
        (create_model("ollama/"), "write it as PROVIDER/MODEL"),
        (create_model("local/missing.gguf"), "there is no model file"),
        (
            home.create_model("lab/m", &json!({ "baseUrl": url, "apiKey": "${NEVER_SET}" })),
            "set NEVER_SET, or run `tenon login lab`",
        ),
        (
            home.create_model("lab/m", &json!({ "baseUrl": url, "headers": { "a": "${NEVER_SET}" } })),
            "set NEVER_SET",
        ),
        (
            home.create_model("lab/m", &json!({ "baseUrl": url, "apiKey": "two\nlines" })),
            "remove line breaks",
        ),
        (home.create_model("lab/m", &json!({ "baseUrl": "localhost:8080" })), "not an HTTP or HTTPS URL"),
    ];
    for (model, expected) in cases {
        let error = model.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn stored_api_key_is_private_and_used_as_fallback() {
    let home = TestHome::new();
    let secrets = |key| {
        Ok(home.create_model("lab/m", &json!({ "baseUrl": "http://127.0.0.1", "apiKey": key }))?.secrets())
    };
    store_api_key(&home.paths, "lab", " stored-key\n").unwrap();
    assert_eq!(secrets("${NEVER_SET}"), Ok::<_, tenon_model::Error>(vec!["stored-key".into()]));
    assert_eq!(secrets(TEST_API_KEY), Ok(vec![TEST_API_KEY.into()]));
    assert_eq!(secrets("none"), Ok(vec![]));
    assert_eq!(load_api_keys(&home.paths), ["stored-key"]);
    let file = home.paths.secrets().join("providers.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(
        [delete_api_key(&home.paths, "lab"), delete_api_key(&home.paths, "lab")],
        [Ok(true), Ok(false)]
    );
    assert!(secrets("${NEVER_SET}").is_err());
}

#[tokio::test]
async fn api_key_is_sent_only_in_the_auth_header() {
    let bearer = format!("Bearer {TEST_API_KEY}");
    let headers = [
        ("authorization", &*bearer),
        ("authorization", &bearer),
        ("x-api-key", TEST_API_KEY),
        ("x-goog-api-key", TEST_API_KEY),
    ];
    for (api, (name, value)) in Api::ALL.into_iter().zip(headers) {
        let overrides = json!({ "headers": { "X-Team": "the-whole-team", "X-Token": "another-secret" } });
        let mut chat = TestChat::with_settings(api, "lab/vendor/m", overrides, [Step::reply_text("")]);
        chat.request_reply().await;
        let request = chat.last_request();
        assert_eq!([&request.headers[name], &request.headers["x-team"]], [value, "the-whole-team"]);
        assert!(!request.path.contains(TEST_API_KEY) && !request.contains(TEST_API_KEY));
        assert!(request.json["model"] == "vendor/m" || request.path.contains("/models/vendor/m:"));
        assert_eq!(chat.model.secrets(), ["another-secret", TEST_API_KEY]);
        assert!(chat.mock.auxiliary_requests().is_empty());
    }
}

#[tokio::test]
async fn anthropic_base_url_may_omit_the_version() {
    for suffix in ["", "/", "/v1", "/v1/"] {
        let mut chat = TestChat::new(Api::Messages, [Step::reply_text("Here")]);
        let url = chat.mock.base_url().replace("/v1", suffix);
        chat.model =
            TestHome::new().create_model("lab/m", &json!({ "api": "anthropic", "baseUrl": url })).unwrap();
        assert_eq!(chat.request_reply().await.text(), "Here");
    }
}

#[tokio::test]
async fn requests_enable_caching_and_apply_the_settings() {
    let (short_ttl, long_ttl) = (json!({ "type": "ephemeral" }), json!({ "type": "ephemeral", "ttl": "1h" }));
    let limit = json!({ "maxOutputTokens": 99 });
    let limit_with_options =
        json!({ "maxOutputTokens": 99, "options": { "generationConfig": { "temperature": 0 } } });
    let cases = [
        (Api::Messages, "lab/claude-x", json!({}), "/cache_control", Some(short_ttl.clone())),
        (
            Api::Messages,
            "lab/m",
            json!({ "options": { "cache_control": long_ttl } }),
            "/system/0/cache_control",
            Some(long_ttl),
        ),
        (Api::Chat, "openrouter/anthropic/claude-x", json!({}), "/cache_control", Some(short_ttl)),
        (Api::Chat, "openrouter/qwen/q", json!({}), "/cache_control", None),
        (Api::Chat, "lab/m", json!({}), "/prompt_cache_key", None),
        (Api::Responses, "lab/m", json!({}), "/prompt_cache_key", Some(json!("session"))),
        (Api::Responses, "lab/m", json!({}), "/store", Some(json!(false))),
        (Api::Messages, "lab/claude-x", json!({}), "/max_tokens", Some(json!(32_000))),
        (Api::Messages, "lab/m", json!({ "contextWindow": 8000 }), "/max_tokens", Some(json!(2000))),
        (Api::Chat, "lab/m", json!({}), "/max_tokens", None),
        (Api::Chat, "lab/m", limit.clone(), "/max_tokens", Some(json!(99))),
        (Api::Responses, "lab/m", limit, "/max_output_tokens", Some(json!(99))),
        (
            Api::Gemini,
            "lab/m",
            limit_with_options,
            "/generationConfig",
            Some(json!({ "maxOutputTokens": 99, "temperature": 0 })),
        ),
        (
            Api::Chat,
            "lab/m",
            json!({ "options": { "stream_options": null, "messages": 1 } }),
            "/stream_options",
            None,
        ),
    ];
    for (api, id, settings, pointer, expected) in cases {
        let mut chat = TestChat::with_settings(api, id, settings, [Step::reply_text("")]);
        chat.request_reply().await;
        assert_eq!(chat.last_request().json.pointer(pointer), expected.as_ref(), "{api:?} {id} {pointer}");
    }
}

#[tokio::test]
async fn models_are_listed_from_every_page() {
    let gemini = |name, method| json!({ "name": name, "supportedGenerationMethods": [method] });
    let cases = [
        (Api::Chat, json!({ "data": [{ "id": "b" }, { "id": "a" }] }), "", json!({})),
        (
            Api::Messages,
            json!({ "data": [{ "id": "b" }], "has_more": true, "last_id": "b" }),
            "after_id=b",
            json!({ "data": [{ "id": "a" }], "has_more": false, "last_id": "a" }),
        ),
        (
            Api::Gemini,
            json!({ "models": [gemini("models/b", "generateContent")], "nextPageToken": "p+2" }),
            "pageToken=p%2B2",
            json!({ "models": [gemini("models/a", "generateContent"), gemini("models/e", "embedContent")] }),
        ),
    ];
    for (api, first_page, query, second_page) in cases {
        let (home, mock) = (TestHome::new(), MockModel::start(api, []));
        mock.serve_json("/v1/models", first_page);
        mock.serve_json(&format!("/v1/models?{query}"), second_page);
        let settings = home
            .load_settings(&json!({ "providers": { "lab": build_provider_entry(api, &mock, json!({})) } }));
        assert_eq!(list_models(&settings.providers["lab"], &home.paths).await.unwrap(), ["a", "b"]);
    }
}

#[test]
fn message_serialization_format_is_stable() {
    let reasoning = |signature| json!({ "type": "reasoning", "text": "Hm", "seal": signature });
    let log = json!([
        { "role": "user", "content": [{ "type": "text", "text": "Hi" }] },
        {
            "role": "assistant",
            "model": "lab/m",
            "parts": [
                { "type": "reasoning", "text": "Hm" },
                reasoning(json!({ "chat_field": "reasoning" })),
                reasoning(json!({ "chat_details": [{}] })),
                reasoning(json!({ "responses_item": {} })),
                reasoning(json!({ "responses_phase": "commentary" })),
                reasoning(json!({ "anthropic_signature": "s" })),
                reasoning(json!({ "anthropic_redacted": "r" })),
                reasoning(json!({ "gemini_signature": "s" })),
                { "type": "text", "text": "Reading" },
                { "type": "call", "id": "a", "name": "read", "arguments": "{}" },
            ],
            "stop": "done",
            "usage": { "input_tokens": 1, "output_tokens": 2, "cache_read_tokens": 0, "cache_write_tokens": 0 },
        },
        { "role": "tool", "call_id": "a", "name": "read", "output": { "content": [], "is_error": false } },
    ]);
    assert_eq!(json!(serde_json::from_value::<Vec<Message>>(log.clone()).unwrap()), log);
}
