//! Computes a verdict from an effect. Each part of a call is evaluated, and the strictest result wins.

mod file;
mod file_access;
mod recursive;
mod remote;
mod shell;

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use tenon_protocol::{Mode, SourceLocation};
use tenon_tools::READ;

use crate::{
    Decision, Effect, EvaluationContext, Policy, Rule, SandboxAvailability, Verdict, access::Access,
    policy::RuleEntry, rule::RuleTarget, verdict::quote_for_reason,
};

/// Limit on the number of suggested rules. Users would not review a longer list.
const MAX_SUGGESTED_RULES: usize = 8;

impl Policy {
    /// Returns the verdict for a call of `tool` that has `effect`.
    pub fn evaluate_call(&self, tool: &str, effect: &Effect, context: &EvaluationContext) -> Verdict {
        let (mut verdict, suggestions) =
            PolicyEvaluator::new(self, &[], tool, context).evaluate_effect(effect);
        if suggestions.is_empty() {
            return verdict;
        }
        let allows_call = |rules: &Vec<String>| {
            let parse_entry = |text: &String| {
                Some(self.create_entry(Decision::Allow, Rule::parse(text).ok()?, SourceLocation::default()))
            };
            rules.iter().map(parse_entry).collect::<Option<Vec<_>>>().is_some_and(|candidate_rules| {
                PolicyEvaluator::new(self, &candidate_rules, tool, context).evaluate_effect(effect).0.decision
                    == Decision::Allow
            })
        };
        verdict.suggested_rules = suggestions.into_iter().find(allows_call).unwrap_or_default();
        verdict
    }

    /// Returns `true` if `file` matches a deny or ask rule or is a likely secret, so it cannot be read
    /// without approval.
    pub fn is_read_restricted(&self, file: &Path, context: &EvaluationContext) -> bool {
        PolicyEvaluator::new(self, &[], READ.name, context).is_restricted(Access::Read, file)
    }
}

/// Evaluates one tool call against a policy.
struct PolicyEvaluator<'a> {
    policy: &'a Policy,
    /// Additional allow rules that are being verified before they are suggested.
    candidate_rules: &'a [RuleEntry],
    tool: &'a str,
    context: &'a EvaluationContext<'a>,
    /// Cached settings paths, computed once for all the files that a command accesses.
    settings_paths: OnceCell<Vec<PathBuf>>,
}

/// The permission level of one part of a call. Variants are ordered by increasing strictness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PermissionLevel {
    /// The mode allows it without a rule.
    AllowedByMode,
    /// An allow rule matches it.
    AllowedByRule,
    /// Neither the mode nor a rule allows it, so it requires approval, the sandbox or mode `full`.
    Unmatched,
    /// It requires approval regardless of allow rules.
    Ask,
    Deny,
}

/// The result of evaluating one part of a call.
struct Evaluation<'a> {
    level: PermissionLevel,
    reason: String,
    entry: Option<&'a RuleEntry>,
    /// An allow rule that would match this part.
    suggested_rule: Option<String>,
}

impl<'a> Evaluation<'a> {
    fn new(level: PermissionLevel, reason: impl Into<String>) -> Self {
        Self { level, reason: reason.into(), entry: None, suggested_rule: None }
    }

    fn from_unmatched(reason: String, suggested_rule: String) -> Self {
        Self { suggested_rule: Some(suggested_rule), ..Self::new(PermissionLevel::Unmatched, reason) }
    }

    fn from_rule(entry: &'a RuleEntry, description: &str) -> Self {
        let (level, verb) = match entry.decision {
            Decision::Allow => (PermissionLevel::AllowedByRule, "is allowed by"),
            Decision::Ask => (PermissionLevel::Ask, "needs approval under"),
            Decision::Deny => (PermissionLevel::Deny, "is denied by"),
        };
        Self {
            entry: Some(entry),
            ..Self::new(level, format!("{description} {verb} the rule {}", entry.rule))
        }
    }

    /// Evaluates a part that cannot be analyzed, and so cannot be checked against `restrictive_rule`.
    fn from_unresolved(restrictive_rule: Option<&'a RuleEntry>, reason: String) -> Self {
        let Some(entry) = restrictive_rule else { return Self::new(PermissionLevel::Unmatched, reason) };
        let reason = format!("{reason}; that could bypass the rule {}", entry.rule);
        Self { entry: Some(entry), ..Self::new(PermissionLevel::Ask, reason) }
    }

    /// Returns the stricter of `self` and `other`, or `self` if their levels are equal.
    fn or_stricter(self, other: Option<Self>) -> Self {
        other.filter(|other| other.level > self.level).unwrap_or(self)
    }
}

impl<'a> PolicyEvaluator<'a> {
    fn new(
        policy: &'a Policy,
        candidate_rules: &'a [RuleEntry],
        tool: &'a str,
        context: &'a EvaluationContext<'a>,
    ) -> Self {
        Self { policy, candidate_rules, tool, context, settings_paths: OnceCell::new() }
    }

