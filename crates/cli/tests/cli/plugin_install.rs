//! Tests for adding, updating and removing plugins.

use std::{fs, path::Path, process::Command, time::Duration};

use serde_json::{Value, json};
use tenon_test_support::{TestEnvironment, assert_contains_all, run_command, wait_until_with_interval};

use crate::{
    environment::create_environment,
    plugin_builder::{PluginBuilder, PluginEnvironment, collect_field},
};

const PLUGINS_DIRECTORY: &str = "~/.agents/plugins";

/// Commits every file in `source_directory`, and returns the commit hash.
fn commit_all(source_directory: &PluginBuilder) -> String {
    let script = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm next && git rev-parse HEAD";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(source_directory.resolve_path("")).env_clear();
    run_command(shell.env("PATH", "/usr/local/bin:/usr/bin:/bin")).assert_exit_code(0).stdout.trim().into()
}

fn file_url(source_directory: &PluginBuilder) -> String {
    format!("file://{}", source_directory.resolve_path("").display())
}

/// Writes a plugin whose server appends `version` to `$PLUGIN_DATA/starts` each time it starts.
fn write_plugin_source<'a>(env: &'a TestEnvironment, version: &str) -> PluginBuilder<'a> {
    let source_directory = env.directory_builder("~/my source");
    source_directory.write_manifest(json!({ "name": "kit", "version": version })).write_skill("brew");
    source_directory.write_server_wrapper("serve", &format!("echo {version} >> \"$PLUGIN_DATA/starts\""));
    source_directory.write_mcp_config(json!({ "s": { "type": "stdio", "command": "./serve" } }));
    source_directory
}

fn list_file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
fn add_lists_commands_requires_confirmation_and_executes_nothing() {
    let env = create_environment();
    let source_directory = write_plugin_source(&env, "1");
    source_directory
        .write_file("dev.tenon/hooks.json", json!({ "sessionStart": [{ "command": "touch ~/ran" }] }));
    let (commit_hash, url) = (commit_all(&source_directory), file_url(&source_directory));
    let refused = env.run(&["plugins", "add", &url]).assert_exit_code(3);
    assert_contains_all(
        &refused.stdout,
        &[&commit_hash, "skills: brew", "runs: ${PLUGIN_ROOT}/serve", "runs: touch ~/ran"],
    );
    assert_contains_all(&refused.stderr, &["--yes"]);
    assert_eq!(list_file_names(&env.resolve_path(PLUGINS_DIRECTORY)), [""; 0]);

    env.run(&["plugins", "add", &url, "--yes"]).assert_exit_code(0);
    assert_eq!(env.get_only_plugin()["servers"], json!([{ "name": "s", "state": "idle" }]));
    assert!(!env.file_exists("~/ran") && !env.file_exists("~/.local/share/tenon/plugin-data/kit"));
    assert_contains_all(
        &env.run(&["plugins", "add", &url, "--yes"]).assert_exit_code(1).stderr,
        &["already installed"],
    );
}

#[test]
fn local_changes_are_backed_up_on_update_and_removal() {
    let env = create_environment();
    let source_directory = write_plugin_source(&env, "1");
    commit_all(&source_directory);
    env.run(&["plugins", "add", &file_url(&source_directory), "--yes"]).assert_exit_code(0);
    let read_backed_up_notes = |report: &str| {
        let directory = report.split(" is kept as ").nth(1).unwrap_or_else(|| panic!("{report}"));
        env.read(&format!("{}/notes.md", directory.trim_end().trim_end_matches('.')))
    };
    env.run(&["plugins"]).assert_exit_code(0);
    env.write(&format!("{PLUGINS_DIRECTORY}/kit/notes.md"), "an edit");
    commit_all(&write_plugin_source(&env, "2"));
    assert_eq!(read_backed_up_notes(&env.run(&["plugins", "update"]).assert_exit_code(0).stderr), "an edit");
    assert_eq!(env.get_only_plugin()["version"], "2");

    env.run(&["plugins", "new", "~/.agents/plugins/mine"]).assert_exit_code(0);
    env.write(&format!("{PLUGINS_DIRECTORY}/mine/notes.md"), "the only copy");
    assert_eq!(
        read_backed_up_notes(&env.run(&["plugins", "remove", "mine"]).assert_exit_code(0).stderr),
        "the only copy"
    );
    assert_eq!(env.get_only_plugin()["name"], "kit");
}

