//! Sends the prompt, closes the session, and prints the result.

use std::collections::BTreeSet;

use tenon_client::SessionClient;
use tenon_protocol::{
    ErrorCode, Refusal, RefusedBy, Request, RequestError, RequestResult, Response, SessionMessage,
};
use tokio_util::sync::CancellationToken;

use crate::{
    error::HeadlessError,
    input::read_prompt,
    printer::{EventPrinter, OutputFormat},
    summary::{RunSummary, encode_refusal},
};

pub struct HeadlessOptions {
    /// The value of `-p` and the positional prompt, as far as they were given.
    pub prompt_arguments: Vec<String>,
    pub format: OutputFormat,
    /// Interrupts the turn when it is cancelled.
    pub cancel: CancellationToken,
}

/// Runs one turn in `client`'s session, which must be non-interactive, and closes the session.
pub async fn run_headless(client: SessionClient, options: HeadlessOptions) -> Result<(), HeadlessError> {
    let HeadlessOptions { prompt_arguments, format, cancel } = options;
    let mut run = HeadlessRun { client, printer: EventPrinter::new(format), summary: RunSummary::default() };
    let result = run.run_turn(prompt_arguments, &cancel).await;

    let no_interrupt = CancellationToken::new();
    if format != OutputFormat::Text
        && let Ok(Response::ServerStatuses { servers }) =
            run.send_request(Request::GetServerStatuses, &no_interrupt).await
    {
        run.summary.servers = servers;
    }
    let _ = run.send_request(Request::Close, &no_interrupt).await;

    let HeadlessRun { printer, mut summary, .. } = run;
    let result = result.and_then(|()| Ok(check_no_approval_was_needed(&printer.refusals)?));
    summary.session = printer.session_id;
    summary.denied = printer.refusals.iter().map(encode_refusal).collect();
    summary.error = result.as_ref().err().map(ToString::to_string);
    match format {
        OutputFormat::Text => tenon_console::print_result(&summary.result)?,
        OutputFormat::Json | OutputFormat::StreamJson => tenon_console::print_json(&summary)?,
    }
    result
}

struct HeadlessRun {
    client: SessionClient,
    printer: EventPrinter,
    summary: RunSummary,
}

impl HeadlessRun {
    async fn run_turn(
        &mut self,
        prompt_arguments: Vec<String>,
        cancel: &CancellationToken,
    ) -> Result<(), HeadlessError> {
        let prompt = cancel.run_until_cancelled(read_prompt(prompt_arguments)).await;
        let prompt = prompt.ok_or_else(RequestError::from_interrupt)??;
        if let Response::Turn(turn) = self.send_request(prompt, cancel).await? {
            (self.summary.result, self.summary.usage) = (turn.answer, turn.usage);
            turn.error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Sends `request`, and prints events until its response arrives. Interrupts it once `cancel` is cancelled.
    async fn send_request(&mut self, request: Request, cancel: &CancellationToken) -> RequestResult {
        let (id, mut was_interrupted) = (self.client.send(request), false);
        loop {
            let message = tokio::select! {
                biased;
                message = self.client.recv() => message,
                () = cancel.cancelled(), if !was_interrupted => {
                    was_interrupted = true;
                    self.client.send(Request::Interrupt { request: id });
                    continue;
                }
            };
            match message.as_ref().map(|(_, message)| &**message) {
                Some(SessionMessage::Event { event }) => self.printer.print_event(event),
                Some(SessionMessage::Response { request, result }) if *request == id => {
                    return result.clone();
                }
                Some(SessionMessage::Response { .. }) => {}
                None => return Err(RequestError::session_closed()),
            }
        }
    }
}

/// Fails if a call was refused because nobody could approve it, and names the flags that would allow it.
fn check_no_approval_was_needed(refusals: &[Refusal]) -> Result<(), RequestError> {
    let unapproved_calls = refusals.iter().filter(|refusal| refusal.by == RefusedBy::NonInteractive);
    let Some(first_call) = unapproved_calls.clone().next() else { return Ok(()) };
    let rules: BTreeSet<_> = unapproved_calls.flat_map(|refusal| &refusal.rules).collect();
    let flags: String =
        rules.iter().map(|rule| format!(" --allow '{}'", rule.replace('\'', r"'\''"))).collect();
    let fix = if rules.is_empty() {
        format!(": {}", first_call.reason)
    } else {
        format!("\n  To allow it, add:{flags}")
    };
    let message = format!("an approval was needed, and nobody could give it{fix}");
    Err(RequestError::new(ErrorCode::PermissionDenied, message))
}
