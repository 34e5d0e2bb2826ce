//! Saved sessions, and resuming them after normal exits, crashes and write failures.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, thread, time::Duration};

use serde_json::{Value, json};
use tenon_test_support::{
    Api, MockModel, Step, TestEnvironment, assert_contains_all, run_command, wait_until,
};

use crate::{environment::create_environment, shell::shell_call};

fn find_latest_session(env: &TestEnvironment) -> Option<(String, PathBuf)> {
    let session = &env.run(&["sessions", "--json"]).assert_exit_code(0).json()["sessions"][0];
    Some((session["id"].as_str()?.into(), session["path"].as_str()?.into()))
}

fn create_echo_step(text: &str) -> Step {
    Step::call_tool("shell", shell_call(&format!("echo {text}")).1)
}

#[test]
fn requests_are_append_only_across_resumes_and_context_changes() {
    for api in Api::ALL {
        let env = create_environment();
        let steps = [
            create_echo_step("one").with_reasoning("hm"),
            Step::reply_text("first"),
            Step::reply_text("second"),
            Step::reply_text("third"),
        ];
        let model = env.start_model(api, steps);
        let id =
            env.run(&["-p", "begin", "--output-format", "json"]).assert_exit_code(0).json()["session"].take();
        env.write("AGENTS.md", "A new rule.");
        env.add_fixture_server("late", &[]);
        env.run(&["-p", "go on", "--continue", "--mode", "plan"]).assert_exit_code(0);
        env.run(&["-p", "and on", "--resume", &id.as_str().unwrap()[..4], "--mode", "plan"])
            .assert_exit_code(0);

        model.assert_requests_are_append_only();
        let user_text = model.requests()[3].user_texts().join("\n");
        for expected in ["Mode: plan", "A new rule.", "late", "begin", "go on", "and on"] {
            assert_eq!(user_text.matches(expected).count(), 1, "{expected} in {user_text}");
        }
    }
}

#[test]
fn history_is_preserved_when_switching_between_any_providers() {
    let env = create_environment();
    for (number, api) in Api::ALL.into_iter().chain(Api::ALL.into_iter().rev()).enumerate() {
        let model = env.start_model(
            api,
            [create_echo_step(&format!("step {number}")).with_reasoning("hm"), Step::reply_text("ok")],
        );
        let name = format!("mock/model-{number}");
        env.run(
            &[&["-p", "go", "--model", &name][..], if number == 0 { &[] } else { &["--continue"] }].concat(),
        )
        .assert_exit_code(0);
        assert_eq!(
            model.last_tool_results(),
            Vec::from_iter((0..=number).map(|number| format!("step {number}\n")))
        );
    }
}

#[test]
fn sessions_are_private_and_can_be_listed_shown_and_exported() {
    let env = create_environment();
    assert_contains_all(
        &env.run(&["-p", "go", "--continue", "--model", "ollama/none"]).assert_exit_code(1).stderr,
        &["no session yet"],
    );
    let _model = env.start_model(Api::Chat, [create_echo_step("'```'"), Step::reply_text("It is fenced.")]);
    env.run(&["-p", "show a fence"]).assert_exit_code(0);
    let (id, path) = find_latest_session(&env).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_contains_all(&env.run(&["sessions"]).stdout, &[&id, "show a fence"]);
    assert_contains_all(
        &env.run(&["sessions", "show"]).stdout,
        &["show a fence", "- shell echo", "It is fenced."],
    );
    assert_contains_all(
        &env.run(&["sessions", "export", &id[..3]]).stdout,
        &["Result of `shell`:\n\n````\n```\n````"],
    );
    env.run(&["sessions", "show", "nope"]).assert_exit_code(1);
}

#[test]
fn a_session_has_one_writer_at_a_time() {
    let env = create_environment();
    let model = env.start_model(Api::Chat, [Step::stall_stream()]);
    let mut first = env.spawn(&["-p", "go"]);
    model.wait_for_requests(1);
    assert_contains_all(
        &env.run(&["-p", "me too", "--continue"]).assert_exit_code(1).stderr,
        &["open in another Tenon"],
    );
    first.kill();
    first.wait_for_output();
}

