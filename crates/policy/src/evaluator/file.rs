//! Evaluates access to a single file, by a tool or by a shell command.

use std::path::{Path, PathBuf};

use tenon_protocol::Mode;

use super::{Evaluation, PermissionLevel, PolicyEvaluator, quote_for_reason};
use crate::{
    access::Access,
    git::Repository,
    lexical_path::{is_within, normalize_path},
    policy::{RuleEntry, get_restricted_pattern},
    rule::{PathPattern, RuleTarget},
};

impl<'a> PolicyEvaluator<'a> {
    /// Evaluates `access` to `path` against the mode and the rules.
    pub(super) fn evaluate_file(&self, access: Access, path: &Path) -> Evaluation<'a> {
        let policy_paths = &self.policy.paths;
        let real_path = self.context.file_system.real_path(path);
        let (requested_path, real_path) = (&*normalize_path(path), &*normalize_path(&real_path));
        let describe_call = || self.describe_access(access, requested_path, real_path);
        let plan_denial = if access == Access::Edit { self.deny_in_plan_mode(describe_call) } else { None };
        if let Some(evaluation) = self.find_restriction(access, requested_path, real_path) {
            return evaluation.or_stricter(plan_denial);
        }
        if let Some(plan_denial) = plan_denial {
            return plan_denial;
        }
        // Symlinks under `/proc` resolve differently for each process.
        let is_in_project =
            is_within(real_path, &policy_paths.project) && !is_within(requested_path, "/proc");
        match (access, self.context.mode) {
            (Access::Read, _) if is_in_project => {
                return Evaluation::new(PermissionLevel::AllowedByMode, "it reads inside the project");
            }
            (Access::Read, _) if policy_paths.is_readable(real_path) => {
                return Evaluation::new(
                    PermissionLevel::AllowedByMode,
                    "it reads a loaded skill or a saved result",
                );
            }
            (Access::Edit, Mode::Edit | Mode::Auto) if is_in_project => {
                return Evaluation::new(PermissionLevel::AllowedByMode, "it edits inside the project");
            }
            _ => {}
        }
        if let Some(entry) = self.allow_rules().find(|entry| self.rule_allows_file(entry, access, real_path))
        {
            return Evaluation::from_rule(entry, &describe_call());
        }
        let reason = match is_in_project {
            true => format!("{} needs approval in mode {}", describe_call(), self.context.mode),
            false => format!("{} accesses a path outside the project", describe_call()),
        };
        Evaluation::from_unmatched(
            reason,
            format!("{}({})", access.tool_name(), self.suggest_path_pattern(access, real_path)),
        )
    }

    pub fn is_restricted(&self, access: Access, path: &Path) -> bool {
        self.find_restriction(access, path, path).is_some()
    }

    /// Returns the restriction that applies to a file inside or outside the project, if any. A symlink is
    /// evaluated by both `requested_path` and its target `real_path`.
    pub(super) fn find_restriction(
        &self,
        access: Access,
        requested_path: &Path,
        real_path: &Path,
    ) -> Option<Evaluation<'a>> {
        let policy_paths = &self.policy.paths;
        let matches_either_path = |predicate: &dyn Fn(&Path) -> bool| {
            predicate(real_path) || (requested_path.as_os_str() != real_path && predicate(requested_path))
        };
        let describe_call = || self.describe_access(access, requested_path, real_path);
        if matches_either_path(&|path| is_within(path, &policy_paths.secrets)) {
            let reason =
                format!("{} is denied: no tool may access Tenon's secrets directory", describe_call());
            return Some(Evaluation::new(PermissionLevel::Deny, reason));
        }
        if let Some(entry) = self.find_restrictive_rule(access, requested_path, real_path) {
            return Some(Evaluation::from_rule(entry, &describe_call()));
        }
        let cause = if self.context.mode == Mode::Full {
            return None;
        } else if access == Access::Edit && matches_either_path(&|path| self.is_settings_path(path)) {
            "it configures what an agent, git or a shell runs"
        } else if matches_either_path(&|path| policy_paths.is_likely_secret(path)) {
            "it is likely to contain secrets"
        } else {
            return None;
        };
        Some(Evaluation::new(
            PermissionLevel::Ask,
            format!("{} always requires approval: {cause}", describe_call()),
        ))
    }

    /// Returns the strictest deny or ask rule that matches the file.
    pub(super) fn find_restrictive_rule(
        &self,
        access: Access,
        requested_path: &Path,
        real_path: &Path,
    ) -> Option<&'a RuleEntry> {
        let is_link = requested_path.as_os_str() != real_path;
        let matches = |pattern: &PathPattern, path| {
            pattern.matches(path, true, &self.policy.paths, self.context.file_system)
        };
        self.restrictive_rules().find(|entry| match get_restricted_pattern(entry, access) {
            Some(pattern) => matches(pattern, real_path) || (is_link && matches(pattern, requested_path)),
            None => entry.targets_tool(access.tool_name()),
        })
    }

    fn rule_allows_file(&self, entry: &RuleEntry, access: Access, real_path: &Path) -> bool {
        match (&entry.rule.target, access) {
            (RuleTarget::Read(pattern), Access::Read) | (RuleTarget::Edit(pattern), _) => {
                pattern.matches(real_path, false, &self.policy.paths, self.context.file_system)
            }
            (RuleTarget::Tool(tool), _) => *tool == access.tool_name() || *tool == self.tool,
            _ => false,
        }
    }

    fn is_settings_path(&self, path: &Path) -> bool {
        self.policy.paths.has_settings_component(path)
            || self.settings_paths().iter().any(|settings_path| is_within(path, settings_path))
    }

    pub(super) fn settings_paths(&self) -> &[PathBuf] {
        let (policy_paths, file_system) = (&self.policy.paths, self.context.file_system);
        self.settings_paths.get_or_init(|| {
            policy_paths.collect_settings_paths(
                &Repository::from_work_tree(&policy_paths.project, file_system),
                file_system,
            )
        })
    }

    /// Returns the path pattern for a suggested rule: the enclosing directory if that is narrow enough,
    /// otherwise only `real_path`.
    fn suggest_path_pattern(&self, access: Access, real_path: &Path) -> String {
        let policy_paths = &self.policy.paths;
        let is_directory = self.context.file_system.list_directory(real_path).is_some();
        let directory = if is_directory { real_path } else { real_path.parent().unwrap_or(real_path) };
        let is_narrow = match is_within(directory, &policy_paths.project) {
            true => directory != policy_paths.project,
            false => {
                let depth =
                    directory.strip_prefix(&policy_paths.home).unwrap_or(directory).components().count();
                access == Access::Read && depth > 2 && !is_within(&policy_paths.project, directory)
            }
        };
        match is_narrow {
            true => format!("{}/**", PathPattern::format_literal(directory, policy_paths)),
            false => PathPattern::format_literal(real_path, policy_paths),
        }
    }

    fn describe_access(&self, access: Access, requested_path: &Path, real_path: &Path) -> String {
        let format_path = |path| quote_for_reason(&self.policy.paths.format_path(path));
        match requested_path == real_path {
            true => format!("{} {}", access.verb(), format_path(real_path)),
            false => format!(
                "{} {} (a link to {})",
                access.verb(),
                format_path(requested_path),
                format_path(real_path)
            ),
        }
    }
}
