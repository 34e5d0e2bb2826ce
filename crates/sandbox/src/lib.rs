//! Runs a command with write access to the listed paths only, and without network access.

#[cfg_attr(target_os = "linux", path = "bubblewrap.rs")]
#[cfg_attr(not(target_os = "linux"), path = "seatbelt.rs")]
mod backend;
#[cfg(target_os = "linux")]
mod placeholders;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tenon_exec::{Capture, Environment, Run, RunOutcome};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

/// The reason that no sandbox is available.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("bubblewrap is not installed (no `bwrap` on PATH)")]
    BubblewrapNotInstalled,
    #[error("this operating system has no supported sandbox")]
    UnsupportedPlatform,
    /// `reason` is the output of the test command, or the error from spawning it.
    #[error("{} failed to run a test command: {reason}", program.display())]
    ProbeFailed { program: PathBuf, reason: String },
}

/// The file system access of a sandboxed command. Unlisted paths are read-only. Symlinks must be
/// resolved. Where two paths overlap, the longer one takes precedence.
#[derive(Debug, Clone, Default)]
pub struct SandboxPaths {
    pub writable: Vec<PathBuf>,
    /// These need not exist. If the command can create one, it is renamed after the command exits.
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The `read_only` paths that must never be created, even briefly, because an unsandboxed program
    /// would execute them.
    pub auto_executed: Vec<PathBuf>,
    /// An empty file that the command cannot write. It is mounted over the placeholders of missing paths.
    pub empty_file: PathBuf,
    /// Files that are read-only if they exist, and otherwise removed after the command exits.
    pub remove_if_created: Vec<PathBuf>,
}

/// A sandbox that is known to work on this machine.
pub struct Sandbox {
    program: PathBuf,
}

/// A command ready to run in the sandbox. Write `input` to its stdin, and hold `guard` until it exits.
pub struct SandboxedCommand {
    pub command: Command,
    pub input: Vec<u8>,
    pub guard: CleanupGuard,
}

/// Cleans up after a sandboxed command when dropped.
pub struct CleanupGuard {
    remove_if_created: Vec<PathBuf>,
    _backend: backend::Guard,
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        for file in &self.remove_if_created {
            let _ = std::fs::remove_file(file);
        }
    }
}

impl Sandbox {
    /// Finds the sandbox program, and verifies it by running a test command.
    pub async fn detect_backend(environment: &Environment) -> Result<Self, SandboxError> {
        let result = Self::probe_backend(environment).await;
        match &result {
            Ok(Self { program }) => tracing::debug!(?program, "sandbox is available"),
            Err(SandboxError::ProbeFailed { program, .. }) => {
                tracing::warn!(?program, "sandbox probe failed")
            }
            Err(error) => tracing::debug!(%error, "sandbox is unavailable"),
        }
        result
    }

    async fn probe_backend(environment: &Environment) -> Result<Self, SandboxError> {
        let sandbox = Self { program: backend::find_program(environment)? };
        let mut output = Capture::new(2048);
        let probe = async {
            let SandboxedCommand { command, input, .. } =
                sandbox.build_command(environment, Path::new("/"), "exit 0", &SandboxPaths::default())?;
            let run = Run { command, input: &input, timeout: Duration::from_secs(20), merge_streams: true };
            run.wait(&CancellationToken::new(), |_, bytes| output.push(bytes)).await
        };
        let reason = match probe.await {
            Ok(RunOutcome::Exited(0)) => return Ok(sandbox),
            Ok(_) => output.take_text(),
            Err(error) => error.to_string(),
        };
        Err(SandboxError::ProbeFailed { program: sandbox.program, reason: reason.trim().into() })
    }

    /// Returns a command that runs the shell `script` in `cwd`, restricted to `paths`. Waits for a file lock
    /// on each writable path, so async code calls it through `run_blocking`.
    pub fn build_command(
        &self,
        environment: &Environment,
        cwd: &Path,
        script: &str,
        paths: &SandboxPaths,
    ) -> io::Result<SandboxedCommand> {
        let (existing, remove_if_created): (Vec<_>, _) =
            paths.remove_if_created.iter().cloned().partition(|file| file.exists());
        let paths = SandboxPaths { read_only: [&paths.read_only[..], &existing].concat(), ..paths.clone() };
        let mut command = environment.build_command(&self.program);
        let (input, _backend) = backend::add_sandbox_arguments(&mut command, &paths)?;
        command.args(environment.build_shell_arguments(script)).current_dir(cwd);
        Ok(SandboxedCommand { command, input, guard: CleanupGuard { remove_if_created, _backend } })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Write,
    Read,
    None,
}

impl SandboxPaths {
    /// Returns every path with its access level, each before the entries that override it.
    fn sort_by_precedence(&self) -> Vec<(&Path, Access)> {
        let groups =
            [(&self.writable, Access::Write), (&self.read_only, Access::Read), (&self.hidden, Access::None)];
        let mut entries: Vec<_> = (groups.into_iter())
            .flat_map(|(paths, access)| paths.iter().map(move |path| (path.as_path(), access)))
            .collect();
        entries.sort();
        entries.dedup();
        entries
    }
}
