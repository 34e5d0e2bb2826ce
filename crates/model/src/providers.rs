//! Selects models and providers according to the settings.

use std::time::Duration;

use futures::future::join_all;
use tenon_config::{Paths, Provider, Settings};
use tokio::time::timeout;

use crate::{Error, Model, list_models};

const LISTING_TIMEOUT: Duration = Duration::from_secs(20);

/// Returns the model named by `id`, or else the one in `settings`. Blocks to read the stored API keys.
pub fn resolve_model(id: Option<&str>, settings: &Settings, paths: &Paths) -> Result<Model, Error> {
    let id = id.or(settings.model.as_deref());
    Model::new(id.ok_or_else(|| Error::NoModel { settings_path: paths.user_settings() })?, settings, paths)
}

/// Returns `true` if `provider` takes an API key and one is available. Blocks to read the stored API keys.
pub fn has_api_key(provider: &Provider, settings: &Settings, paths: &Paths) -> bool {
    provider.api_key.is_some() && Model::new(&format!("{}/any", provider.name), settings, paths).is_ok()
}

/// Returns the providers that are selected, configured or have an API key. Only these may be contacted.
/// Blocks to read the stored API keys.
pub fn list_providers_in_use(settings: &Settings, paths: &Paths) -> Vec<Provider> {
    let selected_provider = settings.model.as_ref().and_then(|id| id.split('/').next());
    let is_in_use = |provider: &&Provider| {
        selected_provider == Some(&provider.name)
            || Provider::built_in().all(|built_in| built_in != **provider)
            || has_api_key(provider, settings, paths)
    };
    settings.providers.values().filter(is_in_use).cloned().collect()
}

/// Queries `providers` concurrently. Returns their models as `PROVIDER/MODEL`, and an error message for each
/// provider that failed.
pub async fn list_model_ids(providers: &[Provider], paths: &Paths) -> (Vec<String>, Vec<String>) {
    let requests = providers.iter().map(|provider| timeout(LISTING_TIMEOUT, list_models(provider, paths)));
    let (mut ids, mut failures) = (Vec::new(), Vec::new());
    for (Provider { name, .. }, response) in providers.iter().zip(join_all(requests).await) {
        match response {
            Ok(Ok(models)) => ids.extend(models.iter().map(|model| format!("{name}/{model}"))),
            Ok(Err(error)) => failures.push(format!("{name}: {error}")),
            Err(_) => failures.push(format!("{name}: timed out after {} s", LISTING_TIMEOUT.as_secs())),
        }
    }
    (ids, failures)
}
