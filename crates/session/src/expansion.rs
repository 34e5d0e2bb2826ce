//! Expands user-defined `/commands` and `@` mentions into the content that the model receives.

use std::{path::Path, sync::Arc};

use serde_json::json;
use tenon_config::{Paths, did_you_mean};
use tenon_platform::blocking::run_blocking;
use tenon_protocol::{Content, ErrorCode, MenuItem, RequestError};
use tenon_runtime::{CallContext, CallRequest, Runtime};
use tenon_tools::READ;

use crate::slash_commands;

/// The commands that plugins, files and MCP servers define.
pub fn list_custom_commands(runtime: &Runtime) -> Vec<MenuItem> {
    let server_commands = runtime.server_prompts().into_iter().map(|(name, prompt)| MenuItem {
        name,
        hint: Vec::from_iter(prompt.arguments.iter().map(|argument| argument.name.to_uppercase())).join(" "),
        description: prompt.description.unwrap_or_default(),
    });
    let config = runtime.workspace.config();
    let file_commands = config.snapshot.user_invocable_entries().map(|entry| MenuItem {
        name: entry.name.clone(),
        hint: entry.argument_hint.clone().unwrap_or_default(),
        description: entry.description.clone(),
    });
    file_commands.chain(server_commands).collect()
}

/// Fails if `text` starts with a `/name` that no command has. Built-in commands exist only if `interactive`.
pub fn check_command_exists(runtime: &Runtime, text: &str, interactive: bool) -> Result<(), RequestError> {
    let Some((name, _)) = text.strip_prefix('/').map(slash_commands::split_first_word) else { return Ok(()) };
    // A name with a colon may be a server's prompt that is not cached yet, and a prompt may start with a path.
    if !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) || Path::new("/").join(name).exists() {
        return Ok(());
    }
    let built_in_commands = slash_commands::list_menu_items().filter(|_| interactive);
    let commands: Vec<_> = built_in_commands.chain(list_custom_commands(runtime)).collect();
    let snapshot = &runtime.workspace.config().snapshot;
    let short_names =
        snapshot.user_invocable_entries().chain(&snapshot.untrusted).map(|entry| entry.short_name());
    let names = commands.iter().map(|command| command.name.as_str()).chain(short_names);
    if names.clone().any(|known_name| known_name == name) {
        return Ok(());
    }
    let hint = match did_you_mean(name, names) {
        Some(suggestion) => format!("did you mean /{suggestion}?"),
        None if interactive => "/help lists them".into(),
        None => "`tenon commands` lists them".into(),
    };
    Err(RequestError::new(ErrorCode::UnknownCommand, format!("there is no command /{name}; {hint}")))
}

/// Expands the command that `text` names, if any, and attaches the files and resources that it mentions.
pub async fn expand_prompt(
    runtime: &Arc<Runtime>,
    text: &str,
    context: &CallContext,
) -> Result<Vec<Content>, RequestError> {
    let mut content = match runtime.expand_command(text, context).await.transpose()? {
        Some(command_text) => {
            // The leading space keeps the command's name from being parsed as a server's prompt.
            let mut content = runtime.expand_references(&format!(" {text}"), context).await?;
            content[0] = Content::from_text(command_text);
            content
        }
        None => runtime.expand_references(text, context).await?,
    };
    if !text.contains('@') {
        return Ok(content);
    }
    let (paths, text) = (runtime.workspace.paths.clone(), text.to_owned());
    let files = run_blocking(move || find_mentioned_files(&paths, &text)).await;
    for (number, path) in (1..).zip(files) {
        let call = CallRequest {
            id: format!("file-{number}"),
            tool: READ.name.into(),
            arguments: json!({ "path": path }),
        };
        let output = runtime.call_tool(call, context).await.output;
        content.push(Content::from_text(format!("Reading {path} gave:")));
        content.extend(output.content);
    }
    Ok(content)
}

/// The distinct existing files that `text` mentions as `@path`, or as `@"path with spaces"`.
fn find_mentioned_files(paths: &Paths, text: &str) -> Vec<String> {
    let mut files: Vec<String> = Vec::new();
    let starts_word = |&offset: &usize| !text[..offset].ends_with(|c: char| !c.is_whitespace() && c != '(');
    let mut offsets = text.match_indices('@').map(|(offset, _)| offset).filter(starts_word).peekable();
    while let Some(offset) = offsets.next() {
        let next_offset = offsets.peek().copied().unwrap_or(text.len());
        let word = match text[offset + 1..].strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next(),
            None => text[offset + 1..next_offset].split(char::is_whitespace).next(),
        };
        let word = word.unwrap_or_default();
        let candidates = [word, word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')'])];
        if let Some(file) = candidates.into_iter().find(|name| paths.resolve(name).is_file())
            && !files.iter().any(|known_file| known_file == file)
        {
            files.push(file.into());
        }
    }
    files
}
