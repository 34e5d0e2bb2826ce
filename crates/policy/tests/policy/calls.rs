//! Tests of calls other than shell commands. Expected verdicts are for modes ask, edit, auto, plan and full.

use serde_json::{Value, json};
use tenon_policy::{Decision, Effect, EvaluationContext, McpCall, Policy, PolicyPaths, SandboxAvailability};
use tenon_protocol::{Mode, SourceLocation};

use crate::fixture::{
    InMemoryFileSystem, build_policy, create_policy_paths, evaluate_effect, evaluate_in_every_mode,
    project_path,
};

const ALLOWED: &str = "allow allow allow allow allow";
const ASKS: &str = "ask ask ask ask allow";
const ASKS_FOR_WRITE: &str = "ask ask ask deny allow";
const ALLOWED_EXCEPT_IN_PLAN: &str = "allow allow allow deny allow";
const PROJECT_EDIT: &str = "ask allow allow deny allow";
const DENIED: &str = "deny deny deny deny deny";

pub fn read_effect(text: &str) -> Effect {
    Effect::Read(project_path(text))
}

pub fn edit_effect(text: &str) -> Effect {
    Effect::Edit(project_path(text))
}

pub fn fetch_effect(url: &str) -> Effect {
    Effect::Fetch(url.parse().unwrap())
}

/// `name` is `server/tool` or `plugin/server/tool`. A tool whose name starts with `get` is read-only.
fn build_mcp_call(name: &str, arguments: Value) -> McpCall {
    let mut names = name.rsplit('/').map(String::from);
    let (tool, server) = (names.next().unwrap(), names.next().unwrap());
    McpCall { plugin: names.next(), server, read_only: tool.starts_with("get"), tool, arguments }
}

pub fn mcp_effect(name: &str) -> Effect {
    Effect::Mcp(build_mcp_call(name, json!({})))
}

fn assert_verdicts<const N: usize>(table: [(&[&str], Effect, &str); N]) {
    for (rules, effect, expected) in table {
        assert_eq!(
            evaluate_in_every_mode(&build_policy(rules), &effect),
            expected,
            "{effect:?} under {rules:?}"
        );
    }
}

#[test]
fn files_are_evaluated_by_canonical_path() {
    assert_verdicts([
        (&[], read_effect("src/main.rs"), ALLOWED),
        (&[], read_effect(""), ALLOWED),
        (&[], read_effect(".git/config"), ALLOWED),
        (&[], read_effect("/home/u/skills/pdf/SKILL.md"), ALLOWED),
        (&[], read_effect("/home/u/app2/x"), ASKS),
        (&[], read_effect("../notes/todo.md"), ASKS),
        (&[], read_effect("links/etc/hosts"), ASKS),
        (&[], read_effect("links/vault/keys.json"), DENIED),
        (&["allow read"], read_effect("/home/u/.local/share/tenon/secrets"), DENIED),
        (&[], edit_effect("src/new.rs"), PROJECT_EDIT),
        (&[], edit_effect(".github/workflows/ci.yml"), PROJECT_EDIT),
        (&[], edit_effect("links/etc/hosts"), ASKS_FOR_WRITE),
        (&[], edit_effect("/home/u/skills/pdf/SKILL.md"), ASKS_FOR_WRITE),
    ]);
}

