//! Sends HTTP requests, reads size-limited bodies, and converts error responses into [`Failure`]s.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::{Timestamp, fmt::rfc2822};
use reqwest::{RequestBuilder, Response, header::HeaderMap};
use serde_json::Value;
use tenon_config::surrogates;

use crate::failure::{Failure, FailureKind, parse_seconds};

/// Limit on a non-streamed response body, and on a single stream event.
pub const MAX_BODY_BYTES: usize = 16 << 20;

/// Sends `request`. A non-2xx response is returned as a `Failure`.
pub async fn send_request(request: RequestBuilder) -> Result<Response, Failure> {
    check_status(request.send().await?).await
}

/// Like [`send_request`], but retries once without delay if the connection was closed. A server may close
/// a pooled connection at any time, as llama-server does after each stream, so this is not a failure.
pub async fn send_on_reused_connection(request: RequestBuilder) -> Result<Response, Failure> {
    let retry_request = request.try_clone();
    match (request.send().await, retry_request) {
        (Err(error), Some(retry_request)) if !error.is_connect() && !error.is_timeout() => {
            send_request(retry_request).await
        }
        (response, _) => check_status(response?).await,
    }
}

async fn check_status(response: Response) -> Result<Response, Failure> {
    if response.status().is_success() { Ok(response) } else { Err(read_failure(response).await) }
}

/// Reads and classifies the error `response`.
pub async fn read_failure(response: Response) -> Failure {
    let status = response.status();
    let retry_after = parse_retry_after(response.headers(), Timestamp::now());
    let location = response
        .headers()
        .get("location")
        .and_then(|header_value| response.url().join(header_value.to_str().ok()?).ok());
    let body = read_body(response).await.unwrap_or_default();
    let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
    let mut failure = Failure::from_body(Some(status.as_u16()), &body);
    if let Some(target) = location.filter(|_| status.is_redirection()) {
        let origin = target.origin().ascii_serialization();
        failure.message =
            format!("the server redirects to {origin}{}, and redirects are not followed", target.path());
    } else if failure.message.trim().is_empty() || failure.message.trim_start().starts_with('<') {
        failure.message = status.canonical_reason().unwrap_or("no reason given").into();
    }
    Failure { retry_after: retry_after.or(failure.retry_after), ..failure }
}

fn parse_retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let get_header = |name: &str| headers.get(name)?.to_str().ok();
    let duration_until = |date| {
        Some(now.duration_until(rfc2822::parse(date).ok()?.timestamp()).try_into().unwrap_or_default())
    };
    let from_millis_header = get_header("retry-after-ms")
        .and_then(parse_seconds)
        .map(|millis_as_seconds| millis_as_seconds / 1000);
    from_millis_header.or_else(|| {
        get_header("retry-after").and_then(|text| parse_seconds(text).or_else(|| duration_until(text)))
    })
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error(transparent)]
    Transport(#[from] reqwest::Error),
    #[error("too large")]
    TooLarge,
}

impl From<BodyError> for Failure {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Transport(error) => error.into(),
            BodyError::TooLarge => create_size_failure(),
        }
    }
}

pub fn create_size_failure() -> Failure {
    Failure::new(FailureKind::Rejected, "the response is larger than the limit for a reply")
}

pub fn limit_body_stream(
    response: Response,
    mut remaining_bytes: usize,
) -> impl Stream<Item = Result<Bytes, BodyError>> + Unpin {
    response.bytes_stream().map(move |chunk| {
        let chunk = chunk?;
        remaining_bytes = remaining_bytes.checked_sub(chunk.len()).ok_or(BodyError::TooLarge)?;
        Ok(chunk)
    })
}

async fn read_body(response: Response) -> Result<Vec<u8>, Failure> {
    Ok(limit_body_stream(response, MAX_BODY_BYTES).map_ok(Vec::from).try_concat().await?)
}

pub async fn read_json(response: Response) -> Result<Value, Failure> {
    parse_response_json(&surrogates::repair_surrogates(&String::from_utf8_lossy(&read_body(response).await?)))
}

pub fn parse_response_json(json: &str) -> Result<Value, Failure> {
    let value: Value = serde_json::from_str(json)
        .map_err(|error| Failure::new_transient(format!("the response contains malformed JSON: {error}")))?;
    if !value["error"].is_null() || value["type"] == "error" || value["object"] == "error" {
        return Err(Failure::from_body(None, &value));
    }
    Ok(value)
}
