//! Styled text. Everything on screen is a [`Line`], and text enters a line only through [`Line::push`],
//! which escapes it, so files, tools and models cannot inject terminal control sequences.

mod style;
mod wrap;

use std::{borrow::Cow, ops::Range};

pub use style::{Background, ColorRole, Palette, Style};
use tenon_protocol::escape_control_chars;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, PartialEq)]
struct Span {
    text: String,
    style: Style,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    spans: Vec<Span>,
    width: usize,
    /// The background, which fills the full terminal width.
    pub background: Background,
    /// The number of leading columns that are decoration and are excluded from copied text.
    pub margin: usize,
    /// Whether this line is a soft-wrapped continuation of the previous line.
    pub is_continuation: bool,
}

/// A list of lines with an optional cursor position as `(row, column)`.
#[derive(Debug, Default)]
pub struct Block {
    pub lines: Vec<Line>,
    pub cursor: Option<(usize, usize)>,
}

/// Returns `text` as a single line, with control and zero-width characters escaped.
pub fn escape_for_display(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for grapheme in escape_control_chars(text).graphemes(true) {
        match grapheme {
            "\t" => escaped.push_str("    "),
            "\n" => escaped.push('↵'),
            _ if grapheme.width() == 0 || grapheme.contains(['\u{2028}', '\u{2029}']) => {
                escaped.extend(grapheme.escape_unicode());
            }
            _ => escaped.push_str(grapheme),
        }
    }
    escaped.into()
}

/// Returns the graphemes of the already escaped `text`, each with its width in columns.
fn split_glyphs(text: &str) -> Box<dyn Iterator<Item = (&str, usize)> + '_> {
    if text.is_ascii() {
        return Box::new((0..text.len()).map(move |index| (&text[index..index + 1], 1)));
    }
    Box::new(text.graphemes(true).map(|grapheme| (grapheme, grapheme.width())))
}

/// Returns the width in columns of the already escaped `text`.
pub fn display_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { split_glyphs(text).map(|(_, width)| width).sum() }
}

/// Word-wraps plain `text` to `width` columns.
pub fn wrap_text(text: &str, style: Style, width: usize) -> Vec<Line> {
    text.lines().flat_map(|line| Line::new(line, style).wrap_words(width)).collect()
}

/// Prepends `prefix` to the first of `lines`, and spaces of the same width to the others.
pub fn hanging_indent(prefix: &Line, lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    let padding = Line::from_spaces(prefix.width);
    lines
        .into_iter()
        .enumerate()
        .map(|(row, line)| line.with_margin(if row == 0 { prefix } else { &padding }))
        .collect()
}

pub fn indent_lines(width: usize, lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    hanging_indent(&Line::from_spaces(width), lines)
}

impl Line {
    pub fn new(text: &str, style: Style) -> Self {
        Self::default().with_text(text, style)
    }

    pub fn from_spaces(count: usize) -> Self {
        Self::new(&" ".repeat(count), Style::PLAIN)
    }

    pub fn push(&mut self, text: &str, style: Style) {
        let text = escape_for_display(text);
        self.push_escaped(&text, display_width(&text), style);
    }

    fn push_escaped(&mut self, escaped: &str, width: usize, style: Style) {
        self.width += width;
        match self.spans.last_mut() {
            Some(last) if last.style == style => last.text.push_str(escaped),
            _ if escaped.is_empty() => {}
            _ => self.spans.push(Span { text: escaped.into(), style }),
        }
    }

