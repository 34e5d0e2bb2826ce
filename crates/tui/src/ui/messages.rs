//! Applies the session's messages: the events that all clients share, and this client's own responses.

use tenon_protocol::{
    ErrorCode, Event, OutputBlock, RequestError, RequestId, RequestResult, Response, SessionMessage,
    ToolDisplay,
};

use super::{Effect, Ui};
use crate::render::{Cell, NoteLevel};

impl Ui {
    pub fn apply_message(&mut self, message: &SessionMessage) {
        match message {
            SessionMessage::Event { event } => self.apply_event(event),
            SessionMessage::Response { request, result } => self.apply_response(*request, result),
        }
    }

    pub fn apply_event(&mut self, event: &Event) {
        match event {
            Event::SessionStarted { session, .. } => self.session_id.clone_from(session),
            Event::Status { status } => self.status = status.clone(),
            Event::Menu { items } => self.editor.set_menu(items),
            Event::ApprovalRequested { id, approval } => self.dialogs.open_approval(*id, approval),
            Event::QuestionAsked { id, question } => self.dialogs.open_question(*id, question),
            Event::QuestionClosed { id } => self.dialogs.close_question(*id),
            Event::Notify { text } => self.effects.push(Effect::Notify(text.clone())),
            Event::Queued { text } => self.queued_messages.push(text.clone()),
            Event::Prompt { text } => {
                self.has_prompts = true;
                if let Some(index) = self.queued_messages.iter().position(|queued| queued == text) {
                    self.queued_messages.remove(index);
                }
            }
            Event::CallFinished { output, .. } if let Some(display) = &output.detail => {
                self.update_todos(display)
            }
            Event::Idle => self.queued_messages.clear(),
            Event::Cleared => self.clear_transcript(),
            _ => {}
        }
        self.requests.apply_event(event);
        self.activity.apply_event(event);
        self.activity.set_busy(self.requests.is_busy());
        self.transcript.apply_event(event);
    }

    fn apply_response(&mut self, id: RequestId, result: &RequestResult) {
        let submitted_text = self.requests.complete_request(id);
        self.activity.set_busy(self.requests.is_busy());
        match result {
            Ok(Response::Output { blocks }) => self.show_output(submitted_text, blocks),
            Ok(Response::Undone { report, prompt }) => {
                self.show_output(submitted_text, &[OutputBlock::Verbatim { text: report.clone() }]);
                self.restore_prompt(id, prompt.clone());
            }
            // The outcome of a turn is shown by its `TurnEnded` event.
            Ok(
                Response::Turn(_)
                | Response::Done
                | Response::Answer { .. }
                | Response::ServerStatuses { .. },
            ) => {}
            Err(RequestError { code, message }) => {
                if !matches!(code, ErrorCode::Interrupted | ErrorCode::Stale | ErrorCode::SessionClosed) {
                    self.transcript.push_note(NoteLevel::Warning, message);
                }
                if let Some(prompt) = submitted_text.filter(|text| !text.trim_start().starts_with(['/', '!']))
                {
                    self.restore_prompt(id, prompt);
                }
            }
        }
    }

    /// Shows `blocks` under an echo of `command`. Panels and warnings alone need no echo.
    fn show_output(&mut self, command: Option<String>, blocks: &[OutputBlock]) {
        let needs_echo = |block| !matches!(block, &OutputBlock::Panel { .. } | &OutputBlock::Warning { .. });
        if blocks.iter().any(needs_echo) {
            // The output may come from a panel's action, in which case the panel is stale.
            self.dialogs.close_panels();
            if let Some(command) = command {
                self.transcript.push(Cell::Prompt(command));
            }
        }
        for block in blocks {
            match block {
                OutputBlock::Markdown { markdown } => {
                    _ = self.transcript.push(Cell::Markdown(markdown.clone()))
                }
                OutputBlock::Verbatim { text } => _ = self.transcript.push(Cell::Verbatim(text.clone())),
                OutputBlock::Warning { text } => self.transcript.push_note(NoteLevel::Warning, text),
                OutputBlock::Display { display } => {
                    self.update_todos(display);
                    self.transcript.push(Cell::ToolDisplay(display.clone()));
                }
                OutputBlock::Panel { panel } => self.dialogs.open_panel(panel),
            }
        }
    }

    /// Puts `prompt` back into the editor, before the user's draft. Responses can arrive in any order, so
    /// it is sorted by `id` among the restored prompts that the user has not edited yet.
    fn restore_prompt(&mut self, id: RequestId, prompt: String) {
        let editor_text = format!("{}\n\n", self.editor.text());
        let draft = editor_text.strip_prefix(&self.join_restored_prompts()).unwrap_or_else(|| {
            self.restored_prompts.clear();
            &editor_text
        });
        if !prompt.is_empty() {
            self.restored_prompts.insert(id, prompt);
            self.editor.set_text((self.join_restored_prompts() + draft).trim_end());
        }
    }

    fn join_restored_prompts(&self) -> String {
        self.restored_prompts.values().flat_map(|prompt| [prompt, "\n\n"]).collect()
    }

    fn update_todos(&mut self, display: &ToolDisplay) {
        if let ToolDisplay::Todos { items } = display {
            self.todos.clone_from(items);
        }
    }

    fn clear_transcript(&mut self) {
        if !self.uses_alternate_screen() {
            self.print_finalized_cells();
        }
        (self.transcript, self.full_viewport, self.classic_viewport, self.todos, self.has_prompts) =
            Default::default();
        self.transcript.push(Cell::Welcome { directory: self.display_cwd.clone() });
    }
}
