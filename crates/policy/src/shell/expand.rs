//! Expands words into arguments as bash does: braces, `~`, variables, substitutions, splitting and globs.

use brush_parser::ast::{Command, IoRedirect};

use super::{
    Arg,
    analyzer::{Analyzer, split_words_and_redirects},
    arg::PROCESS_SUBSTITUTION_PATH,
    is_identifier, is_identifier_char,
    parse_error::ParseError,
    state::ShellState,
    syntax::{Script, Word, WordPart},
};
use crate::wildcard::WILDCARD;

/// Limits on the brace expansion of one word.
const MAX_ALTERNATIVES: usize = 1024;
const MAX_BRACED_LENGTH: usize = 1024;
const MAX_BRACES: usize = 32;

/// One character or marker of a partially expanded word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Atom {
    Unquoted(char),
    Quoted(char),
    /// A character from an unquoted expansion, which is subject to word splitting and globbing.
    Expanded(char),
    /// Marks a quoted string, which produces a word even when it is empty.
    QuoteMarker,
    Unknown {
        may_split: bool,
    },
}

impl Analyzer<'_> {
    /// Returns the arguments that `word` expands to.
    pub fn expand_word(&mut self, word: &Word, state: &mut ShellState) -> Vec<Arg> {
        let atoms = self.expand_parts(&word.parts, state);
        let mut args = Vec::new();
        for atoms in self.expand_braces(atoms) {
            let atoms = expand_tilde(atoms, state);
            let fields = atoms.split(|atom| matches!(atom, Atom::Expanded(' ' | '\t' | '\n')));
            for field in fields.filter(|field| !field.is_empty()) {
                args.extend(self.expand_field_glob(field, state));
            }
        }
        self.consume_budget(args.len());
        args
    }

    /// Expands `word` without word splitting or globbing, as in an assignment.
    pub fn expand_unsplit(&mut self, word: &Word, state: &mut ShellState) -> Arg {
        let atoms = self.expand_parts(&word.parts, state);
        Arg::new(atoms_to_string(&expand_tilde(atoms, state)))
    }

    fn expand_parts(&mut self, parts: &[WordPart], state: &mut ShellState) -> Vec<Atom> {
        // Brace expansion happens first and can extend a variable name: `$a{b,c}` is `$ab $ac`.
        let braced = parts.iter().any(|part| matches!(part, WordPart::Unquoted(text) if text.contains('{')));
        let mut atoms = Vec::new();
        for part in parts {
            let (value, quoted) = match part {
                WordPart::Unquoted(text) => {
                    self.consume_budget(text.len() / 32);
                    atoms.extend(text.chars().map(Atom::Unquoted));
                    continue;
                }
                WordPart::Quoted(text) => (Some(text.clone()), true),
                WordPart::Variable { name, quoted } => {
                    let value = self.expand_variable(name, state).filter(|_| *quoted || !braced);
                    (value, *quoted || matches!(name.as_str(), "?" | "#" | "$" | "!"))
                }
                WordPart::CommandSubstitution { script, quoted } => {
                    (self.expand_command_substitution(script, state), *quoted)
                }
                WordPart::ProcessSubstitution(script) => {
                    self.analyze_script(script, state.clone());
                    (Some(PROCESS_SUBSTITUTION_PATH.into()), true)
                }
                WordPart::ParameterExpansion { inner, quoted } => {
                    self.expand_parts(inner, state);
                    (None, *quoted)
                }
                WordPart::Arithmetic(inner) => {
                    self.analyze_arithmetic(inner, state);
                    (None, true)
                }
                WordPart::Unresolvable(inner) => {
                    self.expand_parts(inner, state);
                    self.record_unresolved(
                        "an expansion assigns to a variable or evaluates one as code".into(),
                    );
                    *state = ShellState::new_unknown();
                    (None, false)
                }
            };
            match value.filter(|value| self.consume_budget(value.len() / 32)) {
                Some(value) if quoted => {
                    atoms.extend(value.chars().map(Atom::Quoted).chain([Atom::QuoteMarker]))
                }
                Some(value) if !state.is_unknown => atoms.extend(value.chars().map(Atom::Expanded)),
                _ => atoms.push(Atom::Unknown { may_split: !quoted }),
            }
        }
        atoms
    }

    fn expand_variable(&mut self, name: &str, state: &ShellState) -> Option<String> {
        let secret_markers = ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "DATABASE_URL", "DSN"];
        let value = state.variables.get(name).cloned();
        let looks_secret =
            secret_markers.iter().any(|marker| name.contains(marker)) || tenon_protocol::is_secret_name(name);
        if value.is_none() && looks_secret {
            let risk = format!("or any other use of `${name}` may reveal a secret");
            self.record_pseudo_command(vec![Arg::new("printenv"), Arg::new(name)], &risk);
        }
        value.or_else(|| {
            state
                .working_directory()
                .filter(|_| name == "PWD")
                .map(|directory| directory.to_string_lossy().into())
        })
    }

    /// Analyzes a command substitution and returns its output if that can be determined statically.
    fn expand_command_substitution(&mut self, script: &Script, state: &mut ShellState) -> Option<String> {
        self.analyze_script(script, state.clone());
        let [list] = script.program.complete_commands.as_slice() else { return None };
        let [item] = list.0.as_slice() else { return None };
        if !item.0.additional.is_empty() || state.is_unknown {
            return None;
        }
        let is_simple = |command: &Command| matches!(command, Command::Simple(_));
        let last = self.analysis.commands.len().checked_sub(1);
        let last = last.filter(|_| self.traversal.is_metadata_only && item.0.first.seq.iter().all(is_simple));
        if let Some(names) = last.and_then(|last| self.get_listing_placeholder(last)) {
            return Some(names.text);
        }
        let [Command::Simple(simple)] = item.0.first.seq.as_slice() else { return None };
        let (words, redirects) = split_words_and_redirects(script, simple);
        let literal_words: Vec<_> = words.iter().map(|word| word.as_unquoted().unwrap_or_default()).collect();
        match (literal_words.as_slice(), redirects.as_slice()) {
            (["pwd"], []) => Some(state.working_directory()?.to_string_lossy().into()),
            (["git", "rev-parse", "--show-toplevel"], [])
                if state.working_directory() == Some(&self.policy_paths.cwd) =>
            {
                let names = self.file_system.list_directory(&self.policy_paths.project)?;
                names.contains(&".git".into()).then(|| self.policy_paths.project.to_string_lossy().into())
            }
            // These print a commit hash, which cannot be parsed as an option.
            (
                ["git", "merge-base", _, _]
                | ["git", "rev-parse", "HEAD"]
                | ["git", "rev-parse", "--short", "HEAD"],
                [],
            ) => Some(format!("0{WILDCARD}")),
            (["cat"], [IoRedirect::HereString(_, body)]) => match script.get_word(body).parts.as_slice() {
                [WordPart::Quoted(text)] => Some(text.trim_end_matches('\n').into()),
                _ => None,
            },
            _ => None,
        }
    }

    /// Records the variables that arithmetic reads and discards their values, because it may assign to them.
    pub fn analyze_arithmetic(&mut self, parts: &[WordPart], state: &mut ShellState) {
        for (index, part) in parts.iter().enumerate() {
            let after_name = index > 0
                && !matches!(&parts[index - 1], WordPart::Unquoted(text) | WordPart::Quoted(text) if !text.ends_with(is_identifier_char));
            match part {
                WordPart::Unquoted(text) | WordPart::Quoted(text) if !text.contains(['[', '$', '`']) => {
                    for name in text.split(|c| !is_identifier_char(c)).filter(|name| is_identifier(name)) {
                        self.record_arithmetic_variable(name, state);
                    }
                }
                WordPart::Variable { name, .. } if !after_name => {
                    self.record_arithmetic_variable(name, state)
                }
                WordPart::Arithmetic(inner) if !after_name => self.analyze_arithmetic(inner, state),
                _ => {
                    self.expand_parts(std::slice::from_ref(part), state);
                    self.record_unresolved(
                        "arithmetic on text that is unknown until run time could execute that text".into(),
                    );
                }
            }
        }
    }

    fn record_arithmetic_variable(&mut self, name: &str, state: &mut ShellState) {
        if super::list_contains("? # $ ! RANDOM SECONDS LINENO", name) {
            return;
        }
        if !super::builtins::is_script_variable(name) {
            self.traversal.non_numeric_variables.insert(name.into());
        }
        self.traversal.arithmetic_variables.insert(name.into());
        state.variables.remove(name);
    }

    /// Returns the words that brace expansion of `{a,b}` and `{1..3}` produces.
    fn expand_braces(&mut self, atoms: Vec<Atom>) -> Vec<Vec<Atom>> {
        if !atoms.contains(&Atom::Unquoted('{')) || !atoms.contains(&Atom::Unquoted('}')) {
            return vec![atoms];
        }
        let unknown = || vec![vec![Atom::Unknown { may_split: true }]];
        // In `{$,}{x}`, brace expansion creates a parameter expansion from literal text.
        let brace_count = atoms.iter().filter(|atom| **atom == Atom::Unquoted('{')).count();
        if atoms.len() > MAX_BRACED_LENGTH || brace_count > MAX_BRACES || atoms.contains(&Atom::Unquoted('$'))
        {
            self.record_parse_error(ParseError::UnsupportedBraceExpansion);
            return unknown();
        }
        let (mut pending, mut expanded) = (vec![atoms], Vec::new());
        while let Some(word) = pending.pop() {
            if pending.len() + expanded.len() > MAX_ALTERNATIVES || !self.consume_budget(1 + word.len() / 32)
            {
                return unknown();
            }
            match (0..word.len()).find_map(|open| Some((open, parse_brace_group(&word[open..])?))) {
                Some((open, (length, choices))) => {
                    let join = |choice: &Vec<Atom>| [&word[..open], choice, &word[open + length..]].concat();
                    pending.extend(choices.iter().rev().map(join));
                }
                // Bash keeps scanning after a `}` that closes no list, which is not modeled here.
                None if word.contains(&Atom::Unquoted(','))
                    && word.iter().filter(|atom| **atom == Atom::Unquoted('}')).count() > 1 =>
                {
                    return unknown();
                }
                None => expanded.push(word),
            }
        }
        expanded
    }

    fn expand_field_glob(&mut self, field: &[Atom], state: &ShellState) -> Vec<Arg> {
        let literal = atoms_to_string(field);
        let is_unquoted_member = |atom: &Atom, set: &str| matches!(atom, Atom::Unquoted(c) | Atom::Expanded(c) if set.contains(*c));
        let has_unquoted = |set| field.iter().any(|atom| is_unquoted_member(atom, set));
        let is_glob = has_unquoted("*?") || (has_unquoted("[") && has_unquoted("]") && literal != "[]");
        if field.contains(&Atom::Unknown { may_split: true }) || !is_glob {
            return vec![Arg {
                may_split: field.contains(&Atom::Unknown { may_split: true }),
                text: literal,
            }];
        }
        let to_pattern = |atom: &Atom| match *atom {
            Atom::Quoted(c) => glob::Pattern::escape(c.encode_utf8(&mut [0; 4])),
            other => atoms_to_string(&[other]),
        };
        let pattern: String = field.iter().map(to_pattern).collect();
        // Quoting inside a bracket expression cannot be expressed in a `glob::Pattern`.
        let is_special = |atom: &Atom| matches!(atom, Atom::Quoted('*' | '?' | '[' | ']' | '!' | '^' | '-'));
        let quotes_in_class = has_unquoted("[") && field.iter().any(is_special);
        let is_resolvable =
            !(state.is_unknown || literal.contains(WILDCARD) || has_unquoted("\\") || quotes_in_class);
        let directory =
            if literal.starts_with('/') { Some(&self.policy_paths.cwd) } else { state.working_directory() };
        match directory.filter(|_| is_resolvable).and_then(|directory| self.expand_glob(directory, &pattern))
        {
            Some(paths) if paths.is_empty() => vec![Arg::new(literal)],
            Some(paths) => paths.into_iter().map(Arg::new).collect(),
            None => vec![Arg::new_unknown()],
        }
    }
}

