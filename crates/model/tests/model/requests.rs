//! Snapshots of the complete request that each API sends for the same conversation.

use serde_json::{Value, json};
use tenon_mock_model::{Api, Step};
use tenon_model::Message;
use tenon_protocol::{Content, ToolOutput};

use crate::support::{TestChat, create_image};

/// These vary with the port, the version or the HTTP library's features.
const UNSTABLE_HEADERS: [&str; 4] = ["accept-encoding", "content-length", "host", "user-agent"];

/// Returns the last request of a conversation with reasoning, a call, its result, and images in both the
/// result and a user message.
async fn render_request(api: Api) -> String {
    let call = Step::call_tool("read", json!({ "path": "plot.png" }))
        .with_reasoning("The user means the plot.")
        .with_text("Reading it.");
    let mut chat = TestChat::new(api, [call, Step::reply_text("A line chart."), Step::reply_text("Yes.")]);
    let mut output = ToolOutput::from_text("640x480 pixels");
    output.content.push(create_image());
    let call_id = chat.run_step(output).await.calls().next().unwrap().id.clone();
    chat.request_reply().await;
    chat.conversation
        .push(Message::User { content: vec![Content::from_text("Is this the same?"), create_image()] });
    chat.request_reply().await;

    let mut request = chat.last_request();
    mask_signatures(&mut request.json);
    request.headers.retain(|name, _| !UNSTABLE_HEADERS.contains(&name.as_str()));
    let headers = String::from_iter(request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")));
    // Gemini's stream has no call IDs, so the client generates a random one.
    format!("POST {}\n{headers}\n{:#}", request.path, request.json).replace(&call_id, "[call id]")
}

/// The mock verifies its signatures, which are hashes that may differ between Rust releases.
fn mask_signatures(value: &mut Value) {
    match value {
        Value::String(text) if text.starts_with("sig") => *text = "[signature]".into(),
        Value::Array(items) => items.iter_mut().for_each(mask_signatures),
        Value::Object(fields) => fields.values_mut().for_each(mask_signatures),
        _ => {}
    }
}

#[tokio::test]
async fn openai_chat_request() {
    insta::assert_snapshot!(render_request(Api::Chat).await);
}

#[tokio::test]
async fn openai_responses_request() {
    insta::assert_snapshot!(render_request(Api::Responses).await);
}

#[tokio::test]
async fn anthropic_request() {
    insta::assert_snapshot!(render_request(Api::Messages).await);
}

#[tokio::test]
async fn gemini_request() {
    insta::assert_snapshot!(render_request(Api::Gemini).await);
}
