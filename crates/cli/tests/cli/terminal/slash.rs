//! Tests for the slash commands that act on the conversation and the settings.

use serde_json::json;
use tenon_test_support::{Api, Step, USER_SETTINGS_PATH, assert_contains_all, open_connection};

use super::{
    TerminalEnvironment, in_both_views,
    pty::{DOWN, ENTER, ESCAPE, Terminal},
    shell_step,
};
use crate::environment::create_environment;

#[test]
fn help_lists_every_command_and_a_mistyped_one_is_not_sent() {
    let env = create_environment();
    let model = env.start_counting_model();
    let mut tenon = Terminal::start(&env.build_command(&["/help"]), 50, 100);
    let names = "help mcp plugins commands skills hooks permissions model context compact undo diff resume clear remote exit";
    names.split(' ').for_each(|name| _ = tenon.wait_for_text(&format!("\n  /{name} ")));
    tenon.send("?").wait_for_texts(&["ctrl+r", "search prompts"]);
    tenon.submit_text("\x15/udno").wait_for_text("did you mean /undo?");
    assert!(model.requests().is_empty());
}

#[test]
fn diff_shows_the_agents_edits_and_undo_reverts_them_with_their_turn() {
    in_both_views(|env| {
        let write = Step::call_tool("write", json!({ "path": "new.txt", "content": "fresh\n" }));
        let model = env.start_model(
            Api::Chat,
            [Step::reply_text("Hi."), write, Step::reply_text("Written."), Step::reply_text("Anew.")],
        );
        let mut tenon = env.open_terminal(&["--mode", "edit"]);
        tenon
            .submit_and_wait("hello", "Hi.")
            .submit_and_wait("/diff", "has changed no file")
            .submit_and_wait("write it", "Written.");
        tenon.submit_and_wait("/diff", "❯ /diff\n\n  new.txt +1 -0\n  1 + fresh");
        tenon.submit_and_wait("/undo", "Undid the last turn.");
        assert!(!env.file_exists("new.txt"));
        tenon.submit_and_wait(" better", "Anew.");
        assert_eq!(model.requests()[3].user_texts().last().unwrap(), "write it better");
        assert!(model.requests()[3].contains("Hi.") && !model.requests()[3].contains("Written."));
    });
}

#[test]
fn undo_reverts_formatter_changes_and_preserves_user_changes() {
    let env = create_environment();
    let edit =
        |path| Step::call_tool("edit", json!({ "path": path, "old_string": "old", "new_string": "new   " }));
    let model = env.start_model(
        Api::Chat,
        [edit("a"), edit("b"), Step::reply_text("Edited."), Step::reply_text("Anew.")],
    );
    env.merge_settings(json!({ "hooks": { "afterTool": [{ "command": "perl -pi -e 's/ +$//' a b" }] } }));
    ["a", "b"].iter().for_each(|file| env.write(file, "old\n"));
    let mut tenon = env.open_terminal(&["--mode", "full"]);
    tenon.submit_and_wait("edit them", "Edited.");
    assert_eq!(env.read("a"), "new\n");
    env.write("b", "mine\n");
    tenon.submit_and_wait("/undo", "Did not restore b");
    assert_eq!([env.read("a"), env.read("b")], ["old\n", "mine\n"]);
    tenon.submit_and_wait(" again", "Anew.");
    assert!(model.requests()[3].contains("its edits remain in: b."));
}

#[test]
fn plugins_can_be_created_and_checked_in_a_session() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, []);
    let mut tenon = env.open_terminal(&[]);
    tenon.submit_and_wait("/plugins new kit", "0 problems");
    env.write("kit/mcp.json", "{");
    tenon.submit_and_wait("/plugins check kit", "1 problem").wait_for_text("mcp.json:1");
}

#[test]
fn context_shows_token_usage_and_compact_summarizes_the_history() {
    in_both_views(|env| {
        let long_reply =
            Step::reply_text(&format!("{}First.", "filler ".repeat(20_000))).with_input_tokens(12_345);
        let model = env.start_model(
            Api::Chat,
            [long_reply, Step::reply_text("A summary."), Step::reply_text("Onward.")],
        );
        let mut tenon = env.open_terminal(&[]);
        tenon
            .submit_and_wait("hello", "First.")
            .submit_and_wait("/context", "Sent so far: 12,345 tokens, of which 0% were cache hits");
        tenon.wait_for_texts(&["tokens are in use", "Tool definitions", "Replies"]);
        tenon
            .submit_and_wait("/compact the cart", "Compacted the conversation")
            .submit_and_wait("go on", "Onward.");
        let requests = model.requests();
        assert!(requests[1].contains("the cart"));
        assert!(requests[2].contains("A summary.") && !requests[2].contains("filler"));
    });
}

