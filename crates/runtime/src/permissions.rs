//! Supplies the policy with its runtime inputs: the mode, file system access and sandbox availability.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use tenon_config::{Extensions, approvals, files::real_path};
use tenon_platform::blocking::run_blocking;
use tenon_plugins::Entry;
use tenon_policy::{
    Decision, Effect, EvaluationContext, LOADED_FROM_PROJECT, Policy, PolicyPaths, Rule, RuleError,
    SandboxAvailability, Verdict,
};
use tenon_protocol::{Diagnostic, Mode, SourceLocation};
use tenon_sandbox::{Sandbox, SandboxError, SandboxedCommand};
use tenon_tools::READ;
use tenon_workspace::{Workspace, WorkspaceConfig, parse_rules};
use tokio::sync::OnceCell;

use crate::{
    file_system::FileSystemCache,
    long_results,
    sandbox::{self, NewRepository},
};

/// Evaluates tool calls against the current rules and mode.
pub struct Permissions {
    workspace: Arc<Workspace>,
    state: Mutex<PolicyState>,
    mode: Mutex<Mode>,
    sandbox: OnceCell<Result<Arc<Sandbox>, SandboxError>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveRuleError {
    #[error("{}; {}", .0.message, .0.fix)]
    InvalidRule(#[from] RuleError),
    #[error("{0}")]
    NotWritten(Diagnostic),
}

/// The policy in effect, with its cached directory scans.
struct ActivePolicy {
    policy: Policy,
    file_cache: Arc<FileSystemCache>,
}

impl ActivePolicy {
    fn new(policy: Policy) -> Arc<Self> {
        Arc::new(Self { policy, file_cache: Arc::default() })
    }

    /// Evaluates a call, on the blocking thread pool if that involves the file system.
    async fn evaluate_call(
        self: Arc<Self>,
        tool: &str,
        effect: &Effect,
        mode: Mode,
        sandbox: SandboxState,
    ) -> Verdict {
        if !matches!(effect, Effect::Read(_) | Effect::Edit(_) | Effect::Shell(_)) {
            return self.evaluate_call_blocking(tool, effect, mode, sandbox.as_availability());
        }
        let (tool, effect) = (tool.to_owned(), effect.clone());
        run_blocking(move || self.evaluate_call_blocking(&tool, &effect, mode, sandbox.as_availability()))
            .await
    }

    fn is_readable(&self, file: &Path, mode: Mode) -> bool {
        let verdict = self.evaluate_call_blocking(
            READ.name,
            &Effect::Read(file.into()),
            mode,
            SandboxAvailability::Ready,
        );
        verdict.decision == Decision::Allow
    }

    fn evaluate_call_blocking(
        &self,
        tool: &str,
        effect: &Effect,
        mode: Mode,
        sandbox: SandboxAvailability,
    ) -> Verdict {
        self.policy.evaluate_call(
            tool,
            effect,
            &EvaluationContext { mode, sandbox, file_system: &*self.file_cache },
        )
    }
}

/// The files whose reading a policy restricts in some mode.
#[derive(Clone)]
pub(crate) struct ReadRestrictions(Arc<ActivePolicy>);

impl ReadRestrictions {
    /// Returns the rules that the result of [`Self::may_restrict`] depends on.
    pub fn list_rules(&self) -> Vec<String> {
        self.0.policy.list_path_restrictions()
    }

    /// Blocks.
    pub fn may_restrict(&self, file: &Path) -> bool {
        self.0.policy.may_restrict_reading(file, &*self.0.file_cache)
    }
}

/// An owned [`SandboxAvailability`].
enum SandboxState {
    Ready,
    Bypassed,
    Unavailable(String),
}

impl SandboxState {
    fn as_availability(&self) -> SandboxAvailability<'_> {
        match self {
            Self::Ready => SandboxAvailability::Ready,
            Self::Bypassed => SandboxAvailability::Bypassed,
            Self::Unavailable(reason) => SandboxAvailability::Unavailable(reason),
        }
    }
}

/// The loaded policy, and the additions made since it was loaded.
struct PolicyState {
    /// The configuration that `policy_paths` and `base_policy` were built from.
    config: Arc<WorkspaceConfig>,
    policy_paths: PolicyPaths,
    base_policy: Policy,
    /// The directories of loaded skills.
    readable_directories: Vec<PathBuf>,
    /// The rules of the commands and skills used in this turn, keyed by source file.
    temporary_rules: Vec<(PathBuf, Extensions)>,
    active_policy: Arc<ActivePolicy>,
}

impl PolicyState {
    fn new(config: Arc<WorkspaceConfig>) -> Self {
        let paths = &config.paths;
        // With `--trust` no file is pinned, so settings that a command adds would go undetected.
        let unpinned = LOADED_FROM_PROJECT.iter().filter(|_| config.has_trust_override);
        let unpinned = unpinned.map(|name| real_path(&paths.project.join(name)));
        let policy_paths = PolicyPaths {
            home: real_path(&paths.home),
            cwd: paths.cwd.clone(),
            project: paths.project.clone(),
            config: real_path(&paths.config),
            data: real_path(&paths.data),
            cache: real_path(&paths.cache),
            secrets: real_path(&paths.secrets()),
            protected: config.command_files.iter().map(|file| real_path(file)).chain(unpinned).collect(),
            readable: vec![real_path(&long_results::get_results_directory(paths))],
        };
        let mut base_policy = Policy::new(policy_paths.clone());
        add_rules(&mut base_policy, config.rules.clone(), &config.extensions);
        Self {
            config,
            policy_paths,
            active_policy: ActivePolicy::new(base_policy.clone()),
            base_policy,
            readable_directories: Vec::new(),
            temporary_rules: Vec::new(),
        }
    }

