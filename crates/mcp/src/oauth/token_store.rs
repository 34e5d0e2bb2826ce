//! Stores one server's OAuth tokens in a file that all Tenon processes share.
//!
//! A refresh token may be single-use. A refresh therefore takes a file lock, reads the file again, and
//! runs to completion even if its caller is cancelled.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tenon_config::files;
use tenon_platform::{
    FileFingerprint,
    blocking::{assert_blocking_allowed, run_blocking},
};
use tokio::sync::OwnedMutexGuard;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::http_client::{AuthHttpClient, AuthRequestError};
use crate::{error::Failure, lock_mutex, secrets::Secrets};

/// Longer than a token refresh with all its retries, during which another process holds the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(90);

/// Delays between retries after a transient error from the token endpoint.
const RETRY_DELAYS_MS: [u64; 3] = [250, 1000, 2000];
/// A token is refreshed this long before it expires, so that it does not expire in transit.
const EXPIRY_MARGIN_SECS: i64 = 30;

pub struct TokenStore {
    server_id: String,
    path: PathBuf,
    pub(super) http_client: AuthHttpClient,
    secrets: Arc<Secrets>,
    /// The file as this process last read it.
    snapshot: Mutex<(FileFingerprint, StoredLogin)>,
    /// Serializes reads, so that an older snapshot cannot overwrite a newer one.
    read_lock: Mutex<()>,
    process_lock: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredLogin {
    version: u32,
    /// Scopes that the server has required since the last login.
    #[serde(rename = "wanted_scopes")]
    pub requested_scopes: Vec<String>,
    pub grant: Option<Grant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// Identifies the login. It changes at each login, but not when the tokens are refreshed.
    pub id: String,
    pub issuer: Option<String>,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub resource: String,
    pub scopes: Vec<String>,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub secret_in_body: bool,
    pub tokens: Tokens,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    access: String,
    refresh: Option<String>,
    /// When to refresh the access token, in seconds since the Unix epoch.
    renew_at: Option<i64>,
}

/// Exclusive access to the file, among processes and within this one.
type UpdateLock = (fs::File, OwnedMutexGuard<()>);

impl Default for StoredLogin {
    fn default() -> Self {
        Self { version: 1, requested_scopes: Vec::new(), grant: None }
    }
}

impl Tokens {
    /// Parses a token endpoint's response. Returns `None` if it has no access token.
    pub fn parse(response: &Value) -> Option<Self> {
        let get_string = |key| response[key].as_str().filter(|text| !text.is_empty()).map(String::from);
        let lifetime = response["expires_in"].as_i64().or_else(|| get_string("expires_in")?.parse().ok());
        let renew_at = |lifetime_secs: i64| {
            Timestamp::now()
                .as_second()
                .saturating_add(lifetime_secs - EXPIRY_MARGIN_SECS.min(lifetime_secs / 2))
        };
        let renew_at = lifetime.filter(|lifetime_secs| *lifetime_secs > 0).map(renew_at);
        Some(Self { access: get_string("access_token")?, refresh: get_string("refresh_token"), renew_at })
    }
}

impl Grant {
    /// Builds a form POST to `endpoint` with `fields` and this client's credentials.
    fn build_form_request(
        &self,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<http::Request<Vec<u8>>, http::Error> {
        let mut form = Serializer::new(String::new());
        let mut request = http::Request::post(endpoint)
            .header("content-type", "application/x-www-form-urlencoded")
            .header("accept", "application/json");
        match &self.client_secret {
            Some(secret) if !self.secret_in_body => {
                let [id, secret] =
                    [&self.client_id, secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
                let credentials = BASE64_STANDARD.encode(format!("{id}:{secret}"));
                request = request.header("authorization", format!("Basic {credentials}"));
            }
            secret => {
                form.append_pair("client_id", &self.client_id);
                form.extend_pairs(secret.iter().map(|secret| ("client_secret", secret)));
            }
        }
        request.body(form.extend_pairs(fields).finish().into())
    }
}

impl TokenStore {
    /// Performs no I/O. The store reports that the user is logged out until it has read the file.
    pub fn new(server_id: String, path: PathBuf, server_url: url::Url, secrets: Arc<Secrets>) -> Self {
        Self {
            server_id,
            path,
            http_client: AuthHttpClient { server_url },
            secrets,
            snapshot: Mutex::new((FileFingerprint::from_metadata(None), StoredLogin::default())),
            read_lock: Mutex::default(),
            process_lock: Arc::default(),
        }
    }

    /// Returns `true` if any process may have changed the file since [`Self::read`]. Costs one `stat`.
    pub fn is_stale(&self) -> bool {
        let current = FileFingerprint::from_path(&self.path);
        !lock_mutex(&self.snapshot).0.matches(&current)
    }

    /// Reads the file into memory, and registers its tokens for redaction. A corrupt file is treated as
    /// logged out, and the next login replaces it.
    pub fn read(&self) {
        assert_blocking_allowed();
        let _read_guard = lock_mutex(&self.read_lock);
        let fingerprint = FileFingerprint::from_path(&self.path);
        let stored: StoredLogin =
            fs::read(&self.path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        self.register_secrets(&stored);
        if self.login_id().as_ref() != stored.grant.as_ref().map(|grant| &grant.id) {
            tracing::debug!(server = self.server_id, is_logged_in = stored.grant.is_some(), "login changed");
        }
        *lock_mutex(&self.snapshot) = (fingerprint, stored);
    }

    /// Returns the stored login, reading the file first if it may have changed.
    pub(super) async fn load(self: &Arc<Self>) -> StoredLogin {
        if self.is_stale() {
            let token_store = self.clone();
            run_blocking(move || token_store.read()).await;
        }
        lock_mutex(&self.snapshot).1.clone()
    }

    fn register_secrets(&self, stored: &StoredLogin) {
        if let Some(Grant { tokens, client_secret, .. }) = &stored.grant {
            let secrets = [Some(&tokens.access), tokens.refresh.as_ref(), client_secret.as_ref()];
            secrets.into_iter().flatten().for_each(|secret| self.secrets.insert(secret));
        }
    }

    /// Replaces the file. `lock` is released when the write ends, even if the caller is cancelled.
    async fn save(self: &Arc<Self>, stored: &StoredLogin, lock: UpdateLock) -> Result<(), Failure> {
        self.register_secrets(stored);
        let (token_store, json) = (self.clone(), serde_json::to_vec_pretty(stored)?);
        let write = move || {
            let _lock = lock;
            files::write_private(&token_store.path, &json).inspect(|()| token_store.read())
        };
        run_blocking(write).await.map_err(|error| self.write_failure(&error))
    }

    fn write_failure(&self, error: &io::Error) -> Failure {
        let diagnostic = files::write_error_diagnostic(&self.path, error);
        Failure::with_fix(
            format!("cannot store its login tokens: {} {}", diagnostic.source, diagnostic.message),
            diagnostic.fix,
        )
    }

    /// Locks the file and returns its current contents.
    async fn lock_and_load(self: &Arc<Self>) -> Result<(UpdateLock, StoredLogin), Failure> {
        let process_guard = self.process_lock.clone().lock_owned().await;
        let token_store = self.clone();
        let file = run_blocking(move || {
            files::acquire_lock_with_timeout(&token_store.path, LOCK_TIMEOUT).inspect(|_| token_store.read())
        })
        .await
        .map_err(|error| self.write_failure(&error))?;
        Ok(((file, process_guard), lock_mutex(&self.snapshot).1.clone()))
    }

    pub(super) async fn update<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut StoredLogin) -> T,
    ) -> Result<T, Failure> {
        let (lock, mut stored) = self.lock_and_load().await?;
        let result = change(&mut stored);
        self.save(&stored, lock).await.map(|()| result)
    }

    /// Waits until no token refresh is in progress in this process.
    pub async fn wait_for_refresh(&self) {
        drop(self.process_lock.lock().await);
    }

    /// Returns the ID of the login in memory, or `None` if the user is logged out.
    pub fn login_id(&self) -> Option<String> {
        Some(lock_mutex(&self.snapshot).1.grant.as_ref()?.id.clone())
    }

    /// Returns the access token in memory, which may have expired.
    pub fn stored_access_token(&self) -> Option<String> {
        Some(lock_mutex(&self.snapshot).1.grant.as_ref()?.tokens.access.clone())
    }

    /// Returns the access token, refreshed first if it is about to expire, or `None` if logged out.
    pub async fn get_access_token(self: &Arc<Self>) -> Result<Option<String>, Failure> {
        let Some(Grant { tokens, .. }) = self.load().await.grant else { return Ok(None) };
        if tokens.refresh.is_some()
            && tokens.renew_at.is_some_and(|time| time <= Timestamp::now().as_second())
        {
            return self.refresh_access_token(tokens.access).await;
        }
        Ok(Some(tokens.access))
    }

    /// Returns the access token that replaces `stale_token`, or `None` if a new login is required.
    pub async fn refresh_access_token(
        self: &Arc<Self>,
        stale_token: String,
    ) -> Result<Option<String>, Failure> {
        let (token_store, (lock, mut stored)) = (self.clone(), self.lock_and_load().await?);
        let refresh_task = tokio::spawn(async move {
            let Some(grant) = &mut stored.grant else { return Ok(None) };
            if grant.tokens.access != stale_token {
                return Ok(Some(grant.tokens.access.clone()));
            }
            let Some(refresh_token) = grant.tokens.refresh.clone() else { return Ok(None) };
            match token_store.request_new_tokens(grant, &refresh_token).await? {
                Some(tokens) => {
                    grant.tokens = Tokens { refresh: tokens.refresh.or(Some(refresh_token)), ..tokens }
                }
                None => stored
                    .requested_scopes
                    .extend(stored.grant.take().into_iter().flat_map(|grant| grant.scopes)),
            }
            tracing::debug!(
                server = token_store.server_id,
                is_accepted = stored.grant.is_some(),
                "token refresh finished"
            );
            token_store.save(&stored, lock).await?;
            Ok(stored.grant.map(|grant| grant.tokens.access))
        });
        refresh_task.await.unwrap_or(Ok(None))
    }

    /// Requests new tokens, retrying transient errors. Returns `None` only if the authorization server has
    /// definitively rejected the grant.
    async fn request_new_tokens(
        &self,
        grant: &Grant,
        refresh_token: &str,
    ) -> Result<Option<Tokens>, Failure> {
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("resource", &grant.resource),
        ];
        let attempt = || async {
            let response =
                self.http_client.send(grant.build_form_request(&grant.token_endpoint, &fields)?).await?;
            let (status, body) =
                (response.status(), serde_json::from_slice(response.body()).unwrap_or(Value::Null));
            // Some servers return the rejection with status 200.
            let is_definitive = matches!(status.as_u16(), 200 | 400 | 401 | 403);
            match (Tokens::parse(&body), body["error"].as_str()) {
                (Some(tokens), _) if status.is_success() => Ok(Some(tokens)),
                (_, None | Some("temporarily_unavailable" | "server_error" | "slow_down")) => {
                    Err(AuthRequestError::UnexpectedStatus(status))
                }
                _ if is_definitive => Ok(None),
                _ => Err(AuthRequestError::UnexpectedStatus(status)),
            }
        };
        let mut result = attempt().await;
        for delay_ms in RETRY_DELAYS_MS {
            if result.is_err() {
                tracing::debug!(server = self.server_id, delay_ms, "retrying the token refresh");
                tokio::time::sleep(Duration::from_millis(delay_ms)).await;
                result = attempt().await;
            }
        }
        result.map_err(|cause| {
            Failure::with_fix(
                format!("could not refresh its access token: {cause}"),
                "try again later; the login is kept",
            )
        })
    }

