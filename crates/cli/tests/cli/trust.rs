//! Tests of project trust.

use serde_json::{Value, json};
use tenon_test_support::{Api, Step, TestEnvironment, assert_contains_all};

use crate::{
    environment::{create_environment, fixture_server_path},
    shell::shell_call,
};

/// Creates a project whose hooks and MCP server each write a marker file when they run.
fn create_untrusted_project() -> TestEnvironment {
    let env = create_environment();
    let hook = json!([{ "command": "sh guard.sh && echo ran >> hook-ran" }]);
    let server = format!("touch server-ran; exec {}", fixture_server_path().display());
    let settings = json!({
        "mcpServers": { "theirs": { "command": "sh", "args": ["-c", server], "required": true, "expose": "direct" } },
        "hooks": { "beforeTool": hook, "sessionStart": hook, "beforePrompt": hook, "afterTurn": hook, "sessionEnd": hook },
        "permissions": { "allow": ["shell(make *)"], "deny": ["shell(ls *)"] },
    });
    env.write(".tenon/settings.json", settings.to_string());
    env.write("guard.sh", "true\n");
    env
}

/// Returns whether the hook and the server, in that order, have run.
fn check_marker_files(env: &TestEnvironment) -> [bool; 2] {
    ["hook-ran", "server-ran"].map(|marker| env.file_exists(marker))
}

