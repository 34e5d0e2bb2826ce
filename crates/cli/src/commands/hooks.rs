//! `tenon hooks`: lists the hooks and tests them against a tool call.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use tenon_config::{Hook, HookEvent};
use tenon_runtime::hooks::{HookInput, HookReport, HookVerdict};

use super::tool_arguments::parse_json_object;
use crate::{app::App, args::PermissionArgs, exit::ExitStatus, signals::cancel_on_signal};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the active hooks (the default)
    List,
    /// Run the hooks that match a call, without running the call; exits with 3 if one blocks it
    Test {
        tool: String,
        #[arg(value_name = "JSON", value_parser = parse_json_object, default_value = "{}")]
        arguments: Value,
        /// The tool output to pass to afterTool hooks
        #[arg(long, value_name = "TEXT", default_value = "")]
        output: String,
    },
}

pub async fn run_command(
    Args { action, json }: Args,
    permission_args: &PermissionArgs,
) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    let Some(Action::Test { tool, arguments, output: result }) = action else {
        let hooks = app.config.extensions.hooks.iter();
        return print_entries(hooks.map(|hook| (hook_to_json(hook), format_heading(hook))).collect(), json)
            .map(|()| ExitStatus::Success);
    };
    let (names, input) = app
        .runtime
        .get_hook_names_and_input(&tool, arguments)
        .map_err(|error| ExitStatus::UsageError.with_message(error.to_string()))?;
    let (hooks, cancel) = (&app.runtime.hooks, cancel_on_signal()?);
    let (mut entries, mut exit_status) = (Vec::new(), ExitStatus::Success);
    for event in [HookEvent::BeforeTool, HookEvent::AfterTool] {
        let output = (event == HookEvent::AfterTool).then(|| (result.clone(), false));
        let hook_input = HookInput { output, ..HookInput::for_tool(event, &names, &input) };
        for hook in hooks.find_matching(&hook_input, None).await {
            let report = hooks.run_one(&hook, &hook_input, &cancel).await;
            if cancel.is_cancelled() {
                return Ok(ExitStatus::Interrupted);
            }
            if event == HookEvent::BeforeTool && matches!(report.verdict, HookVerdict::Block(_)) {
                exit_status = ExitStatus::Denied;
            }
            entries.push(format_hook_run(&hook, &hooks.build_payload(&hook, &hook_input), report));
        }
    }
    print_entries(entries, json).map(|()| exit_status)
}

/// Prints `entries`, each a pair of its JSON and its text form. `json` selects the form.
fn print_entries(entries: Vec<(Value, String)>, json: bool) -> Result<()> {
    let (values, texts): (Vec<_>, String) = entries.into_iter().unzip();
    if json {
        return Ok(tenon_console::print_json(&json!({ "hooks": values }))?);
    }
    if values.is_empty() {
        tenon_console::print_note("No hooks.");
    }
    Ok(tenon_console::print_escaped(&texts)?)
}

fn format_heading(hook: &Hook) -> String {
    format!("{} {}: {}  ({})\n", hook.event.name(), hook.pattern, hook.command, hook.source)
}

fn hook_to_json(hook: &Hook) -> Value {
    json!({
        "event": hook.event.name(), "match": hook.pattern, "command": hook.command,
        "timeout": hook.timeout.as_secs_f64(), "onFailure": if hook.blocks_on_failure { "block" } else { "warn" },
        "source": hook.source.to_string(),
    })
}

fn format_hook_run(
    hook: &Hook,
    input: &Value,
    HookReport { verdict, stdout, stderr, elapsed, .. }: HookReport,
) -> (Value, String) {
    let (verdict, reason) = match verdict {
        HookVerdict::Pass => ("pass", String::new()),
        HookVerdict::Allow => ("allow", String::new()),
        HookVerdict::Ask(reason) | HookVerdict::Skipped(reason) => ("ask", reason),
        HookVerdict::Block(reason) if hook.event == HookEvent::BeforeTool => ("block", reason),
        HookVerdict::Block(reason) => ("feedback", reason),
        HookVerdict::Warn(reason) => ("warn", reason),
    };
    let milliseconds = elapsed.as_secs_f64() * 1000.0;
    let rows = [
        ("input", input.to_string()),
        ("stdout", stdout),
        ("stderr", stderr),
        ("verdict", verdict.into()),
        ("reason", reason),
    ];
    let (mut value, mut text) = (hook_to_json(hook), format_heading(hook));
    for (label, content) in rows {
        if !content.trim().is_empty() {
            text += &format!("  {label:8} {}\n", content.trim().replace('\n', "\n           "));
        }
        value[label] = content.into();
    }
    (value["input"], value["milliseconds"]) = (input.clone(), milliseconds.into());
    (value, text + &format!("  time     {milliseconds:.1} ms\n"))
}
