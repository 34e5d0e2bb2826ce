//! Accepts connections, with limits that prevent unauthenticated clients from starving the session.

use std::{
    io,
    net::{self, SocketAddr},
    time::Duration,
};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tenon_config::ListenConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken};

/// The number of consecutive ports to try, because each session needs its own port.
const MAX_PORT_ATTEMPTS: usize = 20;
const MAX_CONNECTIONS: usize = 64;
/// The timeout for a TLS handshake, and for reading a request's headers.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long open connections may take to finish after shutdown begins.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_millis(300);

pub fn bind_listener(listen: &ListenConfig) -> io::Result<(TcpListener, SocketAddr)> {
    // A tunnel forwards to one fixed port, so no other port is tried.
    let fallback_count = if listen.url.is_some() { 0 } else { MAX_PORT_ATTEMPTS - 1 };
    let ports = (listen.address.port()..=u16::MAX).take(1 + fallback_count);
    let addresses: Vec<_> = ports.map(|port| SocketAddr::new(listen.address.ip(), port)).collect();
    let socket = net::TcpListener::bind(&addresses[..])?;
    socket.set_nonblocking(true)?;
    let address = socket.local_addr()?;
    Ok((TcpListener::from_std(socket)?, address))
}

pub async fn accept_connections(
    mut socket: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: CancellationToken,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, _) = Listener::accept(&mut socket), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(serve_connection(stream, tls.clone(), router.clone(), shutdown.clone()));
            }
            Some(_) = connections.join_next() => {}
            () = shutdown.cancelled() => break,
        }
    }
    drop(socket);
    let _ = timeout(SHUTDOWN_GRACE_PERIOD, connections.join_all()).await;
}

/// Serves one connection. Errors are discarded, because they affect only that peer.
async fn serve_connection(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: CancellationToken,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = match tls {
        Some(tls) => {
            let handshake = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await.ok()?;
            let log_error = |error: &io::Error| tracing::debug!(kind = %error.kind(), "TLS handshake failed");
            Either::Left(handshake.inspect_err(log_error).ok()?)
        }
        None => Either::Right(stream),
    };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok()?;
    }
    Some(())
}
