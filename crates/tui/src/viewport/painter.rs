//! Differential rendering: emits only the output needed to turn the previous frame into the next. Cursor
//! movement is relative, so Tenon never queries the cursor position, and the same painter works for the
//! whole screen or for only its last rows.

use std::{fmt::Write, mem};

use super::Size;
use crate::text::{Background, Block, Line, Palette, Style};

/// Erases from the cursor's row down. The erase starts in the second column, because from the first, tmux
/// could treat it as a full-screen clear and copy the screen to the scrollback.
const ERASE_DOWN: &str = "\r\x1b[K\x1b[C\x1b[J\r";

#[derive(Default)]
pub struct Painter {
    pub palette: Palette,
    painted_lines: Vec<Line>,
    /// The cursor's row, relative to the first of `painted_lines`, and its column.
    cursor: (usize, usize),
    cursor_visible: bool,
    output: String,
}

impl Painter {
    pub fn new(palette: Palette) -> Self {
        Self { palette, ..Self::default() }
    }

    /// Erases the painted frame and leaves the cursor at its first row. If the screen has become narrower,
    /// the terminal has rewrapped the lines, so their row count is recomputed from `size`.
    pub fn erase_frame(&mut self, size: Size) {
        if self.painted_lines.is_empty() {
            return;
        }
        let (row, column) = self.cursor;
        let line_heights =
            self.painted_lines.iter().take(row).map(|line| line.width().div_ceil(size.columns).max(1));
        self.cursor.0 = line_heights.sum::<usize>() + column / size.columns;
        self.move_to_row(0);
        self.output.push_str(ERASE_DOWN);
        self.painted_lines.clear();
        self.cursor.1 = 0;
    }

    /// Erases the whole screen. Intended for the alternate screen, which has no scrollback.
    pub fn erase_screen(&mut self) {
        self.output.push_str("\x1b[H");
        self.output.push_str(ERASE_DOWN);
        (self.painted_lines, self.cursor) = (Vec::new(), (0, 0));
    }

    /// Scrolls the screen's contents into the scrollback.
    pub fn push_to_scrollback(&mut self, size: Size) {
        self.erase_frame(size);
        self.output.push_str(&"\n".repeat(size.rows - 1));
        self.output.push_str("\x1b[H");
    }

    /// Prints `lines` permanently, above the area that is redrawn.
    pub fn print_to_scrollback(&mut self, lines: &[Line], size: Size) {
        if lines.is_empty() {
            return;
        }
        self.erase_frame(size);
        for (index, line) in lines.iter().enumerate() {
            self.write_line(&clip_line(line.clone(), size), size);
            // Let the terminal wrap where possible, so that it treats the rows as one logical line.
            let is_soft_wrapped =
                lines.get(index + 1).is_some_and(|next| next.is_continuation && next.margin == 0);
            if !(is_soft_wrapped && line.width() == size.columns) {
                self.output.push_str("\r\n");
            }
        }
    }

    pub fn paint_frame(&mut self, frame: Block, size: Size) {
        let lines = Vec::from_iter(frame.lines.into_iter().take(size.rows).map(|line| clip_line(line, size)));
        let old_lines = mem::take(&mut self.painted_lines);
        let changed = old_lines != lines;
        if changed {
            // Disable auto-wrap, so that a character wider than calculated cannot shift the rows.
            self.output.push_str("\x1b[?7l");
            for (row, line) in
                lines.iter().enumerate().filter(|(row, line)| old_lines.get(*row) != Some(line))
            {
                let prefix_width =
                    old_lines.get(row).map_or(0, |old_line| old_line.common_prefix_width(line));
                if prefix_width < size.columns {
                    self.move_to(row, prefix_width);
                    self.write_line(
                        &line.slice_columns(prefix_width..size.columns),
                        Size { columns: size.columns - prefix_width, ..size },
                    );
                }
            }
            if lines.len() < old_lines.len() {
                self.move_to_row(lines.len());
                self.output.push_str(ERASE_DOWN);
            }
            self.output.push_str("\x1b[?7h");
        }
        let cursor = frame.cursor.filter(|(row, _)| *row < lines.len());
        let (row, column) = cursor.map_or((0, 0), |(row, column)| (row, column.min(size.columns - 1)));
        if changed || self.cursor != (row, column) || self.cursor_visible != cursor.is_some() {
            self.move_to(row, column);
        }
        (self.painted_lines, self.cursor_visible) = (lines, cursor.is_some());
    }

    /// Returns all output since the last call, wrapped as one synchronized update.
    pub fn finish(&mut self) -> String {
        if self.output.is_empty() {
            return String::new();
        }
        let cursor = if self.cursor_visible { "\x1b[?25h" } else { "" };
        format!("\x1b[?2026h\x1b[?25l{}{cursor}\x1b[?2026l", mem::take(&mut self.output))
    }

    /// Like [`Self::finish`], but leaves the cursor visible for the next program that uses the terminal.
    pub fn finish_with_cursor(&mut self) -> String {
        self.cursor_visible = true;
        self.finish()
    }

    fn move_to_row(&mut self, row: usize) {
        if row < self.cursor.0 {
            let _ = write!(self.output, "\x1b[{}A", self.cursor.0 - row);
        } else {
            // Unlike a cursor-down sequence, a line feed scrolls at the bottom of the screen.
            self.output.push_str(&"\n".repeat(row - self.cursor.0));
        }
        self.cursor.0 = row;
    }

    fn move_to(&mut self, row: usize, column: usize) {
        self.move_to_row(row);
        let _ = write!(self.output, "\x1b[{}G", column + 1);
        self.cursor.1 = column;
    }

    /// Writes `line` at the cursor and erases up to the right edge, which is `remaining.columns` away.
    fn write_line(&mut self, line: &Line, remaining: Size) {
        let mut was_plain = true;
        let mut set_style = |style: Style, out: &mut String| {
            let is_plain = style == Style::PLAIN && line.background == Background::None;
            if !(was_plain && is_plain) {
                self.palette.write_style(style, line.background, out);
            }
            was_plain = is_plain;
        };
        for (text, style) in line.spans() {
            set_style(style, &mut self.output);
            self.output.push_str(text);
        }
        // In the last column, the erase sequence would delete the last character.
        if line.width() < remaining.columns {
            set_style(Style::PLAIN, &mut self.output);
            self.output.push_str("\x1b[K");
        }
        if !was_plain {
            self.output.push_str("\x1b[0m");
        }
    }
}

fn clip_line(line: Line, size: Size) -> Line {
    if line.width() > size.columns { line.slice_columns(0..size.columns) } else { line }
}
