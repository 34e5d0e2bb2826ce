//! Sends approval requests and questions to the editor as permission requests or elicitation forms. A
//! question that the editor cannot show is dismissed, so none stays pending.

use std::{collections::HashMap, future::pending};

use agent_client_protocol::{JsonRpcMessage, v1::schema::*};
use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, LocalBoxFuture, abortable},
    stream::FuturesUnordered,
};
use serde_json::{Value, json};
use tenon_client::SessionClient;
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Question, QuestionAnswer, QuestionId, QuestionInput, Request,
    escape_control_chars, round_to_doubles,
};

use crate::{markdown::format_code_block, rpc::EditorConnection, transcript::Transcript};

/// The most options that are shown as buttons. A choice with more options uses a form.
const MAX_BUTTON_OPTIONS: usize = 24;
const UNSUPPORTED_QUESTION_MESSAGE: &str = "This editor cannot show this question. Run `tenon` in a terminal to answer it there; \
    `tenon login PROVIDER` stores an API key, and `tenon plugins login NAME` logs in to a server.";

pub struct QuestionManager {
    editor: EditorConnection,
    session_id: SessionId,
    client: SessionClient,
    supports_forms: bool,
    pending: HashMap<QuestionId, PendingQuestion>,
    answers: FuturesUnordered<Abortable<LocalBoxFuture<'static, Request>>>,
    /// Set for the rest of the turn once the user dismisses a choice. Onboarding would otherwise ask again.
    is_dismissing_choices: bool,
}

struct PendingQuestion {
    kind: QuestionKind,
    /// Aborting drops the request, which cancels it in the editor.
    abort_handle: AbortHandle,
}

#[derive(PartialEq)]
enum QuestionKind {
    Approval { call_id: String },
    Choice,
    Form,
}

impl QuestionManager {
    pub fn new(
        editor: EditorConnection,
        session_id: SessionId,
        client: SessionClient,
        supports_forms: bool,
    ) -> Self {
        let (pending, answers) = Default::default();
        Self { editor, session_id, client, supports_forms, pending, answers, is_dismissing_choices: false }
    }

    pub fn begin_turn(&mut self) {
        self.is_dismissing_choices = false;
    }

    /// Waits for the editor's next answer and sends it to the session. Cancel safe.
    pub async fn forward_next_answer(&mut self) {
        let Some(answer) = self.answers.next().await else { return pending().await };
        if let Ok(request) = answer {
            if let Request::Answer { id, answer: QuestionAnswer::Dismissed } = &request {
                self.is_dismissing_choices |=
                    self.pending.get(id).is_some_and(|question| question.kind == QuestionKind::Choice);
            }
            self.client.send(request);
        }
    }

    /// Dismisses every pending question. An interrupt cancels approval requests, but not startup questions.
    pub fn dismiss_all(&mut self) {
        self.is_dismissing_choices = true;
        let questions = self
            .pending
            .iter()
            .filter(|(_, question)| !matches!(question.kind, QuestionKind::Approval { .. }));
        questions.for_each(|(id, _)| self.dismiss_question(*id));
    }

    fn dismiss_question(&self, id: QuestionId) {
        self.client.send(Request::Answer { id, answer: QuestionAnswer::Dismissed });
    }

    pub fn close_question(&mut self, id: QuestionId, transcript: &Transcript) {
        let Some(PendingQuestion { kind, abort_handle }) = self.pending.remove(&id) else { return };
        abort_handle.abort();
        let completed = ToolCallUpdateFields::new().status(ToolCallStatus::Completed);
        transcript.update_call(match kind {
            QuestionKind::Approval { call_id } => transcript.calls.build_in_progress_update(&call_id),
            QuestionKind::Choice => Some(ToolCallUpdate::new(format_tool_call_id(id), completed)),
            QuestionKind::Form => None,
        });
    }

    pub fn request_approval(&mut self, id: QuestionId, approval: &ApprovalRequest, transcript: &Transcript) {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
        let ApprovalRequest { call_id, rules, in_script, .. } = approval;
        let rejection = ApprovalDecision::Deny { reason: String::new() };
        let mut options = vec![(PermissionOption::new("once", "Allow", AllowOnce), ApprovalDecision::Once)];
        if *in_script {
            let option = PermissionOption::new("script", "Allow for the rest of the script", AllowOnce);
            options.push((option, ApprovalDecision::ForScript));
        }
        if !rules.is_empty() {
            let name = format!("Always allow {}", escape_control_chars(&rules.join(" and ")));
            options.push((
                PermissionOption::new("always", name, AllowAlways),
                ApprovalDecision::Always { rules: rules.clone() },
            ));
        }
        options.push((PermissionOption::new("reject", "Reject", RejectOnce), rejection.clone()));
        let selection = self.request_choice(transcript.calls.build_approval_update(approval), options);
        let request =
            selection.map(move |decision| Request::Approve { id, decision: decision.unwrap_or(rejection) });
        self.track_question(id, QuestionKind::Approval { call_id: call_id.clone() }, request);
    }

