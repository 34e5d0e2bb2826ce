//! Concurrent updates to shared files by many processes, some of which are killed.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tenon_config::approvals;
use tenon_test_support::{
    Api, MockModel, Process, ProcessOutput, RpcClient, Step, TestEnvironment, USER_SETTINGS_PATH,
    assert_contains_all,
};

use crate::environment::{create_environment, fixture_server_path};

const PROCESS_COUNT: usize = 16;
const ROUND_COUNT: usize = 8;
/// Each shared file is initially larger than this limit, and all other files stay below it.
const FILE_SIZE_LIMIT_KIB: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Termination {
    Normal,
    /// Killed by the file size limit while writing the shared file with any lock held.
    KilledDuringWrite,
    /// Receives SIGKILL after this delay, which is at most about its normal run time.
    KilledAfter(Duration),
}

impl Termination {
    fn build_command(self, env: &TestEnvironment, args: &[&str]) -> Command {
        match self {
            Termination::KilledDuringWrite => {
                env.build_command_with_setup(&format!("ulimit -c 0 -f {FILE_SIZE_LIMIT_KIB}"), args)
            }
            _ => env.build_command(args),
        }
    }

    fn kill_if_scheduled(self, process: &mut Process) {
        if let Termination::KilledAfter(delay) = self {
            thread::sleep(delay);
            process.kill();
        }
    }

    fn run(self, env: &TestEnvironment, args: &[&str]) -> ProcessOutput {
        let mut process = Process::spawn(&mut self.build_command(env, args));
        self.kill_if_scheduled(&mut process);
        process.wait_for_output()
    }
}

/// Runs a process that makes an update identified by the given name, and returns the process's output.
type UpdateFn = fn(&TestEnvironment, &str, Termination) -> ProcessOutput;

fn save_permission_rule(env: &TestEnvironment, name: &str, termination: Termination) -> ProcessOutput {
    let mut editor = RpcClient::spawn(termination.build_command(env, &["acp"]));
    editor.call_method("initialize", json!({ "protocolVersion": 1 }));
    let session = editor.call_method("session/new", json!({ "cwd": env.project, "mcpServers": [] }));
    let prompt = json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": name }] });
    let turn = editor.send("session/prompt", prompt);
    let permission_request = editor.wait_for_method("session/request_permission");
    let options = permission_request["params"]["options"].as_array().unwrap();
    let allow_always = options.iter().find(|option| option["kind"] == "allow_always").unwrap();
    editor.send_response(
        &permission_request,
        json!({ "outcome": { "outcome": "selected", "optionId": allow_always["optionId"] } }),
    );
    match termination {
        Termination::Normal => {
            assert_eq!(editor.wait_for_response(turn), json!({ "stopReason": "end_turn" }))
        }
        Termination::KilledDuringWrite => _ = editor.process.wait_for_exit(),
        // Startup, which takes most of the run time, is already complete.
        Termination::KilledAfter(delay) => {
            Termination::KilledAfter(delay / 8).kill_if_scheduled(&mut editor.process)
        }
    }
    editor.close_and_wait()
}

fn disable_plugin(env: &TestEnvironment, name: &str, termination: Termination) -> ProcessOutput {
    termination.run(env, &["plugins", "disable", name])
}

fn add_mcp_server(env: &TestEnvironment, name: &str, termination: Termination) -> ProcessOutput {
    termination.run(env, &["mcp", "add", name, "--", "true"])
}

/// Changes the server's tool list on each call, so that the cache file is rewritten.
fn refresh_tool_cache(env: &TestEnvironment, name: &str, termination: Termination) -> ProcessOutput {
    let schema = json!({ "title": name, "description": create_padding() });
    env.write(name, json!([{ "name": "large", "inputSchema": schema }]).to_string());
    fs::rename(env.resolve_path(name), env.resolve_path("tools.json")).unwrap();
    termination.run(env, &["tools", "call", "mcp__s__get"])
}

fn create_padding() -> String {
    "a".repeat(FILE_SIZE_LIMIT_KIB << 10)
}

fn format_update_name(process: usize, round: usize) -> String {
    format!("change-{process}-{round}")
}

