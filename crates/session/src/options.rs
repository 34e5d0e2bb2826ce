//! The inputs from which a session is created.

use std::sync::Arc;

use tenon_client::IncomingRequest;
use tenon_model::Model;
use tenon_protocol::RequestError;
use tenon_runtime::Runtime;
use tokio::sync::mpsc::UnboundedSender;

/// What a session loads from disk before it starts. See [`crate::SessionManager::load_resources`].
pub struct SessionResources {
    pub runtime: Arc<Runtime>,
    /// The model, or why there is none.
    pub(crate) model: Result<Model, RequestError>,
    /// Whether `--model` chose the model. If so, an error in `model` prevents the session from opening.
    pub(crate) has_model_flag: bool,
}

#[derive(Default)]
pub struct SessionOptions {
    pub conversation: ConversationTarget,
    /// Whether a user can answer questions. If not, a call that needs approval is refused, settings are
    /// never reloaded, and the session has exactly one client, which receives every event.
    pub interactive: bool,
    /// The maximum number of model requests in one turn.
    pub max_steps: Option<u32>,
    /// Receives the `RemoteControl` requests. Without it, `/remote` fails.
    pub remote_control: Option<UnboundedSender<IncomingRequest>>,
}

/// The conversation that a session starts with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ConversationTarget {
    #[default]
    New,
    /// A new conversation with this id, for a front end that needs the id before there is a model.
    NewWithId(String),
    /// This project's most recent conversation.
    Latest,
    /// The saved conversation whose id starts with this prefix.
    Saved(String),
}

impl ConversationTarget {
    pub(crate) fn is_saved(&self) -> bool {
        matches!(self, Self::Latest | Self::Saved(_))
    }
}
