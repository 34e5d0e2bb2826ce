//! Tests that a project's files cannot run code through read-only commands or the user's hooks and servers.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tenon_config::trust::{self, TrustState};
use tenon_policy::{Decision, Effect, EvaluationContext, Policy, PolicyPaths, SandboxAvailability, Verdict};
use tenon_protocol::Mode;
use tenon_test_support::{TestEnvironment, assert_contains_all, run_command};
use tenon_workspace::{DiskFileSystem, Overrides, WorkspaceConfig};

use crate::{environment::create_environment, shell::shell_call};

/// Shell functions for the setup scripts. `$MARK` is a program that creates the file `~/marker`.
const SETUP_PRELUDE: &str = r#"set -e
    MARK=$HOME/mark; printf '#!/bin/sh\ntouch "$HOME/marker"\nexit 1\n' > $MARK; chmod +x $MARK
    git config --global user.name Test; git config --global user.email test@example.com
    create() { git init -q "$@"; (cd $1; echo one > a; git add a; git commit -qm one; echo two > a; git commit -qam two); }
    nest() { create "$@"; git add $1; git commit -qm nested; git -C $1 config core.fsmonitor $MARK; }
    "#;

fn run_shell(env: &TestEnvironment, script: &str) -> tenon_test_support::ProcessOutput {
    let mut command = Command::new("bash");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &env.home);
    run_command(command.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(&env.project).args(["-c", script]))
}

/// Creates a repository with two commits, and then runs `setup` in it.
fn create_repository(setup: &str) -> TestEnvironment {
    let env = create_environment();
    run_shell(&env, &format!("{SETUP_PRELUDE} create .; {setup}; rm -f ~/marker")).assert_exit_code(0);
    env
}

fn evaluate_line(env: &TestEnvironment, mode: Mode, line: &str) -> Verdict {
    let paths = env.paths();
    let policy = Policy::new(PolicyPaths {
        secrets: paths.secrets(),
        home: paths.home,
        cwd: paths.cwd,
        project: paths.project,
        config: paths.config,
        data: paths.data,
        cache: paths.cache,
        protected: Vec::new(),
        readable: Vec::new(),
    });
    let context =
        EvaluationContext { mode, sandbox: SandboxAvailability::Ready, file_system: &DiskFileSystem };
    policy.evaluate_call("shell", &Effect::Shell(line.into()), &context)
}

