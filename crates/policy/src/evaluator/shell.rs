//! Evaluates a command line: each command, each file access and each unresolved construct.

use tenon_protocol::Mode;
use tenon_tools::{EDIT, READ, SHELL};

use super::{Evaluation, PermissionLevel, PolicyEvaluator, quote_for_reason};
use crate::{
    policy::RuleEntry,
    rule::{CommandPattern, CommandText, MatchResult, RuleTarget, WordPattern, quote_words},
    shell::{self, Command, get_rule_prefix_length},
    wildcard::WILDCARD,
};

/// Limit in bytes on a suggested rule. Users would not review a longer one, and it would not match again.
const MAX_SUGGESTED_RULE_BYTES: usize = 400;

pub(super) struct ShellEvaluation<'a> {
    pub evaluation: Evaluation<'a>,
    /// Sets of allow rules that might match the command line, best first.
    pub suggestions: Vec<Vec<String>>,
    /// Whether mode `auto` must run the command line in the sandbox.
    pub needs_sandbox: bool,
}

/// The allow rule that matches a command.
#[derive(Clone, Copy)]
pub(super) struct MatchedAllowRule<'a> {
    pub entry: &'a RuleEntry,
    pub pattern: &'a WordPattern,
}

impl<'a> PolicyEvaluator<'a> {
    pub(super) fn evaluate_command_line(&self, line: &str) -> ShellEvaluation<'a> {
        let (paths, file_system) = (&self.policy.paths, self.context.file_system);
        let scan_project = || self.policy.find_sensitive_paths(&paths.project, file_system);
        let analysis = shell::analyze_command_line(line, paths, file_system, &scan_project);
        let mut matched_rules: Vec<Option<MatchedAllowRule>> = Vec::new();
        let mut evaluations: Vec<Evaluation> = Vec::new();
        for command in &analysis.commands {
            let command_text = CommandText::new(command);
            matched_rules.push(self.find_allow_rule(command, &command_text, &matched_rules));
            let mut evaluation =
                self.evaluate_command(command, &command_text, matched_rules[matched_rules.len() - 1]);
            // The rule suggested for `sudo make` also matches the inner `make`.
            if command.parent.is_some_and(|parent| evaluations[parent].suggested_rule.is_some()) {
                evaluation.suggested_rule = None;
            }
            evaluations.push(evaluation);
        }
        let file_evaluations = analysis.file_accesses.iter().filter_map(|file_access| {
            let owner = file_access.command.map(|index| (&analysis.commands[index], matched_rules[index]));
            self.evaluate_file_access(file_access, owner)
        });
        evaluations.extend(file_evaluations);
        // Unresolved reasons come first: they are more specific than the evaluation of the command.
        evaluations.splice(
            0..0,
            analysis.unresolved_reasons.iter().map(|reason| self.evaluate_unresolved(reason.clone())),
        );

        // The bare rule `shell`, or a rule equal to the whole line, allows everything that an allow rule can.
        let matches_line = |entry: &RuleEntry, is_restrictive| match &entry.rule.target {
            RuleTarget::Shell(pattern) => pattern.matches_line(line, is_restrictive),
            _ => entry.targets_tool(SHELL.name),
        };
        let line_rule = self.allow_rules().find(|entry| matches_line(entry, false));
        if let Some(entry) = line_rule {
            evaluations.retain(|evaluation| evaluation.level > PermissionLevel::Unmatched);
            evaluations.push(Evaluation::from_rule(entry, &quote_for_reason(line)));
        }
        evaluations.extend(
            self.restrictive_rules()
                .find(|entry| matches_line(entry, true))
                .map(|entry| Evaluation::from_rule(entry, &quote_for_reason(line))),
        );
        if let Some(parse_error) = &analysis.parse_error {
            evaluations
                .insert(0, self.evaluate_unresolved(format!("the command cannot be parsed: {parse_error}")));
        }

