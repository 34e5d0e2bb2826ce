//! Routes the calls that scripts and skills make back through the permission check.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_plugins::Entry;
use tenon_script::ToolCallError;

use crate::{CallContext, CallRequest, ExpansionError, Runtime, tools::CallDispatcher};

impl CallDispatcher for Runtime {
    fn call_from_script(
        self: Arc<Self>,
        id: String,
        tool: String,
        arguments: Value,
        call_context: CallContext,
    ) -> BoxFuture<'static, Result<Value, ToolCallError>> {
        Box::pin(async move {
            let outcome = self.call_tool(CallRequest { id, tool, arguments }, &call_context).await;
            outcome.script_value.expect("a call from a script has a value")
        })
    }

    fn activate_skill(
        self: Arc<Self>,
        skill: Arc<Entry>,
        call_context: CallContext,
    ) -> BoxFuture<'static, Result<String, ExpansionError>> {
        Box::pin(async move { self.activate_entry(&skill, None, &call_context).await })
    }
}
