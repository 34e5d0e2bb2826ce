//! HTTP routes: the page's static files, which contain no session data, and its three API endpoints.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Path, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};

use crate::{devices::derive_device_name, feed, grant::DeviceGrant, pairing, state::ServerState};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 64;
const MAX_MESSAGES_PER_CHUNK: usize = 64;

/// Expands to a slice of (URL path, media type, contents) for files in `page/`.
macro_rules! embed_files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/", $name), $media_type, include_str!(concat!("../page/", $name))),)*)*]
    };
}

const STATIC_FILES: &[(&str, &str, &str)] = embed_files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "layout.css" "content.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8":
        "main.js" "composer.js" "connection.js" "displays.js" "dom.js" "form.js" "markdown.js" "network.js"
        "outbox.js" "pairing.js" "panel.js" "questions.js" "responses.js" "scrolling.js" "transcript.js";
};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SECURITY_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub fn build_router(state: Arc<ServerState>) -> Router {
    let files = STATIC_FILES.iter().fold(Router::new(), |router, &(path, media_type, text)| {
        let file = get(async move || ([(header::CONTENT_TYPE, media_type)], text));
        router.route(path.trim_end_matches("index.html"), file)
    });
    files
        .route("/pair", post(handle_pair))
        .route("/feed/{after}", get(handle_feed))
        .route("/requests", post(handle_request))
        .layer(middleware::from_fn_with_state(state.clone(), check_origin))
        .with_state(state)
}

/// Middleware that rejects a foreign `Host` or `Origin`, and adds the security headers to other responses.
async fn check_origin(State(state): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let origin = headers.contains_key("origin").then(|| get_header(headers, "origin"));
    if !state.page_url.allows_request(get_header(headers, "host"), origin) {
        tracing::debug!("request from a foreign host or origin rejected");
        let message = "Tenon does not accept this host or origin. To use it, set `url` in `remoteListen`.";
        return (StatusCode::FORBIDDEN, message).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn get_bearer_token(headers: &HeaderMap) -> &str {
    get_header(headers, "authorization").strip_prefix("Bearer ").unwrap_or_default()
}

/// Extractor that authenticates the session token before the request body is read.
struct Authenticated(Arc<DeviceGrant>);

impl FromRequestParts<Arc<ServerState>> for Authenticated {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, state: &Arc<ServerState>) -> Result<Self, StatusCode> {
        let grant = state.access.find_grant(get_bearer_token(&request.headers)).await;
        grant.map(Self).ok_or(StatusCode::UNAUTHORIZED)
    }
}

/// Streams `messages` as newline-delimited JSON.
fn create_ndjson_response(messages: impl Stream<Item: Serialize + Send> + Send + 'static) -> Response {
    let chunks = messages.ready_chunks(MAX_MESSAGES_PER_CHUNK).map(|messages| {
        let mut chunk = Vec::new();
        for message in &messages {
            serde_json::to_writer(&mut chunk, message).expect("a wire message is serializable");
            chunk.push(b'\n');
        }
        Ok::<_, Infallible>(chunk)
    });
    ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks)).into_response()
}

/// Exchanges the pairing code in the `Authorization` header for a session token.
async fn handle_pair(State(state): State<Arc<ServerState>>, headers: HeaderMap) -> Response {
    let Some(options) = state.access.redeem_code(get_bearer_token(&headers)) else {
        tracing::debug!("pairing code is unknown, used or expired");
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let device_name = derive_device_name(get_header(&headers, "user-agent"));
    let device_key = get_header(&headers, "device-key");
    create_ndjson_response(pairing::pair_device(state, options, device_name, device_key).await)
}

async fn handle_feed(
    State(state): State<Arc<ServerState>>,
    Authenticated(grant): Authenticated,
    Path(after): Path<u64>,
) -> Response {
    create_ndjson_response(feed::stream_messages(state, grant, after))
}

#[derive(Deserialize)]
struct RequestBody {
    /// Identical in each retry of this request. The feed repeats it with the response.
    idempotency_key: String,
    request: tenon_protocol::Request,
}

/// Forwards a request to the session, which decides whether a device may send it.
async fn handle_request(Authenticated(grant): Authenticated, Json(body): Json<RequestBody>) -> StatusCode {
    // The device may have been revoked while the body was being read.
    if grant.revoked.is_cancelled() {
        return StatusCode::UNAUTHORIZED;
    }
    if body.idempotency_key.len() > MAX_IDEMPOTENCY_KEY_BYTES {
        return StatusCode::UNPROCESSABLE_ENTITY;
    }
    grant.send_once(body.idempotency_key, body.request);
    StatusCode::NO_CONTENT
}
