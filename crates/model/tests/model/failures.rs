//! Retries and non-retryable errors.

use futures::future::join_all;
use serde_json::json;
use tenon_mock_model::{Api, MockModel, Step};
use tenon_model::Error;
use tenon_protocol::Event;

use crate::support::{
    TEST_API_KEY, TestChat, TestHome, create_conversation, create_error_step, format_sse_events,
    reserve_closed_port,
};

fn collect_retry_delays(chat: &TestChat) -> Vec<u64> {
    let delays = chat.events.iter().filter_map(|event| match event {
        Event::Retrying { delay_ms, .. } => Some(*delay_ms),
        _ => None,
    });
    delays.collect()
}

#[tokio::test]
async fn transient_failure_is_retried_with_the_same_request() {
    let overloaded =
        json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let mut failures = vec![
        Step::truncate_stream(),
        Step::raw_stream(""),
        Step::raw_stream("data: {\"a\n\n"),
        Step::raw_stream("junk\n\n"),
    ];
    failures.push(Step::raw_stream(&format_sse_events([overloaded])));
    failures.extend([408, 429, 500, 503, 529].map(|status| Step::http_response(status, "<html>busy</html>")));
    let mut cases = Vec::from_iter(
        Api::ALL.iter().flat_map(|&api| failures.iter().map(move |failure| (api, failure.clone()))),
    );
    let failed = json!({ "status": "failed", "error": { "code": "server_error", "message": "Oops" } });
    let single_event_case = |api, event| (api, Step::raw_stream(&format_sse_events([event])));
    cases.extend([
        single_event_case(Api::Responses, json!({ "type": "response.failed", "response": failed })),
        single_event_case(
            Api::Gemini,
            json!({ "candidates": [{ "finishReason": "MALFORMED_FUNCTION_CALL" }] }),
        ),
        single_event_case(Api::Chat, json!({ "choices": [{ "delta": {}, "finish_reason": "error" }] })),
        single_event_case(
            Api::Chat,
            json!({ "choices": [{ "delta": { "content": "Neither finished nor done" } }] }),
        ),
    ]);
    let check = async |(api, failure): (Api, Step)| {
        let mut chat = TestChat::new(api, [failure.clone(), Step::reply_text("Whole")]);
        assert_eq!(chat.request_reply().await.text(), "Whole", "{api:?} {failure:?}");
        assert!(matches!(collect_retry_delays(&chat)[..], [250..=500]), "{api:?} {failure:?}");
        assert_eq!(chat.mock.requests()[0].body, chat.last_request().body);
    };
    join_all(cases.into_iter().map(check)).await;
}

#[tokio::test]
async fn stall_timeout_fails_the_attempt() {
    let check = async |api| {
        let mut chat = TestChat::with_settings(
            api,
            "lab/m",
            json!({ "stallTimeout": 0.2, "maxAttempts": 1 }),
            [Step::stall_stream()],
        );
        let error = chat.try_request_reply().await.unwrap_err().to_string();
        assert!(error.contains("no data received"), "{error}");
    };
    join_all(Api::ALL.map(check)).await;
}

