//! MCP server definitions, and how they are parsed from the `mcpServers` setting.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};
use tenon_protocol::{Diagnostic, SourceLocation};
use url::Url;

use crate::{
    Template, did_you_mean,
    json::Node,
    keys::{self, Arguments, Choice, KeyVisitor, Seconds, Setting},
};

/// Keys that disable tools. A misspelling of one is an error, because ignoring it would enable the tools.
const RESTRICTING_KEYS: [&str; 4] = ["enabled_tools", "disabled_tools", "enabled", "disabled"];
#[rustfmt::skip]
const PLUGIN_VARIABLES: &[&str] = &[
    "PLUGIN_ROOT", "PLUGIN_DATA", "PLUGIN_REVISION", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR",
];
const SECONDS_PER_WEEK: u32 = 7 * 24 * 3600;

/// The definition of an MCP server, independent of the file format that it came from.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    /// The name of the plugin that defines the server, if any.
    pub plugin: Option<String>,
    pub source: SourceLocation,
    pub transport: Transport,
    pub startup_timeout: Duration,
    pub tool_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
    pub enabled: bool,
    pub required: bool,
    pub expose: Expose,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Transport {
    Stdio(Stdio),
    Remote(Remote),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Stdio {
    pub command: Template,
    pub args: Vec<Template>,
    pub env: BTreeMap<String, Template>,
    /// The working directory, relative to the project directory. Defaults to the project directory.
    pub cwd: Option<Template>,
    /// Whether the server inherits the user's full environment instead of a minimal one.
    pub inherit_env: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Remote {
    pub url: Template,
    pub headers: BTreeMap<String, Template>,
    /// `None` tries HTTP, then SSE.
    pub kind: Option<RemoteKind>,
    pub oauth: OAuth,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum RemoteKind {
    Http,
    Sse,
}

/// OAuth client settings. Unset values are discovered from the server.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct OAuth {
    pub client_id: Option<Template>,
    pub client_secret: Option<Template>,
    pub client_metadata_url: Option<Template>,
    pub callback_port: Option<u16>,
    pub scopes: Vec<String>,
}

/// Which of a server's tools are declared to the model. The rest are found by search.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Expose {
    #[default]
    Search,
    Direct,
    Tools(Vec<String>),
}

impl Expose {
    pub fn includes_tool(&self, tool: &str) -> bool {
        match self {
            Expose::Search => false,
            Expose::Direct => true,
            Expose::Tools(tools) => tools.iter().any(|name| name == tool),
        }
    }
}

impl Server {
    pub fn new(name: impl Into<String>, source: SourceLocation, transport: Transport) -> Self {
        Self {
            name: name.into(),
            plugin: None,
            source,
            transport,
            startup_timeout: Duration::from_secs(30),
            tool_timeout: Duration::from_secs(300),
            idle_timeout: None,
            enabled_tools: None,
            disabled_tools: Vec::new(),
            enabled: true,
            required: false,
            expose: Expose::Search,
        }
    }

    /// Returns the unique ID: `plugin:name` for a plugin's server, and `name` otherwise.
    pub fn id(&self) -> String {
        self.plugin.as_ref().map_or_else(|| self.name.clone(), |plugin| format!("{plugin}:{}", self.name))
    }

    /// Returns `true` if Tenon sets the environment variable `variable`, overriding the server's own `env`.
    pub(crate) fn is_reserved_variable(&self, variable: &str) -> bool {
        self.plugin.is_some() && PLUGIN_VARIABLES.contains(&variable)
    }

    /// Returns `true` if `enabled_tools` and `disabled_tools` permit `tool`.
    pub fn is_tool_enabled(&self, tool: &str) -> bool {
        let is_listed = |names: &[String]| names.iter().any(|name| name == tool);
        self.enabled_tools.as_deref().is_none_or(is_listed) && !is_listed(&self.disabled_tools)
    }

    /// Returns `true` if `name` is a valid server name in Tenon's own settings.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    }

    /// Returns `true` if `key` is a known key in an entry of `mcpServers`.
    pub fn has_key(key: &str) -> bool {
        Self::json_schema()["properties"].get(key).is_some()
    }

    pub(crate) fn json_schema() -> Value {
        keys::build_object_schema(|keys| {
            Stdio::default().declare_keys(keys);
            Remote::default().declare_keys(keys, &mut Vec::new());
            Self::new("", SourceLocation::from_file(""), Transport::Stdio(Stdio::default()))
                .declare_keys(keys);
        })
    }

    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        type Timeout = Seconds<SECONDS_PER_WEEK>;
        keys.add_key("startup_timeout_sec", "The timeout for listing its tools.", |timeout: Timeout| {
            self.startup_timeout = timeout.0
        });
        keys.add_key("tool_timeout_sec", "The timeout per call.", |timeout: Timeout| {
            self.tool_timeout = timeout.0
        });
        keys.add_key("idle_timeout_sec", "Stop it after this long without a call.", |timeout: Timeout| {
            self.idle_timeout = Some(timeout.0)
        });
        keys.add_key("enabled_tools", "The only tools to offer.", |names| self.enabled_tools = Some(names));
        keys.add_key("disabled_tools", "Tools to disable.", |names: Vec<String>| {
            self.disabled_tools.extend(names)
        });
        keys.add_key("enabled", "Whether it is used at all.", |enabled: bool| self.enabled &= enabled);
        keys.add_key("disabled", "The opposite of `enabled`.", |disabled: bool| self.enabled &= !disabled);
        keys.add_key("required", "Whether a run fails if it is unavailable.", |enabled| {
            self.required = enabled
        });
        keys.add_key("expose", "The tools to declare to the model directly.", |expose| self.expose = expose);
    }

    /// Parses one entry of `mcpServers`. Non-fatal errors are appended to `diagnostics`.
    pub fn parse(node: &Node, diagnostics: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let mut server = Self::new(&node.key, node.source(), Transport::Stdio(Stdio::default()));
        let (mut stdio, mut remote) = (Stdio::default(), Remote::default());
        for entry in node.entries()? {
            let is_known = keys::read_entry(entry, |keys| {
                stdio.declare_keys(keys);
                remote.declare_keys(keys, diagnostics);
                server.declare_keys(keys);
            })?;
            if !is_known {
                let diagnostic = keys::unknown_key_diagnostic(entry, &Self::json_schema());
                if entry.is_possible_restriction() || did_you_mean(&entry.key, RESTRICTING_KEYS).is_some() {
                    let message = format!("server `{}` is skipped: {}", node.key, diagnostic.message);
                    return Err(Diagnostic { message, ..diagnostic });
                }
                diagnostics.push(diagnostic);
            }
        }
        let declares_stdio = node.get("type").is_some() && remote.kind.is_none();
        server.transport = match (stdio.command.as_str(), remote.url.as_str()) {
            (command, "") if !command.is_empty() && remote.kind.is_none() => Transport::Stdio(stdio),
            ("", url) if !url.is_empty() && !declares_stdio => Transport::Remote(remote),
            _ => {
                let message =
                    format!("server `{}` needs either `command` or `url`, to suit its `type`", node.key);
                return Err(
                    node.to_diagnostic(message, "give `command` for a local server, `url` for a remote one")
                );
            }
        };
        Ok(server)
    }
}

