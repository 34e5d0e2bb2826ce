//! The conversation as a list of cells. Each cell's layout is computed on first display and cached, and a
//! streaming reply is split into cells, so the cost of a frame does not depend on the transcript's length.

use std::{collections::HashMap, rc::Rc};

use tenon_protocol::{Event, QuestionId, TurnOutcome};

use crate::{
    render::{CallView, Cell, NoteLevel, RenderOptions, complete_blocks_length, format_tokens},
    text::Line,
};

struct Entry {
    cell: Cell,
    /// Whether the cell changes over time, like a running call's timer, so that its layout cannot be cached.
    is_animated: bool,
    /// The render options, whether the cell was adjacent to the previous one, and the resulting lines.
    cached_layout: Option<(RenderOptions, bool, Rc<[Line]>)>,
}

/// The reply that is currently streaming.
struct StreamingReply {
    first_cell: usize,
    text: String,
    /// The length that `text` must reach before it is searched again for complete Markdown blocks.
    next_split_length: usize,
}

#[derive(Default)]
pub struct Transcript {
    entries: Vec<Entry>,
    streaming_reply: Option<StreamingReply>,
    /// Index of the cell that the next text or reasoning delta is appended to.
    streaming_cell: Option<usize>,
    /// Maps the ID of each running call to the index of its cell.
    running_calls: HashMap<String, usize>,
    /// Maps each open approval to the ID of its call.
    approval_calls: HashMap<QuestionId, String>,
    in_turn: bool,
}

impl Transcript {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Returns the number of leading cells that will not change again.
    pub fn finalized_count(&self) -> usize {
        self.running_calls.values().copied().chain(self.streaming_cell).min().unwrap_or(self.len())
    }

    /// Returns the lines of the cell at `index`, including the blank separator above it, if it has one.
    pub fn render_cell(&mut self, index: usize, options: RenderOptions) -> Rc<[Line]> {
        let is_adjacent =
            index > 0 && self.entries[index].cell.is_adjacent_to(&self.entries[index - 1].cell, options);
        let entry = &mut self.entries[index];
        match &entry.cached_layout {
            Some((cached_options, was_adjacent, lines))
                if (*cached_options, *was_adjacent) == (options, is_adjacent) && !entry.is_animated =>
            {
                lines.clone()
            }
            _ => {
                let lines = entry.cell.render(options);
                let separator = (!is_adjacent && !lines.is_empty()).then(Line::default);
                entry
                    .cached_layout
                    .insert((options, is_adjacent, separator.into_iter().chain(lines).collect()))
                    .2
                    .clone()
            }
        }
    }

    pub fn push(&mut self, cell: Cell) -> usize {
        self.entries.push(Entry { is_animated: matches!(cell, Cell::Call(_)), cell, cached_layout: None });
        self.len() - 1
    }

    pub fn push_note(&mut self, note: NoteLevel, text: impl Into<String>) {
        self.push(Cell::Note(note, text.into()));
    }

    pub fn apply_event(&mut self, event: &Event) {
        match event {
            Event::Prompt { text } => _ = self.push(Cell::Prompt(text.clone())),
            Event::ReasoningDelta { text } => self.append_reasoning(text),
            Event::TextDelta { text } => self.append_text(text),
            Event::Reply { text, .. } => {
                let streamed_text = self.streaming_reply.as_ref().map_or("", |reply| &reply.text);
                let remaining_text = text.strip_prefix(streamed_text).unwrap_or_else(|| {
                    self.discard_streaming_reply();
                    text
                });
                self.append_text(remaining_text);
                (self.streaming_reply, self.streaming_cell, self.in_turn) = (None, None, true);
            }
            Event::Retrying { reason, attempt, .. } => {
                self.discard_streaming_reply();
                self.push_note(NoteLevel::Info, format!("Retrying (attempt {attempt}): {reason}"));
            }
            Event::CallStarted { id, parent, tool, input } => {
                let call = CallView::new(id, tool, input, !self.in_turn && parent.is_none());
                let parent_cell = parent.as_ref().and_then(|parent| self.running_calls.get(parent)).copied();
                let cell =
                    match (parent_cell, parent.as_ref().and_then(|parent| self.running_call_mut(parent))) {
                        (Some(cell), Some(parent)) => {
                            parent.nested_calls.push(call);
                            cell
                        }
                        _ => self.push(Cell::Call(Box::new(call))),
                    };
                self.running_calls.insert(id.clone(), cell);
            }
            Event::CallProgress { id, text } => {
                self.running_call_mut(id).into_iter().for_each(|call| call.append_output(text))
            }
            Event::ApprovalRequested { id, approval } => {
                self.approval_calls.insert(*id, approval.call_id.clone());
            }
            Event::QuestionClosed { id } if let Some(call_id) = self.approval_calls.remove(id) => {
                self.running_call_mut(&call_id).into_iter().for_each(CallView::restart_timer)
            }
            Event::CallRefused { id, refusal } => {
                self.running_call_mut(id).into_iter().for_each(|call| call.refusal = Some(refusal.clone()));
            }
            Event::CallFinished { id, output } => {
                self.running_call_mut(id).into_iter().for_each(|call| call.finish(output));
                if let Some(cell) = self.running_calls.remove(id)
                    && matches!(&self.entries[cell].cell, Cell::Call(call) if call.id == *id)
                {
                    self.entries[cell].is_animated = false;
                    self.running_calls.retain(|_, other| *other != cell);
                }
            }
            Event::Compacted { tokens_before, tokens_after } => {
                let [before, after] = [*tokens_before, *tokens_after].map(format_tokens);
                self.push_note(
                    NoteLevel::Info,
                    format!("Compacted the conversation from {before} to {after} tokens"),
                );
            }
            Event::TurnEnded { outcome } => {
                self.end_turn();
                match outcome {
                    TurnOutcome::Done => {}
                    TurnOutcome::Interrupted => self.push_note(NoteLevel::Info, "Interrupted"),
                    TurnOutcome::Failed { error } => self.push_note(NoteLevel::Error, error),
                }
            }
            Event::Idle => self.end_turn(),
            Event::Warning { text } => self.push_note(NoteLevel::Warning, text),
            Event::Info { markdown } => _ = self.push(Cell::Markdown(markdown.clone())),
            _ => {}
        }
    }

