//! The object that ends the `json` and `stream-json` output, on failure too.

use serde::Serialize;
use serde_json::{Value, json};
use tenon_protocol::{Refusal, ServerStatus, Usage};

#[derive(Default, Serialize)]
#[serde(tag = "type", rename = "result")]
pub struct RunSummary {
    pub result: String,
    pub session: Option<String>,
    pub usage: Usage,
    pub denied: Vec<Value>,
    pub servers: Vec<ServerStatus>,
    pub error: Option<String>,
}

/// Prints the summary of a run that failed before it had a session, such as for a wrong command line.
pub fn print_error_summary(error: String) {
    let _ = tenon_console::print_json(&RunSummary { error: Some(error), ..RunSummary::default() });
}

/// An element of `denied`: the refusal, plus its first rule as `rule`.
pub fn encode_refusal(refusal: &Refusal) -> Value {
    let mut value = json!(refusal);
    value["rule"] = json!(refusal.rules.first());
    value
}