    fn rebuild_active_policy(&mut self) {
        let mut policy = self.base_policy.clone();
        for directory in &self.readable_directories {
            policy.add_readable_directory(directory.clone());
        }
        for (_, mut extensions) in self.temporary_rules.clone() {
            add_rules(&mut policy, parse_rules(&mut extensions), &extensions);
        }
        let previous = &self.active_policy;
        let has_same_scans = policy.list_path_restrictions() == previous.policy.list_path_restrictions();
        let file_cache = if has_same_scans { previous.file_cache.clone() } else { Arc::default() };
        self.active_policy = Arc::new(ActivePolicy { policy, file_cache });
    }
}

fn add_rules(policy: &mut Policy, rules: Vec<(Decision, Rule, SourceLocation)>, extensions: &Extensions) {
    rules.into_iter().for_each(|(decision, rule, source)| policy.add_rule(decision, rule, source));
    extensions.unreadable_guards.iter().for_each(|source| policy.add_unreadable_guard(source.clone()));
}

impl Permissions {
    pub(crate) fn new(workspace: Arc<Workspace>) -> Self {
        let config = workspace.config();
        Self {
            workspace,
            mode: Mutex::new(config.settings.mode),
            state: Mutex::new(PolicyState::new(config)),
            sandbox: OnceCell::new(),
        }
    }

    /// Locks the state, after rebuilding it if the workspace has been reloaded.
    fn lock_state(&self) -> MutexGuard<'_, PolicyState> {
        let mut state = self.state.lock().expect("not poisoned");
        let config = self.workspace.config();
        if !Arc::ptr_eq(&config, &state.config) {
            let previous = std::mem::replace(&mut *state, PolicyState::new(config));
            state.readable_directories = previous.readable_directories;
            state.temporary_rules = previous.temporary_rules;
            state.rebuild_active_policy();
        }
        state
    }

    fn update_state(&self, update: impl FnOnce(&mut PolicyState)) {
        let mut state = self.lock_state();
        update(&mut state);
        state.rebuild_active_policy();
    }

    pub(crate) fn add_readable_directory(&self, directory: PathBuf) {
        self.update_state(|state| state.readable_directories.push(directory));
    }

    /// Adds `entry`'s rules until [`Self::remove_temporary_rules`] is called.
    pub(crate) fn add_temporary_rules(&self, entry: &Entry, extensions: Extensions) {
        self.update_state(|state| state.temporary_rules.push((entry.source.file.clone(), extensions)));
    }

    /// Removes the rules of the command or skill `entry`. Pass `None` at the end of a turn to remove all.
    pub fn remove_temporary_rules(&self, entry: Option<&Entry>) {
        self.update_state(|state| {
            state.temporary_rules.retain(|(file, _)| entry.is_some_and(|entry| entry.source.file != *file))
        });
    }

    /// Returns `true` if `rule` could match the call, or if `rule` cannot be parsed.
    pub(crate) async fn may_match_rule(&self, rule: &str, tool: &str, effect: &Effect) -> bool {
        let Ok(rule) = Rule::parse(rule) else { return true };
        let mut policy = Policy::new(self.lock_state().policy_paths.clone());
        policy.add_rule(Decision::Deny, rule, SourceLocation::default());
        ActivePolicy::new(policy).evaluate_call(tool, effect, Mode::Full, SandboxState::Ready).await.decision
            != Decision::Allow
    }

    pub fn mode(&self) -> Mode {
        *self.mode.lock().expect("not poisoned")
    }

    pub fn set_mode(&self, mode: Mode) {
        *self.mode.lock().expect("not poisoned") = mode;
    }

    fn active_policy(&self) -> Arc<ActivePolicy> {
        self.lock_state().active_policy.clone()
    }

