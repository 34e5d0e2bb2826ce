//! A scripted mock model server on loopback, for tests. It implements all four APIs and shares no code with
//! the client under test.
//!
//! The mock is strict: a request that the real API would reject receives a 400 response and fails the test
//! when the mock is dropped. The same applies to a request for which the script has no step.

mod history;
mod http;
mod render;
mod request;
mod server;
mod step;
mod validation;

pub use request::Request;
pub use server::MockModel;
pub use step::{Fault, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
}

impl Api {
    pub const ALL: [Api; 4] = [Api::Chat, Api::Responses, Api::Messages, Api::Gemini];

    /// Returns the value of a provider's `api` setting that selects this API.
    pub fn setting_value(self) -> &'static str {
        match self {
            Api::Chat => "openai-chat",
            Api::Responses => "openai-responses",
            Api::Messages => "anthropic",
            Api::Gemini => "gemini",
        }
    }

    /// Returns the name of the request field that holds the conversation.
    pub fn messages_field(self) -> &'static str {
        match self {
            Api::Chat | Api::Messages => "messages",
            Api::Responses => "input",
            Api::Gemini => "contents",
        }
    }

    fn is_completion_path(self, path: &str) -> bool {
        match self {
            Api::Chat => path == "/v1/chat/completions",
            Api::Responses => path == "/v1/responses",
            Api::Messages => path == "/v1/messages",
            Api::Gemini => {
                path.starts_with("/v1/models/") && path.ends_with(":streamGenerateContent?alt=sse")
            }
        }
    }

    /// Returns this API's signature for `text`. It is deterministic, so a new mock can verify it after a
    /// session is resumed.
    fn compute_signature(self, text: &str) -> String {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        format!("sig{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one((self, text)))
    }
}

fn str_or_empty(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn array_or_empty(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
