//! Evaluates the file accesses of a command line.

use std::path::Path;

use tenon_protocol::Mode;

use super::{
    Evaluation, PermissionLevel, PolicyEvaluator, quote_for_reason,
    shell::{MatchedAllowRule, suggest_command_rule},
};
use crate::{
    access::Access,
    lexical_path::{is_within, normalize_path},
    paths::is_secret_name,
    policy::get_restricted_pattern,
    shell::{Command, FileAccess, FileUsage},
};

impl<'a> PolicyEvaluator<'a> {
    /// Evaluates one file access. `owner` is the command that has the file as an argument, with the allow
    /// rule that matches it. Returns `None` if the access needs no permission.
    pub(super) fn evaluate_file_access(
        &self,
        file_access: &FileAccess,
        owner: Option<(&Command, Option<MatchedAllowRule<'a>>)>,
    ) -> Option<Evaluation<'a>> {
        let access = if file_access.usage.is_write() { Access::Edit } else { Access::Read };
        let mut evaluation =
            match (&file_access.path, file_access.usage) {
                (Some(path), FileUsage::PossiblePath) => {
                    return self.evaluate_possible_path(&file_access.word, path);
                }
                (Some(path), FileUsage::List | FileUsage::Stat)
                    if self.reveals_only_metadata(file_access.usage, path) =>
                {
                    return None;
                }
                (Some(path), _) => self
                    .evaluate_file(access, path)
                    .or_stricter(self.evaluate_recursive_access(file_access, access, path)),
                (None, _) => self.evaluate_unknown_path(file_access, access)?,
            };
        let Some((command, matched_rule)) = owner.filter(|_| evaluation.level == PermissionLevel::Unmatched)
        else {
            return Some(evaluation);
        };
        // A rule for the command also allows its files inside the project, and files that the rule names.
        let real_path = file_access.path.as_ref().map(|path| self.context.file_system.real_path(path));
        let is_in_project =
            real_path.as_ref().is_some_and(|real_path| is_within(real_path, &self.policy.paths.project));
        let is_named_by_rule = |matched_rule: &MatchedAllowRule| {
            real_path
                .as_ref()
                .is_some_and(|real_path| matched_rule.pattern.names_word(&real_path.to_string_lossy()))
        };
        match matched_rule {
            Some(matched_rule)
                if is_in_project || matched_rule.pattern.is_exact() || is_named_by_rule(&matched_rule) =>
            {
                evaluation = Evaluation::from_rule(matched_rule.entry, &command.format_for_reason());
            }
            None if command.risk.is_some()
                && suggest_command_rule(command)
                    .is_some_and(|rule| is_in_project || !rule.ends_with(" *)")) =>
            {
                evaluation.suggested_rule = None;
            }
            _ => {}
        }
        Some(evaluation)
    }

    /// Returns `true` if the access reveals only the existence and size of a project file, which are not
    /// secret. A deny or ask rule still restricts commands that open the file.
    fn reveals_only_metadata(&self, usage: FileUsage, path: &Path) -> bool {
        let (policy_paths, file_system) = (&self.policy.paths, self.context.file_system);
        let (requested_path, real_path) = (normalize_path(path), file_system.real_path(path));
        is_within(&requested_path, &policy_paths.project)
            && is_within(&real_path, &policy_paths.project)
            && !is_within(&real_path, &policy_paths.secrets)
            && file_system.list_directory(&real_path).is_none()
            && (usage == FileUsage::Stat
                || self.find_restrictive_rule(Access::Read, &requested_path, &real_path).is_none())
    }

    /// Evaluates an argument of an unknown command. It may not be a file, so only deny rules, ask rules and
    /// likely secrets apply.
    fn evaluate_possible_path(&self, word: &str, path: &Path) -> Option<Evaluation<'a>> {
        let is_pathlike = word.contains(['.', '/']) && !word.contains(char::is_whitespace);
        let exists = || {
            let names =
                path.parent().and_then(|directory| self.context.file_system.list_directory(directory));
            names.is_some_and(|names| names.iter().any(|name| Some(&**name) == path.file_name()))
        };
        let evaluation = self.find_restriction(
            Access::Read,
            &normalize_path(path),
            &self.context.file_system.real_path(path),
        )?;
        match evaluation.entry {
            Some(entry) if entry.targets_tool(Access::Read.tool_name()) => None,
            _ if is_pathlike => Some(evaluation),
            // For example `cargo build`, when a rule protects the name `build` but no such entry exists.
            _ if !exists() => None,
            Some(entry) => {
                let reason = format!(
                    "{} may name a file protected by the rule {}",
                    quote_for_reason(word),
                    entry.rule
                );
                Some(Evaluation { level: PermissionLevel::Ask, reason, ..evaluation })
            }
            None => Some(evaluation),
        }
    }

    fn evaluate_unknown_path(&self, file_access: &FileAccess, access: Access) -> Option<Evaluation<'a>> {
        if matches!(file_access.usage, FileUsage::List | FileUsage::Stat) {
            return None;
        }
        let description = format!("{} {}", access.verb(), quote_for_reason(&file_access.word));
        if self.context.mode != Mode::Full && is_secret_name(crate::shell::base_name(&file_access.word)) {
            let evaluation = Evaluation::new(
                PermissionLevel::Ask,
                format!("{description} always requires approval: it is likely to contain secrets"),
            );
            return Some(
                evaluation
                    .or_stricter(self.deny_in_plan_mode(|| description).filter(|_| access == Access::Edit)),
            );
        }
        if file_access.usage == FileUsage::PossiblePath {
            return None;
        }
        let restrictive_rule = self.restrictive_rules().find(|entry| {
            get_restricted_pattern(entry, access).is_some() || entry.targets_tool(access.tool_name())
        });
        let verb = if access == Access::Edit { "changes" } else { "reads" };
        let evaluation = Evaluation::from_unresolved(
            restrictive_rule,
            format!("the file that it {verb} is unknown until run time"),
        );
        Some(
            evaluation.or_stricter(self.deny_in_plan_mode(|| description).filter(|_| access == Access::Edit)),
        )
    }
}
