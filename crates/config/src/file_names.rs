//! Detects near misses: directory entries that Tenon does not read, but whose names resemble one that it does.

use std::path::Path;

use tenon_protocol::{Diagnostic, SourceLocation};

use crate::files::real_path;

/// For each extension that Tenon reads, the extensions that users write instead.
const SIMILAR_EXTENSIONS: [(&str, &[&str]); 2] = [
    ("json", &["json", "jsonc", "json5", "jsn", "yaml", "yml", "toml", "txt"]),
    ("md", &["md", "markdown", "mdown", "mkd", "mdx", "mdc", "txt"]),
];
/// A shorter stem is one edit away from too many unrelated words.
const MIN_STEM_BYTES_FOR_TYPOS: usize = 7;

/// The name of a file or directory that users may create.
#[derive(Debug, Clone, Copy)]
pub struct KnownName<'a> {
    name: &'a str,
    is_guard: bool,
    /// Where the contents belong, if Tenon does not read `name` in this directory.
    destination: Option<&'a str>,
}

impl<'a> KnownName<'a> {
    pub const fn new(name: &'a str) -> Self {
        Self { name, is_guard: false, destination: None }
    }

    /// Marks the name as one whose contents may include a deny rule, an ask rule or a `beforeTool` hook.
    pub const fn with_guards(self) -> Self {
        Self { is_guard: true, ..self }
    }

    /// Marks the name as not read in this directory. `destination` describes where its contents belong.
    pub const fn with_destination(self, destination: &'a str) -> Self {
        Self { destination: Some(destination), ..self }
    }
}

/// A directory entry that is not read, although its author probably expects it to be.
#[derive(Debug)]
pub struct NearMiss {
    pub diagnostic: Diagnostic,
    pub is_guard: bool,
    /// Whether the directory also has an entry with the correct name.
    pub has_correct_sibling: bool,
}

/// Returns the near misses among `entry_names`, which are entries of `directory`. Accesses the file system
/// only for a name that resembles one of `known_names`.
pub fn find_near_misses<'a>(
    directory: &Path,
    entry_names: impl IntoIterator<Item = &'a str>,
    known_names: &[KnownName],
) -> Vec<NearMiss> {
    let check_entry = |name: &str| {
        if known_names.iter().any(|known| known.name == name && known.destination.is_none()) {
            return None;
        }
        let known = known_names.iter().find(|known| is_similar_name(name, known.name))?;
        let (path, expected_path) = (directory.join(name), directory.join(known.name));
        let has_correct_sibling = known.destination.is_none() && expected_path.exists();
        let fix = match known.destination {
            Some(destination) => format!("move its contents to {destination}"),
            None if !has_correct_sibling => format!("name it {}{}", known.name, get_format_hint(name)),
            // The entry is read after all: through a symlink, or on a case-insensitive file system.
            None if is_same_file(&path, &expected_path) => return None,
            None => format!("merge it into {}, and delete it", known.name),
        };
        let message = format!("this {} is not read", if path.is_dir() { "directory" } else { "file" });
        let diagnostic = SourceLocation::from_file(path).to_diagnostic(message, fix);
        Some(NearMiss { diagnostic, is_guard: known.is_guard, has_correct_sibling })
    };
    entry_names.into_iter().filter_map(check_entry).collect()
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    // Unlike `real_path`, `canonicalize` returns the stored letter case.
    let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| real_path(path));
    resolve(first) == resolve(second)
}

fn get_format_hint(name: &str) -> &'static str {
    let is_other_format = [".yaml", ".yml", ".toml"].iter().any(|extension| name.ends_with(extension));
    if is_other_format { ", and convert it to JSON" } else { "" }
}

/// Returns `true` if `name` differs from `expected` at most in letter case, punctuation, a leading dot, a
/// plural, one typo, or its choice among similar or repeated extensions.
fn is_similar_name(name: &str, expected: &str) -> bool {
    // This rejects most entries of a large directory without allocating.
    let get_initial =
        |name: &str| name.bytes().find(u8::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase());
    if get_initial(name) != get_initial(expected) {
        return false;
    }
    let (name, expected) = (name.trim().to_lowercase(), expected.to_lowercase());
    let (mut stem, mut expected_stem) = (name.as_str(), expected.as_str());
    if let Some((prefix, extension)) = expected.rsplit_once('.')
        && let Some((_, similar)) = SIMILAR_EXTENSIONS.iter().find(|(known, _)| *known == extension)
    {
        while let Some((rest, _)) = stem.rsplit_once('.').filter(|(_, extension)| similar.contains(extension))
        {
            stem = rest;
        }
        if stem == name {
            return false;
        }
        expected_stem = prefix;
    }
    let [stem, expected_stem] = [stem, expected_stem].map(|stem| stem.replace(['.', '-', '_', ' '], ""));
    stem.trim_end_matches('s') == expected_stem.trim_end_matches('s')
        || (expected_stem.len() >= MIN_STEM_BYTES_FOR_TYPOS
            && strsim::osa_distance(&stem, &expected_stem) == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_names_are_distinguished_from_unrelated_ones() {
        let cases: [(&str, &[&str], &[&str]); 3] = [
            (
                "settings.json",
                &[
                    "Settings.JSON",
                    "settings.jsonc",
                    "settings.json.txt",
                    "setings.json",
                    ".settings.json ",
                    "setting.yml",
                ],
                &[
                    "settings.schema.json",
                    "settings.json.bak",
                    "settings.json~",
                    ".settings.json.swp",
                    "settings",
                ],
            ),
            ("AGENTS.md", &["agents.md", "AGENT.md", "AGENTS.md.md"], &["agents", "agents.py", "agenda.md"]),
            ("commands", &["Commands", "command", "comands"], &["commands.md", "commons", "commands.old"]),
        ];
        for (expected, similar, unrelated) in cases {
            for name in similar.iter().chain(unrelated) {
                assert_eq!(is_similar_name(name, expected), similar.contains(name), "{name}");
            }
        }
    }
}
