//! JSON-RPC message types for rmcp, and lenient decoding of server output.
//!
//! rmcp's own client role deserializes each result completely, so one invalid tool fails the whole list
//! and unknown fields are dropped. With [`LenientRole`], a result stays raw JSON until the caller parses it.

use std::{
    borrow::Cow,
    collections::VecDeque,
    convert::Infallible,
    io::{self, BufReader, Read},
    sync::Arc,
};

use regex::regex;
use rmcp::{
    ErrorData,
    model::{
        CancelledNotification, ClientNotification, CustomNotification, CustomRequest, ErrorCode, Extensions,
        GetExtensions, GetMeta, RequestId, RequestMetaObject, ServerNotification, ServerRequest,
    },
    service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use tenon_config::surrogates;

/// The `_meta` key under which a 2026-07-28 request names its protocol revision.
pub const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// Maximum size of one message from a server.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Results of at least this size are parsed in a way that is slower but uses less memory.
const LARGE_RESULT_BYTES: usize = 4 << 20;
/// Code of the synthetic error that replaces a response larger than [`MAX_MESSAGE_BYTES`].
pub const TOO_LARGE_CODE: ErrorCode = ErrorCode(i32::MIN);
/// Code of the synthetic error that replaces a response that is not valid JSON.
pub const INVALID_JSON_CODE: ErrorCode = ErrorCode(i32::MIN + 1);

pub type IncomingMessage = RxJsonRpcMessage<LenientRole>;
pub type OutgoingMessage = TxJsonRpcMessage<LenientRole>;
pub type RawResult = Box<RawValue>;

#[derive(Debug, Clone, Copy)]
pub struct LenientRole;

impl ServiceRole for LenientRole {
    type Req = Request;
    type Resp = Value;
    type Not = ClientNotification;
    type PeerReq = ServerRequest;
    type PeerResp = RawResult;
    type PeerNot = ServerNotification;
    type InitializeError = Infallible;
    type Info = ();
    type PeerInfo = ();
    const IS_CLIENT: bool = true;
}

/// A request to a server. Cloning is cheap, because the parameters are reference-counted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub method: Cow<'static, str>,
    pub params: Params,
    #[serde(skip)]
    pub header_params: Vec<HeaderParam>,
    /// Whether the request is sent to detect the protocol revision. A legacy server may never respond.
    #[serde(skip)]
    pub is_probe: bool,
    #[serde(skip)]
    extensions: Extensions,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Params {
    #[serde(flatten)]
    pub fields: Arc<Map<String, Value>>,
    #[serde(rename = "_meta")]
    pub meta: RequestMetaObject,
}

/// A tool parameter whose value is also sent as an HTTP header.
#[derive(Debug, Clone)]
pub struct HeaderParam {
    pub header: String,
    /// The property path from the arguments object to the parameter.
    pub path: Vec<String>,
}

impl Request {
    pub fn new(method: &'static str) -> Self {
        Self { method: method.into(), ..Self::default() }
    }

    pub fn new_probe(method: &'static str) -> Self {
        Self { is_probe: true, ..Self::new(method) }
    }

    /// Sets the parameter `name` to `value`, or removes it if `value` is null.
    pub fn with_param(mut self, name: &str, value: impl Into<Value>) -> Self {
        let fields = Arc::make_mut(&mut self.params.fields);
        match value.into() {
            Value::Null => fields.shift_remove(name),
            value => fields.insert(name.into(), value),
        };
        self
    }
}

impl GetMeta for Request {
    type Metadata = RequestMetaObject;

    fn get_meta(&self) -> &RequestMetaObject {
        &self.params.meta
    }

    fn get_meta_mut(&mut self) -> &mut RequestMetaObject {
        &mut self.params.meta
    }
}

impl GetExtensions for Request {
    fn extensions(&self) -> &Extensions {
        &self.extensions
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.extensions
    }
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
    params: Option<Value>,
    result: Option<RawResult>,
    error: Option<Value>,
    jsonrpc: Option<String>,
}

impl Envelope {
    fn into_message(self) -> Option<IncomingMessage> {
        Some(match (self.method, self.id, self.error) {
            (Some(method), Some(id), _) => IncomingMessage::request(
                ServerRequest::CustomRequest(CustomRequest::new(method, self.params)),
                id,
            ),
            (Some(method), None, _) if method == "notifications/cancelled" => {
                let params = serde_json::from_value(self.params?).ok()?;
                IncomingMessage::notification(CancelledNotification::new(params).into())
            }
            (Some(method), None, _) => IncomingMessage::notification(ServerNotification::CustomNotification(
                CustomNotification::new(method, self.params),
            )),
            // A JSON log line can also have an `id` or `error` field, so these do not identify a response.
            _ if self.jsonrpc.is_none() && self.result.is_none() => return None,
            (None, id, Some(error)) => IncomingMessage::error(parse_error_data(error), id),
            (None, id, None) => IncomingMessage::response(self.result.or_else(|| empty_result().ok())?, id?),
        })
    }
}

fn empty_result() -> serde_json::Result<RawResult> {
    RawValue::from_string("{}".into())
}

/// Converts `error` to a JSON-RPC error, with defaults for missing fields.
pub fn parse_error_data(error: Value) -> ErrorData {
    let code = error["code"].as_i64().and_then(|code| code.try_into().ok());
    let message = error["message"].as_str().map_or_else(|| error.to_string(), Into::into);
    ErrorData::new(code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode), message, error.get("data").cloned())
}

