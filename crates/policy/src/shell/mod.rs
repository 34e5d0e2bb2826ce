//! Static analysis of a command line: the commands that it runs and the files that they access.
//!
//! The result is an over-approximation. Every branch is assumed to be taken, and anything unknown until run
//! time is represented as a wildcard in a word or recorded in [`Analysis::unresolved_reasons`].

mod analysis;
mod analyzer;
mod arg;
mod builtins;
mod expand;
mod implicit_config;
mod invoke;
mod listing;
mod name_glob;
mod parse_error;
mod path_resolution;
mod programs;
mod search_filter;
mod state;
mod syntax;

pub use self::{
    analysis::{Analysis, Command, FileAccess, FileUsage},
    analyzer::analyze_command_line,
    arg::{Arg, base_name, get_system_program_name, is_identifier, is_identifier_char, list_contains},
    listing::could_parse_as_option,
    programs::get_rule_prefix_length,
    search_filter::SearchFilter,
};
