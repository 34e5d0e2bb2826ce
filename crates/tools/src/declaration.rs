//! The fields of a tool declaration.

use serde_json::Value;
use tenon_protocol::ToolSpec;

/// Identifies a built-in tool in `match` expressions. The runtime matches it exhaustively, so a tool without
/// an implementation does not compile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolId {
    Read,
    Write,
    Edit,
    Shell,
    Job,
    Grep,
    Glob,
    Fetch,
    Todos,
    Skill,
    Task,
    SearchTools,
    CallTool,
    RunScript,
}

/// Everything about a built-in tool except its behavior.
#[derive(Debug)]
pub struct ToolDeclaration {
    pub id: ToolId,
    pub name: &'static str,
    /// Sent with every model request, so keep it short.
    pub description: &'static str,
    /// Builds the JSON Schema of the tool's argument struct.
    pub build_schema: fn() -> Value,
    /// What the permission check evaluates. If `None`, only rules on the tool's name apply.
    pub effect: Option<DeclaredEffect>,
    /// Whether a call only retrieves information.
    pub is_read_only: bool,
    /// Whether every call can run concurrently with other calls.
    pub is_parallel_safe: bool,
    pub subagent_access: SubagentAccess,
    pub external_access: ExternalAccess,
    pub claude: ClaudeAliases,
    pub display: CallDisplay,
}

impl ToolDeclaration {
    /// Builds the spec that is sent to Tenon's own model.
    pub fn build_spec(&self) -> ToolSpec {
        self.build_spec_with(self.description)
    }

    /// Builds the spec that `tenon serve` sends to an external agent, or returns `None` if it does not serve
    /// this tool.
    pub fn build_external_spec(&self) -> Option<ToolSpec> {
        match self.external_access {
            ExternalAccess::Never => None,
            ExternalAccess::Served => Some(self.build_spec()),
            ExternalAccess::ServedAs { description } => Some(self.build_spec_with(description)),
        }
    }

    fn build_spec_with(&self, description: &str) -> ToolSpec {
        ToolSpec {
            name: self.name.into(),
            description: description.into(),
            parameters: (self.build_schema)(),
        }
    }
}

/// The kind of a tool's effect, and the string argument that holds its path, command or URL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DeclaredEffect {
    pub kind: EffectKind,
    pub argument: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EffectKind {
    /// Reads a file or searches a directory.
    Read,
    /// Modifies or creates a file.
    Edit,
    /// Runs a command line.
    Shell,
    /// Requests a URL.
    Fetch,
}

/// When a subagent gets a tool. A subagent without a tool list gets every tool except those marked `Never`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubagentAccess {
    Never,
    /// If its tool list names this tool.
    IfListed,
    /// If its tool list names this tool or the given one.
    WithTool(&'static str),
    /// If its tool list names this tool or any MCP tool.
    WithMcpTools,
}

/// Whether `tenon serve` offers a tool to external agents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExternalAccess {
    Never,
    Served,
    /// Served with a description that replaces the tool's own.
    ServedAs {
        description: &'static str,
    },
}

/// The names that Claude Code's hooks, rules and agent files use for a tool.
#[derive(Debug)]
pub struct ClaudeAliases {
    /// The tool names, primary name first. Empty if Claude Code has no equivalent tool.
    pub names: &'static [&'static str],
    /// Pairs of (Tenon name, Claude Code name) for the arguments whose names differ.
    pub arguments: &'static [(&'static str, &'static str)],
}

/// How front ends present a tool's calls.
#[derive(Debug)]
pub struct CallDisplay {
    /// The tool's name in a heading.
    pub label: &'static str,
    pub category: ToolCategory,
    /// The string argument that identifies a call in a one-line summary.
    pub main_argument: Option<&'static str>,
    /// The language for syntax highlighting, if `main_argument` is code.
    pub code_language: Option<&'static str>,
}

/// The category from which an editor chooses a call's icon.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolCategory {
    Read,
    Edit,
    Execute,
    Search,
    Fetch,
    Think,
    Other,
}
