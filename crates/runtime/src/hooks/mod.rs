//! Hooks: user-defined commands that run on session and tool events.

mod claude;
mod data;

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use serde_json::{Value, json};
use tenon_config::{Hook, HookEvent, files};
use tenon_exec::{Capture, Run, RunOutcome, Stream};
use tenon_platform::blocking::run_blocking;
use tenon_plugins::Entry;
use tenon_protocol::SourceLocation;
use tenon_workspace::Workspace;
use tokio_util::sync::CancellationToken;

pub use self::data::{HookInput, HookReport, HookResponse, HookVerdict};
use crate::{CallContext, Permissions, tools::get_builtin_effect};

/// The maximum number of bytes captured from each of a hook's output streams.
const MAX_OUTPUT_BYTES: usize = 32 * 1024;
/// The limit for JSON output, which must not be truncated and can contain a file's new contents.
const MAX_JSON_BYTES: usize = 16 << 20;

pub struct HookRunner {
    workspace: Arc<Workspace>,
    permissions: Arc<Permissions>,
    /// The sources of the skills and commands that have been activated. Their hooks apply from then on.
    active_sources: Mutex<Vec<SourceLocation>>,
}

impl HookRunner {
    pub(crate) fn new(workspace: Arc<Workspace>, permissions: Arc<Permissions>) -> Self {
        Self { workspace, permissions, active_sources: Mutex::default() }
    }

    pub(crate) fn register_entry(&self, entry: &Entry) {
        let mut active_sources = self.active_sources.lock().expect("not poisoned");
        active_sources.retain(|source| *source != entry.source);
        active_sources.push(entry.source.clone());
    }

    /// Returns the hooks that match `hook_input`, including those of the subagent `agent`.
    pub async fn find_matching(&self, hook_input: &HookInput<'_>, agent: Option<&Arc<Entry>>) -> Vec<Hook> {
        let HookInput { event, tool_names, input, .. } = *hook_input;
        let matches_name = |hook: &&Hook| match &hook.claude {
            None => tool_names.is_empty() || tool_names.iter().any(|name| hook.matches(name)),
            Some(claude) => claude::find_matching_name(hook, claude, hook_input).is_some(),
        };
        let mut hooks = Vec::new();
        for hook in self.filter_by_event(event, agent, matches_name) {
            let condition = hook.claude.as_ref().and_then(|claude| claude.condition.as_ref());
            if let Some((rule, tool)) = condition.zip(tool_names.first()) {
                let effect = get_builtin_effect(tool, input, &self.workspace.paths);
                if !self.permissions.may_match_rule(rule, tool, &effect).await {
                    continue;
                }
            }
            hooks.push(hook);
        }
        hooks
    }

    /// Returns `true` if any hook is registered for `event`.
    pub(crate) fn has_hooks_for(&self, event: HookEvent, agent: Option<&Arc<Entry>>) -> bool {
        !self.filter_by_event(event, agent, |_| true).is_empty()
    }

    fn filter_by_event(
        &self,
        event: HookEvent,
        agent: Option<&Arc<Entry>>,
        predicate: impl Fn(&&Hook) -> bool,
    ) -> Vec<Hook> {
        let (config, active_sources) =
            (self.workspace.config(), self.active_sources.lock().expect("not poisoned").clone());
        let active_entries = active_sources
            .iter()
            .filter_map(|source| config.snapshot.entries().find(|entry| entry.source == *source));
        let entry_hooks = active_entries.chain(agent).flat_map(|entry| &entry.extensions.hooks);
        let all_hooks = config.extensions.hooks.iter().chain(entry_hooks);
        all_hooks.filter(|hook| hook.event == event).filter(predicate).cloned().collect()
    }

    /// Runs the matching hooks in configuration order. If one blocks a call or prompt, the rest are skipped.
    pub async fn run(&self, hook_input: &HookInput<'_>, call_context: &CallContext) -> HookResponse {
        self.run_except(&[], hook_input, call_context).await
    }

