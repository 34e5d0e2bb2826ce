//! Decides whether a repository can make a read-only git command run a program.
//!
//! Attributes only select drivers that a config file defines, so config files and hooks are all that is read.
//! The user's global and system config is never a risk, but it can enable features that use a repository's.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    config::{ConfigEntry, parse_config},
    inert_keys::{Activities, is_inert, is_network_url},
};
use crate::{
    IndexLink, PathKind,
    config_reader::{ConfigReader, ConfigRisk, RiskCause},
    file_system::walk_directory,
};

/// Limit on the config files of one repository, including those included.
pub(super) const MAX_CONFIG_FILES: usize = 32;
pub const SYSTEM_CONFIG: &str = "/etc/gitconfig";

/// The options of a git command that widen what it can run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitOptions {
    /// It may redo merges, as `--remerge-diff` does.
    pub merges: bool,
    /// It may enter submodules that only past commits have, as `--submodule=diff` does.
    pub enters_past_submodules: bool,
}

/// A repository that git may select.
struct Candidate {
    git_directory: PathBuf,
    /// The directory in which the repository was discovered.
    root: PathBuf,
}

/// Config entries, grouped by the file that has them.
type ConfigFiles = Vec<(PathBuf, Vec<ConfigEntry>)>;

/// Fails if a read-only git command in the canonical `directory` could run a program that a repository
/// names. `xdg_config` is git's XDG config file.
pub fn check_repositories(
    reader: ConfigReader,
    xdg_config: &Path,
    directory: &Path,
    options: GitOptions,
) -> Result<(), ConfigRisk> {
    let mut pending = discover_repositories(reader, directory)?;
    let user_entries = read_user_config(reader, xdg_config);
    let mut visited = BTreeSet::new();
    while let Some(candidate) = pending.pop() {
        if visited.insert((candidate.git_directory.clone(), candidate.root.clone())) {
            let inspection = Inspection::load(reader, candidate, &user_entries)?;
            inspection.check_config_and_hooks(options)?;
            pending.extend(inspection.find_submodules(options)?);
        }
    }
    Ok(())
}

/// Returns the file that `git config` writes in the canonical `directory`, with or without `--worktree`.
pub fn find_local_config(reader: ConfigReader, directory: &Path, is_worktree: bool) -> Option<PathBuf> {
    let git_directory = discover_repositories(reader, directory).ok()?.pop()?.git_directory;
    let shared_config = find_common_directory(reader, &git_directory).ok()?.join("config");
    let has_worktree_config = || {
        let entries = reader.file_system.read_file(&shared_config).and_then(|bytes| parse_config(&bytes));
        entries
            .iter()
            .flatten()
            .any(|entry| entry.has_name("extensions", "worktreeconfig") && !entry.is_false())
    };
    Some(if is_worktree && has_worktree_config() {
        git_directory.join("config.worktree")
    } else {
        shared_config
    })
}

/// Returns each repository in or above `start`, up to the first that git is certain to accept.
fn discover_repositories(reader: ConfigReader, start: &Path) -> Result<Vec<Candidate>, ConfigRisk> {
    let mut candidates = Vec::new();
    for directory in start.ancestors() {
        let bare_repository = || {
            let head = reader.find_path(directory, "HEAD")?;
            // `HEAD` may be a symlink to a branch that has no file.
            let is_symlink =
                || matches!(reader.file_system.inspect_path(&directory.join("HEAD")), PathKind::Symlink(_));
            let has_head = head.is_some() || is_symlink();
            Ok(has_head.then(|| Candidate { git_directory: directory.into(), root: directory.into() }))
        };
        let locators: [&dyn Fn() -> Result<Option<Candidate>, ConfigRisk>; 2] =
            [&|| open_work_tree(reader, directory), &bare_repository];
        for locate in locators {
            let Some(candidate) = locate()? else { continue };
            let is_valid = is_valid_git_directory(reader, &candidate.git_directory)?;
            candidates.push(candidate);
            if is_valid {
                return Ok(candidates);
            }
        }
    }
    Ok(candidates)
}

