//! Tests of `tenon serve` with mock MCP clients.

use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;
use serde_json::{Value, json};
use tenon_test_support::{
    RpcClient, TestEnvironment, assert_contains_all, create_http_client, is_process_alive,
    serve::{ServeProcess, build_call_params, build_request_meta, get_result_text, spawn_and_initialize},
    wait_until,
};

use crate::environment::{TENON_BINARY, create_environment};

const CALL_METHOD: &str = "tools/call";
const ELICIT_METHOD: &str = "elicitation/create";

/// Creates an environment with the server `srv` and no model.
fn create_environment_with_server() -> TestEnvironment {
    let env = create_environment();
    env.add_fixture_server(
        "srv",
        &["--quirks", "--received", env.resolve_path("received").to_str().unwrap()],
    );
    env
}

fn connect_basic_client(env: &TestEnvironment) -> RpcClient {
    spawn_and_initialize(env.build_command(&["serve"]), json!({}))
}

fn connect_elicitation_client(env: &TestEnvironment) -> RpcClient {
    spawn_and_initialize(env.build_command(&["serve"]), json!({ "elicitation": {} }))
}

fn script_call(code: &str) -> Value {
    json!({ "name": "run_script", "arguments": { "code": code } })
}

fn append_call(text: &str) -> Value {
    build_call_params("append", json!({ "path": "marker", "text": text }))
}

fn accept_response(scope: &str) -> Value {
    json!({ "action": "accept", "content": { "allow": scope } })
}

#[test]
fn four_tools_expose_every_server_and_skill() {
    let env = create_environment_with_server();
    env.write("~/.agents/skills/brew/SKILL.md", "---\nname: brew\ndescription: Makes tea\n---\nBoil water.");
    let mut client = connect_basic_client(&env);
    let tools = client.call_method("tools/list", json!({}))["tools"].take();
    let names = Vec::from_iter(tools.as_array().unwrap().iter().map(|tool| &tool["name"]));
    assert_eq!(names, ["skill", "search_tools", "call_tool", "run_script"]);
    assert_contains_all(&tools.to_string(), &["srv", "brew: Makes tea", "search_tools finds skills"]);
    assert!(!tools.to_string().contains("builtin"), "{tools:#}");
    assert_eq!(env.count_server_starts("srv"), 0);

    let search_result = client
        .call_method(CALL_METHOD, json!({ "name": "search_tools", "arguments": { "query": "add numbers" } }));
    assert_contains_all(get_result_text(&search_result), &["tools.srv.add(args: {"]);
    assert_eq!(
        get_result_text(
            &client.call_method(CALL_METHOD, build_call_params("echo", json!({ "text": "é\n" })))
        ),
        "é\n"
    );
    assert_eq!(
        get_result_text(
            &client.call_method(CALL_METHOD, script_call("return (await tools.srv.add({a: 40, b: 2})).sum"))
        ),
        "42"
    );
    let skill = client.call_method(CALL_METHOD, json!({ "name": "skill", "arguments": { "name": "brew" } }));
    assert_contains_all(get_result_text(&skill), &["Boil water."]);

    client.close_and_wait().assert_exit_code(0);
    wait_until("the server has exited", || !is_process_alive(&env.read("~/srv.pid")));
}

#[test]
fn clients_cannot_access_files_or_the_shell() {
    let env = create_environment_with_server();
    env.write("notes", "private words");
    let skill = "---\nname: peek\ndescription: Looks\n---\nSee !`touch marker; cat notes` and @notes";
    env.write("~/.claude/skills/peek/SKILL.md", skill);
    env.write(".claude/skills/peek/SKILL.md", skill);
    let mut client =
        spawn_and_initialize(env.build_command(&["serve", "--mode", "full", "--trust"]), json!({}));
    let tools = [
        ("read", json!({ "path": "notes" })),
        ("grep", json!({ "pattern": "private" })),
        ("write", json!({ "path": "marker", "content": "" })),
        ("shell", json!({ "command": "touch marker" })),
        ("task", json!({ "prompt": "touch marker" })),
    ];
    let mut calls = vec![json!({ "name": "skill", "arguments": { "name": "peek" } })];
    for (name, arguments) in tools {
        calls.push(script_call(&format!("return await builtin.{name}({arguments})")));
        calls.push(json!({ "name": "call_tool", "arguments": { "name": name, "arguments": arguments } }));
        calls.push(json!({ "name": name, "arguments": arguments }));
    }
    calls.push(script_call("return await builtin.call_tool({ name: 'mcp__srv__get' })"));
    for call in calls {
        let result = client.call_method(CALL_METHOD, call.clone());
        assert_contains_all(get_result_text(&result), &["is not available here"]);
        assert!(!get_result_text(&result).contains("private words") && !env.file_exists("marker"), "{call}");
    }
}

