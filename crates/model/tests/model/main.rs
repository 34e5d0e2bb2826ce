//! Integration tests of the model client against the mock model server.

mod conversation;
mod failures;
mod lifecycle;
mod repairs;
mod requests;
mod schemas;
mod setup;
mod streams;
mod support;
