//! Reads MCP server definitions in other agents' formats, by translating each into Tenon's settings keys.

use std::path::PathBuf;

use regex::{Captures, regex};
use serde_json::{Value, json};
use tenon_config::{Server, Template, Transport, json::Node};
use tenon_protocol::Diagnostic;

use crate::{disk, origin::Format, reader::ComponentReader};

#[rustfmt::skip]
const KEY_ALIASES: &[(&str, &str)] = &[
    ("environment", "env"), ("serverUrl", "url"), ("http_headers", "headers"), ("includeTools", "enabled_tools"),
    ("excludeTools", "disabled_tools"), ("disabledTools", "disabled_tools"),
];
#[rustfmt::skip]
const OAUTH_KEYS: &[(&str, &str)] = &[
    ("clientid", "clientId"), ("clientsecret", "clientSecret"), ("clientmetadataurl", "clientMetadataUrl"),
    ("callbackport", "callbackPort"), ("scopes", "scopes"), ("scope", "scopes"),
];
/// The top-level keys under which agents store their servers.
pub const SERVER_SECTION_KEYS: [&str; 4] = ["mcpServers", "mcp_servers", "servers", "mcp"];
/// Keys that only describe a server, and are dropped without a diagnostic.
const DESCRIPTIVE_KEYS: &[&str] =
    &["description", "note", "title", "name", "icon", "comment", "$comment", "_comment"];
#[rustfmt::skip]
const UNSUPPORTED_KEYS: &[&str] = &[
    "headersHelper", "http_headers_helper", "envFile", "dev", "sandbox", "sandboxEnabled", "trust", "autoApprove",
    "alwaysAllow", "alwaysLoad", "authProviderType", "auth", "oauth", "oauth_resource", "startup_readiness",
    "environment_id", "supports_parallel_tool_calls", "tool_input_schema_max_bytes", "omit_tools_from", "tools",
    "default_tools_approval_mode", "codemode", "protocol", "pool", "gallery", "version", "timeout",
];

/// Returns the server entries in `document`, in any supported agent's layout.
pub fn find_server_entries(document: &Node) -> Result<Vec<&Node>, Diagnostic> {
    let is_server = |node: &Node| {
        ["command", "url", "httpUrl", "serverUrl"]
            .iter()
            .any(|key| node.get(key).is_some_and(|value| value.entries().is_err()))
    };
    let Some(section) =
        SERVER_SECTION_KEYS.iter().find_map(|key| document.get(key)).filter(|node| !is_server(node))
    else {
        // Without a section key, treat top-level objects as servers only if one of them looks like a server.
        let entries = document.entries()?;
        let is_server_map = entries.iter().any(is_server) && document.get("statusLine").is_none();
        return Ok(entries.iter().filter(|node| is_server_map && node.entries().is_ok()).collect());
    };
    let (nested, direct): (Vec<_>, Vec<_>) =
        section.entries()?.iter().partition(|node| node.key == "servers" && !is_server(node));
    Ok(direct
        .into_iter()
        .chain(nested.into_iter().flat_map(|node| node.entries().unwrap_or_default()))
        .collect())
}

