//! Events that a session publishes to its front ends.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ApprovalRequest, MenuItem, Mode, Question, QuestionId, Refusal, RequestId, SessionStatus, ToolOutput,
};

/// An event in a session. Events are published in chronological order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    SessionStarted {
        session: String,
        model: String,
        mode: Mode,
    },
    Prompt {
        text: String,
    },
    TextDelta {
        text: String,
    },
    ReasoningDelta {
        text: String,
    },
    /// The request failed and will be retried. Discard the deltas received since the last `Reply`.
    Retrying {
        reason: String,
        attempt: u32,
        delay_ms: u64,
    },
    /// The model endpoint is in a cold start. Published about once per second until it is ready.
    Waking {
        elapsed_ms: u64,
    },
    /// The cold start completed. Follows `Waking`, unless the cold start fails.
    Awake,
    /// A complete reply. It replaces the preceding deltas.
    Reply {
        text: String,
        usage: Usage,
    },
    CallStarted {
        id: String,
        /// The id of the enclosing call, such as a `run_script` call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        parent: Option<String>,
        tool: String,
        input: Value,
    },
    /// Output or progress of a call that is still running.
    CallProgress {
        id: String,
        text: String,
    },
    /// The permission check refused a call. A `CallFinished` with the same `id` follows.
    CallRefused {
        id: String,
        refusal: Refusal,
    },
    CallFinished {
        id: String,
        output: ToolOutput,
    },
    /// Older messages are being replaced by a summary.
    Compacting,
    Compacted {
        tokens_before: u64,
        tokens_after: u64,
    },
    /// A non-fatal warning for the user. The turn continues.
    Warning {
        text: String,
    },
    TurnEnded {
        outcome: TurnOutcome,
    },

    // The remaining events are not part of the `stream-json` output.
    /// The session has started work for `request`, which [`crate::Request::Interrupt`] can stop.
    Busy {
        request: RequestId,
    },
    /// No interruptible work remains. Also published once when the session has finished opening.
    Idle,
    /// A prompt sent during a turn is waiting for the model's next step, where it becomes a `Prompt` event.
    Queued {
        text: String,
    },
    ApprovalRequested {
        id: QuestionId,
        approval: ApprovalRequest,
    },
    QuestionAsked {
        id: QuestionId,
        question: Question,
    },
    /// The approval or question with this `id` was answered by some client, or was withdrawn.
    QuestionClosed {
        id: QuestionId,
    },
    Status {
        status: SessionStatus,
    },
    /// The complete list of slash commands.
    Menu {
        items: Vec<MenuItem>,
    },
    /// A notice for every client.
    Info {
        markdown: String,
    },
    /// Text for a bell and a desktop notification.
    Notify {
        text: String,
    },
    /// Clients must discard their transcript. The events of the remaining or resumed conversation follow.
    Cleared,
    /// The session has ended. No event follows.
    Exited,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum TurnOutcome {
    Done,
    Interrupted,
    Failed { error: String },
}

/// Tokens used. `input_tokens` includes those read from and written to the cache, and
/// `output_tokens` includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}
