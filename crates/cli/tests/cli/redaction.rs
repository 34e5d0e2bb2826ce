//! Tests that secrets are redacted by content, whichever command prints them, and that ordinary text is not.

use std::fs;

use serde_json::{Value, json};

use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::create_environment,
    sandbox::{GIT_INIT_SCRIPT, is_sandbox_available, run_setup_script},
    shell::shell_call,
};

const FULL_MODE: &[&str] = &["--mode", "full"];
const TOKEN: &str = "tok_5c4b3a29180f7e6d5c4b3a29";
const KEY_LINES: [&str; 3] = [
    "MadeUpKeyLine1AaBbCcDdEeFfGgHhIiJjKkLlMmNnOoPpQqRrSsTtUuVvWwXxYy",
    "MadeUpKeyLine2+/0123456789aAbBcCdDeEfFgGhHiIjJkKlLmMnNoOpPqQrRsS",
    "MadeUp3g==",
];

fn format_private_key() -> String {
    format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", KEY_LINES.join("\n"))
}

fn commit_all_files(env: &TestEnvironment) {
    run_setup_script(env, &format!("{GIT_INIT_SCRIPT}; git add -A; git commit -qm files"));
}

/// Creates a project whose `.env` exists only in git's history.
fn create_project_with_removed_env_file() -> TestEnvironment {
    let env = create_environment();
    env.write(".env", format!("API_KEY={TOKEN}\nDB_PASSWORD=swordfish\n"));
    commit_all_files(&env);
    run_setup_script(&env, "git rm -q .env; git commit -qm remove");
    env
}

#[track_caller]
fn assert_contains_none(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "found {part:?} in:\n{text}");
    }
}

#[test]
fn removed_env_file_is_redacted_in_every_output_format() {
    let env = create_project_with_removed_env_file();
    env.write("history.sh", "git log -p | grep KEY");
    for command in [
        "git log -p | grep KEY",
        "git log -p --color=always --word-diff",
        "git log -p | grep -e KEY -e PASSWORD | cut -d= -f2",
        "git grep -h = HEAD~1",
        "git cat-file --batch-all-objects --batch | grep -a =",
        "sh history.sh",
    ] {
        // Each command has its own session, so that none benefits from an earlier scan.
        let (output, [result]) =
            env.run_tool_calls(&["--mode", "full", "--output-format", "stream-json"], [shell_call(command)]);
        assert_contains_all(&result, &["[masked:API_KEY]"]);
        assert_contains_none(&result, &[TOKEN, "swordfish"]);
        assert!(!command.starts_with("git") || !output.stdout.contains(TOKEN), "{command}");
    }
    let (_, [result]) = env.run_tool_calls(&[], [shell_call("git log -p | grep KEY")]);
    assert_contains_all(&result, &["Lines of .env are omitted"]);
}

#[test]
fn background_job_is_redacted_even_if_a_poll_splits_the_secret() {
    let env = create_project_with_removed_env_file();
    let command = "line=$(git log -p | grep -m1 KEY); printf %s \"start ${line:0:20}\"; \
        until [ -e resume ]; do sleep 0.01; done; echo \"${line:20}\"";
    let poll = || ("job", json!({ "id": 1 }));
    let start = ("shell", json!({ "command": command, "background": true }));
    let (_, [_, first, _, second]) =
        env.run_tool_calls(FULL_MODE, [start, poll(), shell_call("touch resume"), poll()]);
    assert_contains_all(&first, &["start"]);
    assert_contains_all(&second, &["[masked:API_KEY]"]);
    assert_contains_none(&(first + &second), &[&TOKEN[..8], &TOKEN[16..]]);
}

