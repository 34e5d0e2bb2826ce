//! The full-screen view, with scrolling and mouse selection. Positions are relative to a cell, not to the
//! start of the transcript, so only visible cells need to be laid out.

use std::{
    ops::Range,
    rc::Rc,
    time::{Duration, Instant},
};

use crate::{
    input::MouseEvent,
    render::RenderOptions,
    text::{Block, Line},
    transcript::Transcript,
};

/// Sentinel cell index for the lines of the bottom pane.
const BOTTOM_PANE_CELL: usize = usize::MAX;
const DOUBLE_CLICK_INTERVAL: Duration = Duration::from_millis(500);

/// A cell index and a line index within that cell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct LinePosition {
    cell: usize,
    line: usize,
}

/// A line position and a column.
type Point = (LinePosition, usize);

#[derive(Default)]
pub struct FullScreenViewport {
    /// The first visible line, or `None` while the view follows the end of the transcript.
    top: Option<LinePosition>,
    /// Cells before this index were cleared from the screen. Scrolling up shows them again.
    first_visible_cell: usize,
    /// The anchor and the moving end of the selection.
    selection: Option<(Point, Point)>,
    last_click: Option<(Point, Instant)>,
    // Layout of the last frame.
    options: Option<RenderOptions>,
    row_positions: Vec<LinePosition>,
    height: usize,
    bottom_pane: Vec<Line>,
}

impl FullScreenViewport {
    pub fn is_scrolled(&self) -> bool {
        self.top.is_some()
    }

    pub fn scroll_to_end(&mut self) {
        self.top = None;
    }

    pub fn scroll_to_start(&mut self) {
        (self.top, self.first_visible_cell) = (Some(LinePosition::default()), 0);
    }

    pub fn clear(&mut self, transcript: &Transcript) {
        (self.top, self.first_visible_cell) = (None, transcript.finalized_count());
    }

    pub fn clear_selection(&mut self) {
        self.selection = None;
    }

    pub fn page_height(&self) -> isize {
        self.height.saturating_sub(2).max(1) as isize
    }

    pub fn scroll_by(&mut self, transcript: &mut Transcript, delta: isize) {
        let Some(options) = self.options else { return };
        let mut top = self.top.unwrap_or_else(|| self.max_top(transcript, options));
        if delta < 0 {
            self.first_visible_cell = 0;
            top = move_up(transcript, options, top, delta.unsigned_abs());
        } else {
            top.line += delta.unsigned_abs();
            while top.cell < transcript.len()
                && let Some(remaining) = top.line.checked_sub(transcript.render_cell(top.cell, options).len())
            {
                top = LinePosition { cell: top.cell + 1, line: remaining };
            }
        }
        self.top = Some(top).filter(|top| *top < self.max_top(transcript, options));
    }

    /// Returns the first visible line when the view is scrolled to the end.
    fn max_top(&self, transcript: &mut Transcript, options: RenderOptions) -> LinePosition {
        let end = LinePosition { cell: transcript.len(), line: 0 };
        move_up(transcript, options, end, self.height)
            .max(LinePosition { cell: self.first_visible_cell, line: 0 })
    }

    /// Updates the selection. Returns the selected text when the button is released.
    pub fn handle_mouse(
        &mut self,
        transcript: &mut Transcript,
        mouse: MouseEvent,
        row: usize,
        column: usize,
    ) -> Option<String> {
        let point = (*self.row_positions.get(row).or(self.row_positions.last())?, column);
        match (mouse, &mut self.selection) {
            (MouseEvent::Down, _) => {
                let previous_click = self.last_click.replace((point, Instant::now()));
                let is_double = previous_click.is_some_and(|(clicked_point, time)| {
                    clicked_point == point && time.elapsed() < DOUBLE_CLICK_INTERVAL
                });
                let word = is_double.then(|| self.word_at(transcript, point)).flatten();
                self.selection = word.or(Some((point, point)));
            }
            (MouseEvent::Drag, Some((start, end))) => {
                *end = point;
                if start.0.cell != BOTTOM_PANE_CELL && (row == 0 || row >= self.height) {
                    self.scroll_by(transcript, if row == 0 { -1 } else { 1 });
                }
            }
            (MouseEvent::Up, Some(_)) => {
                return self.selected_text(transcript).filter(|text| !text.is_empty());
            }
            _ => {}
        }
        None
    }