fn atoms_to_string(atoms: &[Atom]) -> String {
    let character = |atom: &Atom| match *atom {
        Atom::Unquoted(c) | Atom::Quoted(c) | Atom::Expanded(c) => Some(c),
        Atom::Unknown { .. } => Some(WILDCARD),
        Atom::QuoteMarker => None,
    };
    atoms.iter().filter_map(character).collect()
}

/// Expands a `~` at the start of a word, or of the value in `name=value`.
fn expand_tilde(mut atoms: Vec<Atom>, state: &ShellState) -> Vec<Atom> {
    let name_length =
        atoms.iter().take_while(|atom| matches!(atom, Atom::Unquoted(c) if is_identifier_char(*c))).count();
    let start = if name_length > 0 && atoms.get(name_length) == Some(&Atom::Unquoted('=')) {
        name_length + 1
    } else {
        0
    };
    if atoms.get(start) == Some(&Atom::Unquoted('~')) {
        let end =
            (start..atoms.len()).find(|&index| atoms[index] == Atom::Unquoted('/')).unwrap_or(atoms.len());
        match state.variables.get("HOME").filter(|_| end == start + 1) {
            Some(home) => _ = atoms.splice(start..end, home.chars().map(Atom::Quoted)),
            None => _ = atoms.splice(start..=start, [Atom::Unknown { may_split: false }]),
        }
    }
    atoms
}

