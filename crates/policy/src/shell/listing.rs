//! Tracks file names that one command lists and another counts or searches, as in
//! `git ls-files | xargs wc -l`.

use std::path::{Path, PathBuf};

use super::{Arg, analyzer::Analyzer, get_system_program_name, list_contains, state::ShellState};
use crate::{
    file_system::{GENERATED_DIRECTORIES, MAX_VISITED_PATHS, walk_directory},
    git::Repository,
    lexical_path::is_within,
    wildcard::WILDCARD,
};

/// Programs that print only metadata of their file arguments, never the contents.
const METADATA_PROGRAMS: &str = "wc du ls stat file";

/// Returns `true` if the file name `name`, after word splitting and quote removal, yields an option such as
/// `--files0-from=…`.
pub fn could_parse_as_option(name: &str) -> bool {
    let mut words = name.split_whitespace().map(|word| word.trim_start_matches(['"', '\'', '\\']));
    words.any(|word| word.starts_with('-') && word != "-")
}

/// Returns `true` if the path component `name`, after word splitting and quote removal, could yield a path
/// that starts with `/` or `..`.
fn could_escape_project(name: &str) -> bool {
    name.ends_with(char::is_whitespace)
        || name.contains(['"', '\'', '\\'])
        || name.split_whitespace().any(|word| word == "..")
}

/// Returns `true` if `word` is a program that never prints the contents of its file arguments.
pub fn is_metadata_program(word: &str) -> bool {
    get_system_program_name(word).is_some_and(|name| list_contains(METADATA_PROGRAMS, name))
}

impl Analyzer<'_> {
    /// Records the command at `index` as a listing if it prints only project file names: either `lists_names`
    /// is `true`, or it passes through whole lines from a `pipe_source` that is a listing.
    pub fn record_listing(&mut self, index: usize, lists_names: bool, pipe_source: Option<usize>) {
        let command = &self.analysis.commands[index];
        let may_alter_lines = |arg: &Arg| {
            arg.as_literal().is_none()
                || (arg.text.starts_with('-') && arg.text.contains(['o', 'c', 'b', 'l']))
        };
        let file_accesses = self
            .analysis
            .file_accesses
            .iter()
            .rev()
            .take_while(|file_access| file_access.command == Some(index));
        let in_project =
            |path: &PathBuf| is_within(&self.file_system.real_path(path), &self.policy_paths.project);
        let passes_through = || {
            pipe_source.is_some_and(|pipe_source| self.traversal.listings.contains_key(&pipe_source))
                && list_contains("grep egrep head tail sort", command.program())
                && !command.words[1..].iter().any(may_alter_lines)
                && file_accesses.clone().next().is_none()
        };
        let lists_project_files = lists_names
            && file_accesses.clone().all(|file_access| file_access.path.as_ref().is_some_and(in_project));
        if command.risk.is_none() && (lists_project_files || passes_through()) {
            let origin = pipe_source
                .filter(|_| !lists_project_files)
                .map_or(index, |pipe_source| self.traversal.listings[&pipe_source]);
            self.traversal.listings.insert(index, origin);
        }
    }

    /// Returns a placeholder for the output of the command at `index`, if it is a listing and no file name in
    /// the project could be parsed as an option.
    pub fn get_listing_placeholder(&self, index: usize) -> Option<Arg> {
        if !self.traversal.listings.contains_key(&index) || self.traversal.files_may_have_changed {
            return None;
        }
        let scan = (self.scan_project)();
        let mut names = scan.paths.iter().filter_map(|path| path.file_name());
        (scan.is_complete && !names.any(|name| could_parse_as_option(&name.to_string_lossy())))
            .then(|| Arg::new(format!("./{WILDCARD}")))
    }

    /// Returns `grep` arguments that search the whole project, a superset of the files that the command at
    /// `index` lists. Returns `None` if a symlink or an unusual file name could refer to a path outside it.
    pub fn build_project_search_args(&mut self, index: usize, state: &ShellState) -> Option<Vec<Arg>> {
        self.get_listing_placeholder(index)?;
        let (project, file_system) = (&self.policy_paths.project, self.file_system);
        let listing_command = &self.analysis.commands[self.traversal.listings[&index]];
        let has_word = |list| listing_command.words.iter().any(|word| list_contains(list, &word.text));
        let is_git = listing_command.program() == "git";
        let starts_inside = state
            .working_directories
            .iter()
            .all(|directory| is_within(&file_system.real_path(directory), project));
        // A diff can list deleted files, whose names cannot be checked.
        if state.working_directories.is_empty() || !starts_inside || (is_git && has_word("diff")) {
            return None;
        }
        // Large directories are skipped if the command cannot list any file in them.
        let is_tracked_only = is_git
            && !listing_command
                .words
                .iter()
                .any(|word| word.text.starts_with('-') && word.text.contains('o'));
        let repository = Repository::from_work_tree(project, file_system);
        let is_skipped = |path: &Path| {
            path.ends_with(".git")
                || (is_tracked_only
                    && GENERATED_DIRECTORIES.iter().any(|name| path.ends_with(name))
                    && !repository.may_track_under(path, project, file_system))
        };
        let paths = walk_directory(file_system, project, |path| !is_skipped(path));
        let is_covered = |path: &PathBuf| {
            let real_path = file_system.real_path(path);
            let is_safe_symlink =
                || is_within(&real_path, project) && !self.policy_paths.is_likely_secret(&real_path);
            path.file_name().and_then(|name| name.to_str()).is_some_and(|name| !could_escape_project(name))
                && (real_path == *path || is_safe_symlink())
        };
        let all_covered = paths.as_ref().is_some_and(|paths| paths.iter().all(is_covered));
        let search_args = vec![Arg::new(project.to_str()?), Arg::new("-r")];
        (self.consume_budget(paths.map_or(MAX_VISITED_PATHS, |paths| paths.len())) && all_covered)
            .then_some(search_args)
    }
}
