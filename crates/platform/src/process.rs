//! Process groups, sessions, process trees and resource limits.

use std::{
    env,
    io::{self, PipeWriter},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    sync::Arc,
};

use rustix::process::{self as system, Pid, Rlimit, Signal};

/// The shell that every installation of the operating system has.
pub const SYSTEM_SHELL: &str = "/bin/sh";

/// Identifies a process, and the process group or session that it leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessId(Pid);

impl ProcessId {
    /// Returns `None` if `id` is not in the range of process IDs.
    pub fn new(id: u32) -> Option<Self> {
        Pid::from_raw(id.try_into().ok()?).map(Self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KillMode {
    /// Requests an exit. The process may clean up first, or ignore the request.
    Graceful,
    Forced,
}

impl KillMode {
    fn to_signal(self) -> Signal {
        match self {
            Self::Graceful => Signal::TERM,
            Self::Forced => Signal::KILL,
        }
    }
}

pub fn kill_process(id: ProcessId, mode: KillMode) -> io::Result<()> {
    Ok(system::kill_process(id.0, mode.to_signal())?)
}

pub fn kill_process_group(leader: ProcessId, mode: KillMode) -> io::Result<()> {
    Ok(system::kill_process_group(leader.0, mode.to_signal())?)
}

/// Kills every process in the session of `leader`, ignoring those that have already exited.
pub fn kill_process_tree(leader: ProcessId, mode: KillMode) {
    let _ = kill_process_group(leader, mode);
    for id in find_session_processes(&[leader], None) {
        let _ = kill_process(id, mode);
    }
}

/// Returns `true` if the process group of `leader` has a member that this process may signal.
pub fn is_process_group_alive(leader: ProcessId) -> bool {
    system::test_kill_process_group(leader.0).is_ok()
}

/// Returns the live processes in the sessions of `leaders`, and those whose environment contains
/// `marker`, a `NAME=value` entry.
///
/// A process group is not sufficient: `timeout` and job control leave the group, and daemons leave
/// the session.
#[cfg(target_os = "linux")]
pub fn find_session_processes(leaders: &[ProcessId], marker: Option<&str>) -> Vec<ProcessId> {
    use std::fs;

    let is_member = |pid: Pid| -> Option<bool> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        // A process that is being reaped has session ID -1, which is not a valid `Pid`.
        let (state, session_id): (_, i32) = (fields.next()?, fields.nth(2)?.parse().ok()?);
        if state == "Z" {
            return Some(false);
        }
        if leaders.iter().any(|leader| leader.0.as_raw_pid() == session_id) {
            return Some(true);
        }
        let marker = marker?.as_bytes();
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        Some(environment.split(|&byte| byte == 0).any(|entry| entry == marker))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| ProcessId::new(entry.file_name().to_str()?.parse().ok()?))
        .filter(|id| is_member(id.0).unwrap_or(false))
        .collect()
}

/// Returns the `leaders` whose process groups are alive. Finding processes that left their group
/// requires Linux's `/proc`.
#[cfg(not(target_os = "linux"))]
pub fn find_session_processes(leaders: &[ProcessId], _marker: Option<&str>) -> Vec<ProcessId> {
    leaders.iter().copied().filter(|&leader| is_process_group_alive(leader)).collect()
}

/// Moves the current process to a new session, which has no controlling terminal.
pub fn detach_from_terminal() -> io::Result<()> {
    system::setsid()?;
    Ok(())
}

/// Makes the child of `command` lead a new process group, so signals to this group do not reach it.
pub fn configure_new_process_group(command: &mut Command) {
    command.process_group(0);
}

/// Makes the child of `command` lead a new session. Before it executes its program, the child writes
/// its process ID to `id_pipe` as a native-endian `u32`.
#[expect(unsafe_code, reason = "the standard library has no safe way to run code between fork and exec")]
pub fn configure_new_session(command: &mut Command, id_pipe: Option<Arc<PipeWriter>>) {
    let start_session = move || {
        let id = system::setsid()?.as_raw_pid().to_ne_bytes();
        if let Some(pipe) = &id_pipe {
            rustix::io::write(&**pipe, &id)?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec, `start_session` makes two system calls and neither locks nor allocates.
    unsafe { command.pre_exec(start_session) };
}

/// Returns a command that runs the current executable, with `process_name` as its `argv[0]`.
pub fn build_current_exe_command(process_name: &str) -> io::Result<Command> {
    // On Linux this path still resolves to the running version after an upgrade has replaced the file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0(process_name);
    Ok(command)
}

/// Returns the exit code or, as a shell does, 128 plus the number of the terminating signal.
pub fn get_exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    CoreDumpBytes,
    CpuSeconds,
    HeapBytes,
}

/// Limits the current process's use of `resource`, for helpers whose work cannot be interrupted
/// in-process. Has no effect if the system's hard limit is already below `limit`.
pub fn set_resource_limit(resource: Resource, limit: usize) {
    let resource = match resource {
        Resource::CoreDumpBytes => system::Resource::Core,
        Resource::CpuSeconds => system::Resource::Cpu,
        Resource::HeapBytes => system::Resource::Data,
    };
    let _ =
        system::setrlimit(resource, Rlimit { current: Some(limit as u64), ..system::getrlimit(resource) });
}
