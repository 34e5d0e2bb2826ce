//! Requests that inspect or change the conversation: `/context`, `/compact`, `/undo`, `/diff`, `/resume`
//! and `/clear`.

use tenon_agent::{ContextUsage, SavedSession};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Event, OutputBlock, PanelRow, RequestResult, Response, Usage};
use tokio_util::sync::CancellationToken;

use super::panel::{convert_panel_to_block, create_action, create_picker};
use crate::{
    conversation::{lock_agent, open_conversation, publish_transcript},
    options::ConversationTarget,
    state::SessionState,
};

pub const MAX_LISTED_SESSIONS: usize = 200;
const MAX_BAR_WIDTH: u64 = 20;

pub fn show_context_usage(state: &SessionState) -> RequestResult {
    let (context, Usage { input_tokens, output_tokens, cache_read_tokens, .. }) = state.token_counts.get();
    let context_window = state.get_model()?.context_window();
    let ContextUsage { system, tools, prompts, replies, results, .. } = context;
    let parts = [
        ("Instructions", system),
        ("Tool definitions", tools),
        ("Your messages", prompts),
        ("Replies", replies),
        ("Tool results", results),
    ];
    let max_tokens = parts.iter().map(|(_, tokens)| *tokens).max().unwrap_or(0).max(1);
    let rows = parts.map(|(label, tokens)| {
        let bar = match (tokens * MAX_BAR_WIDTH).div_ceil(max_tokens) {
            0 => String::new(),
            width => format!("`{}`", "■".repeat(width as usize)),
        };
        format!("| {label} | {} | {bar} |\n", format_thousands(tokens))
    });
    let compute_percent = |part: u64, total: u64| part.saturating_mul(100) / total.max(1);
    let markdown = format!(
        "**{}** of {} tokens are in use ({}%).\n\n| Part | Tokens | Estimated share |\n|---|--:|---|\n{}\n\
         Sent so far: {} tokens, of which {}% were cache hits. Received: {}.",
        format_thousands(context.total()),
        format_thousands(context_window),
        compute_percent(context.total(), context_window),
        rows.concat(),
        format_thousands(input_tokens),
        compute_percent(cache_read_tokens, input_tokens),
        format_thousands(output_tokens),
    );
    Ok(OutputBlock::Markdown { markdown }.into())
}

/// Formats 131072 as `131,072`.
fn format_thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", format_thousands(number / 1000), number % 1000),
    }
}

pub async fn compact_conversation(
    state: &SessionState,
    focus: Option<&str>,
    cancel: &CancellationToken,
) -> RequestResult {
    lock_agent(state, cancel).await?.compact_manually(focus, cancel.clone()).await?;
    Ok(Response::Done)
}

pub async fn undo_last_turn(state: &SessionState, cancel: &CancellationToken) -> RequestResult {
    let mut agent = lock_agent(state, cancel).await?;
    let report =
        agent.undo_last_turn(|remaining_records| publish_transcript(state, remaining_records)).await?;
    Ok(Response::Undone { report: report.describe(), prompt: report.prompt })
}

pub async fn show_diff(state: &SessionState, cancel: &CancellationToken) -> RequestResult {
    let diffs = lock_agent(state, cancel).await?.compute_diffs().await?;
    if diffs.is_empty() {
        return Ok(OutputBlock::from_markdown("The agent has changed no file with `edit` or `write`.").into());
    }
    Ok(diffs.into_iter().map(|display| OutputBlock::Display { display }).collect())
}

pub async fn list_sessions(state: &SessionState) -> RequestResult {
    let (paths, open_id) = (state.workspace.paths.clone(), state.conversation_id.borrow().clone());
    let rows = run_blocking(move || {
        let sessions = tenon_agent::list_sessions(&paths, false).into_iter();
        let other_sessions = sessions.filter(|saved| Some(&saved.id) != open_id.as_ref());
        other_sessions.take(MAX_LISTED_SESSIONS).map(create_session_row).collect()
    });
    Ok(convert_panel_to_block(create_picker("Sessions", rows.await), "This project has no other session.")
        .into())
}

fn create_session_row(saved: SavedSession) -> PanelRow {
    PanelRow {
        label: saved.read_title_and_cwd().map_or_else(|| saved.id.clone(), |(title, _)| title),
        summary: saved.local_time(),
        actions: vec![create_action("Resume", format!("/resume {}", saved.id))],
        ..PanelRow::default()
    }
}

pub async fn resume_conversation(state: &SessionState, id_prefix: String) -> RequestResult {
    open_conversation(state, &mut *state.agent.lock().await, ConversationTarget::Saved(id_prefix)).await?;
    Ok(Response::Done)
}

pub async fn clear_conversation(state: &SessionState) -> RequestResult {
    let mut agent = state.agent.lock().await;
    if agent.is_some() {
        open_conversation(state, &mut agent, ConversationTarget::New).await?;
    } else {
        state.publish_event(Event::Cleared);
    }
    Ok(Response::Done)
}
