//! Locates saved sessions. Each project has a directory, which has one file per session.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use jiff::{Timestamp, tz::TimeZone};
use tenon_config::Paths;
use tenon_platform::blocking::assert_blocking_allowed;

use super::record::Record;
use crate::Error;

/// A saved session.
pub struct SavedSession {
    pub id: String,
    pub path: PathBuf,
    pub updated: SystemTime,
}

impl SavedSession {
    pub fn local_time(&self) -> String {
        let updated = Timestamp::try_from(self.updated).unwrap_or_default();
        updated.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
    }

    /// Returns the session's title (the start of its first prompt) and its initial working directory.
    pub fn read_title_and_cwd(&self) -> Option<(String, PathBuf)> {
        assert_blocking_allowed();
        let mut first_line = String::new();
        BufReader::new(File::open(&self.path).ok()?.take(1 << 16)).read_line(&mut first_line).ok()?;
        match serde_json::from_str(&first_line).ok()? {
            Record::Session { title, cwd, .. } => Some((title, cwd)),
            _ => None,
        }
    }
}

pub(crate) fn get_session_path(paths: &Paths, id: &str) -> PathBuf {
    get_project_directory(paths).join(format!("{id}.jsonl"))
}

fn get_project_directory(paths: &Paths) -> PathBuf {
    paths.data.join("sessions").join(paths.project_key())
}

fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    assert_blocking_allowed();
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Returns the sessions of this project, or of every project if `all_projects`, most recent first.
pub fn list_sessions(paths: &Paths, all_projects: bool) -> Vec<SavedSession> {
    let directories = if all_projects {
        list_directory(&paths.data.join("sessions")).collect()
    } else {
        vec![get_project_directory(paths)]
    };
    let to_saved_session = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned();
        Some(SavedSession { id, updated: fs::metadata(&path).ok()?.modified().ok()?, path })
    };
    let mut sessions: Vec<_> = directories
        .iter()
        .flat_map(|directory| list_directory(directory))
        .filter_map(to_saved_session)
        .collect();
    sessions.sort_by_key(|session| Reverse(session.updated));
    sessions
}

/// Returns the session whose ID starts with `prefix`, or this project's most recent if `prefix` is `None`.
pub fn find_session(paths: &Paths, prefix: Option<&str>) -> Result<SavedSession, Error> {
    let mut sessions = list_sessions(paths, prefix.is_some());
    let Some(prefix) = prefix else {
        return sessions.into_iter().next().ok_or(Error::NoSavedSession);
    };
    sessions.retain(|session| !prefix.is_empty() && session.id.starts_with(prefix));
    match sessions.len() {
        1 => Ok(sessions.remove(0)),
        0 => Err(Error::UnknownSession { id_prefix: prefix.into() }),
        match_count => Err(Error::AmbiguousSession { id_prefix: prefix.into(), match_count }),
    }
}
