//! The destination of a model's requests.

use std::sync::Arc;

use url::Url;

use crate::{
    api::{self, ProviderCodec},
    endpoint::Endpoint,
};

/// One model at one endpoint, which determines how a conversation is encoded and where it is sent.
pub struct ModelTarget {
    /// `PROVIDER/MODEL`.
    pub id: String,
    /// The model name without the `PROVIDER/` prefix.
    pub name: String,
    pub endpoint: Arc<Endpoint>,
    pub codec: &'static dyn ProviderCodec,
    /// The URL that completion requests are posted to.
    pub url: Url,
}

impl ModelTarget {
    pub fn new(endpoint: Arc<Endpoint>, name: &str) -> Self {
        let codec = api::get_codec(endpoint.provider.api);
        Self {
            id: format!("{}/{name}", endpoint.provider.name),
            name: name.into(),
            url: codec.build_url(&endpoint, name),
            endpoint,
            codec,
        }
    }
}
