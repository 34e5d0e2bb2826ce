//! Generates the files of a new plugin for `tenon plugins new`.

use std::path::Path;

use serde_json::json;
use tenon_config::files;
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::standard::{MANIFEST_SCHEMA, NAME_RULE, is_valid_name};

const SKILL_TEMPLATE: &str = "\
---
name: hello
description: Greets the user. Say here what the skill does and when to use it.
---

Greet the user in one line. These instructions reach the model only when it loads the skill.
";
const COMMAND_TEMPLATE: &str = "\
---
description: Explain something briefly
argument-hint: \"[topic]\"
---

Explain this in three sentences: $ARGUMENTS
";

pub(crate) fn render_manifest(name: &str, description: &str) -> Result<String, Diagnostic> {
    if !is_valid_name(name) {
        return Err(
            SourceLocation::from_file(name).to_diagnostic("this is not a valid name for a plugin", NAME_RULE)
        );
    }
    let manifest =
        json!({ "$schema": MANIFEST_SCHEMA, "name": name, "version": "0.1.0", "description": description });
    Ok(format!("{manifest:#}\n"))
}

/// Writes a working plugin into `root`, which must not exist. The directory name is the plugin's name.
pub fn create_plugin(root: &Path) -> Result<(), Diagnostic> {
    let manifest =
        render_manifest(&root.file_name().unwrap_or_default().to_string_lossy(), "Say what it is for")?;
    if root.symlink_metadata().is_ok() {
        return Err(
            SourceLocation::from_file(root).to_diagnostic("this path already exists", "choose another name")
        );
    }
    let templates = [
        ("plugin.json", manifest.as_str()),
        ("skills/hello/SKILL.md", SKILL_TEMPLATE),
        ("dev.tenon/commands/explain.md", COMMAND_TEMPLATE),
    ];
    templates.into_iter().try_for_each(|(name, text)| {
        files::write_preserving_metadata(&root.join(name), text.as_bytes())
            .map_err(|error| files::write_error_diagnostic(root, &error))
    })
}
