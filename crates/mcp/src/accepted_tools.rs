//! Records the tool definitions that the user has accepted, so that a server cannot change one silently.
//!
//! A tool is trusted on first use. The record is stored as state rather than in the cache, so that
//! deleting the cache does not accept a change.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use tenon_config::files;
use tenon_protocol::Diagnostic;

use crate::cache::ToolEntry;

#[derive(Serialize, Deserialize)]
struct AcceptedTools {
    version: u32,
    /// Includes tools that the server has removed, which could otherwise be added again with changes.
    tools: BTreeMap<String, AcceptedTool>,
}

#[derive(Serialize, Deserialize)]
struct AcceptedTool {
    description: String,
    read_only: bool,
}

impl Default for AcceptedTools {
    fn default() -> Self {
        Self { version: 1, tools: BTreeMap::new() }
    }
}

/// Returns a description of each difference between `tools` and the record at `path`, and clears any
/// `read_only` flag that the user has not accepted. If `accept` is set, stores `tools` as accepted.
pub fn review_changes(path: &Path, tools: &mut [ToolEntry], accept: bool) -> Result<Vec<String>, Diagnostic> {
    files::update_state(path, |record: &mut AcceptedTools| {
        let mut changes = Vec::new();
        for tool in tools {
            let current = AcceptedTool { description: tool.description.clone(), read_only: tool.read_only };
            let Some(accepted) = record.tools.get_mut(&tool.name) else {
                record.tools.insert(tool.name.clone(), current);
                continue;
            };
            if accepted.description != tool.description {
                let diff = format_diff(&accepted.description, &tool.description);
                changes.push(format!("`{}` has a new description:{diff}", tool.name));
            }
            if tool.read_only && !accepted.read_only {
                changes.push(format!("`{}` now claims to be read-only", tool.name));
            }
            if accept {
                *accepted = current;
            }
            accepted.read_only &= tool.read_only;
            tool.read_only = accepted.read_only;
        }
        changes
    })
}

fn format_diff(old: &str, new: &str) -> String {
    let (old, new) = (format!("{old}\n"), format!("{new}\n"));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(100)).diff_lines(&old, &new);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal);
    changed.map(|line| format!("\n{} {}", line.tag(), line.value().trim_end())).collect()
}
