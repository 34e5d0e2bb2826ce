//! The state of one agent, and its creation and resumption.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use tenon_config::HookEvent;
use tenon_model::{Message, Model};
use tenon_platform::blocking::{run_blocking, start_blocking};
use tenon_protocol::{Event, Todo, ToolCall, Usage, truncate_chars};
use tenon_runtime::{
    CallContext, Frontend, Runtime, SavedRead,
    hooks::{HookInput, HookResponse},
};
use tenon_tools::{ShellArguments, is_background_call, unwrap_call_tool};
use tokio_util::sync::CancellationToken;

use crate::{
    ContextUsage, Error, SteeringQueue,
    history::History,
    log::{self, LogContents, Record, SessionLog, store},
    subagent_config::SubagentConfig,
};

/// One conversation with a model. Construction does no I/O: the first turn creates the log file and the
/// system prompt.
pub struct Agent {
    pub(crate) id: String,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) model: Model,
    pub(crate) log: Arc<SessionLog>,
    pub(crate) history: History,
    pub(crate) call_context: CallContext,
    /// Token usage since this process opened the session, including subagents and compaction.
    pub(crate) usage: Arc<Mutex<Usage>>,
    pub(crate) steering: SteeringQueue,
    /// `Some` if this agent is a subagent.
    pub(crate) subagent: Option<SubagentConfig>,
    /// Whether the `sessionStart` hooks have run.
    pub(crate) has_started: bool,
    /// Whether an earlier run of this session started background jobs.
    pub(crate) had_background_jobs: bool,
}

impl Agent {
    /// Creates an agent with an empty conversation. `id` names its session log.
    pub fn new(id: String, runtime: Arc<Runtime>, model: Model, frontend: Arc<dyn Frontend>) -> Self {
        let log = SessionLog::new(store::get_session_path(&runtime.paths, &id));
        Self::from_parts(id, runtime, model, log, CallContext::new(frontend))
    }

    /// Resumes `saved` with `model`, which may differ from the original. Calls `on_contents` before replay.
    pub async fn from_saved(
        saved: store::SavedSession,
        runtime: Arc<Runtime>,
        model: Model,
        frontend: Arc<dyn Frontend>,
        on_contents: impl FnOnce(&LogContents),
    ) -> Result<Self, Error> {
        let (log, contents) = run_blocking(move || SessionLog::open_existing(saved.path)).await?;
        let (record_count, damaged_line_count) = (contents.records.len(), contents.diagnostics.len());
        tracing::debug!(agent = saved.id, record_count, damaged_line_count, "resuming a conversation");
        on_contents(&contents);
        let mut agent = Self::from_parts(saved.id, runtime, model, log, CallContext::new(frontend));
        agent.had_background_jobs = has_started_background_job(&contents.records);
        agent.replay_records(contents.records);
        Ok(agent)
    }

