//! The outcome of a script, and its formatting as a report for the model.

use serde_json::Value;
use tenon_exec::DiscardedRange;

use crate::{CallTarget, ScriptError};

/// Limits on the call summary in a report.
const MAX_TOOLS: usize = 20;
const MAX_CALLS_PER_TOOL: usize = 16;
const MAX_FIELDS: usize = 6;
const MAX_STRING_BYTES: usize = 120;

#[derive(Debug, Default)]
pub struct ScriptOutcome {
    /// The script's log output. Each entry ends with a newline.
    pub logs: String,
    /// The part of the log output that exceeded the limit.
    pub discarded_logs: Option<DiscardedRange>,
    /// The return value: a string unchanged, any other value as compact JSON.
    pub value: Option<String>,
    pub error: Option<ScriptError>,
    /// The calls that were sent to the host, in order.
    pub calls: Vec<CallRecord>,
}

#[derive(Clone, Debug)]
pub struct CallRecord {
    pub target: CallTarget,
    /// The arguments as abbreviated JSON, enough to identify the call.
    pub arguments: String,
    pub status: CallStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallStatus {
    Completed,
    Failed,
    /// In flight when the script stopped: it may or may not have taken effect.
    Unknown,
}

impl CallRecord {
    pub(crate) fn new(target: CallTarget, arguments: &Value) -> Self {
        Self { target, arguments: summarize_json(arguments, 2), status: CallStatus::Unknown }
    }
}

impl ScriptOutcome {
    /// Returns the text for the model: the logs, the return value and, after an error, a summary of the calls.
    pub fn format_report(&self) -> String {
        let mut parts: Vec<String> = Vec::new();
        if !self.logs.is_empty() {
            parts.push(self.logs.strip_suffix('\n').unwrap_or(&self.logs).into());
        }
        parts.extend(self.value.clone());
        if let Some(error) = &self.error {
            parts.push(error.to_string());
            let sections = [
                (CallStatus::Completed, "Calls that completed (do not repeat their effects):"),
                (CallStatus::Failed, "Calls that failed:"),
                (CallStatus::Unknown, "Calls cut off, outcome unknown (check before repeating):"),
            ];
            parts.extend(sections.iter().filter_map(|&(status, title)| self.format_section(status, title)));
        } else if parts.iter().all(String::is_empty) {
            let call_count = self.calls.len();
            let plural = if call_count == 1 { "" } else { "s" };
            return format!(
                "The script made {call_count} call{plural} and gave no output. \
                 Only what it returns or passes to console.log is shown."
            );
        }
        // This comes last, because the model is shown only the head and the tail of a long report.
        parts.extend(
            self.discarded_logs.map(|range| format!("[The script's logs exceeded their limit: {range}.]")),
        );
        parts.join("\n")
    }

    fn format_section(&self, status: CallStatus, title: &str) -> Option<String> {
        let mut tools: Vec<(&CallTarget, Vec<&str>)> = Vec::new();
        let mut omitted_count = 0;
        for call in self.calls.iter().filter(|call| call.status == status) {
            match tools.iter().position(|(target, _)| **target == call.target) {
                Some(index) => tools[index].1.push(&call.arguments),
                None if tools.len() < MAX_TOOLS => tools.push((&call.target, vec![&call.arguments])),
                None => omitted_count += 1,
            }
        }
        let lines = tools.iter().map(|(target, calls)| match calls.as_slice() {
            [only] => format!("\n- {target}({only})"),
            [first, second, .., penultimate, last] if calls.len() > MAX_CALLS_PER_TOOL => {
                format!("\n- {target}, {} times: {first}, {second}, …, {penultimate}, {last}", calls.len())
            }
            _ => format!("\n- {target}, {} times: {}", calls.len(), calls.join(", ")),
        });
        let lines: String =
            lines.chain((omitted_count > 0).then(|| format!("\n- {omitted_count} to other tools"))).collect();
        (!lines.is_empty()).then(|| format!("{title}{lines}"))
    }
}

/// Formats `value` as JSON, eliding long strings, long collections and nesting deeper than `depth`. A string
/// is elided entirely and never truncated, because redaction would not match a partial secret.
fn summarize_json(value: &Value, depth: usize) -> String {
    let format_string =
        |text: &str| if text.len() > MAX_STRING_BYTES { "…".into() } else { Value::from(text).to_string() };
    let join_items = |items: &mut dyn Iterator<Item = String>, count: usize| {
        let ellipsis = (count > MAX_FIELDS).then(|| "…".into());
        items.take(MAX_FIELDS).chain(ellipsis).collect::<Vec<_>>().join(",")
    };
    match value {
        Value::String(string) => format_string(string),
        Value::Array(_) | Value::Object(_) if depth == 0 => "…".into(),
        Value::Array(items) => {
            format!(
                "[{}]",
                join_items(&mut items.iter().map(|item| summarize_json(item, depth - 1)), items.len())
            )
        }
        Value::Object(fields) => {
            let format_field = |(key, value): (&String, _)| {
                format!("{}:{}", format_string(key), summarize_json(value, depth - 1))
            };
            format!("{{{}}}", join_items(&mut fields.iter().map(format_field), fields.len()))
        }
        _ => value.to_string(),
    }
}
