//! The errors of `/remote` requests.

use std::{io, net::SocketAddr};

use tenon_protocol::{Diagnostic, ErrorCode, RequestError};

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("cannot listen on {address}: {source}; choose another address with `remoteListen`")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot find this machine's network address; set it in `remoteListen`")]
    NoAddress,
    #[error("no device has the id `{id}`; see /remote devices")]
    UnknownDevice { id: String },
    /// The device list or the certificate could not be read or written.
    #[error(transparent)]
    Storage(#[from] Diagnostic),
}

impl From<RemoteError> for RequestError {
    fn from(error: RemoteError) -> Self {
        let code = match error {
            RemoteError::Listen { .. } | RemoteError::NoAddress => ErrorCode::Failed,
            RemoteError::UnknownDevice { .. } => ErrorCode::NotFound,
            RemoteError::Storage(_) => ErrorCode::FileError,
        };
        Self::new(code, error)
    }
}
