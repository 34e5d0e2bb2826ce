//! The prompt history search dialog.

use std::collections::HashSet;

use super::{BACK_INPUTS, Dialog, DialogOutcome, ListItem, SelectList};
use crate::{
    input::{Action, MappedInput},
    text::Block,
};

/// Lists earlier prompts, newest first, filtered by the typed text.
pub struct HistorySearchDialog {
    prompts: Vec<String>,
    list: SelectList,
}

impl HistorySearchDialog {
    pub fn new(history: &[String]) -> Self {
        let mut seen = HashSet::new();
        let prompts: Vec<_> = history.iter().rev().filter(|prompt| seen.insert(*prompt)).cloned().collect();
        Self {
            list: SelectList::new(prompts.iter().map(|prompt| ListItem::new(prompt, "")).collect()),
            prompts,
        }
    }
}

impl Dialog for HistorySearchDialog {
    fn title(&self) -> String {
        "Search earlier prompts".into()
    }

    fn render_controls(&mut self, width: usize, height: usize) -> Block {
        self.list.render(width, height)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Send, "edit"), (Action::HistorySearch, "older"), (Action::Interrupt, "close")]
    }

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        let input = match input {
            _ if BACK_INPUTS.contains(&input) => return DialogOutcome::Close,
            MappedInput::Action(Action::HistorySearch) => MappedInput::Action(Action::HistoryForward),
            _ => input,
        };
        self.list
            .handle_input(input)
            .map_or(DialogOutcome::StayOpen, |index| DialogOutcome::SetPrompt(self.prompts[index].clone()))
    }
}
