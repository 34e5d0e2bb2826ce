//! Opens the data that an earlier release wrote. `tests/data/format-1/README.md` describes it.

use std::{fs, path::Path, process::Command};

use serde_json::json;
use tenon_config::files::sha256_hex;
use tenon_test_support::{Api, MockModel, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::{create_environment, fixture_server_path},
    plugin_builder::{PluginEnvironment, collect_field},
    remote::HttpServerProcess,
    source_files::list_files,
    terminal::TerminalEnvironment,
};

const DATA_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/format-1");
const SESSION_ID: &str = "71c831423980e3c6";

/// An environment that contains the stored data, and the servers that its settings refer to.
struct Installation {
    env: TestEnvironment,
    model: MockModel,
    _hosted_server: HttpServerProcess,
}

fn install_stored_data(steps: impl IntoIterator<Item = Step>) -> Installation {
    let (mut env, model) = (create_environment(), MockModel::start(Api::Chat, steps));
    let fixture_server = fixture_server_path();
    env.set_env("PATH", &format!("{}:/usr/bin:/bin", fixture_server.parent().unwrap().display()));
    // The server accepts only the access token of the stored login.
    let server_args = ["--http", "--token", "planted-access-1"];
    let server = HttpServerProcess::start(Command::new(fixture_server).env_clear().args(server_args));

    // The hashes are computed here rather than by `Paths`, so that a changed naming scheme fails the tests.
    let (root, project) = (env.home.parent().unwrap(), env.project.to_str().unwrap());
    let login = json!(["hosted", format!("{}/mcp", server.base_url)]).to_string();
    let placeholders = [
        ("@ROOT@", root.display().to_string()),
        ("@MODEL_URL@", model.base_url()),
        ("@SERVER_URL@", server.base_url.clone()),
        ("@PROJECT_KEY@", sha256_hex(project)[..32].into()),
        ("@LOGIN_KEY@", sha256_hex(login)[..32].into()),
        (
            "@DIRECTORY_HASH@",
            sha256_hex(include_str!("../data/format-1/directory-label.txt").to_owned() + project),
        ),
        ("@RENEW_AT@", (jiff::Timestamp::now().as_second() + 3600).to_string()),
    ];
    let substitute = |text: &str| {
        placeholders
            .iter()
            .fold(text.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
    };
    for source in list_files(Path::new(DATA_DIRECTORY)) {
        let target = root.join(substitute(source.strip_prefix(DATA_DIRECTORY).unwrap().to_str().unwrap()));
        env.write(target.to_str().unwrap(), substitute(&fs::read_to_string(source).unwrap()));
    }
    Installation { env, model, _hosted_server: server }
}

#[test]
fn session_resumes_with_its_history_and_the_stored_api_key() {
    let Installation { env, model, .. } = &install_stored_data([Step::reply_text("Resumed.")]);
    assert_contains_all(&env.run(&["sessions"]).assert_exit_code(0).stdout, &["build the project"]);
    let output = env.run(&["-p", "continue", "--continue"]).assert_exit_code(0);
    assert_eq!((&*output.stdout, &*output.stderr), ("Resumed.\n", ""));

    let request = &model.requests()[0];
    assert_eq!(
        request.tool_results(),
        ["(no output)", "1\tdraft\n", "Edited notes.txt at line 1.", "Wrote added.txt."]
    );
    assert!(request.contains("finish the notes") && request.contains("Edited both files."));
    assert_eq!(request.headers["authorization"], "Bearer stored-test-key");
}

#[test]
fn undo_reverts_the_edits_of_the_stored_session() {
    let Installation { env, .. } = &install_stored_data([]);
    assert_eq!([env.read("notes.txt"), env.read("added.txt")], ["final\n", "added\n"]);
    let mut tenon = env.open_terminal(&["--resume", SESSION_ID]);
    tenon.wait_for_text("Edited both files.");
    tenon.submit_and_wait("/undo", "Undid the last turn.");
    assert_eq!(env.read("notes.txt"), "draft\n");
    assert!(!env.file_exists("added.txt"));
}

#[test]
fn session_with_all_record_types_loads_completely() {
    let env = create_environment();
    env.write(
        "~/.local/share/tenon/sessions/elsewhere/0123456789abcdef.jsonl",
        include_str!("../data/format-1/all-record-types.jsonl"),
    );
    let model = env.start_model(Api::Messages, [Step::reply_text("ok")]);
    assert_eq!(env.run(&["-p", "go on", "--resume", "0123"]).assert_exit_code(0).stderr, "");
    let request = &model.requests()[0];
    assert_eq!(request.tool_results(), ["Edited a.txt at line 1."]);
    assert!(
        request.contains("A summary.") && request.contains("Changed it.") && !request.contains("taken back")
    );
}

#[test]
fn project_is_still_trusted_and_the_saved_rule_allows() {
    let Installation { env, model, .. } = &install_stored_data([
        Step::call_tool("shell", json!({ "command": "touch allowed" })),
        Step::call_tool("mcp__local__env", json!({ "name": "MODE" })),
        Step::reply_text("done"),
    ]);
    let output = env.run(&["-p", "go"]).assert_exit_code(0);
    assert!(!output.stderr.contains("warning"), "{output:#?}");
    assert!(env.file_exists("allowed"));
    assert_eq!(env.read("hook-ran"), "ran\nran\n");
    assert_eq!(model.last_tool_results()[1], "test");
    assert_contains_all(
        &env.run(&["permissions"]).stdout,
        &["allow  shell(make *)", "allow  shell(touch *)"],
    );
}

#[test]
fn plugins_keep_their_state_and_their_source() {
    let Installation { env, .. } = &install_stored_data([]);
    let plugins = json!(env.list_plugins());
    assert_eq!(collect_field(&plugins, "name"), ["active", "inactive"]);
    assert_eq!(collect_field(&plugins, "state"), ["enabled", "disabled"]);

    // An update reads the source path from the receipt, and checks the installed files against its hash.
    let manifest = env.read("~/.agents/plugins/active/plugin.json").replace("\"1.0.0\"", "\"2.0.0\"");
    env.write("../sources/active/plugin.json", manifest);
    env.run(&["plugins", "update", "active"]).assert_exit_code(0);
    assert_eq!(env.list_plugins()[0]["version"], "2.0.0");
}

#[test]
fn mcp_login_is_still_valid() {
    let Installation { env, .. } = &install_stored_data([]);
    assert_eq!(
        env.call_tool("mcp__hosted__echo", json!({ "text": "hi" })).assert_exit_code(0).stdout,
        "hi\n"
    );
}

#[test]
fn changed_mcp_tool_is_compared_with_the_accepted_record() {
    let Installation { env, .. } = &install_stored_data([]);
    env.write("tools.json", env.read("tools.json").replace("Scans", "Erases"));
    let status = env.run(&["mcp", "list", "--refresh", "--trust"]).stdout;
    assert_contains_all(&status, &["- Scans a disk.", "+ Erases a disk."]);
}

#[test]
fn paired_device_is_still_listed() {
    let Installation { env, .. } = &install_stored_data([]);
    env.open_terminal(&[]).submit_text("/remote devices").wait_for_text("Firefox on Android");
}
