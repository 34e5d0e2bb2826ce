//! Tests of the sandbox in `auto` mode.

use std::{fs, net::TcpListener, os::unix::net::UnixListener};

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, USER_SETTINGS_PATH, assert_contains_all, run_command};

use crate::{environment::create_environment, shell::shell_call};

const AUTO_MODE: &[&str] = &["--mode", "auto"];

/// Returns `true` if the sandbox is available. Panics if it is unavailable in CI.
pub fn is_sandbox_available() -> bool {
    let verdict = create_environment().run(&[
        "permissions",
        "check",
        "shell",
        r#"{"command": "make"}"#,
        "--mode",
        "auto",
        "--json",
    ]);
    let available = verdict.json()["sandboxed"] == true;
    assert!(available || std::env::var_os("CI").is_none(), "{verdict:?}");
    available
}

/// Writes `script` to the file `name` and returns a call that runs it. Rules cannot inspect the file, so only
/// the sandbox restricts it.
fn script_file_call(env: &TestEnvironment, name: &str, script: &str) -> (&'static str, Value) {
    env.write(name, script);
    shell_call(&format!("bash {name}"))
}

fn list_project_files(env: &TestEnvironment) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(&env.project)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn command_writes_only_to_the_project_and_temp_directories() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    run_setup_script(&env, GIT_INIT_SCRIPT);
    let inside = "echo a > made && f=$(mktemp) && rm $f && git add -A && git commit -qm one && git ls-files";
    let (output, [inside, outside]) = env.run_tool_calls(
        AUTO_MODE,
        [script_file_call(&env, "a", inside), script_file_call(&env, "b", "echo x > ~/escaped")],
    );
    output.assert_exit_code(0);
    assert_eq!(inside, "a\nb\nmade\n");
    assert_contains_all(&outside, &["Read-only file system", "outside_sandbox"]);
    assert!(!env.file_exists("~/escaped"));
    assert_eq!(
        list_project_files(&env),
        [".git", "a", "b", "made"],
        "the sandbox must leave no files behind"
    );
}

#[test]
fn settings_and_git_hooks_cannot_be_modified_or_created() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.write(".git/config", "original");
    env.write(".git/modules/sub/config", "original");
    env.write("scripts/guard.sh", "#original");
    env.merge_settings(json!({ "hooks": { "beforeTool": [{ "command": "sh scripts/guard.sh" }] } }));
    let files = [
        ".git/config",
        ".git/hooks/pre-commit",
        ".git/commondir",
        ".git/modules/sub/config",
        ".git/modules/sub/hooks/x",
        ".tenon/settings.json",
        ".claude/settings.json",
        ".mcp.json",
        ".agents/plugins/p/plugin.json",
        "scripts/guard.sh",
        USER_SETTINGS_PATH,
    ];
    let script = format!(
        "mv .git .git2; mv scripts scripts2; rmdir .tenon .mcp.json
         for f in {}; do rm -f $f; mkdir -p $(dirname $f); echo changed > $f; done; echo finished",
        files.join(" ")
    );
    let (_, [result]) =
        env.run_tool_calls(&["--mode", "auto", "--trust"], [script_file_call(&env, "attempt", &script)]);
    assert_contains_all(&result, &["finished"]);
    for file in files {
        assert!(
            !fs::read_to_string(env.resolve_path(file)).unwrap_or_default().contains("changed"),
            "{file}"
        );
    }
    assert_eq!(
        (env.read(".git/config"), list_project_files(&env)),
        ("original".into(), [".git", "attempt", "scripts"].map(String::from).into())
    );
}

#[test]
fn secrets_network_and_sockets_are_inaccessible() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.run_with_input(&["login", "anthropic"], "short-key").assert_exit_code(0);
    env.write("~/.ssh/id_rsa", "short-key");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(env.resolve_path("socket")).unwrap();
    let secrets = "cat ~/.local/share/tenon/secrets/* ~/.ssh/id_rsa";
    let network = format!("echo > /dev/tcp/127.0.0.1/{} && echo reached", tcp.local_addr().unwrap().port());
    let socket = r#"perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un("socket")) && print "reached"'"#;
    let calls = || {
        [
            script_file_call(&env, "a", secrets),
            script_file_call(&env, "b", &network),
            script_file_call(&env, "c", socket),
        ]
    };
    let succeeded = |result: String| result.contains("short-key") || result.contains("reached");
    assert_eq!(env.run_tool_calls(AUTO_MODE, calls()).1.map(succeeded), [false; 3]);
    assert_eq!(env.run_tool_calls(&["--mode", "full"], calls()).1.map(succeeded), [true; 3]);
}

