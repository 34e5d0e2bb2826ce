//! Headless mode (`tenon -p`): input, output formats, exit codes and the turn loop.

use serde_json::{Value, json};
use tenon_test_support::{Api, Step, assert_contains_all, is_process_alive, run_command, wait_until};

use crate::environment::create_environment;

#[test]
fn on_every_api_a_model_searches_scripts_edits_and_tests() {
    for api in Api::ALL {
        let env = create_environment();
        env.add_fixture_server("calc", &[]);
        env.write("total.txt", "total = 0\n");
        let script =
            "const { sum }: { sum: number } = await tools.calc.add({ a: 40, b: 2 }); return `sum ${sum}`";
        let steps = [
            Step::call_tool("search_tools", json!({ "query": "add numbers" }))
                .with_reasoning("I need a tool"),
            Step::call_tool("run_script", json!({ "code": script })),
            Step::call_tool("edit", json!({ "path": "total.txt", "old_string": "0", "new_string": "42" })),
            Step::call_tool("shell", json!({ "command": "grep -c 42 total.txt" })),
            Step::reply_text("All done."),
        ];
        let model = env.start_model(api, steps);
        let output = env.run(&["-p", "total it", "--mode", "edit"]).assert_exit_code(0);

        assert_eq!(output.stdout, "All done.\n");
        let results = model.last_tool_results();
        assert_contains_all(&results[0], &["mcp__calc__add", "tools.calc.add(args: {"]);
        assert_eq!(results[1..], ["sum 42", "Edited total.txt at line 1.", "1\n"]);
        assert_eq!(env.read("total.txt"), "total = 42\n");
        assert_eq!(env.count_server_starts("calc"), 1);
        // Only the signature is sent back to Gemini, and the mock validates it.
        assert_eq!(model.requests()[4].contains("I need a tool"), api != Api::Gemini, "{api:?}");
        model.assert_requests_are_append_only();
    }
}

#[test]
fn piped_input_and_instructions_reach_the_model() {
    let env = create_environment();
    env.write("~/.config/tenon/AGENTS.md", "Be terse.");
    env.write("AGENTS.md", "\u{feff}Use tabs.\r\n");
    env.write("CLAUDE.md", "Passed over.");
    env.write("sub/CLAUDE.md", "Mind the gap.");
    let model = env.start_model(Api::Chat, [Step::reply_text("ok"), Step::reply_text("ok")]);
    env.run_with_input(&["-p", "review this"], "the diff\n").assert_exit_code(0);
    run_command(env.build_command(&["-p", "go"]).current_dir(env.resolve_path("sub"))).assert_exit_code(0);

    let requests = model.requests();
    assert_eq!(requests[0].user_texts(), ["review this\n\nthe diff"]);
    assert_contains_all(
        &requests[0].system_prompt(),
        &["Be terse.", ":\nUse tabs.\n", env.project.to_str().unwrap(), "sub/"],
    );
    assert!(!requests[0].contains("Passed over") && !requests[0].contains("Mind the gap"));
    assert_contains_all(&requests[1].system_prompt(), &["Use tabs.", "Mind the gap."]);
}

#[test]
fn instructions_that_link_to_a_secret_are_not_sent() {
    let env = create_environment();
    env.write("~/.ssh/id_ed25519", "private words");
    std::os::unix::fs::symlink(env.resolve_path("~/.ssh/id_ed25519"), env.resolve_path("AGENTS.md")).unwrap();
    let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
    assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(0).stderr, &["AGENTS.md is not used"]);
    assert!(!model.requests()[0].contains("private words"));
}

