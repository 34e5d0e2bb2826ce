//! Renders each kind of content as lines of a given width. Both viewports use these renderers.

mod call;
mod cell;
mod diff;
mod display;
mod highlight;
mod markdown;
mod table;

use std::time::Duration;

pub use call::{CallView, format_tool_title, render_arguments};
pub use cell::{Cell, NoteLevel};
pub use diff::render_diff_text;
pub use display::{RenderOptions, render_display, render_todos};
pub use markdown::complete_blocks_length;
pub use tenon_protocol::format_count;

pub fn format_duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

pub fn format_tokens(token_count: u64) -> String {
    match token_count {
        ..1000 => token_count.to_string(),
        1000..1_000_000 => format!("{}k", token_count / 1000),
        _ => format!("{:.1}M", token_count as f64 / 1e6),
    }
}
