//! Builds the panels that listing requests respond with.

use tenon_protocol::{OutputBlock, Panel, PanelRow, RowAction};

pub fn create_action(label: &str, command: String) -> RowAction {
    RowAction { label: label.into(), command }
}

/// A panel whose rows open to show their details and actions.
pub fn create_panel(title: &str, rows: Vec<PanelRow>) -> Panel {
    Panel { title: title.into(), rows, picker: false }
}

/// A panel in which choosing a row runs its first action.
pub fn create_picker(title: &str, rows: Vec<PanelRow>) -> Panel {
    Panel { picker: true, ..create_panel(title, rows) }
}

/// Returns `panel` as a block, or `empty_message` if it has no rows.
pub fn convert_panel_to_block(panel: Panel, empty_message: &str) -> OutputBlock {
    if panel.rows.is_empty() {
        OutputBlock::from_markdown(empty_message)
    } else {
        OutputBlock::Panel { panel }
    }
}
