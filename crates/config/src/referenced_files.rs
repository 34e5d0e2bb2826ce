//! Finds the files that hook and server commands reference, and therefore may execute.
//!
//! The analysis over-approximates: every shell word counts, except obvious data files and files that the
//! command writes. Those are excluded because a growing log file must not invalidate the user's trust.

mod file_names;
mod launchers;
mod modules;
mod words;

use std::path::{Path, PathBuf};

use tenon_platform::blocking::assert_blocking_allowed;

use self::{
    file_names::{has_data_extension, has_script_extension, join_normalized},
    launchers::Launcher,
    words::{ShellWord, WordRole},
};
use crate::{Extensions, Hook, Paths, Server, Template, Transport, files};

const MAX_WORKING_DIRECTORIES: usize = 16;
const MAX_GLOB_MATCHES: usize = 1_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReferencedFile {
    /// A file, a script that does not exist yet, or a directory whose files a glob pattern executes.
    pub path: PathBuf,
    /// Whether the command executes the file by a project-relative path and the project is not the home directory.
    pub is_project_code: bool,
}

/// Returns the files referenced by every hook and server command in `extensions`.
pub fn find_all(extensions: &Extensions, paths: &Paths) -> Vec<ReferencedFile> {
    let hooks = extensions.hooks.iter().flat_map(|hook| find_in_hook(hook, paths));
    hooks.chain(extensions.servers.iter().flat_map(|server| find_in_server(server, paths))).collect()
}

pub fn find_in_hook(hook: &Hook, paths: &Paths) -> Vec<ReferencedFile> {
    parse_hook(hook, paths).find_files(paths)
}

pub fn find_in_server(server: &Server, paths: &Paths) -> Vec<ReferencedFile> {
    parse_server(server, paths).find_files(paths)
}

/// The command of a hook or server.
#[derive(Default)]
pub struct ParsedCommand {
    words: Vec<ShellWord>,
    /// The working directory, relative to the project unless it is absolute.
    cwd: String,
}

pub fn parse_hook(hook: &Hook, paths: &Paths) -> ParsedCommand {
    ParsedCommand { words: words::parse_script(&hook.command, &hook.env, paths), cwd: String::new() }
}

pub fn parse_server(server: &Server, paths: &Paths) -> ParsedCommand {
    let Transport::Stdio(stdio) = &server.transport else { return ParsedCommand::default() };
    // In a plugin's command, an absolute project path comes from Tenon's own variable expansion.
    let has_expanded_project_path = server.plugin.is_some()
        && !paths.home.starts_with(&paths.project)
        && stdio.cwd.as_ref().is_none_or(|cwd| paths.project == Path::new(cwd.as_str()));
    let expand_template = |template: &Template| {
        let text = template.expand().unwrap_or_else(|_| template.to_string());
        match Path::new(&text).strip_prefix(&paths.project) {
            Ok(relative_path) if has_expanded_project_path => format!("./{}", relative_path.display()),
            _ => text,
        }
    };
    let cwd = stdio.cwd.as_ref().map(expand_template).unwrap_or_default();
    let command: Vec<_> = [&stdio.command].into_iter().chain(&stdio.args).map(expand_template).collect();
    let mut words = words::parse_command(&command);
    // An argument may contain a whole shell command, and an environment variable may contain arguments.
    let scripts = command.iter().filter(|word| word.contains([' ', ';', '$'])).cloned();
    let env = stdio.env.iter().filter(|(name, _)| !server.is_reserved_variable(name));
    for script in scripts.chain(env.map(|(_, value)| format!("program {}", expand_template(value)))) {
        words.extend(words::parse_script(&script, &Default::default(), paths));
    }
    ParsedCommand { words, cwd }
}

