//! Maps each request to its handler.

use tenon_protocol::{ErrorCode, Event, Request, RequestError, RequestResult, Response};
use tokio_util::sync::CancellationToken;

use crate::{
    handlers::{conversation, listings, models, plugins, prompt, servers, shell},
    reload,
    state::SessionState,
};

/// A background request does not make the session busy, and `Interrupt` does not stop it.
pub fn is_background_request(request: &Request) -> bool {
    matches!(
        request,
        Request::PrepareForPrompt
            | Request::RefreshMenu
            | Request::GetServerStatuses
            | Request::AskLocalUser { .. }
            | Request::Announce { .. }
    )
}

pub async fn handle_request(
    state: &SessionState,
    request: Request,
    cancel: &CancellationToken,
) -> RequestResult {
    if !is_background_request(&request) {
        cancel.run_until_cancelled(reload::reload_if_changed(state)).await;
    }
    // These handlers watch `cancel` themselves, because they must record what happened before they return.
    match request {
        Request::Prompt { text, attachments, piped_text } => {
            prompt::run_prompt(state, prompt::PromptInput { text, attachments, piped_text }, cancel).await
        }
        Request::RunShell { command } => shell::run_user_command(state, &command, cancel).await,
        Request::Compact { focus } => {
            conversation::compact_conversation(state, focus.as_deref(), cancel).await
        }
        Request::Undo => conversation::undo_last_turn(state, cancel).await,
        Request::Resume { id_prefix } => conversation::resume_conversation(state, id_prefix).await,
        Request::Clear => conversation::clear_conversation(state).await,
        request => {
            let result = cancel.run_until_cancelled(handle_abortable_request(state, request, cancel)).await;
            result.unwrap_or_else(|| Err(RequestError::from_interrupt()))
        }
    }
}

/// Handles a request whose handler can be dropped at any `await`.
async fn handle_abortable_request(
    state: &SessionState,
    request: Request,
    cancel: &CancellationToken,
) -> RequestResult {
    match request {
        Request::ShowContext => conversation::show_context_usage(state),
        Request::ShowDiff => conversation::show_diff(state, cancel).await,
        Request::ListSessions => conversation::list_sessions(state).await,

        Request::PrepareForPrompt => models::prepare_for_prompt(state).await,
        Request::ListModels => models::list_models(state).await,
        Request::SetModel { model } => models::set_model(state, model).await,
        Request::SetUpModel => models::set_up_model(state).await,

        Request::ShowHelp => Ok(listings::show_help()),
        Request::ListCommands => Ok(listings::list_commands(state)),
        Request::ListSkills => Ok(listings::list_skills(state)),
        Request::ListHooks => Ok(listings::list_hooks(state)),
        Request::ListRules => Ok(listings::list_rules(state).await),
        Request::ForgetRule { rule } => listings::forget_rule(state, rule).await,

        Request::GetServerStatuses => {
            Ok(Response::ServerStatuses { servers: state.workspace.server_statuses().await })
        }
        Request::ListServers => Ok(servers::list_servers(state).await),
        Request::ListLogins => Ok(servers::list_logins(state).await),
        Request::ManageServer { name, action } => servers::manage_server(state, &name, action).await,

        Request::ListPlugins => Ok(plugins::list_plugins(state)),
        Request::ManagePlugin { target, action } => plugins::manage_plugin(state, target, action).await,
        Request::ReviewTrust => {
            reload::ask_for_trust(state).await;
            Ok(plugins::list_plugins(state))
        }

        Request::RefreshMenu => {
            reload::reload_without_asking(state).await;
            Ok(Response::Done)
        }
        Request::AskLocalUser { question } => {
            Ok(Response::Answer { answer: state.frontend.ask_question(question, true).await })
        }
        Request::Announce { markdown } => {
            state.publish_event(Event::Info { markdown });
            Ok(Response::Done)
        }
        Request::RemoteControl { .. } => {
            Err(RequestError::new(ErrorCode::InvalidRequest, "/remote works only in the terminal"))
        }

        Request::Prompt { .. }
        | Request::RunShell { .. }
        | Request::Compact { .. }
        | Request::Undo
        | Request::Resume { .. }
        | Request::Clear => unreachable!("`handle_request` handles it"),
        Request::Submit { .. }
        | Request::Interrupt { .. }
        | Request::Cancel { .. }
        | Request::Approve { .. }
        | Request::Answer { .. }
        | Request::SetMode { .. }
        | Request::Close => unreachable!("the actor answers control requests itself"),
    }
}
