//! Parses and matches `read(GLOB)` and `edit(GLOB)` rules.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use glob::{MatchOptions, Pattern};

use super::RuleError;
use crate::{FileSystem, PolicyPaths, lexical_path};

const MATCH_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: !cfg!(any(target_os = "macos", windows)),
    require_literal_separator: true,
    require_literal_leading_dot: false,
};
const MAX_ALTERNATIVES: usize = 64;

/// A glob, split into a base directory and a relative pattern. A pattern that matches a directory also
/// matches everything under it.
#[derive(Debug, Clone)]
pub struct PathPattern {
    /// The base as written in the rule, until [`Self::resolve_base`] makes it absolute.
    base: PathBuf,
    /// Alternative patterns for the path relative to `base`. If empty, the pattern matches `base` itself.
    globs: Vec<Pattern>,
    /// Whether the pattern matches at any depth: it contains no `/`, or starts with `**/`.
    is_unanchored: bool,
    /// The canonical form of `base`, if `base` contains a symlink. Cached, so that the file system accesses
    /// per verdict do not grow with the number of rules.
    resolved_base: OnceLock<Option<PathBuf>>,
}

impl PathPattern {
    pub(super) fn parse(text: &str) -> Result<Self, RuleError> {
        if text.starts_with(['!', '$']) || (text.starts_with('~') && text != "~" && !text.starts_with("~/")) {
            let fix = "start it with /, with ~/ or with a name in the project";
            return Err(RuleError::new("a path pattern has no negation, variables or ~user", fix));
        }
        let text = if text.len() > 1 { text.strip_suffix('/').unwrap_or(text) } else { text };
        let text = text.strip_suffix("/**").map_or(text.into(), |directory| format!("{directory}/"));
        let is_unanchored =
            text.starts_with("**/") || !(text.contains('/') || matches!(&*text, "~" | "." | ".."));
        let (base, relative_glob) = match text.find(['*', '?', '[', '{']) {
            _ if is_unanchored => ("", &*text),
            Some(metacharacter_offset) => {
                text.split_at(text[..metacharacter_offset].rfind('/').map_or(0, |slash| slash + 1))
            }
            None => (&*text, ""),
        };
        let compile = |glob: &String| {
            let glob = glob.trim_end_matches('/');
            let glob = if is_unanchored { glob.trim_start_matches("**/") } else { glob };
            Pattern::new(&if is_unanchored && glob.contains('/') {
                format!("**/{glob}")
            } else {
                glob.into()
            })
            .map_err(|error| RuleError::new(error.msg, "use *, ?, [abc], {a,b}, and ** between slashes"))
        };
        let globs = if relative_glob.is_empty() { Vec::new() } else { expand_braces(relative_glob)? };
        Ok(Self {
            base: base.into(),
            globs: globs.iter().map(compile).collect::<Result<_, _>>()?,
            is_unanchored,
            resolved_base: OnceLock::new(),
        })
    }

    pub(super) fn resolve_base(&mut self, policy_paths: &PolicyPaths) {
        let from_home =
            self.base.strip_prefix("~").map(|relative_path| policy_paths.home.join(relative_path));
        self.base = lexical_path::normalize_path(
            &from_home.unwrap_or_else(|_| policy_paths.project.join(&self.base)),
        )
        .into();
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    /// Returns `true` if the pattern has no glob, so that it names only [`Self::base`].
    pub fn is_literal(&self) -> bool {
        self.globs.is_empty()
    }

    /// Returns `true` if the pattern matches the normalized `path`. If `is_restrictive` (deny and ask rules),
    /// unanchored patterns also match outside the project, and symlinks in the project are resolved.
    pub fn matches(
        &self,
        path: &Path,
        is_restrictive: bool,
        policy_paths: &PolicyPaths,
        file_system: &dyn FileSystem,
    ) -> bool {
        if self.is_unanchored {
            let is_under_base = lexical_path::is_within(path, &self.base);
            return (is_under_base || is_restrictive)
                && self.matches_from(if is_under_base { &self.base } else { Path::new("/") }, path);
        }
        let resolve_symlinks = || {
            self.resolved_base.get_or_init(|| {
                Some(file_system.real_path(&self.base)).filter(|real_path| *real_path != self.base)
            })
        };
        // A symlink in the project does not broaden an allow rule, because any committer can add one.
        let follows_symlinks = is_restrictive || !lexical_path::is_within(&self.base, &policy_paths.project);
        self.matches_from(&self.base, path)
            || (follows_symlinks
                && resolve_symlinks().as_ref().is_some_and(|real_path| self.matches_from(real_path, path)))
    }

    /// Returns `true` if the globs match `path` relative to `base`.
    fn matches_from(&self, base: &Path, path: &Path) -> bool {
        let Some(relative_bytes) = lexical_path::get_relative_bytes(path, base) else { return false };
        let relative_path = String::from_utf8_lossy(relative_bytes);
        let matches = |glob: &Pattern| {
            if self.is_unanchored && !glob.as_str().contains('/') {
                return relative_path.split('/').any(|name| glob.matches_with(name, MATCH_OPTIONS));
            }
            let mut ends =
                relative_path.match_indices('/').map(|(offset, _)| offset).chain([relative_path.len()]);
            !relative_path.is_empty()
                && ends.any(|end| glob.matches_with(&relative_path[..end], MATCH_OPTIONS))
        };
        self.globs.is_empty() || self.globs.iter().any(matches)
    }

    /// Returns the text of a pattern that matches `path`, with glob metacharacters escaped.
    pub fn format_literal(path: &Path, policy_paths: &PolicyPaths) -> String {
        let (prefix, relative_path) =
            match (path.strip_prefix(&policy_paths.project), path.strip_prefix(&policy_paths.home)) {
                (Ok(relative_path), _) => ("./", relative_path),
                (_, Ok(relative_path)) => ("~/", relative_path),
                _ => ("", path),
            };
        format!("{prefix}{}", Pattern::escape(&relative_path.to_string_lossy()).replace(['{', '}'], "?"))
    }
}

/// Expands the `{a,b}` groups in `glob` into one glob per combination.
fn expand_braces(glob: &str) -> Result<Vec<String>, RuleError> {
    let invalid_braces_error = || {
        let fix = format!("close each {{a,b}}, nest none, and stay within {MAX_ALTERNATIVES} alternatives");
        RuleError::new("its braces cannot be expanded", fix)
    };
    let mut segments = glob.split('{');
    let mut globs = vec![segments.next().unwrap_or_default().to_owned()];
    for segment in segments {
        let (choices, suffix) = segment.split_once('}').ok_or_else(invalid_braces_error)?;
        let extend =
            |prefix: String| choices.split(',').map(move |choice| format!("{prefix}{choice}{suffix}"));
        globs = globs.into_iter().flat_map(extend).collect();
        if globs.len() > MAX_ALTERNATIVES {
            return Err(invalid_braces_error());
        }
    }
    Ok(globs)
}
