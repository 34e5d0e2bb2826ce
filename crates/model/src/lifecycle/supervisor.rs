//! The supervisor: a process that runs one model server for all Tenon processes, and outlives them so that
//! it can stop the server when idle.
//!
//! It communicates with Tenon processes only through two file locks, which the kernel releases however
//! their holder exits. The supervisor holds the running lock, so each server has one supervisor. Tenon
//! processes hold a shared lock on the lease file while they use the server, and set its mtime to the
//! earliest time at which the server may stop.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
    thread,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tenon_exec::Child;
use tenon_platform::signal::{Signal, SignalListener};

const MIN_IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Timers do not advance while the machine is suspended, so the wall clock is checked at least this often.
const MAX_IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(30);

static LAUNCHER: OnceLock<fn() -> io::Result<Command>> = OnceLock::new();

#[derive(Clone, Serialize, Deserialize)]
pub struct SupervisorConfig {
    pub command: Vec<String>,
    pub leases: PathBuf,
}

/// Registers `launcher`, which builds the command for a process that calls [`run_supervisor`]. Required
/// before any server can be started.
pub fn enable_supervisor(launcher: fn() -> io::Result<Command>) {
    let _ = LAUNCHER.set(launcher);
}

/// Spawns the supervisor. `running_lock` must be locked. It is passed as stdin, so the lock stays held.
pub fn spawn_supervisor(
    config: &SupervisorConfig,
    running_lock: File,
    log: File,
    cwd: &Path,
    withheld_env_vars: &[String],
) -> io::Result<()> {
    let mut command = LAUNCHER.get().ok_or_else(|| io::Error::other("no supervisor is registered"))?()?;
    withheld_env_vars.iter().for_each(|name| _ = command.env_remove(name));
    command.arg(serde_json::to_string(config)?).current_dir(cwd);
    let mut supervisor = command.stdin(running_lock).stdout(log.try_clone()?).stderr(log).spawn()?;
    thread::spawn(move || supervisor.wait());
    Ok(())
}

/// Keeps the server running for `duration` from now, unless the lease already expires later.
pub fn extend_lease(lease: &File, duration: Duration) {
    if get_remaining_lease(lease).is_none_or(|remaining| remaining < duration) {
        // On failure the server may stop early, and is restarted when needed.
        let _ = lease.set_modified(SystemTime::now() + duration);
    }
}

fn get_remaining_lease(lease_file: &File) -> Option<Duration> {
    lease_file.metadata().ok()?.modified().ok()?.duration_since(SystemTime::now()).ok()
}

/// The supervisor's entry point. Must be called outside an async runtime. `config` is the process's last
/// argument, a JSON `SupervisorConfig`. Stdout and stderr go to the server's log.
pub fn run_supervisor(config: &str) -> io::Result<()> {
    // Detach from the terminal: its SIGINT and SIGHUP are meant for the parent Tenon process.
    tenon_platform::process::detach_from_terminal()?;
    let config = serde_json::from_str(config)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(supervise_server(config))
}

async fn supervise_server(config: SupervisorConfig) -> io::Result<()> {
    let (program, arguments) = config.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let lease_file = File::open(&config.leases)?;
    let mut terminated = SignalListener::new(Signal::Terminate)?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    let mut server = Child::spawn(command)?;
    tokio::select! {
        status = server.wait() => eprintln!("({})", status?),
        _ = terminated.recv() => {}
        () = lock_when_idle(&lease_file) => {}
    }
    server.stop(Duration::ZERO).await;
    Ok(())
}

/// Waits until the lease expires and locks `lease_file`, so that no process starts to use a stopping server.
async fn lock_when_idle(lease_file: &File) {
    loop {
        tokio::time::sleep(
            get_remaining_lease(lease_file)
                .unwrap_or_default()
                .clamp(MIN_IDLE_CHECK_INTERVAL, MAX_IDLE_CHECK_INTERVAL),
        )
        .await;
        if get_remaining_lease(lease_file).is_none() && lease_file.try_lock().is_ok() {
            // Another process may have extended the lease between the check and the lock.
            if get_remaining_lease(lease_file).is_none() {
                return;
            }
            let _ = lease_file.unlock();
        }
    }
}
