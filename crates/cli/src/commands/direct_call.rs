//! Runs a tool call given on the command line, for `tenon tools call` and `tenon tools run`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;
use futures::future::{BoxFuture, ready};
use serde_json::Value;
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Content, Elicitation, ElicitationAnswer, Event, ServerState,
};
use tenon_runtime::{CallContext, CallRequest, Frontend};
use tokio_util::sync::CancellationToken;

use super::{elicitation, login::log_in};
use crate::{app::App, exit::ExitStatus, output};

/// The maximum number of browser logins that one call may trigger.
const MAX_LOGIN_ATTEMPTS: usize = 3;

#[derive(clap::Args, Default)]
pub struct CallOptions {
    /// Log in in the browser if the server requires it
    #[arg(long)]
    login: bool,
    /// Answer the server's forms with their defaults
    #[arg(long)]
    accept_defaults: bool,
}

/// Approves every request, because the user entered the call explicitly. The exception is a call that an
/// unreadable or failed guard might have blocked.
struct DirectCallFrontend {
    guards_readable: bool,
    accept_defaults: bool,
    shows_progress: bool,
    was_denied: AtomicBool,
}

impl Frontend for DirectCallFrontend {
    fn emit_event(&self, event: Event) {
        match event {
            Event::CallRefused { .. } => self.was_denied.store(true, Relaxed),
            Event::CallProgress { text, .. } if self.shows_progress => output::print_note(&text),
            Event::Warning { text } => output::print_warning(&text),
            _ => {}
        }
    }

    fn request_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(ready(if self.guards_readable {
            ApprovalDecision::Once
        } else {
            ApprovalDecision::NonInteractive
        }))
    }

    fn request_manual_approval(&self, _: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(ready(ApprovalDecision::NonInteractive))
    }

    fn request_elicitation(&self, question: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        Box::pin(elicitation::answer_elicitation(question, self.accept_defaults))
    }
}

/// Calls `tool` and prints its untruncated result.
pub async fn call_tool(
    app: &App,
    tool: String,
    arguments: Value,
    options: &CallOptions,
    json: bool,
    cancel: &CancellationToken,
) -> Result<ExitStatus> {
    app.require_current_trust().await?;
    let guards_readable = app.config.extensions.unreadable_guards.is_empty();
    let server = app.workspace.catalog.guess_server_and_tool(&tool).map(|(server, _)| server);
    let frontend = Arc::new(DirectCallFrontend {
        guards_readable,
        accept_defaults: options.accept_defaults,
        shows_progress: server.is_some(),
        was_denied: AtomicBool::new(false),
    });
    let mut context = CallContext::new(frontend.clone());
    (context.cancel, context.max_result_bytes) = (cancel.clone(), usize::MAX);
    let run_call = || {
        app.runtime.call_tool(
            CallRequest { id: "1".into(), tool: tool.clone(), arguments: arguments.clone() },
            &context,
        )
    };
    let mut result = run_call().await.output;
    for _ in 0..MAX_LOGIN_ATTEMPTS {
        // A server that requires a login has not run the call, so a retry is safe.
        let server_needing_login =
            server.as_ref().filter(|server| server.current_state() == ServerState::NeedsLogin);
        let Some(server) = server_needing_login.filter(|_| options.login && result.is_error) else { break };
        cancel
            .run_until_cancelled(log_in(server))
            .await
            .ok_or_else(|| ExitStatus::Interrupted.with_message("interrupted"))??;
        result = run_call().await.output;
    }

    let format_content = |content: &Content| match content {
        Content::Text { text } => text.clone(),
        Content::Image { media_type, .. } => format!("[an image of type {media_type}; --json prints it]"),
    };
    let text = Vec::from_iter(result.content.iter().map(format_content)).join("\n");
    if json {
        output::print_json(&result)?;
    } else if !result.is_error {
        output::print_result(&text)?;
    }
    match result.is_error {
        false => Ok(ExitStatus::Success),
        true if cancel.is_cancelled() => Err(ExitStatus::Interrupted.with_message(text)),
        true if frontend.was_denied.load(Relaxed) => Err(ExitStatus::Denied.with_message(text)),
        true => Err(ExitStatus::Failure.with_message(text)),
    }
}
