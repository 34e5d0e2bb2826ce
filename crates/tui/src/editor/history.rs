//! The project's prompt history, stored as JSON Lines and loaded on first use.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    mem,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use tenon_config::{Paths, files};
use tenon_platform::blocking::assert_blocking_allowed;

/// When the file exceeds this size, its older half is dropped.
const MAX_FILE_BYTES: u64 = 2 << 20;
/// Longer prompts are kept in memory only.
const MAX_SAVED_PROMPT_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    text: String,
}

/// The file that all sessions of a project append their prompts to. Reading and appending block.
#[derive(Clone)]
pub struct HistoryFile(PathBuf);

impl HistoryFile {
    pub fn new(paths: &Paths) -> Self {
        Self(paths.project_state_file("history").with_extension("jsonl"))
    }

    /// Returns the entries, oldest first. Skips invalid lines, and treats an unreadable file as empty.
    pub fn read_entries(&self) -> Vec<String> {
        assert_blocking_allowed();
        let bytes = fs::read(&self.0).unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).map(|entry: Entry| entry.text).collect()
    }

    pub fn append_entry(&self, text: String) -> io::Result<()> {
        assert_blocking_allowed();
        let _lock = files::acquire_lock(&self.0)?;
        let mut file = files::open_private(&self.0, OpenOptions::new().append(true))?;
        let line = serde_json::to_string(&Entry { version: 1, text })? + "\n";
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            let contents = fs::read(&self.0)?;
            let newer_half = contents[contents.len() / 2..].splitn(2, |&byte| byte == b'\n').nth(1);
            files::write_private(&self.0, newer_half.unwrap_or_default())?;
        }
        Ok(())
    }
}

/// The history in memory. It contains only this process's prompts until the file's entries are merged in.
#[derive(Default)]
pub struct History {
    /// Oldest first.
    entries: Vec<String>,
    is_loaded: bool,
    unsaved_entries: Vec<String>,
    /// During history navigation: the index of the displayed entry, and the draft that it replaced.
    navigation: Option<(usize, String)>,
}

impl History {
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    /// Inserts the entries of the [`HistoryFile`] before this process's own, which they may already include.
    pub fn merge_saved_entries(&mut self, mut saved_entries: Vec<String>) {
        saved_entries.retain(|entry| !self.entries.contains(entry));
        saved_entries.append(&mut self.entries);
        saved_entries.dedup();
        (self.entries, self.is_loaded, self.navigation) = (saved_entries, true, None);
    }

    /// Returns the entries that must be appended to the [`HistoryFile`], oldest first.
    pub fn take_unsaved_entries(&mut self) -> Vec<String> {
        mem::take(&mut self.unsaved_entries)
    }

    pub fn add_entry(&mut self, text: &str) {
        self.navigation = None;
        let text = text.trim_end();
        if text.is_empty() {
            return;
        }
        if text.len() <= MAX_SAVED_PROMPT_BYTES {
            self.unsaved_entries.push(text.into());
        }
        if self.entries.last().is_none_or(|last| last != text) {
            self.entries.push(text.into());
        }
    }

    /// Returns the previous or next entry. Moving past the newest entry returns the saved `draft`.
    pub fn select_adjacent_entry(&mut self, backward: bool, draft: &str) -> Option<String> {
        let index = match (&self.navigation, backward) {
            (None, false) => return None,
            (None, true) => self.entries.len().checked_sub(1)?,
            (Some((index, _)), true) => index.checked_sub(1)?,
            (Some((index, _)), false) => index + 1,
        };
        let draft = self.navigation.take().map_or_else(|| draft.into(), |(_, draft)| draft);
        let Some(entry) = self.entries.get(index) else { return Some(draft) };
        self.navigation = Some((index, draft));
        Some(entry.clone())
    }
}
