//! The dialog that chooses a provider, its API key and a model.

use serde_json::{Value, json};
use tenon_config::{Provider, api_keys, edit};
use tenon_model::Model;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Diagnostic, ErrorCode, Event, RequestError};

use crate::{reload::reload_workspace, state::SessionState};

const TITLE: &str = "Which model should Tenon use?";
const CUSTOM_SERVER_OPTION: &str = "another server (any that is OpenAI-compatible)";

/// Repeats the dialog until the session has a model, or until the user dismisses the provider list.
pub async fn ask_for_model(state: &SessionState) {
    loop {
        let providers = list_providers(state).await;
        let mut options: Vec<_> =
            providers.iter().map(|(provider, has_key)| describe_provider(provider, *has_key)).collect();
        options.push(CUSTOM_SERVER_OPTION.into());
        let body = "Choose where it runs. You can change this later with /model.";
        let Some(index) = state.frontend.ask_choice(TITLE, body, &options).await else { return };
        match set_up_provider(state, providers.into_iter().nth(index)).await {
            Ok(Some(markdown)) => return state.publish_event(Event::Info { markdown }),
            Ok(None) => {}
            Err(error) => state.publish_warning(error),
        }
    }
}

/// Uses the model `id` from the next turn on, and saves it as the default. Returns a confirmation in Markdown.
pub async fn switch_model(state: &SessionState, id: String) -> Result<String, RequestError> {
    let (config, model_id) = (state.workspace.config(), id.clone());
    let model = run_blocking(move || Model::new(&model_id, &config.settings, &config.paths)).await?;
    *state.model.borrow_mut() = Ok(model);
    state.publish_status();
    Ok(match save_user_setting(state, &["model"], json!(id)).await {
        Ok(()) => format!("The model is `{id}`, now and in later sessions."),
        Err(diagnostic) => {
            state.publish_warning(format!("the model was not saved as the default: {diagnostic}"));
            format!("The model is `{id}`, for this session only.")
        }
    })
}

/// Sets the value at `key_path` in the user's `settings.json`.
pub async fn save_user_setting(
    state: &SessionState,
    key_path: &[&str],
    value: Value,
) -> Result<(), Diagnostic> {
    let paths = state.workspace.paths.clone();
    let keys: Vec<_> = key_path.iter().map(ToString::to_string).collect();
    run_blocking(move || {
        let key_path: Vec<_> = keys.iter().map(String::as_str).collect();
        edit::set_value(&paths, &paths.user_settings(), &key_path, &value)
    })
    .await
}

/// Each provider with whether its API key is available: first those that have one, last those that need none.
async fn list_providers(state: &SessionState) -> Vec<(Provider, bool)> {
    let config = state.workspace.config();
    run_blocking(move || {
        let has_key = |provider| tenon_model::has_api_key(provider, &config.settings, &config.paths);
        let mut providers: Vec<_> = config
            .settings
            .providers
            .values()
            .map(|provider| (provider.clone(), has_key(provider)))
            .collect();
        providers.sort_by_key(|(provider, has_key)| (!has_key, provider.api_key.is_none()));
        providers
    })
    .await
}

fn describe_provider(provider: &Provider, has_key: bool) -> String {
    let detail = match &provider.api_key {
        _ if provider.runs_llama_server => "a GGUF model, run by llama-server",
        Some(_) if has_key => "API key found",
        Some(_) => "needs an API key",
        None => provider.base_url.as_str(),
    };
    format!("{} ({detail})", provider.name)
}

/// Asks for the API key and the model of `choice`, or first for a server's URL if `choice` is `None`.
/// Returns the confirmation of [`switch_model`], or `None` if the user went back.
async fn set_up_provider(
    state: &SessionState,
    choice: Option<(Provider, bool)>,
) -> Result<Option<String>, RequestError> {
    let (provider, needs_key) = match choice {
        Some((provider, has_key)) => {
            let needs_key = provider.api_key.is_some() && !has_key;
            (provider, needs_key)
        }
        None => match add_custom_server(state).await? {
            Some(provider) => (provider, false),
            None => return Ok(None),
        },
    };
    if needs_key
        && !ask_for_api_key(state, &provider.name, "It is stored in a file that only you can read.").await?
    {
        return Ok(None);
    }
    match ask_for_model_name(state, &provider, needs_key).await? {
        Some(model_name) => switch_model(state, format!("{}/{model_name}", provider.name)).await.map(Some),
        None => Ok(None),
    }
}

/// If `has_new_key` is true, a failure to list the models deletes the API key that was just stored.
async fn ask_for_model_name(
    state: &SessionState,
    provider: &Provider,
    has_new_key: bool,
) -> Result<Option<String>, RequestError> {
    let (frontend, paths, name) = (&state.frontend, state.workspace.paths.clone(), provider.name.clone());
    if provider.runs_llama_server {
        return Ok(frontend
            .ask_text(TITLE, "The path of a GGUF file, or a Hugging Face repository.", false)
            .await);
    }
    let mut models = match tenon_model::list_models(provider, &paths).await {
        Ok(models) => models,
        Err(error) if has_new_key => {
            // Otherwise the provider list would show the rejected key as found.
            let _ = run_blocking(move || api_keys::delete_api_key(&paths, &name)).await;
            return Err(error.into());
        }
        // Some servers have no model list, and a scale-to-zero endpoint returns none while it is down.
        Err(error) => {
            state.publish_warning(error);
            Vec::new()
        }
    };
    if models.is_empty() {
        return Ok(frontend
            .ask_text(TITLE, &format!("{name} lists no models. Type the name of one."), false)
            .await);
    }
    let index = frontend.ask_choice(TITLE, &format!("These are the models of {name}."), &models).await;
    Ok(index.map(|index| models.swap_remove(index)))
}

/// Returns `true` if the user entered a key, which is then stored.
async fn ask_for_api_key(
    state: &SessionState,
    provider_name: &str,
    body: &str,
) -> Result<bool, RequestError> {
    let title = format!("Paste your {provider_name} API key");
    let Some(key) = state.frontend.ask_text(&title, body, true).await else { return Ok(false) };
    state.runtime.add_secrets(vec![key.clone()]);
    let (paths, provider_name) = (state.workspace.paths.clone(), provider_name.to_owned());
    run_blocking(move || api_keys::store_api_key(&paths, &provider_name, &key)).await?;
    Ok(true)
}

/// Asks for a server's URL and API key, and saves it as the provider `server`, `server2` and so on.
async fn add_custom_server(state: &SessionState) -> Result<Option<Provider>, RequestError> {
    let example = "Such as http://127.0.0.1:8080/v1";
    let Some(url) = state.frontend.ask_text("What is the server's URL?", example, false).await else {
        return Ok(None);
    };
    if !["http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(RequestError::new(
            ErrorCode::InvalidRequest,
            "the URL must start with http:// or https://",
        ));
    }
    let config = state.workspace.config();
    let is_available = |name: &String| {
        config.settings.providers.get(name).is_none_or(|provider| provider.base_url.as_str() == url)
    };
    let mut names = (1..).map(|number| if number == 1 { "server".into() } else { format!("server{number}") });
    let name = names.find(is_available).unwrap_or_default();
    ask_for_api_key(state, &name, "Leave this empty if the server needs none.").await?;
    save_user_setting(state, &["providers", &name, "baseUrl"], json!(url)).await?;
    reload_workspace(state).await;
    Ok(state.workspace.config().settings.providers.get(&name).cloned())
}
