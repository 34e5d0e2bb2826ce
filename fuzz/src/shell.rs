//! Fuzzes command line evaluation, from lexing to the verdict.

use tenon_policy::Decision;
use tenon_protocol::{Mode, escape_control_chars};

use crate::policy_fixture::{build_policy, evaluate_command, with_suggested_rules};

pub fn check_input(line: &str) {
    let (no_rules, deny_rules) =
        (build_policy(&[]), build_policy(&["deny shell(rm *)", "deny read(private/**)"]));
    let verdict = evaluate_command(&no_rules, Mode::Ask, line);
    assert_eq!(
        escape_control_chars(&verdict.reason),
        verdict.reason,
        "the reason contains control characters"
    );
    if !verdict.suggested_rules.is_empty() {
        let after = evaluate_command(&with_suggested_rules(&no_rules, &verdict), Mode::Ask, line);
        assert_eq!(after.decision, Decision::Allow, "the suggested rules do not allow the line");
    }
    assert!(
        evaluate_command(&deny_rules, Mode::Ask, line).decision >= verdict.decision,
        "a deny rule made the verdict less strict"
    );

    let after_denied = evaluate_command(&deny_rules, Mode::Full, &format!("rm x\n{line}"));
    assert_ne!(after_denied.decision, Decision::Allow, "trailing text allowed a denied command");
    // The lexer reserves U+0000 to U+0002 as sentinels and rejects a line that contains one.
    if !line.contains(['\0', '\u{1}', '\u{2}']) {
        let quoted =
            evaluate_command(&deny_rules, Mode::Ask, &format!("echo '{}'", line.replace('\'', r"'\''")));
        assert_eq!(quoted.decision, Decision::Allow, "quoted text was not treated as a literal");
    }
}
