//! Evaluates commands that recursively search, overwrite or delete a directory.

use std::path::Path;

use tenon_protocol::Mode;

use super::{Evaluation, PermissionLevel, PolicyEvaluator, quote_for_reason};
use crate::{
    access::Access,
    file_system::GENERATED_DIRECTORIES,
    git::Repository,
    lexical_path::get_relative_bytes,
    policy::get_restricted_pattern,
    shell::{FileAccess, FileUsage, SearchFilter},
};

impl<'a> PolicyEvaluator<'a> {
    /// Returns the restriction on a file under `path`, if a recursive `file_access` includes that file.
    pub(super) fn evaluate_recursive_access(
        &self,
        file_access: &FileAccess,
        access: Access,
        path: &Path,
    ) -> Option<Evaluation<'a>> {
        let includes_hidden = match file_access.usage {
            FileUsage::Search { includes_hidden: hidden } => hidden,
            FileUsage::Replace => true,
            _ => return None,
        };
        let (policy_paths, file_system, filter) =
            (&self.policy.paths, self.context.file_system, file_access.filter.as_deref());
        let root = file_system.real_path(path);
        file_system.list_directory(&root)?;
        let is_hidden = |relative_path: &[u8]| {
            relative_path.split(|byte| *byte == b'/').any(|name| name.starts_with(b"."))
        };
        let is_included = |candidate: &Path| {
            get_relative_bytes(candidate, &root)
                .is_some_and(|relative_path| includes_hidden || !is_hidden(relative_path))
        };
        let (quoted_root, verb) = (quote_for_reason(&policy_paths.format_path(&root)), access.verb());
        let build_evaluation = |level, candidate: &Path, description: &str| {
            let candidate = quote_for_reason(&policy_paths.format_path(candidate));
            Evaluation::new(
                level,
                format!("{verb} {quoted_root} recursively includes {candidate}, {description}"),
            )
        };
        if is_included(&policy_paths.secrets) {
            return Some(build_evaluation(
                PermissionLevel::Deny,
                &policy_paths.secrets,
                "Tenon's secrets directory",
            ));
        }
        let protects_secrets = self.context.mode != Mode::Full;
        if protects_secrets && !filter.is_some_and(|filter| filter.tracked_only) {
            let settings = if access == Access::Edit { self.settings_paths() } else { &[] };
            let mut protected_paths = policy_paths.credential_paths().chain(settings.iter().cloned());
            if let Some(candidate) = protected_paths.find(|candidate| is_included(candidate)) {
                return Some(build_evaluation(
                    PermissionLevel::Ask,
                    &candidate,
                    "which always requires approval",
                ));
            }
        }

        let restrictive_rule =
            self.restrictive_rules().find(|entry| get_restricted_pattern(entry, access).is_some());
        let prints_secrets =
            protects_secrets && access == Access::Read && filter.is_some_and(|filter| !filter.names_only);
        if restrictive_rule.is_none() && !prints_secrets {
            return None;
        }
        let scan = self.policy.find_sensitive_paths(&root, file_system);
        if !scan.is_complete {
            let reason = format!("{quoted_root} contains too many files to scan");
            return Some(match restrictive_rule {
                Some(_) => Evaluation::from_unresolved(restrictive_rule, reason),
                None => Evaluation::new(PermissionLevel::Ask, reason),
            });
        }
        let is_accessed =
            |candidate: &Path| filter.is_none_or(|filter| self.passes_filter(filter, &root, candidate));
        // Ask instead of deny: the command may exclude the file in a way that the analysis does not model.
        scan.paths.iter().filter(|candidate| is_included(candidate)).find_map(|candidate| {
            match self.find_restrictive_rule(access, candidate, candidate) {
                Some(entry) => is_accessed(candidate).then(|| {
                    let description = format!("which is protected by the rule {}", entry.rule);
                    Evaluation {
                        entry: Some(entry),
                        ..build_evaluation(PermissionLevel::Ask, candidate, &description)
                    }
                }),
                None => (prints_secrets
                    && policy_paths.is_likely_secret(candidate)
                    && !(filter.is_some_and(|filter| filter.honors_gitignore)
                        && self.is_in_ignored_directory(&root, candidate))
                    && is_accessed(candidate)
                    && !self.is_certificate_bundle(candidate))
                .then(|| {
                    build_evaluation(PermissionLevel::Ask, candidate, "which is likely to contain secrets")
                }),
            }
        })
    }

    /// Returns `true` if the project's `.gitignore` names a generated directory between `root` and `path`.
    fn is_in_ignored_directory(&self, root: &Path, path: &Path) -> bool {
        let (project, file_system) = (&self.policy.paths.project, self.context.file_system);
        let is_ignored = |directory: &Path, name: &str| {
            let contents = file_system.read_file(&project.join(".gitignore")).unwrap_or_default();
            let is_top_level = directory.parent() == Some(project);
            let names_directory = |line: &str| {
                let pattern = line.trim_end().trim_end_matches('/').trim_start_matches("**/");
                pattern == name || is_top_level && pattern.strip_prefix('/') == Some(name)
            };
            let text = String::from_utf8_lossy(&contents);
            text.lines().any(names_directory)
                && !text.lines().any(|line| line.starts_with('!') && line.contains(name))
                && file_system.list_directory(project).is_some_and(|names| names.contains(&".git".into()))
        };
        root.starts_with(project)
            && path.ancestors().take_while(|directory| *directory != root).any(|directory| {
                GENERATED_DIRECTORIES
                    .iter()
                    .any(|name| directory.ends_with(name) && is_ignored(directory, name))
            })
    }

    /// Returns `true` if `path` is a PEM file with certificates and no other block, such as `cacert.pem`.
    fn is_certificate_bundle(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "pem")
            && self.context.file_system.read_file(path).is_some_and(|contents| {
                let text = String::from_utf8_lossy(&contents);
                let mut blocks = text.split("-----BEGIN ").skip(1).peekable();
                blocks.peek().is_some() && blocks.all(|block| block.starts_with("CERTIFICATE"))
            })
    }

    /// Returns `true` if a command that starts at `root` may match text in, or modify, the file at `path`.
    fn passes_filter(&self, filter: &SearchFilter, root: &Path, path: &Path) -> bool {
        let (project, file_system) = (&self.policy.paths.project, self.context.file_system);
        // Directories are skipped: the files in a protected directory are evaluated individually.
        file_system.list_directory(path).is_none()
            && filter.includes_path(path.strip_prefix(root).unwrap_or(path))
            && filter.may_match_contents(|| file_system.read_file(path))
            && (!filter.tracked_only
                || Repository::from_work_tree(project, file_system).may_track(path, project, file_system))
    }
}
