//! Prints a session's events: progress on stderr, and the `stream-json` lines on stdout.

use serde::Serialize;
use tenon_console::{print_json, print_note, print_warning, send_notification};
use tenon_protocol::{Event, Refusal};
use tenon_tools::summarize_call;

const COLD_START_NOTE_INTERVAL_MS: u64 = 15_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

pub struct EventPrinter {
    format: OutputFormat,
    /// The id from `SessionStarted`.
    pub session_id: Option<String>,
    pub refusals: Vec<Refusal>,
    last_sequence: u64,
    next_cold_start_note_ms: u64,
}

#[derive(Serialize)]
struct StreamLine<'a> {
    #[serde(flatten)]
    event: &'a Event,
    seq: u64,
}

impl EventPrinter {
    pub fn new(format: OutputFormat) -> Self {
        Self { format, session_id: None, refusals: Vec::new(), last_sequence: 0, next_cold_start_note_ms: 0 }
    }

    pub fn print_event(&mut self, event: &Event) {
        if let Event::SessionStarted { session, .. } = event {
            self.session_id = Some(session.clone());
        }
        // The stream starts with `session_started`. Earlier warnings, about settings, go to stderr alone.
        if self.format == OutputFormat::StreamJson && self.session_id.is_some() && is_public_event(event) {
            self.last_sequence += 1;
            // If stdout is broken, printing the summary at the end reports it.
            let _ = print_json(&StreamLine { event, seq: self.last_sequence });
        }
        match event {
            Event::CallStarted { tool, input, parent: None, .. } if self.format == OutputFormat::Text => {
                print_note(&format!("· {tool} {}", summarize_call(tool, input)));
            }
            Event::CallRefused { refusal, .. } => {
                print_note(&format!("  {} was not run: {}", refusal.tool, refusal.reason));
                self.refusals.push(refusal.clone());
            }
            Event::Retrying { reason, delay_ms, .. } => {
                print_warning(&format!("{reason}; trying again in {:.1} s", *delay_ms as f64 / 1000.0));
            }
            &Event::Waking { elapsed_ms } if elapsed_ms >= self.next_cold_start_note_ms => {
                self.next_cold_start_note_ms = elapsed_ms + COLD_START_NOTE_INTERVAL_MS;
                print_note(&format!("waking the model ({} s)", elapsed_ms / 1000));
            }
            Event::Awake => self.next_cold_start_note_ms = 0,
            Event::Compacted { tokens_before, tokens_after } => {
                print_note(&format!(
                    "compacted the conversation from about {tokens_before} tokens to {tokens_after}"
                ));
            }
            Event::Warning { text } => print_warning(text),
            Event::Notify { text } => send_notification(text),
            _ => {}
        }
    }
}

/// Whether `event` is one of the `stream-json` types that docs/headless.md lists.
fn is_public_event(event: &Event) -> bool {
    matches!(
        event,
        Event::SessionStarted { .. }
            | Event::Prompt { .. }
            | Event::TextDelta { .. }
            | Event::ReasoningDelta { .. }
            | Event::Retrying { .. }
            | Event::Waking { .. }
            | Event::Awake
            | Event::Reply { .. }
            | Event::CallStarted { .. }
            | Event::CallProgress { .. }
            | Event::CallRefused { .. }
            | Event::CallFinished { .. }
            | Event::Compacting
            | Event::Compacted { .. }
            | Event::Warning { .. }
            | Event::TurnEnded { .. }
    )
}
