//! Terminates Tenon's child processes and removes its temporary files when Tenon exits, even after `kill -9`.
//!
//! A killed process cannot clean up, so a helper process does. It is spawned with the first child or
//! temporary file and reads a pipe, which the kernel closes when Tenon exits.
//!
//! The pipe carries native-endian `u32` frames. Each child writes its process ID before `exec`. A frame with
//! `PATH_FRAME_FLAG` holds one byte of a NUL-terminated temporary path, so the two kinds can interleave.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    mem,
    path::Path,
    process::{self, Stdio},
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    thread,
    time::{Duration, Instant, SystemTime},
};

use tenon_platform::{
    pipe::poll_stdin,
    process::{
        KillMode, ProcessId, configure_new_process_group, configure_new_session, find_session_processes,
        is_process_group_alive, kill_process, kill_process_group,
    },
    staged_file,
};
use tokio::process::Command;

/// Inherited by all descendants, so that those that leave their session can still be found.
const OWNER_VARIABLE: &str = "TENON_OWNER";
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_millis(500);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const LIVENESS_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// No process ID has this bit.
const PATH_FRAME_FLAG: u32 = 1 << 31;
/// The smallest `PIPE_BUF` that POSIX allows. A longer write could be split within a frame.
const MAX_ATOMIC_WRITE_BYTES: usize = 512;
/// A temporary path exists only during one write, so older paths are forgotten.
const MAX_TEMPORARY_PATHS: usize = 1_024;

static LAUNCHER: OnceLock<fn() -> io::Result<process::Command>> = OnceLock::new();
static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);

struct Reaper {
    process: process::Child,
    pipe: Arc<io::PipeWriter>,
    owner: String,
}

/// Sets the command that spawns a process calling [`run_reaper`]. No reaper runs until it is set.
pub fn set_launcher(launcher: fn() -> io::Result<process::Command>) {
    let _ = LAUNCHER.set(launcher);
    staged_file::set_cleanup_handler(|path| {
        if let Err(error) = register_temporary_path(path) {
            tracing::warn!(path = %path.display(), %error, "cannot register a temporary file with the reaper");
        }
    });
}

/// Makes the reaper terminate all remaining children, and waits for it. Call this just before exiting.
pub fn stop_reaper() {
    if let Some(Reaper { mut process, pipe, .. }) = REAPER.lock().expect("not poisoned").take() {
        drop(pipe);
        let _ = process.wait();
    }
}

/// Makes the child of `command` lead a new session, and send its process ID to the reaper.
pub(crate) fn register_command(command: &mut Command) -> io::Result<()> {
    let reaper = lock_running_reaper()?;
    let pipe = reaper.as_ref().map(|reaper| {
        command.env(OWNER_VARIABLE, &reaper.owner);
        reaper.pipe.clone()
    });
    configure_new_session(command.as_std_mut(), pipe);
    Ok(())
}

/// Makes the reaper remove `path` if it still exists when Tenon exits.
fn register_temporary_path(path: &Path) -> io::Result<()> {
    let bytes = path.as_os_str().as_encoded_bytes().iter().chain(&[0]);
    let frames = Vec::from_iter(bytes.flat_map(|&byte| (PATH_FRAME_FLAG | u32::from(byte)).to_ne_bytes()));
    // The lock keeps the frames of two paths apart.
    let Some(reaper) = &*lock_running_reaper()? else { return Ok(()) };
    frames.chunks(MAX_ATOMIC_WRITE_BYTES).try_for_each(|chunk| (&*reaper.pipe).write_all(chunk))
}

/// Spawns the reaper unless it is running. The guard holds `None` if no launcher is set.
fn lock_running_reaper() -> io::Result<MutexGuard<'static, Option<Reaper>>> {
    let mut reaper = REAPER.lock().expect("not poisoned");
    let needs_reaper = reaper.as_mut().is_none_or(|reaper| !matches!(reaper.process.try_wait(), Ok(None)));
    if needs_reaper && let Some(launcher) = LAUNCHER.get() {
        *reaper = Some(Reaper::start(launcher()?)?);
    }
    Ok(reaper)
}

impl Reaper {
    fn start(mut command: process::Command) -> io::Result<Self> {
        let (input, pipe) = io::pipe()?;
        let start_time_nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let owner = format!("{}-{start_time_nanos}", process::id());
        // A separate process group, so that a signal to Tenon's group does not kill the reaper.
        configure_new_process_group(&mut command);
        command.arg(&owner).env_clear().current_dir("/");
        let process = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        tracing::debug!(pid = process.id(), "spawned the reaper");
        Ok(Self { process, pipe: Arc::new(pipe), owner })
    }
}

/// The reaper's main function. `owner` is its last command-line argument.
pub fn run_reaper(owner: &str) {
    let Registrations { leaders, has_children, temporary_paths } = read_registrations();
    temporary_paths.iter().for_each(|path| staged_file::remove_temporary_file(path));
    if !has_children {
        return;
    }
    let marker = format!("{OWNER_VARIABLE}={owner}");
    for (mode, timeout) in [(KillMode::Graceful, TERMINATION_GRACE_PERIOD), (KillMode::Forced, KILL_TIMEOUT)]
    {
        let deadline = Instant::now() + timeout;
        let mut signaled = Vec::new();
        while Instant::now() < deadline {
            let survivors = find_session_processes(&leaders, Some(&marker));
            if survivors.is_empty() {
                return;
            }
            for &pid in survivors.iter().filter(|pid| !signaled.contains(*pid)) {
                let _ = if leaders.contains(&pid) {
                    kill_process_group(pid, mode)
                } else {
                    kill_process(pid, mode)
                };
            }
            signaled = survivors;
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// What Tenon has sent to the reaper.
#[derive(Default)]
struct Registrations {
    /// The session leaders whose process groups are alive.
    leaders: Vec<ProcessId>,
    /// Whether any child was ever registered. Its descendants can outlive its process group.
    has_children: bool,
    temporary_paths: VecDeque<Vec<u8>>,
}

/// Collects registrations until Tenon exits. Removes exited process groups every
/// `LIVENESS_CHECK_INTERVAL`, long before the system could reuse their IDs for unrelated processes.
fn read_registrations() -> Registrations {
    let mut input = io::stdin().lock();
    let (mut registrations, mut partial_path) = (Registrations::default(), Vec::new());
    // Larger than stdin's own buffer, so reads bypass it and leave no data that `poll_stdin` cannot see.
    let mut buffer = [0; 1 << 16];
    loop {
        let Registrations { leaders, has_children, temporary_paths } = &mut registrations;
        let is_readable = poll_stdin((!leaders.is_empty()).then_some(LIVENESS_CHECK_INTERVAL));
        leaders.retain(|&leader| is_process_group_alive(leader));
        if !is_readable {
            continue;
        }
        let Ok(byte_count @ 1..) = input.read(&mut buffer) else { return registrations };
        for &frame in buffer[..byte_count].as_chunks().0 {
            match u32::from_ne_bytes(frame) {
                id @ ..PATH_FRAME_FLAG => {
                    leaders.extend(ProcessId::new(id));
                    *has_children = true;
                }
                PATH_FRAME_FLAG => temporary_paths.push_back(mem::take(&mut partial_path)),
                path_frame => partial_path.push(path_frame as u8),
            }
        }
        temporary_paths.drain(..temporary_paths.len().saturating_sub(MAX_TEMPORARY_PATHS));
    }
}
