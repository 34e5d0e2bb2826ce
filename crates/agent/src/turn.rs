//! A turn of the main agent: connects the tools to the session, runs the turn loop and reports the outcome.

use std::sync::Arc;

use tenon_protocol::{ErrorCode, Event, RequestError, TurnOutcome};
use tokio_util::sync::CancellationToken;

use crate::{Agent, Prompt, subagent::SessionHandle, turn_loop::TurnResult};

impl Agent {
    /// Runs one turn for `prompt`, with at most `max_steps` model requests.
    pub async fn run_turn(
        &mut self,
        prompt: Prompt,
        max_steps: Option<u32>,
        cancel: CancellationToken,
    ) -> TurnResult {
        self.call_context.cancel = cancel;
        self.call_context.session = Some(Arc::new(SessionHandle::new(self, max_steps)));
        let result = self.run_turn_loop(prompt, max_steps.unwrap_or(u32::MAX)).await;
        self.start_sync();
        self.runtime.permissions.remove_temporary_rules(None);
        let outcome = match &result.error {
            None => TurnOutcome::Done,
            Some(RequestError { code: ErrorCode::Interrupted, .. }) => TurnOutcome::Interrupted,
            Some(RequestError { message, .. }) => TurnOutcome::Failed { error: message.clone() },
        };
        self.emit_event(Event::TurnEnded { outcome });
        result
    }
}
