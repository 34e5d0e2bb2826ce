//! The turn loop: request a reply, run its tool calls, and repeat until the model gives a final answer.

use std::time::Instant;

use futures::{TryFutureExt, future::try_join};
use serde_json::json;
use tenon_config::HookEvent;
use tenon_model::{Reply, StopReason};
use tenon_protocol::{Content, Event, RequestError, ToolCall};
use tracing::debug;

use crate::{
    Agent, Error, Prompt, log::Record, loop_detector::LoopDetector, model_request::request_cancellable_reply,
    prompt,
};

/// Maximum number of times per turn that a hook or a truncated reply can make the model continue.
const MAX_CONTINUATIONS: usize = 8;
/// Maximum number of times that one request is compacted and retried after a context overflow.
const MAX_OVERFLOW_RETRIES: usize = 3;

pub struct TurnResult {
    /// The text of the model's last reply.
    pub answer: String,
    /// Why the turn did not succeed. Secrets are redacted from the message.
    pub error: Option<RequestError>,
}

impl Agent {
    /// Appends `prompt` and runs at most `max_steps` steps. A step is one model request and its tool calls.
    pub(crate) async fn run_turn_loop(&mut self, prompt: Prompt, max_steps: u32) -> TurnResult {
        debug!(agent = self.id, is_subagent = self.subagent.is_some(), "turn started");
        let (started_at, mut answer) = (Instant::now(), String::new());
        let result = self.run_steps(prompt, max_steps, &mut answer).await;
        // An unsaved record takes precedence over the error that ended the turn.
        let error = self.log.flush().await.map_err(Error::from).and(result).err().map(|error| {
            let RequestError { code, message } = error.into();
            RequestError { code, message: self.runtime.redact_secrets(message) }
        });
        let error_code = error.as_ref().map(|error| tracing::field::debug(error.code));
        debug!(agent = self.id, duration_ms = started_at.elapsed().as_millis(), error_code, "turn ended");
        TurnResult { answer, error }
    }

    async fn run_steps(&mut self, prompt: Prompt, max_steps: u32, answer: &mut String) -> Result<(), Error> {
        self.append_prompt(prompt, false).await?;
        let (mut loop_detector, mut continuation_count, mut was_truncated) =
            (LoopDetector::default(), 0, false);
        for step in 0..max_steps {
            self.append_steering_messages().await?;
            self.runtime.workspace.catalog.pool.load_logins().await;
            self.append_changed_sections(prompt::collect_request_sections(&self.runtime))?;
            let reply = self.request_reply_with_compaction().await?;
            let (text, usage, stop) = (reply.text(), reply.usage, reply.stop);
            let calls: Vec<ToolCall> = reply.calls().cloned().collect();
            self.append_record(Record::Reply(reply))?;
            self.log.flush().await?;
            *answer = if was_truncated { std::mem::take(answer) + &text } else { text.clone() };
            was_truncated = stop == StopReason::Length && calls.is_empty();
            self.emit_event(Event::Reply { text, usage });

            if !calls.is_empty() {
                self.run_calls(calls, stop, &mut loop_detector).await?;
            } else if stop == StopReason::Refused {
                return Err(Error::ReplyRefused);
            } else if step == 0 && !was_truncated && answer.trim().is_empty() {
                return Err(Error::EmptyReply);
            } else if !self.append_steering_messages().await? {
                let Some(reason) =
                    self.get_continuation_reason(was_truncated, answer, continuation_count).await
                else {
                    return self.check_interrupt();
                };
                continuation_count += 1;
                if continuation_count > MAX_CONTINUATIONS {
                    let error = Error::ContinuationLimit { max_continuations: MAX_CONTINUATIONS, reason };
                    if was_truncated {
                        return Err(error);
                    }
                    self.call_context.emit_warning(error.to_string());
                    return Ok(());
                }
                debug!(agent = self.id, continuation_count, was_truncated, "continuing the turn");
                self.append_record(Record::new_note(reason))?;
            }
        }
        Err(Error::StepLimit { max_steps })
    }

