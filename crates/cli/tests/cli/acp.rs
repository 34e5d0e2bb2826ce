//! Tests of `tenon acp` with a mock editor.

use std::time::Duration;

use serde_json::{Value, json};
use tenon_test_support::{
    Api, MockModel, RpcClient, Step, TestEnvironment, assert_contains_all, is_process_alive, wait_until,
};

use crate::{
    environment::{create_environment, fixture_server_path},
    remote::{RemoteServer, fetch_redirect_url},
};

const PERMISSION_METHOD: &str = "session/request_permission";
const PIXEL_PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

struct MockEditor {
    rpc: RpcClient,
    session_id: Value,
}

impl MockEditor {
    /// Starts Tenon outside the project, so that only the session's `cwd` can select the project.
    fn start(env: &TestEnvironment, capabilities: Value) -> Self {
        let mut command = env.build_command(&["acp"]);
        command.current_dir(&env.home);
        let mut rpc = RpcClient::spawn(command);
        let response = rpc
            .call_method("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
        assert_eq!(response["agentCapabilities"]["loadSession"], true, "{response:#}");
        Self { rpc, session_id: Value::Null }
    }

    fn with_session(env: &TestEnvironment) -> Self {
        let mut editor = Self::start(env, json!({}));
        editor.new_session(env, json!([]));
        editor
    }

    fn new_session(&mut self, env: &TestEnvironment, servers: Value) -> Value {
        let start_index = self.rpc.notifications.len();
        let response =
            self.rpc.call_method("session/new", json!({ "cwd": env.project, "mcpServers": servers }));
        self.session_id = response["sessionId"].clone();
        let is_for_session = |update: &Value| update["params"]["sessionId"] == self.session_id;
        assert!(
            !self.rpc.notifications[start_index..].iter().any(is_for_session),
            "a session update arrived before the session/new response"
        );
        response
    }

    fn load_session(&mut self, env: &TestEnvironment, session: &Value) -> Value {
        self.session_id = session.clone();
        self.rpc.notifications.clear();
        self.rpc.call_method(
            "session/load",
            json!({ "sessionId": session, "cwd": env.project, "mcpServers": [] }),
        )
    }

    fn send_blocks(&mut self, blocks: Value) -> u64 {
        self.rpc.send("session/prompt", json!({ "sessionId": self.session_id, "prompt": blocks }))
    }

    fn send_prompt(&mut self, text: &str) -> u64 {
        self.send_blocks(json!([{ "type": "text", "text": text }]))
    }

    #[track_caller]
    fn assert_stop_reason(&mut self, prompt_id: u64, reason: &str) {
        assert_eq!(
            self.rpc.wait_for_response(prompt_id),
            json!({ "stopReason": reason }),
            "{:#?}",
            self.rpc.notifications
        );
    }

    /// Runs a turn that needs no approval, and returns the agent's message text.
    #[track_caller]
    fn run_turn(&mut self, text: &str) -> String {
        self.rpc.notifications.clear();
        let prompt = self.send_prompt(text);
        self.assert_stop_reason(prompt, "end_turn");
        self.collect_text("agent_message_chunk")
    }

    /// Answers the next permission request with the option whose name starts with `name`. Returns its params.
    #[track_caller]
    fn select_option(&mut self, name: &str) -> Value {
        let mut request = self.rpc.wait_for_method(PERMISSION_METHOD);
        let mut options = request["params"]["options"].as_array().unwrap().iter();
        let option = options.find(|option| option["name"].as_str().unwrap().starts_with(name));
        let id = &option.unwrap_or_else(|| panic!("{request:#}"))["optionId"];
        self.rpc.send_response(&request, json!({ "outcome": { "outcome": "selected", "optionId": id } }));
        request["params"].take()
    }

    fn cancel(&mut self) {
        self.rpc.send_notification("session/cancel", json!({ "sessionId": self.session_id }));
    }

    fn get_updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.rpc.notifications.iter().map(|notification| &notification["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn collect_text(&self, kind: &str) -> String {
        self.get_updates(kind).iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    #[track_caller]
    fn wait_for_update(&mut self, kind: &str) -> Value {
        let is_expected = |message: &Value| message["params"]["update"]["sessionUpdate"] == kind;
        self.rpc.wait_for_message(&format!("the update {kind}"), is_expected)["params"]["update"].take()
    }
}

fn touch_step(file: &str) -> Step {
    Step::call_tool("shell", json!({ "command": format!("touch {file}") }))
}

#[test]
fn a_turn_streams_thoughts_text_calls_diffs_and_a_plan() {
    let env = create_environment();
    env.write("a.txt", "one\ntwo\n");
    let todos = json!({ "items": [{ "text": "Fix", "status": "active" }] });
    let read = Step::call_tool("read", json!({ "path": "a.txt", "offset": 2 }));
    let _model = env.start_model(
        Api::Chat,
        [
            read.with_reasoning("Hmm.").with_text("Looking.").with_chunk_delay(Duration::from_millis(20)),
            Step::call_tool("todos", todos),
            Step::call_tool("edit", json!({ "path": "a.txt", "old_string": "two", "new_string": "2" })),
            Step::reply_text("It is fixed."),
        ],
    );
    let mut editor = MockEditor::with_session(&env);
    let prompt = editor.send_prompt("fix it");
    let permission_request = editor.select_option("Allow");
    editor.assert_stop_reason(prompt, "end_turn");

    assert_eq!(env.read("a.txt"), "one\n2\n");
    assert_eq!(editor.collect_text("agent_thought_chunk"), "Hmm.");
    assert_eq!(editor.collect_text("agent_message_chunk"), "Looking.It is fixed.");
    assert_eq!(editor.collect_text("user_message_chunk"), "");
    assert_eq!(editor.get_updates("plan")[0]["entries"][0]["status"], "in_progress");
    let (calls, file) = (editor.get_updates("tool_call"), env.resolve_path("a.txt"));
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["kind"])), ["read", "think", "edit"]);
    assert_eq!(calls[0]["locations"], json!([{ "path": file, "line": 2 }]));
    let diff = json!({ "type": "diff", "path": file, "oldText": "one\ntwo\n", "newText": "one\n2\n" });
    let finished = editor.get_updates("tool_call_update").pop().unwrap();
    for tool_call in [&permission_request["toolCall"], finished] {
        assert_eq!((&tool_call["toolCallId"], &tool_call["content"][0]), (&calls[2]["toolCallId"], &diff));
    }
    assert_eq!(finished["status"], "completed");
    assert!(editor.get_updates("usage_update").pop().unwrap()["used"].as_u64() > Some(0));
    assert_eq!(editor.rpc.close_and_wait().assert_exit_code(0).stderr, "");
}

