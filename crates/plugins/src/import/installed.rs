//! Finds the plugins that another agent has installed and enabled for the user.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tenon_config::files;
use tenon_protocol::Diagnostic;

use super::{agents::AgentLayout, servers};

/// A plugin's ID (`NAME@MARKETPLACE`) and its directory, if known.
type InstalledPlugin = (String, Option<PathBuf>);

pub fn list_plugins(agent: &AgentLayout) -> Result<Vec<InstalledPlugin>, Diagnostic> {
    match agent.name {
        "claude-code" => list_claude_plugins(&agent.directory),
        "codex" => list_codex_plugins(&agent.directory),
        _ => Ok(Vec::new()),
    }
}

fn read_config(file: &Path) -> Result<Value, Diagnostic> {
    let document = servers::parse_json_or_toml(file, &files::read_text(file)?.unwrap_or_default())?;
    Ok(document.map_or(Value::Null, |document| document.to_value()))
}

fn list_claude_plugins(directory: &Path) -> Result<Vec<InstalledPlugin>, Diagnostic> {
    let records = read_config(&directory.join("plugins/installed_plugins.json"))?;
    let Some(records) = records["plugins"].as_object() else { return Ok(Vec::new()) };
    let settings = read_config(&directory.join("settings.json"))?;
    let locate = |(id, record): (&String, &Value)| {
        let mut records = record.as_array().map_or(std::slice::from_ref(record), Vec::as_slice).iter();
        let record = records.find(|record| record["scope"].as_str().is_none_or(|scope| scope == "user"));
        (id.clone(), record.and_then(|record| record["installPath"].as_str()).map(PathBuf::from))
    };
    Ok(records.iter().filter(|(id, _)| settings["enabledPlugins"][id.as_str()] == true).map(locate).collect())
}

fn list_codex_plugins(directory: &Path) -> Result<Vec<InstalledPlugin>, Diagnostic> {
    let cache = directory.join("plugins/cache");
    let settings = if cache.is_dir() { read_config(&directory.join("config.toml"))? } else { Value::Null };
    let find_newest_version = |id: &str| {
        let (name, marketplace) = id.split_once('@')?;
        let versions =
            fs::read_dir(cache.join(marketplace).join(name)).ok()?.flatten().map(|entry| entry.path());
        versions
            .filter(|path| path.is_dir())
            .max_by_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok())
    };
    let enabled = settings["plugins"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, config)| config["enabled"] != false);
    Ok(enabled.map(|(id, _)| (id.clone(), find_newest_version(id))).collect())
}
