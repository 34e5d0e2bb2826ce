//! Every test evaluates calls against an in-memory file system. No command is executed.

mod calls;
mod commands;
mod fixture;
mod limits;
mod properties;
mod rules;
mod suggestions;
