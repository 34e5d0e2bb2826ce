//! Computes the paths that the sandbox of mode `auto` must hide or mount read-only.

use std::path::PathBuf;

use crate::{
    FileSystem, Policy, access::Access, file_system::GENERATED_DIRECTORIES, git::Repository,
    lexical_path::is_within, rule::RuleTarget,
};

/// Limit on denied paths, because each one requires a mount in the sandbox.
const MAX_DENIED_PATHS: usize = 500;

/// The sandbox's file system restrictions. All paths are canonical and need not exist.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SandboxLimits {
    /// The git directories of a linked worktree or a submodule, which are outside the project.
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The subset of `read_only` that a hook, a server or git could load or execute at any time.
    pub auto_loaded: Vec<PathBuf>,
    /// Files that would redirect git if they were created, and for which a placeholder would break git.
    pub must_not_exist: Vec<PathBuf>,
}

/// The reason why a sandbox cannot enforce the deny rules.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SandboxLimitsError {
    #[error("the project has too many directories to find the files of {rule}")]
    IncompleteScan { rule: String },
    #[error("deny rules cover more than {MAX_DENIED_PATHS} separate paths")]
    TooManyDeniedPaths,
}

impl Policy {
    /// Returns the sandbox restrictions that enforce the deny rules and protect settings and credentials.
    pub fn sandbox_limits(&self, file_system: &dyn FileSystem) -> Result<SandboxLimits, SandboxLimitsError> {
        let policy_paths = &self.paths;
        let repository = Repository::from_work_tree(&policy_paths.project, file_system);
        let Repository { git_directory, common_directory } = &repository;
        let mut limits = self.collect_denied_paths(file_system)?;
        let hidden = policy_paths.credential_paths().chain([policy_paths.data.join("sessions")]);
        limits.hidden.extend(hidden.map(|path| file_system.real_path(&path)));
        // Preventing the creation of a missing path requires a placeholder, which interferes with commands.
        let missing = policy_paths.find_missing_settings(file_system);
        limits.auto_loaded = policy_paths.collect_settings_paths(&repository, file_system);
        limits.auto_loaded.retain(|path| missing.iter().all(|(missing_path, _)| missing_path != path));
        limits.read_only.extend(limits.auto_loaded.iter().cloned());
        limits
            .read_only
            .extend(missing.into_iter().filter_map(|(path, is_loaded)| is_loaded.then_some(path)));
        // Submodules and linked worktrees store their own hooks and config in these directories.
        let nested_git_directories =
            ["modules", "worktrees"].map(|name| file_system.real_path(&common_directory.join(name)));
        limits.read_only.extend(
            nested_git_directories
                .into_iter()
                .filter(|directory| file_system.list_directory(directory).is_some()),
        );
        for directory in [common_directory, git_directory] {
            limits.must_not_exist.extend(["commondir", "config.worktree"].map(|name| directory.join(name)));
            limits.writable.extend(repository.is_outside(&policy_paths.project).then(|| directory.clone()));
        }
        limits
            .must_not_exist
            .extend((git_directory != common_directory).then(|| git_directory.join("gitdir")));
        Ok(limits)
    }

    fn collect_denied_paths(
        &self,
        file_system: &dyn FileSystem,
    ) -> Result<SandboxLimits, SandboxLimitsError> {
        let (policy_paths, mut limits) = (&self.paths, SandboxLimits::default());
        let mut cached_scan = None;
        for entry in &self.deny {
            let (pattern, paths) = match &entry.rule.target {
                RuleTarget::Read(pattern) => (pattern, &mut limits.hidden),
                RuleTarget::Edit(pattern) => (pattern, &mut limits.read_only),
                RuleTarget::Tool(tool) if *tool == Access::Edit.tool_name() => {
                    limits.read_only.push(policy_paths.project.clone());
                    continue;
                }
                _ => continue,
            };
            let base = file_system.real_path(pattern.base());
            if pattern.is_literal() {
                paths.push(base);
                continue;
            }
            let matches = |path: &PathBuf| pattern.matches(path, true, policy_paths, file_system);
            if !is_within(&base, &policy_paths.project) {
                let names = file_system.list_directory(&base).unwrap_or_default();
                paths.extend(names.iter().map(|name| base.join(name)).filter(matches));
            }
            let scan = cached_scan
                .get_or_insert_with(|| self.find_sensitive_paths(&policy_paths.project, file_system));
            if !scan.is_complete {
                return Err(SandboxLimitsError::IncompleteScan { rule: entry.rule.to_string() });
            }
            // A rule such as `edit(*.lock)` must not prevent builds and package installs.
            let is_generated = |path: &PathBuf| {
                let directories = path.ancestors().skip(1);
                let mut directories = directories
                    .take_while(|directory| **directory != policy_paths.project && **directory != base);
                directories
                    .any(|directory| GENERATED_DIRECTORIES.iter().any(|name| directory.ends_with(name)))
            };
            let is_edit_rule = matches!(entry.rule.target, RuleTarget::Edit(_));
            paths.extend(
                scan.paths
                    .iter()
                    .filter(|path| matches(path) && !(is_edit_rule && is_generated(path)))
                    .cloned(),
            );
        }
        for paths in [&mut limits.hidden, &mut limits.read_only] {
            paths.sort();
            paths.dedup_by(|inner, outer| is_within(inner, outer));
            paths.iter_mut().take(MAX_DENIED_PATHS).for_each(|path| *path = file_system.real_path(path));
        }
        match limits.hidden.len() + limits.read_only.len() {
            0..=MAX_DENIED_PATHS => Ok(limits),
            _ => Err(SandboxLimitsError::TooManyDeniedPaths),
        }
    }
}