#[test]
fn a_call_can_be_rejected_allowed_once_or_allowed_always() {
    let env = create_environment();
    let shell_step = || Step::call_tool("shell", json!({ "command": "sh -c 'echo made >> log'" }));
    let set_step = |id| Step::call_tool("mcp__srv__set", json!({ "value": id }));
    env.add_fixture_server("srv", &[]);
    let model = env.start_model(
        Api::Chat,
        [shell_step(), shell_step(), set_step(1), set_step(2), Step::reply_text("Done.")],
    );
    let mut editor = MockEditor::with_session(&env);
    let prompt = editor.send_prompt("go");
    assert_contains_all(
        &editor.select_option("Reject")["toolCall"]["content"].to_string(),
        &["echo made >> log"],
    );
    editor.select_option("Allow");
    let options = editor.select_option("Always allow mcp(srv__set)")["options"].take();
    editor.assert_stop_reason(prompt, "end_turn");

    let kinds = Vec::from_iter(options.as_array().unwrap().iter().map(|option| &option["kind"]));
    assert_eq!(kinds, ["allow_once", "allow_always", "reject_once"]);
    assert_contains_all(&model.last_tool_results()[0], &["declined"]);
    assert_eq!((env.read("log").as_str(), model.last_tool_results()[3].as_str()), ("made\n", "ok"));
}