    /// Appends a prompt and any context that hooks add. Fails if a `beforePrompt` hook rejects the prompt.
    async fn append_prompt(
        &mut self,
        Prompt { mut content, original_input }: Prompt,
        is_steering: bool,
    ) -> Result<(), Error> {
        // Hooks can read the log.
        self.log.flush().await?;
        let mut context = Vec::new();
        if !std::mem::replace(&mut self.has_started, true) {
            let source = if self.log.is_empty() { "startup" } else { "resume" };
            context = self.run_hooks(HookEvent::SessionStart, json!({ "source": source })).await.context;
            context.extend(
                self.had_background_jobs
                    .then(|| "Earlier background jobs have ended, and their IDs are invalid.".into()),
            );
        }
        let response =
            self.run_hooks(HookEvent::BeforePrompt, json!({ "prompt": Content::join_text(&content) })).await;
        if let Some(reason) = response.block_reason {
            return Err(Error::PromptRejected { reason });
        }
        self.check_interrupt()?;
        for part in &mut content {
            if let Content::Text { text } = part {
                *text = self.runtime.scan_and_redact(std::mem::take(text)).await;
            }
        }
        let full_text = Content::join_text(&content);
        let original_input = self.runtime.scan_and_redact(original_input.unwrap_or_default()).await;
        let original_input = Some(original_input).filter(|input| !input.is_empty() && *input != full_text);
        let text = original_input.clone().unwrap_or(full_text);
        self.write_header(&text)?;
        self.refresh_context(false).await?;
        self.append_record(Record::Prompt { content, original_input, steering: is_steering })?;
        self.emit_event(Event::Prompt { text });
        for text in context.into_iter().chain(response.context) {
            let note = Record::new_note(self.runtime.scan_and_redact(text).await);
            self.append_record(note)?;
        }
        Ok(self.log.flush().await?)
    }

    /// Appends queued steering messages. Returns `true` if at least one was appended.
    async fn append_steering_messages(&mut self) -> Result<bool, Error> {
        let mut appended_any = false;
        while let Some(prompt) = self.steering.pop() {
            match self.append_prompt(prompt, true).await {
                Ok(()) => appended_any = true,
                // Only the steering message was rejected, so the current turn continues.
                Err(refusal @ Error::PromptRejected { .. }) => {
                    self.call_context.emit_warning(refusal.to_string())
                }
                Err(error) => return Err(error),
            }
        }
        Ok(appended_any)
    }

    /// Returns the message that makes the model continue, or `None` if the turn is finished.
    async fn get_continuation_reason(
        &self,
        was_truncated: bool,
        answer: &str,
        continuation_count: usize,
    ) -> Option<String> {
        if was_truncated {
            return Some("Your reply was cut off at the output limit. Continue from where it ended.".into());
        }
        let input = json!({ "result": answer, "continuations": continuation_count });
        let reason = self.run_hooks(HookEvent::AfterTurn, input).await.block_reason?;
        Some(
            self.runtime
                .scan_and_redact(format!("A hook says that the work is not finished: {reason}"))
                .await,
        )
    }

    /// Requests a reply. Compacts beforehand if the context window is nearly full, and compacts and retries
    /// if the provider reports an overflow.
    async fn request_reply_with_compaction(&mut self) -> Result<Reply, Error> {
        self.history.fail_pending_calls();
        if self.is_context_nearly_full() {
            self.run_compaction(None, "auto").await?;
        }
        for _ in 0..MAX_OVERFLOW_RETRIES {
            let previous_window = self.model.context_window();
            match self.request_reply().await {
                Err(overflow @ Error::Model(tenon_model::Error::ContextOverflow(_))) => {
                    // Whatever size the provider reports, the context window is smaller than this request.
                    self.model.limit_context_window(self.history.context.total() * 9 / 10);
                    let window = self.model.context_window();
                    debug!(agent = self.id, previous_window, window, "context window overflowed");
                    if !self.can_compact() {
                        return Err(overflow);
                    } else if window < previous_window * 4 / 5 {
                        self.call_context.emit_warning(format!(
                            "the model's context window seems to be at most {window} tokens, not {previous_window}; \
                             set `contextWindow` for its provider"
                        ));
                    }
                    self.run_compaction(None, "overflow").await?;
                }
                reply => return reply,
            }
        }
        self.request_reply().await
    }

    /// Requests a reply while the queued records are written, so that the write adds no latency to a step. If
    /// the write fails, the request is canceled.
    async fn request_reply(&mut self) -> Result<Reply, Error> {
        let request = request_cancellable_reply(
            &self.model,
            &mut self.history.conversation,
            &self.call_context,
            |_| true,
        );
        let ((), reply) = try_join(self.log.flush().err_into(), request).await?;
        *self.usage.lock().expect("not poisoned") += reply.usage;
        Ok(reply)
    }
}
