//! Resolves a server's configuration by expanding environment variables, and registers its credentials.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use serde::Serialize;
use tenon_config::{Remote, Server, Stdio, Template, Transport, files};
use url::Url;

use crate::{context::PoolContext, error::Failure, oauth::TokenStore};

/// Name prefixes of environment variables and headers that are exempt from the length heuristic.
const NON_SECRET_NAME_PREFIXES: [&str; 5] = ["path", "accept", "content-type", "user-agent", "x-mcp-tool"];
/// Any other variable or header value of at least this length is treated as a credential. Shorter values
/// are mostly names, such as `postgres` or `us-east-1`, and redacting those would corrupt ordinary results.
const MIN_LIKELY_SECRET_LENGTH: usize = 16;

/// A server's configuration with all environment variables expanded.
pub struct ServerDefinition {
    pub target: Target,
    /// Whether the server is from the user's own settings, and sets no `cwd`.
    is_project_independent: bool,
    digest: OnceLock<String>,
}

#[derive(Serialize)]
pub enum Target {
    Program(ProgramDefinition),
    Endpoint(EndpointDefinition),
}

#[derive(Serialize)]
pub struct ProgramDefinition {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    #[serde(skip)]
    pub cwd: PathBuf,
    pub inherit_env: bool,
}

#[derive(Serialize)]
pub struct EndpointDefinition {
    #[serde(serialize_with = "serialize_url")]
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// The OAuth token store, or `None` if the server is configured with an `Authorization` header.
    #[serde(skip)]
    pub token_store: Option<Arc<TokenStore>>,
}

impl ServerDefinition {
    /// Expands `server`, and adds each credential in it to `context.secrets`.
    pub fn new(server: &Server, context: &PoolContext) -> Result<Self, Failure> {
        let is_user_defined = server.plugin.is_none() && server.source.file == context.paths.user_settings();
        let expander = TemplateExpander { server, context, is_user_defined };
        let (target, has_cwd) = match &server.transport {
            Transport::Stdio(stdio) => {
                (Target::Program(expander.expand_program(stdio)?), stdio.cwd.is_some())
            }
            Transport::Remote(remote) => (Target::Endpoint(expander.expand_endpoint(remote)?), false),
        };
        Ok(Self { target, is_project_independent: is_user_defined && !has_cwd, digest: OnceLock::new() })
    }

    /// Returns the cache key, which differs between any two definitions that may have different tools. It
    /// is computed on first use, because a run that uses no MCP tool does not need it.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| {
            // Projects share the listing of a user-defined server, unless it uses project files.
            let directory = match &self.target {
                Target::Program(program) if !self.is_project_independent || program.uses_project_files() => {
                    Some(program.cwd.to_string_lossy())
                }
                _ => None,
            };
            short_digest(&(&self.target, directory))
        })
    }

    pub fn endpoint(&self) -> Option<&EndpointDefinition> {
        match &self.target {
            Target::Endpoint(endpoint) => Some(endpoint),
            Target::Program(_) => None,
        }
    }
}

impl ProgramDefinition {
    fn uses_project_files(&self) -> bool {
        let is_project_file = |arg: &String| Path::new(arg).is_relative() && self.cwd.join(arg).exists();
        self.args.iter().chain([&self.command]).any(is_project_file)
    }
}

fn serialize_url<S: serde::Serializer>(url: &Url, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(url.as_str())
}

/// Returns a 32-character hash of `key`, for use as a file name.
pub fn short_digest(key: &impl Serialize) -> String {
    files::sha256_hex(serde_json::to_vec(key).unwrap_or_default())[..32].into()
}

struct TemplateExpander<'a> {
    server: &'a Server,
    context: &'a PoolContext,
    is_user_defined: bool,
}