/// Returns the repository that the `.git` directory or file in the canonical `root` leads to.
fn open_work_tree(reader: ConfigReader, root: &Path) -> Result<Option<Candidate>, ConfigRisk> {
    let Some(dot_git) = reader.find_path(root, ".git")? else { return Ok(None) };
    let git_directory = match reader.file_system.read_file(&dot_git) {
        Some(contents) => match contents.strip_prefix(b"gitdir: ") {
            Some(pointer) => reader.find_path(root, parse_pointer(pointer, &dot_git)?)?,
            None => None,
        },
        None => Some(dot_git),
    };
    Ok(git_directory.map(|git_directory| Candidate { git_directory, root: root.into() }))
}

fn find_common_directory(reader: ConfigReader, git_directory: &Path) -> Result<PathBuf, ConfigRisk> {
    let Some(pointer) = reader.read_file(git_directory, "commondir")? else {
        return Ok(git_directory.into());
    };
    let file = git_directory.join("commondir");
    let common_directory = reader.find_path(git_directory, parse_pointer(&pointer, &file)?)?;
    common_directory.ok_or_else(|| RiskCause::Unreadable.into_risk(&file))
}

/// Returns the path in `contents`, which come from the `.git` or `commondir` `file`.
fn parse_pointer<'a>(contents: &'a [u8], file: &Path) -> Result<&'a str, ConfigRisk> {
    let text = str::from_utf8(contents).ok().filter(|text| !text.contains('\0'));
    Ok(text.ok_or_else(|| RiskCause::Unreadable.into_risk(file))?.trim_end_matches(['\r', '\n']))
}

/// Returns `true` if git is certain to accept `git_directory`, instead of searching the parent directory.
fn is_valid_git_directory(reader: ConfigReader, git_directory: &Path) -> Result<bool, ConfigRisk> {
    let (file_system, head) = (reader.file_system, git_directory.join("HEAD"));
    let is_valid_head = |head: Vec<u8>| {
        head.starts_with(b"ref: refs/")
            || head.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit))
    };
    let common_directory = find_common_directory(reader, git_directory)?;
    // The trailing `.` requires a directory with search permission, as git does.
    let is_searchable =
        |name: &&str| file_system.inspect_path(&common_directory.join(name)) == PathKind::Present;
    Ok(reader.find_path(git_directory, "HEAD")?.as_ref() == Some(&head)
        && file_system.read_file(&head).is_some_and(is_valid_head)
        && ["objects/.", "refs/."].iter().all(is_searchable))
}

/// Returns the entries of the system and global config. A file that cannot be read is skipped.
fn read_user_config(reader: ConfigReader, xdg_config: &Path) -> Vec<ConfigEntry> {
    let mut pending = vec![SYSTEM_CONFIG.into(), xdg_config.to_owned(), reader.home.join(".gitconfig")];
    let mut entries = Vec::new();
    for _ in 0..MAX_CONFIG_FILES {
        let Some(file) = pending.pop() else { break };
        for entry in
            reader.file_system.read_file(&file).and_then(|bytes| parse_config(&bytes)).unwrap_or_default()
        {
            if entry.is_include() {
                pending.extend(
                    expand_path(&entry, &file, reader.home).map(|path| file.with_file_name("").join(path)),
                );
            }
            entries.push(entry);
        }
    }
    entries
}

/// Returns the value of `entry`, which is in `file`, as a path. Fails on any prefix except `~/`.
fn expand_path(entry: &ConfigEntry, file: &Path, home: &Path) -> Result<PathBuf, ConfigRisk> {
    let value = &entry.value;
    let has_unknown_prefix =
        !value.starts_with("~/") && ["~", "%(", ":("].iter().any(|prefix| value.starts_with(prefix));
    // Git versions differ in how they convert whitespace other than spaces.
    if has_unknown_prefix || value.contains([char::REPLACEMENT_CHARACTER, '\t', '\r']) {
        return Err(RiskCause::Key(entry.format_name()).into_risk(file));
    }
    Ok(value.strip_prefix("~/").map_or_else(|| value.into(), |path| home.join(path.trim_start_matches('/'))))
}

/// One repository with its config.
struct Inspection<'a> {
    reader: ConfigReader<'a>,
    git_directory: PathBuf,
    common_directory: PathBuf,
    /// The directory of discovery, and each `core.worktree`.
    work_trees: Vec<PathBuf>,
    /// Starts with the shared `config`, if there is one. Conditional includes count as unconditional.
    files: ConfigFiles,
    user_entries: &'a [ConfigEntry],
}

