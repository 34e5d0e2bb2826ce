//! Locates a repository's git directories, and the hooks and config files that control what git executes.

mod config;
mod inert_keys;
mod inspection;

use std::path::{Path, PathBuf};

pub use self::inspection::{GitOptions, SYSTEM_CONFIG, check_repositories, find_local_config};
use self::{
    config::{ConfigEntry, parse_config},
    inspection::MAX_CONFIG_FILES,
};
use crate::{FileSystem, lexical_path::is_within};

/// Returns git's XDG config file, given Tenon's own `config_directory`.
pub fn get_xdg_config(config_directory: &Path) -> PathBuf {
    config_directory.with_file_name("git/config")
}

pub struct Repository {
    /// Contains this work tree's `HEAD` and index.
    pub git_directory: PathBuf,
    /// Contains objects, hooks and config. Equal to `git_directory`, except in a linked worktree.
    pub common_directory: PathBuf,
}

impl Repository {
    /// Locates the repository of the work tree at `root`. A `.git` file can point anywhere, so it is
    /// followed only if the target directory points back to this work tree.
    pub fn from_work_tree(root: &Path, file_system: &dyn FileSystem) -> Self {
        let dot_git = root.join(".git");
        let resolve_git_file = || {
            let git_directory = file_system
                .real_path(&root.join(read_text(&dot_git, file_system)?.strip_prefix("gitdir:")?.trim()));
            let resolves_to =
                |path: &str, target: &Path| file_system.real_path(&git_directory.join(path.trim())) == target;
            if let Some(worktrees) =
                git_directory.parent().filter(|directory| directory.ends_with("worktrees"))
            {
                let common_directory = worktrees.parent()?.into();
                return resolves_to(&read_text(&git_directory.join("gitdir"), file_system)?, &dot_git)
                    .then_some(Self { git_directory, common_directory });
            }
            let is_submodule = read_config(&git_directory.join("config"), file_system)
                .iter()
                .any(|entry| entry.has_name("core", "worktree") && resolves_to(&entry.value, root));
            is_submodule.then(|| Self { common_directory: git_directory.clone(), git_directory })
        };
        resolve_git_file()
            .unwrap_or_else(|| Self { git_directory: dot_git.clone(), common_directory: dot_git })
    }

    /// Returns the hooks directory and config file, plus every `core.hooksPath` directory and included file
    /// that the repository, global or system config names. `user_config` is git's XDG config file.
    pub fn collect_hook_and_config_paths(
        &self,
        work_tree: &Path,
        home: &Path,
        user_config: PathBuf,
        file_system: &dyn FileSystem,
    ) -> Vec<PathBuf> {
        let resolve = |base: &Path, path: &str| {
            path.strip_prefix("~/").map_or_else(|| base.join(path), |relative_path| home.join(relative_path))
        };
        let mut paths = vec![self.common_directory.join("hooks"), self.common_directory.join("config")];
        let mut pending = vec![
            SYSTEM_CONFIG.into(),
            user_config,
            home.join(".gitconfig"),
            self.git_directory.join("config.worktree"),
            self.common_directory.join("config"),
        ];
        for _ in 0..MAX_CONFIG_FILES {
            let Some(file) = pending.pop() else { break };
            for entry in read_config(&file, file_system) {
                if entry.has_name("core", "hookspath") {
                    let directory = resolve(work_tree, &entry.value);
                    // Husky's hooks are in a directory named `_`, and they run the files in its parent.
                    paths.extend(directory.parent().filter(|_| directory.ends_with("_")).map(Into::into));
                    paths.push(directory);
                } else if entry.is_include() {
                    let included =
                        file_system.real_path(&resolve(file.parent().unwrap_or(&file), &entry.value));
                    pending.push(included.clone());
                    paths.push(included);
                }
            }
        }
        paths
    }

    /// Returns `true` if git may track the file at `path` in the work tree at `root`.
    pub fn may_track(&self, path: &Path, root: &Path, file_system: &dyn FileSystem) -> bool {
        self.index_may_contain(path, b"\0", root, file_system)
    }

    /// Returns `true` if git may track `path` or any file under it.
    pub fn may_track_under(&self, path: &Path, root: &Path, file_system: &dyn FileSystem) -> bool {
        self.index_may_contain(path, b"/", root, file_system) || self.may_track(path, root, file_system)
    }

    /// Returns `true` if the git index may contain `path` followed by `suffix`.
    fn index_may_contain(
        &self,
        path: &Path,
        suffix: &[u8],
        root: &Path,
        file_system: &dyn FileSystem,
    ) -> bool {
        let (Ok(name), Some(index)) =
            (path.strip_prefix(root), file_system.read_file(&self.git_directory.join("index")))
        else {
            return true;
        };
        let index_contains = |needle: &[u8]| index.windows(needle.len()).any(|window| window == needle);
        let in_submodule = || {
            let mut directories = path.ancestors().skip(1).take_while(|directory| *directory != root);
            directories.any(|directory| {
                file_system.list_directory(directory).is_some_and(|names| names.contains(&".git".into()))
            })
        };
        // Index version 4 prefix-compresses paths, and a split index stores them in another file.
        let is_split = || {
            let names = file_system.list_directory(&self.git_directory).unwrap_or_default();
            names.iter().any(|name| name.to_string_lossy().starts_with("sharedindex."))
        };
        index_contains(&[name.as_os_str().as_encoded_bytes(), suffix].concat())
            || index.starts_with(b"DIRC\0\0\0\x04")
            || is_split()
            || in_submodule()
    }

    pub fn is_outside(&self, project: &Path) -> bool {
        !is_within(&self.common_directory, project)
    }
}

fn read_text(file: &Path, file_system: &dyn FileSystem) -> Option<String> {
    Some(String::from_utf8_lossy(&file_system.read_file(file)?).into_owned())
}

/// Returns the entries of the config `file`, or none if it is missing or malformed.
fn read_config(file: &Path, file_system: &dyn FileSystem) -> Vec<ConfigEntry> {
    file_system.read_file(file).and_then(|bytes| parse_config(&bytes)).unwrap_or_default()
}
