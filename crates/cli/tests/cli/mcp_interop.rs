//! Tests against the official MCP conformance suite and SDKs. `interop/run` installs and runs them.

use std::process::Command;

use serde_json::json;
use tenon_test_support::{
    Api, Process, Step, TEST_TIMEOUT, TestEnvironment, assert_contains_all, wait_until,
};

use crate::{
    environment::{TENON_BINARY, create_environment},
    interop::{build_node_command, interop_path, npm_program, setup_with_node},
    mcp_processes::assert_no_process_leak_in_100_runs,
    remote::HttpServerProcess,
};

/// Returns a command for the npm `program`, with its servers restricted to listening on loopback.
fn loopback_node_command(env: &TestEnvironment, program: &str) -> Command {
    let mut command = build_node_command(env);
    command.arg("--import").arg(interop_path("loopback.js")).arg(npm_program(program));
    command
}

#[test]
#[ignore = "needs interop/run"]
fn every_required_conformance_scenario_passes() {
    for (revision, required_count) in [("2025-11-25", 18), ("2026-07-28", 32)] {
        let env = setup_with_node();
        std::os::unix::fs::symlink(interop_path("conformance-driver.js"), env.resolve_path("driver.js"))
            .unwrap();
        let mut suite = loopback_node_command(&env, "conformance");
        suite.args([
            "client",
            "--command",
            "node driver.js",
            "--timeout",
            "120000",
            "--requirements",
            revision,
        ]);
        let suite = Process::spawn(suite.env("TENON", TENON_BINARY)).with_timeout(5 * TEST_TIMEOUT);
        let suite_output = suite.wait_for_output().assert_exit_code(0);

        assert_contains_all(&suite_output.stdout, &[" 0 warnings", "✓ json-schema-2020-12-preservation: "]);
        let (scored, unscored) = suite_output.stdout.split_once("Not scored").unwrap();
        let marked_as_passed = scored.lines().filter_map(|line| line.strip_prefix("✓ ")?.split_once(": "));
        // The suite also marks a scenario as passed when it ran no checks.
        let passed =
            marked_as_passed.filter(|(_, checks)| !checks.starts_with("0 passed")).map(|(name, _)| name);
        assert_eq!(
            passed.filter(|name| !unscored.contains(&format!(" {name} ("))).count(),
            required_count,
            "{}",
            suite_output.stdout
        );
    }
}

#[test]
#[ignore = "needs interop/run"]
fn server_everything_works_on_every_transport() {
    for (transport, path) in [("stdio", None), ("streamableHttp", Some("/mcp")), ("sse", Some("/sse"))] {
        let env = setup_with_node();
        let mut command = loopback_node_command(&env, "mcp-server-everything");
        command.arg(transport).env("PORT", "0").env("ANNOUNCE_ADDRESS", "1");
        let server = path.map(|path| (HttpServerProcess::start(&mut command), path));
        env.configure_server(
            "s",
            match &server {
                Some((server, path)) => json!({ "url": format!("{}{path}", server.base_url) }),
                None => json!({ "command": npm_program("mcp-server-everything"), "args": [transport] }),
            },
        );

        let script = r#"
            const [document] = await tools.s.list_resources();
            return [
                await tools.s.get_sum({ a: 40, b: 2 }),
                Object.keys(await tools.s.get_structured_content({ location: "Chicago" })).sort(),
                (await tools.s.read_resource(document)).startsWith('#'),
            ];"#;
        let expected = json!(["The sum of 40 and 2 is 42.", ["conditions", "humidity", "temperature"], true]);
        assert_eq!(env.run_script(script).assert_exit_code(0).json(), expected, "{transport}");
        let long_operation =
            env.call_tool("mcp__s__trigger-long-running-operation", json!({ "duration": 0.1, "steps": 2 }));
        assert_contains_all(&long_operation.assert_exit_code(0).stderr, &["1/2"]);
        let form = env.run(&["tools", "call", "--accept-defaults", "mcp__s__trigger-elicitation-request"]);
        assert_contains_all(&form.assert_exit_code(0).stdout, &["dark and stormy"]);
        let task = json!({ "topic": "joinery", "ambiguous": true }).to_string();
        let task = env
            .run(&["tools", "call", "--accept-defaults", "mcp__s__simulate-research-query", &task])
            .assert_exit_code(0);
        assert_contains_all(&task.stdout, &["Research Report: joinery"]);
        assert_contains_all(&task.stderr, &["s asks:"]);

        let model = env.start_model(
            Api::Messages,
            [Step::call_tool("mcp__s__get-tiny-image", json!({})), Step::reply_text("ok")],
        );
        env.run(&["-p", "/s:args-prompt Paris @s:demo://resource/dynamic/text/7"]).assert_exit_code(0);
        assert_contains_all(&model.requests()[0].user_texts()[0], &["weather in Paris", "Resource 7"]);
        assert_eq!(model.requests()[1].image_count(), 1);
    }
}

#[test]
#[ignore = "needs interop/run"]
fn a_server_on_the_python_sdk_works_on_every_transport() {
    let (python, program) = (interop_path(".venv/bin/python"), interop_path("sdk_server.py"));
    for transport in [None, Some(("http", "/mcp")), Some(("sse", "/sse"))] {
        let env = create_environment();
        let server = transport.map(|(name, path)| {
            (HttpServerProcess::start(Command::new(&python).env_clear().arg(&program).arg(name)), path)
        });
        env.configure_server(
            "s",
            match &server {
                Some((server, path)) => json!({ "url": format!("{}{path}", server.base_url) }),
                None => json!({ "command": python, "args": [program] }),
            },
        );

        let total = env.call_tool("mcp__s__total", json!({ "prices": [1, 2] })).assert_exit_code(0);
        assert_eq!(
            (total.json(), total.stderr.as_str()),
            (json!({ "amount": 3, "items": 2 }), "adding (1/1)\n")
        );
        let order = env.run(&["tools", "call", "--accept-defaults", "mcp__s__order"]).assert_exit_code(0);
        assert_eq!(order.stdout, "ordered with standard delivery\n");

        let notes = json!({ "notes": env.resolve_path("notes") }).to_string();
        let wait_for_note = |note| wait_until(note, || env.file_exists("notes") && env.read("notes") == note);
        let child = env.spawn(&["tools", "call", "mcp__s__wait", &notes]);
        wait_for_note("waiting");
        child.send_signal("INT");
        child.wait_for_output().assert_exit_code(130);
        wait_for_note("cancelled");

        let model = env.start_model(
            Api::Chat,
            [Step::call_tool("search_tools", json!({ "query": "prices" })), Step::reply_text("ok")],
        );
        env.run(&["-p", "/s:haggle tea @s:price://tea"]).assert_exit_code(0);
        assert_contains_all(&model.requests()[0].user_texts()[0], &["better price for tea", "tea costs 3"]);
        assert_contains_all(&model.last_tool_results()[0], &["Prices are in euros."]);
    }
}

#[test]
#[ignore = "needs interop/run"]
fn npx_wrapped_server_leaks_no_processes_in_100_runs() {
    assert_no_process_leak_in_100_runs(setup_with_node, &["npx", "--offline", "--no-update-notifier", "-c"]);
}
