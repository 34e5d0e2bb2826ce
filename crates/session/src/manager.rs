//! Creates sessions and lists the saved ones.

use std::{io, path::Path};

use futures::future::LocalBoxFuture;
use jiff::Timestamp;
use tenon_agent::generate_session_id;
use tenon_client::{
    OpenedSession, Retention, SavedSession, SessionClient, SessionService, SessionTarget, create_connection,
};
use tenon_config::Paths;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{ErrorCode, RequestError};
use tenon_runtime::Runtime;
use tenon_script::Engine;
use tenon_workspace::{Overrides, Workspace};

use crate::{
    actor::run_session,
    handlers::conversation::MAX_LISTED_SESSIONS,
    options::{ConversationTarget, SessionOptions, SessionResources},
    state::SessionState,
};

/// Holds the command-line options that apply to every session of this process.
#[derive(Clone)]
pub struct SessionManager {
    pub overrides: Overrides,
    /// `PROVIDER/MODEL` from `--model`.
    pub model_flag: Option<String>,
    pub create_script_engine: fn() -> Engine,
}

impl SessionManager {
    /// Reads the settings, extensions and API keys of the project at `paths`. Blocks, and starts no process.
    pub fn load_resources(&self, paths: Paths) -> SessionResources {
        let workspace = Workspace::load(paths, self.overrides.clone());
        let (config, model_flag) = (workspace.config(), self.model_flag.as_deref());
        let runtime = Runtime::new(workspace, (self.create_script_engine)());
        let model = tenon_model::resolve_model(model_flag, &config.settings, &config.paths);
        SessionResources { runtime, model: model.map_err(Into::into), has_model_flag: model_flag.is_some() }
    }

    /// Returns the session's first client, and the future that runs the session. The future ends after a
    /// `Close` request or when that client is dropped. It fails only if the session cannot open.
    pub fn start_session(
        resources: SessionResources,
        options: SessionOptions,
    ) -> (SessionClient, LocalBoxFuture<'static, Result<(), RequestError>>) {
        let retention = if options.interactive { Retention::UntilSuperseded } else { Retention::UntilRead };
        let (client, publisher, requests) = create_connection(retention);
        let state = SessionState::new(resources, options, publisher);
        (client, Box::pin(async move { run_session(&state, requests).await }))
    }
}

impl SessionService for SessionManager {
    async fn open_session(&self, target: SessionTarget) -> Result<OpenedSession, RequestError> {
        let SessionTarget { cwd, resume_id, servers } = target;
        let manager = Self { overrides: Overrides { servers, ..self.overrides.clone() }, ..self.clone() };
        let resources =
            run_blocking(move || resolve_paths(&cwd).map(|paths| manager.load_resources(paths))).await?;
        let (id, conversation) = match (resume_id, &resources.model) {
            // A saved conversation is replayed only once it has a model, and the caller waits for the replay.
            (Some(_), Err(error)) => return Err(error.clone()),
            (Some(id), Ok(_)) => (id.clone(), ConversationTarget::Saved(id)),
            (None, _) => {
                let id = generate_session_id();
                (id.clone(), ConversationTarget::NewWithId(id))
            }
        };
        let options = SessionOptions { conversation, interactive: true, ..SessionOptions::default() };
        let (client, actor) = Self::start_session(resources, options);
        Ok(OpenedSession { id, client, actor })
    }

    async fn list_sessions(&self, cwd: Option<&Path>) -> Result<Vec<SavedSession>, RequestError> {
        let cwd = cwd.map(Path::to_path_buf);
        run_blocking(move || read_saved_sessions(cwd.as_deref())).await
    }
}

fn resolve_paths(cwd: &Path) -> Result<Paths, RequestError> {
    let directory = cwd.canonicalize().ok().filter(|directory| cwd.is_absolute() && directory.is_dir());
    let directory = directory.ok_or_else(|| {
        let message = format!("{} is not the absolute path of a directory", cwd.display());
        RequestError::new(ErrorCode::InvalidRequest, message)
    })?;
    Paths::from_cwd(&directory).map_err(convert_io_error)
}

fn convert_io_error(error: io::Error) -> RequestError {
    RequestError::new(ErrorCode::FileError, error)
}

fn read_saved_sessions(cwd: Option<&Path>) -> Result<Vec<SavedSession>, RequestError> {
    let paths = match cwd {
        Some(cwd) => resolve_paths(cwd)?,
        None => Paths::from_current_dir().map_err(convert_io_error)?,
    };
    let sessions = tenon_agent::list_sessions(&paths, cwd.is_none()).into_iter().filter_map(|saved| {
        let (title, saved_cwd) = saved.read_title_and_cwd()?;
        let updated = Timestamp::try_from(saved.updated).ok()?.to_string();
        let cwd = match cwd {
            // Keeps the caller's form of the path, which may contain a symlink.
            Some(cwd) => (saved_cwd == paths.cwd).then(|| cwd.into())?,
            None => saved_cwd,
        };
        Some(SavedSession { id: saved.id, cwd, title, updated })
    });
    Ok(sessions.take(MAX_LISTED_SESSIONS).collect())
}
