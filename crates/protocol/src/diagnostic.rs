//! Configuration diagnostics and their source locations.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The origin of a setting: a file and line, or a command-line flag such as `--allow`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLocation {
    pub file: PathBuf,
    pub line: Option<usize>,
}

impl SourceLocation {
    pub fn from_file(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), line: None }
    }

    pub fn from_line(file: impl Into<PathBuf>, line: usize) -> Self {
        Self { file: file.into(), line: Some(line) }
    }

    pub fn to_diagnostic(&self, message: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        Diagnostic { source: self.clone(), message: message.into(), fix: fix.into() }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A configuration error and its suggested fix. Loaders return diagnostics along with the items that loaded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    #[serde(flatten)]
    pub source: SourceLocation,
    pub message: String,
    pub fix: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}\n  fix: {}", self.source, self.message, self.fix)
    }
}

impl std::error::Error for Diagnostic {}
