//! Expands references to MCP servers in user input: `/server:prompt` and `@server:uri`.

use std::sync::Arc;

use regex::regex;
use serde_json::{Map, Value, json};
use tenon_mcp::{Prompt, READ_RESOURCE, ServerHandle};
use tenon_protocol::Content;

use crate::{
    CallContext, CallOutcome, CallRequest, ExpansionError, Runtime,
    tools::{ToolContext, convert_content_block},
};

impl Runtime {
    /// Returns the cached prompts of all servers, each with its slash command name.
    pub fn server_prompts(&self) -> Vec<(String, Prompt)> {
        let list_prompts = |server: &Arc<ServerHandle>| {
            let prompts = server.cached_listing().map(|listing| listing.prompts.clone()).unwrap_or_default();
            let id = server.config().id();
            prompts.into_iter().map(move |prompt| (format!("{id}:{}", prompt.name), prompt))
        };
        self.workspace.catalog.enabled_servers().iter().flat_map(list_prompts).collect()
    }

    /// Builds a turn's content from `input`: the server prompt that it names, or else the text itself,
    /// followed by the resources that it mentions. Starts only the servers that are referenced.
    pub async fn expand_references(
        self: &Arc<Self>,
        input: &str,
        call_context: &CallContext,
    ) -> Result<Vec<Content>, ExpansionError> {
        let mut content = match input.strip_prefix('/').and_then(|command| self.split_server_prefix(command))
        {
            Some((server, rest)) => self.fetch_server_prompt(&server, rest, call_context).await?,
            None => vec![Content::from_text(input)],
        };
        let mut seen_mentions = Vec::new();
        for mention in regex!(r#"(?:^|[\s(\["'])@(\S*[^\s.,;:!?)\]"'])"#).captures_iter(input) {
            let mention = mention.extract::<1>().1[0];
            let Some((server, uri)) =
                self.split_server_prefix(mention).filter(|_| !seen_mentions.contains(&mention))
            else {
                continue;
            };
            seen_mentions.push(mention);
            let tool = format!("mcp__{}__{READ_RESOURCE}", server.config().id().replace(':', "__"));
            let call = CallRequest {
                id: format!("mention-{}", seen_mentions.len()),
                tool,
                arguments: json!({ "uri": uri }),
            };
            let CallOutcome { output, refused_by, .. } = self.call_tool(call, call_context).await;
            if output.is_error {
                return Err(ExpansionError::ResourceUnavailable {
                    mention: mention.into(),
                    output: Content::join_text(&output.content),
                    is_refused: refused_by.is_some(),
                });
            }
            content.push(Content::from_text(format!("The resource {mention} contains:")));
            content.extend(output.content);
        }
        Ok(content)
    }

    /// Splits `text` of the form `server:rest` into the server and the rest. The longest server name wins.
    fn split_server_prefix<'a>(&self, text: &'a str) -> Option<(Arc<ServerHandle>, &'a str)> {
        let match_server = |server: Arc<ServerHandle>| {
            Some((server.clone(), text.strip_prefix(&server.config().id())?.strip_prefix(':')?))
        };
        self.workspace
            .catalog
            .enabled_servers()
            .into_iter()
            .filter_map(match_server)
            .min_by_key(|(_, rest)| rest.len())
    }

    async fn fetch_server_prompt(
        self: &Arc<Self>,
        server: &Arc<ServerHandle>,
        line: &str,
        call_context: &CallContext,
    ) -> Result<Vec<Content>, ExpansionError> {
        let (name, argument_text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let id = server.config().id();
        let mut listing = server.get_listing().await?;
        if listing.prompts.iter().all(|prompt| prompt.name != name) {
            listing = server.refresh_listing().await?;
        }
        let Some(prompt) = listing.prompts.iter().find(|prompt| prompt.name == name) else {
            let available = listing.prompts.iter().map(|prompt| prompt.name.clone()).collect();
            return Err(ExpansionError::UnknownPrompt { server: id, name: name.into(), available });
        };
        let arguments = parse_prompt_arguments(prompt, argument_text).ok_or_else(|| {
            ExpansionError::InvalidArguments { server: id.clone(), usage: format_usage(prompt) }
        })?;
        let observer = ToolContext::new(self.clone(), self.clone(), call_context.clone(), "prompt".into());
        let messages = server.get_prompt(name, arguments, Arc::new(observer), &call_context.cancel).await;

        let mut content = Vec::new();
        for message in messages? {
            // A server must not forge assistant messages, so all content is sent with the user role.
            if message["role"] == "assistant" {
                content.push(Content::from_text("In this prompt, the assistant then says:"));
            }
            content.push(match convert_content_block(&message["content"]) {
                Content::Text { text } => Content::from_text(self.scan_and_redact(text).await),
                image => image,
            });
        }
        if prompt.arguments.is_empty() && !argument_text.trim().is_empty() {
            content.push(Content::from_text(argument_text.trim()));
        }
        if content.is_empty() {
            Err(ExpansionError::EmptyPrompt { server: id, name: name.into() })
        } else {
            Ok(content)
        }
    }
}

