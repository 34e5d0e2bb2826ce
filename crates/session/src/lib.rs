//! The session service. The terminal, ACP, the phone page and `-p` are all its clients.
//!
//! [`SessionManager`] creates one actor per session. The actor receives each request, runs its handler,
//! and sends the one response. To add a slash command, start at the table in `slash_commands.rs`.

mod actor;
mod conversation;
mod dispatch;
mod expansion;
mod frontend;
mod handlers;
mod manager;
mod onboarding;
mod opening;
mod options;
mod pending;
mod reload;
mod replay;
mod slash_commands;
mod state;

pub use manager::SessionManager;
pub use options::{ConversationTarget, SessionOptions, SessionResources};
