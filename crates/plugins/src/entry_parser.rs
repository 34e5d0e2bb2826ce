//! Parses a Markdown file and its front matter into an [`Entry`].

use std::{
    fs::Metadata,
    path::{Path, PathBuf},
    sync::Arc,
};

use tenon_config::{Extensions, Hook, HookEvent, RuleKind, json};
use tenon_protocol::{Diagnostic, SourceLocation, truncate_chars};
use tenon_tools::{BUILT_IN_TOOLS, EffectKind};

use crate::{
    Components, Entry, EntryKind,
    body::FilePrefix,
    claude::{hooks::read_hooks, rules::read_rule, tools::to_tenon_name},
    front_matter::Document,
    front_matter_keys::{UNSUPPORTED_KEYS, normalize_keys},
    origin::{Format, Origin},
    standard::skill::check_skill,
};

/// Reads the entry in `file`. `name` is the default name, derived from the path. Non-fatal diagnostics
/// and unsupported keys are recorded in `components`.
pub(crate) fn parse_entry(
    kind: EntryKind,
    name: &str,
    file: PathBuf,
    metadata: &Metadata,
    origin: &Arc<Origin>,
    components: &mut Components,
) -> Result<Entry, Diagnostic> {
    let prefix = FilePrefix::read(&file, metadata)?;
    let mut document = Document::parse(&file, &prefix.text);
    if kind == EntryKind::Skill && origin.format == Format::Standard {
        check_skill(&document, name, &file)?;
    }
    components.extensions.diagnostics.extend(document.parse_error.clone());
    normalize_keys(&mut document, kind, &file, &mut components.extensions.diagnostics)?;
    for key in
        UNSUPPORTED_KEYS.iter().filter(|key| document.get_text(key).is_some_and(|value| value != "inherit"))
    {
        components.mark_unsupported(format!("`{key}` in front matter"));
    }
    let declared_name = document.get_text("name").filter(|_| kind != EntryKind::Command);
    let name = Vec::from_iter(declared_name.as_deref().unwrap_or(name).split_whitespace()).join("-");
    let first_line = || {
        let line =
            document.body.lines().map(|line| line.trim_matches(['#', ' '])).find(|line| !line.is_empty());
        truncate_chars(line.unwrap_or_default(), 100).into_owned()
    };
    let mut description = document.get_text("description").unwrap_or_else(first_line);
    description.extend(document.get_text("when_to_use").map(|when| format!(" {when}")));
    let read_tool_list = |key| Some(document.get_list(key)?.iter().map(|name| to_tenon_name(name)).collect());
    let mut denied_tools: Vec<String> = read_tool_list("disallowedTools").unwrap_or_default();
    if document.get_bool("readonly") == Some(true)
        || document.get_text("permissionMode").as_deref() == Some("plan")
    {
        let edit_tools = BUILT_IN_TOOLS
            .iter()
            .filter(|tool| tool.effect.is_some_and(|effect| effect.kind == EffectKind::Edit));
        denied_tools.extend(edit_tools.map(|tool| tool.name.into()));
    }
    Ok(Entry {
        kind,
        name: origin.plugin.as_ref().map_or_else(|| name.clone(), |plugin| format!("{plugin}:{name}")),
        description: join_lines(description),
        argument_hint: document.get_text("argument-hint"),
        is_model_invocable: kind != EntryKind::Command
            && document.get_bool("disable-model-invocation") != Some(true),
        is_user_invocable: kind != EntryKind::Agent && document.get_bool("user-invocable") != Some(false),
        extensions: read_scoped_extensions(&document, &file, origin, components),
        allowed_tools: read_tool_list("tools"),
        denied_tools,
        argument_names: document.get_list("arguments").unwrap_or_default(),
        body: prefix.to_body(&document),
        origin: origin.clone(),
        source: SourceLocation::from_file(file),
    })
}

fn join_lines(text: String) -> String {
    if text.contains('\n') { Vec::from_iter(text.split_whitespace()).join(" ") } else { text }
}

/// Reads the rules and hooks in the front matter. Diagnostics and unsupported features go to `parent`.
fn read_scoped_extensions(
    document: &Document,
    file: &Path,
    origin: &Origin,
    parent: &mut Components,
) -> Extensions {
    let mut components = Components::default();
    for (key, kind) in [("allowed-tools", RuleKind::Allow), ("disallowed-tools", RuleKind::Deny)] {
        for rule in document.get_list(key).unwrap_or_default() {
            let source = SourceLocation::from_line(file, document.line_of(key));
            read_rule(kind, &origin.expand_variables(&rule), source, ".", &mut components);
        }
    }
    if let Some(hooks) = document.fields.get("hooks").filter(|hooks| !hooks.is_null()) {
        let mut origin = origin.clone();
        origin
            .variables
            .extend(file.parent().map(|directory| ("CLAUDE_SKILL_DIR", directory.display().to_string())));
        let node = json::Node::from_value(file, document.line_of("hooks"), "hooks", hooks);
        read_hooks(&node, &origin, &mut components);
    }
    let Components { mut extensions, unsupported, .. } = components;
    let is_session_hook =
        |hook: &mut Hook| !matches!(hook.event, HookEvent::BeforeTool | HookEvent::AfterTool);
    let session_hooks = extensions
        .hooks
        .extract_if(.., is_session_hook)
        .map(|hook| format!("{} hooks in front matter", hook.event.name()));
    session_hooks.chain(unsupported).for_each(|feature| parent.mark_unsupported(feature));
    parent.extensions.diagnostics.append(&mut extensions.diagnostics);
    extensions
}
