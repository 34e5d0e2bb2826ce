//! Lists the models that a provider serves.

use std::{collections::BTreeSet, time::Duration};

use reqwest::Method;
use serde_json::Value;
use tenon_config::{Api, Paths, Provider};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::escape_control_chars;

use crate::{
    Error,
    endpoint::Endpoint,
    failure::{Failure, FailureKind},
    http,
    reply_builder::LenientJson,
};

const PAGE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 100;

/// Returns the sorted names of the models that `provider` serves, without the `PROVIDER/` prefix.
pub async fn list_models(provider: &Provider, paths: &Paths) -> Result<Vec<String>, Error> {
    if provider.runs_llama_server {
        // llama-server accepts any model file or repository, so there is no list.
        return Ok(Vec::new());
    }
    let (provider, paths) = (provider.clone(), paths.clone());
    let endpoint = run_blocking(move || Endpoint::new(&provider, &paths)).await?;
    fetch_all_pages(&endpoint).await.map_err(|failure| endpoint.convert_failure(&failure))
}

async fn fetch_all_pages(endpoint: &Endpoint) -> Result<Vec<String>, Failure> {
    let api = endpoint.provider.api;
    let mut names = BTreeSet::new();
    let mut next_page_query: Option<(&str, String)> = None;
    for _ in 0..MAX_PAGES {
        let request = endpoint
            .build_request(Method::GET, endpoint.build_url("models"))?
            .query(next_page_query.as_slice());
        let page = http::read_json(http::send_request(request.timeout(PAGE_TIMEOUT)).await?).await?;
        names.extend(
            extract_model_names(&page, api).into_iter().map(|name| escape_control_chars(name).into_owned()),
        );
        next_page_query = match api {
            Api::Gemini => Some(("pageToken", page["nextPageToken"].str_or_empty().into())),
            Api::Anthropic if page["has_more"] == true => {
                Some(("after_id", page["last_id"].str_or_empty().into()))
            }
            _ => None,
        };
        if next_page_query.as_ref().is_none_or(|(_, cursor)| cursor.is_empty()) {
            return Ok(names.into_iter().collect());
        }
    }
    Err(Failure::new(FailureKind::NotFound, "the model list has too many pages"))
}

fn extract_model_names(page: &Value, api: Api) -> Vec<&str> {
    if api != Api::Gemini {
        return page
            .get("data")
            .unwrap_or(page)
            .array_or_empty()
            .iter()
            .filter_map(|model| model["id"].as_str())
            .collect();
    }
    let supports_generation = |model: &&Value| {
        model["supportedGenerationMethods"].array_or_empty().contains(&"generateContent".into())
    };
    let models = page["models"].array_or_empty().iter().filter(supports_generation);
    models.map(|model| model["name"].str_or_empty().trim_start_matches("models/")).collect()
}