    /// Like [`Self::run`], but skips `excluded_hooks`. Also stops after a hook that rewrites the arguments.
    pub(crate) async fn run_except(
        &self,
        excluded_hooks: &[Hook],
        hook_input: &HookInput<'_>,
        call_context: &CallContext,
    ) -> HookResponse {
        let (mut response, hooks) =
            (HookResponse::default(), self.find_matching(hook_input, call_context.agent.as_ref()).await);
        if hooks.is_empty() {
            return response;
        }
        let hook_input =
            &HookInput { transcript_path: call_context.transcript_path.as_deref(), ..hook_input.clone() };
        for hook in
            hooks.iter().filter(|hook| !excluded_hooks.iter().any(|excluded| excluded.is_equivalent_to(hook)))
        {
            let report = self.run_one(hook, hook_input, &call_context.cancel).await;
            if call_context.cancel.is_cancelled() {
                break;
            }
            response.context.extend(report.context);
            report.message.into_iter().for_each(|message| call_context.emit_warning(message));
            match report.verdict {
                HookVerdict::Pass => {}
                HookVerdict::Allow => response.approved = true,
                HookVerdict::Ask(reason) => response.approval_reason = Some(reason),
                HookVerdict::Skipped(reason) => {
                    (response.approval_reason, response.has_skipped_guard) = (Some(reason), true)
                }
                HookVerdict::Warn(failure) => call_context.emit_warning(failure),
                HookVerdict::Block(reason) => {
                    let previous = response.block_reason.take().map(|previous| previous + "\n");
                    response.block_reason = Some(previous.unwrap_or_default() + &reason);
                    if matches!(hook_input.event, HookEvent::BeforeTool | HookEvent::BeforePrompt) {
                        break;
                    }
                }
            }
            if let Some(input) = report.updated_input.filter(|input| input != hook_input.input) {
                response.rewritten_input = Some((input, hook.clone()));
                break;
            }
        }
        response
    }

    /// Builds the JSON that `hook` receives on stdin.
    pub fn build_payload(&self, hook: &Hook, hook_input: &HookInput) -> Value {
        if let Some(claude) = &hook.claude {
            return claude::build_payload(
                hook,
                claude,
                hook_input,
                self.permissions.mode(),
                &self.workspace.paths,
            );
        }
        let HookInput { event, tool_names, input, output, .. } = hook_input;
        let cwd = self.workspace.paths.cwd.to_string_lossy();
        let mut payload =
            json!({ "event": event.name(), "tool": tool_names.first(), "cwd": cwd, "input": input });
        if let Some((text, failed)) = output {
            payload["output"] = text.as_str().into();
            payload["failed"] = (*failed).into();
        }
        payload
    }

    /// Runs `hook` whether or not it matches `hook_input`.
    pub async fn run_one(
        &self,
        hook: &Hook,
        hook_input: &HookInput<'_>,
        cancel: &CancellationToken,
    ) -> HookReport {
        let report = self.check_and_run(hook, hook_input, cancel).await;
        tracing::debug!(
            event = hook.event.name(),
            source = %hook.source,
            call_id = hook_input.call_id,
            verdict = report.verdict.name(),
            duration_ms = report.elapsed.as_millis(),
            "hook finished"
        );
        report
    }

