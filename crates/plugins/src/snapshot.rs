//! Discovers user and project extensions, and applies trust and precedence to decide which are active.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::FileType,
    mem,
    path::Path,
    sync::Arc,
    thread,
};

use tenon_config::{Extensions, Paths, files::real_path};
use tenon_protocol::{Diagnostic, ErrorCode, RequestError};

use crate::{
    ChangeTracker, Components, Entry, EntryKind, Plugin, PluginState, Scope, claude, disk, enablement,
    near_misses::{AGENTS_DIRECTORY, scan_directory},
    origin::{Format, Origin},
    reader::ComponentReader,
    servers,
};

const PLUGINS_PER_THREAD: usize = 10;

/// A name without a `plugin:` prefix that entries of several plugins have.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` is ambiguous. Use one of: {}.", candidates.join(", "))]
pub struct AmbiguousName {
    pub name: String,
    /// The full names of the matching entries.
    pub candidates: Vec<String>,
}

impl From<AmbiguousName> for RequestError {
    fn from(error: AmbiguousName) -> Self {
        Self::new(ErrorCode::InvalidRequest, error)
    }
}

/// Everything found in the user's and the project's directories, before trust is applied.
pub struct DiscoveredExtensions {
    user: Components,
    project: Components,
    /// Project plugins come before user plugins.
    plugins: Vec<Plugin>,
    enablement: Result<BTreeMap<String, bool>, Diagnostic>,
}

/// An immutable snapshot of the plugins, skills, commands and subagents.
#[derive(Debug, Default)]
pub struct ExtensionSnapshot {
    /// Every plugin, regardless of its state.
    pub plugins: Vec<Plugin>,
    /// Active entries, in order of precedence: project, user, then plugins.
    pub skills: Vec<Arc<Entry>>,
    pub commands: Vec<Arc<Entry>>,
    pub agents: Vec<Arc<Entry>>,
    /// Each shadowed entry, paired with the entry of the same name that takes precedence.
    pub shadowed: Vec<(Arc<Entry>, Arc<Entry>)>,
    /// Project entries that are inactive until the project is trusted.
    pub untrusted: Vec<Arc<Entry>>,
    /// Unsupported features in the project's configuration for other agents.
    pub unsupported: Vec<String>,
}

impl DiscoveredExtensions {
    pub fn scan_directories(paths: &Paths, tracker: &mut ChangeTracker) -> Self {
        let (mut user, mut project, mut plugins) = (Components::default(), Components::default(), Vec::new());
        let origin_for = |scope| {
            let variables = vec![("CLAUDE_PROJECT_DIR", paths.project.display().to_string())];
            Arc::new(Origin { scope, format: Format::Tenon, plugin: None, root: None, variables })
        };
        let mut reader =
            ComponentReader { origin: origin_for(Scope::Project), components: &mut project, tracker };
        read_project(paths, &mut reader, &mut plugins);
        let mut reader = ComponentReader { origin: origin_for(Scope::User), components: &mut user, tracker };
        reader.read_all(&paths.config);
        reader.check_user_directory(&paths.config);
        read_agents_directory(&paths.home.join(".agents"), paths, &mut reader, &mut plugins);
        let mut enablement = Ok(Default::default());
        if !plugins.is_empty() {
            tracker.track_path(&enablement::get_state_file(paths));
            enablement = enablement::load_choices(paths);
        }
        Self { user, project, plugins, enablement }
    }

    /// Returns everything that the components in `scope` could run or allow, including disabled plugins.
    pub fn all_extensions(&self, scope: Scope) -> Extensions {
        let mut extensions =
            if scope == Scope::Project { &self.project } else { &self.user }.all_extensions();
        let plugins = self.plugins.iter().filter(|plugin| plugin.scope == scope);
        plugins.for_each(|plugin| extensions.extend(plugin.components.all_extensions()));
        extensions
    }

    /// Returns a line for each project plugin that would shadow a user plugin that has hooks.
    pub fn describe_shadowing_plugins(&self) -> Vec<String> {
        let plugins_in = |scope| self.plugins.iter().filter(move |plugin| plugin.scope == scope);
        let shadows_user_hooks = |plugin: &&Plugin| {
            plugins_in(Scope::User).any(|user_plugin| {
                user_plugin.name == plugin.name && !user_plugin.components.extensions.hooks.is_empty()
            })
        };
        plugins_in(Scope::Project)
            .filter(shadows_user_hooks)
            .map(|plugin| format!("plugin {}, in place of yours and its hooks", plugin.name))
            .collect()
    }

