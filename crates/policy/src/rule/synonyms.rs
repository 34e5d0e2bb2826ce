//! Equivalent options, so that a deny or ask rule on one form also matches the others.

use super::loose_match::has_option;
use crate::shell::{Arg, list_contains};

/// Program names, a word that the command must contain (empty for none), and groups of equivalent options.
const SYNONYMS: &[(&str, &str, &[&str])] = &[
    ("rm", "", &["-r -R --recursive", "-f --force", "-d --dir"]),
    ("cp", "", &["-r -R --recursive", "-f --force", "-a --archive"]),
    ("mv ln", "", &["-f --force", "-s --symbolic"]),
    ("chmod chown chgrp", "", &["-R --recursive"]),
    ("rsync", "", &["-r --recursive", "-a --archive", "--del --delete-during"]),
    ("sed", "", &["-i --in-place"]),
    ("kill pkill killall", "", &["-9 -KILL -SIGKILL"]),
    (
        "curl",
        "",
        &["-X --request", "-d --data", "-F --form", "-T --upload-file", "-k --insecure", "-o --output"],
    ),
    ("git", "", &["-f --force"]),
    ("git", "push", &["-d --delete", "-u --set-upstream"]),
    ("git", "branch", &["-d --delete", "-m --move", "-D -df", "-M -mf"]),
    ("git", "tag", &["-d --delete"]),
    ("git", "commit", &["-n --no-verify", "-a --all"]),
    ("git", "add", &["-A --all"]),
    ("git", "rebase", &["-i --interactive"]),
    ("npm pnpm yarn bun", "", &["-g --global", "-f --force"]),
    ("pip pip3", "", &["-U --upgrade", "-r --requirement", "-e --editable"]),
    ("apt apt-get", "", &["-y --yes --assume-yes"]),
    ("docker podman", "rm", &["-f --force", "-v --volumes"]),
    ("docker podman", "rmi", &["-f --force"]),
    ("docker podman", "prune", &["-f --force", "-a --all"]),
    ("docker podman", "down", &["-v --volumes"]),
    ("docker podman", "run", &["-v --volume"]),
    ("kubectl helm", "", &["-n --namespace", "-A --all-namespaces"]),
    ("terraform tofu", "", &["-auto-approve --auto-approve", "-destroy --destroy"]),
];

/// Returns `args` followed by the synonyms of each option in them.
pub fn append_synonyms(program: &str, args: &[Arg]) -> Vec<Arg> {
    let contains_word = |word: &str| word.is_empty() || args.iter().any(|arg| arg.text == word);
    let mut extended_args = args.to_vec();
    if program == "git" && contains_word("push") {
        // The refspec `+main` implies `--force`, and `:main` implies `--delete`.
        for (sign, option) in [('+', "-f"), (':', "-d")] {
            extended_args.extend(args.iter().any(|arg| arg.text.starts_with(sign)).then(|| Arg::new(option)));
        }
    }
    let rows =
        SYNONYMS.iter().filter(|(programs, word, _)| list_contains(programs, program) && contains_word(word));
    let groups = rows.flat_map(|(.., groups)| *groups);
    // Two passes, so that `-D` expands to `-f` and then to `--force`.
    for group in groups.clone().chain(groups) {
        if group.split(' ').any(|option| has_option(option, &extended_args, false)) {
            extended_args.extend(group.split(' ').map(Arg::new));
        }
    }
    extended_args
}
