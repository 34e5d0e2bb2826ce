//! Skills, commands and subagents, each defined by one Markdown file.

use std::{path::Path, sync::Arc};

use tenon_config::Extensions;
use tenon_protocol::{Diagnostic, SourceLocation};
use tenon_tools::{SubagentAccess, find_tool};

use crate::{
    body::Body,
    origin::{Origin, Scope},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryKind {
    Skill,
    Command,
    Agent,
}

impl EntryKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Command => "command",
            Self::Agent => "subagent",
        }
    }
}

/// A skill, command or subagent.
#[derive(Debug, Clone)]
pub struct Entry {
    pub kind: EntryKind,
    /// The name, prefixed with `plugin:` if the entry belongs to a plugin.
    pub name: String,
    /// A single-line description.
    pub description: String,
    pub argument_hint: Option<String>,
    pub source: SourceLocation,
    /// Whether the entry is listed to the model, which may then load it.
    pub is_model_invocable: bool,
    /// Whether `/name` runs it.
    pub is_user_invocable: bool,
    /// The rules and hooks that apply while the entry is in use.
    pub extensions: Extensions,
    /// A subagent's allowed tools (`None` allows all) and denied tools. A name may end in the wildcard `*`.
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) denied_tools: Vec<String>,
    pub(crate) body: Body,
    pub(crate) argument_names: Vec<String>,
    pub(crate) origin: Arc<Origin>,
}

impl Entry {
    pub fn scope(&self) -> Scope {
        self.origin.scope
    }

    pub fn plugin(&self) -> Option<&str> {
        self.origin.plugin.as_deref()
    }

    /// Returns the name without the `plugin:` prefix.
    pub fn short_name(&self) -> &str {
        &self.name[self.plugin().map_or(0, |plugin| plugin.len() + 1)..]
    }

    pub fn directory(&self) -> &Path {
        self.source.file.parent().unwrap_or(&self.source.file)
    }

    /// Returns the text below the front matter, reading it from disk if necessary.
    pub fn load_body(&self) -> Result<String, Diagnostic> {
        self.body.load_text(&self.source.file)
    }

    /// Returns `true` if this subagent may use the tool whose name and aliases are `names`.
    pub fn can_use_tool(&self, names: &[String]) -> bool {
        let matches_tool = |tool: &String| {
            let server_prefix = tool.starts_with("mcp__").then(|| format!("{tool}__"));
            let prefix = tool.strip_suffix('*').or(server_prefix.as_deref());
            names.iter().any(|name| name == tool || prefix.is_some_and(|prefix| name.starts_with(prefix)))
        };
        let access = find_tool(&names[0]).map_or(SubagentAccess::IfListed, |tool| tool.subagent_access);
        let allows_tool = |listed_tool: &String| match access {
            SubagentAccess::IfListed | SubagentAccess::Never => matches_tool(listed_tool),
            SubagentAccess::WithTool(name) => matches_tool(listed_tool) || listed_tool == name,
            // Each nested call is checked separately under its own name.
            SubagentAccess::WithMcpTools => matches_tool(listed_tool) || listed_tool.starts_with("mcp__"),
        };
        self.allowed_tools.as_ref().is_none_or(|tools| tools.iter().any(allows_tool))
            && !self.denied_tools.iter().any(matches_tool)
    }
}
