//! Protocol values that several tests use.

use serde_json::json;
use tenon_protocol::{ApprovalRequest, OutputBlock, Panel, PanelRow, RowAction, RowStyle};

pub fn build_shell_approval() -> ApprovalRequest {
    ApprovalRequest {
        call_id: "call".into(),
        tool: "shell".into(),
        input: json!({ "command": "cargo test --workspace" }),
        reason: "No rule allows this command.".into(),
        rules: vec!["shell(cargo test *)".into()],
        in_script: false,
        preview: None,
    }
}

pub fn build_server_panel() -> OutputBlock {
    let build_row = |label: &str, summary: &str, style| PanelRow {
        label: label.into(),
        summary: summary.into(),
        style,
        details: "From: settings.json".into(),
        actions: vec![RowAction { label: "Disable".into(), command: format!("/mcp disable {label}") }],
    };
    let rows = vec![
        build_row("tracker", "running, 12 tools", RowStyle::Success),
        build_row("wiki", "failed", RowStyle::Error),
    ];
    OutputBlock::Panel { panel: Panel { title: "MCP servers".into(), rows, picker: false } }
}