/// Reads the servers in `document` into `reader`. `options` is the `userConfig` of a Claude Code plugin.
pub(crate) fn read_servers(document: &Node, options: Option<&Node>, reader: &mut ComponentReader) {
    let ComponentReader { origin, components, .. } = reader;
    let entries = components.ok_or_report(find_server_entries(document), false).unwrap_or_default();
    if let Some(unexpected) = document.entries().ok().and_then(<[_]>::first).filter(|_| entries.is_empty())
        && unexpected.entries().is_ok_and(|inner| !inner.is_empty())
    {
        components.extensions.report_diagnostic(unexpected.unknown_key(&["mcpServers"]), false);
    }
    for entry in entries {
        let server = translate_server(entry, options, &mut components.unsupported).and_then(|entry| {
            let expanded = entry.map_strings(&|text| origin.expand_variables(text));
            let mut server = Server::parse(&expanded, &mut components.extensions.diagnostics)?;
            if let Transport::Stdio(stdio) = &mut server.transport {
                // Parsing rewrites spellings such as `$PLUGIN_ROOT`, which the expansion above does not match.
                let templates = stdio.args.iter_mut().chain(stdio.env.values_mut()).chain(&mut stdio.cwd);
                for template in templates.chain([&mut stdio.command]) {
                    *template = origin.expand_variables(template.as_str()).into();
                }
            }
            if let (Transport::Stdio(stdio), Some(root)) = (&mut server.transport, &origin.root) {
                let resolve_in_plugin = |path: &mut Template| {
                    if let Some(relative_path) = path.as_str().strip_prefix("./") {
                        disk::resolve_within(&root.join(relative_path), root)
                            .map_err(|diagnostic| entry.to_diagnostic(diagnostic.message, diagnostic.fix))?;
                        *path = Template::from_literal(
                            PathBuf::from_iter(root.join(relative_path).components()).to_string_lossy(),
                        );
                    }
                    Ok::<_, Diagnostic>(())
                };
                resolve_in_plugin(&mut stdio.command)?;
                // Codex resolves every relative `cwd` against the plugin root.
                let is_relative = |cwd: &&mut Template| {
                    origin.format == Format::Codex && !cwd.as_str().starts_with(['/', '$'])
                };
                if let Some(cwd) = stdio.cwd.as_mut().filter(is_relative) {
                    *cwd = format!("./{cwd}").into();
                }
                stdio.cwd.as_mut().map(resolve_in_plugin).transpose()?;
            }
            Ok(server)
        });
        if let Some(server) = components.ok_or_report(server, false) {
            components.extensions.add_server(server);
        }
    }
}

/// Translates `entry` into Tenon's keys and variable syntax. Keys without an equivalent go to `unsupported`.
pub fn translate_server(
    entry: &Node,
    options: Option<&Node>,
    unsupported: &mut Vec<String>,
) -> Result<Node, Diagnostic> {
    let mut fields: Vec<Node> = Vec::new();
    for field in entry.entries()? {
        let mut mark_unsupported = |key: &str| unsupported.push(format!("`{key}` of server {}", entry.key));
        for (key, mut value) in translate_field(field, entry, &mut mark_unsupported) {
            // Several foreign keys can map to the same Tenon key, so merge their values.
            if let Some(index) = fields.iter().position(|existing| existing.key == key) {
                match (fields.remove(index).to_value(), &mut value) {
                    (Value::Object(old), Value::Object(new)) => new.extend(old),
                    (Value::Array(old), Value::Array(new)) => new.extend(old),
                    (Value::Bool(old), Value::Bool(new)) => *new &= old,
                    _ => {}
                }
            }
            fields.push(field.with_key_and_value(&key, &value));
        }
    }
    if entry.to_value().to_string().contains("{file:") {
        return Err(entry.to_diagnostic(
            "`{file:…}` is not supported",
            "put the value into an environment variable, and write ${NAME}",
        ));
    }
    if entry.get("command").is_some() && entry.get("inherit_env").is_none() {
        fields.push(entry.with_key_and_value("inherit_env", &true.into()));
    }
    Ok(entry.with_entries(fields).map_strings(&|text| translate_placeholders(text, options)))
}