#[test]
fn allow_rules_do_not_apply_to_secrets_or_settings() {
    let permissive_policy =
        build_policy(&["allow read", "allow edit", "allow read(.env)", "allow edit(/**)"]);
    let secrets = ".env a/.env.local prod.env .envrc id_rsa certs/server.key a.pem links/key ../.aws/config ../.netrc \
        /proc/7/task/7/environ ../.config/tenon/settings.json ../.local/share/tenon/sessions/a ../skills/pdf/.env";
    for secret in secrets.split_whitespace() {
        assert_eq!(evaluate_in_every_mode(&permissive_policy, &read_effect(secret)), ASKS, "{secret}");
    }
    for harmless in [
        ".env.example",
        ".env.local.sample",
        "id_rsa.pub",
        "src/env.rs",
        "src/key.rs",
        "src/secrets.rs",
        "serviceaccount.yaml",
        "secrets.example.yml",
    ] {
        assert_eq!(evaluate_in_every_mode(&build_policy(&[]), &read_effect(harmless)), ALLOWED, "{harmless}");
    }
    let settings = ".tenon/settings.json .Claude/x .agents/plugins/p/mcp.json .bitsrun/x .mcp.json .codex/x web/.cursor/x \
        shared/cursor/mcp.json .git/config links/hooks/x guard.sh ../.config/tenon/AGENTS.md ../.zshrc .env";
    for file in settings.split_whitespace() {
        assert_eq!(evaluate_in_every_mode(&permissive_policy, &edit_effect(file)), ASKS_FOR_WRITE, "{file}");
    }
}

#[test]
fn a_project_inside_a_settings_directory_can_be_edited() {
    let project = std::path::PathBuf::from("/home/u/.claude/worktrees/fix");
    let policy =
        Policy::new(PolicyPaths { cwd: project.clone(), project: project.clone(), ..create_policy_paths() });
    assert_eq!(evaluate_in_every_mode(&policy, &Effect::Edit(project.join("src/a.rs"))), PROJECT_EDIT);
    assert_eq!(
        evaluate_in_every_mode(&policy, &Effect::Edit(project.join("../../settings.json"))),
        ASKS_FOR_WRITE
    );
}

