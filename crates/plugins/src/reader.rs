//! Discovers and reads the skills, commands and subagents in a directory.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tenon_config::{
    files::real_path,
    json::{self, Node},
};
use tenon_protocol::SourceLocation;

use crate::{
    ChangeTracker, Components, EntryKind,
    disk::{self, PathInfo},
    entry_parser::parse_entry,
    origin::{Format, Origin},
};

/// The maximum nesting depth of directories inside `commands/` and `agents/`.
const MAX_DIRECTORY_DEPTH: usize = 4;
const SKILL_FILE: &str = "SKILL.md";

/// Reads files into `components`. The parent directory of each path passed to it must already have been
/// checked by [`Self::inspect_path`].
pub(crate) struct ComponentReader<'a> {
    pub origin: Arc<Origin>,
    pub components: &'a mut Components,
    pub tracker: &'a mut ChangeTracker,
}

impl ComponentReader<'_> {
    /// Returns a reader with the same destination for files in `format`.
    pub fn with_format(&mut self, format: Format) -> ComponentReader<'_> {
        let origin = Arc::new(Origin { format, ..Origin::clone(&self.origin) });
        ComponentReader { origin, components: self.components, tracker: self.tracker }
    }

    /// Tracks `path` for changes. Returns `None` if it is missing or is a symlink that leaves the plugin.
    pub fn inspect_path(&mut self, path: &Path, is_guard: bool) -> Option<PathInfo> {
        let path_info = self.tracker.track_path_within(path, self.origin.root.as_deref());
        self.components.ok_or_report(path_info, is_guard).flatten()
    }

    pub fn read_json(&mut self, file: &Path, is_guard: bool) -> Option<Node> {
        self.inspect_path(file, is_guard)?;
        self.components.ok_or_report(json::read_file(file), is_guard).flatten()
    }

    /// Like [`Self::read_json`], but checks the parent directory of `file` first.
    pub fn read_json_checking_parent(&mut self, file: &Path, is_guard: bool) -> Option<Node> {
        self.inspect_path(file.parent()?, is_guard)?;
        self.read_json(file, is_guard)
    }

    /// Reads `skills/`, `commands/` and `agents/` in `directory`.
    pub fn read_all(&mut self, directory: &Path) {
        self.read_skills(&directory.join("skills"));
        self.read_commands_and_agents(directory);
    }

    pub fn read_commands_and_agents(&mut self, directory: &Path) {
        self.read_markdown(EntryKind::Command, &directory.join("commands"));
        self.read_markdown(EntryKind::Agent, &directory.join("agents"));
    }

    /// Reads each subdirectory of `directory` that contains a `SKILL.md` as a skill.
    pub fn read_skills(&mut self, directory: &Path) {
        let names = self
            .inspect_path(directory, false)
            .and_then(|_| self.components.ok_or_report(disk::list_directory(directory), false));
        for (name, file_type) in names.unwrap_or_default() {
            let skill_directory = directory.join(&name);
            let is_directory = file_type.is_dir()
                || (file_type.is_symlink()
                    && self
                        .inspect_path(&skill_directory, false)
                        .is_some_and(|path_info| path_info.metadata.is_dir()));
            if is_directory && !self.read_skill(&skill_directory, &name) {
                self.check_skill_directory(&skill_directory, &name);
            } else if !is_directory && directory.ends_with("skills") {
                self.check_loose_skill(&skill_directory);
            }
        }
    }

    /// Reads the skill in `directory`. Returns `false` if there is no `SKILL.md`.
    pub fn read_skill(&mut self, directory: &Path, name: &str) -> bool {
        let file = directory.join(SKILL_FILE);
        let path_info = self.inspect_path(&file, false).filter(|path_info| path_info.metadata.is_file());
        path_info.map(|path_info| self.read_entry(EntryKind::Skill, name, file, &path_info)).is_some()
    }

    /// Reads the Markdown file at `path`, or every one under that directory. `a/b.md` is named `a:b`.
    pub fn read_markdown(&mut self, kind: EntryKind, path: &Path) {
        self.walk_markdown(kind, path, &mut Vec::new(), "");
    }

    fn walk_markdown(&mut self, kind: EntryKind, path: &Path, ancestors: &mut Vec<PathBuf>, prefix: &str) {
        let Some(path_info) = self.inspect_path(path, false) else { return };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if !path_info.metadata.is_dir() {
            match name.strip_suffix(".md") {
                Some(stem) if stem.eq_ignore_ascii_case("readme") => {}
                Some(stem) => self.read_entry(kind, &format!("{prefix}{stem}"), path.into(), &path_info),
                None => self.check_markdown_name(path),
            }
            return;
        }
        if path_info.is_symlink && ancestors.iter().any(|directory| real_path(directory) == real_path(path)) {
            return;
        }
        if ancestors.len() > MAX_DIRECTORY_DEPTH {
            let message =
                format!("this directory is not read: it is nested more than {MAX_DIRECTORY_DEPTH} deep");
            return self.components.extensions.report_diagnostic(
                SourceLocation::from_file(path).to_diagnostic(message, "move its files up"),
                false,
            );
        }
        let prefix = if ancestors.is_empty() { String::new() } else { format!("{prefix}{name}:") };
        ancestors.push(path.into());
        for (name, _) in self.components.ok_or_report(disk::list_directory(path), false).unwrap_or_default() {
            if !name.starts_with('.') {
                self.walk_markdown(kind, &path.join(name), ancestors, &prefix);
            }
        }
        ancestors.pop();
    }

    fn read_entry(&mut self, kind: EntryKind, name: &str, file: PathBuf, path_info: &PathInfo) {
        // Trust does not pin Markdown files, so a later commit could otherwise add a symlink that sends a
        // private key to the model.
        let entry = if path_info.is_symlink
            && real_path(&file).extension().is_none_or(|extension| extension != "md")
        {
            Err(SourceLocation::from_file(file)
                .to_diagnostic("this links to a file that is not Markdown", "link to a .md file"))
        } else {
            parse_entry(kind, name, file, &path_info.metadata, &self.origin, self.components)
        };
        let entry = self.components.ok_or_report(entry, false);
        self.components.entries.extend(entry.map(Arc::new));
    }
}
