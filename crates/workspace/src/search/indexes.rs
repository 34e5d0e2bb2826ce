//! The search index of each server: read from memory or the cache directory, or built from its tool list.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tenon_config::{Server, files};
use tenon_mcp::{Error, Listing, ServerHandle, Tool};
use tenon_platform::blocking::run_blocking;
use tenon_search::{Document, Index};

const MAX_INDEX_BYTES: u64 = 1 << 30;

/// In-memory search indexes, keyed by server id.
#[derive(Default)]
pub struct IndexCache(Mutex<HashMap<String, Arc<Index>>>);

impl IndexCache {
    pub async fn get_or_build(&self, server: &Arc<ServerHandle>) -> Result<Arc<Index>, Error> {
        let (id, cache_key) =
            (server.config().id(), compute_cache_key(server.config(), &server.get_listing_digest().await?));
        if let Some(index) = self.get(&id, &cache_key) {
            return Ok(index);
        }
        let path = server.index_path();
        let stored =
            run_blocking(move || Index::from_bytes(files::read_limited(&path?, MAX_INDEX_BYTES).ok()?)).await;
        let index = match stored.filter(|index| index.is_built_from(&cache_key)) {
            Some(index) => index,
            None => {
                let (listing, server) = (server.get_listing().await?, server.clone());
                run_blocking(move || build_index(&server, &listing)).await
            }
        };
        Ok(self.insert(id, index))
    }

    pub(super) fn get(&self, id: &str, cache_key: &str) -> Option<Arc<Index>> {
        self.0.lock().expect("not poisoned").get(id).filter(|index| index.is_built_from(cache_key)).cloned()
    }

    pub(super) fn insert(&self, id: String, index: Index) -> Arc<Index> {
        self.0.lock().expect("not poisoned").entry(id).insert_entry(Arc::new(index)).get().clone()
    }
}

/// Returns a key made of every input that a server's index depends on.
fn compute_cache_key(server: &Server, list_digest: &str) -> String {
    format!("{list_digest} {} {:?} {:?}", server.id(), server.enabled_tools, server.disabled_tools)
}

fn build_index(server: &ServerHandle, listing: &Listing) -> Index {
    let config = server.config();
    let index = Index::build(
        &compute_cache_key(config, &listing.digest),
        &config.id(),
        listing.tools.iter().map(to_document),
    );
    tracing::debug!(server = config.id(), tool_count = listing.tools.len(), "built a search index");
    if let Some(path) = server.index_path() {
        // Ignore write errors: the next run rebuilds the index.
        let _ = files::write_cache(&path, index.as_bytes());
    }
    index
}

fn to_document(tool: &Tool) -> Document<'_> {
    let schema = tool.input_schema();
    let parameters = schema["properties"].as_object().into_iter().flatten();
    let parameters = parameters.flat_map(|(name, _)| [name, " "]).collect();
    Document { name: &tool.name, description: &tool.description, parameters }
}
