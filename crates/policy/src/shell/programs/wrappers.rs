//! Programs that run other commands.

use super::{InnerCommand, NOT_READ_ONLY, ProgramBehavior, options::Options};
use crate::{
    shell::{Arg, FileUsage, arg::PROCESS_SUBSTITUTION_PATH, list_contains},
    wildcard::WILDCARD,
};

struct Wrapper {
    names: &'static str,
    flags: &'static str,
    value_options: &'static str,
    /// The number of operands before the command.
    leading_operand_count: usize,
    /// The reason why it requires its own allow rule, if it does more than run the command.
    risk: Option<&'static str>,
}

const fn define_wrapper(names: &'static str, flags: &'static str, value_options: &'static str) -> Wrapper {
    Wrapper { names, flags, value_options, leading_operand_count: 0, risk: None }
}

const WRAPPERS: &[Wrapper] = &[
    define_wrapper("env", "-i -v --ignore-environment", "-u --unset -C --chdir"),
    define_wrapper("nice", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    define_wrapper("stdbuf", "", "-i -o -e --input --output --error"),
    define_wrapper("time", "-p -v --verbose", "-f --format"),
    define_wrapper("exec", "-c -l", ""),
    define_wrapper("nohup", "", ""),
    Wrapper {
        leading_operand_count: 1,
        ..define_wrapper(
            "timeout gtimeout",
            "-v --foreground --preserve-status",
            "-s --signal -k --kill-after",
        )
    },
    Wrapper {
        risk: Some("can leave a command running"),
        ..define_wrapper("setsid", "-f -w -c --fork --wait", "")
    },
    Wrapper { risk: Some(NOT_READ_ONLY), ..define_wrapper("busybox toybox", "", "") },
    Wrapper {
        risk: Some("runs a command as another user"),
        ..define_wrapper(
            "sudo doas",
            "-E -H -n -S -k -b -A -P --preserve-env --non-interactive",
            "-u -g -p --user --group",
        )
    },
];

const SHELLS: &str = "sh bash dash zsh ksh ash fish";
/// Programs that take a command at some position in their arguments.
const LAUNCHERS: &str = "watch strace ltrace flock chroot unshare nsenter taskset chrt ionice script su runuser parallel \
    npx bunx uvx xvfb-run caffeinate valgrind hyperfine entr unbuffer";
/// Programs that take a command after a subcommand such as `run` or `exec`.
const RUNNERS: &str = "uv poetry pipenv pdm conda bundle npm pnpm yarn direnv mise rustup";

/// If `name` is a wrapper or a shell, adds its effects to `behavior` and returns `true`.
pub fn describe_wrapper(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) -> bool {
    if list_contains(SHELLS, name) || list_contains("source .", name) {
        describe_shell(name, args, behavior);
        return true;
    }
    // After the keyword `time`, these words can appear in the program position.
    if list_contains("-- -p ! coproc", name) {
        describe_unrecognized(args, behavior);
        return true;
    }
    let Some(wrapper) = WRAPPERS.iter().find(|wrapper| list_contains(wrapper.names, name)) else {
        return false;
    };
    if let Some(risk) = wrapper.risk {
        behavior.set_risk(risk);
    }
    let options = Options::parse_leading(args, wrapper.flags, wrapper.value_options);
    let Some(options) = options.filter(|options| {
        !options.operands.iter().take(wrapper.leading_operand_count).any(|arg| arg.may_split)
    }) else {
        describe_unrecognized(args, behavior);
        return true;
    };
    let rest = options.operands.get(wrapper.leading_operand_count..).unwrap_or_default();
    let is_assignment =
        |arg: &&Arg| list_contains("env sudo time", name) && arg.text.contains('=') && !arg.may_split;
    let (assignments, words) = rest.split_at(rest.iter().take_while(is_assignment).count());
    if name == "time" && !assignments.is_empty() {
        // The `time` keyword treats these as assignments, but the `time` program runs one as a path.
        behavior.set_risk(NOT_READ_ONLY);
    }
    if name == "env" {
        behavior.directories.extend(options.get_values("-C --chdir").last().cloned());
        if words.is_empty() {
            behavior.set_risk("prints the environment, which may contain secrets");
        }
    }
    behavior
        .inner_commands
        .push(InnerCommand::Command { assignments: assignments.into(), words: words.into() });
    true
}

fn describe_unrecognized(args: &[Arg], behavior: &mut ProgramBehavior) {
    behavior.set_risk("has unrecognized options");
    behavior.unresolved_reason = Some("runs a command that cannot be determined");
    behavior.add_possible_paths(args);
    behavior.inner_commands.push(InnerCommand::Speculative(args.into()));
}

fn describe_shell(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) {
    let flags = "-c -e -u -x -v -n -l -s --login --norc --noprofile";
    let Some(options) = Options::parse_leading(args, flags, "-o") else {
        return describe_unrecognized(args, behavior);
    };
    // Other shells have different syntax, and other options have effects that are not modeled.
    let has_only_safe_options = options.has_only("-c -e -u -x -v -o --norc --noprofile")
        && options.get_values("-o").all(|option| list_contains("pipefail errexit nounset", &option.text));
    if !list_contains("sh bash", name) || !has_only_safe_options {
        behavior.set_risk(NOT_READ_ONLY);
    }
    let is_stream = |file: &Arg| {
        file.text == PROCESS_SUBSTITUTION_PATH
            || file.text.starts_with("/dev/")
            || file.text.starts_with("/proc/")
    };
    match options.operands.first() {
        Some(first) if first.text.starts_with('+') => describe_unrecognized(args, behavior),
        Some(script) if options.has_any("-c") => {
            // `sh` may be dash, which parses these constructs differently from bash.
            if name != "bash" && ["$'", "[[", "((", "&>"].iter().any(|form| script.text.contains(form)) {
                behavior.unresolved_reason = Some("uses syntax whose meaning depends on the shell");
            }
            behavior.inner_commands.push(InnerCommand::Script(script.clone()));
            behavior.add_possible_paths(&options.operands[1..]);
        }
        Some(file) if !options.has_any("-s") && !is_stream(file) && !file.may_expand_to_option() => {
            behavior.set_risk("runs a script");
            behavior.add_possible_paths(args);
            behavior.inner_commands.push(InnerCommand::Speculative(options.operands.clone()));
        }
        _ => {
            behavior.set_risk("runs code from standard input");
            behavior.unresolved_reason = Some("runs code from standard input");
            behavior.inner_commands.push(InnerCommand::Stdin);
        }
    }
}

fn parse_xargs_options(args: &[Arg]) -> Option<Options> {
    let flags = "-0 -r -t -x --null --no-run-if-empty --verbose";
    Options::parse_leading(args, flags, "-I -n -L -P -d -a --max-args --max-procs --delimiter --arg-file")
}

/// Returns the program that `xargs` runs, given its `args`.
pub fn get_xargs_program(args: &[Arg]) -> Option<Arg> {
    parse_xargs_options(args)?.operands.into_iter().next()
}

/// Returns `true` if `xargs` runs a `grep` that already has its pattern, so all appended words are files.
pub fn xargs_only_greps(args: &[Arg]) -> bool {
    let Some(options) = parse_xargs_options(args).filter(|options| !options.has_any("-I")) else {
        return false;
    };
    let Some((program, args)) = options.operands.split_first() else { return false };
    let grep = Options::parse(args, &["-e -m -A -B -C"]);
    super::get_system_program_name(&program.text).is_some_and(|name| list_contains("grep egrep fgrep", name))
        && grep.has_only("-n -i -l -L -c -h -H -o -w -x -v -s -I -a -E -F -P -e -m -A -B -C --color")
        && (!grep.operands.is_empty() || grep.get_values("-e").next().is_some())
        && args.iter().all(|arg| arg.text != "--")
}

pub fn describe_xargs(args: &[Arg], supplied_files: Option<&[Arg]>, behavior: &mut ProgramBehavior) {
    let Some(options) = parse_xargs_options(args) else { return describe_unrecognized(args, behavior) };
    behavior.add_files(FileUsage::Read, options.get_values("-a --arg-file"));
    let unknown = [Arg::new_unknown()];
    let items =
        supplied_files.filter(|_| !options.has_any("-a --arg-file -d --delimiter")).unwrap_or(&unknown);
    let placeholders: Vec<_> = options.get_values("-I").collect();
    match placeholders.as_slice() {
        [] if options.operands.is_empty() => {}
        // The item order is unknown, so the first item is repeated: it could be a pattern or script, and
        // must also be evaluated as a file.
        [] => behavior.add_inner_command(&[&options.operands, &items[..items.len().min(1)], items].concat()),
        [placeholder]
            if placeholder.as_literal().is_some_and(|placeholder| !placeholder.is_empty())
                && !options.has_any("-n -L --max-args") =>
        {
            add_command_per_item(&options.operands, &placeholder.text, items, false, behavior);
        }
        _ => describe_unrecognized(args, behavior),
    }
}

/// Records `command` with `placeholder` replaced by each of `items` in turn, or by all if `is_batched`.
pub fn add_command_per_item(
    command: &[Arg],
    placeholder: &str,
    items: &[Arg],
    is_batched: bool,
    behavior: &mut ProgramBehavior,
) {
    // The command is evaluated even if no file currently matches.
    let dummy_items = [Arg::new("./nothing")];
    let items = if items.is_empty() { &dummy_items } else { items };
    if is_batched {
        return behavior.add_inner_command(&[&command[..command.len() - 1], &items[..1], items].concat());
    }
    // Each item requires a copy of the command, so the total size is limited.
    let unknown = [Arg::new(WILDCARD)];
    let size = command.iter().map(|word| 16 + word.text.len()).sum::<usize>() * items.len();
    for item in if size > 1 << 20 { &unknown } else { items } {
        let substitute = |word: &Arg| word.with_text(&word.text.replace(placeholder, &item.text));
        behavior.add_inner_command(&command.iter().map(substitute).collect::<Vec<_>>());
    }
}

/// Records where a launcher's inner command may start, so that deny rules are checked against it.
pub fn describe_launcher(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) {
    let verb = args.iter().position(|arg| list_contains("run exec dlx x", &arg.text));
    let start = match verb {
        _ if list_contains(LAUNCHERS, name) => 0,
        // `npm run rm` names a script, not a program.
        Some(verb)
            if list_contains(RUNNERS, name)
                && !(list_contains("npm pnpm yarn", name) && args[verb].text == "run") =>
        {
            verb + 1
        }
        _ => return,
    };
    behavior.inner_commands.push(InnerCommand::Speculative(args[start..].into()));
}
