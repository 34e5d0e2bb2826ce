//! Redaction of server credentials.

use std::{cmp::Reverse, sync::Mutex};

use crate::lock_mutex;

/// Shorter values are not redacted, because they occur by chance in ordinary text.
const MIN_SECRET_LENGTH: usize = 8;

/// The credentials that have been passed to servers.
#[derive(Default)]
pub struct Secrets(Mutex<Vec<String>>);

impl Secrets {
    /// Registers each line of `value` as a separate secret, because logs are redacted line by line.
    pub fn insert(&self, value: &str) {
        let mut secrets = lock_mutex(&self.0);
        for line in value.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_LENGTH) {
            if !secrets.iter().any(|secret| secret == line) {
                secrets.push(line.into());
            }
        }
        // Longest first, so that a secret that contains another one is redacted completely.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub fn to_vec(&self) -> Vec<String> {
        lock_mutex(&self.0).clone()
    }

    /// Replaces each secret in `text` with `[hidden]`.
    pub fn redact_text(&self, mut text: String) -> String {
        for secret in lock_mutex(&self.0).iter() {
            if text.contains(secret) {
                text = text.replace(secret, "[hidden]");
            }
        }
        text
    }
}
