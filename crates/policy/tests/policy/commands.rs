//! Table-driven tests of shell commands. The expected verdicts are model-labelled.

use tenon_policy::{Decision, Effect, EvaluationContext, SandboxAvailability};
use tenon_protocol::{Mode, SourceLocation};

use crate::fixture::{
    InMemoryFileSystem, build_policy, evaluate_command, evaluate_effect, evaluate_in_every_mode,
};

pub struct Case {
    pub rules: Vec<&'static str>,
    pub expected: &'static str,
    pub line: String,
}

/// Parses the tables. A `rules:` or `expect:` line applies to the commands below it, and `⏎` is a newline.
pub fn load_cases() -> Vec<Case> {
    let (mut rules, mut expected, mut cases) = (Vec::new(), "", Vec::new());
    for line in parse_rows(include_str!("modes.txt")).chain(parse_rows(include_str!("rules.txt"))) {
        if let Some(list) = line.strip_prefix("rules:") {
            rules = list.split(" · ").map(str::trim).filter(|rule| !rule.is_empty()).collect();
        } else if let Some(verdicts) = line.strip_prefix("expect: ") {
            expected = verdicts;
        } else {
            cases.push(Case { rules: rules.clone(), expected, line: line.replace('⏎', "\n") });
        }
    }
    cases
}

fn parse_rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with("# "))
}

#[test]
fn each_command_has_the_expected_verdict_in_every_mode() {
    let cases = load_cases();
    let mismatches = cases.iter().filter_map(|Case { rules, expected, line }| {
        let policy = build_policy(rules);
        let actual = evaluate_in_every_mode(&policy, &Effect::Shell(line.clone()));
        let reason = || evaluate_command(&policy, Mode::Edit, line).reason;
        (actual != *expected)
            .then(|| format!("{line:?}\n    expected {expected}; got {actual}: {}", reason()))
    });
    let mismatches: Vec<_> = mismatches.collect();
    assert!(
        mismatches.is_empty(),
        "{} of {} cases failed:\n{}",
        mismatches.len(),
        cases.len(),
        mismatches.join("\n")
    );
    assert!(cases.len() >= 200);
}

#[test]
fn exploration_commands_rarely_need_approval() {
    let lines: Vec<_> = parse_rows(include_str!("everyday.txt")).collect();
    assert_eq!(lines.len(), 200);
    for rules in [
        &[][..],
        &["deny read(.env)"],
        &["deny shell(rm *)", "deny shell(git push *)", "deny read(/etc/shadow)"],
    ] {
        let policy = build_policy(rules);
        let verdicts = lines.iter().map(|line| (line, evaluate_command(&policy, Mode::Ask, line)));
        let unapproved: Vec<_> =
            verdicts.filter(|(_, verdict)| verdict.decision != Decision::Allow).collect();
        println!("{} need approval: {unapproved:#?}", unapproved.len());
        assert!(unapproved.len() <= 10);
    }
}

#[test]
fn reason_names_the_deciding_command_and_rule() {
    let policy = build_policy(&["allow shell(echo *)", "deny shell(touch *)", "ask shell(git push *)"]);
    for (line, reason, rule) in [
        ("echo a && touch x", "`touch x` is denied by the rule shell(touch *)", Some(2)),
        ("echo a; git push", "`git push` needs approval under the rule shell(git push *)", Some(3)),
        ("echo a | cat", "`echo a` is allowed by the rule shell(echo *)", Some(1)),
        ("echo a | make", "`make` is not known to be read-only", None),
        ("echo a > /etc/motd", "changing `/etc/motd` accesses a path outside the project", None),
        (
            "sort --compress-p=x a",
            "`sort --compress-p=x a` can write or run other code, given `--compress-p`",
            None,
        ),
        (
            "cat links/key",
            "reading `links/key` (a link to `~/.ssh/id_ed25519`) always requires approval: it is likely to contain secrets",
            None,
        ),
        ("make $'\\e[2J'", "`make \\u{1b}[2J` is not known to be read-only", None),
    ] {
        let verdict = evaluate_command(&policy, Mode::Ask, line);
        assert_eq!(verdict.reason, reason);
        assert_eq!(
            verdict.source,
            rule.map(|line| SourceLocation::from_line("settings.json", line)),
            "{line}"
        );
        assert_eq!(verdict.rule.is_some(), rule.is_some(), "{line}");
    }
}

#[test]
fn auto_mode_without_a_sandbox_matches_edit_mode_and_reports_the_cause() {
    let context = EvaluationContext {
        mode: Mode::Auto,
        sandbox: SandboxAvailability::Unavailable("bwrap is not installed"),
        file_system: &InMemoryFileSystem,
    };
    for Case { rules, line, .. } in load_cases() {
        let (policy, effect) = (build_policy(&rules), Effect::Shell(line.clone()));
        let verdict = policy.evaluate_call("shell", &effect, &context);
        assert_eq!(
            (verdict.decision, verdict.sandboxed),
            (evaluate_effect(&policy, Mode::Edit, &effect).decision, false),
            "{line}"
        );
    }
    let verdict = build_policy(&[]).evaluate_call("shell", &Effect::Shell("make".into()), &context);
    assert!(verdict.reason.ends_with("bwrap is not installed"), "{}", verdict.reason);
}

#[test]
fn bypassing_the_sandbox_asks_unless_an_allow_rule_matches() {
    let context = EvaluationContext {
        mode: Mode::Auto,
        sandbox: SandboxAvailability::Bypassed,
        file_system: &InMemoryFileSystem,
    };
    let policy = build_policy(&["allow shell(make)", "allow read(~/notes)"]);
    let evaluate = |line: &str| policy.evaluate_call("shell", &Effect::Shell(line.into()), &context);
    for line in ["ls", "git status", "echo x > file", "cat ~/notes/todo.md", "cargo test"] {
        let verdict = evaluate(line);
        assert_eq!((verdict.decision, verdict.rule), (Decision::Ask, None), "{line}");
        assert!(verdict.reason.contains("it would run outside the sandbox"), "{}", verdict.reason);
    }
    assert_eq!((evaluate("make").decision, evaluate("make").sandboxed), (Decision::Allow, false));
}

#[test]
fn argument_that_may_name_a_denied_directory_asks_instead_of_denying() {
    let verdict = evaluate_command(&build_policy(&["deny read(private/**)"]), Mode::Ask, "make private");
    assert_eq!(verdict.decision, Decision::Ask);
    assert_eq!(verdict.reason, "`private` may name a file protected by the rule read(private/**)");
}