impl Stdio {
    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_custom("command", "The program of a local server.", String::json_schema, |entry| {
            entry.as_str()?;
            keys::read_template(entry).map(|command| self.command = command)
        });
        keys.add_key("args", "Its arguments.", |Arguments(args)| self.args = args);
        keys.add_key("env", "Its environment variables.", |env| self.env = env);
        keys.add_key("cwd", "The directory that it runs in.", |cwd| self.cwd = Some(cwd));
        keys.add_key("inherit_env", "Whether it gets your whole environment.", |enabled| {
            self.inherit_env = enabled
        });
    }
}

/// `None` represents the stdio transport.
impl Choice for Option<RemoteKind> {
    fn named_variants() -> Vec<(&'static str, Self)> {
        let (http, sse) = (Some(RemoteKind::Http), Some(RemoteKind::Sse));
        vec![("stdio", None), ("http", http), ("streamable-http", http), ("sse", sse)]
    }
}

impl Remote {
    fn declare_keys(&mut self, keys: &mut KeyVisitor, diagnostics: &mut Vec<Diagnostic>) {
        keys.add_custom("url", "The URL of a remote server.", String::json_schema, |entry| {
            parse_url(entry).map(|url| self.url = url)
        });
        keys.add_key("headers", "Sent with each request.", |headers| self.headers = headers);
        keys.add_key("type", "Its transport. Detected by default.", |kind| self.kind = kind);
        keys.add_custom("oauth", "OAuth settings that are not discovered.", OAuth::json_schema, |entry| {
            OAuth::parse(entry, diagnostics).map(|oauth| self.oauth = oauth)
        });
    }

