//! Reads and validates a plugin's `mcp.json`.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use http::{HeaderName, HeaderValue};
use tenon_config::{
    Remote, RemoteKind, Server, Stdio, Template, Transport,
    files::{self, real_path},
    json::{self, Node},
    placeholders::normalize_placeholders,
};
use tenon_protocol::Diagnostic;

use super::json_checks::{check_plain_json, check_schema, get_required};
use crate::{origin::Origin, reader::ComponentReader};

const SCHEMA: &str = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json";
const STDIO_KEYS: &[&str] = &["type", "command", "args", "env", "cwd"];
const REMOTE_KEYS: &[&str] = &["type", "url", "headers"];
const TRANSPORT_TYPES: &[(&str, Option<RemoteKind>)] =
    &[("stdio", None), ("streamable-http", Some(RemoteKind::Http)), ("sse", Some(RemoteKind::Sse))];
const LENIENT_MODE_HINT: &str = "removing `$schema` from this file enables it";

pub fn read_servers(file: &Path, root: &Path, reader: &mut ComponentReader) -> Result<(), Diagnostic> {
    let text = files::read_text(file)?.unwrap_or_default();
    let Some(document) = json::parse_text(file, &text)? else { return Ok(()) };
    if document.get("$schema").is_none() {
        crate::servers::read_servers(&document, None, reader);
        return Ok(());
    }
    check_plain_json(file, &text)?;
    check_schema(&document, SCHEMA).map_err(|diagnostic| Diagnostic {
        fix: format!("{}; without `$schema`, the file is read as other agents write it", diagnostic.fix),
        ..diagnostic
    })?;
    check_keys(&document, &["$schema", "mcpServers"])?;
    for entry in get_required(&document, "mcpServers", "{}")?.entries()? {
        match parse_transport(entry, root, &reader.origin) {
            Ok(transport) => {
                reader.components.extensions.diagnostics.extend(check_unexpanded_variables(entry));
                reader.components.extensions.add_server(Server::new(&entry.key, entry.source(), transport))
            }
            Err(diagnostic) => {
                let message = format!("server `{}` is skipped: {}", entry.key, diagnostic.message);
                reader.components.extensions.report_diagnostic(Diagnostic { message, ..diagnostic }, false);
            }
        }
    }
    Ok(())
}

/// Returns a diagnostic for each header or `env` value of `server` that names a variable which the
/// specification leaves unexpanded.
fn check_unexpanded_variables(server: &Node) -> impl Iterator<Item = Diagnostic> {
    let sections = [("headers", &[][..]), ("env", &["PLUGIN_ROOT", "PLUGIN_DATA"])];
    sections.into_iter().flat_map(|(section, expanded_names)| {
        let values = server.get(section).and_then(|section| section.entries().ok()).unwrap_or_default();
        values.iter().filter_map(|value| {
            let template = Template::from(normalize_placeholders(value.as_str().ok()?).ok()?);
            let name = template.variables().find(|name| !expanded_names.contains(name))?;
            let message =
                format!("Agent Plugins does not expand {name} in `{}`, so it is passed literally", value.key);
            Some(value.to_diagnostic(message, "remove `$schema` from this file to expand it"))
        })
    })
}

fn check_keys(object: &Node, known_keys: &[&str]) -> Result<(), Diagnostic> {
    match object.entries()?.iter().find(|entry| !known_keys.contains(&entry.key.as_str())) {
        Some(entry)
            if Server::has_key(&entry.key)
                && ![STDIO_KEYS, REMOTE_KEYS].concat().contains(&entry.key.as_str()) =>
        {
            Err(entry.to_diagnostic(
                format!("Agent Plugins has no key `{}`; {LENIENT_MODE_HINT}", entry.key),
                "remove `$schema`",
            ))
        }
        Some(entry) => Err(entry.unknown_key(known_keys)),
        None => Ok(()),
    }
}

