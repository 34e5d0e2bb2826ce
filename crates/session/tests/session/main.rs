//! The session service, driven in process through its clients.

mod commands;
mod errors;
mod questions;
mod support;
mod turns;
