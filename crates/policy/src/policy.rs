//! The rule set. [`Policy::evaluate_call`] evaluates a tool call against it.

use std::path::{Path, PathBuf};

use tenon_protocol::SourceLocation;

use crate::{
    Decision, FileSystem, PolicyPaths, Rule, ScanResult,
    access::Access,
    rule::{PathPattern, RuleTarget},
    shell::could_parse_as_option,
};

/// The active rules and the paths that they are relative to.
#[derive(Debug, Clone)]
pub struct Policy {
    pub(crate) paths: PolicyPaths,
    pub(crate) allow: Vec<RuleEntry>,
    pub(crate) ask: Vec<RuleEntry>,
    pub(crate) deny: Vec<RuleEntry>,
    pub(crate) unreadable_guard: Option<SourceLocation>,
}

/// A rule together with its decision and the location where it is defined.
#[derive(Debug, Clone)]
pub(crate) struct RuleEntry {
    pub decision: Decision,
    pub rule: Rule,
    pub source: SourceLocation,
}

impl Policy {
    pub fn new(paths: PolicyPaths) -> Self {
        Self { paths, allow: Vec::new(), ask: Vec::new(), deny: Vec::new(), unreadable_guard: None }
    }

    pub fn add_rule(&mut self, decision: Decision, rule: Rule, source: SourceLocation) {
        let entry = self.create_entry(decision, rule, source);
        match decision {
            Decision::Allow => self.allow.push(entry),
            Decision::Ask => self.ask.push(entry),
            Decision::Deny => self.deny.push(entry),
        }
    }

    /// Records a rule, hook or settings file that could not be read and might have blocked a call.
    /// Afterwards no call with an effect is approved automatically, in any mode.
    pub fn add_unreadable_guard(&mut self, source: SourceLocation) {
        self.unreadable_guard.get_or_insert(source);
    }

    /// Returns `true` if [`Self::add_unreadable_guard`] was called, so that any file may be under a deny rule.
    pub fn has_unreadable_guard(&self) -> bool {
        self.unreadable_guard.is_some()
    }

    /// Allows reading `directory`, a canonical path, without approval.
    pub fn add_readable_directory(&mut self, directory: PathBuf) {
        if !self.paths.readable.contains(&directory) {
            self.paths.readable.push(directory);
        }
    }

    /// Finds the paths under `root` that need an individual check: likely secrets, paths that match a deny or
    /// ask rule, and file names that could be parsed as options.
    pub(crate) fn find_sensitive_paths(&self, root: &Path, file_system: &dyn FileSystem) -> ScanResult {
        let patterns =
            self.deny.iter().chain(&self.ask).filter_map(|entry| get_restricted_pattern(entry, Access::Edit));
        file_system.find_paths(root, &|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.paths.is_likely_secret(path)
                || could_parse_as_option(&name)
                || patterns.clone().any(|pattern| pattern.matches(path, true, &self.paths, file_system))
        })
    }

    /// Returns the deny and ask rules on paths. Policies with equal lists may share cached directory scans.
    pub fn list_path_restrictions(&self) -> Vec<String> {
        let entries = self.deny.iter().chain(&self.ask);
        let entries = entries.filter(|entry| get_restricted_pattern(entry, Access::Edit).is_some());
        entries.map(|entry| entry.rule.to_string()).collect()
    }

    /// Returns `true` if `path` is a likely secret or matches a deny or ask rule on reading, in any mode. Does
    /// not resolve symlinks in `path`.
    pub fn may_restrict_reading(&self, path: &Path, file_system: &dyn FileSystem) -> bool {
        let entries = self.deny.iter().chain(&self.ask);
        let mut patterns = entries.filter_map(|entry| get_restricted_pattern(entry, Access::Read));
        self.paths.is_likely_secret(path)
            || patterns.any(|pattern| pattern.matches(path, true, &self.paths, file_system))
    }

    pub(crate) fn create_entry(
        &self,
        decision: Decision,
        mut rule: Rule,
        source: SourceLocation,
    ) -> RuleEntry {
        rule.resolve_paths(&self.paths);
        RuleEntry { decision, rule, source }
    }
}

/// Returns the path pattern for which a deny or ask rule restricts `access`. An edit reveals file contents,
/// so `read` rules also restrict edits.
pub(crate) fn get_restricted_pattern(entry: &RuleEntry, access: Access) -> Option<&PathPattern> {
    match (&entry.rule.target, access) {
        (RuleTarget::Read(pattern), _) | (RuleTarget::Edit(pattern), Access::Edit) => Some(pattern),
        _ => None,
    }
}
