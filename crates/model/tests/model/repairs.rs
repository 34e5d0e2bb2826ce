//! Request repairs: the session continues after a provider rejects one part of a request.

use serde_json::json;
use tenon_mock_model::{Api, Step};
use tenon_model::Message;
use tenon_protocol::ToolOutput;

use crate::support::{TestChat, collect_warnings, create_error_step, create_image};

fn create_image_output() -> ToolOutput {
    ToolOutput { content: vec![create_image()], ..ToolOutput::default() }
}

#[tokio::test]
async fn rejected_tool_is_omitted_from_all_later_requests() {
    let cases = [
        (Api::Chat, "Invalid schema for function 'grep': 'x' is not valid"),
        (Api::Responses, "Invalid value in tools[1].parameters"),
        (Api::Messages, "tools.1.custom.input_schema: JSON schema is invalid"),
        (Api::Gemini, "GenerateContentRequest.tools[0].function_declarations[1].parameters.items: missing"),
    ];
    for (api, message) in cases {
        let mut chat = TestChat::new(
            api,
            [create_error_step(400, message), Step::reply_text("One"), Step::reply_text("Two")],
        );
        chat.request_reply().await;
        chat.push_user_message("More");
        chat.request_reply().await;
        assert_eq!(chat.last_request().tool_names(), ["read"], "{api:?}");
        assert!(matches!(collect_warnings(&chat.events)[..], [text] if text.contains("the tool `grep`")));
    }
}

#[tokio::test]
async fn new_images_are_omitted_before_old_ones() {
    for api in Api::ALL {
        let rejection = create_error_step(400, "Could not process image");
        let mut chat = TestChat::new(
            api,
            [Step::call_tool("read", json!({})), rejection.clone(), rejection.clone(), rejection],
        );
        chat.conversation.push(Message::User { content: vec![create_image()] });
        chat.run_step(create_image_output()).await;
        chat.try_request_reply().await.unwrap_err();
        assert_eq!(
            Vec::from_iter(chat.mock.requests().iter().map(|request| request.image_count())),
            [1, 2, 1, 0]
        );
        let [first, second] = collect_warnings(&chat.events)[..] else { panic!("{:?}", chat.events) };
        assert!(first.contains("from `read`") && second.contains("from your prompt"));
        assert!(chat.mock.last_tool_results()[0].contains("image was omitted"));
    }
}

#[tokio::test]
async fn image_rejection_is_detected_for_each_status() {
    let rejections = [
        create_error_step(500, "image input is not supported"),
        create_error_step(404, "No endpoints found that support image input"),
        Step::http_response(413, ""),
    ];
    for rejection in rejections {
        let mut chat = TestChat::new(
            Api::Chat,
            [Step::call_tool("read", json!({})), rejection, Step::reply_text("Fine")],
        );
        chat.run_step(create_image_output()).await;
        chat.request_reply().await;
        assert_eq!(chat.last_request().image_count(), 0);
    }
}

#[tokio::test]
async fn unsupported_optional_field_is_dropped_without_warning() {
    let cases = [
        (Api::Chat, "stream_options", "Extra inputs are not permitted: stream_options"),
        (Api::Responses, "prompt_cache_key", "Unknown parameter: 'prompt_cache_key'"),
        (Api::Responses, "include", "Encrypted content is not supported with this model."),
        (Api::Messages, "cache_control", "cache_control: Extra inputs are not permitted"),
    ];
    for (api, field, message) in cases {
        let mut chat = TestChat::new(api, [create_error_step(400, message), Step::reply_text("")]);
        chat.request_reply().await;
        assert!(
            chat.mock.requests()[0].json.get(field).is_some()
                && chat.last_request().json.get(field).is_none()
        );
        assert_eq!(chat.events, []);
    }
}

#[tokio::test]
async fn rejected_reasoning_is_omitted() {
    for api in Api::ALL {
        let call = Step::call_tool("read", json!({})).with_reasoning("Hm");
        let mut chat = TestChat::new(
            api,
            [call, create_error_step(400, "Invalid `signature`"), Step::reply_text("Fine")],
        );
        chat.run_step(ToolOutput::from_text("ok")).await;
        chat.request_reply().await;
        assert!(
            chat.mock.requests()[1].contains(":\"sig") && !chat.last_request().contains(":\"sig"),
            "{api:?}"
        );
        assert_eq!(collect_warnings(&chat.events).len(), 1);
    }
}

#[tokio::test]
async fn roles_alternate_when_the_chat_template_requires_it() {
    let mut chat = TestChat::new(
        Api::Chat,
        [create_error_step(500, "Conversation roles must alternate"), Step::reply_text("Fine")],
    );
    chat.push_user_message("And this");
    chat.request_reply().await;
    let messages = chat.last_request().json["messages"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(messages.iter().map(|message| &message["role"])),
        ["system", "user", "assistant", "user"]
    );
}

#[tokio::test]
async fn reasoning_is_padded_when_the_provider_requires_it() {
    let rejection =
        create_error_step(400, "reasoning_content is missing in assistant tool call message at index 2");
    let mut chat =
        TestChat::new(Api::Chat, [Step::call_tool("read", json!({})), rejection, Step::reply_text("")]);
    chat.run_step(ToolOutput::from_text("ok")).await;
    chat.request_reply().await;
    assert_eq!(chat.last_request().json["messages"][2]["reasoning_content"], " ");
}
