//! Resolves a provider's settings into a base URL, credentials and an HTTP client.

use std::{path::PathBuf, sync::OnceLock, time::Duration};

use reqwest::{
    Client, Method, RequestBuilder,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use tenon_config::{Api, Paths, Provider, Template, api_keys};
use tenon_net::address::is_loopback;
use tenon_platform::blocking::assert_blocking_allowed;
use tenon_protocol::{escape_control_chars, truncate_chars};
use url::Url;

use crate::{
    Error,
    failure::{Failure, FailureKind},
};

const OLLAMA_PORT: u16 = 11434;
const STALL_TIMEOUT: Duration = Duration::from_mins(5);
/// CPU inference can take this long to process a full prompt, and sends no bytes in the meantime.
const LOCAL_STALL_TIMEOUT: Duration = Duration::from_mins(30);
/// Shorter values are placeholders such as `none`. Redacting them would corrupt ordinary text.
const MIN_SECRET_BYTES: usize = 8;

pub struct Endpoint {
    pub provider: Provider,
    pub base_url: Url,
    pub secrets: Vec<String>,
    /// Unix socket that requests are sent to instead of the host in `base_url`, if set.
    pub socket: Option<PathBuf>,
    headers: HeaderMap,
    client: OnceLock<Result<Client, Failure>>,
}

impl Endpoint {
    /// Blocks to read the stored API keys, unless the settings supply a key.
    pub fn new(provider: &Provider, paths: &Paths) -> Result<Self, Error> {
        assert_blocking_allowed();
        let mut endpoint = Self {
            provider: provider.clone(),
            base_url: resolve_base_url(provider)?,
            secrets: Vec::new(),
            socket: None,
            headers: HeaderMap::new(),
            client: OnceLock::new(),
        };
        if provider.api == Api::Anthropic {
            endpoint.set_header("anthropic-version", "2023-06-01")?;
        }
        if let Some(key) = resolve_api_key(provider, paths)? {
            match provider.api {
                Api::Anthropic => endpoint.set_header("x-api-key", &key)?,
                Api::Gemini => endpoint.set_header("x-goog-api-key", &key)?,
                _ => endpoint.set_header("authorization", &format!("Bearer {key}"))?,
            }
        }
        for (name, value) in &provider.headers {
            endpoint.set_header(name, &expand_template(provider, value)?)?;
        }
        let environment_keys = provider.api_key_variables().filter_map(|name| std::env::var(name).ok());
        endpoint.secrets.extend(environment_keys.chain(endpoint.base_url.password().map(Into::into)));
        endpoint.secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        endpoint.secrets.sort();
        endpoint.secrets.dedup();
        Ok(endpoint)
    }

    fn set_header(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(text.trim()))
        else {
            let cause = format!(
                "provider `{}` cannot send its `{}` header",
                self.provider.name,
                escape_control_chars(name)
            );
            return Err(Error::new_setup(
                cause,
                "remove line breaks and other invalid characters from the API key or header",
            ));
        };
        if tenon_protocol::is_possible_secret_name(name.as_str()) {
            value.set_sensitive(true);
            self.secrets.extend(text.split_whitespace().last().map(Into::into));
        }
        self.headers.insert(name, value);
        Ok(())
    }

    /// Returns `true` if the host is `domain` or a subdomain of it, regardless of the provider's name.
    pub fn is_in_domain(&self, domain: &str) -> bool {
        let prefix = self.base_url.domain().and_then(|host| host.strip_suffix(domain));
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    }

    /// Returns `base_url` with `path` appended. The query string is preserved.
    pub fn build_url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{path}", self.base_url.path().trim_end_matches('/')));
        url
    }

    /// Returns the URL of `path` in the server's native API, which is a sibling of `/v1`.
    pub fn build_native_url(&self, path: &str) -> Url {
        let mut url = self.base_url.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.base_url.path().trim_end_matches('/').trim_end_matches("/v1")
        ));
        url
    }

    pub fn is_ollama(&self) -> bool {
        self.provider.name == "ollama" || self.base_url.port() == Some(OLLAMA_PORT)
    }

    pub fn build_request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let client = self.client.get_or_init(|| {
            let default_timeout =
                if is_loopback(&self.base_url) { LOCAL_STALL_TIMEOUT } else { STALL_TIMEOUT };
            let mut builder = tenon_net::client_for(&self.base_url);
            if let Some(socket) = &self.socket {
                builder = builder.unix_socket(socket.as_path());
            }
            builder
                .default_headers(self.headers.clone())
                // A redirect would forward the prompt, and an API key in any header except `Authorization`.
                .redirect(Policy::none())
                .read_timeout(self.provider.stall_timeout.unwrap_or(default_timeout))
                .build()
                .map_err(|error| Failure::new(FailureKind::Unreachable, tenon_net::describe_error(error)))
        });
        Ok(client.as_ref().map_err(Failure::clone)?.request(method, url))
    }

    /// Returns a description of `failure` that is redacted and safe to print.
    pub fn describe_failure(&self, failure: &Failure) -> String {
        let (name, message) = (&self.provider.name, self.sanitize_text(&failure.message));
        match (failure.kind, failure.status) {
            (FailureKind::Unreachable, _) if self.socket.is_some() => {
                format!("cannot reach llama-server: {message}")
            }
            (FailureKind::Unreachable, _) => {
                format!("cannot reach {name} at {}: {message}", self.base_url.origin().ascii_serialization())
            }
            (_, Some(status)) => format!("{name} returned HTTP {status}: {message}"),
            (_, None) => format!("{name} failed: {message}"),
        }
    }

    /// Redacts secrets in `text`, truncates it and escapes control characters.
    pub fn sanitize_text(&self, text: &str) -> String {
        let redacted =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"));
        escape_control_chars(&truncate_chars(redacted.trim(), 600)).into_owned()
    }

    /// Converts `failure` into a user-facing error with a suggested fix.
    pub fn convert_failure(&self, failure: &Failure) -> Error {
        let name = &self.provider.name;
        let fix = match failure.kind {
            FailureKind::ContextOverflow => {
                return Error::ContextOverflow(self.sanitize_text(&failure.message));
            }
            FailureKind::Unreachable if is_loopback(&self.base_url) => {
                format!("start the server, or correct `providers.{name}.baseUrl`")
            }
            FailureKind::Unreachable => {
                format!("check your network, your proxy and `providers.{name}.baseUrl`")
            }
            FailureKind::Authentication => {
                format!("check the API key and its permissions; {}", format_api_key_hint(&self.provider))
            }
            FailureKind::QuotaExceeded => {
                format!("check your plan and balance at {name}, or choose another model")
            }
            FailureKind::NotFound => format!(
                "check the model's name with `tenon models`, and `baseUrl` and `api` in `providers.{name}`"
            ),
            FailureKind::ToolsUnsupported => {
                "Tenon needs tools: choose a model that can call them, or enable them on the server \
                 (llama-server needs --jinja, and may need --chat-template-file)"
                    .into()
            }
            FailureKind::Transient => match failure.retry_after {
                Some(delay) if delay.as_secs() > 0 => {
                    format!("try again in {} s, as the provider requests", delay.as_secs())
                }
                _ => "try again later, or choose another model".into(),
            },
            FailureKind::Rejected => format!("check the model's name and the settings in `providers.{name}`"),
        };
        Error::Request { cause: self.describe_failure(failure), fix }
    }
}

