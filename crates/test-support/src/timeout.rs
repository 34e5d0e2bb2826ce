//! Waits for conditions, channels, blocking calls and futures.

use std::{
    panic,
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread,
    time::{Duration, Instant},
};

/// The limit of a single wait. Only a failing test reaches it, so it allows for a heavily loaded machine.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

const MIN_POLL_INTERVAL: Duration = Duration::from_micros(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Polls `condition` until it is true or `timeout` expires, and returns its last value. The interval grows
/// with the elapsed time, so a short wait overshoots little and a long one uses little CPU.
pub(crate) fn poll_condition(timeout: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() >= timeout {
            return false;
        }
        thread::sleep((started.elapsed() / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
    }
    true
}

/// Blocks until `condition` is true. `description` completes the sentence "timed out waiting until ...".
#[track_caller]
pub fn wait_until(description: &str, condition: impl FnMut() -> bool) {
    assert!(poll_condition(TEST_TIMEOUT, condition), "timed out waiting until {description}");
}

/// Like [`wait_until`], but polls at a fixed `interval`, to observe a short-lived state.
#[track_caller]
pub fn wait_until_with_interval(description: &str, interval: Duration, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        if interval.is_zero() { thread::yield_now() } else { thread::sleep(interval) }
    }
}

/// Like [`wait_until`], but lets other tasks run between polls.
pub async fn wait_until_async(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Awaits `future`. `description` completes the sentence "timed out waiting for ...".
pub async fn with_timeout<F: IntoFuture>(description: &str, future: F) -> F::Output {
    let result = tokio::time::timeout(TEST_TIMEOUT, future).await;
    result.unwrap_or_else(|_| panic!("timed out waiting for {description}"))
}

/// Returns the next message of `receiver`. Panics if the channel is closed.
#[track_caller]
pub fn receive_message<T>(description: &str, receiver: &Receiver<T>) -> T {
    match receiver.recv_timeout(TEST_TIMEOUT) {
        Ok(message) => message,
        Err(RecvTimeoutError::Timeout) => panic!("timed out waiting for {description}"),
        Err(RecvTimeoutError::Disconnected) => panic!("the channel closed before {description}"),
    }
}

/// Runs `operation`, a blocking call without a timeout of its own, on a new thread, and propagates its panic.
/// After a timeout the thread stays blocked until the test process exits.
#[track_caller]
pub fn run_with_timeout<T: Send + 'static>(
    description: &str,
    operation: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (sender, receiver) = channel();
    thread::spawn(move || _ = sender.send(panic::catch_unwind(panic::AssertUnwindSafe(operation))));
    receive_message(description, &receiver).unwrap_or_else(|payload| panic::resume_unwind(payload))
}
