//! The stack of open dialogs. Questions, which include approvals, open without user action, so they
//! accept input only after a delay, which prevents keys meant for the prompt from answering them.

use std::time::{Duration, Instant};

use tenon_protocol::{ApprovalRequest, Panel, Question, QuestionId, QuestionInput};

use super::{
    Dialog, DialogOutcome, approval::ApprovalDialog, form::FormDialog, panel::PanelDialog,
    question::QuestionDialog,
};
use crate::{
    input::{Action, Keymap, MappedInput},
    render::format_count,
    text::{Background, Block, Line, Style, wrap_text},
};

/// The minimum time that a question is visible before it accepts input.
const QUESTION_INPUT_DELAY: Duration = Duration::from_millis(300);
/// The user counts as typing until this long after the last key press.
const TYPING_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

struct StackEntry {
    dialog: Box<dyn Dialog>,
    /// The ID of the approval or question, or `None` for a dialog that the user opened.
    question_id: Option<QuestionId>,
    /// How long the dialog must be visible before it accepts input.
    input_delay: Duration,
    body: Vec<Line>,
    /// The title and the width for which `body` was rendered.
    layout_key: (String, usize),
    scroll_offset: usize,
    /// The number of body lines visible in the last frame.
    page_height: usize,
}

#[derive(Default)]
pub struct DialogStack {
    /// The last entry is the top dialog.
    entries: Vec<StackEntry>,
    /// When the top dialog was first drawn.
    first_drawn_at: Option<Instant>,
    /// Whether the top dialog has been drawn as accepting input.
    input_enabled: bool,
    /// When the user last typed outside a question.
    last_typed_at: Option<Instant>,
}

impl DialogStack {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_open_question(&self) -> bool {
        self.entries.last().is_some_and(|entry| entry.question_id.is_some())
    }

    /// Inserts `dialog` above the dialogs that the user opened and below earlier questions.
    fn insert_dialog(
        &mut self,
        dialog: Box<dyn Dialog>,
        question_id: Option<QuestionId>,
        input_delay: Duration,
    ) {
        let index = self.entries.partition_point(|entry| entry.question_id.is_none());
        if index == self.entries.len() {
            self.reset_input_delay();
        }
        let (body, layout_key) = (Vec::new(), Default::default());
        self.entries.insert(
            index,
            StackEntry {
                dialog,
                question_id,
                input_delay,
                body,
                layout_key,
                scroll_offset: 0,
                page_height: 0,
            },
        );
    }

    fn reset_input_delay(&mut self) {
        (self.first_drawn_at, self.input_enabled) = (None, false);
    }

    pub fn open(&mut self, dialog: impl Dialog + 'static) {
        self.insert_dialog(Box::new(dialog), None, Duration::ZERO);
    }

    pub fn open_approval(&mut self, id: QuestionId, approval: &ApprovalRequest) {
        self.insert_dialog(
            Box::new(ApprovalDialog::new(id, approval.clone())),
            Some(id),
            QUESTION_INPUT_DELAY,
        );
    }

    pub fn open_question(&mut self, id: QuestionId, question: &Question) {
        let (dialog, input_delay): (Box<dyn Dialog>, _) = match &question.input {
            QuestionInput::Form { schema } => {
                (Box::new(FormDialog::new(id, question.clone(), schema)), QUESTION_INPUT_DELAY)
            }
            QuestionInput::Choice { .. } => {
                (Box::new(QuestionDialog::new(id, question.clone())), QUESTION_INPUT_DELAY)
            }
            // No delay: an API key that is pasted immediately must go here, not into the prompt.
            QuestionInput::Text { .. } => {
                (Box::new(QuestionDialog::new(id, question.clone())), Duration::ZERO)
            }
        };
        self.insert_dialog(dialog, Some(id), input_delay);
    }

    pub fn open_panel(&mut self, panel: &Panel) {
        match self.entries.iter_mut().position(|entry| entry.dialog.update_panel(panel)) {
            Some(index) => self.entries[index].layout_key = Default::default(),
            None => self.open(PanelDialog::new(panel.clone())),
        }
    }

    /// Closes all dialogs except the questions.
    pub fn close_panels(&mut self) {
        self.entries.retain(|entry| entry.question_id.is_some());
    }

    pub fn close_question(&mut self, id: QuestionId) {
        if self.entries.last().is_some_and(|entry| entry.question_id == Some(id)) {
            self.reset_input_delay();
        }
        self.entries.retain(|entry| entry.question_id != Some(id));
    }

    pub fn record_typing(&mut self, is_typing: bool) {
        self.last_typed_at = is_typing.then(Instant::now);
    }

    /// Returns `true` if the top dialog accepts input. A question does only after its input delay has passed
    /// and the user has stopped typing.
    pub fn accepts_input(&self) -> bool {
        !self.is_empty() && (self.input_enabled || !self.has_open_question())
    }

