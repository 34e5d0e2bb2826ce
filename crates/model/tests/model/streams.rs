//! Response decoding, including the ways in which real servers deviate from the APIs they implement.

use proptest::prelude::*;
use serde_json::{Value, json};
use tenon_mock_model::{Api, Step};
use tenon_model::{ReasoningSignature, Reply, ReplyPart, StopReason};
use tenon_protocol::{Event, ToolOutput, Usage};

use crate::support::{TestChat, collect_calls, create_seeded_runner, format_sse_events};

async fn decode_stream(api: Api, stream: &str) -> Reply {
    TestChat::new(api, [Step::raw_stream(stream)]).request_reply().await
}

fn create_delta_event(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta, "finish_reason": null }] })
}

fn create_usage(
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
) -> Usage {
    Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens }
}

#[tokio::test]
async fn chat_stream_ends_on_done_marker_or_finish_reason() {
    let text = format_sse_events([
        create_delta_event(json!({ "role": "assistant", "content": null })),
        create_delta_event(json!({ "content": "Hé ✓" })),
    ]);
    let finish = format_sse_events([json!({ "choices": [{ "finish_reason": "stop" }] })]);
    let streams = [
        format!("{text}data: [DONE]\n\n"),
        format!("{text}data:[DONE]"),
        format!("{text}{finish}"),
        format!("\u{feff}: keep-alive\n\n{text}event: ping\ndata: 12:00\n\n{finish}").replace('\n', "\r\n"),
    ];
    for stream in streams {
        assert_eq!(decode_stream(Api::Chat, &stream).await.text(), "Hé ✓", "{stream}");
    }
}

