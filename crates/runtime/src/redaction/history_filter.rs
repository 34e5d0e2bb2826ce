//! Protects the secrets that a command can print from git's history.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use tenon_config::{Paths, files};
use tenon_platform::blocking::run_blocking;
use tokio_util::sync::CancellationToken;

use super::{
    git_history::{GitHistory, may_contain_history, may_print_history},
    git_repository::{GitError, GitRepository},
    protected_lines::ProtectedLines,
    redactor::SecretRedactor,
};
use crate::Permissions;

/// The size of the largest file in a diff whose lines are compared with those of restricted files.
const MAX_PUBLIC_FILE_BYTES: u64 = 16 << 20;

/// Loads the history of the project's repositories when a command may print it.
pub struct HistoryFilter {
    redactor: SecretRedactor,
    permissions: Arc<Permissions>,
    project: PathBuf,
    cwd: PathBuf,
    state: tokio::sync::Mutex<LoadedHistories>,
}

#[derive(Default)]
struct LoadedHistories {
    /// The deny and ask rules that selected the loaded files.
    rules: Vec<String>,
    by_work_tree: HashMap<PathBuf, GitHistory>,
}

impl HistoryFilter {
    pub fn new(redactor: SecretRedactor, permissions: Arc<Permissions>, paths: &Paths) -> Self {
        let (project, cwd) = (paths.project.clone(), paths.cwd.clone());
        Self { redactor, permissions, project, cwd, state: Default::default() }
    }

    /// Learns the credentials that `command` could print from the history, so that its live output is redacted.
    /// [`Self::filter_output`] reports a failure.
    pub async fn prepare_for_command(&self, command: &str, cancel: &CancellationToken) {
        if may_print_history(command) {
            _ = self.load_histories(command, cancel).await;
        }
    }

    /// Learns the credentials that `output` could contain from the history, and removes the lines of restricted
    /// files, except those of a file that `command` names if `is_approved`. Withholds `output` if `command` runs
    /// git and the history cannot be read.
    pub async fn filter_output(
        &self,
        command: &str,
        is_approved: bool,
        output: String,
        cancel: &CancellationToken,
    ) -> String {
        let runs_git = may_print_history(command);
        if output.is_empty() || !runs_git && !may_contain_history(&output) {
            return output;
        }
        let mut line_sets = match self.load_histories(command, cancel).await {
            Ok(line_sets) if runs_git => line_sets,
            Err(error) if runs_git => {
                return format!(
                    "[The output is withheld, because the git history could not be scanned for secrets: {error}]\n"
                );
            }
            Ok(_) | Err(_) => return output,
        };
        line_sets.retain(|lines| !lines.is_empty());
        if line_sets.is_empty() {
            return output;
        }
        let (permissions, project, cwd) = (self.permissions.clone(), self.project.clone(), self.cwd.clone());
        let approved_command = if is_approved { command.to_owned() } else { String::new() };
        run_blocking(move || {
            let get_restricted_name = |file: &Path| {
                let name =
                    file.strip_prefix(&cwd).or(file.strip_prefix(&project)).unwrap_or(file).to_string_lossy();
                (!approved_command.contains(&*name) && permissions.is_read_restricted(file))
                    .then(|| name.into_owned())
            };
            let read_public_file = |path: &str| {
                let file = Some(project.join(path)).filter(|file| permissions.is_readable(file))?;
                String::from_utf8(files::read_limited(&file, MAX_PUBLIC_FILE_BYTES).ok()?).ok()
            };
            let remove_lines = |output: String, lines: &ProtectedLines| {
                lines.remove_from_output(&output, get_restricted_name, read_public_file)
            };
            line_sets.iter().fold(output, remove_lines)
        })
        .await
    }

    async fn load_histories(
        &self,
        command: &str,
        cancel: &CancellationToken,
    ) -> Result<Vec<ProtectedLines>, GitError> {
        let mut work_trees = self.redactor.list_work_trees().await;
        // A nested repository is loaded only if the command could enter it.
        let may_enter_any =
            command.contains("submodule") || command.contains(['*', '$']) || command.contains("{}");
        work_trees.retain(|work_tree| {
            may_enter_any
                || self.cwd.starts_with(work_tree)
                || work_tree.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()))
        });
        if work_trees.is_empty() {
            return Ok(Vec::new());
        }
        let repositories = run_blocking(move || {
            Vec::from_iter(work_trees.iter().filter_map(|path| GitRepository::open(path)))
        })
        .await;
        let (mut state, restrictions) = (self.state.lock().await, self.permissions.get_read_restrictions());
        let rules = restrictions.list_rules();
        if state.rules != rules {
            *state = LoadedHistories { rules, by_work_tree: HashMap::new() };
        }
        let mut line_sets = Vec::new();
        for repository in repositories {
            let (history, mut credentials) =
                (state.by_work_tree.entry(repository.work_tree.clone()).or_default(), Vec::new());
            let result =
                history.load_new_versions(&repository, &restrictions, cancel, &mut credentials).await;
            self.redactor.add_credentials(&credentials);
            result?;
            line_sets.push(history.protected_lines.clone());
        }
        Ok(line_sets)
    }
}