#[test]
fn plugin_data_persists_across_update_and_removal() {
    let env = create_environment();
    let source_directory = write_plugin_source(&env, "1");
    commit_all(source_directory.write_skill("old"));
    env.run(&["plugins", "add", &file_url(&source_directory), "--yes"]).assert_exit_code(0);
    env.call_tool("mcp__kit__get", json!({})).assert_exit_code(0);
    assert_contains_all(&env.run(&["plugins", "update"]).assert_exit_code(0).stderr, &["kit is up to date"]);

    fs::remove_dir_all(source_directory.resolve_path("skills/old")).unwrap();
    commit_all(&write_plugin_source(&env, "2"));
    assert_eq!(env.get_only_plugin()["version"], "1");
    env.run(&["plugins", "update", "kit"]).assert_exit_code(0);
    env.call_tool("mcp__kit__get", json!({})).assert_exit_code(0);
    assert_eq!(env.get_only_plugin()["skills"], json!(["kit:brew"]));

    let start_log = "~/.local/share/tenon/plugin-data/kit/starts";
    env.run(&["plugins", "remove", "kit"]).assert_exit_code(0);
    assert_eq!(
        (env.read(start_log).as_str(), list_file_names(&env.resolve_path(PLUGINS_DIRECTORY))),
        ("1\n2\n", vec![])
    );
    env.run(&["plugins", "add", &file_url(&source_directory), "--yes"]).assert_exit_code(0);
    env.run(&["plugins", "remove", "kit", "--data"]).assert_exit_code(0);
    assert!(!env.file_exists(start_log));
}

#[test]
fn update_with_new_commands_requires_confirmation_and_invalid_update_changes_nothing() {
    let env = create_environment();
    env.run(&["plugins", "add", write_plugin_source(&env, "1").resolve_path("").to_str().unwrap(), "--yes"])
        .assert_exit_code(0);
    write_plugin_source(&env, "2").write_file("plugin.json", "{");
    assert_contains_all(
        &env.run(&["plugins", "update", "--yes"]).assert_exit_code(1).stderr,
        &["plugin.json:1: not valid JSON"],
    );
    write_plugin_source(&env, "2")
        .write_file("dev.tenon/hooks.json", json!({ "afterTurn": [{ "command": "./report" }] }));
    assert_contains_all(&env.run(&["plugins", "update"]).assert_exit_code(3).stdout, &["+ hook afterTurn"]);
    assert_eq!(env.get_only_plugin()["version"], "1");
    env.run(&["plugins", "update", "--yes"]).assert_exit_code(0);
    assert_eq!(env.get_only_plugin()["version"], "2");
}

#[test]
fn commit_in_the_url_pins_the_version() {
    let env = create_environment();
    let first_commit = commit_all(&write_plugin_source(&env, "1"));
    let source_directory = write_plugin_source(&env, "2");
    commit_all(&source_directory);
    env.run(&["plugins", "add", &format!("{}#{first_commit}", file_url(&source_directory)), "--yes"])
        .assert_exit_code(0);
    env.run(&["plugins", "update"]).assert_exit_code(0);
    assert_eq!(env.get_only_plugin()["version"], "1");
}

#[test]
fn update_is_atomic_when_killed_at_any_stage() {
    const FILE_COUNT: usize = 100;
    let env = create_environment();
    let publish = |version: &str| {
        let source_directory = write_plugin_source(&env, version);
        (0..FILE_COUNT)
            .for_each(|number| _ = source_directory.write_file(&format!("parts/{number}"), version));
        commit_all(&source_directory);
        source_directory
    };
    env.run(&["plugins", "add", &file_url(&publish("first")), "--yes"]).assert_exit_code(0);
    let (directory, mut previous_version) = (env.resolve_path(PLUGINS_DIRECTORY), json!("first"));
    // Paths that appear in the staging directory, in order. "swapped" is the state after the exchange.
    let stages = [
        "",
        "source/.git",
        "source/parts/0",
        "plugin/my-source/parts/0",
        "plugin/my-source/parts/50",
        "plugin/my-source/.tenon-receipt.json",
        "swapped",
    ];
    for (number, stage) in stages.into_iter().enumerate() {
        let (version, existing_names) = (number.to_string(), list_file_names(&directory));
        publish(&version);
        let is_reached = || match stage {
            "swapped" => env.read(&format!("{PLUGINS_DIRECTORY}/kit/parts/0")) == version,
            _ => list_file_names(&directory)
                .iter()
                .any(|name| !existing_names.contains(name) && directory.join(name).join(stage).exists()),
        };
        let mut update = env.spawn(&["plugins", "update"]);
        wait_until_with_interval(&format!("the update has reached {stage}"), Duration::ZERO, || {
            is_reached() || update.has_exited()
        });
        update.kill();
        update.wait_for_exit();

        let installed_version = env.get_only_plugin()["version"].take();
        assert!(
            installed_version == version || (installed_version == previous_version && stage != "swapped"),
            "{stage}: {installed_version}"
        );
        for number in 0..FILE_COUNT {
            assert_eq!(
                installed_version,
                env.read(&format!("{PLUGINS_DIRECTORY}/kit/parts/{number}")),
                "{stage}"
            );
        }
        previous_version = installed_version;
    }
    assert!(list_file_names(&directory).len() > 1, "no update was killed before it had finished");
    publish("last");
    env.run(&["plugins", "update"]).assert_exit_code(0);
    assert_eq!(env.get_only_plugin()["version"], "last");
}

