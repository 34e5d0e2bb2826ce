//! End-to-end tests of scale-to-zero endpoints. Pings and idle timeouts are tested in `tenon-model`.

use serde_json::json;
use tenon_test_support::{Api, Step};

use crate::environment::create_environment;

#[test]
fn prompt_waits_for_cold_start_and_is_sent_once() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [Step::reply_text("good morning")]);
    env.merge_settings(json!({ "providers": { "mock": { "sleeps": true } } }));
    model.set_scaled_to_zero(true);
    let mut tenon = env.spawn(&["-p", "hello"]);
    assert!(tenon.read_stderr_line().unwrap().starts_with("waking the model"));
    assert!(model.requests().is_empty());
    model.set_scaled_to_zero(false);
    assert_eq!(tenon.wait_for_output().assert_exit_code(0).stdout, "good morning\n");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn cold_start_behind_a_responsive_gateway_consumes_no_retries() {
    let env = create_environment();
    let unavailable = || Step::http_response(503, "loading").with_header("retry-after", "0");
    let _model =
        env.start_model(Api::Chat, [unavailable(), unavailable(), unavailable(), Step::reply_text("warm")]);
    env.merge_settings(json!({ "providers": { "mock": { "sleeps": true, "maxAttempts": 1 } } }));
    assert!(env.run(&["-p", "hello"]).assert_exit_code(0).stderr.contains("waking the model"));
}
