//! Model providers: the built-in ones, and entries of the `providers` setting.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value};
use tenon_protocol::Diagnostic;

use crate::{
    Template,
    json::Node,
    keys::{self, Arguments, Choice, KeyVisitor, Seconds, Setting},
};

const SECONDS_PER_DAY: u32 = 24 * 3600;
const LOCAL_PROVIDER_NAME: &str = "local";

/// The providers that need no settings: name, API, base URL and the API key's environment variable.
const BUILT_IN_PROVIDERS: &[(&str, Api, &str, Option<&str>)] = &[
    ("anthropic", Api::Anthropic, "https://api.anthropic.com/v1", Some("ANTHROPIC_API_KEY")),
    ("openai", Api::OpenAiResponses, "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
    ("google", Api::Gemini, "https://generativelanguage.googleapis.com/v1beta", Some("GEMINI_API_KEY")),
    ("openrouter", Api::OpenAiChat, "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY")),
    ("mistral", Api::OpenAiChat, "https://api.mistral.ai/v1", Some("MISTRAL_API_KEY")),
    ("ollama", Api::OpenAiChat, "http://127.0.0.1:11434/v1", None),
    ("lmstudio", Api::OpenAiChat, "http://127.0.0.1:1234/v1", None),
    (LOCAL_PROVIDER_NAME, Api::OpenAiChat, "http://localhost/v1", None),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Gemini,
}

impl Choice for Api {
    fn named_variants() -> Vec<(&'static str, Self)> {
        vec![
            ("openai-chat", Api::OpenAiChat),
            ("openai-responses", Api::OpenAiResponses),
            ("anthropic", Api::Anthropic),
            ("gemini", Api::Gemini),
        ]
    }
}

/// The configuration of an endpoint that serves models.
#[derive(Debug, Clone, PartialEq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub base_url: Template,
    pub api_key: Option<Template>,
    pub headers: BTreeMap<String, Template>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    /// The maximum number of attempts for one request, including the first.
    pub max_attempts: u32,
    /// How long an attempt may go without receiving data.
    pub stall_timeout: Option<Duration>,
    /// Provider-specific fields that are merged into the body of every request.
    pub options: Map<String, Value>,
    /// Whether the endpoint scales to zero when idle.
    pub scales_to_zero: bool,
    /// The program and arguments that start the endpoint. Empty if Tenon does not start it.
    pub start_command: Vec<Template>,
    pub cold_start_timeout: Duration,
    /// Whether each model runs in its own `llama-server` on a private socket. `base_url` is then a dummy.
    pub runs_llama_server: bool,
}

impl Provider {
    pub fn new(name: &str, api: Api, base_url: &str) -> Self {
        Self {
            name: name.into(),
            api,
            base_url: base_url.into(),
            api_key: None,
            headers: BTreeMap::new(),
            context_window: None,
            max_output_tokens: None,
            max_attempts: 8,
            stall_timeout: None,
            options: Map::new(),
            scales_to_zero: false,
            start_command: Vec::new(),
            cold_start_timeout: Duration::from_mins(15),
            runs_llama_server: false,
        }
    }

    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN_PROVIDERS.iter().map(|&(name, api, url, api_key_variable)| Self {
            api_key: api_key_variable.map(|variable| format!("${{{variable}}}").into()),
            runs_llama_server: name == LOCAL_PROVIDER_NAME,
            ..Self::new(name, api, url)
        })
    }

    /// Returns the names of the environment variables used by `api_key` and `headers`.
    pub fn api_key_variables(&self) -> impl Iterator<Item = &str> {
        self.api_key.iter().chain(self.headers.values()).flat_map(Template::variables)
    }

    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_key("api", "The API that it implements.", |api| self.api = api);
        keys.add_custom("baseUrl", "Its URL, up to the API version.", String::json_schema, |entry| {
            self.runs_llama_server = false;
            entry.as_str()?;
            keys::read_template(entry).map(|url| self.base_url = url)
        });
        keys.add_key("apiKey", "The API key, best as ${VARIABLE}.", |key| self.api_key = Some(key));
        keys.add_key("headers", "More headers for each request.", |headers| self.headers = headers);
        keys.add_key("contextWindow", "The context window in tokens.", |tokens| {
            self.context_window = Some(tokens)
        });
        keys.add_key("maxOutputTokens", "The token limit of a reply.", |tokens| {
            self.max_output_tokens = Some(tokens)
        });
        keys.add_key("maxAttempts", "The maximum attempts per request.", |count| self.max_attempts = count);
        keys.add_key(
            "stallTimeout",
            "Seconds without data that end an attempt.",
            |Seconds::<SECONDS_PER_DAY>(timeout)| self.stall_timeout = Some(timeout),
        );
        keys.add_key(
            "options",
            "Merged into the body of each request.",
            |options: BTreeMap<String, Value>| self.options = options.into_iter().collect(),
        );
        keys.add_key("sleeps", "Whether it scales to zero when idle.", |enabled| {
            self.scales_to_zero = enabled
        });
        keys.add_key("start", "The program that serves it, and its arguments.", |Arguments(argv)| {
            self.start_command = argv
        });
        keys.add_key(
            "wakeTimeout",
            "The cold start timeout in seconds.",
            |Seconds::<SECONDS_PER_DAY>(timeout)| self.cold_start_timeout = timeout,
        );
    }

    pub(crate) fn json_schema() -> Value {
        keys::build_object_schema(|keys| Self::new("", Api::OpenAiChat, "").declare_keys(keys))
    }

    /// Parses one entry of `providers`. An entry with a built-in provider's name overrides its fields.
    pub(crate) fn parse(node: &Node, diagnostics: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let built_in = Self::built_in().find(|provider| provider.name == node.key);
        let mut provider = built_in.unwrap_or_else(|| Self::new(&node.key, Api::OpenAiChat, ""));
        for entry in node.entries()? {
            if !keys::read_entry(entry, |keys| provider.declare_keys(keys))? {
                let diagnostic = keys::unknown_key_diagnostic(entry, &Self::json_schema());
                // Ignoring a misspelled `baseUrl` would send the user's prompts to the default URL.
                if entry.is_possible_restriction()
                    || crate::did_you_mean(&entry.key, ["baseUrl", "url"]).is_some()
                {
                    return Err(diagnostic);
                }
                diagnostics.push(diagnostic);
            }
        }
        if provider.base_url.as_str().is_empty() {
            let fix = r#"add one, such as "baseUrl": "http://127.0.0.1:8080/v1""#;
            return Err(node.to_diagnostic(format!("provider `{}` has no `baseUrl`", node.key), fix));
        }
        Ok(provider)
    }
}
