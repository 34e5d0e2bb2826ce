//! The locations of other agents' user-level configuration.

use std::{env, path::PathBuf};

use tenon_config::Paths;
use tenon_platform::directories::get_desktop_config_directory;

pub const AGENT_NAMES: [&str; 6] = ["claude-code", "codex", "cursor", "vscode", "gemini", "opencode"];

/// The configuration files of one agent. Paths are relative to `directory`.
#[derive(Default)]
pub struct AgentLayout {
    pub name: &'static str,
    pub directory: PathBuf,
    pub server_files: &'static [&'static str],
    /// Directories that are copied unchanged, as pairs of (source name, name in the plugin).
    pub copied_directories: &'static [(&'static str, &'static str)],
    /// Directories of commands that must be converted.
    pub converted_directories: &'static [&'static str],
    /// A file with hooks, and optionally permission rules, in Claude Code's format.
    pub hooks_file: Option<&'static str>,
    pub instructions_file: Option<&'static str>,
    /// Files, and keys in `server_files`, that are reported to the user as not imported.
    pub unsupported: &'static [&'static str],
    /// The file that defines project-level servers, relative to the project directory.
    pub project_file: Option<&'static str>,
}

pub fn list_agents(paths: &Paths) -> [AgentLayout; 6] {
    let in_home = |name| paths.home.join(name);
    let from_env_or_home =
        |variable, default| env::var_os(variable).map_or_else(|| in_home(default), PathBuf::from);
    let config = paths.config.parent().unwrap_or(&paths.config);
    let applications = get_desktop_config_directory(&paths.home, config);
    let [claude, codex, cursor, vscode, gemini, opencode] = AGENT_NAMES;
    [
        AgentLayout {
            name: claude,
            directory: from_env_or_home("CLAUDE_CONFIG_DIR", ".claude"),
            server_files: if env::var_os("CLAUDE_CONFIG_DIR").is_some() {
                &[".claude.json"]
            } else {
                &["../.claude.json"]
            },
            copied_directories: &[("commands", "commands"), ("skills", "skills"), ("agents", "agents")],
            hooks_file: Some("settings.json"),
            instructions_file: Some("CLAUDE.md"),
            unsupported: &["output-styles", "rules"],
            ..AgentLayout::default()
        },
        AgentLayout {
            name: codex,
            directory: from_env_or_home("CODEX_HOME", ".codex"),
            server_files: &["config.toml"],
            copied_directories: &[("skills", "skills")],
            converted_directories: &["prompts"],
            hooks_file: Some("hooks.json"),
            instructions_file: Some("AGENTS.md"),
            unsupported: &["rules", "hooks", "agents"],
            project_file: Some(".codex/config.toml"),
        },
        AgentLayout {
            name: cursor,
            directory: in_home(".cursor"),
            server_files: &["mcp.json"],
            copied_directories: &[("commands", "commands"), ("skills", "skills"), ("agents", "agents")],
            unsupported: &["hooks.json", "rules", "cli-config.json", "plugins"],
            project_file: Some(".cursor/mcp.json"),
            ..AgentLayout::default()
        },
        AgentLayout {
            name: vscode,
            directory: applications.join("Code/User"),
            server_files: &["mcp.json", "settings.json"],
            unsupported: &["prompts"],
            project_file: Some(".vscode/mcp.json"),
            ..AgentLayout::default()
        },
        AgentLayout {
            name: gemini,
            directory: in_home(".gemini"),
            server_files: &["settings.json"],
            copied_directories: &[("skills", "skills")],
            converted_directories: &["commands"],
            instructions_file: Some("GEMINI.md"),
            unsupported: &["hooks", "tools", "excludeTools", "policies", "extensions", "agents"],
            project_file: Some(".gemini/settings.json"),
            ..AgentLayout::default()
        },
        AgentLayout {
            name: opencode,
            directory: config.join("opencode"),
            server_files: &["opencode.json", "opencode.jsonc"],
            copied_directories: &[("skill", "skills"), ("skills", "skills")],
            converted_directories: &["command", "commands"],
            instructions_file: Some("AGENTS.md"),
            unsupported: &["permission", "tools", "agent", "agents", "plugin", "plugins"],
            project_file: Some("opencode.json"),
            ..AgentLayout::default()
        },
    ]
}
