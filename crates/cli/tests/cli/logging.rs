//! The debug log that `TENON_LOG` enables.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use regex::regex;
use serde_json::json;
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::{environment::create_environment, remote::RemoteServer};

const LOG_DIRECTORY: &str = "~/.cache/tenon/logs";
const API_KEY: &str = "key_5c1e9a7b3d2f48605e1a";
const BEARER_TOKEN: &str = "bearer_8d4f2a6c1e3b57902c4d";
const QUERY_TOKEN: &str = "query_3a9c7e1f5b2d46808a6f";
const ENV_FILE_SECRET: &str = "tok_7b2e6d4a9c1f38505d3e";

fn list_log_files(env: &TestEnvironment) -> Vec<PathBuf> {
    fs::read_dir(env.resolve_path(LOG_DIRECTORY)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn read_only_log_file(env: &TestEnvironment) -> String {
    let [file] = list_log_files(env).try_into().expect("exactly one process writes a log");
    fs::read_to_string(file).unwrap()
}

#[test]
fn trace_log_records_a_turn_without_credentials() {
    let mut env = create_environment();
    env.set_env("TENON_LOG", "trace,hyper=trace,hyper_util=trace,reqwest=trace,rmcp=trace");
    env.write(".env", format!("API_TOKEN={ENV_FILE_SECRET}\n"));
    let remote = RemoteServer::start(&env, "remote", &["--token", BEARER_TOKEN]);
    let model = env.start_model(
        Api::Chat,
        [
            Step::http_response(429, &format!("{API_KEY} is rate limited")).with_header("retry-after", "0"),
            Step::call_tool("shell", json!({ "command": "cat .env" })),
            Step::call_tool("mcp__remote__set", json!({ "value": "blue" })),
            // A script runs in a helper process, which must not write a log of its own.
            Step::call_tool("run_script", json!({ "code": "return tools.remote.get()" })),
            Step::reply_text("done"),
        ],
    );
    env.merge_settings(json!({
        "providers": { "mock": { "apiKey": API_KEY } },
        "hooks": { "beforeTool": [{ "command": "cat .env >&2; touch hook-ran" }] },
        "mcpServers": { "remote": {
            "url": remote.build_url(&format!("/mcp?key={QUERY_TOKEN}")),
            "headers": { "Authorization": format!("Bearer {BEARER_TOKEN}") },
        } },
    }));

    env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(0);

    assert_contains_all(&model.last_tool_results().concat(), &["API_TOKEN=", "blue"]);
    assert!(env.file_exists("hook-ran"));
    assert!(remote.count_requests("/headers/authorization", &format!("Bearer {BEARER_TOKEN}")) > 0);
    let log = read_only_log_file(&env);
    assert_contains_all(
        &log,
        &[
            "turn started",
            "model request started",
            "retrying after a delay",
            "model request finished",
            "turn ended",
            "call started",
            "policy verdict",
            "call finished",
            "hook finished",
            "starting the server",
            "shutting the server down",
        ],
    );
    for secret in [API_KEY, BEARER_TOKEN, QUERY_TOKEN, ENV_FILE_SECRET] {
        assert!(!log.contains(secret), "the log contains {secret}:\n{log}");
    }
    for line in log.lines() {
        assert!(regex!(r"^\S+Z +[A-Z]+ (\S+ )?tenon\S*: ").is_match(line), "not an event of Tenon: {line}");
    }
}

#[test]
fn log_file_is_private_and_named_after_its_start_time_and_process() {
    let mut env = create_environment();
    env.set_env("TENON_LOG", "info");
    assert_eq!(env.run(&["schema"]).assert_exit_code(0).stderr, "");

    assert_contains_all(&read_only_log_file(&env), &["logging started", env!("CARGO_PKG_VERSION")]);
    let file = &list_log_files(&env)[0];
    assert!(regex!(r"/tenon-\d{8}T\d{6}\.\d{3}Z-\d+\.log$").is_match(file.to_str().unwrap()), "{file:?}");
    let modes = [file, &env.resolve_path(LOG_DIRECTORY)]
        .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
}

#[test]
fn unset_or_empty_variable_creates_no_file() {
    let mut env = create_environment();
    env.run_tool_calls(&["--mode", "full"], [("shell", json!({ "command": "true" }))]).0.assert_exit_code(0);
    env.set_env("TENON_LOG", "");
    assert_eq!(env.run(&["schema"]).assert_exit_code(0).stderr, "");
    assert!(!env.file_exists(LOG_DIRECTORY));
}

#[test]
fn invalid_filter_is_a_warning_and_creates_no_file() {
    for filter in ["verbose", "tenon_mcp=loud", "hyper=trace"] {
        let mut env = create_environment();
        env.set_env("TENON_LOG", filter);
        let output = env.run(&["schema"]);
        assert_contains_all(&output.assert_exit_code(0).stderr, &["warning: ", "invalid TENON_LOG", filter]);
        assert!(!env.file_exists(LOG_DIRECTORY));
    }
}

#[test]
fn unwritable_log_directory_is_a_warning() {
    let mut env = create_environment();
    env.set_env("TENON_LOG", "debug");
    env.write(LOG_DIRECTORY, "a file in place of the directory");
    let output = env.run(&["schema"]);
    assert_contains_all(&output.assert_exit_code(0).stderr, &["logging is off: cannot create", "tenon/logs"]);
}