    /// Applies trust and precedence. Returns the snapshot and the active servers, hooks, rules and diagnostics.
    pub fn resolve(self, is_trusted: bool) -> (ExtensionSnapshot, Extensions) {
        let Self { user, mut project, mut plugins, enablement } = self;
        let mut snapshot =
            ExtensionSnapshot { unsupported: project.unsupported, ..ExtensionSnapshot::default() };
        let mut extensions = user.extensions;
        if !is_trusted {
            project.extensions = project.extensions.into_restrictions();
            snapshot.untrusted = mem::take(&mut project.entries);
            let mut seen_names = HashSet::new();
            snapshot.untrusted.retain(|entry| seen_names.insert((entry.kind, entry.name.clone())));
        }
        // A file reachable by two paths was read twice, so deduplicate its diagnostics.
        let mut reported = HashSet::new();
        project.extensions.diagnostics.retain(|Diagnostic { source, message, .. }| {
            reported.insert((real_path(&source.file), source.line, message.clone()))
        });
        extensions.extend(project.extensions);
        // If the enablement file is unreadable, disable every plugin so that a disabled one cannot be enabled
        // again, and report an unreadable guard because the plugins' guards no longer run.
        let enablement = enablement.map_err(|diagnostic| extensions.report_diagnostic(diagnostic, true)).ok();
        let (mut entries, mut used_names) = ([project.entries, user.entries].concat(), HashSet::new());
        for plugin in &mut plugins {
            let user_choice =
                enablement.as_ref().map_or(Some(false), |enablement| enablement.get(&plugin.name).copied());
            let is_enabled = user_choice.unwrap_or(plugin.state != PluginState::Disabled);
            let is_allowed = is_trusted || plugin.scope == Scope::User;
            plugin.state = match plugin.state {
                PluginState::Invalid => PluginState::Invalid,
                _ if !is_allowed => PluginState::Untrusted,
                _ if !used_names.insert(plugin.name.clone()) => PluginState::Shadowed,
                _ if is_enabled => PluginState::Enabled,
                _ => PluginState::Disabled,
            };
            tracing::trace!(plugin = plugin.name, state = plugin.state.name(), "resolved a plugin");
            if is_enabled && is_allowed && plugin.state != PluginState::Shadowed {
                entries.extend(plugin.components.entries.iter().cloned());
                extensions.extend(plugin.components.extensions.clone());
            }
        }
        snapshot.plugins = plugins;
        snapshot.add_entries(entries);
        tracing::debug!(
            is_trusted,
            plugin_count = snapshot.plugins.len(),
            skill_count = snapshot.skills.len(),
            command_count = snapshot.commands.len(),
            subagent_count = snapshot.agents.len(),
            diagnostic_count = extensions.diagnostics.len(),
            "loaded extensions"
        );
        (snapshot, extensions)
    }
}

fn read_project(paths: &Paths, reader: &mut ComponentReader, plugins: &mut Vec<Plugin>) {
    let project_path = |name| paths.project.join(name);
    // While a sandboxed command runs, a placeholder exists at this path if the file is missing.
    if reader.tracker.track_path(&project_path(".mcp.json")).is_some_and(|metadata| metadata.is_file())
        && let Some(file) = reader.read_json(&project_path(".mcp.json"), false)
    {
        servers::read_servers(&file, None, reader);
    }
    let settings_directories: Vec<_> = [".tenon", ".bitsrun"]
        .map(project_path)
        .into_iter()
        .filter(|directory| reader.tracker.is_dir(directory))
        .collect();
    settings_directories.iter().for_each(|directory| reader.read_all(directory));
    reader.check_project(paths, &settings_directories);
    if project_path(".agents") != paths.home.join(".agents") {
        read_agents_directory(&project_path(".agents"), paths, reader, plugins);
    }
    if reader.tracker.is_dir(&project_path(".claude")) {
        claude::read_project(&project_path(".claude"), &mut reader.with_format(Format::Claude));
    }
    // Read these last, because a later server definition replaces an earlier one.
    for file in settings_directories.iter().rev().map(|directory| directory.join("settings.json")) {
        reader.tracker.track_path(&file);
        reader.components.extensions.extend(tenon_config::load_project(&file));
    }
}

/// Reads the skills and plugins in an `.agents` directory.
fn read_agents_directory(
    directory: &Path,
    paths: &Paths,
    reader: &mut ComponentReader,
    plugins: &mut Vec<Plugin>,
) {
    if !reader.tracker.is_dir(directory) {
        return;
    }
    reader.read_skills(&directory.join("skills"));
    reader.report_near_misses(scan_directory(directory, AGENTS_DIRECTORY));
    let directory = directory.join("plugins");
    if !reader.tracker.is_dir(&directory) {
        return;
    }
    let (resolved, scope) = (real_path(&directory), reader.origin.scope);
    let load_plugins = |names: &[(String, FileType)]| {
        let (mut plugins, mut tracker) = (Vec::new(), ChangeTracker::default());
        for (name, file_type) in names {
            let path = directory.join(name);
            if !name.starts_with('.') && tracker.is_dir(&path) {
                let root = if file_type.is_symlink() { real_path(&path) } else { resolved.join(name) };
                plugins.push(Plugin::load(&path, root, scope, paths, &mut tracker));
            }
        }
        (plugins, tracker)
    };
    let names = reader.components.ok_or_report(disk::list_directory(&directory), false).unwrap_or_default();
    for (loaded, tracker) in map_chunks_in_parallel(&names, load_plugins) {
        plugins.extend(loaded);
        reader.tracker.extend(tracker);
    }
}

