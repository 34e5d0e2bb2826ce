//! Converts another agent's MCP server list into entries for Tenon's own files.

use std::{fmt::Write, path::Path};

use serde_json::{Map, Value, json};
use tenon_config::{
    Paths, Server, Template, Transport,
    json::{self, Node},
};
use tenon_protocol::{Diagnostic, SourceLocation};
use toml::de::{DeTable, DeValue};

use super::PluginBundle;
use crate::{scaffold, servers};

#[derive(Default)]
pub struct ServerList {
    pub(super) entries: Map<String, Value>,
    /// A summary that names hosts, programs, headers and environment variables. It omits values, arguments
    /// and URL paths, which may be secrets.
    pub report: String,
}

impl ServerList {
    /// Parses JSON or TOML in any supported agent's layout. `file` is used only in diagnostics.
    pub fn parse(file: &Path, text: &str, paths: &Paths) -> Result<Self, Diagnostic> {
        let mut list = Self::default();
        if let Some(document) = parse_json_or_toml(file, text)? {
            list.add_all(&document, paths, |entry| Some(entry.clone()))?;
        }
        if list.entries.is_empty() {
            let fix = "give JSON with `mcpServers`, or TOML with [mcp_servers.NAME]";
            return Err(SourceLocation::from_file(file)
                .to_diagnostic(format!("no server can be imported\n{}", list.report).trim_end(), fix));
        }
        Ok(list)
    }

    /// Adds the servers in `document`. `adapt` may modify an entry, or return `None` to skip it.
    pub(super) fn add_all(
        &mut self,
        document: &Node,
        paths: &Paths,
        mut adapt: impl FnMut(&Node) -> Option<Node>,
    ) -> Result<(), Diagnostic> {
        // Claude Code also stores per-project servers in the user-level file.
        let projects =
            document.get("projects").and_then(|projects| projects.entries().ok()).unwrap_or_default();
        let has_servers = |project: &&Node| {
            project
                .get("mcpServers")
                .is_some_and(|section| section.entries().is_ok_and(|entries| !entries.is_empty()))
        };
        let (current_project, other_projects): (Vec<_>, Vec<_>) =
            projects.iter().filter(has_servers).partition(|project| {
                [&paths.project, &paths.cwd].iter().any(|path| path.as_os_str() == project.key.as_str())
            });
        for section in [document].into_iter().chain(current_project) {
            servers::find_server_entries(section)?
                .into_iter()
                .filter_map(&mut adapt)
                .for_each(|entry| self.add_server(&entry));
        }
        for project in other_projects {
            _ = writeln!(
                self.report,
                "  skipped: the servers of {}; import them from that directory",
                project.key
            );
        }
        Ok(())
    }

    fn add_server(&mut self, entry: &Node) {
        let (mut unsupported, mut diagnostics) = (Vec::new(), Vec::new());
        let parsed = servers::translate_server(entry, None, &mut unsupported).and_then(|translated| {
            Ok((Server::parse(&translated, &mut diagnostics)?, translated.to_value()))
        });
        match parsed {
            Ok((server, mut value)) => {
                value.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| Server::has_key(key)));
                _ = writeln!(self.report, "  {}: {}", server.name, summarize_server(&server));
                self.entries.insert(server.name, value);
            }
            Err(diagnostic) => {
                _ = writeln!(
                    self.report,
                    "  {} is skipped: {}: {}",
                    entry.key, diagnostic.source, diagnostic.message
                )
            }
        }
        for feature in
            unsupported.into_iter().chain(diagnostics.into_iter().map(|diagnostic| diagnostic.message))
        {
            _ = writeln!(self.report, "    skipped: {feature}");
        }
    }

    /// Packages these servers as a plugin called `name`.
    pub fn into_plugin(mut self, name: &str) -> Result<PluginBundle, Diagnostic> {
        // In a plugin, `./` would resolve against the plugin root instead of the project directory.
        for (key, value) in self.entries.values_mut().filter_map(Value::as_object_mut).flatten() {
            if let Some(relative_path) = value
                .as_str()
                .and_then(|path| path.strip_prefix("./"))
                .filter(|_| key == "command" || key == "cwd")
            {
                *value = format!("${{CLAUDE_PROJECT_DIR}}/{relative_path}").into();
            }
        }
        let manifest = scaffold::render_manifest(name, "Imported MCP servers")?;
        let servers = format!("{:#}\n", json!({ "mcpServers": self.entries }));
        Ok(PluginBundle {
            name: name.into(),
            copied_paths: Vec::new(),
            generated_files: vec![("plugin.json".into(), manifest), ("mcp.json".into(), servers)],
        })
    }
}

