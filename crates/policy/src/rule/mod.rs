//! Parses the text of a rule into the target that it applies to.

mod command;
mod error;
mod host;
mod loose_match;
mod mcp;
mod path;
mod synonyms;

use std::fmt;

use tenon_protocol::truncate_chars;
use tenon_tools::{BUILT_IN_TOOLS, EffectKind, SHELL, find_tool};

pub use self::error::RuleError;
pub(crate) use self::{
    command::{CommandPattern, CommandText, MatchResult, WordPattern, quote_words},
    host::HostPattern,
    mcp::McpPattern,
    path::PathPattern,
};
use crate::PolicyPaths;

/// The name under which rules refer to MCP tools.
const ANY_MCP_TOOL: &str = "mcp";

/// A rule such as `shell(cargo test *)`. The list that contains it determines its decision.
#[derive(Debug, Clone)]
pub struct Rule {
    text: String,
    pub(crate) target: RuleTarget,
}

/// The calls that a rule applies to.
#[derive(Debug, Clone)]
pub(crate) enum RuleTarget {
    /// Every call of one tool.
    Tool(&'static str),
    Shell(CommandPattern),
    Read(PathPattern),
    Edit(PathPattern),
    Fetch(HostPattern),
    Mcp(McpPattern),
}

impl Rule {
    pub fn parse(text: &str) -> Result<Rule, RuleError> {
        let text = text.trim();
        match RuleTarget::parse(text) {
            Ok(target) => Ok(Rule { text: text.into(), target }),
            Err(error) => Err(RuleError { message: format!("rule {text:?}: {}", error.message), ..error }),
        }
    }

    /// Resolves `~` and relative paths in the rule against `paths`.
    pub(crate) fn resolve_paths(&mut self, paths: &PolicyPaths) {
        match &mut self.target {
            RuleTarget::Shell(pattern) => pattern.resolve_home(&paths.home),
            RuleTarget::Read(pattern) | RuleTarget::Edit(pattern) => pattern.resolve_base(paths),
            RuleTarget::Tool(_) | RuleTarget::Fetch(_) | RuleTarget::Mcp(_) => {}
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl RuleTarget {
    fn parse(text: &str) -> Result<Self, RuleError> {
        if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
            return Err(RuleError::new("it contains a control character", "remove it"));
        }
        // Text pasted from a web page can contain these. Such a rule would look correct but never match.
        if text.starts_with(SHELL.name)
            && text.contains(['\u{a0}', '\u{200b}'])
            && !text.contains(['\'', '"'])
        {
            return Err(RuleError::new("it contains a no-break or zero-width space", "retype its spaces"));
        }
        let Some((name, rest)) = text.split_once('(') else {
            return match text.strip_prefix("mcp__") {
                Some(name) => McpPattern::parse(name).map(Self::Mcp),
                None => parse_tool_name(text).map(Self::Tool),
            };
        };
        if let Some(name) = name.strip_prefix("mcp__") {
            let fix = format!("write mcp({name}, field=value)");
            return Err(RuleError::new("a tool's full name takes no parentheses", fix));
        }
        let tool = parse_tool_name(name.trim_end())?;
        let inner = rest.strip_suffix(')').map(str::trim);
        let inner =
            inner.ok_or_else(|| RuleError::new("it does not end with `)`", "end the rule with `)`"))?;
        if inner.is_empty() {
            return Err(RuleError::new("its parentheses are empty", format!("for every call, write {tool}")));
        }
        if tool == ANY_MCP_TOOL {
            return McpPattern::parse(inner).map(Self::Mcp);
        }
        let no_pattern_error = |fix| Err(RuleError::new(format!("`{tool}` takes no pattern"), fix));
        let Some(effect) = find_tool(tool).and_then(|declaration| declaration.effect) else {
            return no_pattern_error(format!("write {tool} alone"));
        };
        let rule_tool = effect.kind.rule_tool().name;
        match effect.kind {
            _ if rule_tool != tool => {
                no_pattern_error(format!("write {rule_tool}({inner}), which covers `{tool}`"))
            }
            EffectKind::Shell | EffectKind::Fetch if inner == "*" => Ok(Self::Tool(tool)),
            EffectKind::Shell => CommandPattern::parse(inner).map(Self::Shell),
            EffectKind::Read => PathPattern::parse(inner).map(Self::Read),
            EffectKind::Edit => PathPattern::parse(inner).map(Self::Edit),
            EffectKind::Fetch => HostPattern::parse(inner).map(Self::Fetch),
        }
    }
}

/// Iterates over the names with which a rule can start.
fn iter_tool_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN_TOOLS.iter().map(|tool| tool.name).chain([ANY_MCP_TOOL])
}

fn parse_tool_name(name: &str) -> Result<&'static str, RuleError> {
    iter_tool_names().find(|tool| *tool == name).ok_or_else(|| {
        let fix = match suggest_tool_name(name) {
            Some(tool) => format!("did you mean `{tool}`?"),
            None => {
                let names = Vec::from_iter(iter_tool_names()).join(", ");
                format!("use one of {names}; for an MCP tool, write mcp(server__tool)")
            }
        };
        RuleError::new(format!("there is no tool called {name:?}"), fix)
    })
}

/// Returns the tool whose name or Claude Code alias is nearest to `name`, if it is within two edits.
fn suggest_tool_name(name: &str) -> Option<&'static str> {
    let name = truncate_chars(name, 32).to_lowercase();
    let aliases =
        BUILT_IN_TOOLS.iter().flat_map(|tool| tool.claude.names.iter().map(|alias| (*alias, tool.name)));
    let matches =
        iter_tool_names().map(|tool| (tool, tool)).chain(aliases).filter_map(|(candidate, tool)| {
            let distance = strsim::osa_distance(&candidate.to_lowercase(), &name);
            // Two edits would turn any short name into a two-letter alias.
            (distance <= 2 && distance < candidate.len()).then_some((distance, tool))
        });
    matches.min().map(|(_, tool)| tool)
}
