//! The two kinds of file access that rules distinguish.

use tenon_tools::{EDIT, READ};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Edit,
}

impl Access {
    /// Returns the name of the tool whose rules cover this access.
    pub fn tool_name(self) -> &'static str {
        match self {
            Access::Read => READ.name,
            Access::Edit => EDIT.name,
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Access::Read => "reading",
            Access::Edit => "changing",
        }
    }
}
