//! Tests of invalid rules. They must be rejected, because a deny rule with a typo would never match.

use tenon_policy::Rule;

#[test]
fn invalid_rule_reports_an_error_and_a_fix() {
    for (text, message, fix) in [
        ("shel(rm *)", "no tool called \"shel\"", "did you mean `shell`?"),
        ("Bash(rm *)", "no tool called \"Bash\"", "did you mean `shell`?"),
        ("Read", "no tool called", "did you mean `read`?"),
        ("rm -rf", "no tool called", "use one of read, write"),
        ("shell(rm *", "does not end with `)`", "end the rule"),
        ("shell(rm *), shell(mv *)", "unmatched `)`", "a separate string"),
        ("shell()", "empty", "write shell"),
        ("shell(echo 'a)", "a ' is not closed", "close it"),
        ("shell(a\u{1})", "control character", "remove it"),
        ("shell(rm\u{a0}-rf *)", "no-break", "retype"),
        ("write(src/**)", "takes no pattern", "edit(src/**)"),
        ("grep(src/**)", "takes no pattern", "read(src/**)"),
        ("task(explore)", "takes no pattern", "write task alone"),
        ("read(!src)", "no negation", "start it with"),
        ("read($HOME/x)", "variables", "~/"),
        ("read(a[)", "invalid range", "[abc]"),
        ("read(*.{a,b)", "braces", "close each"),
        ("fetch(https://docs.rs/a)", "is not a host", "fetch(docs.rs)"),
        ("fetch(docs.*)", "is not a host", "*.example.com"),
        ("mcp(pg__run, op)", "is not a condition", "field=value"),
        ("mcp(pg__run, op!=read)", "is not a condition", "field=value"),
        ("mcp(pg__run op=read)", "is not a server or a tool", "mcp(server__tool, field=value)"),
        ("mcp__pg__run(op=read)", "takes no parentheses", "mcp(pg__run, field=value)"),
    ] {
        let error = Rule::parse(text).expect_err(text);
        assert!(error.message.contains(message) && error.fix.contains(fix), "{text}: {error}");
    }
}
