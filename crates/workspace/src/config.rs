//! Loads the configuration of a workspace and applies project trust to it.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use tenon_config::{
    Extensions, Paths, RuleText, Server, Settings, approvals,
    referenced_files::{self, ParsedCommand},
    trust::{self, TrustState, TrustSummary},
};
use tenon_exec::Environment;
use tenon_plugins::{ChangeTracker, DiscoveredExtensions, ExtensionSnapshot, Scope};
use tenon_policy::{Decision, Rule};
use tenon_protocol::{Diagnostic, Mode, SourceLocation};

use crate::{
    environment::build_command_environment, hook_patterns::check_patterns, project_code::find_project_code,
    trust_monitor::TrustMonitor,
};

/// Command-line overrides that apply to one run.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub mode: Option<Mode>,
    pub rules: Vec<RuleText>,
    /// Trusts the project for this run without saving the decision.
    pub trust: bool,
    /// MCP servers supplied by an editor. A server of the same name in Tenon's configuration takes
    /// precedence.
    pub servers: Vec<Server>,
}

/// The complete configuration of a workspace, with project trust applied. Loading it executes nothing.
pub struct WorkspaceConfig {
    pub paths: Paths,
    pub settings: Settings,
    /// The user's extensions, and those of the project that its trust state allows.
    pub extensions: Extensions,
    /// The entries of `extensions.diagnostics` about hooks that loaded, but that cannot run or never match.
    pub hook_diagnostics: Vec<Diagnostic>,
    /// The entries of `extensions.rules` that parsed successfully.
    pub rules: Vec<(Decision, Rule, SourceLocation)>,
    /// Plugins, skills, commands and subagents.
    pub snapshot: Arc<ExtensionSnapshot>,
    pub trust_summary: TrustSummary,
    pub trust: TrustState,
    /// Whether [`Overrides::trust`] trusts the project for this run, regardless of its contents.
    pub has_trust_override: bool,
    /// Descriptions of the user's hooks and servers that are blocked because they run untrusted project
    /// files.
    blocked_by_trust: Vec<String>,
    /// The files that hook and server commands reference.
    pub command_files: BTreeSet<PathBuf>,
    /// The environment of shell commands and hooks, which lacks the withheld API key variables.
    pub environment: Environment,
    pub trust_monitor: Arc<TrustMonitor>,
    fingerprints: ChangeTracker,
}

impl WorkspaceConfig {
    pub fn load(paths: Paths, overrides: &Overrides) -> Self {
        let mut fingerprints = ChangeTracker::default();
        for file in [paths.user_settings(), trust::record_file(&paths), approvals::get_state_file(&paths)] {
            fingerprints.track_path(&file);
        }
        let (mut settings, mut extensions) = tenon_config::load_user(&paths.user_settings());
        settings.mode = overrides.mode.unwrap_or(settings.mode);

        let discovered = DiscoveredExtensions::scan_directories(&paths, &mut fingerprints);
        let (mut user_extensions, project_extensions) =
            (discovered.all_extensions(Scope::User), discovered.all_extensions(Scope::Project));
        user_extensions.extend(extensions.clone());
        let [mut referenced_files, project_files] = [&user_extensions, &project_extensions]
            .map(|extensions| referenced_files::find_all(extensions, &paths));
        let mut trust_summary =
            TrustSummary::new(&project_extensions, &project_files, &referenced_files, &paths);
        trust_summary.lines.extend(discovered.describe_shadowing_plugins());
        trust_summary.files.keys().for_each(|file| _ = fingerprints.track_path(&paths.project.join(file)));
        let trust = if overrides.trust { TrustState::Trusted } else { trust_summary.check_trust(&paths) };
        let (snapshot, plugin_extensions) = discovered.resolve(trust == TrustState::Trusted);
        extensions.extend(plugin_extensions);
        extensions.extend(approvals::load_rules(&paths));
        extensions.rules.extend(overrides.rules.iter().cloned());
        for server in &overrides.servers {
            if extensions
                .servers
                .iter()
                .all(|existing| existing.plugin.as_ref().unwrap_or(&existing.name) != &server.name)
            {
                extensions.servers.push(server.clone());
                referenced_files.extend(referenced_files::find_in_server(server, &paths));
            }
        }
        let mut blocked_by_trust = Vec::new();
        if trust == TrustState::Trusted {
            referenced_files.extend(project_files);
        } else {
            blocked_by_trust = block_untrusted_commands(&mut extensions, &paths);
        }

        let previous_count = extensions.diagnostics.len();
        referenced_files::check_hook_programs(&mut extensions, &paths);
        check_patterns(&mut extensions);
        let hook_diagnostics = extensions.diagnostics[previous_count..].to_vec();
        let rules = parse_rules(&mut extensions);
        let command_files = referenced_files.into_iter().map(|file| file.path).collect();
        let snapshot = Arc::new(snapshot);
        let has_trust_override = overrides.trust;
        let is_trusted = trust == TrustState::Trusted;
        let pinned = (is_trusted && !has_trust_override).then_some(&trust_summary);
        Self {
            environment: build_command_environment(&settings),
            trust_monitor: TrustMonitor::new(&paths, is_trusted, pinned),
            paths,
            settings,
            extensions,
            hook_diagnostics,
            rules,
            snapshot,
            trust_summary,
            trust,
            has_trust_override,
            blocked_by_trust,
            command_files,
            fingerprints,
        }
    }