#[test]
fn path_rules_match_as_documented() {
    assert_verdicts([
        (&["deny read(*.log)"], read_effect("logs/app.log"), DENIED),
        (&["deny read(*.log)"], read_effect("/var/x.log"), DENIED),
        (&["allow read(*.log)"], read_effect("/var/x.log"), ASKS),
        (&["deny read(private)"], read_effect("a/private/b"), DENIED),
        (&["deny read(app)"], read_effect("README.md"), ALLOWED),
        (&["deny read(./private)"], read_effect("a/private/b"), ALLOWED),
        (&["deny read(private/**)"], read_effect("private"), DENIED),
        (&["deny read(**/util/**)"], read_effect("src/util/mod.rs"), DENIED),
        (&["deny read(**/util/*.rs)"], read_effect("src/util/mod.rs"), DENIED),
        (&["deny read(src/*.rs)"], read_effect("src/util/mod.rs"), ALLOWED),
        (&["deny read(src/**/*.{rs,md})"], read_effect("src/main.rs"), DENIED),
        (&["deny read(//etc/host?)"], read_effect("links/etc/hosts"), DENIED),
        (&["deny read(links/etc/**)"], read_effect("/etc/hosts"), DENIED),
        (&["deny read(private/**)"], edit_effect("private/plan.txt"), DENIED),
        (&["deny edit(private/**)"], read_effect("private/plan.txt"), ALLOWED),
        (&["allow read(~/notes/**)"], read_effect("../notes/todo.md"), ALLOWED),
        (&["allow read(../notes)"], read_effect("../notes/todo.md"), ALLOWED),
        (&["allow read(~/notes/**)"], edit_effect("../notes/todo.md"), ASKS_FOR_WRITE),
        (&["allow edit(/scratch/**)"], edit_effect("/tmp/x"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow edit(links/etc/**)"], edit_effect("links/etc/hosts"), ASKS_FOR_WRITE),
        (&["allow edit(src/**)"], edit_effect("src/a.rs"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow edit(src/**)"], edit_effect("src/../README.md"), PROJECT_EDIT),
        (&["allow edit", "ask edit(src/**)"], edit_effect("src/a.rs"), "ask ask ask deny ask"),
        (&["ask edit", "deny edit(src/**)"], edit_effect("src/a.rs"), DENIED),
        (&["deny edit"], edit_effect("a"), DENIED),
        (&["deny write"], edit_effect("a"), DENIED),
    ]);
    let context = EvaluationContext {
        mode: Mode::Ask,
        sandbox: SandboxAvailability::Ready,
        file_system: &InMemoryFileSystem,
    };
    for (rule, decision) in
        [("deny read(src/**)", Decision::Deny), ("ask grep", Decision::Ask), ("deny glob", Decision::Allow)]
    {
        assert_eq!(
            build_policy(&[rule]).evaluate_call("grep", &read_effect("src"), &context).decision,
            decision,
            "{rule}"
        );
    }
}

#[test]
fn fetching_asks_unless_a_rule_allows_the_host() {
    assert_verdicts([
        (&[], fetch_effect("https://docs.rs/a"), ASKS),
        (&["allow fetch(Docs.rs)"], fetch_effect("https://docs.rs/a"), ALLOWED),
        (&["allow fetch(docs.rs)"], fetch_effect("https://notdocs.rs"), ASKS),
        (&["allow fetch(docs.rs)"], fetch_effect("https://docs.rs@example.com/docs.rs"), ASKS),
        (&["allow fetch(docs.rs)"], fetch_effect("https://a.docs.rs"), ASKS),
        (&["allow fetch(*.docs.rs)"], fetch_effect("https://a.b.docs.rs"), ALLOWED),
        (&["allow fetch(localhost:3000)"], fetch_effect("http://localhost:3001"), ASKS),
        (&["allow fetch", "deny fetch(example.com)"], fetch_effect("https://EXAMPLE.com.:8443"), DENIED),
        (&["deny fetch(bücher.example)"], fetch_effect("https://xn--bcher-kva.example"), DENIED),
        (&["deny fetch(127.0.0.1)"], fetch_effect("http://0x7f.1"), DENIED),
        (&["deny fetch([::1])"], fetch_effect("http://[0::1]:80"), DENIED),
    ]);
}

#[test]
fn mcp_deny_rules_match_any_name_but_allow_rules_require_the_plugin_name() {
    assert_verdicts([
        (&[], mcp_effect("pg/get_row"), ALLOWED),
        (&[], mcp_effect("pg/drop"), ASKS_FOR_WRITE),
        (&["ask mcp(pg)"], mcp_effect("pg/get_row"), "ask ask ask ask ask"),
        (&["deny mcp(pg__get_*)", "allow mcp(pg)"], mcp_effect("pg/get_row"), DENIED),
        (&["allow mcp(pg)"], mcp_effect("pg/drop"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow mcp__pg__drop"], mcp_effect("pg/drop"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow mcp(pg)"], mcp_effect("pg2/drop"), ASKS_FOR_WRITE),
        (&["allow mcp(pg__*)"], mcp_effect("pg__x/drop"), ASKS_FOR_WRITE),
        (&["allow mcp(pg)"], mcp_effect("db-kit/pg/drop"), ASKS_FOR_WRITE),
        (&["allow mcp(db-kit)"], mcp_effect("db-kit/pg/drop"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow mcp(db-kit__pg)"], mcp_effect("db-kit/pg/drop"), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow mcp(db-kit__pg__*)"], mcp_effect("db-kit/redis/drop"), ASKS_FOR_WRITE),
        (&["deny mcp(*__drop)"], mcp_effect("db-kit/pg/drop"), DENIED),
        (&["deny mcp"], mcp_effect("pg/get_row"), DENIED),
    ]);
    let tool = build_mcp_call("db-kit/pg/drop-all", json!({}));
    let qualified_names = tool.qualified_names();
    for name in ["pg__drop-all", "db-kit__drop-all", "db_kit__pg__drop_all", "plugin_db-kit_pg__drop-all"] {
        assert!(qualified_names.contains(&format!("mcp__{name}")), "{name}");
    }
    for name in qualified_names {
        assert_eq!(
            evaluate_in_every_mode(&build_policy(&[&format!("deny {name}")]), &Effect::Mcp(tool.clone())),
            DENIED,
            "{name}"
        );
    }
}

#[test]
fn rules_match_fields_of_the_arguments() {
    let call_with = |arguments| Effect::Mcp(build_mcp_call("pg/run", arguments));
    assert_verdicts([
        (&["allow mcp(pg__run, op=read)"], call_with(json!({"op": "read"})), ALLOWED_EXCEPT_IN_PLAN),
        (&["allow mcp(pg__run, op=read)"], call_with(json!({"op": "readwrite"})), ASKS_FOR_WRITE),
        (&["allow mcp(pg__run, op=read)"], call_with(json!({})), ASKS_FOR_WRITE),
        (&["allow mcp(pg__run, op=read)"], call_with(json!({"op": ["read", "write"]})), ASKS_FOR_WRITE),
        (
            &["allow mcp(pg__run, op=read, db=test*)"],
            call_with(json!({"op": "read", "db": "prod"})),
            ASKS_FOR_WRITE,
        ),
        (&["deny mcp(pg__run, op=write)"], call_with(json!({"op": ["read", "write"]})), DENIED),
        (
            &["deny mcp(pg, to.id=1, force=true)"],
            call_with(json!({"to": {"id": 1.0}, "force": true})),
            DENIED,
        ),
        (&[r#"deny mcp(pg__run, sql="drop a, b*")"#], call_with(json!({"sql": "drop a, b;"})), DENIED),
        (
            &["allow mcp(pg)", "ask mcp(pg__run, db=prod)"],
            call_with(json!({"db": "prod"})),
            "ask ask ask deny ask",
        ),
    ]);
}

#[test]
fn tools_without_an_effect_match_only_tool_name_rules() {
    assert_verdicts([
        (&["deny shell"], Effect::None, ALLOWED),
        (&["ask task"], Effect::None, "ask ask ask ask ask"),
        (&["deny task"], Effect::None, DENIED),
    ]);
}

#[test]
fn unreadable_guard_disables_automatic_approval() {
    let mut policy = build_policy(&["allow shell", "allow fetch", "deny read(private)"]);
    policy.add_unreadable_guard(SourceLocation::from_line("broken.json", 4));
    for effect in [
        read_effect("README.md"),
        Effect::Shell("ls".into()),
        fetch_effect("https://docs.rs"),
        mcp_effect("pg/get"),
        read_effect("/etc/hosts"),
    ] {
        assert_eq!(evaluate_in_every_mode(&policy, &effect), "ask ask ask ask ask");
        let verdict = evaluate_effect(&policy, Mode::Ask, &effect);
        assert!(
            verdict.reason.contains("broken.json:4") && verdict.suggested_rules.is_empty(),
            "{verdict:?}"
        );
    }
    assert_eq!(evaluate_in_every_mode(&policy, &read_effect("private/plan.txt")), DENIED);
    assert_eq!(evaluate_in_every_mode(&policy, &Effect::None), ALLOWED);
}

#[test]
fn readable_directory_needs_no_approval() {
    let read_saved_result = read_effect("/home/u/.local/share/tenon/results/1.txt");
    let mut policy = build_policy(&[]);
    assert_eq!(evaluate_in_every_mode(&policy, &read_saved_result), ASKS);
    policy.add_readable_directory("/home/u/.local/share/tenon/results".into());
    assert_eq!(evaluate_in_every_mode(&policy, &read_saved_result), ALLOWED);
}

#[test]
fn sandbox_limits_protect_settings_and_hide_credentials() {
    let limits = build_policy(&[]).sandbox_limits(&InMemoryFileSystem).unwrap();
    for file in [".git/hooks", ".git/config", ".tenon", "guard.sh", "shared/cursor", "/home/u/.agents"] {
        assert!(limits.read_only.contains(&project_path(file)), "{file}");
    }
    for file in ["/home/u/.local/share/tenon/secrets", "/home/u/.ssh", "/home/u/.config/tenon/settings.json"]
    {
        assert!(limits.hidden.contains(&project_path(file)), "{file}");
    }
    assert!(
        !limits.read_only.iter().chain(&limits.hidden).any(|limit| project_path("src").starts_with(limit))
    );
}
