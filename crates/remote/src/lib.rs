//! Remote control: a web page for phones, and the server that makes each paired device a client of a session.
//!
//! [`run_remote_control`] answers the `/remote` requests and owns the server. A device exchanges the one-time
//! code in a pairing link for a session token, which is valid only for this session and until the server
//! stops. The page sends the token in a header, not in a cookie, because browsers send cookies to every port
//! of a host.

mod access;
mod devices;
mod error;
mod feed;
mod grant;
mod listener;
pub mod markdown;
mod page_url;
mod pairing;
mod qr;
mod random;
mod routes;
mod server;
mod service;
mod state;
mod tls;
mod wire;

pub use access::PairingOptions;
pub use devices::{Device, DeviceStore};
pub use error::RemoteError;
pub use page_url::PageUrl;
pub use qr::render_qr_code;
pub use server::RemoteServer;
pub use service::run_remote_control;