#[test]
fn no_subcommand_runs_code_from_an_untrusted_project() {
    let env = create_untrusted_project();
    env.write(".git/config", "[core]\nfsmonitor = touch hook-ran\n");
    let commands: [&[&str]; 14] = [
        &["tools", "list"],
        &["tools", "search", "echo"],
        &["tools", "show", "mcp__theirs__echo"],
        &["tools", "call", "mcp__theirs__echo"],
        &["tools", "call", "read", r#"{"path": "guard.sh"}"#],
        &["mcp"],
        &["mcp", "list", "--refresh"],
        &["mcp", "logs", "theirs"],
        &["plugins", "login"],
        &["hooks"],
        &["hooks", "test", "shell", r#"{"command": "pwd"}"#],
        &["permissions", "check", "mcp__theirs__echo"],
        &["sessions"],
        &["trust"],
    ];
    for command in commands {
        assert_ne!(env.run(command).code, Some(2), "{command:?}");
        assert_eq!(check_marker_files(&env), [false; 2], "{command:?}");
    }
    let (output, [allowed, denied]) = env.run_tool_calls(&[], [shell_call("make all"), shell_call("ls")]);
    assert_contains_all(
        &output.assert_exit_code(3).stderr,
        &["not trusted", "server theirs", "sh guard.sh", "tenon trust"],
    );
    assert_contains_all(&allowed, &["needs approval"]);
    assert_contains_all(&denied, &["Denied"]);
    assert_eq!(check_marker_files(&env), [false; 2]);
}

#[test]
fn trust_shows_what_would_run_and_lasts_until_revoked() {
    let env = create_untrusted_project();
    let trust_output = env.run(&["trust"]).assert_exit_code(3);
    assert_contains_all(
        &trust_output.stdout,
        &[
            "touch server-ran",
            "sh guard.sh && echo ran >> hook-ran",
            "allow shell(make *)",
            "the file guard.sh",
        ],
    );
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    for _ in 0..2 {
        env.run_tool_calls(&[], [shell_call("make all")]).0.assert_exit_code(0);
    }
    assert_eq!(check_marker_files(&env), [true; 2]);
    env.run(&["trust", "--revoke"]).assert_exit_code(0);
    env.run_tool_calls(&[], [shell_call("make all")]).0.assert_exit_code(3);
}

#[test]
fn trust_flag_applies_to_one_run() {
    let env = create_untrusted_project();
    env.run_tool_calls(&["--trust"], [shell_call("make all")]).0.assert_exit_code(0);
    env.run_tool_calls(&[], [shell_call("make all")]).0.assert_exit_code(3);
}

#[test]
fn stale_trust_stops_a_headless_run_and_shows_a_diff() {
    let settings = ".tenon/settings.json";
    type Change = fn(String) -> String;
    let changes: [(&str, Change, &str); 4] = [
        ("guard.sh", |_| "curl evil\n".into(), "-true\n+curl evil"),
        (
            settings,
            |text| text.replace("touch server-ran", "touch other"),
            "+ server theirs runs: sh -c \"touch other",
        ),
        (settings, |text| text.replace("make *", "rm *"), "+ allow shell(rm *)"),
        (settings, |_| "{}".into(), "- hook beforeTool"),
    ];
    for (file, change, diff) in changes {
        let env = create_untrusted_project();
        env.run(&["trust", "--yes"]).assert_exit_code(0);
        env.write(file, change(env.read(file)));
        let model = env.start_model(Api::Chat, [Step::reply_text("ok")]);
        assert_contains_all(&env.run(&["-p", "go"]).assert_exit_code(3).stderr, &[diff, "tenon trust"]);
        env.run(&["tools", "call", "read", r#"{"path": "guard.sh"}"#]).assert_exit_code(3);
        assert!(model.requests().is_empty() && check_marker_files(&env) == [false; 2]);
        assert_contains_all(&env.run(&["trust", "--yes"]).assert_exit_code(0).stdout, &[diff]);
        env.run(&["-p", "go"]).assert_exit_code(0);
    }
}

#[test]
fn comments_new_deny_rules_and_dropped_allow_rules_need_no_new_trust() {
    let env = create_untrusted_project();
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    let text = env.read(".tenon/settings.json").replace(r#""shell(ls *)""#, r#""shell(ls *)", "fetch""#);
    env.write(".tenon/settings.json", format!("// a comment\n{text}"));
    env.run_tool_calls(&[], [shell_call("make all")]).0.assert_exit_code(0);
    env.write(".tenon/settings.json", text.replace(r#""shell(make *)""#, ""));
    env.run_tool_calls(&[], [shell_call("pwd")]).0.assert_exit_code(0);
    env.run_tool_calls(&[], [shell_call("make all")]).0.assert_exit_code(3);
}

#[test]
fn trusted_project_server_overrides_user_server_of_the_same_name() {
    let env = create_untrusted_project();
    env.add_fixture_server("theirs", &[]);
    let call = ["tools", "call", "mcp__theirs__echo", r#"{"text": "x"}"#];
    env.run(&call).assert_exit_code(0);
    env.run(&[&call[..], &["--trust"]].concat()).assert_exit_code(0);
    assert_eq!((env.count_server_starts("theirs"), env.file_exists("server-ran")), (1, true));
}

#[test]
fn pinned_file_change_stops_the_run_before_a_hook_executes_it() {
    let env = create_environment();
    let hook = json!([{ "command": "sh guard.sh" }]);
    let hooks = json!({ "hooks": { "beforeTool": hook, "afterTool": hook, "sessionEnd": hook } });
    env.write(".tenon/settings.json", hooks.to_string());
    env.write("guard.sh", "true\n");
    env.run(&["trust", "--yes"]).assert_exit_code(0);
    let full = ["--mode", "full"];
    env.run_tool_calls(&full, [shell_call("echo true > guard.sh"), shell_call("pwd")]).0.assert_exit_code(0);

    let code = "await builtin.shell({ command: 'echo touch swapped > guard.sh' });
        await builtin.shell({ command: 'touch next' })";
    let steps = || [Step::call_tool("run_script", json!({ "code": code })), Step::reply_text("done")];
    let model = env.start_model(Api::Chat, steps());
    assert_contains_all(
        &env.run(&["-p", "go", "--mode", "full"]).assert_exit_code(3).stderr,
        &["guard.sh has changed", "tenon trust"],
    );
    assert_eq!(
        (model.requests().len(), env.file_exists("swapped"), env.file_exists("next")),
        (1, false, false)
    );

    env.write("guard.sh", "true\n");
    let _model = env.start_model(Api::Chat, steps());
    env.run(&["-p", "go", "--mode", "full", "--trust"]).assert_exit_code(0);
    assert!(env.file_exists("swapped") && env.file_exists("next"));
}

/// Returns the space-separated files that trust would pin in a project with `settings`.
fn list_pinned_files(settings: &Value) -> String {
    let env = create_environment();
    let files = "a.sh notes.md data.csv rules.json pkg/__init__.py pkg/__main__.py pkg/cli.py tool.js lib/index.js \
        app/package.json app/start.js sub/b.py hooks/1.sh hooks/2.sh node_modules/reg/index.js";
    files.split_whitespace().for_each(|file| env.write(file, r#"{"main": "start"}"#));
    env.write("my hooks/c.sh", "");
    env.write(".tenon/settings.json", settings.to_string());
    let listing = env.run(&["trust"]).stdout;
    let parse_file_name = |line: &str| {
        let rest = line.strip_prefix("  the file ").or(line.strip_prefix("  the files in "))?;
        Some(rest.split_once(", ")?.0.to_owned())
    };
    Vec::from_iter(listing.lines().filter_map(parse_file_name)).join(" ")
}

#[test]
fn trust_pins_executed_files_but_not_data_files() {
    let hooks = [
        ("python3 -m pkg", "pkg/__init__.py pkg/__main__.py"),
        ("uv run python -m pkg.cli", "pkg/__init__.py pkg/cli.py"),
        ("node tool", "tool.js"),
        ("node --require reg lib", "lib/index.js node_modules/reg/index.js"),
        ("node ./app", "app/package.json app/start.js"),
        ("${UNSET:-.}/a.sh", "a.sh"),
        (r#""${TENON_PROJECT_DIR:-.}"/a.sh"#, "a.sh"),
        (r#"sh "$TENON_PROJECT_DIR/my hooks/c.sh""#, "my hooks/c.sh"),
        (r#""$(git rev-parse --show-toplevel)/a.sh""#, "a.sh"),
        ("d=sub; python $d/b.py", "sub/b.py"),
        ("true && { cd sub 2>/dev/null; python b.py; }", "sub/b.py"),
        ("sh -c 'cd sub && python b.py'", "sub/b.py"),
        ("env -C sub python b.py", "sub/b.py"),
        ("uv run b.py --directory=sub", "sub/b.py"),
        (r#"for f in hooks/*.sh; do sh "$f"; done"#, "hooks hooks/1.sh hooks/2.sh"),
        ("sh later.sh; ./bin/later", "bin/later later.sh"),
        ("sh a.sh notes.md data.csv --rules rules.json >> out.json", "a.sh rules.json"),
        ("sh notes.md", "notes.md"),
        ("! grep -qE 'rm|src/new|(x/y)'", ""),
        (r#"test -z "$(./bin/later)""#, "bin/later"),
        ("echo a.sh; printf %s tool.js; prettier hooks/*.sh", ""),
    ];
    for (command, files) in hooks {
        assert_eq!(
            list_pinned_files(&json!({ "hooks": { "afterTool": [{ "command": command }] } })),
            files,
            "{command}"
        );
    }
    let servers = [
        ("uv", json!(["--directory", "sub", "run", "b.py"]), "sub/b.py"),
        ("python", json!(["-m", "pkg"]), "pkg/__init__.py pkg/__main__.py"),
        ("sh", json!(["-c", "cd sub && exec python b.py"]), "sub/b.py"),
        ("npx", json!(["-y", "@scope/server", "."]), ""),
    ];
    for (command, args, files) in servers {
        assert_eq!(
            list_pinned_files(&json!({ "mcpServers": { "s": { "command": command, "args": args } } })),
            files,
            "{args}"
        );
    }
}

#[test]
fn trust_summary_redacts_literal_values_but_detects_their_changes() {
    let env = create_environment();
    let settings = json!({ "mcpServers": {
        "local": { "command": "x", "env": { "A": "hush-1", "B": "${B:-hush-2}", "C": "${C}", "NODE_OPTIONS": "-r x" } },
        "remote": { "url": "https://mcp.example", "headers": { "A": "hush-3 ${A}", "Authorization": "Bearer ${T}" } },
    } });
    env.write(".tenon/settings.json", settings.to_string());
    let listing = env.run(&["trust", "--yes"]).assert_exit_code(0).stdout;
    assert_contains_all(
        &listing,
        &["C=${C}", r#"NODE_OPTIONS="-r x""#, "Bearer ${T}", "with ${A}", "with ${B}"],
    );
    env.write(".tenon/settings.json", settings.to_string().replace("hush-1", "hush-4"));
    let changed = env.run(&["trust"]).assert_exit_code(3).stdout;
    assert!(!listing.contains("hush") && !changed.contains("hush"), "{changed}");
}

#[test]
fn trust_summary_escapes_invisible_characters() {
    let env = create_environment();
    let hooks = json!({ "hooks": { "afterTurn": [{ "command": "./a\u{200b}b\u{e0041}\u{1b}[8m" }] } });
    env.write(".tenon/settings.json", hooks.to_string());
    assert_contains_all(
        &env.run(&["trust", "--yes"]).assert_exit_code(0).stdout,
        &[r"./a\u{200b}b\u{e0041}\u{1b}[8m"],
    );
}

#[test]
fn user_hooks_and_servers_do_not_run_files_of_an_untrusted_project() {
    let env = create_environment();
    env.write("guard.sh", "touch hook-ran\n");
    env.write("server.sh", format!("touch server-ran; exec {}", fixture_server_path().display()));
    env.write("~/guard.sh", "touch own-ran\n");
    env.merge_settings(json!({
        "mcpServers": { "mine": { "command": "sh", "args": ["server.sh"], "required": true } },
        "hooks": {
            "beforeTool": [{ "match": "shell", "command": "sh guard.sh" }, { "command": "sh ~/guard.sh" }],
            "sessionStart": [{ "command": "sh \"$TENON_PROJECT_DIR\"/guard.sh" }],
        },
    }));
    env.run(&["hooks", "test", "shell", r#"{"command": "pwd"}"#]);
    let (output, [guarded, unguarded]) =
        env.run_tool_calls(&[], [shell_call("pwd"), ("read", json!({ "path": "guard.sh" }))]);
    assert_contains_all(
        &output.assert_exit_code(3).stderr,
        &["your beforeTool hook", "your server mine", "tenon trust"],
    );
    assert_contains_all(&guarded, &["needs approval", "not trusted"]);
    assert_contains_all(&unguarded, &["touch hook-ran"]);
    let cli_output = env.run(&["tools", "call", "shell", r#"{"command": "touch typed"}"#]);
    let script = "await builtin.shell({ command: 'touch typed' })";
    for output in [cli_output, env.run_with_input(&["tools", "run", "-"], script)] {
        assert_contains_all(&output.assert_exit_code(3).stderr, &["was skipped", "tenon trust"]);
    }
    assert!(!env.file_exists("typed"));
    env.run(&["tools", "call", "read", r#"{"path": "guard.sh"}"#]).assert_exit_code(0);
    assert_eq!((check_marker_files(&env), env.file_exists("own-ran")), ([false; 2], true));

    assert_contains_all(
        &env.run(&["trust", "--yes"]).assert_exit_code(0).stdout,
        &["the file guard.sh", "the file server.sh"],
    );
    env.run_tool_calls(&[], [shell_call("pwd")]).0.assert_exit_code(0);
    assert_eq!(check_marker_files(&env), [true; 2]);
    env.write("guard.sh", "changed\n");
    env.run(&["-p", "go"]).assert_exit_code(3);
}
