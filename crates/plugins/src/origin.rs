//! Where a file comes from: its scope, its format and its plugin.

use std::path::PathBuf;

use serde::Serialize;
use tenon_config::Template;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    User,
    Project,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
        }
    }
}

/// The format that a file was written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Tenon,
    /// Like `Tenon`, but a skill that violates the Agent Skills specification is skipped.
    Standard,
    Claude,
    /// Codex and Cursor plugins use Claude Code's layout, but its placeholders are not expanded in them.
    Codex,
    Cursor,
}

/// The context shared by all files of one settings directory or plugin.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub scope: Scope,
    pub format: Format,
    pub plugin: Option<String>,
    /// The plugin's canonical root directory. Symlinks must not point outside it.
    pub root: Option<PathBuf>,
    /// The names and values of directory variables, such as `PLUGIN_ROOT`.
    pub variables: Vec<(&'static str, String)>,
}

impl Origin {
    pub fn get_variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(candidate, _)| *candidate == name).map(|(_, value)| value.as_str())
    }

    /// Expands the directory variables in `text`, and leaves other variables unexpanded.
    pub fn expand_variables(&self, text: &str) -> String {
        Template::from(text).expand_partially(|name| self.get_variable(name).map(Into::into)).to_string()
    }
}
