//! Parses the whole command line.

use clap::Parser;

use crate::{
    args::{EXAMPLES, PermissionArgs, RunArgs},
    commands::Command,
};

/// A terminal coding agent whose extensions cost nothing until used.
#[derive(Parser)]
#[command(name = "tenon", version, after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub permissions: PermissionArgs,
}

impl Args {
    /// Parses the command line. Exits the process on a usage error and after printing help.
    pub fn parse_or_exit() -> Self {
        let mut args: Vec<_> = std::env::args_os().collect();
        // Flag names contain no whitespace, so the value in `-p "- a list item"` is a prompt, not a flag.
        if let Some(index) = args.iter().position(|arg| arg == "-p" || arg == "--print")
            && let Some(prompt) = args.get(index + 1).and_then(|arg| arg.to_str())
            && prompt.starts_with('-')
            && prompt.split('=').next().is_some_and(|name| name.contains(char::is_whitespace))
        {
            let joined = format!("--print={prompt}").into();
            args.splice(index..index + 2, [joined]);
        }
        Self::try_parse_from(&args).unwrap_or_else(|error| {
            let command_line = args.join("=".as_ref()).to_string_lossy().into_owned();
            let is_json_output = ["--output-format=json", "--output-format=stream-json"]
                .iter()
                .any(|flag| command_line.contains(flag));
            if is_json_output && error.use_stderr() {
                tenon_headless::print_error_summary(error.to_string());
            }
            error.exit()
        })
    }
}