impl TemplateExpander<'_> {
    fn expand_program(&self, stdio: &Stdio) -> Result<ProgramDefinition, Failure> {
        let cwd = stdio.cwd.as_ref().map(|cwd| self.expand_template(cwd)).transpose()?.unwrap_or_default();
        let program = ProgramDefinition {
            command: self.expand_template(&stdio.command)?,
            args: stdio.args.iter().map(|arg| self.expand_template(arg)).collect::<Result<_, _>>()?,
            env: self.expand_map(&stdio.env)?,
            cwd: self.context.paths.project.join(cwd).components().collect(),
            inherit_env: stdio.inherit_env,
        };
        let flags = program.args.iter().zip(program.args.iter().skip(1));
        let flags = flags.filter(|(flag, value)| flag.starts_with("--") && !value.starts_with('-'));
        let pairs = program.env.iter().chain(flags).map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in pairs.chain(program.args.iter().filter_map(|arg| arg.split_once('='))) {
            self.register_if_secret_name(name, value);
        }
        program.env.values().chain(&program.args).for_each(|value| self.register_url_secrets(value));
        Ok(program)
    }

    fn expand_endpoint(&self, remote: &Remote) -> Result<EndpointDefinition, Failure> {
        let url = Remote::check_url(&self.expand_template(&remote.url)?).map_err(|cause| {
            let fix = format!("use an https:// URL at {}", self.server.source);
            Failure::with_fix(format!("has an invalid `url`: {cause}"), fix)
        })?;
        let expand_optional = |template: &Option<Template>| {
            template.as_ref().map(|text| self.expand_template(text)).transpose()
        };
        let mut endpoint = EndpointDefinition {
            url,
            headers: self.expand_map(&remote.headers)?,
            client_id: expand_optional(&remote.oauth.client_id)?,
            client_secret: expand_optional(&remote.oauth.client_secret)?,
            client_metadata_url: expand_optional(&remote.oauth.client_metadata_url)?,
            token_store: None,
        };
        // An optional credential, such as `Bearer ${TOKEN:-}`, is omitted while its variable has no value.
        endpoint.headers.retain(|name, value| {
            remote.headers[name].variables().next().is_none() || !is_empty_credential(value)
        });
        if !endpoint.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
            // Keyed by URL as well as name, so that the tokens are never sent to a different server.
            let name = short_digest(&(self.server.id(), endpoint.url.as_str()));
            let path = self.context.paths.secrets().join(format!("mcp-oauth/{name}.json"));
            endpoint.token_store = Some(Arc::new(TokenStore::new(
                self.server.id(),
                path,
                endpoint.url.clone(),
                self.context.secrets.clone(),
            )));
        }
        self.register_url_secrets(endpoint.url.as_str());
        for (name, value) in &endpoint.headers {
            self.register_if_likely_secret(name, value);
            // A server that echoes a token omits the `Bearer` prefix, so register the bare token too.
            self.register_if_secret_name(name, value.trim().rsplit(' ').next().unwrap_or_default());
        }
        endpoint.client_secret.iter().for_each(|secret| self.context.secrets.insert(secret));
        Ok(endpoint)
    }

    fn expand_map(
        &self,
        templates: &BTreeMap<String, Template>,
    ) -> Result<BTreeMap<String, String>, Failure> {
        templates.iter().map(|(name, template)| Ok((name.clone(), self.expand_template(template)?))).collect()
    }

    fn expand_template(&self, template: &Template) -> Result<String, Failure> {
        let is_remote = matches!(self.server.transport, Transport::Remote(_));
        let is_withheld = |name: &str| {
            is_remote
                && !self.is_user_defined
                && (self.context.get_withheld_variables)().iter().any(|withheld_name| withheld_name == name)
        };
        let lookup = |name: &str| {
            // A local program may expect an empty value. In a URL or a header, it is a missing credential.
            let value =
                env::var(name).ok().filter(|value| !is_withheld(name) && !(is_remote && value.is_empty()))?;
            self.register_if_likely_secret(name, &value);
            Some(value)
        };
        template.expand_with(lookup).map_err(|unset| {
            let (name, source) = (&unset.0, &self.server.source);
            if is_withheld(name) {
                return Failure::with_fix(
                    format!("is skipped: {name} is a model provider's API key, which only your own servers receive"),
                    format!("define the server in your own settings.json, or use another variable at {source}"),
                );
            }
            let cause = match env::var(name) {
                Ok(_) => format!("the environment variable {name} is empty"),
                Err(_) => unset.to_string(),
            };
            let fix = format!("set it, or write ${{{name}:-default}} at {source}");
            Failure::with_fix(format!("is skipped: {cause}"), fix)
        })
    }

    fn register_if_likely_secret(&self, name: &str, value: &str) {
        let is_exempt = NON_SECRET_NAME_PREFIXES.iter().any(|prefix| name.to_lowercase().starts_with(prefix));
        if value.len() >= MIN_LIKELY_SECRET_LENGTH && !is_exempt && !is_path_or_origin(value) {
            self.context.secrets.insert(value);
        }
        self.register_if_secret_name(name, value);
    }

    fn register_if_secret_name(&self, name: &str, value: &str) {
        if tenon_protocol::is_possible_secret_name(name) && !is_path_or_origin(value) {
            self.context.secrets.insert(value);
        }
    }

    fn register_url_secrets(&self, text: &str) {
        if let Ok(url) = Url::parse(text) {
            self.context.secrets.insert(url.password().unwrap_or_default());
            url.query_pairs().for_each(|(name, value)| self.register_if_secret_name(&name, &value));
        }
    }
}

/// Returns `true` if the header value `value` is empty, or is an authentication scheme without a credential.
fn is_empty_credential(value: &str) -> bool {
    value.trim().is_empty() || ["bearer ", "basic ", "token "].contains(&value.to_lowercase().as_str())
}

/// Returns `true` if `value` is an existing absolute path or a bare URL origin, which is no credential.
fn is_path_or_origin(value: &str) -> bool {
    let is_origin = |url: Url| url.origin().ascii_serialization() == value.trim_end_matches('/');
    (value.starts_with('/') && Path::new(value).exists()) || Url::parse(value).is_ok_and(is_origin)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenon_config::{Paths, json};

    use crate::ServerPool;

    #[test]
    fn credentials_are_distinguished_from_ordinary_values() {
        let headers = json!({
            "Authorization": "Bearer abcd1234",
            "X-Odd": "0123456789abcdef",
            "X-Tenant": "acme-corp",
            "X-MCP-Tools": "get_file_contents",
        });
        let env = json!({ "API_KEY": "env-secret", "AUTH_URL": "https://login.example", "DB": "postgres://me:url-secret@db/x" });
        let cases = [
            (
                json!({ "url": "https://mcp.example/?team=marketing&api_key=query-secret", "headers": headers }),
                &["0123456789abcdef", "Bearer abcd1234", "query-secret", "abcd1234"][..],
            ),
            (
                json!({ "command": "a", "args": ["--token", "flag-secret", "--user", "postgres", "--pass=pair-secret1"], "env": env }),
                &["pair-secret1", "flag-secret", "env-secret", "url-secret"],
            ),
        ];
        for (server, expected) in cases {
            let node = json::parse_text("settings.json".as_ref(), &server.to_string()).unwrap().unwrap();
            let server = tenon_config::Server::parse(&node, &mut Vec::new()).unwrap();
            let paths = Paths::from_home("/nowhere".as_ref(), "/nowhere".as_ref());
            assert_eq!(ServerPool::new(vec![server], &paths, Vec::new).secrets(), expected);
        }
    }
}
