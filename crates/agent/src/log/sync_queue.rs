//! Defers `fsync`, so that a session survives a power failure without slowing down its steps.

use std::{
    collections::BTreeSet,
    mem,
    path::{Path, PathBuf},
    sync::Mutex,
};

use tenon_config::files;
use tenon_platform::fs::sync_path;
use tenon_protocol::Diagnostic;

/// The files and directories that have changed since the last sync.
#[derive(Default)]
pub struct SyncQueue {
    /// Never locked during I/O.
    paths: Mutex<BTreeSet<PathBuf>>,
    /// Held during a sync, so that a second sync also waits for the paths of the first.
    sync_lock: Mutex<()>,
}

impl SyncQueue {
    /// Queues `path`. Call it after the change.
    pub fn add_path(&self, path: &Path) {
        self.paths.lock().expect("not poisoned").insert(path.into());
    }

    /// Calls `create`, which creates, replaces or removes `file`, and queues the directories that this changes:
    /// the missing ancestors of `file` and the first existing one.
    pub fn track_directories<T>(&self, file: &Path, create: impl FnOnce() -> T) -> T {
        let missing_count = file.ancestors().skip(1).take_while(|directory| !directory.exists()).count();
        let result = create();
        file.ancestors().skip(1).take(missing_count + 1).for_each(|directory| self.add_path(directory));
        result
    }

    /// Syncs every queued path, and returns the first error. Blocks.
    pub fn sync_paths(&self) -> Result<(), Diagnostic> {
        let _sync_guard = self.sync_lock.lock().expect("not poisoned");
        let paths = mem::take(&mut *self.paths.lock().expect("not poisoned"));
        let mut result = Ok(());
        for path in &paths {
            result = result.and(sync_path(path).map_err(|error| files::write_error_diagnostic(path, &error)));
        }
        result
    }
}
