use std::{io, process::ExitStatus, time::Duration};

use tenon_platform::{
    blocking::run_blocking,
    process::{KillMode, ProcessId, kill_process_group, kill_process_tree},
};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use crate::reaper;

/// The delay between a graceful termination request and a forced kill.
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// A child process and its descendants. Dropping it kills its process group.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    process: tokio::process::Child,
    /// The process group leader. `None` after the group has been stopped or released.
    leader: Option<ProcessId>,
}

impl Child {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        reaper::register_command(&mut command)?;
        let mut process = command.spawn()?;
        tracing::debug!(pid = process.id(), "spawned a process");
        Ok(Self {
            stdin: process.stdin.take(),
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
            leader: process.id().and_then(ProcessId::new),
            process,
        })
    }

    /// Waits for the direct child to exit, not for its background processes. Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    /// Closes stdin and waits up to `exit_timeout` for the child to exit. Then terminates the
    /// remaining process tree, and kills the processes that survive.
    pub async fn stop(&mut self, exit_timeout: Duration) {
        self.stdin = None;
        let Some(leader) = self.leader else { return };
        let has_exited = timeout(exit_timeout, self.process.wait()).await.is_ok();
        tracing::debug!(?leader, has_exited, "stopping a process tree");
        // Finding the members of a tree reads the whole process table.
        let kill_tree = |mode| run_blocking(move || kill_process_tree(leader, mode));
        if !has_exited {
            kill_tree(KillMode::Graceful).await;
            let _ = timeout(TERMINATION_GRACE_PERIOD, self.process.wait()).await;
        }
        kill_tree(KillMode::Forced).await;
        self.leader = None;
        let _ = timeout(TERMINATION_GRACE_PERIOD, self.process.wait()).await;
    }

    /// Lets the child's background processes run until Tenon exits.
    pub fn release_process_group(mut self) {
        self.leader = None;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, KillMode::Forced);
        }
    }
}
