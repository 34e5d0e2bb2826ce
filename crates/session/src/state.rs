//! The state that a session's request handlers share.
//!
//! All handlers run on one task, so `Cell` and `RefCell` suffice. No `RefCell` borrow spans an `await`.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use tenon_agent::{Agent, ContextUsage, SteeringQueue};
use tenon_client::EventPublisher;
use tenon_mcp::Login;
use tenon_model::Model;
use tenon_protocol::{ErrorCode, Event, Mode, RequestError, ServerState, Usage};
use tenon_runtime::{CallContext, Frontend, Runtime};
use tenon_workspace::{Workspace, WorkspaceConfig};
use tokio::sync::{Mutex, oneshot};

use crate::{
    expansion::list_custom_commands,
    frontend::SessionFrontend,
    options::{ConversationTarget, SessionOptions, SessionResources},
    slash_commands,
};

pub struct SessionState {
    pub workspace: Arc<Workspace>,
    pub runtime: Arc<Runtime>,
    pub frontend: Arc<SessionFrontend>,
    pub options: SessionOptions,
    pub has_model_flag: bool,
    /// The modes that the user can switch to. `full` is included only if the session started in it.
    pub modes: Vec<Mode>,
    /// The model for the next turn, or why there is none.
    pub model: RefCell<Result<Model, RequestError>>,
    /// The agent that holds the conversation. `None` until there is a model. A turn keeps it locked.
    pub agent: Mutex<Option<Agent>>,
    /// Keeps requests in the order that they arrived. Each holds it while it reloads the settings, a
    /// model change until it is applied, and a prompt until its turn has started or it is queued for steering.
    pub admission_lock: Mutex<()>,
    /// The last configuration whose diagnostics, providers and commands this session has applied.
    pub applied_config: RefCell<Arc<WorkspaceConfig>>,
    /// The last configuration for which the user was asked for trust, if that was necessary.
    pub reviewed_config: RefCell<Arc<WorkspaceConfig>>,
    /// The conversation to open when `agent` is first needed.
    pub next_conversation: Cell<ConversationTarget>,
    /// The id of the open conversation, readable while `agent` is locked.
    pub conversation_id: RefCell<Option<String>>,
    /// The token counts from the last time that `agent` was unlocked.
    pub token_counts: Cell<(ContextUsage, Usage)>,
    pub active_turn: RefCell<Option<ActiveTurn>>,
    /// The number of `!commands` that have run, from which their tool call ids are generated.
    pub user_command_count: Cell<u64>,
    /// OAuth logins that are waiting for a pasted redirect URL, by server id.
    pub pending_logins: RefCell<HashMap<String, Login>>,
}

/// What a prompt needs in order to steer the running turn.
pub struct ActiveTurn {
    pub steering: SteeringQueue,
    pub call_context: CallContext,
    /// One for each steering prompt, in order. Each receives whether the model got its prompt.
    pub delivery_senders: Vec<oneshot::Sender<bool>>,
}

impl SessionState {
    pub fn new(resources: SessionResources, options: SessionOptions, publisher: EventPublisher) -> Self {
        let SessionResources { runtime, model, has_model_flag } = resources;
        let workspace = runtime.workspace.clone();
        let settings = &workspace.config().settings;
        let frontend =
            SessionFrontend::new(publisher, settings, options.interactive, options.remote_control.is_some());
        Self {
            modes: Mode::ALL
                .into_iter()
                .filter(|&mode| mode != Mode::Full || settings.mode == Mode::Full)
                .collect(),
            next_conversation: Cell::new(options.conversation.clone()),
            frontend: Arc::new(frontend),
            model: RefCell::new(model),
            agent: Mutex::default(),
            admission_lock: Mutex::default(),
            applied_config: RefCell::new(workspace.config()),
            reviewed_config: RefCell::new(workspace.config()),
            conversation_id: RefCell::default(),
            token_counts: Cell::default(),
            active_turn: RefCell::default(),
            user_command_count: Cell::default(),
            pending_logins: RefCell::default(),
            workspace,
            runtime,
            options,
            has_model_flag,
        }
    }

    pub fn get_model(&self) -> Result<Model, RequestError> {
        self.model.borrow().clone()
    }

    pub fn set_mode(&self, mode: Mode) -> Result<(), RequestError> {
        if !self.modes.contains(&mode) {
            let message = format!("the mode `{mode}` is available only if the session starts in it");
            return Err(RequestError::new(ErrorCode::InvalidRequest, message));
        }
        self.runtime.permissions.set_mode(mode);
        self.publish_status();
        Ok(())
    }

    pub fn publish_event(&self, event: Event) {
        self.frontend.emit_event(event);
    }

    pub fn publish_warning(&self, text: impl ToString) {
        self.publish_event(Event::Warning { text: self.runtime.redact_secrets(text.to_string()) });
    }

    /// Publishes the model, mode, context size and unhealthy servers, if any of them has changed.
    pub fn publish_status(&self) {
        if !self.options.interactive {
            return;
        }
        let mut servers = self.workspace.catalog.enabled_servers();
        servers
            .retain(|server| matches!(server.current_state(), ServerState::Failed | ServerState::NeedsLogin));
        self.frontend.update_status(|status| {
            if let Ok(Some(agent)) = self.agent.try_lock().as_deref() {
                self.token_counts.set((agent.context_usage(), agent.usage()));
                status.context_tokens = agent.context_usage().total();
            }
            if let Ok(model) = &*self.model.borrow() {
                (status.model, status.context_window) = (model.id().into(), model.context_window());
            }
            (status.mode, status.modes) = (self.runtime.permissions.mode(), self.modes.clone());
            status.unhealthy_servers = servers.iter().map(|server| server.status()).collect();
        });
    }

    /// Publishes the built-in and the user-defined slash commands.
    pub fn publish_menu(&self) {
        let items = slash_commands::list_menu_items().chain(list_custom_commands(&self.runtime)).collect();
        self.publish_event(Event::Menu { items });
    }
}
