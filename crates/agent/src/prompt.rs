//! Builds the system prompt, which describes the environment to the model.
//!
//! Each context section is included in the system prompt when a conversation begins. A later change is
//! appended as a note, so that the request prefix still matches the provider's prompt cache.

use std::{collections::BTreeMap, env, fs, path::Path, sync::Arc};

use jiff::Timestamp;
use tenon_config::{Expose, Paths, files};
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_plugins::Entry;
use tenon_protocol::{ServerState, ToolSpec, truncate_chars};
use tenon_runtime::{CallContext, Runtime};
use tenon_tools::{SEARCH_TOOLS, SKILL, TASK};

use crate::log::PromptPrefix;

const PREAMBLE: &str = include_str!("system.md");
const MAX_LISTED_FILES: usize = 30;
/// Limit per instruction file. It is also capped at one character per token of the context window, which
/// is about a quarter of the window.
const MAX_INSTRUCTION_CHARS: usize = 64_000;
/// Size limit for the list of skills, and separately for the list of subagents.
const MAX_LIST_BYTES: usize = 6_000;

/// A topic and its current text. The text is empty if the topic does not apply.
pub type ContextSection = (&'static str, String);

pub fn build_prefix(
    subagent_instructions: Option<&str>,
    environment: &str,
    sections: Vec<ContextSection>,
    tools: Vec<ToolSpec>,
) -> PromptPrefix {
    let sections: Vec<_> = sections.into_iter().filter(|(_, text)| !text.is_empty()).collect();
    let parts = [PREAMBLE].into_iter().chain(subagent_instructions).chain([environment]);
    let system = Vec::from_iter(parts.chain(sections.iter().map(|(_, text)| text.as_str()))).join("\n");
    let section_digests = BTreeMap::from_iter(
        sections.iter().map(|(topic, text)| (topic.to_string(), files::sha256_hex(text))),
    );
    PromptPrefix { system, tools, section_digests }
}

/// Returns the sections that are cheap enough to refresh before every request.
pub fn collect_request_sections(runtime: &Runtime) -> Vec<ContextSection> {
    let mode = runtime.permissions.mode();
    vec![
        ("date", Timestamp::now().strftime("Date: %F (UTC)").to_string()),
        ("mode", format!("Mode: {mode}. {}", mode.description())),
        ("servers", describe_servers(runtime)),
    ]
}

/// Returns the sections that are refreshed at the start of each turn. Blocks to read the instruction files.
pub fn collect_turn_sections(
    runtime: &Runtime,
    call_context: &CallContext,
    context_window: u64,
) -> Vec<ContextSection> {
    let snapshot = runtime.snapshot();
    let agents = snapshot.agents.iter().filter(|_| call_context.parent_call_id.is_none());
    vec![
        ("directory", format!("Working directory: {}", runtime.paths.cwd.display())),
        (
            "instructions",
            load_instructions(runtime, call_context, MAX_INSTRUCTION_CHARS.min(context_window as usize)),
        ),
        ("skills", describe_skills(runtime)),
        (
            "subagents",
            format_entry_list(
                &format!("Subagents, for `{}`'s agent", TASK.name),
                agents,
                "a wrong name lists them",
            ),
        ),
        ("server notes", format_server_instructions(runtime)),
    ]
}

/// Formats names and descriptions within `MAX_LIST_BYTES`. Truncates descriptions before omitting entries.
fn format_entry_list<'a>(
    title: &str,
    entries: impl Iterator<Item = &'a Arc<Entry>> + Clone,
    search_hint: &str,
) -> String {
    let format_lines = |max_description_chars| {
        let lines = entries.clone().map(|entry| {
            format!("\n- {}: {}", entry.name, truncate_chars(&entry.description, max_description_chars))
        });
        let mut size = 0;
        Vec::from_iter(lines.take_while(|line| {
            size += line.len();
            size <= MAX_LIST_BYTES
        }))
    };
    let count = entries.clone().count();
    let lines =
        Some(format_lines(1_536)).filter(|lines| lines.len() == count).unwrap_or_else(|| format_lines(200));
    match count - lines.len() {
        _ if count == 0 => String::new(),
        0 => format!("{title}:{}", lines.concat()),
        omitted_count => {
            format!("{title}:{}\nThere are {omitted_count} more; {search_hint}.", lines.concat())
        }
    }
}

