//! A table of programs that are read-only or that write only to files named in their arguments.

use super::{ProgramBehavior, options::Options, search};
use crate::shell::{Arg, FileUsage, SearchFilter, list_contains};

/// How a program interprets its operands.
#[derive(Clone, Copy)]
enum OperandKind {
    /// Text that does not name files.
    Text,
    /// Paths whose metadata is listed. Defaults to the working directory.
    ListedPaths,
    InputFiles,
    /// An input file followed by an output file.
    InputAndOutput,
    /// A pattern, unless an option provides it, followed by files or directories to search.
    Search,
    /// A pattern followed by directories to list.
    SearchNames,
    /// Files or directories to compare recursively.
    Compare,
    OutputFiles,
    /// A format string that starts with `+`. Any other operand sets the value instead of printing it.
    Format,
}

struct Program {
    names: &'static str,
    operands: OperandKind,
    /// Options whose value is not a file. An option listed here by mistake would hide an operand.
    value_options: &'static str,
    /// Options whose value is a file to read, and options whose value is a file to write.
    read_options: &'static str,
    write_options: &'static str,
    /// Options that run a program or access files that the command does not name.
    risky_options: &'static str,
}

const fn define_program(names: &'static str, operands: OperandKind, value_options: &'static str) -> Program {
    Program { names, operands, value_options, read_options: "", write_options: "", risky_options: "" }
}

use OperandKind::{
    Compare, Format, InputAndOutput, InputFiles, ListedPaths, OutputFiles, Search, SearchNames, Text,
};

const PROGRAMS: &[Program] = &[
    define_program(
        ": true false echo printf exit return shift sleep pwd whoami id groups uname arch nproc uptime free tty \
         locale getconf seq expr basename dirname tr which whereis type df pgrep lscpu lsblk lsb_release sw_vers \
         who netstat vmstat cal dirs test [",
        Text,
        "",
    ),
    Program { risky_options: "-K --kill -D --diag -F --filter", ..define_program("ss", Text, "") },
    Program { risky_options: "-D", ..define_program("lsof", Text, "") },
    Program { risky_options: "-p -n", ..define_program("wait", Text, "") },
    Program {
        read_options: "-f --file",
        risky_options: "-s --set",
        ..define_program("date", Format, "-d --date -r --reference")
    },
    Program { risky_options: "-F --file -b --boot", ..define_program("hostname", Format, "") },
    define_program("ls", ListedPaths, "--ignore --hide"),
    define_program("stat", ListedPaths, "-c --format --printf"),
    define_program("realpath readlink", ListedPaths, ""),
    Program {
        read_options: "-X --exclude-from",
        risky_options: "--files0-from",
        ..define_program("du", ListedPaths, "-d --max-depth --exclude")
    },
    Program { risky_options: "--files0-from", ..define_program("wc", ListedPaths, "") },
    Program {
        read_options: "-m --magic-file",
        risky_options: "-C --compile -f --files-from",
        ..define_program("file", ListedPaths, "")
    },
    Program {
        risky_options: "-o -R --fromfile --fromtabfile --hintro --houtro --infofile --gitfile",
        ..define_program("tree", ListedPaths, "")
    },
    define_program(
        "cat tac rev nl fold fmt expand unexpand paste column comm join cmp od strings zcat bzcat xzcat",
        InputFiles,
        "",
    ),
    define_program("head tail", InputFiles, "-n -c --lines --bytes"),
    define_program("cut", InputFiles, "-d -f -c -b --delimiter --fields"),
    Program { read_options: "-f --format-file", ..define_program("hexdump", InputFiles, "-e -n -s") },
    Program {
        read_options: "-i",
        write_options: "-o --output",
        ..define_program("base64 base32", InputFiles, "")
    },
    Program {
        risky_options: "-c --check",
        ..define_program("md5sum sha1sum sha256sum sha512sum shasum b2sum cksum", InputFiles, "")
    },
    Program {
        read_options: "--random-source",
        write_options: "-o --output -T --temporary-directory",
        risky_options: "--compress-program --files0-from",
        ..define_program("sort", InputFiles, "-k -t -S --key --field-separator")
    },
    define_program("uniq", InputAndOutput, "-f -s -w"),
    Program {
        read_options: "-X --exclude-from --from-file --to-file",
        risky_options: "-l --paginate",
        ..define_program("diff", Compare, "-x --exclude -U -I")
    },
    Program {
        read_options: "-f --file --exclude-from",
        ..define_program(
            "grep egrep fgrep",
            Search,
            "-e --regexp -m -A -B -C -d -D --max-count --context --after-context --before-context --include --exclude --exclude-dir",
        )
    },
    Program {
        read_options: "-f --file --ignore-file",
        risky_options: "--pre --hostname-bin",
        ..define_program(
            "rg",
            Search,
            "-e --regexp -g --glob --iglob -t --type -T --type-not -m --max-count -A -B -C -M -E -j -r --replace -d \
             --max-depth --context --after-context --before-context --color --sort --type-add",
        )
    },
    Program {
        read_options: "--ignore-file",
        risky_options: "-x --exec -X --exec-batch -C --base-directory --search-path",
        ..define_program("fd fdfind", SearchNames, "-e --extension -t --type -d --max-depth -E --exclude")
    },
    define_program("tee", OutputFiles, ""),
    define_program("mkdir", OutputFiles, "-m --mode"),
];

