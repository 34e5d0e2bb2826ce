//! The cell types that make up a transcript, and how each is rendered.

use tenon_protocol::{ToolDisplay, truncate_chars};

use super::{
    CallView,
    display::{MAX_COMPACT_LINES, RenderOptions, render_display, render_omitted_count},
    markdown::render_markdown,
};
use crate::text::{Background, Line, Style, hanging_indent, indent_lines, wrap_text};

pub enum Cell {
    Welcome {
        directory: String,
    },
    Prompt(String),
    /// Complete Markdown blocks of a reply or of a slash command's output.
    Markdown(String),
    Reasoning(String),
    Call(Box<CallView>),
    Note(NoteLevel, String),
    Verbatim(String),
    ToolDisplay(ToolDisplay),
}

#[derive(Clone, Copy)]
pub enum NoteLevel {
    Info,
    Warning,
    Error,
}

impl Cell {
    /// Returns `true` if no blank line separates this cell from `previous`, as between one-line calls.
    pub fn is_adjacent_to(&self, previous: &Cell, options: RenderOptions) -> bool {
        !options.expanded
            && matches!((previous, self), (Cell::Call(previous), Cell::Call(_)) if previous.is_one_line())
    }

    pub fn render(&self, options: RenderOptions) -> Vec<Line> {
        let width = options.width.saturating_sub(3);
        match self {
            Cell::Welcome { directory } => {
                let name =
                    Line::new("Tenon ", Style::BOLD).with_text(env!("CARGO_PKG_VERSION"), Style::MUTED);
                let directory = Line::new(directory, Style::MUTED).truncate_to_width(width.saturating_sub(6));
                vec![
                    name.with_margin(&Line::new("  █▄▄ █ ", Style::ACCENT)),
                    directory.with_margin(&Line::new("  █▀▀ █ ", Style::ACCENT)),
                ]
            }
            Cell::Prompt(text) => {
                let mut lines = wrap_text(text, Style::PLAIN, width);
                if !options.expanded && lines.len() > MAX_COMPACT_LINES {
                    let hidden_count = lines.split_off(MAX_COMPACT_LINES - 1).len();
                    lines.extend(render_omitted_count(hidden_count, "line"));
                }
                hanging_indent(
                    &Line::new("❯ ", Style::ACCENT.bold()),
                    lines.into_iter().map(|line| line.with_background(Background::Highlight)),
                )
            }
            Cell::Markdown(text) => indent_lines(2, render_markdown(text, width)),
            Cell::Reasoning(text) if options.expanded => {
                indent_lines(2, wrap_text(text.trim(), Style::MUTED.italic(), width))
            }
            Cell::Reasoning(text) => {
                let last_line = text.trim().lines().next_back().map(|line| truncate_chars(line, width));
                indent_lines(
                    2,
                    last_line.map(|line| {
                        Line::new(line.trim_matches('*'), Style::MUTED.italic()).truncate_to_width(width)
                    }),
                )
            }
            Cell::Call(call) => call.render(RenderOptions { width: width + 2, ..options }, false),
            Cell::Note(level, text) => {
                let (icon, style) = match level {
                    NoteLevel::Info => (Line::new("· ", Style::MUTED), Style::MUTED),
                    NoteLevel::Warning => (Line::new("! ", Style::WARNING.bold()), Style::PLAIN),
                    NoteLevel::Error => (Line::new("✗ ", Style::ERROR), Style::ERROR),
                };
                hanging_indent(&icon, wrap_text(text, style, width))
            }
            Cell::Verbatim(text) => {
                text.lines().flat_map(|line| render_verbatim(line, options.width)).collect()
            }
            Cell::ToolDisplay(display) => indent_lines(2, render_display(display, width)),
        }
    }
}

fn render_verbatim(text: &str, width: usize) -> Vec<Line> {
    let (line, available_width) = (Line::new(text, Style::PLAIN), width.saturating_sub(3));
    // Use the full width, so that the terminal treats a long URL as one logical line.
    if line.width() > available_width && !text.contains(' ') {
        line.wrap_chars(width)
    } else {
        indent_lines(2, line.wrap_words(available_width))
    }
}
