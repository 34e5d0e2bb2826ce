//! Declares the names that Tenon reads in each kind of directory, and reports their near misses.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tenon_config::{
    Paths,
    file_names::{KnownName, NearMiss, find_near_misses},
};
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_protocol::SourceLocation;

use crate::{origin::Format, reader::ComponentReader};

type Name = KnownName<'static>;

const SETTINGS: Name = Name::new("settings.json").with_guards();
const SKILLS: Name = Name::new("skills");
const COMMANDS: Name = Name::new("commands");
const AGENTS: Name = Name::new("agents");
const HOOKS_DIRECTORY: Name = Name::new("hooks").with_guards();
pub(crate) const HOOKS_FILE: Name = Name::new("hooks.json").with_guards();
pub(crate) const MANIFEST: Name = Name::new("plugin.json");

/// Files in which other agents keep what Tenon keeps in `settings.json`.
const SETTINGS_PARTS: &[Name] = &[
    Name::new("settings.local.json").with_guards().with_destination("settings.json"),
    Name::new("config.json").with_guards().with_destination("settings.json"),
    Name::new("tenon.json").with_guards().with_destination("settings.json"),
    Name::new("permissions.json").with_guards().with_destination("`permissions` in settings.json"),
    HOOKS_FILE.with_destination("`hooks` in settings.json"),
    Name::new("mcp.json").with_destination("`mcpServers` in settings.json"),
    Name::new("mcp-servers.json").with_destination("`mcpServers` in settings.json"),
    Name::new("mcp-config.json").with_destination("`mcpServers` in settings.json"),
];
const SETTINGS_DIRECTORY: &[Name] = &[SETTINGS, SKILLS, COMMANDS, AGENTS];
const USER_DIRECTORY: &[Name] = &[
    Name::new("keybindings.json"),
    Name::new("AGENTS.md"),
    Name::new("CLAUDE.md").with_destination("AGENTS.md"),
    Name::new("plugins").with_destination("~/.agents/plugins"),
];
const PROJECT_DIRECTORY: &[Name] = &[
    Name::new("keybindings.json").with_destination("keybindings.json beside your own settings.json"),
    Name::new("AGENTS.md").with_destination("AGENTS.md at the project's root"),
    Name::new("plugins").with_destination(".agents/plugins"),
];
const PROJECT_ROOT: &[Name] = &[
    Name::new(".tenon").with_guards(),
    Name::new(".tenon.json").with_guards().with_destination(".tenon/settings.json"),
    Name::new(".claude").with_guards(),
    Name::new(".mcp.json"),
];
const INSTRUCTIONS: &[Name] = &[Name::new("AGENTS.md"), Name::new("CLAUDE.md")];
pub(crate) const CLAUDE_DIRECTORY: &[Name] =
    &[SETTINGS, Name::new("settings.local.json").with_guards(), SKILLS, COMMANDS, AGENTS];
pub(crate) const AGENTS_DIRECTORY: &[Name] = &[SKILLS, Name::new("plugins")];
pub(crate) const PLUGIN_EXTENSION_DIRECTORY: &[Name] = &[HOOKS_FILE, HOOKS_DIRECTORY, COMMANDS, AGENTS];

/// Returns the names that are read in the root of a plugin in `format`.
pub(crate) fn get_plugin_names(format: Format) -> Vec<Name> {
    match format {
        Format::Standard => {
            vec![MANIFEST, Name::new("mcp.json"), SKILLS, Name::new("dev.tenon").with_guards()]
        }
        _ => {
            let servers = Name::new(if format == Format::Cursor { "mcp.json" } else { ".mcp.json" });
            vec![servers, SKILLS, COMMANDS, AGENTS, HOOKS_DIRECTORY, Name::new("SKILL.md")]
        }
    }
}