#[test]
fn json_lists_denials_with_the_rule_that_would_allow_them() {
    let env = create_environment();
    let write = ("write", json!({ "path": "new.txt", "content": "x" }));
    let (output, [tool_result]) = env.run_tool_calls(&["--output-format", "json"], [write.clone()]);
    let summary = output.assert_exit_code(3).json();
    assert!(!env.file_exists("new.txt"));
    assert_eq!((&summary["result"], &summary["denied"][0]["tool"]), (&json!("done"), &json!("write")));
    assert!(summary["usage"]["input_tokens"].as_u64().unwrap() > 0 && summary["session"].is_string());

    let rule = summary["denied"][0]["rule"].as_str().unwrap();
    assert_contains_all(&tool_result, &["needs approval", rule]);
    env.run_tool_calls(&["--allow", rule], [write]).0.assert_exit_code(0);
    assert_eq!(env.read("new.txt"), "x");
}

#[test]
fn json_is_printed_on_failure_too() {
    let env = create_environment();
    let summary = env.run(&["-p", "go", "--output-format", "json"]).assert_exit_code(1).json();
    assert_contains_all(summary["error"].as_str().unwrap(), &["no model is set", "--model"]);
    for key in ["result", "session", "usage", "denied", "servers"] {
        assert!(summary.get(key).is_some(), "{key}");
    }
    let _model = env.start_model(Api::Chat, [Step::http_response(401, r#"{"error":{"message":"bad key"}}"#)]);
    let summary = env.run(&["-p", "go", "--output-format", "json"]).assert_exit_code(1).json();
    assert_contains_all(summary["error"].as_str().unwrap(), &["bad key"]);
}

#[test]
fn stream_json_numbers_its_events_and_ends_with_the_result() {
    let env = create_environment();
    let (output, _) =
        env.run_tool_calls(&["--output-format", "stream-json"], [("shell", json!({ "command": "echo hi" }))]);
    let mut lines: Vec<Value> =
        output.assert_exit_code(0).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.pop().unwrap()["result"], "done");
    assert!((1..).zip(&lines).all(|(number, line)| line["seq"] == number));
    let mut kinds: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    kinds.dedup();
    let expected =
        "session_started prompt reply call_started call_progress call_finished text_delta reply turn_ended";
    assert_eq!(kinds.join(" "), expected);
}

#[test]
fn usage_error_exits_with_2() {
    let env = create_environment();
    let invalid_arguments: [&[&str]; 5] = [
        &["-p"],
        &["-p", "two", "words"],
        &["-p", "go", "--mode", "wild"],
        &["-p", "go", "--deny", "shel(rm *)"],
        &["tools", "call", "x", "not json"],
    ];
    for args in invalid_arguments {
        assert_eq!(env.run(args).assert_exit_code(2).stdout, "");
    }
}

#[test]
fn max_turns_stops_an_unfinished_run() {
    let env = create_environment();
    let model = env.start_model(
        Api::Chat,
        [1, 2].map(|n| Step::call_tool("shell", json!({ "command": format!("echo {n}") }))),
    );
    assert_contains_all(
        &env.run(&["-p", "go", "--max-turns", "2"]).assert_exit_code(1).stderr,
        &["limit of 2 requests"],
    );
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn an_interrupt_ends_a_stream_or_a_command_with_130() {
    let env = create_environment();
    let sleep =
        Step::call_tool("shell", json!({ "command": "sleep 999 & echo $! > pid.tmp; mv pid.tmp pid; wait" }));
    let model = env.start_model(Api::Chat, [Step::stall_stream(), sleep]);
    let streaming = env.spawn(&["-p", "go", "--output-format", "json"]);
    model.wait_for_requests(1);
    streaming.send_signal("INT");
    assert_eq!(streaming.wait_for_output().assert_exit_code(130).json()["error"], "interrupted");

    let running = env.spawn(&["-p", "go", "--mode", "full"]);
    wait_until("the command runs", || env.file_exists("pid"));
    running.send_signal("TERM");
    running.wait_for_output().assert_exit_code(130);
    assert!(!is_process_alive(&env.read("pid")));
}

#[test]
fn invalid_calls_return_actionable_errors() {
    let env = create_environment();
    let steps = [
        Step::call_tool_raw("read", r#"{"path": oops}"#),
        Step::call_tool_raw("write", r#"{"path": "a", "content": "cut of"#).with_length_stop(),
        Step::call_tool("read", json!({ "file_path": "a" })),
        Step::call_tool("read", json!({ "path": "a", "limit": "ten" })),
        Step::call_tool("raed", json!({})),
        Step::reply_text("sorry"),
    ];
    let model = env.start_model(Api::Chat, steps);
    env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);
    let results = model.last_tool_results();
    assert_contains_all(&results[0], &["not valid JSON", "nothing ran"]);
    assert_contains_all(&results[1], &["cut off", "smaller steps"]);
    assert_contains_all(&results[2], &["unknown field `file_path`", "path: string"]);
    assert_contains_all(&results[3], &["limit: invalid type"]);
    assert_contains_all(&results[4], &["Did you mean `read`?"]);
    assert!(!env.file_exists("a"));
}

#[test]
fn loop_of_identical_calls_is_reported() {
    let env = create_environment();
    let repeated_call = || Step::call_tool("read", json!({ "path": "missing" }));
    let model = env.start_model(
        Api::Chat,
        [repeated_call(), repeated_call(), repeated_call(), Step::reply_text("stuck")],
    );
    assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(0).stderr, &["in a loop"]);
    assert_eq!(model.requests().iter().position(|request| request.contains("You are in a loop")), Some(3));
}

#[test]
fn a_model_that_keeps_repeating_a_failing_call_is_stopped() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, vec![Step::call_tool("read", json!({ "path": "missing" })); 15]);
    assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(1).stderr, &["keeps repeating"]);
    assert_eq!(model.requests().len(), 15);
}

