//! Traverses the control flow and redirects of a script.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect, SeparatorOperator,
};

use super::{
    Analysis, Arg, FileUsage,
    parse_error::ParseError,
    programs::ImplicitConfig,
    state::{ExitStates, ShellState},
    syntax::{Script, Word},
};
use crate::{FileSystem, PolicyPaths, ScanResult};

/// The work budget for one command line, counted in words, files and steps.
const WORK_BUDGET: usize = 100_000;
const MAX_DEPTH: usize = 64;
/// A `for` loop over more words than this is analyzed with its variable unknown instead of being unrolled.
const MAX_UNROLLED_ITERATIONS: usize = 500;

/// Analyzes the command line `line`, starting in `policy_paths.cwd`. `scan_project` finds the project's
/// sensitive paths, and is called only if the line passes a file listing to another command.
pub fn analyze_command_line(
    line: &str,
    policy_paths: &PolicyPaths,
    file_system: &dyn FileSystem,
    scan_project: &dyn Fn() -> ScanResult,
) -> Analysis {
    let mut analyzer = Analyzer {
        scan_project,
        policy_paths,
        file_system,
        analysis: Analysis::default(),
        remaining_budget: WORK_BUDGET,
        traversal: TraversalState::default(),
    };
    let variables = [("HOME".into(), policy_paths.home.to_string_lossy().into())].into();
    analyzer.analyze_source(
        line,
        ShellState { working_directories: vec![policy_paths.cwd.clone()], variables, is_unknown: false },
    );
    analyzer.check_implicit_configs();
    if let Some(name) =
        analyzer.traversal.arithmetic_variables.intersection(&analyzer.traversal.non_numeric_variables).next()
    {
        analyzer
            .analysis
            .unresolved_reasons
            .push(format!("arithmetic on `{name}` could execute the value of that variable"));
    }
    analyzer.analysis
}

pub struct Analyzer<'a> {
    pub scan_project: &'a dyn Fn() -> ScanResult,
    pub policy_paths: &'a PolicyPaths,
    pub file_system: &'a dyn FileSystem,
    pub analysis: Analysis,
    pub traversal: TraversalState,
    remaining_budget: usize,
}

/// Mutable state of the traversal.
#[derive(Default)]
pub struct TraversalState {
    depth: usize,
    /// Index of the wrapper whose inner command is being analyzed.
    pub parent: Option<usize>,
    pub is_speculative: bool,
    /// Whether an earlier command may have modified the file system.
    pub files_may_have_changed: bool,
    /// The index, the implicit configuration and the possible working directories of read-only commands.
    pub implicit_configs: Vec<(usize, ImplicitConfig, Vec<PathBuf>)>,
    /// The merged state at every `break` and `continue` of the loops being analyzed.
    pub jump_state: Option<ShellState>,
    /// Index of the command whose output is piped into the one being analyzed.
    pub pipe_source: Option<usize>,
    /// Index of the last command analyzed, if it was a simple command without redirects.
    pub last_simple_command: Option<usize>,
    /// Maps each command that prints only project file names to the command that originally listed them.
    pub listings: BTreeMap<usize, usize>,
    /// Whether the words being expanded are arguments of a program that prints only file metadata.
    pub is_metadata_only: bool,
    /// Variables used in arithmetic, and variables assigned a non-numeric value. In arithmetic, bash runs the
    /// substitution in a value such as `a[$(…)]`, so a variable in both sets is reported as unresolved.
    pub arithmetic_variables: BTreeSet<String>,
    pub non_numeric_variables: BTreeSet<String>,
}

/// An expanded simple command with its leading assignments and standard input.
#[derive(Default)]
pub struct Invocation<'a> {
    pub assignments: Vec<Arg>,
    pub words: Vec<Arg>,
    /// Index of the command whose output is piped into this one.
    pub pipe_source: Option<usize>,
    /// Its here-documents and here-strings.
    pub inputs: &'a [Arg],
}

