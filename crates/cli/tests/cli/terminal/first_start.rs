//! Tests for first-run setup, when no model is configured.

use serde_json::json;
use tenon_test_support::{Api, MockModel, Step, USER_SETTINGS_PATH, assert_contains_all, wait_until};

use super::{
    TerminalEnvironment, in_both_views,
    pty::{ENTER, ESCAPE, Terminal, UP},
};
use crate::environment::create_environment;

const MODEL_QUESTION: &str = "Which model should Tenon use?";

fn start_server_with_two_models(api: Api) -> MockModel {
    let model = MockModel::start(api, [Step::reply_text("Welcome.")]);
    model.serve_json("/v1/models", json!({ "data": [{ "id": "big" }, { "id": "small" }] }));
    model
}

#[test]
fn pasted_api_key_is_stored_without_echo_and_the_first_prompt_is_sent() {
    in_both_views(|env| {
        let model = start_server_with_two_models(Api::Chat);
        env.merge_settings(json!({ "providers": { "mistral": { "baseUrl": model.base_url() } } }));
        let mut tenon = env.open_terminal(&["hello"]);
        tenon.wait_for_texts(&["no model", "3. mistral", "needs an API key"]);
        tenon.answer_dialog(MODEL_QUESTION, "3").wait_for_text("Paste your mistral API key");
        tenon.paste_text("a-secret-test-key\n").wait_for_text("•••••");
        tenon
            .send(ENTER)
            .answer_dialog("2. small", "2")
            .wait_for_texts(&["Welcome.", "ask mode · mistral/small"]);
        assert_eq!(model.requests()[0].headers["authorization"], "Bearer a-secret-test-key");
        assert!(
            !tenon.output().contains("secret-test") && !env.read(USER_SETTINGS_PATH).contains("secret-test")
        );
        env.open_terminal(&[]).wait_for_text("ask mode · mistral/small");
    });
}

#[test]
fn server_is_added_by_url_after_an_invalid_url() {
    let (env, model) = (create_environment(), start_server_with_two_models(Api::Chat));
    let mut tenon = env.open_terminal(&[]);
    tenon
        .answer_dialog(MODEL_QUESTION, UP)
        .send(ENTER)
        .answer_dialog("URL?", "localhost")
        .send(ENTER)
        .wait_for_text("must start with http://");
    tenon.answer_dialog(MODEL_QUESTION, UP).send(ENTER).answer_dialog("URL?", &model.base_url()).send(ENTER);
    tenon
        .answer_dialog("Paste your server API key", ENTER)
        .answer_dialog("1. big", ENTER)
        .submit_and_wait("hello", "Welcome.");
    assert_contains_all(&env.read(USER_SETTINGS_PATH), &["server/big", &model.base_url()]);
}

#[test]
fn model_name_is_entered_manually_when_the_server_lists_no_models() {
    let (env, model) = (create_environment(), MockModel::start(Api::Chat, [Step::reply_text("Welcome.")]));
    model.set_scaled_to_zero(true);
    let mut tenon = env.open_terminal(&[]);
    tenon.answer_dialog(MODEL_QUESTION, UP).send(ENTER).answer_dialog("URL?", &model.base_url()).send(ENTER);
    tenon
        .answer_dialog("Paste your server API key", ENTER)
        .answer_dialog("Type the name of one", "tiny")
        .send(ENTER);
    model.set_scaled_to_zero(false);
    tenon.wait_for_text("ask mode · server/tiny");
    tenon.submit_and_wait("hello", "Welcome.");
}

#[test]
fn prompt_without_a_model_repeats_setup_and_is_preserved() {
    let env = create_environment();
    let mut tenon = env.open_terminal(&[]);
    tenon.answer_dialog(MODEL_QUESTION, ESCAPE).wait_for_no_text(MODEL_QUESTION);
    tenon.submit_text("my long thought").answer_dialog(MODEL_QUESTION, ESCAPE);
    tenon.wait_for_texts(&["no model is set", "❯ my long thought"]);
}

#[test]
fn login_reads_an_api_key_without_echo_and_models_lists_the_providers_models() {
    let (env, model) = (create_environment(), start_server_with_two_models(Api::Chat));
    env.merge_settings(json!({ "providers": { "lab": { "baseUrl": model.base_url() } } }));
    let mut login = Terminal::start(&env.build_command(&["login", "lab"]), 24, 100);
    login.wait_for_text("Paste your lab API key");
    wait_until("the echo is off", || !login.has_initial_termios());
    login.send("a-secret-test-key\n").assert_exit_code(0);
    login.assert_restored();
    assert!(!login.output().contains("secret-test"));
    assert_eq!(env.run(&["models"]).assert_exit_code(0).stdout, "lab/big\nlab/small\n");
    assert_eq!(model.auxiliary_requests()[0].headers["authorization"], "Bearer a-secret-test-key");
}