/// Returns the non-protocol prefix of `text` and the messages after it. A prefix occurs when a server
/// prints to stdout without a newline, so that its next message is on the same line.
pub fn decode_messages(text: &str) -> (&str, Vec<IncomingMessage>) {
    let text = text.trim();
    if let Some(messages) = parse_messages(text) {
        return ("", messages);
    }
    let starts =
        regex!(r#"\{\s*"(jsonrpc|id|result|error|method)""#).find_iter(text).map(|matched| matched.start());
    let decoded = starts.take(8).find_map(|offset| Some((&text[..offset], parse_messages(&text[offset..])?)));
    decoded.unwrap_or((text, Vec::new()))
}

fn parse_messages(text: &str) -> Option<Vec<IncomingMessage>> {
    let text = surrogates::repair_surrogates(text);
    let envelopes: Vec<Envelope> = match text.starts_with('[') {
        true => serde_json::from_str(&text).ok()?,
        false => vec![serde_json::from_str(&text).ok()?],
    };
    envelopes.into_iter().map(Envelope::into_message).collect()
}

/// Parses a result into its fields. The buffer of a large result is freed incrementally while it is
/// read: the parser makes two copies of each string, and the buffer would be a third.
pub fn parse_result(raw_result: RawResult) -> serde_json::Result<Map<String, Value>> {
    struct ShrinkingReader(VecDeque<u8>);

    impl Read for ShrinkingReader {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.0.read(buffer)?;
            if self.0.len() < self.0.capacity() / 2 {
                self.0.shrink_to_fit();
            }
            Ok(count)
        }
    }

    let text = Box::<str>::from(raw_result).into_boxed_bytes().into_vec();
    match text.len() {
        ..LARGE_RESULT_BYTES => serde_json::from_slice(&text),
        _ => serde_json::from_reader(BufReader::new(ShrinkingReader(text.into()))),
    }
}

/// Creates an error response to replace an oversized message. The request ID is extracted from `head`
/// or `tail`, the first and last bytes of the message.
pub fn error_for_oversized(head: &str, tail: &str) -> Option<IncomingMessage> {
    create_error_response(TOO_LARGE_CODE, head, tail)
}

