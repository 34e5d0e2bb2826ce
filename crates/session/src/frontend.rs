//! The session's implementation of the runtime's [`Frontend`]: it publishes events to the clients, and
//! turns each approval or question into a pending entry that any client can answer.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use futures::future::BoxFuture;
use serde_json::Value;
use tenon_client::EventPublisher;
use tenon_config::Settings;
use tenon_protocol::{
    ApprovalDecision, ApprovalRequest, Elicitation, ElicitationAnswer, Event, Question, QuestionAnswer,
    QuestionId, QuestionInput, SessionStatus,
};
use tenon_runtime::Frontend;

use crate::pending::PendingQuestions;

/// After a cold start of at least this length, the user has probably switched to another window.
const COLD_START_NOTIFY_THRESHOLD_MS: u64 = 10_000;

pub struct SessionFrontend {
    pub publisher: EventPublisher,
    pub approvals: PendingQuestions<ApprovalDecision>,
    pub questions: PendingQuestions<QuestionAnswer>,
    interactive: bool,
    notifications_enabled: AtomicBool,
    /// True until `/remote` has been suggested or used.
    should_suggest_remote: AtomicBool,
    status: Mutex<SessionStatus>,
    last_question_id: AtomicU64,
    cold_start_elapsed_ms: AtomicU64,
}

/// Closes a question when it is dropped, whether the question was answered or its asker was cancelled.
struct OpenQuestion<'a, T> {
    id: QuestionId,
    pending: &'a PendingQuestions<T>,
    publisher: &'a EventPublisher,
}

impl<T> Drop for OpenQuestion<'_, T> {
    fn drop(&mut self) {
        self.pending.remove(self.id);
        self.publisher.publish_event(Event::QuestionClosed { id: self.id });
    }
}

impl SessionFrontend {
    pub fn new(
        publisher: EventPublisher,
        settings: &Settings,
        interactive: bool,
        has_remote_control: bool,
    ) -> Self {
        Self {
            publisher,
            approvals: PendingQuestions::default(),
            questions: PendingQuestions::default(),
            interactive,
            notifications_enabled: settings.notifications.into(),
            should_suggest_remote: (has_remote_control && settings.remote_offer).into(),
            status: Mutex::default(),
            last_question_id: AtomicU64::new(0),
            cold_start_elapsed_ms: AtomicU64::new(0),
        }
    }

    /// Applies `update` to the status, and publishes the result if it differs.
    pub fn update_status(&self, update: impl FnOnce(&mut SessionStatus)) {
        let mut status = self.status.lock().expect("not poisoned");
        let previous = status.clone();
        update(&mut status);
        if *status != previous {
            self.publisher.publish_event(Event::Status { status: status.clone() });
        }
    }

    pub fn set_notifications(&self, enabled: bool) {
        self.notifications_enabled.store(enabled, Relaxed);
    }

    pub fn disable_remote_suggestion(&self) {
        self.should_suggest_remote.store(false, Relaxed);
    }

    /// Returns the index of the option that the user chose, or `None` if they dismissed the question.
    pub async fn ask_choice(
        &self,
        title: &str,
        body: &str,
        options: &[impl ToString + Sync],
    ) -> Option<usize> {
        let input = QuestionInput::Choice { options: options.iter().map(ToString::to_string).collect() };
        match self.ask_question(Question { title: title.into(), body: body.into(), input }, false).await {
            QuestionAnswer::Chosen { index } if index < options.len() => Some(index),
            _ => None,
        }
    }

    /// Returns `true` if the user chose "Yes".
    pub async fn ask_confirmation(&self, title: &str, body: &str) -> bool {
        self.ask_choice(title, body, &["No", "Yes"]).await == Some(1)
    }

    /// Returns the trimmed text that the user typed, or `None` if it is empty or they dismissed the question.
    pub async fn ask_text(&self, title: &str, body: &str, secret: bool) -> Option<String> {
        let question =
            Question { title: title.into(), body: body.into(), input: QuestionInput::Text { secret } };
        match self.ask_question(question, false).await {
            QuestionAnswer::Text { text } if !text.trim().is_empty() => Some(text.trim().into()),
            _ => None,
        }
    }

