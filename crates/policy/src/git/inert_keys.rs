//! Classifies config entries by whether they can make a read-only git command run a program.
//!
//! The sections through which such a command starts programs have allowlists, so that a key from a newer
//! git fails closed. Other sections belong to commands that are not read-only, or to other tools.

use super::config::ConfigEntry;

/// The inert keys of each section that is always checked.
///
/// Pagers are inert because git starts one only on a terminal, which a command never has. `core.hooksPath`
/// and `hook.*` are checked against the hooks that the command triggers. The keys in [`FETCH_PROGRAM_KEYS`]
/// and `merge.*.driver` are checked if the command can fetch or merge.
const INERT_KEYS: &[(&str, &str)] = &[
    (
        "core",
        "abbrev alternaterefsprefixes askpass attributesfile autocrlf bare bigfilethreshold \
         checkroundtripencoding checkstat commentchar commentstring commitgraph compression configlocktimeout \
         createobject deltabasecachelimit editor eol excludesfile filemode filesreflocktimeout fscache \
         fsmonitorhookversion fsync fsyncmethod fsyncobjectfiles gitproxy hidedotfiles hookspath ignorecase ignorestat \
         lockfilepid logallrefupdates longpaths loosecompression maxtreedepth multipackindex notesref packedgitlimit \
         packedgitwindowsize packedrefstimeout pager precomposeunicode prefersymlinkrefs preloadindex protecthfs \
         protectntfs quotepath repositoryformatversion restrictinheritedhandles safecrlf sharedrepository \
         sparsecheckout sparsecheckoutcone splitindex sshcommand symlinks trustctime unsetenvvars untrackedcache \
         usenanosec usereplacerefs warnambiguousrefs whitespace worktree",
    ),
    (
        "diff",
        "algorithm autorefreshindex binary cachetextconv colormoved colormovedws compactionheuristic context dirstat \
         dstprefix funcname guitool ignoresubmodules indentheuristic interhunkcontext mnemonicprefix noprefix orderfile \
         relative renamelimit renames srcprefix statgraphwidth statnamewidth submodule suppressblankempty tool \
         trustexitcode wordregex wserrorhighlight xfuncname",
    ),
    (
        "merge",
        "autostash branchdesc conflictstyle defaulttoupstream directoryrenames driver ff guitool log name recursive \
         renamelimit renames renormalize stat suppressdest tool verbosity verifysignatures",
    ),
    (
        "extensions",
        "compatobjectformat noop objectformat partialclone preciousobjects refstorage relativeworktrees \
         submodulepathconfig worktreeconfig",
    ),
    ("filter", "required"),
    ("fsmonitor", "allowremote socketdir"),
    ("gpg", "allowedsignersfile defaultkeycommand format mintrustlevel revocationfile"),
    ("hook", "command enabled event jobs parallel"),
    ("trailer", "cmd command ifexists ifmissing key separators where"),
];

/// The keys that name a program for a download, or select a transport that runs one.
const FETCH_PROGRAM_KEYS: &[(&str, &str)] = &[
    ("core", "askpass gitproxy sshcommand"),
    ("credential", "helper"),
    ("fetch", "bundleuri"),
    ("gc", "recentobjectshook"),
    ("help", "autocorrect"),
    ("protocol", "allow"),
    ("remote", "uploadpack vcs"),
];

const GIT_LFS_FILTERS: [&str; 8] = [
    "git-lfs clean -- %f",
    "git-lfs clean %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs smudge --skip %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];
const SIGNATURE_PROGRAMS: &str = "gpg gpg2 gpgsm ssh-keygen";
const SYSTEM_PREFIXES: [&str; 4] = ["/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/", ""];
const CREDENTIAL_HELPERS: &str = "cache store osxkeychain libsecret manager manager-core wincred";

/// What a command may do in a repository, besides reading it.
#[derive(Clone, Copy)]
pub struct Activities {
    /// It may run `git fetch` for the objects that a partial clone lacks.
    pub fetches_objects: bool,
    /// It may make git-lfs download a file.
    pub downloads_lfs_files: bool,
    /// It may redo a merge in order to show a diff.
    pub merges: bool,
}

/// Returns `true` if `entry` cannot make a read-only command with these `activities` run a program.
pub fn is_inert(entry: &ConfigEntry, activities: Activities) -> bool {
    let (section, key, value) = (entry.section.as_str(), entry.key.as_str(), entry.value.as_str());
    let subsection = entry.subsection.as_deref().unwrap_or_default();
    let contains = |list: &str, word: &str| list.split_ascii_whitespace().any(|item| item == word);
    let lists_key = |table: &[(&str, &str)]| {
        table.iter().find(|(name, _)| *name == section).map(|(_, keys)| contains(keys, key))
    };
    let downloads = activities.fetches_objects || activities.downloads_lfs_files;
    match (section, key) {
        ("core", "fsmonitor") => entry.is_false() || contains("true yes on 1", &value.to_ascii_lowercase()),
        ("filter", "clean" | "smudge" | "process") => {
            value.is_empty() || value == "cat" || GIT_LFS_FILTERS.contains(&value)
        }
        ("gpg", "program") => SYSTEM_PREFIXES
            .iter()
            .any(|prefix| value.strip_prefix(prefix).is_some_and(|name| contains(SIGNATURE_PROGRAMS, name))),
        ("merge", "driver") => !activities.merges || value == "true",
        ("lfs", _) => {
            let name = entry.format_name().to_ascii_lowercase();
            !["lfs.extension.", "lfs.customtransfer."].iter().any(|prefix| name.starts_with(prefix))
        }
        // An alias can replace a deprecated subcommand, or supply a helper that is not installed.
        ("alias", _) => [key, subsection].iter().all(|name| {
            let name = name.to_ascii_lowercase();
            name != "whatchanged"
                && !(downloads && (name.starts_with("credential-") || name.starts_with("remote-http")))
        }),
        ("credential", "helper") if value.is_empty() || contains(CREDENTIAL_HELPERS, value) => true,
        ("remote", "url") if activities.fetches_objects => is_network_url(value),
        ("url", "insteadof") if activities.fetches_objects => is_network_url(subsection),
        _ if downloads && lists_key(FETCH_PROGRAM_KEYS) == Some(true) => false,
        _ => lists_key(INERT_KEYS) != Some(false),
    }
}

/// Returns `true` if git reaches `url` by HTTP, SSH or its own protocol, instead of a remote helper or a path.
pub fn is_network_url(url: &str) -> bool {
    let Some((prefix, rest)) = url.split_once(':') else { return false };
    match rest.starts_with("//") {
        true => ["https", "http", "ssh", "git"].contains(&prefix),
        false => !prefix.contains('/') && !rest.is_empty() && !rest.starts_with(':') && rest != "/",
    }
}