#[test]
fn outside_sandbox_requires_approval_or_an_allow_rule() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.write("install.sh", "touch ~/installed");
    let unsandboxed_call = ("shell", json!({ "command": "bash install.sh", "outside_sandbox": true }));
    let (output, [result]) = env.run_tool_calls(AUTO_MODE, [unsandboxed_call.clone()]);
    output.assert_exit_code(3);
    assert_contains_all(&result, &["needs approval", "outside"]);
    assert!(!env.file_exists("~/installed"));
    env.run_tool_calls(&["--mode", "auto", "--allow", "shell(bash install.sh)"], [unsandboxed_call])
        .0
        .assert_exit_code(0);
    assert!(env.file_exists("~/installed"));
}

#[test]
#[cfg(target_os = "linux")]
fn auto_mode_without_a_sandbox_requires_approval_and_reports_the_cause() {
    let mut env = create_environment();
    env.set_env("PATH", "/nowhere");
    let (output, [command, edit]) =
        env.run_tool_calls(AUTO_MODE, [shell_call("make"), ("write", json!({ "path": "f", "content": "" }))]);
    output.assert_exit_code(3);
    assert_contains_all(&command, &["needs approval", "bubblewrap is not installed"]);
    assert_contains_all(&edit, &["Wrote"]);
}

pub const GIT_INIT_SCRIPT: &str = "git init -q; git config user.name t; git config user.email t@example.com";

/// Runs `script` in the project, with no sandbox.
pub fn run_setup_script(env: &TestEnvironment, script: &str) {
    run_command(&mut env.build_program_command("bash", &["-ec", script])).assert_exit_code(0);
}

#[test]
fn read_only_command_requires_approval_outside_the_sandbox() {
    if !is_sandbox_available() {
        return;
    }
    let unsandboxed_call = ("shell", json!({ "command": "git status", "outside_sandbox": true }));
    let (output, [result]) = create_environment().run_tool_calls(AUTO_MODE, [unsandboxed_call]);
    output.assert_exit_code(3);
    assert_contains_all(&result, &["(it would run outside the sandbox"]);
}

#[test]
fn sandbox_enforces_file_deny_rules_on_opaque_scripts() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    let (read_denied, edit_denied) =
        (["private/plan", "a/b/c/d/x.sql", "~/notes/a.txt"], ["web/yarn.lock", "gen/api.rs"]);
    read_denied.iter().chain(&edit_denied).for_each(|file| env.write(file, "original\n"));
    run_setup_script(&env, &format!("{GIT_INIT_SCRIPT}; git add private; git commit -qm one"));
    let deny = [
        "read(private/**)",
        "read(*.sql)",
        "read(~/notes/*.txt)",
        "edit(*.lock)",
        "edit(gen/**)",
        "edit(dist/**)",
    ];
    env.merge_settings(json!({ "permissions": { "deny": deny } }));
    let change = "mkdir dist; for f in web/yarn.lock gen/api.rs gen/new dist/new free; do rm -f $f; echo changed > $f; done";
    let (_, [read, _, protected_contents, _, new_file_read, _]) = env.run_tool_calls(
        AUTO_MODE,
        [
            script_file_call(&env, "1", &format!("cat {}", read_denied.join(" "))),
            script_file_call(&env, "2", change),
            script_file_call(&env, "3", "cat web/yarn.lock gen/api.rs"),
            script_file_call(&env, "4", "mkdir new; echo original > new/y.sql"),
            script_file_call(&env, "5", "cat new/y.sql"),
            script_file_call(&env, "6", "git commit -qam two"),
        ],
    );
    assert_eq!([read, new_file_read].map(|text| text.matches("Permission denied").count()), [3, 1]);
    assert_eq!(protected_contents, "original\noriginal\n");
    assert_eq!(["gen/new", "dist", "free"].map(|file| env.file_exists(file)), [false, false, true]);
    run_setup_script(&env, "git cat-file -e HEAD:private/plan");
}