    /// Parses `address` and checks that credentials can safely be sent to it. The error never quotes it.
    pub fn check_url(address: &str) -> Result<Url, &'static str> {
        let url = Url::parse(address).map_err(|_| "it is not a URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it contains a username or a password");
        }
        match url.scheme() {
            "https" => Ok(url),
            "http" if tenon_net::address::is_loopback(&url) => Ok(url),
            _ => Err("it is neither https nor http on this machine"),
        }
    }
}

/// Validates a literal URL. A URL with variables is validated when the server connects.
fn parse_url(node: &Node) -> Result<Template, Diagnostic> {
    node.as_str()?;
    let url = keys::read_template(node)?;
    if url.variables().next().is_none() {
        Remote::check_url(url.as_str()).map_err(|cause| {
            node.to_diagnostic(
                format!("`url` cannot be used: {cause}"),
                "use https://, with credentials in `headers`",
            )
        })?;
    }
    Ok(url)
}

impl OAuth {
    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_key("clientId", "A client that you registered.", |id| self.client_id = Some(id));
        keys.add_key("clientSecret", "That client's secret.", |secret| self.client_secret = Some(secret));
        keys.add_key("clientMetadataUrl", "A client metadata document.", |url| {
            self.client_metadata_url = Some(url)
        });
        keys.add_key("callbackPort", "The port in the redirect URL.", |port| self.callback_port = Some(port));
        keys.add_key("scopes", "The scopes to ask for.", |Scopes(scopes)| self.scopes = scopes);
    }

    fn json_schema() -> Value {
        keys::build_object_schema(|keys| Self::default().declare_keys(keys))
    }

    fn parse(node: &Node, diagnostics: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let mut oauth = Self::default();
        for entry in node.entries()? {
            if !keys::read_entry(entry, |keys| oauth.declare_keys(keys))? {
                diagnostics.push(keys::unknown_key_diagnostic(entry, &Self::json_schema()));
            }
        }
        Ok(oauth)
    }
}

struct Scopes(Vec<String>);

impl Setting for Scopes {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        match node.as_str() {
            Ok(scopes) => Ok(Self(scopes.split_whitespace().map(Into::into).collect())),
            Err(_) => node.to_text_list().map(Self),
        }
    }

    fn json_schema() -> Value {
        json!({ "anyOf": [{ "type": "string" }, Vec::<String>::json_schema()] })
    }
}

impl Setting for Expose {
    fn read(node: &Node) -> Result<Self, Diagnostic> {
        match node.as_str() {
            Ok("search") => Ok(Expose::Search),
            Ok("direct") => Ok(Expose::Direct),
            _ => node.to_text_list().map(Expose::Tools).map_err(|_| {
                node.type_mismatch(r#""search", "direct" or a list of tools"#, r#""direct" or ["get_issue"]"#)
            }),
        }
    }

    fn json_schema() -> Value {
        json!({ "anyOf": [{ "enum": ["search", "direct"] }, Vec::<String>::json_schema()] })
    }
}