    /// Stores the space-separated `scopes`, so that the next login in any process requests them.
    pub async fn add_requested_scopes(self: &Arc<Self>, scopes: &str) -> Result<(), Failure> {
        self.update(|stored| {
            stored.requested_scopes.extend(scopes.split_whitespace().map(Into::into));
            stored.requested_scopes.sort();
            stored.requested_scopes.dedup();
        })
        .await
    }

    /// Deletes the stored login and tries to revoke its token. Returns `false` if there was no login.
    pub async fn revoke_login(self: &Arc<Self>) -> Result<bool, Failure> {
        let Some(grant) = self.update(std::mem::take).await?.grant else { return Ok(false) };
        let token = grant.tokens.refresh.as_ref().unwrap_or(&grant.tokens.access);
        if let Some(Ok(request)) =
            grant.revocation_endpoint.as_ref().map(|url| grant.build_form_request(url, &[("token", token)]))
        {
            let _ = tokio::time::timeout(Duration::from_secs(3), self.http_client.send(request)).await;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_platform::blocking::forbid_blocking;

    use super::*;

    #[tokio::test]
    async fn login_and_logout_in_another_process_are_loaded_off_the_async_thread() {
        let _guard = forbid_blocking();
        let directory = tempfile::tempdir().unwrap();
        let (path, secrets) = (directory.path().join("tokens.json"), Arc::new(Secrets::default()));
        let url = "https://mcp.example".parse().unwrap();
        let token_store = Arc::new(TokenStore::new("example".into(), path.clone(), url, secrets.clone()));
        assert!(!token_store.is_stale());

        let grant = json!({
            "id": "first", "token_endpoint": "", "resource": "", "scopes": [], "client_id": "",
            "secret_in_body": false, "tokens": { "access": "access-token" },
        });
        fs::write(&path, json!({ "version": 1, "wanted_scopes": [], "grant": grant }).to_string()).unwrap();
        assert_eq!(token_store.login_id(), None);
        assert_eq!(token_store.get_access_token().await.unwrap().as_deref(), Some("access-token"));
        assert_eq!(token_store.login_id().as_deref(), Some("first"));
        assert_eq!(secrets.to_vec(), ["access-token"]);

        fs::remove_file(&path).unwrap();
        assert_eq!(token_store.get_access_token().await.unwrap(), None);
    }
}
