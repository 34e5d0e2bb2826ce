//! The classic view, which prints the transcript to the terminal's scrollback. Each finalized cell is
//! printed once, and only cells that can still change are redrawn.

use crate::{
    render::{RenderOptions, format_count},
    text::{Block, Line, Style},
    transcript::Transcript,
};

/// The maximum number of cells printed at once, which limits the output when a session is resumed.
const MAX_CELLS_PER_PRINT: usize = 500;

#[derive(Default)]
pub struct ClassicViewport {
    printed_count: usize,
}

impl ClassicViewport {
    /// Returns the lines of the cells finalized since the last call, to be printed to the scrollback.
    pub fn take_finalized_lines(&mut self, transcript: &mut Transcript, options: RenderOptions) -> Vec<Line> {
        let finalized_count = transcript.finalized_count().max(self.printed_count);
        let skipped_count = (finalized_count - self.printed_count).saturating_sub(MAX_CELLS_PER_PRINT);
        let mut lines = Vec::new();
        if skipped_count > 0 {
            let text = format!("… {} in the full transcript", format_count(skipped_count, "earlier item"));
            lines.push(Line::new(&text, Style::MUTED).truncate_to_width(options.width));
        }
        for cell in self.printed_count + skipped_count..finalized_count {
            lines.extend_from_slice(&transcript.render_cell(cell, options));
        }
        self.printed_count = finalized_count;
        lines
    }

    /// Renders as much of the end of the unprinted cells as fits in `rows` above `bottom_pane`.
    pub fn render_frame(
        &self,
        transcript: &mut Transcript,
        options: RenderOptions,
        rows: usize,
        bottom_pane: Block,
    ) -> Block {
        let (available_rows, mut live_lines) = (rows.saturating_sub(bottom_pane.lines.len()), Vec::new());
        for cell in (self.printed_count..transcript.len()).rev() {
            live_lines.extend(
                transcript
                    .render_cell(cell, options)
                    .iter()
                    .rev()
                    .take(available_rows - live_lines.len())
                    .cloned(),
            );
            if live_lines.len() == available_rows {
                break;
            }
        }
        live_lines.reverse();
        let mut frame = Block::from(live_lines);
        frame.append(bottom_pane);
        frame
    }
}
