//! Opening and listing sessions, for a front end that has more than one.

use std::path::{Path, PathBuf};

use futures::future::LocalBoxFuture;
use tenon_config::Server;
use tenon_protocol::RequestError;

use crate::SessionClient;

/// Implemented by `tenon_session::SessionManager`.
pub trait SessionService {
    /// Loads the settings for `target`, and returns a session that has not started to run yet.
    fn open_session(
        &self,
        target: SessionTarget,
    ) -> impl Future<Output = Result<OpenedSession, RequestError>>;

    /// The saved sessions that started in `cwd`, or in any directory if it is `None`, newest first.
    fn list_sessions(
        &self,
        cwd: Option<&Path>,
    ) -> impl Future<Output = Result<Vec<SavedSession>, RequestError>>;
}

/// Which session to open.
pub struct SessionTarget {
    /// The absolute path of the working directory.
    pub cwd: PathBuf,
    /// The id of the saved session to resume, or `None` for a new session.
    pub resume_id: Option<String>,
    /// The front end's own MCP servers, used in addition to those in the settings.
    pub servers: Vec<Server>,
}

pub struct OpenedSession {
    /// The id that resumes this session later.
    pub id: String,
    pub client: SessionClient,
    /// Runs the session until it is closed, and fails if the session cannot open. The caller must poll it.
    pub actor: LocalBoxFuture<'static, Result<(), RequestError>>,
}

pub struct SavedSession {
    pub id: String,
    pub cwd: PathBuf,
    pub title: String,
    /// The time of the last change, in RFC 3339 format.
    pub updated: String,
}
