//! Tests with input designed to overflow the stack or to take exponential time or memory.

use tenon_policy::Decision;
use tenon_protocol::Mode;

use crate::fixture::{build_policy, evaluate_command};

const NESTINGS: [(&str, &str); 19] = [
    ("( ", " )"),
    ("{ ", "; }"),
    ("echo $(", ")"),
    ("echo \"$(", ")\""),
    ("cat <(", ")"),
    ("echo ${a:-$(", ")}"),
    ("echo $((1+$(", ")))"),
    ("echo ${a[$(", ")]}"),
    ("a=($(", "))"),
    ("if :; then ", "; fi"),
    ("if :; then echo fi; ", "; fi"),
    ("while :; do cd x; ", "; done"),
    ("for a in 1 2 3 4 5 6 7 8 9; do ", "; done"),
    ("case a in a) ", "\nesac"),
    ("case a in\nesac) ", "\nesac"),
    ("f() { ", "; }"),
    ("coproc ", ""),
    ("eval ", ""),
    ("env ", ""),
];

#[test]
fn denied_command_is_never_allowed_at_any_nesting_depth() {
    let policy = build_policy(&["deny shell(rm *)"]);
    for (open, close) in NESTINGS {
        for depth in [1, 2, 4, 11, 23, 24, 25, 70, 5_000] {
            for close_count in [depth, 0] {
                let line = format!("{}rm x{}", open.repeat(depth), close.repeat(close_count));
                let verdict = evaluate_command(&policy, Mode::Full, &line);
                assert_ne!(verdict.decision, Decision::Allow, "{open:?} × {depth}");
                if depth == close_count && depth <= 2 {
                    assert_eq!(verdict.decision, Decision::Deny, "{open:?} × {depth}");
                }
            }
        }
    }
}

#[test]
fn maximum_nesting_depth_does_not_overflow_the_stack() {
    let add_nesting_level = |inner: String| format!("{}echo $({inner}){}", "{ ".repeat(23), "; }".repeat(23));
    let line = (0..23).fold("ls".to_owned(), |inner, _| add_nesting_level(inner));
    let verdict =
        evaluate_command(&build_policy(&[]), Mode::Ask, &format!("{}'{line}'", "env ".repeat(55) + "eval "));
    assert_eq!(verdict.reason, "the command cannot be parsed: it is nested too deeply");
}

#[test]
fn unbounded_expansion_requires_approval() {
    let policy = build_policy(&["deny shell(rm *)"]);
    for line in [
        format!("cat {}", "{a,b}".repeat(100)),
        format!("cat {}", "{".repeat(100_000) + "}"),
        "cat {1..99999999999999999999}".into(),
        "cat ~99999999999999999999".into(),
        format!("a=xx; {} cat $a", "a=$a$a; ".repeat(100)),
        format!("cat /{}", "*/../".repeat(100)),
        "ls; ".repeat(30_000),
        format!("echo {}", "a".repeat(2 << 20)),
        format!("{}make", "npx ".repeat(15_000)),
        "cat <<'' ".into(),
        "echo \0".into(),
    ] {
        assert_eq!(evaluate_command(&policy, Mode::Ask, &line).decision, Decision::Ask, "{line:.60}");
    }
}

#[test]
fn long_quoted_here_document_is_literal_text() {
    let line = format!("cat > out.rs <<'EOF'\n{}EOF", "fn f() { $(( ` \" ' }\n".repeat(20_000));
    assert_eq!(
        evaluate_command(&build_policy(&["deny shell(rm *)"]), Mode::Edit, &line).decision,
        Decision::Allow
    );
}
