//! Readers for Claude Code's settings, hooks, permission rules and plugins.

pub(crate) mod hooks;
pub(crate) mod plugin;
pub(crate) mod rules;
pub mod tools;

use std::path::Path;

use crate::{
    near_misses::{CLAUDE_DIRECTORY, scan_directory},
    reader::ComponentReader,
};

/// Reads a project's `.claude` directory.
pub(crate) fn read_project(directory: &Path, reader: &mut ComponentReader) {
    reader.read_all(directory);
    reader.report_near_misses(scan_directory(directory, CLAUDE_DIRECTORY));
    let mut hooks_disabled = false;
    let existing_hook_count = reader.components.extensions.hooks.len();
    for name in ["settings.json", "settings.local.json"] {
        let Some(settings) = reader.read_json(&directory.join(name), true) else { continue };
        for entry in reader.components.ok_or_report(settings.entries(), true).unwrap_or_default() {
            match entry.key.as_str() {
                "$schema" | "enableAllProjectMcpServers" | "enabledMcpjsonServers" => {}
                "hooks" => hooks::read_hooks(entry, &reader.origin, reader.components),
                "permissions" => rules::read_permissions(entry, ".", reader.components),
                "disableAllHooks" => hooks_disabled = entry.as_bool() == Ok(true),
                "disabledMcpjsonServers" => {
                    let names: Vec<String> =
                        reader.components.ok_or_report(entry.to_text_list(), false).unwrap_or_default();
                    for server in &mut reader.components.extensions.servers {
                        server.enabled &= !names.contains(&server.name);
                    }
                }
                key if tenon_config::did_you_mean(key, ["hooks", "permissions"]).is_some() => {
                    reader
                        .components
                        .extensions
                        .report_diagnostic(entry.unknown_key(&["hooks", "permissions"]), true);
                }
                key => reader.components.mark_unsupported(format!("`{key}` in .claude/{name}")),
            }
        }
    }
    if hooks_disabled {
        reader.components.extensions.hooks.truncate(existing_hook_count);
    }
}
