//! Describes what servers, hooks and allow rules let a project or plugin do, without revealing secrets.
//!
//! Trust records store these descriptions, so a change to their wording makes existing records stale.

use std::fmt;

use tenon_protocol::SourceLocation;

use crate::{Extensions, Hook, RuleKind, Server, Template, Transport, files};

const ALLOW_RULE_TAG: &str = "allow ";
#[rustfmt::skip]
const CODE_LOADING_VARIABLE_SUFFIXES: &[&str] = &[
    "PATH", "_OPTIONS", "PYTHONHOME", "PYTHONSTARTUP", "BASH_ENV", "RUBYOPT", "RUBYLIB", "PERL5OPT", "PERL5LIB",
];

/// One thing that requires the user's trust. Its `Display` form is the line that the user reviews.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Capability {
    /// The text and scope of an allow rule.
    AllowRule(String),
    /// The description of a server, a hook or a plugin.
    Component(String),
}

impl Capability {
    /// Parses a line of a trust record. This is the inverse of `Display`.
    pub(super) fn from_line(line: &str) -> Self {
        match line.strip_prefix(ALLOW_RULE_TAG) {
            Some(rule) => Self::AllowRule(rule.into()),
            None => Self::Component(line.into()),
        }
    }

    /// Returns `true` if removing this capability can only reduce access. A hook, in contrast, may be a guard.
    pub(super) fn is_safe_to_remove(&self) -> bool {
        matches!(self, Self::AllowRule(_))
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllowRule(rule) => write!(f, "{ALLOW_RULE_TAG}{rule}"),
            Self::Component(description) => f.write_str(description),
        }
    }
}

/// Returns the capability of each server, hook and allow rule in `extensions`, sorted by description.
pub fn list_capabilities(extensions: &Extensions) -> Vec<Capability> {
    let indent_continuation = |text: String| text.replace('\n', "\n    ");
    let hooks = extensions.hooks.iter().filter(|hook| !hook.command.is_empty()).map(describe_hook);
    let components = extensions.servers.iter().map(describe_server).chain(hooks);
    let allow_rules = (extensions.rules.iter().filter(|rule| rule.kind == RuleKind::Allow))
        .map(|rule| format!("{}{}", rule.text, describe_scope(&rule.source)));
    let mut capabilities: Vec<_> = (components.map(indent_continuation).map(Capability::Component))
        .chain(allow_rules.map(indent_continuation).map(Capability::AllowRule))
        .collect();
    capabilities.sort_by_cached_key(Capability::to_string);
    capabilities.dedup();
    capabilities
}

/// Returns a suffix for rules and hooks from Markdown front matter, which apply only while that command,
/// skill or subagent is in use.
fn describe_scope(source: &SourceLocation) -> &'static str {
    if source.file.extension().is_some_and(|extension| extension == "md") {
        " for a command, skill or subagent"
    } else {
        ""
    }
}

fn describe_hook(hook: &Hook) -> String {
    let mut line = format!("hook {}", hook.claude.as_ref().map_or(hook.event.name(), |claude| claude.event));
    if hook.pattern != "*" {
        line += &format!(" on {}", hook.pattern);
    }
    if let Some(rule) = hook.claude.as_ref().and_then(|claude| claude.condition.as_ref()) {
        line += &format!(" if {rule}");
    }
    if hook.claude.as_ref().is_some_and(|claude| claude.in_background) {
        line += " in the background";
    }
    line += describe_scope(&hook.source);
    let failure = if hook.blocks_on_failure { ", blocks on failure" } else { "" };
    format!("{line} ({} s{failure}) runs: {}", hook.timeout.as_secs_f64(), hook.command)
}

fn describe_server(server: &Server) -> String {
    let quote_word = |word: &Template| {
        let word = word.as_str();
        let is_plain = !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c));
        if is_plain { word.to_owned() } else { format!("{word:?}") }
    };
    let mut words = vec![format!("server {}", server.id())];
    match &server.transport {
        Transport::Stdio(stdio) => {
            words.extend(stdio.cwd.iter().map(|cwd| format!("in {}", quote_word(cwd))));
            words.extend(stdio.inherit_env.then(|| "with your environment".into()));
            words.push("runs:".into());
            let env = stdio.env.iter().filter(|(name, _)| !server.is_reserved_variable(name));
            words.extend(env.map(|(name, value)| {
                match affects_code_loading(name) || !has_literal_text(value) {
                    true => format!("{name}={}", quote_word(value)),
                    false => format!("{name}=({})", describe_redacted(value)),
                }
            }));
            words.extend([&stdio.command].into_iter().chain(&stdio.args).map(quote_word));
        }
        Transport::Remote(remote) => {
            words.push(format!("contacts: {}", quote_word(&remote.url)));
            let oauth = [
                ("clientId", &remote.oauth.client_id),
                ("clientSecret", &remote.oauth.client_secret),
                ("clientMetadataUrl", &remote.oauth.client_metadata_url),
            ];
            let oauth = oauth.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
            for (name, value) in
                remote.headers.iter().map(|(name, value)| (name.as_str(), value)).chain(oauth)
            {
                let displayed =
                    if has_literal_text(value) { describe_redacted(value) } else { quote_word(value) };
                words.push(format!("({name}: {displayed})"));
            }
        }
    }
    words.extend(server.enabled_tools.iter().map(|tools| format!("(only {})", tools.join(", "))));
    words.extend(server.disabled_tools.iter().map(|tool| format!("(without {tool})")));
    words.extend((!server.enabled).then(|| "(disabled)".into()));
    words.join(" ")
}

/// Returns `true` if the environment variable `name` controls which code a program loads. The user must see
/// its value in order to trust it.
fn affects_code_loading(name: &str) -> bool {
    let name = name.to_uppercase();
    ["LD_", "DYLD_"].iter().any(|prefix| name.starts_with(prefix))
        || CODE_LOADING_VARIABLE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Returns `true` if `value` has literal text, possibly a secret, besides variables and a scheme like `Bearer`.
fn has_literal_text(value: &Template) -> bool {
    let literal_text = value.expand_with(|_| Some(String::new())).unwrap_or_default();
    !["", "bearer", "basic", "token"].contains(&literal_text.trim().to_lowercase().as_str())
}

/// Describes `value` without revealing it: lists its variables, plus a hash that changes with its text.
fn describe_redacted(value: &Template) -> String {
    let variables: String = value.variables().map(|name| format!(" with ${{{name}}}")).collect();
    format!("a fixed value{variables}, digest {}", &files::sha256_hex(value.as_str())[..12])
}