#[test]
fn marketplace_installs_the_named_plugin() {
    let env = create_environment();
    let other_repository = env.directory_builder("~/elsewhere");
    let pinned_commit = commit_all(other_repository.write_file("inner/commands/far.md", "Far."));
    commit_all(other_repository.write_file("inner/commands/later.md", "Later."));
    let marketplace = env.directory_builder("~/market");
    marketplace.write_file("plugins/near/commands/near.md", "Near.").write_skill("brew").write_skill("pour");
    marketplace.write_file(".claude-plugin/marketplace.json", json!({ "plugins": [
        { "name": "near", "source": "./plugins/near", "version": "3" },
        { "name": "cut", "source": "./", "strict": false, "skills": ["./skills/pour"] },
        { "name": "far", "source": { "source": "git-subdir", "url": file_url(&other_repository), "path": "inner", "sha": pinned_commit } },
        { "name": "packed", "source": { "source": "npm", "package": "packed" } },
        { "name": "outside", "source": "../../.." },
    ] }));
    commit_all(&marketplace);
    let add =
        |name: &[&str]| env.run(&[&["plugins", "add", &file_url(&marketplace), "--yes"], name].concat());
    assert_contains_all(
        &add(&[]).assert_exit_code(1).stderr,
        &["a marketplace of 5 plugins", "near, cut, far"],
    );
    for (name, cause) in
        [("naer", "did you mean near?"), ("packed", "type npm"), ("outside", "not a directory of the source")]
    {
        assert_contains_all(&add(&[name]).assert_exit_code(1).stderr, &[cause]);
    }
    ["near", "cut", "far"].into_iter().for_each(|name| _ = add(&[name]).assert_exit_code(0));
    let [cut, far, near] = env.list_plugins().try_into().unwrap();
    assert_eq!(
        [&cut["skills"], &far["commands"], &near["version"]],
        [&json!(["cut:pour"]), &json!(["far:far"]), &json!("3")]
    );

    commit_all(marketplace.write_file("plugins/near/commands/new.md", "New."));
    assert_contains_all(
        &env.run(&["plugins", "update"]).assert_exit_code(0).stderr,
        &["far is up to date", "Updated near"],
    );
}

#[test]
fn codex_and_cursor_marketplaces_are_supported() {
    let catalogs = [
        (".agents/plugins", ".codex-plugin", json!({ "source": "local", "path": "./kit" })),
        (".agents/plugins", ".codex-plugin", json!({ "source": "url", "url": "./kit" })),
        (".cursor-plugin", ".cursor-plugin", json!("kit")),
    ];
    for (catalog, manifest, source) in catalogs {
        let env = create_environment();
        let entries = json!({ "plugins": [{ "name": "kit", "source": source, "description": "Tea" }] });
        env.directory_builder("~/market").write_file(&format!("{catalog}/marketplace.json"), entries);
        let fields = json!({ "name": "kit", "mcpServers": { "s": { "command": "x" } } });
        env.directory_builder("~/market/kit").write_file(&format!("{manifest}/plugin.json"), fields);
        env.run(&["plugins", "add", "~/market", "kit", "--yes"]).assert_exit_code(0);
        assert_eq!(collect_field(&env.get_only_plugin()["servers"], "name"), ["s"]);
        assert_contains_all(
            &env.run(&["plugins", "check", "~/market"]).assert_exit_code(1).stdout,
            &["this is a marketplace"],
        );
    }
}

#[test]
fn symlink_target_outside_the_source_is_not_copied() {
    let env = create_environment();
    env.write("~/private.md", "private");
    let source_directory = write_plugin_source(&env, "1");
    commit_all(
        source_directory.create_symlink("dev.tenon/commands/leak.md", env.resolve_path("~/private.md")),
    );
    assert_contains_all(
        &env.run(&["plugins", "add", &file_url(&source_directory), "--yes"]).assert_exit_code(0).stdout,
        &["resolves outside the plugin"],
    );
    assert_eq!(env.get_only_plugin()["commands"], Value::Array(Vec::new()));
}

#[test]
fn failed_operations_report_a_cause_and_a_fix() {
    let env = create_environment();
    env.create_plugin("by-hand");
    env.directory_builder(".agents/plugins/shared").write_manifest(json!({ "name": "shared" }));
    env.write("empty/file", "");
    let cases = [
        ("add owner/repo", "neither a directory nor a git URL"),
        ("add file:///no/such/repository", "git fetch failed"),
        ("add empty", "no manifest"),
        ("update by-hand", "update it manually"),
        ("remove shared", "part of the project"),
        ("disable by-hnad", "did you mean by-hand?"),
    ];
    for (command_line, cause) in cases {
        let args = Vec::from_iter(["plugins"].into_iter().chain(command_line.split(' ')));
        assert_contains_all(&env.run(&args).assert_exit_code(1).stderr, &[cause, "fix: "]);
    }
    assert_eq!(list_file_names(&env.resolve_path(PLUGINS_DIRECTORY)), ["by-hand"]);
}
