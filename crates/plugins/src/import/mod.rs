//! Imports the user's configuration from other agents. Their files are never modified.

mod agents;
mod commands;
mod installed;
mod scan;
mod servers;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};
use tenon_config::{Paths, RuleKind, RuleText, edit, files};
use tenon_protocol::Diagnostic;

pub use self::{agents::AGENT_NAMES as AGENTS, scan::ImportPlan, servers::ServerList};
use crate::install::{self, Copier, StagedPlugin};

/// One part of another agent's configuration that can be imported independently.
pub struct ImportItem {
    pub title: String,
    /// A description of the contents and the destination.
    pub details: String,
    action: ImportAction,
}

enum ImportAction {
    Servers(Map<String, Value>),
    Rules(Vec<RuleText>),
    Plugin(PluginBundle),
    Instructions(PathBuf),
}

/// The files from which a plugin is assembled. Destination paths are relative to the plugin root.
pub struct PluginBundle {
    name: String,
    copied_paths: Vec<(PathBuf, PathBuf)>,
    generated_files: Vec<(String, String)>,
}

impl PluginBundle {
    /// Installs the plugin with files that only the user can read. Returns a message that names its directory.
    pub fn install_plugin(&self, paths: &Paths) -> Result<String, Diagnostic> {
        let staging_directory = install::create_staging_directory(paths)?;
        let (root, mut copier) = (staging_directory.path().join(&self.name), Copier::new(None));
        for (from, to) in &self.copied_paths {
            copier.copy_tree(from, &root.join(to))?;
        }
        for (to, text) in &self.generated_files {
            copier.write(&root.join(to), text.as_bytes(), false)?;
        }
        let staged = StagedPlugin::new(paths, staging_directory, &root, None)?;
        staged.check_not_installed(paths)?;
        staged.commit_install(paths)
    }
}

impl ImportItem {
    pub fn apply(&self, paths: &Paths) -> Result<(), Diagnostic> {
        let settings = paths.user_settings();
        match &self.action {
            ImportAction::Servers(servers) => {
                make_private(&settings)?;
                let insert = |(name, server): (&String, _)| {
                    edit::insert_entry(paths, &settings, "mcpServers", name, server).map(drop)
                };
                servers.iter().try_for_each(insert)
            }
            // Write restrictions first, so that an interrupted import never leaves allow rules without them.
            ImportAction::Rules(rules) => {
                [(RuleKind::Deny, "deny"), (RuleKind::Ask, "ask"), (RuleKind::Allow, "allow")]
                    .into_iter()
                    .try_for_each(|(kind, key)| {
                        let texts =
                            rules.iter().filter(|rule| rule.kind == kind).map(|rule| rule.text.as_str());
                        edit::append_to_list(paths, &settings, "permissions", key, &Vec::from_iter(texts))
                    })
            }
            ImportAction::Plugin(bundle) => bundle.install_plugin(paths).map(drop),
            ImportAction::Instructions(file) => {
                let (destination, imported) =
                    (paths.config.join("AGENTS.md"), files::read_text(file)?.unwrap_or_default());
                let text = files::read_text(&destination)?
                    .map_or_else(|| imported.clone(), |existing| format!("{existing}\n{imported}"));
                files::write_preserving_metadata(&destination, text.as_bytes())
                    .map_err(|error| files::write_error_diagnostic(&destination, &error))
            }
        }
    }
}

/// Removes group and other permissions from `file` before a secret is written to it. A missing file needs no
/// change, because it is created with mode 0600.
fn make_private(file: &Path) -> Result<(), Diagnostic> {
    let Ok(metadata) = fs::metadata(file) else { return Ok(()) };
    let mode = tenon_platform::fs::get_owner_permissions(&metadata);
    fs::set_permissions(file, mode).map_err(|error| files::write_error_diagnostic(file, &error))
}
