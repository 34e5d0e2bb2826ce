//! Connects a session to the terminal or to `-p`.

use std::{
    env,
    io::{self, IsTerminal},
};

use anyhow::Result;
use tenon_client::ClientKind;
use tenon_config::Paths;
use tenon_headless::{HeadlessError, HeadlessOptions, OutputFormat};
use tenon_platform::blocking::forbid_blocking;
use tenon_protocol::{ErrorCode, RequestError};
use tenon_session::{ConversationTarget, SessionManager, SessionOptions};
use tenon_tui::{ExitReason, UiOptions};
use tokio::sync::mpsc;

use crate::{
    args::{OutputFormat as FormatArg, PermissionArgs, RunArgs},
    exit::ExitStatus,
    helpers::create_script_engine,
    signals::cancel_on_signal,
};

pub fn create_session_manager(model_flag: Option<String>, permissions: &PermissionArgs) -> SessionManager {
    SessionManager { overrides: permissions.overrides(), model_flag, create_script_engine }
}

pub async fn run_terminal(args: RunArgs, permissions: &PermissionArgs) -> Result<ExitStatus> {
    require_terminal("pass a prompt with -p, as in: tenon -p \"explain this project\"")?;
    let paths = Paths::from_current_dir()?;
    let resources = create_session_manager(args.model.clone(), permissions).load_resources(paths.clone());
    let full_screen = resources.runtime.workspace.config().settings.full_screen;
    let (remote_control, remote_requests) = mpsc::unbounded_channel();
    let options = SessionOptions {
        interactive: true,
        remote_control: Some(remote_control),
        ..build_session_options(&args)
    };
    let ui_options = UiOptions::load(paths.clone(), full_screen, args.prompt);

    let _guard = forbid_blocking();
    let (client, session) = SessionManager::start_session(resources, options);
    let remote = tenon_remote::run_remote_control(client.connect(ClientKind::Local), paths, remote_requests);
    // The session is polled first, so that the first frame already shows the model name.
    let (session_result, exit_reason, ()) =
        tokio::join!(biased; session, tenon_tui::run_tui(client, ui_options), remote);
    let exit_reason = exit_reason?;
    session_result?;
    Ok(if exit_reason == ExitReason::Terminated { ExitStatus::Interrupted } else { ExitStatus::Success })
}

pub async fn run_headless(args: RunArgs, permissions: &PermissionArgs) -> Result<ExitStatus> {
    let format = match args.output_format {
        FormatArg::Text => OutputFormat::Text,
        FormatArg::Json => OutputFormat::Json,
        FormatArg::StreamJson => OutputFormat::StreamJson,
    };
    let paths = Paths::from_current_dir().inspect_err(|error| {
        if format != OutputFormat::Text {
            tenon_headless::print_error_summary(error.to_string());
        }
    })?;
    let resources = create_session_manager(args.model.clone(), permissions).load_resources(paths);

    let _guard = forbid_blocking();
    let (client, session) = SessionManager::start_session(resources, build_session_options(&args));
    let prompt_arguments = args.print.flatten().into_iter().chain(args.prompt).collect();
    let options = HeadlessOptions { prompt_arguments, format, cancel: cancel_on_signal()? };
    let (session_result, result) =
        tokio::join!(biased; session, tenon_headless::run_headless(client, options));
    session_result?;
    result.map_err(|error| get_exit_status(&error).with_message(error.to_string()))?;
    Ok(ExitStatus::Success)
}

fn build_session_options(args: &RunArgs) -> SessionOptions {
    let conversation = match &args.resume {
        Some(id_prefix) => ConversationTarget::Saved(id_prefix.clone()),
        None if args.continue_latest => ConversationTarget::Latest,
        None => ConversationTarget::New,
    };
    SessionOptions { conversation, max_steps: args.max_turns, ..SessionOptions::default() }
}

fn get_exit_status(error: &HeadlessError) -> ExitStatus {
    match error {
        HeadlessError::SeveralPrompts | HeadlessError::MissingPrompt => ExitStatus::UsageError,
        HeadlessError::Request(RequestError { code, .. }) => match code {
            ErrorCode::Interrupted => ExitStatus::Interrupted,
            ErrorCode::PermissionDenied | ErrorCode::TrustRequired => ExitStatus::Denied,
            _ => ExitStatus::Failure,
        },
        _ => ExitStatus::Failure,
    }
}

pub async fn run_keytest() -> Result<ExitStatus> {
    require_terminal("run `tenon keytest` in the terminal that you want to test")?;
    tenon_tui::run_keytest(&Paths::from_current_dir()?).await?;
    Ok(ExitStatus::Success)
}

/// Fails with a usage error that ends in `hint`, unless stdin and stdout are a terminal that can be drawn on.
fn require_terminal(hint: &str) -> Result<()> {
    let reason = if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        "there is no terminal"
    } else if env::var_os("TERM").is_some_and(|name| name == "dumb") {
        "this terminal cannot move its cursor (TERM is `dumb`)"
    } else {
        return Ok(());
    };
    Err(ExitStatus::UsageError.with_message(format!("{reason}; {hint}")))
}
