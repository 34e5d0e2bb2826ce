//! Activates commands, skills and subagents, and expands their prompts.

use std::sync::Arc;

use serde_json::json;
use tenon_config::files::real_path;
use tenon_platform::blocking::run_blocking;
use tenon_plugins::{Entry, EntryKind, ExtensionSnapshot, PromptPart};
use tenon_protocol::Content;
use tenon_tools::{READ, SHELL};

use crate::{CallContext, CallRequest, ExpansionError, Runtime};

impl Runtime {
    /// Returns the prompt for `/name arguments`, or `None` if there is no such command or skill.
    pub async fn expand_command(
        self: &Arc<Self>,
        line: &str,
        call_context: &CallContext,
    ) -> Option<Result<String, ExpansionError>> {
        let (snapshot, line) = (self.snapshot(), line.strip_prefix('/')?);
        let (name, argument_text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let Some(lookup) = ExtensionSnapshot::find_entry(snapshot.user_invocable_entries(), name) else {
            let untrusted_entry =
                snapshot.untrusted.iter().find(|entry| entry.is_user_invocable && entry.name == name)?;
            return Some(Err(ExpansionError::Untrusted {
                name: name.into(),
                location: untrusted_entry.source.clone(),
            }));
        };
        Some(match lookup {
            Ok(entry) => self.activate_entry(entry, Some(argument_text.trim()), call_context).await,
            Err(ambiguous) => Err(ExpansionError::Ambiguous(ambiguous)),
        })
    }

    /// Activates `entry` and returns its prompt. `argument_text` is `Some` if the user invoked it. Its allow
    /// rules apply only in that case, so that the model cannot grant itself permissions.
    pub async fn activate_entry(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        argument_text: Option<&str>,
        call_context: &CallContext,
    ) -> Result<String, ExpansionError> {
        if let Some(plugin) = entry.plugin() {
            self.workspace.require_enabled_plugin(plugin).await?;
        }
        if call_context.is_external_agent {
            // An external agent has no end of turn, so its temporary rules would otherwise accumulate.
            self.permissions.remove_temporary_rules(Some(entry));
        }
        let extensions = entry.extensions.clone();
        self.permissions.add_temporary_rules(
            entry,
            if argument_text.is_some() { extensions } else { extensions.into_restrictions() },
        );
        if entry.kind != EntryKind::Agent {
            self.hooks.register_entry(entry);
        }
        let mut text = String::new();
        if entry.kind == EntryKind::Skill {
            let directory = real_path(entry.directory());
            text = format!("The skill {}, whose files are in {}:\n\n", entry.name, directory.display());
            self.permissions.add_readable_directory(directory);
        }
        let body = self.expand_template(entry, argument_text.unwrap_or_default(), call_context).await;
        body.inspect_err(|_| self.permissions.remove_temporary_rules(Some(entry))).map(|body| text + &body)
    }

    async fn expand_template(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        argument_text: &str,
        call_context: &CallContext,
    ) -> Result<String, ExpansionError> {
        let session_id =
            call_context.transcript_path.as_deref().and_then(|file| file.file_stem()).unwrap_or_default();
        let (mut text, mut attached_paths) = (String::new(), Vec::new());
        let (template, argument_text) = (entry.clone(), argument_text.to_owned());
        let session_id = session_id.to_string_lossy().into_owned();
        let segments = run_blocking(move || template.expand_prompt(&argument_text, &session_id))
            .await
            .map_err(ExpansionError::InvalidTemplate)?;
        for (index, segment) in segments.into_iter().enumerate() {
            let (tool, arguments) = match segment {
                PromptPart::Text(literal) => {
                    text += &literal;
                    continue;
                }
                PromptPart::Shell(command) => (SHELL.name, json!({ "command": command })),
                PromptPart::Mention(path)
                    if self.paths.resolve(&path).is_file() && !attached_paths.contains(&path) =>
                {
                    text += &format!("\n\nReading {path} gave:\n");
                    attached_paths.push(path.clone());
                    (READ.name, json!({ "path": path }))
                }
                PromptPart::Mention(_) => continue,
            };
            let id = format!("{}.{index}", call_context.parent_call_id.as_ref().unwrap_or(&entry.name));
            let outcome =
                self.call_tool(CallRequest { id, tool: tool.into(), arguments }, call_context).await;
            let output = Content::join_text(&outcome.output.content);
            if outcome.refused_by.is_some() || call_context.cancel.is_cancelled() {
                return Err(ExpansionError::CallStopped {
                    name: entry.name.clone(),
                    tool,
                    location: entry.source.clone(),
                    output,
                    is_refused: outcome.refused_by.is_some(),
                });
            }
            text += output.trim_end();
        }
        Ok(text)
    }
}