    fn word_at(&self, transcript: &mut Transcript, (position, column): Point) -> Option<(Point, Point)> {
        let word = self.cell_lines(transcript, position.cell)?.get(position.line)?.word_at(column)?;
        Some(((position, word.start), (position, word.end - 1)))
    }

    fn cell_lines(&self, transcript: &mut Transcript, cell: usize) -> Option<Rc<[Line]>> {
        match cell {
            BOTTOM_PANE_CELL => Some(self.bottom_pane[..].into()),
            _ => self
                .options
                .filter(|_| cell < transcript.len())
                .map(|options| transcript.render_cell(cell, options)),
        }
    }

    fn ordered_selection(&self) -> Option<(Point, Point)> {
        self.selection.filter(|(a, b)| a != b).map(|(a, b)| (a.min(b), a.max(b)))
    }

    fn selected_columns(&self, position: LinePosition, line: &Line) -> Option<Range<usize>> {
        let (start, end) =
            self.ordered_selection().filter(|(start, end)| (start.0..=end.0).contains(&position))?;
        let from = if position == start.0 { start.1 } else { 0 };
        Some(from.max(line.margin)..if position == end.0 { end.1 + 1 } else { usize::MAX })
    }

    /// Returns the selected text without margins and with soft-wrapped lines rejoined.
    fn selected_text(&self, transcript: &mut Transcript) -> Option<String> {
        let ((start, _), (end, _)) = self.ordered_selection()?;
        let mut text = String::new();
        for cell in (start.cell..transcript.len().min(end.cell.saturating_add(1))).chain([BOTTOM_PANE_CELL]) {
            for (line_index, line) in self.cell_lines(transcript, cell)?.iter().enumerate() {
                if let Some(columns) = self.selected_columns(LinePosition { cell, line: line_index }, line) {
                    text.extend((!line.is_continuation).then_some('\n'));
                    text.push_str(&line.slice_columns(columns).text());
                }
            }
        }
        Some(text.trim_matches('\n').into())
    }

    pub fn render_frame(
        &mut self,
        transcript: &mut Transcript,
        options: RenderOptions,
        rows: usize,
        bottom_pane: Block,
    ) -> Block {
        if self.options.replace(options) != Some(options) {
            self.selection = None;
            if let Some(top) = self.top.as_mut().filter(|top| top.cell < transcript.len()) {
                top.line = top.line.min(transcript.render_cell(top.cell, options).len().saturating_sub(1));
            }
        }
        self.height = rows.saturating_sub(bottom_pane.lines.len());
        let max_top = self.max_top(transcript, options);
        self.top = self.top.filter(|top| *top < max_top);
        let mut position = self.top.unwrap_or(max_top);

        let mut frame = Block::default();
        self.row_positions.clear();
        while frame.lines.len() < self.height && position.cell < transcript.len() {
            let lines = transcript.render_cell(position.cell, options);
            for (line, rendered) in
                lines.iter().enumerate().skip(position.line).take(self.height - frame.lines.len())
            {
                self.row_positions.push(LinePosition { line, ..position });
                frame.lines.push(rendered.clone());
            }
            position = LinePosition { cell: position.cell + 1, line: 0 };
        }
        self.row_positions.resize(self.height, position);
        frame.lines.resize(self.height, Line::default());
        self.row_positions
            .extend((0..bottom_pane.lines.len()).map(|line| LinePosition { cell: BOTTOM_PANE_CELL, line }));
        self.bottom_pane.clone_from(&bottom_pane.lines);
        frame.append(bottom_pane);
        for (line, position) in frame.lines.iter_mut().zip(&self.row_positions) {
            if let Some(columns) = self.selected_columns(*position, line) {
                *line = line.with_selection(columns);
            }
        }
        frame
    }
}

/// Returns the position `line_count` lines above `position`, clamped to the start of the transcript.
fn move_up(
    transcript: &mut Transcript,
    options: RenderOptions,
    mut position: LinePosition,
    mut line_count: usize,
) -> LinePosition {
    while line_count > position.line && position.cell > 0 {
        line_count -= position.line;
        position = LinePosition {
            cell: position.cell - 1,
            line: transcript.render_cell(position.cell - 1, options).len(),
        };
    }
    LinePosition { line: position.line.saturating_sub(line_count), ..position }
}
