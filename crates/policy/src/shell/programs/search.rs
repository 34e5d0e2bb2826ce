//! Describes `grep`, `rg` and `git grep`: which paths they search and what they can match.

use super::{ProgramBehavior, options::Options};
use crate::shell::{Arg, FileUsage, SearchFilter};

/// Options with which the first operand is certainly the pattern, and only lines near matches are printed.
const RECOGNIZED_OPTIONS: &str = "-r -R -n -N -i -S -s -I -a -w -x -h -H -o -E -F -G -P -U -u -l -c -q -0 -Z -e -m -A -B -C -g -t \
    -T -p -M -1 -2 -3 -4 -5 --recursive --line-number --ignore-case --smart-case --word-regexp --fixed-strings \
    --extended-regexp --only-matching --no-filename --with-filename --files-with-matches --count --name-only --regexp \
    --max-count --context --after-context --before-context --include --exclude --exclude-dir --glob --iglob --type \
    --type-not --hidden --no-ignore --heading --no-heading --color --sort --column --multiline --max-depth --cached \
    -L --pretty --vimgrep --json --stats --trim --no-messages --line-regexp --perl-regexp --case-sensitive --null --text";

/// Describes `rg` if `is_rg` is `true`, and otherwise `grep`.
pub fn describe_search(is_rg: bool, options: &Options, behavior: &mut ProgramBehavior) {
    let lists_files =
        is_rg && !options.has_ambiguous_option && options.find_option("--files") == Some("--files");
    let has_pattern = lists_files || options.has_any("-e --regexp -f --file");
    let mut roots: Vec<Arg> = options.operands.iter().skip(usize::from(!has_pattern)).cloned().collect();
    let (negated, globs): (Vec<_>, Vec<_>) = options
        .get_values("--include -g --glob --iglob")
        .partition(|glob| is_rg && glob.text.starts_with('!'));
    let recursive = is_rg || options.has_any("-r -R -d --recursive --dereference-recursive --directories");
    if recursive && roots.is_empty() {
        roots.push(Arg::new("."));
    }
    // A glob that selects secret files is treated like an operand that names them.
    let stems: Vec<_> = globs.iter().map(|glob| Arg::new(glob.text.trim_end_matches('*'))).collect();
    behavior.add_files(FileUsage::PossiblePath, &stems);
    let includes_hidden =
        !is_rg || !globs.is_empty() || options.has_any("-. -u -t --hidden --unrestricted --type");
    let usage = match (lists_files, recursive) {
        (true, _) => FileUsage::List,
        (_, true) => FileUsage::Search { includes_hidden },
        _ => FileUsage::Read,
    };
    behavior.add_files(usage, &roots);
    if !lists_files && options.has_any(if is_rg { "-L --follow" } else { "-R -S --dereference-recursive" }) {
        behavior.symlink_roots = roots;
    }

    let mut filter = build_search_filter(options);
    // After an unrecognized option, an apparent filter may be that option's value.
    if options.has_only(&format!("{RECOGNIZED_OPTIONS} -v --invert-match")) {
        // A glob overrides ignore files if it matches a directory.
        filter.honors_gitignore = is_rg
            && !options.has_any("-u --no-ignore")
            && globs.iter().all(|glob| glob.text.starts_with("*."));
        // With both `--include` and `--exclude`, order matters, and `grep` searches files that match neither.
        if !options.has_any("--exclude") {
            filter.include_files(globs.iter().copied());
        }
        if globs.is_empty() {
            options.get_values("--exclude").for_each(|glob| filter.exclude_files(&glob.text));
            for glob in negated {
                filter.exclude_files(&glob.text[1..]);
                filter.exclude_directories(&glob.text[1..]);
            }
        }
        options.get_values("--exclude-dir").for_each(|glob| filter.exclude_directories(&glob.text));
    }
    behavior.lists_names = lists_files || (filter.names_only && recursive && !options.has_any("-c --count"));
    behavior.filter = Some(filter);
}

/// Builds a filter from the pattern and the options that all search tools share.
pub fn build_search_filter(options: &Options) -> SearchFilter {
    let mut filter = SearchFilter::default();
    if options.has_only(RECOGNIZED_OPTIONS) {
        filter.names_only = options.has_any("-l -c --files-with-matches --count --name-only");

        let first = options.operands.first().filter(|_| !options.has_any("-e --regexp"));
        let ignores_case = options.has_any("-i -S --ignore-case --smart-case");
        filter.set_patterns(options.get_values("-e --regexp").chain(first), ignores_case);
    }
    filter
}
