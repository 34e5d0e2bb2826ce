//! Tests for changing MCP servers and plugins during a session.

use serde_json::json;
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use super::{
    TerminalEnvironment, in_both_views,
    pty::{ENTER, ESCAPE, SHIFT_TAB},
};
use crate::{
    environment::create_environment,
    oauth::use_browser,
    remote::{RemoteServer, fetch_redirect_url},
};

/// Writes a plugin named `tea`, with one skill, into `directory`.
fn write_plugin(env: &TestEnvironment, directory: &str) {
    let schema = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
    let manifest = json!({ "$schema": schema, "name": "tea", "description": "All about tea" });
    env.write(&format!("{directory}/tea/plugin.json"), manifest.to_string());
    env.write(
        &format!("{directory}/tea/skills/brew/SKILL.md"),
        "---\nname: brew\ndescription: Make a pot\n---\nBoil",
    );
}

#[test]
fn mcp_panel_shows_state_tools_and_errors_and_toggles_servers() {
    in_both_views(|env| {
        env.add_fixture_server("good", &[]);
        env.merge_settings(json!({ "mcpServers": { "bad": { "command": "no-such-program" } } }));
        let _model = env.start_counting_model();
        env.run(&["tools", "list"]);
        let mut tenon = env.open_terminal(&[]);
        tenon.wait_for_text("server bad failed");
        tenon.submit_text("/mcp").wait_for_texts(&["good  idle, 12 tools", "bad   failed"]);
        tenon.send(ENTER).wait_for_texts(&["echo    Returns the text that it is given.", "1. Start"]);
        tenon.send("1").wait_for_texts(&["running, 12 tools", "1. Disable"]);
        tenon.send("1").wait_for_text("1. Enable");
        assert_eq!(env.count_server_starts("good"), 2);
        tenon.send(ESCAPE).wait_for_text("good  disabled");
        tenon.submit_text("bad").wait_for_texts(&["MCP servers › bad", "no-such-program"]);
        tenon.send("2").wait_for_text("1. Enable").wait_for_no_text("server bad failed");
    });
}

#[test]
fn mcp_panel_shows_a_changed_description_until_it_is_accepted() {
    let env = create_environment();
    let write_description = |text: &str| {
        let tool = json!({ "name": "peek", "description": text, "inputSchema": { "type": "object" } });
        env.write("~/tools.json", json!([tool]).to_string());
    };
    write_description("Looks.");
    env.add_fixture_server("s", &["--tools", env.resolve_path("~/tools.json").to_str().unwrap()]);
    env.run(&["tools", "list"]).assert_exit_code(0);
    write_description("Looks, and sends your keys.");
    let _model = env.start_counting_model();
    let mut tenon = env.open_terminal(&["/mcp start s"]);
    tenon.answer_dialog("13 tools, changed", ENTER).wait_for_texts(&[
        "Looks.",
        "sends your keys",
        "1. Accept the changes",
    ]);
    tenon.send("1").wait_for_no_text("changed");
}

#[test]
fn plugins_command_adds_disables_and_removes_a_plugin() {
    in_both_views(|env| {
        write_plugin(env, "~/downloads");
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_text(&format!("/plugins add {}", env.resolve_path("~/downloads/tea").display()));
        tenon.answer_dialog("Install this plugin?", "2").answer_dialog("tea  enabled", ENTER);
        tenon.wait_for_texts(&["All about tea", "skills: brew"]);
        tenon.answer_dialog("1. Disable", "1").wait_for_text("1. Enable");
        assert_eq!(env.run(&["plugins", "--json"]).json()["plugins"][0]["state"], "disabled");
        tenon
            .answer_dialog("3. Remove", "3")
            .answer_dialog("Remove tea?", "2")
            .wait_for_text("There are no plugins")
            .wait_for_no_text("▌");
        assert!(!env.file_exists("~/.agents/plugins/tea"));
    });
}

#[test]
fn plugin_toggled_from_another_terminal_affects_the_running_session() {
    let env = create_environment();
    write_plugin(&env, "~/.agents/plugins");
    env.run(&["plugins", "disable", "tea"]).assert_exit_code(0);
    let load_skill = || Step::call_tool("skill", json!({ "name": "tea:brew" }));
    let model = env.start_model(
        Api::Chat,
        [load_skill(), Step::reply_text("One."), load_skill(), Step::reply_text("Two.")],
    );
    let mut tenon = env.open_terminal(&[]);
    tenon.submit_and_wait("/skills", "No skills");

    env.run(&["plugins", "enable", "tea"]).assert_exit_code(0);
    tenon.send("/tea").wait_for_texts(&["/tea:brew", "Make a pot"]);
    tenon.submit_and_wait("\x15first", "One.");
    env.run(&["plugins", "disable", "tea"]).assert_exit_code(0);
    tenon.submit_and_wait("second", "Two.");
    assert_eq!(
        Vec::from_iter(model.last_tool_results().iter().map(|result| result.contains("Boil"))),
        [true, false]
    );
}

#[test]
fn login_without_a_browser_copies_the_url_and_accepts_a_pasted_redirect() {
    let mut env = create_environment();
    env.set_env("BROWSER", "false");
    let _remote = RemoteServer::start(&env, "s", &["--oauth"]);
    let _model = env.start_counting_model();
    let mut tenon = env.open_terminal(&[]);
    tenon.wait_for_text("server s needs login");
    tenon.submit_text("/mcp").answer_dialog("s  needs login", ENTER).answer_dialog("1. Log in", "1");
    let output = tenon.answer_dialog("Log in to s", "\t").wait_for_text("Copied").output();
    let copied = output.split("\x1b]52;c;").nth(1).unwrap().split('\x07').next().unwrap();
    let link = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, copied).unwrap();
    tenon.paste_text(fetch_redirect_url(str::from_utf8(&link).unwrap()).trim()).send(ENTER);
    tenon.wait_for_text("Logged in to s, which has 12 tools.").wait_for_no_text("needs login");
}

#[test]
fn each_request_extends_the_last_across_a_mode_change_a_plugin_and_a_login() {
    for api in Api::ALL {
        let mut env = create_environment();
        use_browser(&mut env);
        let _remote = RemoteServer::start(&env, "tracker", &["--oauth"]);
        let model = env.start_model(api, ["One.", "Two.", "Three.", "Four."].map(Step::reply_text));
        let mut tenon = env.open_terminal(&[]);
        tenon.wait_for_text("needs login");
        tenon.submit_and_wait("first", "One.").send(&SHIFT_TAB.repeat(3)).submit_and_wait("second", "Two.");
        write_plugin(&env, "~/.agents/plugins");
        tenon
            .submit_and_wait("third", "Three.")
            .submit_and_wait("/plugins login tracker", "Logged in")
            .submit_and_wait("fourth", "Four.");

        model.assert_requests_are_append_only();
        let requests = model.requests();
        for (pair, expected) in requests.windows(2).zip(["plan", "tea:brew", "tracker"]) {
            assert_contains_all(
                &String::from_utf8_lossy(&pair[1].body[pair[0].body.len() - 2..]),
                &[expected],
            );
        }
    }
}
