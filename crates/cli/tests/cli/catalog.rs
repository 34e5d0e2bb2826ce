//! Listing and calling MCP tools. Unused tools must not start processes or consume tokens.

use serde_json::{Value, json};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

pub fn get_tool_names(output: &Value) -> Vec<&str> {
    output["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

pub fn setup_with_tools(tools: &Value) -> TestEnvironment {
    let env = create_environment();
    env.write("~/tools.json", tools.to_string());
    env.add_fixture_server("srv", &["--tools", env.resolve_path("~/tools.json").to_str().unwrap()]);
    env
}

pub fn make_tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

#[test]
fn five_thousand_cached_tools_start_no_process_and_use_no_tokens() {
    let env = create_environment();
    let servers = Vec::from_iter((0..10).map(|n| format!("server-{n}")));
    servers.iter().for_each(|name| env.add_fixture_server(name, &["--generate", "500"]));
    let count_starts = || servers.iter().map(|name| env.count_server_starts(name)).sum::<usize>();
    env.run_tool_calls(&[], [("shell", json!({ "command": "ls" }))]).0.assert_exit_code(0);
    assert_eq!(count_starts(), 0, "a run that needs no tool list must not start a server");
    assert!(get_tool_names(&env.run(&["tools", "list", "--json"]).assert_exit_code(0).json()).len() >= 5_000);
    assert_eq!(count_starts(), 10);

    for api in Api::ALL {
        let model = env.start_model(
            api,
            [Step::call_tool("search_tools", json!({ "query": "tool_499" })), Step::reply_text("ok")],
        );
        env.run(&["-p", "go"]).assert_exit_code(0);
        let first_request = &model.requests()[0];
        assert!(first_request.body.len() <= 8_000, "{api:?}: {} bytes", first_request.body.len());
        assert!(first_request.contains("server-9") && !first_request.contains("tool_499"));
        assert!(
            model.last_tool_results()[0].starts_with("## mcp__server-"),
            "{}",
            model.last_tool_results()[0]
        );
    }
    assert_eq!(count_starts(), 10);
    env.run(&["tools", "call", "mcp__server-3__echo", r#"{"text": "hi"}"#]).assert_exit_code(0);
    assert_eq!((env.count_server_starts("server-3"), count_starts()), (2, 11));
}

#[test]
fn exposed_tools_are_declared_and_long_names_shortened() {
    let long_name = "a_very_long_tool_name.that_goes_on_and_on_past_what_any_provider_takes";
    let env = setup_with_tools(&json!([make_tool(long_name, "Long."), make_tool("other", "Not exposed.")]));
    env.merge_settings(json!({ "mcpServers": { "srv": { "expose": ["echo", long_name] } } }));
    let model = env.start_model(Api::Messages, [Step::reply_text("ok")]);
    env.run(&["-p", "go"]).assert_exit_code(0);
    let declared =
        Vec::from_iter(model.requests()[0].tool_names().into_iter().filter(|name| name.starts_with("mcp__")));
    let [echo, short_name] = &declared[..] else { panic!("{declared:?}") };
    assert_eq!((echo.as_str(), short_name.len()), ("mcp__srv__echo", 64));

    let rule = format!("mcp(srv__{long_name})");
    assert_eq!(
        env.run_tool_calls(&["--allow", &rule], [(short_name, json!({}))]).1,
        [format!("called {long_name}")]
    );
    assert_contains_all(
        &env.run_tool_calls(&["--mode", "full", "--deny", &rule], [(short_name, json!({}))]).1[0],
        &["Denied"],
    );
}

#[test]
fn tool_missing_from_cache_is_found_by_refresh() {
    let env = setup_with_tools(&json!([]));
    env.run(&["tools", "list"]).assert_exit_code(0);
    env.write("~/tools.json", json!([make_tool("newcomer", "New.")]).to_string());
    assert_eq!(env.run(&["tools", "call", "srv.newcomer"]).assert_exit_code(0).stdout, "called newcomer\n");
    assert_contains_all(
        &env.run(&["tools", "call", "mcp__srv__newcomr"]).assert_exit_code(1).stderr,
        &["Did you mean mcp__srv__newcomer"],
    );
    assert_contains_all(
        &env.run(&["tools", "show", "mcp__nowhere__x"]).assert_exit_code(1).stderr,
        &["the servers are srv"],
    );
}

#[test]
fn arguments_are_validated_before_approval_or_execution() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let (output, [wrong_type, misplaced_argument, string_arguments]) = env.run_tool_calls(
        &[],
        [
            ("mcp__srv__add", json!({ "a": "one", "b": 2 })),
            ("call_tool", json!({ "name": "mcp__srv__echo", "text": "hi" })),
            ("call_tool", json!({ "name": "mcp__srv__echo", "arguments": r#"{"text": "hi"}"# })),
        ],
    );
    output.assert_exit_code(0);
    assert_contains_all(&wrong_type, &["args.a is not of type", "tools.srv.add(args: {"]);
    assert_contains_all(&misplaced_argument, &["Put `text` inside `arguments`"]);
    assert_eq!(string_arguments, "hi");
}

#[test]
fn disabled_tool_is_unavailable_to_calls_scripts_and_search() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    env.merge_settings(json!({ "mcpServers": { "srv": { "disabled_tools": ["echo"] } } }));
    let arguments = json!({ "text": "reached" });
    let calls = [
        ("mcp__srv__echo", arguments.clone()),
        ("call_tool", json!({ "name": "mcp__srv__echo", "arguments": arguments })),
        ("run_script", json!({ "code": "return await tools.srv.echo({ text: 'x' })" })),
    ];
    env.run_tool_calls(&["--mode", "full"], calls)
        .1
        .iter()
        .for_each(|result| assert_contains_all(result, &["Unknown tool"]));
    assert!(
        !get_tool_names(&env.run(&["tools", "search", "echo", "--json"]).json()).contains(&"mcp__srv__echo")
    );
}

#[test]
fn a_required_server_fails_the_run_before_any_request() {
    let env = create_environment();
    env.merge_settings(
        json!({ "mcpServers": { "vital": { "command": "no-such-program", "required": true } } }),
    );
    let model = env.start_model(Api::Chat, []);
    let summary = env.run(&["-p", "go", "--output-format", "json"]).assert_exit_code(1).json();
    assert_contains_all(summary["error"].as_str().unwrap(), &["vital", "no-such-program"]);
    assert_eq!((&summary["servers"][0]["state"], model.requests().len()), (&json!("failed"), 0));
}

#[test]
fn unsupported_image_type_is_replaced_with_note() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let svg = json!({ "type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zy8+" });
    let (_, [result]) =
        env.run_tool_calls(&[], [("mcp__srv__result", json!({ "result": { "content": [svg] } }))]);
    assert_contains_all(&result, &["image/svg+xml content is not shown"]);
}

#[test]
fn servers_and_plugins_with_similar_names_are_distinguished() {
    let env = create_environment();
    ["kit", "a-b", "a_b"].iter().for_each(|name| env.add_fixture_server(name, &[]));
    let servers =
        json!({ "mcpServers": { "own": { "command": crate::environment::fixture_server_path() } } });
    env.run_with_input(&["plugins", "import-mcp", "kit"], &servers.to_string()).assert_exit_code(0);
    let listing = env.run(&["tools", "list", "--json"]).assert_exit_code(0).json();
    let mut echo_tool_count = 0;
    for tool in listing["tools"].as_array().unwrap().iter().filter(|tool| tool["tool"] == "echo") {
        let details =
            env.run(&["tools", "show", "--json", tool["name"].as_str().unwrap()]).assert_exit_code(0).json();
        assert_eq!(details["server"], tool["server"]);
        echo_tool_count += 1;
    }
    assert_eq!(echo_tool_count, 4);

    env.merge_settings(json!({ "mcpServers": { "kit": { "disabled_tools": ["echo"] } } }));
    assert_contains_all(
        &env.run(&["tools", "show", "mcp__kit__echo"]).assert_exit_code(1).stderr,
        &["Unknown tool"],
    );
}
