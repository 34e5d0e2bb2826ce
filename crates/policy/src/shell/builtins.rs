//! Analyzes variable assignments and the builtins that change the shell's state.

use super::{
    Arg, FileUsage,
    analyzer::{Analyzer, Invocation},
    is_identifier, is_identifier_char, list_contains,
    parse_error::ParseError,
    state::{ExitStates, ShellState},
    syntax::{Word, WordPart},
};

/// A longer value is treated as unknown, because the state is cloned at every branch.
const MAX_VALUE_BYTES: usize = 4096;
/// Environment variables that affect a program's output but never what it executes or opens.
const OUTPUT_VARIABLES: &str = "LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME TZ TERM COLUMNS \
    LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE CI DEBUG RUST_BACKTRACE RUST_LOG RUST_TEST_THREADS \
    CARGO_TERM_COLOR NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE CGO_ENABLED GOOS GOARCH";
/// Uppercase names that scripts commonly use as local variables.
const COMMON_SCRIPT_VARIABLES: &str =
    "FILE FILES DIR NAME LINE COUNT TOTAL PATTERN BASE ROOT SRC OUT START END MSG RESULT";

/// Returns `true` if `name` is by convention local to a script, so neither bash nor other programs read it.
pub fn is_script_variable(name: &str) -> bool {
    let is_read_by_programs =
        name.ends_with("_proxy") || name.starts_with("npm_") || name.starts_with("yarn_");
    let is_lowercase = name.contains(|c: char| c.is_ascii_lowercase()) && !is_read_by_programs;
    is_identifier(name)
        && (is_lowercase || (name.len() == 1 && name != "_") || list_contains(COMMON_SCRIPT_VARIABLES, name))
}

fn is_harmless_variable(name: &str) -> bool {
    is_script_variable(name) || list_contains(OUTPUT_VARIABLES, name)
}

/// Returns `true` if the assignment `name=value` before a command cannot change what that command executes.
pub fn is_harmless_assignment(assignment_arg: &str) -> bool {
    list_contains("PAGER=cat GIT_PAGER=cat PAGER= GIT_PAGER=", assignment_arg)
        || assignment_arg.split_once('=').is_some_and(|(name, _)| is_harmless_variable(name))
}

/// Returns the variable name if `word` is `name=…`, `name+=…` or `name[…]=…`.
pub fn get_assigned_name(word: &Word) -> Option<&str> {
    let Some(WordPart::Unquoted(first_part)) = word.parts.first() else { return None };
    let (name, rest) = first_part.split_at(first_part.find(|c| !is_identifier_char(c))?);
    let is_indexed = rest.starts_with('[');
    (is_identifier(name) && (is_indexed || rest.starts_with('=') || rest.starts_with("+="))).then_some(name)
}