impl Analyzer<'_> {
    /// Subtracts `amount` from the budget. Returns `false` and records a parse error if it is exhausted.
    pub fn consume_budget(&mut self, amount: usize) -> bool {
        self.remaining_budget = self.remaining_budget.saturating_sub(amount);
        if self.remaining_budget == 0 {
            self.record_parse_error(ParseError::ExpansionTooLarge);
        }
        self.remaining_budget > 0
    }

    pub fn record_parse_error(&mut self, error: ParseError) {
        self.analysis.parse_error.get_or_insert(error);
    }

    pub fn record_unresolved(&mut self, reason: String) {
        if !self.traversal.is_speculative {
            self.analysis.unresolved_reasons.push(reason);
        }
    }

    /// Runs `analyze` one nesting level deeper, unless the depth limit or the budget is exceeded.
    pub fn analyze_nested(
        &mut self,
        state: ShellState,
        analyze: impl FnOnce(&mut Self, ShellState) -> ExitStates,
    ) -> ExitStates {
        if self.traversal.depth == MAX_DEPTH {
            self.record_parse_error(ParseError::NestingTooDeep);
            return state.into();
        }
        if !self.consume_budget(1 + state.variables.len()) {
            return state.into();
        }
        self.traversal.depth += 1;
        let exit_states = analyze(self, state);
        self.traversal.depth -= 1;
        exit_states
    }

    pub fn analyze_source(&mut self, text: &str, state: ShellState) -> ExitStates {
        match self.consume_budget(text.len() / 32).then(|| Script::parse(text)) {
            Some(Ok(script)) => return self.analyze_script(&script, state),
            Some(Err(error)) if !self.traversal.is_speculative => self.record_parse_error(error),
            _ => {}
        }
        state.into()
    }

    pub fn analyze_script(&mut self, script: &Script, state: ShellState) -> ExitStates {
        let lists = script.program.complete_commands.iter();
        lists.fold(state.into(), |exit_states: ExitStates, list| {
            self.analyze_list(script, list, exit_states.into_merged())
        })
    }

    fn analyze_list(&mut self, script: &Script, list: &CompoundList, state: ShellState) -> ExitStates {
        list.0.iter().fold(state.into(), |exit_states: ExitStates, item| {
            let before = exit_states.into_merged();
            let after = self.analyze_and_or_list(script, &item.0, before.clone());
            if matches!(item.1, SeparatorOperator::Async) { before.into() } else { after }
        })
    }

    fn analyze_and_or_list(
        &mut self,
        script: &Script,
        list: &ast::AndOrList,
        state: ShellState,
    ) -> ExitStates {
        let first = self.analyze_pipeline(script, &list.first, state);
        list.additional.iter().fold(first, |exit_states, next| match next {
            AndOr::And(pipeline) => {
                let next = self.analyze_pipeline(script, pipeline, exit_states.on_success);
                ExitStates { on_failure: next.on_failure.merged_with(&exit_states.on_failure), ..next }
            }
            AndOr::Or(pipeline) => {
                let next = self.analyze_pipeline(script, pipeline, exit_states.on_failure);
                ExitStates { on_success: next.on_success.merged_with(&exit_states.on_success), ..next }
            }
        })
    }

    fn analyze_pipeline(
        &mut self,
        script: &Script,
        pipeline: &ast::Pipeline,
        state: ShellState,
    ) -> ExitStates {
        if let [command] = pipeline.seq.as_slice() {
            let exit_states = self.analyze_command(script, command, state);
            return if pipeline.bang {
                ExitStates { on_success: exit_states.on_failure, on_failure: exit_states.on_success }
            } else {
                exit_states
            };
        }
        // Each stage runs in a subshell.
        let mut pipe_source = None;
        for command in &pipeline.seq {
            self.traversal.pipe_source = pipe_source;
            self.analyze_command(script, command, state.clone());
            pipe_source = self.traversal.last_simple_command.take();
        }
        state.into()
    }

    fn analyze_command(&mut self, script: &Script, command: &ast::Command, state: ShellState) -> ExitStates {
        let pipe_source = self.traversal.pipe_source.take();
        self.analyze_nested(state, |analyzer, mut state| {
            let exit_states = match command {
                ast::Command::Simple(simple) => {
                    return analyzer.analyze_simple_command(script, simple, pipe_source, state);
                }
                ast::Command::Compound(compound, redirects) => {
                    analyzer.analyze_redirected_compound(script, compound, redirects.as_ref(), state)
                }
                ast::Command::Function(function) => {
                    // The body may run in any directory, at any time, and may shadow any command.
                    analyzer.analyze_redirected_compound(
                        script,
                        &function.body.0,
                        function.body.1.as_ref(),
                        ShellState::new_unknown(),
                    );
                    let name = analyzer.expand_unsplit(script.get_word(&function.fname), &mut state);
                    analyzer.record_pseudo_command(vec![Arg::new("function"), name], "defines a function");
                    ShellState::new_unknown().into()
                }
            };
            analyzer.traversal.last_simple_command = None;
            exit_states
        })
    }

    fn analyze_redirected_compound(
        &mut self,
        script: &Script,
        compound: &CompoundCommand,
        redirects: Option<&ast::RedirectList>,
        mut state: ShellState,
    ) -> ExitStates {
        let Some(redirects) = redirects else { return self.analyze_compound(script, compound, state) };
        for redirect in &redirects.0 {
            self.analyze_redirect(script, redirect, &mut state);
        }
        // When a redirect fails, the command does not run.
        let exit_states = self.analyze_compound(script, compound, state.clone());
        ExitStates { on_failure: exit_states.on_failure.merged_with(&state), ..exit_states }
    }

    fn analyze_compound(
        &mut self,
        script: &Script,
        compound: &CompoundCommand,
        mut state: ShellState,
    ) -> ExitStates {
        match compound {
            CompoundCommand::BraceGroup(group) => return self.analyze_list(script, &group.list, state),
            CompoundCommand::Subshell(subshell) => {
                _ = self.analyze_list(script, &subshell.list, state.clone())
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.analyze_command(script, &coprocess.body, state);
                self.record_pseudo_command(vec![Arg::new("coproc")], "sets arbitrary variables");
                state = ShellState::new_unknown();
            }
            CompoundCommand::IfClause(clause) => state = self.analyze_if_clause(script, clause, state),
            CompoundCommand::CaseClause(clause) => {
                self.expand_unsplit(script.get_word(&clause.value), &mut state);
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.expand_unsplit(script.get_word(pattern), &mut state);
                    }
                    if let Some(list) = &case.cmd {
                        state =
                            self.analyze_list(script, list, state.clone()).into_merged().merged_with(&state);
                    }
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                state = self.iterate_to_fixed_point(state, |analyzer, state| {
                    let after_condition = analyzer.analyze_list(script, &clause.0, state).into_merged();
                    analyzer
                        .analyze_list(script, &clause.1.list, after_condition.clone())
                        .into_merged()
                        .merged_with(&after_condition)
                });
            }
            CompoundCommand::ForClause(clause) => state = self.analyze_for_loop(script, clause, state),
            CompoundCommand::ExtendedTest(_) => unreachable!("`[[` is passed as a simple command"),
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => {
                unreachable!("`((` is lexed as a word")
            }
        }
        state.into()
    }

    fn analyze_if_clause(
        &mut self,
        script: &Script,
        clause: &ast::IfClauseCommand,
        state: ShellState,
    ) -> ShellState {
        let condition_states = self.analyze_list(script, &clause.condition, state);
        let mut after = self.analyze_list(script, &clause.then, condition_states.on_success).into_merged();
        let mut else_state = condition_states.on_failure;
        for branch in clause.elses.iter().flatten() {
            let condition_states = match &branch.condition {
                Some(condition) => self.analyze_list(script, condition, else_state),
                None => else_state.into(),
            };
            after.merge_from(
                &self.analyze_list(script, &branch.body, condition_states.on_success).into_merged(),
            );
            else_state = condition_states.on_failure;
        }
        after.merged_with(&else_state)
    }

    fn analyze_for_loop(
        &mut self,
        script: &Script,
        clause: &ast::ForClauseCommand,
        mut state: ShellState,
    ) -> ShellState {
        let values: Vec<Arg> = match &clause.values {
            Some(words) => {
                words.iter().flat_map(|word| self.expand_word(script.get_word(word), &mut state)).collect()
            }
            None => vec![Arg::new_unknown()],
        };
        let analyze_iteration = |analyzer: &mut Self, value: &Arg, mut state: ShellState| {
            analyzer.assign_variable(&clause.variable_name, value, &mut state);
            analyzer.analyze_list(script, &clause.body.list, state).into_merged()
        };
        if values.is_empty()
            || values.len() > MAX_UNROLLED_ITERATIONS
            || values.iter().any(|value| value.as_literal().is_none())
        {
            return self.iterate_to_fixed_point(state, |analyzer, state| {
                analyze_iteration(analyzer, &Arg::new_unknown(), state)
            });
        }
        // `continue` passes its state to the next iteration, and `break` passes it to the end of the loop.
        self.merge_jump_states(|analyzer| {
            values.iter().fold(state, |state, value| {
                analyzer.merge_jump_states(|analyzer| analyze_iteration(analyzer, value, state))
            })
        })
    }

    /// Runs `analyze_iteration` until the state reaches a fixed point.
    fn iterate_to_fixed_point(
        &mut self,
        mut state: ShellState,
        mut analyze_iteration: impl FnMut(&mut Self, ShellState) -> ShellState,
    ) -> ShellState {
        loop {
            let after = self
                .merge_jump_states(|analyzer| analyze_iteration(analyzer, state.clone()))
                .merged_with(&state);
            if after == state || !self.consume_budget(1) {
                return after;
            }
            state = after;
        }
    }

    fn merge_jump_states(&mut self, analyze_body: impl FnOnce(&mut Self) -> ShellState) -> ShellState {
        let outer_jump_state = self.traversal.jump_state.take();
        let mut state = analyze_body(self);
        if let Some(jump_state) = std::mem::replace(&mut self.traversal.jump_state, outer_jump_state) {
            state.merge_from(&jump_state);
            // `break 2` also exits the outer loop.
            self.record_jump(&jump_state);
        }
        state
    }

    pub fn record_jump(&mut self, state: &ShellState) {
        self.traversal.jump_state.get_or_insert_with(|| state.clone()).merge_from(state);
    }

    fn analyze_simple_command(
        &mut self,
        script: &Script,
        simple: &ast::SimpleCommand,
        pipe_source: Option<usize>,
        mut state: ShellState,
    ) -> ExitStates {
        let (words, redirects) = split_words_and_redirects(script, simple);
        let inputs: Vec<Arg> = redirects
            .iter()
            .filter_map(|redirect| self.analyze_redirect(script, redirect, &mut state))
            .collect();
        if redirects.is_empty() {
            return self.expand_and_analyze(&words, pipe_source, &inputs, state);
        }
        let keeps_pipes = redirects.iter().all(|redirect| discards_output(script, redirect));
        let exit_states =
            self.expand_and_analyze(&words, pipe_source.filter(|_| keeps_pipes), &inputs, state.clone());
        if !keeps_pipes {
            self.traversal.last_simple_command = None;
        }
        ExitStates { on_failure: exit_states.on_failure.merged_with(&state), ..exit_states }
    }

    /// Records the file that `redirect` opens. Returns the text of a here-document or here-string.
    fn analyze_redirect(
        &mut self,
        script: &Script,
        redirect: &IoRedirect,
        state: &mut ShellState,
    ) -> Option<Arg> {
        let (usage, word, is_duplication) = match redirect {
            IoRedirect::HereString(_, word) => {
                return Some(self.expand_unsplit(script.get_word(word), state));
            }
            IoRedirect::OutputAndError(word, _) => (FileUsage::Edit, word, false),
            IoRedirect::File(_, Kind::Read, Target::Filename(word)) => (FileUsage::Read, word, false),
            IoRedirect::File(_, _, Target::Filename(word)) => (FileUsage::Edit, word, false),
            IoRedirect::File(_, _, Target::Duplicate(word)) => (FileUsage::Edit, word, true),
            // The implicit `2>&1` of `|&`.
            IoRedirect::File(_, _, Target::Fd(_)) => return None,
            IoRedirect::HereDocument(..) | IoRedirect::File(_, _, Target::ProcessSubstitution(..)) => {
                unreachable!("both are lexed as words")
            }
        };
        for target in self.expand_word(script.get_word(word), state) {
            match target.text.trim_end_matches('-').parse::<u8>() {
                // A duplicate of standard input could be reopened for writing through `/dev/stdout`.
                Ok(0) if is_duplication => self.record_file_access(usage, &Arg::new_unknown(), None, state),
                Ok(_) if is_duplication => {}
                _ if is_duplication && target.text == "-" => {}
                _ if is_duplication
                    && !target.text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) =>
                {
                    self.record_unresolved(
                        "bash expands the word after `>&` twice, which could execute its contents".into(),
                    );
                }
                _ => self.record_file_access(usage, &target, None, state),
            }
        }
        None
    }
}

pub fn split_words_and_redirects<'s>(
    script: &'s Script,
    simple: &'s ast::SimpleCommand,
) -> (Vec<&'s Word>, Vec<&'s IoRedirect>) {
    let mut words = Vec::from_iter(simple.word_or_name.iter().map(|word| script.get_word(word)));
    let mut redirects = Vec::new();
    let prefix_items = simple.prefix.iter().flat_map(|prefix| &prefix.0);
    for item in prefix_items.chain(simple.suffix.iter().flat_map(|suffix| &suffix.0)) {
        match item {
            Item::IoRedirect(redirect) => redirects.push(redirect),
            Item::Word(word) => words.push(script.get_word(word)),
            Item::AssignmentWord(..) | Item::ProcessSubstitution(..) => {
                unreachable!("both are lexed as words")
            }
        }
    }
    (words, redirects)
}

fn discards_output(script: &Script, redirect: &IoRedirect) -> bool {
    matches!(redirect, IoRedirect::File(_, Kind::Write, Target::Filename(word)) if script.get_word(word).as_unquoted() == Some("/dev/null"))
}
