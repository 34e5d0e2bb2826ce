//! Opening, replacing and locking a session's conversation.

use tenon_agent::{Agent, Record, find_session, generate_session_id};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{ErrorCode, Event, RequestError};
use tokio::sync::{MappedMutexGuard, MutexGuard};
use tokio_util::sync::CancellationToken;

use crate::{options::ConversationTarget, replay::convert_records_to_events, state::SessionState};

/// Waits until no other request uses the agent, and gives it the model that was chosen last. Opens the
/// conversation if the session has none yet.
pub async fn lock_agent<'a>(
    state: &'a SessionState,
    cancel: &CancellationToken,
) -> Result<MappedMutexGuard<'a, Agent>, RequestError> {
    let mut slot = state.agent.lock().await;
    if cancel.is_cancelled() {
        return Err(RequestError::from_interrupt());
    }
    let model = state.get_model()?;
    if slot.is_none() {
        open_conversation(state, &mut slot, state.next_conversation.take()).await?;
    }
    let mut agent = MutexGuard::map(slot, |slot| slot.as_mut().expect("opened above"));
    agent.set_model(model);
    Ok(agent)
}

/// Replaces the agent in `slot` with one for `target`, and publishes the new transcript. On failure, the
/// current conversation stays open.
pub async fn open_conversation(
    state: &SessionState,
    slot: &mut Option<Agent>,
    target: ConversationTarget,
) -> Result<(), RequestError> {
    let (runtime, model, frontend) = (state.runtime.clone(), state.get_model()?, state.frontend.clone());
    let (mut replay_events, mut diagnostics) = (Vec::new(), Vec::new());
    let agent = match target {
        ConversationTarget::New => Agent::new(generate_session_id(), runtime, model, frontend),
        ConversationTarget::NewWithId(id) => Agent::new(id, runtime, model, frontend),
        ConversationTarget::Latest | ConversationTarget::Saved(_) => {
            let id_prefix = if let ConversationTarget::Saved(prefix) = target { Some(prefix) } else { None };
            let paths = state.workspace.paths.clone();
            let saved = run_blocking(move || find_session(&paths, id_prefix.as_deref())).await?;
            if slot.as_ref().is_some_and(|agent| agent.id() == saved.id) {
                return Err(RequestError::new(ErrorCode::InvalidRequest, "that session is already open"));
            }
            Agent::from_saved(saved, runtime, model, frontend, |contents| {
                diagnostics = contents.diagnostics.clone();
                if state.options.interactive {
                    replay_events = convert_records_to_events(&contents.records);
                }
            })
            .await?
        }
    };
    // At startup there is no transcript to clear, and the warnings shown so far must stay.
    if let Some(previous_agent) = slot {
        state.publish_event(Event::Cleared);
        previous_agent.close().await;
    }
    replay_events.into_iter().for_each(|event| state.publish_event(event));
    state.publish_event(Event::SessionStarted {
        session: agent.id().into(),
        model: agent.model().id().into(),
        mode: state.runtime.permissions.mode(),
    });
    diagnostics
        .iter()
        .take(MAX_REPORTED_DAMAGED_LINES)
        .for_each(|diagnostic| state.publish_warning(diagnostic));
    state.conversation_id.replace(Some(agent.id().into()));
    *slot = Some(agent);
    Ok(())
}

const MAX_REPORTED_DAMAGED_LINES: usize = 5;

/// Replaces every client's transcript with that of `records`.
pub fn publish_transcript(state: &SessionState, records: &[Record]) {
    state.publish_event(Event::Cleared);
    convert_records_to_events(records).into_iter().for_each(|event| state.publish_event(event));
}
