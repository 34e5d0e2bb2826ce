//! Detects a plugin's format from its directory contents, and dispatches to the reader for that format.

use std::{fs::FileType, path::Path};

use tenon_config::{
    file_names::{KnownName, NearMiss, find_near_misses},
    json::Node,
};
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{
    ChangeTracker,
    claude::plugin as foreign,
    disk,
    install::marketplace,
    near_misses::{HOOKS_FILE, MANIFEST, get_plugin_names, scan_directory},
    origin::Format,
    reader::ComponentReader,
    standard,
};

/// Files and directories in other agents' plugins that Tenon does not support.
#[rustfmt::skip]
const UNSUPPORTED_COMPONENTS: &[&str] = &[
    "knowledge", "views", "connectors.json", "libraries.json", "output-styles", "workflows", "themes",
    "monitors", "rules", "automations", ".lsp.json", ".app.json", "settings.json",
];
/// Entries that identify a directory without a manifest as a Claude Code plugin.
const CLAUDE_COMPONENTS: [&str; 6] = ["commands", "agents", "hooks", ".mcp.json", "skills", "SKILL.md"];

/// The directory listing of a plugin's root.
pub(crate) struct PluginLayout<'a> {
    root: &'a Path,
    names: Vec<(String, FileType)>,
}

impl<'a> PluginLayout<'a> {
    pub fn from_root(root: &'a Path) -> Result<Self, Diagnostic> {
        Ok(Self { root, names: disk::list_directory(root)? })
    }

    pub fn has_entry(&self, name: &str) -> bool {
        self.names.iter().any(|(entry_name, _)| entry_name == name)
    }

    fn has_foreign_manifest_directory(&self) -> bool {
        foreign::MANIFEST_PATHS
            .iter()
            .filter_map(|(file, _)| file.split('/').next())
            .any(|directory| self.has_entry(directory))
    }

    fn find_near_misses(&self, known_names: &[KnownName]) -> Vec<NearMiss> {
        find_near_misses(self.root, self.names.iter().map(|(name, _)| name.as_str()), known_names)
    }

    /// Returns the near misses of every manifest location, for a plugin in which no manifest was found.
    fn find_misnamed_manifests(&self) -> Vec<NearMiss> {
        let mut near_misses = self.find_near_misses(&[MANIFEST]);
        for directory in foreign::MANIFEST_PATHS.iter().filter_map(|(file, _)| file.split('/').next()) {
            near_misses.extend(match self.has_entry(directory) {
                true => scan_directory(&self.root.join(directory), &[MANIFEST]),
                false => self.find_near_misses(&[KnownName::new(directory)]),
            });
        }
        near_misses
    }

    /// Reads the manifest and detects the format. Non-fatal errors are appended to `diagnostics`.
    pub fn read_manifest(
        &self,
        tracker: &mut ChangeTracker,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<(Option<Node>, Format), Diagnostic> {
        let (root, is_foreign) = (self.root, self.has_foreign_manifest_directory());
        let has_components = CLAUDE_COMPONENTS.into_iter().any(|name| self.has_entry(name));
        if !has_components
            && foreign::find_manifest(root).is_none()
            && marketplace::find_catalog(root).is_some()
        {
            let fix = "install its plugins with `tenon plugins add DIRECTORY NAME`";
            return Err(
                SourceLocation::from_file(root).to_diagnostic("this is a marketplace, not a plugin", fix)
            );
        }
        let looks_foreign = has_components && !self.has_entry("mcp.json") && !self.has_entry("dev.tenon");
        match standard::read_manifest(root, tracker) {
            // Some agents use the specification's file name for a manifest in their own format.
            Ok(manifest) if !is_foreign || manifest.get("$schema").is_some() => {
                standard::check_manifest(&manifest, diagnostics).map(|()| (Some(manifest), Format::Standard))
            }
            Err(diagnostic) if self.has_entry("plugin.json") => Err(diagnostic),
            Err(diagnostic) if !(is_foreign || looks_foreign) => {
                Err(self.find_misnamed_manifests().pop().map_or(diagnostic, |near_miss| near_miss.diagnostic))
            }
            _ => foreign::read_manifest(root, tracker),
        }
    }

    /// Reads the plugin's components into `reader`, and records the unsupported ones by name.
    pub fn read_components(&self, manifest: Option<&Node>, reader: &mut ComponentReader) {
        let (root, format, has_entry) = (self.root, reader.origin.format, |name: &str| self.has_entry(name));
        let mut unsupported = UNSUPPORTED_COMPONENTS.to_vec();
        if format == Format::Standard {
            standard::read_components(root, &has_entry, reader);
            if self.has_foreign_manifest_directory() && !has_entry("dev.tenon") {
                let foreign_manifest = foreign::read_manifest(root, reader.tracker);
                let (foreign_manifest, format) = reader
                    .components
                    .ok_or_report(foreign_manifest, has_entry("hooks"))
                    .unwrap_or((None, Format::Claude));
                foreign::read_nonstandard_components(
                    foreign_manifest.as_ref(),
                    root,
                    &mut reader.with_format(format),
                );
            } else {
                unsupported.extend(["commands", "agents", "hooks"]);
            }
        } else {
            foreign::read_components(manifest, root, reader);
            // Claude Code adds `bin` to the shell's PATH; Tenon does not.
            unsupported.extend((format == Format::Claude).then_some("bin"));
        }
        let mut near_misses = self.find_near_misses(&get_plugin_names(format));
        if format != Format::Standard && has_entry("hooks") && reader.components.extensions.hooks.is_empty() {
            near_misses.extend(scan_directory(&root.join("hooks"), &[HOOKS_FILE]));
        }
        near_misses.extend(manifest.is_none().then(|| self.find_misnamed_manifests()).into_iter().flatten());
        reader.report_unread_near_misses(near_misses);
        unsupported.extend(reader.components.extensions.hooks.is_empty().then_some("hooks.json"));
        unsupported
            .into_iter()
            .filter(|name| has_entry(name))
            .for_each(|name| reader.components.mark_unsupported(name.into()));
    }
}
