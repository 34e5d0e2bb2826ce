//! Reads the configuration that a program would load by itself, and fails wherever the result is uncertain.

use std::path::{Component, Path, PathBuf};

use crate::{FileSystem, PathKind, lexical_path::is_within, verdict::quote_for_reason};

const MAX_SYMLINKS: usize = 40;

/// The reason why a file may make a read-only program run other code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigRisk {
    pub file: PathBuf,
    pub cause: RiskCause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RiskCause {
    #[error("sets {}", quote_for_reason(.0))]
    Key(String),
    #[error("is a hook that git would run")]
    Hook,
    #[error("selects the toolchain")]
    Toolchain,
    #[error("cannot be checked")]
    Unreadable,
    #[error("has too many files to search for submodules")]
    TooManyFiles,
    #[error("may be changed by the same command line")]
    Modified,
}

impl RiskCause {
    pub(crate) fn into_risk(self, file: &Path) -> ConfigRisk {
        ConfigRisk { file: file.into(), cause: self }
    }
}

#[derive(Clone, Copy)]
pub struct ConfigReader<'a> {
    pub file_system: &'a dyn FileSystem,
    pub home: &'a Path,
    /// The canonical paths that may be written before the program starts.
    pub modified_paths: &'a [PathBuf],
}

impl ConfigReader<'_> {
    /// Returns the canonical form of `path`, relative to the canonical `directory`, or `None` if it is missing.
    pub(crate) fn find_path(
        &self,
        directory: &Path,
        path: impl AsRef<Path>,
    ) -> Result<Option<PathBuf>, ConfigRisk> {
        let (mut resolved, mut remaining_symlinks) = (directory.to_owned(), MAX_SYMLINKS);
        let exists = (self.follow_path(&mut resolved, path.as_ref(), &mut remaining_symlinks))
            .ok_or_else(|| RiskCause::Unreadable.into_risk(&directory.join(path)))?;
        if self.modified_paths.iter().any(|modified| is_within(&resolved, modified)) {
            return Err(RiskCause::Modified.into_risk(&resolved));
        }
        Ok(exists.then_some(resolved))
    }

    /// Returns the contents of `path`, relative to the canonical `directory`, or `None` if it is missing.
    pub(crate) fn read_file(
        &self,
        directory: &Path,
        path: impl AsRef<Path>,
    ) -> Result<Option<Vec<u8>>, ConfigRisk> {
        let Some(file) = self.find_path(directory, path)? else { return Ok(None) };
        self.file_system.read_file(&file).map(Some).ok_or_else(|| RiskCause::Unreadable.into_risk(&file))
    }

    /// Appends `path` to `resolved`, following symlinks. Returns whether the result exists, or `None` if
    /// another process could resolve it differently.
    fn follow_path(
        &self,
        resolved: &mut PathBuf,
        path: &Path,
        remaining_symlinks: &mut usize,
    ) -> Option<bool> {
        let mut exists = true;
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => _ = resolved.pop(),
                _ => resolved.push(component),
            }
            if is_within(resolved, "/proc") || is_within(resolved, "/dev/fd") {
                return None;
            }
            exists = match self.file_system.inspect_path(resolved) {
                PathKind::Missing => false,
                PathKind::Present => true,
                PathKind::Inaccessible => return None,
                PathKind::Symlink(target) => {
                    *remaining_symlinks = remaining_symlinks.checked_sub(1)?;
                    resolved.pop();
                    self.follow_path(resolved, &target, remaining_symlinks)?
                }
            };
        }
        Some(exists)
    }
}