#[test]
fn closed_pooled_connection_is_retried_without_warning() {
    let env = create_environment();
    let echo = Step::call_tool("shell", json!({ "command": "echo once" }));
    let model = env.start_model(Api::Chat, [echo, Step::close_connection(), Step::reply_text("done")]);
    let output = env.run(&["-p", "go"]).assert_exit_code(0);
    assert!(output.stdout == "done\n" && !output.stderr.contains("warning"), "{output:?}");
    assert_eq!(model.requests()[1].body, model.requests()[2].body);
}

#[test]
fn truncated_reply_is_continued() {
    let env = create_environment();
    let _model = env.start_model(
        Api::Chat,
        [Step::reply_text("first ha").with_length_stop(), Step::reply_text("lf and the rest")],
    );
    assert_eq!(env.run(&["-p", "go"]).assert_exit_code(0).stdout, "first half and the rest\n");
}

#[test]
fn a_retry_is_reported_and_runs_no_tool_twice() {
    let env = create_environment();
    let steps = [
        Step::call_tool("shell", json!({ "command": "echo ran >> count" })),
        Step::http_response(429, "{}").with_header("retry-after", "0"),
        Step::reply_text("ok"),
    ];
    let _model = env.start_model(Api::Messages, steps);
    assert_contains_all(
        &env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0).stderr,
        &["trying again"],
    );
    assert_eq!(env.read("count"), "ran\n");
}

#[test]
fn escape_sequences_do_not_reach_stderr() {
    let (output, _) =
        create_environment().run_tool_calls(&[], [("read", json!({ "path": "\u{1b}]52;c;aGk=\u{7}" }))]);
    assert!(
        output.stderr.contains(r"\u{1b}]52") && !output.stderr.contains(['\u{1b}', '\u{7}']),
        "{output:?}"
    );
}

#[test]
fn a_prompt_may_begin_with_a_dash_and_an_empty_reply_is_a_failure() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [Step::reply_text("")]);
    assert_contains_all(
        &env.run(&["-p", "--verbose is broken"]).assert_exit_code(1).stderr,
        &["empty reply"],
    );
    assert_eq!(model.requests()[0].user_texts(), ["--verbose is broken"]);
    let summary =
        env.run(&["-p", "go", "--mode", "wild", "--output-format", "json"]).assert_exit_code(2).json();
    assert_contains_all(summary["error"].as_str().unwrap(), &["wild"]);
}