fn parse_transport(entry: &Node, root: &Path, origin: &Origin) -> Result<Transport, Diagnostic> {
    entry.entries()?;
    let kind =
        get_required(entry, "type", &format!(r#""stdio", "streamable-http" or "sse"; {LENIENT_MODE_HINT}"#))?;
    if kind.as_str()? == "http" {
        let message = format!(r#"Agent Plugins has no `type` "http"; {LENIENT_MODE_HINT}"#);
        return Err(kind.to_diagnostic(message, r#"write "streamable-http""#));
    }
    match kind.parse_choice(TRANSPORT_TYPES)? {
        None => parse_stdio(entry, root, origin).map(Transport::Stdio),
        kind => parse_remote(entry, kind).map(Transport::Remote),
    }
}

fn parse_stdio(entry: &Node, root: &Path, origin: &Origin) -> Result<Stdio, Diagnostic> {
    check_keys(entry, STDIO_KEYS)?;
    let data = origin.get_variable("PLUGIN_DATA").unwrap_or_default();
    let expand = |text: &str| {
        let parts = text.split("${PLUGIN_ROOT}").map(|part| part.replace("${PLUGIN_DATA}", data));
        Vec::from_iter(parts).join(&root.to_string_lossy())
    };
    let resolve_within = |node: &Node, path: &str, directory: &Path| {
        let escape_error =
            || node.to_diagnostic(format!("`{}` resolves outside its directory", node.key), "keep it inside");
        let is_inside = real_path(&root.join(path)).starts_with(real_path(directory));
        let path = root.join(path).components().collect::<std::path::PathBuf>();
        is_inside.then(|| Template::from_literal(path.to_string_lossy())).ok_or_else(escape_error)
    };

    let node = get_required(entry, "command", r#""./bin/server""#)?;
    let command = match node.as_str()? {
        path if path.starts_with("./") => resolve_within(node, path, root)?,
        name if !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "/\\".contains(c)) => {
            Template::from_literal(name)
        }
        _ => {
            let message = "`command` must be one program's name, or a path that starts with ./";
            return Err(node.to_diagnostic(
                message,
                format!("put arguments in `args`; for any other path, {LENIENT_MODE_HINT}"),
            ));
        }
    };
    let mut cwd = Template::from_literal(root.to_string_lossy());
    if let Some(node) = entry.get("cwd") {
        let directory = match node.as_str()?.split('/').next() {
            Some("${PLUGIN_DATA}") => Path::new(data),
            Some("${PLUGIN_ROOT}") => root,
            _ if node.as_str()?.starts_with("./") => root,
            _ => {
                return Err(
                    node.type_mismatch("the prefix ./, ${PLUGIN_ROOT} or ${PLUGIN_DATA}", r#""./data""#)
                );
            }
        };
        cwd = resolve_within(node, &expand(node.as_str()?), directory)?;
    }
    let mut stdio = Stdio { command, cwd: Some(cwd), inherit_env: true, ..Stdio::default() };
    for arg in entry.get("args").map_or(Ok(&[][..]), Node::items)? {
        stdio.args.push(Template::from_literal(expand(arg.as_str()?)));
    }
    for variable in entry.get("env").map_or(Ok(&[][..]), Node::entries)? {
        if ["PLUGIN_ROOT", "PLUGIN_DATA"].contains(&variable.key.as_str()) {
            return Err(variable
                .to_diagnostic(format!("`env` cannot set {}", variable.key), "remove it; Tenon sets it"));
        }
        stdio.env.insert(variable.key.clone(), Template::from_literal(expand(variable.as_str()?)));
    }
    Ok(stdio)
}

fn parse_remote(entry: &Node, kind: Option<RemoteKind>) -> Result<Remote, Diagnostic> {
    check_keys(entry, REMOTE_KEYS)?;
    let node = get_required(entry, "url", r#""https://example.com/mcp""#)?;
    let checked = Remote::check_url(node.as_str()?)
        .and_then(|url| url.fragment().map_or(Ok(()), |_| Err("it has a fragment")));
    checked.map_err(|cause| {
        node.to_diagnostic(format!("`url` cannot be used: {cause}"), "use a plain https:// URL")
    })?;
    let (mut headers, mut seen_names) = (BTreeMap::new(), HashSet::new());
    for header in entry.get("headers").map_or(Ok(&[][..]), Node::entries)? {
        let value = header.as_str()?;
        let name = HeaderName::try_from(&header.key).ok().filter(|_| HeaderValue::try_from(value).is_ok());
        if !name.is_some_and(|name| seen_names.insert(name)) {
            let message = format!("the header `{}` is not valid HTTP, or is given twice", header.key);
            return Err(header.to_diagnostic(message, "give each header once, on one line"));
        }
        headers.insert(header.key.clone(), Template::from_literal(value));
    }
    Ok(Remote { url: Template::from_literal(node.as_str()?), headers, kind, ..Remote::default() })
}