#[tokio::test]
async fn chat_calls_are_separated_for_any_index_scheme() {
    let call_delta = |index: Value, id: &str, name: &str, arguments: Value| {
        create_delta_event(
            json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] }),
        )
    };
    let (zero, one, none) = (|| json!(0), || json!(1), || Value::Null);
    let streams = [
        vec![
            call_delta(zero(), "a", "read", json!("{\"n\"")),
            call_delta(one(), "b", "grep", none()),
            call_delta(zero(), "", "", json!(":1}")),
        ],
        vec![
            call_delta(zero(), "a", "read", json!("{\"n\":1}")),
            call_delta(zero(), "b", "grep", json!("{}")),
        ],
        vec![call_delta(none(), "", "read", json!({ "n": 1 })), call_delta(none(), "", "grep", json!({}))],
        vec![
            call_delta(zero(), "a", "read", json!("{\"n\"")),
            call_delta(zero(), "a", "read", json!(":1}")),
            call_delta(one(), "b", "grep", json!("")),
        ],
    ];
    for stream in streams {
        let stream = format_sse_events(stream) + "data: [DONE]\n\n";
        assert_eq!(
            collect_calls(&decode_stream(Api::Chat, &stream).await),
            [("read", r#"{"n":1}"#), ("grep", "{}")],
            "{stream}"
        );
    }
}

#[tokio::test]
async fn chat_reasoning_is_replayed_in_its_original_field() {
    for field in ["reasoning_content", "reasoning"] {
        let stream = format_sse_events(
            [json!({ field: "Let me " }), json!({ field: "see" }), json!({ "content": "Yes" })]
                .map(create_delta_event),
        );
        let mut chat = TestChat::new(
            Api::Chat,
            [Step::raw_stream(&(stream + "data: [DONE]\n\n")), Step::reply_text("")],
        );
        chat.request_reply().await;
        chat.push_user_message("Sure?");
        chat.request_reply().await;
        assert_eq!(
            chat.last_request().json["messages"][2],
            json!({ "role": "assistant", "content": "Yes", field: "Let me see" })
        );
    }
}

#[tokio::test]
async fn responses_items_need_no_index_and_may_all_finish_last() {
    let event =
        |kind: &str, field: &str, value: Value| json!({ "type": format!("response.{kind}"), field: value });
    let call = |id, arguments| json!({ "type": "function_call", "call_id": id, "name": "read", "arguments": arguments });
    let reasoning_item = json!({ "type": "reasoning", "summary": [], "content": [{ "type": "reasoning_text", "text": "Hm" }] });
    let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": "Reading" }] });
    let counts =
        json!({ "input_tokens": 90, "output_tokens": 7, "input_tokens_details": { "cached_tokens": 80 } });
    let stream = format_sse_events([
        event("reasoning_text.delta", "delta", json!("Hm")),
        event("output_text.delta", "delta", json!("Reading")),
        event("output_item.added", "item", call("a", "")),
        event("function_call_arguments.delta", "delta", json!("{\"n\":1}")),
        event("output_item.added", "item", call("b", "")),
        event("function_call_arguments.delta", "delta", json!("{\"n\"")),
        event("output_item.done", "item", reasoning_item.clone()),
        event("output_item.done", "item", message),
        event("output_item.done", "item", call("a", "{\"n\":1}")),
        event("output_item.done", "item", call("b", "{\"n\":2}")),
        event("completed", "response", json!({ "status": "completed", "usage": counts })),
    ]);
    let reply = decode_stream(Api::Responses, &stream).await;
    assert_eq!(
        reply.parts[0],
        ReplyPart::Reasoning {
            text: "Hm".into(),
            signature: Some(ReasoningSignature::ResponsesItem(reasoning_item))
        }
    );
    assert_eq!((reply.text().as_str(), reply.usage), ("Reading", create_usage(90, 7, 80, 0)));
    assert_eq!(collect_calls(&reply), [("read", r#"{"n":1}"#), ("read", r#"{"n":2}"#)]);
}

#[tokio::test]
async fn responses_keeps_phases_and_drops_reasoning_that_was_not_stored() {
    let message = |text, phase| json!({ "type": "message", "phase": phase, "content": [{ "text": text }] });
    let output = [
        json!({ "type": "reasoning", "id": "rs_1" }),
        message("A", "commentary"),
        message("B", "final_answer"),
    ];
    let mut chat = TestChat::new(
        Api::Responses,
        [Step::http_response(200, &json!({ "output": output }).to_string()), Step::reply_text("")],
    );
    chat.request_reply().await;
    chat.push_user_message("More");
    chat.request_reply().await;
    let input = &chat.last_request().json["input"];
    assert_eq!([&input[1]["phase"], &input[2]["phase"]], ["commentary", "final_answer"]);
}

#[tokio::test]
async fn anthropic_blocks_need_no_input_and_only_signed_thinking_is_replayed() {
    let start =
        |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let counts =
        json!({ "input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20 });
    let redacted = json!({ "type": "redacted_thinking", "data": "opaque" });
    let stream = format_sse_events([
        json!({ "type": "message_start", "message": { "usage": counts } }),
        start(0, redacted.clone()),
        start(1, json!({ "type": "thinking", "thinking": "Never signed", "signature": "" })),
        start(2, json!({ "type": "of_the_future" })),
        start(3, json!({ "type": "tool_use", "id": "a", "name": "read" })),
        json!({ "type": "content_block_delta", "index": 2, "delta": { "text": "Unknown" } }),
        json!({ "type": "content_block_delta", "index": 3, "delta": { "partial_json": "{\"n\": 1}" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 9 } }),
    ]);
    let mut chat = TestChat::new(Api::Messages, [Step::raw_stream(&stream), Step::reply_text("")]);
    assert_eq!(chat.run_step(ToolOutput::from_text("ok")).await.usage, create_usage(95, 9, 70, 20));
    chat.request_reply().await;
    let call = json!({ "type": "tool_use", "id": "a", "name": "read", "input": { "n": 1 } });
    assert_eq!(chat.last_request().json["messages"][1]["content"], json!([redacted, call]));
}

#[tokio::test]
async fn non_streamed_response_is_decoded() {
    let function =
        json!({ "type": "function_call", "call_id": "a", "name": "read", "arguments": "{\"n\":1}" });
    let responses = [
        json!({
            "choices": [{ "message": { "content": "Hi", "tool_calls": [{ "id": "a", "function": function }] } }],
            "usage": { "prompt_tokens": 50, "completion_tokens": 2, "total_tokens": 56, "prompt_tokens_details": { "cached_tokens": 40 } },
        }),
        json!({
            "error": null,
            "output": [{ "type": "message", "content": [{ "type": "output_text", "text": "Hi" }] }, function],
            "usage": { "input_tokens": 50, "output_tokens": 6, "input_tokens_details": { "cached_tokens": 40 } },
        }),
        json!({
            "content": [{ "type": "text", "text": "Hi" }, { "type": "tool_use", "id": "a", "name": "read", "input": { "n": 1 } }],
            "usage": { "input_tokens": 10, "output_tokens": 6, "cache_read_input_tokens": 40 },
        }),
        json!([{
            "candidates": [{ "content": { "parts": [{ "text": "Hi" }, { "functionCall": { "name": "read", "args": { "n": 1 } } }] } }],
            "usageMetadata": { "promptTokenCount": 50, "candidatesTokenCount": 2, "thoughtsTokenCount": 4, "cachedContentTokenCount": 40 },
        }]),
    ];
    for (api, response) in Api::ALL.into_iter().zip(responses) {
        let mut chat = TestChat::new(api, [Step::http_response(200, &response.to_string())]);
        let reply = chat.request_reply().await;
        assert_eq!(
            (collect_calls(&reply), reply.usage),
            (vec![("read", r#"{"n":1}"#)], create_usage(50, 6, 40, 0)),
            "{api:?}"
        );
        assert_eq!(chat.events, [Event::TextDelta { text: "Hi".into() }]);
    }
}

#[tokio::test]
async fn surrogate_pair_split_across_deltas_is_joined() {
    let stream = |deltas: &[Value]| {
        let escaped = format_sse_events(deltas.iter().cloned().map(create_delta_event))
            .replace('<', r"\ud83d")
            .replace('>', r"\uDE00");
        escaped + "data: [DONE]\n\n"
    };
    let cases: [(&[&str], &str); 4] = [
        (&["a<", ">b<", "", "><", ">"], "a😀b😀😀"),
        (&["<>", "a"], "😀a"),
        (&["<", ">", ">a<b"], "😀\u{fffd}a\u{fffd}b"),
        (&[r"\ud83d", r"\ude00"], r"\ud83d\ude00"),
    ];
    for (texts, expected) in cases {
        let deltas = Vec::from_iter(texts.iter().map(|text| json!({ "content": text })));
        assert_eq!(decode_stream(Api::Chat, &stream(&deltas)).await.text(), expected);
    }
    let call_delta =
        |name, arguments| json!({ "tool_calls": [{ "function": { "name": name, "arguments": arguments } }] });
    let reply =
        decode_stream(Api::Chat, &stream(&[call_delta("read", r#"{"a":"<"#), call_delta("", r#">"}"#)]))
            .await;
    assert_eq!(collect_calls(&reply), [("read", r#"{"a":"😀"}"#)]);
}

#[tokio::test]
async fn resent_call_is_deduplicated_but_distinct_call_with_same_id_is_kept() {
    let call = |id, n| json!({ "functionCall": { "id": id, "name": "read", "args": { "n": n } } });
    let parts = [call("a", 1), call("a", 1), call("a", 2), call("", 3), call("", 3)];
    let stream = format_sse_events([
        json!({ "candidates": [{ "content": { "parts": parts }, "finishReason": "STOP" }] }),
    ]);
    let reply = decode_stream(Api::Gemini, &stream).await;
    let arguments = Vec::from_iter(collect_calls(&reply).into_iter().map(|(_, arguments)| arguments));
    assert_eq!(arguments, [1, 2, 3, 3].map(|n| format!(r#"{{"n":{n}}}"#)));
}

#[tokio::test]
async fn refusal_is_decoded_as_a_stop_reason() {
    let filtered = json!({ "status": "incomplete", "incomplete_details": { "reason": "content_filter" } });
    let cases = [
        (Api::Chat, json!({ "choices": [{ "finish_reason": "content_filter" }] })),
        (Api::Chat, json!({ "choices": [{ "delta": { "refusal": "No" }, "finish_reason": "stop" }] })),
        (Api::Responses, json!({ "type": "response.incomplete", "response": filtered })),
        (Api::Messages, json!({ "type": "message_delta", "delta": { "stop_reason": "refusal" } })),
        (Api::Gemini, json!({ "candidates": [{ "finishReason": "SAFETY" }] })),
        (Api::Gemini, json!({ "promptFeedback": { "blockReason": "PROHIBITED_CONTENT" } })),
    ];
    for (api, event) in cases {
        assert_eq!(
            decode_stream(api, &format_sse_events([event.clone()])).await.stop,
            StopReason::Refused,
            "{event}"
        );
    }
}

#[tokio::test]
async fn connection_is_reused_across_requests() {
    for api in Api::ALL {
        let mut chat = TestChat::new(api, vec![Step::call_tool("read", json!({})); 5]);
        for _ in 0..5 {
            chat.run_step(ToolOutput::from_text("ok")).await;
        }
        assert_eq!(
            Vec::from_iter(chat.mock.requests().iter().map(|request| request.connection_index)),
            [0; 5],
            "{api:?}"
        );
    }
}

#[test]
fn arbitrary_text_and_arguments_round_trip() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let cases = (prop::sample::select(&Api::ALL[..]), any::<[String; 2]>(), r#"[{\["][ -~\n]{0,20}"#);
    let result = create_seeded_runner(48).run(&cases, |(api, [text, reasoning], arguments)| {
        let step = Step::call_tool_raw("read", &arguments).with_text(&text).with_reasoning(&reasoning);
        let mut chat = TestChat::new(api, [step, Step::reply_text("")]);
        let reply = runtime.block_on(chat.run_step(ToolOutput::from_text(&text)));
        runtime.block_on(chat.request_reply());
        prop_assert_eq!(reply.text(), text);
        prop_assert_eq!(collect_calls(&reply), [("read", arguments.as_str())]);
        Ok(())
    });
    result.unwrap();
}