#[test]
fn turn_is_cancellable_while_streaming_or_awaiting_approval_and_failure_is_an_error() {
    let env = create_environment();
    let error_step = Step::http_response(400, r#"{"error":{"message":"no such model"}}"#);
    let _model = env.start_model(
        Api::Chat,
        [Step::stall_stream(), touch_step("marker"), error_step, Step::reply_text("Here.")],
    );
    let mut editor = MockEditor::with_session(&env);
    let streaming_prompt = editor.send_prompt("think");
    editor.wait_for_update("agent_message_chunk");
    editor.cancel();
    // An editor need not wait for the cancelled turn before it sends the next.
    let approval_prompt = editor.send_prompt("touch it");
    editor.assert_stop_reason(streaming_prompt, "cancelled");

    let request = editor.rpc.wait_for_method(PERMISSION_METHOD);
    editor.cancel();
    editor.assert_stop_reason(approval_prompt, "cancelled");
    editor.rpc.send_response(&request, json!({ "outcome": { "outcome": "selected", "optionId": "once" } }));

    let failing_prompt = editor.send_prompt("again");
    assert_contains_all(
        &editor.rpc.wait_for_response(failing_prompt)["error"]["message"].to_string(),
        &["no such model"],
    );
    assert_eq!(editor.run_turn("there?"), "Here.");
    assert!(!env.file_exists("marker"));
}

#[test]
fn a_session_is_listed_and_loaded_with_its_transcript() {
    let env = create_environment();
    env.write("a.txt", "one\n");
    let steps = [
        Step::call_tool("read", json!({ "path": "a.txt" })),
        Step::reply_text("First."),
        Step::reply_text("Second."),
    ];
    let model = env.start_model(Api::Chat, steps);
    let mut first = MockEditor::with_session(&env);
    first.run_turn("hello");
    let session = first.session_id.clone();
    first.rpc.close_and_wait().assert_exit_code(0);

    let mut editor = MockEditor::start(&env, json!({}));
    let session_info =
        editor.rpc.call_method("session/list", json!({ "cwd": env.project }))["sessions"][0].take();
    assert_eq!((&session_info["sessionId"], &session_info["title"]), (&session, &json!("hello")));
    assert_contains_all(&editor.load_session(&env, &json!("nothing"))["error"].to_string(), &["no session"]);
    // On the second load, the session is still open and a trust question is pending.
    for settings in ["{}", r#"{ "permissions": { "allow": ["shell"] } }"#] {
        env.write(".tenon/settings.json", settings);
        assert_eq!(editor.load_session(&env, &session)["modes"]["currentModeId"], "ask");
        assert_eq!(
            [editor.collect_text("user_message_chunk"), editor.collect_text("agent_message_chunk")],
            ["hello", "First."]
        );
        assert_eq!(editor.get_updates("tool_call_update")[0]["status"], "completed");
    }
    let prompt = editor.send_prompt("more");
    editor.select_option("No");
    editor.assert_stop_reason(prompt, "end_turn");
    assert!(model.requests()[2].contains("First."));

    assert_eq!(editor.rpc.call_method("session/close", json!({ "sessionId": session })), json!({}));
    let prompt = editor.send_prompt("anyone?");
    assert!(editor.rpc.wait_for_response(prompt)["error"].is_object());
}

#[test]
fn modes_can_be_switched_but_not_to_full() {
    let env = create_environment();
    let write = Step::call_tool("write", json!({ "path": "new.txt", "content": "new" }));
    let _model = env.start_model(Api::Chat, [write, Step::reply_text("Done.")]);
    let mut editor = MockEditor::start(&env, json!({}));
    let modes = editor.new_session(&env, json!([]))["modes"]["availableModes"].take();
    let ids = Vec::from_iter(modes.as_array().unwrap().iter().map(|mode| &mode["id"]));
    assert_eq!(ids, ["ask", "edit", "auto", "plan"]);
    let session = editor.session_id.clone();
    let mut set_mode =
        |mode| editor.rpc.call_method("session/set_mode", json!({ "sessionId": session, "modeId": mode }));
    assert_contains_all(&set_mode("full")["error"].to_string(), &["not among"]);
    assert_eq!(set_mode("edit"), json!({}));

    editor.run_turn("write");
    let diff = &editor.get_updates("tool_call_update")[0]["content"][0];
    assert_eq!((&diff["oldText"], &diff["newText"]), (&Value::Null, &json!("new")));
}

#[test]
fn slash_commands_are_advertised_and_reply_with_text() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let _model = env.start_model(Api::Chat, [Step::reply_text("First."), Step::reply_text("Second.")]);
    let mut editor = MockEditor::with_session(&env);
    let menu = editor.wait_for_update("available_commands_update")["availableCommands"].take();
    let find_command = |name| menu.as_array().unwrap().iter().find(|command| command["name"] == name);
    assert_eq!(find_command("compact").unwrap()["input"]["hint"], "[FOCUS]");
    assert_eq!(find_command("clear"), None);
    let prompt = editor.send_prompt("/clear");
    assert_contains_all(
        &editor.rpc.wait_for_response(prompt)["error"].to_string(),
        &["only in the terminal"],
    );

    assert_contains_all(&editor.run_turn("/mcp"), &["`srv`"]);
    assert_contains_all(&editor.run_turn("/context"), &["tokens are in use"]);
    for (command, code, text) in [
        ("/permissions nonsense", "invalid_request", "usage"),
        ("/udno", "unknown_command", "did you mean /undo?"),
    ] {
        let prompt = editor.send_prompt(command);
        assert_contains_all(&editor.rpc.wait_for_response(prompt)["error"].to_string(), &[code, text]);
    }
    assert_eq!([editor.run_turn("one"), editor.run_turn("two")], ["First.", "Second."]);
    let undo_reply = editor.run_turn("/undo");
    assert!(!undo_reply.is_empty() && !undo_reply.contains("First."), "{undo_reply}");
}

