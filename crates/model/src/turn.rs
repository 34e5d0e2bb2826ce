//! Normalized messages for the codecs. Content that any API would reject is rewritten or omitted here.

use std::borrow::Cow;

use serde_json::{Map, Value, json};
use tenon_config::files::sha256_hex;
use tenon_protocol::{Content, ToolCall};

use crate::{ReasoningSignature, Reply, ReplyPart};

/// A user message, a reply, or all tool results for one reply. Never empty.
pub enum Turn<'a> {
    User(Vec<ContentPart<'a>>),
    Assistant(Vec<MessagePart<'a>>),
    Results(Vec<CallResult<'a>>),
}

/// One part of a user message or tool result.
#[derive(Clone, Copy)]
pub enum ContentPart<'a> {
    Text(&'a str),
    Image { media_type: &'a str, data: &'a str },
}

/// One part of an assistant message.
pub enum MessagePart<'a> {
    Text(&'a str),
    Reasoning { text: &'a str, signature: &'a ReasoningSignature },
    Call(Call<'a>),
}

impl MessagePart<'_> {
    pub fn is_reasoning(&self) -> bool {
        matches!(self, MessagePart::Reasoning { .. })
    }
}

pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: String,
    pub input: Value,
    /// `input` as JSON text. The model's original text is used if it is a valid JSON object.
    pub arguments: Cow<'a, str>,
}

pub struct CallResult<'a> {
    pub id: Cow<'a, str>,
    pub name: String,
    pub content: Vec<ContentPart<'a>>,
    pub is_error: bool,
}

/// Returns the joined text of `parts`, or `None` if any part is an image.
pub fn join_if_text_only(parts: &[ContentPart]) -> Option<String> {
    parts.iter().all(|part| matches!(part, ContentPart::Text(_))).then(|| join_text_parts(parts))
}

fn join_text_parts(parts: &[ContentPart]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        ContentPart::Text(text) => Some(*text),
        ContentPart::Image { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

impl CallResult<'_> {
    /// Returns the text for an API with text-only results. See [`collect_result_images`] for the images.
    pub fn text(&self) -> String {
        Some(join_text_parts(&self.content))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| "(see the image below)".into())
    }
}

/// Returns the images in `results` as a separate user turn, or `None` if there are none.
pub fn collect_result_images<'a>(results: &[CallResult<'a>]) -> Option<Turn<'a>> {
    let parts = results.iter().flat_map(|result| &result.content);
    let mut images = parts.filter(|part| matches!(part, ContentPart::Image { .. })).copied().peekable();
    images.peek()?;
    let caption = ContentPart::Text("The images in the tool results above, in order:");
    Some(Turn::User([caption].into_iter().chain(images).collect()))
}

pub fn convert_content(content: &[Content], with_images: bool) -> Vec<ContentPart<'_>> {
    let parts = content.iter().filter_map(|content| match content {
        Content::Text { text } => (!text.trim().is_empty()).then_some(ContentPart::Text(text)),
        Content::Image { media_type, data } if with_images => Some(ContentPart::Image { media_type, data }),
        Content::Image { .. } => {
            Some(ContentPart::Text("(an image was omitted because the provider rejected it)"))
        }
    });
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { vec![ContentPart::Text("(empty)")] } else { parts }
}

/// Returns the parts of `reply`, or `None` if it has neither text nor calls. Reasoning is omitted if
/// `is_foreign`, which means that another model produced the reply.
pub fn convert_reply(reply: &Reply, is_foreign: bool) -> Option<Vec<MessagePart<'_>>> {
    let parts = reply.parts.iter().filter_map(|part| match part {
        ReplyPart::Text { text } => (!text.trim().is_empty()).then_some(MessagePart::Text(text)),
        ReplyPart::Reasoning { text, signature } => signature
            .as_ref()
            .filter(|_| !is_foreign)
            .map(|signature| MessagePart::Reasoning { text, signature }),
        ReplyPart::Call(original) => Some(MessagePart::Call(convert_call(original, is_foreign))),
    });
    let parts: Vec<_> = parts.collect();
    (!parts.iter().all(MessagePart::is_reasoning)).then_some(parts)
}

fn convert_call(call: &ToolCall, is_foreign: bool) -> Call<'_> {
    let (input, arguments) = match serde_json::from_str::<Map<_, _>>(&call.arguments) {
        Ok(input) => (input.into(), Cow::from(&call.arguments)),
        Err(_) => {
            let input = json!({ "invalid_arguments": call.arguments });
            let arguments = input.to_string().into();
            (input, arguments)
        }
    };
    Call {
        id: normalize_call_id(&call.id, is_foreign),
        name: sanitize_tool_name(&call.name),
        input,
        arguments,
    }
}

/// Returns a portable ID if `is_foreign`, and otherwise `id` unchanged, because some models parse their IDs.
pub fn normalize_call_id(id: &str, is_foreign: bool) -> Cow<'_, str> {
    if is_foreign { derive_portable_id(id).into() } else { id.into() }
}

/// Derives a nine-character alphanumeric ID from `seed`. Mistral requires this format and all APIs accept it.
pub fn derive_portable_id(seed: &str) -> String {
    const ALPHABET: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let number = u64::from_str_radix(&sha256_hex(seed)[..16], 16).expect("a digest is hexadecimal");
    (0..9).map(|digit_index| char::from(ALPHABET[(number / 62_u64.pow(digit_index) % 62) as usize])).collect()
}

/// Returns `name` in a form that every API accepts in the history. A model can emit an invalid tool name.
pub fn sanitize_tool_name(name: &str) -> String {
    let sanitize_char = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().take(64).map(sanitize_char).collect() }
}
