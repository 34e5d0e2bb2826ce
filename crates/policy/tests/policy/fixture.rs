//! An in-memory home directory that contains a project, and helpers that evaluate calls against it.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use tenon_policy::{
    Decision, Effect, EvaluationContext, FileSystem, Policy, PolicyPaths, Rule, SandboxAvailability, Verdict,
};
use tenon_protocol::{Mode, SourceLocation};

pub const PROJECT: &str = "/home/u/app";

const FILES: &str = ".git/HEAD .git/config .git/hooks/pre-commit .env .env.example .gitignore Cargo.toml README.md \
    package.json guard.sh src/main.rs src/lib.rs src/util/mod.rs docs/guide.md docs/api.md tests/cli.rs logs/app.log \
    certs/server.key private/plan.txt vendor/bare/HEAD vendor/bare/config vendor/pinned/rust-toolchain.toml \
    shared/cursor/mcp.json links/keep .tenon/settings.json /etc/hosts /etc/passwd /tmp/scratch /home/u/.ssh/id_ed25519 \
    /home/u/notes/todo.md /home/u/.local/share/tenon/secrets/keys.json /home/u/skills/pdf/SKILL.md";

const LINKS: [(&str, &str); 7] = [
    ("/home/u/app/links/key", "/home/u/.ssh/id_ed25519"),
    ("/home/u/app/links/etc", "/etc"),
    ("/home/u/app/links/vault", "/home/u/.local/share/tenon/secrets"),
    ("/home/u/app/links/plan", "/home/u/app/private/plan.txt"),
    ("/home/u/app/links/hooks", "/home/u/app/.git/hooks"),
    ("/home/u/app/.cursor", "/home/u/app/shared/cursor"),
    ("/scratch", "/tmp"),
];

const CONTENTS: [(&str, &str); 6] = [
    (".env", "API_KEY=abc123\nDATABASE_URL=postgres://app:pw@localhost/app\n"),
    ("certs/server.key", "-----BEGIN PRIVATE KEY-----\nMIIx\n"),
    ("private/plan.txt", "Next: the merger\n"),
    (".git/index", "DIRC\0\0\0\x02 .env.example\0 certs/server.key\0 private/plan.txt\0 docs/api.md\0"),
    (
        ".git/config",
        "[Core]\n\tbare = false\n\thooksPath = \"tools/git hooks\" ; shared\n[include] path = ../team.ini",
    ),
    ("team.ini", "[core]\nhookspath=.husky/_\n"),
];

pub struct InMemoryFileSystem;

impl FileSystem for InMemoryFileSystem {
    fn real_path(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                other => resolved.push(other),
            }
            if let Some((_, target)) = LINKS.iter().find(|(link, _)| resolved.as_os_str() == *link) {
                resolved = target.into();
            }
        }
        resolved
    }

    fn list_directory(&self, directory: &Path) -> Option<Vec<OsString>> {
        let directory = self.real_path(directory);
        let paths = FILES.split_whitespace().chain(LINKS.map(|(link, _)| link)).map(project_path);
        let child = |path: PathBuf| Some(path.strip_prefix(&directory).ok()?.iter().next()?.to_owned());
        let names: BTreeSet<_> = paths.filter_map(child).collect();
        (!names.is_empty()).then(|| names.into_iter().collect())
    }

    fn read_file(&self, file: &Path) -> Option<Vec<u8>> {
        CONTENTS.iter().find(|(name, _)| project_path(name) == file).map(|(_, text)| text.as_bytes().into())
    }
}

pub fn project_path(text: &str) -> PathBuf {
    Path::new(PROJECT).join(text)
}

pub fn create_policy_paths() -> PolicyPaths {
    PolicyPaths {
        home: "/home/u".into(),
        cwd: PROJECT.into(),
        project: PROJECT.into(),
        config: "/home/u/.config/tenon".into(),
        data: "/home/u/.local/share/tenon".into(),
        cache: "/home/u/.cache/tenon".into(),
        secrets: "/home/u/.local/share/tenon/secrets".into(),
        protected: vec![project_path("guard.sh")],
        readable: vec!["/home/u/skills/pdf".into()],
    }
}

/// Builds a policy from rules such as `deny shell(rm *)`. A rule's source line is its index plus one.
pub fn build_policy(rules: &[&str]) -> Policy {
    let mut policy = Policy::new(create_policy_paths());
    for (index, entry) in rules.iter().enumerate() {
        let (decision, rule) = entry.split_once(' ').unwrap();
        let decisions = [Decision::Allow, Decision::Ask, Decision::Deny];
        let decision = decisions.into_iter().find(|candidate| candidate.to_string() == decision).unwrap();
        policy.add_rule(
            decision,
            Rule::parse(rule).unwrap(),
            SourceLocation::from_line("settings.json", index + 1),
        );
    }
    policy
}

pub fn evaluate_effect(policy: &Policy, mode: Mode, effect: &Effect) -> Verdict {
    let tool = match effect {
        Effect::None => "task".into(),
        Effect::Read(_) => "read".into(),
        Effect::Edit(_) => "write".into(),
        Effect::Shell(_) => "shell".into(),
        Effect::Fetch(_) => "fetch".into(),
        Effect::Mcp(call) => call.qualified_names().remove(0),
    };
    policy.evaluate_call(
        &tool,
        effect,
        &EvaluationContext { mode, sandbox: SandboxAvailability::Ready, file_system: &InMemoryFileSystem },
    )
}

pub fn evaluate_command(policy: &Policy, mode: Mode, line: &str) -> Verdict {
    evaluate_effect(policy, mode, &Effect::Shell(line.into()))
}

/// Returns the verdicts in modes `ask`, `edit`, `auto`, `plan` and `full`: `"ask ask sandbox deny allow"`.
pub fn evaluate_in_every_mode(policy: &Policy, effect: &Effect) -> String {
    let format_verdict =
        |verdict: Verdict| if verdict.sandboxed { "sandbox".into() } else { verdict.decision.to_string() };
    Mode::ALL.map(|mode| format_verdict(evaluate_effect(policy, mode, effect))).join(" ")
}

/// Returns a copy of `policy` with the rules that `verdict` suggests added as allow rules.
pub fn with_suggested_rules(policy: &Policy, verdict: &Verdict) -> Policy {
    let mut policy = policy.clone();
    for rule in &verdict.suggested_rules {
        policy.add_rule(Decision::Allow, Rule::parse(rule).unwrap(), SourceLocation::default());
    }
    policy
}