fn format_usage(prompt: &Prompt) -> String {
    let arguments = prompt.arguments.iter().map(|argument| match argument.required {
        true => format!(" <{}>", argument.name),
        false => format!(" [{}]", argument.name),
    });
    [prompt.name.clone()].into_iter().chain(arguments).collect()
}

/// Assigns `name=value` arguments by name and the others by position. Surplus words are appended to the last
/// positional argument. Returns `None` if a required argument is missing.
fn parse_prompt_arguments(prompt: &Prompt, argument_text: &str) -> Option<Map<String, Value>> {
    let unquote = |word: &str| {
        word.strip_prefix('"').and_then(|word| word.strip_suffix('"')).unwrap_or(word).to_owned()
    };
    let (mut values, mut positional) = (Map::new(), Vec::new());
    for word in regex!(r#"(?:[\w-]+=)?"[^"]*"|\S+"#).find_iter(argument_text).map(|word| word.as_str()) {
        match word
            .split_once('=')
            .filter(|(name, _)| prompt.arguments.iter().any(|argument| argument.name == *name))
        {
            Some((name, value)) => _ = values.insert(name.into(), unquote(value).into()),
            None => positional.push(unquote(word)),
        }
    }
    let unfilled: Vec<_> =
        prompt.arguments.iter().filter(|argument| !values.contains_key(&argument.name)).collect();
    if positional.len() > unfilled.len() && !prompt.arguments.is_empty() {
        let rest = positional.split_off(unfilled.len().checked_sub(1)?);
        positional.push(rest.join(" "));
    }
    values.extend(
        unfilled.iter().zip(positional).map(|(argument, value)| (argument.name.clone(), value.into())),
    );
    prompt
        .arguments
        .iter()
        .all(|argument| !argument.required || values.contains_key(&argument.name))
        .then_some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_named_and_positional_arguments() {
        let declared = json!({ "name": "review", "arguments": [{ "name": "file", "required": true }, { "name": "focus" }] });
        let prompt: Prompt = serde_json::from_value(declared).unwrap();
        let cases = [
            ("a.rs", json!({ "file": "a.rs" })),
            ("a.rs what's x=1 for", json!({ "file": "a.rs", "focus": "what's x=1 for" })),
            (r#""my file.rs" speed"#, json!({ "file": "my file.rs", "focus": "speed" })),
            (r#"focus="old bugs" a.rs"#, json!({ "focus": "old bugs", "file": "a.rs" })),
            ("focus=speed", Value::Null),
            ("file=a focus=b extra", Value::Null),
        ];
        for (argument_text, expected) in cases {
            assert_eq!(json!(parse_prompt_arguments(&prompt, argument_text)), expected, "{argument_text}");
        }
    }
}
