//! Per-project storage for the allow rules that the user saved by answering "always".

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{Extensions, Paths, RuleKind, RuleText, files};

#[derive(Default, Serialize, Deserialize)]
struct SavedApprovals {
    version: u32,
    /// The project path. Informational only: it identifies the project to a person reading the file.
    project: String,
    allow: Vec<String>,
}

pub fn get_state_file(paths: &Paths) -> PathBuf {
    paths.project_state_file("approvals")
}

pub fn load_rules(paths: &Paths) -> Extensions {
    let file = get_state_file(paths);
    let mut extensions = Extensions::default();
    match files::read_state::<SavedApprovals>(&file) {
        Ok(saved) => {
            let to_allow_rule =
                |text| RuleText { kind: RuleKind::Allow, text, source: SourceLocation::from_file(&file) };
            extensions.rules.extend(saved.unwrap_or_default().allow.into_iter().map(to_allow_rule));
        }
        Err(diagnostic) => extensions.report_diagnostic(diagnostic, false),
    }
    extensions
}

pub fn save_rule(paths: &Paths, rule: &str) -> Result<(), Diagnostic> {
    update_rules(paths, |allow| {
        if !allow.iter().any(|saved| saved == rule) {
            allow.push(rule.into());
        }
    })
}

/// Removes `rule` from the saved rules. Returns `true` if it was present.
pub fn remove_rule(paths: &Paths, rule: &str) -> Result<bool, Diagnostic> {
    update_rules(paths, |allow| allow.extract_if(.., |saved| saved == rule).count() > 0)
}

fn update_rules<R>(paths: &Paths, modify: impl FnOnce(&mut Vec<String>) -> R) -> Result<R, Diagnostic> {
    files::update_state(&get_state_file(paths), |saved: &mut SavedApprovals| {
        (saved.version, saved.project) = (1, paths.project.display().to_string());
        modify(&mut saved.allow)
    })
}