/// Tools for which `--version` has no side effects. Tools that a project can replace with its own copy, such
/// as `yarn` and `gradle`, are excluded.
const SAFE_VERSION_PROGRAMS: &str = "bash bun cargo cc clang cmake curl deno docker g++ gcc gh git java jq make node npm perl php \
    pip pip3 python python3 rg ruby rustc rustup uv";

/// Environment variables that contain no secrets.
const HARMLESS_VARIABLES: &str = "PATH HOME SHELL USER PWD LANG LC_ALL TERM TMPDIR EDITOR PAGER VIRTUAL_ENV PYTHONPATH \
    NODE_ENV NODE_OPTIONS RUST_LOG RUSTFLAGS RUST_BACKTRACE CARGO_HOME GOPATH GOROOT JAVA_HOME LD_LIBRARY_PATH";
/// Harmless names that also occur inside secret names, such as `LANGCHAIN_API_KEY` and `MYSQL_PWD`.
const SECRET_NAME_SUBSTRINGS: &str = "HOME USER PWD LANG TERM PAGER";

/// Returns `true` if the command `words` selects only those lines of `env` that name a harmless variable.
pub fn selects_harmless_variables(words: &[Arg]) -> bool {
    let options = Options::parse(&words[1..], &[]);
    let is_harmless = |pattern: &str| {
        let name = pattern.trim_start_matches('^').trim_end_matches('=').to_uppercase();
        let is_anchored = pattern.starts_with('^') && pattern.ends_with('=');
        list_contains(HARMLESS_VARIABLES, &name)
            && (is_anchored || !list_contains(SECRET_NAME_SUBSTRINGS, &name))
    };
    super::get_system_program_name(&words[0].text).is_some_and(|name| list_contains("grep egrep rg", name))
        && options.has_only("-i -w -E -F")
        && matches!(&options.operands[..], [pattern] if pattern.text.replace("\\|", "|").split('|').all(is_harmless))
}

/// Describes `less` and `more`, which only print when there is no terminal. Options outside the allowlist,
/// and `+command`, can write files or run commands.
pub fn describe_pager(args: &[Arg], behavior: &mut ProgramBehavior) {
    let options = Options::parse(args, &[]);
    let is_command = |arg: &Arg| arg.text.starts_with('+') && !list_contains("+G +F", &arg.text);
    if !options.has_only("-N -n -R -r -S -F -X -i -s -E -e") || options.operands.iter().any(is_command) {
        behavior.set_risk("has an option that can write or run other code");
        behavior.add_possible_paths(args);
    }
    behavior.add_files(FileUsage::Read, &options.operands);
}

/// Returns `true` if `name` is commonly installed as a shim of a version manager such as asdf or pyenv.
pub fn is_managed_tool(name: &str) -> bool {
    name == "fd" || (list_contains(SAFE_VERSION_PROGRAMS, name) && !list_contains("bash git", name))
}

