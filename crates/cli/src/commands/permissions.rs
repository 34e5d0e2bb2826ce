//! `tenon permissions`: lists the rules, evaluates a call against them, and removes saved rules.

use anyhow::{Result, bail};
use clap::Subcommand;
use serde_json::{Value, json};
use tenon_config::approvals;
use tenon_policy::{Decision, Verdict};

use super::tool_arguments::parse_json_object;
use crate::{app::App, args::PermissionArgs, exit::ExitStatus};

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
    /// List the active rules and their sources (the default)
    List,
    /// Show whether a call would run, and why; runs nothing, and exits with 3 unless it is allowed
    Check {
        tool: String,
        #[arg(value_name = "JSON", value_parser = parse_json_object, default_value = "{}")]
        arguments: Value,
    },
    /// Remove a rule that you saved with "always"
    Forget { rule: String },
}

pub async fn run_command(
    Args { action, json }: Args,
    permission_args: &PermissionArgs,
) -> Result<ExitStatus> {
    let app = App::load(permission_args)?;
    match action.unwrap_or(Action::List) {
        Action::List => list_rules(&app, json)?,
        Action::Check { tool, arguments } => {
            let verdict = app
                .runtime
                .check_permission(&tool, arguments)
                .await
                .map_err(|error| ExitStatus::UsageError.with_message(error.to_string()))?;
            print_verdict(&verdict, json)?;
            return Ok(if verdict.decision == Decision::Allow {
                ExitStatus::Success
            } else {
                ExitStatus::Denied
            });
        }
        Action::Forget { rule } if approvals::remove_rule(&app.config.paths, &rule)? => {
            tenon_console::print_note("Removed the rule.")
        }
        Action::Forget { rule } => {
            bail!("`{rule}` is not among this project's saved rules; see `tenon permissions`")
        }
    }
    Ok(ExitStatus::Success)
}

fn list_rules(app: &App, json: bool) -> Result<()> {
    let (mode, rules) = (app.config.settings.mode, app.config.rules.iter());
    if json {
        let rules = rules.map(|(decision, rule, source)| {
            json!({ "decision": decision, "rule": rule.to_string(), "source": source.to_string() })
        });
        return Ok(tenon_console::print_json(&json!({ "mode": mode, "rules": Vec::from_iter(rules) }))?);
    }
    let lines =
        rules.map(|(decision, rule, source)| format!("{:5}  {rule}  ({source})\n", decision.to_string()));
    Ok(tenon_console::print_escaped(&format!("mode   {mode}\n{}", String::from_iter(lines)))?)
}

fn print_verdict(
    Verdict { decision, reason, rule, source, sandboxed, suggested_rules: offered, .. }: &Verdict,
    json: bool,
) -> Result<()> {
    let source = source.as_ref().map(ToString::to_string);
    if json {
        return Ok(tenon_console::print_json(&json!({
            "decision": decision, "reason": reason, "rule": rule, "source": source,
            "sandboxed": sandboxed, "offered": offered,
        }))?);
    }
    let mut text = format!("{decision}: {reason}\n");

    text.extend(source.iter().map(|source| format!("  from: {source}\n")));
    text.extend(offered.iter().map(|rule| format!("  to allow it: {rule}\n")));
    Ok(tenon_console::print_escaped(&text)?)
}
