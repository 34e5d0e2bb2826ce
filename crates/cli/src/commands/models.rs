//! `tenon models`, `tenon login` and `tenon logout`: list models and manage providers' API keys.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use serde_json::json;
use tenon_config::{Paths, Provider, api_keys, did_you_mean};

use super::stdin;
use crate::{app::App, args::PermissionArgs, exit::ExitStatus, progress};

#[derive(clap::Args)]
pub struct ListArgs {
    /// List only this provider's models; by default, those of every provider with an API key or in your settings
    provider: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ApiKeyArgs {
    provider: String,
}

fn find_provider<'a>(app: &'a App, name: &str) -> Result<&'a Provider> {
    let providers = &app.config.settings.providers;
    providers.get(name).ok_or_else(|| {
        let names = || providers.keys().map(String::as_str);
        let hint = did_you_mean(name, names()).map_or_else(
            || format!("the providers are {}", Vec::from_iter(names()).join(", ")),
            |name| format!("did you mean `{name}`?"),
        );
        ExitStatus::UsageError.with_message(format!("unknown provider `{name}`; {hint}"))
    })
}

pub async fn list_models(args: ListArgs, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    let providers = match &args.provider {
        Some(name) => vec![find_provider(&app, name)?.clone()],
        None => tenon_model::list_providers_in_use(&app.config.settings, &app.config.paths),
    };
    if providers.is_empty() {
        bail!(
            "no provider is set up; try `tenon login anthropic`, or `tenon models ollama` for a local server"
        );
    }
    let (models, failures) =
        progress::show_progress(tenon_model::list_model_ids(&providers, &app.config.paths), || {
            "Fetching models".into()
        })
        .await;
    failures.iter().for_each(|failure| tenon_console::print_warning(failure));
    if args.json {
        tenon_console::print_json(&json!({ "models": models }))
    } else {
        tenon_console::print_escaped(&models.join("\n"))
    }?;
    Ok(if failures.len() == providers.len() { ExitStatus::Failure } else { ExitStatus::Success })
}

pub fn store_api_key(args: &ApiKeyArgs, permission_args: &PermissionArgs) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    let name = &find_provider(&app, &args.provider)?.name;
    let api_key = match io::stdin().is_terminal() {
        true => rpassword::prompt_password(format!("Paste your {name} API key (it is not shown): "))?,
        false => stdin::read_text()?,
    };
    if api_key.split_whitespace().count() != 1 {
        return Err(ExitStatus::UsageError
            .with_message("an API key must not be empty or contain whitespace; nothing was stored"));
    }
    api_keys::store_api_key(&app.config.paths, name, api_key.trim())?;
    tenon_console::print_note(&format!("Stored. `tenon models {name}` lists its models."));
    Ok(ExitStatus::Success)
}

pub fn delete_api_key(args: &ApiKeyArgs) -> Result<ExitStatus> {
    let was_stored = api_keys::delete_api_key(&Paths::from_current_dir()?, &args.provider)?;
    tenon_console::print_note(if was_stored {
        "Deleted the API key."
    } else {
        "No API key was stored for that provider."
    });
    Ok(ExitStatus::Success)
}
