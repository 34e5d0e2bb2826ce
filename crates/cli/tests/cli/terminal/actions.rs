//! Tests each action in both views: with its default key, and rebound to F5 with the default disabled.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use super::{
    KEYBINDINGS_PATH, TerminalEnvironment, in_both_views, last_prompt,
    pty::{ENTER, Terminal, UP},
    shell_step,
};
use crate::environment::create_environment;

const F5: &str = "\x1b[15~";
const F6: &str = "\x1b[17~";
const HOME: &str = "\x1b[H";
const LEFT: &str = "\x1b[D";
const ONE_PIXEL_PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Defines a test per row: `test_name: action default_key key_bytes => check`. `check` receives the bytes
/// of the key to press.
macro_rules! actions {
    ($($test:ident: $action:literal $key:literal $bytes:literal => $check:expr;)*) => {
        const DEFAULTS: [(&str, &str); 22] = [$(($key, $bytes)),*];
        $(#[test]
        fn $test() {
            let check: fn(&mut TestEnvironment, &str) = $check;
            in_both_views(|env| check(env, $bytes));
            in_both_views(|env| {
                env.write(KEYBINDINGS_PATH, json!({ "f5": $action, $key: null }).to_string());
                check(env, F5);
            });
        })*
    };
}

actions! {
    send: "send" "enter" "\r" => |env, key| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("hello").wait_for_text("❯ hello");
        tenon.send(key).wait_for_text("Reply 1.");
    };
    newline: "newline" "alt+enter" "\x1b\r" => |env, key| assert_prompt_after_keys(env, &["one", key, "two"], "one\n  two");
    mode: "mode" "shift+tab" "\x1b[Z" => |env, key| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        for mode in ["edit", "auto", "plan", "ask"] {
            tenon.send(key).wait_for_text(&format!("{mode} mode"));
        }
    };
    interrupt: "interrupt" "escape" "\x1b" => |env, key| {
        let _model = env.start_model(Api::Chat, [Step::stall_stream()]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_text("Let me");
        tenon.send(key).wait_for_text("Interrupted");
    };
    cancel: "cancel" "ctrl+c" "\x03" => |env, key| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("a draft").wait_for_text("a draft");
        tenon.send(key).wait_for_no_text("a draft");
        tenon.send(key).wait_for_text("again to exit");
        tenon.send(key).assert_exit_code(0);
    };
    exit: "exit" "ctrl+d" "\x04" => |env, key| {
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("xy").send(HOME).send(key).wait_for_text("❯ y\n");
        tenon.send(key).send(key).assert_exit_code(0);
    };
    history_back: "history-back" "up" "\x1b[A" => |env, key| {
        open_with_history(env).send(key).send(key).send("!").wait_for_text("❯ first!");
    };
    history_forward: "history-forward" "down" "\x1b[B" => |env, key| {
        let mut tenon = open_with_history(env);
        tenon.send("draft").send(UP).send(UP).send(key).wait_for_text("❯ second");
        tenon.send(key).wait_for_text("❯ draft");
    };
    history_search: "history-search" "ctrl+r" "\x12" => |env, key| {
        let mut tenon = open_with_history(env);
        tenon.send(key).wait_for_texts(&["Search earlier prompts", "❯ second", "first"]);
        tenon.submit_text("fir").send("!").wait_for_text("❯ first!");
    };
    clear_screen: "clear-screen" "ctrl+l" "\x0c" => |env, key| {
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("hello", "Reply 1.").send(key).wait_for_no_text("Reply 1.").wait_for_text("ask mode");
        tenon.submit_and_wait("again", "Reply 2.");
        model.assert_requests_are_append_only();
    };
    todos: "todos" "ctrl+t" "\x14" => |env, key| {
        let items = json!({ "items": [{ "text": "Look", "status": "done" }, { "text": "Leap" }] });
        let _model = env.start_model(Api::Chat, [Step::call_tool("todos", items), Step::reply_text("Planned.")]);
        let mut tenon = env.open_terminal(&[]);
        tenon.submit_and_wait("plan", "Planned.").send(key).wait_for_text("Todos 1/2");
        tenon.send(key).wait_for_no_text("Todos 1/2");
    };
    editor: "editor" "ctrl+g" "\x07" => |env, key| {
        env.set_env("EDITOR", "printf ' and more' >>");
        assert_prompt_after_keys(env, &["some", key], "some and more");
    };
    paste_image: "paste-image" "ctrl+v" "\x16" => |env, key| {
        env.write("~/clipboard", BASE64_STANDARD.decode(ONE_PIXEL_PNG).unwrap());
        env.install_script("wl-paste", "cat ~/clipboard");
        env.set_env("WAYLAND_DISPLAY", "none");
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send(key).wait_for_text("[Image #1]");
        tenon.submit_and_wait(" what is this?", "Reply 1.");
        assert_eq!(model.requests()[0].image_count(), 1);
    };
    transcript: "transcript" "ctrl+o" "\x0f" => |env, key| {
        env.write("notes", "the file's own words");
        let _model = env.start_model(Api::Chat, [Step::call_tool("read", json!({ "path": "notes" })), Step::reply_text("Seen.")]);
        let mut tenon = env.open_terminal(&[]);
        assert!(!tenon.submit_and_wait("look", "Seen.").text().contains("own words"));
        tenon.send(key).wait_for_text("the file's own words");
        tenon.send(key).wait_for_no_text("own words").wait_for_text("Seen.");
    };
    complete: "complete" "tab" "\t" => |env, key| assert_prompt_after_keys(env, &["/comp", key, "now"], "/compact now");
    line_start: "line-start" "ctrl+a" "\x01" => |env, key| assert_prompt_after_keys(env, &["one two", key, "|"], "|one two");
    line_end: "line-end" "ctrl+e" "\x05" => |env, key| assert_prompt_after_keys(env, &["one two", HOME, key, "|"], "one two|");
    word_left: "word-left" "alt+b" "\x1bb" => |env, key| assert_prompt_after_keys(env, &["one two", key, "|"], "one |two");
    word_right: "word-right" "alt+f" "\x1bf" => |env, key| assert_prompt_after_keys(env, &["one two", HOME, key, "|"], "one| two");
    delete_word: "delete-word" "ctrl+w" "\x17" => |env, key| assert_prompt_after_keys(env, &["one two", key, "|"], "one |");
    delete_to_start: "delete-to-start" "ctrl+u" "\x15" => |env, key| assert_prompt_after_keys(env, &["one two", LEFT, key, "|"], "|o");
    delete_to_end: "delete-to-end" "ctrl+k" "\x0b" => |env, key| assert_prompt_after_keys(env, &["one two", LEFT, key, "|"], "one tw|");
}

