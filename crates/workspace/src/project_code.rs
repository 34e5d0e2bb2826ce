//! Decides whether a hook or server of the user would run a project's code, and so must wait for trust.

use std::path::PathBuf;

use tenon_config::{Paths, referenced_files::ParsedCommand};
use tenon_policy::{ConfigReader, GitOptions, check_repositories, get_xdg_config};

use crate::disk::DiskFileSystem;

/// Returns a project file that `command` names and executes, or that one of its programs loads by itself.
pub(crate) fn find_project_code(command: &ParsedCommand, paths: &Paths) -> Option<PathBuf> {
    let reader = ConfigReader { file_system: &DiskFileSystem, home: &paths.home, modified_paths: &[] };
    command.find_project_code(paths, |directory| {
        let result =
            check_repositories(reader, &get_xdg_config(&paths.config), directory, GitOptions::default());
        result.err().map(|risk| risk.file)
    })
}
