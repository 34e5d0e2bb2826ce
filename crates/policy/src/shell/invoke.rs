//! Analyzes simple commands and the commands that they run in turn.

use std::rc::Rc;

use super::{
    Arg, Command, FileUsage,
    analyzer::{Analyzer, Invocation},
    builtins::{get_assigned_name, is_harmless_assignment},
    list_contains,
    listing::is_metadata_program,
    programs::{self, FindCommand, InnerCommand, ProgramBehavior},
    state::{ExitStates, ShellState},
    syntax::Word,
};
use crate::paths::is_secret_name;

impl Analyzer<'_> {
    /// Expands `words` and analyzes the resulting command or variable assignments.
    pub fn expand_and_analyze(
        &mut self,
        words: &[&Word],
        pipe_source: Option<usize>,
        inputs: &[Arg],
        mut state: ShellState,
    ) -> ExitStates {
        let assignment_count = words.iter().take_while(|word| get_assigned_name(word).is_some()).count();
        let (assignment_words, words) = words.split_at(assignment_count);
        let mut invocation = Invocation { pipe_source, inputs, ..Invocation::default() };
        match words.first().and_then(|word| word.as_unquoted()) {
            Some("[[") => return self.analyze_test_operands(&words[1..], state).into(),
            // The `name=value` arguments of these builtins undergo no word splitting or globbing.
            Some(name) if list_contains("export local declare typeset readonly", name) => {
                for word in words {
                    match get_assigned_name(word) {
                        Some(_) => invocation.words.push(self.expand_unsplit(word, &mut state)),
                        None => invocation.words.extend(self.expand_word(word, &mut state)),
                    }
                }
            }
            program => {
                let was_metadata_only = std::mem::replace(
                    &mut self.traversal.is_metadata_only,
                    program.is_some_and(is_metadata_program),
                );
                invocation.words = words.iter().flat_map(|word| self.expand_word(word, &mut state)).collect();
                self.traversal.is_metadata_only = was_metadata_only;
            }
        }
        for word in assignment_words {
            let assignment_arg = self.expand_assignment(word, &mut state);
            if invocation.words.is_empty() {
                self.assign_word(word, &assignment_arg, &mut state);
            } else {
                invocation.assignments.push(assignment_arg);
            }
        }
        self.traversal.last_simple_command = None;
        self.analyze_invocation(invocation, state)
    }

    /// Records `invocation` as a command and analyzes it as a builtin or an external program.
    pub fn analyze_invocation(&mut self, mut invocation: Invocation, mut state: ShellState) -> ExitStates {
        if invocation.words.first().is_some_and(|first| first.text == "read") {
            invocation.assignments.retain(|assignment_arg| !assignment_arg.text.starts_with("IFS="));
        }
        let Some(first) = invocation.words.first() else { return state.into() };
        for (name, _) in
            invocation.assignments.iter().filter_map(|assignment_arg| assignment_arg.text.split_once('='))
        {
            state.variables.remove(name);
            self.traversal.non_numeric_variables.insert(name.into());
        }
        invocation.assignments.retain(|assignment_arg| !is_harmless_assignment(&assignment_arg.text));
        let index = self.analysis.commands.len();
        let (parent, is_speculative) = (self.traversal.parent, self.traversal.is_speculative);
        let risk = (!invocation.assignments.is_empty())
            .then(|| "sets a variable that could change what runs".into());
        self.consume_budget(invocation.words.len());
        self.analysis.commands.push(Command {
            assignments: invocation.assignments.clone(),
            words: invocation.words.clone(),
            risk,
            parent,
            is_speculative,
        });
        if first.may_split || super::base_name(&first.text).contains(crate::wildcard::WILDCARD) {
            self.record_unresolved("the program that it starts is unknown until run time".into());
        }

        self.traversal.parent = Some(index);
        let exit_states = self.analyze_nested(state, |analyzer, state| {
            match analyzer.analyze_builtin(&invocation, index, &state) {
                Some(exit_states) => exit_states,
                None => analyzer.analyze_program(&invocation, index, state).into(),
            }
        });
        self.traversal.parent = parent;
        self.traversal.last_simple_command = Some(index);
        self.traversal.files_may_have_changed |= self.analysis.commands[index].risk.is_some();
        exit_states
    }

    /// Records a pseudo-command for a construct that requires an allow rule but is not a command itself.
    pub fn record_pseudo_command(&mut self, words: Vec<Arg>, risk: &str) {
        let (parent, is_speculative) = (self.traversal.parent, self.traversal.is_speculative);
        self.analysis.commands.push(Command {
            assignments: Vec::new(),
            words,
            risk: Some(risk.into()),
            parent,
            is_speculative,
        });
    }

    /// Sets the risk of the command at `index`, unless it already has one.
    pub fn record_risk(&mut self, index: usize, risk: &str) {
        self.analysis.commands[index].risk.get_or_insert_with(|| risk.into());
    }

    fn analyze_program(&mut self, invocation: &Invocation, index: usize, state: ShellState) -> ShellState {
        let supplied_files = self.resolve_supplied_files(invocation, &state);
        let ProgramBehavior {
            risk,
            mut files,
            symlink_roots,
            inner_commands,
            directories,
            unresolved_reason,
            implicit_config,
            git_config_scopes,
            filter,
            lists_names,
        } = programs::describe_program(&invocation.words, supplied_files.as_deref());
        let mut child_state = state.clone();
        for directory in &directories {
            self.record_file_access(FileUsage::List, directory, Some(index), &child_state);
            child_state.working_directories = self.resolve_paths(directory, &child_state);
        }
        if let Some(risk) = risk {
            self.record_risk(index, &risk);
        } else if let Some(config) = implicit_config.filter(|_| !self.traversal.is_speculative) {
            self.traversal.implicit_configs.push((index, config, child_state.working_directories.clone()));
        }
        for scope in git_config_scopes {
            let config_files = self.resolve_git_config_files(scope, &child_state);
            files.extend(config_files.into_iter().map(|file| (FileUsage::Edit, file)));
        }
        if let Some(reason) = unresolved_reason {
            self.record_unresolved(format!("{} {reason}", self.analysis.commands[index].format_for_reason()));
        }
        let values = invocation
            .assignments
            .iter()
            .filter_map(|assignment_arg| Some(Arg::new(assignment_arg.text.split_once('=')?.1)));
        let links: Vec<_> =
            symlink_roots.iter().flat_map(|root| self.find_symlinks(root, &child_state)).collect();
        let extra_accesses = values
            .map(|value| (FileUsage::PossiblePath, value))
            .chain(links.into_iter().map(|link| (FileUsage::Search { includes_hidden: true }, link)));
        let first_access_index = self.analysis.file_accesses.len();
        for (usage, arg) in files.into_iter().chain(extra_accesses) {
            self.record_file_access(usage, &arg, Some(index), &child_state);
        }
        let filter = filter.map(Rc::new);
        self.analysis.file_accesses[first_access_index..]
            .iter_mut()
            .for_each(|file_access| file_access.filter.clone_from(&filter));
        self.record_listing(index, lists_names, invocation.pipe_source);
        self.allow_filtered_environment(invocation, index);
        // A child process inherits only exported variables.
        child_state.variables.retain(|name, _| name == "HOME");
        for inner_command in inner_commands {
            self.analyze_inner_command(inner_command, invocation, index, child_state.clone());
        }
        state
    }

    /// Clears the risk of `env` in a pipeline such as `env | grep PATH`, which reveals no more than
    /// `printenv PATH`.
    fn allow_filtered_environment(&mut self, invocation: &Invocation, index: usize) {
        // A command between the two, such as a substitution, could read the pipe first.
        let Some(pipe_source) = invocation.pipe_source.filter(|pipe_source| pipe_source + 1 == index) else {
            return;
        };
        let pipe_source = &mut self.analysis.commands[pipe_source];
        let is_plain_env = pipe_source.assignments.is_empty()
            && matches!(&pipe_source.words[..], [word] if list_contains("env printenv", &word.text));
        if is_plain_env
            && invocation.assignments.is_empty()
            && programs::selects_harmless_variables(&invocation.words)
        {
            pipe_source.risk = None;
        }
    }

    fn analyze_inner_command(
        &mut self,
        inner: InnerCommand,
        outer: &Invocation,
        index: usize,
        state: ShellState,
    ) {
        match inner {
            InnerCommand::Command { assignments, words } => {
                let assignments = [outer.assignments.clone(), assignments].concat();
                self.analyze_invocation(
                    Invocation { assignments, words, pipe_source: None, inputs: outer.inputs },
                    state,
                );
            }
            InnerCommand::Script(text) => _ = self.analyze_code_argument(&text, index, state),
            InnerCommand::Stdin => {
                for text in outer.inputs.iter().filter_map(Arg::as_literal) {
                    self.analyze_source(text, state.clone());
                }
            }
            InnerCommand::Speculative(words) => {
                let was_speculative = std::mem::replace(&mut self.traversal.is_speculative, true);
                for (start, word) in
                    words.iter().enumerate().take(8).filter(|(_, word)| !word.text.starts_with('-'))
                {
                    match word.as_literal() {
                        Some(text) if text.contains([' ', ';', '\n']) => {
                            self.analyze_source(text, state.clone())
                        }
                        Some(_) => self.analyze_invocation(
                            Invocation { words: words[start..].into(), ..Invocation::default() },
                            state.clone(),
                        ),
                        None => continue,
                    };
                }
                self.traversal.is_speculative = was_speculative;
            }
        }
    }

    /// Analyzes an argument that is executed as shell code.
    pub fn analyze_code_argument(&mut self, text: &Arg, index: usize, state: ShellState) -> ExitStates {
        if let Some(text) = text.as_literal() {
            return self.analyze_source(text, state);
        }
        self.record_unresolved(format!(
            "{} runs code that is unknown until run time",
            self.analysis.commands[index].format_for_reason()
        ));
        ShellState::new_unknown().into()
    }

    /// Returns the files that `find` acts on, or that a preceding listing command pipes to `xargs`.
    fn resolve_supplied_files(&mut self, invocation: &Invocation, state: &ShellState) -> Option<Vec<Arg>> {
        match super::get_system_program_name(&invocation.words[0].text)? {
            "find" => self.resolve_find_files(&invocation.words, false, state),
            "xargs" => self.resolve_xargs_input(&invocation.words[1..], invocation.pipe_source?, state),
            _ => None,
        }
    }

    fn resolve_xargs_input(
        &mut self,
        args: &[Arg],
        pipe_source: usize,
        state: &ShellState,
    ) -> Option<Vec<Arg>> {
        let program = programs::get_xargs_program(args).map(|program| program.text).unwrap_or_default();
        if let Some(names) =
            is_metadata_program(&program).then(|| self.get_listing_placeholder(pipe_source)).flatten()
        {
            return Some(vec![names]);
        }
        // An intermediate filter only drops names or adds text that is harmless to a program that prints.
        let origin = self
            .traversal
            .listings
            .get(&pipe_source)
            .filter(|_| list_contains("cat head tail grep", &program));
        let found_files = self.resolve_find_files(
            &self.analysis.commands[*origin.unwrap_or(&pipe_source)].words.clone(),
            true,
            state,
        );
        // As a search, `grep` needs approval for a secret file only if it could print one of its lines.
        let has_no_secrets =
            |paths: &Vec<Arg>| !paths.iter().any(|file| is_secret_name(super::base_name(&file.text)));
        if found_files.as_ref().is_some_and(has_no_secrets) || !programs::xargs_only_greps(args) {
            return found_files;
        }
        self.build_project_search_args(pipe_source, state).or(found_files)
    }

    /// If `words` is a `find` command, returns the files that it prints (if `is_piped`) or acts on (if not).
    fn resolve_find_files(&mut self, words: &[Arg], is_piped: bool, state: &ShellState) -> Option<Vec<Arg>> {
        let find = FindCommand::parse(words).filter(|find| find.is_predictable(is_piped))?;
        // `xargs` splits names at whitespace and removes quotes.
        let is_xargs_safe = |arg: &Arg| !is_piped || !arg.text.contains([' ', '\t', '\n', '\'', '"', '\\']);
        self.predict_find_results(&find, state).filter(|paths| paths.iter().all(is_xargs_safe))
    }
}
