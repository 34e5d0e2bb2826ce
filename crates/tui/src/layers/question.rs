//! The dialog for choice and text questions.

use tenon_protocol::{Question, QuestionAnswer, QuestionId, QuestionInput, Request};

use super::{BACK_INPUTS, Dialog, DialogOutcome, ListItem, SEND_INPUT, SelectList, selection_marker};
use crate::{
    editor::TextField,
    input::{Action, MappedInput},
    render::render_diff_text,
    text::{Block, Line},
};

/// Asks the user to select an option or to enter a line of text.
pub struct QuestionDialog {
    id: QuestionId,
    question: Question,
    list: Option<SelectList>,
    field: TextField,
}

pub fn send_answer(id: QuestionId, answer: QuestionAnswer) -> DialogOutcome {
    DialogOutcome::SendAndClose(Request::Answer { id, answer })
}

/// Converts `option` to a list item. A trailing parenthesized remark becomes the item's note.
fn parse_option(option: &str) -> ListItem {
    let (label, note) =
        option.strip_suffix(')').and_then(|text| text.split_once(" (")).unwrap_or((option, ""));
    ListItem::new(label, note)
}

impl QuestionDialog {
    pub fn new(id: QuestionId, question: Question) -> Self {
        let list = match &question.input {
            QuestionInput::Choice { options } => {
                Some(SelectList::from_choices(options.iter().map(|text| parse_option(text)).collect()))
            }
            _ => None,
        };
        Self { id, question, list, field: TextField::default() }
    }

    /// Returns the first body line that is a URL. It can be copied with a key, because a URL that wraps
    /// inside the dialog's frame is hard to select.
    fn find_url(&self) -> Option<&str> {
        let is_url =
            |line: &&str| line.starts_with("http") && line.bytes().all(|byte| byte.is_ascii_graphic());
        self.question.body.lines().find(is_url)
    }
}

impl Dialog for QuestionDialog {
    fn title(&self) -> String {
        self.question.title.clone()
    }

    fn render_body(&self, width: usize) -> Vec<Line> {
        render_diff_text(&self.question.body, width)
    }

    fn render_controls(&mut self, width: usize, height: usize) -> Block {
        let field_width = width.saturating_sub(2);
        match (&mut self.list, &self.question.input) {
            (Some(list), _) => list.render(width, height),
            (None, QuestionInput::Text { secret: true }) => {
                self.field.render_masked(field_width).with_hanging_indent(&selection_marker())
            }
            (None, _) => self.field.render(field_width, height).with_hanging_indent(&selection_marker()),
        }
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let mut hints = vec![
            (Action::Send, if self.list.is_some() { "choose" } else { "confirm" }),
            (Action::Interrupt, "skip"),
        ];
        hints.extend(self.find_url().map(|_| (Action::Complete, "copy the link")));
        hints
    }

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        if let Some(url) = self.find_url().filter(|_| input == MappedInput::Action(Action::Complete)) {
            return DialogOutcome::Copy(url.into());
        }
        let answer = match &mut self.list {
            _ if BACK_INPUTS.contains(&input) => Some(QuestionAnswer::Dismissed),
            Some(list) => list.handle_input(input).map(|index| QuestionAnswer::Chosen { index }),
            None if input == SEND_INPUT => Some(QuestionAnswer::Text { text: self.field.text().into() }),
            None => {
                self.field.handle_input(input);
                None
            }
        };
        answer.map_or(DialogOutcome::StayOpen, |answer| send_answer(self.id, answer))
    }
}
