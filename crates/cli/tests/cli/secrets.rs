//! Tests that credentials do not reach models, commands or logs.

use std::{fs, process::Command};

use serde_json::json;
use tenon_test_support::{assert_contains_all, run_command};

use crate::{
    environment::create_environment,
    sandbox::{GIT_INIT_SCRIPT, run_setup_script},
    shell::shell_call,
};

const FULL_MODE: &[&str] = &["--mode", "full"];
const TOKEN: &str = "tok_9f8e7d6c5b4a39281706f5e4";

#[test]
fn api_keys_are_withheld_from_commands_unless_in_pass_env() {
    let mut env = create_environment();
    for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "LAB_KEY", "ORDINARY"] {
        env.set_env(name, "set");
    }
    env.merge_settings(json!({
        "passEnv": ["OPENAI_API_KEY"],
        "providers": { "lab": { "baseUrl": "http://127.0.0.1:1/v1", "apiKey": "${LAB_KEY}" } },
        "hooks": { "beforeTool": [{ "command": "echo $ANTHROPIC_API_KEY,$OPENAI_API_KEY,$LAB_KEY,$ORDINARY > seen" }] },
    }));
    let (_, [shell_output]) = env.run_tool_calls(
        FULL_MODE,
        [shell_call("echo $ANTHROPIC_API_KEY,$OPENAI_API_KEY,$LAB_KEY,$ORDINARY")],
    );
    assert_eq!([shell_output, env.read("seen")], [",set,,set\n"; 2]);
}

#[test]
fn env_file_credentials_are_redacted_for_the_model_but_not_for_scripts() {
    let env = create_environment();
    let env_file_text =
        format!("# comment\nPORT=3000\nSITE=https://example.com/docs\nexport API_TOKEN=\"{TOKEN}\"\r\n");
    env.write(".env", &env_file_text);
    env.write("services/api/.env.local", "DATABASE_URL=postgres://app:correct-horse-battery@db/app\n");
    let copy = "const text = await builtin.read({ path: '.env' });
        await builtin.write({ path: 'copy', content: text }); return text";
    let (output, [read, nested, fresh, scripted, overwrite, edited]) = env.run_tool_calls(
        &["--mode", "full", "--output-format", "stream-json"],
        [
            ("read", json!({ "path": ".env" })),
            shell_call("cat services/api/.env.local"),
            shell_call("echo NEW_SECRET=$(printf 'z%.0s' {1..20}) | tee .env.new"),
            ("run_script", json!({ "code": copy })),
            ("write", json!({ "path": ".env", "content": "API_TOKEN=[masked:API_TOKEN]\n" })),
            ("edit", json!({ "path": ".env", "old_string": "PORT=3000", "new_string": "PORT=3001" })),
        ],
    );
    assert_contains_all(
        &read,
        &["PORT=3000", "https://example.com/docs", "API_TOKEN=\"[masked:API_TOKEN]\""],
    );
    assert_eq!(nested, "DATABASE_URL=postgres://app:[masked:DATABASE_URL]@db/app\n");
    assert_eq!(fresh, "NEW_SECRET=[masked:NEW_SECRET]\n");
    assert_contains_all(&scripted, &["[masked:API_TOKEN]"]);
    assert_contains_all(&overwrite, &["Not written"]);
    assert_contains_all(&edited, &["Edited"]);
    assert_eq!(
        (env.read("copy"), env.read(".env")),
        (env_file_text.clone(), env_file_text.replace("3000", "3001"))
    );

    assert!(!output.stdout.contains(TOKEN) && !output.stderr.contains(TOKEN));
    // Exit code 1 means that no file matched.
    run_command(Command::new("grep").args(["-rl", "--include=*.jsonl", TOKEN]).arg(&env.home))
        .assert_exit_code(1);
}

#[test]
fn stored_api_key_cannot_be_read_in_any_mode() {
    let env = create_environment();
    env.run_with_input(&["login", "anthropic"], &format!("{TOKEN}\n")).assert_exit_code(0);
    let secrets = env.resolve_path("~/.local/share/tenon/secrets");
    let file = fs::read_dir(&secrets)
        .unwrap()
        .flatten()
        .find(|file| fs::read_to_string(file.path()).is_ok_and(|text| text.contains(TOKEN)));
    let file = file.unwrap().path();
    std::os::unix::fs::symlink(&file, env.resolve_path("link")).unwrap();
    let (_, [read, linked, cat, grep, indirect_read]) = env.run_tool_calls(
        FULL_MODE,
        [
            ("read", json!({ "path": file })),
            ("read", json!({ "path": "link" })),
            shell_call(&format!("cat {}", file.display())),
            ("grep", json!({ "pattern": "tok_", "path": "~/.local", "glob": "*.json" })),
            shell_call("printf 'cat link' > script.sh; chmod +x script.sh; ./script.sh"),
        ],
    );
    [read, linked, cat].iter().for_each(|result| assert_contains_all(result, &["Denied"]));
    assert!(grep.starts_with("No matches.\n[Not searched") && !grep.contains(TOKEN), "{grep}");
    assert!(indirect_read.contains("[masked:") && !indirect_read.contains(TOKEN), "{indirect_read}");
}

