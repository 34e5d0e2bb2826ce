//! Permission modes.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The permission mode, which determines the tool calls that run without approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Allows reads inside the project, read-only commands and read-only MCP tools.
    #[default]
    Ask,
    /// Also allows edits inside the project.
    Edit,
    /// Also allows any command, inside the OS sandbox.
    Auto,
    /// Like `Ask`, but denies every call with side effects.
    Plan,
    /// Allows every call that no rule or hook blocks.
    Full,
}

impl Mode {
    pub const ALL: [Mode; 5] = [Mode::Ask, Mode::Edit, Mode::Auto, Mode::Plan, Mode::Full];

    pub fn name(self) -> &'static str {
        match self {
            Mode::Ask => "ask",
            Mode::Edit => "edit",
            Mode::Auto => "auto",
            Mode::Plan => "plan",
            Mode::Full => "full",
        }
    }

    /// Returns a description that is shown to both the user and the model.
    pub fn description(self) -> &'static str {
        match self {
            Mode::Ask => "Changes need approval.",
            Mode::Edit => "Edits in the project need no approval; most commands do.",
            Mode::Auto => {
                "Edits in the project need no approval. Commands run in a sandbox, without network."
            }
            Mode::Plan => "Nothing may be changed: investigate, then propose a plan.",
            Mode::Full => "Nothing needs approval, so take care.",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The error of parsing a name that no [`Mode`] has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnknownModeError;

impl fmt::Display for UnknownModeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "valid modes are {}", Mode::ALL.map(Mode::name).join(", "))
    }
}

impl std::error::Error for UnknownModeError {}

impl FromStr for Mode {
    type Err = UnknownModeError;

    fn from_str(name: &str) -> Result<Self, UnknownModeError> {
        Mode::ALL.into_iter().find(|mode| mode.name() == name).ok_or(UnknownModeError)
    }
}
