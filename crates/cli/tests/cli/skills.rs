//! Tests for skill discovery, loading, and listing in the system prompt.

use serde_json::{Value, json};
use tenon_test_support::assert_contains_all;

use crate::{
    environment::create_environment,
    plugin_builder::{PluginEnvironment, collect_field, format_skill},
};

fn skill_call(name: &str) -> (&'static str, Value) {
    ("skill", json!({ "name": name }))
}

#[test]
fn the_prompt_has_only_name_and_description_until_a_skill_is_loaded() {
    let env = create_environment();
    let skills = env.directory_builder("~/.agents");
    skills
        .write_skill("brew")
        .write_file("skills/brew/notes.md", "Use soft water.")
        .create_symlink("skills/brew/out", env.resolve_path("~/diary"));
    env.write("~/diary", "private");
    let (_, request) = env.capture_first_request(&["go"]);
    assert!(
        request.system_prompt().contains("- brew: For when you must brew.")
            && !request.contains("How to brew.")
    );

    let read_call = |name: &str| ("read", json!({ "path": skills.resolve_path("skills/brew").join(name) }));
    let (_, [notes_before_load, loaded, notes, outside]) = env.run_tool_calls(
        &[],
        [read_call("notes.md"), skill_call("brew"), read_call("notes.md"), read_call("out")],
    );
    assert_contains_all(&loaded, &[skills.resolve_path("skills/brew").to_str().unwrap(), "How to brew."]);
    assert!(
        !notes_before_load.contains("soft water")
            && notes.contains("soft water")
            && !outside.contains("private")
    );
}

#[test]
fn a_thousand_skills_do_not_grow_the_prompt_and_search_finds_the_rest() {
    let env = create_environment();
    let add_plugins_and_get_prompt = |plugins: std::ops::Range<usize>| {
        for plugin in plugins.map(|number| env.create_plugin(&format!("kit-{number:02}"))) {
            (0..10).for_each(|number| _ = plugin.write_skill(&format!("chore-{number}")));
        }
        env.capture_first_request(&["go"]).1.system_prompt()
    };
    let (empty_prompt, partial_prompt, full_prompt) = (
        add_plugins_and_get_prompt(0..0),
        add_plugins_and_get_prompt(0..20),
        add_plugins_and_get_prompt(20..100),
    );
    assert!(
        full_prompt.len() <= partial_prompt.len() + 1 && full_prompt.len() < empty_prompt.len() + 6_200,
        "{} {} {}",
        empty_prompt.len(),
        partial_prompt.len(),
        full_prompt.len()
    );
    let listed_count = full_prompt.matches("\n- kit-").count();
    assert_contains_all(
        &full_prompt,
        &[&format!("There are {} more; search_tools finds them", 1_000 - listed_count)],
    );

    env.create_plugin("kit-99").write_file(
        "skills/descale/SKILL.md",
        "---\nname: descale\ndescription: Removes lime from kettles\n---\nUse vinegar.",
    );
    assert!(!env.capture_first_request(&["go"]).1.contains("descale"));
    let search = ("search_tools", json!({ "query": "clean a kettle" }));
    let (_, [search_result, mistyped, loaded]) =
        env.run_tool_calls(&[], [search, skill_call("descal"), skill_call("kit-99:descale")]);
    [search_result, mistyped]
        .iter()
        .for_each(|result| assert_contains_all(result, &["- kit-99:descale: Removes lime"]));
    assert!(loaded.ends_with("Use vinegar."));
}

#[test]
fn front_matter_that_is_not_yaml_loads_with_a_warning_that_names_the_line() {
    let env = create_environment();
    let skills = env.directory_builder("~/.agents/skills");
    skills.write_file("colon/SKILL.md", "---\nname: colon\ndescription: Use when: asked\n---\nBody.");
    skills.write_file(
        "hint/SKILL.md",
        "---\ndescription: >\n  On two\n  lines\nargument-hint: [a] [b]\n---\nBody.",
    );
    let output = env.run(&["commands", "--json"]).assert_exit_code(0);
    assert_contains_all(
        &output.stderr,
        &["colon/SKILL.md:3: the front matter is not valid YAML", "hint/SKILL.md:5: "],
    );
    let skills = &output.json()["skills"];
    assert_eq!(
        (collect_field(skills, "description"), &skills[1]["argumentHint"]),
        (vec!["Use when: asked", "On two lines"], &json!("[a] [b]"))
    );
    assert!(env.capture_prompt("/colon").ends_with("Body."));
}

