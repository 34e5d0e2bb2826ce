//! An editable text buffer with a cursor, used by the prompt and by all dialogs.

use std::{iter, ops::Range};

use unicode_segmentation::UnicodeSegmentation;

use crate::{
    input::{Action, MappedInput},
    text::{Block, Line, Style, display_width, escape_for_display},
};

#[derive(Default)]
pub struct TextField {
    text: String,
    cursor: usize,
    /// The most recently killed text, which [`Action::Yank`] inserts.
    kill_buffer: String,
    /// The width of the last render, which determines where rows wrap.
    width: Option<usize>,
}

impl TextField {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), cursor: text.len(), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn set(&mut self, text: &str) {
        self.replace_range(0..self.text.len(), text);
    }

    pub fn insert(&mut self, text: &str) {
        self.replace_range(self.cursor..self.cursor, text);
    }

    pub fn replace_range(&mut self, range: Range<usize>, text: &str) {
        self.cursor = range.start + text.len();
        self.text.replace_range(range, text);
    }

    fn kill_range(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.kill_buffer = self.text[range.clone()].into();
            self.replace_range(range, "");
        }
    }

    pub fn handle_input(&mut self, input: MappedInput) {
        let action = match input {
            MappedInput::Char(c) => return self.insert(c.encode_utf8(&mut [0; 4])),
            MappedInput::Paste(text) => return self.insert(text),
            MappedInput::Action(action) => action,
        };
        let (cursor, (before, after)) = (self.cursor, self.text.split_at(self.cursor));
        let left = cursor - before.graphemes(true).next_back().map_or(0, str::len);
        let right = cursor + after.graphemes(true).next().map_or(0, str::len);
        let Range { start, end } = self.line_range_at(cursor);
        let is_word_char = |c: char| c.is_alphanumeric() || c == '_';
        match action {
            Action::Newline => self.insert("\n"),
            Action::Left => self.cursor = left,
            Action::Right => self.cursor = right,
            Action::LineStart => self.cursor = start,
            Action::LineEnd => self.cursor = end,
            Action::WordLeft => {
                self.cursor =
                    before.trim_end_matches(|c| !is_word_char(c)).trim_end_matches(is_word_char).len()
            }
            Action::WordRight => {
                let remaining =
                    after.trim_start_matches(|c| !is_word_char(c)).trim_start_matches(is_word_char);
                self.cursor = self.text.len() - remaining.len();
            }
            Action::DeleteBack => self.replace_range(left..cursor, ""),
            Action::DeleteForward => self.replace_range(cursor..right, ""),
            Action::DeleteWord => self
                .kill_range(before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()..cursor),
            // At the start or end of a line, these actions delete the line break.
            Action::DeleteToStart => self.kill_range(start.min(left)..cursor),
            Action::DeleteToEnd => self.kill_range(cursor..end.max(right)),
            Action::Yank => self.insert(&self.kill_buffer.clone()),
            _ => {}
        }
    }

    fn line_range_at(&self, offset: usize) -> Range<usize> {
        let start = self.text[..offset].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[offset..].find('\n').map_or(self.text.len(), |length| offset + length)
    }

    /// Returns the byte ranges of the wrapped rows of all lines within `line_radius` lines of the cursor,
    /// and the index of the row that contains the cursor.
    fn layout_rows(&self, line_radius: usize) -> (Vec<Range<usize>>, usize) {
        let Range { mut start, mut end } = self.line_range_at(self.cursor);
        for _ in 0..line_radius {
            start = self.line_range_at(start.saturating_sub(1)).start;
            end = self.line_range_at(self.text.len().min(end + 1)).end;
        }
        let mut rows = Vec::new();
        for line in self.text[start..end].split('\n') {
            let starts = find_row_starts(line, self.width.unwrap_or(usize::MAX));
            let ends = starts.iter().skip(1).copied().chain([line.len()]);
            rows.extend(starts.iter().zip(ends).map(|(from, to)| start + from..start + to));
            start += line.len() + 1;
        }
        let row = rows.partition_point(|row| row.start <= self.cursor) - 1;
        (rows, row)
    }

    fn width_of(&self, range: Range<usize>) -> usize {
        display_width(&escape_for_display(&self.text[range]))
    }

    /// Moves the cursor one row up or down. Returns `false` if there is no row in that direction.
    pub fn move_row(&mut self, up: bool) -> bool {
        let (rows, row) = self.layout_rows(1);
        let target_row = if up { row.checked_sub(1) } else { Some(row + 1) };
        let Some((target_row, target)) =
            target_row.and_then(|target_row| Some((target_row, rows.get(target_row)?)))
        else {
            return false;
        };
        let column = self.width_of(rows[row].start..self.cursor);
        // The end offset of a wrapped row belongs to the next row, so the cursor cannot stop there.
        let end =
            Some(target.end).filter(|&end| rows.get(target_row + 1).is_none_or(|next| next.start != end));
        let boundaries = self.text[target.clone()]
            .grapheme_indices(true)
            .map(|(offset, _)| target.start + offset)
            .chain(end);
        self.cursor = boundaries
            .take_while(|&offset| self.width_of(target.start..offset) <= column)
            .last()
            .unwrap_or(target.start);
        true
    }

    /// Renders at most `height` rows, scrolled so that the cursor is visible.
    pub fn render(&mut self, width: usize, height: usize) -> Block {
        self.width = Some(width);
        let (rows, row) = self.layout_rows(height);
        let previous_ends = iter::once(None).chain(rows.iter().map(|row| Some(row.end)));
        let lines = rows.iter().zip(previous_ends).map(|(range, previous_end)| {
            let mut line = Line::new(&self.text[range.clone()], Style::PLAIN);
            line.is_continuation = previous_end == Some(range.start);
            line
        });
        let cursor = Some((row, self.width_of(rows[row].start..self.cursor)));
        Block { lines: lines.collect(), cursor }.crop_around(row, height.max(1))
    }

    /// Renders one dot per character, for secret input.
    pub fn render_masked(&self, width: usize) -> Block {
        let dot_count = |text: &str| text.chars().count().min(width);
        let line = Line::new(&"•".repeat(dot_count(&self.text)), Style::PLAIN);
        Block { lines: vec![line], cursor: Some((0, dot_count(&self.text[..self.cursor]))) }
    }
}

/// Returns the byte offset of each row when `line` wraps at `width`, preferring breaks after a space.
fn find_row_starts(line: &str, width: usize) -> Vec<usize> {
    let (mut starts, mut row_width, mut word_break) = (vec![0], 0, None);
    for (offset, grapheme) in line.grapheme_indices(true) {
        let grapheme_width = display_width(&escape_for_display(grapheme));
        while row_width + grapheme_width > width && row_width > 0 {
            let (start, width_before) = word_break.take().unwrap_or((offset, row_width));
            starts.push(start);
            row_width -= width_before;
        }
        row_width += grapheme_width;
        if grapheme == " " {
            word_break = Some((offset + 1, row_width));
        }
    }
    starts
}
