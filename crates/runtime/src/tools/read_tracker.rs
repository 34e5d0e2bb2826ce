//! Tracks which parts of each file the model has received, so that `write` replaces nothing else, and so that
//! `edit` and `write` can detect stale reads.
//!
//! A line that `read` returns passes through three states. It is an *excerpt* until a message of the conversation
//! contains it, which redaction or truncation can prevent. It is then *pending* until the model's next reply,
//! because the calls of the current reply were generated without it. After that, it is *received*.

mod byte_ranges;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use tenon_config::files::sha256_hex;
use tenon_protocol::Content;

use self::byte_ranges::ByteRanges;
pub use self::byte_ranges::Replacement;

/// The maximum size of a file that `edit` and `write` can change.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// What a conversation or script has read of each file, keyed by canonical path.
#[derive(Default)]
pub struct ReadTracker {
    state: Mutex<TrackerState>,
    /// For a script, the conversation's tracker. Lookups fall back to it, but reads are not recorded in it.
    parent: Option<Arc<ReadTracker>>,
}

#[derive(Default)]
struct TrackerState {
    files: HashMap<PathBuf, TrackedFile>,
    excerpts: Vec<Excerpt>,
    /// The files that may have pending ranges.
    pending_paths: BTreeSet<PathBuf>,
    /// The files whose entries have changed since they were saved to the session log.
    unsaved_paths: BTreeSet<PathBuf>,
}

/// One version of a file. Offsets refer to its text after the byte order mark, with UTF-16 converted to UTF-8.
#[derive(Clone, Default)]
struct TrackedFile {
    digest: String,
    received: ByteRanges,
    pending: ByteRanges,
}

/// A line of a `read` result, and the range of the file that it shows unmodified.
pub struct ExcerptLine {
    pub text: String,
    pub range: Range<usize>,
}

/// The lines of one `read` result that no message has contained yet.
struct Excerpt {
    path: PathBuf,
    digest: String,
    lines: Vec<ExcerptLine>,
    /// Whether a message has been added since the read. If not, the excerpt belongs to a queued prompt.
    was_compared: bool,
}

/// The state of one file, as the session log stores it. Each range is a `(start, end)` pair of byte offsets.
pub struct SavedRead {
    pub path: PathBuf,
    pub digest: String,
    pub received: Vec<(usize, usize)>,
    pub pending: Vec<(usize, usize)>,
}

#[derive(PartialEq, Eq)]
pub enum ReadState {
    Unread,
    /// The file is as it was read. Holds the ranges that the caller has received.
    Unchanged(ByteRanges),
    Changed,
}

impl TrackerState {
    fn insert_file(&mut self, path: &Path, file: TrackedFile) {
        self.files.insert(path.into(), file);
        self.pending_paths.insert(path.into());
        self.unsaved_paths.insert(path.into());
    }
}

impl ReadTracker {
    pub(crate) fn with_parent(parent: Arc<ReadTracker>) -> Self {
        Self { parent: Some(parent), ..Self::default() }
    }

