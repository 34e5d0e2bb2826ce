//! Detects loops of repeated tool calls.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
};

use tenon_protocol::{Content, ToolCall, ToolDisplay, ToolOutput};
use tenon_tools::JOB;

const RECENT_CALL_LIMIT: usize = 6;
const REPEAT_THRESHOLD: usize = 3;
/// A model that ignores this many loop warnings will not stop by itself, and each request costs money.
const MAX_FAILING_LOOPS: usize = 5;

/// Detects a model that repeatedly makes the same call and gets the same result.
#[derive(Default)]
pub struct LoopDetector {
    recent_hashes: VecDeque<u64>,
    /// Loops of a failing call since the last reset. Successful calls are excluded: they may be polling.
    failing_loop_count: usize,
}

impl LoopDetector {
    /// Records `call` and its `output`. Returns a description of the loop if this call completes one.
    pub fn record_call(&mut self, call: &ToolCall, output: &ToolOutput) -> Option<String> {
        // Polling a job is not a loop, and repeating a check after a file change is legitimate.
        if call.name == JOB.name || matches!(output.detail, Some(ToolDisplay::Diff { .. })) {
            *self = Self::default();
            return None;
        }
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments).hash(&mut hasher);
        output.content.iter().map(Content::as_text).for_each(|text| text.hash(&mut hasher));
        let call_hash = hasher.finish();
        self.recent_hashes.push_front(call_hash);
        self.recent_hashes.truncate(RECENT_CALL_LIMIT);
        if self.recent_hashes.iter().filter(|&&other| other == call_hash).count() < REPEAT_THRESHOLD {
            return None;
        }
        self.recent_hashes.clear();
        self.failing_loop_count += usize::from(output.is_error);
        Some(format!(
            "the same `{}` call was repeated {REPEAT_THRESHOLD} times with the same result",
            call.name
        ))
    }

    pub fn is_failure_limit_reached(&self) -> bool {
        self.failing_loop_count >= MAX_FAILING_LOOPS
    }
}
