//! Input routing: global actions first, then the top dialog, then the editor.

use std::mem;

use tenon_protocol::Request;

use super::{Effect, Ui};
use crate::{
    input::{Action, MappedInput, MouseEvent, TerminalInput},
    layers::{DialogOutcome, HistorySearchDialog},
    render::format_count,
};

const WHEEL_LINES: isize = 3;

impl Ui {
    /// Returns `true` if the history file must be loaded before `input` is handled.
    pub(crate) fn needs_history(&self, input: &TerminalInput) -> bool {
        !self.editor.history.is_loaded()
            && matches!(input, TerminalInput::Key(key)
                if matches!(self.keymap.map_key(*key), Some(MappedInput::Action(Action::HistoryBack | Action::HistorySearch))))
    }

    pub fn handle_input(&mut self, input: &TerminalInput) {
        match *input {
            TerminalInput::Key(key) => {
                self.keymap.map_key(key).into_iter().for_each(|mapped| self.handle_mapped_input(mapped))
            }
            TerminalInput::Paste(ref text) => self.handle_mapped_input(MappedInput::Paste(text)),
            TerminalInput::Mouse(MouseEvent::WheelUp, ..) => self.scroll_view(-WHEEL_LINES, false),
            TerminalInput::Mouse(MouseEvent::WheelDown, ..) => self.scroll_view(WHEEL_LINES, false),
            TerminalInput::Mouse(mouse, row, column) => {
                if let Some(text) = self.full_viewport.handle_mouse(&mut self.transcript, mouse, row, column)
                {
                    self.copy_text(text);
                }
            }
            TerminalInput::Background(color) => {
                self.background_deadline = None;
                if self.painter.palette.background.replace(color) != Some(color) {
                    self.invalidate_screen();
                }
            }
            TerminalInput::Unknown => {}
        }
    }

    fn copy_text(&mut self, text: String) {
        self.show_notice(format!("Copied {}", format_count(text.chars().count(), "character")));
        self.effects.push(Effect::Copy(text));
    }

    fn scroll_view(&mut self, delta: isize, in_pages: bool) {
        if !self.dialogs.scroll_body(delta, in_pages) && self.uses_alternate_screen() {
            self.full_viewport.scroll_by(
                &mut self.transcript,
                if in_pages { delta * self.full_viewport.page_height() } else { delta },
            );
        }
    }

    fn handle_mapped_input(&mut self, input: MappedInput) {
        let was_exit_pending = mem::take(&mut self.exit_pending);
        (self.notice, self.show_mode_hint) = (None, input == MappedInput::Action(Action::Mode));
        self.full_viewport.clear_selection();
        match input {
            MappedInput::Action(Action::Suspend) => self.effects.push(Effect::Suspend),
            MappedInput::Action(Action::PageUp) => self.scroll_view(-1, true),
            MappedInput::Action(Action::PageDown) => self.scroll_view(1, true),
            MappedInput::Action(Action::ScrollTop) => self.full_viewport.scroll_to_start(),
            MappedInput::Action(Action::ScrollBottom) => self.full_viewport.scroll_to_end(),
            MappedInput::Action(Action::Transcript) => self.expanded ^= true,
            MappedInput::Action(Action::View) => {
                (self.full_screen, self.expanded) = (!self.full_screen, false);
                self.effects.push(Effect::SaveView(self.full_screen));
            }
            MappedInput::Action(Action::Todos) => self.show_todos ^= true,
            MappedInput::Action(Action::Mode) => self.cycle_mode(),
            MappedInput::Action(Action::ClearScreen) if self.uses_alternate_screen() => {
                self.full_viewport.clear(&self.transcript);
                self.invalidate_screen();
            }
            MappedInput::Action(Action::ClearScreen) => {
                self.print_finalized_cells();
                self.painter.push_to_scrollback(self.size);
            }
            MappedInput::Action(Action::Exit) if self.editor.text().is_empty() => {
                self.send_request(Request::Close)
            }
            _ if self.dialogs.accepts_input() => match self.dialogs.handle_input(input) {
                DialogOutcome::Send(request) | DialogOutcome::SendAndClose(request) => {
                    self.send_request(request)
                }
                DialogOutcome::Interrupt => self.requests.send_interrupt(),
                DialogOutcome::SetPrompt(text) => self.editor.set_text(&text),
                DialogOutcome::Copy(text) => self.copy_text(text),
                DialogOutcome::StayOpen | DialogOutcome::Close => {}
            },
            // A question is open but not accepting input yet, so this key was meant for the prompt.
            // Ignore it, so that nothing is submitted.
            MappedInput::Action(Action::Send | Action::HistorySearch | Action::Editor)
                if !self.dialogs.is_empty() => {}
            MappedInput::Action(Action::Interrupt) => self.handle_interrupt(),
            MappedInput::Action(Action::Cancel) => self.handle_cancel(was_exit_pending),
            MappedInput::Action(Action::Exit) => {
                self.forward_to_editor(MappedInput::Action(Action::DeleteForward))
            }
            MappedInput::Action(Action::Editor) => {
                self.effects.push(Effect::OpenEditor(self.editor.expanded_text()))
            }
            MappedInput::Action(Action::PasteImage) => self.effects.push(Effect::PasteImage),
            MappedInput::Action(Action::HistorySearch) => {
                self.dialogs.open(HistorySearchDialog::new(self.editor.history.entries()))
            }
            _ => self.forward_to_editor(input),
        }
    }

    fn forward_to_editor(&mut self, input: MappedInput) {
        let previous_intent = detect_intent(self.editor.text());
        self.dialogs.record_typing(true);
        match (self.editor.handle_input(input), detect_intent(self.editor.text())) {
            (Some(request), _) => self.send_request(request),
            (None, Some(intent)) if previous_intent.as_ref() != Some(&intent) => self.send_request(intent),
            (None, _) => {}
        }
    }

    /// Closes the suggestions if open, else interrupts the turn, else collapses the transcript and
    /// scrolls to its end.
    fn handle_interrupt(&mut self) {
        if self.editor.dismiss_suggestions() {
            return;
        }
        if self.requests.is_busy() {
            self.requests.send_interrupt();
        } else {
            self.expanded = false;
            self.full_viewport.scroll_to_end();
        }
    }

    fn handle_cancel(&mut self, was_exit_pending: bool) {
        if !self.editor.text().is_empty() {
            self.editor.clear();
        } else if was_exit_pending {
            self.send_request(Request::Close);
        } else if self.requests.is_busy() && !self.requests.is_stopping() {
            self.requests.send_interrupt();
        } else {
            self.exit_pending = true;
            self.show_notice(self.keymap.format_hints(&[(Action::Cancel, "again to exit")]));
        }
    }

    fn cycle_mode(&mut self) {
        let modes = &self.status.modes;
        let next = modes.iter().position(|mode| *mode == self.status.mode).map_or(0, |index| index + 1);
        if let Some(&mode) = modes.get(next).or(modes.first()) {
            // Update locally, so that each key press advances the mode even before the session confirms.
            self.status.mode = mode;
            self.send_request(Request::SetMode { mode });
        }
    }
}

/// Returns the request that lets the session prepare for `text`, based on its first character.
fn detect_intent(text: &str) -> Option<Request> {
    match text.chars().next()? {
        '/' => Some(Request::RefreshMenu),
        '!' => None,
        _ => Some(Request::PrepareForPrompt),
    }
}