/// Creates an error response if `unparsed` looks like a response with invalid JSON, so that its request
/// fails without waiting for the timeout. For example, Python's `json` module writes `NaN` by default.
pub fn error_for_invalid_json(unparsed: &str) -> Option<IncomingMessage> {
    let response_prefix = regex!(r#"^\{\s*(?:"(?:jsonrpc|id)"\s*:\s*[\d".]+\s*,\s*)*"result"\s*:"#);
    (response_prefix.is_match(unparsed) && unparsed.contains(r#""jsonrpc""#))
        .then(|| create_error_response(INVALID_JSON_CODE, unparsed, unparsed))?
}

fn create_error_response(code: ErrorCode, head: &str, tail: &str) -> Option<IncomingMessage> {
    let leading_id = regex!(r#"^\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*"?(\d+)"#);
    let trailing_id = regex!(r#""id"\s*:\s*"?(\d+)"?\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$"#);
    let id = leading_id.captures(head).or_else(|| trailing_id.captures(tail))?[1].parse().ok()?;
    Some(IncomingMessage::error(ErrorData::new(code, "", None), Some(RequestId::Number(id))))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    /// Returns the non-protocol prefix of `text`, and the decoded messages as JSON.
    fn decode_to_json(text: &str) -> (&str, Value) {
        let (unparsed, messages) = decode_messages(text);
        (unparsed, json!(messages))
    }

    fn make_response(result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": 1, "result": result })
    }

    #[test]
    fn nonstandard_messages_are_decoded() {
        let error = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32603, "message": "\"no\"" } });
        let cases = [
            (r#"{"id":1,"result":{"a":1},"error":null}"#, json!([make_response(json!({ "a": 1 }))])),
            (r#"{"jsonrpc":"2.0","id":1,"result":null}"#, json!([make_response(json!({}))])),
            (
                r#"[{"id":1,"result":1},{"id":1,"result":2}]"#,
                json!([make_response(json!(1)), make_response(json!(2))]),
            ),
            (r#"{"jsonrpc":"2.0","id":1,"error":"no"}"#, json!([error])),
            (
                r#"{"id":1,"result":"\ud83d\ude00 \\ud83d \ud83d"}"#,
                json!([make_response(json!("😀 \\ud83d \u{fffd}"))]),
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(decode_to_json(text), ("", expected));
        }
    }

    #[test]
    fn log_line_is_not_decoded_as_response() {
        for line in ["booting", "[1, 2]", r#"{"id":1,"error":"slow query"}"#, r#"{"level":30,"id":1}"#] {
            assert_eq!(decode_to_json(line), (line, json!([])));
        }
    }

    #[test]
    fn oversized_response_id_is_extracted_from_head_or_tail() {
        let extract_id = |head, tail| json!(error_for_oversized(head, tail))["id"].clone();
        assert_eq!(extract_id(r#"{"jsonrpc": "2.0", "id": 7, "result""#, r#"{"id":3}}}"#), 7);
        assert_eq!(extract_id(r#"{"result":{"id":3,"#, "\"}]},\"jsonrpc\":\"2.0\",\"id\":7}\n"), 7);
        assert_eq!(extract_id(r#"{"method":"log","params":{"id":3,"#, r#""id":3}}"#), Value::Null);
    }

    #[test]
    fn invalid_response_fails_its_request_but_invalid_log_line_does_not() {
        let extract_id = |unparsed| json!(error_for_invalid_json(unparsed))["id"].clone();
        assert_eq!(extract_id(r#"{"jsonrpc": "2.0", "id": 7, "result": {"mean": NaN}}"#), 7);
        assert_eq!(extract_id(r#"{"result":{"mean":NaN},"jsonrpc":"2.0","id":7}"#), 7);
        assert_eq!(extract_id(r#"{"jsonrpc":"2.0","id":7,"method":"tools/ca"#), Value::Null);
        assert_eq!(extract_id(r#"{"id":7,"result":NaN}"#), Value::Null);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn message_is_decoded_after_any_prefix(unparsed in r#"[a-z{}\[\]":é]{0,30}"#, text in r#"(\PC|\\ud8|\{"id")*"#) {
            let message = make_response(json!({ "text": text }));
            let line = format!("{unparsed}{message}");
            prop_assert_eq!(decode_to_json(&line), (unparsed.as_str(), json!([message])));
        }
    }
}
