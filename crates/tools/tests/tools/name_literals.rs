//! Checks that no other crate spells the name of a built-in tool.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tenon_tools::BUILT_IN_TOOLS;

/// Literals that equal a tool's name but mean something else: (path under `crates`, literal, meaning).
const EXCEPTIONS: &[(&str, &str, &str)] = &[
    ("cli/src/commands", "skill", "a noun in a count"),
    ("config/src/referenced_files", "task", "a task runner"),
    ("mcp/src", "task", "a field of the MCP tasks extension"),
    ("plugins/src/claude/hooks.rs", "shell", "a key of Claude Code's hook files"),
    ("plugins/src/entry.rs", "skill", "a kind of entry"),
    ("plugins/src/import", "skill", "a directory of another agent"),
    ("plugins/src/install", "fetch", "a git subcommand"),
    ("plugins/src/near_misses.rs", "skill", "the stem of SKILL.md"),
    ("policy/src/git", "fetch", "a key of git config"),
    ("policy/src/shell", "grep", "a git subcommand"),
    ("policy/src/shell", "read", "a bash builtin"),
    ("protocol/src/mode.rs", "edit", "a permission mode"),
    ("runtime/src/redaction", "grep", "a git subcommand"),
    ("runtime/src/tools/shell.rs", "job", "a field of the value that a script receives"),
    ("tui/src/input/keymap.rs", "todos", "an action in key bindings"),
    ("tui/src/layers/search.rs", "edit", "the label of a key"),
    ("tui/src/render/highlight.rs", "shell", "a language of code blocks"),
];
/// This crate, and the crates that only tests use.
const SKIPPED_CRATES: [&str; 3] = ["tools", "mock-model", "test-support"];

/// Lists the Rust files under `directory`, except for test modules.
fn list_source_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.file_stem().is_some_and(|stem| stem != "tests"))
        .flat_map(|path| if path.is_dir() { list_source_files(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// Returns the line number and the name for each literal in `source` that equals a tool's name. Comment lines
/// and an inline test module are skipped.
fn find_name_literals(source: &str) -> Vec<(usize, &'static str)> {
    let code = source.split_once("#[cfg(test)]\nmod tests {").map_or(source, |(code, _)| code);
    let lines = (1..).zip(code.lines()).filter(|(_, line)| !line.trim_start().starts_with("//"));
    let find_in_line = |(line_number, line): (usize, &str)| {
        let names = BUILT_IN_TOOLS.iter().map(|tool| tool.name);
        let literals = names.filter(|name| line.contains(&format!("\"{name}\"")));
        Vec::from_iter(literals.map(|name| (line_number, name)))
    };
    lines.flat_map(find_in_line).collect()
}

#[test]
fn literals_are_found_outside_comments_and_tests() {
    let source = "// \"read\"\nf(\"job\", \"read it\");\n#[cfg(test)]\nmod tests {\nf(\"edit\");\n}";
    assert_eq!(find_name_literals(source), [(2, "job")]);
}

#[test]
fn tool_names_are_spelled_only_in_this_crate() {
    let crates_directory = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let crates = fs::read_dir(crates_directory).unwrap().map(|entry| entry.unwrap().path());
    let files = crates
        .filter(|directory| {
            directory.is_dir() && !SKIPPED_CRATES.iter().any(|name| directory.ends_with(name))
        })
        .flat_map(|directory| list_source_files(&directory.join("src")));
    let (mut violations, mut unused_exceptions) = (Vec::new(), EXCEPTIONS.to_vec());
    for file in files {
        let path = file.strip_prefix(crates_directory).unwrap();
        for (line_number, name) in find_name_literals(&fs::read_to_string(&file).unwrap()) {
            let applies =
                |&(prefix, literal, _): &(&str, &str, &str)| path.starts_with(prefix) && literal == name;
            unused_exceptions.retain(|exception| !applies(exception));
            if !EXCEPTIONS.iter().any(applies) {
                violations.push(format!("{}:{line_number}: \"{name}\"", path.display()));
            }
        }
    }
    assert!(violations.is_empty(), "use the constants of `tenon_tools` in:\n{}", violations.join("\n"));
    assert!(unused_exceptions.is_empty(), "remove these from `EXCEPTIONS`: {unused_exceptions:?}");
}
