//! Line wrapping.

use super::Line;

impl Line {
    /// Wraps to `width` at spaces and after wide characters. The space at a break stays on the upper line,
    /// even beyond `width`, so that concatenating the lines restores the original text.
    pub fn wrap_words(self, width: usize) -> Vec<Line> {
        self.wrap_lines(width, true)
    }

    /// Wraps at exactly `width` columns, for text in which whitespace is significant.
    pub fn wrap_chars(self, width: usize) -> Vec<Line> {
        self.wrap_lines(width, false)
    }

    fn wrap_lines(self, max_width: usize, at_words: bool) -> Vec<Line> {
        if self.width <= max_width {
            return vec![self];
        }
        let glyphs: Vec<_> = self.glyphs().collect();
        let (mut lines, mut start) = (Vec::new(), 0);
        while start < glyphs.len() {
            let (mut end, mut line_width, mut word_end) = (start, 0, None);
            while let Some(&(glyph, width, _)) = glyphs.get(end) {
                let is_trailing_space = at_words && glyph == " " && line_width == max_width;
                if line_width + width > max_width && end > start && !is_trailing_space {
                    end = word_end.unwrap_or(end);
                    break;
                }
                (end, line_width) = (end + 1, line_width + width);
                if at_words && (glyph == " " || width > 1) {
                    word_end = Some(end);
                }
            }
            let mut line = Line { is_continuation: start > 0, ..self.without_text() };
            glyphs[start..end]
                .iter()
                .for_each(|&(glyph, width, style)| line.push_escaped(glyph, width, style));
            lines.push(line);
            start = end;
        }
        lines
    }
}