#[tokio::test]
async fn retry_delay_follows_retry_after() {
    let rate_limited = || create_error_step(429, "Slow down");
    let details = json!([{ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.03s" }]);
    let steps = [
        rate_limited().with_header("retry-after", "0"),
        rate_limited().with_header("retry-after", "9").with_header("retry-after-ms", "12"),
        rate_limited().with_header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"),
        Step::http_response(429, &json!({ "error": { "code": 429, "details": details } }).to_string()),
        Step::reply_text("Done"),
    ];
    let mut chat = TestChat::new(Api::Gemini, steps);
    chat.request_reply().await;
    assert_eq!(collect_retry_delays(&chat), [0, 12, 0, 30]);
}

#[tokio::test]
async fn backoff_grows_until_max_attempts() {
    let unavailable = create_error_step(503, "Busy").with_header("retry-after", "soon");
    let mut chat =
        TestChat::with_settings(Api::Chat, "lab/m", json!({ "maxAttempts": 3 }), vec![unavailable; 3]);
    assert!(
        chat.try_request_reply().await.unwrap_err().to_string().starts_with("lab returned HTTP 503: Busy")
    );
    assert!(
        matches!(collect_retry_delays(&chat)[..], [250..=500, 500..=1000]),
        "{:?}",
        collect_retry_delays(&chat)
    );
}

#[tokio::test]
async fn non_retryable_error_has_a_fix_and_no_api_key() {
    let daily_quota_error =
        json!({ "error": { "details": [{ "violations": [{ "quotaId": "RequestsPerDayPerProject" }] }] } });
    let cases = [
        (create_error_step(401, &format!("Incorrect key: {TEST_API_KEY}")), "correct `providers.lab.apiKey`"),
        (
            Step::http_response(429, r#"{"error":{"message":"No more","code":"insufficient_quota"}}"#),
            "balance",
        ),
        (Step::http_response(429, &daily_quota_error.to_string()), "balance"),
        (create_error_step(400, "Your credit balance is too low"), "check your plan"),
        (create_error_step(402, "Pay"), "balance"),
        (create_error_step(404, "No such model"), "tenon models"),
        (create_error_step(400, "gemma does not support tools"), "Tenon needs tools"),
        (create_error_step(400, "Bad \u{1b}[2J value"), "Bad \\u{1b}[2J value"),
        (create_error_step(429, "Later").with_header("retry-after", "3600"), "try again in 3600 s"),
        (
            create_error_step(429, "Later").with_header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
            "try again in",
        ),
        (Step::http_response(200, "<html>").with_header("content-type", "text/html"), "HTML page"),
        (Step::http_response(200, "{}"), "no reply"),
        (
            Step::raw_stream(&format_sse_events([json!({ "error": { "code": 400, "message": "Odd" } })])),
            "HTTP 400: Odd",
        ),
    ];
    for (step, expected) in cases {
        let mut chat = TestChat::with_settings(Api::Chat, "lab/m", json!({}), [step]);
        let error = chat.try_request_reply().await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error:?}").contains(TEST_API_KEY), "{error}");
        assert_eq!(chat.events, []);
    }
}

#[tokio::test]
async fn context_overflow_is_detected() {
    let failed =
        json!({ "status": "failed", "error": { "code": "context_length_exceeded", "message": "Long" } });
    let others = [
        (
            Api::Responses,
            Step::raw_stream(&format_sse_events([json!({ "type": "response.failed", "response": failed })])),
        ),
        (
            Api::Chat,
            Step::http_response(
                400,
                r#"{"object":"error","message":"too large for model with 9 maximum context length"}"#,
            ),
        ),
        (Api::Messages, Step::http_response(413, "")),
    ];
    for (api, step) in Api::ALL.map(|api| (api, Step::context_overflow())).into_iter().chain(others) {
        let error = TestChat::new(api, [step]).try_request_reply().await.unwrap_err();
        assert!(matches!(error, Error::ContextOverflow(_)), "{api:?}: {error}");
    }
}

#[tokio::test]
async fn llama_server_overflow_updates_the_context_window() {
    let error = json!({ "error": { "code": 400, "message": "Big", "type": "exceed_context_size_error", "n_ctx": 9000 } });
    let mut chat = TestChat::new(Api::Chat, [Step::http_response(400, &error.to_string())]);
    assert_eq!(chat.try_request_reply().await, Err(Error::ContextOverflow("Big".into())));
    assert_eq!(chat.model.context_window(), 9000);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let redirect_target = MockModel::start(Api::Messages, []);
    let target = format!("{}/messages", redirect_target.base_url());
    let mut chat =
        TestChat::new(Api::Messages, [Step::http_response(307, "").with_header("location", &target)]);
    assert!(chat.try_request_reply().await.unwrap_err().to_string().contains(&target));
    assert!(redirect_target.requests().is_empty());
}

#[tokio::test]
async fn unreachable_server_fails_after_two_retries() {
    let (_socket, address) = reserve_closed_port();
    let model = TestHome::new()
        .create_model("lab/m", &json!({ "baseUrl": format!("{address}/v1?key=hidden") }))
        .unwrap();
    let mut retry_count = 0;
    let error = model
        .request_reply(&mut create_conversation([]), &mut |_| retry_count += 1)
        .await
        .unwrap_err()
        .to_string();
    assert!(error.starts_with(&format!("cannot reach lab at {address}: ")), "{error}");
    assert!(error.contains("start the server") && !error.contains("hidden"), "{error}");
    assert_eq!(retry_count, 2);
}

#[tokio::test]
async fn oversized_reply_is_rejected() {
    let chunk = json!({ "choices": [{ "delta": { "content": "a".repeat(1 << 20) } }] });
    let mut chat = TestChat::new(Api::Chat, [Step::raw_stream(&format_sse_events([chunk]).repeat(17))]);
    assert!(chat.try_request_reply().await.unwrap_err().to_string().contains("larger than"));
}

#[tokio::test]
async fn a_cancelled_request_leaves_the_conversation_usable() {
    for api in Api::ALL {
        let mut chat = TestChat::new(api, [Step::stall_stream(), Step::reply_text("Again")]);
        let stream_started = tokio::sync::Notify::new();
        let mut on_event = |_| stream_started.notify_one();
        tokio::select! {
            reply = chat.model.request_reply(&mut chat.conversation, &mut on_event) => panic!("{reply:?}"),
            () = stream_started.notified() => {}
        }
        chat.push_user_message("Something else");
        assert_eq!(chat.request_reply().await.text(), "Again");
        chat.mock.assert_requests_are_append_only();
    }
}