fn translate_field(
    field: &Node,
    entry: &Node,
    mark_unsupported: &mut dyn FnMut(&str),
) -> Vec<(String, Value)> {
    let key = KEY_ALIASES
        .iter()
        .find(|(foreign, _)| *foreign == field.key)
        .map_or(field.key.as_str(), |(_, native)| native);
    let to_seconds = |milliseconds: &Value| json!(milliseconds.as_f64().map(|count| count / 1000.0));
    let is_opencode = entry.get("type").is_some_and(|kind| matches!(kind.as_str(), Ok("local" | "remote")));
    let pairs = match (key, field.to_value()) {
        (_, Value::Null) => vec![],
        ("type" | "transport", Value::String(kind)) => {
            match kind.to_lowercase().replace(['-', '_'], "").as_str() {
                "remote" => vec![],
                "local" => vec![("type", "stdio".into())],
                "streamablehttp" => vec![("type", "http".into())],
                kind => vec![("type", kind.into())],
            }
        }
        ("command", Value::Array(mut argv)) if !argv.is_empty() => {
            vec![("command", argv.remove(0)), ("args", argv.into())]
        }
        ("env", Value::Object(mut variables)) => {
            variables.retain(|_, value| !value.is_null());
            vec![("env", variables.into())]
        }
        ("env_vars", Value::Array(names)) => {
            let names = names.iter().filter_map(|name| name.as_str().or(name["name"].as_str()));
            vec![("env", names.map(|name| (name, format!("${{{name}:-}}"))).collect())]
        }
        ("httpUrl", url) => vec![("url", url), ("type", "http".into())],
        ("bearer_token_env_var", Value::String(name)) => {
            vec![("headers", json!({ "Authorization": format!("Bearer ${{{name}}}") }))]
        }
        ("env_http_headers", Value::Object(headers)) => {
            let to_header =
                |(name, variable): (String, Value)| Some((name, format!("${{{}}}", variable.as_str()?)));
            vec![("headers", headers.into_iter().filter_map(to_header).collect())]
        }
        ("oauth" | "auth", Value::Object(keys)) => {
            let translate_oauth_key = |(key, value): (String, Value)| {
                let normalized = key.to_lowercase().replace('_', "");
                let tenon_key =
                    OAUTH_KEYS.iter().find(|(foreign, _)| *foreign == normalized).map(|(_, native)| *native);
                tenon_key.is_none().then(|| mark_unsupported(&format!("oauth.{key}")));
                Some((tenon_key?, value))
            };
            vec![("oauth", keys.into_iter().filter_map(translate_oauth_key).collect())]
        }
        ("scopes", scopes) => vec![("oauth", json!({ "scopes": scopes }))],
        ("disabled", Value::Bool(disabled)) => vec![("enabled", (!disabled).into())],
        ("tools", Value::Array(tools)) if tools.contains(&"*".into()) => vec![],
        ("tools", tools @ Value::Array(_)) => vec![("enabled_tools", tools)],
        ("startup_timeout_ms", timeout) => vec![("startup_timeout_sec", to_seconds(&timeout))],
        ("timeout", Value::Object(timeouts)) => {
            [("startup", "startup_timeout_sec"), ("execution", "tool_timeout_sec")]
                .into_iter()
                .filter_map(|(foreign, native)| Some((native, to_seconds(timeouts.get(foreign)?))))
                .collect()
        }
        // A value below 1000 comes from an agent that uses seconds, and is reported as unsupported.
        ("timeout", timeout) if timeout.as_f64() >= Some(1000.0) => {
            vec![(if is_opencode { "startup_timeout_sec" } else { "tool_timeout_sec" }, to_seconds(&timeout))]
        }
        _ if DESCRIPTIVE_KEYS.contains(&key) => vec![],
        _ if UNSUPPORTED_KEYS.contains(&key) => {
            mark_unsupported(key);
            vec![]
        }
        (key, value) => vec![(key, value)],
    };
    pairs.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// Rewrites other agents' placeholders in `text` as `${VAR}`.
fn translate_placeholders(text: &str, options: Option<&Node>) -> String {
    if !text.contains('{') {
        return text.into();
    }
    let text = regex!(r"\$?\{(env:|input:|user_config\.)([A-Za-z0-9_.-]+)\}").replace_all(
        text,
        |captures: &Captures| {
            let name = captures[2].to_uppercase().replace(['-', '.'], "_");
            match &captures[1] {
                "env:" => format!("${{{}}}", &captures[2]),
                "input:" => format!("${{{name}}}"),
                _ => {
                    let option = options.and_then(|options| options.get(&captures[2]));
                    let is_required =
                        option.and_then(|option| option.get("required")?.as_bool().ok()) == Some(true);
                    match option.and_then(|option| option.get("default")?.to_text::<String>().ok()) {
                        None if is_required => format!("${{CLAUDE_PLUGIN_OPTION_{name}}}"),
                        default => {
                            format!("${{CLAUDE_PLUGIN_OPTION_{name}:-{}}}", default.unwrap_or_default())
                        }
                    }
                }
            }
        },
    );
    // Servers run in the project directory, so `.` is a correct default for `CLAUDE_PROJECT_DIR`.
    let replacements = [
        ("${userHome}", "${HOME}"),
        ("${workspaceFolder}", "${CLAUDE_PROJECT_DIR:-.}"),
        ("${pathSeparator}", "/"),
        ("${/}", "/"),
    ];
    replacements.into_iter().fold(text.into_owned(), |text, (foreign, native)| text.replace(foreign, native))
}
