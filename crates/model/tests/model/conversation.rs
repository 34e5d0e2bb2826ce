//! Request encoding. The mock fails the test on any request that the real API would reject.

use std::collections::HashSet;

use serde_json::json;
use tenon_mock_model::{Api, Step};
use tenon_model::{Message, StopReason};
use tenon_protocol::{Content, Event, ToolDisplay, ToolOutput};

use crate::support::{TestChat, collect_calls, create_conversation, create_image};

fn create_mixed_steps() -> [Step; 3] {
    [
        Step::call_tools([("read", json!({ "path": "a" })), ("grep", json!({}))])
            .with_reasoning("Pondering…"),
        Step::call_tool("read", json!({ "path": "b" })).with_text("One more."),
        Step::reply_text("Done ✓").with_reasoning("Concluding").with_input_tokens(1234),
    ]
}

async fn create_chat_with_history(api: Api, extra_steps: impl IntoIterator<Item = Step>) -> TestChat {
    let mut chat = TestChat::new(api, create_mixed_steps().into_iter().chain(extra_steps));
    chat.push_user_message("A second message");
    chat.run_step(ToolOutput::from_text("first")).await;
    chat.push_user_message("A message after results");
    chat.run_step(ToolOutput::from_error("second")).await;
    chat.request_reply().await;
    chat.push_user_message("Thanks");
    chat
}

