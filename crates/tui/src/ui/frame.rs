//! Frame composition: the transcript, and below it the bottom pane (status, editor or dialog, footer).

use std::{mem, time::Instant};

use tenon_protocol::{TodoStatus, truncate_chars};

use super::{
    Ui,
    status::{mode_hint, render_footer},
};
use crate::{
    input::Action,
    render::{RenderOptions, render_todos},
    text::{Block, Line, Style, indent_lines},
    viewport::Size,
};

/// The actions that the `?` help lists, with their descriptions.
const HELP_ENTRIES: [(Action, &str); 12] = [
    (Action::Newline, "new line"),
    (Action::Mode, "next mode"),
    (Action::Interrupt, "interrupt"),
    (Action::HistorySearch, "search prompts"),
    (Action::Transcript, "full transcript"),
    (Action::Todos, "show the todos"),
    (Action::Editor, "external editor"),
    (Action::PasteImage, "paste an image"),
    (Action::ClearScreen, "clear the screen"),
    (Action::PageUp, "scroll back"),
    (Action::View, "switch view"),
    (Action::Exit, "exit"),
];

impl Ui {
    /// Returns `true` if the UI needs the alternate screen. The classic view uses it too while the
    /// transcript is expanded.
    pub fn uses_alternate_screen(&self) -> bool {
        self.full_screen || self.expanded
    }

    pub fn set_size(&mut self, size: Size) {
        self.size = size;
        self.invalidate_screen();
    }

    pub(super) fn invalidate_screen(&mut self) {
        if self.was_alternate { self.painter.erase_screen() } else { self.painter.erase_frame(self.size) }
    }

    /// Returns the output that erases everything except the scrollback, before another program gets the
    /// terminal.
    pub fn release_screen(&mut self) -> String {
        self.invalidate_screen();
        self.was_alternate = false;
        self.painter.finish_with_cursor()
    }

    /// Returns the terminal output that updates the screen to the current state.
    pub fn draw_frame(&mut self) -> String {
        self.background_deadline.take_if(|deadline| *deadline <= Instant::now());
        let (rows, options, bottom_pane) = (self.size.rows, self.render_options(), self.render_bottom_pane());
        let frame = if self.uses_alternate_screen() {
            if !mem::replace(&mut self.was_alternate, true) {
                self.painter.erase_screen();
            }
            self.full_viewport.render_frame(&mut self.transcript, options, rows, bottom_pane)
        } else {
            if self.background_deadline.is_none() {
                self.print_finalized_cells();
            }
            self.classic_viewport.render_frame(&mut self.transcript, options, rows, bottom_pane)
        };
        self.painter.paint_frame(frame, self.size);
        self.painter.finish()
    }

    pub(super) fn print_finalized_cells(&mut self) {
        let options = self.render_options();
        self.painter.print_to_scrollback(
            &self.classic_viewport.take_finalized_lines(&mut self.transcript, options),
            self.size,
        );
    }

    fn render_options(&self) -> RenderOptions {
        RenderOptions { width: self.size.columns, expanded: self.expanded }
    }

    fn render_bottom_pane(&mut self) -> Block {
        let Size { rows, columns } = self.size;
        let mut block = Block::from(Line::default());
        if !self.dialogs.has_open_question() {
            block.append(Vec::from_iter(
                self.render_progress().into_iter().map(|line| line.truncate_to_width(columns)),
            ));
        }
        let available_rows = rows.saturating_sub(block.lines.len() + 1);
        let dialog = self.dialogs.render(&self.keymap, columns, available_rows);
        block.append(dialog.unwrap_or_else(|| self.render_prompt(available_rows)));
        block.append(self.render_footer_line());
        let end = block.lines.len();
        block.crop_around(end, rows)
    }

