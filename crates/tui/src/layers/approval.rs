//! The dialog that asks the user to approve a tool call.

use tenon_protocol::{ApprovalDecision, ApprovalRequest, QuestionId, Request};
use tenon_tools::SHELL;

use super::{BACK_INPUTS, Dialog, DialogOutcome, ListItem, SEND_INPUT, SelectList, selection_marker};
use crate::{
    editor::TextField,
    input::{Action, MappedInput},
    render::{format_tool_title, render_arguments, render_display},
    text::{Block, Line, Style, wrap_text},
};

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Once,
    ForScript,
    Always,
    No,
}

/// Each choice with its label and its shortcut key.
const CHOICES: [(Choice, &str, char); 4] = [
    (Choice::Once, "Yes, once", 'y'),
    (Choice::ForScript, "Yes, for the rest of this script", 's'),
    (Choice::Always, "Yes, always", 'a'),
    (Choice::No, "No, and say why", 'n'),
];

pub struct ApprovalDialog {
    id: QuestionId,
    approval: ApprovalRequest,
    choices: Vec<(Choice, &'static str, char)>,
    list: SelectList,
    /// The text field for the rules or the reason, after a choice that needs one is selected.
    text_entry: Option<(Choice, TextField)>,
}

impl ApprovalDialog {
    pub fn new(id: QuestionId, approval: ApprovalRequest) -> Self {
        let choices = Vec::from_iter(CHOICES.into_iter().filter(|(choice, ..)| match choice {
            Choice::ForScript => approval.in_script,
            Choice::Always => !approval.rules.is_empty(),
            Choice::Once | Choice::No => true,
        }));
        let rules = approval.rules.join(", ");
        let items = choices.iter().map(|(choice, label, shortcut)| {
            ListItem::new(
                &format!("{label} ({shortcut})"),
                if *choice == Choice::Always { &rules } else { "" },
            )
        });
        Self { id, list: SelectList::from_choices(items.collect()), choices, approval, text_entry: None }
    }

    fn send_decision(&self, decision: ApprovalDecision) -> DialogOutcome {
        DialogOutcome::SendAndClose(Request::Approve { id: self.id, decision })
    }

    fn handle_choice_input(&mut self, input: MappedInput) -> DialogOutcome {
        let shortcut_index =
            self.choices.iter().position(|(.., shortcut)| input == MappedInput::Char(*shortcut));
        match shortcut_index.or_else(|| self.list.handle_input(input)).map(|index| self.choices[index].0) {
            Some(Choice::Once) => return self.send_decision(ApprovalDecision::Once),
            Some(Choice::ForScript) => return self.send_decision(ApprovalDecision::ForScript),
            Some(Choice::Always) => {
                self.text_entry = Some((Choice::Always, TextField::new(&self.approval.rules.join("\n"))))
            }
            Some(Choice::No) => self.text_entry = Some((Choice::No, TextField::default())),
            None => {}
        }
        DialogOutcome::StayOpen
    }
}

impl Dialog for ApprovalDialog {
    fn title(&self) -> String {
        match (self.approval.tool.as_str(), &self.approval.preview) {
            (tool, _) if tool == SHELL.name => "Run this command?".into(),
            (_, Some(_)) => "Make this change?".into(),
            (tool, None) => format!("Allow {}?", format_tool_title(tool)),
        }
    }

    fn render_body(&self, width: usize) -> Vec<Line> {
        let ApprovalRequest { tool, input, reason, preview, .. } = &self.approval;
        let mut lines = preview
            .as_ref()
            .map_or_else(|| render_arguments(tool, input, width), |change| render_display(change, width));
        // The reason goes last, so that a long one cannot push the command out of view.
        lines.push(Line::default());
        lines.extend(wrap_text(reason, Style::MUTED, width));
        lines
    }

    fn render_controls(&mut self, width: usize, height: usize) -> Block {
        let Some((choice, field)) = &mut self.text_entry else { return self.list.render(width, height) };
        let label = match choice {
            Choice::Always => "Always allow, one rule per line:",
            _ => "What should Tenon do instead?",
        };
        let mut block = Block::from(Line::new(label, Style::PLAIN).truncate_to_width(width));
        block.append(
            field
                .render(width.saturating_sub(2), height.saturating_sub(1))
                .with_hanging_indent(&selection_marker()),
        );
        block
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        match self.text_entry {
            None => vec![(Action::Send, "choose"), (Action::Interrupt, "stop")],
            Some((Choice::Always, _)) => vec![(Action::Send, "save and allow"), (Action::Interrupt, "back")],
            Some(_) => vec![(Action::Send, "decline"), (Action::Interrupt, "back")],
        }
    }

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        match &mut self.text_entry {
            None if BACK_INPUTS.contains(&input) => return DialogOutcome::Interrupt,
            None => return self.handle_choice_input(input),
            Some(_) if BACK_INPUTS.contains(&input) => self.text_entry = None,
            Some((Choice::Always, field)) if input == SEND_INPUT => {
                let rules = field.text().lines().map(str::trim).filter(|rule| !rule.is_empty());
                let rules: Vec<_> = rules.map(Into::into).collect();
                if !rules.is_empty() {
                    return self.send_decision(ApprovalDecision::Always { rules });
                }
            }
            Some((_, field)) if input == SEND_INPUT => {
                let reason = field.text().trim().into();
                return self.send_decision(ApprovalDecision::Deny { reason });
            }
            Some((_, field)) => match input {
                MappedInput::Action(Action::HistoryBack) => _ = field.move_row(true),
                MappedInput::Action(Action::HistoryForward) => _ = field.move_row(false),
                _ => field.handle_input(input),
            },
        }
        DialogOutcome::StayOpen
    }
}