    /// Returns the cell at `index` and invalidates its cached layout.
    fn cell_mut(&mut self, index: usize) -> &mut Cell {
        self.entries[index].cached_layout = None;
        &mut self.entries[index].cell
    }

    fn running_call_mut(&mut self, id: &str) -> Option<&mut CallView> {
        match self.cell_mut(*self.running_calls.get(id)?) {
            Cell::Call(call) => call.find_call_mut(id),
            _ => None,
        }
    }

    fn streaming_reply_mut(&mut self) -> &mut StreamingReply {
        self.streaming_reply.get_or_insert(StreamingReply {
            first_cell: self.entries.len(),
            text: String::new(),
            next_split_length: 0,
        })
    }

    fn append_reasoning(&mut self, text: &str) {
        let has_reply_text = !self.streaming_reply_mut().text.is_empty();
        match self.streaming_cell.map(|cell| self.cell_mut(cell)) {
            Some(Cell::Reasoning(reasoning)) => reasoning.push_str(text),
            // Drop reasoning in the middle of a reply, because a new cell would split its Markdown.
            _ if has_reply_text => {}
            _ => self.streaming_cell = Some(self.push(Cell::Reasoning(text.into()))),
        }
    }

    fn append_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let reply = self.streaming_reply_mut();
        reply.text.push_str(text);
        let (length, should_split) =
            (reply.text.len(), text.contains('\n') && reply.text.len() >= reply.next_split_length);
        let cell = self.streaming_cell.filter(|&cell| matches!(self.entries[cell].cell, Cell::Markdown(_)));
        let cell = cell.unwrap_or_else(|| self.push(Cell::Markdown(String::new())));
        self.streaming_cell = Some(cell);
        let Cell::Markdown(markdown) = self.cell_mut(cell) else { return };
        markdown.push_str(text);
        if should_split {
            let open_block = markdown.split_off(complete_blocks_length(markdown));
            // Each search parses the whole open block, so the interval grows with the block's length.
            let next_split_length = length + open_block.len() / 16;
            match markdown.is_empty() {
                true => *markdown = open_block,
                false => self.streaming_cell = Some(self.push(Cell::Markdown(open_block))),
            }
            self.streaming_reply_mut().next_split_length = next_split_length;
        }
    }

    /// Clears the streaming reply's cells. They are not removed, so that cell indices stay stable.
    fn discard_streaming_reply(&mut self) {
        self.streaming_cell = None;
        for cell in self.streaming_reply.take().map_or(self.len(), |reply| reply.first_cell)..self.len() {
            if let Cell::Markdown(text) | Cell::Reasoning(text) = self.cell_mut(cell) {
                text.clear();
            }
        }
    }

    /// Ends the streaming reply and marks all running calls as aborted.
    fn end_turn(&mut self) {
        (self.streaming_reply, self.streaming_cell, self.in_turn) = (None, None, false);
        for cell in std::mem::take(&mut self.running_calls).into_values() {
            self.entries[cell].is_animated = false;
            if let Cell::Call(call) = self.cell_mut(cell) {
                call.mark_aborted();
            }
        }
    }
}
