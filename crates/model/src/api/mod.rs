//! The wire formats. Each codec encodes a conversation as JSON and decodes the reply, without I/O.

mod anthropic;
mod chat;
mod codec;
mod gemini;
mod responses;

pub use codec::{ProviderCodec, RequestPrefix};
use tenon_config::Api;

pub fn get_codec(api: Api) -> &'static dyn ProviderCodec {
    match api {
        Api::OpenAiChat => &chat::ChatCodec,
        Api::OpenAiResponses => &responses::ResponsesCodec,
        Api::Anthropic => &anthropic::AnthropicCodec,
        Api::Gemini => &gemini::GeminiCodec,
    }
}
