//! The prompt editor: a text field with history, completion and attachments.

mod completion;
mod field;
mod files;
mod history;
mod pastes;

use std::ops::Range;

pub use field::TextField;
pub use files::FileIndex;
pub use history::HistoryFile;
use tenon_protocol::{MenuItem, Request};

use self::{completion::Completion, history::History, pastes::PasteStore};
use crate::{
    input::{Action, MappedInput},
    text::{Background, Block, Line, Style},
};

#[derive(Default)]
pub struct Editor {
    field: TextField,
    pub history: History,
    pastes: PasteStore,
    completion: Completion,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.field.text()
    }

    /// Returns the text with each paste placeholder replaced by its content.
    pub fn expanded_text(&self) -> String {
        self.pastes.expand_placeholders(self.text())
    }

    pub fn set_text(&mut self, text: &str) {
        self.field.set(text);
        self.completion.dismiss_suggestions(&self.field);
    }

    pub fn set_menu(&mut self, items: &[MenuItem]) {
        self.completion.set_menu(items, &self.field);
    }

    /// Returns the pending query for [`FileIndex::find_matches`], or `None` if no search is needed.
    pub fn file_query(&self) -> Option<&str> {
        self.completion.file_query()
    }

    pub fn set_file_suggestions(&mut self, query: &str, paths: &[String]) {
        self.completion.set_file_suggestions(query, paths);
    }

    pub fn attach_image(&mut self, png: &[u8]) {
        let placeholder = self.pastes.add_image(png);
        self.field.insert(&placeholder);
        self.completion.update(&self.field);
    }

    /// Closes the suggestions. Returns `true` if they were open.
    pub fn dismiss_suggestions(&mut self) -> bool {
        let was_open = self.completion.is_open();
        self.completion.dismiss_suggestions(&self.field);
        was_open
    }

    /// Clears the editor, adds its expanded text to the history, and returns that text.
    pub fn clear(&mut self) -> String {
        let text = self.expanded_text();
        self.history.add_entry(&text);
        self.set_text("");
        text
    }

    /// Handles `input`. Returns the request to send if it submits the prompt.
    pub fn handle_input(&mut self, input: MappedInput) -> Option<Request> {
        match (input, self.placeholder_at_cursor()) {
            (MappedInput::Action(Action::Send), _) => {
                let is_file_mention = self.completion.is_file();
                if !(self.completion.accept_selection(&mut self.field) && is_file_mention) {
                    return self.submit_prompt();
                }
            }
            (MappedInput::Action(Action::Complete), Some(range)) => {
                let text = self.pastes.expand_placeholders(&self.text()[range.clone()]);
                self.field.replace_range(range, &text);
            }
            (MappedInput::Action(Action::Complete), None) => {
                _ = self.completion.accept_selection(&mut self.field)
            }
            (MappedInput::Action(Action::DeleteBack | Action::DeleteWord), Some(range))
                if range.end == self.field.cursor() =>
            {
                self.field.replace_range(range, "");
            }
            (MappedInput::Action(action @ (Action::HistoryBack | Action::HistoryForward)), _) => {
                self.move_vertically(action == Action::HistoryBack);
                return None;
            }
            (MappedInput::Paste(text), _) => {
                let text = self.pastes.add_text(text);
                self.field.insert(&text);
            }
            _ => self.field.handle_input(input),
        }
        self.completion.update(&self.field);
        None
    }

    /// Handles Up or Down: moves through the suggestions if open, else the rows, else the history.
    fn move_vertically(&mut self, up: bool) {
        if self.completion.is_open() {
            self.completion.move_selection(up);
        } else if self.field.move_row(up) {
            self.dismiss_suggestions();
        } else if let Some(text) = self.history.select_adjacent_entry(up, self.field.text()) {
            self.set_text(&text);
        }
    }

    fn submit_prompt(&mut self) -> Option<Request> {
        if self.text().trim().is_empty() {
            return None;
        }
        let attachments = self.pastes.take_images(self.field.text());
        Some(Request::Submit { text: self.clear().trim_end().into(), attachments })
    }

    fn placeholder_at_cursor(&self) -> Option<Range<usize>> {
        self.pastes.placeholder_at(self.text(), self.field.cursor())
    }

    pub fn is_on_paste(&self) -> bool {
        self.placeholder_at_cursor().is_some_and(|range| self.pastes.is_text(&self.text()[range]))
    }

    pub fn render_suggestions(&self, width: usize, height: usize) -> Vec<Line> {
        self.completion.render(width, height)
    }

    /// Renders the editor with `border` above and below it. `empty_hint` is shown while it is empty.
    pub fn render(&mut self, empty_hint: &str, border: &Line, width: usize, height: usize) -> Block {
        let mut block = self.field.render(width.saturating_sub(3), height);
        if self.text().is_empty() {
            block.lines[0] = Line::new(empty_hint, Style::MUTED).truncate_to_width(width.saturating_sub(3));
        }
        let style = if self.text().starts_with('!') { Style::WARNING } else { Style::ACCENT };
        let mut bordered = Block::from(border.clone());
        bordered.append(block.with_hanging_indent(&Line::new("❯ ", style.bold())));
        bordered.append(border.clone());
        bordered.lines.iter_mut().for_each(|line| line.background = Background::Highlight);
        bordered
    }
}
