//! Renders a tool call: its heading, its nested calls and a preview of its output.

use std::time::{Duration, Instant};

use serde_json::Value;
use tenon_protocol::{Content, Refusal, RefusedBy, ToolDisplay, ToolOutput, truncate_chars};
use tenon_tools::{SHELL, ToolId, find_tool, summarize_call, unwrap_call_tool};

use super::{
    diff,
    display::{RenderOptions, render_display_body, render_omitted_count},
    format_count, format_duration, highlight,
};
use crate::text::{Line, Style, hanging_indent, indent_lines, wrap_text};

/// The number of output lines, and of nested calls, that the compact form shows.
const PREVIEW_LENGTH: usize = 4;
/// Only this many trailing bytes of a running call's output are kept.
const MAX_LIVE_OUTPUT_BYTES: usize = 16 << 10;
const MAX_SUMMARY_CHARS: usize = 200;
const MCP_TOOL_PREFIX: &str = "mcp__";

pub struct CallView {
    pub id: String,
    tool: String,
    input: Value,
    summary: String,
    /// Whether the user ran it with `!`, in which case its full output is shown.
    is_user_command: bool,
    started: Instant,
    live_output: String,
    pub refusal: Option<Refusal>,
    result: Option<(ToolOutput, Duration)>,
    pub nested_calls: Vec<CallView>,
}

/// Returns the display name of `tool`, such as `Shell`, `Script`, `Search tools` or `tracker.create_issue`.
pub fn format_tool_title(tool: &str) -> String {
    match (find_tool(tool), tool.strip_prefix(MCP_TOOL_PREFIX)) {
        (Some(declaration), _) => declaration.display.label.into(),
        (None, Some(name)) => name.replace("__", "."),
        (None, None) => tool.into(),
    }
}

/// Renders all arguments without truncation: a command or script as highlighted code, the others as JSON.
pub fn render_arguments(tool: &str, input: &Value, width: usize) -> Vec<Line> {
    let display = find_tool(tool).map(|declaration| &declaration.display);
    let (code_key, language) =
        display.and_then(|display| display.main_argument.zip(display.code_language)).unwrap_or_default();
    let mut lines =
        input[code_key].as_str().map(|code| highlight::highlight_code(language, code)).unwrap_or_default();
    let has_code = !lines.is_empty();
    let fields = input.as_object().into_iter().flatten().filter(|(name, _)| !(has_code && *name == code_key));
    lines.extend(fields.map(|(name, value)| {
        Line::new(&format!("{name}: "), Style::MUTED).with_text(&value.to_string(), Style::PLAIN)
    }));
    lines.into_iter().flat_map(|line| line.wrap_chars(width)).collect()
}

/// Returns the one-line summary of `input` for the call's heading.
fn summarize_arguments(tool: &str, input: &Value) -> String {
    let format_fields = |arguments: &Value| {
        let fields = arguments.as_object().into_iter().flatten();
        let fields = fields.map(|(name, value)| format!("{name}: {value}"));
        truncate_chars(&Vec::from_iter(fields).join(", "), MAX_SUMMARY_CHARS).into_owned()
    };
    let get_argument = |name: Option<&str>| name.and_then(|name| input[name].as_str()).unwrap_or_default();
    match find_tool(tool).map(|declaration| (declaration.id, &declaration.display)) {
        // The list itself is rendered below the heading.
        Some((ToolId::Todos, _)) => String::new(),
        // A script usually starts with a comment that describes it.
        Some((ToolId::RunScript, display)) => {
            let first_line = get_argument(display.main_argument).trim().lines().next().unwrap_or_default();
            truncate_chars(first_line.trim_start_matches(['/', '*', ' ']), MAX_SUMMARY_CHARS).into()
        }
        Some((ToolId::CallTool, _)) => format_fields(unwrap_call_tool(tool, input).1),
        None if tool.starts_with(MCP_TOOL_PREFIX) => format_fields(input),
        _ => summarize_call(tool, input),
    }
}

impl CallView {
    pub fn new(id: &str, tool: &str, input: &Value, is_user_command: bool) -> Self {
        Self {
            id: id.into(),
            tool: tool.into(),
            input: input.clone(),
            summary: summarize_arguments(tool, input),
            is_user_command,
            started: Instant::now(),
            live_output: String::new(),
            refusal: None,
            result: None,
            nested_calls: Vec::new(),
        }
    }

