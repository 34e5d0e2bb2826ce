//! Generates shell completions, the man page and the settings schema from the types that Tenon parses into.

use anyhow::Result;
use clap_complete::Shell;

use crate::{args::EXAMPLES, exit::ExitStatus};

pub fn print_completions(mut parser: clap::Command, shell: Shell) -> Result<ExitStatus> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut parser, "tenon", &mut script);
    print_bytes(script)
}

/// Prints a single man page with a section for each subcommand.
pub fn print_man_page(parser: clap::Command) -> Result<ExitStatus> {
    let (mut tenon, mut page) = (parser.disable_help_subcommand(true), Vec::new());
    // Clone the subcommands before `build` copies the global flags into each of them.
    let subcommands: Vec<_> = tenon.get_subcommands().cloned().collect();
    tenon.build();
    let man = clap_mangen::Man::new(tenon);
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    subcommands.into_iter().for_each(|command| append_command_section(command, "tenon", &mut page));
    page.extend(b".SH EXAMPLES\n");
    append_verbatim(EXAMPLES.trim_start_matches("Examples:\n"), &mut page);
    print_bytes(page)
}

fn append_command_section(command: clap::Command, parent: &str, page: &mut Vec<u8>) {
    let name = format!("{parent} {}", command.get_name());
    let children: Vec<_> = command.get_subcommands().cloned().collect();
    let mut command = command.bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
    page.extend(format!(".SS {name}\n").bytes());
    append_verbatim(&command.render_help().to_string(), page);
    children.into_iter().for_each(|child| append_command_section(child, &name, page));
}

fn append_verbatim(text: &str, page: &mut Vec<u8>) {
    let mut roff = clap_mangen::roff::Roff::new();
    roff.control("nf", []).text([clap_mangen::roff::roman(text.trim_end())]).control("fi", []);
    page.extend(roff.to_roff().bytes());
}

pub fn print_settings_schema() -> Result<ExitStatus> {
    print_bytes(serde_json::to_vec_pretty(&tenon_config::settings_schema())?)
}

fn print_bytes(bytes: Vec<u8>) -> Result<ExitStatus> {
    tenon_console::print_result(&String::from_utf8(bytes)?)?;
    Ok(ExitStatus::Success)
}