pub fn expand_template(provider: &Provider, template: &Template) -> Result<String, Error> {
    template.expand_with(|name| std::env::var(name).ok().filter(|value| !value.is_empty())).map_err(|unset| {
        Error::new_setup(
            format!("provider `{}` cannot be used: {unset} or is empty", provider.name),
            format!("set {}", unset.0),
        )
    })
}

fn resolve_base_url(provider: &Provider) -> Result<Url, Error> {
    let url = Url::parse(&expand_template(provider, &provider.base_url)?).ok();
    let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        let cause = format!("the `baseUrl` of provider `{}` is not an HTTP or HTTPS URL", provider.name);
        Error::new_setup(cause, r#"write it like "http://127.0.0.1:8080/v1""#)
    })?;
    // The Anthropic and Gemini SDKs take a base URL without the API version, so accept that form too.
    let path = url.path().trim_end_matches('/').to_owned();
    match provider.api {
        Api::Anthropic if !path.ends_with("/v1") => url.set_path(&format!("{path}/v1")),
        Api::Gemini if path.is_empty() => url.set_path("/v1beta"),
        _ => {}
    }
    Ok(url)
}

fn resolve_api_key(provider: &Provider, paths: &Paths) -> Result<Option<String>, Error> {
    let from_settings = provider.api_key.as_ref().and_then(|key| key.expand().ok());
    if let Some(key) = from_settings.filter(|key| !key.trim().is_empty()) {
        return Ok(Some(key));
    }
    let is_required = provider.api_key.as_ref().is_some_and(|key| key.variables().next().is_some());
    match api_keys::load_api_key(paths, &provider.name)? {
        None if is_required => Err(Error::new_setup(
            format!("there is no API key for {}", provider.name),
            format_api_key_hint(provider),
        )),
        stored => Ok(stored),
    }
}

fn format_api_key_hint(provider: &Provider) -> String {
    let name = &provider.name;
    match provider.api_key.as_ref().map(|key| key.variables().next()) {
        Some(Some(variable)) => format!("set {variable}, or run `tenon login {name}`"),
        Some(None) => format!("correct `providers.{name}.apiKey`"),
        None => format!("run `tenon login {name}`"),
    }
}