    /// Returns the verdict and, best first, sets of allow rules that might change it from ask to allow.
    fn evaluate_effect(&self, effect: &Effect) -> (Verdict, Vec<Vec<String>>) {
        let mut suggestions = Vec::new();
        let mut needs_sandbox = false;
        let evaluation = match effect {
            Effect::None => Evaluation::new(
                PermissionLevel::AllowedByMode,
                format!("`{}` has no side effects of its own", self.tool),
            ),
            Effect::Read(path) => self.evaluate_file(Access::Read, path),
            Effect::Edit(path) => self.evaluate_file(Access::Edit, path),
            Effect::Fetch(url) => self.evaluate_fetch(url),
            Effect::Mcp(call) => self.evaluate_mcp_call(call),
            Effect::Shell(line) => {
                let result = self.evaluate_command_line(line);
                (suggestions, needs_sandbox) = (result.suggestions, result.needs_sandbox);
                result.evaluation
            }
        };
        let tool_rule = self.restrictive_rules().find(|entry| entry.targets_tool(self.tool));
        let mut evaluation = evaluation
            .or_stricter(tool_rule.map(|entry| Evaluation::from_rule(entry, "every call of this tool")));
        suggestions.extend(evaluation.suggested_rule.take().map(|rule| vec![rule]));
        suggestions.retain(|rules| {
            evaluation.level == PermissionLevel::Unmatched && rules.len() <= MAX_SUGGESTED_RULES
        });

        let mut verdict = self.apply_mode(evaluation, needs_sandbox);
        if verdict.decision == Decision::Allow {
            suggestions.clear();
        }
        if let Some(source) = &self.policy.unreadable_guard
            && verdict.decision != Decision::Deny
            && !matches!(effect, Effect::None)
        {
            let reason = format!("nothing is approved automatically while {source} cannot be read");
            verdict = match verdict.decision {
                Decision::Allow => Verdict { reason, rule: None, source: Some(source.clone()), ..verdict },
                _ => Verdict { reason: format!("{}; {reason}", verdict.reason), ..verdict },
            };
            (verdict.decision, verdict.sandboxed) = (Decision::Ask, false);
            suggestions.clear();
        }
        (verdict, suggestions)
    }

    /// Converts `evaluation` to a verdict in the current mode. `needs_sandbox` is `true` for a command that
    /// mode `auto` must run in the sandbox.
    fn apply_mode(&self, evaluation: Evaluation, needs_sandbox: bool) -> Verdict {
        let Evaluation { level, mut reason, mut entry, .. } = evaluation;
        let needs_sandbox = needs_sandbox && self.context.mode == Mode::Auto;
        let decision = match (level, self.context.sandbox) {
            (
                PermissionLevel::AllowedByMode | PermissionLevel::AllowedByRule | PermissionLevel::Unmatched,
                SandboxAvailability::Bypassed,
            ) if needs_sandbox => {
                let bypass_reason =
                    "it would run outside the sandbox, with access to your files and the network";
                reason = if level == PermissionLevel::Unmatched {
                    format!("{reason}, and {bypass_reason}")
                } else {
                    bypass_reason.into()
                };
                entry = None;
                Decision::Ask
            }
            (PermissionLevel::AllowedByMode | PermissionLevel::AllowedByRule, _) => Decision::Allow,
            (PermissionLevel::Unmatched, _) if self.context.mode == Mode::Full => {
                reason = "mode full allows every call that no rule restricts".into();
                Decision::Allow
            }
            (PermissionLevel::Unmatched, SandboxAvailability::Ready) if needs_sandbox => {
                reason = format!("{reason}, so mode auto runs it in the sandbox");
                Decision::Allow
            }
            (PermissionLevel::Unmatched, SandboxAvailability::Unavailable(cause)) if needs_sandbox => {
                reason = format!("{reason}, and mode auto has no sandbox to run it in: {cause}");
                Decision::Ask
            }
            (PermissionLevel::Unmatched | PermissionLevel::Ask, _) => Decision::Ask,
            (PermissionLevel::Deny, _) => Decision::Deny,
        };
        Verdict {
            decision,
            reason,
            rule: entry.map(|entry| entry.rule.to_string()),
            source: entry.map(|entry| entry.source.clone()),
            sandboxed: needs_sandbox
                && decision == Decision::Allow
                && self.context.sandbox == SandboxAvailability::Ready,
            suggested_rules: Vec::new(),
        }
    }

    /// Returns the deny rules followed by the ask rules.
    fn restrictive_rules(&self) -> impl Iterator<Item = &'a RuleEntry> + use<'a> {
        self.policy.deny.iter().chain(&self.policy.ask)
    }

    fn allow_rules(&self) -> impl Iterator<Item = &'a RuleEntry> + use<'a> {
        self.policy.allow.iter().chain(self.candidate_rules)
    }

    /// In mode `plan`, returns the denial of a part that may have side effects. Otherwise returns `None`.
    fn deny_in_plan_mode(&self, describe_call: impl FnOnce() -> String) -> Option<Evaluation<'a>> {
        let format_reason =
            || format!("{} is not allowed in plan mode: it may have side effects", describe_call());
        (self.context.mode == Mode::Plan).then(|| Evaluation::new(PermissionLevel::Deny, format_reason()))
    }
}

impl RuleEntry {
    fn targets_tool(&self, name: &str) -> bool {
        matches!(self.rule.target, RuleTarget::Tool(tool) if tool == name)
    }
}