#[test]
fn search_requires_approval_only_if_it_matches_a_secret_file() {
    let env = create_environment();
    env.write("src/main.rs", "// TODO: PIN\n");
    env.write("a/b/c/d/e/.env", "PIN=1234\n");
    for flags in [&[][..], &["--deny", "read(.env)"]] {
        let (_, [secret, other, filtered]) = env.run_tool_calls(
            flags,
            [
                shell_call("grep -r PIN ."),
                shell_call("grep -r TODO ."),
                shell_call("grep -r PIN --include='*.rs' ."),
            ],
        );
        assert_contains_all(&secret, &["needs approval", "a/b/c/d/e/.env"]);
        assert_eq!([other, filtered], ["./src/main.rs:// TODO: PIN\n"; 2]);
    }
    env.write("make.sh", "echo 'TODO=1' > a/b/c/d/new.env");
    let search = || shell_call("grep -r TODO .");
    let (_, [before, _, after]) =
        env.run_tool_calls(&["--allow", "shell(sh make.sh)"], [search(), shell_call("sh make.sh"), search()]);
    assert_eq!([before, after].map(|result| result.contains("needs approval")), [false, true]);
}

#[test]
fn xargs_wc_is_allowed_unless_a_file_name_could_be_an_option() {
    let env = create_environment();
    env.write("f", "a\n");
    run_setup_script(&env, "git init -q; git add f");
    let count = || [shell_call("git ls-files | xargs wc -l")];
    assert_eq!(env.run_tool_calls(&[], count()).1[0].trim(), "1 f");
    env.write("sub/a --files0-from=.env", "");
    assert_contains_all(&env.run_tool_calls(&[], count()).1[0], &["needs approval"]);
}

#[test]
fn git_does_not_print_secret_files_from_its_history() {
    let env = create_environment();
    env.write("my-app/.env", "BEFORE=4321\nPIN=1234\n");
    env.write("private/plan", "PIN 1234\n");
    env.write("z.rs", "let PIN = 0;\n");
    run_setup_script(
        &env,
        &format!(
            "{GIT_INIT_SCRIPT}; git add -A; git commit -qm one; git rm -qr my-app private; git commit -qm two"
        ),
    );
    let calls = || {
        [
            shell_call("git grep -nB1 PIN HEAD~1"),
            shell_call("git log -p"),
            shell_call("echo my-app/.env; git show HEAD~1 | cat"),
        ]
    };
    for result in env.run_tool_calls(&["--deny", "read(private/**)"], calls()).1 {
        assert_contains_all(
            &result,
            &["let PIN = 0;", "Lines of my-app/.env are omitted", "Lines of private/plan"],
        );
        assert!(
            !result.contains("PIN=1234") && !result.contains("PIN 1234") && !result.contains("=4321"),
            "{result}"
        );
    }
    env.run_tool_calls(FULL_MODE, calls())
        .1
        .iter()
        .for_each(|result| assert_contains_all(result, &["BEFORE=4321", "PIN=[masked:PIN]"]));
}

#[test]
fn credentials_in_urls_and_environment_variables_are_redacted() {
    let mut env = create_environment();
    let commit = "9fceb02d0ae598e95dc970b74767f19372d61af8";
    for (name, value) in [
        ("CI_TOKEN", TOKEN),
        ("OTHER", "ghp_a1b2c3d4e5f6g7h8i9j0"),
        ("SHA", commit),
        ("GIT_AUTHOR_EMAIL", "someone@example.com"),
    ] {
        env.set_env(name, value);
    }
    let harmless =
        "postgres://app:password@db ssh://git@host:22/a https://u:${PASS}@host https://host/?key=name";
    env.write("urls", format!("https://me:hunter22@host/a https://a1b2c3d4e5f6g7h8i9@host https://host/?a=1&token=z9y8x7w6v5u4t3s2r1&b=2\n{harmless}\n"));
    let (_, [urls, variables, placeholder_result]) = env.run_tool_calls(
        FULL_MODE,
        [
            shell_call("cat urls"),
            shell_call("echo $CI_TOKEN $OTHER $SHA $GIT_AUTHOR_EMAIL"),
            shell_call("echo '[masked:CI_TOKEN]' > config"),
        ],
    );
    let redacted =
        "https://me:*@host/a https://*@host https://host/?a=1&token=*&b=2".replace('*', "[masked:in-url]");
    assert_eq!(urls, format!("{redacted}\n{harmless}\n"));
    assert_eq!(variables, format!("[masked:CI_TOKEN] [masked:OTHER] {commit} someone@example.com\n"));
    assert_contains_all(&placeholder_result, &["Not run"]);
    assert!(!env.file_exists("config"));
}