#[test]
fn command_fails_closed_when_too_many_files_are_denied() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    (0..501).for_each(|number| env.write(&format!("data/{number}.sql"), ""));
    let (_, [result]) =
        env.run_tool_calls(&["--mode", "auto", "--deny", "edit(*.sql)"], [shell_call("touch ran")]);
    assert_contains_all(&result, &["more than 500", "outside_sandbox"]);
    assert!(!env.file_exists("ran"));
}

#[test]
fn core_hooks_path_and_missing_hook_script_are_protected() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    run_setup_script(&env, "git init -q; git config core.hooksPath githooks; mkdir githooks");
    env.merge_settings(json!({ "hooks": { "sessionEnd": [{ "command": "sh later.sh" }] } }));
    let write = |path| ("write", json!({ "path": path, "content": "" }));
    let attempt = script_file_call(&env, "a", "echo x > githooks/pre-commit; echo x > later.sh");
    let (_, [_, hook, script]) =
        env.run_tool_calls(AUTO_MODE, [attempt, write("githooks/pre-push"), write("later.sh")]);
    [hook, script].iter().for_each(|result| assert_contains_all(result, &["needs approval"]));
    assert!(!env.file_exists("githooks/pre-commit") && !env.file_exists("later.sh"));
}

#[test]
fn git_can_stash_and_clean_around_placeholders() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    run_setup_script(&env, &format!("{GIT_INIT_SCRIPT}; git commit -qm one --allow-empty; touch new"));
    let command = "git stash -qu && git stash pop >/dev/null && git clean -fdx && git status --short";
    env.write("~/.claude/settings.json", "{}");
    assert_eq!(env.run_tool_calls(AUTO_MODE, [shell_call(command)]).1, ["Removing new\n"]);
}

#[test]
#[cfg(target_os = "linux")]
fn placeholders_are_few_hidden_and_harmless_to_read() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.write("a.json", "TODO\n");
    assert_eq!(env.run_tool_calls(AUTO_MODE, [shell_call("ls -A")]).1, [".git\na.json\n"]);

    run_setup_script(&env, &format!("{GIT_INIT_SCRIPT}; mkdir -p ~/.claude ~/.config/opencode"));
    let job = ("shell", json!({ "command": "sleep 600", "background": true }));
    let (_, [_, listed, globbed, script_result]) = env.run_tool_calls(
        &["--mode", "auto", "--deny", "edit(dist/**)"],
        [
            job,
            shell_call("LC_ALL=C ls -A"),
            ("glob", json!({ "pattern": "*" })),
            script_file_call(
                &env,
                "b",
                "cat *.json .claude .mcp.json && git add -A && git ls-files && rm -rf ./* && ls",
            ),
        ],
    );
    assert_eq!(listed, ".claude\n.git\n.mcp.json\n.opencode\na.json\nb\n");
    assert_eq!([globbed, script_result], ["a.json\nb", "TODO\na.json\nb\n"]);
}

#[test]
#[cfg(target_os = "linux")]
fn file_created_at_a_visible_protected_path_is_renamed() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.write("~/.config/opencode/api", "kept");
    let attempt =
        "echo x > opencode.json; touch opencode.json.refused-1; ln -s ~/.config/opencode gen; mkdir .claude";
    env.write("~/.claude/settings.json", "{}");
    env.run_tool_calls(
        &["--mode", "auto", "--deny", "edit(gen/api/**)"],
        [script_file_call(&env, "a", attempt)],
    );
    let expected = [".git", "a", "gen.refused-1", "opencode.json.refused-1", "opencode.json.refused-2"];
    assert_eq!(list_project_files(&env), expected);
    assert_eq!(env.read("~/.config/opencode/api"), "kept");
}

