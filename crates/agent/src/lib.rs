//! The turn loop, system prompt, session log, compaction and subagents. Independent of any front end.
//!
//! Every message is appended to the session log as a [`Record`] before it enters the conversation. Resuming
//! replays the records through the same code that applied them originally, so the results are identical.
//!
//! Records are written in batches, off the async thread. Everything appended so far is on disk before a tool
//! call or a hook runs, before a new prompt is sent to the model, and before a public method returns. A failed
//! write ends the turn.

mod agent;
mod calls;
mod changes;
mod compaction;
mod context;
mod error;
mod history;
mod input;
mod log;
mod loop_detector;
mod model_request;
mod prompt;
mod subagent;
mod subagent_config;
mod turn;
mod turn_loop;
mod undo;

pub use agent::{Agent, generate_session_id};
pub use changes::RestoreError;
pub use error::Error;
pub use history::ContextUsage;
pub use input::{Prompt, SteeringQueue};
pub use log::{
    LogContents, Record,
    store::{SavedSession, find_session, list_sessions},
};
pub use prompt::{describe_servers, describe_skills};
pub use turn_loop::TurnResult;
pub use undo::UndoReport;
