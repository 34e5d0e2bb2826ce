//! `Prompt`: runs a turn, or steers the one that is running.

use base64::{Engine, prelude::BASE64_STANDARD};
use tenon_agent::Prompt;
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Content, ErrorCode, Event, RequestError, RequestResult, Response, TurnResult};
use tenon_runtime::{CallContext, prepare_image};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    conversation::lock_agent,
    expansion::{check_command_exists, expand_prompt},
    onboarding::ask_for_model,
    opening::start_required_servers,
    state::{ActiveTurn, SessionState},
};

/// The fields of [`tenon_protocol::Request::Prompt`].
pub struct PromptInput {
    pub text: String,
    pub attachments: Vec<Content>,
    pub piped_text: String,
}

pub async fn run_prompt(
    state: &SessionState,
    input: PromptInput,
    cancel: &CancellationToken,
) -> RequestResult {
    if input.text.is_empty() && input.attachments.is_empty() && input.piped_text.is_empty() {
        return Ok(Response::Done);
    }
    let preconditions = cancel.run_until_cancelled(check_preconditions(state, &input.text)).await;
    preconditions.ok_or_else(RequestError::from_interrupt)??;

    let turn_context = state.active_turn.borrow().as_ref().map(|turn| turn.call_context.clone());
    let context = match turn_context {
        Some(context) if !context.cancel.is_cancelled() => context,
        _ => lock_agent(state, cancel).await?.create_call_context(cancel.clone()),
    };
    let prompt = build_prompt(state, input, &context).await?;

    // Expansion can wait for approvals, so a turn may have started or ended in the meantime.
    let delivery = match &mut *state.active_turn.borrow_mut() {
        Some(turn) if !turn.call_context.cancel.is_cancelled() => {
            let (sender, receiver) = oneshot::channel();
            state.publish_event(Event::Queued { text: prompt.original_input.clone().unwrap_or_default() });
            turn.steering.push(prompt);
            turn.delivery_senders.push(sender);
            Ok(receiver)
        }
        _ => Err(prompt),
    };
    match delivery {
        Ok(receiver) => match receiver.await {
            Ok(true) => Ok(Response::Done),
            _ => Err(RequestError::new(
                ErrorCode::Interrupted,
                "the turn ended before the model received this prompt",
            )),
        },
        Err(prompt) => run_turn(state, prompt, cancel).await.map(Response::Turn),
    }
}

/// Checks that `text` names no unknown command, and that there is a model. An interactive session asks for
/// a missing model. A non-interactive one has nobody to renew trust, and starts its required servers here.
async fn check_preconditions(state: &SessionState, text: &str) -> Result<(), RequestError> {
    if state.options.interactive {
        check_command_exists(&state.runtime, text, true)?;
        if state.get_model().is_err() {
            ask_for_model(state).await;
        }
        return state.get_model().map(drop);
    }
    state.workspace.require_current_trust().await?;
    check_command_exists(&state.runtime, text, false)?;
    state.get_model()?;
    start_required_servers(state).await
}

async fn build_prompt(
    state: &SessionState,
    input: PromptInput,
    context: &CallContext,
) -> Result<Prompt, RequestError> {
    let PromptInput { text, attachments, piped_text } = input;
    let mut content = expand_prompt(&state.runtime, &text, context).await?;
    match content.as_mut_slice() {
        _ if piped_text.is_empty() => {}
        [Content::Text { text }] if text.is_empty() => *text = piped_text,
        [Content::Text { text }] => *text = format!("{text}\n\n{piped_text}"),
        _ => content.push(Content::from_text(piped_text)),
    }
    for attachment in attachments {
        content.push(run_blocking(|| prepare_attachment(attachment)).await?);
    }
    Ok(Prompt { original_input: Some(text), content })
}

/// Validates an image, and scales it down to the providers' limits. Text passes unchanged.
fn prepare_attachment(attachment: Content) -> Result<Content, RequestError> {
    let Content::Image { data, .. } = &attachment else { return Ok(attachment) };
    let create_error = |cause: &dyn std::error::Error| {
        RequestError::new(ErrorCode::InvalidRequest, format!("the image cannot be sent: {cause}"))
    };
    let bytes = BASE64_STANDARD.decode(data).map_err(|error| create_error(&error))?;
    prepare_image(&bytes).map_err(|error| create_error(&error))
}

async fn run_turn(
    state: &SessionState,
    prompt: Prompt,
    cancel: &CancellationToken,
) -> Result<TurnResult, RequestError> {
    let mut agent = lock_agent(state, cancel).await?;
    let steering = agent.steering();
    state.active_turn.replace(Some(ActiveTurn {
        steering: steering.clone(),
        call_context: agent.create_call_context(cancel.clone()),
        delivery_senders: Vec::new(),
    }));
    let mut turn = agent.run_turn(prompt, state.options.max_steps, cancel.clone()).await;
    // A steering prompt can arrive after the model's last step. It then starts a turn of its own.
    while turn.error.is_none()
        && let Some(prompt) = steering.pop()
    {
        turn = agent.run_turn(prompt, state.options.max_steps, cancel.clone()).await;
    }

    let senders = state.active_turn.take().map(|turn| turn.delivery_senders).unwrap_or_default();
    let delivered_count = senders.len() - std::iter::from_fn(|| steering.pop()).count();
    for (index, sender) in senders.into_iter().enumerate() {
        let _ = sender.send(index < delivered_count);
    }

    let mut error = turn.error;
    // Without a user to renew it, trust that was lost during the turn is the cause to report.
    if !state.options.interactive && !cancel.is_cancelled() {
        error = state.workspace.require_current_trust().await.err().map(Into::into).or(error);
    }
    Ok(TurnResult { answer: turn.answer, usage: agent.usage(), error })
}
