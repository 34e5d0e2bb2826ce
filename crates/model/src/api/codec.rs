//! The interface that each provider API implements.

use serde_json::Value;
use tenon_protocol::ToolSpec;
use url::Url;

use crate::{endpoint::Endpoint, failure::Failure, reply_builder::ReplyBuilder, turn::Turn};

/// The part of a request that is the same throughout a conversation.
pub struct RequestPrefix<'a> {
    pub endpoint: &'a Endpoint,
    pub model: &'a str,
    pub system: Option<&'a str>,
    pub tools: &'a [ToolSpec],
    pub cache_key: &'a str,
}

/// Request encoding and response decoding for one provider API.
pub trait ProviderCodec: Sync {
    fn build_url(&self, endpoint: &Endpoint, model: &str) -> Url;

    /// Returns a request body with no turns. The caller removes fields that are `null` or `[]`.
    fn encode_prefix(&self, prefix: &RequestPrefix) -> Value;

    /// Returns the name of the array field that turns are appended to.
    fn messages_field(&self) -> &'static str;

    /// Returns `false` if images from tool results must be sent in a following user turn.
    fn supports_images_in_results(&self) -> bool;

    fn encode_turn(&self, turn: &Turn) -> Vec<Value>;

    fn decode_event(&self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure>;

    /// Decodes a complete, non-streamed response body.
    fn decode_response(&self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), Failure>;
}

pub fn format_data_url(media_type: &str, data: &str) -> String {
    format!("data:{media_type};base64,{data}")
}