#[test]
fn new_commits_and_nested_repositories_are_scanned() {
    let env = create_project_with_removed_env_file();
    let commit_secret = |name: &str| {
        format!(
            "echo {name}=$(printf '{name}7%.0s' {{1..4}}) > .env; git add .env; git commit -qm add; \
             git rm -q .env; git commit -qm remove"
        )
    };
    run_setup_script(&env, &format!("mkdir inner; cd inner; {GIT_INIT_SCRIPT}; {}", commit_secret("INNER")));
    env.write("commit.sh", commit_secret("LATER"));
    let calls = ["git log -p", "bash commit.sh", "git log -p -2", "git -C inner log -p"].map(shell_call);
    let (_, [_, _, later, inner]) = env.run_tool_calls(FULL_MODE, calls);
    assert_contains_all(&later, &["+LATER=[masked:LATER]\n"]);
    assert_contains_all(&inner, &["+INNER=[masked:INNER]\n"]);
}

#[test]
fn lines_of_a_denied_file_are_omitted_unless_the_diff_is_of_a_readable_file() {
    let env = create_environment();
    env.write("private/plan.py", "import os\nacquire the competitor\n");
    env.write("public.py", "import os\n");
    commit_all_files(&env);
    env.write("private/plan.py", "uncommitted thought\n");
    let calls =
        ["git log -p | grep acquire", "git diff | tail -1", "git log -p -- public.py"].map(shell_call);
    let (_, [committed, uncommitted, public]) = env.run_tool_calls(&["--deny", "read(private/**)"], calls);
    let note = "[Lines of private/plan.py are omitted: reading it is denied or requires approval.]\n";
    assert_eq!([committed, uncommitted], [note; 2]);
    assert_contains_all(&public, &["+import os"]);
}

#[test]
fn history_scan_runs_no_configured_program_and_does_not_fetch() {
    let env = create_project_with_removed_env_file();
    env.write(".env", "PARTITION_KEY=organization_id\n");
    env.write("program.sh", "#!/bin/sh\ntouch program-ran\nexit 1\n");
    run_setup_script(
        &env,
        "chmod +x program.sh; echo '* diff=x filter=x' > .git/info/attributes
        blob=$(git rev-parse HEAD~1:.env); rm -f .git/objects/${blob:0:2}/${blob:2}
        git config core.repositoryformatversion 1; git config extensions.partialClone origin
        git config remote.origin.promisor true; git config remote.origin.url $PWD; git config protocol.file.allow always
        for key in core.fsmonitor core.pager diff.x.textconv filter.x.smudge remote.origin.uploadpack; do
            git config $key $PWD/program.sh
        done",
    );
    let (_, [result]) = env.run_tool_calls(FULL_MODE, [shell_call("echo git show")]);
    assert_eq!(result, "git show\n");
    assert!(!env.file_exists("program-ran"));
    run_setup_script(&env, "git cat-file -p HEAD~1:.env || test -e program-ran");
}

#[test]
fn git_output_is_withheld_if_the_history_cannot_be_scanned() {
    let env = create_project_with_removed_env_file();
    run_setup_script(&env, "echo corrupt > .git/index");
    let (_, [result]) = env.run_tool_calls(FULL_MODE, [shell_call("git cat-file -p HEAD~1:.env")]);
    assert_contains_all(&result, &["The output is withheld", "index"]);
    assert_contains_none(&result, &[TOKEN]);
}

