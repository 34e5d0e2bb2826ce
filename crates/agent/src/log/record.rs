//! The session log format. Users keep these files, so existing serialized names must not change.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenon_model::Reply;
use tenon_protocol::{Content, ToolOutput, ToolSpec};

pub const VERSION: u32 = 1;
/// Size limit for one encoded record, including its newline.
pub const MAX_LINE_BYTES: u64 = 256 << 20;

/// One line of a session log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    /// The header. Always the first record.
    Session {
        version: u32,
        id: String,
        created: Timestamp,
        cwd: PathBuf,
        title: String,
    },
    /// The system prompt and tools of all subsequent requests.
    Prefix(PromptPrefix),
    /// A user message.
    Prompt {
        content: Vec<Content>,
        /// The user's original input, if slash commands or mentions were expanded to produce `content`.
        #[serde(rename = "typed", default, skip_serializing_if = "Option::is_none")]
        original_input: Option<String>,
        /// Whether the message was sent during a turn, in which case it does not begin a new turn.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        steering: bool,
    },
    /// A message from Tenon to the model.
    Note {
        /// The topic of the context section that this note updates, if any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic: Option<String>,
        text: String,
    },
    Reply(Reply),
    Result {
        call_id: String,
        name: String,
        output: ToolOutput,
    },
    /// A pending file change. `before` and `after` are content digests. The original content is saved in
    /// the attachments directory, named by its digest.
    Change {
        path: PathBuf,
        before: Option<String>,
        after: String,
    },
    /// The model read the file at `path`, whose content had this `digest`. The ranges are `[start, end]` byte
    /// offsets in its text. A record without them permits no `write`.
    #[serde(rename = "seen")]
    FileRead {
        path: PathBuf,
        digest: String,
        /// The ranges that the model had received at its last reply.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        received: Vec<(usize, usize)>,
        /// The ranges that it receives with the next request.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pending: Vec<(usize, usize)>,
    },
    /// Replaces all but the last `retained_count` messages with `preserved_context` and `summary`.
    Compaction {
        #[serde(rename = "carried")]
        preserved_context: String,
        summary: String,
        #[serde(rename = "kept")]
        retained_count: usize,
    },
    /// Discards the last turn.
    Undo,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptPrefix {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The digest of each context section in `system`, keyed by topic.
    #[serde(rename = "facts")]
    pub section_digests: BTreeMap<String, String>,
}

impl Record {
    pub fn begins_turn(&self) -> bool {
        matches!(self, Record::Prompt { steering: false, .. })
    }

    pub(crate) fn new_note(text: impl Into<String>) -> Self {
        Record::Note { topic: None, text: text.into() }
    }
}
