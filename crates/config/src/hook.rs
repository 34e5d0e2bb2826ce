//! Hook definitions, and how they are parsed from settings.

use std::{collections::BTreeMap, time::Duration};

use regex::Regex;
use serde_json::Value;
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{
    json::Node,
    keys::{self, Choice, KeyVisitor, Seconds, Setting},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookEvent {
    BeforeTool,
    AfterTool,
    SessionStart,
    BeforePrompt,
    AfterTurn,
    BeforeCompact,
    Notification,
    SessionEnd,
}

impl HookEvent {
    pub const ALL: [Self; 8] = [
        Self::BeforeTool,
        Self::AfterTool,
        Self::SessionStart,
        Self::BeforePrompt,
        Self::AfterTurn,
        Self::BeforeCompact,
        Self::Notification,
        Self::SessionEnd,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeTool => "beforeTool",
            Self::AfterTool => "afterTool",
            Self::SessionStart => "sessionStart",
            Self::BeforePrompt => "beforePrompt",
            Self::AfterTurn => "afterTurn",
            Self::BeforeCompact => "beforeCompact",
            Self::Notification => "notification",
            Self::SessionEnd => "sessionEnd",
        }
    }
}

/// A shell command that runs at an event.
#[derive(Debug, Clone)]
pub struct Hook {
    pub event: HookEvent,
    pub command: String,
    /// The tool name pattern, as written in the settings file.
    pub pattern: String,
    pub timeout: Duration,
    /// Whether a failure or a timeout blocks the action, as exit code 2 does.
    pub blocks_on_failure: bool,
    pub source: SourceLocation,
    /// Additional environment variables, such as the directories of the hook's plugin.
    pub env: BTreeMap<String, String>,
    /// Set for a hook written for Claude Code, which uses that agent's JSON input and output format.
    pub claude: Option<ClaudeHook>,
    /// `None` matches every tool.
    matcher: Option<Regex>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClaudeHook {
    /// Claude Code's name for the event.
    pub event: &'static str,
    /// A permission rule that the tool call must also match.
    pub condition: Option<String>,
    /// Whether the hook runs without Tenon waiting for it.
    pub in_background: bool,
    /// The hook's type, if it is not `command`. Tenon cannot run such a hook and asks the user instead.
    pub unsupported_type: Option<String>,
}

impl Hook {
    pub fn matches(&self, tool: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(tool))
    }

    pub fn is_equivalent_to(&self, other: &Hook) -> bool {
        (self.event, &self.command, &self.pattern, &self.env, &self.claude)
            == (other.event, &other.command, &other.pattern, &other.env, &other.claude)
    }

    /// Restricts the hook to tools whose name matches `regex`. `pattern_node` is the pattern as written.
    pub fn set_pattern(&mut self, pattern_node: &Node, regex: &str) -> Result<(), Diagnostic> {
        if matches!(pattern_node.as_str()?, "" | "*") {
            return Ok(());
        }
        self.pattern = pattern_node.as_str()?.into();
        self.matcher = Some(Regex::new(regex).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            let message = format!("`{}` is not a regular expression: {cause}", pattern_node.key);
            pattern_node.to_diagnostic(message, r#"write it like "edit|write""#)
        })?);
        Ok(())
    }

    /// Creates a hook that matches every tool and has an empty command.
    pub fn new(event: HookEvent, source: SourceLocation) -> Self {
        Self {
            event,
            command: String::new(),
            pattern: "*".into(),
            timeout: Duration::from_secs(60),
            blocks_on_failure: false,
            source,
            env: BTreeMap::new(),
            claude: None,
            matcher: None,
        }
    }

    fn declare_keys(&mut self, keys: &mut KeyVisitor) {
        keys.add_custom(
            "command",
            "Run by the shell, in the project's directory.",
            String::json_schema,
            |entry| entry.as_str().map(|command| self.command = command.into()),
        );
        keys.add_custom(
            "match",
            "A regular expression over the whole tool name.",
            String::json_schema,
            |entry| self.set_pattern(entry, &format!("^(?:{})$", entry.as_str()?)),
        );
        keys.add_key("timeout", "The timeout in seconds.", |Seconds::<600>(timeout)| self.timeout = timeout);
        keys.add_key("onFailure", "What a failure or a timeout does.", |on_failure| {
            self.blocks_on_failure = matches!(on_failure, OnFailure::Block)
        });
    }

    pub(crate) fn json_schema() -> Value {
        keys::build_object_schema(|keys| {
            Self::new(HookEvent::BeforeTool, SourceLocation::from_file("")).declare_keys(keys)
        })
    }

    pub(crate) fn parse(event: HookEvent, node: &Node) -> Result<Self, Diagnostic> {
        let mut hook = Self::new(event, node.source());
        for entry in node.entries()? {
            if !keys::read_entry(entry, |keys| hook.declare_keys(keys))? {
                return Err(keys::unknown_key_diagnostic(entry, &Self::json_schema()));
            }
        }
        if hook.command.trim().is_empty() {
            return Err(node.to_diagnostic(
                "this hook has no `command`",
                r#"add one, such as "command": "~/hooks/guard.sh""#,
            ));
        }
        Ok(hook)
    }
}

#[derive(Clone, Copy)]
enum OnFailure {
    Warn,
    Block,
}

impl Choice for OnFailure {
    fn named_variants() -> Vec<(&'static str, Self)> {
        vec![("warn", Self::Warn), ("block", Self::Block)]
    }
}
