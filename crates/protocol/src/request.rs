//! The requests that a client sends to a session.

use serde::{Deserialize, Serialize};

use crate::{ApprovalDecision, Content, Mode, Question, QuestionAnswer, QuestionId};

/// Identifies a request within its session. A later request has a greater id, whichever client sent it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u64);

/// An operation on a session. Every request gets exactly one response, and only its sender receives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    /// Text that the user typed. The session parses it into another request: a `/command` into the
    /// request in the slash command table, a `!command` into `RunShell`, and anything else into `Prompt`.
    Submit {
        text: String,
        #[serde(default)]
        attachments: Vec<Content>,
    },
    /// Runs a turn and responds with [`crate::Response::Turn`]. During another turn, the prompt steers
    /// that turn instead, and the response is `Done` once it ends. An error means that the model never
    /// received the prompt, so the client should give `text` back to the user.
    Prompt {
        /// May name a user-defined `/command` and mention `@files`, which the session expands.
        text: String,
        #[serde(default)]
        attachments: Vec<Content>,
        /// Appended to `text` after expansion, so that piped data cannot name a command or a file.
        #[serde(default)]
        piped_text: String,
    },
    /// Runs the user's own shell command, and adds its output to the conversation.
    RunShell {
        command: String,
    },

    /// Stops the turn or command that `request` started, and any that started earlier. A request sent
    /// after `request` is not affected, so an interrupt that arrives late cannot stop a later turn.
    Interrupt {
        request: RequestId,
    },
    /// Stops `request` alone.
    Cancel {
        request: RequestId,
    },
    /// Decides the approval with this `id`. The first decision wins; a later one fails as `Stale`.
    Approve {
        id: QuestionId,
        decision: ApprovalDecision,
    },
    /// Answers the question with this `id`. The first answer wins; a later one fails as `Stale`.
    Answer {
        id: QuestionId,
        answer: QuestionAnswer,
    },
    SetMode {
        mode: Mode,
    },
    /// The user has started typing a prompt, so a scale-to-zero endpoint can begin its cold start.
    PrepareForPrompt,
    /// The user has started typing a `/command`, so the menu should reflect the files on disk.
    RefreshMenu,
    /// Interrupts all work, runs the `sessionEnd` hooks, and stops the session's child processes.
    Close,

    ShowHelp,
    ListModels,
    /// `model` is `PROVIDER/MODEL`.
    SetModel {
        model: String,
    },
    /// Asks the user for a provider, its API key and a model.
    SetUpModel,
    ShowContext,
    Compact {
        /// What the summary should concentrate on.
        focus: Option<String>,
    },
    /// Responds with [`crate::Response::Undone`].
    Undo,
    ShowDiff,
    ListSessions,
    /// Replaces the conversation with the saved one whose id starts with `id_prefix`.
    Resume {
        id_prefix: String,
    },
    /// Replaces the conversation with an empty one.
    Clear,
    ListCommands,
    ListSkills,
    ListHooks,
    ListRules,
    /// Deletes an allow rule that was saved from an approval.
    ForgetRule {
        rule: String,
    },
    /// Responds with [`crate::Response::ServerStatuses`].
    GetServerStatuses,
    ListServers,
    /// Lists the MCP servers that support OAuth login.
    ListLogins,
    ManageServer {
        name: String,
        action: ServerAction,
    },
    ListPlugins,
    ManagePlugin {
        /// A plugin's name. For `Add`, its source and an optional name; for `Create` and `Check`, a directory.
        target: String,
        action: PluginAction,
    },
    /// Asks the user whether to trust the project.
    ReviewTrust,
    /// Handled by the remote control service, if the session has one.
    RemoteControl {
        action: RemoteAction,
    },

    /// Asks a question that remote devices can neither see nor answer, and responds with
    /// [`crate::Response::Answer`].
    AskLocalUser {
        question: Question,
    },
    /// Publishes `markdown` to all clients as [`crate::Event::Info`].
    Announce {
        markdown: String,
    },
}

/// What to do with one MCP server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerAction {
    Start,
    Enable,
    Disable,
    /// Accepts the changes to its tool list.
    AcceptChanges,
    /// Starts an OAuth login in the browser.
    LogIn,
    /// Completes a login with the URL that a browser on another machine was redirected to.
    FinishLogin {
        redirect_url: String,
    },
    LogOut,
}

/// What to do with one plugin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginAction {
    Add,
    Update,
    Remove,
    Enable,
    Disable,
    /// Writes a plugin skeleton, then checks it.
    Create,
    Check,
}

/// An operation of `/remote`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemoteAction {
    /// Starts the server if necessary, and creates a pairing link.
    CreateLink,
    ListDevices,
    RevokeDevice {
        id: String,
    },
    Stop,
}

impl Request {
    /// A `Submit` request without attachments.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::Submit { text: text.into(), attachments: Vec::new() }
    }

    /// The variant's name on the wire, for logs, which must not contain a request's arguments.
    pub fn name(&self) -> String {
        serde_json::to_value(self)
            .ok()
            .and_then(|value| Some(value["type"].as_str()?.into()))
            .unwrap_or_default()
    }

    /// Whether a remote device is forbidden to send this request. With a pairing link, a device could
    /// admit other devices; with the other two requests, it could impersonate the pairing dialog.
    pub fn is_local_only(&self) -> bool {
        matches!(
            self,
            Self::RemoteControl { action: RemoteAction::CreateLink }
                | Self::AskLocalUser { .. }
                | Self::Announce { .. }
        )
    }
}