/// Returns the instructions of MCP servers whose tools are declared. Those of other servers are included in
/// search results instead.
fn format_server_instructions(runtime: &Runtime) -> String {
    let format_instructions = |server: &Arc<tenon_runtime::ServerHandle>| {
        let listing = (server.config().expose != Expose::Search).then(|| server.cached_listing())??;
        let notes = truncate_chars(listing.instructions.as_ref()?.trim(), 2_000);
        Some(format!("Notes from the server {}:\n{notes}\n", server.config().id()))
    };
    runtime.workspace.catalog.enabled_servers().iter().filter_map(format_instructions).collect()
}

/// Lists the skills that the model may load. Returns an empty string if there are none.
pub fn describe_skills(runtime: &Runtime) -> String {
    format_entry_list(
        &format!("Skills, which `{}` loads", SKILL.name),
        runtime.snapshot().model_invocable_skills(),
        &format!("{} finds them", SEARCH_TOOLS.name),
    )
}

/// Lists the MCP servers by name, without their tools. Returns an empty string if there are none.
pub fn describe_servers(runtime: &Runtime) -> String {
    let describe = |server: &Arc<tenon_runtime::ServerHandle>| {
        let config = server.config();
        match server.current_state() == ServerState::NeedsLogin {
            true => format!("{} (needs the user's login)", config.id()),
            false => config.id(),
        }
    };
    let names: Vec<_> = runtime.workspace.catalog.enabled_servers().iter().map(describe).collect();
    if names.is_empty() {
        return String::new();
    }
    format!("MCP servers, whose tools {} finds: {}", SEARCH_TOOLS.name, names.join(", "))
}

/// Describes the OS, Git branch and top-level files. Reads files directly, because running `git` could
/// execute commands from an untrusted repository's config.
pub fn describe_environment(paths: &Paths) -> String {
    assert_blocking_allowed();
    let mut text = format!("System: {} {}\n", env::consts::OS, env::consts::ARCH);
    if paths.project.join(".git").exists() {
        let head = files::read_limited(&paths.project.join(".git/HEAD"), 1024).unwrap_or_default();
        let head = String::from_utf8_lossy(&head);
        let branch =
            head.trim().strip_prefix("ref: refs/heads/").map(|branch| format!(", on branch {branch}"));
        text += &format!("Git repository: {}{}\n", paths.project.display(), branch.unwrap_or_default());
    }
    let format_name = |entry: fs::DirEntry| {
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        format!("{}{slash}", entry.file_name().to_string_lossy())
    };
    let entries = fs::read_dir(&paths.cwd).into_iter().flatten().flatten().take(500);
    let mut names: Vec<_> = entries.map(format_name).filter(|name| !name.starts_with('.')).collect();
    names.sort();
    if names.len() > MAX_LISTED_FILES {
        names.splice(MAX_LISTED_FILES.., ["…".into()]);
    }
    text + "Files at the start: " + &truncate_chars(&names.join(" "), 500)
}

/// Loads the user's `AGENTS.md`, then the project's files from its root down to the working directory.
fn load_instructions(runtime: &Runtime, call_context: &CallContext, max_chars: usize) -> String {
    let Paths { config, cwd, project, .. } = &runtime.paths;
    let mut directories: Vec<_> =
        cwd.ancestors().take_while(|directory| directory.starts_with(project)).collect();
    directories.reverse();
    let find_instruction_file = |directory: &Path| {
        ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"]
            .map(|name| directory.join(name))
            .into_iter()
            .find(|file| file.exists())
    };
    // In a cloned repository, an instruction file could be a symlink to a secret.
    let project_files = directories.into_iter().filter_map(find_instruction_file).filter(|file| {
        let allowed =
            !file.ancestors().take(2).any(Path::is_symlink) || runtime.permissions.is_readable(file);
        if !allowed {
            call_context.emit_warning(format!(
                "{} is not used: it links to a file that needs approval",
                file.display()
            ));
        }
        allowed
    });
    let mut combined = String::new();
    for file in [config.join("AGENTS.md")].into_iter().chain(project_files) {
        match files::read_text(&file) {
            Ok(Some(text)) if !text.trim().is_empty() => {
                let text = runtime.scan_and_redact_blocking(text.trim().replace("\r\n", "\n"));
                let truncated = truncate_chars(&text, max_chars);
                if truncated != text {
                    call_context.emit_warning(format!(
                        "only the first {max_chars} characters of {} are used",
                        file.display()
                    ));
                }
                combined += &format!("\nFollow these instructions, from {}:\n{truncated}\n", file.display());
            }
            Ok(_) => {}
            Err(diagnostic) => call_context.emit_warning(diagnostic.to_string()),
        }
    }
    combined
}