#[test]
fn partial_line_corrupt_line_and_missing_result_are_repaired() {
    let env = create_environment();
    let model = env.start_model(
        Api::Messages,
        [
            create_echo_step("lost"),
            create_echo_step("torn"),
            Step::reply_text("ok"),
            Step::reply_text("ok"),
            Step::reply_text("ok"),
        ],
    );
    env.run(&["-p", "go"]).assert_exit_code(0);
    let (_, path) = find_latest_session(&env).unwrap();
    let text = fs::read_to_string(&path).unwrap();
    let truncated = &text[..text.rfind(r#""type":"result""#).unwrap()];
    fs::write(&path, truncated.replacen(r#"{"type":"reply""#, "garbage", 1)).unwrap();

    assert_contains_all(
        &env.run(&["-p", "again", "--continue"]).assert_exit_code(0).stderr,
        &[".jsonl:4: this line is corrupt"],
    );
    assert_contains_all(&model.last_tool_results().concat(), &["may or may not have run"]);
    env.run(&["-p", "once more", "--continue"]).assert_exit_code(0);
    assert!(model.requests()[4].contains("again"));
}

#[test]
fn runs_killed_at_random_times_resume_with_every_logged_message() {
    let kill_runs = |api: Api| {
        let model = MockModel::start_with_handler(api, |request| match request.tool_results().len() {
            _ if request.contains("after the kill") => Step::reply_text("resumed"),
            result_count => Step::call_tools([
                shell_call(&format!("echo a{result_count}")),
                shell_call(&format!("echo b{result_count}")),
            ])
            .with_reasoning("hm"),
        });
        let mut random = fastrand::Rng::with_seed(api as u64);
        for _ in 0..50 {
            let env = create_environment();
            env.use_model(api, &model);
            let mut tenon = env.spawn(&["-p", "go"]);
            let directory =
                || fs::read_dir(env.resolve_path("~/.local/share/tenon/sessions")).ok()?.next()?.ok();
            let log = || Some(fs::read_dir(directory()?.path()).ok()?.next()?.ok()?.path());
            wait_until("the session is on disk", || log().is_some());
            thread::sleep(Duration::from_micros(random.u64(..40_000)));
            tenon.kill();
            tenon.wait_for_output();

            let logged = fs::read_to_string(log().unwrap()).unwrap();
            let records = logged.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let results = records.filter_map(|line| {
                Some(
                    serde_json::from_str::<Value>(line).unwrap()["output"]["content"][0]["text"]
                        .as_str()?
                        .to_owned(),
                )
            });
            assert_eq!(
                env.run(&["-p", "after the kill", "--continue"]).assert_exit_code(0).stdout,
                "resumed\n"
            );
            let resumed =
                model.requests().into_iter().rfind(|request| request.contains("after the kill")).unwrap();
            assert!(resumed.tool_results().starts_with(&Vec::from_iter(results)), "{logged}");
        }
    };
    thread::scope(|scope| {
        for api in Api::ALL {
            scope.spawn(move || kill_runs(api));
        }
    });
}

#[test]
fn a_full_disk_gives_a_clear_error_and_loses_nothing() {
    let env = create_environment();
    let large_output_step = Step::call_tool("shell", shell_call("seq 5000").1);
    // The failing write overlaps the third request, which may or may not reach the mock before it is canceled.
    let steps = [
        create_echo_step("kept"),
        large_output_step,
        Step::reply_text("resumed"),
        Step::reply_text("resumed"),
    ];
    let model = env.start_model(Api::Chat, steps);
    // A file size limit causes a partial write, as a full disk does.
    let output = run_command(&mut env.build_command_with_setup("trap '' XFSZ; ulimit -f 16", &["-p", "go"]));
    assert_contains_all(
        &output.assert_exit_code(1).stderr,
        &["the session cannot be saved", "free some space"],
    );

    assert_eq!(env.run(&["-p", "again", "--continue"]).assert_exit_code(0).stderr, "");
    assert_eq!(model.last_tool_results()[0], "kept\n");
}

#[test]
fn subagents_run_concurrently_with_separate_contexts_and_shared_servers() {
    let env = create_environment();
    env.add_fixture_server("srv", &[]);
    let model = MockModel::start_with_handler(Api::Chat, |request| {
        let task = |name: &str| ("task", json!({ "prompt": name }));
        match (request.user_texts()[0].as_str(), request.tool_results().as_slice()) {
            ("the main job", []) => Step::call_tools([task("left"), task("right")]),
            ("the main job", _) => Step::reply_text("both done"),
            // A barrier: neither subagent continues until both have started.
            (name, []) => Step::call_tool(
                "shell",
                json!({ "command": format!("touch {name}; until [ -e left -a -e right ]; do sleep 0.01; done"), "timeout": 20 }),
            ),
            (name, [_]) => Step::call_tools([("mcp__srv__echo", json!({ "text": name })), task("deeper")]),
            (_, results) => Step::reply_text(&results.join("|")),
        }
    });
    env.use_model(Api::Chat, &model);
    let summary = env
        .run(&["-p", "the main job", "--mode", "full", "--output-format", "json"])
        .assert_exit_code(0)
        .json();

    let reports =
        ["left", "right"].map(|name| format!("(no output)|{name}|`task` is not available to this subagent."));
    assert_eq!(model.last_tool_results(), reports);
    assert_eq!((env.count_server_starts("srv"), &summary["result"]), (1, &json!("both done")));
    let expected_input_tokens: usize = model.requests().iter().map(|request| request.body.len() / 4).sum();
    assert_eq!(summary["usage"]["input_tokens"], expected_input_tokens);
}
