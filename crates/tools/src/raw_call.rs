//! Reads facts about a call from its tool name and raw arguments, as events and stored sessions hold them.

use serde_json::Value;
use tenon_protocol::truncate_chars;

use crate::{CALL_TOOL, SHELL, ShellArguments, find_tool};

/// The arguments that usually identify a call of an MCP tool, most specific first.
const COMMON_MAIN_ARGUMENTS: [&str; 7] = ["command", "pattern", "path", "url", "query", "code", "prompt"];
const MAX_SUMMARY_CHARS: usize = 100;

/// Summarizes a call in one short line: its main argument if it has one, otherwise all of `input` as JSON.
pub fn summarize_call(tool: &str, input: &Value) -> String {
    let main_argument = match find_tool(tool) {
        Some(declaration) => declaration.display.main_argument.and_then(|name| input[name].as_str()),
        None => COMMON_MAIN_ARGUMENTS.into_iter().find_map(|name| input[name].as_str()),
    };
    let text = match main_argument {
        Some(text) => text,
        None if input.is_null() => "",
        None => &input.to_string(),
    };
    let words = Vec::from_iter(text.split_whitespace().take(MAX_SUMMARY_CHARS));
    truncate_chars(&words.join(" "), MAX_SUMMARY_CHARS).into_owned()
}

/// Returns the wrapped tool name and arguments of a `call_tool` call. Other calls are returned unchanged.
pub fn unwrap_call_tool<'a>(tool: &'a str, input: &'a Value) -> (&'a str, &'a Value) {
    match input["name"].as_str().filter(|_| tool == CALL_TOOL.name) {
        Some(name) => (name, &input["arguments"]),
        None => (tool, input),
    }
}

/// Returns `true` if the call starts a background job when it succeeds.
pub fn is_background_call(tool: &str, input: &Value) -> bool {
    tool == SHELL.name && input[ShellArguments::BACKGROUND] == true
}
