//! Converts tool calls to ACP tool call updates, with their kind, file locations and diffs.

use std::{collections::HashMap, path::PathBuf};

use agent_client_protocol::v1::schema::{
    ContentBlock, Diff, ImageContent, ToolCall, ToolCallContent, ToolCallId, ToolCallLocation,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;
use tenon_protocol::{ApprovalRequest, Content, ToolDisplay, ToolOutput, escape_control_chars};
use tenon_tools::{EffectKind, ToolCategory, ToolId, find_tool, summarize_call};

use crate::{
    diff::{self, Hunk},
    markdown::format_code_block,
};

/// The number of trailing output bytes shown for a running call. Each update must resend all of them.
const MAX_OUTPUT_TAIL_BYTES: usize = 4_000;

/// Tracks the running tool calls by the ID that the model gave them.
pub struct ToolCallTracker {
    cwd: PathBuf,
    running: HashMap<String, RunningCall>,
    started_count: u64,
}

struct RunningCall {
    /// The ID sent to the editor. ACP requires unique IDs, but models reuse theirs in later replies.
    id: ToolCallId,
    output: String,
}

impl ToolCallTracker {
    pub fn new(cwd: PathBuf) -> Self {
        Self { cwd, running: HashMap::new(), started_count: 0 }
    }

    pub fn start(&mut self, id: &str, tool: &str, input: &Value) -> ToolCall {
        self.started_count += 1;
        let acp_id = ToolCallId::new(format!("call-{}", self.started_count));
        self.running.insert(id.into(), RunningCall { id: acp_id.clone(), output: String::new() });
        ToolCall::new(acp_id, format_title(tool, input))
            .name(tool)
            .kind(get_tool_kind(tool))
            .status(ToolCallStatus::InProgress)
            .locations(self.get_location(tool, input).into_iter().collect())
            .raw_input(input.clone())
    }

    /// Returns the update for a permission request, with the call's full diff, command or arguments.
    pub fn build_approval_update(
        &self,
        ApprovalRequest { call_id, tool, input, reason, preview, .. }: &ApprovalRequest,
    ) -> ToolCallUpdate {
        let mut content = match (preview, get_effect_argument(tool, input)) {
            (Some(ToolDisplay::Diff { path, unified }), _) => self.convert_diff(path, unified).0,
            (_, Some((EffectKind::Shell, command))) => vec![format_code_block("sh", command).into()],
            _ => vec![format_code_block("json", &format!("{input:#}")).into()],
        };
        content.push(format_code_block("", reason).into());
        let fields = ToolCallUpdateFields::new()
            .title(format_title(tool, input))
            .kind(get_tool_kind(tool))
            .status(ToolCallStatus::Pending)
            .raw_input(input.clone())
            .content(content);
        ToolCallUpdate::new(
            self.running.get(call_id).map_or_else(|| call_id.clone().into(), |call| call.id.clone()),
            fields,
        )
    }

    pub fn build_in_progress_update(&self, id: &str) -> Option<ToolCallUpdate> {
        let fields = ToolCallUpdateFields::new().status(ToolCallStatus::InProgress);
        Some(ToolCallUpdate::new(self.running.get(id)?.id.clone(), fields))
    }

    pub fn append_output(&mut self, id: &str, text: &str) -> Option<ToolCallUpdate> {
        let RunningCall { id, output } = self.running.get_mut(id)?;
        output.push_str(text);
        output.drain(..output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_TAIL_BYTES)));
        Some(ToolCallUpdate::new(
            id.clone(),
            ToolCallUpdateFields::new().content(vec![format_code_block("", output).into()]),
        ))
    }

    pub fn finish(&mut self, id: &str, output: &ToolOutput) -> Option<ToolCallUpdate> {
        let id = self.running.remove(id)?.id;
        let status = if output.is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let (mut fields, mut content) = (ToolCallUpdateFields::new().status(status), Vec::new());
        if let Some(ToolDisplay::Diff { path, unified }) = &output.detail {
            let (diffs, locations) = self.convert_diff(path, unified);
            (fields, content) = (fields.locations(locations), diffs);
        }
        content.extend(output.user_content().iter().map(|part| match part {
            Content::Text { text } => format_code_block("", text).into(),
            Content::Image { media_type, data } => {
                ContentBlock::Image(ImageContent::new(data, media_type)).into()
            }
        }));
        Some(ToolCallUpdate::new(id, fields.content(content)))
    }

    fn convert_diff(
        &self,
        path: &std::path::Path,
        unified: &str,
    ) -> (Vec<ToolCallContent>, Vec<ToolCallLocation>) {
        let path = self.cwd.join(path);
        let convert_hunk = |Hunk { line, old, new }| {
            (Diff::new(&path, new).old_text(old).into(), ToolCallLocation::new(&path).line(line))
        };
        diff::parse_hunks(unified).into_iter().map(convert_hunk).unzip()
    }

    fn get_location(&self, tool: &str, input: &Value) -> Option<ToolCallLocation> {
        let is_file_tool = matches!(get_tool_kind(tool), ToolKind::Read | ToolKind::Edit);
        let path = get_effect_argument(tool, input)
            .map(|(_, path)| path)
            .filter(|path| is_file_tool && !path.starts_with('~'))?;
        let line = input["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        Some(ToolCallLocation::new(self.cwd.join(path)).line(line))
    }
}

/// Returns the kind of a built-in tool's effect, and the path, command or URL in `input` that it applies to.
fn get_effect_argument<'a>(tool: &str, input: &'a Value) -> Option<(EffectKind, &'a str)> {
    let effect = find_tool(tool)?.effect?;
    Some((effect.kind, input[effect.argument].as_str()?))
}

fn get_tool_kind(tool: &str) -> ToolKind {
    match find_tool(tool).map(|declaration| declaration.display.category) {
        Some(ToolCategory::Read) => ToolKind::Read,
        Some(ToolCategory::Edit) => ToolKind::Edit,
        Some(ToolCategory::Execute) => ToolKind::Execute,
        Some(ToolCategory::Search) => ToolKind::Search,
        Some(ToolCategory::Fetch) => ToolKind::Fetch,
        Some(ToolCategory::Think) => ToolKind::Think,
        Some(ToolCategory::Other) | None => ToolKind::Other,
    }
}

fn format_title(tool: &str, input: &Value) -> String {
    let title = match find_tool(tool).map(|declaration| declaration.id) {
        Some(ToolId::Shell) => summarize_call(tool, input),
        Some(ToolId::Todos) => "Update the plan".into(),
        _ => format!("{tool} {}", summarize_call(tool, input)),
    };
    escape_control_chars(title.trim_end()).into()
}