/// Runs `update` once per round, and returns the names of the updates that exited successfully.
fn run_worker(env: &TestEnvironment, process: usize, update: UpdateFn) -> Vec<String> {
    let (mut random, mut previous_duration) = (fastrand::Rng::with_seed(process as u64), Duration::ZERO);
    let try_update = |&round: &usize| {
        let terminations = [
            Termination::Normal,
            Termination::KilledDuringWrite,
            Termination::Normal,
            Termination::KilledAfter(previous_duration.mul_f64(random.f64())),
        ];
        let (termination, started) = (terminations[round % terminations.len()], Instant::now());
        let output = update(env, &format_update_name(process, round), termination);
        previous_duration = started.elapsed();
        assert!(!output.stderr.contains("warning"), "the process read a corrupt file: {output:#?}");
        match termination {
            Termination::Normal => assert_eq!(output.code, Some(0), "{output:#?}"),
            Termination::KilledDuringWrite | Termination::KilledAfter(_) => {
                assert!(matches!(output.code, None | Some(0)), "{output:#?}")
            }
        }
        output.code.is_some()
    };
    (0..ROUND_COUNT).filter(try_update).map(|round| format_update_name(process, round)).collect()
}

#[test]
fn concurrent_updates_are_not_lost_when_processes_are_killed() {
    let env = create_environment();
    let model = MockModel::start_with_handler(Api::Chat, |request| match request.tool_results().len() {
        0 => {
            let name = request.user_texts().into_iter().find(|text| text.starts_with("change-")).unwrap();
            Step::call_tool("shell", json!({ "command": format!("rm -f {name}") }))
        }
        _ => Step::reply_text("done"),
    });
    env.use_model(Api::Chat, &model);
    let server = json!({ "command": fixture_server_path(), "args": ["--tools", "tools.json"] });
    env.merge_settings(json!({ "mcpServers": { "s": server } }));
    let comment = format!("// {}\n", create_padding());
    env.write(USER_SETTINGS_PATH, comment.clone() + &env.read(USER_SETTINGS_PATH));
    env.write(
        "~/.local/share/tenon/plugins.json",
        json!({ "version": 1, "enabled": { create_padding(): true } }).to_string(),
    );
    approvals::save_rule(&env.paths(), &format!("shell({})", create_padding())).unwrap();
    for (process, round) in
        (1..PROCESS_COUNT).step_by(4).flat_map(|process| (0..ROUND_COUNT).map(move |round| (process, round)))
    {
        env.run(&[
            "plugins",
            "new",
            env.resolve_path("~/.agents/plugins").join(format_update_name(process, round)).to_str().unwrap(),
        ])
        .assert_exit_code(0);
    }

    let updates: [UpdateFn; 4] = [save_permission_rule, disable_plugin, add_mcp_server, refresh_tool_cache];
    let completed_by_process: Vec<_> = thread::scope(|scope| {
        let env = &env;
        let start = |process| scope.spawn(move || run_worker(env, process, updates[process % 4]));
        Vec::from_iter((0..PROCESS_COUNT).map(start))
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .collect()
    });
    let completed_by_kind =
        [0, 1, 2, 3].map(|kind| Vec::from_iter(completed_by_process[kind..].iter().step_by(4).flatten()));
    assert!(
        completed_by_kind.iter().all(|names| names.len() < PROCESS_COUNT / 4 * ROUND_COUNT),
        "an update type was never killed"
    );
    let [rules, plugins, servers, _] = completed_by_kind;

    let saved = env.run(&["permissions"]).assert_exit_code(0);
    assert_eq!(saved.stderr, "");
    rules
        .iter()
        .for_each(|name| assert_contains_all(&saved.stdout, &[&format!("allow  shell(rm -f {name})")]));
    let listed = env.run(&["plugins", "--json"]).assert_exit_code(0).json();
    let is_disabled = |name: &str, plugin: &Value| plugin["name"] == name && plugin["state"] == "disabled";
    for name in plugins {
        assert!(
            listed["plugins"].as_array().unwrap().iter().any(|plugin| is_disabled(name, plugin)),
            "{name}"
        );
    }
    let settings: Value =
        serde_json::from_str(env.read(USER_SETTINGS_PATH).strip_prefix(&comment).unwrap()).unwrap();
    servers.iter().for_each(|name| assert_eq!(settings["mcpServers"][name]["command"], "true", "{name}"));

    // The server can no longer start, so `tools show` succeeds only if the cache is intact.
    env.write("tools.json", "invalid JSON");
    assert_contains_all(
        &env.run(&["tools", "show", "mcp__s__large"]).assert_exit_code(0).stdout,
        &["tools.s.large("],
    );
}
