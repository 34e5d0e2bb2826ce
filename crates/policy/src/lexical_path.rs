//! Lexical operations on paths. None of them accesses the file system.

use std::{
    borrow::Cow,
    path::{Component, Path, PathBuf},
};

/// Removes `.`, `..` and redundant slashes from `path` lexically, without accessing the file system.
pub fn normalize_path(path: &Path) -> Cow<'_, Path> {
    if !path_bytes(path).split(is_separator).skip(1).any(|component| matches!(component, b"" | b"." | b".."))
    {
        return Cow::Borrowed(path);
    }
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            other => normalized.push(other),
        }
    }
    Cow::Owned(normalized)
}

/// Returns the normalized `path` relative to `directory`, or `None` if it is outside `directory`. Much faster
/// than [`Path::strip_prefix`], which matters when a search evaluates every file against every rule.
pub fn get_relative_bytes<'a>(path: &'a Path, directory: &Path) -> Option<&'a [u8]> {
    strip_directory_prefix(path_bytes(path), path_bytes(directory))
}

/// Returns `true` if the normalized `path` is `directory` or is inside it.
pub fn is_within(path: &Path, directory: impl AsRef<Path>) -> bool {
    get_relative_bytes(path, directory.as_ref()).is_some()
}

pub fn strip_directory_prefix<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(directory)? {
        [first, rest @ ..] if is_separator(first) => Some(rest),
        rest => (rest.is_empty() || directory.last().is_some_and(is_separator)).then_some(rest),
    }
}

pub fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

pub fn is_separator(byte: &u8) -> bool {
    std::path::is_separator(char::from(*byte))
}
