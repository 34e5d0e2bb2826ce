//! The two synthetic tools that expose a server's resources, so that permission rules, hooks and scripts
//! only have to handle tools.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::listing::{DefinitionStore, Tool};

pub const LIST_RESOURCES: &str = "list_resources";
pub const READ_RESOURCE: &str = "read_resource";

/// Returns the synthetic tools that list and read resources.
pub fn create_resource_tools() -> [Tool; 2] {
    let make_tool = |name: &str, description: &str, schema: Value| {
        let definition = json!({ "inputSchema": schema }).to_string();
        let (span, store) = (0..definition.len(), Arc::new(DefinitionStore::Memory(definition)));
        Tool { name: name.into(), description: description.into(), read_only: true, store, span }
    };
    let read_schema = json!({ "properties": { "uri": { "type": "string" } }, "required": ["uri"] });
    [
        make_tool(LIST_RESOURCES, "Lists the server's resources and resource templates.", json!({})),
        make_tool(READ_RESOURCE, "Reads one of the server's resources.", read_schema),
    ]
}