    /// Returns the sandbox, or the reason that it is unavailable.
    pub async fn get_sandbox(&self) -> Result<&Arc<Sandbox>, &SandboxError> {
        let detect =
            async || Sandbox::detect_backend(&self.workspace.config().environment).await.map(Arc::new);
        self.sandbox.get_or_init(detect).await.as_ref()
    }

    pub(crate) async fn evaluate_call(&self, tool: &str, effect: &Effect, outside_sandbox: bool) -> Verdict {
        let mode = self.mode();
        let sandbox = match (mode, effect) {
            (Mode::Auto, Effect::Shell(_)) => match self.get_sandbox().await {
                Ok(_) if outside_sandbox => SandboxState::Bypassed,
                Ok(_) => SandboxState::Ready,
                Err(error) => SandboxState::Unavailable(error.to_string()),
            },
            _ => SandboxState::Ready,
        };
        self.active_policy().evaluate_call(tool, effect, mode, sandbox).await
    }

    /// Returns `true` if the rules allow `effect` in `mode` without approval and without a sandbox.
    /// Blocks if `effect` is a file access or a shell command.
    pub(crate) fn is_allowed(&self, mode: Mode, tool: &str, effect: &Effect) -> bool {
        let sandbox = SandboxAvailability::Unavailable("sandbox detection was skipped");
        self.active_policy().evaluate_call_blocking(tool, effect, mode, sandbox).decision == Decision::Allow
    }

    /// Returns `true` if the `read` tool could open `file` without approval. Blocks.
    pub fn is_readable(&self, file: &Path) -> bool {
        self.active_policy().is_readable(file, self.mode())
    }

    pub(crate) fn get_read_restrictions(&self) -> ReadRestrictions {
        ReadRestrictions(self.active_policy())
    }

    /// Returns `true` if a rule or a secret file name prevents reading `file` without approval. Blocks.
    pub(crate) fn is_read_restricted(&self, file: &Path) -> bool {
        let ActivePolicy { policy, file_cache } = &*self.active_policy();
        let context = EvaluationContext {
            mode: self.mode(),
            sandbox: SandboxAvailability::Ready,
            file_system: &**file_cache,
        };
        policy.is_read_restricted(file, &context)
    }

    /// Returns a predicate for whether a file under `root` may be read, given that reading `root` was
    /// approved. Its argument must be a canonical path, so that it needs no system call for each file.
    pub(crate) fn create_read_filter(&self, root: &Path) -> impl Fn(&Path) -> bool + Sync + use<> {
        let (mut policy, mode) = (self.active_policy().policy.clone(), self.mode());
        policy.add_readable_directory(real_path(root));
        let active_policy = ActivePolicy::new(policy);
        move |file| {
            let ActivePolicy { policy, file_cache } = &*active_policy;
            let file_system = &**file_cache;
            let context = EvaluationContext { mode, sandbox: SandboxAvailability::Ready, file_system };
            !policy.has_unreadable_guard() && !policy.is_read_restricted(file, &context)
        }
    }

    /// Adds `rule` as an allow rule, and saves it for later runs in this project.
    pub async fn save_allow_rule(&self, rule: String) -> Result<(), SaveRuleError> {
        let (parsed, paths) = (Rule::parse(&rule)?, self.workspace.paths.clone());
        let source = SourceLocation::from_file(approvals::get_state_file(&paths));
        let saved = run_blocking(move || approvals::save_rule(&paths, &rule)).await;
        // Added after saving, so that a reload cannot drop it, and even if saving failed.
        self.update_state(|state| state.base_policy.add_rule(Decision::Allow, parsed, source));
        saved.map_err(SaveRuleError::NotWritten)
    }

    /// Builds the command that runs `script` in the sandbox. The command is allowed to create
    /// `new_repository`.
    pub(crate) async fn build_sandboxed_command(
        &self,
        script: &str,
        new_repository: Option<&NewRepository>,
    ) -> io::Result<SandboxedCommand> {
        let sandbox = self.get_sandbox().await.map_err(|error| io::Error::other(error.to_string()))?.clone();
        let (active_policy, config, script) =
            (self.active_policy(), self.workspace.config(), script.to_owned());
        let new_git_directory = new_repository.map(|repository| repository.git_directory().to_owned());
        run_blocking(move || {
            let ActivePolicy { policy, file_cache } = &*active_policy;
            let limits = policy.sandbox_limits(&**file_cache);
            let limits = limits.map_err(|reason| {
                io::Error::other(format!("the sandbox cannot enforce the rules: {reason}"))
            })?;
            sandbox::build_command(&sandbox, &config, &script, limits, new_git_directory.as_deref())
        })
        .await
    }
}