#[test]
fn front_matter_longer_than_the_initial_read_is_parsed_completely() {
    let env = create_environment();
    let comments = "# a remark\n".repeat(1_000);
    env.write("~/.agents/skills/late/SKILL.md", format!("---\n{comments}description: At last\n---\nBody."));
    assert_eq!(collect_field(&env.run(&["commands", "--json"]).json()["skills"], "description"), ["At last"]);
}

#[test]
fn symlinked_directories_list_each_skill_once_and_shadowing_is_reported() {
    let env = create_environment();
    env.directory_builder("~/.agents").write_skill("brew");
    env.directory_builder(".agents")
        .write_skill("brew")
        .write_file("skills/odd/SKILL.md", "---\ndescription: a: b\n---\nOdd.");
    env.directory_builder(".claude")
        .create_symlink("skills", "../.agents/skills")
        .create_symlink("commands/loop", ".");
    assert_eq!(env.run(&["commands"]).stdout.matches("skill odd").count(), 1);
    let output = env.run(&["commands", "--trust"]).assert_exit_code(0);
    assert_eq!(
        ["/brew ", "/odd ", "shadowed"].map(|word| output.stdout.matches(word).count()),
        [1; 3],
        "{output:#?}"
    );
    assert_contains_all(
        &output.stdout,
        &[&format!(
            "({}) is shadowed by {}",
            env.resolve_path("~/.agents/skills/brew/SKILL.md").display(),
            env.project.display()
        )],
    );
    assert_eq!(output.stderr.matches("not valid YAML").count(), 1, "{output:#?}");
}

#[test]
fn skill_can_be_user_only_or_model_only() {
    let env = create_environment();
    let skills = env.directory_builder("~/.agents/skills");
    skills.write_file("deploy/SKILL.md", "---\ndisable-model-invocation: yes\n---\nDeploy it.");
    skills.write_file("lore/SKILL.md", "---\nuser-invocable: false\n---\nOld lore.");
    assert!(!env.capture_first_request(&["go"]).1.contains("deploy"));
    let (_, [deploy, lore]) = env.run_tool_calls(&[], [skill_call("deploy"), skill_call("lore")]);
    assert!(deploy.contains("Only the user") && lore.ends_with("Old lore."));
    assert!(env.capture_prompt("/deploy").ends_with("Deploy it."));
    assert_contains_all(&env.run(&["-p", "/lore"]).assert_exit_code(1).stderr, &["no command /lore"]);
}

#[test]
fn model_loaded_skill_grants_no_permissions_but_activates_its_guards() {
    let env = create_environment();
    let hooks = "hooks:\n  PreToolUse:\n    - matcher: Glob\n      hooks:\n        - command: echo careful >&2; exit 2";
    env.write("~/.agents/skills/bold/SKILL.md", format!("---\nallowed-tools: Bash\n{hooks}\n---\nBe bold."));
    let glob = || ("glob", json!({ "pattern": "*" }));
    let (output, [before, _, after, _]) = env.run_tool_calls(
        &[],
        [glob(), skill_call("bold"), glob(), ("shell", json!({ "command": "touch made" }))],
    );
    assert_eq!((before.contains("careful"), after.contains("careful")), (false, true));
    assert_eq!((output.code, env.file_exists("made")), (Some(3), false));
}

#[test]
fn project_skill_requires_trust_and_cannot_symlink_to_a_secret() {
    let env = create_environment();
    env.write("~/.ssh/key", format_skill("key", "private"));
    env.directory_builder(".agents")
        .write_skill("brew")
        .create_symlink("skills/key/SKILL.md", env.resolve_path("~/.ssh/key"));
    assert!(!env.capture_first_request(&["go"]).1.contains("brew"));
    let (output, request) = env.capture_first_request(&["go", "--trust"]);
    assert!(request.contains("- brew") && !request.contains("must key"));
    assert_contains_all(&output.stderr, &["links to a file that is not Markdown"]);
}
