//! The in-memory conversation state, built by applying log records. Performs no I/O.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_config::files::sha256_hex;
use tenon_model::{Conversation, Message, ReplyPart};
use tenon_protocol::{Content, Todo, ToolCall, ToolDisplay, ToolOutput, Usage};
use tenon_tools::SKILL;

use crate::log::{PromptPrefix, Record};

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1_500;
const MISSING_RESULT_MESSAGE: &str = "Tenon stopped before this call's result was saved. It may or may not have run: check before repeating it.";

/// Context window usage in tokens. The per-category values are estimates.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct ContextUsage {
    pub system: u64,
    pub tools: u64,
    pub prompts: u64,
    pub replies: u64,
    pub results: u64,
    /// The provider's last reported token count, plus the estimate for messages appended since.
    #[serde(rename = "counted")]
    reported_tokens: u64,
}

impl ContextUsage {
    pub fn total(&self) -> u64 {
        self.reported_tokens.max(self.system + self.tools + self.message_tokens())
    }

    pub(crate) fn message_tokens(&self) -> u64 {
        self.prompts + self.replies + self.results
    }
}

pub struct History {
    pub conversation: Conversation,
    pub context: ContextUsage,
    /// The digest of each context section as last sent to the model, keyed by topic.
    pub section_digests: BTreeMap<String, String>,
    /// The text of each user prompt. Compaction preserves these, `loaded_skills` and `todos` outside the summary.
    pub user_prompts: Vec<String>,
    pub loaded_skills: Vec<String>,
    pub todos: Vec<Todo>,
    pub summary: Option<String>,
    /// Message index of the latest user prompt, or `None` if compaction has summarized it.
    pub last_prompt_index: Option<usize>,
    /// The calls of the last reply that have no result yet.
    pending_calls: Vec<ToolCall>,
    cache_key: String,
}

impl History {
    pub fn from_records(cache_key: &str, records: Vec<Record>) -> Self {
        let mut history = Self {
            conversation: Conversation::new(String::new(), Vec::new(), cache_key.into()),
            context: ContextUsage::default(),
            section_digests: BTreeMap::new(),
            user_prompts: Vec::new(),
            loaded_skills: Vec::new(),
            todos: Vec::new(),
            summary: None,
            last_prompt_index: None,
            pending_calls: Vec::new(),
            cache_key: cache_key.into(),
        };
        records.into_iter().for_each(|record| history.apply(record));
        history
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Prefix(PromptPrefix { system, tools, section_digests }) => {
                self.section_digests = section_digests;
                let messages = self.conversation.messages().to_vec();
                self.replace_conversation(Conversation::new(system, tools, self.cache_key.clone()), messages);
            }
            Record::Prompt { content, .. } => {
                self.user_prompts.push(Content::join_text(&content));
                self.append_message(Message::User { content });
                self.last_prompt_index = Some(self.conversation.messages().len() - 1);
            }
            Record::Note { topic, text } => {
                self.section_digests.extend(topic.map(|topic| (topic, sha256_hex(&text))));
                self.append_message(create_note_message(&text));
            }
            Record::Reply(reply) => {
                let (Usage { input_tokens, output_tokens, .. }, calls) =
                    (reply.usage, reply.calls().cloned().collect());
                self.append_message(Message::Assistant(reply));
                self.pending_calls = calls;
                if input_tokens > 0 {
                    self.context.reported_tokens = input_tokens.saturating_add(output_tokens);
                }
            }
            Record::Result { call_id, name, output } => self.append_tool_result(call_id, name, output),
            Record::Compaction { preserved_context, summary, retained_count } => {
                self.fail_pending_calls();
                let previous = &self.conversation;
                let retained =
                    &previous.messages()[previous.messages().len().saturating_sub(retained_count)..];
                let retained =
                    retained.iter().skip_while(|message| matches!(message, Message::Tool { .. })).cloned();
                let messages: Vec<_> =
                    [create_note_message(&format!("{preserved_context}\n# Summary\n{summary}"))]
                        .into_iter()
                        .chain(retained)
                        .collect();
                let removed_count = (previous.messages().len() + 1).saturating_sub(messages.len());
                self.last_prompt_index =
                    self.last_prompt_index.and_then(|index| Some(index.checked_sub(removed_count)? + 1));
                self.summary = Some(summary);
                let empty = Conversation::new(
                    previous.system().into(),
                    previous.tools().into(),
                    self.cache_key.clone(),
                );
                self.replace_conversation(empty, messages);
            }
            Record::Session { .. } | Record::Change { .. } | Record::FileRead { .. } | Record::Undo => {}
        }
    }

    /// Appends an error result for each call that a crash left pending. Providers require a result per call.
    pub fn fail_pending_calls(&mut self) {
        for ToolCall { id, name, .. } in self.pending_calls.clone() {
            self.append_tool_result(id, name, ToolOutput::from_error(MISSING_RESULT_MESSAGE));
        }
    }

    fn append_message(&mut self, message: Message) {
        self.fail_pending_calls();
        self.push(message);
    }

    fn append_tool_result(&mut self, call_id: String, name: String, mut output: ToolOutput) {
        // The matching call is missing if its log line was corrupt.
        let Some(index) = self.pending_calls.iter().position(|call| call.id == call_id) else { return };
        self.pending_calls.remove(index);
        if let Some(ToolDisplay::Todos { items }) = output.detail.take() {
            self.todos = items;
        }
        if name == SKILL.name && !output.is_error {
            let text = Content::join_text(&output.content);
            self.loaded_skills.retain(|loaded| *loaded != text);
            self.loaded_skills.push(text);
        }
        self.push(Message::Tool { call_id, name, output });
    }

    fn push(&mut self, message: Message) {
        let tokens = estimate_tokens(&message);
        *match message {
            Message::User { .. } => &mut self.context.prompts,
            Message::Assistant(_) => &mut self.context.replies,
            Message::Tool { .. } => &mut self.context.results,
        } += tokens;
        self.context.reported_tokens = self.context.reported_tokens.saturating_add(tokens);
        self.conversation.push(message);
    }

    fn replace_conversation(&mut self, empty: Conversation, messages: Vec<Message>) {
        let tools = serde_json::to_string(empty.tools()).unwrap_or_default();
        let [system, tools] = [empty.system(), &tools].map(|text| (text.len() / BYTES_PER_TOKEN) as u64);
        self.context = ContextUsage { system, tools, ..ContextUsage::default() };
        self.conversation = empty;
        messages.into_iter().for_each(|message| self.push(message));
    }
}

/// Wraps `text` in `<tenon>` tags, so that the model can distinguish it from user input.
fn create_note_message(text: &str) -> Message {
    Message::User { content: vec![Content::from_text(format!("<tenon>\n{text}\n</tenon>"))] }
}

/// Returns the approximate token count of `message`.
pub fn estimate_tokens(message: &Message) -> u64 {
    let content_bytes =
        |content: &Content| content.as_text().map_or(TOKENS_PER_IMAGE * BYTES_PER_TOKEN, str::len);
    let part_bytes = |part: &ReplyPart| match part {
        ReplyPart::Text { text } | ReplyPart::Reasoning { text, .. } => text.len(),
        ReplyPart::Call(call) => call.name.len() + call.arguments.len(),
    };
    let bytes: usize = match message {
        Message::User { content } | Message::Tool { output: ToolOutput { content, .. }, .. } => {
            content.iter().map(content_bytes).sum()
        }
        Message::Assistant(reply) => reply.parts.iter().map(part_bytes).sum(),
    };
    // Each message also has a few tokens of framing.
    (bytes / BYTES_PER_TOKEN + 8) as u64
}