/// Returns the names in `directory`, unsorted. A directory that cannot be listed has none.
fn list_names(directory: &Path) -> Vec<String> {
    assert_blocking_allowed();
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Lists `directory`, and returns the near misses of `known_names` in it.
pub(crate) fn scan_directory(directory: &Path, known_names: &[KnownName]) -> Vec<NearMiss> {
    find_near_misses(directory, list_names(directory).iter().map(String::as_str), known_names)
}

impl ComponentReader<'_> {
    /// Like [`Self::report_near_misses`], for a plugin whose components have been read. Omits the paths that its
    /// manifest names, and those beside a correct name, which are there for other agents.
    pub fn report_unread_near_misses(&mut self, mut near_misses: Vec<NearMiss>) {
        near_misses.retain(|near_miss| {
            !near_miss.has_correct_sibling && !self.tracker.has_path_under(&near_miss.diagnostic.source.file)
        });
        self.report_near_misses(near_misses);
    }

    /// Reports `near_misses`, and tracks their paths so that a rename reloads the configuration.
    pub fn report_near_misses(&mut self, mut near_misses: Vec<NearMiss>) {
        near_misses.sort_by(|a, b| a.diagnostic.source.file.cmp(&b.diagnostic.source.file));
        for NearMiss { diagnostic, is_guard, .. } in near_misses {
            self.tracker.track_path(&diagnostic.source.file);
            self.components.extensions.report_diagnostic(diagnostic, is_guard);
        }
    }

    pub fn check_user_directory(&mut self, directory: &Path) {
        if self.tracker.is_dir(directory) {
            let known_names = [SETTINGS_DIRECTORY, USER_DIRECTORY, SETTINGS_PARTS].concat();
            self.report_near_misses(scan_directory(directory, &known_names));
        }
    }

    /// Checks the project's root, its existing `settings_directories`, and each directory whose instructions apply.
    pub fn check_project(&mut self, paths: &Paths, settings_directories: &[PathBuf]) {
        for directory in settings_directories {
            // Another agent may keep more files in a directory that is not Tenon's own.
            let known_names = match directory.ends_with(".tenon") {
                true => &[SETTINGS_DIRECTORY, PROJECT_DIRECTORY, SETTINGS_PARTS].concat(),
                false => SETTINGS_DIRECTORY,
            };
            self.report_near_misses(scan_directory(directory, known_names));
        }
        for directory in paths.cwd.ancestors().take_while(|directory| directory.starts_with(&paths.project)) {
            let names = list_names(directory);
            let names = names.iter().map(String::as_str);
            if directory == paths.project {
                // Without the dot, `claude` or `mcp.json` is an ordinary part of a project.
                let hidden_names = names.clone().filter(|name| name.starts_with('.'));
                self.report_near_misses(find_near_misses(directory, hidden_names, PROJECT_ROOT));
            }
            if !names.clone().any(|name| ["AGENTS.md", "CLAUDE.md"].contains(&name)) {
                self.report_near_misses(find_near_misses(directory, names, INSTRUCTIONS));
            }
        }
    }

    /// Reports the file at `path`, which is not read, if its extension resembles `.md`.
    pub fn check_markdown_name(&mut self, path: &Path) {
        let Some((directory, name, stem)) = split_entry_path(path) else { return };
        let mut near_misses = find_near_misses(directory, [name], &[KnownName::new(&format!("{stem}.md"))]);
        near_misses.retain(|near_miss| !near_miss.has_correct_sibling);
        self.report_near_misses(near_misses);
    }

    /// Reports the file at `path`, directly inside `skills/`, if it is Markdown.
    pub fn check_loose_skill(&mut self, path: &Path) {
        let Some((directory, name, stem)) = split_entry_path(path) else { return };
        if !directory.join(stem).join("SKILL.md").exists() {
            let skill_name = if stem.eq_ignore_ascii_case("skill") { "NAME" } else { stem };
            let (file, destination) = (format!("{stem}.md"), format!("skills/{skill_name}/SKILL.md"));
            let known_name = KnownName::new(&file).with_destination(&destination);
            self.report_near_misses(find_near_misses(directory, [name], &[known_name]));
        }
    }

    /// Checks `directory`, which is the skill `name` but has no `SKILL.md`.
    pub fn check_skill_directory(&mut self, directory: &Path, name: &str) {
        let file = format!("{name}.md");
        let known_names = [KnownName::new("SKILL.md"), KnownName::new(&file).with_destination("SKILL.md")];
        let names = list_names(directory);
        let mut near_misses = find_near_misses(directory, names.iter().map(String::as_str), &known_names);
        // A plugin's manifest may list a group of skills as a separate directory.
        if self.origin.plugin.is_none() && !name.starts_with('.') {
            let nested_skills = names.iter().map(|name| directory.join(name).join("SKILL.md"));
            near_misses.extend(nested_skills.filter(|file| file.exists()).min().map(|file| NearMiss {
                diagnostic:
                    SourceLocation::from_file(file).to_diagnostic(
                        "this file is not read",
                        "move or link each skill directly into skills/",
                    ),
                is_guard: false,
                has_correct_sibling: false,
            }));
        }
        self.report_near_misses(near_misses);
    }
}

/// Returns the parent, name and stem of `path`, or `None` if it is hidden or named like documentation.
fn split_entry_path(path: &Path) -> Option<(&Path, &str, &str)> {
    const DOCUMENTATION_STEMS: [&str; 9] = [
        "readme",
        "license",
        "notice",
        "changelog",
        "contributing",
        "index",
        "requirements",
        "agents",
        "claude",
    ];
    let name = path.file_name()?.to_str()?;
    let stem = path.file_stem()?.to_str().filter(|stem| !stem.starts_with('.'))?.trim_end_matches(".md");
    let is_documentation = DOCUMENTATION_STEMS.iter().any(|known| known.eq_ignore_ascii_case(stem));
    (!is_documentation).then_some((path.parent()?, name, stem))
}
