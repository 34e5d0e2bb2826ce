//! The on-disk cache of a listing. A file contains a line with the digest, a line of JSON with the
//! [`CacheIndex`], the concatenated tool definitions, and a CRC-32 checksum.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use tenon_config::{Server, files};
use tenon_platform::blocking::assert_blocking_allowed;

use crate::{
    listing::{DefinitionStore, Listing, Prompt, Tool},
    resource_tools::create_resource_tools,
};

const FORMAT_VERSION: u32 = 1;
const DIGEST_LENGTH: usize = 64;

/// A listing without the tool definitions. It includes disabled tools, so that it stays valid when
/// `enabled_tools` or `disabled_tools` changes.
#[derive(Default, Serialize, Deserialize)]
pub struct CacheIndex {
    version: u32,
    #[serde(skip)]
    pub digest: String,
    pub instructions: Option<String>,
    pub has_resources: bool,
    pub is_modern: bool,
    pub notes: Vec<String>,
    pub changes: Vec<String>,
    pub prompts: Vec<Prompt>,
    pub tools: Vec<ToolEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct ToolEntry {
    pub name: String,
    pub description: String,
    pub read_only: bool,
    /// Byte length of the tool's definition, which is stored directly after that of the previous entry.
    pub length: usize,
}

impl CacheIndex {
    /// Returns a warning for each name in `enabled_tools` or `disabled_tools` that matches no tool. A
    /// misspelled name in `disabled_tools` would otherwise silently leave the tool enabled.
    fn check_configured_names(&self, resource_tools: &[Tool], server: &Server) -> Vec<String> {
        let tool_names =
            || self.tools.iter().map(|tool| &*tool.name).chain(resource_tools.iter().map(|tool| &*tool.name));
        let configured_names = server.enabled_tools.iter().flatten().chain(&server.disabled_tools);
        let format_warning = |name: &String| {
            let hint = tenon_config::did_you_mean(name, tool_names())
                .map(|suggestion| format!("; did you mean `{suggestion}`?"));
            format!(
                "{} names `{name}`, which is not one of its tools{}",
                server.source,
                hint.unwrap_or_default()
            )
        };
        configured_names.filter(|name| tool_names().all(|tool| tool != *name)).map(format_warning).collect()
    }

    pub fn into_listing(mut self, store: DefinitionStore, server: &Server) -> Listing {
        let mut resource_tools =
            Vec::from_iter(self.has_resources.then(create_resource_tools).into_iter().flatten());
        self.notes.extend(self.check_configured_names(&resource_tools, server));
        resource_tools.retain(|tool| {
            server.is_tool_enabled(&tool.name) && self.tools.iter().all(|entry| entry.name != tool.name)
        });
        let (store, mut end) = (Arc::new(store), 0);
        let to_tool = |ToolEntry { name, description, read_only, length }| {
            end += length;
            Tool { name, description, read_only, store: store.clone(), span: end - length..end }
        };
        Listing {
            tools: self
                .tools
                .into_iter()
                .map(to_tool)
                .filter(|tool| server.is_tool_enabled(&tool.name))
                .collect(),
            prompts: self.prompts,
            instructions: self.instructions,
            resource_tools,
            is_modern: self.is_modern,
            notes: self.notes,
            changes: self.changes,
            digest: self.digest,
            index_by_name: OnceLock::new(),
        }
    }
}

/// Returns the cached listing and the time the server last confirmed it, or `None` if the file is
/// missing, corrupt or in another format version.
pub fn load_listing(path: &Path, server: &Server) -> Option<(Listing, SystemTime)> {
    assert_blocking_allowed();
    let file = File::open(path).ok()?;
    let metadata = file.metadata().ok()?;
    let mut bytes = Vec::new();
    (&file).read_to_end(&mut bytes).ok()?;
    let (contents, checksum) = bytes.split_last_chunk()?;
    if crc32fast::hash(contents).to_le_bytes() != *checksum {
        return None;
    }
    let (digest, after_digest) = str::from_utf8(contents).ok()?.split_once('\n')?;
    let (index_json, definitions) = after_digest.split_once('\n')?;
    let index = CacheIndex { digest: digest.into(), ..serde_json::from_str(index_json).ok()? };
    if index.version != FORMAT_VERSION {
        return None;
    }
    let start = (contents.len() - definitions.len()) as u64;
    Some((index.into_listing(DefinitionStore::File { file, start }, server), metadata.modified().ok()?))
}

/// Like [`load_listing`], but reads only the digest.
pub fn load_digest(path: &Path) -> Option<(String, SystemTime)> {
    assert_blocking_allowed();
    let (mut file, mut digest) = (File::open(path).ok()?, [0; DIGEST_LENGTH]);
    file.read_exact(&mut digest).ok()?;
    Some((str::from_utf8(&digest).ok()?.into(), file.metadata().ok()?.modified().ok()?))
}

pub fn save_listing(path: &Path, index: &mut CacheIndex, definitions: &str) -> io::Result<()> {
    assert_blocking_allowed();
    index.version = FORMAT_VERSION;
    let mut bytes = format!("{}\n", index.digest).into_bytes();
    serde_json::to_writer(&mut bytes, index)?;
    bytes.push(b'\n');
    bytes.extend_from_slice(definitions.as_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    files::write_cache(path, &bytes)
}

/// Sets the file's modification time to now, to record that the server has confirmed the listing.
pub fn mark_confirmed(path: &Path) -> io::Result<()> {
    assert_blocking_allowed();
    File::open(path)?.set_modified(SystemTime::now())
}