        let suggestions = suggest_rule_sets(line, &evaluations);
        let baseline = Evaluation::new(PermissionLevel::AllowedByMode, "it only reads, inside the project");
        let has_writes = analysis.file_accesses.iter().any(|file_access| file_access.usage.is_write());
        let baseline = if has_writes {
            Evaluation::new(PermissionLevel::AllowedByMode, "it only reads and edits, inside the project")
        } else {
            baseline
        };
        let has_allow_rule = line_rule.is_some() || matched_rules.iter().any(Option::is_some);
        let evaluation =
            evaluations.into_iter().fold(baseline, |strictest, next| strictest.or_stricter(Some(next)));
        // A sandboxed command could have written config in a nested repository, which `git` would then
        // load outside the sandbox.
        let is_unmatched_git = |(command, matched_rule): (&Command, &Option<MatchedAllowRule>)| {
            command.program() == "git" && matched_rule.is_none()
        };
        let needs_sandbox = evaluation.level != PermissionLevel::AllowedByRule
            || !has_allow_rule
            || (line_rule.is_none() && analysis.commands.iter().zip(&matched_rules).any(is_unmatched_git));
        ShellEvaluation { evaluation, suggestions, needs_sandbox }
    }

    /// Returns the allow rule that matches `command` directly or through its wrapper. Prefers exact rules.
    fn find_allow_rule(
        &self,
        command: &Command,
        command_text: &CommandText,
        matched_rules: &[Option<MatchedAllowRule<'a>>],
    ) -> Option<MatchedAllowRule<'a>> {
        if command.is_speculative {
            return None;
        }
        let candidates = self
            .allow_rules()
            .filter_map(|entry| Some(MatchedAllowRule { entry, pattern: get_word_pattern(entry)? }));
        let direct_match = candidates
            .filter(|matched_rule| matched_rule.pattern.matches_strictly(command_text))
            .min_by_key(|matched_rule| !matched_rule.pattern.is_exact());
        // `shell(sudo apt *)` and `shell(timeout 9 make *)` name the inner command. `shell(timeout *)`
        // does not.
        let wrapper_rule = command.parent.and_then(|parent| matched_rules[parent]);
        let inherited = wrapper_rule.filter(|matched_rule| {
            matched_rule.pattern.is_exact() || matched_rule.pattern.names_word(&command.words[0].text)
        });
        direct_match.into_iter().chain(inherited).min_by_key(|matched_rule| !matched_rule.pattern.is_exact())
    }

    fn evaluate_command(
        &self,
        command: &Command,
        command_text: &CommandText,
        matched_rule: Option<MatchedAllowRule<'a>>,
    ) -> Evaluation<'a> {
        let describe_call = || command.format_for_reason();
        let mut restriction: Option<Evaluation> = None;
        for (entry, pattern) in
            self.restrictive_rules().filter_map(|entry| Some((entry, get_word_pattern(entry)?)))
        {
            match pattern.match_loosely(command_text) {
                MatchResult::Yes => {
                    restriction = Some(Evaluation::from_rule(entry, &describe_call()));
                    break;
                }
                MatchResult::Maybe if restriction.is_none() && !command.is_speculative => {
                    let reason =
                        format!("{} could match the rule {} after expansion", describe_call(), entry.rule);
                    restriction = Some(Evaluation {
                        entry: Some(entry),
                        ..Evaluation::new(PermissionLevel::Ask, reason)
                    });
                }
                MatchResult::Maybe | MatchResult::No => {}
            }
        }
        let risk = command.risk.as_ref().filter(|_| !command.is_speculative);
        let evaluation = match (restriction, matched_rule, risk) {
            (Some(restriction), ..) => restriction,
            (_, Some(matched_rule), _) => Evaluation::from_rule(matched_rule.entry, &describe_call()),
            (_, _, Some(risk)) => Evaluation {
                suggested_rule: suggest_command_rule(command),
                ..Evaluation::new(PermissionLevel::Unmatched, format!("{} {risk}", describe_call()))
            },
            _ => Evaluation::new(PermissionLevel::AllowedByMode, ""),
        };
        evaluation.or_stricter(risk.and_then(|risk| {
            let denial = self.deny_in_plan_mode(describe_call)?;
            Some(Evaluation { reason: format!("{} (it {risk})", denial.reason), ..denial })
        }))
    }

    /// Evaluates code that cannot be analyzed, which could be what a deny or ask rule is meant to block.
    fn evaluate_unresolved(&self, reason: String) -> Evaluation<'a> {
        if self.context.mode == Mode::Plan {
            return Evaluation::new(
                PermissionLevel::Deny,
                format!("plan mode denies commands that cannot be analyzed: {reason}"),
            );
        }
        let applies_to_commands = |entry: &&RuleEntry| {
            matches!(entry.rule.target, RuleTarget::Shell(_) | RuleTarget::Read(_) | RuleTarget::Edit(_))
                || entry.targets_tool(READ.name)
                || entry.targets_tool(EDIT.name)
        };
        Evaluation::from_unresolved(self.restrictive_rules().find(applies_to_commands), reason)
    }
}

fn get_word_pattern(entry: &RuleEntry) -> Option<&WordPattern> {
    match &entry.rule.target {
        RuleTarget::Shell(CommandPattern::Words(pattern)) => Some(pattern),
        _ => None,
    }
}

/// Returns the allow rule to suggest for `command`, or `None` if it has unknown words or is too long.
pub(super) fn suggest_command_rule(command: &Command) -> Option<String> {
    let words: Vec<&str> = command.rule_words().collect();
    let assignment_count = command.assignments.len();
    let prefix_length =
        get_rule_prefix_length(&words[assignment_count..words.len().min(assignment_count + 8)])
            .map(|word_count| assignment_count + word_count);
    let literal_words = &words[..prefix_length.unwrap_or(words.len())];
    let rule = format!(
        "{}({}{})",
        SHELL.name,
        quote_words(literal_words.iter().copied()),
        if prefix_length.is_some() { " *" } else { "" }
    );
    (!rule.contains(WILDCARD) && rule.len() <= MAX_SUGGESTED_RULE_BYTES).then_some(rule)
}

/// Returns the candidate rule sets: first one rule per unmatched part, then one rule for the whole `line`.
fn suggest_rule_sets(line: &str, evaluations: &[Evaluation]) -> Vec<Vec<String>> {
    let mut rules = Vec::new();
    for rule in evaluations.iter().filter_map(|evaluation| evaluation.suggested_rule.as_ref()) {
        if rules.len() <= super::MAX_SUGGESTED_RULES && !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
    // A line without an operator would be parsed as a word pattern, in which `*` is a wildcard.
    let line_rule = (line.len() <= MAX_SUGGESTED_RULE_BYTES)
        .then(|| format!("{}({})", SHELL.name, line.trim()))
        .filter(|rule| {
            crate::Rule::parse(rule)
                .is_ok_and(|rule| matches!(rule.target, RuleTarget::Shell(CommandPattern::Line(_))))
        });
    [rules, Vec::from_iter(line_rule)].into_iter().filter(|rules| !rules.is_empty()).collect()
}
