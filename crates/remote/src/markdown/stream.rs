//! Incremental rendering of a streaming reply, at a total cost that is linear in its length.
//!
//! A finished block is sent for the last time when the next block begins. The open block is parsed again only
//! after it has grown by a fixed fraction, and text that arrives in between is sent unparsed.

use serde::Serialize;

use super::tree::{Node, parse_blocks};

/// The open block is parsed again once its unparsed text is at least `1 / REPARSE_RATIO` of its length. Each
/// parse is then paid for by new text, so a stream of `n` bytes parses at most `REPARSE_RATIO * n` bytes.
const REPARSE_RATIO: usize = 16;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum StreamUpdate {
    /// Replace the top-level blocks from `start_index` on, including any appended text, with `nodes`.
    Replace { start_index: usize, nodes: Vec<Node> },
    /// Append unparsed `text` to the last block.
    Append { text: String },
}

#[derive(Default)]
pub struct MarkdownStream {
    finished_block_count: usize,
    /// The text after the finished blocks.
    open_text: String,
    /// The length of the prefix of `open_text` that the last `Replace` covered.
    parsed_len: usize,
    /// The length of the prefix of `open_text` that any update has covered.
    sent_len: usize,
    /// The length of the trailing whitespace that the parser removed, and that the next `Append` restores.
    trimmed_len: usize,
}

impl MarkdownStream {
    pub fn push_text(&mut self, text: &str) {
        self.open_text.push_str(text);
    }

    pub fn has_update(&self) -> bool {
        self.sent_len < self.open_text.len()
    }

    /// Returns an update for the text that was pushed since the last one, if there is any.
    pub fn take_update(&mut self) -> Option<StreamUpdate> {
        if !self.has_update() {
            return None;
        }
        let open_len = self.open_text.len();
        if (open_len - self.parsed_len) * REPARSE_RATIO >= open_len {
            return Some(self.parse_open_text());
        }
        let text = self.open_text[self.sent_len - self.trimmed_len..].into();
        (self.sent_len, self.trimmed_len) = (open_len, 0);
        Some(StreamUpdate::Append { text })
    }

    /// Returns a last update, if any text is still unparsed.
    pub fn finish(mut self) -> Option<StreamUpdate> {
        (self.parsed_len < self.open_text.len()).then(|| self.parse_open_text())
    }

    fn parse_open_text(&mut self) -> StreamUpdate {
        let (blocks, start_index) = (parse_blocks(&self.open_text), self.finished_block_count);
        // An incomplete line does not end the block before it: `2` may still become the list item `2. b`.
        let complete_len = find_line_start(&self.open_text, self.open_text.len());
        if let Some(open_index) = blocks.iter().rposition(|(offset, _)| *offset < complete_len) {
            self.finished_block_count += open_index;
            // The block's indentation is significant, so its whole first line is kept.
            self.open_text.drain(..find_line_start(&self.open_text, blocks[open_index].0));
        }
        (self.parsed_len, self.sent_len) = (self.open_text.len(), self.open_text.len());
        let kept_whitespace = blocks.last().is_some_and(|(_, block)| ends_with_whitespace(block));
        self.trimmed_len = if kept_whitespace { 0 } else { self.sent_len - self.open_text.trim_end().len() };
        StreamUpdate::Replace { start_index, nodes: blocks.into_iter().map(|(_, block)| block).collect() }
    }
}

/// Returns the byte offset of the start of the line that contains `offset`.
fn find_line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind(['\n', '\r']).map_or(0, |index| index + 1)
}

fn ends_with_whitespace(node: &Node) -> bool {
    match node {
        Node::Text(text) => text.ends_with(char::is_whitespace),
        Node::Element { children, .. } => children.last().is_some_and(ends_with_whitespace),
    }
}
