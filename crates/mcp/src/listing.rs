//! The tools, prompts and instructions that a server provides.

use std::{
    collections::HashMap,
    fs::File,
    ops::Range,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Listing {
    /// Excludes tools that are filtered out by `enabled_tools` or `disabled_tools`.
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub instructions: Option<String>,
    /// Synthetic tools for the server's resources. They can be called, but are not listed or searched.
    pub resource_tools: Vec<Tool>,
    /// Whether the server uses MCP revision 2026-07-28. Selects the first handshake of the next connection.
    pub(crate) is_modern: bool,
    /// Warnings about tools that were skipped or repaired.
    pub(crate) notes: Vec<String>,
    /// How the tools differ from those that the user accepted.
    pub changes: Vec<String>,
    /// Hash of the listing data that the server sent.
    pub digest: String,
    pub(crate) index_by_name: OnceLock<HashMap<String, usize>>,
}

#[derive(Debug, Clone)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// Whether the server marks the tool as read-only. If the server added the mark after the tool's first
    /// listing, this stays `false` until the user accepts the change.
    pub read_only: bool,
    pub(crate) store: Arc<DefinitionStore>,
    /// Byte range of the tool's JSON definition in `store`.
    pub(crate) span: Range<usize>,
}

/// Concatenated tool definitions. They make up most of a listing's size, so they are parsed on demand.
#[derive(Debug)]
pub(crate) enum DefinitionStore {
    Memory(String),
    /// Kept open, so that it stays valid when another process replaces the cache. Loading the listing has
    /// read the whole file into the page cache, so a definition is read without `run_blocking`.
    File {
        file: File,
        start: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub arguments: Vec<PromptArgument>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PromptArgument {
    pub name: String,
    pub description: Option<String>,
    #[serde(default)]
    pub required: bool,
}

impl Listing {
    /// Returns the server's tools, then the synthetic resource tools.
    pub fn callable_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().chain(&self.resource_tools)
    }

    /// Returns the server's tool `name`. Synthetic resource tools are not included.
    pub fn get_tool(&self, name: &str) -> Option<&Tool> {
        Some(&self.tools[self.get_tool_index(name)?])
    }

    /// Returns the index of the tool `name` in `tools`.
    pub fn get_tool_index(&self, name: &str) -> Option<usize> {
        let build_index =
            || self.tools.iter().enumerate().map(|(index, tool)| (tool.name.clone(), index)).collect();
        self.index_by_name.get_or_init(build_index).get(name).copied()
    }
}

impl Tool {
    /// Returns the input schema, with `type` always set to `object`.
    pub fn input_schema(&self) -> Value {
        let mut schema = self.read_field("inputSchema").filter(Value::is_object).unwrap_or_else(|| json!({}));
        schema["type"] = "object".into();
        schema
    }

    pub fn output_schema(&self) -> Option<Value> {
        self.read_field("outputSchema").filter(Value::is_object)
    }

    /// Returns the field `name` of the definition that the server sent.
    pub(crate) fn read_field(&self, name: &str) -> Option<Value> {
        let mut definition: Value = match &*self.store {
            DefinitionStore::Memory(text) => serde_json::from_str(text.get(self.span.clone())?).ok()?,
            DefinitionStore::File { file, start } => {
                let mut bytes = vec![0; self.span.len()];
                tenon_platform::fs::read_exact_at(file, &mut bytes, start + self.span.start as u64).ok()?;
                serde_json::from_slice(&bytes).ok()?
            }
        };
        Some(definition.get_mut(name)?.take())
    }
}
