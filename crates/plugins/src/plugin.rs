//! Loads and validates a single plugin.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tenon_config::{
    Paths, Template, Transport,
    files::{self, real_path},
    referenced_files,
};
use tenon_platform::fs::is_executable;
use tenon_protocol::Diagnostic;

use crate::{
    ChangeTracker, Components,
    layout::PluginLayout,
    origin::{Format, Origin, Scope},
    reader::ComponentReader,
    receipt::RECEIPT_FILE,
};

/// Ordered from most active to least active.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PluginState {
    Enabled,
    Disabled,
    /// Another plugin with the same name takes precedence.
    Shadowed,
    Untrusted,
    Invalid,
}

impl PluginState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Enabled => "enabled",
            Self::Disabled => "disabled",
            Self::Shadowed => "shadowed",
            Self::Untrusted => "untrusted",
            Self::Invalid => "invalid",
        }
    }
}

#[derive(Debug)]
pub struct Plugin {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    pub scope: Scope,
    pub path: PathBuf,
    pub state: PluginState,
    /// Whether `tenon plugins add` installed the plugin, so that `update` knows its source.
    has_receipt: bool,
    /// The skills, commands, subagents, servers, hooks, diagnostics and unsupported features.
    pub components: Components,
}

impl Plugin {
    /// Loads the plugin at `path` with user scope, ignoring trust and the user's enable or disable choice.
    pub fn from_path(path: &Path, paths: &Paths) -> Self {
        Self::load(path, real_path(path), Scope::User, paths, &mut ChangeTracker::default())
    }

    /// Like [`Self::from_path`], but also reports errors that otherwise appear only when a component is used.
    pub fn load_and_validate(path: &Path, paths: &Paths) -> Self {
        let mut plugin = Self::from_path(path, paths);
        let Components { entries, extensions, .. } = &mut plugin.components;
        referenced_files::check_hook_programs(extensions, paths);
        extensions.diagnostics.extend(entries.iter().filter_map(|entry| entry.expand_prompt("", "").err()));
        let root = real_path(path);
        for server in &extensions.servers {
            let Transport::Stdio(stdio) = &server.transport else { continue };
            let program = Path::new(stdio.command.as_str());
            if program.starts_with(&root) && !is_executable(program) {
                let message = format!(
                    "server `{}` runs {}, which is missing or not executable",
                    server.name,
                    program.display()
                );
                extensions
                    .diagnostics
                    .push(server.source.to_diagnostic(message, "correct the path, or run `chmod +x` on it"));
            }
        }
        plugin
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.components.extensions.diagnostics
    }

    pub fn can_update(&self) -> bool {
        self.has_receipt && self.scope == Scope::User
    }

    /// Loads the plugin at `path`, whose canonical form is `root`. A fatal error sets the state to `Invalid`.
    pub(crate) fn load(
        path: &Path,
        root: PathBuf,
        scope: Scope,
        paths: &Paths,
        tracker: &mut ChangeTracker,
    ) -> Self {
        let mut plugin = Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            version: None,
            description: None,
            scope,
            path: path.into(),
            state: PluginState::Enabled,
            has_receipt: false,
            components: Components::default(),
        };
        if let Err(diagnostic) = plugin.read(&root, paths, tracker) {
            let may_have_guards = ["dev.tenon/hooks.json", "dev.tenon/hooks", "hooks/hooks.json"]
                .iter()
                .any(|file| root.join(file).exists());
            tracing::warn!(?path, "plugin is invalid");
            plugin.state = PluginState::Invalid;
            plugin.components.extensions.report_diagnostic(diagnostic, may_have_guards);
        }
        plugin
    }

    fn read(&mut self, root: &Path, paths: &Paths, tracker: &mut ChangeTracker) -> Result<(), Diagnostic> {
        let layout = PluginLayout::from_root(root)?;
        self.has_receipt = layout.has_entry(RECEIPT_FILE);
        let (manifest, format) =
            layout.read_manifest(tracker, &mut self.components.extensions.diagnostics)?;
        let get_text = |key| Some(manifest.as_ref()?.get(key)?.as_str().ok()?.to_owned());
        (self.version, self.description) = (get_text("version"), get_text("description"));
        self.name = get_text("name").unwrap_or_else(|| self.name.replace(char::is_whitespace, "-"));

        let is_disabled_by_default =
            manifest.as_ref().and_then(|manifest| manifest.get("defaultEnabled")?.as_bool().ok())
                == Some(false);
        if is_disabled_by_default && format != Format::Standard {
            self.state = PluginState::Disabled;
        }

        let origin = Arc::new(self.build_origin(root, format, paths));
        layout.read_components(
            manifest.as_ref(),
            &mut ComponentReader { origin: origin.clone(), components: &mut self.components, tracker },
        );
        self.apply_plugin_context(&origin, root);
        Ok(())
    }

    fn build_origin(&self, root: &Path, format: Format, paths: &Paths) -> Origin {
        let data = paths.plugin_data(&self.name);
        let directories = [
            ("PLUGIN_ROOT", root),
            ("PLUGIN_DATA", &data),
            ("CLAUDE_PLUGIN_ROOT", root),
            ("CLAUDE_PLUGIN_DATA", &data),
            ("CLAUDE_PROJECT_DIR", &paths.project),
        ];
        let cursor_root = (format == Format::Cursor).then_some(("CURSOR_PLUGIN_ROOT", root));
        let variables = directories
            .into_iter()
            .chain(cursor_root)
            .map(|(name, directory)| (name, directory.display().to_string()))
            .collect();
        Origin {
            scope: self.scope,
            format,
            plugin: Some(self.name.clone()),
            root: Some(root.into()),
            variables,
        }
    }

    /// Tags the servers with the plugin's name, and adds its environment variables to servers and hooks.
    fn apply_plugin_context(&mut self, origin: &Origin, root: &Path) {
        for hook in &mut self.components.extensions.hooks {
            hook.env.extend(origin.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
        }
        for server in &mut self.components.extensions.servers {
            server.plugin = Some(self.name.clone());
            let Transport::Stdio(stdio) = &mut server.transport else { continue };
            // The trust prompt omits these variables, so the plugin must not be able to override them.
            for (name, value) in &origin.variables {
                let is_always_set = name.starts_with("PLUGIN_")
                    || (origin.format != Format::Standard && name.starts_with("CLAUDE_"));
                if is_always_set || stdio.env.contains_key(*name) {
                    stdio.env.insert(name.to_string(), Template::from_literal(value));
                }
            }
            stdio.env.remove("PLUGIN_REVISION");
            // An update changes the revision, and so the server's definition: it restarts and is listed again.
            let receipt =
                self.has_receipt.then(|| files::read_text(&root.join(RECEIPT_FILE)).ok().flatten()).flatten();
            let revision = receipt.map(|receipt| files::sha256_hex(receipt)[..12].into());
            stdio.env.extend(revision.map(|digest: String| ("PLUGIN_REVISION".into(), digest.into())));
        }
    }
}
