//! Property tests of command nesting, suggested rules and rule parsing.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use tenon_policy::{Decision, Effect, Rule};
use tenon_protocol::Mode;

use crate::fixture::{build_policy, evaluate_command, evaluate_effect, project_path, with_suggested_rules};

/// Shell constructs that execute the command list substituted for `@`.
const CONTEXTS: &[&str] = &[
    "ls && @",
    "@\nls",
    "false || @",
    "ls | { @\n}",
    "( @\n) > /dev/null &\nwait",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "echo ${x:-$( @\n)}",
    "echo $((1 + $( @\n)))",
    "x=$( @\n) ls",
    "cat <( @\n)",
    "ls > >( @\n)",
    "cat <<< \"$( @\n)\"",
    "[[ -n $( @\n) ]]",
    "if @\nthen ls; fi",
    "if ls; then :; else @\nfi",
    "while false; do @\ndone",
    "for f in a b; do @\ndone",
    "f() { @\n}",
];
/// Commands that execute the quoted command list substituted for `@`.
const QUOTED_CONTEXTS: &[&str] =
    &["bash -c @", "eval @", "sudo bash -ec @", "trap @ EXIT", "find src -name lib.rs -exec bash -c @ \\;"];
const WRAPPERS: &[&str] = &[
    "env ",
    "env A=1 ",
    "timeout 5 ",
    "nice -n 1 ",
    "nohup ",
    "sudo -u x ",
    "xargs ",
    "/usr/bin/time -p ",
    "command ",
];
const DENIED_COMMANDS: &[&str] = &[
    "rm x",
    "/bin/rm -r x",
    "\\rm x",
    "'r'\"m\" x",
    "$'\\x72m' x",
    "{rm,x}",
    "git push",
    "git -C . push origin",
];
/// Fragments for generating command lines, most of which are syntactically invalid.
const FRAGMENTS: &[&str] = &[
    " ",
    " ",
    "\n",
    ";",
    "&&",
    "|",
    "&",
    "(",
    ")",
    "((",
    "))",
    "$(",
    "${",
    "{",
    "}",
    "[[",
    "]]",
    "[",
    "]",
    "'",
    "\"",
    "`",
    "\\",
    "$",
    "<",
    ">",
    "<<",
    "<<<",
    ">&",
    "#",
    "*",
    "~",
    "=",
    ",",
    "..",
    ":",
    "-",
    "é",
    "a",
    "1",
    "99999999999",
    "if ",
    "then ",
    "fi",
    "for ",
    "in ",
    "do ",
    "done",
    "case ",
    ";;",
    "esac",
    "time ",
    "! ",
    "function ",
    "sed ",
    "find ",
    "xargs ",
    "git ",
    "cd ",
    "env ",
    "sh -c ",
    "-exec ",
    "-i",
    "awk ",
    "cp ",
    "{}",
    "+",
];

fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Generates a command from `commands` inside wrappers, nested in up to four levels of shell syntax.
fn nested_commands(commands: impl Strategy<Value = String> + 'static) -> impl Strategy<Value = String> {
    let wrapped =
        (vec(select(WRAPPERS), 0..3), commands).prop_map(|(wrappers, command)| wrappers.concat() + &command);
    wrapped.prop_recursive(4, 8, 1, |inner| {
        prop_oneof![
            6 => (select(CONTEXTS), inner.clone()).prop_map(|(context, inner)| context.replace('@', &inner)),
            2 => (select(QUOTED_CONTEXTS), inner.clone()).prop_map(|(context, inner)| context.replace('@', &shell_quote(&inner))),
            1 => inner.clone().prop_map(|inner| format!("echo `{}\n`", inner.replace('\\', r"\\").replace('`', r"\`"))),
            1 => inner.prop_map(|inner| format!("cat <<END{0}\n$( {inner}\n)\nEND{0}", inner.len())),
        ]
    })
}

fn random_fragments() -> impl Strategy<Value = String> {
    vec(select(FRAGMENTS), 0..12).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_denied_command_stays_denied_in_any_composition(
        line in nested_commands(select(DENIED_COMMANDS).prop_map(String::from)),
        mode in select(&Mode::ALL[..]),
    ) {
        let verdict = evaluate_command(&build_policy(&["allow shell", "deny shell(rm *)", "deny shell(git push *)"]), mode, &line);
        prop_assert_eq!(verdict.decision, Decision::Deny, "{}", verdict.reason);
    }

    #[test]
    fn no_trailing_text_allows_a_denied_command(tail in random_fragments()) {
        let verdict = evaluate_command(&build_policy(&["deny shell(rm *)"]), Mode::Full, &format!("rm x\n{tail}"));
        prop_assert_ne!(verdict.decision, Decision::Allow);
    }

    #[test]
    fn suggested_rules_allow_the_command_and_no_other_program(
        program in select(&["rm", "make", "cargo", "python3", "./run", "sudo make", "git commit"][..]),
        args in vec("[a-c *?'\"$\\\\(){},;~é-]{0,5}", 0..4),
        target in select(&["", " > out", " > /tmp/out", " | tail", " < /etc/hosts"][..]),
    ) {
        let line = format!("{program} {}{target}", args.iter().map(|arg| shell_quote(arg)).collect::<Vec<_>>().join(" "));
        let policy = build_policy(&[]);
        let verdict = evaluate_command(&policy, Mode::Ask, &line);
        // `rm ''` refers to the project root, which always requires approval.
        prop_assume!(!verdict.reason.contains("always requires approval"));
        let extended_policy = with_suggested_rules(&policy, &verdict);
        prop_assert_eq!(evaluate_command(&extended_policy, Mode::Ask, &line).decision, Decision::Allow, "{:?}", verdict);
        prop_assert_eq!(evaluate_command(&extended_policy, Mode::Ask, &format!("{line}; reboot")).decision, Decision::Ask);
    }

    #[test]
    fn suggested_rules_allow_the_original_line(line in prop_oneof![random_fragments(), nested_commands(Just("make a".into()))]) {
        let policy = build_policy(&[]);
        let verdict = evaluate_command(&policy, Mode::Ask, &line);
        let after = evaluate_command(&with_suggested_rules(&policy, &verdict), Mode::Ask, &line).decision;
        prop_assert_eq!(after, if verdict.suggested_rules.is_empty() { verdict.decision } else { Decision::Allow });
    }

    #[test]
    fn suggested_rule_allows_the_edited_file(name in "(/opt/|src/)?[a-c*?\\[\\]{}()!~$, é]{1,6}x") {
        let (policy, effect) = (build_policy(&[]), Effect::Edit(project_path(&name)));
        let verdict = evaluate_effect(&policy, Mode::Ask, &effect);
        prop_assert_eq!(evaluate_effect(&with_suggested_rules(&policy, &verdict), Mode::Ask, &effect).decision, Decision::Allow);
    }

    #[test]
    fn rule_is_rejected_with_a_fix_or_round_trips(
        text in prop_oneof!["\\PC{0,20}", " ?(shell|read|edit|fetch|mcp)\\([a-c_*/~.:=,'\"\\\\{}\\[\\]| é]{0,12}\\) ?"],
    ) {
        match Rule::parse(&text) {
            Ok(rule) => {
                prop_assert_eq!(Rule::parse(&rule.to_string()), Ok(rule));
                let policy = build_policy(&[&format!("deny {text}")]);
                prop_assert_ne!(evaluate_command(&policy, Mode::Ask, "make a > b").decision, Decision::Allow);
            }
            Err(error) => prop_assert!(!error.fix.is_empty()),
        }
    }
}