    pub(crate) fn from_parts(
        id: String,
        runtime: Arc<Runtime>,
        model: Model,
        log: SessionLog,
        mut call_context: CallContext,
    ) -> Self {
        call_context.transcript_path.get_or_insert_with(|| log.path.as_path().into());
        runtime.add_secrets(model.secrets());
        Self {
            history: History::from_records(&id, Vec::new()),
            id,
            runtime,
            model,
            log: Arc::new(log),
            call_context,
            usage: Arc::default(),
            steering: SteeringQueue::default(),
            subagent: None,
            has_started: false,
            had_background_jobs: false,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn log_path(&self) -> PathBuf {
        self.log.path.clone()
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn set_model(&mut self, model: Model) {
        self.runtime.add_secrets(model.secrets());
        self.model = model;
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock().expect("not poisoned")
    }

    pub fn context_usage(&self) -> ContextUsage {
        self.history.context
    }

    pub fn todos(&self) -> &[Todo] {
        &self.history.todos
    }

    pub fn steering(&self) -> SteeringQueue {
        self.steering.clone()
    }

    /// Returns a context for user-initiated tool calls, such as reading a file mentioned in a prompt.
    pub fn create_call_context(&self, cancel: CancellationToken) -> CallContext {
        let mut call_context = self.call_context.clone();
        call_context.cancel = cancel;
        call_context.set_result_budget(self.model.context_window(), 1);
        call_context
    }

    /// Appends `text` to the conversation as a note from Tenon, without requesting a reply.
    pub async fn append_note(&mut self, text: String) -> Result<(), Error> {
        let text = self.runtime.scan_and_redact(text).await;
        self.write_header(&text)?;
        self.append_record(Record::new_note(text))?;
        self.log.flush().await?;
        self.start_sync();
        Ok(())
    }

    /// Starts to sync what the session has written to the storage device, without waiting for it.
    pub(crate) fn start_sync(&self) {
        start_blocking(self.create_sync_task());
    }

    fn create_sync_task(&self) -> impl FnOnce() + Send + 'static {
        let (sync_queue, frontend) = (self.log.sync_queue.clone(), self.call_context.frontend.clone());
        move || {
            if let Err(diagnostic) = sync_queue.sync_paths() {
                frontend.emit_event(Event::Warning { text: diagnostic.to_string() });
            }
        }
    }

    /// Runs the `sessionEnd` hooks, and waits until the session is synced.
    pub async fn close(&mut self) {
        // A record is still queued only if its write failed, which has already been reported.
        let _ = self.log.flush().await;
        if std::mem::take(&mut self.has_started) {
            self.call_context.cancel = CancellationToken::new();
            self.run_hooks(HookEvent::SessionEnd, json!({})).await;
        }
        if !self.log.is_empty() {
            run_blocking(self.create_sync_task()).await;
        }
    }

    /// Queues `record` in the log, then applies it, so that every message of the conversation is a record.
    pub(crate) fn append_record(&mut self, record: Record) -> Result<(), Error> {
        self.log.append(&record)?;
        let can_follow_read = matches!(record, Record::Prompt { .. } | Record::Result { .. });
        self.apply_record(record);
        if can_follow_read {
            for SavedRead { path, digest, received, pending } in self.call_context.read_tracker.take_unsaved()
            {
                self.log.append(&Record::FileRead { path, digest, received, pending })?;
            }
        }
        Ok(())
    }

    /// Replaces the conversation, and the record of what the model has read, with the result of `records`.
    pub(crate) fn replay_records(&mut self, records: Vec<Record>) {
        self.history = History::from_records(&self.id, Vec::new());
        self.call_context.read_tracker = Arc::default();
        records.into_iter().for_each(|record| self.apply_record(record));
    }

    fn apply_record(&mut self, record: Record) {
        let tracker = &self.call_context.read_tracker;
        if let Record::FileRead { path, digest, received, pending } = record {
            return tracker.restore_entry(SavedRead { path, digest, received, pending });
        }
        match &record {
            Record::Prompt { content, .. } => tracker.apply_message(content),
            Record::Result { output, .. } => tracker.apply_message(&output.content),
            Record::Reply(_) => tracker.apply_reply(),
            _ => {}
        }
        let is_compaction = matches!(record, Record::Compaction { .. });
        self.history.apply(record);
        if is_compaction {
            let messages = self.history.conversation.messages();
            tracker.apply_compaction(messages.iter().any(|message| matches!(message, Message::Assistant(_))));
        }
    }

    pub(crate) fn emit_event(&self, event: Event) {
        self.call_context.frontend.emit_event(event);
    }

    pub(crate) fn write_header(&self, first_message: &str) -> Result<(), Error> {
        if self.log.is_empty() {
            self.log.append(&Record::Session {
                version: log::VERSION,
                id: self.id.clone(),
                created: Timestamp::now(),
                cwd: self.runtime.paths.cwd.to_string_lossy().into_owned().into(),
                title: truncate_chars(first_message.trim().lines().next().unwrap_or_default(), 100).into(),
            })?;
        }
        Ok(())
    }

    /// Runs the hooks for `event`. Session hooks apply only to the main agent, so a subagent runs none.
    pub(crate) async fn run_hooks(&self, event: HookEvent, mut input: Value) -> HookResponse {
        if self.subagent.is_some() {
            return HookResponse::default();
        }
        input["session"] = self.id.as_str().into();
        self.runtime.hooks.run(&HookInput::new(event, &input), &self.call_context).await
    }

    pub(crate) fn check_interrupt(&self) -> Result<(), Error> {
        if self.call_context.cancel.is_cancelled() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Returns a random session ID of 16 hexadecimal digits.
pub fn generate_session_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Returns `true` if `records` contain a successful call that started a background job.
fn has_started_background_job(records: &[Record]) -> bool {
    // The substring test avoids parsing the arguments of nearly every call in a long session.
    let starts_job = |call: &&ToolCall| {
        call.arguments.contains(ShellArguments::BACKGROUND)
            && serde_json::from_str(&call.arguments).is_ok_and(|arguments| {
                let (tool, arguments) = unwrap_call_tool(&call.name, &arguments);
                is_background_call(tool, arguments)
            })
    };
    let mut background_call_ids = HashSet::new();
    for record in records {
        match record {
            Record::Reply(reply) => {
                background_call_ids.extend(reply.calls().filter(starts_job).map(|call| &call.id))
            }
            Record::Result { call_id, output, .. }
                if !output.is_error && background_call_ids.contains(call_id) =>
            {
                return true;
            }
            _ => {}
        }
    }
    false
}
