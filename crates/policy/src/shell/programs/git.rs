//! Describes `git` subcommands: which are read-only, and which files they read or modify.

use super::{
    GitConfigScope, ImplicitConfig, InnerCommand, NOT_READ_ONLY, ProgramBehavior, options::Options, search,
};
use crate::{
    git::GitOptions,
    shell::{Arg, FileUsage, SearchFilter, list_contains},
};

const HARMLESS_GLOBAL_OPTIONS: &str =
    "-C -P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects";
const OTHER_GLOBAL_OPTIONS: &str = "-p --paginate --bare --exec-path";
const GLOBAL_VALUE_OPTIONS: &str = "-C -c --git-dir --work-tree --namespace --config-env";

const READ_ONLY_SUBCOMMANDS: &str = "status log show diff diff-tree diff-files diff-index range-diff blame annotate grep shortlog \
    describe rev-parse rev-list ls-files ls-tree cat-file name-rev merge-base show-ref show-branch for-each-ref \
    count-objects check-ignore check-attr cherry whatchanged version";
/// Subcommands that are read-only when their first operand is one of these words. `-` means no operand.
const READ_ONLY_VERBS: [(&str, &str); 6] = [
    ("stash", "list show"),
    ("worktree", "list"),
    ("remote", "- get-url"),
    ("reflog", "- show HEAD"),
    ("submodule", "- status"),
    ("notes", "- list show"),
];
const LIST_OPTIONS: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";
const LIST_FORMAT_OPTIONS: &str = "-i -n --sort --format --column --no-column --color --no-color";
const BRANCH_LIST_OPTIONS: &str = "-a -r -v --all --remotes --verbose --show-current --abbrev --no-abbrev";
const CONFIG_VALUE_OPTIONS: &str = "-f --file -t --type --default --comment --value --url";
const CONFIG_READ_OPTIONS: &str = "-l --list --get --get-all --get-regexp --get-urlmatch";
const CONFIG_QUERY_OPTIONS: &str = "--global --local --system --worktree -f --file --show-origin --show-scope \
    --show-names --name-only -t --type --bool --int --path -z --null --default --all --regexp --value --url";
const CONFIG_SCOPES: [(&str, GitConfigScope); 4] = [
    ("--system", GitConfigScope::System),
    ("--global", GitConfigScope::Global),
    ("--local", GitConfigScope::Local),
    ("--worktree", GitConfigScope::Worktree),
];

pub fn describe_git(args: &[Arg], behavior: &mut ProgramBehavior) {
    let Some(globals) = Options::parse_leading(
        args,
        &format!("{HARMLESS_GLOBAL_OPTIONS} {OTHER_GLOBAL_OPTIONS}"),
        GLOBAL_VALUE_OPTIONS,
    ) else {
        behavior.set_risk(NOT_READ_ONLY);
        return behavior.add_possible_paths(args);
    };
    behavior.directories.extend(globals.get_values("-C").cloned());
    let is_harmless = |setting: &Arg| {
        let name = setting.text.split('=').next().unwrap_or_default().to_lowercase();
        name.starts_with("color.") || name == "core.quotepath" || setting.text == "core.pager=cat"
    };
    if !globals.has_only(&format!("{HARMLESS_GLOBAL_OPTIONS} -c"))
        || !globals.get_values("-c").all(is_harmless)
    {
        behavior.set_risk("has an option before its subcommand that can make it run other code");
    }
    for setting in globals.get_values("-c --config-env") {
        if setting.text.to_lowercase().starts_with("alias.") || setting.may_expand_to_option() {
            behavior.unresolved_reason = Some("defines an alias, which can expand to any command");
        }
        let value = setting.text.split_once('=').map(|(_, value)| Arg::new(value));
        behavior.inner_commands.push(InnerCommand::Speculative(value.into_iter().collect()));
    }
    let Some((subcommand, args)) = globals.operands.split_first() else { return };
    let subcommand = subcommand.text.as_str();
    let options = Options::parse(args, &[get_value_options(subcommand), "--output"]);
    behavior.add_files(FileUsage::Edit, options.get_values("--output"));
    if list_contains("status ls-files check-ignore check-attr", subcommand) {
        behavior.add_files(FileUsage::Stat, &options.operands);
    } else {
        behavior.add_possible_paths(&options.operands);
    }
    behavior.add_possible_paths(&options.get_values("-F --file -L").cloned().collect::<Vec<_>>());
    if subcommand == "config" {
        return describe_config(args, globals.get_values("--git-dir").last(), behavior);
    }
    if !is_read_only(subcommand, args, &options) {
        behavior.set_risk(NOT_READ_ONLY);
        add_modified_files(subcommand, args, &options, behavior);
        if subcommand == "archive" {
            describe_archive(&options, behavior);
        }
        if list_contains("rebase bisect submodule", subcommand) {
            behavior.inner_commands.push(InnerCommand::Speculative(args.into()));
        }
        return;
    }
    behavior.add_files(FileUsage::List, &[Arg::new(".")]);
    behavior.check_risky_options(&options, "--ext-diff --help --open-files-in-pager -O");
    if subcommand == "cat-file" {
        // This runs smudge filters, which may download files.
        behavior.check_risky_options(&options, "--filters");
    }
    behavior.implicit_config = Some(ImplicitConfig::Repository(GitOptions {
        merges: options.has_any("--remerge-diff --diff-merges"),
        enters_past_submodules: options.has_any("--submodule --recurse-submodules"),
    }));
    behavior.add_files(
        FileUsage::Read,
        options.get_values("--contents --ignore-revs-file --exclude-from --pathspec-from-file"),
    );
    behavior.lists_names = match subcommand {
        "ls-files" => options.has_only("-z -c -m -o --cached --modified --others --exclude-standard"),
        "diff" => {
            options.has_any("--name-only")
                && options.has_only("-z --name-only --cached --staged --diff-filter")
        }
        _ => false,
    };
    behavior.filter = Some(SearchFilter::default());
    match subcommand {
        // `git diff` also compares paths outside the repository.
        "diff" if options.has_any("--no-index") => {
            behavior.add_files(FileUsage::Search { includes_hidden: true }, &options.operands)
        }
        "diff" => {
            let (outside, inside): (Vec<_>, Vec<_>) = options
                .operands
                .iter()
                .partition(|path| path.text.starts_with('/') || path.text.starts_with("../"));
            behavior.add_files(FileUsage::Search { includes_hidden: true }, outside);
            behavior.add_files(FileUsage::Read, inside);
        }
        "blame" | "annotate" => behavior.add_files(FileUsage::Read, options.get_values("-S")),
        "ls-files" => behavior.add_files(FileUsage::Read, options.get_values("-X")),
        "grep" => describe_grep(args, &options, behavior),
        _ => {}
    }
}

