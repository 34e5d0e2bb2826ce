//! Decides which entries of a directory are ignored.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::tracked_paths::{TrackedPaths, read_regular_file};

/// The directories that mark the top of a git or Jujutsu work tree. They are never traversed.
pub const REPOSITORY_MARKERS: [&str; 2] = [".git", ".jj"];
const REPOSITORY_IGNORE_FILES: &[&str] = &[".gitignore"];
/// In order of increasing precedence.
const RIPGREP_IGNORE_FILES: &[&str] = &[".ignore", ".rgignore"];
/// A file name that only a pattern which matches every name would match.
const PROBE_NAME: &str = "\u{1}";

struct Repository {
    work_tree: PathBuf,
    git_directory: PathBuf,
    /// Read when a pattern first matches.
    tracked_paths: OnceLock<TrackedPaths>,
}

/// The rules in effect in one directory.
#[derive(Clone, Default)]
pub struct IgnoreRules {
    /// In order of increasing precedence.
    matchers: Vec<Arc<Gitignore>>,
    repository: Option<Arc<Repository>>,
    /// Set inside an ignored directory, which is traversed only for its tracked files.
    is_directory_ignored: bool,
}

impl IgnoreRules {
    /// Returns the rules in effect in `root`, a canonical path. Since the caller named `root` explicitly,
    /// rules that would ignore it, or everything in it, are dropped.
    pub fn for_root(root: &Path) -> Self {
        let is_work_tree = |path: &Path| REPOSITORY_MARKERS.iter().any(|name| path.join(name).exists());
        let mut ancestors: Vec<_> = root.ancestors().collect();
        if let Some(index) = ancestors.iter().position(|path| is_work_tree(path)) {
            ancestors.truncate(index + 1);
        }
        let mut rules = Self::default();
        for directory in ancestors.into_iter().rev() {
            if rules.matches_pattern(directory, true) {
                rules.matchers.clear();
            }
            rules = rules.enter_directory(directory, |name| directory.join(name).exists());
            rules.is_directory_ignored = false;
        }
        if !is_work_tree(root) && rules.matches_pattern(&root.join(PROBE_NAME), true) {
            rules.matchers.clear();
        }
        rules
    }

    /// Returns the rules for the child `directory`. `has_entry` tests whether it contains a name.
    pub fn enter_directory(&self, directory: &Path, has_entry: impl Fn(&str) -> bool) -> Self {
        let mut rules = match REPOSITORY_MARKERS.into_iter().any(&has_entry) {
            true => Self::for_work_tree(directory),
            false => Self { is_directory_ignored: self.matches_pattern(directory, true), ..self.clone() },
        };
        let names = if rules.repository.is_some() { REPOSITORY_IGNORE_FILES } else { RIPGREP_IGNORE_FILES };
        for name in names.iter().filter(|name| has_entry(name)) {
            rules.add_ignore_file(directory, &directory.join(name));
        }
        rules
    }

    /// Returns the rules at the top of a repository, which inherits none from the directories above it.
    fn for_work_tree(work_tree: &Path) -> Self {
        let dot_git = work_tree.join(".git");
        let git_directory = read_path_file(&dot_git, "gitdir:", work_tree).unwrap_or(dot_git);
        let common_directory = read_path_file(&git_directory.join("commondir"), "", &git_directory);
        let global_matcher = GitignoreBuilder::new(work_tree).build_global().0;
        let mut rules = Self { matchers: vec![global_matcher.into()], ..Self::default() };
        let exclude_file = common_directory.as_ref().unwrap_or(&git_directory).join("info/exclude");
        rules.add_ignore_file(work_tree, &exclude_file);
        let repository =
            Repository { work_tree: work_tree.into(), git_directory, tracked_paths: OnceLock::new() };
        Self { repository: Some(repository.into()), ..rules }
    }

    /// Adds the valid patterns in `file`, relative to `directory`.
    fn add_ignore_file(&mut self, directory: &Path, file: &Path) {
        let mut builder = GitignoreBuilder::new(directory);
        if file.is_file() {
            builder.add(file);
        }
        self.matchers.extend(builder.build().ok().filter(|matcher| !matcher.is_empty()).map(Arc::new));
    }

    /// Returns `true` if `path`, an entry of this directory, matches a pattern and has nothing tracked.
    pub fn is_ignored(&self, path: &Path, is_directory: bool) -> bool {
        let is_tracked = |repository: &Repository| {
            let tracked_paths =
                repository.tracked_paths.get_or_init(|| TrackedPaths::read(&repository.git_directory));
            path.strip_prefix(&repository.work_tree)
                .is_ok_and(|relative_path| tracked_paths.contains(relative_path))
        };
        self.matches_pattern(path, is_directory) && !self.repository.as_deref().is_some_and(is_tracked)
    }

    fn matches_pattern(&self, path: &Path, is_directory: bool) -> bool {
        let mut results = self.matchers.iter().rev().map(|matcher| matcher.matched(path, is_directory));
        self.is_directory_ignored
            || results.find(|result| !result.is_none()).is_some_and(|result| result.is_ignore())
    }
}

/// Returns the path that follows `prefix` in `file`, resolved against `base_directory`.
fn read_path_file(file: &Path, prefix: &str, base_directory: &Path) -> Option<PathBuf> {
    let text = String::from_utf8(read_regular_file(file)?).ok()?;
    Some(base_directory.join(text.strip_prefix(prefix)?.trim()))
}