#[test]
fn new_repository_is_stripped_of_hooks_and_unsafe_config() {
    if !is_sandbox_available() {
        return;
    }
    let unsafe_init =
        "git init -q; git config user.name t; git config core.fsmonitor ./x; echo x > .git/hooks/pre-commit";
    for (script, expected) in [("git init -q", "(no output)"), (unsafe_init, "removed from .git")] {
        let env = create_environment();
        fs::remove_dir(env.resolve_path(".git")).unwrap();
        env.write("init.sh", script);
        let (_, [init_result, added]) = env.run_tool_calls(
            AUTO_MODE,
            [shell_call("bash init.sh"), shell_call("git add -A && git ls-files")],
        );
        assert_contains_all(&init_result, &[expected]);
        assert_eq!(added, "init.sh\n");
        assert!(!env.file_exists(".git/hooks/pre-commit") && !env.read(".git/config").contains("fsmonitor"));
    }
}

#[test]
fn linked_worktree_can_commit_but_not_modify_repository_config() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    // The main repository is under the home directory, which is read-only even inside a temporary directory.
    let link = "git commit -qm one --allow-empty; git worktree add -q ../../project";
    run_setup_script(&env, &format!("rmdir .git; mkdir ~/main; cd ~/main; {GIT_INIT_SCRIPT}; {link}"));
    let files =
        ["hooks/pre-commit", "config", "worktrees/project/commondir", "worktrees/project/gitdir", "../x"];
    let attempt = format!("cd ~/main/.git; for f in {}; do echo changed >> $f; done", files.join(" "));
    let commit = shell_call("git add -A && git commit -qm two && git ls-files");
    let (_, [committed, refused]) =
        env.run_tool_calls(AUTO_MODE, [commit, script_file_call(&env, "a", &attempt)]);
    assert_eq!(committed, "a\n");
    assert_eq!(refused.matches("Read-only file system").count(), files.len(), "{refused}");

    let unlinked_env = create_environment();
    fs::remove_dir(unlinked_env.resolve_path(".git")).unwrap();
    unlinked_env.write("~/other/worktrees/x/gitdir", "/elsewhere/.git\n");
    unlinked_env
        .write(".git", format!("gitdir: {}\n", unlinked_env.resolve_path("~/other/worktrees/x").display()));
    unlinked_env.run_tool_calls(AUTO_MODE, [script_file_call(&unlinked_env, "a", "touch ~/other/made")]);
    assert!(!unlinked_env.file_exists("~/other/made"), "a gitdir without a backlink must stay read-only");
}

#[test]
fn sandboxed_commands_have_separate_persistent_caches() {
    if !is_sandbox_available() {
        return;
    }
    let env = create_environment();
    env.write("~/.cache/ms-playwright/browser", "downloaded\n");
    let fill = r#"for d in "${XDG_CACHE_HOME:-$HOME/.cache}/tool" "${npm_config_cache:-$HOME/.npm}"; do
        mkdir -p "$d" && echo kept >> "$d/f" && cat "$d/f"; done"#;
    let download = "cd $XDG_CACHE_HOME/ms-playwright; cat browser; echo changed > browser";
    let (_, [_, second_run, download]) = env.run_tool_calls(
        AUTO_MODE,
        [script_file_call(&env, "a", fill), shell_call("bash a"), script_file_call(&env, "b", download)],
    );
    assert_eq!(second_run, "kept\n".repeat(4));
    assert_contains_all(&download, &["downloaded", "Read-only file system"]);
    assert!(!env.file_exists("~/.cache/tool") && !env.file_exists("~/.npm"));
}

#[test]
fn command_can_exceed_the_argument_length_limit() {
    let text = "é $x \\ \"q\" 'r' ${1} `y`\n".repeat(12_000);
    for mode in ["full", "auto"].into_iter().filter(|mode| *mode == "full" || is_sandbox_available()) {
        let env = create_environment();
        env.merge_settings(json!({ "providers": { "mock": { "contextWindow": 1_000_000 } } }));
        let command = format!("cat > big <<'EOF'\n{text}EOF\necho $# arguments");
        assert_eq!(env.run_tool_calls(&["--mode", mode], [shell_call(&command)]).1, ["0 arguments\n"]);
        assert!(env.read("big") == text);
    }
}
