//! Storage for the API keys that `tenon login` saves.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use tenon_protocol::Diagnostic;

use crate::{Paths, files};

#[derive(Serialize, Deserialize)]
struct ApiKeyFile {
    version: u32,
    keys: BTreeMap<String, String>,
}

impl Default for ApiKeyFile {
    fn default() -> Self {
        Self { version: 1, keys: BTreeMap::new() }
    }
}

pub fn get_key_file_path(paths: &Paths) -> PathBuf {
    paths.secrets().join("providers.json")
}

fn read_api_keys(paths: &Paths) -> Result<BTreeMap<String, String>, Diagnostic> {
    Ok(files::read_state::<ApiKeyFile>(&get_key_file_path(paths))?.unwrap_or_default().keys)
}

pub fn store_api_key(paths: &Paths, provider: &str, key: &str) -> Result<(), Diagnostic> {
    files::update_state(&get_key_file_path(paths), |stored: &mut ApiKeyFile| {
        stored.keys.insert(provider.into(), key.trim().into());
    })
}

/// Deletes the stored API key of `provider`. Returns `true` if one existed.
pub fn delete_api_key(paths: &Paths, provider: &str) -> Result<bool, Diagnostic> {
    files::update_state(&get_key_file_path(paths), |stored: &mut ApiKeyFile| {
        stored.keys.remove(provider).is_some()
    })
}

/// Returns all stored API keys, for redaction.
pub fn load_api_keys(paths: &Paths) -> Vec<String> {
    read_api_keys(paths).unwrap_or_default().into_values().collect()
}

pub fn load_api_key(paths: &Paths, provider: &str) -> Result<Option<String>, Diagnostic> {
    Ok(read_api_keys(paths)?.remove(provider))
}
