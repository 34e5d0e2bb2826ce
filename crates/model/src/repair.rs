//! Adapts a request after the provider rejects one part of it, so that the rest can be sent. Otherwise the
//! rejected part would also fail every later request of the session.

use std::collections::BTreeSet;

use tenon_config::Api;
use tenon_protocol::{Content, ToolSpec};

use crate::{
    Message,
    failure::{Failure, FailureKind},
    target::ModelTarget,
};

/// Pairs of an optional request field and a substring of the error from a server that does not support it.
const OPTIONAL_FIELDS: &[(&str, &str)] = &[
    ("stream_options", "stream_options"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("cache_control", "cache_control"),
    ("include", "encrypted content is not supported"),
];
const ROLE_ORDER_PATTERNS: &[&str] = &["must alternate", "after role 'tool'"];
const MISSING_REASONING_PATTERNS: &[&str] =
    &["reasoning_content is missing", "missing `reasoning_content`", "mode must be passed back"];
const INVALID_REASONING_PATTERNS: &[&str] =
    &["signature", "encrypted content", "reasoning_content", "type 'reasoning'", "`thinking`"];
const INVALID_IMAGE_PATTERNS: &[&str] = &["image", "multimodal", "inline_data", "should be 'input text'"];
/// Substrings that precede a tool's index in an error message, most specific first.
const TOOL_INDEX_PREFIXES: &[&str] = &["function_declarations[", "functiondeclarations[", "tools[", "tools."];

pub enum Repair {
    /// The change is not visible to the user and is not reported.
    Silent,
    /// Content was omitted. Holds a description of it for the warning.
    Omitted(String),
}

/// The contents of a request that the provider rejected.
pub struct RejectedRequest<'a> {
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// The number of leading `messages` that the provider accepted in an earlier request.
    pub accepted_message_count: usize,
}

/// The adjustments applied when a conversation is encoded for the current model.
#[derive(Default)]
pub struct Repairs {
    pub omitted_tools: BTreeSet<String>,
    pub omitted_fields: BTreeSet<&'static str>,
    /// Indices of the messages whose images are omitted.
    pub omitted_image_indices: BTreeSet<usize>,
    /// Replies before this message index are encoded as if another model had produced them.
    pub foreign_before_index: usize,
    /// Whether a user message must be preceded by an assistant message.
    pub alternate_roles: bool,
    /// Whether every reply must have `reasoning_content`, even if the model produced none.
    pub pad_reasoning: bool,
}

impl Repairs {
    /// Returns the repairs that `target` is known to need from the first request.
    pub fn for_target(target: &ModelTarget) -> Self {
        // Matches Mistral, Devstral, Codestral and related models, at any provider.
        let is_mistral = target.id.to_lowercase().contains("stral");
        Self {
            alternate_roles: is_mistral && target.endpoint.provider.api == Api::OpenAiChat,
            ..Self::default()
        }
    }

    /// Returns the entries of `tools` that the provider has not rejected.
    pub fn filter_tools<'a>(&self, tools: &'a [ToolSpec]) -> impl Iterator<Item = &'a ToolSpec> {
        tools.iter().filter(|tool| !self.omitted_tools.contains(&tool.name))
    }

    /// Omits or adjusts the part of `request` that `failure` identifies. Returns `None` if no repair
    /// applies. No repair is applied twice, so the retry loop terminates.
    pub fn try_repair(&mut self, request: &RejectedRequest, failure: &Failure) -> Option<Repair> {
        let is_payload_too_large = failure.status == Some(413);
        // llama-server rejects a request with HTTP 500, and OpenRouter with HTTP 404.
        let is_rejected = failure.kind == FailureKind::Rejected
            || matches!(
                (failure.kind, failure.status),
                (FailureKind::Transient, Some(500)) | (FailureKind::NotFound, Some(404))
            );
        if !is_rejected && !is_payload_too_large {
            return None;
        }
        let text = failure.message.to_lowercase();
        let contains_any = |patterns: &[&str]| patterns.iter().any(|pattern| text.contains(pattern));
        let repair = if let Some(name) = self.find_rejected_tool(request.tools, &text) {
            self.omitted_tools.insert(name.clone());
            Repair::Omitted(format!("the tool `{name}`"))
        } else if OPTIONAL_FIELDS
            .iter()
            .any(|(field, pattern)| contains_any(&[pattern]) && self.omitted_fields.insert(field))
        {
            Repair::Silent
        } else if contains_any(ROLE_ORDER_PATTERNS) && !self.alternate_roles {
            self.alternate_roles = true;
            Repair::Silent
        } else if contains_any(MISSING_REASONING_PATTERNS) && !self.pad_reasoning {
            self.pad_reasoning = true;
            Repair::Silent
        } else if contains_any(INVALID_REASONING_PATTERNS) && self.mark_replies_foreign(request.messages) {
            Repair::Omitted("the model's earlier reasoning".into())
        } else if contains_any(INVALID_IMAGE_PATTERNS) || is_payload_too_large {
            // Try the newest images first, because the provider has already accepted the older ones.
            let omitted = self.omit_images(request.messages, request.accepted_message_count);
            Repair::Omitted(omitted.or_else(|| self.omit_images(request.messages, 0))?)
        } else {
            return None;
        };
        Some(repair)
    }

    fn find_rejected_tool(&self, tools: &[ToolSpec], text: &str) -> Option<String> {
        if !["schema", "parameters"].iter().any(|word| text.contains(word)) {
            return None;
        }
        let by_index = TOOL_INDEX_PREFIXES.iter().find_map(|prefix| {
            let digits = text.split_once(prefix)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
            self.filter_tools(tools).nth(digits.parse().ok()?)
        });
        let is_named = |name: &str| {
            let forms =
                ["function", "tool"].into_iter().flat_map(|kind| ['\'', '"', '`'].map(|quote| (kind, quote)));
            forms.into_iter().any(|(kind, quote)| text.contains(&format!("{kind} {quote}{name}{quote}")))
        };
        let tool =
            by_index.or_else(|| self.filter_tools(tools).find(|tool| is_named(&tool.name.to_lowercase())));
        tool.map(|tool| tool.name.clone())
    }

    fn mark_replies_foreign(&mut self, messages: &[Message]) -> bool {
        let replies = &messages[self.foreign_before_index..];
        let has_replies = replies.iter().any(|message| matches!(message, Message::Assistant(_)));
        self.foreign_before_index = messages.len();
        has_replies
    }

    /// Omits the images of all messages from `first_index` on. Returns a description of their sources.
    fn omit_images(&mut self, messages: &[Message], first_index: usize) -> Option<String> {
        let mut message_indices = Vec::new();
        let mut sources = BTreeSet::new();
        for (message_index, message) in messages.iter().enumerate().skip(first_index) {
            let (content, tool) = match message {
                Message::User { content } => (content, None),
                Message::Tool { name, output, .. } => (&output.content, Some(name)),
                Message::Assistant(_) => continue,
            };
            let has_image = content.iter().any(|content| matches!(content, Content::Image { .. }));
            if has_image && !self.omitted_image_indices.contains(&message_index) {
                message_indices.push(message_index);
                sources.insert(tool.map_or_else(|| "your prompt".into(), |name| format!("`{name}`")));
            }
        }
        self.omitted_image_indices.extend(message_indices);
        (!sources.is_empty()).then(|| format!("the images from {}", Vec::from_iter(sources).join(" and ")))
    }
}
