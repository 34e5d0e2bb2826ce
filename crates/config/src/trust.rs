//! Project trust: records what the user agreed to let a project run or allow, and detects later changes.

mod capability;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use tenon_platform::FileFingerprint;
use tenon_protocol::Diagnostic;

pub use self::capability::{Capability, list_capabilities};
use crate::{
    Extensions, Paths, files,
    referenced_files::{self, ReferencedFile},
};

/// A referenced file up to this size is stored in full, so that a change can be shown as a diff.
const MAX_DIFFABLE_BYTES: usize = 64 * 1024;
const MAX_HASHED_FILE_BYTES: u64 = 512 << 20;

/// Everything that a project would run or allow, as shown to the user and stored in the trust record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustSummary {
    /// The `Display` form of each [`Capability`].
    pub lines: Vec<String>,
    /// The fingerprint (text or hash) of each project file that a command references, by relative path.
    pub files: BTreeMap<String, String>,
    /// The keys of `files` that only the user's own commands reference.
    #[serde(skip)]
    user_files: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TrustState {
    Trusted,
    Untrusted,
    /// The project was trusted, but its [`TrustSummary`] has changed since.
    Stale {
        diff: String,
    },
}

#[derive(Serialize, Deserialize)]
struct TrustRecord {
    version: u32,
    /// The project path. Informational only: it identifies the project to a person reading the file.
    project: String,
    #[serde(rename = "claims")]
    summary: TrustSummary,
    /// `false` in older records, which pin the files of the user's own commands only in a git clone.
    #[serde(default, rename = "pinsUserFiles")]
    pins_user_files: bool,
}

impl TrustRecord {
    /// Returns the summary that the user agreed to. An older record is extended with the files of `current`
    /// that it did not pin and that have not changed since it was written.
    fn into_summary(self, current: &TrustSummary, paths: &Paths) -> TrustSummary {
        let mut summary = self.summary;
        if self.pins_user_files {
            return summary;
        }
        let record_fingerprint = FileFingerprint::from_path(&record_file(paths));
        for name in &current.user_files {
            if FileFingerprint::from_path(&paths.project.join(name)).is_as_old_as(&record_fingerprint) {
                summary.files.entry(name.clone()).or_insert_with(|| current.files[name].clone());
            }
        }
        if summary.files.len() > current.files.len() && referenced_files::is_home_project(paths) {
            summary.files.retain(|name, _| current.files.contains_key(name));
        }
        summary
    }
}

impl TrustSummary {
    /// Summarizes `project`. Fingerprints those `project_files` that are inside the project directory, and
    /// those `user_files`, which the user's own commands reference, that are the project's code.
    pub fn new(
        project: &Extensions,
        project_files: &[ReferencedFile],
        user_files: &[ReferencedFile],
        paths: &Paths,
    ) -> Self {
        let get_name =
            |file: &ReferencedFile| Some(file.path.strip_prefix(&paths.project).ok()?.display().to_string());
        let user_files = || user_files.iter().filter(|file| file.is_project_code);
        let files = (project_files.iter().chain(user_files()))
            .filter_map(|file| Some((get_name(file)?, compute_fingerprint(&file.path, paths))));
        let is_user_only = |file: &&ReferencedFile| project_files.iter().all(|other| other.path != file.path);
        Self {
            lines: list_capabilities(project).iter().map(Capability::to_string).collect(),
            files: files.collect(),
            user_files: user_files().filter(is_user_only).filter_map(get_name).collect(),
        }
    }

    /// Compares this summary with the stored trust record.
    pub fn check_trust(&self, paths: &Paths) -> TrustState {
        match files::read_state::<TrustRecord>(&record_file(paths)) {
            Ok(None) => TrustState::Untrusted,
            Ok(Some(record)) => match record.into_summary(self, paths) {
                trusted if trusted.covers_summary(self) => TrustState::Trusted,
                trusted => TrustState::Stale { diff: trusted.diff_against(self) },
            },
            Err(diagnostic) => {
                TrustState::Stale { diff: format!("{}: {}\n", diagnostic.source, diagnostic.message) }
            }
        }
    }

    /// Stores this summary as the project's trust record.
    pub fn grant_trust(&self, paths: &Paths) -> Result<(), Diagnostic> {
        let record = TrustRecord {
            version: 1,
            project: paths.project.display().to_string(),
            summary: self.clone(),
            pins_user_files: true,
        };
        tracing::debug!(project = ?paths.project, capability_count = self.lines.len(), "granting trust");
        let file = record_file(paths);
        let json = serde_json::to_vec_pretty(&record).map_err(io::Error::from);
        json.and_then(|json| files::write_private(&file, &json))
            .map_err(|error| files::write_error_diagnostic(&file, &error))
    }