impl ParsedCommand {
    /// Returns a project file that the command names and executes, or that one of its programs loads by itself.
    /// `find_git_program` returns the file, if any, through which git would run a program in a canonical directory.
    pub fn find_project_code(
        &self,
        paths: &Paths,
        find_git_program: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Option<PathBuf> {
        if let Some(file) = self.find_files(paths).into_iter().find(|file| file.is_project_code) {
            return Some(file.path);
        }
        let launchers = launchers::find_launchers(&self.words);
        if launchers.is_empty() || is_home_project(paths) {
            return None;
        }
        let mut directories =
            self.list_directories(paths).into_iter().filter(|(_, is_relative)| *is_relative);
        directories.find_map(|(directory, _)| {
            launchers.iter().find_map(|launcher| match launcher {
                Launcher::Files(globs) => launchers::find_matching_entry(globs, &directory, &paths.home),
                Launcher::PythonPath => launchers::find_python_module(&directory),
                Launcher::Git => find_git_program(&files::real_path(&directory)),
            })
        })
    }

    fn find_files(&self, paths: &Paths) -> Vec<ReferencedFile> {
        resolve_words(&self.words, &self.list_directories(paths), paths)
    }

    /// Returns each possible working directory, and whether only relative paths lead to it from the project.
    fn list_directories(&self, paths: &Paths) -> Vec<(PathBuf, bool)> {
        let mut directories =
            vec![(join_normalized(&paths.project, &self.cwd), Path::new(&self.cwd).is_relative())];
        for word in self.words.iter().filter(|word| word.role == WordRole::Directory) {
            for (parent, is_relative) in directories.clone() {
                let directory = (
                    join_normalized(&parent, &word.text),
                    is_relative && Path::new(&word.text).is_relative(),
                );
                if directory.0.is_dir()
                    && !directories.contains(&directory)
                    && directories.len() < MAX_WORKING_DIRECTORIES
                {
                    directories.push(directory);
                }
            }
        }
        directories
    }
}

/// Reports a diagnostic for each hook whose program does not exist.
pub fn check_hook_programs(extensions: &mut Extensions, paths: &Paths) {
    for hook in &extensions.hooks {
        let words = words::parse_script(&hook.command, &hook.env, paths);
        let program = words.first().filter(|word| word.role == WordRole::Program && word.is_literal_path());
        let program = program.map(|word| join_normalized(&paths.project, &word.text));
        let quoted_path_exists = || {
            words
                .iter()
                .any(|word| word.text.contains(' ') && join_normalized(&paths.project, &word.text).exists())
        };
        if let Some(program) = program.filter(|program| !program.exists() && !quoted_path_exists()) {
            let message =
                format!("this {} hook runs {}, which does not exist", hook.event.name(), program.display());
            let fix = "correct the path; a relative one starts at the project directory";
            extensions.diagnostics.push(hook.source.to_diagnostic(message, fix));
        }
    }
}

/// Resolves `words` to files, relative to each of `directories`.
fn resolve_words(words: &[ShellWord], directories: &[(PathBuf, bool)], paths: &Paths) -> Vec<ReferencedFile> {
    let mut referenced = Vec::new();
    for word in words {
        let is_executed =
            !matches!(word.role, WordRole::Operand | WordRole::Directory) || has_script_extension(&word.text);
        let previous_count = referenced.len();
        for (directory, is_relative) in directories {
            let is_relative_executable = is_executed && *is_relative && Path::new(&word.text).is_relative();
            let files = resolve_word(word, directory, paths).into_iter();
            referenced.extend(files.map(|path| {
                let is_project_code =
                    is_relative_executable && path.starts_with(&paths.project) && !is_home_project(paths);
                ReferencedFile { is_project_code, path }
            }));
        }
        let is_script = match word.role {
            WordRole::Program => word.is_literal_path(),
            WordRole::Script => word.is_literal() && has_script_extension(&word.text),
            _ => false,
        };
        let expected_path = join_normalized(&directories[directories.len() - 1].0, &word.text);
        if is_script && referenced.len() == previous_count && !expected_path.exists() {
            referenced.push(ReferencedFile { path: expected_path, is_project_code: false });
        }
    }
    referenced
}

/// Returns the existing files that `word` may refer to, relative to `directory`.
fn resolve_word(word: &ShellWord, directory: &Path, paths: &Paths) -> Vec<PathBuf> {
    let path = join_normalized(directory, &word.text);
    let mut files = match word.role {
        WordRole::Directory => return Vec::new(),
        // A bare name is looked up on `PATH`.
        WordRole::Program if !word.text.contains('/') => return Vec::new(),
        WordRole::Program | WordRole::Script if word.text.contains(['*', '?', '[']) && !path.exists() => {
            return expand_glob(&word.text, directory, paths);
        }
        WordRole::Module => modules::resolve_python_module(&word.text, directory),
        WordRole::Script => modules::resolve_script(&word.text, directory),
        WordRole::Operand if has_data_extension(&path) => return Vec::new(),
        WordRole::Program | WordRole::Operand => vec![path],
    };
    files.retain(|file| file.is_file());
    files
}

/// Returns the files that match `pattern`, plus the parent directory, where new matches could appear.
fn expand_glob(pattern: &str, directory: &Path, paths: &Paths) -> Vec<PathBuf> {
    assert_blocking_allowed();
    let escaped = PathBuf::from(glob::Pattern::escape(&directory.to_string_lossy()));
    let matches =
        glob::glob(&join_normalized(&escaped, pattern).to_string_lossy()).into_iter().flatten().flatten();
    let files = matches.take(MAX_GLOB_MATCHES).filter(|file| file.is_file() && !has_data_extension(file));
    let parent = join_normalized(directory, pattern).parent().map(Path::to_owned);
    files.chain(parent.filter(|parent| parent.is_dir() && !paths.project.starts_with(parent))).collect()
}

/// Returns the sorted names of the non-data files in `directory`, one per line.
pub(crate) fn list_executable_candidates(directory: &Path) -> String {
    assert_blocking_allowed();
    let files = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.is_file() && !has_data_extension(file));
    let mut names: Vec<_> =
        files.filter_map(|file| Some(format!("{}\n", file.file_name()?.display()))).collect();
    names.sort();
    names.concat()
}

/// Returns `true` if the project is the home directory, whose files are the user's own.
pub(crate) fn is_home_project(paths: &Paths) -> bool {
    files::real_path(&paths.home) == paths.project
}
