//! The inputs of a permission check: the effect of a tool call and the context in which it is evaluated.

use std::path::PathBuf;

use tenon_protocol::Mode;

use crate::FileSystem;

/// The effect that a tool call would have if it ran.
#[derive(Debug, Clone)]
pub enum Effect {
    /// No effect of its own. Allowed in every mode, but deny and ask rules on the tool name still apply.
    None,
    /// Reads a file or searches a directory. The path is absolute, and symlinks are not yet resolved.
    Read(PathBuf),
    /// Modifies or creates a file. The path is absolute, and symlinks are not yet resolved.
    Edit(PathBuf),
    /// Runs a command line with bash in the working directory.
    Shell(String),
    Fetch(url::Url),
    Mcp(McpCall),
}

/// A call to a tool of an MCP server.
#[derive(Debug, Clone)]
pub struct McpCall {
    pub plugin: Option<String>,
    pub server: String,
    pub tool: String,
    /// Whether the server annotates the tool as read-only and that annotation is trusted.
    pub read_only: bool,
    pub arguments: serde_json::Value,
}

impl McpCall {
    /// Returns every `mcp__…__tool` name under which deny rules, ask rules and hooks match this tool.
    pub fn qualified_names(&self) -> Vec<String> {
        let tools = self.tool_names();
        let qualify = |namespace: String| tools.iter().map(move |tool| format!("mcp__{namespace}__{tool}"));
        self.get_namespaces(true).into_iter().flat_map(qualify).collect()
    }

    /// Returns the namespaces that may precede the tool name. Any plugin can name its server `github`, so
    /// the unqualified name of a plugin's server is included only if `is_restrictive` (deny and ask rules).
    pub(crate) fn get_namespaces(&self, is_restrictive: bool) -> Vec<String> {
        let server = &self.server;
        let Some(plugin) = &self.plugin else { return add_identifier_forms(vec![server.clone()]) };
        let mut namespaces =
            vec![plugin.clone(), format!("{plugin}__{server}"), format!("plugin_{plugin}_{server}")];
        if is_restrictive && server != plugin {
            namespaces.push(server.clone());
        }
        add_identifier_forms(namespaces)
    }

    pub(crate) fn tool_names(&self) -> Vec<String> {
        add_identifier_forms(vec![self.tool.clone()])
    }
}

/// Appends the identifier form of each name, as scripts use it: non-alphanumeric characters become `_`.
fn add_identifier_forms(mut names: Vec<String>) -> Vec<String> {
    for index in 0..names.len() {
        let identifier = names[index].replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !names.contains(&identifier) {
            names.push(identifier);
        }
    }
    names
}

/// Whether a command can run in the sandbox of mode `auto`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SandboxAvailability<'a> {
    Ready,
    /// Holds the reason why there is no sandbox. Mode `auto` then asks for approval as mode `edit` does.
    Unavailable(&'a str),
    /// The call requests to run outside the sandbox.
    Bypassed,
}

/// The inputs of a verdict other than the rules and the call.
#[derive(Clone, Copy)]
pub struct EvaluationContext<'a> {
    pub mode: Mode,
    pub sandbox: SandboxAvailability<'a>,
    pub file_system: &'a dyn FileSystem,
}