#[tokio::test]
async fn reply_emits_deltas_and_is_assembled() {
    for api in Api::ALL {
        let [first, _, last] = create_mixed_steps();
        let mut chat = TestChat::new(api, [first, last]);
        let reply = chat.run_step(ToolOutput::from_text("found")).await;
        assert_eq!(collect_calls(&reply), [("read", r#"{"path":"a"}"#), ("grep", "{}")], "{api:?}");

        chat.events.clear();
        let reply = chat.request_reply().await;
        assert_eq!((reply.text().as_str(), reply.stop), ("Done ✓", StopReason::Done));
        assert_eq!((reply.usage.input_tokens, reply.usage.output_tokens), (1234, 10), "{api:?}");
        let reasoning_delta = |text: &str| Event::ReasoningDelta { text: text.into() };
        let text_delta = |text: &str| Event::TextDelta { text: text.into() };
        assert_eq!(
            chat.events,
            [reasoning_delta("Concl"), reasoning_delta("uding"), text_delta("Done"), text_delta(" ✓")],
            "{api:?}"
        );

        let request = chat.last_request();
        assert_eq!(request.system_prompt(), "Be brief.");
        assert_eq!(request.tool_names(), ["read", "grep"]);
        assert_eq!(request.user_texts(), ["Hello"]);
        assert_eq!(request.tool_results(), ["found", "found"]);
    }
}

#[tokio::test]
async fn request_prefix_is_stable_after_log_round_trip() {
    for api in Api::ALL {
        let mut chat = create_chat_with_history(api, [Step::reply_text("Welcome")]).await;
        let log = serde_json::to_string(chat.conversation.messages()).unwrap();
        chat.conversation = create_conversation(serde_json::from_str::<Vec<Message>>(&log).unwrap());
        chat.request_reply().await;
        chat.mock.assert_requests_are_append_only();
        let signature_count = String::from_utf8(chat.last_request().body).unwrap().matches(":\"sig").count();
        assert_eq!(signature_count, if api == Api::Gemini { 3 } else { 2 }, "{api:?}");
    }
}

#[tokio::test]
async fn history_is_sent_to_other_models_without_reasoning() {
    for source_api in Api::ALL {
        let history = create_chat_with_history(source_api, []).await.conversation;
        let targets =
            Api::ALL.map(|api| (api, "other/m")).into_iter().chain([(Api::Chat, "other/mistral-large")]);
        for (target_api, id) in targets {
            let mut chat =
                TestChat::with_settings(target_api, id, json!({}), [Step::reply_text("Taken over")]);
            chat.conversation = create_conversation(history.messages().to_vec());
            chat.request_reply().await;
            assert_eq!(chat.mock.last_tool_results(), ["first", "first", "second"]);
            assert!(
                !chat.last_request().contains("Pondering") && !chat.last_request().contains(":\"sig"),
                "{source_api:?} to {target_api:?}"
            );
        }
    }
}

#[tokio::test]
async fn conversation_can_switch_models_and_back() {
    let mut chat = create_chat_with_history(Api::Messages, [Step::reply_text("Back")]).await;
    let other = TestChat::new(Api::Gemini, [Step::reply_text("Meanwhile")]);
    let first = std::mem::replace(&mut chat.model, other.model.clone());
    chat.request_reply().await;
    chat.push_user_message("And you?");
    chat.model = first;
    assert_eq!(chat.request_reply().await.text(), "Back");
    chat.mock.assert_requests_are_append_only();
}

#[tokio::test]
async fn images_are_sent_but_tool_display_data_is_not() {
    for api in Api::ALL {
        let mut chat = TestChat::new(
            api,
            [Step::call_tools([("read", json!({})), ("read", json!({}))]), Step::reply_text("Seen")],
        );
        chat.conversation.push(Message::User { content: vec![Content::from_text("Look"), create_image()] });
        let detail = Some(ToolDisplay::Diff { path: "a".into(), unified: "for the screen".into() });
        chat.run_step(ToolOutput { content: vec![create_image()], detail, ..ToolOutput::default() }).await;
        chat.request_reply().await;
        assert_eq!(chat.last_request().image_count(), 3, "{api:?}");
        assert!(!chat.last_request().contains("for the screen"));
    }
}

#[tokio::test]
async fn malformed_calls_are_returned_verbatim_and_replayed_safely() {
    for api in Api::ALL {
        let truncated_arguments = r#"{"path": "unfini"#;
        let steps = [
            Step::call_tool_raw("read", truncated_arguments).with_length_stop(),
            Step::call_tool_raw("no such.tool", "[1]"),
            Step::call_tool_raw("", "{}"),
            Step::reply_text("Sorry"),
        ];
        let mut chat = TestChat::new(api, steps);
        let reply = chat.run_step(ToolOutput::from_error("cut off")).await;
        assert_eq!(
            (collect_calls(&reply), reply.stop),
            (vec![("read", truncated_arguments)], StopReason::Length),
            "{api:?}"
        );
        assert_eq!(
            collect_calls(&chat.run_step(ToolOutput::from_error("unknown")).await),
            [("no such.tool", "[1]")]
        );
        chat.run_step(ToolOutput::from_error("unknown")).await;
        chat.request_reply().await;
        assert!(chat.last_request().contains("unfini"));
    }
}

#[tokio::test]
async fn empty_messages_are_replayed_safely() {
    for api in Api::ALL {
        let steps = [
            Step::reply_text(""),
            Step::reply_text(" \n"),
            Step::reply_text("").with_reasoning("Only thinking"),
            Step::call_tool("read", json!({})).with_text("\n\n"),
            Step::reply_text("Done"),
        ];
        let mut chat = TestChat::new(api, steps);
        for _ in 0..4 {
            chat.run_step(ToolOutput::from_text("")).await;
            chat.push_user_message(" ");
        }
        assert_eq!(chat.request_reply().await.text(), "Done");
        chat.mock.assert_requests_are_append_only();
    }
}

#[tokio::test]
async fn missing_and_duplicate_call_ids_are_replaced() {
    let call = |id, name| json!({ "id": id, "function": { "name": name, "arguments": "{}" } });
    let message = json!({ "tool_calls": [call("call_0", "read"), call("call_0", "grep"), call("", "read")] });
    let step = Step::http_response(200, &json!({ "choices": [{ "message": message }] }).to_string());
    let mut chat = TestChat::new(Api::Chat, [step.clone(), step, Step::reply_text("Done")]);
    let mut ids = HashSet::new();
    for _ in 0..2 {
        ids.extend(chat.run_step(ToolOutput::from_text("ok")).await.calls().map(|call| call.id.clone()));
    }
    chat.request_reply().await;
    assert_eq!(ids.len(), 6);
    assert!(ids.contains("call_0") && !ids.contains(""));
}

#[tokio::test]
async fn mock_rejects_call_without_result_and_result_without_call() {
    for api in Api::ALL {
        let mut chat =
            TestChat::new(api, [Step::call_tool("read", json!({})), Step::reply_text("Unreached")]);
        chat.request_reply().await;
        chat.push_user_message("Never mind");
        chat.try_request_reply().await.unwrap_err();
        let orphan =
            Message::Tool { call_id: "x".into(), name: "read".into(), output: ToolOutput::from_text("?") };
        chat.conversation = create_conversation([chat.conversation.messages()[0].clone(), orphan]);
        chat.try_request_reply().await.unwrap_err();
        assert_eq!(chat.mock.take_violations().len(), 2, "{api:?}");
    }
}