    async fn check_and_run(
        &self,
        hook: &Hook,
        hook_input: &HookInput<'_>,
        cancel: &CancellationToken,
    ) -> HookReport {
        let mut report = HookReport::default();
        if let Some(kind) = hook.claude.as_ref().and_then(|claude| claude.unsupported_type.as_ref()) {
            let reason =
                format!("a guard of type {kind} ({}) covers this, and Tenon cannot run it", hook.source);
            return HookReport { verdict: HookVerdict::Skipped(reason), ..report };
        }
        let name = format!("the {} hook `{}` ({})", hook.event.name(), hook.command, hook.source);
        if let Err(cause) = self.workspace.config().trust_monitor.check_hook(hook).await {
            let reason = format!("{name} was skipped: {cause}");
            report.verdict = match hook.event {
                HookEvent::BeforeTool | HookEvent::BeforePrompt if hook.blocks_on_failure => {
                    HookVerdict::Block(reason)
                }
                HookEvent::BeforeTool => HookVerdict::Skipped(reason),
                _ => HookVerdict::Warn(reason),
            };
            return report;
        }
        let (started, input) = (Instant::now(), format!("{}\n", self.build_payload(hook, hook_input)));
        if hook.claude.as_ref().is_some_and(|claude| claude.in_background) {
            tokio::spawn(self.run_command(hook, input, CancellationToken::new()));
            return report;
        }
        let (outcome, stdout, stderr) = self.run_command(hook, input, cancel.clone()).await;

        let failure_verdict = |cause: String| {
            let failure = format!("{name} {cause}\n{}", stderr.trim()).trim_end().to_owned();
            if hook.blocks_on_failure { HookVerdict::Block(failure) } else { HookVerdict::Warn(failure) }
        };
        report.verdict = match &outcome {
            Ok(RunOutcome::Exited(0)) => HookVerdict::Pass,
            Ok(RunOutcome::Exited(2)) if stderr.trim().is_empty() => {
                HookVerdict::Block(format!("{name} gave no reason"))
            }
            Ok(RunOutcome::Exited(2)) => HookVerdict::Block(stderr.trim().into()),
            Ok(RunOutcome::Exited(code)) => failure_verdict(format!("failed with exit code {code}")),
            Ok(RunOutcome::TimedOut) => {
                failure_verdict(format!("timed out after {} s", hook.timeout.as_secs_f64()))
            }
            Ok(RunOutcome::Cancelled) => failure_verdict("was interrupted".into()),
            Err(error) => failure_verdict(format!("could not start: {error}")),
        };
        let trimmed_stdout = stdout.trim();
        if hook.claude.is_some()
            && trimmed_stdout.starts_with('{')
            && matches!(outcome, Ok(RunOutcome::Exited(code)) if code != 2)
        {
            match serde_json::from_str(trimmed_stdout) {
                Ok(reply) => claude::apply_reply(&reply, &name, hook_input, &mut report),
                Err(error) => {
                    report.verdict = failure_verdict(format!("printed JSON that is not valid: {error}"))
                }
            }
        } else if report.verdict == HookVerdict::Pass
            && hook_input.tool_names.is_empty()
            && !trimmed_stdout.is_empty()
        {
            report.context = Some(match hook.claude {
                // The stdout of a Claude Code hook was captured with the larger limit for JSON.
                Some(_) => {
                    let mut context = Capture::new(MAX_OUTPUT_BYTES);
                    context.push(trimmed_stdout.as_bytes());
                    context.take_text()
                }
                None => trimmed_stdout.into(),
            });
        }
        HookReport { stdout, stderr, elapsed: started.elapsed(), ..report }
    }

    /// Runs the hook's command, and returns its exit status, stdout and stderr.
    fn run_command(
        &self,
        hook: &Hook,
        input: String,
        cancel: CancellationToken,
    ) -> impl Future<Output = (std::io::Result<RunOutcome>, String, String)> + use<> {
        let config = self.workspace.config();
        let mut command = config.environment.build_command(config.environment.find_shell());
        command.env("TENON_PROJECT_DIR", &config.paths.project);
        command.args(["-c", &hook.command]).envs(&hook.env).current_dir(&self.workspace.paths.project);
        let (data_directory, timeout) = (hook.env.get("PLUGIN_DATA").cloned(), hook.timeout);
        let mut stdout = Capture::new(if hook.claude.is_some() { MAX_JSON_BYTES } else { MAX_OUTPUT_BYTES });
        let mut stderr = Capture::new(MAX_OUTPUT_BYTES);
        async move {
            let outcome = async {
                if let Some(directory) = data_directory {
                    run_blocking(move || files::create_private_dir(directory.as_ref())).await?;
                }
                let run = Run { command, input: input.as_bytes(), timeout, merge_streams: false };
                let on_output = |stream, bytes: &[u8]| match stream {
                    Stream::Stdout => stdout.push(bytes),
                    Stream::Stderr => stderr.push(bytes),
                };
                run.wait(&cancel, on_output).await
            };
            (outcome.await, stdout.take_text(), stderr.take_text())
        }
    }
}
