//! A selection list, either numbered or filterable.

use tenon_protocol::truncate_chars;

use super::selection_marker;
use crate::{
    editor::TextField,
    input::{Action, MappedInput},
    text::{Block, Line, Style},
};

/// The maximum number of items visible at once.
const MAX_VISIBLE_ITEMS: usize = 12;

pub struct ListItem {
    label: String,
    note: String,
    note_style: Style,
}

#[derive(Default)]
pub struct SelectList {
    items: Vec<ListItem>,
    /// Indices into `items` of the items that match the filter.
    filtered: Vec<usize>,
    /// The selected index into `filtered`.
    selection: usize,
    filter: TextField,
    /// Whether digit keys select items. If `false`, typed text filters the items.
    numbered: bool,
}

impl ListItem {
    pub fn new(label: &str, note: &str) -> Self {
        Self { label: label.into(), note: note.into(), note_style: Style::MUTED }
    }

    pub fn with_note_style(self, note_style: Style) -> Self {
        Self { note_style, ..self }
    }
}

impl SelectList {
    pub fn new(items: Vec<ListItem>) -> Self {
        Self { filtered: (0..items.len()).collect(), items, ..Self::default() }
    }

    /// Creates a list that is numbered if it has at most nine items.
    pub fn from_choices(items: Vec<ListItem>) -> Self {
        Self { numbered: items.len() <= 9, ..Self::new(items) }
    }

    /// Replaces the items. Keeps the filter, and the selection if an item with the same label remains.
    pub fn set_items(&mut self, items: Vec<ListItem>) {
        let label = self.selected_index().map(|item_index| self.items[item_index].label.clone());
        self.items = items;
        self.apply_filter();
        self.selection = self
            .filtered
            .iter()
            .position(|&item_index| Some(&self.items[item_index].label) == label.as_ref())
            .unwrap_or(0);
    }

    pub fn selected_index(&self) -> Option<usize> {
        self.filtered.get(self.selection).copied()
    }

    pub fn move_selection(&mut self, up: bool) {
        let length = self.filtered.len().max(1);
        self.selection = (self.selection + if up { length - 1 } else { 1 }) % length;
    }

    /// Handles `input`. Returns the item's index if the input confirms a selection.
    pub fn handle_input(&mut self, input: MappedInput) -> Option<usize> {
        match input {
            MappedInput::Action(Action::Send) => return self.selected_index(),
            MappedInput::Action(Action::HistoryBack) => self.move_selection(true),
            MappedInput::Action(Action::HistoryForward | Action::Complete) => self.move_selection(false),
            MappedInput::Action(Action::Newline) => {}
            MappedInput::Char(c) if self.numbered => {
                self.selection =
                    (c.to_digit(10)? as usize).checked_sub(1).filter(|&index| index < self.items.len())?;
                return self.selected_index();
            }
            _ if self.numbered => {}
            _ => {
                let previous_length = self.filter.text().len();
                self.filter.handle_input(input);
                if self.filter.text().len() != previous_length {
                    self.apply_filter();
                }
            }
        }
        None
    }

    fn apply_filter(&mut self) {
        let filter = self.filter.text().to_lowercase();
        let matches_filter = |ListItem { label, note, .. }: &ListItem| {
            let text = format!("{label} {note}").to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        (self.filtered, self.selection) = (
            (0..self.items.len()).filter(|&item_index| matches_filter(&self.items[item_index])).collect(),
            0,
        );
    }

    /// Renders the items and, unless a numbered list fits entirely, a line with the position and the filter.
    pub fn render(&mut self, width: usize, height: usize) -> Block {
        if self.numbered && self.items.len() <= height {
            return self.render_items(width, height).into();
        }
        let mut block = Block::from(self.render_items(width, height.saturating_sub(1).max(1)));
        let counter = format!("  {}/{} ", self.filtered.len().min(self.selection + 1), self.filtered.len());
        let counter = Line::new(&counter, Style::MUTED);
        if !self.filter.text().is_empty() {
            block.append(
                self.filter.render(width.saturating_sub(counter.width()), 1).with_hanging_indent(&counter),
            );
        } else if !self.numbered || height > 1 {
            block.append(counter.with_text(if self.numbered { "" } else { "type to filter" }, Style::MUTED));
        }
        block
    }

    pub fn render_items(&self, width: usize, height: usize) -> Vec<Line> {
        let height = height.min(MAX_VISIBLE_ITEMS);
        let start = self.selection.saturating_sub(height / 2).min(self.filtered.len().saturating_sub(height));
        let rows = self.filtered.iter().enumerate().skip(start).take(height).map(|(index, &item_index)| {
            let (item, is_selected) = (&self.items[item_index], index == self.selection);
            let number = if self.numbered { format!("{}. ", index + 1) } else { String::new() };
            let line = if is_selected { selection_marker() } else { Line::from_spaces(2) }
                .with_text(&number, Style::MUTED);
            (
                line.with_text(
                    &truncate_chars(&item.label, width),
                    if is_selected { Style::ACCENT.bold() } else { Style::PLAIN },
                ),
                item,
            )
        });
        let rows = Vec::from_iter(rows);
        let max_label_width =
            rows.iter().filter(|(_, item)| !item.note.is_empty()).map(|(line, _)| line.width()).max();
        let label_width = max_label_width.unwrap_or(0).min(width * 2 / 3);
        let with_note = |(line, item): (Line, &ListItem)| match item.note.as_str() {
            "" => line.truncate_to_width(width),
            note => line
                .truncate_to_width(label_width)
                .pad_to_width(label_width + 2)
                .with_text(note, item.note_style)
                .truncate_to_width(width),
        };
        rows.into_iter().map(with_note).collect()
    }
}
