//! What a running tool call can access.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_plugins::Entry;
use tenon_protocol::{Content, Event};
use tenon_script::ToolCallError;

use super::{ToolError, ToolResult};
use crate::{CallContext, ExpansionError, Runtime};

/// Runs the calls that a tool makes in turn. Each of them passes the permission check separately.
pub trait CallDispatcher: Send + Sync {
    /// Runs a call from a script. Returns its value, or the message of the exception to throw.
    fn call_from_script(
        self: Arc<Self>,
        id: String,
        tool: String,
        arguments: Value,
        call_context: CallContext,
    ) -> BoxFuture<'static, Result<Value, ToolCallError>>;

    /// Activates `skill` and returns its instructions, after running the calls in its template.
    fn activate_skill(
        self: Arc<Self>,
        skill: Arc<Entry>,
        call_context: CallContext,
    ) -> BoxFuture<'static, Result<String, ExpansionError>>;
}

/// The state available to a running tool call.
#[derive(Clone)]
pub struct ToolContext {
    pub runtime: Arc<Runtime>,
    pub(super) dispatcher: Arc<dyn CallDispatcher>,
    pub call_context: CallContext,
    pub call_id: String,
    pub sandboxed: bool,
    /// Whether the policy required approval for this call.
    pub required_approval: bool,
}

impl ToolContext {
    pub fn new(
        runtime: Arc<Runtime>,
        dispatcher: Arc<dyn CallDispatcher>,
        call_context: CallContext,
        call_id: String,
    ) -> Self {
        Self { runtime, dispatcher, call_context, call_id, sandboxed: false, required_approval: false }
    }

    pub(super) fn is_in_script(&self) -> bool {
        self.call_context.script.is_some()
    }

    pub(super) fn emit_progress(&self, text: String) {
        if let Some(text) = self.runtime.redactor.redact_progress(text) {
            self.call_context.frontend.emit_event(Event::CallProgress { id: self.call_id.clone(), text });
        }
    }

    /// Attaches `note` for the model to `result`, or to the enclosing script's result if a script made the
    /// call.
    pub fn add_note(&self, result: &mut ToolResult, note: String) {
        match self.call_context.script_state() {
            Some(script) if script.notes.contains(&note) => {}
            Some(mut script) => script.notes.push(note),
            None => result.output.content.push(Content::from_text(note)),
        }
    }

    /// Runs `work` on the blocking thread pool. A panic in `work` fails only this call, because parsers and
    /// decoders run there on arbitrary files.
    pub(super) async fn run_blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&ToolContext) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        tokio::task::spawn_blocking(move || work(&self)).await.map_err(ToolError::Panicked)?
    }
}