    pub fn ask_question(
        &mut self,
        id: QuestionId,
        Question { title, body, input }: &Question,
        transcript: &mut Transcript,
    ) {
        let (kind, response) = match input {
            QuestionInput::Choice { .. } if self.is_dismissing_choices => return self.dismiss_question(id),
            QuestionInput::Choice { options } if options.len() <= MAX_BUTTON_OPTIONS => {
                let call = ToolCall::new(format_tool_call_id(id), title)
                    .content(vec![format_code_block("", body).into()]);
                transcript.send(SessionUpdate::ToolCall(call.clone()));
                let build_option = |(index, name): (usize, &String)| {
                    let option = PermissionOption::new(
                        index.to_string(),
                        escape_control_chars(name),
                        PermissionOptionKind::AllowOnce,
                    );
                    (option, QuestionAnswer::Chosen { index })
                };
                let dismiss = PermissionOption::new("dismiss", "Dismiss", PermissionOptionKind::RejectOnce);
                let options = options
                    .iter()
                    .enumerate()
                    .map(build_option)
                    .chain([(dismiss, QuestionAnswer::Dismissed)]);
                (
                    QuestionKind::Choice,
                    Some(self.request_choice(call.into(), options.collect()).boxed_local()),
                )
            }
            input => (QuestionKind::Form, self.request_form(format!("{title}\n\n{body}"), input)),
        };
        let Some(response) = response else {
            transcript.send_paragraph(&format!(
                "{}\n{UNSUPPORTED_QUESTION_MESSAGE}",
                format_code_block("", &format!("{title}\n\n{body}"))
            ));
            self.is_dismissing_choices = true;
            return self.dismiss_question(id);
        };
        let request = response
            .map(move |answer| Request::Answer { id, answer: answer.unwrap_or(QuestionAnswer::Dismissed) });
        self.track_question(id, kind, request);
    }

    /// Sends a permission request with `options`, and resolves to the value paired with the selected option.
    fn request_choice<T: 'static>(
        &self,
        call: ToolCallUpdate,
        options: Vec<(PermissionOption, T)>,
    ) -> impl Future<Output = Option<T>> + use<T> {
        let offered = options.iter().map(|(option, _)| option.clone()).collect();
        let request =
            self.editor.send_request(RequestPermissionRequest::new(self.session_id.clone(), call, offered));
        async move {
            let RequestPermissionOutcome::Selected(selected) = request.block_task().await.ok()?.outcome
            else {
                return None;
            };
            options
                .into_iter()
                .find(|(option, _)| option.option_id == selected.option_id)
                .map(|(_, value)| value)
        }
    }

    /// Sends an elicitation form. Returns `None` if the editor does not support forms, or if `input` is a
    /// secret, which ACP forbids in forms.
    fn request_form(
        &self,
        message: String,
        input: &QuestionInput,
    ) -> Option<LocalBoxFuture<'static, Option<QuestionAnswer>>> {
        let single_field_schema =
            |field| json!({ "type": "object", "properties": { "answer": field }, "required": ["answer"] });
        let mut schema = match input {
            _ if !self.supports_forms => return None,
            QuestionInput::Text { secret: true } => return None,
            QuestionInput::Text { secret: false } => single_field_schema(json!({ "type": "string" })),
            QuestionInput::Choice { options } => {
                single_field_schema(json!({ "type": "string", "enum": options }))
            }
            QuestionInput::Form { schema } => schema.clone(),
        };
        round_to_doubles(&mut schema);
        let scope = ElicitationSessionScope::new(self.session_id.clone());
        let form = ElicitationFormMode::new(scope, serde_json::from_value(schema).ok()?);
        let request = CreateElicitationRequest::new(form, escape_control_chars(&message));
        // The typed response would convert the answer's numbers to doubles.
        let request = self.editor.send_request(request.to_untyped_message().ok()?);
        let input = input.clone();
        Some(Box::pin(async move {
            let response =
                request.block_task().await.ok().filter(|response| response["action"] == "accept")?;
            let values = Value::Object(response["content"].as_object().cloned().unwrap_or_default());
            Some(match input {
                QuestionInput::Form { .. } => QuestionAnswer::Form { values },
                QuestionInput::Text { .. } => {
                    QuestionAnswer::Text { text: values["answer"].as_str()?.into() }
                }
                QuestionInput::Choice { options } => QuestionAnswer::Chosen {
                    index: options.iter().position(|option| values["answer"] == **option)?,
                },
            })
        }))
    }

    fn track_question(
        &mut self,
        id: QuestionId,
        kind: QuestionKind,
        answer: impl Future<Output = Request> + 'static,
    ) {
        let (answer, abort_handle) = abortable(answer.boxed_local());
        self.pending.insert(id, PendingQuestion { kind, abort_handle });
        self.answers.push(answer);
    }
}

/// A permission request must name a tool call, so a choice is shown as a call with this ID.
fn format_tool_call_id(id: QuestionId) -> String {
    format!("question-{}", id.0)
}
