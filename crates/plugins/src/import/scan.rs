//! Scans other agents' directories for configuration that Tenon does not have yet.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use regex::regex;
use serde_json::json;
use tenon_config::{
    Extensions, Paths, RuleKind, Server, files,
    json::{self, Node},
    trust,
};
use tenon_protocol::Diagnostic;

use super::{
    ImportAction, ImportItem, PluginBundle, ServerList,
    agents::{self, AgentLayout},
    commands, installed, servers,
};
use crate::{
    Components, Plugin, Scope,
    claude::{
        self,
        plugin::{MANIFEST_PATH, find_manifest, is_usable_name},
    },
    disk, install,
    origin::{Format, Origin},
};

/// The keys of Claude Code's settings that the import handles or that have no effect.
const HANDLED_KEYS: [&str; 6] =
    ["hooks", "disableAllHooks", "permissions", "enabledPlugins", "$schema", "description"];

/// The result of scanning other agents' configuration.
#[derive(Default)]
pub struct ImportPlan {
    pub items: Vec<ImportItem>,
    /// Notes on what was found but is not imported, with the reason.
    pub notes: Vec<String>,
    pub diagnostics: Vec<Diagnostic>,
}

struct ImportScanner<'a> {
    paths: &'a Paths,
    /// The servers, hooks and rules already in the user's settings.
    user_extensions: Extensions,
    /// Maps each server name to the first agent that defined it.
    server_owners: HashMap<String, &'static str>,
    plan: ImportPlan,
}

impl ImportPlan {
    /// Scans the agents in `agent_names`, or all agents if it is empty. Writes nothing.
    pub fn scan_agents(paths: &Paths, agent_names: &[String]) -> Self {
        let user_extensions = tenon_config::load_user(&paths.user_settings()).1;
        let mut scanner =
            ImportScanner { paths, user_extensions, server_owners: HashMap::new(), plan: Self::default() };
        for agent in agents::list_agents(paths)
            .iter()
            .filter(|agent| agent_names.is_empty() || agent_names.iter().any(|name| name == agent.name))
        {
            let steps = [
                ImportScanner::scan_servers,
                ImportScanner::scan_prompts,
                ImportScanner::scan_hooks_and_rules,
                ImportScanner::scan_instructions,
                ImportScanner::scan_plugins,
            ];
            for step in steps {
                let diagnostic = step(&mut scanner, agent).err();
                scanner.plan.diagnostics.extend(diagnostic);
            }
        }
        scanner.plan
    }
}

