//! Tests `serve` and `acp` with clients built on the official TypeScript SDKs. Run by `interop/run`.

use serde_json::json;
use tenon_test_support::{
    Api, Step, TestEnvironment, run_command,
    serve::{LATEST_PROTOCOL_VERSION, ServeProcess},
    wait_until,
};

use crate::{
    environment::TENON_BINARY,
    interop::{build_node_command, interop_path, npm_program, setup_with_node},
};

/// Runs the script `name` in `interop/`, which makes its own assertions, and asserts that it succeeds.
fn run_client(env: &TestEnvironment, name: &str, args: &[&str]) {
    run_command(build_node_command(env).arg(interop_path(name)).args(args)).assert_exit_code(0);
}

#[test]
#[ignore = "needs interop/run"]
fn the_official_mcp_client_searches_and_scripts_through_serve() {
    for (revision, over_http) in [
        ("2025-11-25", false),
        ("2025-11-25", true),
        (LATEST_PROTOCOL_VERSION, false),
        (LATEST_PROTOCOL_VERSION, true),
    ] {
        let env = setup_with_node();
        env.add_fixture_server("srv", &["--quirks", "--received", "received"]);
        env.merge_settings(json!({
            "mcpServers": { "everything": { "command": npm_program("mcp-server-everything"), "args": ["stdio"] } },
            "permissions": { "allow": ["mcp(everything__get-sum)"] },
        }));
        let http_server = over_http.then(|| ServeProcess::start(&env));
        match &http_server {
            Some(ServeProcess { url, token, .. }) => {
                run_client(&env, "serve-client.js", &[revision, url, token])
            }
            None => run_client(&env, "serve-client.js", &[revision, TENON_BINARY]),
        }
        wait_until("the cancellation has reached the server", || env.read("received").contains("cancelled"));
    }
}

#[test]
#[ignore = "needs interop/run"]
fn the_official_acp_client_approves_cancels_and_loads() {
    let env = setup_with_node();
    let write = Step::call_tool("write", json!({ "path": "note.txt", "content": "hello\n" }));
    let model = env.start_model(
        Api::Chat,
        [write, Step::reply_text("Written."), Step::stall_stream(), Step::reply_text("Still here.")],
    );
    run_client(&env, "acp-client.js", &[TENON_BINARY]);
    assert!(model.requests()[3].contains("Written."));
}