#[test]
fn clear_starts_a_new_session_and_resume_restores_the_previous_one() {
    in_both_views(|env| {
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("about apples", "Reply 1.").submit_and_wait("/resume", "no other session");
        tenon.submit_text("/clear").submit_and_wait("about pears", "Reply 2.");
        assert!(!model.requests()[1].contains("apples"));
        tenon.submit_text("/resume").wait_for_texts(&["▌ ❯ about apples", "1/1"]);
        tenon
            .send(ENTER)
            .submit_and_wait("more", "Reply 3.")
            .wait_for_text("❯ about apples\n\n  Reply 1.\n\n❯ more");
        assert!(model.requests()[2].contains("apples") && !model.requests()[2].contains("pears"));
    });
}

#[test]
fn resume_during_a_turn_does_not_list_the_current_session() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
    let mut tenon = env.open_terminal(&["go"]);
    tenon.wait_for_text("Let me");
    tenon.submit_text("/resume").wait_for_text("no other session");
}

#[test]
fn model_lists_the_providers_models_and_saves_the_selection() {
    in_both_views(|env| {
        let model = env.start_counting_model();
        model.serve_json(
            "/v1/models",
            json!({ "data": [{ "id": "big" }, { "id": "model" }, { "id": "small" }] }),
        );
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_text("/model").wait_for_texts(&["❯ mock/model  in use", "mock/big", "Another provider"]);
        tenon.submit_text("sma").wait_for_text("ask mode · mock/small");
        tenon
            .submit_and_wait("hello", "Reply 1.")
            .submit_and_wait("/model nobody/x", "there is no provider `nobody`");
        assert_eq!(model.requests()[0].json["model"], "small");
        assert_contains_all(&env.read(USER_SETTINGS_PATH), &["mock/small"]);
    });
}

#[test]
fn permissions_lists_the_rules_and_deletes_a_saved_one() {
    let env = create_environment();
    env.merge_settings(json!({ "permissions": { "deny": ["shell(rm *)"] } }));
    let _model =
        env.start_model(Api::Chat, [shell_step("touch a"), Step::reply_text("Made."), shell_step("touch b")]);
    let mut tenon = env.open_terminal(&["go"]);
    tenon
        .answer_dialog("Run this command?", "a")
        .send(ENTER)
        .wait_for_text("Made.")
        .wait_for_no_text("to interrupt");
    tenon.submit_text("/permissions").wait_for_texts(&["shell(rm *)", "deny", "shell(touch *)", "allow"]);
    tenon.submit_text("touch").answer_dialog("Forget", ENTER).wait_for_no_text("shell(touch *)");
    tenon.send(ESCAPE).submit_text("again").wait_for_text("▌ touch b");
}

#[test]
fn hooks_commands_and_skills_list_the_configured_items() {
    let env = create_environment();
    env.merge_settings(json!({ "hooks": { "afterTool": [{ "match": "edit", "command": "cargo fmt" }] } }));
    env.write("~/.config/tenon/commands/review.md", "---\ndescription: Look for bugs\n---\nReview");
    env.write("~/.agents/skills/brew/SKILL.md", "---\nname: brew\ndescription: Make tea\n---\nBoil");
    let _model = env.start_counting_model();
    let mut tenon = env.open_terminal(&[]);
    tenon.submit_and_wait("/skills", "Make tea").submit_and_wait("/commands", "Look for bugs");
    tenon
        .submit_text("/hooks")
        .answer_dialog("afterTool edit  cargo fmt", ENTER)
        .wait_for_text("Timeout: 60 s");
}

#[test]
fn remote_shows_a_link_and_a_qr_code_and_listens_until_stopped() {
    let env = create_environment();
    env.merge_settings(json!({ "remoteListen": { "address": "127.0.0.1:0" } }));
    let _model = env.start_counting_model();
    let mut tenon = Terminal::start(&env.build_command(&["/remote"]), 60, 100);
    let text = tenon.wait_for_texts(&["http://127.0.0.1:", "█▀▀▀▀▀█"]).text();
    let address = text.split("http://").nth(1).unwrap().split('/').next().unwrap().parse().unwrap();
    assert!(open_connection(address).is_ok());
    tenon.submit_text("/remote devices").answer_dialog("Pair a device", DOWN).send(ESCAPE);
    tenon.submit_and_wait("/remote stop", "Remote control is off.");
    assert!(open_connection(address).is_err());
}
