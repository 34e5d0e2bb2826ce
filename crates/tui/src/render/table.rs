//! Renders Markdown tables.

use pulldown_cmark::Alignment;

use crate::text::{Line, Style};

const COLUMN_GAP: usize = 2;
/// If columns would have to shrink below this width, the table is rendered as a list of records.
const MIN_COLUMN_WIDTH: usize = 10;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The first row is the header. Each row has a cell for every column.
    pub rows: Vec<Vec<Line>>,
}

impl Table {
    pub fn render(self, width: usize) -> Vec<Line> {
        let Some(widths) = self.column_widths(width) else { return self.render_records(width) };
        let mut lines = Vec::new();
        for (row_index, row) in self.rows.iter().enumerate() {
            lines.extend(self.render_row(row, &widths));
            if row_index == 0 {
                let rules = widths.iter().map(|&width| Line::new(&"─".repeat(width), Style::MUTED));
                lines.extend(self.render_row(&Vec::from_iter(rules), &widths));
            }
        }
        lines
    }

    /// Caps the widest columns so that the table fits in `width`. Returns `None` if it cannot fit.
    fn column_widths(&self, width: usize) -> Option<Vec<usize>> {
        let content_width =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(Line::width).max();
        let natural =
            Vec::from_iter((0..self.alignments.len()).map(|column| content_width(column).unwrap_or(0)));
        let capped = |cap: usize| natural.iter().map(move |&natural| natural.min(cap));
        let fits =
            |&cap: &usize| capped(cap).map(|width| width + COLUMN_GAP).sum::<usize>() <= width + COLUMN_GAP;
        (MIN_COLUMN_WIDTH..=width).rev().find(fits).map(|cap| capped(cap).collect())
    }

    fn render_row(&self, row: &[Line], widths: &[usize]) -> Vec<Line> {
        let cells =
            Vec::from_iter(row.iter().zip(widths).map(|(cell, &width)| cell.clone().wrap_words(width)));
        let mut lines = vec![Line::default(); cells.iter().map(Vec::len).max().unwrap_or(0)];
        let mut column_start = 0;
        for ((cell, width), alignment) in cells.iter().zip(widths).zip(&self.alignments) {
            for (line, part) in lines.iter_mut().zip(cell) {
                let padding = width.saturating_sub(part.width());
                let left_padding = match alignment {
                    Alignment::Right => padding,
                    Alignment::Center => padding / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                *line = std::mem::take(line).pad_to_width(column_start + left_padding).concat_line(part);
            }
            column_start += width + COLUMN_GAP;
        }
        lines
    }

    fn render_records(&self, width: usize) -> Vec<Line> {
        let Some((header, rows)) = self.rows.split_first() else { return Vec::new() };
        let render_field = |(name, value): (&Line, &Line)| {
            name.clone().with_text(": ", Style::MUTED).concat_line(value).wrap_words(width)
        };
        let records =
            rows.iter().map(|row| header.iter().zip(row).flat_map(render_field).collect::<Vec<_>>());
        Vec::from_iter(records).join(&Line::default())
    }
}
