//! `tenon sessions`: lists, shows and exports saved sessions.

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::{Value, json};
use tenon_agent::{LogContents, Record, find_session, list_sessions};
use tenon_config::Paths;
use tenon_protocol::{Content, make_backtick_fence};
use tenon_tools::summarize_call;

use crate::exit::ExitStatus;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// List the sessions of every project
    #[arg(long, global = true)]
    all: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List this project's sessions, the latest first (the default)
    List,
    /// Print a session's messages and a summary of its tool calls
    Show {
        /// The session ID or an ID prefix; defaults to the latest session
        id: Option<String>,
    },
    /// Print a whole session as Markdown, with every call and result
    Export {
        /// The session ID or an ID prefix; defaults to the latest session
        id: Option<String>,
    },
}

pub fn run_command(Args { action, all, json }: Args) -> Result<ExitStatus> {
    let paths = Paths::from_current_dir()?;
    let (id, include_details) = match action.unwrap_or(Action::List) {
        Action::List => return print_session_list(&paths, all, json).map(|()| ExitStatus::Success),
        Action::Show { id } => (id, false),
        Action::Export { id } => (id, true),
    };
    let saved = find_session(&paths, id.as_deref())?;
    let stored = LogContents::read(&saved.path)?;
    stored.diagnostics.iter().for_each(|diagnostic| tenon_console::print_warning(&diagnostic.to_string()));
    match json {
        true => tenon_console::print_json(&json!({ "id": saved.id, "records": stored.records }))?,
        false => tenon_console::print_escaped(&String::from_iter(
            stored.records.iter().map(|record| record_to_markdown(record, include_details)),
        ))?,
    }
    Ok(ExitStatus::Success)
}

fn print_session_list(paths: &Paths, all: bool, json: bool) -> Result<()> {
    let (mut values, mut text) = (Vec::new(), String::new());
    for session in list_sessions(paths, all) {
        let (title, directory) = session.read_title_and_cwd().unwrap_or_default();
        let (updated, directory) = (Timestamp::try_from(session.updated)?, directory.display().to_string());
        let directory_column = if all { format!("{directory}  ") } else { String::new() };
        text += &format!("{}  {}  {directory_column}{title}\n", session.id, session.local_time());
        let path = session.path.to_string_lossy();
        values.push(
            json!({ "id": session.id, "updated": updated, "cwd": directory, "title": title, "path": path }),
        );
    }
    if json {
        return Ok(tenon_console::print_json(&json!({ "sessions": values }))?);
    }
    if values.is_empty() {
        tenon_console::print_note("No sessions yet.");
    }
    Ok(tenon_console::print_escaped(&text)?)
}

/// Formats `record` as Markdown. `include_details` adds the full arguments and the result of each call.
fn record_to_markdown(record: &Record, include_details: bool) -> String {
    match record {
        Record::Session { id, created, .. } => {
            format!("# Session {id}, {}\n\n", created.strftime("%F %R UTC"))
        }
        Record::Prompt { content, .. } => {
            format!("## You\n\n{}\n\n## Tenon\n\n", Content::join_text(content))
        }
        Record::Reply(reply) => {
            let calls = reply.calls().map(|call| match serde_json::from_str::<Value>(&call.arguments) {
                Ok(input) if !include_details => {
                    format!("- {} {}\n\n", call.name, summarize_call(&call.name, &input))
                }
                _ => format!("Call of `{}`:\n\n{}", call.name, format_code_block(&call.arguments)),
            });
            let text = Some(reply.text()).filter(|text| !text.trim().is_empty()).map(|text| text + "\n\n");
            text.into_iter().chain(calls).collect()
        }
        Record::Result { name, output, .. } if include_details => {
            format!("Result of `{name}`:\n\n{}", format_code_block(&Content::join_text(&output.content)))
        }
        Record::Compaction { .. } => "*The conversation was compacted here.*\n\n".into(),
        _ => String::new(),
    }
}

fn format_code_block(text: &str) -> String {
    let fence = make_backtick_fence(text, 3);
    format!("{fence}\n{}\n{fence}\n\n", text.trim_end())
}