fn describe_grep(args: &[Arg], options: &Options, behavior: &mut ProgramBehavior) {
    behavior.add_files(FileUsage::Read, options.get_values("-f"));
    let mut filter = search::build_search_filter(options);
    filter.tracked_only = !options.has_any("--no-index --untracked");
    let recursive_read = FileUsage::Search { includes_hidden: true };
    behavior.add_files(recursive_read, options.operands.iter().skip(usize::from(!options.has_any("-e -f"))));
    // An operand before `--` may be a revision, which searches all files. So may a pathspec after it.
    let paths = get_args_after_separator(args)
        .filter(|paths| paths.len() < options.operands.len() || options.has_any("-e -f"));
    let paths = paths.unwrap_or_default();
    if paths.is_empty() || paths.iter().any(is_pathspec) {
        behavior.add_files(recursive_read, &[Arg::new(".")]);
        // In a pathspec `*` also matches `/`, so only a `*.ext` pattern constrains the file name.
        let is_extension_glob = |path: &Arg| {
            path.text.strip_prefix("*.").is_some_and(|extension| !extension.contains(['*', '?', '/']))
        };
        filter.include_files(paths.iter().filter(|_| paths.iter().all(is_extension_glob)));
    }
    behavior.filter = Some(filter);
}

/// Describes `git archive`, which archives the paths after the revision, or else all tracked files.
fn describe_archive(options: &Options, behavior: &mut ProgramBehavior) {
    let (current_directory, paths) = ([Arg::new(".")], options.operands.get(1..).unwrap_or_default());
    let includes_all_files = paths.is_empty() || paths.iter().any(is_pathspec);
    behavior.add_files(
        FileUsage::Search { includes_hidden: true },
        if includes_all_files { &current_directory } else { paths },
    );
    behavior.add_files(FileUsage::Edit, options.get_values("-o"));
    behavior.filter.get_or_insert_default().tracked_only = true;
}

/// Records the work tree files that `subcommand` deletes or overwrites by name.
fn add_modified_files(subcommand: &str, args: &[Arg], options: &Options, behavior: &mut ProgramBehavior) {
    let is_index_only = !options.may_have_unknown_option
        && !options.has_ambiguous_option
        && match subcommand {
            "rm" => options.has_any("--cached"),
            "restore" => options.has_any("-S --staged") && !options.has_any("-W --worktree"),
            _ => false,
        };
    let paths = match subcommand {
        _ if is_index_only => return,
        "mv" => return super::writers::describe_writer("mv", args, behavior),
        "rm" | "restore" => &options.operands,
        // Without `--`, a word is more likely a branch.
        "checkout" => get_args_after_separator(args).unwrap_or_default(),
        _ => return,
    };
    let current_directory = Arg::new(".");
    behavior.add_files(
        FileUsage::Replace,
        paths.iter().map(|path| if is_pathspec(path) { &current_directory } else { path }),
    );
    behavior
        .add_files(FileUsage::Replace, options.has_any("--pathspec-from-file").then_some(&current_directory));
    let mut filter = SearchFilter::default();
    filter.tracked_only = true;
    behavior.filter = Some(filter);
}

