//! Tests of the `shell` and `job` tools.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use tenon_test_support::{Api, MockModel, Step, assert_contains_all, is_process_alive, wait_until};

use crate::environment::create_environment;

const FULL_MODE: &[&str] = &["--mode", "full"];

pub fn shell_call(command: &str) -> (&'static str, Value) {
    ("shell", json!({ "command": command }))
}

#[test]
fn output_is_ordered_and_includes_the_exit_code() {
    let calls = [
        shell_call("echo a; echo b >&2; echo c > /dev/stdout; exit 7"),
        shell_call("true"),
        shell_call(r"printf 'x\xff'"),
    ];
    let (_, results) = create_environment().run_tool_calls(FULL_MODE, calls);
    assert_eq!(results, ["a\nb\nc\n[Exit code 7.]", "(no output)", "x\u{fffd}"]);
}

#[test]
fn call_returns_on_shell_exit_and_orphans_terminate_with_tenon() {
    let env = create_environment();
    let (output, [_, liveness_check]) = env.run_tool_calls(
        FULL_MODE,
        [shell_call("sleep 999 & echo $! > pid"), shell_call("kill -0 $(cat pid) && echo yes")],
    );
    output.assert_exit_code(0);
    assert_eq!(liveness_check, "yes\n");
    assert!(!is_process_alive(&env.read("pid")));
}

#[test]
#[cfg(target_os = "linux")]
fn killing_tenon_terminates_all_descendants() {
    let env = create_environment();
    let command = "(trap '' TERM; exec sleep 999) & echo $! >> pids
        setsid sleep 999 & echo $! >> pids
        set -m; env -i sleep 999 & echo $! >> pids
        touch ready; wait";
    let _model = env.start_model(Api::Chat, [Step::call_tool("shell", shell_call(command).1)]);
    let mut tenon = env.spawn(&["-p", "go", "--mode", "full"]);
    wait_until("the command runs", || env.file_exists("ready"));
    assert!(env.read("pids").lines().all(is_process_alive));
    tenon.kill();
    tenon.wait_for_output();
    wait_until("its descendants have ended", || !env.read("pids").lines().any(is_process_alive));
}

#[test]
fn command_has_no_terminal_editor_or_stdin() {
    let env = create_environment();
    let commit =
        "rm -r .git; git init -q; touch f; git add f; git -c user.name=t -c user.email=t@example.com commit";
    let (_, [commit, tty, input]) = env.run_tool_calls(
        FULL_MODE,
        [shell_call(commit), shell_call("echo x > /dev/tty"), shell_call("cat; echo end")],
    );
    assert_contains_all(&commit, &["empty commit message", "Exit code 1"]);
    assert_contains_all(&tty, &["/dev/tty", "Exit code 1"]);
    assert_eq!(input, "end\n");
}

#[test]
fn timeout_kills_the_process_tree_and_preserves_output() {
    let env = create_environment();
    let slow = json!({ "command": "echo begun; (trap '' TERM; exec sleep 999) & echo $! > pid; wait", "timeout": 2 });
    let (_, [result, after]) =
        env.run_tool_calls(FULL_MODE, [("shell", slow), shell_call("ps -o stat= -p $(cat pid) | grep -v Z")]);
    assert_contains_all(&result, &["begun\n[Timed out"]);
    assert_eq!(after, "[Exit code 1.]");
}

#[test]
fn job_returns_new_output_and_can_be_stopped() {
    let env = create_environment();
    let start = json!({ "command": "echo one; echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo two; sleep 999 & echo $! > pid; touch went", "background": true });
    let calls = [
        ("shell", start),
        shell_call("until [ -e pid ]; do sleep 0.02; done"),
        ("job", json!({ "id": 1 })),
        shell_call("touch go; until [ -e went ]; do sleep 0.02; done"),
        ("job", json!({ "id": "1", "stop": true })),
        shell_call("ps -o stat= -p $(cat pid) | grep -v Z"),
        ("job", json!({ "id": 2 })),
    ];
    let (_, [started, _, first, _, stopped, liveness_check, unknown]) = env.run_tool_calls(FULL_MODE, calls);
    assert_contains_all(&started, &["job 1"]);
    assert_eq!(
        [first, stopped, liveness_check],
        ["one\n[Still running.]", "two\n[Stopped.]", "[Exit code 1.]"]
    );
    assert_contains_all(&unknown, &["no job 2"]);
}

#[test]
fn truncated_result_is_saved_to_a_file_that_the_model_can_read() {
    let env = create_environment();
    env.write("log", format!("first\n{0}the key line\n{0}last\n", "filler line\n".repeat(1_700)));
    let model = MockModel::start_with_handler(Api::Chat, |request| match request.tool_results().as_slice() {
        [] => Step::call_tool("shell", shell_call("cat log").1),
        [truncated] => {
            Step::call_tool("grep", json!({ "pattern": "key", "path": parse_saved_path(truncated) }))
        }
        _ => Step::reply_text("found"),
    });
    env.use_model(Api::Chat, &model);
    env.run(&["-p", "go"]).assert_exit_code(0);

    let [truncated, grep_result] = &model.last_tool_results()[..] else { panic!() };
    assert!(
        truncated.starts_with("first\n")
            && truncated.ends_with("last\n")
            && !truncated.contains("key line")
            && truncated.len() <= 36_000
    );
    assert_contains_all(truncated, &["40824 bytes"]);
    assert_contains_all(grep_result, &[":1702:the key line"]);
    assert_eq!(fs::read_to_string(parse_saved_path(truncated)).unwrap(), env.read("log"));
    assert_eq!(fs::metadata(parse_saved_path(truncated)).unwrap().permissions().mode() & 0o777, 0o600);
}

fn parse_saved_path(result: &str) -> &str {
    result.split(" are saved in ").nth(1).unwrap().split(": ").next().unwrap()
}

#[test]
fn read_only_calls_run_concurrently_and_others_sequentially() {
    let env = create_environment();
    env.merge_settings(json!({ "hooks": { "beforeTool": [{
        // This hook is a barrier: it blocks until both reads have entered it.
        "match": "read", "onFailure": "block", "timeout": 20,
        "command": "echo >> arrived; until [ $(wc -l < arrived) -ge 2 ]; do sleep 0.01; done",
    }] } }));
    let read = || ("read", json!({ "path": "f" }));
    let calls =
        Step::call_tools([shell_call("sleep 0.2; echo 1 > f"), read(), read(), shell_call("echo 2 > f")]);
    let model = env.start_model(Api::Chat, [calls, Step::reply_text("ok")]);
    env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);
    assert_eq!(model.last_tool_results(), ["(no output)", "1\t1\n", "1\t1\n", "(no output)"]);
}
