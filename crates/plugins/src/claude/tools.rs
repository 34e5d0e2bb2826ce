//! Maps Tenon's tool names and input fields to and from those that Claude Code's hooks and rules use.

use std::path::Component;

use serde_json::Value;
use tenon_config::{Paths, files::real_path};
use tenon_tools::{find_tool, find_tool_by_claude_name};

/// Returns Tenon's name for the tool in `rule`, such as `Bash(git *)`. Unknown names are returned unchanged.
pub(crate) fn to_tenon_name(rule: &str) -> String {
    let name = rule.split('(').next().unwrap_or(rule).trim();
    find_tool_by_claude_name(name).map_or(name, |tool| tool.name).into()
}

/// Returns Claude Code's names for the tool whose Tenon names are `names`, with the primary name first.
pub fn to_claude_names(names: &[String]) -> Vec<&str> {
    let aliases = names.first().and_then(|name| find_tool(name)).map_or(&[][..], |tool| tool.claude.names);
    if !aliases.is_empty() {
        return aliases.to_vec();
    }
    let mut claude_names = Vec::from_iter(names.iter().map(String::as_str));
    claude_names.sort_by_key(|name| !name.starts_with("mcp__plugin_"));
    claude_names
}

/// Converts the `input` of the Tenon tool `tool` to Claude Code's `tool_input`.
pub fn to_claude_input(tool: &str, input: &Value, paths: &Paths) -> Value {
    let Some(tool) = find_tool(tool) else { return input.clone() };
    let mut input = rename_fields(input, tool.claude.arguments.iter().copied());
    for key in ["file_path", "path"] {
        if let Some(Value::String(path)) = input.get_mut(key) {
            let file = paths.resolve(&*path);
            // Resolve `..`, so that it cannot bypass a guard that matches on a directory name.
            let has_parent_component = file.components().any(|component| component == Component::ParentDir);
            *path = if has_parent_component { real_path(&file) } else { file }.display().to_string();
        }
    }
    if let Some(seconds) = input["timeout"].as_f64() {
        input["timeout"] = ((seconds * 1000.0) as u64).into();
    }
    input
}

/// Converts a `tool_input` written by a hook back to the input of the Tenon tool `tool`.
pub fn to_tenon_input(tool: &str, input: &Value) -> Value {
    let Some(tool) = find_tool(tool) else { return input.clone() };
    let renames = tool.claude.arguments.iter().map(|&(tenon_name, claude_name)| (claude_name, tenon_name));
    let mut input = rename_fields(input, renames);
    if let Some(fields) = input.as_object_mut() {
        fields.shift_remove("description");
        if let Some(milliseconds) = fields.get("timeout").and_then(Value::as_f64) {
            fields.insert("timeout".into(), (milliseconds / 1000.0).into());
        }
    }
    input
}

fn rename_fields<'a>(input: &Value, names: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let mut input = input.clone();
    for (from, to) in names {
        if let Some(value) = input.as_object_mut().and_then(|fields| fields.shift_remove(from)) {
            input[to] = value;
        }
    }
    input
}
