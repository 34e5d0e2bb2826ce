//! Resource limits for scripts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) const MIB: usize = 1 << 20;

/// The resource limits of one script.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Time spent computing and sleeping. Waiting for a call is not counted.
    pub time: Duration,
    /// Bytes of JavaScript heap.
    pub memory: usize,
    /// The maximum total number of calls.
    pub calls: usize,
    /// The maximum number of concurrent calls. Further calls are queued.
    pub concurrency: usize,
    /// Bytes of logs that are kept, half from the start and half from the end.
    pub logs: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(30),
            memory: 256 * MIB,
            calls: 10_000,
            concurrency: 16,
            logs: 16 * MIB,
        }
    }
}
