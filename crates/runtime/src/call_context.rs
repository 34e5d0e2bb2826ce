//! The context of a tool call, and the interfaces through which tools reach the front end and the session.

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use futures::future::BoxFuture;
use tenon_plugins::AmbiguousName;
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Diagnostic, Elicitation, ElicitationAnswer, Event, RequestError,
};
use tokio_util::sync::CancellationToken;

use crate::ExpansionError;
use crate::tools::ReadTracker;

/// About 10,000 tokens.
const MAX_RESULT_BYTES: usize = 36_000;
const MIN_RESULT_BYTES: usize = 600;

/// Receives the events of tool calls and obtains the user's decisions.
pub trait Frontend: Send + Sync {
    /// Delivers `event`. Implementations must not block.
    fn emit_event(&self, event: Event);
    /// Asks for approval of a call. Dropping the future withdraws the request.
    fn request_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision>;
    /// Like [`Self::request_approval`], for a call whose guard hook could not run and might have blocked it.
    /// Implementations must not approve it automatically.
    fn request_manual_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        self.request_approval(approval)
    }
    fn request_elicitation(&self, question: Elicitation) -> BoxFuture<'_, ElicitationAnswer>;
}

/// Why a subagent has no answer.
#[derive(Debug, thiserror::Error)]
pub enum SubagentError {
    #[error("A subagent cannot start another.")]
    Nested,
    /// `available` holds the names of the defined agents.
    #[error(
        "There is no agent `{name}`. Leave `agent` out for a general one.{}",
        format_agent_names(available)
    )]
    UnknownAgent { name: String, available: Vec<String> },
    #[error(transparent)]
    Ambiguous(#[from] AmbiguousName),
    #[error(transparent)]
    Expansion(#[from] ExpansionError),
    #[error("Interrupted by the user.")]
    Interrupted,
    #[error("The subagent failed: {error}\n{last_reply}")]
    Failed { error: RequestError, last_reply: String },
}

fn format_agent_names(names: &[String]) -> String {
    if names.is_empty() { String::new() } else { format!(" The agents are: {}.", names.join(", ")) }
}

/// The session operations that tools depend on.
pub trait SessionLink: Send + Sync {
    /// Records a file change before it is written, so that it can be undone. `before` is `None` for a new
    /// file.
    fn record_change(&self, file: &Path, before: Option<&[u8]>, after: &[u8]) -> Result<(), Diagnostic>;
    /// Runs a subagent on `prompt` and returns its final reply.
    fn run_subagent(
        &self,
        prompt: String,
        agent: Option<String>,
        call_context: CallContext,
    ) -> BoxFuture<'_, Result<String, SubagentError>>;
}

/// The state of whoever makes a tool call: a session, subagent, script or external agent. Clones share
/// `read_tracker`.
#[derive(Clone)]
pub struct CallContext {
    pub frontend: Arc<dyn Frontend>,
    pub cancel: CancellationToken,
    /// A longer result is truncated to its head and tail.
    pub max_result_bytes: usize,
    /// The id of the enclosing call, such as a `run_script` or `task` call.
    pub parent_call_id: Option<String>,
    pub session: Option<Arc<dyn SessionLink>>,
    /// The path of the session log. Its file stem is the session id.
    pub transcript_path: Option<Arc<Path>>,
    /// The definition of the calling subagent, if it was loaded from a file.
    pub agent: Option<Arc<tenon_plugins::Entry>>,
    pub read_tracker: Arc<ReadTracker>,
    /// Held while an approval is pending, so that one decision can also apply to the calls queued behind it.
    pub(crate) approval_lock: Arc<tokio::sync::Mutex<()>>,
    /// Whether the caller is another agent, which has its own file and shell tools and cannot use Tenon's.
    pub(crate) is_external_agent: bool,
    /// `Some` for calls made by a script.
    pub(crate) script: Option<Arc<Mutex<ScriptState>>>,
}

/// State shared by all calls of one script.
#[derive(Default)]
pub(crate) struct ScriptState {
    /// The tools approved until the script ends. The flag is `true` if no rule could have allowed the
    /// approved call, so that approving an ordinary read does not approve reading a secret file.
    pub approved_tools: HashSet<(String, bool)>,
    /// Notes for the model that cannot be attached to the values returned to the script.
    pub notes: Vec<String>,
    /// The last todo list that the script set.
    pub todos: Option<tenon_protocol::ToolDisplay>,
}

impl CallContext {
    pub fn new(frontend: Arc<dyn Frontend>) -> Self {
        Self {
            frontend,
            cancel: CancellationToken::new(),
            max_result_bytes: MAX_RESULT_BYTES,
            parent_call_id: None,
            session: None,
            transcript_path: None,
            agent: None,
            read_tracker: Arc::default(),
            approval_lock: Arc::default(),
            is_external_agent: false,
            script: None,
        }
    }

    pub fn for_external_agent(frontend: Arc<dyn Frontend>) -> Self {
        Self { is_external_agent: true, ..Self::new(frontend) }
    }

    /// Limits each result to an eighth of `context_window` (in tokens), and the results of `call_count` calls
    /// together to a quarter.
    pub fn set_result_budget(&mut self, context_window: u64, call_count: usize) {
        self.max_result_bytes =
            (context_window as usize / call_count.max(2)).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES);
    }

    /// Returns the context for the subagent that call `id` starts: the same front end and an empty read
    /// tracker.
    pub(crate) fn for_subagent(&self, id: &str) -> Self {
        Self { parent_call_id: Some(id.into()), read_tracker: Arc::default(), script: None, ..self.clone() }
    }

    pub(crate) fn script_state(&self) -> Option<MutexGuard<'_, ScriptState>> {
        self.script.as_ref().map(|state| state.lock().expect("not poisoned"))
    }

    pub fn emit_warning(&self, text: impl Into<String>) {
        self.frontend.emit_event(Event::Warning { text: text.into() });
    }
}
