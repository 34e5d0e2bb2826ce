//! Models the files that a recursive command excludes. When uncertain, a file is treated as included.

use std::path::Path;

use glob::Pattern;

use super::{Arg, name_glob::compile_name_glob};

/// The file name and content filters of a command that traverses a directory.
#[derive(Debug, Default)]
pub struct SearchFilter {
    /// Whether the command reads only files that git tracks.
    pub tracked_only: bool,
    /// Whether the command prints only file names and counts, and no matching lines.
    pub names_only: bool,
    /// Whether the command skips the directories that `.gitignore` names.
    pub honors_gitignore: bool,
    /// A file name must match one of these globs. If empty, every name matches.
    included: Vec<Pattern>,
    excluded_files: Vec<Pattern>,
    excluded_directories: Vec<Pattern>,
    /// Every match contains one of these strings. If empty, any text may match.
    required_literals: Vec<String>,
    ignores_case: bool,
}

impl SearchFilter {
    /// Restricts the filter to files whose names match one of `globs`.
    pub fn include_files<'a>(&mut self, globs: impl IntoIterator<Item = &'a Arg>) {
        let compile =
            |glob: &Arg| compile_portable_glob(&super::base_name(glob.as_literal()?).to_lowercase());
        let compile_nonempty = |glob: &Arg| compile(glob).filter(|pattern| !pattern.as_str().is_empty());
        self.included = globs.into_iter().map(compile_nonempty).collect::<Option<_>>().unwrap_or_default();
    }

    pub fn exclude_files(&mut self, glob: &str) {
        self.excluded_files.extend(compile_portable_glob(glob));
    }

    pub fn exclude_directories(&mut self, glob: &str) {
        self.excluded_directories.extend(compile_portable_glob(glob.trim_end_matches('/')));
    }

    /// Restricts the filter to lines that match one of `patterns`, in any regular expression dialect.
    pub fn set_patterns<'a>(&mut self, patterns: impl IntoIterator<Item = &'a Arg>, ignores_case: bool) {
        let extract_literals = |pattern: &Arg| extract_literal_prefixes(pattern.as_literal()?);
        let literals: Option<Vec<_>> = patterns.into_iter().map(extract_literals).collect();
        (self.required_literals, self.ignores_case) = (literals.unwrap_or_default().concat(), ignores_case);
    }

    /// Returns `true` if the command opens the file at `path`, which is relative to the search root.
    pub fn includes_path(&self, path: &Path) -> bool {
        let mut names = path.iter().map(|name| name.to_string_lossy());
        let Some(file) = names.next_back() else { return true };
        let matches_any = |globs: &[Pattern], name: &str| globs.iter().any(|glob| glob.matches(name));
        (self.included.is_empty() || matches_any(&self.included, &file.to_lowercase()))
            && !matches_any(&self.excluded_files, &file)
            && !names.any(|directory| matches_any(&self.excluded_directories, &directory))
    }

    /// Returns `true` if the search may match in a file. `read_contents` is called only if it is needed.
    pub fn may_match_contents(&self, read_contents: impl FnOnce() -> Option<Vec<u8>>) -> bool {
        let Some(bytes) = (!self.required_literals.is_empty()).then(read_contents).flatten() else {
            return true;
        };
        let fold_case = |text: &str| if self.ignores_case { text.to_lowercase() } else { text.into() };
        // NUL bytes are removed because some search tools also decode UTF-16.
        let text = fold_case(&String::from_utf8_lossy(&bytes).replace('\0', ""));
        self.required_literals.iter().any(|literal| text.contains(&fold_case(literal)))
    }
}

/// Compiles `glob` if it uses only syntax that all search tools interpret identically.
fn compile_portable_glob(glob: &str) -> Option<Pattern> {
    compile_name_glob(glob).filter(|_| !glob.contains(['{', '[', '/', ':', crate::wildcard::WILDCARD]))
}

/// Returns the literal prefix of each alternative in `pattern`, or `None` if an alternative has none.
fn extract_literal_prefixes(pattern: &str) -> Option<Vec<String>> {
    // Quantifiers can be stacked: some dialects read `a+?` as `a*`.
    let is_optional = |suffix: &str| suffix.trim_start_matches(['\\', '+']).starts_with(['*', '?', '{']);
    // In `(a|b)?c` neither alternative is required, and `(?i)` changes the meaning of all alternatives.
    if pattern.contains("(?") || pattern.split(')').skip(1).any(is_optional) {
        return None;
    }
    let extract_prefix = |alternative: &str| {
        let mut rest = alternative;
        let skipped_prefixes = ["^", "(", "\\(", "\\b", "\\<", "\\s*", "\\s+", "\\.", ".*", ".", " *"];
        while let Some(suffix) = skipped_prefixes.iter().find_map(|prefix| rest.strip_prefix(prefix)) {
            rest = suffix;
        }
        let is_literal = |c: char| c.is_alphanumeric() || " _-=:/@#<>,;'\"!&%~".contains(c);
        let (literal, suffix) = rest.split_at(rest.find(|c| !is_literal(c)).unwrap_or(rest.len()));
        let mut prefix = literal.to_owned();
        if is_optional(suffix) {
            prefix.pop();
        }
        (!prefix.is_empty()).then_some(prefix)
    };
    pattern.split(['|', '\n']).map(extract_prefix).collect()
}