    /// Returns this call or the nested call with the given `id`.
    pub fn find_call_mut(&mut self, id: &str) -> Option<&mut CallView> {
        if self.id == id {
            Some(self)
        } else {
            self.nested_calls.iter_mut().rev().find_map(|call| call.find_call_mut(id))
        }
    }

    /// Restarts the timer, so that time spent waiting for approval is not counted.
    pub fn restart_timer(&mut self) {
        self.started = Instant::now();
    }

    pub fn append_output(&mut self, text: &str) {
        self.live_output.push_str(text);
        self.live_output.drain(
            ..self
                .live_output
                .ceil_char_boundary(self.live_output.len().saturating_sub(MAX_LIVE_OUTPUT_BYTES)),
        );
    }

    /// Records `output` and aborts any nested call that is still running.
    pub fn finish(&mut self, output: &ToolOutput) {
        let to_text = |content: &Content| Content::from_text(content.as_text().unwrap_or("[image]"));
        let content = output.user_content().iter().map(to_text).collect();
        let output =
            ToolOutput { content, is_error: output.is_error, detail: output.detail.clone(), user_text: None };
        self.result.get_or_insert((output, self.started.elapsed()));
        self.live_output = String::new();
        self.nested_calls.iter_mut().filter(|call| call.is_running()).for_each(CallView::mark_aborted);
    }

    pub fn mark_aborted(&mut self) {
        self.finish(&ToolOutput::from_error("Stopped."));
    }

    fn is_running(&self) -> bool {
        self.result.is_none()
    }

    fn output(&self) -> Option<&ToolOutput> {
        self.result.as_ref().map(|(output, _)| output)
    }

    fn has_failed(&self) -> bool {
        self.output().is_some_and(|output| output.is_error)
    }

    fn output_text(&self) -> String {
        self.output().map_or_else(|| self.live_output.clone(), |output| Content::join_text(&output.content))
    }

    /// Returns `true` if a read-only tool succeeded. The compact form then shows only the line count.
    fn is_successful_lookup(&self) -> bool {
        find_tool(&self.tool).is_some_and(|declaration| declaration.is_read_only)
            && self.output().is_some_and(|output| !output.is_error)
    }

    /// Returns `true` if the compact form consists of the heading only.
    pub fn is_one_line(&self) -> bool {
        self.nested_calls.is_empty()
            && (self.is_successful_lookup() || self.is_running() && self.live_output.is_empty())
    }

    pub fn render(&self, options: RenderOptions, is_nested: bool) -> Vec<Line> {
        let body_options = RenderOptions { width: options.width.saturating_sub(2), ..options };
        let mut body = self.render_nested_calls(body_options);
        let is_summary_complete =
            self.input.as_object().is_none_or(|fields| {
                fields.len() <= 1 && fields.values().all(|value| *value == *self.summary)
            }) && self.render_heading(usize::MAX).width() <= options.width;
        if options.expanded
            && !is_summary_complete
            && self.output().is_none_or(|output| output.detail.is_none())
        {
            body.splice(..0, render_arguments(&self.tool, &self.input, body_options.width));
        }
        if !is_nested || options.expanded || self.is_running() || self.has_failed() {
            body.extend(self.render_output(body_options));
        }
        let mut lines = vec![self.render_heading(options.width)];
        lines.extend(indent_lines(2, body));
        lines
    }