impl<'a> Inspection<'a> {
    fn load(
        reader: ConfigReader<'a>,
        Candidate { git_directory, root }: Candidate,
        user_entries: &'a [ConfigEntry],
    ) -> Result<Self, ConfigRisk> {
        let common_directory = find_common_directory(reader, &git_directory)?;
        let (mut files, mut work_trees) = (ConfigFiles::new(), vec![root]);
        let mut pending =
            vec![(&git_directory, PathBuf::from("config.worktree")), (&common_directory, "config".into())];
        while let Some((directory, path)) = pending.pop() {
            let Some(bytes) = reader.read_file(directory, &path)? else { continue };
            let file = directory.join(&path);
            let entries = parse_config(&bytes).filter(|_| files.len() < MAX_CONFIG_FILES);
            let entries = entries.ok_or_else(|| RiskCause::Unreadable.into_risk(&file))?;
            for entry in &entries {
                if entry.is_include() {
                    pending.push((
                        directory,
                        path.with_file_name("").join(expand_path(entry, &file, reader.home)?),
                    ));
                } else if entry.has_name("core", "worktree") {
                    expand_path(entry, &file, reader.home)?;
                    work_trees.extend(reader.find_path(&git_directory, &entry.value)?);
                }
            }
            files.push((file, entries));
        }
        work_trees.dedup();
        Ok(Self { reader, git_directory, common_directory, work_trees, files, user_entries })
    }

    fn iter_entries(&self) -> impl Iterator<Item = (&Path, &ConfigEntry)> {
        self.files.iter().flat_map(|(file, entries)| entries.iter().map(move |entry| (&**file, entry)))
    }

    /// Returns `true` if an entry of the repository or of the user satisfies `predicate`.
    fn has_entry(&self, predicate: impl Fn(&ConfigEntry) -> bool) -> bool {
        self.iter_entries().map(|(_, entry)| entry).chain(self.user_entries).any(predicate)
    }

    fn check_config_and_hooks(&self, options: GitOptions) -> Result<(), ConfigRisk> {
        let is_diff_program = |entry: &ConfigEntry| {
            ["external", "command", "textconv"].iter().any(|key| entry.has_name("diff", key))
        };
        let activities = Activities {
            fetches_objects: self.has_entry(|entry| get_promisor_remote(entry).is_some()),
            // Git applies the smudge filter to the files that it passes to a diff program.
            downloads_lfs_files: self.has_entry(is_diff_program)
                && self.has_entry(|entry| entry.section == "filter" && entry.value.contains("git-lfs")),
            merges: options.merges
                || self
                    .has_entry(|entry| entry.has_name("log", "diffmerges") && entry.value.starts_with('r')),
        };
        let mut hooks = vec!["post-index-change"];
        if activities.fetches_objects {
            hooks.extend(["reference-transaction", "pre-auto-gc"]);
        } else if self.has_entry(|entry| entry.has_name("diff", "cachetextconv")) {
            hooks.push("reference-transaction");
        }
        for (file, entry) in self.iter_entries() {
            let is_triggered_hook = entry.has_name("hook", "command")
                && self.has_entry(|other| {
                    other.has_name("hook", "event")
                        && other.subsection == entry.subsection
                        && hooks.contains(&&*other.value)
                });
            // Git uses the name of a remote that has no URL as its URL.
            let is_unknown_remote = get_promisor_remote(entry).is_some_and(|name| {
                !(name.contains('/') && is_network_url(name))
                    && !self.has_entry(|other| {
                        other.has_name("remote", "url") && other.subsection.as_deref() == Some(name)
                    })
            });
            if is_triggered_hook || is_unknown_remote || !is_inert(entry, activities) {
                return Err(RiskCause::Key(entry.format_name()).into_risk(file));
            }
        }
        self.check_hook_files(&hooks)
    }