fn get_args_after_separator(args: &[Arg]) -> Option<&[Arg]> {
    Some(&args[args.iter().position(|arg| arg.text == "--")? + 1..])
}

/// Returns `true` if git interprets `path` as a pattern.
fn is_pathspec(path: &Arg) -> bool {
    path.text.starts_with(':') || path.text.contains(['*', '?', '['])
}

/// Returns the options of `subcommand` whose values would otherwise be parsed as files or options.
fn get_value_options(subcommand: &str) -> &'static str {
    match subcommand {
        "log" | "show" | "diff" | "rev-list" | "reflog" => "-n -S -G -L --grep --author --since --until",
        "grep" => "-e -f -m -A -B -C --max-count --max-depth --context --after-context --before-context",
        "restore" => "-s --source",
        "archive" => "-o --format --prefix --remote --exec",
        "blame" | "annotate" => "-L -S",
        "ls-files" => "-x -X --exclude",
        "commit" => "-m --message -F --file",
        "branch" | "tag" => "--sort --format",
        "config" => CONFIG_VALUE_OPTIONS,
        _ => "",
    }
}

fn is_read_only(subcommand: &str, args: &[Arg], options: &Options) -> bool {
    let only_lists = |extra_options: &str| {
        options.has_only(&format!("{LIST_OPTIONS} {LIST_FORMAT_OPTIONS} {extra_options}"))
            && (options.operands.is_empty() || options.has_any(LIST_OPTIONS))
    };
    match subcommand {
        "branch" => only_lists(BRANCH_LIST_OPTIONS),
        "tag" => only_lists(""),
        "clean" => options.has_any("-n --dry-run") && options.has_only("-n -d -x -X --dry-run"),
        "symbolic-ref" => options.operands.len() == 1 && options.has_only("-q --quiet --short"),
        // `git stash -m list` creates a stash, so the verb must be the first argument.
        "stash" => args.first().is_some_and(|first| list_contains("list show", &first.text)),
        _ => {
            let first = options.operands.first().map_or("-", |first| &first.text);
            let has_verb_first = list_contains("reflog remote", subcommand)
                || args.first().is_none_or(|arg| arg.text == first);
            list_contains(READ_ONLY_SUBCOMMANDS, subcommand)
                || READ_ONLY_VERBS
                    .iter()
                    .any(|(name, words)| *name == subcommand && has_verb_first && list_contains(words, first))
        }
    }
}

/// Describes `git config`. `git_directory` is the value of `--git-dir`.
fn describe_config(args: &[Arg], git_directory: Option<&Arg>, behavior: &mut ProgramBehavior) {
    let verb = args.first().map(|first| &*first.text);
    let verb =
        verb.filter(|verb| list_contains("list get set unset rename-section remove-section edit", verb));
    let options = Options::parse(&args[usize::from(verb.is_some())..], &[CONFIG_VALUE_OPTIONS]);
    // Options end at the first operand, so `git config name --get` sets a value.
    let is_read = match (verb, &options.operands[..]) {
        (Some(verb), _) => list_contains("list get", verb),
        _ if options.has_option_after_operand => false,
        (_, [name]) if name.text.contains('.') => true,
        _ => options.has_any(CONFIG_READ_OPTIONS),
    };
    if is_read && options.has_only(&format!("{CONFIG_READ_OPTIONS} {CONFIG_QUERY_OPTIONS}")) {
        behavior.add_files(FileUsage::Read, options.get_values("-f --file"));
        return behavior.add_files(FileUsage::List, &[Arg::new(".")]);
    }
    behavior.set_risk("changes the git config");
    behavior.add_files(FileUsage::Edit, options.get_values("-f --file"));
    let mut scopes: Vec<_> =
        CONFIG_SCOPES.iter().filter(|(option, _)| options.has_any(option)).map(|(_, scope)| *scope).collect();
    let is_scope_certain = (!scopes.is_empty() || options.has_any("-f --file"))
        && !(options.has_option_after_operand
            || options.may_have_unknown_option
            || options.has_ambiguous_option)
        && !args.iter().any(|arg| arg.text.starts_with("--no-"));
    if !is_scope_certain {
        scopes.push(GitConfigScope::Local);
    }
    for scope in scopes {
        match (scope, git_directory) {
            (GitConfigScope::Local | GitConfigScope::Worktree, Some(directory)) => {
                behavior.add_files(
                    FileUsage::Edit,
                    &[directory.with_text(&format!("{}/config", directory.text))],
                );
            }
            _ => behavior.git_config_scopes.push(scope),
        }
    }
}
