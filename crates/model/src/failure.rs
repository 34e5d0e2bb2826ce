//! Classifies a failed request attempt, which determines whether it is retried.

use std::time::Duration;

use serde_json::Value;

// Providers share no error codes, so failures are classified by substrings of the lowercased response body.
const CONTEXT_OVERFLOW_PATTERNS: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "context size has been exceeded",
    "maximum context length",
    "maximum prompt length",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "exceeds the context window",
    "context window exceeded",
    "greater than the context length",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length of the messages",
];
const QUOTA_PATTERNS: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit balance",
    "insufficient balance",
    "usage_limit_reached",
    "api usage limits",
    "perday",
];
const TOOLS_UNSUPPORTED_PATTERNS: &[&str] =
    &["does not support tools", "support tool use", "requires --jinja", "--enable-auto-tool-choice"];
const AUTHENTICATION_PATTERNS: &[&str] = &["api_key_invalid", "authentication_error"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The connection could not be established.
    Unreachable,
    /// The same request may succeed on retry.
    Transient,
    ContextOverflow,
    QuotaExceeded,
    Authentication,
    ToolsUnsupported,
    /// The model or the API does not exist at this URL.
    NotFound,
    /// The request is invalid for another reason.
    Rejected,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: FailureKind,
    pub status: Option<u16>,
    /// The server's raw message. Must be sanitized before it is displayed.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The context window in tokens, if the server reported it.
    pub context_window: Option<u64>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into(), retry_after: None, context_window: None }
    }

    pub fn new_transient(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    /// Returns `true` if a scale-to-zero endpoint that is not running would fail this way.
    pub fn indicates_cold_start(&self) -> bool {
        self.kind == FailureKind::Unreachable || matches!(self.status, Some(502..=504))
    }

    /// Classifies the JSON error in `body`. For an error inside a stream, `status` is `None` and the
    /// error's `code` field is used instead.
    pub fn from_body(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let status = status
            .or_else(|| error["code"].as_u64().filter(|code| (400..600).contains(code))?.try_into().ok());
        let text = body.to_string().to_lowercase();
        let contains_any = |patterns: &[&str]| patterns.iter().any(|pattern| text.contains(pattern));
        let kind = match status {
            _ if contains_any(QUOTA_PATTERNS) => FailureKind::QuotaExceeded,
            Some(429) if contains_any(&["request too large"]) => FailureKind::ContextOverflow,
            Some(408 | 429) => FailureKind::Transient,
            _ if contains_any(CONTEXT_OVERFLOW_PATTERNS) => FailureKind::ContextOverflow,
            _ if contains_any(TOOLS_UNSUPPORTED_PATTERNS) => FailureKind::ToolsUnsupported,
            _ if contains_any(AUTHENTICATION_PATTERNS) => FailureKind::Authentication,
            Some(401 | 403) => FailureKind::Authentication,
            Some(402) => FailureKind::QuotaExceeded,
            Some(413) => FailureKind::ContextOverflow,
            Some(300..=399 | 404 | 405 | 501) => FailureKind::NotFound,
            Some(409 | 500..) => FailureKind::Transient,
            Some(_) => FailureKind::Rejected,
            None if contains_any(&["invalid_request", "invalid_prompt", "invalid_image"]) => {
                FailureKind::Rejected
            }
            None => FailureKind::Transient,
        };
        let mut message =
            error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into);
        // OpenRouter's `message` only reports that the upstream provider failed. The cause is in `raw`.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let mut details = error["details"].as_array().into_iter().flatten();
        let retry_after =
            details.find_map(|detail| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
        Self {
            kind,
            status,
            message,
            retry_after,
            context_window: error["n_ctx"]
                .as_u64()
                .or_else(|| parse_context_window(&text))
                .filter(|&tokens| tokens > 0),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() {
            Self::new(FailureKind::Unreachable, tenon_net::describe_error(error))
        } else if error.is_timeout() {
            Self::new_transient("no data received within `stallTimeout`")
        } else {
            Self::new_transient(format!("connection lost: {}", tenon_net::describe_error(error)))
        }
    }
}

/// Extracts the context window size, in tokens, from the error message `text`.
fn parse_context_window(text: &str) -> Option<u64> {
    let prefixes = [
        "maximum context length is ",
        "maximum prompt length is ",
        "number of tokens allowed (",
        " tokens > ",
    ];
    let suffix = prefixes.into_iter().find_map(|prefix| text.split_once(prefix))?.1;
    suffix.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
