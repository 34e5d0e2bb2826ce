//! The HTTP+SSE transport of revision 2024-11-05: one event stream delivers all server messages, and its
//! `endpoint` event gives the URL for POST requests.

use std::sync::Arc;

use futures::future::BoxFuture;
use reqwest::{Method, StatusCode};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use super::{
    ClientTransport, CloseReason, IncomingQueue, MessageSender,
    endpoint::{HttpEndpoint, HttpRequest},
    events::EventReader,
    lines::Frame,
};
use crate::{error::Failure, http_response::is_event_stream, log::ServerLog, wire::OutgoingMessage};

struct SseSender {
    endpoint: Arc<HttpEndpoint>,
    post_url: Url,
    close_reason: Arc<CloseReason>,
    stop_guard: DropGuard,
}

pub async fn open_transport(
    endpoint: Arc<HttpEndpoint>,
    log: Arc<ServerLog>,
) -> Result<ClientTransport, Failure> {
    let response = endpoint.send(&endpoint.new_request(Method::GET)).await?;
    let (base_url, is_stream) = (response.url().clone(), is_event_stream(&response));
    let mut events = EventReader::new(response);
    let post_url = loop {
        let event = if is_stream { events.next_event().await } else { None };
        let event = event.ok_or_else(|| {
            Failure::InvalidResponse("it is not an SSE stream that names an endpoint".into())
        })?;
        if let ("endpoint", Frame::Complete(data)) = (event.name.as_str(), event.data)
            && let Ok(post_url) = base_url.join(&String::from_utf8_lossy(&data))
        {
            break post_url;
        }
    };
    endpoint.check_origin(&post_url)?;

    let (queue, incoming) = IncomingQueue::new(log);
    let (close_reason, stop) = (Arc::new(CloseReason::new()), CancellationToken::new());
    let sender = SseSender {
        endpoint,
        post_url,
        close_reason: close_reason.clone(),
        stop_guard: stop.clone().drop_guard(),
    };
    tokio::spawn(async move {
        while let Some(Some(event)) = stop.run_until_cancelled(events.next_event()).await {
            if matches!(event.name.as_str(), "" | "message") {
                queue.push_frame(event.data).await;
            }
        }
        let _ = close_reason.set(Failure::ConnectionLost("closed the connection".into()));
    });
    Ok(ClientTransport { sender: Arc::new(sender), incoming })
}

impl MessageSender for SseSender {
    fn send(self: Arc<Self>, message: OutgoingMessage) -> BoxFuture<'static, Result<(), Failure>> {
        Box::pin(async move {
            let http_request =
                HttpRequest { url: self.post_url.clone(), ..self.endpoint.new_post_request(&message)? };
            let failure = match self.endpoint.send(&http_request).await {
                Err(Failure::Http { status: StatusCode::NOT_FOUND, .. }) => Failure::SessionExpired,
                Err(failure @ Failure::NeedsLogin { scopes: None, .. }) => failure,
                result => return result.map(drop),
            };
            let _ = self.close_reason.set(failure.clone());
            Err(failure)
        })
    }

    fn close_reason(&self) -> &CloseReason {
        &self.close_reason
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.stop_guard.token().cancel();
        Box::pin(async {})
    }
}
