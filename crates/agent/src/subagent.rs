//! Subagents: separate conversations that share the main agent's runtime and permission check.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use futures::future::BoxFuture;
use tenon_model::Model;
use tenon_plugins::{Entry, ExtensionSnapshot};
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Content, Diagnostic, Elicitation, ElicitationAnswer, ErrorCode, Event,
    Usage,
};
use tenon_runtime::{CallContext, Frontend, Runtime, SessionLink, SubagentError};

use crate::{
    Agent, Prompt, changes::ChangeRecorder, generate_session_id, log::SessionLog,
    subagent_config::SubagentConfig,
};

const MAX_SUBAGENT_STEPS: u32 = 200;
const SUBAGENT_INSTRUCTIONS: &str = "You are a subagent. Another agent gave you this job, and sees only your last \
    message: make it a complete, compact report, with file paths.\n";

/// The session operations available to tools during one turn.
#[derive(Clone)]
pub struct SessionHandle {
    runtime: Arc<Runtime>,
    model: Model,
    main_log: Arc<SessionLog>,
    /// Shared with subagents, so that undo covers their changes.
    change_recorder: Arc<ChangeRecorder>,
    usage: Arc<Mutex<Usage>>,
    is_subagent: bool,
    max_subagent_steps: u32,
}

impl SessionHandle {
    /// Returns the handle for a turn of `main_agent` that is limited to `max_steps`.
    pub fn new(main_agent: &Agent, max_steps: Option<u32>) -> Self {
        Self {
            runtime: main_agent.runtime.clone(),
            model: main_agent.model.clone(),
            main_log: main_agent.log.clone(),
            change_recorder: Arc::new(ChangeRecorder::new(main_agent.log.clone())),
            usage: main_agent.usage.clone(),
            is_subagent: false,
            max_subagent_steps: max_steps.map_or(MAX_SUBAGENT_STEPS, |steps| steps.min(MAX_SUBAGENT_STEPS)),
        }
    }

    fn create_subagent(&self, config: SubagentConfig, mut call_context: CallContext) -> Agent {
        call_context.agent = config.definition.clone();
        call_context.frontend = Arc::new(SubagentFrontend(call_context.frontend));
        call_context.session = Some(Arc::new(Self { is_subagent: true, ..self.clone() }));
        let id = generate_session_id();
        let log = self.main_log.create_subagent_log(&id);
        let mut subagent = Agent::from_parts(id, self.runtime.clone(), self.model.clone(), log, call_context);
        subagent.subagent = Some(config);
        subagent.usage = self.usage.clone();
        subagent
    }
}

impl SessionLink for SessionHandle {
    fn record_change(&self, file: &Path, before: Option<&[u8]>, after: &[u8]) -> Result<(), Diagnostic> {
        self.change_recorder.record_change(file, before, after)
    }

    fn run_subagent(
        &self,
        prompt: String,
        agent: Option<String>,
        call_context: CallContext,
    ) -> BoxFuture<'_, Result<String, SubagentError>> {
        Box::pin(async move {
            if self.is_subagent {
                return Err(SubagentError::Nested);
            }
            let definition = agent.map(|name| find_agent(&self.runtime.snapshot(), &name)).transpose()?;
            let mut instructions = SUBAGENT_INSTRUCTIONS.to_owned();
            if let Some(definition) = &definition {
                let body = self.runtime.activate_entry(definition, None, &call_context).await?;
                instructions += &(self.runtime.scan_and_redact(body).await + "\n");
            }
            let mut subagent =
                self.create_subagent(SubagentConfig { instructions, definition }, call_context);
            let prompt = Prompt { content: vec![Content::from_text(prompt)], original_input: None };
            let turn = subagent.run_turn_loop(prompt, self.max_subagent_steps).await;
            match turn.error {
                None => Ok(turn.answer),
                Some(error) if error.code == ErrorCode::Interrupted => Err(SubagentError::Interrupted),
                Some(error) => Err(SubagentError::Failed { error, last_reply: turn.answer }),
            }
        })
    }
}

fn find_agent(snapshot: &ExtensionSnapshot, name: &str) -> Result<Arc<Entry>, SubagentError> {
    let lookup = ExtensionSnapshot::find_entry(snapshot.agents.iter(), name).ok_or_else(|| {
        let available = snapshot.agents.iter().map(|agent| agent.name.clone()).collect();
        SubagentError::UnknownAgent { name: name.into(), available }
    })?;
    Ok(lookup?.clone())
}

/// Forwards a subagent's tool events, warnings and questions, but not its text, to the main front end.
struct SubagentFrontend(Arc<dyn Frontend>);

impl Frontend for SubagentFrontend {
    fn emit_event(&self, event: Event) {
        use Event::{CallFinished, CallProgress, CallRefused, CallStarted, Warning};
        if matches!(
            event,
            CallStarted { .. }
                | CallProgress { .. }
                | CallRefused { .. }
                | CallFinished { .. }
                | Warning { .. }
        ) {
            self.0.emit_event(event);
        }
    }

    fn request_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        self.0.request_approval(approval)
    }

    fn request_elicitation(&self, question: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        self.0.request_elicitation(question)
    }
}
