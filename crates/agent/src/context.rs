//! Keeps the model's tools and context sections up to date.

use tenon_config::files::sha256_hex;
use tenon_platform::blocking::run_blocking;
use tenon_runtime::UnavailableServer;

use crate::{
    Agent, Error,
    log::Record,
    prompt::{self, ContextSection},
};

impl Agent {
    /// Updates the model's tools and context sections. The prefix is rewritten only if there is none, if the
    /// declared tools changed, or if `rebuild` is `true` because the prompt cache is already invalid.
    pub(crate) async fn refresh_context(&mut self, rebuild: bool) -> Result<(), Error> {
        let specs = self.call_context.cancel.run_until_cancelled(self.runtime.tool_specs()).await;
        let (mut tools, unavailable) = specs.ok_or(Error::Interrupted)?;
        for UnavailableServer { server, reason } in unavailable {
            self.call_context.emit_warning(format!("the tools of {server} are not available: {reason}"));
        }
        tools.retain(|tool| {
            self.subagent.as_ref().is_none_or(|subagent| subagent.is_tool_allowed(&tool.name))
        });
        let conversation = &self.history.conversation;
        let needs_prefix = rebuild || conversation.system().is_empty() || conversation.tools() != tools;
        let (runtime, call_context, context_window) =
            (self.runtime.clone(), self.call_context.clone(), self.model.context_window());
        let (sections, environment) = run_blocking(move || {
            let mut sections = prompt::collect_request_sections(&runtime);
            sections.extend(prompt::collect_turn_sections(&runtime, &call_context, context_window));
            (sections, needs_prefix.then(|| prompt::describe_environment(&runtime.paths)))
        })
        .await;
        let Some(environment) = environment else { return self.append_changed_sections(sections) };
        let subagent_instructions = self.subagent.as_ref().map(|subagent| subagent.instructions.as_str());
        self.append_record(Record::Prefix(prompt::build_prefix(
            subagent_instructions,
            &environment,
            sections,
            tools,
        )))
    }

    /// Appends a note for each of `sections` whose text changed since it was last sent.
    pub(crate) fn append_changed_sections(&mut self, sections: Vec<ContextSection>) -> Result<(), Error> {
        for (topic, mut text) in sections {
            let previous_digest = self.history.section_digests.get(topic);
            if text.is_empty() && previous_digest.is_some() {
                text = format!("There are no {topic} now.");
            }
            if !text.is_empty() && previous_digest != Some(&sha256_hex(&text)) {
                self.append_record(Record::Note { topic: Some(topic.into()), text })?;
            }
        }
        Ok(())
    }
}