#[track_caller]
fn assert_prompt_after_keys(env: &TestEnvironment, keys: &[&str], expected: &str) {
    let _model = env.start_counting_model();
    env.open_terminal(&[]).send(&keys.concat()).wait_for_text(&format!("❯ {expected}\n"));
}

/// Runs a session that submits `first` and `second`, then starts and returns a new one.
fn open_with_history(env: &TestEnvironment) -> Terminal {
    let _model = env.start_counting_model();
    env.open_terminal(&[])
        .submit_and_wait("first", "Reply 1.")
        .submit_and_wait("second", "Reply 2.")
        .send("\x04")
        .assert_exit_code(0);
    env.open_terminal(&[])
}

#[test]
fn a_key_that_is_bound_to_null_does_nothing() {
    in_both_views(|env| {
        let mut bindings: Map<_, _> = DEFAULTS.iter().map(|(key, _)| ((*key).into(), Value::Null)).collect();
        bindings.insert("f5".into(), "send".into());
        env.write(KEYBINDINGS_PATH, Value::from(bindings).to_string());
        let model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        tenon.send("zero").send(F5).wait_for_text("Reply 1.");
        tenon.send("one two").send(LEFT);
        // Separate the keys with the unbound F6, so that no two are decoded as one sequence.
        DEFAULTS.iter().for_each(|(_, bytes)| _ = tenon.send(F6).send(bytes));
        tenon.send(F6).send("|").send(F5).wait_for_texts(&["Reply 1.", "Reply 2.", "ask mode"]);
        assert_eq!(last_prompt(&model), "one tw|o");
    });
}

#[test]
fn invalid_bindings_are_reported_at_startup_and_valid_ones_still_apply() {
    in_both_views(|env| {
        env.write(
            KEYBINDINGS_PATH,
            "{\n\"hyper+x\": \"mode\",\n\"f6\": \"mdoe\",\n\"f7\": 7,\n\"f5\": \"mode\"\n}",
        );
        let _model = env.start_counting_model();
        let mut tenon = env.open_terminal(&[]);
        let lines = ["keybindings.json:2", "keybindings.json:3", "keybindings.json:4"];
        tenon.wait_for_texts(&lines).wait_for_texts(&["`hyper+x` is not a key", "`mode`?"]);
        tenon.send(F6).send(F5).send("x").wait_for_texts(&["❯ x", "edit mode"]);
    });
}

#[test]
fn bindings_apply_in_dialogs_and_their_hints() {
    in_both_views(|env| {
        env.write(KEYBINDINGS_PATH, r#"{ "f5": "send", "enter": null, "f6": "history-forward" }"#);
        let model = env.start_model(Api::Chat, [shell_step("touch made"), Step::reply_text("As you wish.")]);
        let mut tenon = env.open_terminal(&["go"]);
        tenon.wait_for_text("f5 choose");
        tenon.send(ENTER).send(F6).send(F6).send(F5).wait_for_text("f5 decline");
        tenon.send("not now").send(F5).wait_for_text("As you wish.");
        assert_contains_all(&model.last_tool_results()[0], &["not now"]);
        assert!(!env.file_exists("made"));
    });
}

#[test]
fn keytest_prints_each_keys_name_action_and_bytes() {
    let env = create_environment();
    env.write(KEYBINDINGS_PATH, r#"{ "f5": "mode" }"#);
    let mut keytest = Terminal::start(&env.build_command(&["keytest"]), 24, 100);
    keytest.wait_for_text("Press keys");
    keytest.send("\r").wait_for_text("cannot distinguish it from enter");
    keytest.send("\x1b[13;2u\x1b[27;2;13~").send(F5).send("\x03").assert_exit_code(0);
    keytest.assert_restored();
    let words = Vec::from_iter(keytest.text().split_whitespace()).join(" ");
    let shift_enter = [r"shift+enter newline sent \x1b[13;2u", r"shift+enter newline sent \x1b[27;2;13~"];
    assert_contains_all(
        &words,
        &[r"enter send sent \r", r"f5 mode sent \x1b[15~", shift_enter[0], shift_enter[1]],
    );
}
