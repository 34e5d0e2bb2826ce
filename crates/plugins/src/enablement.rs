//! Stores which plugins the user has enabled or disabled, by name.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use tenon_config::{Paths, files};
use tenon_protocol::Diagnostic;

#[derive(Default, Serialize, Deserialize)]
struct EnablementState {
    version: u32,
    enabled: BTreeMap<String, bool>,
}

pub fn get_state_file(paths: &Paths) -> PathBuf {
    paths.data.join("plugins.json")
}

pub(crate) fn load_choices(paths: &Paths) -> Result<BTreeMap<String, bool>, Diagnostic> {
    Ok(files::read_state::<EnablementState>(&get_state_file(paths))?.unwrap_or_default().enabled)
}

/// Returns the names of the disabled plugins. Reads the state file, so it can be newer than a snapshot.
pub fn list_disabled(paths: &Paths) -> Vec<String> {
    load_choices(paths)
        .into_iter()
        .flatten()
        .filter_map(|(plugin, is_enabled)| (!is_enabled).then_some(plugin))
        .collect()
}

/// Stores whether `plugin` is enabled. `None` removes the stored choice.
pub(crate) fn save_choice(paths: &Paths, plugin: &str, enabled: Option<bool>) -> Result<(), Diagnostic> {
    files::update_state(&get_state_file(paths), |state: &mut EnablementState| {
        state.version = 1;
        state.enabled.remove(plugin);
        state.enabled.extend(enabled.map(|enabled| (plugin.into(), enabled)));
    })
}