#[test]
fn images_embedded_resources_and_linked_files_reach_the_model() {
    let env = create_environment();
    env.write("my notes.txt", "linked words");
    env.write("locked.txt", "locked words");
    env.merge_settings(json!({ "permissions": { "deny": ["read(locked.txt)"] } }));
    let model = env.start_model(Api::Chat, [Step::reply_text("Seen.")]);
    let mut editor = MockEditor::with_session(&env);
    let link = |name| json!({ "type": "resource_link", "name": name, "uri": format!("file://{}/{name}", env.project.display()) });
    let prompt = editor.send_blocks(json!([
        { "type": "text", "text": "compare" },
        link("my%20notes.txt"),
        link("locked.txt"),
        { "type": "resource", "resource": { "uri": "untitled:1", "text": "unsaved words" } },
        { "type": "image", "mimeType": "image/png", "data": PIXEL_PNG_BASE64 },
    ]));
    editor.assert_stop_reason(prompt, "end_turn");
    let request = &model.requests()[0];
    assert!(request.contains("linked words") && request.contains("unsaved words"));
    assert!(!request.contains("locked words"));
    assert_eq!(request.image_count(), 1);
}

#[test]
fn editor_servers_are_callable_show_forms_and_stop_on_disconnect() {
    let env = create_environment();
    env.add_fixture_server("mine", &[]);
    let env_step = |server| Step::call_tool(server, json!({ "name": "WHOSE" }));
    let steps = [
        env_step("mcp__theirs__env"),
        env_step("mcp__mine__env"),
        Step::call_tool("mcp__theirs__ask", json!({})),
    ];
    let model = env.start_model(Api::Chat, steps.into_iter().chain([Step::reply_text("Done.")]));
    let server_entry = |name| {
        let (args, env) =
            (["--quirks", "--started", "pid"], json!([{ "name": "WHOSE", "value": "${AS_IT_IS}" }]));
        json!({ "name": name, "command": fixture_server_path(), "args": args, "env": env })
    };
    let mut editor = MockEditor::start(&env, json!({ "elicitation": { "form": {} } }));
    editor.new_session(&env, json!([server_entry("theirs"), server_entry("mine")]));
    let prompt = editor.send_prompt("go");
    let form = editor.rpc.wait_for_method("elicitation/create");
    assert_contains_all(&form["params"].to_string(), &["theirs", "Which color?", "green"]);
    editor.rpc.send_response(&form, json!({ "action": "accept", "content": { "color": "red" } }));
    editor.assert_stop_reason(prompt, "end_turn");

    assert_eq!(model.last_tool_results()[..2], ["${AS_IT_IS}", "(unset)"]);
    assert_contains_all(&model.last_tool_results()[2], &["red"]);
    editor.rpc.close_and_wait().assert_exit_code(0);
    wait_until("the server has exited", || !is_process_alive(&env.read("pid")));
}

