//! In-process tests of the agent against the mock model server.

mod compaction;
mod log;
mod overwrite;
mod resume;
mod steering;
mod subagents;
mod support;
mod turns;
mod undo;
