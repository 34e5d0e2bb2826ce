//! Files and sessions survive partial reads, full disks, signals and power failures.

use std::fs;

use serde_json::{Value, json};
use tenon_test_support::{Api, Process, Step, TestEnvironment, assert_contains_all, run_command, wait_until};

use crate::{environment::create_environment, terminal::TerminalEnvironment};

const FULL_MODE: &[&str] = &["--mode", "full"];

#[cfg(target_os = "linux")]
fn create_edit_call(path: &str) -> (&'static str, Value) {
    ("edit", json!({ "path": path, "old_string": "old", "new_string": "new" }))
}

#[test]
fn script_replaces_only_what_it_has_read_and_its_reads_do_not_count_for_the_model() {
    let env = create_environment();
    ["partial", "whole", "unseen"].iter().for_each(|name| env.write(name, "a\nb\n"));
    let code = "await builtin.read({ path: 'unseen' });
        await builtin.write({ path: 'whole', content: (await builtin.read({ path: 'whole' })).toUpperCase() });
        await builtin.write({ path: 'partial', content: await builtin.read({ path: 'partial', limit: 1 }) });";
    let calls =
        [("run_script", json!({ "code": code })), ("write", json!({ "path": "unseen", "content": "" }))];
    let (_, [script, write]) = env.run_tool_calls(FULL_MODE, calls);
    assert_contains_all(&script, &["first read offset 2, limit 1."]);
    assert_contains_all(&write, &["not read it"]);
    assert_eq!(["partial", "whole", "unseen"].map(|name| env.read(name)), ["a\nb\n", "A\nB\n", "a\nb\n"]);
}

#[test]
fn mentioned_file_counts_as_received() {
    let env = create_environment();
    env.write("f", "old\n\n");
    let write = Step::call_tool("write", json!({ "path": "f", "content": "new" }));
    let _model = env.start_model(Api::Chat, [write, Step::reply_text("ok")]);
    env.run(&["-p", "rewrite @f", "--mode", "full"]).assert_exit_code(0);
    assert_eq!(env.read("f"), "new");
}

#[test]
fn ignored_hangup_does_not_interrupt_a_turn() {
    let env = create_environment();
    let command = "touch started; until [ -e signaled ]; do sleep 0.01; done";
    let steps = [Step::call_tool("shell", json!({ "command": command })), Step::reply_text("done")];
    let _model = env.start_model(Api::Chat, steps);
    // As `nohup` does on a terminal: SIGHUP is ignored, and stdin is open only for writing.
    let setup = "trap '' HUP; exec 0>/dev/null";
    let tenon = Process::spawn(&mut env.build_command_with_setup(setup, &["-p", "go", "--mode", "full"]));
    wait_until("the command starts", || env.file_exists("started"));
    tenon.send_signal("HUP");
    env.write("signaled", "");
    assert_eq!(tenon.wait_for_output().assert_exit_code(0).stdout, "done\n");
}

/// Runs the Python `code` in the project, with `os`, `resource` and `struct` imported, and returns its output.
#[cfg(target_os = "linux")]
fn run_python(env: &TestEnvironment, code: &str) -> String {
    let code = format!("import os, resource, struct\n{code}");
    run_command(&mut env.build_program_command("python3", &["-c", &code])).assert_exit_code(0).stdout
}

