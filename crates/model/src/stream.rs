//! Reads a streamed or non-streamed HTTP response into a [`ReplyBuilder`].

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};
use tenon_config::surrogates::SurrogateJoiner;
use tokio::{task::JoinHandle, time::timeout};

use crate::{
    StopReason,
    api::ProviderCodec,
    failure::{Failure, FailureKind},
    http::{
        BodyError, MAX_BODY_BYTES, create_size_failure, limit_body_stream, parse_response_json, read_json,
    },
    reply_builder::ReplyBuilder,
};

/// Limit on the raw stream, in which each token has a few hundred bytes of framing.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// How long to wait for trailing stream events after the reply is complete.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads `response` into `builder` and returns as soon as the reply is complete. A connection is reused only
/// after its body is fully read, so any remaining bytes are drained by the returned task.
pub async fn read_reply(
    response: Response,
    codec: &dyn ProviderCodec,
    builder: &mut ReplyBuilder<'_>,
) -> Result<Option<JoinHandle<()>>, Failure> {
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok());
    let has_content_type = |expected| content_type.is_some_and(|actual| actual.starts_with(expected));
    if has_content_type("text/html") {
        return Err(Failure::new(FailureKind::NotFound, "the response is an HTML page"));
    }
    if has_content_type("application/json") {
        codec.decode_response(&read_json(response).await?, builder)?;
        let is_reply = builder.stop.is_some() || !builder.parts.is_empty();
        return is_reply
            .then_some(None)
            .ok_or_else(|| Failure::new(FailureKind::NotFound, "no reply in the response"));
    }

    // Some servers omit the blank line that terminates the last event.
    let bytes = limit_body_stream(response, MAX_STREAM_BYTES)
        .chain(stream::once(ready(Ok(Bytes::from_static(b"\n\n")))));
    let (mut events, mut joiner) = (SseByteStream::new(bytes), SurrogateJoiner::default());
    while !builder.is_complete {
        let event = match builder.stop {
            None => events.next().await.ok_or_else(|| Failure::new_transient("the stream ended early"))?,
            // Only the usage and the end marker remain, and not every server sends them.
            Some(_) => match timeout(TRAILER_TIMEOUT, events.next()).await {
                Ok(Some(Ok(event))) => Ok(event),
                _ => return Ok(None),
            },
        };
        read_event(&event.map_err(convert_sse_error)?, &mut joiner, codec, builder)?;
    }
    if let Some(None) = events.next().now_or_never() {
        return Ok(None);
    }
    let drain = events.try_for_each(|_| ready(Ok(())));
    Ok(Some(tokio::spawn(timeout(TRAILER_TIMEOUT, drain).map(drop))))
}

fn read_event(
    event: &Sse,
    joiner: &mut SurrogateJoiner,
    codec: &dyn ProviderCodec,
    builder: &mut ReplyBuilder,
) -> Result<(), Failure> {
    match event.data.as_deref().unwrap_or_default().trim() {
        "" => {}
        "[DONE]" => builder.mark_complete(StopReason::Done),
        _ if event.event.as_deref() == Some("ping") => {}
        data if data.len() > MAX_BODY_BYTES => return Err(create_size_failure()),
        data => codec.decode_event(&parse_response_json(&joiner.repair_event(data))?, builder)?,
    }
    if builder.is_too_large() { Err(create_size_failure()) } else { Ok(()) }
}

fn convert_sse_error(error: sse_stream::Error) -> Failure {
    match error {
        sse_stream::Error::Body(cause) => cause
            .downcast::<BodyError>()
            .map_or_else(|cause| Failure::new_transient(cause.to_string()), |cause| (*cause).into()),
        malformed => Failure::new_transient(format!("malformed event stream: {malformed}")),
    }
}
