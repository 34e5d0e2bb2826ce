//! Programs that archive, extract or transfer whole directories.
//!
//! An archive hides the file names by which secrets are detected, so archiving a file counts as printing it.

use super::{NOT_READ_ONLY, ProgramBehavior, options::Options, writers};
use crate::shell::{Arg, FileUsage, SearchFilter, list_contains};

const RECURSIVE_READ: FileUsage = FileUsage::Search { includes_hidden: true };
/// With more `-C` options than this, the directory is treated as unknown.
const MAX_DIRECTORY_CHANGES: usize = 8;
const TAR_VALUE_OPTIONS: &str = "-f -C -T -X -I -F -b -g -H -K -L -N -V --file --directory --files-from --exclude-from \
    --exclude --add-file --format --transform --strip-components --owner --group --mode --mtime";
/// Options that affect neither which files `tar` reads nor which programs it runs.
const TAR_HARMLESS_OPTIONS: &str = "-f -v -z -j -J --file --verbose --gzip --bzip2 --xz --zstd";
const TAR_COMMAND_OPTIONS: &str = "-I -F --use-compress-program --to-command --checkpoint-action --info-script \
    --new-volume-script --rsh-command --rmt-command";

/// If `name` is an archiver, adds its effects to `behavior` and returns `true`.
pub fn describe_archiver(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) -> bool {
    let only_lists = match name {
        "tar" | "gtar" | "bsdtar" | "jar" => describe_tar(name, args, behavior),
        "unzip" => describe_unzip(args, behavior),
        _ => {
            match name {
                "zip" => describe_zip(args, behavior),
                "7z" | "7za" | "7zr" | "7zz" | "rar" | "unrar" => describe_seven_zip(args, behavior),
                "rsync" | "scp" => describe_remote_copy(name, args, behavior),
                "cpio" | "pax" => describe_cpio(name, args, behavior),
                "gzip" | "pigz" | "bzip2" | "xz" | "zstd" | "lz4" | "brotli" => {
                    describe_compressor(args, behavior)
                }
                _ => return false,
            }
            false
        }
    };
    if !only_lists {
        behavior.set_risk(NOT_READ_ONLY);
        // The value of an unrecognized option may also be a file.
        behavior.add_possible_paths(&Vec::from_iter(args.iter().filter(|arg| is_joined_value(arg)).cloned()));
    }
    true
}

fn is_joined_value(arg: &Arg) -> bool {
    arg.text.starts_with('@') || (arg.text.starts_with('-') && !arg.text.starts_with("--exclude="))
}

impl ProgramBehavior {
    fn add_archived_files<'a>(&mut self, sources: impl IntoIterator<Item = &'a Arg>) {
        self.add_files(RECURSIVE_READ, sources);
        self.filter.get_or_insert_default();
    }

    /// Records an extraction. The archive determines which files are written, so the paths are unknown unless
    /// `directory` is a dedicated destination.
    fn add_extraction(&mut self, directory: Option<&Arg>) {
        match directory.filter(|directory| !list_contains(". ./", &directory.text)) {
            Some(directory) => self.add_files(FileUsage::Replace, [directory]),
            None => self.add_files(FileUsage::Edit, &[Arg::new_unknown()]),
        }
    }
}

/// Returns `source`, or its base directory if it is a glob, or an unknown argument if it is an `@list` file.
fn widen_pattern_source(source: &Arg) -> Arg {
    match source.text.find(['*', '?']) {
        _ if source.text.starts_with('@') => Arg::new_unknown(),
        Some(offset) => {
            source.with_text(source.text[..offset].rfind('/').map_or(".", |slash| &source.text[..=slash]))
        }
        None => source.clone(),
    }
}

/// Converts traditional `tar` syntax to dashed options: `tar cfz a b` becomes `tar -c -f a -z b`.
fn normalize_tar_options(args: &[Arg]) -> Vec<Arg> {
    let Some((letters, rest)) = args.split_first().filter(|(first, _)| !first.text.starts_with('-')) else {
        return args.into();
    };
    let (mut words, mut rest) = (Vec::new(), rest.iter().cloned());
    for option in letters.text.chars().map(|letter| letters.with_text(&format!("-{letter}"))) {
        let value = list_contains(TAR_VALUE_OPTIONS, &option.text).then(|| rest.next()).flatten();
        words.extend([option].into_iter().chain(value));
    }
    words.into_iter().chain(rest).collect()
}

