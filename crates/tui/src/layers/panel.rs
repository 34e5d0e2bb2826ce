//! The dialog for panels such as `/mcp` and `/plugins`.

use tenon_protocol::{Panel, PanelRow, Request, RowStyle};

use super::{BACK_INPUTS, Dialog, DialogOutcome, ListItem, SelectList};
use crate::{
    input::{Action, MappedInput},
    render::render_diff_text,
    text::{Block, Line, Style, wrap_text},
};

/// A list of rows. Opening a row shows its details and actions.
pub struct PanelDialog {
    panel: Panel,
    rows: SelectList,
    /// The open row and the list of its actions.
    open_row: Option<(PanelRow, SelectList)>,
}

fn to_text_style(row_style: RowStyle) -> Style {
    match row_style {
        RowStyle::Plain => Style::PLAIN,
        RowStyle::Success => Style::SUCCESS,
        RowStyle::Muted => Style::MUTED,
        RowStyle::Error => Style::ERROR,
    }
}

fn build_items(panel: &Panel) -> Vec<ListItem> {
    panel
        .rows
        .iter()
        .map(|row| ListItem::new(&row.label, &row.summary).with_note_style(to_text_style(row.style)))
        .collect()
}

fn build_row_view(row: &PanelRow) -> (PanelRow, SelectList) {
    (
        row.clone(),
        SelectList::from_choices(row.actions.iter().map(|action| ListItem::new(&action.label, "")).collect()),
    )
}

fn build_action_request(row: &PanelRow, index: usize) -> Option<Request> {
    Some(Request::from_text(&row.actions.get(index)?.command))
}

impl PanelDialog {
    pub fn new(panel: Panel) -> Self {
        Self { rows: SelectList::new(build_items(&panel)), panel, open_row: None }
    }
}

impl Dialog for PanelDialog {
    fn title(&self) -> String {
        let title = &self.panel.title;
        self.open_row.as_ref().map_or_else(|| title.clone(), |(row, _)| format!("{title} › {}", row.label))
    }

    fn render_body(&self, width: usize) -> Vec<Line> {
        let Some((row, _)) = &self.open_row else { return Vec::new() };
        [
            wrap_text(&row.summary, to_text_style(row.style), width),
            render_diff_text(row.details.trim_end(), width),
        ]
        .concat()
    }

    fn render_controls(&mut self, width: usize, height: usize) -> Block {
        self.open_row.as_mut().map_or(&mut self.rows, |(_, actions)| actions).render(width, height)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        match &self.open_row {
            Some((row, _)) if row.actions.is_empty() => vec![(Action::Interrupt, "back")],
            Some(_) => vec![(Action::Send, "choose"), (Action::Interrupt, "back")],
            None => vec![
                (Action::Send, if self.panel.picker { "choose" } else { "open" }),
                (Action::Interrupt, "close"),
            ],
        }
    }

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome {
        match &mut self.open_row {
            None if BACK_INPUTS.contains(&input) => return DialogOutcome::Close,
            Some(_) if BACK_INPUTS.contains(&input) => self.open_row = None,
            Some((row, actions)) => {
                return actions
                    .handle_input(input)
                    .and_then(|index| build_action_request(row, index))
                    .map_or(DialogOutcome::StayOpen, DialogOutcome::Send);
            }
            None => match self.rows.handle_input(input).map(|index| &self.panel.rows[index]) {
                Some(row) if self.panel.picker => {
                    return build_action_request(row, 0)
                        .map_or(DialogOutcome::Close, DialogOutcome::SendAndClose);
                }
                row => self.open_row = row.map(build_row_view),
            },
        }
        DialogOutcome::StayOpen
    }

    fn update_panel(&mut self, panel: &Panel) -> bool {
        let is_same_panel = panel.title == self.panel.title;
        if is_same_panel {
            self.rows.set_items(build_items(panel));
            let label = self.open_row.take().map(|(row, _)| row.label);
            self.open_row =
                panel.rows.iter().find(|row| Some(&row.label) == label.as_ref()).map(build_row_view);
            self.panel = panel.clone();
        }
        is_same_panel
    }
}
