//! Resolves command arguments to file paths: relative paths, globs and `find` results.

use std::path::{Path, PathBuf};

use glob::MatchOptions;

use super::{
    Arg, FileAccess, FileUsage, analyzer::Analyzer, arg::PROCESS_SUBSTITUTION_PATH,
    name_glob::compile_name_glob, programs::FindCommand, state::ShellState,
};
use crate::{
    file_system::{MAX_VISITED_PATHS, walk_directory},
    lexical_path::normalize_path,
    wildcard::WILDCARD,
};

const HARMLESS_DEVICES: [&str; 5] =
    [PROCESS_SUBSTITUTION_PATH, "/dev/null", "/dev/zero", "/dev/stdout", "/dev/stderr"];
const HARMLESS_INPUTS: [&str; 4] = ["-", "/dev/stdin", "/dev/random", "/dev/urandom"];

/// A glob or `find` with more matches than this is treated as unknown.
const MAX_MATCHES: usize = 5_000;

impl Analyzer<'_> {
    /// Records `arg` as a file access, once for each possible working directory.
    pub fn record_file_access(
        &mut self,
        usage: FileUsage,
        arg: &Arg,
        command: Option<usize>,
        state: &ShellState,
    ) {
        let word = arg.text.as_str();
        if self.traversal.is_speculative
            || HARMLESS_DEVICES.contains(&word)
            || (!usage.is_write() && HARMLESS_INPUTS.contains(&word))
            || !self.consume_budget(1)
        {
            return;
        }
        self.traversal.files_may_have_changed |= usage == FileUsage::Replace;
        if usage.is_write() && super::base_name(word).starts_with('-') {
            self.record_pseudo_command(
                vec![Arg::new(">"), arg.clone()],
                "creates a file that `*` would expand to an option",
            );
        }
        let paths = self.resolve_paths(arg, state);
        let unknown = paths.is_empty().then_some(None);
        let create_access =
            |path| FileAccess { usage, path, word: word.replace(WILDCARD, "…"), command, filter: None };
        self.analysis.file_accesses.extend(paths.into_iter().map(Some).chain(unknown).map(create_access));
    }

    /// Returns every absolute path that `arg` may refer to, or an empty vector if that is unknown.
    pub fn resolve_paths(&self, arg: &Arg, state: &ShellState) -> Vec<PathBuf> {
        match arg.as_literal().map(Path::new) {
            Some(path) if path.is_absolute() => vec![path.into()],
            Some(path) => state
                .working_directories
                .iter()
                .map(|directory| self.file_system.real_path(directory).join(path))
                .collect(),
            None => Vec::new(),
        }
    }

    /// Returns the symlinks under `root`, for a search that follows symlinks.
    pub fn find_symlinks(&mut self, root: &Arg, state: &ShellState) -> Vec<Arg> {
        let mut links = Vec::new();
        for root in self.resolve_paths(root, state) {
            let Some(paths) = self.walk_to_depth(&root, usize::MAX) else { return vec![Arg::new_unknown()] };
            for path in paths.into_iter().filter(|path| self.file_system.real_path(path) != *path) {
                // A symlinked directory may contain further symlinks.
                links.extend(self.file_system.list_directory(&path).map(|_| Arg::new_unknown()));
                links.push(Arg::new(path.to_string_lossy()));
            }
        }
        links
    }

    /// Returns a superset of the paths that `find` would print, or `None` if they cannot be determined.
    pub fn predict_find_results(&mut self, find: &FindCommand, state: &ShellState) -> Option<Vec<Arg>> {
        let mut results = Vec::new();
        for root in &find.roots {
            let [start] = self.resolve_paths(root, state).try_into().ok()?;
            let real_path = self.file_system.real_path(&start);
            // The `./` prefix prevents a path from being treated as a known program or an option.
            let needs_dot_prefix = !root.text.starts_with(['.', '/']);
            let root = &if needs_dot_prefix { Arg::new(format!("./{}", root.text)) } else { root.clone() };
            results.extend(
                find.may_select(super::base_name(root.text.trim_end_matches('/'))).then(|| root.clone()),
            );
            for path in self.walk_to_depth(&real_path, find.max_depth)? {
                if find.may_select(path.file_name()?.to_str()?) {
                    results.push(Arg::new(
                        Path::new(&root.text).join(path.strip_prefix(&real_path).ok()?).to_str()?,
                    ));
                }
            }
        }
        (results.len() <= MAX_MATCHES && !self.traversal.files_may_have_changed).then_some(results)
    }

    fn walk_to_depth(&mut self, root: &Path, depth: usize) -> Option<Vec<PathBuf>> {
        if !self.consume_budget(1) {
            return None;
        }
        let root = self.file_system.real_path(root);
        let limit = root.components().count().saturating_add(depth);
        let paths = walk_directory(self.file_system, &root, |path| path.components().count() <= limit);
        self.consume_budget(paths.as_ref().map_or(MAX_VISITED_PATHS, Vec::len));
        paths
    }

    /// Returns the paths that `pattern` matches from `directory`, formatted as bash would expand them.
    pub fn expand_glob(&mut self, directory: &Path, pattern: &str) -> Option<Vec<String>> {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let mut paths = vec![String::new()];
        let mut has_seen_glob = false;
        for (index, segment) in pattern.split('/').enumerate() {
            let slash = if index == 0 { "" } else { "/" };
            let is_glob = segment.contains(['*', '?', '[']);
            has_seen_glob |= is_glob;
            if !has_seen_glob {
                paths[0].extend([slash, segment]);
                continue;
            }
            let matcher = compile_name_glob(segment)?;
            let mut next = Vec::new();
            for prefix in paths {
                let prefix = prefix + slash;
                let Some(names) = self.file_system.list_directory(&directory.join(&prefix)) else { continue };
                if !self.consume_budget(1 + names.len() / 8) || next.len() > MAX_MATCHES {
                    return None;
                }
                let names: Option<Vec<_>> = names.iter().map(|name| name.to_str()).collect();
                // Only bash before 5.2 matches `..` with `.*`. Including it is the conservative choice.
                let implicit_names = if is_glob { &[".."][..] } else { &["", ".", ".."] };
                let matching = names?.into_iter().chain(implicit_names.iter().copied());
                next.extend(
                    matching
                        .filter(|name| matcher.matches_with(name, options))
                        .map(|name| prefix.clone() + name),
                );
            }
            paths = next;
        }
        paths.sort();
        (paths.len() <= MAX_MATCHES).then_some(paths)
    }

    /// Returns the possible working directories after `cd target`. Bash resolves `..` lexically if the result
    /// exists, and otherwise through the file system.
    pub fn resolve_cd_target(&self, target: &Arg, state: &ShellState) -> Vec<PathBuf> {
        let mut directories: Vec<_> =
            self.resolve_paths(target, state).iter().map(|path| self.file_system.real_path(path)).collect();
        let logical = state.working_directories.iter().filter(|_| target.as_literal().is_some());
        for directory in logical.map(|directory| normalize_path(&directory.join(&target.text)).into_owned()) {
            let real_path = self.file_system.real_path(&directory);
            directories.retain(|other| *other != real_path);
            directories.push(directory);
        }
        directories
    }
}
