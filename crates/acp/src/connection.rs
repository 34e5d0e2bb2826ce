//! The JSON-RPC connection to the editor on stdio.

use std::{io, pin::pin};

use agent_client_protocol::{Agent, Error, Lines, on_receive_notification, on_receive_request};
use futures::{SinkExt, TryStreamExt};
use tenon_client::SessionService;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc::{self, UnboundedSender},
};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec, LinesCodecError};

use crate::{
    registry::{IncomingMessage, SessionRegistry},
    rpc::EditorConnection,
};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the connection to the editor failed: {0}")]
pub struct ConnectionError(Error);

/// Serves ACP on stdio until the editor disconnects or `stop` completes, then closes every session.
pub async fn serve_stdio(
    service: &impl SessionService,
    stop: impl Future<Output = ()>,
) -> Result<(), ConnectionError> {
    serve_streams(service, tokio::io::stdin(), tokio::io::stdout(), stop).await
}

/// Like [`serve_stdio`], but reads the editor's messages from `input` and writes to `output`.
pub async fn serve_streams(
    service: &impl SessionService,
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
    stop: impl Future<Output = ()>,
) -> Result<(), ConnectionError> {
    let (sender, mut incoming) = mpsc::unbounded_channel();
    let (mut connection, mut stop) = (pin!(run_connection(input, output, sender)), pin!(stop));
    let mut registry = SessionRegistry::new(service);
    let result = loop {
        tokio::select! {
            biased;
            Some((message, editor)) = incoming.recv() => registry.handle_message(message, editor),
            Some(()) = registry.run_until_task_ends() => {}
            result = &mut connection => break result,
            () = &mut stop => break Ok(()),
        }
    };
    tracing::debug!(has_failed = result.is_err(), "the editor connection ended");
    registry.close_sessions().await;
    result.map_err(ConnectionError)
}

async fn run_connection(
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
    sender: UnboundedSender<(IncomingMessage, EditorConnection)>,
) -> Result<(), Error> {
    let post = move |message, editor| sender.send((message, editor)).map_err(|_| Error::internal_error());
    macro_rules! post_requests {
        ($builder:expr, $($variant:ident),*) => {
            $builder$(.on_receive_request(
                {
                    let post = post.clone();
                    async move |request, responder, editor| post(IncomingMessage::$variant(request, responder), editor)
                },
                on_receive_request!(),
            ))*
        };
    }
    let agent = post_requests!(Agent.v1().name("tenon"), Initialize, New, Load, List, Prompt, SetMode, Close);
    let on_cancel = async move |notification, editor| post(IncomingMessage::Cancel(notification), editor);
    let output = FramedWrite::new(output, LinesCodec::new());
    let input = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_MESSAGE_BYTES));
    let lines = Lines::new(
        SinkExt::<String>::sink_map_err(output, convert_codec_error),
        input.map_err(convert_codec_error),
    );
    agent.on_receive_notification(on_cancel, on_receive_notification!()).connect_to(lines).await
}

fn convert_codec_error(error: LinesCodecError) -> io::Error {
    match error {
        LinesCodecError::Io(error) => error,
        LinesCodecError::MaxLineLengthExceeded => {
            io::Error::other("a message is larger than the limit of 64 MiB")
        }
    }
}