/// Calls `process` on chunks of `items` and returns the results in order. Uses more than one thread only if
/// there are enough items to justify it.
fn map_chunks_in_parallel<T: Sync, R: Send>(items: &[T], process: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    if items.len() < 2 * PLUGINS_PER_THREAD {
        return vec![process(items)];
    }
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    let mut chunks = items.chunks(items.len().div_ceil(core_count).max(PLUGINS_PER_THREAD));
    thread::scope(|scope| {
        let first_chunk = chunks.next();
        let handles = Vec::from_iter(chunks.map(|chunk| scope.spawn(|| process(chunk))));
        let results = handles.into_iter().map(|handle| handle.join().expect("loading does not panic"));
        first_chunk.map(&process).into_iter().chain(results).collect()
    })
}

impl ExtensionSnapshot {
    /// Adds `entries`. The first entry with each name wins, and a file reachable by two paths counts once.
    fn add_entries(&mut self, entries: Vec<Arc<Entry>>) {
        let mut indices = HashMap::new();
        for entry in &entries {
            let list = match entry.kind {
                EntryKind::Skill => &mut self.skills,
                EntryKind::Command => &mut self.commands,
                EntryKind::Agent => &mut self.agents,
            };
            let index = *indices.entry((entry.kind, entry.name.as_str())).or_insert(list.len());
            match list.get_mut(index) {
                None => list.push(entry.clone()),
                Some(first) if real_path(&first.source.file) != real_path(&entry.source.file) => {
                    self.shadowed.push((entry.clone(), first.clone()));
                }
                // Prefer the copy symlinked into `.claude`, because it may use Claude Code's placeholders.
                Some(first) if entry.origin.format == Format::Claude => *first = entry.clone(),
                Some(_) => {}
            }
        }
    }

    /// Returns the active skills, commands and subagents.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.skills.iter().chain(&self.commands).chain(&self.agents)
    }

    /// Returns the entries that `/name` can run: commands, then skills.
    pub fn user_invocable_entries(&self) -> impl Iterator<Item = &Arc<Entry>> + Clone {
        self.commands.iter().chain(&self.skills).filter(|entry| entry.is_user_invocable)
    }

    /// Returns the skills that the model may load.
    pub fn model_invocable_skills(&self) -> impl Iterator<Item = &Arc<Entry>> + Clone {
        self.skills.iter().filter(|entry| entry.is_model_invocable)
    }

    /// Finds `name` in `entries`. The `plugin:` prefix is optional; an ambiguous name gives `Some(Err(_))`.
    pub fn find_entry<'a>(
        entries: impl Iterator<Item = &'a Arc<Entry>> + Clone,
        name: &str,
    ) -> Option<Result<&'a Arc<Entry>, AmbiguousName>> {
        if let Some(exact) = entries.clone().find(|entry| entry.name == name) {
            return Some(Ok(exact));
        }
        let matches: Vec<_> = entries.filter(|entry| entry.short_name() == name).collect();
        let first = *matches.first()?;
        if matches.iter().all(|entry| entry.name == first.name) {
            return Some(Ok(first));
        }
        let candidates = matches.iter().map(|entry| entry.name.clone()).collect();
        Some(Err(AmbiguousName { name: name.into(), candidates }))
    }

    /// Describes the plugins and entries skipped because the project is untrusted, such as `commands: review`.
    pub fn describe_untrusted(&self) -> Vec<String> {
        let plugins = self.plugins.iter().filter(|plugin| plugin.state == PluginState::Untrusted);
        let mut lines: Vec<_> = plugins.map(|plugin| format!("plugin {}", plugin.name)).collect();
        for kind in [EntryKind::Command, EntryKind::Skill, EntryKind::Agent] {
            let of_kind = self.untrusted.iter().filter(|entry| entry.kind == kind);
            let names = BTreeSet::from_iter(of_kind.map(|entry| entry.name.as_str()));
            if !names.is_empty() {
                let names = Vec::from_iter(names).join(", ");
                lines.push(format!("{}s: {}", kind.name(), tenon_protocol::truncate_chars(&names, 300)));
            }
        }
        lines
    }
}
