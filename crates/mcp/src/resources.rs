//! Requests for a server's resources and prompts.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    CallObserver, CallResult, Error, ServerHandle,
    catalog::fetch_all_pages,
    connection::is_unknown_method,
    error::Failure,
    resource_tools::LIST_RESOURCES,
    wire::{self, Request},
};

impl ServerHandle {
    /// Runs one of the [resource tools](crate::resource_tools).
    pub(crate) async fn call_resource_tool(
        self: &Arc<Self>,
        tool: &str,
        arguments: Map<String, Value>,
        observer: Arc<dyn CallObserver>,
    ) -> Result<CallResult, Error> {
        let (content, structured) = if tool == LIST_RESOURCES {
            let resources = Value::from(self.list_resources().await?);
            (vec![json!({ "type": "text", "text": resources.to_string() })], Some(resources))
        } else {
            let request = Request::new("resources/read").with_param("uri", arguments.get("uri").cloned());
            (
                self.request_array(request, "contents", observer)
                    .await?
                    .into_iter()
                    .map(to_content_block)
                    .collect(),
                None,
            )
        };
        Ok(CallResult { content, structured, is_error: false, notice: None })
    }

    /// Returns the server's resources, which have a `uri`, then its templates, which have a `uriTemplate`.
    pub async fn list_resources(self: &Arc<Self>) -> Result<Vec<Value>, Error> {
        let listing = self.with_connection(|connection| async move {
            let (resources, templates) = tokio::join!(
                self.with_startup_timeout(fetch_all_pages(&connection, "resources/list", "resources")),
                self.with_startup_timeout(fetch_all_pages(
                    &connection,
                    "resources/templates/list",
                    "resourceTemplates"
                )),
            );
            let resources = match resources {
                Err(failure) if is_unknown_method(&failure) => Vec::new(),
                resources => resources?,
            };
            let items = resources.into_iter().chain(templates.unwrap_or_default());
            Ok(items.filter_map(|item| serde_json::from_str(item.get()).ok()).collect())
        });
        listing.await
    }

    /// Returns the messages of the prompt `name`: objects with a `role` and a `content` block.
    pub async fn get_prompt(
        self: &Arc<Self>,
        name: &str,
        arguments: Map<String, Value>,
        observer: Arc<dyn CallObserver>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Value>, Error> {
        let request = Request::new("prompts/get").with_param("name", name).with_param("arguments", arguments);
        cancel
            .run_until_cancelled(self.request_array(request, "messages", observer))
            .await
            .unwrap_or(Err(Error::Cancelled))
    }

    /// Sends `request` and returns the array under `key` in its result.
    async fn request_array(
        self: &Arc<Self>,
        request: Request,
        key: &str,
        observer: Arc<dyn CallObserver>,
    ) -> Result<Vec<Value>, Error> {
        let (request, observer) = (&request, &observer);
        let request_future = self.with_connection(|connection| async move {
            let response = self.run_exchange(&connection, request.clone(), observer.clone()).await?;
            match wire::parse_result(response)?.remove(key) {
                Some(Value::Array(items)) => Ok(items),
                _ => Err(Failure::InvalidResponse(format!("it has no `{key}`"))),
            }
        });
        request_future.await
    }
}

/// Converts one entry of a resource's `contents` to a content block for a tool result.
fn to_content_block(mut contents: Value) -> Value {
    let is_image = contents["mimeType"].as_str().is_some_and(|mime_type| mime_type.starts_with("image/"));
    let (mut block, key, value) = if contents["text"].is_string() {
        (json!({ "type": "text" }), "text", contents["text"].take())
    } else if is_image {
        (json!({ "type": "image", "mimeType": contents["mimeType"] }), "data", contents["blob"].take())
    } else {
        (json!({ "type": "resource" }), "resource", contents)
    };
    block[key] = value;
    block
}
