//! HTTP requests to authorization servers. Their URLs come from a remote server, so they are validated.

use std::time::Duration;

use reqwest::{Request, StatusCode, redirect::Policy};
use rmcp::transport::{OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use tenon_config::Remote;
use tenon_net::address::is_loopback;
use url::Url;

use crate::http_response::{is_event_stream, read_body};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum AuthRequestError {
    #[error("refused to use {origin}: {reason}")]
    ForbiddenUrl { origin: String, reason: String },
    #[error(transparent)]
    InvalidRequest(#[from] http::Error),
    /// `cause` omits the URL, which may contain a secret.
    #[error("{cause}")]
    Network { cause: String },
    #[error("its response was truncated or too large")]
    IncompleteBody,
    #[error("{0}")]
    UnexpectedStatus(StatusCode),
}

impl From<reqwest::Error> for AuthRequestError {
    fn from(error: reqwest::Error) -> Self {
        Self::Network { cause: tenon_net::describe_error(error) }
    }
}

/// An HTTP client that does not send the MCP server's configured headers and does not follow redirects.
#[derive(Clone)]
pub struct AuthHttpClient {
    pub server_url: Url,
}

impl AuthHttpClient {
    /// Checks that the MCP server may direct Tenon or the user's browser to `url`. A host name on a private
    /// network is allowed, as corporate logins require, because it must still present a valid certificate.
    pub fn validate_url(&self, url: &Url) -> Result<(), AuthRequestError> {
        let create_error =
            |reason| AuthRequestError::ForbiddenUrl { origin: url.origin().ascii_serialization(), reason };
        Remote::check_url(url.as_str()).map_err(|reason| create_error(reason.to_string()))?;
        let is_remote_to_loopback = is_loopback(url) && !is_loopback(&self.server_url);
        if is_remote_to_loopback || !OAuthAddressPolicy::new(&self.server_url).allows_url(url) {
            return Err(create_error("it is on a more private network than the server".into()));
        }
        Ok(())
    }

    pub async fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Vec<u8>>, AuthRequestError> {
        let request = Request::try_from(request)?;
        self.validate_url(request.url())?;
        let client =
            tenon_net::client_for(request.url()).redirect(Policy::none()).timeout(REQUEST_TIMEOUT).build();
        let response = client?.execute(request).await?;
        let mut buffered_response = http::Response::new(Vec::new());
        (*buffered_response.status_mut(), *buffered_response.headers_mut()) =
            (response.status(), response.headers().clone());
        // Discovery also requests the MCP server's own URL, where an event stream would never end.
        if !is_event_stream(&response) {
            *buffered_response.body_mut() =
                read_body(response, MAX_BODY_BYTES).await.map_err(|_| AuthRequestError::IncompleteBody)?;
        }
        Ok(buffered_response)
    }
}

impl OAuthHttpClient for AuthHttpClient {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Ok(self.send(request.request).await?) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_on_more_private_network_than_server_is_rejected() {
        let cases = [
            ("https://mcp.example", "https://login.corp.example/token", true),
            ("https://mcp.example", "http://login.example/token", false),
            ("https://mcp.example", "http://localhost:9/token", false),
            ("https://mcp.example", "https://[::ffff:127.0.0.1]/token", false),
            ("https://mcp.example", "https://10.0.0.1/token", false),
            ("https://mcp.example", "file:///etc/passwd", false),
            ("https://10.0.0.2", "https://10.0.0.1/token", true),
            ("http://127.0.0.1:8", "http://localhost:9/token", true),
            ("http://127.0.0.1:8", "https://169.254.169.254/token", false),
        ];
        for (server_url, url, is_allowed) in cases {
            let client = AuthHttpClient { server_url: server_url.parse().unwrap() };
            assert_eq!(
                client.validate_url(&url.parse().unwrap()).is_ok(),
                is_allowed,
                "{server_url} to {url}"
            );
        }
    }
}
