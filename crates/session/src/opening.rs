//! What a session does before it handles its first request.

use futures::future::join_all;
use tenon_protocol::{ErrorCode, RequestError};
use tenon_workspace::UnavailableServer;

use crate::{conversation::open_conversation, onboarding, reload::ask_for_trust, state::SessionState};

/// Reports the settings' diagnostics. An interactive session then asks for trust and for a model if
/// necessary, starts the required servers, and opens its conversation. A non-interactive session defers
/// those steps to its prompt, whose response reports any failure.
pub async fn initialize_session(state: &SessionState) -> Result<(), RequestError> {
    let config = state.workspace.config();
    if !state.options.interactive {
        config.warnings().into_iter().for_each(|warning| state.publish_warning(warning));
        return Ok(());
    }
    match state.get_model() {
        Err(error) if state.has_model_flag => return Err(error),
        Err(error) if config.settings.model.is_some() => state.publish_warning(error),
        _ => {}
    }
    state.publish_status();
    state.publish_menu();
    config.diagnostic_messages().into_iter().for_each(|message| state.publish_warning(message));

    let mut agent = state.agent.lock().await;
    let is_resuming = state.options.conversation.is_saved();
    // If possible, a saved conversation is replayed before any question, because an editor waits for it.
    if is_resuming && state.get_model().is_ok() {
        open_conversation(state, &mut agent, state.next_conversation.take()).await?;
    }
    ask_for_trust(state).await;
    start_required_servers(state).await?;
    if state.get_model().is_err() {
        onboarding::ask_for_model(state).await;
    }
    if agent.is_none() && (is_resuming || state.get_model().is_ok()) {
        open_conversation(state, &mut agent, state.next_conversation.take()).await?;
    }
    drop(agent);
    state.publish_status();
    Ok(())
}

pub async fn start_required_servers(state: &SessionState) -> Result<(), RequestError> {
    match state.workspace.catalog.start_required().await.first() {
        Some(UnavailableServer { server, reason }) => Err(RequestError::new(
            ErrorCode::ServerUnavailable,
            format!("the required server {server} is unavailable: {reason}"),
        )),
        None => Ok(()),
    }
}

/// Starts the servers whose tool lists are not cached, so that the first search does not wait for them.
pub async fn prefetch_tool_lists(state: &SessionState) {
    // Lets the terminal draw its first frame.
    tokio::task::yield_now().await;
    state.workspace.catalog.pool.load_cached_state().await;
    let servers = state.workspace.catalog.enabled_servers();
    let uncached_servers = servers.iter().filter(|server| server.cached_listing().is_none());
    join_all(uncached_servers.map(|server| server.get_listing())).await;
    state.publish_menu();
    state.publish_status();
}
