//! Pairs a device whose pairing code was valid: asks the local user if necessary, and issues a session token.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tenon_client::{ClientKind, SessionClient};
use tenon_protocol::{Diagnostic, Question, QuestionAnswer, QuestionInput, Request, RequestId, Response};
use tokio::time::timeout;

use crate::{
    access::PairingOptions, devices::Device, grant::DeviceGrant, random::generate_verification_code,
    state::ServerState, wire::PairingMessage,
};

/// How long a new device waits for confirmation in the terminal.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_mins(2);

/// Returns the messages for the device: its verification code if confirmation is required, then the outcome.
/// Dropping the stream withdraws the question. `device_key` identifies a device that has paired before.
pub async fn pair_device(
    state: Arc<ServerState>,
    options: PairingOptions,
    device_name: String,
    device_key: &str,
) -> BoxStream<'static, PairingMessage> {
    if let Some(known_device) = state.access.devices.record_pairing(device_key).await.transpose() {
        let outcome = complete_pairing(&state, known_device.map(|device| (device, device_key.into())));
        return stream::iter([outcome]).boxed();
    }
    let verification_code = options.requires_confirmation.then(generate_verification_code);
    let waiting =
        verification_code.clone().map(|verification_code| PairingMessage::Waiting { verification_code });
    let outcome = async move {
        if let Some(verification_code) = verification_code
            && !confirm_pairing(&state.local_client, &device_name, &verification_code).await
        {
            tracing::debug!("pairing was not confirmed");
            return PairingMessage::Refused { reason: "Pairing was not confirmed in the terminal.".into() };
        }
        complete_pairing(&state, state.access.devices.add_device(device_name).await)
    };
    stream::iter(waiting).chain(stream::once(outcome)).boxed()
}

/// Cancels a request when dropped. The session ignores the cancellation of a request that has finished.
struct CancelOnDrop<'a> {
    client: &'a SessionClient,
    request: RequestId,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.client.send(Request::Cancel { request: self.request });
    }
}

/// Returns `true` if the local user confirms within [`CONFIRMATION_TIMEOUT`].
async fn confirm_pairing(client: &SessionClient, device_name: &str, verification_code: &str) -> bool {
    let question = Question {
        title: "Pair a new device?".into(),
        body: format!(
            "{device_name} has opened the link. It will be able to do all that you can do here.\n\
             Pair it only if your own device shows {verification_code}."
        ),
        input: QuestionInput::Choice { options: vec!["No".into(), "Yes, pair it".into()] },
    };
    let mut reader = client.clone_after(client.last_sequence());
    let request = client.send(Request::AskLocalUser { question });
    let _cancel_on_drop = CancelOnDrop { client, request };
    let response = timeout(CONFIRMATION_TIMEOUT, reader.wait_for_response(request)).await;
    matches!(response, Ok(Ok(Response::Answer { answer: QuestionAnswer::Chosen { index: 1 } })))
}

/// `stored_device` is the device with its key, or the reason that it could not be stored.
fn complete_pairing(
    state: &ServerState,
    stored_device: Result<(Device, String), Diagnostic>,
) -> PairingMessage {
    let (Device { id, name, .. }, device_key) = match stored_device {
        Ok(stored_device) => stored_device,
        Err(diagnostic) => return PairingMessage::Refused { reason: diagnostic.to_string() },
    };
    tracing::debug!(device = id, "device paired");
    let markdown = format!("Paired {name}. If that is not yours: `/remote revoke {id}`");
    state.local_client.send(Request::Announce { markdown });
    let grant = DeviceGrant::new(id, state.local_client.connect(ClientKind::Remote));
    PairingMessage::Paired { device_key, token: state.access.issue_token(grant) }
}
