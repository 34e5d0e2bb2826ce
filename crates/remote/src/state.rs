//! The state that a server's request handlers share.

use tenon_client::SessionClient;
use tokio_util::sync::CancellationToken;

use crate::{access::AccessControl, page_url::PageUrl};

pub struct ServerState {
    /// Sends the server's own requests, which devices are forbidden to send. Each device has another client.
    pub local_client: SessionClient,
    pub project_name: String,
    pub page_url: PageUrl,
    pub access: AccessControl,
    pub shutdown: CancellationToken,
}