/// Parses the brace group at the start of `atoms`. Returns its length and its alternatives.
fn parse_brace_group(atoms: &[Atom]) -> Option<(usize, Vec<Vec<Atom>>)> {
    let mut choices = vec![Vec::new()];
    let mut depth = 0;
    for (index, &atom) in atoms.strip_prefix(&[Atom::Unquoted('{')])?.iter().enumerate() {
        match atom {
            Atom::Unquoted('}') if depth == 0 && choices.len() > 1 => return Some((index + 2, choices)),
            Atom::Unquoted('}') if depth == 0 => return Some((index + 2, expand_sequence(&choices[0])?)),
            Atom::Unquoted(',') if depth == 0 => {
                choices.push(Vec::new());
                continue;
            }
            Atom::Unquoted('{') => depth += 1,
            Atom::Unquoted('}') => depth -= 1,
            _ => {}
        }
        choices.last_mut()?.push(atom);
    }
    None
}

/// Expands a sequence such as `{1..3}`. A range of letters, or with a step or padding, expands to unknown.
fn expand_sequence(atoms: &[Atom]) -> Option<Vec<Vec<Atom>>> {
    let range = atoms_to_string(atoms);
    let (first, last) = range.split_once("..")?;
    let parse_number = |text: &str| text.parse::<u16>().ok().filter(|number| number.to_string() == text);
    Some(match (parse_number(first), parse_number(last)) {
        (Some(first), Some(last)) if first <= last && usize::from(last - first) < MAX_ALTERNATIVES => {
            (first..=last).map(|number| number.to_string().chars().map(Atom::Quoted).collect()).collect()
        }
        _ => vec![vec![Atom::Unknown { may_split: true }]],
    })
}