/// Returns `true` if the command only prints a version, a harmless environment variable or the process list.
pub fn is_info_query(name: &str, args: &[Arg]) -> bool {
    match (name, args) {
        // Without a dash, `e` adds each process's environment; on macOS `-E` does.
        ("ps", _) => args.iter().enumerate().all(|(index, arg)| {
            let lists_columns = index > 0 && list_contains("-o -eo", &args[index - 1].text);
            let omits_environment =
                |text: &str| list_contains("-e -ef -eo", text) || !text.contains(['e', 'E']);
            arg.as_literal().is_some_and(|text| {
                if lists_columns { !text.contains("env") } else { omits_environment(text) }
            })
        }),
        ("date", [arg]) => list_contains("-Iseconds -Iminutes -Idate", &arg.text),
        ("node", [arg]) if arg.text == "-v" => true,
        ("java", [arg]) if arg.text == "-version" => true,
        ("printenv", [_, ..]) => args.iter().all(|arg| list_contains(HARMLESS_VARIABLES, &arg.text)),

        ("python" | "python3" | "cargo" | "rustc", [arg]) if arg.text == "-V" => true,
        ("npm" | "ruby" | "php" | "perl", [arg]) if arg.text == "-v" => true,
        (_, [arg]) => arg.text == "--version" && list_contains(SAFE_VERSION_PROGRAMS, name),
        _ => false,
    }
}

/// If `name` is in [`PROGRAMS`], adds its effects to `behavior` and returns `true`.
pub fn describe_from_table(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) -> bool {
    let Some(program) = PROGRAMS.iter().find(|program| list_contains(program.names, name)) else {
        return false;
    };
    let options = Options::parse(args, &[program.value_options, program.read_options, program.write_options]);
    behavior.check_risky_options(&options, program.risky_options);
    behavior.add_files(FileUsage::Read, options.get_values(program.read_options));
    behavior.add_files(FileUsage::Edit, options.get_values(program.write_options));
    if options.may_have_unknown_option {
        // The unknown argument could be an option with a file value, or several operands.
        let may_read =
            !program.read_options.is_empty() || matches!(program.operands, InputFiles | InputAndOutput);
        let may_write =
            !program.write_options.is_empty() || matches!(program.operands, InputAndOutput | OutputFiles);
        behavior.add_files(FileUsage::Read, may_read.then(Arg::new_unknown).as_ref());
        behavior.add_files(FileUsage::Edit, may_write.then(Arg::new_unknown).as_ref());
    }
    let (operands, current_directory) = (options.operands.as_slice(), [Arg::new(".")]);
    let or_current_directory =
        |operands: &[Arg]| if operands.is_empty() { current_directory.to_vec() } else { operands.to_vec() };
    match program.operands {
        Text => {}
        ListedPaths => {
            behavior.add_files(
                if list_contains("wc file", name) { FileUsage::List } else { FileUsage::Stat },
                &or_current_directory(operands),
            );
            behavior.lists_names = name == "ls" && options.has_only("-1 -a -A -d -r -t -S");
        }
        SearchNames => {
            behavior.add_files(FileUsage::List, &or_current_directory(operands.get(1..).unwrap_or_default()));
            behavior.lists_names =
                options.has_only("-e -t -d -E -H -0 --extension --type --max-depth --exclude --hidden");
        }
        InputFiles => {
            behavior.add_files(FileUsage::Read, operands);
            // `strings @file` reads its arguments from a file.
            if name == "strings" {
                behavior.add_possible_paths(operands);
            }
        }
        OutputFiles => behavior.add_files(FileUsage::Edit, operands),
        InputAndOutput => {
            behavior.add_files(FileUsage::Read, operands);
            behavior.add_files(FileUsage::Edit, operands.iter().skip(1));
        }
        Compare => {
            behavior.add_files(FileUsage::Search { includes_hidden: true }, operands);
            behavior.symlink_roots = operands.into();
            let mut filter = SearchFilter::default();
            filter.names_only = !options.has_ambiguous_option && options.has_any("-q --brief");
            behavior.filter = Some(filter);
        }
        Search => search::describe_search(name == "rg", &options, behavior),
        Format if operands.iter().all(|operand| operand.text.starts_with('+')) => {}
        Format => behavior.set_risk("sets a system value instead of printing it"),
    }
    true
}

/// Describes `xxd`, which takes an input and an output file after options that do not follow `getopt` rules.
pub fn describe_xxd(mut args: &[Arg], behavior: &mut ProgramBehavior) {
    loop {
        args = match args {
            [option, count, rest @ ..]
                if list_contains("-l -s -c -g", &option.text) && count.as_literal().is_some() =>
            {
                rest
            }
            [option, rest @ ..] if list_contains("-a -b -e -i -p -ps -r -u", &option.text) => rest,
            _ => break,
        };
    }
    behavior.add_files(FileUsage::Read, args.first());
    behavior.add_files(
        FileUsage::Edit,
        args.iter().enumerate().filter(|(index, arg)| *index > 0 || arg.may_split).map(|(_, arg)| arg),
    );
}