#[test]
fn trust_is_requested_on_the_first_prompt() {
    let env = create_environment();
    env.write(".tenon/settings.json", r#"{ "permissions": { "allow": ["shell(touch *)", "edit"] } }"#);
    let _model = env.start_model(Api::Chat, [touch_step("marker"), Step::reply_text("Done.")]);
    let mut editor = MockEditor::with_session(&env);
    let prompt = editor.send_prompt("never mind");
    editor.rpc.wait_for_method(PERMISSION_METHOD);
    editor.cancel();
    editor.assert_stop_reason(prompt, "cancelled");
    assert_contains_all(&editor.collect_text("agent_message_chunk"), &["not trusted", "tenon trust"]);

    editor.new_session(&env, json!([]));
    let prompt = editor.send_prompt("go");
    assert_contains_all(
        &editor.select_option("Yes")["toolCall"].to_string(),
        &["Trust this project?", "shell(touch *)"],
    );
    editor.assert_stop_reason(prompt, "end_turn");
    assert!(env.file_exists("marker"));
}

#[test]
fn onboarding_selects_a_model_and_api_key_entry_requires_the_terminal() {
    let env = create_environment();
    let model = MockModel::start(Api::Chat, [Step::reply_text("Hello.")]);
    model.serve_json("/v1/models", json!({ "data": [{ "id": "small" }] }));
    env.merge_settings(
        json!({ "providers": { "mock": { "api": "openai-chat", "baseUrl": model.base_url() } } }),
    );
    let mut editor = MockEditor::with_session(&env);
    let prompt = editor.send_prompt("hi");
    editor.select_option("anthropic");
    assert_eq!(editor.rpc.wait_for_response(prompt)["error"]["data"]["code"], "model_not_configured");
    assert_contains_all(
        &editor.collect_text("agent_message_chunk"),
        &["Paste your anthropic API key", "tenon login"],
    );

    let prompt = editor.send_prompt("hi");
    editor.select_option("mock");
    editor.select_option("small");
    editor.assert_stop_reason(prompt, "end_turn");
    // The session keeps the ID that the editor received before a model was selected.
    let session = editor.session_id.clone();
    editor.load_session(&env, &session);
    assert_eq!(editor.collect_text("agent_message_chunk"), "Hello.");
}

#[test]
fn failed_session_open_reports_the_cause() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, []);
    env.merge_settings(json!({ "mcpServers": { "vital": { "command": "./missing", "required": true } } }));
    let mut editor = MockEditor::start(&env, json!({}));
    for (cwd, cause) in
        [(json!("project"), "not the absolute path"), (json!(env.project), "required server vital")]
    {
        let response = editor.rpc.call_method("session/new", json!({ "cwd": cwd, "mcpServers": [] }));
        assert_contains_all(&response["error"]["message"].to_string(), &[cause]);
    }
}