impl ImportScanner<'_> {
    fn add_item(&mut self, agent: &AgentLayout, title: &str, details: String, action: ImportAction) {
        self.plan.items.push(ImportItem { title: format!("{}: {title}", agent.name), details, action });
    }

    fn add_note(&mut self, agent: &AgentLayout, note: String) {
        self.plan.notes.push(format!("{}: {note}", agent.name));
    }

    /// Adds an item for a plugin in Claude Code's format, unless a plugin with that name is installed.
    fn add_plugin_item(&mut self, agent: &AgentLayout, title: &str, details: &str, mut bundle: PluginBundle) {
        let (name, directory) = (&bundle.name, install::get_plugins_directory(self.paths).join(&bundle.name));
        if directory.exists() {
            return self.add_note(
                agent,
                format!("the plugin {name} is installed already; remove it to import it again"),
            );
        }
        if !bundle.copied_paths.iter().any(|(from, _)| find_manifest(from).is_some()) {
            bundle.generated_files.push((MANIFEST_PATH.into(), format!("{:#}\n", json!({ "name": name }))));
        }
        self.add_item(
            agent,
            title,
            format!("{details}  into {}\n", directory.display()),
            ImportAction::Plugin(bundle),
        );
    }

    fn scan_servers(&mut self, agent: &AgentLayout) -> Result<(), Diagnostic> {
        let mut list = ServerList::default();
        let mut unsupported =
            Vec::from_iter(agent.unsupported.iter().filter(|name| agent.directory.join(name).exists()));
        for name in agent.server_files {
            // Resolve `..` lexically, because the directory may be missing or be a symlink.
            let file = name
                .strip_prefix("../")
                .map_or_else(|| agent.directory.join(name), |name| agent.directory.with_file_name(name));
            let text = files::read_text(&file)?.unwrap_or_default();
            let Some(document) = servers::parse_json_or_toml(&file, &text)? else { continue };
            unsupported.extend(agent.unsupported.iter().filter(|key| document.get(key).is_some()));
            if crate::servers::SERVER_SECTION_KEYS
                .iter()
                .chain(&["projects"])
                .any(|key| document.get(key).is_some())
            {
                list.add_all(&document, self.paths, |entry| self.adapt_server(agent, entry))?;
            }
        }
        if !list.entries.is_empty() {
            let details = format!(
                "{}  into {}, which only you can then read\n",
                list.report,
                self.paths.user_settings().display()
            );
            self.add_item(agent, "servers", details, ImportAction::Servers(list.entries));
        } else if !list.report.is_empty() {
            self.add_note(agent, format!("servers\n{}", list.report.trim_end()));
        }
        unsupported
            .into_iter()
            .for_each(|name| self.add_note(agent, format!("its `{name}` cannot be imported")));
        if let Some(file) =
            agent.project_file.map(|name| self.paths.project.join(name)).filter(|file| file.is_file())
        {
            let file = self.paths.display_relative(&file);
            self.add_note(
                agent,
                format!("for this project's own servers, run: tenon plugins import-mcp NAME < {file}"),
            );
        }
        Ok(())
    }

    /// Adapts `entry` for the user's settings. Returns `None` if its name is already in use.
    fn adapt_server(&mut self, agent: &AgentLayout, entry: &Node) -> Option<Node> {
        let mut name = entry.key.clone();
        if !Server::is_valid_name(&name) {
            name = regex!("[^A-Za-z0-9_-]").replace_all(&name, "_").chars().take(32).collect();
            self.add_note(agent, format!("the server {} is named {name} here", entry.key));
        }
        let owner = *self.server_owners.entry(name.clone()).or_insert(agent.name);
        let is_in_user_settings = self.user_extensions.servers.iter().any(|server| server.name == name);
        if is_in_user_settings || owner != agent.name {
            let conflict =
                if is_in_user_settings { "your settings have".into() } else { format!("{owner} has") };
            self.add_note(agent, format!("the server {name} is skipped: {conflict} one of that name"));
            return None;
        }
        // Gemini CLI also expands `$VAR` without braces.
        let add_braces =
            |text: &str| regex!(r"\$([A-Za-z_][A-Za-z0-9_]*)").replace_all(text, "$${$1}").into_owned();
        let entry = if agent.name == "gemini" { entry.map_strings(&add_braces) } else { entry.clone() };
        Some(entry.with_key_and_value(&name, &entry.to_value()))
    }

    fn scan_prompts(&mut self, agent: &AgentLayout) -> Result<(), Diagnostic> {
        let (mut bundle, mut details) = (
            PluginBundle { name: agent.name.into(), copied_paths: Vec::new(), generated_files: Vec::new() },
            String::new(),
        );
        let shared_skills = self.paths.home.join(".agents/skills");
        let mut list_new_entries = |label: &str, directory: &Path| {
            let names = if directory.is_dir() { disk::list_directory(directory)? } else { Vec::new() };
            // Installers put a skill in the shared directory, which Tenon already reads, and symlink it into
            // each agent's directory.
            let is_new = |name: &String| {
                let resolved = files::real_path(&directory.join(name));
                !name.starts_with('.')
                    && resolved.exists()
                    && resolved != files::real_path(&shared_skills.join(name))
            };
            let names = Vec::from_iter(names.into_iter().map(|(name, _)| name).filter(is_new));
            details.extend((!names.is_empty()).then(|| format!("  {label}: {}\n", names.join(", "))));
            Ok::<_, Diagnostic>(names)
        };
        for &(source_name, destination_name) in agent.copied_directories {
            let directory = agent.directory.join(source_name);
            let names = list_new_entries(destination_name, &directory)?;
            bundle.copied_paths.extend(
                names.iter().map(|name| (directory.join(name), Path::new(destination_name).join(name))),
            );
        }
        for directory in agent.converted_directories.iter().map(|name| agent.directory.join(name)) {
            if !list_new_entries("commands", &directory)?.is_empty() {
                let converted =
                    commands::convert_commands(&directory, 4, &mut self.plan.diagnostics).into_iter();
                bundle
                    .generated_files
                    .extend(converted.map(|(path, text)| (format!("commands/{path}"), text)));
            }
        }
        if !details.is_empty() {
            self.add_plugin_item(agent, "commands, skills and subagents", &details, bundle);
        }
        Ok(())
    }

    fn scan_hooks_and_rules(&mut self, agent: &AgentLayout) -> Result<(), Diagnostic> {
        let Some(settings) =
            agent.hooks_file.map(|name| json::read_file(&agent.directory.join(name))).transpose()?.flatten()
        else {
            return Ok(());
        };
        let mut components = Components::default();
        let unhandled =
            settings.entries()?.iter().filter(|entry| !HANDLED_KEYS.contains(&entry.key.as_str()));
        unhandled.for_each(|entry| components.mark_unsupported(format!("the setting `{}`", entry.key)));
        let hooks_enabled = settings.get("disableAllHooks").is_none_or(|flag| flag.as_bool() != Ok(true));
        if let Some(hooks) = settings.get("hooks").filter(|_| hooks_enabled) {
            let origin = Origin {
                scope: Scope::User,
                format: Format::Claude,
                plugin: None,
                root: None,
                variables: Vec::new(),
            };
            claude::hooks::read_hooks(hooks, &origin, &mut components);
            // An unreadable guard is imported too, so that Tenon asks for approval until it is fixed.
            if !components.extensions.hooks.is_empty() || !components.extensions.unreadable_guards.is_empty()
            {
                let generated_files = vec![(
                    "hooks/hooks.json".into(),
                    format!("{:#}\n", json!({ "hooks": hooks.to_value() })),
                )];
                let bundle = PluginBundle {
                    name: format!("{}-hooks", agent.name),
                    copied_paths: Vec::new(),
                    generated_files,
                };
                self.add_plugin_item(
                    agent,
                    "hooks",
                    &indent_lines(trust::list_capabilities(&components.extensions)),
                    bundle,
                );
            }
        }
        if let Some(permissions) = settings.get("permissions") {
            components.extensions.unreadable_guards.clear();
            claude::rules::read_permissions(permissions, &agent.directory.to_string_lossy(), &mut components);
            let mut rules = components.extensions.rules;
            rules.retain(|rule| {
                !self
                    .user_extensions
                    .rules
                    .iter()
                    .any(|existing| (existing.kind, &existing.text) == (rule.kind, &rule.text))
            });
            if !components.extensions.unreadable_guards.is_empty() {
                rules.retain(|rule| rule.kind != RuleKind::Allow);
                self.add_note(
                    agent,
                    "its allow rules are skipped, because a deny or ask rule cannot be parsed".into(),
                );
            }
            if !rules.is_empty() {
                let lines = indent_lines(
                    rules
                        .iter()
                        .map(|rule| format!("{} {}", format!("{:?}", rule.kind).to_lowercase(), rule.text)),
                );
                let details = format!("{lines}  into {}\n", self.paths.user_settings().display());
                self.add_item(agent, "permission rules", details, ImportAction::Rules(rules));
            }
        }
        components
            .unsupported
            .into_iter()
            .for_each(|feature| self.add_note(agent, format!("not supported: {feature}")));
        self.plan.diagnostics.extend(components.extensions.diagnostics);
        Ok(())
    }

    fn scan_instructions(&mut self, agent: &AgentLayout) -> Result<(), Diagnostic> {
        let Some(file) = agent.instructions_file.map(|name| agent.directory.join(name)) else {
            return Ok(());
        };
        let (instructions, destination) =
            (files::read_text(&file)?.unwrap_or_default(), self.paths.config.join("AGENTS.md"));
        // Users often symlink one instructions file to each agent's file name, so skip duplicates.
        let contains_instructions = |other: &PathBuf| {
            files::read_text(other).is_ok_and(|text| text.unwrap_or_default().contains(instructions.trim()))
        };
        let is_planned = |item: &ImportItem| matches!(&item.action, ImportAction::Instructions(other) if contains_instructions(other));
        if !contains_instructions(&destination) && !self.plan.items.iter().any(is_planned) {
            let details = format!("  {}\n  added to {}\n", file.display(), destination.display());
            self.add_item(agent, "instructions", details, ImportAction::Instructions(file));
        }
        Ok(())
    }

    fn scan_plugins(&mut self, agent: &AgentLayout) -> Result<(), Diagnostic> {
        for (id, directory) in installed::list_plugins(agent)? {
            let name = id.split('@').next().unwrap_or(&id);
            let Some(directory) = directory.filter(|directory| directory.is_dir() && is_usable_name(name))
            else {
                self.add_note(agent, format!("the files of the plugin {id} were not found"));
                continue;
            };
            let plugin = Plugin::from_path(&directory, self.paths);
            let details = plugin.render_components() + &indent_lines(install::describe_capabilities(&plugin));
            let bundle = PluginBundle {
                name: name.into(),
                copied_paths: vec![(directory, PathBuf::new())],
                generated_files: Vec::new(),
            };
            self.add_plugin_item(agent, &format!("the plugin {name}"), &details, bundle);
        }
        Ok(())
    }
}

fn indent_lines(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines.into_iter().map(|line| format!("  {line}\n")).collect()
}
