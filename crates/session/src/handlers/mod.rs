//! The request handlers, by subject. Each returns its output as the response, which only the sender sees.

pub mod conversation;
pub mod listings;
pub mod models;
mod panel;
pub mod plugins;
pub mod prompt;
pub mod servers;
pub mod shell;
