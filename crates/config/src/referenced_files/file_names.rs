//! Classifies and joins paths without accessing the file system.

use std::path::{Path, PathBuf};

#[rustfmt::skip]
const DATA_EXTENSIONS: &[&str] = &["log", "jsonl", "pid", "db", "sqlite", "sqlite3", "md", "txt", "csv", "rst"];
const SCRIPT_EXTENSIONS: &[&str] =
    &["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "awk", "jar"];

pub fn has_data_extension(path: impl AsRef<Path>) -> bool {
    has_extension(path.as_ref(), DATA_EXTENSIONS)
}

pub fn has_script_extension(path: impl AsRef<Path>) -> bool {
    has_extension(path.as_ref(), SCRIPT_EXTENSIONS)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|candidate| extension == *candidate))
}

/// Joins `word` to `directory`, and removes `.` components and repeated separators.
pub fn join_normalized(directory: &Path, word: &str) -> PathBuf {
    directory.join(word).components().collect()
}