    fn check_hook_files(&self, hooks: &[&str]) -> Result<(), ConfigRisk> {
        let is_hooks_path = |entry: &ConfigEntry| entry.has_name("core", "hookspath");
        let mut configured_paths = Vec::new();
        for (file, entry) in self.iter_entries().filter(|(_, entry)| is_hooks_path(entry)) {
            configured_paths.push(expand_path(entry, file, self.reader.home)?);
        }
        // A relative path in the user's config names a directory of each repository.
        let user_paths = self.user_entries.iter().filter(|entry| is_hooks_path(entry));
        configured_paths.extend(
            user_paths
                .filter(|entry| !entry.value.starts_with(['/', '~']))
                .map(|entry| PathBuf::from(&entry.value)),
        );
        let bases = self.work_trees.iter().chain([&self.git_directory]);
        let directories = bases.flat_map(|base| configured_paths.iter().map(move |path| (base, &**path)));
        for (base, directory) in directories.chain([(&self.common_directory, Path::new("hooks"))]) {
            for hook in hooks {
                if self.reader.find_path(base, directory.join(hook))?.is_some() {
                    return Err(RiskCause::Hook.into_risk(&base.join(directory).join(hook)));
                }
            }
        }
        Ok(())
    }

    /// Returns the nested repositories in which the command may run git.
    fn find_submodules(&self, options: GitOptions) -> Result<Vec<Candidate>, ConfigRisk> {
        let mut links = self.read_index_links("index")?;
        for link in links.clone() {
            if let IndexLink::SharedIndex(name) = link {
                links.extend(self.read_index_links(&name)?);
            }
        }
        let mut candidates = Vec::new();
        let shows_submodule_history = |entry: &ConfigEntry| {
            (entry.has_name("diff", "submodule") && entry.value != "short")
                || (entry.has_name("status", "submodulesummary") && !entry.is_false())
        };
        if options.enters_past_submodules
            || self.iter_entries().any(|(_, entry)| shows_submodule_history(entry))
        {
            links.push(IndexLink::Directory(PathBuf::new()));
            if let Some(modules) = self.reader.find_path(&self.common_directory, "modules")? {
                let directories = self.find_parents_of("HEAD", &modules)?.into_iter();
                candidates.extend(directories.map(|root| Candidate { git_directory: root.clone(), root }));
            }
        }
        links.dedup();
        for (work_tree, link) in
            self.work_trees.iter().flat_map(|root| links.iter().map(move |link| (root, link)))
        {
            let (IndexLink::Submodule(path) | IndexLink::Directory(path)) = link else { continue };
            let Some(directory) = self.reader.find_path(work_tree, path)? else { continue };
            let roots = match link {
                IndexLink::Directory(_) => self.find_parents_of(".git", &directory)?,
                _ => vec![directory],
            };
            for root in roots {
                candidates.extend(open_work_tree(self.reader, &root)?);
            }
        }
        Ok(candidates)
    }

    fn read_index_links(&self, name: &str) -> Result<Vec<IndexLink>, ConfigRisk> {
        let Some(file) = self.reader.find_path(&self.git_directory, name)? else { return Ok(Vec::new()) };
        let shared_config = self.common_directory.join("config");
        let object_format = self.iter_entries().filter(|(file, entry)| {
            *file == shared_config
                && entry.subsection.is_none()
                && entry.has_name("extensions", "objectformat")
        });
        let hash_bytes =
            if object_format.last().is_some_and(|(_, entry)| entry.value == "sha256") { 32 } else { 20 };
        self.reader
            .file_system
            .read_index_links(&file, hash_bytes)
            .ok_or_else(|| RiskCause::Unreadable.into_risk(&file))
    }

    /// Returns the directories in or under `root` that have an entry `name`. Git's own data is not searched.
    fn find_parents_of(&self, name: &str, root: &Path) -> Result<Vec<PathBuf>, ConfigRisk> {
        let is_git_data = |directory: &Path| match name {
            ".git" => directory.ends_with(".git"),
            _ => ["objects", "logs", "refs"].iter().any(|data| directory.ends_with(data)),
        };
        let paths =
            walk_directory(self.reader.file_system, root, |path| !path.parent().is_some_and(is_git_data));
        let paths = paths.ok_or_else(|| RiskCause::TooManyFiles.into_risk(root))?.into_iter();
        let matches =
            paths.filter(|path| path.file_name().is_some_and(|other| other.eq_ignore_ascii_case(name)));
        Ok(matches.filter_map(|path| path.parent().map(Into::into)).collect())
    }
}

/// Returns the name of the remote from which `entry` makes git fetch missing objects.
fn get_promisor_remote(entry: &ConfigEntry) -> Option<&str> {
    match (&*entry.section, &*entry.key) {
        ("extensions", "partialclone") => Some(&entry.value),
        ("remote", "promisor" | "partialclonefilter") => entry.subsection.as_deref(),
        _ => None,
    }
}