    /// Renders the editor and its suggestions.
    fn render_prompt(&mut self, height: usize) -> Block {
        let Size { rows, columns } = self.size;
        let empty_hint = match self.requests.is_busy() {
            true => "Type to steer",
            false if columns < 44 => "Ask anything",
            false => "Ask anything, / for commands, @ for files",
        };
        let has_border = self.background_deadline.is_none() && !self.painter.palette.supports_backgrounds();
        let border = Line::new(&"─".repeat(if has_border { columns - 1 } else { 0 }), Style::MUTED);
        let editor = self.editor.render(empty_hint, &border, columns, (rows / 3).max(1));
        let available_rows = height.saturating_sub(editor.lines.len());
        let suggestions = match self.editor.text() {
            "?" => Block::from(self.render_key_help()).crop_around(0, available_rows),
            _ => self.editor.render_suggestions(columns.saturating_sub(1), available_rows.min(8)).into(),
        };
        // Suggestions go on the side where they do not shift the editor.
        let (mut upper, lower) =
            if self.uses_alternate_screen() { (suggestions, editor) } else { (editor, suggestions) };
        upper.append(lower);
        upper
    }

    /// Renders the todo list, the activity line and the queued messages.
    fn render_progress(&self) -> Vec<Line> {
        let (width, max_todo_rows) = (self.size.columns.saturating_sub(3), self.size.rows / 3);
        let active_index = self.todos.iter().position(|todo| todo.status == TodoStatus::Active);
        let mut lines = Vec::new();
        if self.show_todos {
            let done_count = self.todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
            let title = Line::new("Todos", Style::BOLD)
                .with_text(&format!(" {done_count}/{}", self.todos.len()), Style::MUTED);
            let list = Block::from(render_todos(&self.todos, width))
                .crop_around(active_index.unwrap_or(0), max_todo_rows);
            lines = indent_lines(2, [title].into_iter().chain(list.lines));
            lines.push(Line::default());
        }
        let task = active_index.map(|index| truncate_chars(&self.todos[index].text, width / 2));
        let hint =
            self.dialogs.is_empty().then(|| self.keymap.format_hints(&[(Action::Interrupt, "to interrupt")]));
        if let Some(line) =
            self.activity.render(task.as_deref(), self.requests.is_stopping(), &hint.unwrap_or_default())
        {
            lines.push(line);
            let queued = self.queued_messages.iter().rev().take(3).rev();
            lines.extend(
                queued.map(|text| Line::new(&format!("  ↳ {}", truncate_chars(text, width)), Style::MUTED)),
            );
            lines.push(Line::default());
        }
        lines
    }

    fn render_key_help(&self) -> Vec<Line> {
        let entries = Vec::from_iter(HELP_ENTRIES.iter().filter_map(|(action, description)| {
            let key = self.keymap.key_for(*action)?.to_string();
            Some(
                Line::new(&format!("  {key:<10} "), Style::ACCENT)
                    .with_text(description, Style::MUTED)
                    .pad_to_width(32),
            )
        }));
        let rows = entries.chunks((self.size.columns / 32).clamp(1, 3));
        rows.map(|row| row.iter().fold(Line::default(), Line::concat_line)).collect()
    }

    fn render_footer_line(&self) -> Line {
        let format_hint = |action, description| self.keymap.format_hints(&[(action, description)]);
        let hint = match &self.notice {
            Some(notice) => {
                return Line::new(&format!("  {notice}"), Style::PLAIN).truncate_to_width(self.size.columns);
            }
            None if !self.dialogs.is_empty() => String::new(),
            None if self.editor.is_on_paste() => format_hint(Action::Complete, "expands the paste"),
            None if self.uses_alternate_screen() && self.full_viewport.is_scrolled() => {
                format_hint(Action::ScrollBottom, "to the latest ↓")
            }
            None if self.expanded => format_hint(Action::Transcript, "shows less"),
            None if self.show_mode_hint => mode_hint(self.status.mode).into(),
            None if self.editor.text().is_empty() => "? for keys".into(),
            None => String::new(),
        };
        render_footer(&self.status, &hint, self.size.columns)
    }
}