    fn lock_state(&self) -> MutexGuard<'_, TrackerState> {
        self.state.lock().expect("not poisoned")
    }

    /// Returns the entry for `path` in `state`, or else in the parent.
    fn find_file(&self, state: &TrackerState, path: &Path) -> Option<TrackedFile> {
        state.files.get(path).cloned().or_else(|| self.parent.as_ref()?.lock_state().files.get(path).cloned())
    }

    /// Applies `modify` to the entry for `path`, which starts empty unless it has `digest`.
    fn update_file(&self, path: &Path, digest: String, modify: impl FnOnce(&mut TrackedFile)) {
        let mut state = self.lock_state();
        let file = self.find_file(&state, path).filter(|file| file.digest == digest);
        let mut file = file.unwrap_or(TrackedFile { digest, ..TrackedFile::default() });
        modify(&mut file);
        state.insert_file(path, file);
    }

    /// Records a read of the contents `bytes` whose result has `lines`.
    pub(crate) fn record_excerpt(&self, path: &Path, bytes: &[u8], lines: Vec<ExcerptLine>) {
        let digest = sha256_hex(bytes);
        self.update_file(path, digest.clone(), |_| {});
        self.lock_state().excerpts.push(Excerpt { path: path.into(), digest, lines, was_compared: false });
    }

    /// Records a read of an image, which is neither redacted nor truncated.
    pub(crate) fn record_image(&self, path: &Path, bytes: &[u8]) {
        self.update_file(path, sha256_hex(bytes), |file| file.pending.insert(0..bytes.len()));
    }

    /// Records that the caller already has `range` of the contents `bytes`, because it wrote them or is a script.
    pub(crate) fn record_received(&self, path: &Path, bytes: &[u8], range: Range<usize>) {
        self.update_file(path, sha256_hex(bytes), |file| {
            file.received.insert(range.clone());
            file.pending.insert(range);
        });
    }

    /// Updates the entry for `path` after `replacement` has changed its contents to `bytes`. `is_known` says whether
    /// the caller has the new bytes, given the ranges that it had before.
    pub(crate) fn record_replacement(
        &self,
        path: &Path,
        bytes: &[u8],
        replacement: &Replacement,
        is_known: impl Fn(&ByteRanges) -> bool,
    ) {
        let digest = sha256_hex(bytes);
        let mut state = self.lock_state();
        let Some(mut file) = self.find_file(&state, path) else { return };
        for ranges in [&mut file.received, &mut file.pending] {
            ranges.apply_replacement(replacement, is_known(ranges));
        }
        state.insert_file(path, TrackedFile { digest, ..file });
    }

    pub(crate) fn get_read_state(&self, path: &Path, bytes: &[u8]) -> ReadState {
        let file = self.find_file(&self.lock_state(), path);
        match file {
            None => ReadState::Unread,
            Some(file) if file.digest == sha256_hex(bytes) => ReadState::Unchanged(file.received),
            Some(_) => ReadState::Changed,
        }
    }

    /// Makes the excerpt lines in `content` pending. Call it with the final content of each prompt and tool result.
    pub fn apply_message(&self, content: &[Content]) {
        let mut state = self.lock_state();
        if state.excerpts.is_empty() {
            return;
        }
        let message_lines: HashSet<_> =
            content.iter().filter_map(Content::as_text).flat_map(str::lines).map(str::trim_end).collect();
        let TrackerState { files, excerpts, pending_paths, unsaved_paths } = &mut *state;
        excerpts.retain_mut(|Excerpt { path, digest, lines, was_compared }| {
            let Some(file) = files.get_mut(path).filter(|file| file.digest == *digest) else { return false };
            let line_count = lines.len();
            for line in lines.extract_if(.., |line| message_lines.contains(line.text.trim_end())) {
                file.pending.insert(line.range);
            }
            if lines.len() < line_count {
                pending_paths.insert(path.clone());
                unsaved_paths.insert(path.clone());
            }
            *was_compared = true;
            !lines.is_empty()
        });
    }

    /// Marks the pending ranges as received. Call it for each reply, before its calls run.
    pub fn apply_reply(&self) {
        let mut state = self.lock_state();
        state.excerpts.retain(|excerpt| !excerpt.was_compared);
        for path in mem::take(&mut state.pending_paths) {
            if let Some(file) = state.files.get_mut(&path) {
                file.received.insert_pairs(&mem::take(&mut file.pending).to_pairs());
            }
        }
    }

    /// Forgets the ranges that a summary has replaced. The digests remain, for detecting stale reads.
    pub fn apply_compaction(&self, retains_last_reply: bool) {
        for file in self.lock_state().files.values_mut() {
            file.received = ByteRanges::default();
            if !retains_last_reply {
                file.pending = ByteRanges::default();
            }
        }
    }

    /// Returns the entries that have changed since the last call, except those whose path JSON cannot represent.
    pub fn take_unsaved(&self) -> Vec<SavedRead> {
        let mut state = self.lock_state();
        let paths = mem::take(&mut state.unsaved_paths).into_iter().filter(|path| path.to_str().is_some());
        paths
            .map(|path| {
                let TrackedFile { digest, received, pending } = &state.files[&path];
                SavedRead {
                    digest: digest.clone(),
                    received: received.to_pairs(),
                    pending: pending.to_pairs(),
                    path,
                }
            })
            .collect()
    }

    pub fn restore_entry(&self, SavedRead { path, digest, received, pending }: SavedRead) {
        let mut file = TrackedFile { digest, ..TrackedFile::default() };
        file.received.insert_pairs(&received);
        file.pending.insert_pairs(&pending);
        let mut state = self.lock_state();
        state.pending_paths.insert(path.clone());
        state.files.insert(path, file);
    }
}
