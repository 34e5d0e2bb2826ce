//! The user's home directory and base directories, and change notification for any directory.

pub mod watcher;

use std::path::{Path, PathBuf};

use etcetera::{BaseStrategy, base_strategy::Xdg};

/// Absolute base directories. They follow the XDG specification, on macOS too.
#[derive(Debug, Clone)]
pub struct BaseDirectories {
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

/// Returns the directory in which desktop applications keep their settings. `xdg_config` is the XDG
/// configuration directory, which they do not use on macOS.
pub fn get_desktop_config_directory(home: &Path, xdg_config: &Path) -> PathBuf {
    if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { xdg_config.into() }
}

impl BaseDirectories {
    /// Returns `None` if the home directory is unknown or relative. Ignores relative `XDG_*` values.
    pub fn from_environment() -> Option<Self> {
        let xdg = Xdg::new().ok().filter(|xdg| xdg.home_dir().is_absolute())?;
        Some(Self {
            home: xdg.home_dir().into(),
            config: xdg.config_dir(),
            data: xdg.data_dir(),
            cache: xdg.cache_dir(),
        })
    }
}
