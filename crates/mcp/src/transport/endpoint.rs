//! HTTP requests to a remote server. Its configured headers and OAuth token are sent only to its origin.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::{
    Method, Response, StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE},
    redirect::Policy,
};
use rmcp::transport::WWWAuthenticateParams;
use serde_json::Value;
use url::Url;

use crate::{
    definition::EndpointDefinition,
    error::Failure,
    http_response::{connection_lost_failure, read_body},
    oauth::TokenStore,
    wire::parse_error_data,
};

const MAX_REDIRECTS: usize = 5;

/// An HTTP client for one remote server.
pub struct HttpEndpoint {
    pub url: Url,
    client: reqwest::Client,
    headers: HeaderMap,
    token_store: Option<Arc<TokenStore>>,
}

/// An HTTP request that can be resent after a redirect or a token refresh.
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl HttpRequest {
    /// Sets the header `name`. Does nothing if `name` or `value` is invalid.
    pub fn set_header(&mut self, name: &str, value: &str) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            self.headers.insert(name, value);
        }
    }
}

impl HttpEndpoint {
    pub fn new(endpoint: &EndpointDefinition) -> Result<Self, Failure> {
        let mut headers = HeaderMap::new();
        for (name, value) in &endpoint.headers {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim()))
            else {
                let cause = format!("has a header, `{name}`, that cannot be sent");
                return Err(Failure::with_fix(cause, "remove line breaks from it, and spaces from its name"));
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = tenon_net::client_for(&endpoint.url)
            .redirect(Policy::none())
            .build()
            .map_err(unreachable_failure)?;
        Ok(Self { url: endpoint.url.clone(), client, headers, token_store: endpoint.token_store.clone() })
    }

    pub fn new_request(&self, method: Method) -> HttpRequest {
        let mut http_request =
            HttpRequest { method, url: self.url.clone(), headers: self.headers.clone(), body: Bytes::new() };
        let is_get = http_request.method == Method::GET;
        http_request.set_header(
            "accept",
            if is_get { "text/event-stream" } else { "application/json, text/event-stream" },
        );
        http_request
    }

    pub fn new_post_request(&self, message: &impl serde::Serialize) -> Result<HttpRequest, Failure> {
        let mut http_request =
            HttpRequest { body: serde_json::to_vec(message)?.into(), ..self.new_request(Method::POST) };
        http_request.set_header("content-type", "application/json");
        Ok(http_request)
    }

    /// Sends `http_request`, and returns the response if its status is a success. If the access token is
    /// rejected, refreshes it and retries once.
    pub async fn send(&self, http_request: &HttpRequest) -> Result<Response, Failure> {
        let Some(token_store) = &self.token_store else {
            return check_status(self.send_with_redirects(http_request, None).await?).await;
        };
        let token = token_store.get_access_token().await?;
        let mut response = self.send_with_redirects(http_request, token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(rejected_token) = token
            && let Some(new_token) = token_store.refresh_access_token(rejected_token).await?
        {
            response = self.send_with_redirects(http_request, Some(&new_token)).await?;
        }
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
        let challenge = challenges.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", ");
        match response.status() {
            StatusCode::UNAUTHORIZED => Err(Failure::NeedsLogin { challenge, scopes: None }),
            StatusCode::FORBIDDEN => match WWWAuthenticateParams::parse(&challenge, &self.url) {
                params if params.is_insufficient_scope() => {
                    let scopes = params.scope.unwrap_or_default();
                    token_store.add_requested_scopes(&scopes).await?;
                    Err(Failure::NeedsLogin { challenge, scopes: Some(scopes) })
                }
                _ => check_status(response).await,
            },
            _ => check_status(response).await,
        }
    }

    /// Sends `http_request` without refreshing the access token, and ignores the result.
    pub async fn send_best_effort(&self, http_request: &HttpRequest) {
        let token = self.token_store.as_ref().and_then(|token_store| token_store.stored_access_token());
        let _ = self.send_with_redirects(http_request, token.as_deref()).await;
    }

    async fn send_with_redirects(
        &self,
        http_request: &HttpRequest,
        token: Option<&str>,
    ) -> Result<Response, Failure> {
        let mut url = http_request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check_origin(&url)?;
            let mut request = self
                .client
                .request(http_request.method.clone(), url.clone())
                .headers(http_request.headers.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if !http_request.body.is_empty() {
                request = request.body(http_request.body.clone());
            }
            let response =
                request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
                    true => unreachable_failure(error),
                    false => connection_lost_failure(error),
                })?;
            tracing::trace!(method = %http_request.method, status = response.status().as_u16(), "HTTP response");
            // After status 302 or 303, the server may already have executed a POST, so it is not resent.
            let should_follow = match response.status().as_u16() {
                301 | 307 | 308 => true,
                302 | 303 => http_request.method == Method::GET,
                _ => false,
            };
            let location =
                response.headers().get(LOCATION).and_then(|value| url.join(value.to_str().ok()?).ok());
            match location {
                Some(location) if should_follow => url = location,
                _ => return Ok(response),
            }
        }
        Err(Failure::with_fix("redirects too many times", "check its `url`"))
    }

    /// Returns an error unless `url` has the same origin as the server.
    pub fn check_origin(&self, url: &Url) -> Result<(), Failure> {
        if url.origin() == self.url.origin() {
            return Ok(());
        }
        let cause = format!(
            "points to another origin, {}, so the request was not sent",
            url.origin().ascii_serialization()
        );
        Err(Failure::with_fix(cause, "if you trust that URL, use it as the server's `url`"))
    }
}

async fn check_status(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read_body(response, 1 << 16).await.unwrap_or_default();
    let mut message: Value = serde_json::from_slice(&body).unwrap_or_default();
    let error = message
        .get_mut("error")
        .filter(|error| error["code"].is_i64())
        .map(|error| parse_error_data(error.take()));
    let text = String::from_utf8_lossy(&body);
    let detail = match &error {
        Some(error) => error.message.to_string(),
        // An HTML error page adds no information to the status code.
        None if text.trim_start().starts_with('<') => String::new(),
        None => text.trim().into(),
    };
    Err(Failure::Http { status, detail, error: error.map(Box::new) })
}

fn unreachable_failure(error: reqwest::Error) -> Failure {
    let cause = format!("cannot be reached: {}", tenon_net::describe_error(error));
    Failure::with_fix(cause, "check that it is running, and its `url`")
}
