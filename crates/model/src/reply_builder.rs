//! Accumulates a streamed response into a [`Reply`].

use std::collections::HashMap;

use serde_json::Value;
use tenon_protocol::{Event, ToolCall, Usage};

use crate::{EventListener, ReasoningSignature, Reply, ReplyPart, StopReason};

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_REPLY_PARTS: usize = 4096;

/// A partially received reply. Emits a delta event for each text or reasoning fragment it is given.
pub struct ReplyBuilder<'a> {
    pub parts: Vec<ReplyPart>,
    pub usage: Usage,
    /// The stop reason. Set once all content has been received.
    pub stop: Option<StopReason>,
    /// Whether the remaining stream events can be ignored.
    pub is_complete: bool,
    /// Maps the stream's own item indices to indices into `parts`.
    pub part_indices: HashMap<u64, usize>,
    pub is_refused: bool,
    pub on_event: &'a mut EventListener<'a>,
    byte_count: usize,
}

impl<'a> ReplyBuilder<'a> {
    pub fn new(on_event: &'a mut EventListener<'a>) -> Self {
        Self {
            parts: Vec::new(),
            usage: Usage::default(),
            stop: None,
            is_complete: false,
            part_indices: HashMap::new(),
            is_refused: false,
            byte_count: 0,
            on_event,
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.byte_count > MAX_REPLY_BYTES || self.parts.len() > MAX_REPLY_PARTS
    }

    /// Marks the reply complete. `reason` is used only if no stop reason was set earlier.
    pub fn mark_complete(&mut self, reason: StopReason) {
        self.stop.get_or_insert(reason);
        self.is_complete = true;
    }

    /// Appends `part` and returns its index.
    pub fn push_part(&mut self, part: ReplyPart) -> usize {
        self.parts.push(part);
        self.parts.len() - 1
    }

    pub fn open_text(&mut self) -> usize {
        self.push_part(ReplyPart::Text { text: String::new() })
    }

    pub fn open_reasoning(&mut self, signature: Option<ReasoningSignature>) -> usize {
        self.push_part(ReplyPart::Reasoning { text: String::new(), signature })
    }

    pub fn open_call(&mut self, id: &str, name: &str) -> usize {
        self.push_part(ReplyPart::Call(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: String::new(),
        }))
    }

    /// Appends `delta` to the text, reasoning or arguments of the part at `part_index`.
    pub fn append_to_part(&mut self, part_index: usize, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.byte_count += delta.len();
        get_content_mut(&mut self.parts[part_index]).push_str(delta);
        match self.parts[part_index] {
            ReplyPart::Text { .. } => (self.on_event)(Event::TextDelta { text: delta.into() }),
            ReplyPart::Reasoning { .. } => (self.on_event)(Event::ReasoningDelta { text: delta.into() }),
            ReplyPart::Call(_) => {}
        }
    }

    /// Sets the content of the part at `part_index` to `final_content`, regardless of what was streamed.
    /// An empty `final_content` keeps the streamed content.
    pub fn set_final_content(&mut self, part_index: usize, final_content: &str) {
        let streamed = get_content_mut(&mut self.parts[part_index]);
        match final_content.strip_prefix(streamed.as_str()) {
            Some(suffix) => self.append_to_part(part_index, suffix),
            None if final_content.is_empty() => {}
            None => *streamed = final_content.into(),
        }
    }

    /// Appends `delta` to the trailing text part, creating one if necessary.
    pub fn append_text(&mut self, delta: &str) {
        if !delta.is_empty() {
            if !matches!(self.parts.last(), Some(ReplyPart::Text { .. })) {
                self.open_text();
            }
            self.append_to_part(self.parts.len() - 1, delta);
        }
    }

    /// Appends `delta` to the trailing reasoning part with this `signature`, creating one if necessary.
    pub fn append_reasoning(&mut self, delta: &str, signature: Option<ReasoningSignature>) {
        if !delta.is_empty() {
            if !matches!(self.parts.last(), Some(ReplyPart::Reasoning { signature: last_signature, .. }) if *last_signature == signature)
            {
                self.open_reasoning(signature);
            }
            self.append_to_part(self.parts.len() - 1, delta);
        }
    }

    /// Removes calls that were received again under the same ID, so that each runs only once. This
    /// happens when a gateway retries and replays the stream from the start.
    fn drop_resent_calls(&mut self) {
        let (mut latest_by_id, mut is_kept) = (HashMap::new(), vec![true; self.parts.len()]);
        for (part_index, part) in self.parts.iter().enumerate() {
            if let ReplyPart::Call(call) = part
                && !call.id.is_empty()
                && let Some((earlier_index, earlier_arguments)) =
                    latest_by_id.insert((&call.id, &call.name), (part_index, &call.arguments))
            {
                is_kept[earlier_index] = !call.arguments.starts_with(earlier_arguments);
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.parts.retain(|_| is_kept.next() == Some(true));
    }

    pub fn finish(mut self, model: &str) -> Reply {
        self.drop_resent_calls();
        let stop = if self.is_refused { StopReason::Refused } else { self.stop.unwrap_or(StopReason::Done) };
        let truncated_index = (stop != StopReason::Done).then(|| self.parts.len().saturating_sub(1));
        for (part_index, part) in self.parts.iter_mut().enumerate() {
            // A call with no arguments produces no argument deltas.
            if let ReplyPart::Call(call) = part
                && call.arguments.trim().is_empty()
                && truncated_index != Some(part_index)
            {
                call.arguments = "{}".into();
            }
        }
        Reply { model: model.into(), parts: self.parts, stop, usage: self.usage }
    }
}

fn get_content_mut(part: &mut ReplyPart) -> &mut String {
    match part {
        ReplyPart::Text { text } | ReplyPart::Reasoning { text, .. } => text,
        ReplyPart::Call(call) => &mut call.arguments,
    }
}

/// Accessors with default values, for servers that omit fields or send `null`.
pub trait LenientJson {
    fn str_or_empty(&self) -> &str;
    fn array_or_empty(&self) -> &[Value];
    fn u64_or_zero(&self) -> u64;
    /// Returns a field that should hold JSON text, serializing it if the server sent a parsed value.
    fn to_json_text(&self) -> String;
}

impl LenientJson for Value {
    fn str_or_empty(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn array_or_empty(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    /// Clamped to `u32::MAX`, so that sums of token counts cannot overflow.
    fn u64_or_zero(&self) -> u64 {
        self.as_u64().unwrap_or_default().min(u32::MAX.into())
    }

    fn to_json_text(&self) -> String {
        if self.is_string() || self.is_null() { self.str_or_empty().into() } else { self.to_string() }
    }
}
