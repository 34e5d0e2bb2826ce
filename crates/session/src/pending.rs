//! Approvals and questions that are waiting for an answer.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
};

use tenon_client::ClientKind;
use tenon_protocol::{ErrorCode, QuestionId, RequestError};
use tokio::sync::oneshot;

/// The open questions that expect an answer of type `T`.
pub struct PendingQuestions<T>(Mutex<HashMap<QuestionId, PendingQuestion<T>>>);

struct PendingQuestion<T> {
    sender: oneshot::Sender<T>,
    is_local_only: bool,
}

impl<T> Default for PendingQuestions<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PendingQuestions<T> {
    /// Registers a question. If `is_local_only` is true, a remote device cannot answer it.
    pub fn insert(&self, id: QuestionId, is_local_only: bool) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        self.lock().insert(id, PendingQuestion { sender, is_local_only });
        receiver
    }

    pub fn remove(&self, id: QuestionId) {
        self.lock().remove(&id);
    }

    /// Delivers the first answer to question `id`. To a remote device, a local question looks closed.
    pub fn deliver_answer(&self, id: QuestionId, answer: T, client: ClientKind) -> Result<(), RequestError> {
        let mut questions = self.lock();
        let may_answer =
            questions.get(&id).is_some_and(|question| !question.is_local_only || client == ClientKind::Local);
        if may_answer && let Some(question) = questions.remove(&id) {
            let _ = question.sender.send(answer);
            return Ok(());
        }
        Err(RequestError::new(ErrorCode::Stale, "that question has already been answered or withdrawn"))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<QuestionId, PendingQuestion<T>>> {
        self.0.lock().expect("not poisoned")
    }
}
