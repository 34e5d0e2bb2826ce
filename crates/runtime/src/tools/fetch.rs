//! The `fetch` tool, which downloads a URL and converts HTML to Markdown.

use std::{sync::Arc, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use reqwest::{Response, header, redirect};
use tenon_net::address::is_metadata;
use tenon_policy::Effect;
use tenon_protocol::ToolOutput;
use tenon_tools::{FETCH, FetchArguments};

use super::{
    ToolContext, ToolError, ToolResult,
    action::Tool,
    effect::parse_url,
    error::{DownloadError, UrlError},
};
use crate::{html, images};

const MAX_PAGE_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

impl Tool for FetchArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let fetch = async {
            let page = download_page(&self.url, &cx).await;
            page.map_err(|cause| ToolError::Download { url: self.url.clone(), cause })?.render(&cx).await
        };
        match cx.call_context.cancel.run_until_cancelled(tokio::time::timeout(FETCH_TIMEOUT, fetch)).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(ToolError::FetchTimeout { url: self.url, timeout: FETCH_TIMEOUT }),
            None => Err(ToolError::Interrupted),
        }
    }
}

/// A DNS resolver that drops the addresses that [`parse_url`] rejects, and fails if none remain.
struct MetadataBlockingResolver;

impl reqwest::dns::Resolve for MetadataBlockingResolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        Box::pin(async move {
            let addresses = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let addresses: Vec<_> = addresses.filter(|address| !is_metadata(address.ip())).collect();
            if addresses.is_empty() {
                Err(UrlError::MetadataAddress.into())
            } else {
                Ok(Box::new(addresses.into_iter()) as _)
            }
        })
    }
}

struct Page {
    status: reqwest::StatusCode,
    content_type: String,
    body: Vec<u8>,
}

async fn download_page(url: &str, cx: &ToolContext) -> Result<Page, DownloadError> {
    let (mut url, permissions) = (parse_url(url)?, &cx.runtime.permissions);
    for _ in 0..=MAX_REDIRECTS {
        let client = tenon_net::client_for(&url).redirect(redirect::Policy::none());
        let client = client.dns_resolver(Arc::new(MetadataBlockingResolver)).build()?;
        let request =
            client.get(url.clone()).header(header::ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
        let response = request.send().await?;
        tracing::debug!(host = url.host_str(), status = response.status().as_u16(), "fetch response");
        let location =
            response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
            return read_response(response).await;
        };
        let next_url = parse_url(location.as_str())?;
        // The approval covers only the original host and port.
        let is_same_host = (next_url.host(), next_url.port()) == (url.host(), url.port());
        if !is_same_host
            && !permissions.is_allowed(permissions.mode(), FETCH.name, &Effect::Fetch(next_url.clone()))
        {
            return Err(DownloadError::CrossHostRedirect { location: next_url.into() });
        }
        url = next_url;
    }
    Err(DownloadError::TooManyRedirects { limit: MAX_REDIRECTS })
}

async fn read_response(mut response: Response) -> Result<Page, DownloadError> {
    let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_lowercase();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_PAGE_BYTES {
            return Err(DownloadError::TooLarge);
        }
    }
    Ok(Page { status: response.status(), content_type, body })
}

impl Page {
    async fn render(self, cx: &ToolContext) -> Result<ToolResult, ToolError> {
        let Self { status, content_type, body } = self;
        if content_type.starts_with("image/") && images::detect_format(&body).is_some() {
            let image = cx.clone().run_blocking(move |_| Ok(images::prepare_image(&body)?)).await?;
            return Ok(ToolOutput { content: vec![image], ..ToolOutput::default() }.into());
        }
        let charset = content_type.split("charset=").nth(1).and_then(|rest| rest.split(';').next());
        let encoding = charset.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
        let is_html = content_type.contains("html");
        let encoding = encoding.or_else(|| is_html.then(|| fhp_encoding::detect(&body)));
        let mut text = encoding.unwrap_or(UTF_8).decode(&body).0.into_owned();
        if text.contains('\0') {
            return Err(ToolError::BinaryResponse { content_type, byte_count: body.len() });
        }
        if is_html {
            text =
                html::convert_to_markdown(&text, FETCH_TIMEOUT).await.map_err(ToolError::HtmlConversion)?;
        }
        if status.is_success() {
            Ok(ToolResult::from_text(text))
        } else {
            Err(ToolError::HttpStatus { status, body: text })
        }
    }
}
