//! The user's standard directories and the current project's root.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use tenon_platform::directories::BaseDirectories;

/// Absolute paths of the directories that Tenon uses. Symlinks in `cwd` and `project` are resolved.
#[derive(Debug, Clone)]
pub struct Paths {
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    /// Always safe to delete.
    pub cache: PathBuf,
    pub cwd: PathBuf,
    /// The git repository root, or `cwd` outside a repository.
    pub project: PathBuf,
}

impl Paths {
    pub fn from_current_dir() -> io::Result<Self> {
        let cwd = env::current_dir().and_then(|cwd| cwd.canonicalize()).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot open the current directory: {error}"))
        })?;
        Self::from_cwd(&cwd)
    }

    /// Returns the current user's directories, with XDG overrides applied. `cwd` must be canonical.
    pub fn from_cwd(cwd: &Path) -> io::Result<Self> {
        let base = BaseDirectories::from_environment();
        let base = base.ok_or_else(|| io::Error::other("cannot find your home directory; set HOME"))?;
        let [config, data, cache] = [base.config, base.data, base.cache].map(|path| path.join("tenon"));
        Ok(Self { config, data, cache, ..Self::from_home(&base.home, cwd) })
    }

    /// Returns the default directories under `home`, ignoring XDG overrides.
    pub fn from_home(home: &Path, cwd: &Path) -> Self {
        let repository = cwd.ancestors().find(|directory| directory.join(".git").exists());
        Self {
            home: home.into(),
            config: home.join(".config/tenon"),
            data: home.join(".local/share/tenon"),
            cache: home.join(".cache/tenon"),
            cwd: cwd.into(),
            project: repository.unwrap_or(cwd).into(),
        }
    }

    pub fn user_settings(&self) -> PathBuf {
        self.config.join("settings.json")
    }

    /// The directory for API keys and tokens. No tool may read it.
    pub fn secrets(&self) -> PathBuf {
        self.data.join("secrets")
    }

    /// The `PLUGIN_DATA` directory of `plugin`, which persists across updates.
    pub fn plugin_data(&self, plugin: &str) -> PathBuf {
        self.data.join("plugin-data").join(plugin)
    }

    /// The file that stores this project's state of the given `kind`, such as `"trust"`.
    pub fn project_state_file(&self, kind: &str) -> PathBuf {
        self.data.join(kind).join(self.project_key() + ".json")
    }

    /// A hash of the project path, for use as a file name.
    pub fn project_key(&self) -> String {
        crate::files::sha256_hex(self.project.as_os_str().as_encoded_bytes())[..32].into()
    }

    /// Makes `path` absolute: expands a leading `~`, and joins a relative path to `cwd`.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = path
            .strip_prefix("~")
            .map_or_else(|_| self.cwd.join(path), |relative_path| self.home.join(relative_path));
        joined.components().collect()
    }

    /// Formats `path` relative to `cwd` if it is inside `cwd`, and unchanged otherwise.
    pub fn display_relative(&self, path: &Path) -> String {
        let relative =
            path.strip_prefix(&self.cwd).ok().filter(|relative_path| !relative_path.as_os_str().is_empty());
        relative.unwrap_or(path).display().to_string()
    }
}
