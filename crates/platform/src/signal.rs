//! Shutdown, resize and job control signals.

use std::{io, mem, os::unix::process::CommandExt, process::Command, ptr};

use rustix::process;
use tokio::signal::unix::{self, SignalKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl+C.
    Interrupt,
    /// Ctrl+\.
    Quit,
    /// Another process requested an exit.
    Terminate,
    /// The terminal was closed.
    Hangup,
    /// The terminal size changed.
    Resize,
    /// Ctrl+Z, or [`suspend_process_group`].
    Suspend,
}

impl Signal {
    fn to_number(self) -> libc::c_int {
        match self {
            Self::Interrupt => libc::SIGINT,
            Self::Quit => libc::SIGQUIT,
            Self::Terminate => libc::SIGTERM,
            Self::Hangup => libc::SIGHUP,
            Self::Resize => libc::SIGWINCH,
            Self::Suspend => libc::SIGTSTP,
        }
    }

    /// Returns `true` if the process was started with this signal ignored, as by `nohup`.
    #[expect(unsafe_code, reason = "the standard library cannot query a signal's disposition")]
    fn is_ignored(self) -> bool {
        // SAFETY: zero is valid for each field of `sigaction`, and a null new action makes the call a query.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(self.to_number(), ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }
}

/// Receives one kind of signal. Creating it disables the default action for the life of the process.
///
/// A signal that was ignored at startup stays ignored, here and in child processes, and is never received. The
/// exception is [`Signal::Resize`], which requests no action.
pub struct SignalListener(Option<unix::Signal>);

impl SignalListener {
    /// Must be called inside a Tokio runtime.
    pub fn new(signal: Signal) -> io::Result<Self> {
        if signal != Signal::Resize && signal.is_ignored() {
            return Ok(Self(None));
        }
        Ok(Self(Some(unix::signal(SignalKind::from_raw(signal.to_number()))?)))
    }

    /// Waits for the next signal. Returns `None` if no more can be received. Cancel safe.
    pub async fn recv(&mut self) -> Option<()> {
        match &mut self.0 {
            Some(signals) => signals.recv().await,
            None => std::future::pending().await,
        }
    }
}

/// Makes the child of `command` start with default signal actions, even for signals that this process ignores.
#[expect(unsafe_code, reason = "the standard library has no safe way to run code between fork and exec")]
pub fn configure_default_signals(command: &mut Command) {
    use Signal::{Hangup, Interrupt, Quit, Suspend, Terminate};

    for signal in
        [Interrupt, Quit, Terminate, Hangup, Suspend].into_iter().filter(|signal| signal.is_ignored())
    {
        // SAFETY: between fork and exec, the closure makes one system call and neither locks nor allocates.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal.to_number(), libc::SIG_DFL);
                Ok(())
            });
        }
    }
}

/// Returns `false` if no shell could resume the current process group: it leads its session, or its parent has
/// disabled [`Signal::Suspend`].
pub fn has_job_control() -> io::Result<bool> {
    Ok(process::getsid(None)? != process::getpgrp() && !Signal::Suspend.is_ignored())
}

/// Sends [`Signal::Suspend`] to the current process group, including this process.
pub fn suspend_process_group() -> io::Result<()> {
    Ok(process::kill_current_process_group(process::Signal::TSTP)?)
}

/// Stops the current process. Returns when the shell resumes it.
pub fn stop_current_process() -> io::Result<()> {
    Ok(process::kill_process(process::getpid(), process::Signal::STOP)?)
}
