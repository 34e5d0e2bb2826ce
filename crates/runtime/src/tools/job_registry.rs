//! The background commands of a session.

use std::{
    io,
    sync::{Arc, Mutex, OnceLock},
};

use futures::future::join_all;
use tenon_exec::{Capture, DiscardedRange, RunOutcome};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// The maximum amount of a command's output that is captured, and that a job buffers between two polls.
pub(super) const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// A job's id is its 1-based index in the list.
#[derive(Default)]
pub struct JobRegistry(Mutex<Vec<Arc<BackgroundJob>>>);

impl JobRegistry {
    /// Registers a job and returns it with its id. The caller runs `command`, and reports to the job.
    pub(super) fn add_job(&self, command: String, sandboxed: bool) -> (usize, Arc<BackgroundJob>) {
        let job = Arc::new(BackgroundJob {
            command,
            sandboxed,
            stop_token: CancellationToken::new(),
            unread_output: Mutex::new(Capture::new(MAX_OUTPUT_BYTES)),
            partial_secret: Mutex::default(),
            output_ready: Notify::new(),
            outcome: OnceLock::new(),
            exit_token: CancellationToken::new(),
        });
        let mut jobs = self.0.lock().expect("not poisoned");
        jobs.push(job.clone());
        (jobs.len(), job)
    }

    pub(super) fn get(&self, id: usize) -> Option<Arc<BackgroundJob>> {
        self.0.lock().expect("not poisoned").get(id.checked_sub(1)?).cloned()
    }

    fn list_all(&self) -> Vec<Arc<BackgroundJob>> {
        self.0.lock().expect("not poisoned").clone()
    }

    /// Returns the id and command of each running job.
    pub fn list_running(&self) -> Vec<(usize, String)> {
        let running = (1..).zip(self.list_all()).filter(|(_, job)| job.outcome().is_none());
        running.map(|(id, job)| (id, job.command.clone())).collect()
    }

    pub async fn stop_all(&self) {
        join_all(self.list_all().iter().map(|job| job.stop())).await;
    }
}

pub(super) struct BackgroundJob {
    pub command: String,
    pub sandboxed: bool,
    /// Canceled to terminate the command.
    pub stop_token: CancellationToken,
    unread_output: Mutex<Capture>,
    /// The end of the last poll's output, if it could be the start of a secret. The next poll returns it.
    partial_secret: Mutex<String>,
    output_ready: Notify,
    outcome: OnceLock<io::Result<RunOutcome>>,
    /// Canceled once `outcome` is set.
    exit_token: CancellationToken,
}

impl BackgroundJob {
    pub fn append_output(&self, bytes: &[u8]) {
        self.unread_output.lock().expect("not poisoned").push(bytes);
        self.output_ready.notify_one();
    }

    pub fn take_output(&self) -> (String, Option<DiscardedRange>) {
        self.unread_output.lock().expect("not poisoned").take_output()
    }

    pub fn hold_partial_secret(&self, text: String) {
        self.partial_secret.lock().expect("not poisoned").push_str(&text);
    }

    pub fn take_partial_secret(&self) -> String {
        std::mem::take(&mut self.partial_secret.lock().expect("not poisoned"))
    }

    pub fn set_outcome(&self, outcome: io::Result<RunOutcome>) {
        _ = self.outcome.set(outcome);
        self.exit_token.cancel();
    }

    /// Returns how the command ended, or `None` while it is running.
    pub fn outcome(&self) -> Option<&io::Result<RunOutcome>> {
        self.outcome.get()
    }

    /// Waits until there is new output or the command has ended.
    pub async fn wait_for_update(&self) {
        self.exit_token.run_until_cancelled(self.output_ready.notified()).await;
    }

    pub async fn stop(&self) {
        self.stop_token.cancel();
        self.exit_token.cancelled().await;
    }
}
