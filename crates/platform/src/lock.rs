//! Advisory file locks with a timeout, so that a stopped process cannot hang the others.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use crate::blocking::assert_blocking_allowed;

/// The timeout for a lock that is held only during local file operations.
pub const DEFAULT_LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_RETRY_DELAY: Duration = Duration::from_micros(200);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// The payload of the [`io::ErrorKind::TimedOut`] error that [`lock_file`] returns.
#[derive(Debug, thiserror::Error)]
#[error("timed out after {timeout:?} waiting for the lock on {}", path.display())]
pub struct LockTimeout {
    pub path: PathBuf,
    pub timeout: Duration,
}

impl LockTimeout {
    pub fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Locks `file`, which was opened from `path`, waiting at most `timeout`. Closing `file` releases the lock.
#[track_caller]
pub fn lock_file(file: &File, path: &Path, mode: LockMode, timeout: Duration) -> io::Result<()> {
    assert_blocking_allowed();
    let (start, mut delay) = (Instant::now(), MIN_RETRY_DELAY);
    // The system call has no timeout, so poll its non-blocking form.
    loop {
        let result = match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        };
        match result {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start.elapsed() >= timeout => {
                let error = LockTimeout { path: path.into(), timeout };
                tracing::warn!(?path, ?timeout, "file lock timed out");
                return Err(io::Error::new(io::ErrorKind::TimedOut, error));
            }
            Err(TryLockError::WouldBlock) => {}
        }
        if delay == MIN_RETRY_DELAY {
            tracing::debug!(?path, ?mode, "waiting for a file lock");
        }
        thread::sleep(delay);
        delay = MAX_RETRY_DELAY.min(delay * 2);
    }
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    const SHORT_TIMEOUT: Duration = Duration::from_millis(20);

    #[test]
    fn conflicting_lock_times_out_and_names_the_file() {
        let holder = NamedTempFile::new().unwrap();
        let (path, waiter) = (holder.path(), holder.reopen().unwrap());
        lock_file(holder.as_file(), path, LockMode::Shared, SHORT_TIMEOUT).unwrap();

        let error = lock_file(&waiter, path, LockMode::Exclusive, SHORT_TIMEOUT).unwrap_err();
        assert!(LockTimeout::is_cause_of(&error));
        let expected = format!("timed out after 20ms waiting for the lock on {}", path.display());
        assert_eq!(error.to_string(), expected);
        lock_file(&waiter, path, LockMode::Shared, SHORT_TIMEOUT).unwrap();
    }

    #[test]
    fn waiter_acquires_the_lock_after_its_release() {
        let waiter = NamedTempFile::new().unwrap();
        let (path, holder) = (waiter.path(), waiter.reopen().unwrap());
        lock_file(&holder, path, LockMode::Exclusive, SHORT_TIMEOUT).unwrap();

        let start = Instant::now();
        thread::spawn(move || {
            thread::sleep(SHORT_TIMEOUT);
            drop(holder);
        });
        lock_file(waiter.as_file(), path, LockMode::Exclusive, DEFAULT_LOCK_TIMEOUT).unwrap();
        assert!(start.elapsed() >= SHORT_TIMEOUT);
    }
}
