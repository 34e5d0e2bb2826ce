//! The activity line (spinner, phase and elapsed time) and the footer.

use std::time::{Duration, Instant};

use tenon_protocol::{Event, Mode, SessionStatus};

use crate::{
    render::{format_duration, format_tokens},
    text::{Line, Style},
};

const SPINNER_FRAMES: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Activity {
    busy_since: Option<Instant>,
    /// A more specific label than "Working".
    phase: Option<&'static str>,
    /// Elapsed time of the endpoint's cold start. The first key press triggers it, before any turn starts.
    cold_start_elapsed: Option<Duration>,
}

impl Activity {
    pub fn set_busy(&mut self, is_busy: bool) {
        self.busy_since = is_busy.then(|| self.busy_since.unwrap_or_else(Instant::now));
    }

    pub fn apply_event(&mut self, event: &Event) {
        match event {
            Event::Idle => (self.phase, self.cold_start_elapsed) = (None, None),
            Event::Waking { elapsed_ms } => {
                self.cold_start_elapsed = Some(Duration::from_millis(*elapsed_ms))
            }
            Event::Awake | Event::Warning { .. } => self.cold_start_elapsed = None,
            Event::ReasoningDelta { .. } => self.phase = Some("Thinking"),
            Event::Retrying { .. } => self.phase = Some("Retrying"),
            Event::Compacting => self.phase = Some("Compacting"),
            Event::TextDelta { .. } | Event::Reply { .. } | Event::Compacted { .. } => self.phase = None,
            _ => {}
        }
    }

    pub fn next_redraw_time(&self) -> Option<Instant> {
        self.busy_since.map(|since| since + SPINNER_INTERVAL * (count_spinner_ticks(since.elapsed()) + 1))
    }

    /// Renders the activity line, or returns `None` while idle. `task` is the active todo, and `hint`
    /// names the key that interrupts.
    pub fn render(&self, task: Option<&str>, is_stopping: bool, hint: &str) -> Option<Line> {
        let busy_time = self.busy_since.map(|since| since.elapsed());
        let (label, time) = match self.cold_start_elapsed {
            Some(time) => ("The model is waking", time),
            None if is_stopping => ("Stopping", busy_time?),
            None => (self.phase.or(task).unwrap_or("Working"), busy_time?),
        };
        let indicator = busy_time
            .map_or("○", |time| SPINNER_FRAMES[count_spinner_ticks(time) as usize % SPINNER_FRAMES.len()]);
        let hint =
            if busy_time.is_some() && !hint.is_empty() { format!(" · {hint}") } else { String::new() };
        let line = Line::new(indicator, Style::ACCENT).with_text(&format!(" {label}"), Style::PLAIN);
        Some(line.with_text(&format!(" {}{hint}", format_duration(time)), Style::MUTED))
    }
}

fn count_spinner_ticks(time: Duration) -> u32 {
    (time.as_millis() / SPINNER_INTERVAL.as_millis()) as u32
}

pub fn mode_hint(mode: Mode) -> &'static str {
    match mode {
        Mode::Ask => "asks before changes",
        Mode::Edit => "edits without asking",
        Mode::Auto => "edits, and runs in a sandbox",
        Mode::Plan => "changes nothing",
        Mode::Full => "never asks",
    }
}

/// Renders the mode, model, context usage and MCP server warnings, with `hint` right-aligned if it fits.
pub fn render_footer(status: &SessionStatus, hint: &str, width: usize) -> Line {
    let segment = |text: &str, style| Line::new(" · ", Style::MUTED).with_text(text, style);
    let is_wide = width >= 60;
    let mode = match status.mode {
        Mode::Ask => Style::PLAIN,
        Mode::Edit | Mode::Auto => Style::WARNING,
        Mode::Plan => Style::ACCENT,
        Mode::Full => Style::ERROR.bold(),
    };
    let mode = Line::from_spaces(2)
        .with_text(status.mode.name(), mode)
        .with_text(if is_wide { " mode" } else { "" }, mode);
    let mut details = Line::default();
    if let Some(percent) = status.context_tokens.saturating_mul(100).checked_div(status.context_window) {
        let window_suffix =
            if is_wide { format!(" of {}", format_tokens(status.context_window)) } else { String::new() };
        details = segment(
            &format!("{percent}%{window_suffix}"),
            if percent >= 80 { Style::WARNING } else { Style::MUTED },
        );
    }
    let server_warning = match &status.unhealthy_servers[..] {
        [] => None,
        _ if width < 80 => Some("✗ /mcp".into()),
        [server] => Some(format!("server {} {}: /mcp", server.name, server.state.label())),
        servers => Some(format!("{} MCP servers failed or need login: /mcp", servers.len())),
    };
    details = details.concat_line(
        &server_warning.map(|server_warning| segment(&server_warning, Style::ERROR)).unwrap_or_default(),
    );
    let model_width = width.saturating_sub(mode.width() + details.width() + 1);
    let model = match status.model.split_once('/') {
        Some((_, name)) if status.model.len() + 3 > model_width => name,
        Some(_) => &status.model,
        None => "no model",
    };
    let line =
        mode.concat_line(&segment(model, Style::MUTED).truncate_to_width(model_width)).concat_line(&details);
    let hint = Line::new(hint, Style::MUTED);
    match width.checked_sub(hint.width() + 1).filter(|&start| start >= line.width() + 3 && hint.width() > 0) {
        Some(start) => line.pad_to_width(start).concat_line(&hint),
        None => line,
    }
}
