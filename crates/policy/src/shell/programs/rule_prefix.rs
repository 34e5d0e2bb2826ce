//! Determines how many leading words of a command a suggested rule keeps before its `*`.

use crate::shell::{base_name, list_contains};

/// Programs that check, build or format a project, regardless of their arguments.
const PROJECT_TOOLS: &str = "pytest tox mypy pyright ruff black isort flake8 pylint tsc eslint prettier biome jest vitest \
    mocha rustfmt gofmt golangci-lint shellcheck rspec rubocop phpunit ctest touch unittest";
/// Programs whose first argument is a subcommand.
const PROGRAMS_WITH_SUBCOMMANDS: &str = "cargo go npm pnpm yarn bun deno dotnet swift zig mix bazel docker \
    kubectl terraform pip pip3 uv poetry";
/// Subcommands and targets that build, check or inspect. Any other may delete, publish or run arbitrary code.
const HARMLESS_SUBCOMMANDS: &str = "build b compile assemble package all test t tests nextest bench check c clippy vet lint typecheck \
    verify validate fmt format doc docs tree metadata list ls show outdated why ps images logs describe version";
/// Git subcommands whose effects are reversible.
const REVERSIBLE_GIT_SUBCOMMANDS: &str = "add commit";
/// A script or argument that contains one of these words may have irreversible effects.
const DESTRUCTIVE_WORDS: &str = "clean clear delete deploy destroy down drop erase flush force install kill migrate nuke prod \
    production prune publish purge push release remove reset rm rollback teardown truncate uninstall wipe";
const INTERPRETERS: &str = "python python3 node ruby perl php bash sh";

/// Returns how many of `words` to keep before a `*`, or `None` if only the exact command should be allowed.
pub fn get_rule_prefix_length(words: &[&str]) -> Option<usize> {
    let is_destructive = |word: &&str| {
        let mut segments = word.split(|c: char| !c.is_ascii_alphabetic());
        segments.any(|segment| list_contains(DESTRUCTIVE_WORDS, &segment.to_ascii_lowercase()))
    };
    // A script's arguments select its action, so they are checked. Those of `cargo test` do not.
    let unless_destructive =
        |prefix_length: usize| (!words.iter().any(is_destructive)).then_some(prefix_length);
    let is_script_name = |word: &str| word.starts_with(|c: char| c.is_ascii_alphanumeric());
    let skip_words =
        |count: usize| get_rule_prefix_length(&words[count..]).map(|prefix_length| count + prefix_length);
    let program = base_name(words.first()?);
    match (program, &words[1..]) {
        _ if list_contains(PROJECT_TOOLS, program) => Some(1),
        ("npx" | "bunx" | "uvx", _) => skip_words(1),
        ("uv" | "poetry" | "pipenv", ["run", ..]) | ("bundle" | "pnpm", ["exec", ..]) => skip_words(2),
        ("python" | "python3", ["-m", ..]) => skip_words(2),
        (_, [script, ..]) if list_contains(INTERPRETERS, program) => {
            (!script.starts_with('-') && script.contains('.')).then(|| unless_destructive(2))?
        }
        ("npm" | "pnpm" | "yarn" | "bun", ["run", script, ..]) => {
            is_script_name(script).then(|| unless_destructive(3))?
        }
        ("cargo", ["run", ..]) => unless_destructive(2),
        ("gh", [_, verb, ..]) => list_contains("list view status diff checks", verb).then_some(3),
        ("git", [subcommand, ..]) => list_contains(REVERSIBLE_GIT_SUBCOMMANDS, subcommand).then_some(2),
        // These take several targets.
        ("make" | "just" | "rake" | "gradle" | "gradlew" | "mvn", [target, ..]) => {
            list_contains(HARMLESS_SUBCOMMANDS, target).then(|| unless_destructive(2))?
        }
        (_, [subcommand, ..]) if list_contains(PROGRAMS_WITH_SUBCOMMANDS, program) => {
            list_contains(HARMLESS_SUBCOMMANDS, subcommand).then_some(2)
        }
        _ => (words[0].starts_with("./") && !list_contains(INTERPRETERS, program))
            .then(|| unless_destructive(1))?,
    }
}
