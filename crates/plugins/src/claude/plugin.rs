//! Reads a Claude Code plugin's manifest and the components that it references. Codex and Cursor plugins
//! have the same layout, with the manifest in a different directory.

use std::path::{Path, PathBuf};

use tenon_config::{
    files::real_path,
    json::{self, Node},
};
use tenon_protocol::Diagnostic;

use super::hooks;
use crate::{ChangeTracker, EntryKind, cursor, disk, origin::Format, reader::ComponentReader, servers};

pub const MANIFEST_PATH: &str = ".claude-plugin/plugin.json";
/// Manifest locations in order of precedence. If a plugin has several, the first is used.
pub(crate) const MANIFEST_PATHS: [(&str, Format); 3] = [
    (MANIFEST_PATH, Format::Claude),
    (".codex-plugin/plugin.json", Format::Codex),
    (".cursor-plugin/plugin.json", Format::Cursor),
];
#[rustfmt::skip]
const UNSUPPORTED_KEYS: &[&str] = &[
    "lspServers", "outputStyles", "workflows", "themes", "monitors", "channels", "dependencies", "experimental",
    "settings",
];

/// Returns `true` if the plugin name `name` is safe as a directory name and inside tool and command names.
pub fn is_usable_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Returns the relative path of the manifest in `root`, in any supported format.
pub fn find_manifest(root: &Path) -> Option<&'static str> {
    ["plugin.json"]
        .into_iter()
        .chain(MANIFEST_PATHS.map(|(file, _)| file))
        .find(|file| root.join(file).exists())
}

/// Reads the manifest in `root`. It is optional: a plugin without one is read in Claude Code's format.
pub fn read_manifest(root: &Path, tracker: &mut ChangeTracker) -> Result<(Option<Node>, Format), Diagnostic> {
    for (name, format) in MANIFEST_PATHS {
        let file = root.join(name);
        if tracker.track_path_within(file.parent().unwrap_or(root), Some(root))?.is_some()
            && tracker.track_path_within(&file, Some(root))?.is_some()
        {
            return Ok((json::read_file(&file)?.map(check_manifest).transpose()?, format));
        }
    }
    Ok((None, Format::Claude))
}

fn check_manifest(manifest: Node) -> Result<Node, Diagnostic> {
    manifest.entries()?;
    match manifest.get("name") {
        Some(name) if !is_usable_name(name.as_str()?) => {
            Err(name.to_diagnostic("`name` is not a valid name for a plugin", "use letters, digits and `-`"))
        }
        _ => Ok(manifest),
    }
}

pub fn read_components(manifest: Option<&Node>, root: &Path, reader: &mut ComponentReader) {
    let field = |key| manifest.and_then(|manifest| manifest.get(key));
    let name = reader.origin.plugin.clone().unwrap_or_default();
    let (default_directory, (directories, _)) =
        (root.join("skills"), split_paths_and_objects(field("skills"), root, false, reader));
    reader.read_skills(&default_directory);
    if reader.components.entries.is_empty() && !directories.iter().any(|directory| directory == root) {
        reader.read_skill(root, &name);
    }
    let is_new = |directory: &PathBuf| {
        *directory != default_directory
            && !(directory.parent() == Some(&default_directory) && directory.join("SKILL.md").exists())
    };
    for directory in directories.into_iter().filter(is_new) {
        let directory_name =
            directory.file_name().filter(|_| directory != root).map(|name| name.to_string_lossy());
        if !reader.read_skill(&directory, directory_name.as_deref().unwrap_or(&name)) {
            reader.read_skills(&directory);
        }
    }
    let default_file = if reader.origin.format == Format::Cursor { "mcp.json" } else { ".mcp.json" };
    for servers in read_json_documents(default_file, field("mcpServers"), root, false, reader) {
        servers::read_servers(&servers, field("userConfig"), reader);
    }
    read_nonstandard_components(manifest, root, reader);
}

/// Reads commands, subagents and hooks, for which the Agent Plugins specification defines no format.
pub fn read_nonstandard_components(manifest: Option<&Node>, root: &Path, reader: &mut ComponentReader) {
    let field = |key| manifest.and_then(|manifest| manifest.get(key));
    for (kind, key) in [(EntryKind::Command, "commands"), (EntryKind::Agent, "agents")] {
        let (mut paths, inline) = split_paths_and_objects(field(key), root, false, reader);
        if !inline.is_empty() {
            reader.components.mark_unsupported(format!("`{key}` written inside the manifest"));
        }
        if paths.is_empty() {
            paths.push(root.join(key));
        }
        paths.iter().for_each(|path| reader.read_markdown(kind, path));
    }
    for file in read_json_documents("hooks/hooks.json", field("hooks"), root, true, reader) {
        let read_hooks =
            if reader.origin.format == Format::Cursor { cursor::read_hooks } else { hooks::read_hooks };
        read_hooks(file.get("hooks").unwrap_or(&file), &reader.origin, reader.components);
    }
    for key in UNSUPPORTED_KEYS.iter().filter(|key| field(key).is_some()) {
        reader.components.mark_unsupported(key.to_string());
    }
}

/// Returns the JSON of `default_file`, then of the files that `field` lists, then its inline objects.
fn read_json_documents(
    default_file: &str,
    field: Option<&Node>,
    root: &Path,
    is_guard: bool,
    reader: &mut ComponentReader,
) -> Vec<Node> {
    let (default_path, (files, inline)) =
        (root.join(default_file), split_paths_and_objects(field, root, is_guard, reader));
    let is_listed = files.iter().any(|file| *file == real_path(&default_path));
    let default_document =
        if is_listed { None } else { reader.read_json_checking_parent(&default_path, is_guard) };
    default_document
        .into_iter()
        .chain(files.iter().filter_map(|file| reader.read_json(file, is_guard)))
        .chain(inline)
        .collect()
}

/// Splits `field` (a path, an object, or a list of either) into canonical paths and inline objects.
fn split_paths_and_objects(
    field: Option<&Node>,
    root: &Path,
    is_guard: bool,
    reader: &mut ComponentReader,
) -> (Vec<PathBuf>, Vec<Node>) {
    let (mut paths, mut inline) = (Vec::new(), Vec::new());
    for item in field.map_or(&[][..], |field| field.items().unwrap_or(std::slice::from_ref(field))) {
        let Ok(declared_path) = item.as_str() else {
            inline.push(item.clone());
            continue;
        };
        let path = root.join(declared_path.strip_prefix("${CLAUDE_PLUGIN_ROOT}/").unwrap_or(declared_path));
        let resolved =
            disk::resolve_within(&path, root).ok().filter(|path| reader.tracker.track_path(path).is_some());
        let missing_error =
            || item.to_diagnostic(format!("`{declared_path}` is not in the plugin"), "correct the path");
        paths.extend(reader.components.ok_or_report(resolved.ok_or_else(missing_error), is_guard));
    }
    (paths, inline)
}
