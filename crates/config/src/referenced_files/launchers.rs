//! Finds the project files that a program loads from its working directory without being given their names.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use tenon_platform::blocking::assert_blocking_allowed;

use super::{
    file_names::has_script_extension,
    words::{ShellWord, WordRole},
};

/// Limit on the entries searched for a Python module. A larger directory is assumed to contain one.
const MAX_SEARCHED_ENTRIES: usize = 1_000;

/// Programs, and the file names through which a directory or its ancestors control the code that they run.
#[rustfmt::skip]
const LAUNCHERS: &[(&str, &str)] = &[
    (
        "npm npx pnpm pnpx yarn bun bunx corepack",
        "package.json node_modules .npmrc .yarnrc* .pnpmfile.* pnpm-workspace.yaml bunfig.toml",
    ),
    (
        "eslint prettier stylelint jest vitest mocha lint-staged turbo nx",
        "package.json node_modules .*rc .*rc.* *.config.*",
    ),
    ("deno", "deno.json deno.jsonc package.json node_modules"),
    (
        "uv poetry pdm pipenv hatch pixi tox nox pytest mypy pylint flake8",
        "pyproject.toml uv.toml pixi.toml Pipfile setup.py setup.cfg tox.ini noxfile.py conftest.py mypy.ini \
         .mypy.ini pylintrc .pylintrc .flake8 .venv .python-version",
    ),
    ("make gmake", "Makefile GNUmakefile"),
    ("just", "justfile .justfile"),
    ("task", "Taskfile.*"),
    ("cmake ctest ninja", "CMakeLists.txt CTestTestfile.cmake build.ninja"),
    ("bazel bazelisk", "MODULE.bazel WORKSPACE* .bazelrc"),
    ("cargo", "Cargo.toml .cargo rust-toolchain*"),
    ("rustc rustfmt", "rust-toolchain*"),
    ("go golangci-lint", "go.mod go.work .golangci.*"),
    ("bundle rake rspec rubocop", "Gemfile gems.rb Rakefile* .rspec .rubocop.yml spec"),
    ("gradle mvn sbt", "*.gradle *.gradle.kts pom.xml .mvn *.sbt"),
    ("composer phpunit", "composer.json phpunit.xml*"),
    ("dotnet", "*.csproj *.fsproj *.sln *.slnx global.json dotnet-tools.json"),
    ("mix", "mix.exs"),
    ("swift", "Package.swift"),
    ("pre-commit prek lefthook", ".pre-commit-config.yaml prek.toml *lefthook.*"),
    ("docker-compose compose", "compose.y*ml docker-compose.y*ml"),
];

/// How a program uses its working directory.
pub enum Launcher {
    /// It loads the entries whose names match these space-separated globs.
    Files(&'static str),
    /// It has the directory first on `sys.path`, so any import may resolve there.
    PythonPath,
    /// It runs git, which loads the repository's config.
    Git,
}

/// Returns the launchers in `words`, except those that the command moves to an absolute directory.
pub fn find_launchers(words: &[ShellWord]) -> Vec<Launcher> {
    let is_absolute_directory =
        |word: &ShellWord| word.role == WordRole::Directory && word.text.starts_with('/');
    let (mut launchers, mut has_shell_left) = (Vec::new(), false);
    for command in words.chunk_by(|_, next| next.role != WordRole::Program) {
        if let [program, directory, ..] = command
            && ["cd", "pushd"].contains(&&*program.text)
        {
            has_shell_left = is_absolute_directory(directory);
            continue;
        }
        // Only an option that precedes the operands is the launcher's own.
        let first_argument = command[1..].iter().find(|word| word.text != "run");
        let own_directory = first_argument.filter(|word| is_absolute_directory(word));
        let changes_directory =
            own_directory.is_some_and(|word| !["--project", "--prefix"].contains(&&*word.previous_word));
        if has_shell_left || changes_directory {
            continue;
        }
        for (index, word) in command.iter().enumerate().skip(usize::from(own_directory.is_some())) {
            let is_program =
                word.role == WordRole::Program || ["{}", "docker"].contains(&&*word.previous_word);
            launchers.extend(classify_program(word, &command[index + 1..], is_program));
        }
    }
    launchers
}

/// Returns how `word` uses the working directory. Unless `is_program`, it may be a wrapper's operand or text.
fn classify_program(word: &ShellWord, arguments: &[ShellWord], is_program: bool) -> Vec<Launcher> {
    let name = word.text.rsplit('/').next().unwrap_or_default();
    let runs_script = arguments.first().is_some_and(|first| {
        first.role == WordRole::Script
            && !first.previous_word.starts_with("--import")
            && (first.text.starts_with('/') || (first.is_literal() && has_script_extension(&first.text)))
    });
    let runs_module = arguments.iter().any(|argument| argument.role == WordRole::Module);
    let is_listed =
        |(programs, _): &&(&str, &str)| is_program && programs.split(' ').any(|program| program == name);
    let mut launchers =
        Vec::from_iter(LAUNCHERS.iter().find(is_listed).map(|(_, files)| Launcher::Files(files)));
    launchers.extend(match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "pypy" if !runs_script && (is_program || runs_module) => Some(Launcher::PythonPath),
        "pytest" | "uvicorn" | "gunicorn" | "flask" if is_program => Some(Launcher::PythonPath),
        "node" if is_program && !runs_script => Some(Launcher::Files("node_modules")),
        "git" | "gh" if is_program => Some(Launcher::Git),
        name if name.split(['-', '_', '@']).skip(1).any(|part| part == "git")
            && !word.text.contains("://") =>
        {
            // For example `mcp-server-git`.
            Some(Launcher::Git)
        }
        _ => None,
    });
    launchers
}

/// Returns an entry that matches one of `globs`, in `directory` or in an ancestor that does not contain `home`.
pub fn find_matching_entry(globs: &str, directory: &Path, home: &Path) -> Option<PathBuf> {
    assert_blocking_allowed();
    let patterns: Vec<_> =
        globs.split_whitespace().filter_map(|glob| glob::Pattern::new(glob).ok()).collect();
    let options = glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() };
    let directories =
        directory.ancestors().take_while(|ancestor| *ancestor == directory || !home.starts_with(ancestor));
    let mut entries = directories.flat_map(fs::read_dir).flatten().flatten();
    let entry = entries.find(|entry| {
        patterns.iter().any(|pattern| pattern.matches_with(&entry.file_name().to_string_lossy(), options))
    });
    entry.map(|entry| entry.path())
}

/// Returns a file that Python could import from `root`, or the directory in which the search hit its limit.
pub fn find_python_module(root: &Path) -> Option<PathBuf> {
    assert_blocking_allowed();
    let (mut pending, mut entry_count) = (VecDeque::from([root.to_owned()]), 0);
    while let Some(directory) = pending.pop_front() {
        for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            entry_count += 1;
            // Package metadata declares entry points, which many programs load as plugins.
            let extensions = [".py", ".pyc", ".so", ".dist-info", ".egg-info"];
            if extensions.iter().any(|extension| name.ends_with(extension)) {
                return Some(entry.path());
            } else if entry_count > MAX_SEARCHED_ENTRIES {
                return Some(directory);
            } else if !name.contains(['.', '-']) && entry.file_type().is_ok_and(|kind| !kind.is_file()) {
                pending.push_back(entry.path());
            }
        }
    }
    None
}
