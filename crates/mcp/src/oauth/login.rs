//! The OAuth login flow. It has two steps, so that any front end can show the authorization URL and
//! accept a pasted redirect URL.

use std::sync::Arc;

use rmcp::transport::{
    AuthError, AuthorizationManager,
    auth::{AuthorizationMetadata, OAuthClientConfig},
};
use serde_json::{Value, json};
use tenon_config::{OAuth, Transport};
use url::Url;

use super::{
    TokenStore,
    callback::{CallbackListener, CallbackServer},
    token_store::{Grant, StoredLogin, Tokens},
};
use crate::{
    Error, ServerHandle,
    definition::{EndpointDefinition, short_digest},
    error::Failure,
};

/// A login that is waiting for the user. Show [`Login::url`], then call [`Login::finish`] with the URL
/// from [`Login::wait_for_redirect`] or the one that the user pastes, whichever arrives first.
pub struct Login {
    handle: Arc<ServerHandle>,
    token_store: Arc<TokenStore>,
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    client: OAuthClientConfig,
    callback: CallbackServer,
    url: Url,
}

impl ServerHandle {
    /// Returns `true` for a remote server that has no configured `Authorization` header.
    pub fn can_log_in(&self) -> bool {
        self.token_store().is_some()
    }

    /// Returns `true` if a login is loaded. See [`Self::load_cached_state`].
    pub fn is_logged_in(&self) -> bool {
        self.token_store().is_some_and(|token_store| token_store.login_id().is_some())
    }

    /// Discovers the authorization server and registers a client with it. Does not open a browser.
    pub async fn begin_login(self: &Arc<Self>) -> Result<Login, Error> {
        let (endpoint, token_store, settings) =
            self.get_login_config().map_err(|failure| self.format_failure(failure))?;
        self.load_cached_state().await;
        // Trigger a 401 response, whose challenge gives the metadata URL and the required scopes.
        if self.auth_challenge().is_none() && !self.is_logged_in() {
            let _ = self.refresh_listing().await;
        }
        Login::start(self.clone(), endpoint, token_store.clone(), settings)
            .await
            .map_err(|failure| self.format_failure(failure))
    }

    /// Deletes the stored tokens and the cached listing. Returns `false` if the user was not logged in.
    pub async fn log_out(self: &Arc<Self>) -> Result<bool, Error> {
        let logout = async {
            let (_, token_store, _) = self.get_login_config()?;
            self.discard_listing().await;
            token_store.revoke_login().await
        };
        logout.await.map_err(|failure| self.format_failure(failure))
    }

    fn get_login_config(&self) -> Result<(&EndpointDefinition, &Arc<TokenStore>, &OAuth), Failure> {
        match (self.definition()?.endpoint(), self.token_store(), &self.config().transport) {
            (Some(endpoint), Some(token_store), Transport::Remote(remote)) => {
                Ok((endpoint, token_store, &remote.oauth))
            }
            (Some(_), ..) => {
                Err(Failure::with_fix("sends its own `Authorization` header", "remove that to log in"))
            }
            _ => Err(Failure::with_fix(
                "is a local program, with no login",
                "give it credentials in its `env`",
            )),
        }
    }
}

