//! HTTP clients with lazy TLS initialization, and checks on destination addresses.

pub mod address;
mod tls;

use std::{error::Error, time::Duration};

use tower::util::MapFutureLayer;
use url::Url;

/// Returns a client builder for requests to `url`. Root certificates are loaded before the first HTTPS
/// connection, and a loopback `url` bypasses any proxy.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("tenon/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .tls_backend_preconfigured(tls::build_client_config());
    if url.scheme() == "https" {
        builder = builder.connector_layer(MapFutureLayer::new(|connect| async {
            tls::load_root_certificates().await;
            connect.await
        }));
    }
    if address::is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Returns the root cause of `error`. The URL is omitted, because it may contain a secret.
pub fn describe_error(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