fn summarize_server(server: &Server) -> String {
    let (mut parts, mut templates): (Vec<String>, Vec<&Template>) = (Vec::new(), Vec::new());
    let (label, named_values) = match &server.transport {
        Transport::Stdio(stdio) => {
            parts.push(format!(
                "runs {}",
                stdio
                    .command
                    .as_str()
                    .split_whitespace()
                    .find(|word| !word.contains('='))
                    .unwrap_or_default()
            ));
            templates.extend(stdio.args.iter().chain([&stdio.command]));
            ("variables", &stdio.env)
        }
        Transport::Remote(remote) => {
            let url = url::Url::parse(remote.url.as_str()).ok();
            let host = url.as_ref().and_then(|url| url.host_str()).filter(|host| !host.contains('$'));
            parts.push(format!("contacts {}", host.unwrap_or("a URL from an environment variable")));
            parts.extend(remote.oauth.client_id.as_ref().map(|_| "its own login client".into()));
            templates.extend([&remote.url].into_iter().chain(&remote.oauth.client_secret));
            ("headers", &remote.headers)
        }
    };
    let variables = templates.into_iter().chain(named_values.values()).flat_map(Template::variables);
    for (label, names) in
        [(label, Vec::from_iter(named_values.keys().map(String::as_str))), ("reads", variables.collect())]
    {
        parts.extend((!names.is_empty()).then(|| format!("{label} {}", names.join(", "))));
    }
    parts.extend((!server.enabled).then(|| "disabled".into()));
    parts.join("; ")
}

/// Parses `text` as JSON if it starts with a brace or a comment, and as TOML otherwise.
pub(super) fn parse_json_or_toml(file: &Path, text: &str) -> Result<Option<Node>, Diagnostic> {
    if text.trim_start().starts_with(['{', '/']) {
        return json::parse_text(file, text);
    }
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let line_number_at = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
    let table = DeTable::parse(text).map_err(|error| {
        let source =
            SourceLocation::from_line(file, line_number_at(error.span().map_or(0, |span| span.start)));
        source.to_diagnostic(format!("neither JSON nor valid TOML: {}", error.message()), "correct this line")
    })?;
    Ok(Some(from_toml(file, &line_number_at, "", 0, &DeValue::Table(table.into_inner()))))
}

fn from_toml(
    file: &Path,
    line_number_at: &dyn Fn(usize) -> usize,
    key: &str,
    offset: usize,
    value: &DeValue,
) -> Node {
    let to_node = |value: Value| Node::from_value(file, line_number_at(offset), key, &value);
    match value {
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, value)| {
                from_toml(file, line_number_at, key.get_ref(), key.span().start, value.get_ref())
            });
            to_node(Value::Null).with_entries(entries.collect())
        }
        DeValue::Array(items) => to_node(
            items
                .iter()
                .map(|item| from_toml(file, line_number_at, key, offset, item.get_ref()).to_value())
                .collect(),
        ),
        DeValue::String(text) => to_node(text.as_ref().into()),
        DeValue::Integer(number) => to_node(i64::from_str_radix(number.as_str(), number.radix()).ok().into()),
        DeValue::Float(number) => to_node(number.as_str().parse::<f64>().ok().into()),
        DeValue::Boolean(flag) => to_node((*flag).into()),
        DeValue::Datetime(time) => to_node(time.to_string().into()),
    }
}