    /// Returns when the top question must be redrawn as accepting input.
    pub fn input_enable_time(&self) -> Option<Instant> {
        let delay_end =
            self.first_drawn_at.filter(|_| !self.accepts_input())? + self.entries.last()?.input_delay;
        Some(
            self.last_typed_at
                .map_or(delay_end, |last_typed_at| delay_end.max(last_typed_at + TYPING_IDLE_TIMEOUT)),
        )
    }

    pub fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        if !self.has_open_question() {
            self.record_typing(true);
        }
        let outcome =
            self.entries.last_mut().map_or(DialogOutcome::StayOpen, |entry| entry.dialog.handle_input(input));
        if !matches!(outcome, DialogOutcome::StayOpen | DialogOutcome::Send(_) | DialogOutcome::Copy(_)) {
            self.entries.pop();
            self.reset_input_delay();
        }
        outcome
    }

    /// Scrolls the top dialog's body by `delta` lines or pages. Returns `false` if the whole body is visible.
    pub fn scroll_body(&mut self, delta: isize, in_pages: bool) -> bool {
        let Some(entry) = self.entries.last_mut().filter(|entry| entry.body.len() > entry.page_height) else {
            return false;
        };
        let unit = if in_pages { entry.page_height.max(1) as isize } else { 1 };
        entry.scroll_offset =
            entry.scroll_offset.saturating_add_signed(delta * unit).min(entry.body.len() - entry.page_height);
        true
    }

    pub fn render(&mut self, keymap: &Keymap, width: usize, height: usize) -> Option<Block> {
        self.entries.last()?;
        self.first_drawn_at.get_or_insert_with(Instant::now);
        self.input_enabled |= self.input_enable_time().is_some_and(|time| time <= Instant::now());
        let accepts_input = self.accepts_input();
        let bar = Line::new("▌ ", if self.has_open_question() { Style::WARNING } else { Style::ACCENT });
        let hints = match self.entries.last()?.dialog.hints() {
            hints if accepts_input => keymap.format_hints(&hints),
            _ if self
                .last_typed_at
                .is_some_and(|last_typed_at| last_typed_at.elapsed() < TYPING_IDLE_TIMEOUT) =>
            {
                "stop typing to answer".into()
            }
            _ => "…".into(),
        };
        let block = self.entries.last_mut()?.render(keymap, &hints, width.saturating_sub(3), height);
        let add_frame = |line: Line| {
            let background =
                if line.background == Background::None { Background::Highlight } else { line.background };
            line.with_margin(&bar).with_background(background)
        };
        let cursor = block.cursor.filter(|_| accepts_input).map(|(row, column)| (row, column + bar.width()));
        Some(Block { lines: block.lines.into_iter().map(add_frame).collect(), cursor })
    }
}

impl StackEntry {
    fn render(&mut self, keymap: &Keymap, hints: &str, width: usize, height: usize) -> Block {
        let title = self.dialog.title();
        if (&title, width) != (&self.layout_key.0, self.layout_key.1) {
            (self.body, self.layout_key, self.scroll_offset) =
                (self.dialog.render_body(width), (title.clone(), width), 0);
        }
        let hints = wrap_text(hints, Style::MUTED, width);
        let mut block = Block::from(Line::new(&title, Style::BOLD).wrap_words(width)).crop_around(0, 3);
        // Omit the blank separator lines when there are few rows.
        let gap = vec![Line::default(); usize::from(height >= 14)];
        let available_rows = height.saturating_sub(block.lines.len() + hints.len() + 3 * gap.len());
        let controls = self
            .dialog
            .render_controls(width, (available_rows - self.body.len().min(available_rows / 2)).max(1));
        let body =
            self.render_visible_body(keymap, width, available_rows.saturating_sub(controls.lines.len()));
        for part in [body.into(), controls, hints.into()] {
            if !part.lines.is_empty() {
                block.append(gap.clone());
                block.append(part);
            }
        }
        block
    }

    /// Returns the part of the body that fits in `height`, with a scroll indicator if lines are hidden.
    fn render_visible_body(&mut self, keymap: &Keymap, width: usize, height: usize) -> Vec<Line> {
        if self.body.len() <= height {
            self.page_height = self.body.len();
            return self.body.clone();
        }
        self.page_height = height.saturating_sub(1);
        self.scroll_offset = self.scroll_offset.min(self.body.len() - self.page_height);
        let (indicator, style, key) = match self.body.len() - self.page_height - self.scroll_offset {
            0 => (
                format!("↑ {}  ", format_count(self.scroll_offset, "earlier line")),
                Style::MUTED,
                Action::PageUp,
            ),
            below => {
                (format!("↓ {}  ", format_count(below, "more line")), Style::WARNING.bold(), Action::PageDown)
            }
        };
        let indicator =
            Line::new(&indicator, style).with_text(&keymap.format_hints(&[(key, "scrolls")]), Style::MUTED);
        [&self.body[self.scroll_offset..][..self.page_height], &[indicator.truncate_to_width(width)]].concat()
    }
}
