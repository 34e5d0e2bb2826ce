//! Sends a model request on behalf of an agent.

use tenon_model::{Conversation, Model, Reply};
use tenon_protocol::Event;
use tenon_runtime::CallContext;

use crate::Error;

/// Sends one cancellable model request, and forwards the events for which `should_emit` returns `true`.
pub async fn request_cancellable_reply(
    model: &Model,
    conversation: &mut Conversation,
    call_context: &CallContext,
    should_emit: fn(&Event) -> bool,
) -> Result<Reply, Error> {
    let mut forward = |event| {
        if should_emit(&event) {
            call_context.frontend.emit_event(event);
        }
    };
    let reply =
        call_context.cancel.run_until_cancelled(model.request_reply(conversation, &mut forward)).await;
    Ok(reply.ok_or(Error::Interrupted)??)
}