impl Login {
    async fn start(
        handle: Arc<ServerHandle>,
        endpoint: &EndpointDefinition,
        token_store: Arc<TokenStore>,
        settings: &OAuth,
    ) -> Result<Self, Failure> {
        let listener = CallbackListener::bind_port(settings.callback_port).await.map_err(|error| {
            let fix = "stop the other login or program on that port, or change `oauth.callbackPort`";
            Failure::with_fix(format!("cannot listen for the OAuth callback: {error}"), fix)
        })?;
        // The query may contain an API key, which must not be displayed or sent to the authorization server.
        let mut resource = endpoint.url.clone();
        resource.set_query(None);
        resource.set_fragment(None);
        let mut manager = AuthorizationManager::new_with_oauth_http_client(
            resource,
            Arc::new(token_store.http_client.clone()),
        )
        .await?;
        // The specification requires `iss` only from servers that advertise support for it.
        manager.set_allow_missing_response_issuer(true);
        let metadata =
            manager.resolve_metadata_from_challenge(handle.auth_challenge().as_deref()).await?.metadata;
        manager.set_metadata(metadata.clone());

        let initial_scopes = match settings.scopes.is_empty() {
            true => manager.select_initial_scopes(&[]).await,
            false => settings.scopes.clone(),
        };
        let scopes = merge_scopes(initial_scopes, token_store.load().await, &metadata);
        let scope_names: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let supports_metadata_documents =
            get_additional_field(&metadata, "client_id_metadata_document_supported") == true;
        let metadata_url = endpoint.client_metadata_url.as_ref().filter(|_| supports_metadata_documents);
        let mut client = match endpoint.client_id.as_ref().or(metadata_url) {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, listener.redirect_url.as_str());
                client.client_secret = endpoint.client_id.as_ref().and(endpoint.client_secret.clone());
                manager.configure_client(client.clone())?;
                client
            }
            // Register on every login: a stored client that the server has since deleted would fail in
            // the browser, where Tenon cannot detect the error.
            None => manager.register_client("Tenon", listener.redirect_url.as_str(), &scope_names).await?,
        };
        let url = Url::parse(&manager.get_authorization_url(&scope_names).await?).map_err(AuthError::from)?;
        token_store
            .http_client
            .validate_url(&url)
            .map_err(|error| AuthError::MetadataError(error.to_string()))?;
        client.scopes = scopes;
        let authorization_url = url.clone();
        let callback =
            listener.into_server(move |redirect_url| has_same_state(redirect_url, &authorization_url));
        tracing::debug!(server = handle.config().id(), "waiting for the user to log in");
        Ok(Self { handle, token_store, manager, metadata, client, callback, url })
    }

    /// Returns the authorization URL at which the user logs in.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Opens the authorization URL with `$BROWSER` or the default browser. Returns `false` if neither starts.
    pub fn open_browser(&self) -> bool {
        tenon_platform::browser::open_url(self.url(), &(self.handle.context.get_withheld_variables)())
    }

    /// Waits for the browser's redirect to the callback server, and returns the requested URL.
    pub async fn wait_for_redirect(&self) -> String {
        self.callback.wait_for_redirect().await.to_string()
    }

    /// Returns `true` if `redirect_url` is a valid URL with this login's `state` parameter.
    pub fn is_expected_redirect(&self, redirect_url: &str) -> bool {
        Url::parse(redirect_url.trim()).is_ok_and(|redirect_url| has_same_state(&redirect_url, &self.url))
    }

    /// Exchanges the authorization code in `redirect_url` for tokens, and stores them.
    pub async fn finish(&self, redirect_url: &str) -> Result<(), Error> {
        self.exchange_code(redirect_url).await.map_err(|failure| self.handle.format_failure(failure))
    }

    async fn exchange_code(&self, redirect_url: &str) -> Result<(), Failure> {
        let Some(redirect_url) =
            Url::parse(redirect_url.trim()).ok().filter(|_| self.is_expected_redirect(redirect_url))
        else {
            let fix = "paste the complete URL that the browser was redirected to";
            return Err(Failure::with_fix("was given a URL that is not from this login", fix));
        };
        let (state, issuer) = (
            get_query_param(&redirect_url, "state").unwrap_or_default(),
            get_query_param(&redirect_url, "iss"),
        );
        let Some(code) = get_query_param(&redirect_url, "code") else {
            // Do not display an error message that comes from a different issuer.
            let reason = get_query_param(&redirect_url, "error_description")
                .or(get_query_param(&redirect_url, "error"));
            let reason = reason.filter(|_| issuer.is_none() || issuer == self.metadata.issuer);
            let cause = format!("refused the login: {}", reason.as_deref().unwrap_or("no reason was given"));
            return Err(Failure::with_fix(cause, "log in again, and allow access"));
        };
        let token_response =
            self.manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref()).await?;
        let methods = get_additional_field(&self.metadata, "token_endpoint_auth_methods_supported");
        let supports_method =
            |method: &str| methods.as_array().is_some_and(|methods| methods.contains(&method.into()));
        let grant = Grant {
            id: short_digest(&state),
            issuer: self.metadata.issuer.clone(),
            token_endpoint: self.metadata.token_endpoint.clone(),
            revocation_endpoint: get_additional_field(&self.metadata, "revocation_endpoint")
                .as_str()
                .map(Into::into),
            resource: get_query_param(&self.url, "resource").unwrap_or_default(),
            scopes: self.client.scopes.clone(),
            client_id: self.client.client_id.clone(),
            client_secret: self.client.client_secret.clone(),
            secret_in_body: supports_method("client_secret_post") && !supports_method("client_secret_basic"),
            tokens: Tokens::parse(&json!(token_response))
                .ok_or_else(|| Failure::InvalidResponse("it contains no access token".into()))?,
        };
        self.handle.discard_listing().await;
        self.token_store
            .update(|stored| (stored.requested_scopes, stored.grant) = (Vec::new(), Some(grant)))
            .await
    }
}

/// Returns the scopes to request: `initial_scopes`, those of the previous login with the same issuer, and
/// those that the server has required since.
fn merge_scopes(
    initial_scopes: Vec<String>,
    stored: StoredLogin,
    metadata: &AuthorizationMetadata,
) -> Vec<String> {
    let granted = stored.grant.filter(|grant| grant.issuer == metadata.issuer).map(|grant| grant.scopes);
    let mut scopes = [initial_scopes, granted.unwrap_or_default(), stored.requested_scopes].concat();
    if !scopes.is_empty() {
        scopes.extend(
            metadata.scopes_supported.iter().flatten().filter(|scope| *scope == "offline_access").cloned(),
        );
    }
    scopes.sort();
    scopes.dedup();
    scopes
}

fn get_additional_field<'a>(metadata: &'a AuthorizationMetadata, key: &str) -> &'a Value {
    metadata.additional_fields.get(key).unwrap_or(&Value::Null)
}

fn has_same_state(redirect_url: &Url, authorization_url: &Url) -> bool {
    get_query_param(redirect_url, "state") == get_query_param(authorization_url, "state")
}

fn get_query_param(url: &Url, key: &str) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == key).map(|(_, value)| value.into())
}

impl From<AuthError> for Failure {
    fn from(error: AuthError) -> Self {
        let fix = match error {
            AuthError::RegistrationFailed(_) => {
                "set `oauth.clientId` to an app that you registered, or put a token in its `headers`"
            }
            _ => "try again, or give the server a token in its `headers`",
        };
        let source =
            std::error::Error::source(&error).map(|source| format!(": {source}")).unwrap_or_default();
        Self::with_fix(format!("could not log in: {error}{source}"), fix)
    }
}
