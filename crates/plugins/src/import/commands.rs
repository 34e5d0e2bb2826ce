//! Converts other agents' command files to Claude Code's placeholder syntax, which can express all of them.

use std::path::Path;

use regex::{Captures, regex};
use serde_json::Value;
use tenon_config::files;
use tenon_protocol::{Diagnostic, SourceLocation};

/// Rewrites the 1-based `$1` to `$9` of Codex and opencode as 0-based `$ARGUMENTS[n]`.
fn to_zero_based_arguments(text: &str) -> String {
    let decrement = |captures: &Captures| match captures.get(1) {
        Some(digit) => format!("$ARGUMENTS[{}]", digit.as_str().as_bytes()[0] - b'1'),
        None => captures[0].to_owned(),
    };
    regex!(r"\$\$|\$([1-9])\b").replace_all(text, decrement).into_owned()
}

/// Returns each command in `directory` as a pair of (path relative to `commands/`, converted text).
pub fn convert_commands(
    directory: &Path,
    remaining_depth: usize,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<(String, String)> {
    let mut commands = Vec::new();
    for (name, file_type) in crate::disk::list_directory(directory)
        .map_err(|diagnostic| diagnostics.push(diagnostic))
        .unwrap_or_default()
    {
        let file = directory.join(&name);
        let read_text = || files::read_text(&file).map(Option::unwrap_or_default);
        let command = if let Some(stem) = name.strip_suffix(".toml") {
            read_text()
                .and_then(|text| convert_gemini_command(&file, &text))
                .map(|text| (format!("{stem}.md"), text))
        } else if name.ends_with(".md") {
            read_text().map(|text| (name, to_zero_based_arguments(&text)))
        } else {
            let nested = if file_type.is_dir() && remaining_depth > 0 {
                convert_commands(&file, remaining_depth - 1, diagnostics)
            } else {
                Vec::new()
            };
            commands.extend(nested.into_iter().map(|(path, text)| (format!("{name}/{path}"), text)));
            continue;
        };
        commands.extend(command.map_err(|diagnostic| diagnostics.push(diagnostic)).ok());
    }
    commands
}

fn convert_gemini_command(file: &Path, text: &str) -> Result<String, Diagnostic> {
    let fields =
        super::servers::parse_json_or_toml(file, text)?.map_or(Value::Null, |document| document.to_value());
    let missing_error = || {
        SourceLocation::from_file(file)
            .to_diagnostic("this command has no `prompt`", "add one, or delete the file")
    };
    let prompt =
        regex!(r"\$([0-9])").replace_all(fields["prompt"].as_str().ok_or_else(missing_error)?, r"\$$$1");
    let prompt = prompt.replace("{{args}}", "$ARGUMENTS");
    let prompt = regex!(r"!\{([^{}`\n]+)\}").replace_all(&prompt, "!`$1`");
    let prompt = regex!(r"@\{([^{}\s]+)\}").replace_all(&prompt, "@$1");
    Ok(format!("---\ndescription: {}\n---\n{prompt}\n", fields["description"]))
}
