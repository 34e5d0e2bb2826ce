//! MCP servers, hooks and permission rules, and how they are read from settings.
//!
//! A *guard* is an entry that can block a tool call: a deny rule, an ask rule or a `beforeTool` hook.

use serde_json::{Value, json};
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{
    Hook, HookEvent, Server, did_you_mean,
    json::Node,
    keys::{self, KeyVisitor},
};

const MAX_SERVERS: usize = 1_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleKind {
    Allow,
    Ask,
    Deny,
}

const RULE_LISTS: [(&str, RuleKind); 3] =
    [("allow", RuleKind::Allow), ("ask", RuleKind::Ask), ("deny", RuleKind::Deny)];

/// An unparsed permission rule and the location that defines it.
#[derive(Debug, Clone, PartialEq)]
pub struct RuleText {
    pub kind: RuleKind,
    pub text: String,
    pub source: SourceLocation,
}

/// The servers, hooks and rules of one configuration source, or of several merged sources.
#[derive(Debug, Clone, Default)]
pub struct Extensions {
    pub servers: Vec<Server>,
    pub hooks: Vec<Hook>,
    pub rules: Vec<RuleText>,
    pub diagnostics: Vec<Diagnostic>,
    /// Locations that failed to parse and may contain a deny rule, an ask rule or a `beforeTool` hook.
    /// While this list is not empty, no tool call is approved automatically.
    pub unreadable_guards: Vec<SourceLocation>,
}

impl Extensions {
    /// Merges `other` into `self`. Lists are concatenated; a server in `other` replaces one with its name.
    pub fn extend(&mut self, other: Extensions) {
        for server in other.servers {
            self.add_server(server);
        }
        self.hooks.extend(other.hooks);
        self.rules.extend(other.rules);
        self.diagnostics.extend(other.diagnostics);
        self.unreadable_guards.extend(other.unreadable_guards);
    }

    /// Adds `server`, replacing one with the same name and plugin. Reports a diagnostic past `MAX_SERVERS`.
    pub fn add_server(&mut self, server: Server) {
        self.servers.retain(|existing| (&existing.name, &existing.plugin) != (&server.name, &server.plugin));
        if self.servers.len() < MAX_SERVERS {
            return self.servers.push(server);
        }
        let message = format!("the remaining servers are skipped, past the limit of {MAX_SERVERS}");
        if self.diagnostics.last().is_none_or(|last| last.message != message) {
            self.diagnostics.push(server.source.to_diagnostic(message, "remove some"));
        }
    }

    /// Keeps only what applies in an untrusted project: drops servers, hooks and allow rules.
    pub fn into_restrictions(mut self) -> Self {
        self.rules.retain(|rule| rule.kind != RuleKind::Allow);
        Self { servers: Vec::new(), hooks: Vec::new(), ..self }
    }

    /// Records `diagnostic`. If `affects_guard`, also adds its location to `unreadable_guards`.
    pub fn report_diagnostic(&mut self, diagnostic: Diagnostic, affects_guard: bool) {
        if affects_guard {
            self.unreadable_guards.push(diagnostic.source.clone());
        }
        self.diagnostics.push(diagnostic);
    }

    /// Unwraps `nodes`. On error, reports the diagnostic and returns an empty slice.
    fn nodes_or_report<'a>(
        &mut self,
        nodes: Result<&'a [Node], Diagnostic>,
        affects_guard: bool,
    ) -> &'a [Node] {
        nodes.map_err(|diagnostic| self.report_diagnostic(diagnostic, affects_guard)).unwrap_or_default()
    }

    /// Declares the keys allowed in both user and project settings. Each reader reports its own diagnostics.
    pub(crate) fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_key("$schema", "Where editors find this schema.", |_: Value| {});
        let mut add_key = |name, description, schema, read: fn(&mut Self, &Node)| {
            keys.add_custom(name, description, schema, |entry| {
                read(self, entry);
                Ok(())
            });
        };
        add_key("mcpServers", "MCP servers, by name.", servers_schema as fn() -> Value, Self::read_servers);
        add_key("hooks", "Shell commands that run at events.", hooks_schema, Self::read_hooks);
        add_key("permissions", "Rules, by precedence: deny, ask, allow.", rules_schema, Self::read_rules);
    }

    pub fn read_servers(&mut self, node: &Node) {
        for entry in self.nodes_or_report(node.entries(), false) {
            let server = if Server::is_valid_name(&entry.key) {
                Server::parse(entry, &mut self.diagnostics)
            } else {
                let fix = "use at most 32 letters, digits, `-` and `_`";
                Err(entry.to_diagnostic(format!("`{}` is not a valid server name", entry.key), fix))
            };
            match server {
                Ok(server) => self.add_server(server),
                Err(diagnostic) => self.report_diagnostic(diagnostic, false),
            }
        }
    }

    pub fn read_hooks(&mut self, node: &Node) {
        let names = HookEvent::ALL.map(HookEvent::name);
        for list in self.nodes_or_report(node.entries(), true) {
            let Some(event) = HookEvent::ALL.into_iter().find(|event| event.name() == list.key) else {
                let suggestion = did_you_mean(&list.key, names);
                self.report_diagnostic(
                    list.unknown_key(&names),
                    suggestion.is_none_or(|name| name == "beforeTool"),
                );
                continue;
            };
            let is_guard = event == HookEvent::BeforeTool;
            for item in self.nodes_or_report(list.items(), is_guard) {
                match Hook::parse(event, item) {
                    Ok(hook) => self.hooks.push(hook),
                    Err(diagnostic) => self.report_diagnostic(diagnostic, is_guard),
                }
            }
        }
    }

    fn read_rules(&mut self, node: &Node) {
        for list in self.nodes_or_report(node.entries(), true) {
            let Some(&(_, kind)) = RULE_LISTS.iter().find(|(name, _)| *name == list.key) else {
                let affects_guard = did_you_mean(&list.key, ["allow"]).is_none();
                self.report_diagnostic(keys::unknown_key_diagnostic(list, &rules_schema()), affects_guard);
                continue;
            };
            let is_guard = kind != RuleKind::Allow;
            for item in self.nodes_or_report(list.items(), is_guard) {
                match item.as_str() {
                    Ok(text) => self.rules.push(RuleText { kind, text: text.into(), source: item.source() }),
                    Err(diagnostic) => self.report_diagnostic(diagnostic, is_guard),
                }
            }
        }
    }
}

fn servers_schema() -> Value {
    keys::map_schema(Server::json_schema())
}

fn hooks_schema() -> Value {
    named_lists_schema(HookEvent::ALL.map(HookEvent::name), Hook::json_schema())
}

fn rules_schema() -> Value {
    named_lists_schema(
        RULE_LISTS.map(|(name, _)| name),
        json!({ "type": "string", "examples": ["shell(cargo test *)"] }),
    )
}

fn named_lists_schema<const N: usize>(names: [&str; N], item_schema: Value) -> Value {
    let lists = Value::from_iter(names.map(|name| (name, keys::list_schema(item_schema.clone()))));
    json!({ "type": "object", "properties": lists, "additionalProperties": false })
}
