//! Runs file writes on the blocking pool one at a time, so that they reach the disk in order.

use std::collections::VecDeque;

use futures::future::LocalBoxFuture;
use tenon_platform::blocking::run_blocking;

/// A write makes progress only while [`WriteQueue::run_next`] is polled.
pub struct WriteQueue<T>(VecDeque<LocalBoxFuture<'static, T>>);

impl<T: Send + 'static> WriteQueue<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, write: impl FnOnce() -> T + Send + 'static) {
        self.0.push_back(Box::pin(run_blocking(write)));
    }

    /// Runs the oldest write and returns its result, or `None` if the queue is empty. Cancel safe.
    pub async fn run_next(&mut self) -> Option<T> {
        let result = self.0.front_mut()?.await;
        self.0.pop_front();
        Some(result)
    }
}