#[test]
#[cfg(target_os = "linux")]
fn edit_write_and_undo_preserve_attributes_acls_owner_and_mode() {
    let env = create_environment();
    ["edited", "written", "plain"].iter().for_each(|name| env.write(name, "old"));
    // `plain` has no ACL, and must not inherit the directory's default one.
    let setup = "
entries = [(1, 6, -1), (2, 4, 4321), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
os.setxattr('.', 'system.posix_acl_default', acl)
for name in ['edited', 'written']:
    os.setxattr(name, 'user.origin', name.encode())
    os.setxattr(name, 'system.posix_acl_access', acl)
    if os.getuid() == 0: os.chown(name, 1234, 2345)";
    let print_metadata = "
for name in ['edited', 'written', 'plain']:
    status = os.stat(name)
    print(status.st_mode, status.st_uid, status.st_gid, [(key, os.getxattr(name, key)) for key in sorted(os.listxattr(name))])";
    run_python(&env, setup);
    let expected = run_python(&env, print_metadata);
    let read = ("read", json!({ "path": "written" }));
    let write = ("write", json!({ "path": "written", "content": "new" }));
    env.run_tool_calls(FULL_MODE, [create_edit_call("edited"), create_edit_call("plain"), read, write]);
    let read_files = || ["edited", "written", "plain"].map(|name| env.read(name));
    assert_eq!(read_files(), ["new"; 3]);
    assert_eq!(run_python(&env, print_metadata), expected);

    let mut tenon = env.open_terminal(&["--continue"]);
    tenon.wait_for_text("done");
    tenon.submit_and_wait("/undo", "Undid the last turn.");
    assert_eq!(read_files(), ["old"; 3]);
    assert_eq!(run_python(&env, print_metadata), expected);
}

/// Runs `tenon` with `args` under `strace` with `options`, and returns the trace. Returns `None` without `strace`.
#[cfg(target_os = "linux")]
fn trace_tenon(env: &TestEnvironment, options: &[&str], args: &[&str]) -> Option<String> {
    if env.build_program_command("strace", &["-V"]).output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "CI requires `strace`");
        return None;
    }
    let trace_path = env.resolve_path("~/trace");
    let mut command = env.build_program_command("strace", &["-f", "-y", "-o", trace_path.to_str().unwrap()]);
    run_command(command.args(options).arg(crate::environment::TENON_BINARY).args(args));
    Some(fs::read_to_string(trace_path).unwrap())
}

#[test]
#[cfg(target_os = "linux")]
fn kill_during_a_write_leaves_no_temporary_file() {
    for system_calls in ["fsync", "/^rename"] {
        let env = create_environment();
        env.write("src/f", "old");
        let (tool, arguments) = create_edit_call("src/f");
        let injection = format!("inject={system_calls}:error=EIO:signal=KILL");
        let args = ["tools", "call", tool, &arguments.to_string(), "--mode", "full"];
        // `strace` also waits for the reaper.
        let Some(trace) = trace_tenon(&env, &["-e", &injection], &args) else { return };
        assert_contains_all(&trace, &["killed by SIGKILL"]);
        let entries = fs::read_dir(env.resolve_path("src")).unwrap();
        assert_eq!(Vec::from_iter(entries.map(|entry| entry.unwrap().file_name())), ["f"], "{system_calls}");
        assert_eq!(env.read("src/f"), "old");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn log_and_new_directories_are_synced_once_after_the_last_record() {
    let env = create_environment();
    env.write("src/f", "old");
    let (tool, arguments) = create_edit_call("src/f");
    let _model = env.start_model(Api::Chat, [Step::call_tool(tool, arguments), Step::reply_text("done")]);
    let Some(trace) = trace_tenon(&env, &["-e", "trace=write,fsync"], &["-p", "go", "--mode", "full"]) else {
        return;
    };
    let is_log_call = |line: &str, name: &str| line.contains(name) && line.contains(".jsonl>");
    let lines = Vec::from_iter(trace.lines());
    let last_write_index = lines.iter().rposition(|line| is_log_call(line, " write(")).unwrap();
    assert_eq!(lines.iter().filter(|line| is_log_call(line, " fsync(")).count(), 1, "{trace}");
    let syncs =
        String::from_iter(lines[last_write_index..].iter().copied().filter(|line| line.contains(" fsync(")));
    let session_directory = format!("/{}>", env.paths().project_key());
    assert_contains_all(&syncs, &[".jsonl>", ".files>", &session_directory, "/sessions>", "/src>"]);
}

#[test]
#[cfg(target_os = "linux")]
fn undo_that_cannot_be_logged_does_not_use_up_the_turn() {
    let env = create_environment();
    let _model = env.start_model(Api::Chat, ["first answer", "second answer"].map(Step::reply_text));
    env.run(&["-p", "first prompt"]).assert_exit_code(0);
    env.run(&["-p", "second prompt", "--continue"]).assert_exit_code(0);
    let mut tenon = env.open_terminal_with_setup("trap '' XFSZ", &["--continue"]);
    tenon.wait_for_text("second answer");
    let pid = tenon.process_id();
    let limit_file_size = |limit: i32| {
        run_python(&env, &format!("resource.prlimit({pid}, resource.RLIMIT_FSIZE, ({limit}, -1))"))
    };
    limit_file_size(1_000);
    tenon.submit_and_wait("/undo", "not undone yet");
    limit_file_size(-1);
    tenon.submit_and_wait("/undo", "Undid the last turn.");
    let transcript = env.run(&["sessions", "show"]).stdout;
    assert!(transcript.contains("first answer") && !transcript.contains("second answer"), "{transcript}");
}