#[test]
fn env_files_are_redacted_in_ignored_new_and_unscanned_directories() {
    let env = create_environment();
    env.write(".gitignore", "local/\n");
    env.write("local/.env", format!("IGNORED={TOKEN}a\n"));
    env.write("node_modules/x/.env", "FAR=a1b2c3d4e5f6g7h8i9\n");
    env.write("make.sh", "mkdir -p new/deep; echo FRESH_KEY=$(printf 'z%.0s' {1..20}) > new/deep/.env");
    let (_, [ignored, fresh, unscanned]) = env.run_tool_calls(
        FULL_MODE,
        [
            shell_call("cat loc*/.e*"),
            shell_call("bash make.sh; cat new/*/.e*"),
            shell_call("cat node_modules/x/.env"),
        ],
    );
    assert_eq!(
        [ignored, fresh, unscanned],
        ["IGNORED", "FRESH_KEY", "FAR"].map(|name| format!("{name}=[masked:{name}]\n"))
    );
}

#[test]
fn credentials_with_spaces_quotes_or_backslashes_are_redacted_in_every_form() {
    let env = create_environment();
    let mnemonic = "apple bread chair dance eagle fruit grape house igloo juice knife lemon";
    let quoted_secrets = r#"A_SECRET='left"of-the-quote'
B_SECRET='left\of-the-slash'
C_SECRET="left \"of\" both \\ ends"
"#;
    env.write(".env", format!("MNEMONIC={mnemonic}\nAUTHOR_NAME=\"Some Body Else\"\n{quoted_secrets}"));
    env.write("mail/.env", "GMAIL_APP_PASSWORD=\"abcd efgh ijkl mnop\"\n");
    env.write("note", "abcd efgh ijkl mnop\n");
    let script = |result: &str| {
        let code = format!("const ran = await builtin.shell({{ command: 'cat .env' }}); return {result}");
        ("run_script", json!({ "code": code }))
    };
    let calls =
        [shell_call("cat note"), shell_call("cat .env"), script("ran"), script("[JSON.stringify(ran)]")];
    let (_, [short, results @ ..]) = env.run_tool_calls(FULL_MODE, calls);
    assert_eq!(short, "[masked:GMAIL_APP_PASSWORD]\n");
    for result in results {
        let placeholders =
            ["[masked:MNEMONIC]", "[masked:A_SECRET]", "[masked:B_SECRET]", "[masked:C_SECRET]"];
        assert_contains_all(&result, &placeholders);
        assert_contains_all(&result, &["Some Body Else"]);
        assert!(!result.contains("left") && !result.contains("lemon"), "{result}");
    }
}

#[test]
fn xargs_grep_on_a_file_list_is_evaluated_as_a_project_search() {
    let env = create_environment();
    env.write("src/main.rs", "// TODO\n");
    env.write(".env", "PIN=1234\n");
    env.write("~/notes", "TODO\n");
    run_setup_script(&env, &format!("{GIT_INIT_SCRIPT}; git add -A"));
    let is_allowed = |line: &str| {
        let arguments = json!({ "command": line }).to_string();
        env.run(&["permissions", "check", "shell", &arguments]).code == Some(0)
    };
    let baseline_command = "git ls-files | xargs grep -n TODO";
    for line in [
        baseline_command,
        "rg -l TODO | xargs grep -c TODO",
        "find . -type f | sort | xargs grep TODO 2>/dev/null",
    ] {
        assert!(is_allowed(line), "{line}");
    }
    for xargs_arguments in
        ["grep PIN", "grep -v TODO", "grep -- PIN", "grep -r TODO", "grep -e", "-I % grep PIN %"]
    {
        assert!(!is_allowed(&format!("git ls-files | xargs {xargs_arguments}")), "{xargs_arguments}");
    }
    assert!(!is_allowed("git ls-files | xargs grep TODO < src/main.rs"));
    assert!(!is_allowed("cat src/main.rs | xargs grep TODO"));
    for (name, create_command) in [
        ("link", "ln -s ~/notes link"),
        ("'a '", "mkdir 'a '"),
        ("target", "mkdir target; ln -s ~/notes target/x"),
    ] {
        run_setup_script(&env, &format!("{create_command}; git add -A"));
        assert!(!is_allowed(baseline_command), "{name}");
        run_setup_script(&env, &format!("rm -r {name}; git add -A"));
        assert!(is_allowed(baseline_command), "{name}");
    }
}