    /// If `is_local_only` is true, remote devices neither see nor answer the question. Dropping the future
    /// withdraws the question.
    pub async fn ask_question(&self, question: Question, is_local_only: bool) -> QuestionAnswer {
        let create_event = |id| Event::QuestionAsked { id, question };
        let answer = self.wait_for_answer(&self.questions, is_local_only, create_event).await;
        answer.unwrap_or(QuestionAnswer::Dismissed)
    }

    async fn wait_for_answer<T>(
        &self,
        pending: &PendingQuestions<T>,
        is_local_only: bool,
        create_event: impl FnOnce(QuestionId) -> Event,
    ) -> Option<T> {
        let id = QuestionId(self.last_question_id.fetch_add(1, Relaxed) + 1);
        let answer = pending.insert(id, is_local_only);
        let _open_question = OpenQuestion { id, pending, publisher: &self.publisher };
        if is_local_only {
            self.publisher.publish_locally(create_event(id));
        } else {
            self.publisher.publish_event(create_event(id));
        }
        answer.await.ok()
    }

    async fn ask_elicitation(&self, elicitation: Elicitation) -> ElicitationAnswer {
        match elicitation {
            Elicitation::Form { server, message, schema } => {
                let title = format!("The server {server} asks");
                let question = Question { title, body: message, input: QuestionInput::Form { schema } };
                match self.ask_question(question, false).await {
                    QuestionAnswer::Form { values } => ElicitationAnswer::Accept { content: values },
                    _ => ElicitationAnswer::Cancel,
                }
            }
            Elicitation::Url { server, message, url } => {
                let title = format!("The server {server} asks you to visit a page");
                let options = ["Decline", "I have visited it"];
                match self.ask_choice(&title, &format!("{message}\n\n{url}"), &options).await {
                    Some(1) => ElicitationAnswer::Accept { content: Value::Null },
                    Some(_) => ElicitationAnswer::Decline,
                    None => ElicitationAnswer::Cancel,
                }
            }
        }
    }
}

impl Frontend for SessionFrontend {
    fn emit_event(&self, event: Event) {
        match event {
            Event::Reply { usage, .. } if self.interactive && usage.input_tokens > 0 => {
                let context_tokens = usage.input_tokens.saturating_add(usage.output_tokens);
                self.update_status(|status| status.context_tokens = context_tokens);
            }
            Event::Waking { elapsed_ms } => {
                self.cold_start_elapsed_ms.store(elapsed_ms, Relaxed);
                if self.should_suggest_remote.swap(false, Relaxed) {
                    let markdown =
                        "No need to wait here: `/remote` lets you continue from your phone.".into();
                    self.publisher.publish_event(Event::Info { markdown });
                }
            }
            Event::Awake => {
                let was_slow = self.cold_start_elapsed_ms.swap(0, Relaxed) >= COLD_START_NOTIFY_THRESHOLD_MS;
                if was_slow && self.notifications_enabled.load(Relaxed) {
                    self.publisher.publish_event(Event::Notify { text: "The model is ready".into() });
                }
            }
            _ => {}
        }
        self.publisher.publish_event(event);
    }

    fn request_approval(&self, approval: ApprovalRequest) -> BoxFuture<'_, ApprovalDecision> {
        Box::pin(async {
            if !self.interactive {
                return ApprovalDecision::NonInteractive;
            }
            let create_event = |id| Event::ApprovalRequested { id, approval };
            let decision = self.wait_for_answer(&self.approvals, false, create_event).await;
            decision.unwrap_or(ApprovalDecision::Deny { reason: String::new() })
        })
    }

    fn request_elicitation(&self, elicitation: Elicitation) -> BoxFuture<'_, ElicitationAnswer> {
        Box::pin(async {
            if self.interactive {
                self.ask_elicitation(elicitation).await
            } else {
                ElicitationAnswer::Decline
            }
        })
    }
}
