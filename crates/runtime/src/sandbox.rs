//! Builds sandboxed commands, with per-project cache directories and permission to create a git repository.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use tenon_config::{
    Paths,
    files::{self, real_path},
};
use tenon_platform::{
    blocking::allow_blocking,
    fs::{create_symlink, grant_owner_access},
};
use tenon_policy::SandboxLimits;
use tenon_sandbox::{Sandbox, SandboxPaths, SandboxedCommand};
use tenon_workspace::WorkspaceConfig;

/// Caches of downloaded programs and models, which a command without network access could not repopulate.
const SHARED_DOWNLOAD_CACHES: [&str; 8] =
    ["ms-playwright", "puppeteer", "Cypress", "huggingface", "torch", "node", "deno", "pre-commit"];
/// The `config` keys that `git init` writes, by section. None of them names an executable.
#[rustfmt::skip]
const GIT_INIT_CONFIG_KEYS: [(&str, &[&str]); 3] = [
    ("[core]", &["repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "symlinks", "precomposeunicode"]),
    ("[extensions]", &["objectformat", "refstorage"]),
    ("[user]", &["name", "email"]),
];

/// Builds the command that runs `script` in `sandbox` under the policy's `limits`. The command may create
/// `new_git_directory`. Blocks.
pub fn build_command(
    sandbox: &Sandbox,
    config: &WorkspaceConfig,
    script: &str,
    limits: SandboxLimits,
    new_git_directory: Option<&Path>,
) -> io::Result<SandboxedCommand> {
    let paths = &config.paths;
    let cache = create_cache_directory(paths)?;
    let mut writable = limits.writable;
    writable.extend([
        paths.project.clone(),
        real_path(&env::temp_dir()),
        real_path("/tmp".as_ref()),
        cache.clone(),
    ]);
    let mut read_only = limits.read_only;
    read_only.retain(|path| new_git_directory.is_none_or(|directory| !path.starts_with(directory)));
    // The home directory stays read-only even if it is inside a writable temporary directory.
    read_only.extend(Some(real_path(&paths.home)).filter(|home| *home != paths.project));
    let sandbox_paths = SandboxPaths {
        writable,
        read_only,
        hidden: limits.hidden,
        auto_executed: limits.auto_loaded,
        empty_file: create_blank_file(&cache)?,
        remove_if_created: limits.must_not_exist,
    };
    let mut sandboxed = sandbox.build_command(&config.environment, &paths.cwd, script, &sandbox_paths)?;
    sandboxed.command.env("npm_config_cache", cache.join("npm")).env("XDG_CACHE_HOME", cache);
    Ok(sandboxed)
}

/// Creates the cache directory for this project's sandboxed commands. The user's caches stay read-only,
/// because programs outside the sandbox execute their contents.
fn create_cache_directory(paths: &Paths) -> io::Result<PathBuf> {
    let directory = files::real_path(&paths.cache.join("sandbox")).join(paths.project_key());
    if !directory.is_dir() {
        files::create_private_dir(&directory)?;
        let user_cache =
            env::var_os("XDG_CACHE_HOME").map_or_else(|| paths.home.join(".cache"), PathBuf::from);
        for name in SHARED_DOWNLOAD_CACHES.into_iter().filter(|name| user_cache.join(name).is_dir()) {
            // A concurrent run may have created the symlink already.
            let _ = create_symlink(user_cache.join(name), directory.join(name));
        }
    }
    Ok(directory)
}

/// Creates an empty file next to `cache`, and therefore outside the directory that commands can write to.
fn create_blank_file(cache: &Path) -> io::Result<PathBuf> {
    let file = cache.with_file_name("blank");
    fs::File::create(&file).map(|_| file)
}

/// A `.git` directory that a sandboxed command may create. Anything in it that could execute a program is
/// removed afterward.
pub struct NewRepository(PathBuf);

impl NewRepository {
    /// Returns `Some` if `project` has no repository and `script` appears to create one, as `git init` and
    /// `cargo init` do.
    pub fn detect_init(project: &Path, script: &str) -> Option<Self> {
        let directory = project.join(".git");
        let runs_init = script.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == "init");
        (runs_init && directory.symlink_metadata().is_err()).then(|| Self(directory))
    }

    pub fn git_directory(&self) -> &Path {
        &self.0
    }

    /// Removes hooks, and config keys that `git init` does not write. Returns `true` if anything was removed.
    pub fn sanitize_contents(&self) -> io::Result<bool> {
        let is_directory = |path: &Path| path.symlink_metadata().map(|metadata| metadata.is_dir());
        match is_directory(&self.0) {
            Err(_) => return Ok(false),
            Ok(false) => return fs::remove_file(&self.0).map(|()| true),
            Ok(true) => {}
        }
        // The command may have made the directories read-only to prevent the removal of their contents.
        grant_owner_access(&self.0)?;
        let (hooks, config) = (self.0.join("hooks"), self.0.join("config"));
        let mut paths_to_remove = vec![self.0.join("commondir"), self.0.join("config.worktree")];
        if is_directory(&hooks).unwrap_or(false) {
            grant_owner_access(&hooks)?;
            let hook_paths = fs::read_dir(&hooks)?.flatten().map(|entry| entry.path());
            paths_to_remove.extend(
                hook_paths.filter(|hook| hook.extension().is_none_or(|extension| extension != "sample")),
            );
        } else {
            paths_to_remove.push(hooks);
        }
        let removed_count = paths_to_remove.iter().filter(|file| fs::remove_file(file).is_ok()).count();
        let original_config = files::read_limited(&config, 1 << 20).unwrap_or_default();
        let sanitized_config = sanitize_git_config(&String::from_utf8_lossy(&original_config));
        // Recreate the file, because it may be a link to a file that later commands can modify.
        if fs::remove_file(&config).is_ok() {
            fs::write(&config, &sanitized_config)?;
        }
        Ok(removed_count > 0 || sanitized_config.as_bytes() != original_config)
    }
}

impl Drop for NewRepository {
    fn drop(&mut self) {
        // Done in place, because the process may exit before the blocking pool would run it.
        let _guard = allow_blocking();
        let _ = self.sanitize_contents();
    }
}

fn sanitize_git_config(config: &str) -> String {
    let mut keys: &[&str] = &[];
    let is_allowed = |line: &&str| {
        if line.trim_start().starts_with('[') {
            keys = GIT_INIT_CONFIG_KEYS
                .iter()
                .find(|(section, _)| section == line)
                .map_or(&[], |(_, keys)| keys);
            return !keys.is_empty();
        }
        line.split_once('=')
            .is_some_and(|(key, value)| keys.contains(&key.trim()) && !value.contains(['\\', '\r']))
    };
    config.lines().filter(is_allowed).map(|line| format!("{line}\n")).collect()
}
