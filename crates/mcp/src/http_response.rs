//! Reads HTTP responses, for the transports and for OAuth.

use reqwest::{Response, header::CONTENT_TYPE};

use crate::error::Failure;

pub fn is_event_stream(response: &Response) -> bool {
    let content_type =
        response.headers().get(CONTENT_TYPE).and_then(|content_type| content_type.to_str().ok());
    content_type.is_some_and(|content_type| content_type.to_lowercase().starts_with("text/event-stream"))
}

/// Reads the response body. Fails if it is larger than `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(connection_lost_failure)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Failure::MessageTooLarge);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn connection_lost_failure(error: reqwest::Error) -> Failure {
    Failure::ConnectionLost(format!("dropped the connection: {}", tenon_net::describe_error(error)))
}
