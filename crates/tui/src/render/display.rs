//! Renders diffs and todo lists, which appear in calls, in dialogs and as the output of slash commands.

use tenon_protocol::{Todo, TodoStatus, ToolDisplay, format_count};

use super::diff;
use crate::text::{Line, Style, hanging_indent, wrap_text};

/// The maximum number of lines of a diff or a prompt in the compact form.
pub const MAX_COMPACT_LINES: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RenderOptions {
    pub width: usize,
    /// Whether to render without truncation.
    pub expanded: bool,
}

/// Renders a line such as `… 3 more lines`, or returns `None` if `hidden_count` is 0.
pub fn render_omitted_count(hidden_count: usize, noun: &str) -> Option<Line> {
    (hidden_count > 0).then(|| {
        Line::new(&format!("… {}", format_count(hidden_count, &format!("more {noun}"))), Style::MUTED)
    })
}

/// Renders a diff under its file name, or a todo list, without truncation.
pub fn render_display(display: &ToolDisplay, width: usize) -> Vec<Line> {
    let mut lines = match display {
        ToolDisplay::Diff { path, unified } => Line::new(&path.to_string_lossy(), Style::BOLD)
            .concat_line(&diff::render_stats(unified))
            .wrap_chars(width),
        ToolDisplay::Todos { .. } => Vec::new(),
    };
    lines.extend(render_display_body(display, RenderOptions { width, expanded: true }));
    lines
}

pub fn render_display_body(display: &ToolDisplay, options: RenderOptions) -> Vec<Line> {
    match display {
        ToolDisplay::Diff { path, unified } => {
            let mut body = Vec::from_iter(diff::skip_header(unified));
            let hidden_count =
                if options.expanded { 0 } else { body.len().saturating_sub(MAX_COMPACT_LINES) };
            body.truncate(body.len() - hidden_count);
            let mut lines = diff::render_hunks(path, &body, options.width);
            if !options.expanded {
                // Limit rows too, because a few long lines can wrap into many rows.
                lines.truncate(MAX_COMPACT_LINES * 2);
            }
            lines.extend(render_omitted_count(hidden_count, "line"));
            lines
        }
        ToolDisplay::Todos { items } => render_todos(items, options.width),
    }
}

pub fn render_todos(items: &[Todo], width: usize) -> Vec<Line> {
    let render_item = |todo: &Todo| {
        let (icon, style) = match todo.status {
            TodoStatus::Done => (Line::new("✓ ", Style::SUCCESS), Style::MUTED),
            TodoStatus::Active => (Line::new("▸ ", Style::ACCENT), Style::BOLD),
            TodoStatus::Pending => (Line::new("○ ", Style::MUTED), Style::PLAIN),
        };
        hanging_indent(&icon, wrap_text(&todo.text, style, width.saturating_sub(2)))
    };
    items.iter().flat_map(render_item).collect()
}
