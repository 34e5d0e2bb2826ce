//! Standard directories, settings, project trust and atomic file writes. This crate spawns no process.
//!
//! Loaders return the valid entries together with diagnostics for the rest, so one invalid entry never
//! prevents the others from loading.

pub mod api_keys;
pub mod approvals;
pub mod edit;
mod extensions;
pub mod file_names;
pub mod files;
mod hook;
pub mod json;
mod keys;
mod listen;
mod paths;
pub mod placeholders;
mod provider;
pub mod referenced_files;
mod server;
mod settings;
pub mod surrogates;
mod template;
pub mod trust;

pub use extensions::{Extensions, RuleKind, RuleText};
pub use hook::{ClaudeHook, Hook, HookEvent};
pub use listen::ListenConfig;
pub use paths::Paths;
pub use provider::{Api, Provider};
pub use server::{Expose, OAuth, Remote, RemoteKind, Server, Stdio, Transport};
pub use settings::{Settings, load_project, load_user, settings_schema};
pub use template::{Template, UnsetVariable};

/// Returns the candidate closest to `word` by edit distance, if it is close enough to be a typo.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_EDIT_DISTANCE: usize = 3;
    let normalize = |text: &str| text.trim().to_lowercase().replace(['_', '-'], "");
    let word = normalize(word);
    // Skip much shorter candidates: the distance is at least the length difference, and costs O(n * m).
    let length = word.chars().count();
    let candidates = candidates.into_iter().filter(|name| length <= name.len() + MAX_EDIT_DISTANCE);
    let scored = candidates.map(|name| (strsim::osa_distance(&word, &normalize(name)), name));
    scored
        .filter(|(distance, name)| *distance <= (name.len() / 3).clamp(1, MAX_EDIT_DISTANCE))
        .min()
        .map(|(_, name)| name)
}