    pub fn with_text(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn concat_line(mut self, other: &Line) -> Self {
        other.spans().for_each(|(text, style)| self.push_escaped(text, 0, style));
        self.width += other.width;
        self
    }

    /// Prepends `margin` as decoration, which is excluded from copied text.
    pub fn with_margin(self, margin: &Line) -> Self {
        let Self { background, is_continuation, .. } = self;
        Self {
            background,
            is_continuation,
            margin: margin.width + self.margin,
            ..margin.clone().concat_line(&self)
        }
    }

    pub fn with_background(self, background: Background) -> Self {
        Self { background, ..self }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.spans.iter().map(|span| (span.text.as_str(), span.style))
    }

    pub fn text(&self) -> String {
        self.spans().map(|(text, _)| text).collect()
    }

    fn glyphs(&self) -> impl Iterator<Item = (&str, usize, Style)> {
        self.spans()
            .flat_map(|(text, style)| split_glyphs(text).map(move |(glyph, width)| (glyph, width, style)))
    }

    fn without_text(&self) -> Self {
        Self { spans: Vec::new(), width: 0, ..*self }
    }

    /// Returns the glyphs that lie entirely within the column `range`.
    pub fn slice_columns(&self, range: Range<usize>) -> Self {
        let (mut part, mut column) = (self.without_text(), 0);
        for (glyph, width, style) in self.glyphs() {
            if column + width > range.end {
                break;
            }
            if column >= range.start {
                part.push_escaped(glyph, width, style);
            }
            column += width;
        }
        part
    }

    /// Truncates the line to `width` columns, ending it with an ellipsis if it was longer.
    pub fn truncate_to_width(self, width: usize) -> Self {
        if self.width <= width {
            self
        } else {
            self.slice_columns(0..width.saturating_sub(1)).with_text("…", Style::MUTED)
        }
    }

    pub fn pad_to_width(self, width: usize) -> Self {
        let padding = Line::from_spaces(width.saturating_sub(self.width));
        self.concat_line(&padding)
    }

    /// Returns the column range of the word, path or URL at `column`.
    pub fn word_at(&self, column: usize) -> Option<Range<usize>> {
        let mut word = 0..0;
        for (glyph, width, _) in self.glyphs() {
            if !glyph.starts_with(|c| " \"'`()[]{}<>,;".contains(c)) {
                word.end += width;
            } else if word.end > column {
                break;
            } else {
                word = word.end + width..word.end + width;
            }
        }
        word.contains(&column).then_some(word)
    }

    /// Returns a copy with the column `range` highlighted as selected.
    pub fn with_selection(&self, range: Range<usize>) -> Self {
        let (mut line, mut column) = (self.without_text(), 0);
        for (glyph, width, style) in self.glyphs() {
            line.push_escaped(
                glyph,
                width,
                if range.contains(&column) { Style::PLAIN.reverse() } else { style },
            );
            column += width;
        }
        line
    }

    /// Returns the number of leading columns that are guaranteed to render identically in both lines.
    /// The count stops at a multi-character grapheme, because terminals disagree on its width.
    pub fn common_prefix_width(&self, other: &Line) -> usize {
        let pairs = self.glyphs().zip(other.glyphs());
        let common = pairs
            .take_while(|(a, b)| self.background == other.background && a == b && a.0.chars().count() == 1);
        common.map(|((_, width, _), _)| width).sum()
    }
}

impl Block {
    pub fn append(&mut self, block: impl Into<Block>) {
        let block = block.into();
        self.cursor = block.cursor.map(|(row, column)| (self.lines.len() + row, column)).or(self.cursor);
        self.lines.extend(block.lines);
    }

    pub fn with_hanging_indent(self, prefix: &Line) -> Self {
        let cursor = self.cursor.map(|(row, column)| (row, column + prefix.width));
        Self { lines: hanging_indent(prefix, self.lines), cursor }
    }

    /// Crops the block to at most `height` lines, centered on `row` where possible.
    pub fn crop_around(mut self, row: usize, height: usize) -> Self {
        let start = row.saturating_sub(height / 2).min(self.lines.len().saturating_sub(height));
        self.lines.drain(..start);
        self.lines.truncate(height);
        self.cursor = self.cursor.and_then(|(row, column)| Some((row.checked_sub(start)?, column)));
        self
    }
}

impl From<Vec<Line>> for Block {
    fn from(lines: Vec<Line>) -> Self {
        Self { lines, cursor: None }
    }
}

impl From<Line> for Block {
    fn from(line: Line) -> Self {
        vec![line].into()
    }
}