    fn render_heading(&self, width: usize) -> Line {
        let status_icon = match (self.is_running(), self.has_failed()) {
            (true, _) => Line::new("○ ", Style::ACCENT),
            (_, true) => Line::new("✗ ", Style::ERROR),
            _ => Line::new("✓ ", Style::SUCCESS),
        };
        let mut stats = match self.output().and_then(|output| output.detail.as_ref()) {
            Some(ToolDisplay::Diff { unified, .. }) => diff::render_stats(unified),
            _ if self.is_successful_lookup() => Line::new(
                &format!(" · {}", format_count(self.output_text().lines().count(), "line")),
                Style::MUTED,
            ),
            _ if !self.nested_calls.is_empty() => {
                Line::new(&format!(" · {}", format_count(self.nested_calls.len(), "call")), Style::MUTED)
            }
            _ => Line::default(),
        };
        let time = self.result.as_ref().map_or_else(|| self.started.elapsed(), |(_, time)| *time);
        if time.as_secs() > 0 {
            stats.push(&format!(" · {}", format_duration(time)), Style::MUTED);
        }
        let (tool, _) = unwrap_call_tool(&self.tool, &self.input);
        let style = if tool.starts_with(MCP_TOOL_PREFIX) { Style::MUTED } else { Style::PLAIN };
        let mut title = Line::new(&format_tool_title(tool), Style::BOLD);
        if !self.summary.is_empty() {
            title.push(&format!(" {}", self.summary), style);
        }
        title
            .truncate_to_width(width.saturating_sub(2 + stats.width()))
            .concat_line(&stats)
            .with_margin(&status_icon)
    }

    /// Renders the nested calls. The compact form prefers running calls, then the most recent ones.
    fn render_nested_calls(&self, options: RenderOptions) -> Vec<Line> {
        let mut visible_calls = Vec::from_iter(self.nested_calls.iter().enumerate());
        if !options.expanded {
            visible_calls.sort_by_key(|(_, call)| call.is_running());
            visible_calls.drain(..visible_calls.len().saturating_sub(PREVIEW_LENGTH));
            visible_calls.sort_by_key(|(index, _)| *index);
        }
        let mut lines =
            Vec::from_iter(render_omitted_count(self.nested_calls.len() - visible_calls.len(), "call"));
        lines.extend(visible_calls.iter().flat_map(|(_, call)| call.render(options, true)));
        lines
    }

    fn render_output(&self, options: RenderOptions) -> Vec<Line> {
        let (prefix, width) = (Line::new("└ ", Style::MUTED), options.width.saturating_sub(2));
        if let Some(Refusal { by, reason, .. }) = &self.refusal {
            let label = if *by == RefusedBy::User { "Declined" } else { "Refused" };
            let text = if reason.is_empty() { label.into() } else { format!("{label}: {reason}") };
            return hanging_indent(&prefix, wrap_text(&text, Style::WARNING, width));
        }
        if let Some(detail) = self.output().and_then(|output| output.detail.as_ref()) {
            return render_display_body(detail, options);
        }
        if self.is_successful_lookup() && !options.expanded {
            return Vec::new();
        }
        let text = self.output_text();
        let mut output_lines = Vec::from_iter(text.trim_end().lines());
        if (options.expanded || self.is_user_command) && !self.is_running() {
            let style = if self.is_user_command { Style::PLAIN } else { Style::MUTED };
            return hanging_indent(
                &prefix,
                output_lines.iter().flat_map(|line| clean_output_line(line, style).wrap_chars(width)),
            );
        }
        output_lines.retain(|line| !line.trim().is_empty());
        // A command reports its result in its last lines, other tools in their first lines.
        let from_end = self.tool == SHELL.name || self.is_running();
        let hidden_count =
            if output_lines.len() > PREVIEW_LENGTH + 1 { output_lines.len() - PREVIEW_LENGTH } else { 0 };
        let visible_lines = if from_end {
            &output_lines[hidden_count..]
        } else {
            &output_lines[..output_lines.len() - hidden_count]
        };
        let mut lines = Vec::from_iter(visible_lines.iter().flat_map(|line| {
            let line = clean_output_line(&truncate_chars(line, 2000), Style::MUTED);
            if self.has_failed() {
                line.truncate_to_width(width * 2).wrap_words(width)
            } else {
                vec![line.truncate_to_width(width)]
            }
        }));
        if let Some(omitted_line) = render_omitted_count(hidden_count, "line").filter(|_| !self.is_running())
        {
            lines.insert(if from_end { 0 } else { lines.len() }, omitted_line);
        }
        hanging_indent(&prefix, lines)
    }
}

/// Strips ANSI sequences from `line` and keeps only its last `\r` segment, such as a progress bar's last
/// state.
fn clean_output_line(line: &str, style: Style) -> Line {
    let last_segment = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
    Line::new(&anstream::adapter::strip_str(last_segment).to_string(), style)
}