/// Describes `tar` or `jar`. Returns `true` if the command only lists an archive.
fn describe_tar(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) -> bool {
    let options = Options::parse(&normalize_tar_options(args), &[TAR_VALUE_OPTIONS]);
    let archives = || options.get_values("-f --file");
    if options.has_any(TAR_COMMAND_OPTIONS) || options.may_have_unknown_option {
        behavior.unresolved_reason = Some("may run a command that cannot be determined");
    }
    behavior.add_files(FileUsage::Read, options.get_values("-T -X --files-from --exclude-from"));
    // Each `-C` is relative to the previous one and applies to the operands after it.
    let mut directories = vec![Arg::new(".")];
    for next in options.get_values("-C --directory").take(MAX_DIRECTORY_CHANGES + 1) {
        directories.push(join_path(&directories[directories.len() - 1], next));
    }
    if directories.len() > MAX_DIRECTORY_CHANGES {
        directories = vec![Arg::new_unknown()];
    }
    let directories = if options.has_option_after_operand {
        &directories[..]
    } else {
        &directories[directories.len() - 1..]
    };

    if options.has_any("-c -r -u -A --create --append --update --concatenate --catenate --delete") {
        let named_files = || options.operands.iter().chain(options.get_values("--add-file"));
        let mut sources = Vec::from_iter(
            directories.iter().flat_map(|directory| named_files().map(|file| join_path(directory, file))),
        );
        sources.extend(options.has_any("-T --files-from").then(Arg::new_unknown));
        behavior.add_archived_files(&sources);
        behavior.add_files(
            FileUsage::Edit,
            archives().filter(|file| file.text != "-").chain(options.get_values("-g")),
        );
        behavior.add_files(FileUsage::Replace, sources.iter().filter(|_| options.has_any("--remove-files")));
        if options.has_any("-h -L --dereference") {
            behavior.symlink_roots = sources;
        }
        // `--exclude` does not apply to operands that precede it.
        if !options.has_option_after_operand
            && options.has_only(&format!("{TAR_HARMLESS_OPTIONS} -c -C --create --exclude"))
        {
            behavior.filter = Some(build_exclusion_filter(options.get_values("--exclude")));
        }
        return false;
    }
    behavior.add_files(FileUsage::Read, archives());
    if options.has_any("-x --extract --get")
        && (options.has_ambiguous_option || !options.has_any("-O --to-stdout"))
    {
        directories.iter().for_each(|directory| behavior.add_extraction(Some(directory)));
        if options.has_any("-P --absolute-names") {
            behavior.add_extraction(None);
        }
    }
    // An archive name with a colon refers to a remote host.
    name != "jar"
        && options.has_any("-t --list")
        && options.has_only(&format!("{TAR_HARMLESS_OPTIONS} -t --list"))
        && archives().all(|file| file.as_literal().is_some_and(|file| !file.contains(':')))
}

fn join_path(directory: &Arg, path: &Arg) -> Arg {
    match directory.text == "." || path.text.starts_with('/') {
        true => path.clone(),
        false => path.with_text(&format!("{}/{}", directory.text, path.text)),
    }
}

fn build_exclusion_filter<'a>(globs: impl Iterator<Item = &'a Arg>) -> SearchFilter {
    let mut filter = SearchFilter::default();
    for glob in globs {
        filter.exclude_files(&glob.text);
        filter.exclude_directories(&glob.text);
    }
    filter
}

fn describe_zip(args: &[Arg], behavior: &mut ProgramBehavior) {
    // The arguments after `-x`, up to the next option, are exclusion patterns.
    let mut is_pattern = false;
    let remaining_args = args.iter().filter(|arg| {
        is_pattern =
            list_contains("-x --exclude", &arg.text) || (is_pattern && !arg.text.starts_with(['-', '@']));
        !is_pattern
    });
    let options =
        Options::parse(&Vec::from_iter(remaining_args.cloned()), &["-b -n -t -P -O -Z -s --out --password"]);
    if options.has_any("-T --unzip-command") || options.may_have_unknown_option {
        behavior.unresolved_reason = Some("may run a command that cannot be determined");
    }
    let Some((archive, sources)) = options.operands.split_first() else {
        return behavior.add_archived_files(&[Arg::new_unknown()]);
    };
    let mut sources = Vec::from_iter(sources.iter().map(widen_pattern_source));
    sources.extend(options.has_any("-@ --names-stdin").then(Arg::new_unknown));
    sources.extend(options.has_any("-R --recurse-patterns").then(|| Arg::new(".")));
    behavior.add_archived_files(&sources);
    behavior.add_files(
        FileUsage::Edit,
        options.get_values("-O --out").chain([archive]).filter(|file| file.text != "-"),
    );
    behavior.add_files(FileUsage::Replace, sources.iter().filter(|_| options.has_any("-m --move")));
}

