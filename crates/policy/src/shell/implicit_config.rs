//! Checks the configuration that the read-only commands of a line load without naming it.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    Arg, FileAccess,
    analyzer::Analyzer,
    programs::{GitConfigScope, ImplicitConfig},
    state::ShellState,
};
use crate::{
    PathKind,
    config_reader::{ConfigReader, ConfigRisk},
    git::{SYSTEM_CONFIG, check_repositories, find_local_config, get_xdg_config},
    toolchain::check_toolchain,
    verdict::quote_for_reason,
};

impl Analyzer<'_> {
    /// Sets the risk of each command whose configuration can make it run other code. Call this after the
    /// traversal, because in a loop or a pipeline a later command can write that configuration first.
    pub fn check_implicit_configs(&mut self) {
        let uses = std::mem::take(&mut self.traversal.implicit_configs);
        if uses.is_empty() {
            return;
        }
        let (paths, file_system) = (self.policy_paths, self.file_system);
        let is_modification = |access: &&FileAccess| {
            access.usage.is_write() && !access.filter.as_ref().is_some_and(|filter| filter.tracked_only)
        };
        let modifications = self.analysis.file_accesses.iter().filter(is_modification);
        let modified_paths: Vec<_> =
            modifications.filter_map(|access| Some(file_system.real_path(access.path.as_ref()?))).collect();
        let reader = ConfigReader { file_system, home: &paths.home, modified_paths: &modified_paths };
        let mut results = BTreeMap::new();
        for (index, config, directories) in uses {
            if directories.is_empty() {
                self.record_risk(
                    index,
                    "loads configuration from a directory that is unknown until run time",
                );
            }
            for directory in directories {
                let result = results.entry((config, directory)).or_insert_with_key(|(_, directory)| {
                    let directory = file_system.real_path(directory);
                    match config {
                        ImplicitConfig::Repository(options) => {
                            check_repositories(reader, &get_xdg_config(&paths.config), &directory, options)
                        }
                        ImplicitConfig::Toolchain { uses_rustup } => {
                            check_toolchain(reader, &directory, uses_rustup)
                        }
                    }
                });
                if let Err(ConfigRisk { file, cause }) = result {
                    let file = quote_for_reason(&paths.format_path(file));
                    self.record_risk(index, &format!("may run another program, because {file} {cause}"));
                }
            }
        }
    }

    /// Returns the files that `git config` may write for `scope`.
    pub fn resolve_git_config_files(&self, scope: GitConfigScope, state: &ShellState) -> Vec<Arg> {
        let (paths, file_system) = (self.policy_paths, self.file_system);
        let exists = |path: &PathBuf| file_system.inspect_path(path) != PathKind::Missing;
        let files = match scope {
            GitConfigScope::System => vec![SYSTEM_CONFIG.into()],
            GitConfigScope::Global => {
                let (home_config, xdg_config) =
                    (paths.home.join(".gitconfig"), get_xdg_config(&paths.config));
                vec![if !exists(&home_config) && exists(&xdg_config) { xdg_config } else { home_config }]
            }
            _ if state.working_directories.is_empty() => vec![".git/config".into()],
            GitConfigScope::Local | GitConfigScope::Worktree => {
                let reader = ConfigReader { file_system, home: &paths.home, modified_paths: &[] };
                let directories =
                    state.working_directories.iter().map(|directory| file_system.real_path(directory));
                let find_config = |directory: PathBuf| {
                    find_local_config(reader, &directory, scope == GitConfigScope::Worktree)
                        .unwrap_or_else(|| directory.join(".git/config"))
                };
                directories.map(find_config).collect()
            }
        };
        files.iter().map(|file| Arg::new(file.to_string_lossy())).collect()
    }
}