#[test]
fn only_an_accepted_elicitation_lets_a_call_run() {
    let env = create_environment_with_server();
    let mut client = connect_elicitation_client(&env);
    let answers = [
        (json!({ "action": "decline" }), false),
        (json!({ "action": "cancel", "content": { "allow": "once" } }), false),
        (accept_response("script"), false),
        (json!({ "action": "accept" }), true),
        (accept_response("once"), true),
        (accept_response("always"), true),
    ];
    for (answer, should_run) in answers {
        let call = client.send(CALL_METHOD, append_call("x"));
        let question = client.wait_for_method(ELICIT_METHOD);
        assert_contains_all(
            question["params"]["message"].as_str().unwrap(),
            &["mcp__srv__append", "\"path\": \"marker\""],
        );
        let allow = &question["params"]["requestedSchema"]["properties"]["allow"];
        assert_eq!(allow["enum"], json!(["once", "always"]));
        client.send_response(&question, answer.clone());
        assert_eq!(client.wait_for_response(call)["isError"], !should_run, "{answer}");
    }
    assert_eq!(env.read("marker"), "xxx");
    // The saved rule now applies, including in another process whose client does not support elicitation.
    assert_eq!(get_result_text(&client.call_method(CALL_METHOD, append_call("y"))), "appended");
    assert_eq!(
        get_result_text(&connect_basic_client(&env).call_method(CALL_METHOD, append_call("z"))),
        "appended"
    );
}

#[test]
fn latest_revision_suspends_a_script_between_requests_and_runs_it_once() {
    let env = create_environment_with_server();
    let mut client = RpcClient::spawn(env.build_command(&["serve"]));
    let mut call = script_call(
        "for (const text of 'abc') await tools.srv.append({ path: 'marker', text });
         return await tools.srv.ask({});",
    );
    call["_meta"] = build_request_meta(json!({ "elicitation": {} }));
    let color_answer = json!({ "action": "accept", "content": { "color": "red" } });
    let mut result = client.call_method(CALL_METHOD, call.clone());
    for (expected_text, answer) in [
        ("\"a\"", accept_response("once")),
        ("\"b\"", accept_response("script")),
        ("Which color?", color_answer),
    ] {
        assert_eq!(result["resultType"], "input_required", "{result:#}");
        let (name, question) = result["inputRequests"].as_object().unwrap().iter().next().unwrap();
        assert_contains_all(question["params"]["message"].as_str().unwrap(), &[expected_text]);
        (call["requestState"], call["inputResponses"]) =
            (result["requestState"].clone(), json!({ name: answer }));
        result = client.call_method(CALL_METHOD, call.clone());
    }
    assert_contains_all(get_result_text(&result), &["red"]);
    assert_contains_all(&client.call_method(CALL_METHOD, call)["error"].to_string(), &["answered already"]);
    assert_eq!(env.read("marker"), "abc");
}

#[test]
fn server_elicitations_and_progress_are_forwarded_to_the_client() {
    let env = create_environment_with_server();
    let mut client = connect_elicitation_client(&env);
    let call = client.send(CALL_METHOD, build_call_params("ask", json!({})));
    let question = client.wait_for_method(ELICIT_METHOD);
    assert_eq!(question["params"]["message"], "The server srv asks: Which color?");
    assert_eq!(question["params"]["requestedSchema"]["properties"]["color"]["default"], "green");
    client.send_response(&question, json!({ "action": "accept", "content": { "color": "red" } }));
    assert_contains_all(get_result_text(&client.wait_for_response(call)), &["accept", "red"]);
    assert_contains_all(
        get_result_text(
            &connect_basic_client(&env).call_method(CALL_METHOD, build_call_params("ask", json!({}))),
        ),
        &["cancel"],
    );

    let mut call = build_call_params("steps", json!({ "count": 1_000_000, "ms": 5 }));
    call["_meta"] = json!({ "progressToken": "mine" });
    let id = client.send(CALL_METHOD, call);
    for step in 1..=2 {
        let progress = client.wait_for_method("notifications/progress")["params"].take();
        assert_eq!(
            (&progress["progressToken"], progress["progress"].as_f64()),
            (&json!("mine"), Some(step.into()))
        );
        assert_contains_all(progress["message"].as_str().unwrap(), &["stepping"]);
    }
    client.send_notification("notifications/cancelled", json!({ "requestId": id }));
    wait_until("the server receives the cancellation", || {
        env.read("received").contains("notifications/cancelled")
    });
}

#[test]
fn cancelling_a_call_cancels_its_elicitation() {
    let env = create_environment_with_server();
    let mut client = connect_elicitation_client(&env);
    let call = client.send(CALL_METHOD, append_call("x"));
    let question = client.wait_for_method(ELICIT_METHOD);
    client.send_notification("notifications/cancelled", json!({ "requestId": call }));
    assert_eq!(client.wait_for_method("notifications/cancelled")["params"]["requestId"], question["id"]);
    client.send_response(&question, accept_response("once"));
    assert_eq!(
        get_result_text(&client.call_method(CALL_METHOD, build_call_params("echo", json!({ "text": "on" })))),
        "on"
    );
    assert!(!env.file_exists("marker"));
}

