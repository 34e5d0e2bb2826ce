//! Converts session events and responses to ACP session updates.

use std::{mem, path::PathBuf};

use agent_client_protocol::v1::schema::*;
use tenon_protocol::{Event, MenuItem, OutputBlock, Response, SessionStatus, Todo, TodoStatus, ToolDisplay};

use crate::{
    calls::ToolCallTracker,
    markdown::{self, format_code_block},
    prompt::TERMINAL_ONLY_COMMANDS,
    rpc::EditorConnection,
};

pub struct Transcript {
    editor: EditorConnection,
    session_id: SessionId,
    pub calls: ToolCallTracker,
    /// The text of the current reply that has already been sent.
    streamed: String,
    /// Whether the last update was message text, in which case the next message needs a paragraph break.
    is_after_text: bool,
    /// Set while the transcript is replayed after `/undo`. The replay is skipped, because an editor cannot
    /// remove what it has shown.
    is_replaying: bool,
    has_shown_cold_start: bool,
}

impl Transcript {
    pub fn new(editor: EditorConnection, session_id: SessionId, cwd: PathBuf) -> Self {
        let calls = ToolCallTracker::new(cwd);
        Self {
            editor,
            session_id,
            calls,
            streamed: String::new(),
            is_after_text: false,
            is_replaying: false,
            has_shown_cold_start: false,
        }
    }

    /// Sends `update` to the editor. Has no effect after the editor has disconnected.
    pub fn send(&self, update: SessionUpdate) {
        let _ = self.editor.send_notification(SessionNotification::new(self.session_id.clone(), update));
    }

    pub fn begin_turn(&mut self) {
        self.streamed.clear();
        (self.is_after_text, self.is_replaying, self.has_shown_cold_start) = (false, false, false);
    }

    pub fn show_status(&self, old: &SessionStatus, new: &SessionStatus) {
        if new.mode != old.mode {
            self.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(new.mode.name())));
        }
        if (new.context_tokens, new.context_window) != (old.context_tokens, old.context_window) {
            self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(new.context_tokens, new.context_window)));
        }
    }

    pub fn show_event(&mut self, event: &Event) {
        match event {
            Event::Cleared => self.is_replaying = true,
            Event::Prompt { .. } | Event::Reply { .. } | Event::CallStarted { .. } if self.is_replaying => {}
            Event::Prompt { text } => {
                self.is_after_text = false;
                self.send(SessionUpdate::UserMessageChunk(build_chunk(text)));
            }
            Event::ReasoningDelta { text } => self.send(SessionUpdate::AgentThoughtChunk(build_chunk(text))),
            Event::TextDelta { text } => self.send_text_delta(text),
            Event::Reply { text, .. } => {
                // Send the remaining text: deltas that were not read in time are dropped, and a saved
                // reply has none.
                self.send_text_delta(text.strip_prefix(&self.streamed).unwrap_or_default());
                self.streamed.clear();
            }
            Event::CallStarted { id, tool, input, .. } => {
                self.is_after_text = false;
                let call = self.calls.start(id, tool, input);
                self.send(SessionUpdate::ToolCall(call));
            }
            Event::CallProgress { id, text } => {
                let update = self.calls.append_output(id, text);
                self.update_call(update);
            }
            Event::CallFinished { id, output } => {
                let Some(update) = self.calls.finish(id, output) else { return };
                self.update_call(Some(update));
                if let Some(ToolDisplay::Todos { items }) = &output.detail {
                    self.send(build_plan_update(items));
                }
            }
            Event::Menu { items } => self.send(build_commands_update(items)),
            Event::Info { markdown } => self.send_paragraph(markdown),
            Event::Warning { text } => self.send_warning(text),
            Event::Retrying { reason, .. } => {
                self.streamed.clear();
                self.send_paragraph(&format!(
                    "*The request failed; retrying:* {}",
                    markdown::format_code_span(reason)
                ));
            }
            Event::Waking { .. } if !mem::replace(&mut self.has_shown_cold_start, true) => {
                self.send_paragraph("*Waiting for the model's cold start…*")
            }
            Event::Compacted { tokens_before, tokens_after } => {
                self.send_paragraph(&format!(
                    "*Compacted the conversation from {tokens_before} to {tokens_after} tokens.*"
                ));
            }
            _ => {}
        }
    }

    pub fn show_response(&mut self, response: &Response) {
        match response {
            Response::Output { blocks } => blocks.iter().for_each(|block| self.show_block(block)),
            Response::Undone { report, .. } => self.send_paragraph(&format_code_block("", report)),
            Response::Turn(_)
            | Response::Done
            | Response::Answer { .. }
            | Response::ServerStatuses { .. } => {}
        }
    }

    fn show_block(&mut self, block: &OutputBlock) {
        match block {
            OutputBlock::Markdown { markdown } => self.send_paragraph(markdown),
            OutputBlock::Verbatim { text } => self.send_paragraph(&format_code_block("", text)),
            OutputBlock::Warning { text } => self.send_warning(text),
            OutputBlock::Panel { panel } => self.send_paragraph(&markdown::format_panel(panel)),
            OutputBlock::Display { display: ToolDisplay::Todos { items } } => {
                self.send(build_plan_update(items))
            }
            OutputBlock::Display { display: ToolDisplay::Diff { path, unified } } => {
                let path = markdown::format_code_span(&path.to_string_lossy());
                self.send_paragraph(&format!("{path}\n{}", format_code_block("diff", unified)));
            }
        }
    }

    fn send_warning(&mut self, text: &str) {
        self.send_paragraph(&format!("**Warning**\n{}", format_code_block("", text)));
    }

    pub fn update_call(&self, update: Option<ToolCallUpdate>) {
        update.into_iter().for_each(|update| self.send(SessionUpdate::ToolCallUpdate(update)));
    }

    /// Sends `markdown` as a new paragraph of the agent's message.
    pub fn send_paragraph(&mut self, markdown: &str) {
        let separator = if mem::replace(&mut self.is_after_text, true) { "\n\n" } else { "" };
        self.send(SessionUpdate::AgentMessageChunk(build_chunk(&format!("{separator}{markdown}"))));
    }

    fn send_text_delta(&mut self, text: &str) {
        match (text.is_empty(), self.streamed.is_empty()) {
            (true, _) => {}
            (false, true) => self.send_paragraph(text),
            (false, false) => self.send(SessionUpdate::AgentMessageChunk(build_chunk(text))),
        }
        self.streamed.push_str(text);
    }
}

fn build_chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}

fn build_plan_update(todos: &[Todo]) -> SessionUpdate {
    let build_entry = |Todo { text, status }: &Todo| {
        let status = match status {
            TodoStatus::Pending => PlanEntryStatus::Pending,
            TodoStatus::Active => PlanEntryStatus::InProgress,
            TodoStatus::Done => PlanEntryStatus::Completed,
        };
        PlanEntry::new(text, PlanEntryPriority::Medium, status)
    };
    SessionUpdate::Plan(Plan::new(todos.iter().map(build_entry).collect()))
}

fn build_commands_update(menu: &[MenuItem]) -> SessionUpdate {
    let build_command = |MenuItem { name, description, hint }: &MenuItem| {
        let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint));
        AvailableCommand::new(name, description).input((!hint.is_empty()).then_some(input))
    };
    let available = menu.iter().filter(|item| !TERMINAL_ONLY_COMMANDS.contains(&item.name.as_str()));
    SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
        available.map(build_command).collect(),
    ))
}
