//! Local server processes: startup, failure and termination.

use std::{process::Command, thread, time::Duration};

use serde_json::json;
use tenon_test_support::{
    Api, Step, TestEnvironment, assert_contains_all, is_process_alive, run_command,
    serve::{get_result_text, spawn_and_initialize},
    wait_until, wait_until_with_interval,
};

use crate::environment::{create_environment, fixture_server_path};

#[test]
fn sessions_without_tool_calls_start_no_server() {
    let env = create_environment();
    let names: Vec<_> = (0..10).map(|n| format!("s{n}")).collect();
    names.iter().for_each(|name| env.add_fixture_server(name, &[]));
    env.run(&["tools", "list"]).assert_exit_code(0);
    for _ in 0..5 {
        let (_, [search_result]) =
            env.run_tool_calls(&[], [("search_tools", json!({ "query": "add two numbers" }))]);
        assert_contains_all(&search_result, &["__add"]);
    }
    env.call_tool("mcp__s3__get", json!({})).assert_exit_code(0);
    assert_eq!(
        Vec::from_iter(names.iter().map(|name| env.count_server_starts(name))),
        [1, 1, 1, 2, 1, 1, 1, 1, 1, 1]
    );
}

#[test]
fn server_state_persists_in_session_and_restart_is_reported() {
    let env = create_environment();
    env.add_fixture_server("s", &[]);
    let get = || ("mcp__s__get", json!({}));
    let calls =
        [("mcp__s__set", json!({ "value": "blue" })), get(), ("mcp__s__crash", json!({})), get(), get()];
    let (_, [_, before, crash, after, later]) = env.run_tool_calls(&["--mode", "full"], calls);
    assert_eq!(before, "blue");
    assert_contains_all(&crash, &["exit status: 3", "fatal: asked to crash", "was not sent again"]);
    assert_contains_all(&after, &["null", "was restarted", "state from earlier calls is lost"]);
    assert_eq!((later.as_str(), env.count_server_starts("s")), ("null", 2));
}

#[test]
fn an_idle_server_stops_and_starts_again() {
    let env = create_environment();
    env.add_fixture_server("s", &["--delay-ms", "200"]);
    env.configure_server("s", json!({ "idle_timeout_sec": 0.1 }));
    let until_stopped = "while kill -0 $(tail -n 1 ~/s.pid) 2>/dev/null; do sleep 0.02; done";
    let calls = [
        ("mcp__s__sleep", json!({ "ms": 300 })),
        ("shell", json!({ "command": until_stopped })),
        ("mcp__s__get", json!({})),
    ];
    let (_, [busy, _, after]) = env.run_tool_calls(&["--mode", "full"], calls);
    assert_contains_all(&busy, &["slept"]);
    assert_contains_all(&after, &["was restarted"]);
}

#[test]
fn non_protocol_stdout_is_skipped_and_reported() {
    let env = create_environment();
    env.add_fixture_server("s", &["--noisy"]);
    assert_contains_all(
        &env.run(&["mcp"]).assert_exit_code(0).stdout,
        &["running", "not MCP: booting", "not MCP: working...", "warming up"],
    );
    assert_eq!(env.call_tool("mcp__s__echo", json!({ "text": "hi" })).assert_exit_code(0).stdout, "hi\n");
    assert_contains_all(
        &env.run(&["mcp", "logs", "s"]).assert_exit_code(0).stdout,
        &["skipped: booting", "stderr: warming up"],
    );
}

#[test]
fn legacy_server_that_crashes_on_probe_is_started_once() {
    let env = create_environment();
    env.add_fixture_server("s", &["--fragile", "--revision", "2024-11-05"]);
    env.call_tool("mcp__s__get", json!({})).assert_exit_code(0);
    assert_eq!(env.count_server_starts("s"), 1);
}

#[test]
fn startup_failure_reports_its_cause() {
    let cases = [
        (
            json!({ "command": "sh", "args": ["-c", "echo no database >&2; exit 4"] }),
            "exit status: 4",
            "no database",
        ),
        (json!({ "command": "sh", "args": ["-c", "sleep 60 & echo left >&2"] }), "exit status: 0", "left"),
        (
            json!({ "command": "no-such-program" }),
            "`no-such-program`: it is not on the PATH",
            "settings.json:3",
        ),
        (json!({ "command": "sh -c true" }), "`sh -c true`", "move its arguments to `args`"),
        (json!({ "command": "sh", "cwd": "nowhere" }), "`cwd` is not a directory", "settings.json:3"),
        (
            json!({ "command": "sh", "env": { "A": "${NOT_SET}" } }),
            "NOT_SET is not set",
            "${NOT_SET:-default}",
        ),
        (
            json!({ "command": "sleep", "args": ["60"], "startup_timeout_sec": 0.1 }),
            "100ms",
            "startup_timeout_sec",
        ),
    ];
    for (server, cause, detail) in cases {
        let env = create_environment();
        env.configure_server("bad", server);
        env.add_fixture_server("good", &[]);
        let listing = env.run(&["tools", "list", "--json"]).assert_exit_code(0).json();
        assert_eq!(listing["tools"][0]["name"], "mcp__good__echo");
        assert_contains_all(listing["unavailable"][0]["reason"].as_str().unwrap(), &[cause, detail]);
        assert_contains_all(&env.run(&["mcp"]).assert_exit_code(0).stdout, &["failed", cause, detail]);
    }
}

#[test]
fn only_a_call_that_needs_a_slow_server_waits_for_it() {
    let env = create_environment();
    env.add_fixture_server("never", &["--delay-ms", "600000"]);
    env.add_fixture_server("slow", &["--delay-ms", "200"]);
    let (_, [echoed]) = env.run_tool_calls(&[], [("mcp__slow__echo", json!({ "text": "hi" }))]);
    assert_eq!((echoed.as_str(), env.count_server_starts("never")), ("hi", 0));
}