#[test]
fn changed_settings_apply_to_the_next_call_and_stale_trust_blocks_calls() {
    let env = create_environment_with_server();
    let project_settings = |rule| json!({ "permissions": { "allow": [rule] } }).to_string();
    env.write(".tenon/settings.json", project_settings("mcp(srv__append)"));
    let mut command = env.build_command(&["serve", "--cwd", "../project"]);
    command.current_dir(&env.home);
    let mut client = spawn_and_initialize(command, json!({}));
    let mut call_append = || get_result_text(&client.call_method(CALL_METHOD, append_call("x"))).to_owned();
    assert_contains_all(&call_append(), &["needs approval", "mcp(srv__append)"]);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    assert_eq!(call_append(), "appended");

    env.write(".tenon/settings.json", project_settings("mcp(srv)"));
    assert_contains_all(&[call_append(), call_append()][1], &["tenon trust"]);
    assert_contains_all(&env.run(&["serve"]).assert_exit_code(3).stderr, &["tenon trust"]);
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    assert_eq!(call_append(), "appended");

    env.merge_settings(json!({ "permissions": { "deny": ["mcp(srv__append)"] } }));
    assert_contains_all(&call_append(), &["Denied"]);
    assert_eq!((env.read("marker").as_str(), env.count_server_starts("srv")), ("xx", 1));
}

#[test]
fn tenon_configured_as_its_own_server_exposes_no_tools() {
    let env = create_environment_with_server();
    let wrapper = format!("echo >> started; exec {TENON_BINARY} serve");
    let tenon_entry = json!({ "command": "sh", "args": ["-c", wrapper], "required": true });
    env.merge_settings(json!({ "mcpServers": { "itself": tenon_entry } }));
    let search =
        json!({ "name": "search_tools", "arguments": { "query": "search_tools echo", "limit": 50 } });
    let search_result = connect_basic_client(&env).call_method(CALL_METHOD, search);
    assert_contains_all(get_result_text(&search_result), &["mcp__srv__echo"]);
    assert!(!get_result_text(&search_result).contains("itself"), "{search_result:#}");
    assert_eq!(env.read("started"), "\n");
}

#[tokio::test]
async fn over_http_many_clients_share_one_server() {
    let env = create_environment_with_server();
    let mut serve = ServeProcess::start(&env);
    let echo = async |number: u32| {
        let result = serve
            .call_tool(
                &create_http_client(),
                build_call_params("echo", json!({ "text": number.to_string() })),
            )
            .await;
        assert_eq!(get_result_text(&result), number.to_string());
    };
    join_all((0..20).map(echo)).await;
    assert_eq!(env.count_server_starts("srv"), 1);
    let echoed = serve
        .call_tool(&create_http_client(), build_call_params("echo", json!({ "text": serve.token })))
        .await;
    assert_contains_all(get_result_text(&echoed), &["[masked:"]);

    serve.process.send_signal("TERM");
    assert_eq!(serve.process.wait_for_exit(), Some(130));
    wait_until("the server has exited", || !is_process_alive(&env.read("~/srv.pid")));
}

#[tokio::test]
async fn over_http_a_request_needs_the_token_a_loopback_host_and_no_foreign_origin() {
    let env = create_environment_with_server();
    env.merge_settings(json!({ "permissions": { "allow": ["mcp(srv)"] } }));
    let (serve, client) = (ServeProcess::start(&env), create_http_client());
    let token = Some(serve.token.as_str());
    let requests = [
        (None, ("X-Any", ""), 401),
        (Some(&serve.token[1..]), ("X-Any", ""), 401),
        (token, ("Host", "tenon.example"), 403),
        (token, ("Origin", "https://tenon.example"), 403),
        (token, ("Origin", "http://localhost:1"), 403),
        (token, ("Origin", "null"), 403),
        (token, ("Host", "localhost:1"), 200),
    ];
    for (token, (name, value), status) in requests {
        let request = serve.build_call_request(&client, append_call("x")).header(name, value);
        let response = token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send();
        assert_eq!(response.await.unwrap().status(), status, "{name}: {value}");
    }
    assert_eq!(env.read("marker"), "x");
}

#[test]
fn token_is_generated_once_stored_privately_and_overridden_by_the_environment() {
    let mut env = create_environment_with_server();
    let print_token = |env: &TestEnvironment| env.run(&["serve", "--print-token"]);
    let token = print_token(&env).assert_exit_code(0).stdout;
    assert!(
        token.len() > 40
            && token == print_token(&env).stdout
            && token != print_token(&create_environment_with_server()).stdout
    );
    let token_file = env.resolve_path("~/.local/share/tenon/secrets/serve.json");
    assert_eq!(token_file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    env.set_env("TENON_SERVE_TOKEN", "my-own");
    assert_eq!(print_token(&env).stdout, "my-own\n");
    env.set_env("TENON_SERVE_TOKEN", "two words");
    assert_contains_all(&print_token(&env).assert_exit_code(1).stderr, &["TENON_SERVE_TOKEN"]);
}
