//! Undoes a turn, including the file changes made by `edit` and `write`, and shows those changes as diffs.

use std::path::{Component, Path, PathBuf};

use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Content, ToolDisplay};
use tenon_runtime::Runtime;

use crate::{
    Agent, Error,
    changes::{RestoreError, diff_file, group_changes_by_path, restore_file},
    log::{Record, SessionLog},
};

/// The result of [`Agent::undo_last_turn`].
#[derive(Debug)]
pub struct UndoReport {
    /// The prompt that began the turn.
    pub prompt: String,
    pub restored: Vec<PathBuf>,
    /// The files that were not restored, each with the reason.
    pub skipped: Vec<(PathBuf, RestoreError)>,
    /// The directory with a copy of each file that was replaced or deleted, if there was one.
    pub copies_directory: Option<PathBuf>,
}

impl UndoReport {
    pub fn describe(&self) -> String {
        format!(
            "Undid the last turn.\n{}Changes made by commands and MCP tools are not undone.",
            self.describe_files()
        )
    }

    fn describe_files(&self) -> String {
        let restored = self.restored.iter().map(|path| format!("Restored {}\n", path.display()));
        let skipped = self
            .skipped
            .iter()
            .map(|(path, reason)| format!("Did not restore {}: {reason}\n", path.display()));
        let copies = self
            .copies_directory
            .iter()
            .map(|path| format!("Copies of the replaced and deleted files are in {}\n", path.display()));
        restored.chain(skipped).chain(copies).collect()
    }
}

impl Agent {
    /// Undoes the last turn, and calls `on_records` with the remaining records. After an error the turn remains, and
    /// another call restores the rest of its files.
    pub async fn undo_last_turn(&mut self, on_records: impl FnOnce(&[Record])) -> Result<UndoReport, Error> {
        let (log, runtime) = (self.log.clone(), self.runtime.clone());
        let result = run_blocking(move || revert_last_turn(&log, &runtime)).await;
        self.start_sync();
        let RevertedTurn { mut remaining_records, note, report } = result?;
        let (restored_count, skipped_count) = (report.restored.len(), report.skipped.len());
        tracing::debug!(agent = self.id, restored_count, skipped_count, "turn undone");
        on_records(&remaining_records);
        remaining_records.extend(note);
        self.replay_records(remaining_records);
        Ok(report)
    }

    /// Returns a diff from the original to the current content of each file that the agent changed.
    pub async fn compute_diffs(&self) -> Result<Vec<ToolDisplay>, Error> {
        let (log, runtime) = (self.log.clone(), self.runtime.clone());
        run_blocking(move || {
            let mut diffs = Vec::new();
            for (file, changes) in group_changes_by_path(&log.read_records()?) {
                diffs.extend(diff_file(&log, file, &changes)?.map(|unified| ToolDisplay::Diff {
                    path: runtime.paths.display_relative(file).into(),
                    unified: runtime.scan_and_redact_blocking(unified),
                }));
            }
            Ok(diffs)
        })
        .await
    }
}

struct RevertedTurn {
    /// The records before the turn.
    remaining_records: Vec<Record>,
    /// Tells the model about the files that were not restored.
    note: Option<Record>,
    report: UndoReport,
}

/// Restores the files that the last turn in `log` changed, and then logs the undo.
fn revert_last_turn(log: &SessionLog, runtime: &Runtime) -> Result<RevertedTurn, Error> {
    let mut records = log.read_records()?;
    let start_index = records.iter().rposition(Record::begins_turn).ok_or(Error::NothingToUndo)?;
    let turn = records.split_off(start_index);
    let Record::Prompt { content, original_input, .. } = &turn[0] else {
        unreachable!("a turn begins with a prompt")
    };
    let prompt = original_input.clone().unwrap_or_else(|| Content::join_text(content));
    let mut report = UndoReport { prompt, restored: Vec::new(), skipped: Vec::new(), copies_directory: None };
    let (copies_directory, mut has_copies) = (select_copies_directory(log), false);
    for (file, changes) in group_changes_by_path(&turn) {
        let display_path = runtime.paths.display_relative(file).into();
        let copy_path = copies_directory.join(get_relative_copy_path(file, &runtime.paths.cwd));
        match restore_file(log, file, &changes, &copy_path) {
            Ok(()) => report.restored.push(display_path),
            Err(error) => report.skipped.push((display_path, error)),
        }
        has_copies |= copy_path.exists();
    }
    report.copies_directory = has_copies.then_some(copies_directory);
    if report.skipped.iter().any(|(_, error)| error.is_retryable()) {
        return Err(Error::UndoIncomplete { details: report.describe_files() });
    }
    let note = (!report.skipped.is_empty()).then(|| {
        let files =
            Vec::from_iter(report.skipped.iter().map(|(file, _)| file.display().to_string())).join(", ");
        let text = format!("The user undid a turn, but its edits remain in: {files}.");
        Record::new_note(runtime.scan_and_redact_blocking(text))
    });
    log.write_records(&Vec::from_iter([Record::Undo].into_iter().chain(note.clone()))).map_err(
        |diagnostic| Error::UndoIncomplete { details: format!("{}{diagnostic}\n", report.describe_files()) },
    )?;
    Ok(RevertedTurn { remaining_records: records, note, report })
}

/// Returns a directory that no earlier undo of the session has used.
fn select_copies_directory(log: &SessionLog) -> PathBuf {
    let mut candidates = (1_u32..).map(|number| log.attachments_directory().join(format!("undo-{number}")));
    candidates.find(|directory| !directory.exists()).expect("the range is unbounded")
}

/// Returns `project/PATH` for a `file` under `cwd`, and `root/PATH` for any other.
fn get_relative_copy_path(file: &Path, cwd: &Path) -> PathBuf {
    let (base, path) = file.strip_prefix(cwd).map_or(("root", file), |relative| ("project", relative));
    let names = path.components().filter(|component| matches!(component, Component::Normal(_)));
    Path::new(base).components().chain(names).collect()
}
