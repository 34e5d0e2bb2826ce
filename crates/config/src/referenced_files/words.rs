//! Splits a command into the shell words that could be file paths, and classifies each by its role.
//!
//! Quotes are stripped instead of interpreted, so that commands inside `sh -c '…'` are analyzed too.

use std::collections::BTreeMap;

use super::file_names::has_script_extension;
use crate::Paths;

const PROJECT_VARIABLES: &[&str] = &["TENON_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "PWD"];
/// Programs that never execute their file arguments.
const NON_EXECUTING_PROGRAMS: &[&str] = &["touch", "tee", "mkdir", "rm", "echo", "printf", "test", "[", "[["];
/// Keywords and wrapper programs that are followed by a command.
#[rustfmt::skip]
const COMMAND_PREFIXES: &[&str] = &[
    "{", "!", "if", "then", "elif", "else", "while", "until", "do", "exec", "env", "time", "nice", "nohup", "command",
    "timeout", "xargs",
];
#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    ".", "source", "sh", "bash", "dash", "zsh", "python", "node", "tsx", "ts-node", "deno", "bun", "ruby", "perl", "php",
];
const CHANGE_DIRECTORY_WORDS: &[&str] =
    &["cd", "pushd", "-C", "--directory", "--chdir", "--cwd", "--dir", "--prefix", "--project"];