#[test]
fn failed_server_is_not_restarted_per_search_and_required_server_fails_run() {
    let env = create_environment();
    env.configure_server("bad", json!({ "command": "sh", "args": ["-c", "echo >> ~/bad.pid"] }));
    let search = |query| ("search_tools", json!({ "query": query }));
    let (_, [_, second]) = env.run_tool_calls(&[], [search("one"), search("two")]);
    assert_contains_all(&second, &["bad was not searched"]);
    assert_eq!(env.count_server_starts("bad"), 1);

    env.call_tool("mcp__bad__any", json!({})).assert_exit_code(1);
    assert_eq!(env.count_server_starts("bad"), 2);

    env.configure_server("bad", json!({ "required": true }));
    let model = env.start_model(Api::Chat, [Step::reply_text("unreached")]);
    assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(1).stderr, &["required server bad"]);
    assert!(model.requests().is_empty());
}

#[test]
fn a_long_session_finds_the_tools_of_a_server_that_has_recovered() {
    let env = create_environment();
    let command_line = format!("test -e online && exec {}", fixture_server_path().display());
    env.configure_server("s", json!({ "command": "sh", "args": ["-c", command_line] }));
    let mut session = spawn_and_initialize(env.build_command(&["serve"]), json!({}));
    let search = json!({ "name": "search_tools", "arguments": { "query": "echo" } });
    let mut run_search = || get_result_text(&session.call_method("tools/call", search.clone())).to_owned();
    assert_contains_all(&run_search(), &["s was not searched"]);
    env.write("online", "");
    wait_until_with_interval("its tools are found", Duration::from_millis(200), || {
        run_search().contains("mcp__s__echo")
    });
}

#[test]
fn progress_extends_the_timeout_up_to_a_total() {
    let env = create_environment();
    env.add_fixture_server("s", &["--quirks"]);
    let steps = |count: u32, ms: u32| env.call_tool("mcp__s__steps", json!({ "count": count, "ms": ms }));
    env.configure_server("s", json!({ "tool_timeout_sec": 1 }));
    steps(60, 20).assert_exit_code(0);
    env.configure_server("s", json!({ "tool_timeout_sec": 0.1 }));
    assert_contains_all(
        &steps(1, 60_000).assert_exit_code(1).stderr,
        &["within 100ms", "tool_timeout_sec", "may or may not"],
    );
    assert_contains_all(&steps(60_000, 10).assert_exit_code(1).stderr, &["did not respond within"]);
}

#[test]
fn server_receives_only_allowed_env_vars() {
    let mut env = create_environment();
    for (name, value) in [("OTHER", "other"), ("OPENAI_API_KEY", "key"), ("PORT", "80"), ("LANG", "C")] {
        env.set_env(name, value);
    }
    env.add_fixture_server("s", &[]);
    env.configure_server("s", json!({ "env": { "AT": "${HOST:-here}:${PORT}" } }));
    let script = r#"return Promise.all(["LANG", "AT", "OTHER", "OPENAI_API_KEY"].map((name) => tools.s.env({ name })))"#;
    assert_eq!(
        env.run_script(script).assert_exit_code(0).json(),
        json!(["C", "here:80", "(unset)", "(unset)"])
    );
    env.configure_server("s", json!({ "inherit_env": true }));
    assert_eq!(
        env.run_script(script).assert_exit_code(0).json(),
        json!(["C", "here:80", "other", "(unset)"])
    );
}

#[test]
fn shell_wrapped_server_leaks_no_processes_in_100_runs() {
    assert_no_process_leak_in_100_runs(create_environment, &["sh", "-c"]);
}

/// Asserts that no server process remains after each of 100 runs. `wrapper` is a command that takes a
/// shell command line. The server that it starts ignores both the end of stdin and `SIGTERM`.
pub fn assert_no_process_leak_in_100_runs(create_env: fn() -> TestEnvironment, wrapper: &[&str]) {
    let run = |run_index: usize| {
        let env = create_env();
        let (fixture, home) = (fixture_server_path(), env.home.display());
        let flags = format!("--stubborn --started {home}/s.pid --received {home}/received");
        let command_line = format!("trap '' TERM; {} {flags}; true", fixture.display());
        env.configure_server(
            "s",
            json!({ "command": wrapper[0], "args": ([&wrapper[1..], &[command_line.as_str()]].concat()) }),
        );
        let signal_name = [None, Some("TERM"), Some("KILL")][run_index % 3];
        let child = env.spawn(&[
            "tools",
            "call",
            "mcp__s__sleep",
            &json!({ "ms": signal_name.map_or(0, |_| 60_000) }).to_string(),
        ]);
        if let Some(signal_name) = signal_name {
            wait_until("the call is in progress", || {
                env.file_exists("~/received") && env.read("~/received").contains("tools/call")
            });
            assert!(is_process_alive(&env.read("~/s.pid")));
            child.send_signal(signal_name);
        }
        assert_eq!(child.wait_for_output().code, [Some(0), Some(130), None][run_index % 3]);
        wait_until("the server and its wrappers have exited", || {
            let processes = run_command(Command::new("ps").args(["-A", "-ww", "-o", "args="])).stdout;
            !processes.contains(&flags) && !is_process_alive(&env.read("~/s.pid"))
        });
    };
    thread::scope(|scope| {
        (0..10).for_each(|thread_index| {
            _ = scope.spawn(move || (thread_index * 10..thread_index * 10 + 10).for_each(run))
        })
    });
}
