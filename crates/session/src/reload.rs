//! Keeps an interactive session consistent with the settings, extensions and API keys on disk.

use tenon_config::trust::TrustState;
use tenon_model::Model;
use tenon_platform::blocking::run_blocking;

use crate::state::SessionState;

/// Reloads the workspace, and reports the diagnostics that are new.
pub async fn reload_workspace(state: &SessionState) {
    let previous = state.workspace.config();
    state.workspace.reload().await;
    let (current, known_messages) = (state.workspace.config(), previous.diagnostic_messages());
    let new_messages =
        current.diagnostic_messages().into_iter().filter(|message| !known_messages.contains(message));
    new_messages.for_each(|message| state.publish_warning(message));
    state.frontend.set_notifications(current.settings.notifications);
    refresh_model(state, current.settings.providers != previous.settings.providers).await;
    state.workspace.catalog.pool.load_cached_state().await;
    state.publish_menu();
}

/// Applies changes on disk, and asks for trust again if they affect what the project runs. Does nothing
/// during a turn, so that a turn sees one configuration.
pub async fn reload_if_changed(state: &SessionState) {
    if !state.options.interactive {
        return;
    }
    let Ok(_agent) = state.agent.try_lock() else { return };
    // Another process may have stored an API key, or logged in to a server.
    state.workspace.catalog.pool.load_logins().await;
    refresh_model(state, false).await;
    let previous = state.workspace.config();
    if state.workspace.has_changed().await {
        reload_workspace(state).await;
        if state.workspace.config().trust_summary != previous.trust_summary {
            ask_for_trust(state).await;
        }
    }
}

/// Like [`reload_if_changed`], but defers a change that needs trust, whose question would interrupt typing.
pub async fn reload_without_asking(state: &SessionState) {
    if state.agent.try_lock().is_ok()
        && state.workspace.has_changed().await
        && state.workspace.read_config().await.trust_summary == state.workspace.config().trust_summary
        && let Ok(_agent) = state.agent.try_lock()
    {
        reload_workspace(state).await;
    }
}

/// Asks whether to trust the project, if it has anything that is not loaded for lack of trust.
pub async fn ask_for_trust(state: &SessionState) {
    let config = state.workspace.config();
    let Some(notice) = config.trust_notice() else { return };
    let title = match config.trust {
        TrustState::Untrusted => "Trust this project?",
        _ => "This project has changed. Trust it again?",
    };
    let reviewed = config.clone();
    let review =
        run_blocking(move || reviewed.trust_summary.render_review(&reviewed.trust, &reviewed.paths)).await;
    if state.frontend.ask_choice(title, &review, &["No, continue without these", "Yes, trust it"]).await
        != Some(1)
    {
        return state.publish_warning(notice);
    }
    // Records the summary that the user saw, even if the files have changed since.
    match run_blocking(move || config.trust_summary.grant_trust(&config.paths)).await {
        Ok(()) => reload_workspace(state).await,
        Err(diagnostic) => state.publish_warning(diagnostic),
    }
}

/// Creates the session's model again. Keeps the current one, with its open connection, unless
/// `providers_changed` is true or its credentials differ. A session that has no model tries the settings' again.
async fn refresh_model(state: &SessionState, providers_changed: bool) {
    let (config, current) = (state.workspace.config(), state.get_model().ok());
    let id = current.as_ref().map(|model| model.id().to_owned());
    let refreshed =
        run_blocking(move || tenon_model::resolve_model(id.as_deref(), &config.settings, &config.paths))
            .await;
    // Another request may have chosen a model in the meantime.
    let is_outdated = |refreshed: &Model| match &*state.model.borrow() {
        Ok(model) => {
            model.id() == refreshed.id() && (providers_changed || model.secrets() != refreshed.secrets())
        }
        Err(_) => true,
    };
    if let Some(model) = refreshed.ok().filter(is_outdated) {
        *state.model.borrow_mut() = Ok(model);
    }
}
