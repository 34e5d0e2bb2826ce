//! Redacts credentials from text before it reaches a model, a log or the screen.
//!
//! Redaction is by content: every likely secret file in the project, and every version of one in git's history,
//! contributes its credentials to one matcher, so it does not matter which command or format prints them.
//!
//! It has two steps. A `scan_*` function learns the credentials in files that have changed, and uses the blocking
//! thread pool only if one has. A `redact_*` function replaces the known credentials without any I/O.

mod extraction;
mod git_history;
mod git_repository;
mod heuristics;
mod history_filter;
mod known_secrets;
mod protected_lines;
mod redactor;
mod secret_files;
mod shapes;

pub use self::{
    history_filter::HistoryFilter,
    redactor::{SecretRedactor, find_placeholder_in_json},
};
