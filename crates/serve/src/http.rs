//! The Streamable HTTP transport on loopback, for multiple concurrent clients.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::any,
    serve::ListenerExt,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tenon_config::files::sha256_hex;
use tokio::net::TcpListener;

use crate::{ServeError, Server};

/// Long, because agents stay idle for hours and few of them recover from an expired session.
const SESSION_IDLE_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
const UNAUTHORIZED_MESSAGE: &str =
    "Send `Authorization: Bearer TOKEN`. `tenon serve --print-token` prints the token.\n";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("expected a port, or an address such as 127.0.0.1:7300")]
    Malformed,
    #[error("it is not on loopback; listen on 127.0.0.1, and reach that through a tunnel such as `ssh -L`")]
    NotLoopback,
}

/// Parses `PORT` or `HOST:PORT`. Rejects non-loopback addresses, where the token and all results would be
/// sent in cleartext.
pub fn parse_loopback_address(text: &str) -> Result<SocketAddr, AddressError> {
    let address = match text.strip_prefix("localhost:").unwrap_or(text).parse() {
        Ok(port) => SocketAddr::from(([127, 0, 0, 1], port)),
        Err(_) => text.parse().map_err(|_| AddressError::Malformed)?,
    };
    address.ip().is_loopback().then_some(address).ok_or(AddressError::NotLoopback)
}

/// A bound socket that does not accept connections yet.
pub struct HttpListener {
    listener: TcpListener,
    address: SocketAddr,
}

impl HttpListener {
    pub async fn bind_address(address: SocketAddr) -> Result<Self, ServeError> {
        let listener =
            TcpListener::bind(address).await.map_err(|source| ServeError::Listen { address, source })?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// Returns the URL of the MCP endpoint, with the port that was bound.
    pub fn get_url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Serves the clients that present the bearer token `token`, until the future is dropped.
    pub async fn serve_clients(self, server: Server, token: &str) -> Result<(), ServeError> {
        let Self { listener, address } = self;
        // `Host` may have any port, because a tunnel uses its own. Cross-origin browser requests are rejected.
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(["localhost", "127.0.0.1", "::1", &address.ip().to_string()])
            .with_allowed_origins([
                format!("http://{address}"),
                format!("http://localhost:{}", address.port()),
            ])
            .with_json_response(true);
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE_TIMEOUT);
        let service = StreamableHttpService::new(move || Ok(server.clone()), Arc::new(sessions), config);

        let expected_digest = sha256_hex(token);
        let handler = any(async move |request: Request| {
            // Compare digests, so that the comparison time does not leak the token.
            if get_bearer_token(request.headers()).is_some_and(|token| sha256_hex(token) == expected_digest) {
                return service.handle(request).await.into_response();
            }
            tracing::debug!("rejected a request without the bearer token");
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], UNAUTHORIZED_MESSAGE)
                .into_response()
        });
        // Set TCP_NODELAY: an event stream consists of small writes, which would otherwise each wait for an ACK.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, Router::new().route("/mcp", handler.clone()).route("/", handler)).await?)
    }
}

fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_are_accepted() {
        let parse = |text| parse_loopback_address(text).map(|address| address.to_string());
        for text in ["7300", "localhost:7300", "127.0.0.1:7300"] {
            assert_eq!(parse(text).as_deref(), Ok("127.0.0.1:7300"));
        }
        assert_eq!(parse("[::1]:7300").as_deref(), Ok("[::1]:7300"));
        for text in ["0.0.0.0:7300", "[::]:7300", "192.0.2.1:7300"] {
            assert_eq!(parse(text), Err(AddressError::NotLoopback), "{text}");
        }
        for text in ["", "127.0.0.1", "70000", "example.com:7300"] {
            assert_eq!(parse(text), Err(AddressError::Malformed), "{text}");
        }
    }
}
