//! The result of reading a plugin or a settings directory.

use std::sync::Arc;

use tenon_config::Extensions;
use tenon_protocol::Diagnostic;

use crate::{Entry, EntryKind};

/// The contents of a plugin or a settings directory.
#[derive(Debug, Default)]
pub struct Components {
    pub entries: Vec<Arc<Entry>>,
    /// The servers, hooks, rules and diagnostics.
    pub extensions: Extensions,
    /// The names of the features that Tenon does not support and therefore skipped.
    pub unsupported: Vec<String>,
}

impl Components {
    pub fn entries_of_kind(&self, kind: EntryKind) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    /// Returns `extensions` merged with the rules and hooks of every entry: all that could be run or allowed.
    pub fn all_extensions(&self) -> Extensions {
        let mut extensions = self.extensions.clone();
        self.entries.iter().for_each(|entry| extensions.extend(entry.extensions.clone()));
        extensions
    }

    pub(crate) fn mark_unsupported(&mut self, feature: String) {
        if !self.unsupported.contains(&feature) {
            self.unsupported.push(feature);
        }
    }

    /// Converts `result` to an `Option`, reporting the diagnostic on error.
    pub(crate) fn ok_or_report<T>(
        &mut self,
        result: Result<T, Diagnostic>,
        affects_guard: bool,
    ) -> Option<T> {
        result.map_err(|diagnostic| self.extensions.report_diagnostic(diagnostic, affects_guard)).ok()
    }
}
