//! The loopback HTTP server that receives the browser's OAuth redirect.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use axum::{
    Router,
    http::{StatusCode, Uri, header::CONNECTION},
};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use tokio::{net::TcpListener, sync::SetOnce};
use url::Url;

/// The bound sockets of a [`CallbackServer`]. Client registration needs their URL before the login exists.
pub struct CallbackListener {
    sockets: Vec<TcpListener>,
    pub redirect_url: Url,
}

pub struct CallbackServer {
    /// Polled by [`Self::wait_for_redirect`] rather than spawned, so that dropping the server frees its
    /// port at once for the next login.
    accept_loop: Shared<BoxFuture<'static, ()>>,
    received_url: Arc<SetOnce<Url>>,
}

impl CallbackListener {
    /// Listens on `port`, or on an ephemeral port if it is `None`. A fixed port implies a manually
    /// registered client, whose redirect URL by convention has the host `localhost`.
    pub async fn bind_port(port: Option<u16>) -> io::Result<Self> {
        let mut sockets = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await?];
        let host = match port {
            Some(port) => {
                sockets.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await);
                format!("localhost:{port}")
            }
            None => sockets[0].local_addr()?.to_string(),
        };
        let redirect_url = Url::parse(&format!("http://{host}/callback")).map_err(io::Error::other)?;
        Ok(Self { sockets, redirect_url })
    }

    /// Returns a server that responds with status 400 to each URL for which `is_expected` is false.
    pub fn into_server(
        self,
        is_expected: impl Fn(&Url) -> bool + Clone + Send + Sync + 'static,
    ) -> CallbackServer {
        let Self { sockets, redirect_url } = self;
        let received_url = Arc::new(SetOnce::new());
        let result_slot = received_url.clone();
        let router = Router::new().fallback(move |uri: Uri| async move {
            let (status, text) = match redirect_url.join(&uri.to_string()).ok().filter(is_expected) {
                Some(url) => {
                    let _ = result_slot.set(url);
                    (StatusCode::OK, "You can close this page and return to Tenon.")
                }
                None => (StatusCode::BAD_REQUEST, "This is not the login that Tenon is waiting for."),
            };
            (status, [(CONNECTION, "close")], text)
        });
        let servers = sockets.into_iter().map(|socket| axum::serve(socket, router.clone()).into_future());
        CallbackServer { accept_loop: join_all(servers).map(drop).boxed().shared(), received_url }
    }
}

impl CallbackServer {
    /// Accepts connections until an expected URL is requested, and returns that URL.
    pub async fn wait_for_redirect(&self) -> &Url {
        tokio::select! {
            url = self.received_url.wait() => url,
            () = self.accept_loop.clone() => unreachable!("`axum::serve` never returns"),
        }
    }
}