    /// Returns the text shown to the user before the trust prompt.
    pub fn render_review(&self, trust: &TrustState, paths: &Paths) -> String {
        let mut text = format!("With your trust, {} can use:\n", paths.project.display());
        text.extend(self.lines.iter().map(|line| format!("  {line}\n")));
        text.extend(self.files.keys().map(|name| match paths.project.join(name) {
            path if path.is_dir() => format!("  the files in {name}, as they are now\n"),
            path if path.exists() => format!("  the file {name}, as it is now\n"),
            _ => format!("  the file {name}, for as long as it does not exist\n"),
        }));
        text += "  its commands, skills and subagents\n";
        text += "  any of its code that your own hooks and servers load\n";
        if let TrustState::Stale { diff } = trust {
            text += &format!("\nChanged since you last trusted it:\n{diff}");
        }
        text
    }

    /// Returns `true` if `new` equals `self` apart from missing capabilities that are safe to remove.
    fn covers_summary(&self, new: &TrustSummary) -> bool {
        self.files == new.files
            && new.subtract_capabilities(self).next().is_none()
            && self.subtract_capabilities(new).all(|removed| removed.is_safe_to_remove())
    }

    /// Returns the capabilities of `self` that `other` lacks.
    fn subtract_capabilities(&self, other: &TrustSummary) -> impl Iterator<Item = Capability> {
        self.lines.iter().filter(|line| !other.lines.contains(line)).map(|line| Capability::from_line(line))
    }

    fn diff_against(&self, new: &TrustSummary) -> String {
        let removed = self.subtract_capabilities(new).map(|capability| format!("- {capability}\n"));
        let added = new.subtract_capabilities(self).map(|capability| format!("+ {capability}\n"));
        let mut diff: String = removed.chain(added).collect();
        for name in self.files.keys().chain(new.files.keys().filter(|name| !self.files.contains_key(*name))) {
            let [before, after] =
                [self, new].map(|summary| summary.files.get(name).map_or("", String::as_str));
            diff += &TextDiff::from_lines(before, after).unified_diff().header(name, name).to_string();
        }
        diff
    }
}

/// Deletes the project's trust record. Returns `true` if there was one.
pub fn revoke_trust(paths: &Paths) -> Result<bool, Diagnostic> {
    let file = record_file(paths);
    match fs::remove_file(&file) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(files::write_error_diagnostic(&file, &error)),
    }
}

pub fn record_file(paths: &Paths) -> PathBuf {
    paths.project_state_file("trust")
}

/// Returns the value stored in [`TrustSummary::files`] for `path`.
pub fn compute_fingerprint(path: &Path, paths: &Paths) -> String {
    if path.is_dir() {
        return referenced_files::list_executable_candidates(path);
    }
    // A sandbox placeholder is not a regular file, so it counts as missing.
    if !path.is_file() {
        return "no such file\n".into();
    }
    let resolved = files::real_path(path);
    // Hash files that may hold secrets, so that their text reaches neither a diff nor the trust record.
    let may_hold_secrets = !resolved.starts_with(&paths.project)
        || resolved.file_name().is_some_and(|name| name.to_string_lossy().contains(".env"));
    match files::read_limited(path, MAX_HASHED_FILE_BYTES) {
        Ok(bytes) => match str::from_utf8(&bytes) {
            Ok(text) if text.len() <= MAX_DIFFABLE_BYTES && !may_hold_secrets => text.into(),
            _ => format!("sha256 {}\n", files::sha256_hex(&bytes)),
        },
        Err(error) => {
            let metadata = path.metadata().ok();
            let modified = metadata
                .as_ref()
                .and_then(|metadata| metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok());
            let size = metadata.map_or(0, |metadata| metadata.len());
            format!(
                "not read: {error}; {size} bytes, modified at {}\n",
                modified.unwrap_or_default().as_nanos()
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ALLOW_RULE: &str = "allow shell(make *)";
    const HOOK: &str = "hook beforeTool (60 s) runs: ./guard";

    fn parse_summary(lines: &[&str]) -> TrustSummary {
        serde_json::from_value(json!({ "lines": lines, "files": {} })).unwrap()
    }

    #[test]
    fn only_the_removal_of_an_allow_rule_keeps_trust() {
        let trusted = parse_summary(&[ALLOW_RULE, HOOK]);
        assert!(trusted.covers_summary(&parse_summary(&[HOOK])));
        assert!(!trusted.covers_summary(&parse_summary(&[ALLOW_RULE])));
        assert!(!trusted.covers_summary(&parse_summary(&[ALLOW_RULE, HOOK, "allow shell(*)"])));
    }
}