#[test]
fn disconnect_ends_a_session_that_is_opening_or_running_a_command() {
    let env = create_environment();
    let command = "echo $$ > pid; echo begun; sleep 999";
    let _model = env.start_model(Api::Chat, [Step::call_tool("shell", json!({ "command": command }))]);
    let mut editor = MockEditor::with_session(&env);
    editor.send_prompt("go");
    editor.select_option("Allow");
    editor.rpc.wait_for_message("the output of the running command", |message| {
        message["params"]["update"]["content"][0]["content"]["text"] == "```\nbegun\n```"
    });
    editor.rpc.close_and_wait().assert_exit_code(0);
    wait_until("the command has exited", || !is_process_alive(&env.read("pid")));

    env.add_fixture_server("slow", &["--delay-ms", "999000"]);
    env.merge_settings(json!({ "mcpServers": { "slow": { "required": true, "startup_timeout_sec": 999 } } }));
    let mut editor = MockEditor::start(&env, json!({}));
    editor.rpc.send("session/new", json!({ "cwd": env.project, "mcpServers": [] }));
    wait_until("the server starts", || env.count_server_starts("slow") == 1);
    editor.rpc.close_and_wait().assert_exit_code(0);
    wait_until("the server has exited", || !is_process_alive(&env.read("~/slow.pid")));
}

#[test]
fn login_completes_with_the_redirect_url_in_a_slash_command() {
    let env = create_environment();
    let _remote = RemoteServer::start(&env, "s", &["--oauth"]);
    let echo = Step::call_tool("mcp__s__echo", json!({ "text": "inside" }));
    let model = env.start_model(Api::Chat, [echo, Step::reply_text("Done.")]);
    let mut editor = MockEditor::with_session(&env);
    let reply = editor.run_turn("/plugins login s");
    assert_contains_all(&reply, &["/plugins login s URL"]);
    let redirect_url =
        fetch_redirect_url(reply.split_whitespace().find(|word| word.contains("/authorization?")).unwrap());

    let tampered_url = redirect_url.replace("state=", "state=x");
    let prompt = editor.send_prompt(&format!("/plugins login s {tampered_url}"));
    assert_contains_all(&editor.rpc.wait_for_response(prompt)["error"].to_string(), &["not from this login"]);
    assert_contains_all(&editor.run_turn(&format!("/plugins login s {redirect_url}")), &["Logged in"]);
    editor.run_turn("use it");
    assert_eq!(model.last_tool_results(), ["inside"]);
    assert!(!model.requests()[0].contains("code=granted"));
}

#[test]
fn prompt_fails_if_the_api_key_is_missing_or_the_provider_is_unknown() {
    for (model, cause) in [("anthropic/any", "ANTHROPIC_API_KEY"), ("nowhere/any", "nowhere")] {
        let env = create_environment();
        env.merge_settings(json!({ "model": model }));
        let mut editor = MockEditor::with_session(&env);
        let prompt = editor.send_prompt("hi");
        editor.select_option("Dismiss");
        let error = editor.rpc.wait_for_response(prompt)["error"].to_string();
        assert_contains_all(&error, &["model_not_configured", cause]);
    }
}

#[test]
fn api_key_variable_of_a_provider_added_during_the_session_is_withheld() {
    let mut env = create_environment();
    env.set_env("LAB_KEY", "lab-value");
    let list_variable = || Step::call_tool("shell", json!({ "command": "echo ${LAB_KEY:+present}." }));
    let steps = [list_variable(), Step::reply_text("One."), list_variable(), Step::reply_text("Two.")];
    let model = env.start_model(Api::Chat, steps);
    env.merge_settings(json!({ "mode": "full" }));
    let mut editor = MockEditor::with_session(&env);
    editor.run_turn("before");

    let provider = json!({ "api": "openai-chat", "baseUrl": model.base_url(), "apiKey": "${LAB_KEY}" });
    env.merge_settings(json!({ "providers": { "lab": provider } }));
    editor.run_turn("after");
    let results = model.last_tool_results();
    assert_eq!([results[0].trim(), results[1].trim()], ["present.", "."]);
}