#[test]
fn sandboxed_loop_prints_no_secret_but_can_load_the_env_file() {
    let env = create_environment();
    let settings = "DEBUG=true\nAUTH_HOST=localhost\nPG_PASSWORD=postgres\n";
    env.write(".env", format!("DB_PASSWORD=swordfish\n{settings}"));
    env.write("deploy.pem", format_private_key());
    env.write(
        "credentials.json",
        json!({ "user": "deploy", "password": "hunter2xy", "api": TOKEN }).to_string(),
    );
    let mode = if is_sandbox_available() { &["--mode", "auto"] } else { FULL_MODE };
    let calls = [
        "for f in $(ls -A); do head -4 $f; done",
        "bash load.sh",
        "echo true localhost postgres deploy swordfishes",
    ];
    env.write("load.sh", ". ./.env; echo ${#DB_PASSWORD} $DB_PASSWORD");
    let (_, [printed, loaded, ordinary]) = env.run_tool_calls(mode, calls.map(shell_call));
    assert_contains_all(&printed, &["DEBUG=true", "AUTH_HOST=localhost", "PG_PASSWORD=[masked:PG_PASSWORD]"]);
    assert_contains_all(&printed, &["[masked:deploy.pem]", r#""password":"[masked:password]""#]);
    assert_contains_none(&printed, &["swordfish", "hunter2xy", TOKEN, "MadeUp"]);
    assert_eq!(loaded, "9 [masked:DB_PASSWORD]\n");
    assert_eq!(ordinary, "true localhost postgres deploy swordfishes\n");
}

#[test]
fn values_are_extracted_from_each_format() {
    let env = create_environment();
    let files = [
        ("secrets.yaml", "db:\n  password: yaml phrase # comment\n", "yaml phrase"),
        ("prod.tfvars", "db_password = \"terra\\\"form\"\n", "terra\"form"),
        (".npmrc", "//registry.example:4873/:_authToken=npm-made-up-1\n", "npm-made-up-1"),
        (".netrc", "machine example.com login me password netrcword\n", "netrcword"),
        (".pgpass", "localhost:5432:app:me:pgpassword\n", "pgpassword"),
        ("wp-config.php", "define( 'DB_PASSWORD', 'wordpress!' );\n", "wordpress!"),
        ("secrets.xml", "<db><password>xmlphrase</password></db>\n", "xmlphrase"),
        ("config/master.key", "0f1e2d3c4b5a69788796a5b4\n", "0f1e2d3c4b5a69788796a5b4"),
        ("credentials.csv", "User,Secret access key\nme,Zm9v1YmFy2YmF6/cXV4\n", "Zm9v1YmFy2YmF6/cXV4"),
    ];
    files.iter().for_each(|(name, contents, _)| env.write(name, contents));
    env.write("values", files.map(|(_, _, value)| format!("{value}\n")).concat());
    let (_, [result]) = env.run_tool_calls(&[], [shell_call("cat values")]);
    let is_placeholder = |line: &&str| line.starts_with("[masked:") && line.ends_with(']');
    assert_eq!(result.lines().filter(is_placeholder).count(), files.len(), "{result}");
}

#[test]
fn private_key_in_an_ordinary_file_is_redacted_by_shape() {
    let env = create_environment();
    env.write("notes.md", format!("{}after the key\n", format_private_key()));
    env.write("config.json", json!({ "key": format_private_key(), "next": "after the key" }).to_string());
    let calls = [
        ("read", json!({ "path": "notes.md" })),
        shell_call("grep -Hn '' notes.md"),
        shell_call("cat config.json"),
    ];
    for result in env.run_tool_calls(&[], calls).1 {
        assert_contains_all(&result, &["[masked:private-key]", "END PRIVATE KEY", "after the key"]);
        assert_contains_none(&result, &["MadeUp"]);
    }
}

#[test]
fn large_tree_and_large_file_are_scanned_and_later_changes_are_found() {
    let env = create_environment();
    (0..600).for_each(|index| fs::create_dir_all(env.resolve_path(&format!("d{index}/a"))).unwrap());
    env.write("z/z/z/.env", format!("{}LAST_KEY={TOKEN}\n", "# padding\n".repeat(500_000)));
    let write_secret = |directory: &str, name: &str| {
        format!(
            "mkdir -p {directory}; echo {name}=$(printf '{name}7%.0s' {{1..4}}) > {directory}/.env; cat {directory}/.env"
        )
    };
    env.write("large.sh", "tail -1 z/z/z/.env | cut -d= -f2");
    env.write("new.sh", write_secret("d599/a/b/c", "ADDED"));
    env.write("moved.sh", format!("mv d598 moved; {}", write_secret("moved/a", "MOVED")));
    env.write("replaced.sh", format!("rm -r moved; {}", write_secret("moved/a", "REPLACED")));
    env.write("again.sh", write_secret("moved/a/b", "AGAIN"));
    let calls =
        ["large", "new", "moved", "replaced", "again"].map(|name| shell_call(&format!("bash {name}.sh")));
    let (_, [large, results @ ..]) = env.run_tool_calls(FULL_MODE, calls);
    assert_eq!(large, "[masked:LAST_KEY]\n");
    assert_eq!(
        results,
        ["ADDED", "MOVED", "REPLACED", "AGAIN"].map(|name| format!("{name}=[masked:{name}]\n"))
    );
}

fn requires_approval(env: &TestEnvironment, command: &str) -> bool {
    let arguments = json!({ "command": command }).to_string();
    env.run(&["permissions", "check", "shell", &arguments]).code != Some(0)
}

#[test]
fn search_requires_approval_for_a_key_in_a_build_directory_unless_it_is_ignored() {
    let env = create_environment();
    env.write("target/release/deploy.pem", format_private_key());
    env.write("venv/cacert.pem", "-----BEGIN CERTIFICATE-----\nMadeUp\n-----END CERTIFICATE-----\n");
    assert!(requires_approval(&env, "grep -r PRIVATE ."));
    assert!(requires_approval(&env, "rg PRIVATE"));
    assert!(!requires_approval(&env, "grep -r CERTIFICATE ."));
    env.write(".gitignore", "/target\n");
    commit_all_files(&env);
    assert!(!requires_approval(&env, "rg PRIVATE"));
    for command in ["grep -r PRIVATE .", "rg -u PRIVATE", "rg PRIVATE target"] {
        assert!(requires_approval(&env, command), "{command}");
    }
}

#[test]
fn search_requires_approval_for_a_key_past_20000_directories() {
    let env = create_environment();
    (0..20_100).for_each(|index| fs::create_dir(env.resolve_path(&format!("d{index}"))).unwrap());
    env.write("z/z/deploy.pem", format_private_key());
    assert!(requires_approval(&env, "grep -r PRIVATE ."));
    assert!(!requires_approval(&env, "grep -r TODO ."));
}

#[test]
fn only_plain_words_that_head_has_in_an_ordinary_file_are_exempt() {
    let env = create_environment();
    env.write("schema.sql", format!("organization_id {TOKEN}\n"));
    env.write("secrets.yaml", "note: only_in_secret_file\n");
    commit_all_files(&env);
    let values = ["organization_id", TOKEN, "only_in_secret_file", "committed_later"];
    let assignments = ["PARTITION", "API", "FILE", "LATER"].iter().zip(values);
    env.write(".env", String::from_iter(assignments.map(|(name, value)| format!("{name}_KEY={value}\n"))));
    env.write("later.txt", format!("{} late_assignment\n", values.join(" ")));

    let model = env.start_model(Api::Chat, [Step::reply_text("done")]);
    env.run(&["-p", "Rename organization_id, not committed_later"]).assert_exit_code(0);
    assert!(model.requests()[0].contains("Rename organization_id, not [masked:LATER_KEY]"));

    env.write("commit.sh", "git add later.txt; git commit -qm later; echo LATE_KEY=late_assignment >> .env");
    let (_, [_, result]) = env.run_tool_calls(FULL_MODE, ["sh commit.sh", "cat later.txt"].map(shell_call));
    assert_eq!(
        result,
        "organization_id [masked:API_KEY] [masked:FILE_KEY] [masked:LATER_KEY] [masked:LATE_KEY]\n"
    );
}

#[test]
fn mcp_call_never_receives_a_placeholder() {
    let env = create_environment();
    env.add_fixture_server("fixture", &[]);
    let echo = |text: &str| -> (&str, Value) {
        ("call_tool", json!({ "name": "mcp__fixture__echo", "arguments": { "text": text } }))
    };
    let code = "return await tools.fixture.echo({ text: '[masked:' + 'OLD_KEY]' })";
    let calls = [echo("plain text"), echo("by [masked:OLD_KEY]"), ("run_script", json!({ "code": code }))];
    let (_, [plain, direct, scripted]) = env.run_tool_calls(FULL_MODE, calls);
    assert_contains_all(&plain, &["plain text"]);
    for result in [direct, scripted] {
        assert_contains_all(&result, &["Not run: [masked:OLD_KEY] is a placeholder"]);
    }
}
