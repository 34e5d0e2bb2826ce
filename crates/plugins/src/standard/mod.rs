//! A strict implementation of Agent Plugins 1.0 and of the Agent Skills specification that it builds on.

mod json_checks;
mod servers;
pub(crate) mod skill;

use std::path::Path;

use tenon_config::{
    file_names::find_near_misses,
    files,
    json::{self, Node},
};
use tenon_protocol::{Diagnostic, SourceLocation};

use self::json_checks::{check_plain_json, check_schema, get_required};
use crate::{
    ChangeTracker, disk,
    near_misses::{HOOKS_FILE, PLUGIN_EXTENSION_DIRECTORY, scan_directory},
    reader::ComponentReader,
};

pub const MANIFEST_SCHEMA: &str = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json";
#[rustfmt::skip]
const MANIFEST_KEYS: &[&str] = &[
    "$schema", "name", "version", "description", "author", "homepage", "repository", "license", "keywords",
    "extensions",
];
pub const HOOK_FILES: [&str; 2] = ["hooks.json", "hooks/hooks.json"];
pub const NAME_RULE: &str =
    "use 1 to 64 of a-z, 0-9, `-` and `.`, with a letter or digit at each end, and no `--` or `..`";

pub fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        && name.trim_matches(['-', '.']) == name
        && !name.contains("--")
        && !name.contains("..")
}

/// Parses `plugin.json` in `root`. Use [`check_manifest`] to validate its fields.
pub fn read_manifest(root: &Path, tracker: &mut ChangeTracker) -> Result<Node, Diagnostic> {
    let file = root.join("plugin.json");
    let missing_error = || {
        SourceLocation::from_file(&file)
            .to_diagnostic("the plugin has no manifest", "`tenon plugins new` writes one")
    };
    tracker.track_path_within(&file, Some(root))?.ok_or_else(missing_error)?;
    let text = files::read_text(&file)?.unwrap_or_default();
    let manifest = json::parse_text(&file, &text)?.ok_or_else(missing_error)?;
    check_plain_json(&file, &text).map(|()| manifest)
}

/// Validates `manifest`. Non-fatal errors are appended to `diagnostics`.
pub fn check_manifest(manifest: &Node, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    manifest.entries()?;
    check_schema(manifest, MANIFEST_SCHEMA)?;
    let name = get_required(manifest, "name", r#""my-plugin""#)?;
    if !is_valid_name(name.as_str()?) {
        return Err(name.to_diagnostic("`name` is not a valid name for a plugin", NAME_RULE));
    }
    for entry in manifest.entries()? {
        match entry.key.as_str() {
            "author" => {
                const KEYS: &[&str] = &["name", "email", "url"];
                for field in entry.entries()? {
                    KEYS.contains(&field.key.as_str())
                        .then(|| field.as_str())
                        .ok_or_else(|| field.unknown_key(KEYS))??;
                }
            }
            "keywords" => entry.items()?.iter().try_for_each(|word| word.as_str().map(drop))?,
            "extensions" => diagnostics.extend(entry.entries().err()),
            key if MANIFEST_KEYS.contains(&key) => _ = entry.as_str()?,
            _ => diagnostics.push(entry.unknown_key(MANIFEST_KEYS)),
        }
    }
    Ok(())
}

/// Reads the components of a plugin with a valid manifest. `has_entry` tests whether `root` contains a name.
pub fn read_components(root: &Path, has_entry: &dyn Fn(&str) -> bool, reader: &mut ComponentReader) {
    if has_entry("skills") {
        reader.read_skills(&root.join("skills"));
    }
    let file = root.join("mcp.json");
    if has_entry("mcp.json") && reader.inspect_path(&file, false).is_some() {
        let result = servers::read_servers(&file, root, reader);
        reader.components.ok_or_report(result, false);
    }
    let tenon_directory = root.join("dev.tenon");
    if has_entry("dev.tenon") && reader.inspect_path(&tenon_directory, true).is_some() {
        reader.read_commands_and_agents(&tenon_directory);
        for file in HOOK_FILES.map(|name| tenon_directory.join(name)) {
            let Some(document) = reader.read_json_checking_parent(&file, true) else { continue };
            let is_wrapped = document.entries().is_ok_and(|entries| entries.len() == 1);
            reader
                .components
                .extensions
                .read_hooks(document.get("hooks").filter(|_| is_wrapped).unwrap_or(&document));
        }
        let entries =
            reader.components.ok_or_report(disk::list_directory(&tenon_directory), true).unwrap_or_default();
        let (json_names, other_names): (Vec<_>, Vec<_>) =
            entries.iter().map(|(name, _)| name.as_str()).partition(|name| name.ends_with(".json"));
        if other_names.contains(&"hooks") {
            reader.report_near_misses(scan_directory(&tenon_directory.join("hooks"), &[HOOKS_FILE]));
        }
        reader.report_near_misses(find_near_misses(
            &tenon_directory,
            other_names,
            PLUGIN_EXTENSION_DIRECTORY,
        ));
        for name in json_names {
            if !HOOK_FILES.contains(&name) {
                let diagnostic = SourceLocation::from_file(tenon_directory.join(name))
                    .to_diagnostic("this file is not read", "hooks go into dev.tenon/hooks.json");
                reader.components.extensions.report_diagnostic(diagnostic, true);
            }
        }
    }
}
