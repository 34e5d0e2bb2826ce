//! Requests about the model: `/model`, and the cold start that typing triggers.

use tenon_platform::blocking::run_blocking;
use tenon_protocol::{OutputBlock, PanelRow, RequestResult, Response, RowStyle};
use tenon_runtime::Frontend;

use super::panel::{create_action, create_picker};
use crate::{onboarding, reload::reload_without_asking, state::SessionState};

/// Starts a scale-to-zero endpoint while the user types.
pub async fn prepare_for_prompt(state: &SessionState) -> RequestResult {
    reload_without_asking(state).await;
    let frontend = &*state.frontend;
    if let Ok(model) = state.get_model()
        && let Err(error) = model.wait_until_ready(&mut |event| frontend.emit_event(event)).await
    {
        // Every client has seen the cold start begin, so every client must see it fail.
        state.publish_warning(error);
    }
    Ok(Response::Done)
}

/// Responds with a picker of the models of the providers in use. If there are none, starts the setup dialog.
pub async fn list_models(state: &SessionState) -> RequestResult {
    let config = state.workspace.config();
    let providers =
        run_blocking(move || tenon_model::list_providers_in_use(&config.settings, &config.paths)).await;
    if providers.is_empty() {
        return set_up_model(state).await;
    }
    let (mut ids, failures) = tenon_model::list_model_ids(&providers, &state.workspace.paths).await;
    let current_model = state.get_model().ok();
    let is_current = |id: &str| current_model.as_ref().is_some_and(|model| model.id() == id);
    // The current model comes first, so that an accidental Enter changes nothing.
    ids.sort_by_key(|id| !is_current(id));
    let model_rows = ids.into_iter().map(|id| {
        let (summary, style) =
            if is_current(&id) { ("in use", RowStyle::Success) } else { ("", RowStyle::Plain) };
        let actions = vec![create_action("Use", format!("/model {id}"))];
        PanelRow { label: id, summary: summary.into(), style, actions, ..PanelRow::default() }
    });
    let setup_row = PanelRow {
        label: "Another provider…".into(),
        style: RowStyle::Muted,
        actions: vec![create_action("Set up", "/model setup".into())],
        ..PanelRow::default()
    };
    let panel = create_picker("Models", model_rows.chain([setup_row]).collect());
    let warnings =
        failures.into_iter().map(|text| OutputBlock::Warning { text: state.runtime.redact_secrets(text) });
    Ok(warnings.chain([OutputBlock::Panel { panel }]).collect())
}

pub async fn set_model(state: &SessionState, id: String) -> RequestResult {
    Ok(OutputBlock::Markdown { markdown: onboarding::switch_model(state, id).await? }.into())
}

pub async fn set_up_model(state: &SessionState) -> RequestResult {
    onboarding::ask_for_model(state).await;
    Ok(Response::Done)
}
