//! Keeps blocking work off the async thread, which every session and front end of a process shares.
//!
//! Reading or writing file contents, listing a directory and waiting for a file lock all block for a time
//! that Tenon does not control. A function that does so calls [`assert_blocking_allowed`], and async code
//! calls it through [`run_blocking`]. A fixed number of metadata lookups, such as `stat`, is exempt.

use std::{cell::Cell, panic::resume_unwind};

thread_local! {
    static IS_BLOCKING_FORBIDDEN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on the blocking thread pool. A panic in `work` propagates to the caller. If the future is
/// dropped, `work` still runs to completion.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // The executor is shutting down, and is about to drop the caller.
        Err(_) => std::future::pending().await,
    }
}

/// Starts `work` on the blocking thread pool, without waiting for it.
pub fn start_blocking(work: impl FnOnce() + Send + 'static) {
    tokio::task::spawn_blocking(work);
}

/// Marks the current thread as the async thread until the guard is dropped.
pub fn forbid_blocking() -> BlockingGuard {
    BlockingGuard { was_forbidden: IS_BLOCKING_FORBIDDEN.replace(true) }
}

/// Permits blocking until the guard is dropped. Only for cleanup in a destructor, which cannot await.
pub fn allow_blocking() -> BlockingGuard {
    BlockingGuard { was_forbidden: IS_BLOCKING_FORBIDDEN.replace(false) }
}

/// In a debug build, panics if the current thread is the async thread. This makes every test a check.
#[track_caller]
pub fn assert_blocking_allowed() {
    debug_assert!(!IS_BLOCKING_FORBIDDEN.get(), "blocking I/O on the async thread; use `run_blocking`");
}

#[must_use]
pub struct BlockingGuard {
    was_forbidden: bool,
}

impl Drop for BlockingGuard {
    fn drop(&mut self) {
        IS_BLOCKING_FORBIDDEN.set(self.was_forbidden);
    }
}
