//! Tests of which files `grep` and `glob` search, and of what they report about the others.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::symlink,
};

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, assert_contains_all};

use crate::environment::create_environment;

/// Runs `script` in the project directory, with `git` configured to commit.
fn run_setup(env: &TestEnvironment, script: &str) {
    env.write("~/.gitconfig", "[user]\nname = test\nemail = test@example.com\n");
    let output = env.build_program_command("sh", &["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn call_tool(env: &TestEnvironment, tool: &str, arguments: Value) -> String {
    env.call_tool(tool, arguments).assert_exit_code(0).stdout.trim_end().into()
}

fn find_matching_files(env: &TestEnvironment, path: &str) -> String {
    call_tool(env, "grep", json!({ "pattern": "needle", "path": path, "files_only": true }))
}

#[test]
fn ignore_files_above_a_repository_do_not_apply_to_it() {
    let env = create_environment();
    run_setup(&env, "git init -q ..; echo '*' > ../.gitignore; echo '*' > ../.ignore; git init -q");
    env.write("src/main.rs", "needle\n");
    assert_eq!(find_matching_files(&env, "."), "src/main.rs");
    assert_eq!(call_tool(&env, "glob", json!({ "pattern": "*.rs" })), "src/main.rs");
}

#[test]
fn listed_files_equal_those_of_git_for_every_index_format() {
    let formats = [
        ("", ""),
        ("", "git add -fN built/untracked.js"),
        ("", "git update-index --index-version 4"),
        ("", "git update-index --split-index; echo >> a.log; git add -f a.log z.log"),
        ("--object-format=sha256", ""),
        ("--separate-git-dir=../separate", ""),
    ];
    for (init_option, final_command) in formats {
        let env = create_environment();
        env.write(".gitignore", "built/\n*.log\n!kept.log\n");
        env.write("src/.gitignore", "/generated.rs\n!nested.log\n");
        env.write("~/.config/git/ignore", "*.swp\n");
        let long_name = format!("built/{}.js", "x".repeat(200));
        let names = "a.log z.log kept.log main.swp excluded.txt built-notes built/untracked.js built/y/tracked.js \
            built/y/kept.log src/generated.rs src/nested.log src/deep/generated.rs";
        names.split(' ').chain([long_name.as_str()]).for_each(|name| env.write(name, "needle\n"));
        let script = format!(
            "rm -rf .git; git init -q {init_option}
             echo excluded.txt >> $(git rev-parse --git-path info/exclude)
             git add -f a.log built/y/tracked.js {long_name}
             {final_command}
             git ls-files --cached --others --exclude-standard | LC_ALL=C sort > ~/expected"
        );
        run_setup(&env, &script);
        let listed = call_tool(&env, "glob", json!({ "pattern": "*" }));
        assert_eq!(listed, env.read("~/expected").trim_end(), "{init_option} {final_command}");
        assert_contains_all(&find_matching_files(&env, "."), &["a.log", "built/y/tracked.js"]);
    }
}

#[test]
fn linked_work_tree_uses_its_own_index_and_runs_no_configured_program() {
    let env = create_environment();
    run_setup(
        &env,
        "git init -q; git commit -q --allow-empty -m first; git worktree add -q linked
         echo '*.log' >> .git/info/exclude; cd linked; echo needle | tee a.log > b.log; git add -f a.log
         git config core.fsmonitor 'touch ~/executed'",
    );
    assert_eq!(find_matching_files(&env, "."), "linked/a.log");
    assert!(!env.file_exists("~/executed"));
}

#[test]
fn ripgrep_rules_apply_outside_a_repository() {
    let env = create_environment();
    run_setup(&env, "rm -rf .git; echo a.txt > .gitignore; echo b.txt > .ignore; echo c.txt > .rgignore");
    ["a.txt", "b.txt", "c.txt"].into_iter().for_each(|name| env.write(name, "needle\n"));
    assert_eq!(find_matching_files(&env, "."), "a.txt");
}

#[test]
fn ignored_directory_is_searched_when_given_as_path() {
    let env = create_environment();
    run_setup(&env, "git init -q");
    env.write(".gitignore", "built/\n*.js\ndata/*\n");
    env.write("venv/.gitignore", "*\n");
    for file in ["built/deep/a.js", "data/deep/a.csv", "venv/deep/a.py"] {
        env.write(file, "needle\n");
        let directory = file.split('/').next().unwrap();
        assert_eq!(find_matching_files(&env, directory), file);
        assert_eq!(find_matching_files(&env, &format!("{directory}/deep")), file);
        assert_eq!(call_tool(&env, "glob", json!({ "pattern": format!("{directory}/*/a.*") })), file);
    }
}

#[test]
fn empty_result_names_each_skipped_path_for_models_and_scripts() {
    let env = create_environment();
    run_setup(&env, "git init -q");
    env.write(".gitignore", "built/\n");
    env.write("built/a.js", "needle\n");
    env.write("image.bin", b"\0needle");
    env.write("prod.tfvars", "needle\n");
    symlink("built", env.resolve_path("link")).unwrap();
    let notes = "[Not searched, because reading is denied or requires approval: prod.tfvars]\n\
        [Ignored, so not searched unless given as `path`: built]\n\
        [Binary, so not searched unless given as `path`: image.bin]\n\
        [Symlinks, so not searched unless given as `path`: link]";
    // The result must not reveal whether the restricted file matches.
    for pattern in ["needle", "absent"] {
        assert_eq!(call_tool(&env, "grep", json!({ "pattern": pattern })), format!("No matches.\n{notes}"));
    }
    let script_output =
        env.run_script("return [await builtin.grep({ pattern: 'needle' })]").assert_exit_code(0);
    assert_eq!(script_output.stdout.trim_end(), format!("[\"\"]\n{notes}"));
    assert_contains_all(
        &call_tool(&env, "glob", json!({ "pattern": "*.js" })),
        &["No file matches.", "built]", "link]"],
    );
    assert_eq!(call_tool(&env, "glob", json!({ "pattern": "./*.js" })), "No file matches.");
}

#[test]
fn partially_searched_files_are_reported() {
    let env = create_environment();
    env.write("mixed.log", format!("needle\n{}\0\nneedle\n", "filler\n".repeat(100_000)));
    let mut file = File::create(env.resolve_path("long.txt")).unwrap();
    io::copy(&mut io::repeat(b'x').take(280_000_000), &mut file).unwrap();
    file.write_all(b"\nneedle\n").unwrap();
    let result = call_tool(&env, "grep", json!({ "pattern": "needle" }));
    assert_contains_all(
        &result,
        &["mixed.log:1:needle", "line longer than 256 MiB: long.txt]", "binary data", "mixed.log]"],
    );
}

#[test]
fn unreadable_directory_is_reported() {
    let env = create_environment();
    // Permissions do not restrict root, but no user can open a path that exceeds the system's length limit.
    let (directory, temporary) = (env.resolve_path("deep"), env.resolve_path("temporary"));
    env.write("deep/a.txt", "needle\n");
    for _ in 0..20 {
        fs::create_dir(&temporary).unwrap();
        fs::rename(&directory, temporary.join("d".repeat(250))).unwrap();
        fs::rename(&temporary, &directory).unwrap();
    }
    assert_contains_all(&find_matching_files(&env, "."), &["No matches.", "reading failed: deep/ddd"]);
}
