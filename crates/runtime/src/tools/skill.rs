//! The `skill` tool, which loads a skill's instructions.

use tenon_plugins::ExtensionSnapshot;
use tenon_tools::SkillArguments;

use super::{ToolContext, ToolError, ToolResult, action::Tool};
use crate::{CallContext, ExpansionError};

impl Tool for SkillArguments {
    async fn run(self, cx: ToolContext) -> Result<ToolResult, ToolError> {
        let (snapshot, name) = (cx.runtime.snapshot(), self.name.trim().trim_start_matches('/'));
        let Some(lookup) = ExtensionSnapshot::find_entry(snapshot.model_invocable_skills(), name) else {
            if ExtensionSnapshot::find_entry(snapshot.skills.iter(), name).is_some() {
                return Err(ToolError::UserOnlySkill { name: name.into() });
            }
            let similar_skills = cx.runtime.workspace.search_skills(name, 8);
            return Err(ToolError::UnknownSkill { name: name.into(), similar_skills });
        };
        let skill = lookup.map_err(ExpansionError::Ambiguous)?.clone();
        let call_context = CallContext { parent_call_id: Some(cx.call_id), script: None, ..cx.call_context };
        Ok(ToolResult::from_text(cx.dispatcher.activate_skill(skill, call_context).await?))
    }
}