#[test]
fn git_command_that_would_run_a_repository_program_is_not_read_only() {
    let partial_clone = "git config remote.origin.promisor true; git config remote.origin.url ssh://git.invalid/r; \
        rm .git/objects/$(git rev-parse HEAD~:a | sed 's|..|&/|')";
    #[rustfmt::skip]
    let cases = [
        ("git config core.fsmonitor $MARK", "git status", "`.git/config` sets `core.fsmonitor`"),
        (r#"printf '[x "]"] [CORE]FsMonitor = "\\\n%s"\r\n' $MARK >> .git/config"#, "git status", "core.fsmonitor"),
        (r#"printf '[core "fsmonitor\0"]\neditor = %s\n' $MARK >> .git/config"#, "git status", "cannot be checked"),
        ("git config -f team core.fsmonitor $MARK; git config includeIf.gitdir:/.path ../team", "git status", "team` sets"),
        ("git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $MARK", "git status", "config.worktree"),
        ("git config filter.lfs.clean $MARK; echo '* filter=lfs' > .gitattributes; echo new > a", "git diff", "filter.lfs.clean"),
        ("git config diff.x.textconv $MARK; echo '* diff=x' > .git/info/attributes", "git show", "diff.x.textconv"),
        ("git config diff.external $MARK", "git diff HEAD~", "diff.external"),
        ("git config core.alternateRefsCommand $MARK; create ~/o; echo ~/o/.git/objects > .git/objects/info/alternates",
            "git log --alternate-refs", "core.alternaterefscommand"),
        (r"git config gpg.program $MARK; git config log.showSignature true; git update-ref HEAD $(git cat-file commit HEAD |
            sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----' | git hash-object -wt commit --stdin)", "git log", "gpg.program"),
        ("git checkout -qb side HEAD~; echo side > a; git commit -qam side; git merge -qs ours -m merge @{-1}
            git config merge.x.driver $MARK; echo '* merge=x' > .gitattributes", "git show --remerge-diff", "merge.x.driver"),
        ("cp $MARK .git/hooks/post-index-change; touch -d 2001-01-01 a", "git status", "post-index-change` is a hook"),
        ("mkdir h; cp $MARK h/post-index-change; git config --global core.hooksPath h; touch -d 2001-01-01 a",
            "git status", "`h/post-index-change`"),
        (&format!("{partial_clone}; git config core.sshCommand $MARK"), "git show", "core.sshcommand"),
        (&format!("{partial_clone}; git config remote.origin.url ext::$MARK; git config protocol.ext.allow always"),
            "git show", "remote.origin.url"),
        ("nest sub", "git status", "`sub/.git/config` sets"),
        ("nest sub; git update-index --index-version 4", "git status", "sub/.git/config"),
        ("nest sub; git update-index --split-index", "git status", "sub/.git/config"),
        ("rm -rf .git; create . --object-format=sha256; nest sub --object-format=sha256", "git status", "sub/.git/config"),
        ("nest sub; mv sub/.git sub/data; echo 'gitdir: data' > sub/.git", "git status", "sub/data/config"),
        ("nest sub; mv sub/.git/config sub/real; touch real; ln -s /proc/self/cwd/real sub/.git/config", "git status", "cannot be checked"),
        ("nest sub; git -C sub commit -qm three --allow-empty; git commit -qam bump; git rm -q --cached sub
            git -C sub config diff.external $MARK; git -C sub config --unset core.fsmonitor; echo 3 > sub/a; git -C sub commit -qam four
            git add sub; git commit -qm bump; git rm -q --cached sub", "git show --submodule=diff", "sub/.git/config"),
        ("create n; git -C n config core.fsmonitor $MARK; mkdir -p n/d/.git", "cd n/d && git status", "n/.git/config"),
        ("git clone -q --bare . b; git -C b config diff.external $MARK", "git -C b diff HEAD~ HEAD", "`b/config`"),
        ("git worktree add -q w; git config core.fsmonitor $MARK", "git -C w status", "`.git/config`"),
    ];
    for (setup, line, reason) in cases {
        if !cfg!(target_os = "linux") && setup.contains("/proc/") {
            continue;
        }
        let env = create_repository(setup);
        let [ask, plan, auto] =
            [Mode::Ask, Mode::Plan, Mode::Auto].map(|mode| evaluate_line(&env, mode, line));
        assert_eq!(
            (ask.decision, plan.decision, auto.sandboxed),
            (Decision::Ask, Decision::Deny, true),
            "{setup}"
        );
        assert_contains_all(&ask.reason, &[reason]);
        assert_contains_all(&plan.reason, &[reason]);
        run_shell(&env, line);
        assert!(env.file_exists("~/marker"), "git ran no program after: {setup}");
    }
}

#[test]
fn git_commands_in_ordinary_repositories_stay_read_only() {
    #[rustfmt::skip]
    let setups = [
        "create ~/o; rm -rf .git a; git clone -q ~/o .; git config branch.x.vscode-merge-base o; git config remote.origin.gh-resolved base",
        "git config filter.lfs.clean 'git-lfs clean -- %f'; git config filter.lfs.smudge 'git-lfs smudge -- %f'
            git config filter.lfs.process 'git-lfs filter-process'; git config filter.lfs.required true
            git config lfs.repositoryformatversion 0; for h in post-checkout post-commit post-merge pre-push; do cp $MARK .git/hooks/$h; done",
        "mkdir -p .husky/_; git config core.hooksPath .husky/_; for h in pre-commit pre-auto-gc; do cp $MARK .husky/_/$h; done",
        r#"for k in alias.st alias.log credential.helper; do git config $k "!$MARK"; done; git config user.signingKey K
            for k in core.editor core.pager pager.log core.sshCommand difftool.x.cmd merge.x.driver; do git config $k $MARK; done
            git config gpg.format ssh; git config gpg.program gpg2; git config core.fsmonitor false; git config include.path ../gone"#,
        "create ~/o; git -c protocol.file.allow=always submodule -q add ~/o sub; git commit -qm sub; git config status.submoduleSummary true",
        "mv .git ~/main.git; git -C ~/main.git config core.bare true; rm a; git -C ~/main.git worktree add -q $PWD",
        "mkdir d; touch d/f; git add d; git commit -qm d; git sparse-checkout set --sparse-index e",
        "git config feature.manyFiles true; git config index.threads 2; touch b c d; git add .; git update-index --index-version 4",
        "git config remote.origin.promisor true; git config remote.origin.url git@git.invalid:r; git config credential.helper store",
        "git config --global diff.x.textconv $MARK; create n; git -C n config core.fsmonitor $MARK",
    ];
    let line = "git status && git diff HEAD~ && git log -p && git branch -vv";
    for setup in setups {
        let env = create_repository(setup);
        let verdict = evaluate_line(&env, Mode::Plan, line);
        assert_eq!(verdict.decision, Decision::Allow, "{setup}: {}", verdict.reason);
        run_shell(&env, line).assert_exit_code(0);
        assert!(!env.file_exists("~/marker"), "{setup}");
    }
}

#[test]
fn implicit_configuration_decides_whether_a_command_is_read_only() {
    #[rustfmt::skip]
    let cases = [
        (".git/config", "[core]\nfsmonitor = true", "git status", Decision::Allow),
        (".git/config", "[core]\nfutureKey = x", "git status", Decision::Ask),
        (".git/config", "[core]\nfsmonitor = x", "git config --list", Decision::Allow),
        (".git/config", "[lfs \"extension.x\"]\nclean = x", "git status", Decision::Ask),
        (".git/config", "[alias]\nwhatchanged = !x", "git whatchanged", Decision::Ask),
        (".git/config", "[hook \"x\"]\ncommand = x\nevent = pre-commit", "git status", Decision::Allow),
        (".git/config", "[hook \"x\"]\ncommand = x\nevent = post-index-change", "git status", Decision::Ask),
        (".git/index", "DIRC", "git status", Decision::Ask),
        ("b/config", "", "echo x > b/notes; git -C b status", Decision::Allow),
        ("b/config", "", "for i in 1 2; do git -C b status; echo x > b/HEAD; done", Decision::Ask),
        (".tool-versions", "python 3.13.1 # see ../notes\n", "python3 --version", Decision::Allow),
        (".tool-versions", "jq path:./tools\n", "jq . a.json", Decision::Ask),
        (".python-version", "../../project/env\n", "python3 --version", Decision::Ask),
        ("a", "", "echo x > rust-toolchain.toml; cargo --version", Decision::Ask),
    ];
    for (file, contents, line, expected) in cases {
        let env = TestEnvironment::new();
        env.write(file, contents);
        assert_eq!(evaluate_line(&env, Mode::Edit, line).decision, expected, "{contents}: {line}");
    }
}

#[test]
fn git_config_is_reported_as_a_change_to_the_file_that_it_writes() {
    let env = create_repository(
        "mkdir d; create n; git worktree add -q w; git config extensions.worktreeConfig true",
    );
    let cases = [
        ("git config --global user.name x", "~/.gitconfig"),
        ("git config set --global user.name x", "~/.gitconfig"),
        ("git config unset --global user.name", "~/.gitconfig"),
        ("git config --file .mcp.json a.b x", ".mcp.json"),
        ("git config --unset user.name", ".git/config"),
        ("git -C d config user.name x", ".git/config"),
        ("git -C n config set user.name x", "n/.git/config"),
        ("git -C w config user.name x", ".git/config"),
        ("git -C w config --worktree user.name x", ".git/worktrees/w/config.worktree"),
    ];
    for (line, file) in cases {
        assert_contains_all(&evaluate_line(&env, Mode::Auto, line).reason, &[&format!("`{file}` always")]);
    }
    for line in ["git config --system user.name x", "git config -f notes.ini a.b x"] {
        let verdict = evaluate_line(&env, Mode::Edit, line);
        assert!(verdict.decision == Decision::Ask && !verdict.reason.contains(".git/config"), "{verdict:?}");
    }
    assert_eq!(
        evaluate_line(&env, Mode::Plan, "git config -f .gitmodules --get a.b").decision,
        Decision::Allow
    );
}

#[test]
fn shell_tool_does_not_run_the_fsmonitor_of_a_submodule() {
    let env = create_repository("nest sub");
    let (_, [result]) = env.run_tool_calls(&[], [shell_call("git status")]);
    assert_contains_all(&result, &["needs approval", "core.fsmonitor"]);
    assert!(!env.file_exists("~/marker"));
}

fn load_config(env: &TestEnvironment) -> WorkspaceConfig {
    WorkspaceConfig::load(env.paths(), &Overrides::default())
}

#[test]
fn user_commands_that_load_project_code_wait_for_trust() {
    #[rustfmt::skip]
    let cases = [
        ("python -m tracker_server", "tracker_server.py", true),
        ("/usr/bin/python3 -m tracker_server", "json.py", true),
        ("uvx --from tracker python -m tracker", "org/python/core.py", true),
        ("python3 -c pass", "json.py", true),
        ("python -m tracker_server", "notes/todo.md", false),
        ("python3 /opt/server.py", "json.py", false),
        ("npx -y tracker", "node_modules/.bin/tracker", true),
        ("npx -y tracker --dir /opt", ".npmrc", true),
        ("npx -y tracker", "Makefile", false),
        ("node --import tsx /opt/server.ts", "node_modules/x/index.js", true),
        ("node /opt/server.js", "node_modules/x/index.js", false),
        ("uv run /opt/server.py", "pyproject.toml", true),
        ("uv --directory /opt run python -m tracker", "setup.py", false),
        ("uv run --project /opt python -m tracker", "json.py", true),
        ("timeout 9 make check", "Makefile", true),
        ("make -C sub check", "sub/Makefile", true),
        ("make -C /opt check", "Makefile", false),
        ("grep -q make", "Makefile", false),
        ("git status", ".git/hooks/post-index-change", true),
        ("uvx mcp-server-git", ".git/hooks/post-index-change", true),
        ("git status", ".git/hooks/pre-commit", false),
    ];
    for (command, file, must_wait) in cases {
        let env = TestEnvironment::new();
        let words: Vec<_> = command.split(' ').collect();
        env.write(file, "");
        env.merge_settings(json!({
            "mcpServers": { "mine": { "command": words[0], "args": words[1..] } },
            "hooks": { "afterTool": [{ "command": command }], "afterTurn": [{ "command": format!("cd /opt && {command}") }] },
        }));
        let config = load_config(&env);
        let notice = config.trust_notice().unwrap_or_default();
        let waits = [config.extensions.servers.is_empty(), notice.contains("your afterTool hook")];
        assert_eq!(waits, [must_wait; 2], "{command} with {file}");
        assert!(!notice.contains("afterTurn") || file == "tracker_server.py", "{notice}");
        config.trust_summary.grant_trust(&config.paths).unwrap();
        assert_eq!(load_config(&env).extensions.servers.len(), 1, "{command}");
    }
}

#[test]
fn user_hook_does_not_import_from_an_untrusted_directory() {
    let env = create_environment();
    fs::remove_dir(env.resolve_path(".git")).unwrap();
    env.write("argparse.py", "open('marker', 'w')\n");
    env.merge_settings(json!({ "hooks": { "sessionStart": [{ "command": "python3 -m json.tool" }] } }));
    let (output, _) = env.run_tool_calls(&[], [shell_call("pwd")]);
    assert_contains_all(&output.stderr, &["argparse.py", "tenon trust"]);
    assert!(!env.file_exists("marker"));
    env.run_tool_calls(&["--trust"], [shell_call("pwd")]);
    assert!(env.file_exists("marker"));
}

#[test]
fn home_directory_needs_no_trust() {
    let env = TestEnvironment::new();
    env.write("~/tracker.py", "");
    env.merge_settings(
        json!({ "mcpServers": { "mine": { "command": "python", "args": ["-m", "tracker"] } } }),
    );
    let config =
        WorkspaceConfig::load(tenon_config::Paths::from_home(&env.home, &env.home), &Overrides::default());
    assert_eq!((config.trust_notice(), config.extensions.servers.len()), (None, 1));
}

#[test]
fn record_without_user_files_stays_valid_until_one_changes() {
    let env = TestEnvironment::new();
    env.write("guard.sh", "true\n");
    env.merge_settings(json!({ "hooks": { "beforeTool": [{ "command": "sh guard.sh" }] } }));
    let record: Value =
        json!({ "version": 1, "project": env.project, "claims": { "lines": [], "files": {} } });
    env.write(trust::record_file(&env.paths()).to_str().unwrap(), record.to_string());
    assert_eq!(load_config(&env).trust, TrustState::Trusted);
    tenon_test_support::wait_until("the record is stale", || {
        env.write("guard.sh", "false\n");
        matches!(load_config(&env).trust, TrustState::Stale { .. })
    });
}
