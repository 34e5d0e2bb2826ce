//! Evaluates URL fetches and MCP tool calls.

use tenon_tools::FETCH;
use url::Url;

use super::{Evaluation, PermissionLevel, PolicyEvaluator, quote_for_reason};
use crate::{McpCall, policy::RuleEntry, rule::RuleTarget};

impl<'a> PolicyEvaluator<'a> {
    pub(super) fn evaluate_fetch(&self, url: &Url) -> Evaluation<'a> {
        let host = url.host_str().unwrap_or_default();
        let description = format!("fetching from {}", quote_for_reason(host));
        let matches = |entry: &&RuleEntry| match &entry.rule.target {
            RuleTarget::Fetch(pattern) => pattern.matches(url),
            _ => entry.targets_tool(FETCH.name),
        };
        if let Some(entry) = self.restrictive_rules().chain(self.allow_rules()).find(matches) {
            return Evaluation::from_rule(entry, &description);
        }
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Evaluation::from_unmatched(
            format!("no rule allows {description}"),
            format!("{}({host}{port})", FETCH.name),
        )
    }

    pub(super) fn evaluate_mcp_call(&self, call: &McpCall) -> Evaluation<'a> {
        let name = match &call.plugin {
            Some(plugin) if *plugin != call.server => format!("{plugin}__{}__{}", call.server, call.tool),
            _ => format!("{}__{}", call.server, call.tool),
        };
        let description = quote_for_reason(&name);
        let tools = &call.tool_names();
        let matcher = |is_restrictive| {
            let namespaces = call.get_namespaces(is_restrictive);
            move |entry: &&RuleEntry| match &entry.rule.target {
                RuleTarget::Mcp(pattern) => {
                    pattern.matches_name(&namespaces, tools)
                        && pattern.matches_arguments(&call.arguments, is_restrictive)
                }
                _ => entry.targets_tool("mcp") || entry.targets_tool(self.tool),
            }
        };
        let rule =
            self.restrictive_rules().find(matcher(true)).or_else(|| self.allow_rules().find(matcher(false)));
        let evaluation = match rule {
            Some(entry) => Evaluation::from_rule(entry, &description),
            None if call.read_only => {
                Evaluation::new(PermissionLevel::AllowedByMode, format!("{description} is marked read-only"))
            }
            None => Evaluation {
                // The server controls its tool names, and a `*` or `,` in one must not broaden the rule.
                suggested_rule: (!name.contains(['*', ','])).then(|| format!("mcp({name})")),
                ..Evaluation::new(
                    PermissionLevel::Unmatched,
                    format!("{description} is not marked read-only"),
                )
            },
        };
        evaluation.or_stricter(self.deny_in_plan_mode(|| description).filter(|_| !call.read_only))
    }
}