const PRELOAD_OPTIONS: &[&str] = &["-r", "--require", "--import", "--loader"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WordRole {
    Program,
    /// The script argument of an interpreter.
    Script,
    /// A module name, as in `python -m name`.
    Module,
    /// A directory that the command changes to.
    Directory,
    Operand,
}

pub struct ShellWord {
    pub text: String,
    pub role: WordRole,
    /// The word before it in the same command, which may be an option.
    pub previous_word: String,
}

impl ShellWord {
    /// Returns `true` if the word is a literal name, with no code or unexpanded shell syntax.
    pub fn is_literal(&self) -> bool {
        self.text.chars().all(|c| c.is_alphanumeric() || "/._-@+".contains(c))
    }

    pub fn is_literal_path(&self) -> bool {
        self.is_literal() && self.text.contains('/')
    }
}

/// Returns the words of the shell code `script`. `variables` are its additional environment variables.
pub fn parse_script(script: &str, variables: &BTreeMap<String, String>, paths: &Paths) -> Vec<ShellWord> {
    let mut variables = variables.clone();
    variables.extend(PROJECT_VARIABLES.iter().map(|name| (name.to_string(), ".".into())));
    variables.insert("HOME".into(), paths.home.display().to_string());
    let script = ["$(git rev-parse --show-toplevel)", "$(pwd)"]
        .iter()
        .fold(script.to_owned(), |script, root| script.replace(root, "."));
    let mut words = Vec::new();
    for (segment, is_code) in split_commands(&script) {
        let spaced = segment.replace('>', " > ").replace('<', " ");
        let mut raw_words = spaced.split_whitespace().map(|word| word.replace(['"', '\''], ""));
        // Quoted text has no program word, so insert a placeholder to make its words operands.
        let mut command = Vec::from_iter((!is_code).then(|| "program".to_owned()));
        while let Some(word) = raw_words.next() {
            if word == ">" {
                raw_words.by_ref().find(|target| target != ">");
                continue;
            }
            let word = expand_variables(&word, &variables);
            variables.extend(word.split_once('=').map(|(name, value)| (name.into(), value.into())));
            command.push(word);
        }
        words.extend(parse_command(&command));
    }
    // A quoted path may contain the separators used above, so also split with shell quoting rules.
    let shell_words: Vec<_> =
        shlex::Shlex::new(&script).map(|word| expand_variables(&word, &variables)).collect();
    let quoted = parse_command(&shell_words).into_iter().filter(|word| word.text.contains([' ', '(', '&']));
    words.extend(quoted);
    words
}

/// Splits `script` wherever a command may start. Each segment's flag is `true` if it starts in code, and
/// `false` if it starts in quoted text.
fn split_commands(script: &str) -> Vec<(&str, bool)> {
    let (mut segments, mut start, mut starts_in_code) = (Vec::new(), 0, true);
    let (mut quote, mut is_code) = (None, true);
    for (offset, c) in script.char_indices() {
        let prefix = &script[..offset];
        match (quote, c) {
            (None | Some('"'), _) if prefix.ends_with('\\') => continue,
            (None, '\'' | '"') => {
                let previous_word = prefix.split_whitespace().next_back().unwrap_or_default();
                (quote, is_code) = (
                    Some(c),
                    previous_word == "eval"
                        || (previous_word.starts_with('-') && previous_word.ends_with('c')),
                );
            }
            (Some(open_quote), _) if c == open_quote => (quote, is_code) = (None, true),
            (Some('"'), '`') => is_code = true,
            (Some('"'), '(') => is_code |= prefix.ends_with('$'),
            _ => {}
        }
        if ";&|()`\n".contains(c) {
            segments.push((&script[start..offset], starts_in_code));
            (start, starts_in_code) = (offset + 1, is_code);
        }
    }
    segments.push((&script[start..], starts_in_code));
    segments
}

/// Classifies the words of a single command line.
pub fn parse_command(command: &[String]) -> Vec<ShellWord> {
    let (mut words, mut next_role) = (Vec::new(), WordRole::Program);
    for (index, word) in command.iter().enumerate() {
        let previous_word =
            command[..index].iter().map(String::as_str).rfind(|word| *word != "--").unwrap_or_default();
        let mut add_word = |text: &str, role| {
            let previous_word = word.split_once('=').map_or(previous_word, |(option, _)| option).into();
            words.push(ShellWord { text: text.into(), role, previous_word });
        };
        let name = word.rsplit('/').next().unwrap_or(word);
        let role = match word.split_once('=') {
            Some((option, value)) => {
                add_word(value, get_option_value_role(option, next_role).unwrap_or(WordRole::Operand));
                continue;
            }
            None if next_role == WordRole::Script && word == "-c" => {
                next_role = WordRole::Program;
                continue;
            }
            None if word.starts_with('-') || word.is_empty() => continue,
            None => get_option_value_role(previous_word, next_role).unwrap_or(next_role),
        };
        match role {
            WordRole::Program if NON_EXECUTING_PROGRAMS.contains(&name) => break,
            WordRole::Program
                if COMMAND_PREFIXES.contains(&name)
                    || word.starts_with(char::is_numeric) && !word.contains('/') =>
            {
                continue;
            }
            WordRole::Program if word == "for" => {
                // The loop body may execute the items that the loop iterates over.
                for item in command.iter().skip(index + 3) {
                    let is_executed = has_script_extension(item) || item.ends_with("/*");
                    add_word(item, if is_executed { WordRole::Script } else { WordRole::Operand });
                }
                break;
            }
            _ => add_word(word, role),
        }
        // After a command substitution or an unknown variable, the rest of a path starts with a slash.
        if let Some((_, relative_path)) = word
            .split_once('/')
            .filter(|(prefix, _)| prefix.starts_with('$') || (prefix.is_empty() && index == 0))
        {
            add_word(relative_path, WordRole::Operand);
        }
        let unversioned =
            if name == "." { name } else { name.trim_end_matches(|c: char| c.is_numeric() || c == '.') };
        next_role = match role {
            _ if INTERPRETERS.contains(&unversioned) && (word != "." || role == WordRole::Program) => {
                WordRole::Script
            }
            WordRole::Script if word == "run" || PRELOAD_OPTIONS.contains(&previous_word) => WordRole::Script,
            WordRole::Directory => next_role,
            _ => WordRole::Operand,
        };
    }
    words
}

/// Returns the role that `option` gives its value. `next_role` is the role that it would have otherwise.
fn get_option_value_role(option: &str, next_role: WordRole) -> Option<WordRole> {
    match option {
        _ if CHANGE_DIRECTORY_WORDS.contains(&option) => Some(WordRole::Directory),
        _ if PRELOAD_OPTIONS.contains(&option) && next_role == WordRole::Script => Some(WordRole::Script),
        "-m" | "--module" if next_role != WordRole::Program => Some(WordRole::Module),
        _ => None,
    }
}

/// Expands `~`, `$NAME`, `${NAME}` and `${NAME:-default}` in `word`. Unknown variables stay unexpanded.
fn expand_variables(word: &str, variables: &BTreeMap<String, String>) -> String {
    let word =
        word.strip_prefix("~/").map_or_else(|| word.into(), |relative_path| format!("$HOME/{relative_path}"));
    let mut segments = word.split('$');
    let mut expanded = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let braced = segment.strip_prefix('{').and_then(|segment| segment.split_once('}'));
        let (expression, suffix) = braced
            .unwrap_or_else(|| segment.split_at(segment.find(|c| !is_name_char(c)).unwrap_or(segment.len())));
        let (name, default) =
            expression.split_at(expression.find(|c| !is_name_char(c)).unwrap_or(expression.len()));
        let default = default.trim_start_matches(':').strip_prefix(['-', '=']).map(String::from);
        let inherited = || std::env::var(name).ok().filter(|value| !value.is_empty());
        match variables.get(name).cloned().or_else(inherited).or(default) {
            Some(value) => expanded.extend([&value, suffix]),
            None => expanded.extend(["$", segment]),
        }
    }
    expanded
}
