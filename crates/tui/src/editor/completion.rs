//! Suggestions for a `/command` at the start of the prompt, and for an `@path` anywhere in it.

use std::ops::Range;

use tenon_protocol::MenuItem;

use super::TextField;
use crate::{
    layers::{ListItem, SelectList},
    text::Line,
};

#[derive(Default)]
pub struct Completion {
    menu: Vec<MenuItem>,
    /// The word being completed, including its `/` or `@` prefix. `range` is its byte range in the field.
    word: String,
    range: Range<usize>,
    /// The replacement text for each item of `list`.
    replacements: Vec<String>,
    list: SelectList,
    /// The word for which suggestions were last computed or dismissed.
    resolved_word: String,
}

impl Completion {
    pub fn is_open(&self) -> bool {
        !self.replacements.is_empty()
    }

    pub fn is_file(&self) -> bool {
        self.word.starts_with('@')
    }

    pub fn set_menu(&mut self, items: &[MenuItem], field: &TextField) {
        if self.menu != items {
            self.menu = items.into();
            self.resolved_word.clear();
            self.update(field);
        }
    }

    fn find_word(&mut self, field: &TextField) {
        let (before, after) = field.text().split_at(field.cursor());
        let start = before.trim_end_matches(|c: char| !c.is_whitespace()).len();
        let word = &before[start..];
        let is_completable = word.starts_with('@') || (word.starts_with('/') && start == 0);
        self.range = start..before.len() + after.find(char::is_whitespace).unwrap_or(after.len());
        self.word = if is_completable { field.text()[self.range.clone()].into() } else { String::new() };
    }

    pub fn update(&mut self, field: &TextField) {
        self.find_word(field);
        match self.word.strip_prefix('/') {
            _ if self.word == self.resolved_word => {}
            Some(query) => {
                let mut matching_items =
                    Vec::from_iter(self.menu.iter().filter(|item| item.name.contains(query)));
                matching_items.sort_by_key(|item| (item.name != query, !item.name.starts_with(query)));
                let suggestions = matching_items.into_iter().map(|MenuItem { name, description, hint }| {
                    (format!("/{name} "), ListItem::new(format!("/{name} {hint}").trim_end(), description))
                });
                self.set_suggestions(suggestions.collect());
            }
            // Keep the previous path suggestions visible until the new search finishes.
            None if self.is_file() && self.resolved_word.starts_with('@') => {}
            None if self.is_file() => self.replacements.clear(),
            None => self.set_suggestions(Vec::new()),
        }
    }

    fn set_suggestions(&mut self, suggestions: Vec<(String, ListItem)>) {
        let (replacements, items) = suggestions.into_iter().unzip();
        (self.replacements, self.list, self.resolved_word) =
            (replacements, SelectList::new(items), self.word.clone());
    }

    pub fn file_query(&self) -> Option<&str> {
        self.word.strip_prefix('@').filter(|_| self.word != self.resolved_word)
    }

    pub fn set_file_suggestions(&mut self, query: &str, paths: &[String]) {
        let format_mention = |path: &str| match (path.contains(char::is_whitespace), path.ends_with('/')) {
            (true, _) => format!("@\"{path}\" "),
            (false, true) => format!("@{path}"),
            (false, false) => format!("@{path} "),
        };
        if self.file_query() == Some(query) {
            let other_paths = paths.iter().filter(|path| *path != query);
            let mut suggestions =
                Vec::from_iter(other_paths.map(|path| (format_mention(path), ListItem::new(path, ""))));
            // If the query is an exact file name, suggest nothing, so that Enter cannot replace it.
            if suggestions.len() < paths.len() && !query.ends_with('/') {
                suggestions.clear();
            }
            self.set_suggestions(suggestions);
        }
    }

    pub fn dismiss_suggestions(&mut self, field: &TextField) {
        self.find_word(field);
        self.set_suggestions(Vec::new());
    }

    pub fn move_selection(&mut self, up: bool) {
        self.list.move_selection(up);
    }

    /// Inserts the selected suggestion into `field`. Returns `false` if there is none for the current word.
    pub fn accept_selection(&mut self, field: &mut TextField) -> bool {
        let selected = self.list.selected_index().and_then(|index| self.replacements.get(index));
        let selected = selected.filter(|_| self.word == self.resolved_word);
        selected.inspect(|text| field.replace_range(self.range.clone(), text)).is_some()
    }

    pub fn render(&self, width: usize, height: usize) -> Vec<Line> {
        if self.is_open() { self.list.render_items(width, height) } else { Vec::new() }
    }
}
