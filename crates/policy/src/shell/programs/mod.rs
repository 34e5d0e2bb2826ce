//! Describes the effects of well-known programs, given their arguments.

mod archivers;
mod behavior;
mod find;
mod git;
mod languages;
mod options;
mod rule_prefix;
mod search;
mod table;
mod wrappers;
mod writers;

use self::behavior::NOT_READ_ONLY;
pub use self::{
    behavior::{GitConfigScope, ImplicitConfig, InnerCommand, ProgramBehavior},
    find::FindCommand,
    rule_prefix::get_rule_prefix_length,
    table::selects_harmless_variables,
    wrappers::{get_xargs_program, xargs_only_greps},
};
use super::{Arg, FileUsage, base_name, get_system_program_name};

/// Returns the effects of the command `words`. `supplied_files` are the files that `find` or a pipe passes to
/// it, if they are known.
pub fn describe_program(words: &[Arg], supplied_files: Option<&[Arg]>) -> ProgramBehavior {
    let (name, args) = (base_name(&words[0].text), &words[1..]);
    let mut behavior = ProgramBehavior::default();
    if get_system_program_name(&words[0].text).is_none() {
        behavior.set_risk(NOT_READ_ONLY);
        behavior.add_files(FileUsage::PossiblePath, &words[..1]);
    }
    if table::is_managed_tool(name) {
        let uses_rustup = super::list_contains("cargo rustc rustup", name);
        behavior.implicit_config = Some(ImplicitConfig::Toolchain { uses_rustup });
    }
    if table::is_info_query(name, args) {
        return behavior;
    }
    match name {
        "git" => git::describe_git(args, &mut behavior),
        "find" => find::describe_find(words, supplied_files, &mut behavior),
        "sed" | "gsed" => languages::describe_sed(args, &mut behavior),
        "awk" | "gawk" | "mawk" | "nawk" => languages::describe_awk(args, &mut behavior),
        "jq" => languages::describe_jq(args, &mut behavior),
        "xxd" => table::describe_xxd(args, &mut behavior),
        "xargs" => wrappers::describe_xargs(args, supplied_files, &mut behavior),
        "less" | "more" => table::describe_pager(args, &mut behavior),
        _ if table::describe_from_table(name, args, &mut behavior)
            || wrappers::describe_wrapper(name, args, &mut behavior)
            || archivers::describe_archiver(name, args, &mut behavior) => {}
        _ => {
            behavior.set_risk(NOT_READ_ONLY);
            behavior.add_possible_paths(args);
            writers::describe_writer(name, args, &mut behavior);
            wrappers::describe_launcher(name, args, &mut behavior);
        }
    }
    behavior
}
