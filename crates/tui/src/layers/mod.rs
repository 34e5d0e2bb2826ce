//! Dialogs. The top dialog replaces the editor and receives its input. All dialogs share one frame style.

mod approval;
mod form;
mod list;
mod panel;
mod question;
mod search;
mod stack;

pub use list::{ListItem, SelectList};
pub use search::HistorySearchDialog;
pub use stack::DialogStack;
use tenon_protocol::{Panel, Request};

use crate::{
    input::{Action, MappedInput},
    text::{Block, Line, Style},
};

/// The inputs that go back one step or close a dialog.
const BACK_INPUTS: [MappedInput; 2] =
    [MappedInput::Action(Action::Interrupt), MappedInput::Action(Action::Cancel)];
const SEND_INPUT: MappedInput = MappedInput::Action(Action::Send);

pub trait Dialog {
    fn title(&self) -> String;

    /// Renders the scrollable part. The result is cached until the title or `width` changes.
    fn render_body(&self, _width: usize) -> Vec<Line> {
        Vec::new()
    }

    /// Renders the interactive part, such as a list or a text field, in at most `height` rows.
    fn render_controls(&mut self, width: usize, height: usize) -> Block;

    /// Returns the actions to show as key hints, each with its description.
    fn hints(&self) -> Vec<(Action, &'static str)>;

    fn handle_input(&mut self, input: MappedInput) -> DialogOutcome;

    /// Updates the dialog and returns `true` if `panel` is a newer version of the panel that it shows.
    fn update_panel(&mut self, _panel: &Panel) -> bool {
        false
    }
}

/// The result of passing input to a dialog.
pub enum DialogOutcome {
    StayOpen,
    Close,
    /// Send this request and stay open.
    Send(Request),
    /// Send this request and close.
    SendAndClose(Request),
    /// Interrupt the turn and close.
    Interrupt,
    /// Put this text into the editor and close.
    SetPrompt(String),
    /// Copy this text to the clipboard and stay open.
    Copy(String),
}

/// Returns the marker shown before the selected list item and before a text field.
fn selection_marker() -> Line {
    Line::new("❯ ", Style::ACCENT.bold())
}
