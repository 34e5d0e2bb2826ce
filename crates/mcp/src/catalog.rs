//! Fetches a server's tools and prompts. Items are parsed individually, so an invalid one is just skipped.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tenon_config::files;
use tenon_protocol::truncate_chars;

use crate::{
    cache::{CacheIndex, ToolEntry},
    connection::{Connection, is_unknown_method},
    error::Failure,
    listing::Prompt,
    request_headers::{self, HeaderParamError},
    secrets::Secrets,
    wire::{MAX_MESSAGE_BYTES, RawResult, Request},
};

const MAX_PAGES: usize = 10_000;
/// Timeout for `prompts/list`, so that a slow prompt listing does not delay the tools.
const PROMPTS_TIMEOUT: Duration = Duration::from_secs(3);

/// The unparsed tool definitions and other listing data fetched from a server.
pub struct Catalog {
    tools: Vec<RawResult>,
    /// Everything except the tools.
    index: CacheIndex,
    /// Whether tool parameters are copied to HTTP headers, so that `x-mcp-header` must be validated.
    uses_header_params: bool,
}

impl Catalog {
    pub async fn fetch_from_server(connection: &Connection, secrets: &Secrets) -> Result<Self, Failure> {
        connection.client.list_is_stale.store(false, Relaxed);
        let prompts = async {
            let listing =
                tokio::time::timeout(PROMPTS_TIMEOUT, fetch_all_pages(connection, "prompts/list", "prompts"));
            if connection.get_capability("prompts").is_null() { None } else { listing.await.ok()?.ok() }
        };
        // Some servers have tools without declaring the capability, so always send `tools/list`.
        let (tools, prompts) = tokio::join!(fetch_all_pages(connection, "tools/list", "tools"), prompts);
        let tools = match tools {
            Err(Failure::Rejected(_)) if connection.get_capability("tools").is_null() => Vec::new(),
            Err(failure) if is_unknown_method(&failure) => Vec::new(),
            tools => tools?,
        };
        let parse_prompt = |prompt: &RawResult| {
            serde_json::from_str::<Prompt>(&secrets.redact_text(prompt.get().into())).ok()
        };
        let instructions =
            connection.handshake_result["instructions"].as_str().filter(|text| !text.trim().is_empty());
        let mut index = CacheIndex::default();
        index.prompts = prompts.iter().flatten().filter_map(parse_prompt).collect();
        index.instructions = instructions.map(|text| secrets.redact_text(text.into()));
        index.has_resources = !connection.get_capability("resources").is_null();
        index.is_modern = connection.is_modern;
        index.digest = files::sha256_hex(serde_json::to_vec(&(&index, &tools))?);
        Ok(Self { tools, index, uses_header_params: connection.is_modern_http() })
    }

    pub fn digest(&self) -> &str {
        &self.index.digest
    }

    /// Parses the tools. Returns the index and the concatenated, redacted definitions that it refers to.
    pub fn into_index(self, secrets: &Secrets) -> (CacheIndex, String) {
        let (mut index, mut definitions, mut seen_names) = (self.index, String::new(), HashSet::new());
        for tool in self.tools {
            let definition = secrets.redact_text(Box::<str>::from(tool).into());
            match parse_tool(&definition, self.uses_header_params, &mut index.notes) {
                Ok(entry) if seen_names.insert(entry.name.clone()) => {
                    definitions.push_str(&definition);
                    index.tools.push(entry);
                }
                Ok(entry) => index.notes.push(format!("skipped a second tool named `{}`", entry.name)),
                Err(error) => index.notes.push(error.to_string()),
            }
        }
        (index, definitions)
    }
}

/// The reason that a tool definition is skipped.
#[derive(Debug, thiserror::Error)]
enum ToolError {
    #[error("skipped a tool with no usable name: {excerpt}")]
    MissingName { excerpt: String },
    #[error("skipped `{name}`: {source}")]
    InvalidJson { name: String, source: serde_json::Error },
    #[error("skipped `{name}`: {source}")]
    InvalidHeaderParam { name: String, source: HeaderParamError },
}

fn parse_tool(
    definition: &str,
    uses_header_params: bool,
    notes: &mut Vec<String>,
) -> Result<ToolEntry, ToolError> {
    #[derive(Deserialize)]
    struct ToolName {
        name: String,
    }
    let name = serde_json::from_str::<ToolName>(definition).ok().map(|tool| tool.name);
    let name = name.filter(|name| !name.is_empty() && !name.contains(char::is_control));
    let name =
        name.ok_or_else(|| ToolError::MissingName { excerpt: truncate_chars(definition, 80).into() })?;
    let tool: Value = serde_json::from_str(definition)
        .map_err(|source| ToolError::InvalidJson { name: name.clone(), source })?;
    let schema = &tool["inputSchema"];
    if uses_header_params {
        request_headers::find_header_params(schema)
            .map_err(|source| ToolError::InvalidHeaderParam { name: name.clone(), source })?;
    }
    if !schema.is_object() {
        notes.push(format!("`{name}` has no input schema, so it accepts any arguments"));
    } else if schema["type"] != "object" && schema.as_object().is_some_and(|schema| !schema.is_empty()) {
        notes.push(format!("the input schema of `{name}` lacked `\"type\": \"object\"`, which was added"));
    }
    let description = [&tool["description"], &tool["title"]].into_iter().find_map(Value::as_str);
    Ok(ToolEntry {
        name,
        description: description.unwrap_or_default().into(),
        read_only: tool["annotations"]["readOnlyHint"] == true,
        length: definition.len(),
    })
}

/// Sends the paginated request `method` and returns the items under `key` from all pages.
pub async fn fetch_all_pages(
    connection: &Connection,
    method: &'static str,
    key: &str,
) -> Result<Vec<RawResult>, Failure> {
    let (mut items, mut seen_cursors, mut total_bytes) = (Vec::new(), HashSet::new(), 0);
    let mut request = Request::new(method);
    for _ in 0..MAX_PAGES {
        let response = connection.send_request(request.clone(), None).await?;
        total_bytes += response.get().len();
        if total_bytes > MAX_MESSAGE_BYTES {
            return Err(Failure::MessageTooLarge);
        }
        let page: HashMap<String, &RawValue> = serde_json::from_str(response.get())?;
        let field = |name| page.get(name).map_or("null", |value| value.get());
        items.extend(serde_json::from_str::<Option<Vec<RawResult>>>(field(key))?.unwrap_or_default());
        match serde_json::from_str::<String>(field("nextCursor")) {
            // Stop at a repeated cursor, which would cause an infinite loop.
            Ok(cursor) if seen_cursors.insert(cursor.clone()) => {
                request = request.with_param("cursor", cursor)
            }
            _ => return Ok(items),
        }
    }
    Err(Failure::InvalidResponse(format!("its list has more than {MAX_PAGES} pages")))
}
