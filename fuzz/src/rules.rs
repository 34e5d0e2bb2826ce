//! Fuzzes rule parsing and matching. The first input line is a rule. The remainder is evaluated as a command,
//! a path, a URL and an MCP call.

use tenon_policy::{Decision, Effect, McpCall, Rule};
use tenon_protocol::Mode;

use crate::policy_fixture::{build_policy, evaluate_effect, project_path};

fn build_effects(operand: &str) -> Vec<Effect> {
    let (tool, arguments) = operand.split_once(' ').unwrap_or((operand, ""));
    let call = McpCall {
        plugin: None,
        server: "db".into(),
        tool: tool.into(),
        read_only: false,
        arguments: serde_json::from_str(arguments).unwrap_or_default(),
    };
    let fetch = operand.parse().ok().map(Effect::Fetch);
    [
        Effect::Shell(operand.into()),
        Effect::Read(project_path(operand)),
        Effect::Edit(project_path(operand)),
        Effect::Mcp(call),
    ]
    .into_iter()
    .chain(fetch)
    .collect()
}

pub fn check_input(input: &str) {
    let (text, operand) = input.split_once('\n').unwrap_or((input, "a"));
    let rule = match Rule::parse(text) {
        Ok(rule) => rule,
        Err(error) => return assert!(!error.fix.is_empty(), "{error}"),
    };
    assert_eq!(Rule::parse(&rule.to_string()), Ok(rule));

    let policies = [
        build_policy(&[]),
        build_policy(&[&format!("allow {text}")]),
        build_policy(&[&format!("deny {text}")]),
    ];
    for effect in build_effects(operand) {
        let [no_rule, allow_rule, deny_rule] =
            policies.each_ref().map(|policy| evaluate_effect(policy, Mode::Ask, &effect).decision);
        assert!(
            allow_rule <= no_rule && no_rule <= deny_rule,
            "the rule has the opposite effect on {effect:?}"
        );
        if allow_rule < no_rule {
            let verdict = evaluate_effect(&policies[2], Mode::Full, &effect);
            assert_ne!(
                verdict.decision,
                Decision::Allow,
                "the pattern matches {effect:?} as an allow rule but not as a deny rule"
            );
        }
    }
}
