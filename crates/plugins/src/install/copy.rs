//! Copies a plugin's files within size limits, and computes a digest of the copy.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tenon_config::files;
use tenon_platform::fs::{AccessMode, create_symlink, has_executable_bit};
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{disk, receipt::RECEIPT_FILE};

const MAX_FILES: usize = 100_000;
const MAX_TOTAL_BYTES: u64 = 1 << 30;
const MAX_DIRECTORY_DEPTH: usize = 40;

pub(crate) struct Copier {
    /// A symlink is replaced by a copy of its target if the target is under this path. `None` allows any.
    allowed_root: Option<PathBuf>,
    /// Source paths that are not copied.
    pub excluded_paths: Vec<PathBuf>,
    /// One line per copied entry, hashed by [`Self::digest`].
    digest_lines: Vec<String>,
    total_bytes: u64,
}

impl Copier {
    pub fn new(allowed_root: Option<&Path>) -> Self {
        Self {
            allowed_root: allowed_root.map(files::real_path),
            excluded_paths: Vec::new(),
            digest_lines: Vec::new(),
            total_bytes: 0,
        }
    }

    /// Returns a hash of the names, modes and contents of everything copied.
    pub fn digest(&self) -> String {
        files::sha256_hex(self.digest_lines.join("\n"))
    }

    /// Copies a file, or a directory without its `.git`.
    pub fn copy_tree(&mut self, source: &Path, destination: &Path) -> Result<(), Diagnostic> {
        let source = files::real_path(source);
        self.copy_recursively(&source, destination, &source, 0)
    }

    /// Writes a new file at `destination`. An existing symlink is replaced, not followed.
    pub fn write(&mut self, destination: &Path, bytes: &[u8], is_executable: bool) -> Result<(), Diagnostic> {
        self.digest_lines.push(format!(
            "{:?} {is_executable} {}",
            destination.file_name(),
            files::sha256_hex(bytes)
        ));
        let mode = if is_executable { AccessMode::PrivateExecutable } else { AccessMode::PrivateFile }
            .to_permissions();
        let result =
            files::write_cache(destination, bytes).and_then(|()| fs::set_permissions(destination, mode));
        result.map_err(|error| files::write_error_diagnostic(destination, &error))
    }

    fn copy_recursively(
        &mut self,
        source: &Path,
        destination: &Path,
        tree_root: &Path,
        depth: usize,
    ) -> Result<(), Diagnostic> {
        if self.excluded_paths.iter().any(|excluded| excluded == source) {
            return Ok(());
        }
        let to_copy_error = |error: io::Error| {
            SourceLocation::from_file(source)
                .to_diagnostic(format!("cannot be copied: {error}"), "check its permissions")
        };
        let metadata = fs::symlink_metadata(source).map_err(to_copy_error)?;
        self.total_bytes += metadata.len();
        if depth > MAX_DIRECTORY_DEPTH
            || self.digest_lines.len() > MAX_FILES
            || self.total_bytes > MAX_TOTAL_BYTES
        {
            let message = "the plugin is over the limit of 1 GiB, 100,000 files or 40 nested directories";
            return Err(SourceLocation::from_file(source)
                .to_diagnostic(message, "add only the plugin's own directory"));
        }
        if metadata.is_symlink() {
            let (link, target) = (fs::read_link(source).map_err(to_copy_error)?, files::real_path(source));
            let stays_inside = link.is_relative() && target.starts_with(tree_root);
            let is_allowed =
                self.allowed_root.as_ref().is_none_or(|allowed_root| target.starts_with(allowed_root));
            if !stays_inside && is_allowed && target.exists() && !source.starts_with(&target) {
                return self.copy_recursively(&target, destination, &target, depth + 1);
            }
            // Keep the symlink. If it points outside the plugin, loading rejects it and reports its path.
            self.digest_lines.push(format!("{:?} -> {link:?}", destination.file_name()));
            create_symlink(link, destination).map_err(to_copy_error)?;
        } else if metadata.is_dir() {
            files::create_private_dir(destination).map_err(to_copy_error)?;
            for (name, _) in disk::list_directory(source)? {
                if name != ".git" && name != RECEIPT_FILE && !destination.starts_with(source.join(&name)) {
                    self.copy_recursively(
                        &source.join(&name),
                        &destination.join(&name),
                        tree_root,
                        depth + 1,
                    )?;
                }
            }
            self.digest_lines.push(format!("end of {:?}", destination.file_name()));
        } else if metadata.is_file() {
            self.write(
                destination,
                &fs::read(source).map_err(to_copy_error)?,
                has_executable_bit(&metadata),
            )?;
        }
        Ok(())
    }
}
