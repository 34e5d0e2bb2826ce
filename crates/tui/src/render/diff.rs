//! Renders unified diffs.

use std::path::Path;

use super::highlight::Highlighter;
use crate::text::{Background, Line, Style, hanging_indent};

/// Returns the lines of the diff `unified`, starting at its first hunk header.
pub fn skip_header(unified: &str) -> impl Iterator<Item = &str> {
    unified.lines().skip_while(|line| !line.starts_with("@@"))
}

/// Renders the counts of added and removed lines, such as `+3 -1`.
pub fn render_stats(unified: &str) -> Line {
    let format_stat =
        |sign| format!(" {sign}{}", skip_header(unified).filter(|line| line.starts_with(sign)).count());
    Line::new(&format_stat('+'), Style::SUCCESS).with_text(&format_stat('-'), Style::ERROR)
}

/// Renders the output of [`skip_header`] with line numbers and syntax highlighting.
pub fn render_hunks(path: &Path, body: &[&str], width: usize) -> Vec<Line> {
    let language = path.extension().or(path.file_name()).unwrap_or_default().to_string_lossy();
    let last_start =
        body.iter().rev().find_map(|line| parse_hunk_start(line)).map_or(0, |(old, new)| old.max(new));
    let digits = last_start.saturating_add(body.len()).to_string().len();
    let (mut lines, mut old_number, mut new_number) = (Vec::new(), 0, 0);
    let mut highlighter = Highlighter::new(&language);
    for text in body {
        if let Some(start) = parse_hunk_start(text) {
            if !lines.is_empty() {
                lines.push(Line::new(&format!("{:>digits$}", "⋮"), Style::MUTED));
                highlighter = Highlighter::new(&language);
            }
            (old_number, new_number) = start;
            continue;
        }
        let (sign, code) = text.split_at(text.ceil_char_boundary(1));
        let (number, code, background, style) = match sign {
            "+" => (new_number, highlighter.highlight_line(code), Background::Added, Style::SUCCESS),
            // Use a clone, so that removed lines do not affect the parser state of the other lines.
            "-" => (old_number, highlighter.clone().highlight_line(code), Background::Removed, Style::ERROR),
            " " => (new_number, highlighter.highlight_line(code), Background::None, Style::PLAIN),
            _ => {
                lines.extend(Line::new(text, Style::MUTED).wrap_chars(width));
                continue;
            }
        };
        old_number += usize::from(sign != "+");
        new_number += usize::from(sign != "-");
        let gutter = Line::new(&format!("{number:>digits$} "), Style::MUTED)
            .with_text(sign, style)
            .with_text(" ", style);
        lines.extend(hanging_indent(
            &gutter,
            code.with_background(background).wrap_chars(width.saturating_sub(gutter.width())),
        ));
    }
    lines
}

/// Parses the old and new start line numbers from a header such as `@@ -1,3 +1,4 @@`.
fn parse_hunk_start(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let parse_start = |range: &str| range.split([',', ' ']).next()?.parse::<u32>().ok();
    Some((parse_start(old)? as usize, parse_start(new)? as usize))
}

/// Renders plain `text`, coloring lines that start with `+` or `-` like diff lines.
pub fn render_diff_text(text: &str, width: usize) -> Vec<Line> {
    let style = |line: &str| match line.as_bytes().first() {
        Some(b'+') => Style::SUCCESS,
        Some(b'-') => Style::ERROR,
        _ => Style::PLAIN,
    };
    text.lines().flat_map(|line| Line::new(line, style(line)).wrap_words(width)).collect()
}
