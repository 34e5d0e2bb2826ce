//! Sockets and HTTP clients with timeouts.

use std::net::{SocketAddr, TcpListener, TcpStream};

use crate::timeout::{TEST_TIMEOUT, run_with_timeout};

/// Accepts one connection. Reads and writes on the returned stream time out too.
#[track_caller]
pub fn accept_connection(listener: &TcpListener) -> TcpStream {
    let description = format!("a connection to {}", listener.local_addr().unwrap());
    let listener = listener.try_clone().unwrap();
    set_timeouts(run_with_timeout(&description, move || listener.accept()).unwrap().0)
}

/// Connects to `address`. Reads and writes on the returned stream time out too.
pub fn open_connection(address: SocketAddr) -> std::io::Result<TcpStream> {
    TcpStream::connect_timeout(&address, TEST_TIMEOUT).map(set_timeouts)
}

fn set_timeouts(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream
}

/// Returns an HTTP client for loopback servers, with its own connection pool. The timeout covers a whole
/// request, including the response body.
pub fn create_http_client() -> reqwest::Client {
    tenon_net::client_for(&"http://127.0.0.1".parse().unwrap()).timeout(TEST_TIMEOUT).build().unwrap()
}