/// Describes `unzip`. Returns `true` if the command only lists an archive.
fn describe_unzip(args: &[Arg], behavior: &mut ProgramBehavior) -> bool {
    let options = Options::parse(args, &["-d -P"]);
    behavior.add_files(FileUsage::Read, options.operands.first());
    // After the archive name, every argument is a member name, even if it looks like an option.
    let first_arg_is_in = |list| args.first().is_some_and(|first| list_contains(list, &first.text));
    let writes_nothing =
        first_arg_is_in("-l -v -t -p -c -Z -Z1") && options.has_only("-l -v -t -p -c -Z -1 -q");
    if !writes_nothing {
        behavior.add_extraction(options.get_values("-d").last().filter(|_| !options.has_any("-:")));
    }
    writes_nothing && !options.has_any("-p -c")
}

fn describe_seven_zip(args: &[Arg], behavior: &mut ProgramBehavior) {
    let (switches, operands): (Vec<_>, Vec<_>) = args.iter().partition(|arg| arg.text.starts_with('-'));
    let find_switch =
        |prefix| switches.iter().find_map(|arg| Some(arg.with_text(arg.text.strip_prefix(prefix)?)));
    let [command, archive, sources @ ..] = operands.as_slice() else { return };
    let command = command.text.to_lowercase();
    if list_contains("l t x e p v", &command) {
        behavior.add_files(FileUsage::Read, [*archive]);
        if list_contains("x e", &command) {
            behavior.add_extraction(find_switch("-o").as_ref());
        }
        return;
    }
    let mut sources = Vec::from_iter(sources.iter().copied().map(widen_pattern_source));
    // With `-r`, each name is searched for in every subdirectory.
    sources.extend((sources.is_empty() || find_switch("-r").is_some()).then(|| Arg::new(".")));
    sources.extend(find_switch("-i").map(|_| Arg::new_unknown()));
    behavior.add_archived_files(&sources);
    behavior.add_files(FileUsage::Edit, [*archive]);
    behavior.add_files(FileUsage::Replace, sources.iter().filter(|_| find_switch("-sdel").is_some()));
}

fn describe_remote_copy(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) {
    let value_options = match name {
        "scp" => "-i -o -P -F -J -S -l -c",
        _ => {
            "-e -f --rsh --filter --exclude --include --exclude-from --include-from --files-from --chmod --chown"
        }
    };
    let options = Options::parse(args, &[value_options]);
    behavior.add_files(FileUsage::Read, options.get_values("--exclude-from --include-from --files-from"));
    let Some((target, sources)) = options.operands.split_last() else { return };
    if target.text.split('/').next().is_some_and(|first_component| first_component.contains(':')) {
        behavior.add_archived_files(sources);
    } else {
        writers::describe_copy(&options, RECURSIVE_READ, behavior);
        // A source with a trailing slash copies the directory's contents.
        let copies_contents = sources.iter().any(|source| source.text.ends_with('/'));
        behavior.add_files(FileUsage::Replace, copies_contents.then_some(target));
    }
    behavior
        .add_files(FileUsage::Replace, sources.iter().filter(|_| options.has_any("--remove-source-files")));
    if options.has_any("-L -k --copy-links --copy-dirlinks --copy-unsafe-links") {
        behavior.symlink_roots = sources.into();
    }
    let has_only_known_options =
        options.has_only("-a -r -v -z -h -P -e --archive --progress --delete --exclude");
    if let Some(filter) = behavior.filter.as_mut().filter(|_| has_only_known_options) {
        *filter = build_exclusion_filter(options.get_values("--exclude"));
    }
}

/// Describes `cpio` or `pax`. Both read file names from standard input, unless `pax` has operands.
fn describe_cpio(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) {
    let is_pax = name == "pax";
    let archive_options = if is_pax { "-f" } else { "-F -I -O --file" };
    let options = Options::parse(args, &[archive_options, if is_pax { "-x -s" } else { "-H -D --format" }]);
    let creates_archive = options.has_any(if is_pax { "-w" } else { "-o -p --create --pass-through" });
    let extracts = options.has_any(if is_pax { "-r" } else { "-i -p --extract --pass-through" });
    behavior.add_files(
        if creates_archive { FileUsage::Edit } else { FileUsage::Read },
        options.get_values(archive_options),
    );
    if creates_archive {
        behavior.add_archived_files(&options.operands);
        let reads_names = !is_pax || options.operands.len() <= usize::from(extracts);
        behavior.add_archived_files(reads_names.then(Arg::new_unknown).as_ref());
    }
    if extracts {
        behavior.add_extraction(None);
    }
}

fn describe_compressor(args: &[Arg], behavior: &mut ProgramBehavior) {
    let options = Options::parse(args, &["-o -S -T --suffix"]);
    behavior.add_archived_files(&options.operands);
    behavior.add_files(FileUsage::Edit, options.get_values("-o"));
    let keeps_input = !options.has_ambiguous_option && options.has_any("-c -l -t --stdout --list --test");
    behavior.add_files(FileUsage::Replace, options.operands.iter().filter(|_| !keeps_input));
}
