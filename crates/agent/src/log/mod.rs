//! The session log: an append-only JSONL file, readable only by its owner, with one writer at a time.

mod reader;
mod record;
pub mod store;
mod sync_queue;
mod writer;

pub use reader::LogContents;
pub use record::{PromptPrefix, Record, VERSION};
pub use writer::SessionLog;