    /// Returns `true` if any source file has changed since loading. Costs one `stat` per file.
    pub(crate) fn has_changed(&self) -> bool {
        self.fingerprints.has_changed()
    }

    /// Returns the diagnostics as text, followed by a warning if a permission guard is unreadable.
    pub fn diagnostic_messages(&self) -> Vec<String> {
        let extensions = &self.extensions;
        let guard_message = "a deny rule, ask rule or hook could not be read, so nothing is approved automatically until that is fixed";
        let guard_warning = extensions.unreadable_guards.first().map(|_| guard_message.to_owned());
        extensions.diagnostics.iter().map(ToString::to_string).chain(guard_warning).collect()
    }

    /// Returns the diagnostics that belong to no plugin.
    pub fn diagnostics_outside_plugins(&self) -> impl Iterator<Item = &Diagnostic> {
        let Self { extensions, snapshot, .. } = self;
        extensions.diagnostics.iter().filter(|diagnostic| {
            snapshot.plugins.iter().all(|plugin| !plugin.diagnostics().contains(diagnostic))
        })
    }

    /// Returns the diagnostic messages, and a notice of what was skipped because the project is untrusted.
    pub fn warnings(&self) -> Vec<String> {
        self.diagnostic_messages().into_iter().chain(self.trust_notice()).collect()
    }

    /// Returns a notice for the user if project configuration is skipped because trust is missing or stale.
    pub fn trust_notice(&self) -> Option<String> {
        let skipped = [
            self.trust_summary.lines.clone(),
            self.snapshot.describe_untrusted(),
            self.blocked_by_trust.clone(),
        ]
        .concat();
        match &self.trust {
            TrustState::Trusted => None,
            TrustState::Untrusted if skipped.is_empty() => None,
            TrustState::Untrusted => Some(format!(
                "this project is not trusted, so these were skipped:\n  {}\n\
                 Run `tenon trust` to use them, or pass --trust for one run.",
                skipped.join("\n  ")
            )),
            TrustState::Stale { diff } => Some(format!(
                "what this project runs has changed since you trusted it:\n{diff}\
                 Run `tenon trust` to renew your trust, or pass --trust for one run."
            )),
        }
    }
}

/// Removes the user's servers that would run a project file. Returns a description of each such server and
/// each such hook. The hooks are not removed, so that they can fail closed.
fn block_untrusted_commands(extensions: &mut Extensions, paths: &Paths) -> Vec<String> {
    let mut lines = Vec::new();
    let mut record_if_blocked = |description: String, command: ParsedCommand| {
        let file = paths.display_relative(&find_project_code(&command, paths)?);
        lines.push(format!("your {description}, which can run the project's {file}"));
        Some(())
    };
    extensions.servers.retain(|server| {
        !server.enabled
            || record_if_blocked(
                format!("server {}", server.id()),
                referenced_files::parse_server(server, paths),
            )
            .is_none()
    });
    for hook in &extensions.hooks {
        record_if_blocked(
            format!("{} hook ({})", hook.event.name(), hook.source),
            referenced_files::parse_hook(hook, paths),
        );
    }
    lines
}

/// Returns the rules of `extensions` that parse, and adds a diagnostic to it for each that does not.
pub fn parse_rules(extensions: &mut Extensions) -> Vec<(Decision, Rule, SourceLocation)> {
    let mut rules = Vec::new();
    for RuleText { kind, text, source } in extensions.rules.clone() {
        let decision = match kind {
            tenon_config::RuleKind::Allow => Decision::Allow,
            tenon_config::RuleKind::Ask => Decision::Ask,
            tenon_config::RuleKind::Deny => Decision::Deny,
        };
        match Rule::parse(&text) {
            Ok(rule) => rules.push((decision, rule, source)),
            Err(error) => {
                let diagnostic = source.to_diagnostic(error.message, error.fix);
                extensions.report_diagnostic(diagnostic, decision != Decision::Allow);
            }
        }
    }
    rules
}
