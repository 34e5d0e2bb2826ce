//! Human-readable listings. They contain untrusted file content: pass them through `escape_control_chars`.

use std::{fmt::Write, sync::Arc};

use tenon_protocol::truncate_chars;

use crate::{Entry, EntryKind, ExtensionSnapshot, Plugin, PluginState};

impl Plugin {
    /// Renders the plugin's name, state and location, followed by its components.
    pub fn render(&self) -> String {
        let version = self.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let (state, scope) = (self.state.name(), self.scope.name());
        format!(
            "{}{version}  {state}  ({scope}: {})\n{}",
            self.name,
            self.path.display(),
            self.render_components()
        )
    }

    /// Renders one line per kind of component, followed by the diagnostics.
    pub fn render_components(&self) -> String {
        let names_of_kind = |kind| {
            Vec::from_iter(self.components.entries_of_kind(kind).map(|entry| entry.short_name().to_owned()))
        };
        let extensions = &self.components.extensions;
        let rows = [
            ("skills", names_of_kind(EntryKind::Skill)),
            ("commands", names_of_kind(EntryKind::Command)),
            ("subagents", names_of_kind(EntryKind::Agent)),
            ("servers", extensions.servers.iter().map(|server| server.name.clone()).collect()),
            ("hooks", extensions.hooks.iter().map(|hook| hook.event.name().into()).collect()),
            ("not supported", self.components.unsupported.clone()),
        ];
        let mut text = String::new();
        for (label, mut names) in rows.into_iter().filter(|(_, names)| !names.is_empty()) {
            names.dedup();
            _ = writeln!(text, "  {label}: {}", names.join(", "));
        }
        for diagnostic in self.diagnostics() {
            _ = writeln!(text, "  problem: {}", diagnostic.to_string().replace('\n', "\n  "));
        }
        text
    }
}

impl ExtensionSnapshot {
    /// Renders the output of `tenon plugins`.
    pub fn render_plugins(&self) -> String {
        let mut text: String = self.plugins.iter().map(Plugin::render).collect();
        if self.plugins.is_empty() {
            text += "No plugins. Add one with `tenon plugins add`, or import another agent's with `tenon import`.\n";
        }
        if self.plugins.iter().any(|plugin| plugin.state == PluginState::Untrusted) {
            text += "\nRun `tenon trust` to use this project's plugins.\n";
        }
        if !self.unsupported.is_empty() {
            _ = writeln!(
                text,
                "\nNot supported in this project's configuration: {}",
                self.unsupported.join(", ")
            );
        }
        text
    }

    /// Renders the output of `tenon commands`: commands, skills and subagents, then the inactive ones.
    pub fn render_commands(&self) -> String {
        let sections = [("Commands", &self.commands), ("Skills", &self.skills), ("Subagents", &self.agents)];
        let mut text = sections.map(|(title, entries)| render_section(title, entries)).concat();
        if text.is_empty() {
            text += "No commands or skills. A file such as .tenon/commands/review.md becomes /review.\n";
        }
        text + &self.render_unused(|_| true)
    }

    pub fn render_skills(&self) -> String {
        let text = match self.skills.is_empty() {
            true => {
                "No skills. A skill is a directory with a SKILL.md, in .agents/skills or a plugin.\n".into()
            }
            false => render_section("Skills", &self.skills),
        };
        text + &self.render_unused(|entry| entry.kind == EntryKind::Skill)
    }

    fn render_unused(&self, filter: impl Fn(&Entry) -> bool) -> String {
        let shadowed =
            self.shadowed.iter().map(|(entry, winner)| (entry, format!("is shadowed by {}", winner.source)));
        let untrusted = self.untrusted.iter().map(|entry| (entry, "waits for `tenon trust`".into()));
        let format_line = |(entry, reason): (&Arc<Entry>, String)| {
            format!("  {} {} ({}) {reason}\n", entry.kind.name(), entry.name, entry.source)
        };
        let lines: String =
            shadowed.chain(untrusted).filter(|(entry, _)| filter(entry)).map(format_line).collect();
        if lines.is_empty() { lines } else { format!("Not used\n{lines}") }
    }
}

fn render_section(title: &str, entries: &[Arc<Entry>]) -> String {
    let format_usage = |entry: &Entry| {
        let hint = entry.argument_hint.as_ref().map(|hint| format!(" {hint}")).unwrap_or_default();
        format!("{}{}{hint}", if entry.is_user_invocable { "/" } else { "" }, entry.name)
    };
    let width = entries.iter().map(|entry| format_usage(entry).chars().count()).max().unwrap_or(0).min(32);
    let format_line = |entry: &Arc<Entry>| {
        let origin = if entry.plugin().is_some() { "plugin" } else { entry.scope().name() };
        format!("  {:width$}  {} ({origin})\n", format_usage(entry), truncate_chars(&entry.description, 80))
    };
    if entries.is_empty() {
        String::new()
    } else {
        format!("{title}\n{}", String::from_iter(entries.iter().map(format_line)))
    }
}