impl Analyzer<'_> {
    /// Expands an assignment word into a single `name=value` argument.
    pub fn expand_assignment(&mut self, word: &Word, state: &mut ShellState) -> Arg {
        let assignment_arg = self.expand_unsplit(word, state);
        if assignment_arg.text.trim_start_matches(is_identifier_char).starts_with('[') {
            // Bash reads to the matching `]`, including whitespace, and evaluates the index as arithmetic.
            self.record_parse_error(ParseError::ArrayElementAssignment);
        }
        assignment_arg
    }

    pub fn assign_word(&mut self, word: &Word, assignment_arg: &Arg, state: &mut ShellState) {
        match (get_assigned_name(word), word.parts.as_slice()) {
            (Some(name), [WordPart::Unquoted(start), WordPart::Arithmetic(_)])
                if start.len() == name.len() + 1 && is_harmless_variable(name) =>
            {
                state.variables.remove(name);
            }
            _ => self.assign_text(assignment_arg, state),
        }
    }

    fn assign_text(&mut self, assignment_arg: &Arg, state: &mut ShellState) {
        match assignment_arg.text.split_once('=') {
            Some((name, _)) if name.ends_with('+') => {
                self.assign_variable(name.trim_end_matches('+'), &Arg::new_unknown(), state)
            }
            Some((name, value)) => self.assign_variable(name, &Arg::new(value), state),
            None => self.assign_variable(&assignment_arg.text, &Arg::new_unknown(), state),
        }
    }

    pub fn assign_variable(&mut self, name: &str, value: &Arg, state: &mut ShellState) {
        if !is_identifier(name) {
            self.record_unresolved("a variable name is computed, which could execute code".into());
            *state = ShellState::new_unknown();
        } else if !is_harmless_variable(name) {
            self.record_pseudo_command(
                vec![Arg::new(format!("{name}={}", value.text))],
                "could change what runs",
            );
            if list_contains("IFS CDPATH GLOBIGNORE PWD", name) {
                *state = ShellState::new_unknown();
            }
            if list_contains("PS4 PROMPT_COMMAND BASH_ENV RANDOM SRANDOM OPTIND HISTCMD", name) {
                self.record_unresolved(format!("bash executes the value of `{name}`"));
            }
        }
        if value.text.parse::<i64>().is_err() {
            self.traversal.non_numeric_variables.insert(name.into());
        }
        match value.as_literal().filter(|value| !state.is_unknown && value.len() <= MAX_VALUE_BYTES) {
            Some(value) => state.variables.insert(name.into(), value.into()),
            None => state.variables.remove(name),
        };
    }

    /// Analyzes the operands of `[[ … ]]`.
    pub fn analyze_test_operands(&mut self, words: &[&Word], mut state: ShellState) -> ShellState {
        let is_numeric_comparison = |position: Option<usize>| {
            position
                .and_then(|position| words.get(position)?.as_unquoted())
                .is_some_and(|word| list_contains("-eq -ne -lt -le -gt -ge", word))
        };
        for (index, word) in words.iter().enumerate() {
            let previous_index = index.checked_sub(1);
            let names_variable =
                previous_index.and_then(|position| words[position].as_unquoted()) == Some("-v");
            if is_numeric_comparison(previous_index)
                || is_numeric_comparison(Some(index + 1))
                || (names_variable && !word.as_unquoted().is_some_and(is_identifier))
            {
                self.analyze_arithmetic(&word.parts, &mut state);
            } else {
                self.expand_unsplit(word, &mut state);
            }
        }
        self.traversal.last_simple_command = None;
        state
    }

    /// Analyzes `invocation` if it is a builtin that the program table cannot describe, else returns `None`.
    pub fn analyze_builtin(
        &mut self,
        invocation: &Invocation,
        index: usize,
        state: &ShellState,
    ) -> Option<ExitStates> {
        let (name, args) = (invocation.words[0].text.as_str(), &invocation.words[1..]);
        let mut state = state.clone();
        let option_count = args.iter().take_while(|arg| arg.text.starts_with('-') && arg.text != "-").count();
        let (options, operands) = args.split_at(option_count);
        let has_option = |letters: &[char]| {
            options.iter().any(|option| option.text.contains(letters) || option.may_expand_to_option())
        };
        match name {
            "cd" | "pushd" | "popd" => return Some(self.analyze_directory_change(invocation, index, state)),
            "command" if has_option(&['v', 'V']) && !options.iter().any(Arg::may_expand_to_option) => {}
            "command" | "builtin" => {
                let inner = Invocation {
                    assignments: invocation.assignments.clone(),
                    words: operands.into(),
                    ..*invocation
                };
                return Some(self.analyze_invocation(inner, state));
            }
            "eval" => {
                let words: Vec<_> =
                    args.iter().map(|arg| &*arg.text).skip_while(|word| *word == "--").collect();
                return Some(self.analyze_code_argument(&Arg::new(words.join(" ")), index, state));
            }
            "trap" => {
                self.record_risk(index, "runs code at a later point");
                if let Some(code) = operands.first() {
                    self.analyze_code_argument(code, index, ShellState::new_unknown());
                }
            }
            "break" | "continue" => self.record_jump(&state),
            "export" | "local" | "declare" | "typeset" | "readonly" => {
                if operands.is_empty() || has_option(&['p']) {
                    self.record_risk(index, "prints the environment, which may contain secrets");
                }
                for operand in operands {
                    self.assign_text(operand, &mut state);
                }
                // Bash re-evaluates the value if the variable is, or becomes, an array or an integer.
                let assigns_array = operands.iter().any(|operand| operand.text.contains("=("));
                if assigns_array || has_option(&['a', 'A', 'i', 'n']) {
                    self.record_unresolved(format!(
                        "`{name}` declares a variable whose value can be executed"
                    ));
                }
                if name != "export" {
                    self.record_risk(index, "changes how variables behave");
                    state = ShellState {
                        working_directories: state.working_directories,
                        ..ShellState::new_unknown()
                    };
                }
            }
            "read" | "unset" | "mapfile" | "readarray" | "getopts" => {
                if !list_contains("read unset", name) || has_option(&['a', 'C']) {
                    self.record_unresolved(format!(
                        "`{name}` sets variables in a way that cannot be analyzed"
                    ));
                    state = ShellState::new_unknown();
                }
                // In `read -d '' name`, an operand that cannot be a variable or element is an option value.
                for operand in operands.iter().filter(|arg| {
                    is_identifier(&arg.text) || arg.text.contains('[') || arg.as_literal().is_none()
                }) {
                    self.assign_variable(&operand.text, &Arg::new_unknown(), &mut state);
                }
            }
            "printf" if printf_may_assign(args) => {
                self.record_unresolved(
                    "`printf` may assign to a variable, which could execute code in its name".into(),
                );
                state = ShellState::new_unknown();
            }
            "test" | "[" => {
                let may_be_option = |arg: &Arg| arg.text == "-v" || arg.may_expand_to_option();
                let may_be_element = |arg: &Arg| arg.as_literal().is_none_or(|text| text.contains('['));
                let is_variable_test = |pair: &[Arg]| may_be_option(&pair[0]) && may_be_element(&pair[1]);
                if args.iter().any(|arg| arg.may_split) || args.windows(2).any(is_variable_test) {
                    self.record_unresolved(format!(
                        "an operand of `{name}` could expand to `-v`, which can run code"
                    ));
                }
            }
            "set" if !args.is_empty() && args.iter().all(is_safe_option) => {}
            "set" | "shopt" => {
                self.record_risk(index, "changes shell options");
                state = ShellState {
                    working_directories: state.working_directories,
                    ..ShellState::new_unknown()
                };
            }
            "alias" | "hash" | "enable" | "let" | "compgen" | "fc" => {
                self.record_risk(index, "can run other code");
                self.record_unresolved(format!("`{name}` can make other code run"));
            }
            _ => return None,
        }
        Some(state.into())
    }

    fn analyze_directory_change(
        &mut self,
        invocation: &Invocation,
        index: usize,
        before: ShellState,
    ) -> ExitStates {
        let home = before.variables.get("HOME").map_or_else(Arg::new_unknown, Arg::new);
        let target = match (invocation.words[0].text.as_str(), &invocation.words[1..]) {
            _ if before.is_unknown || !invocation.assignments.is_empty() => Arg::new_unknown(),
            ("cd", []) => home,
            ("cd" | "pushd", [target]) if !target.text.starts_with(['-', '+']) => target.clone(),
            ("cd", [dashes, target]) if dashes.text == "--" && target.text != "-" => target.clone(),
            _ => Arg::new_unknown(),
        };
        self.record_file_access(FileUsage::List, &target, Some(index), &before);
        let after =
            ShellState { working_directories: self.resolve_cd_target(&target, &before), ..before.clone() };
        let exists = after
            .working_directory()
            .is_some_and(|directory| self.file_system.list_directory(directory).is_some());
        // `cd missing/../sub` fails although `sub` exists.
        let has_no_inner_parent = !target.text.trim_start_matches(['.', '/']).contains("..");
        match exists && has_no_inner_parent && !self.traversal.files_may_have_changed {
            true => after.into(),
            false => ExitStates { on_success: after, on_failure: before },
        }
    }
}

/// Returns `true` for harmless arguments of `set`, such as those of `set -euo pipefail`.
fn is_safe_option(arg: &Arg) -> bool {
    let letters = arg.text.strip_prefix(['-', '+']).filter(|letters| !letters.is_empty());
    letters.is_some_and(|letters| letters.chars().all(|letter| "euxvoE".contains(letter)))
        || list_contains("pipefail errexit nounset xtrace", &arg.text)
}

/// Returns `true` if `printf` with `args` could assign to a variable through `-v` or `%n`.
fn printf_may_assign(args: &[Arg]) -> bool {
    let args = args.strip_prefix(&[Arg::new("--")]).unwrap_or(args);
    let Some((format, values)) = args.split_first() else { return false };
    let is_count_conversion = |conversion: &str| {
        conversion.trim_start_matches(|c: char| !c.is_alphabetic() || "hjlLtz".contains(c)).starts_with('n')
    };
    format.text.starts_with("-v")
        || format.may_expand_to_option()
        || (!values.is_empty()
            && (format.as_literal().is_none() || format.text.split('%').skip(1).any(is_count_conversion)))
}
