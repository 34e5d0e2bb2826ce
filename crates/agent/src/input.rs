//! The messages that a user sends to an agent.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tenon_protocol::Content;

/// A user message.
pub struct Prompt {
    /// The content sent to the model.
    pub content: Vec<Content>,
    /// The input before expansion. If set, the transcript shows it instead of `content`.
    pub original_input: Option<String>,
}

/// Messages that the user sends during a turn. They are appended before the next model request.
#[derive(Clone, Default)]
pub struct SteeringQueue(Arc<Mutex<VecDeque<Prompt>>>);

impl SteeringQueue {
    pub fn push(&self, prompt: Prompt) {
        self.0.lock().expect("not poisoned").push_back(prompt);
    }

    /// Removes and returns the oldest queued message.
    pub fn pop(&self) -> Option<Prompt> {
        self.0.lock().expect("not poisoned").pop_front()
    }
}
