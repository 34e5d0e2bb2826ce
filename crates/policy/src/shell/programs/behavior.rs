//! The description of one program invocation, which the other modules here fill in.

use super::options::Options;
use crate::{
    git::GitOptions,
    shell::{Arg, FileUsage, SearchFilter},
};

pub(super) const NOT_READ_ONLY: &str = "is not known to be read-only";

/// The effects of one program invocation.
#[derive(Default)]
pub struct ProgramBehavior {
    /// The reason why it requires an allow rule. `None` if the other fields describe all of its effects.
    pub risk: Option<String>,
    pub files: Vec<(FileUsage, Arg)>,
    /// Directories in which it follows symlinks while searching.
    pub symlink_roots: Vec<Arg>,
    pub inner_commands: Vec<InnerCommand>,
    /// Directories that it changes to, in order, before it does anything else.
    pub directories: Vec<Arg>,
    /// The reason why it may run shell commands that cannot be analyzed.
    pub unresolved_reason: Option<&'static str>,
    pub implicit_config: Option<ImplicitConfig>,
    /// The git config files that it writes without naming them.
    pub git_config_scopes: Vec<GitConfigScope>,
    /// The filter that it applies to the directories that it traverses.
    pub filter: Option<SearchFilter>,
    /// Whether it prints only file names.
    pub lists_names: bool,
}

/// Configuration in the working directory or an ancestor that can make a read-only program run other code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImplicitConfig {
    /// The config and hooks of the repository that git discovers, and of its submodules.
    Repository(GitOptions),
    /// The files from which a version manager selects the executable.
    Toolchain { uses_rustup: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GitConfigScope {
    System,
    Global,
    Local,
    Worktree,
}

/// A command or script that a program runs.
pub enum InnerCommand {
    Command {
        assignments: Vec<Arg>,
        words: Vec<Arg>,
    },
    Script(Arg),
    /// Shell code from standard input.
    Stdin,
    /// A command that starts at an unknown index in these words.
    Speculative(Vec<Arg>),
}

impl ProgramBehavior {
    pub(super) fn set_risk(&mut self, reason: impl Into<String>) {
        self.risk.get_or_insert_with(|| reason.into());
    }

    /// Sets a risk if `options` contains, or may expand to, one of `risky_options`.
    pub(super) fn check_risky_options(&mut self, options: &Options, risky_options: &str) {
        if let Some(option) = options.find_option(risky_options) {
            self.set_risk(format!("can write or run other code, given `{option}`"));
        } else if options.may_have_unknown_option && !risky_options.is_empty() {
            self.set_risk("has an argument that is unknown until run time and could be any option");
        }
    }

    pub(super) fn add_files<'a>(&mut self, usage: FileUsage, args: impl IntoIterator<Item = &'a Arg>) {
        self.files.extend(args.into_iter().map(|arg| (usage, arg.clone())));
    }

    pub(super) fn add_inner_command(&mut self, words: &[Arg]) {
        self.inner_commands.push(InnerCommand::Command { assignments: Vec::new(), words: words.into() });
    }

    /// Records every part of `args` that could be a file path: `x`, `--file=x`, `-fx`, `@x` and `rev:x`.
    pub(super) fn add_possible_paths(&mut self, args: &[Arg]) {
        for arg in args.iter().filter(|arg| arg.text.len() < 1024 && !arg.text.contains("://")) {
            let attached_value = arg.text.get(2..).filter(|_| arg.text.starts_with('-'));
            let tail = arg.text.rsplit_once(['=', '@', ':']).map(|(_, tail)| tail);
            let operand = Some(&*arg.text).filter(|text| !text.starts_with('-'));
            let attached_value = attached_value.filter(|_| !arg.text.starts_with("--"));
            let candidates =
                [operand, attached_value, tail].into_iter().flatten().filter(|text| !text.is_empty());
            self.files.extend(candidates.map(|text| (FileUsage::PossiblePath, Arg::new(text))));
        }
    }
}
